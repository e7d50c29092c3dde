/* Flight records and verdicts as text; docs/formats.md describes both. No I/O. Each function gives
 * a string for free(), or null without memory. */
#ifndef PLAIT_RECORD_FORMAT_H
#define PLAIT_RECORD_FORMAT_H

#include "diagnose/portrait.h"
#include "record/hosts.h"

/* Enough for plait_finding_describe(). */
#define PLAIT_VERDICT_TEXT_BYTES (PLAIT_EVIDENCE_BYTES + PLAIT_ADVICE_BYTES + 160)

#define PLAIT_REASON_BYTES 64

/* One record, in lines that each end in a newline. Several may follow each other in a stream.
 * `reason` is why it was taken, in a word or two. */
char *plait_portrait_format(const plait_portrait *portrait, const char *reason, size_t *bytes);

/* One JSON object. */
char *plait_finding_format(const plait_finding *finding);

/* The file for restart tools: that object, with a format, a version, the time and all the hosts. */
char *plait_verdict_file_format(const plait_finding *finding, const plait_hosts *excluded,
                                uint64_t wall_ns);

#endif
