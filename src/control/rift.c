#include "control/rift.h"

#include "base/log.h"
#include "control/courier.h"
#include "control/herald.h"
#include "control/members.h"

/* Longer than the link leaves between two calls on a path that is down. */
#define HEALING_NS (3 * PLAIT_SECOND)

/* A set-up that is well takes less, and so never pays for the search. */
#define SEARCH_FROM_NS_A_RANK (100 * PLAIT_MS)
#define EARLIEST_SEARCH_NS (2 * PLAIT_SECOND)
#define LATEST_SEARCH_NS (60 * PLAIT_SECOND)

#define LOOK_INTERVAL_NS (250 * PLAIT_MS)

/* A process whose host takes the search's call may be busy with the set-up. After this long, it is
 * more likely that the network passes calls and drops what follows them. */
#define PATIENCE_NS (60 * PLAIT_SECOND)

/* Time for the news that one side of a cut has withdrawn to reach the other. */
#define TURN_NS PLAIT_SECOND

/* A new ballot starts without votes, so a cut may go unseen for this long. */
#define UNSEEN_NS PLAIT_SECOND

/* Beyond this, a connection from each island to each other would do more harm than the wait. */
#define MOST_ISLANDS_TRIED 1024

static bool is_out_of_reach(const plait_remote *remote)
{
    plait_remote_state state = plait_remote_state_of(remote);
    return state == PLAIT_REMOTE_DOWN || state == PLAIT_REMOTE_CONNECTING;
}

/* ---- With a verdict ------------------------------------------------------------------------- */

static plait_set find_suspects(const plait_watch *watch, const plait_set *members,
                               const plait_finding *finding)
{
    plait_set suspects = {0};
    for (int rank = 0; rank < watch->size; rank++) {
        uint64_t process_id = plait_watch_who(watch, rank).process_id;
        for (int i = 0; i < finding->suspect_count && plait_set_has(members, rank); i++) {
            if (finding->suspects[i].process_id == process_id) {
                plait_set_add(&suspects, rank);
            }
        }
    }
    return suspects;
}

static bool is_cut_off_from_any(const plait_watch *watch, const plait_set *ranks)
{
    PLAIT_EACH_MEMBER (member, watch) {
        const plait_remote *remote = member->contact.remote;
        if (remote != NULL && plait_set_has(ranks, member->rank) && is_out_of_reach(remote)) {
            return true;
        }
    }
    return false;
}

bool plait_rift_find(const plait_watch *watch, const plait_set *members, plait_set *named)
{
    plait_finding finding;
    if (!plait_herald_find_warning(watch->opened_ns, &finding) ||
        finding.kind != PLAIT_VERDICT_UNREACHABLE) {
        return false;
    }
    plait_set suspects = find_suspects(watch, members, &finding);
    if (plait_set_has(&suspects, watch->rank)) {
        return false;
    }
    uint64_t until_ns = plait_now_ns() + HEALING_NS;
    while (is_cut_off_from_any(watch, &suspects)) {
        if (plait_now_ns() >= until_ns) {
            plait_set_add_all(named, &suspects);
            return true;
        }
        plait_sleep_ns(PLAIT_TICK_NS);
    }
    return false;
}

/* ---- Without one ---------------------------------------------------------------------------- */

/* What an island's *envoy*, its lowest candidate, finds of the other islands' envoys. */
typedef struct survey {
    int tried;
    int missed;

    /* Those that it misses though their votes come by way of others. One that is silent to all is
     * left to the roll call, and so to the quorum. */
    int cuts;
    bool is_cut_from_a_lower;
} survey;

plait_rift_search plait_rift_search_start(int ranks, uint64_t timeout_ns)
{
    uint64_t latest_ns = plait_min(LATEST_SEARCH_NS, timeout_ns / 2);
    uint64_t delay_ns = plait_min((uint64_t)ranks * SEARCH_FROM_NS_A_RANK, latest_ns);
    uint64_t due_ns = plait_now_ns() + plait_max(delay_ns, EARLIEST_SEARCH_NS);
    return (plait_rift_search){.is_on = true,
                               .due_ns = due_ns,
                               .patient_until_ns = due_ns + plait_min(PATIENCE_NS, timeout_ns)};
}

/* -1 if it has none. */
static int envoy_of(const plait_atlas *atlas, int island, const plait_set *candidates)
{
    for (int position = 0; position < plait_island_size(atlas, island); position++) {
        int rank = plait_island_member(atlas, island, position);
        if (plait_set_has(candidates, rank)) {
            return rank;
        }
    }
    return -1;
}

/* A link finds that it is down only if it has something to send. */
static survey try_envoys(plait_watch *watch, const plait_set *candidates, const plait_set *votes,
                         bool is_patient)
{
    survey found = {0};
    for (int island = 0; island < watch->atlas->island_count; island++) {
        int rank = envoy_of(watch->atlas, island, candidates);
        const plait_member *envoy =
            rank >= 0 && rank != watch->rank ? plait_watch_meet(watch, rank) : NULL;
        if (envoy == NULL) {
            continue;
        }
        plait_remote *remote = envoy->contact.remote;
        bool is_missed = is_out_of_reach(remote);
        bool may_be_busy = is_missed && is_patient && plait_remote_is_yet_to_greet(remote);
        found.tried++;
        found.missed += is_missed;
        if (is_missed && !may_be_busy && plait_set_has(votes, rank)) {
            found.cuts++;
            found.is_cut_from_a_lower |= rank < watch->rank;
        }
        plait_note ping = {.subject = PLAIT_ABOUT_PING};
        plait_courier_send(envoy->process.process_id, remote, &ping, sizeof ping);
    }
    return found;
}

/* The two ends of a cut cannot confer, so they take turns. The lesser side is cut from more
 * islands, and has the earlier turn. Of equals, the higher rank has. */
static uint64_t turn_to_withdraw(const survey *found)
{
    uint64_t standing = 2;
    if (found->cuts > 1) {
        standing = 2 * found->cuts > found->tried ? 0 : 1;
    }
    return 2 * standing + !found->is_cut_from_a_lower;
}

static void withdraw_island(const plait_atlas *atlas, int island, plait_agreement *agreement)
{
    for (int position = 0; position < plait_island_size(atlas, island); position++) {
        plait_agreement_dismiss(agreement, plait_island_member(atlas, island, position));
    }
}

/* An outage looks like a cut while the votes from before it stand, so the turns begin only with a
 * later ballot. And with no island in reach, nobody can be passing votes on. */
static bool is_own_turn(plait_rift_search *search, const survey *found, uint64_t ballot)
{
    if (!search->misses_any) {
        search->missed_in_ballot = ballot;
    }
    search->misses_any = found->missed > 0;
    if (found->cuts == 0 || found->missed == found->tried) {
        search->uncut_ns += LOOK_INTERVAL_NS;
        if (!search->misses_any || search->uncut_ns > UNSEEN_NS) {
            search->cut_ns = 0;
        }
        return false;
    }
    search->uncut_ns = 0;
    if (search->cut_ns < HEALING_NS || ballot > search->missed_in_ballot) {
        search->cut_ns += LOOK_INTERVAL_NS;
    }
    return search->cut_ns > HEALING_NS + turn_to_withdraw(found) * TURN_NS;
}

void plait_rift_search_tend(plait_rift_search *search, plait_watch *watch,
                            plait_agreement *agreement, uint64_t now_ns)
{
    const plait_atlas *atlas = watch->atlas;
    if (!search->is_on || now_ns < search->due_ns || atlas->island_count > MOST_ISLANDS_TRIED) {
        return;
    }
    search->due_ns = now_ns + LOOK_INTERVAL_NS;
    int island = atlas->island_of[watch->rank];
    plait_set candidates = plait_agreement_candidates(agreement);
    if (envoy_of(atlas, island, &candidates) != watch->rank) {
        return;
    }
    bool is_patient = now_ns < search->patient_until_ns;
    survey found = try_envoys(watch, &candidates, &agreement->known.votes, is_patient);
    if (is_own_turn(search, &found, agreement->known.ballot)) {
        plait_log(PLAIT_LOG_WARN,
                  "rank %d of %d: leaving out its own host, which is cut off from "
                  "%d of %d others",
                  watch->rank, watch->size, found.cuts, found.tried);
        withdraw_island(atlas, island, agreement);
    }
}
