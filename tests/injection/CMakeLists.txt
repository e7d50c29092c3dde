# The saboteur's lock would hide races.
if(PLAIT_SANITIZE STREQUAL "thread")
    return()
endif()

# The library's own objects, with every call that calls.c names sent through that file.
plait_add_test(test_injection
    SOURCES calls.c gpu_life.c libraries.c lives.c main.c network.c saboteur.c stages.c trial.c
        ../faults/process.c $<TARGET_OBJECTS:plait>
    USES plait_test_support $<TARGET_PROPERTY:plait,LINK_LIBRARIES>)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS calls.c)
file(STRINGS calls.c wrapped REGEX "^(MAY_FAIL|WRAP)\\(")
list(TRANSFORM wrapped REPLACE "^[A-Z_]+\\([^,]+, ([a-z0-9_]+),.*" "LINKER:--wrap=\\1")
target_link_options(test_injection PRIVATE ${wrapped} LINKER:--wrap=dlsym)
# The linker applies that to a sanitizer's library too, and refuses it a hidden function.
set_source_files_properties(calls.c libraries.c PROPERTIES COMPILE_OPTIONS -fvisibility=default)

target_include_directories(test_injection SYSTEM PRIVATE ${ucx_INCLUDE_DIRS})
set(folders ${PROJECT_BINARY_DIR}/tests/cuda/sim:${PROJECT_BINARY_DIR}/tests/nvidia/stand-in)
target_compile_definitions(test_injection PRIVATE
    HAS_CUDA=$<BOOL:${PLAIT_CUDA_FOUND}> STAND_IN_FOLDERS="${folders}")
set(callees libc UCX)
if(PLAIT_CUDA_FOUND)
    add_dependencies(test_injection simulated_cuda stand_in_nccl)
    list(APPEND callees CUDA NCCL)
endif()

foreach(callee ${callees})
    add_test(NAME test_injection_${callee} COMMAND test_injection --all "${callee}: *")
    set_tests_properties(test_injection_${callee} PROPERTIES LABELS slow TIMEOUT 9000)
endforeach()

plait_add_bed_test(test_hardships
    COMMAND ../support/side_by_side.py ${CMAKE_CURRENT_SOURCE_DIR}/test_hardships.py LABELS heavy)
