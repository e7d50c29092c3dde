# The native parts of the Python package. `pip install` asks for these; see pyproject.toml.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# A wheel has no links, so each library gets the one name that programs load it by.
set_target_properties(plait PROPERTIES VERSION 0)
set_target_properties(plait_nccl PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/..")
add_custom_target(plait_wheel DEPENDS plait plait_nccl plait_exec_loader plait_nccl_net)
set(into_wheel COMPONENT python NAMELINK_SKIP)
install(TARGETS plait plait_nccl_net LIBRARY DESTINATION plait/lib ${into_wheel})
install(TARGETS plait_nccl plait_exec_loader LIBRARY DESTINATION plait/lib/plait ${into_wheel})
install(FILES ${PROJECT_SOURCE_DIR}/include/plait.h DESTINATION plait/include COMPONENT python)
install(FILES _plait_entry.py DESTINATION . COMPONENT python)
if(TARGET plait_command)
    add_dependencies(plait_wheel plait_command)
    install(TARGETS plait_dedup LIBRARY DESTINATION plait/lib/plait ${into_wheel})
    set_target_properties(plait_command PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
    install(TARGETS plait_command DESTINATION plait/bin COMPONENT python)
endif()

# pip hides the environment's packages from a build by variables, which -E ignores.
foreach(flags "-B" "-BE")
    execute_process(COMMAND ${Python_EXECUTABLE} ${flags} ${CMAKE_CURRENT_SOURCE_DIR}/find_torch.py
        OUTPUT_VARIABLE torch ERROR_VARIABLE reason RESULT_VARIABLE status)
    if(NOT status EQUAL 3)
        break()
    endif()
endforeach()
if(status EQUAL 3)
    message(WARNING "PyTorch is not installed, so the package is built without its backend")
    return()
elseif(NOT status EQUAL 0)
    message(FATAL_ERROR "${reason}")
endif()
foreach(key release build headers libraries abi)
    string(JSON torch_${key} GET "${torch}" ${key})
endforeach()

enable_language(CXX)
Python_add_library(plait_binding MODULE WITH_SOABI
    binding/backend.cpp binding/batch.cpp binding/call.cpp binding/collectives.cpp binding/comm.cpp
    binding/elements.cpp binding/flight.cpp binding/gpu.cpp binding/gpu_waits.cpp
    binding/interpreter.cpp binding/lists.cpp binding/member.cpp binding/memory.cpp
    binding/module.cpp binding/sparse.cpp binding/threads.cpp binding/tower.cpp
    binding/transfers.cpp)

# PyTorch's headers take longer to compile than all of this, so they are read once, and nothing here
# gains from more than -O1. Its libraries need no search path: the package imports torch first.
set_target_properties(plait_binding PROPERTIES
    OUTPUT_NAME _C
    UNITY_BUILD ON
    UNITY_BUILD_BATCH_SIZE 0
    CXX_STANDARD 20
    CXX_STANDARD_REQUIRED ON
    CXX_VISIBILITY_PRESET hidden
    INSTALL_RPATH "$ORIGIN/lib")
target_compile_definitions(plait_binding PRIVATE
    TORCH_RELEASE=${torch_release} _GLIBCXX_USE_CXX11_ABI=${torch_abi})
target_compile_options(plait_binding PRIVATE
    -O1 -g0 -Wall -Wextra $<$<BOOL:${PLAIT_WERROR}>:-Werror>)
target_include_directories(plait_binding SYSTEM PRIVATE ${torch_headers})
target_link_directories(plait_binding PRIVATE ${torch_libraries})
target_link_libraries(plait_binding PRIVATE plait c10 torch_cpu torch_python Threads::Threads)
add_dependencies(plait_wheel plait_binding)
install(TARGETS plait_binding LIBRARY DESTINATION plait COMPONENT python)

file(CONFIGURE OUTPUT built-for.txt CONTENT "${torch_build}\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/built-for.txt DESTINATION plait COMPONENT python)

# Another PyTorch in the same place forces a rebuild, however old its headers' dates are.
target_compile_definitions(plait_binding PRIVATE "TORCH_BUILD=\"${torch_build}\"")
