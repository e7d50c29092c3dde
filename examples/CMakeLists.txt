# The tests in tests/start build and run these. Each is also one command by itself:
#   cc launcher.c $(pkg-config --cflags --libs plait) -o launcher
function(plait_add_example name)
    add_executable(example_${name} ${name}.c)
    set_target_properties(example_${name} PROPERTIES
        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    target_link_libraries(example_${name} PRIVATE plait ${ARGN})
endfunction()

foreach(name all_local comm_id launcher place print_id store)
    plait_add_example(${name})
endforeach()
plait_add_example(threads Threads::Threads)

# The sanitizers find fault with these two runtimes themselves.
if(PLAIT_SANITIZE)
    return()
endif()

find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
    plait_add_example(openmp OpenMP::OpenMP_C)
endif()

pkg_check_modules(open_mpi IMPORTED_TARGET GLOBAL ompi-c)
if(open_mpi_FOUND)
    plait_add_example(mpi PkgConfig::open_mpi)
    plait_add_example(broadcast PkgConfig::open_mpi)
endif()
