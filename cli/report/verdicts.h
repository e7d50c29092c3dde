/* The verdicts of `plait explain`, with their ages. A job that lives on has old ones too. */
#ifndef PLAIT_CLI_REPORT_VERDICTS_H
#define PLAIT_CLI_REPORT_VERDICTS_H

#include "records/verdicts.h"

typedef struct report_verdict {
    cli_verdict found;
    plait_finding present; /* The same trouble with the suspects that it has now. */
    uint64_t age_ns;       /* Since the job reached it; 0 if it was found from the portraits. */
    bool is_over;          /* The job is live, and its portraits no longer show this. */
} report_verdict;

/* `*verdicts` is for free(), even after a failure. */
plait_status report_find_verdicts(const cli_records *records, bool is_live,
                                  report_verdict **verdicts, size_t *count);

#endif
