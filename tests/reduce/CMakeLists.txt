# These tests have one thread.
if(PLAIT_SANITIZE STREQUAL "thread")
    return()
endif()

plait_add_test(test_narrow SOURCES test_narrow.c USES m)

include(loops.cmake)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(sets portable neon)
else()
    set(sets portable avx2 avx512)
endif()
foreach(set ${sets})
    add_test(NAME test_loops_${set} COMMAND reduce_loops ${set})
    set_tests_properties(test_loops_${set} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endforeach()

# The rest runs under qemu, which the sanitizers do not survive.
if(PLAIT_SANITIZE OR "neon" IN_LIST sets)
    return()
endif()
find_program(QEMU_X86_64 qemu-x86_64)
find_program(QEMU_AARCH64 qemu-aarch64)
find_program(GCC_AARCH64 aarch64-linux-gnu-gcc)
if(NOT QEMU_X86_64 OR NOT QEMU_AARCH64 OR NOT GCC_AARCH64)
    message(WARNING "No tests on other processors: they need qemu-user and aarch64-linux-gnu-gcc")
    return()
endif()

include(ExternalProject)
set(cross_dir ${PROJECT_BINARY_DIR}/aarch64)
ExternalProject_Add(reduce_loops_aarch64
    SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/aarch64
    BINARY_DIR ${cross_dir}
    CMAKE_ARGS -DCMAKE_C_COMPILER=${GCC_AARCH64} -DPLAIT_VERSION=${PROJECT_VERSION}
               -DPLAIT_WERROR=${PLAIT_WERROR} "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -g1"
    STEP_TARGETS configure
    BUILD_ALWAYS ON
    INSTALL_COMMAND "")

add_test(NAME test_loops_neon COMMAND ${QEMU_AARCH64} ${cross_dir}/reduce_loops neon)
add_test(NAME test_choice_on_arm COMMAND ${QEMU_AARCH64} ${cross_dir}/reduce_loops best neon)
add_test(NAME test_choice_without_avx
    COMMAND ${QEMU_X86_64} -cpu Nehalem $<TARGET_FILE:reduce_loops> best portable)
set(emulated test_loops_neon test_choice_on_arm test_choice_without_avx)

execute_process(COMMAND ${QEMU_X86_64} --version OUTPUT_VARIABLE qemu_banner)
string(REGEX MATCH "[0-9]+\\.[0-9]+" qemu_version "${qemu_banner}")
if(qemu_version VERSION_GREATER_EQUAL 7.2) # The first that emulates AVX2.
    add_test(NAME test_choice_without_avx512
        COMMAND ${QEMU_X86_64} -cpu max,-avx512f $<TARGET_FILE:reduce_loops> best avx2)
    list(APPEND emulated test_choice_without_avx512)
endif()
set_tests_properties(${emulated} PROPERTIES TIMEOUT 300)
