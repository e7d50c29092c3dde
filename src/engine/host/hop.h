/* One hop of a trek, on one chunk: what move.h is to a walk. It happens whole or not at all. */
#ifndef PLAIT_ENGINE_HOST_HOP_H
#define PLAIT_ENGINE_HOST_HOP_H

#include "engine/host/trek.h"

plait_outcome plait_hop_try(const plait_trek *trek, plait_walk *walk, plait_walker *walker,
                            const plait_hop *hop, size_t chunk);

#endif
