# The sanitizers add symbols of their own.
if(PLAIT_SANITIZE OR NOT TARGET plait_command)
    return()
endif()

add_test(NAME test_promises COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_promises.py)
set_tests_properties(test_promises PROPERTIES TIMEOUT 120 ENVIRONMENT
    "BUILD_UNDER_TEST=${PROJECT_BINARY_DIR}")
plait_add_bed_test(test_promised_fields
    COMMAND ../support/side_by_side.py ${CMAKE_CURRENT_SOURCE_DIR}/test_fields.py)
