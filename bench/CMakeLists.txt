if(NOT TARGET plait_command)
    return()
endif()

add_library(plait_harness STATIC
    harness/gpu.c harness/gpu_timer.c harness/harness.c harness/host_timer.c harness/limit.c
    harness/meeting.c harness/names.c harness/options.c harness/pattern.c harness/probe.c
    harness/report.c harness/report_json.c harness/report_table.c harness/sample.c harness/shape.c
    harness/sweep.c harness/timer.c)
target_include_directories(plait_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(plait_harness PUBLIC plait_command_common ${CMAKE_DL_LIBS})

add_library(plait_harness_adapter OBJECT libraries/plait_library.c)
target_link_libraries(plait_harness_adapter PRIVATE plait_harness)

plait_add_program(bench_footprint bench-footprint
    SOURCES footprint.c USES plait_harness_adapter plait)

plait_add_program(bench_front_end bench-front-end
    SOURCES front_end.c USES plait_harness_adapter plait_nccl plait)
target_include_directories(bench_front_end PRIVATE ${PROJECT_SOURCE_DIR})
# So that NVIDIA's library on LD_LIBRARY_PATH is not measured in the drop-in's place.
target_link_options(bench_front_end PRIVATE LINKER:--disable-new-dtags)

add_executable(bench_growth growth.c)
set_target_properties(bench_growth PROPERTIES
    OUTPUT_NAME bench-growth RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(bench_growth PRIVATE plait)

add_executable(bench_two_builds two_builds.c)
set_target_properties(bench_two_builds PROPERTIES
    OUTPUT_NAME bench-two-builds RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(bench_two_builds PRIVATE plait_base ${CMAKE_DL_LIBS})

add_executable(bench_dedup dedup_copies.c)
set_target_properties(bench_dedup PROPERTIES
    OUTPUT_NAME bench-dedup RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(bench_dedup PRIVATE plait_dedup_core)

# The peers' programs are built only on request, and only for the peers that are installed.
set(PLAIT_PEERS "" CACHE PATH "Folder with the benchmark's peers: openmpi/, mpich/, nccl/, gloo/")
add_custom_target(bench_programs DEPENDS plait_command bench_footprint)

function(plait_add_peer name library)
    plait_add_program(bench_${name} bench-${name} ${ARGN} ${PLAIT_PEERS}/${name}/lib/${library})
    set_target_properties(bench_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    target_include_directories(bench_${name} SYSTEM PRIVATE ${PLAIT_PEERS}/${name}/include)
    # conda's libraries find their own dependencies at run time.
    target_link_options(bench_${name} PRIVATE LINKER:--allow-shlib-undefined)
    add_dependencies(bench_programs bench_${name})
endfunction()

macro(plait_add_bare_kernel)
    enable_language(CXX)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
    set(CMAKE_CUDA_ARCHITECTURES ${PLAIT_CUDA_ARCHITECTURES})
    enable_language(CUDA)
    add_library(bench_direct_kernel STATIC EXCLUDE_FROM_ALL libraries/direct_kernel.cu)
    set_target_properties(bench_direct_kernel PROPERTIES CUDA_STANDARD 17 COMPILE_OPTIONS "")
    target_include_directories(bench_direct_kernel PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    plait_add_program(bench_direct bench-direct SOURCES libraries/direct_peer.c
        USES bench_direct_kernel CUDA::cudart_static plait_harness_adapter plait)
    set_target_properties(bench_direct PROPERTIES EXCLUDE_FROM_ALL ON)
    add_dependencies(bench_programs bench_direct)
endmacro()

foreach(mpi openmpi mpich)
    if(PLAIT_PEERS AND EXISTS ${PLAIT_PEERS}/${mpi}/lib/libmpi.so)
        plait_add_peer(${mpi} libmpi.so SOURCES libraries/mpi_peer.c USES)
    endif()
endforeach()

if(PLAIT_PEERS AND EXISTS ${PLAIT_PEERS}/nccl/lib/libnccl.so)
    find_package(CUDAToolkit)
    if(CUDAToolkit_FOUND)
        plait_add_peer(nccl libnccl.so
            SOURCES libraries/nccl_peer.c USES plait_harness_adapter plait)
        target_include_directories(bench_nccl SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
        plait_add_bare_kernel()
    endif()
endif()

# Gloo as PyTorch ships it.
if(PLAIT_PEERS AND EXISTS ${PLAIT_PEERS}/gloo/lib/libtorch_cpu.so)
    enable_language(CXX)
    file(GLOB python_library ${PLAIT_PEERS}/gloo/lib/libpython3.*.so)
    file(GLOB python_headers ${PLAIT_PEERS}/gloo/include/python3.*)
    plait_add_peer(gloo libtorch_cpu.so
        SOURCES libraries/gloo_peer.cpp USES ${python_library} ${PLAIT_PEERS}/gloo/lib/libc10.so)
    target_compile_features(bench_gloo PRIVATE cxx_std_20)
    target_compile_definitions(bench_gloo PRIVATE PEER_PREFIX="${PLAIT_PEERS}/gloo")
    target_include_directories(bench_gloo SYSTEM PRIVATE
        ${python_headers} ${PLAIT_PEERS}/gloo/include/torch/csrc/api/include)
endif()
