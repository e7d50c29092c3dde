if(NOT TARGET plait)
    return()
endif()

add_executable(actor actor.c)
target_include_directories(actor PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(actor PRIVATE plait Threads::Threads)

plait_add_bed_test(test_hosts_ranks COMMAND test_ranks.py)
plait_add_bed_test(test_hosts_paths COMMAND test_paths.py Quick)
plait_add_bed_test(test_hosts_networks COMMAND test_networks.py LABELS heavy)
plait_add_bed_test(test_hosts_conformance COMMAND test_conformance.py Quick LABELS heavy)

plait_add_bed_test(test_hosts_paths_slow COMMAND test_paths.py Slow LABELS slow TIMEOUT 900)
plait_add_bed_test(test_hosts_conformance_slow COMMAND test_conformance.py Slow
    LABELS slow TIMEOUT 900)
