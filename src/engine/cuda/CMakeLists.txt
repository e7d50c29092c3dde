set(PLAIT_CUDA_FOUND OFF CACHE INTERNAL "Whether this build has the CUDA engine")
plait_layer(plait_engine_cuda SOURCES absent.c USES plait_base)
