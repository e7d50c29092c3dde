# A sanitized library needs its sanitizer's runtime, so it is not what users install.
if(PLAIT_SANITIZE OR NOT TARGET plait_command)
    return()
endif()

add_test(NAME test_install
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh
            ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR} ${PROJECT_VERSION})
set_tests_properties(test_install PROPERTIES
    TIMEOUT 120 ENVIRONMENT "CC=${CMAKE_C_COMPILER};CMAKE=${CMAKE_COMMAND}")

# Not built here: this gives clang-tidy its flags.
add_library(install_user OBJECT EXCLUDE_FROM_ALL user/user.c)
target_link_libraries(install_user PRIVATE plait)
