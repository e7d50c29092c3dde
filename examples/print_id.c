/* A coordinator that is no rank prints an id for PLAIT_COMM_ID. It has to live until the ranks
 * have joined, so it waits for the end of its input. */
#include "example.h"

int main(void)
{
    plait_unique_id id;
    check(plait_get_unique_id(&id));
    for (size_t i = 0; i < sizeof id.bytes; i++) {
        printf("%02x", id.bytes[i]);
    }
    printf("\n");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    return 0;
}
