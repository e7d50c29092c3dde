/* What is wrong with a job, who is at fault, and what to do. */
#ifndef PLAIT_DIAGNOSE_VERDICT_H
#define PLAIT_DIAGNOSE_VERDICT_H

#include "base/text.h"

#define PLAIT_HOST_TEXT_BYTES 68
#define PLAIT_EVIDENCE_BYTES 704
#define PLAIT_ADVICE_BYTES 160
#define PLAIT_MOST_SUSPECTS 32

typedef enum plait_verdict_kind {
    PLAIT_VERDICT_DEAD,
    PLAIT_VERDICT_FROZEN,
    PLAIT_VERDICT_UNREACHABLE,
    PLAIT_VERDICT_ABSENT,
    PLAIT_VERDICT_MISMATCH,
    PLAIT_VERDICT_DEADLOCK,
    PLAIT_VERDICT_GPU_STALLED,
    PLAIT_VERDICT_GPU_FAULT,
    PLAIT_VERDICT_SLOW_RANK,
    PLAIT_VERDICT_SLOW_LINK,
    PLAIT_VERDICT_PATH_DOWN,
    PLAIT_VERDICT_KIND_COUNT
} plait_verdict_kind;

/* A rank as people know it. Its *job rank* is its number in the whole job, whichever communicator
 * it is seen in. The host name is other people's text, and ends within the array. */
typedef struct plait_who {
    uint64_t process_id; /* 0 for nobody. */
    int32_t job_rank;
    int32_t pid;
    char host[PLAIT_HOST_TEXT_BYTES];
} plait_who;

/* Plain bytes, so that it can travel between processes. */
typedef struct plait_finding {
    plait_verdict_kind kind;
    bool excludes_hosts; /* A restart should leave out the suspects' hosts. */

    /* The first is the one that the verdict names. The others share its fault; if there are too
     * many, one of each host comes before any second. */
    int32_t suspect_count;
    plait_who suspects[PLAIT_MOST_SUSPECTS];

    uint64_t group;     /* The communicator in which it showed, or 0. */
    uint64_t witness;   /* A process at one end of the path, or across the cut; else 0. */
    uint64_t lasted_ns; /* How long the trouble had lasted when the verdict was reached. */
    char evidence[PLAIT_EVIDENCE_BYTES];
    char advice[PLAIT_ADVICE_BYTES];
} plait_finding;

/* Such as "gpu-stalled". */
const char *plait_verdict_name(plait_verdict_kind kind);

/* Whether it fails calls at once. The other kinds warn, and the deadline decides. */
bool plait_verdict_is_fatal(plait_verdict_kind kind);

/* Whether it is a warning that explains why calls wait. */
bool plait_verdict_is_stall(plait_verdict_kind kind);

/* A finding with one suspect, no evidence yet, and the advice and exclusion usual for its kind. */
void plait_finding_start(plait_finding *finding, plait_verdict_kind kind, const plait_who *suspect);

static inline plait_text plait_finding_evidence(plait_finding *finding)
{
    return plait_text_start(finding->evidence, sizeof finding->evidence);
}

/* Adds a suspect, unless it is there. */
void plait_finding_add_suspect(plait_finding *finding, const plait_who *suspect);

/* Whether `later` has the suspect whom `earlier` names, or may have had no room for it. */
bool plait_finding_upholds(const plait_finding *later, const plait_finding *earlier);

/* Adds "verdict KIND: rank R (host H, pid P): evidence. Advice." */
void plait_finding_describe(const plait_finding *finding, plait_text *text);

/* Whether the two could be about one incident, had they been reached at the same time. */
bool plait_findings_are_alike(const plait_finding *a, const plait_finding *b);

/* Whether `later` has a suspect that `earlier` had room for and lacks. */
bool plait_finding_accuses_more(const plait_finding *later, const plait_finding *earlier);

/* Makes the first suspect that `earlier` lacks the one whom `later` names. */
void plait_finding_lead_with_news(plait_finding *later, const plait_finding *earlier);

#endif
