#include "comm/sized.h"

#include "base/error.h"

/* No version will need more, so a larger size is one that nobody set. */
#define LARGEST_STRUCT_BYTES 1024

plait_status plait_check_sized(const void *given, size_t size, size_t known, const char *name,
                               const char *initialiser)
{
    if (size < known || size > LARGEST_STRUCT_BYTES) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "%s.size is %zu, not %zu: start from %s", name, size,
                          known, initialiser);
    }
    for (size_t at = known; at < size; at++) {
        if (((const unsigned char *)given)[at] != 0) {
            return plait_fail(PLAIT_ERR_UNSUPPORTED, "%s sets a field that Plait %s does not have",
                              name, plait_version());
        }
    }
    return PLAIT_OK;
}
