plait_add_test(test_nvidia_network SOURCES test_network.c USES plait_engine_nvidia)
target_link_options(test_nvidia_network PRIVATE LINKER:--wrap=getpwuid_r)
plait_add_test(test_nvidia_pairing SOURCES test_pairing.c USES plait_engine_nvidia)

# A sanitized library cannot be loaded into other programs.
if(TARGET plait_command AND NOT PLAIT_SANITIZE)
    add_test(NAME test_nvidia_choice COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_choice.py)
    set(environment BUILD_UNDER_TEST=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER}
        LIBRARY_OF_NCCL=${PLAIT_NCCL_HEADERS}/libnccl.so.2)
    set_tests_properties(test_nvidia_choice PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endif()

if(NOT PLAIT_CUDA_FOUND)
    return()
endif()

add_library(stand_in_nccl SHARED stand_in/comms.c stand_in/groups.c stand_in/tasks.c)
set_target_properties(stand_in_nccl PROPERTIES
    OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
target_include_directories(stand_in_nccl PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(stand_in_nccl SYSTEM PRIVATE ${PLAIT_CUDA_INCLUDE_DIRS})
target_compile_options(stand_in_nccl PRIVATE -Wno-unused-parameter -Wno-missing-field-initializers)
target_link_libraries(stand_in_nccl PRIVATE plait_reduce simulated_cuda)

# add_stand_in_test(NAME PROGRAM ARGUMENT...): each process has a GPU, and finds the stand-in.
function(add_stand_in_test name)
    add_test(NAME simulated_nvidia_${name} COMMAND ${ARGN})
    set(folders ${PROJECT_BINARY_DIR}/tests/cuda/sim:${CMAKE_CURRENT_BINARY_DIR}/stand-in)
    set_tests_properties(simulated_nvidia_${name} PROPERTIES TIMEOUT 300 ENVIRONMENT
        "SIMULATED_GPU=peers;LD_LIBRARY_PATH=${folders};PLAIT_GPU_ENGINE=nvidia")
endfunction()

add_executable(nvidia_client client.c)
target_include_directories(nvidia_client PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(nvidia_client PRIVATE plait_nccl simulated_cuda)

plait_add_test(test_nvidia_tracker SOURCES test_tracker.c USES plait_engine_nvidia)
target_link_options(test_nvidia_tracker PRIVATE
    LINKER:--wrap=plait_nvidia_beacons_next_look,--wrap=plait_nvidia_beacons_owe_look)

add_library(nvidia_player STATIC ../cuda/common.c player.c)
target_link_libraries(nvidia_player PUBLIC plait_test_support)
foreach(subject blame faults recovery transfers)
    add_executable(test_nvidia_${subject} test_${subject}.c)
    target_link_libraries(test_nvidia_${subject} PRIVATE nvidia_player)
    add_stand_in_test(${subject} test_nvidia_${subject})
endforeach()

add_executable(test_nvidia_closing test_closing.c $<TARGET_OBJECTS:plait>)
target_link_libraries(test_nvidia_closing PRIVATE
    nvidia_player $<TARGET_PROPERTY:plait,LINK_LIBRARIES>)
target_link_options(test_nvidia_closing PRIVATE
    LINKER:--wrap=plait_nvidia_drain,--wrap=plait_thread_start)
add_stand_in_test(closing test_nvidia_closing)

add_stand_in_test(long_waits test_nvidia_recovery slow)
add_stand_in_test(survivors test_cuda recovery)
add_stand_in_test(eviction test_cuda eviction)

foreach(target nvidia_client test_nvidia_closing test_nvidia_tracker)
    target_include_directories(${target} SYSTEM PRIVATE ${PLAIT_CUDA_INCLUDE_DIRS})
endforeach()

# NCCL runs the communicators of a group one after the other on a stream, and needs the same groups
# on all ranks.
set(conformance test_conformance --gpu --quick
    --only "!(a_group_spans_communicators*|only_some_ranks_group_*)")
add_stand_in_test(conformance ${conformance} --ranks 3)
add_stand_in_test(conformance_threads ${conformance} --ranks 2 --threads)
add_stand_in_test(conformance_hosts ${conformance} --hosts 010)

add_stand_in_test(health test_gpu_diagnosis "@(nvml|assertion|crash)_*")
add_stand_in_test(slow_rank test_gpu_diagnosis slow_kernel)
foreach(name long_waits survivors eviction conformance_threads health slow_rank)
    set_tests_properties(simulated_nvidia_${name} PROPERTIES LABELS slow)
endforeach()

# These wait as long as a user would.
foreach(scenario slow_kernel_with_replays slow_kernel_across_hosts stalled_sum stalled_send
                 stalled_across_hosts absent_from_replay absent_sender absent_across_hosts
                 deadlock_of_groups deadlock_of_receives deadlock_across_hosts healthy
                 healthy_across_hosts)
    add_stand_in_test(${scenario} test_gpu_diagnosis ${scenario})
    set_tests_properties(simulated_nvidia_${scenario} PROPERTIES LABELS slow)
endforeach()
