plait_add_test(test_oracle SOURCES test_oracle.c oracle.c tolerance.c USES m)

# It reaches the library through plait.h alone, as a user does.
add_library(plait_test_support STATIC
    arena.c batch.c call.c gpu.c job.c oracle.c pattern.c rank.c tolerance.c)
target_include_directories(plait_test_support PUBLIC
    ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(plait_test_support
    PUBLIC plait PkgConfig::cmocka Threads::Threads m ${CMAKE_DL_LIBS})
