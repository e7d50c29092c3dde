if(NOT TARGET plait_command)
    return()
endif()

add_executable(stage stage.c scramble.c)
target_include_directories(stage PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(stage PRIVATE plait_record)

plait_add_test(test_standing SOURCES test_standing.c ../diagnosis/scene.c
    USES plait_command_report plait_test_support)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
# Both commands have one thread.
if(NOT PLAIT_SANITIZE STREQUAL "thread")
    plait_add_bed_test(test_report_and_status
        COMMAND ../support/side_by_side.py ${here}/test_status.py ${here}/test_report.py)
endif()
plait_add_bed_test(test_report_page COMMAND test_page.py LABELS heavy)
plait_add_bed_test(test_status_live
    COMMAND ../support/side_by_side.py ${here}/test_live.py LABELS heavy)
