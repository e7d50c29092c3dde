set(PLAIT_NCCL_HEADERS "" CACHE PATH "A folder with the headers of NVIDIA's NCCL 2.32, for the tests")

add_subdirectory(net)

# A sanitized library cannot be preloaded into other programs.
if(TARGET plait_command AND NOT PLAIT_SANITIZE)
    foreach(module library exec runner)
        add_test(NAME test_nccl_${module}
            COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${module}.py)
        set(environment BUILD_UNDER_TEST=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER}
            PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli HEADERS_OF_NCCL=${PLAIT_NCCL_HEADERS})
        set_tests_properties(test_nccl_${module} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
    endforeach()
endif()

if(NOT EXISTS "${PLAIT_NCCL_HEADERS}/nccl_device/host.h")
    message(WARNING "Skipping test_nccl: it needs NCCL 2.32's headers; see NCCL_HEADERS")
    add_test(NAME test_nccl COMMAND sh -c "echo It needs the headers of NCCL 2.32; exit 77")
    set_tests_properties(test_nccl PROPERTIES SKIP_RETURN_CODE 77)
    return()
endif()

plait_add_test(test_nccl
    SOURCES calls.c endings.c main.c membership.c player.c refusals.c setups.c streams.c
    USES plait_nccl plait_test_support)
target_include_directories(test_nccl SYSTEM PRIVATE cuda ${PLAIT_NCCL_HEADERS})
# They declare inline functions that only C++ gets the bodies of, and initialise structures in part.
target_compile_options(test_nccl PRIVATE -fgnu89-inline -Wno-missing-field-initializers)

if(PLAIT_CUDA_FOUND)
    foreach(arrangement mps sliced)
        add_test(NAME simulated_gpu_nccl_${arrangement} COMMAND test_nccl gpu)
        set_tests_properties(simulated_gpu_nccl_${arrangement} PROPERTIES TIMEOUT 300 ENVIRONMENT
            "SIMULATED_GPU=${arrangement};LD_LIBRARY_PATH=$<TARGET_FILE_DIR:simulated_cuda>")
    endforeach()
endif()
