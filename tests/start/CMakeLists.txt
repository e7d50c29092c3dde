add_subdirectory(${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/examples)

add_executable(start_meet meet.c)
set_target_properties(start_meet PROPERTIES OUTPUT_NAME meet)
target_link_libraries(start_meet PRIVATE plait_rendezvous)

add_executable(start_meet_later meet.c other_version.c)
set_target_properties(start_meet_later PROPERTIES OUTPUT_NAME meet_later)
target_link_libraries(start_meet_later PRIVATE plait_rendezvous)

if(TARGET PkgConfig::open_mpi)
    add_executable(start_beside_mpi beside_mpi.c)
    set_target_properties(start_beside_mpi PROPERTIES OUTPUT_NAME beside_mpi)
    target_link_libraries(start_beside_mpi PRIVATE plait PkgConfig::open_mpi)
endif()

plait_add_test(test_start_places SOURCES test_places.c USES plait_rendezvous)
target_link_options(test_start_places PRIVATE LINKER:--wrap=getaddrinfo)
plait_add_test(test_start_kept_ids SOURCES test_kept_ids.c USES plait_rendezvous)
target_compile_definitions(test_start_kept_ids PRIVATE
    KEPT_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/version-4")
plait_add_test(test_start_tickets SOURCES test_tickets.c USES plait_rendezvous)
plait_add_test(test_start_calls SOURCES test_calls.c USES plait Threads::Threads)

plait_add_bed_test(test_start_examples COMMAND test_examples.py)
plait_add_bed_test(test_start_meetings COMMAND test_meetings.py)
plait_add_bed_test(test_start_runtimes COMMAND test_runtimes.py LABELS heavy)
plait_add_bed_test(test_start_troubles COMMAND test_troubles.py Troubles LABELS heavy)
plait_add_bed_test(test_start_troubles_slow COMMAND test_troubles.py Slow LABELS slow)
plait_add_bed_test(test_start_clusters COMMAND test_clusters.py LABELS slow)
