/* The last check goes through the library itself, from set-up to the sums. */
#include "doctor/cluster/member.h"

#include <stdlib.h>

#define TIMEOUT_MS 15000

/* One for each algorithm. */
static const size_t counts[] = {1, 5000, 500000};

static uint32_t element(size_t index)
{
    return (uint32_t)plait_mix(1, index);
}

static plait_status check_sums(plait_comm *comm, uint32_t rank, uint32_t size, size_t count,
                               int64_t *wrong)
{
    uint32_t *values = doctor_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = element(i) * (rank + 1);
    }
    plait_status status =
        plait_allreduce(comm, values, values, count, PLAIT_UINT32, PLAIT_SUM, NULL);
    for (size_t i = 0; i < count && status == PLAIT_OK; i++) {
        *wrong += values[i] != element(i) * (size * (size + 1) / 2);
    }
    free(values);
    return status;
}

/* The doctor tells of a failure itself, writes no file, and does not wait long for those who left.
 */
static void hush_library(void)
{
    setenv(plait_setting_table[PLAIT_SETTING_DEBUG].name, "none", 1);
    setenv(plait_setting_table[PLAIT_SETTING_TIMEOUT].name, "5s", 1);
    unsetenv(plait_setting_table[PLAIT_SETTING_LOG_DIR].name);
}

json_t *doctor_allreduce(const json_t *order)
{
    int rank = (int)doctor_number(order, "rank");
    int size = (int)doctor_number(order, "size");
    plait_config config = PLAIT_CONFIG_INIT;
    config.timeout_ms = TIMEOUT_MS;
    config.device = PLAIT_DEVICE_NONE;
    hush_library();
    /* On a host that is to join a job, the doctor's ranks would otherwise enter that job. */
    unsetenv(plait_setting_table[PLAIT_SETTING_NEWCOMER].name);
    plait_comm *comm = NULL;
    plait_status status =
        doctor_has(order, "place")
            ? plait_comm_init_at(&comm, doctor_text(order, "place"), rank, size, &config)
            : plait_comm_init_env(&comm, &config);
    int64_t wrong = 0;
    for (size_t i = 0; i < PLAIT_COUNT_OF(counts) && status == PLAIT_OK; i++) {
        status = check_sums(comm, (uint32_t)rank, (uint32_t)size, counts[i], &wrong);
    }
    json_t *reply = json_object();
    doctor_set_text(reply, "error", status != PLAIT_OK ? plait_last_error() : NULL);
    doctor_set_flag(reply, "is_cause", status != PLAIT_ERR_TIMEOUT && status != PLAIT_ERR_DEAD);
    doctor_set_number(reply, "wrong", wrong);
    if (comm != NULL) {
        plait_comm_destroy(comm);
    }
    return reply;
}
