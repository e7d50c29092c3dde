# The program that checks a set of loops, for this processor or, in aarch64/, for another.
set(sources main.c rules.c shapes.c trial.c values.c)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
add_executable(reduce_loops ${sources})
target_include_directories(reduce_loops PRIVATE ${CMAKE_CURRENT_LIST_DIR}/..)
target_link_libraries(reduce_loops PRIVATE plait_reduce)
