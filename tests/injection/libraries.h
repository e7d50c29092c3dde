/* Stands between Plait and the libraries that it opens: the CUDA driver, NVIDIA's NCCL and UCX. */
#ifndef PLAIT_TESTS_LIBRARIES_H
#define PLAIT_TESTS_LIBRARIES_H

/* What one call of a library's takes and another gives back. */
typedef enum resource {
    NO_RESOURCE,
    GPU_HANDLES,
    GPU_ADDRESSES,
    GPU_MAPPINGS,
    GPU_ALLOCATIONS,
    GPU_STAGING,
    GPU_MODULES,
    GPU_STREAMS,
    GPU_TIES,
    PINNED_RANGES,
    NCCL_COMMUNICATORS,
    NCCL_OPERATORS,
    UCX_LISTS,
    UCX_DOMAINS,
    UCX_CONTEXTS,
    UCX_WORKERS,
    UCX_INTERFACES,
    UCX_KEYS,
    RESOURCE_KINDS
} resource;

extern const char *const resource_names[RESOURCE_KINDS];

/* Each function of theirs that the process looks up from now on asks the saboteur first. */
void libraries_intercept(void);

/* How many of them it holds through those functions. */
int libraries_count(resource kind);

#endif
