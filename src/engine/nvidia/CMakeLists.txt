# Finding NVIDIA's library needs no CUDA, since PLAIT_DISABLE works in any build.
set(sources library.c linkage.c network.c pairing.c search.c variables.c)
if(PLAIT_CUDA_FOUND)
    list(APPEND sources audit.c beacons.c choice.c comm.c engine.c enqueue.c faults.c monitor.c
        pairs.c slate.c sort.c ticket.c tracker.c translate.c)
else()
    list(APPEND sources absent.c)
endif()
plait_layer(plait_engine_nvidia SOURCES ${sources} USES plait_engine_cuda ${CMAKE_DL_LIBS})
if(PLAIT_CUDA_FOUND)
    target_include_directories(plait_engine_nvidia SYSTEM PRIVATE ${PLAIT_CUDA_INCLUDE_DIRS})
endif()
