/* See cuda_runtime.h. */
#ifndef PLAIT_TESTS_CUDA_H
#define PLAIT_TESTS_CUDA_H

typedef unsigned CUmemLocationType;

#endif
