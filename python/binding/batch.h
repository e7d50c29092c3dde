/* The calls between startCoalescing() and endCoalescing(). */
#pragma once

#include "call.h"

namespace plait {

/* GPU calls are put off, to start as one group. Host calls start at once, since they cannot block
 * each other: so they lose nothing if an exception in Python leaves the batch open. */
struct Batch {
    std::optional<Call> gpu_call;
    std::vector<WorkPtr> works;
    std::exception_ptr error; /* Of its first transfer that could not start. */
};

/* One work that stands for all of these. */
WorkPtr bundle(int rank, std::vector<WorkPtr> works);

} // namespace plait
