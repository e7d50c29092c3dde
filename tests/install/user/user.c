/* A user's program, as C and as C++: prints the library's version and the sum of rank + 1. */
#include <plait.h>

#include <stdio.h>

int main(void)
{
    plait_config config = PLAIT_CONFIG_INIT;
    plait_options options = PLAIT_OPTIONS_INIT;
    plait_comm *comm = NULL;
    plait_status status = plait_comm_init_env(&comm, &config);
    int32_t value = plait_comm_rank(comm) + 1;
    if (status == PLAIT_OK) {
        status = plait_allreduce(comm, &value, &value, 1, PLAIT_INT32, PLAIT_SUM, &options);
    }
    if (status != PLAIT_OK) {
        fprintf(stderr, "%s\n", plait_last_error());
        plait_comm_destroy(comm);
        return 1;
    }
    if (plait_comm_rank(comm) == 0) {
        printf("%s %d\n", plait_version(), (int)value);
    }
    return plait_comm_destroy(comm) != PLAIT_OK;
}
