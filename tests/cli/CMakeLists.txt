if(NOT TARGET plait_command)
    return()
endif()

plait_add_program(faulty_bench faulty-bench SOURCES faulty_bench.c USES plait_harness_adapter plait)
set_target_properties(faulty_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(modules run env bench)
if(NOT PLAIT_SANITIZE)
    list(APPEND modules compare_analysis compare_runs)
endif()

foreach(module IN LISTS modules)
    add_test(NAME test_cli_${module}
        COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${module}.py)
    set_tests_properties(test_cli_${module} PROPERTIES TIMEOUT 300
        ENVIRONMENT "BUILD_UNDER_TEST=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/bench")
endforeach()
