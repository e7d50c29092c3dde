add_executable(trainer trainer.c)
target_include_directories(trainer PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(trainer PRIVATE plait Threads::Threads)

plait_add_test(test_judge SOURCES test_judge.c scene.c USES plait_diagnose plait_test_support)
plait_add_test(test_herald SOURCES test_herald.c USES plait_control plait_test_support)

if(TARGET plait_command)
    plait_add_bed_test(test_verdicts COMMAND test_verdicts.py Deadlines Warnings)
    plait_add_bed_test(test_verdicts_campaign COMMAND test_verdicts.py Campaign LABELS heavy)
    plait_add_bed_test(test_verdicts_slow COMMAND test_verdicts.py Slow LABELS slow TIMEOUT 600)
endif()
