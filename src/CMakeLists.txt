# Each layer is a static library that links only to layers below it.
function(plait_layer name)
    cmake_parse_arguments(LAYER "" "" "SOURCES;USES" ${ARGN})
    add_library(${name} STATIC ${LAYER_SOURCES})
    target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${name} PUBLIC ${LAYER_USES})
endfunction()

plait_layer(plait_base
    SOURCES base/array.c base/deck.c base/error.c base/lines.c base/log.c base/misspelt.c
        base/settings.c base/socket.c base/system.c base/text.c base/types.c
    USES Threads::Threads)
add_subdirectory(tuning)
add_subdirectory(reduce)
add_subdirectory(algo)
add_subdirectory(agree)
add_subdirectory(diagnose)
add_subdirectory(record)
plait_layer(plait_link
    SOURCES link/shm/arena.c link/shm/distance.c link/shm/handout.c link/shm/outbox.c
        link/shm/peer.c link/shm/view.c
    USES plait_base)
add_subdirectory(link/ip)
add_subdirectory(link/ucx)
add_subdirectory(link/tcp)
plait_layer(plait_progress SOURCES progress/lane.c progress/thread.c
    USES plait_link plait_link_tcp plait_record)
add_subdirectory(control)
add_subdirectory(engine/cuda)
add_subdirectory(engine/nvidia)
add_subdirectory(engine/relay)
plait_layer(plait_engine_host
    SOURCES engine/host/collectives.c engine/host/engine.c engine/host/express_transfers.c
        engine/host/gang.c engine/host/hop.c engine/host/lane.c engine/host/receives.c
        engine/host/sends.c engine/host/siding.c engine/host/transfers.c engine/host/trek.c
        engine/host/walk.c engine/host/wire.c
    USES plait_control plait_progress plait_reduce)
add_subdirectory(rendezvous)

# The top layer is the library itself. Its threads outlive any dlclose(), so it is never unloaded.
add_library(plait SHARED
    comm/admit.c comm/alloc.c comm/assemble.c comm/blocks.c comm/card.c comm/collectives.c
    comm/comm.c comm/gpu.c comm/group.c comm/grow.c comm/init.c comm/recovery.c comm/request.c
    comm/shrink.c comm/sized.c comm/split.c comm/submit.c comm/transfers.c comm/tuned.c
    comm/uneven.c comm/verdicts.c comm/version.c)
set_target_properties(plait PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(plait PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(plait PRIVATE
    plait_engine_cuda plait_engine_host plait_engine_nvidia plait_engine_relay plait_rendezvous)
target_link_options(plait PRIVATE LINKER:-z,nodelete)
