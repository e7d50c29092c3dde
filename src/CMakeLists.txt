# Each layer is a static library that links only to layers below it.
function(plait_layer name)
    cmake_parse_arguments(LAYER "" "" "SOURCES;USES" ${ARGN})
    add_library(${name} STATIC ${LAYER_SOURCES})
    target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${name} PUBLIC ${LAYER_USES})
endfunction()

plait_layer(plait_base
    SOURCES base/error.c base/log.c base/settings.c base/text.c base/types.c
    USES Threads::Threads)
foreach(part reduce engine/cuda)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
        add_subdirectory(${part})
    endif()
endforeach()
