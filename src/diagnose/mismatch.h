/* Puts into words how the calls of ranks differ. No I/O. */
#ifndef PLAIT_DIAGNOSE_MISMATCH_H
#define PLAIT_DIAGNOSE_MISMATCH_H

#include "algo/signature.h"
#include "base/text.h"
#include "plait.h"

/* One rank's call with a given sequence number. */
typedef struct plait_testimony {
    bool known;
    plait_signature signature;
} plait_testimony;

/* Such as "allreduce". */
const char *plait_collective_name(plait_collective collective);

/* Adds a call as "allreduce(1000 x int32, sum)". */
void plait_describe_call(plait_text *text, const plait_signature *signature);

/* The rank to blame: the lowest of those whose call is the rarest. Of calls that are equally
 * common, the lowest rank's counts as the right one. -1 if all known calls agree. */
int plait_odd_rank(const plait_testimony *calls, int size);

/* Adds "rank 2 called allreduce(1000 x int32, sum); ranks 0-1,3 called ...", the odd rank first,
 * and then the field that differs. */
void plait_describe_mismatch(plait_text *text, const plait_testimony *calls, int size);

/* One end of a message: of a send and its receive, or of one pair of ranks in an alltoallv. */
typedef struct plait_message_end {
    int rank;
    int tag;
    plait_type type;
    uint64_t count;
} plait_message_end;

typedef struct plait_message_mismatch {
    plait_collective collective; /* PLAIT_SEND or PLAIT_ALLTOALLV. */
    plait_message_end sender;
    plait_message_end receiver;
} plait_message_mismatch;

void plait_describe_message_mismatch(plait_text *text, const plait_message_mismatch *mismatch);

#endif
