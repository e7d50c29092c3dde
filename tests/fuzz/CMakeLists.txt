# The targets have one thread.
if(NOT TARGET plait_command OR PLAIT_SANITIZE STREQUAL "thread")
    return()
endif()

add_library(plait_fuzz_targets STATIC
    fuzz.c doctor.c exclude.c far_end.c frames.c handshake.c ledger.c names.c notes.c notices.c
    packets.c records.c settings.c tuning.c)
set_source_files_properties(tuning.c PROPERTIES
    COMPILE_DEFINITIONS TUNING_SAMPLE="${PROJECT_SOURCE_DIR}/tests/tuning/version-1.txt")
target_include_directories(plait_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(plait_fuzz_targets PUBLIC
    plait_algo plait_command_dedup plait_doctor plait_control plait_engine_nvidia
    plait_nccl_variables plait_test_sample)

# Through these, an input could reach another process, a name server, a card, any file or the
# environment. The targets' files have what is called instead.
foreach(function plait_control_start plait_courier_send plait_own_host_name plait_pmix_first_host
        plait_random_id plait_remote_send_letter plait_remote_watch setenv dedup_symbols_open
        plait_gpu_memory_pin plait_pin_give plait_queue_inbox plait_queue_open plait_queue_send
        plait_queue_stop plait_rdma_close)
    target_link_options(plait_fuzz_targets INTERFACE LINKER:--wrap=${function})
endforeach()

plait_add_test(test_fuzz SOURCES seeded.c USES plait_command_failure plait_fuzz_targets)

# Only `make fuzz` has the compiler to link this.
add_executable(fuzz_guided EXCLUDE_FROM_ALL guided.c)
target_link_libraries(fuzz_guided PRIVATE plait_command_failure plait_fuzz_targets)
target_link_options(fuzz_guided PRIVATE -fsanitize=fuzzer)

# The sanitizers cannot run under a cap on memory.
if(NOT PLAIT_SANITIZE)
    plait_add_bed_test(test_limits COMMAND test_limits.py)
endif()
