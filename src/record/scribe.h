/* Writes flight records and verdicts to PLAIT_LOG_DIR, and tells the program of verdicts. A disk or
 * a callback can hang, so each has a thread of its own, which starts with its first work. Only
 * plait_scribe_wait() waits for either, and exit() does for a few seconds. */
#ifndef PLAIT_RECORD_SCRIBE_H
#define PLAIT_RECORD_SCRIBE_H

#include "diagnose/portrait.h"

/* Reads PLAIT_LOG_DIR. It is for a thread of the program's to call as it makes a communicator,
 * since the program may change its variables and its folder at any other time. */
void plait_scribe_configure(void);

/* Whether PLAIT_LOG_DIR is set. */
bool plait_scribe_is_wanted(void);

/* Takes over the portrait's arrays, and leaves it empty. If the disk is far behind, a later save
 * takes the place of this one. */
void plait_scribe_save(plait_portrait *portrait, const char *reason);

/* Every process calls this once for each verdict, after saving. The one that printed the verdict
 * passes true. */
void plait_scribe_announce(const plait_finding *finding, bool writes_files);

/* Every process calls this when calls end for an incident that it has announced already. Those that
 * have written a verdict write this one, if it blames others than the latest did. */
void plait_scribe_amend(const plait_finding *finding);

/* Waits until all that was handed over is written, or until that time of plait_now_ns(). Gives the
 * error of the latest record, if that could not be written. */
plait_status plait_scribe_wait(uint64_t deadline_ns);

#endif
