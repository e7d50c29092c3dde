plait_add_test(test_settings SOURCES test_settings.c USES plait_base plait_nccl_variables)
plait_add_test(test_deck SOURCES test_deck.c USES plait_base)
plait_add_test(test_lines SOURCES test_lines.c USES plait_base)
plait_add_test(test_wording SOURCES test_wording.c USES plait_diagnose)
plait_add_test(test_record SOURCES test_record.c USES Threads::Threads)
plait_add_test(test_arena SOURCES test_arena.c USES plait_link)
plait_add_test(test_channel SOURCES test_channel.c USES plait_link)
plait_add_test(test_peers SOURCES test_peers.c USES plait_link)
plait_add_test(test_progress SOURCES test_progress.c USES plait_progress)
plait_add_test(test_blocks
    SOURCES test_blocks.c ${PROJECT_SOURCE_DIR}/src/comm/blocks.c USES plait_control)
plait_add_test(test_gpu_rules SOURCES test_gpu_rules.c USES plait_base)
plait_add_test(test_gang
    SOURCES test_gang.c ${PROJECT_SOURCE_DIR}/src/engine/host/gang.c USES plait_reduce)
