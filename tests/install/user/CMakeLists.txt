# A user's project, built against the installed tree.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)

find_package(plait ${WANTED_VERSION} REQUIRED)
add_executable(user user.c)
target_link_libraries(user PRIVATE plait::plait)
