if(PLAIT_SANITIZE)
    return()
endif()

add_test(NAME test_scripts COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_scripts.py)
set_tests_properties(test_scripts PROPERTIES TIMEOUT 120)
