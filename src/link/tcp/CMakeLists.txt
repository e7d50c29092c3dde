# xxHash is compiled from its header, so nothing of it is linked.
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED libxxhash)

plait_layer(plait_link_tcp
    SOURCES abridged.c connection.c dialler.c door.c early.c farewell.c frame.c gauge.c gpu.c incoming.c
        keys.c letters.c net.c oblivion.c outage.c outgoing.c pairings.c pool.c portray.c
        rdma_calls.c rdma_dialler.c rdma_net.c rdma_receive.c rdma_send.c receive.c remote.c
        rescue.c scheduler.c send.c slowness.c standing.c streams.c surveys.c thread.c trouble.c
    USES plait_diagnose plait_link plait_link_ip plait_link_ucx)
target_include_directories(plait_link_tcp SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
