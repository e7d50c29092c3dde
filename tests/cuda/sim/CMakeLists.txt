add_library(simulated_cuda SHARED blocks.c context.c graphs.c memory.c streams.c kernels.cpp)
set_target_properties(simulated_cuda PROPERTIES
    OUTPUT_NAME cuda
    SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
    LINKER_LANGUAGE C
    CXX_STANDARD 17
    CXX_VISIBILITY_PRESET hidden)

# This folder comes first, so that its machine.cuh is the one that the kernels get.
target_include_directories(simulated_cuda PRIVATE
    ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(simulated_cuda SYSTEM PRIVATE ${PLAIT_CUDA_INCLUDE_DIRS})

# The driver's functions take many arguments that a simulator has no use for.
target_compile_options(simulated_cuda PRIVATE -Wno-unused-parameter
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-ffp-contract=off;-fno-exceptions;-fno-strict-aliasing>")
target_link_libraries(simulated_cuda PRIVATE Threads::Threads)
