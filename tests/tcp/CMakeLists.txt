foreach(program stories traffic)
    add_executable(tcp_${program} ${program}.c pair.c)
    target_include_directories(tcp_${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(tcp_${program} PRIVATE plait_link_tcp)
endforeach()

# The simulation has one thread.
if(NOT PLAIT_SANITIZE STREQUAL "thread")
    plait_add_test(test_scheduler SOURCES test_scheduler.c sim.c USES plait_link_tcp)
endif()
plait_add_test(test_ip SOURCES test_ip.c USES plait_link_tcp)

plait_add_bed_test(test_link COMMAND test_link.py)
plait_add_bed_test(test_paths_failing COMMAND test_paths.py Failing)
plait_add_bed_test(test_paths_finding COMMAND test_paths.py Finding LABELS heavy)
plait_add_bed_test(test_paths_slow COMMAND test_paths.py Slow LABELS slow)
