foreach(program actor survivor)
    add_executable(${program} ${program}.c)
    target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(${program} PRIVATE plait Threads::Threads)
endforeach()

add_library(old_kernel MODULE old_kernel.c)
set_target_properties(old_kernel PROPERTIES
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The sanitizers get the cases in which something is torn down in mid-call.
if(PLAIT_SANITIZE)
    set(rank_cases -k killed -k abort -k pending -k after_its_end -k shorter)
    set(path_cases -k is_reset -k met_on)
    set(launcher_cases -k by_the_file)
    set(recovery_cases -k while_the_others_recover)
endif()
plait_add_bed_test(test_hosts_recovery COMMAND test_recovery.py Quick ${recovery_cases})
plait_add_bed_test(test_hosts_ranks COMMAND test_ranks.py ${rank_cases})
plait_add_bed_test(test_hosts_paths COMMAND test_paths.py Quick ${path_cases})
plait_add_bed_test(test_hosts_networks COMMAND test_networks.py LABELS heavy)
plait_add_bed_test(test_hosts_conformance COMMAND test_conformance.py Quick LABELS heavy)

plait_add_bed_test(test_hosts_recovery_slow COMMAND test_recovery.py Slow LABELS slow TIMEOUT 900)
plait_add_bed_test(test_hosts_churn COMMAND test_churn.py LABELS slow TIMEOUT 900)
plait_add_bed_test(test_hosts_paths_slow COMMAND test_paths.py Slow LABELS slow TIMEOUT 900)
plait_add_bed_test(test_hosts_conformance_slow COMMAND test_conformance.py Slow
    LABELS slow TIMEOUT 900)

if(TARGET plait_command)
    plait_add_bed_test(test_hosts_launchers COMMAND test_launchers.py Quick ${launcher_cases})
    plait_add_bed_test(test_hosts_launchers_slow COMMAND test_launchers.py Slow LABELS slow)
    plait_add_bed_test(test_hosts_bench COMMAND test_bench.py Bench LABELS heavy)
    plait_add_bed_test(test_hosts_bench_suites COMMAND test_bench.py Suites LABELS slow)
endif()
