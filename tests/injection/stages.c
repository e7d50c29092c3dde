#include "injection/stages.h"

#define SIMULATED(arrangement) "SIMULATED_GPU=" arrangement, "LD_LIBRARY_PATH=" STAND_IN_FOLDERS

const stage stages[STAGE_KINDS] = {
    [ON_HOST] = {"", true, {0}},
    [ON_UCX] = {" over UCX", true, {"PLAIT_UCX=tcp"}},
    [ON_MPS] = {" under MPS", HAS_CUDA, {SIMULATED("mps")}},
    [ON_SLICED_GPU] = {" in time slices", HAS_CUDA, {SIMULATED("sliced")}},
    [ON_PEER_GPUS] = {" with peer access",
                      HAS_CUDA,
                      {SIMULATED("peers"), "PLAIT_GPU_ENGINE=plait"}},
    [ON_NCCL] = {" on NCCL", HAS_CUDA, {SIMULATED("peers"), "PLAIT_GPU_ENGINE=nvidia"}},
};
