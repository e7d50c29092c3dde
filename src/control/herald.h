/* Makes one verdict of each incident, known to the whole job and printed once.
 *
 * Several processes may reach the same verdict at once. Each spreads a *bid* and waits a moment.
 * The best bid wins, and only its maker prints. A process that has heard a bid makes none. */
#ifndef PLAIT_CONTROL_HERALD_H
#define PLAIT_CONTROL_HERALD_H

#include "control/notes.h"
#include "diagnose/portrait.h"

typedef enum plait_voice {
    PLAIT_VOICE_NONE,  /* Another process is known to have reached it too, and will speak. */
    PLAIT_VOICE_BID,   /* Others may have reached it. */
    PLAIT_VOICE_ISLAND /* No other on this island will speak, but those of other islands may. */
} plait_voice;

/* ---- For any thread ---- */

/* Calls fail with this one, so ranks will go, and that is no news. */
void plait_herald_propose(const plait_finding *finding, plait_voice voice);

/* One that fails no call. News takes `round_trip_ns` to cross the job and come back. */
void plait_herald_warn(const plait_finding *finding, plait_voice voice, uint64_t round_trip_ns);

/* The verdict that explains why the rank in `dead` has gone, if there is one about another rank. */
bool plait_herald_find_cause(const plait_finding *dead, plait_finding *cause);

/* What a deadline would be put down to, by a census of the last few seconds. */
bool plait_herald_find_forecast(plait_finding *finding);

/* The warning that explains a wait which has lasted since then. */
bool plait_herald_find_warning(uint64_t waiting_since_ns, plait_finding *finding);

/* Whether there is a warning of a stall that is not known to have ended. */
bool plait_herald_has_warning(void);

/* Cuts long biddings short, for a program that may be about to exit. */
void plait_herald_hurry(void);

/* Whether every verdict that this process knows of has been printed and passed on. With `since_ns`
 * not 0 there must also be one that has ended calls, which came no earlier than a moment before. */
bool plait_herald_is_settled(uint64_t since_ns);

/* The job has got over the failures so far, so they explain no later one. */
void plait_herald_note_recovery(void);

/* ---- For the control thread, under the registry's mutex ---- */

/* Before any other use, and again after a reset. */
plait_status plait_herald_open(void);
void plait_herald_reset(void);

void plait_herald_forecast(const plait_finding *finding, uint64_t round);

/* Tells the job which stall a census has found, or with null that it found none. */
void plait_herald_confirm(const plait_finding *stall, uint64_t round);

void plait_herald_hear(plait_note_buffer *buffer, size_t bytes);

/* Returns when it has something to do next. */
uint64_t plait_herald_tend(uint64_t now_ns);

/* Says so if a path is back whose verdict this process is the witness of. */
void plait_herald_note_return(const plait_who *own, const plait_path_portrait *path);

void plait_herald_paint(plait_portrait *portrait);

#endif
