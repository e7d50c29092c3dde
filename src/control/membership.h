/* The life of a watch, and what the host engine shares through it. In order: open, attach, leave,
 * close. */
#ifndef PLAIT_CONTROL_MEMBERSHIP_H
#define PLAIT_CONTROL_MEMBERSHIP_H

#include "control/watch.h"
#include "link/shm/peer.h"
#include "record/record.h"

/* What a rank tells the others, so that they find its board. */
typedef struct plait_board_address {
    plait_peer_address process;
    uint64_t offset;
    uint64_t token;
} plait_board_address;

/* Starts the control thread if need be. The board comes with `room_bytes` of zeros for engines. */
plait_status plait_watch_open(int rank, int size, size_t room_bytes, plait_watch **watch);

const plait_board_address *plait_watch_address(const plait_watch *watch);

/* Maps the boards of all ranks, and has the control thread watch them. An error fails the watch. */
plait_status plait_watch_attach(plait_watch *watch, const plait_board_address *addresses,
                                uint64_t deadline_ns);

/* While a split makes this communicator the user can abort only its parent, so that counts for
 * both. Null ends that. */
void plait_watch_set_parent(plait_watch *watch, const plait_watch *parent);

/* Has a last look for calls that differ, and tells peers that this rank will make no more. */
void plait_watch_leave(plait_watch *watch);

/* The board and the room stay until every peer has left too. Some thread then calls `dispose`,
 * which frees whatever else those peers could have read, and frees the watch. */
typedef void plait_watch_dispose(void *context);
void plait_watch_close(plait_watch *watch, plait_watch_dispose *dispose, void *context);

/* ---- Once attached ---- */

/* The same on all ranks, and unique to this communicator. */
uint64_t plait_watch_identity(const plait_watch *watch);

plait_peer *plait_watch_peer(const plait_watch *watch, int rank);
const void *plait_watch_room_of(const plait_watch *watch, int rank);
void *plait_watch_own_room(const plait_watch *watch);
plait_record *plait_watch_host_calls(const plait_watch *watch);

/* The host call that has just finished was not the user's, so messages are not to count it. */
void plait_watch_discount_host_call(plait_watch *watch);

/* Not PLAIT_OK once `rank` has posted a failure, which it does before it gives up any call. */
const _Atomic plait_status *plait_watch_alarm_of(const plait_watch *watch, int rank);

/* These two are as plait_watch_fail(). */
plait_status plait_watch_abort(plait_watch *watch);

/* A host call has waited for `waited_ns`, last for `awaited`, which is -1 if that is no one rank.
 */
plait_status plait_watch_fail_deadline(plait_watch *watch, const plait_signature *call, int awaited,
                                       uint64_t waited_ns);

#endif
