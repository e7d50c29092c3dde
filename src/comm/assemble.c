#include "comm/assemble.h"

#include "base/log.h"
#include "comm/sized.h"
#include "control/council.h"
#include "engine/relay/relay.h"
#include "rendezvous/launcher.h"

#include <stdio.h>
#include <stdlib.h>

plait_status plait_terms_apply_config(plait_terms *terms, const plait_config *config)
{
    static const plait_config defaults = PLAIT_CONFIG_INIT;
    if (config == NULL) {
        config = &defaults;
    }
    PLAIT_TRY(
        plait_check_sized(config, config->size, sizeof *config, "config", "PLAIT_CONFIG_INIT"));
    if (config->max_blocks < 0) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "config.max_blocks is %d, and must be from 0 up",
                          config->max_blocks);
    }
    if (config->max_blocks > 0) {
        terms->settings.value[PLAIT_SETTING_CUDA_MAX_BLOCKS] = (uint64_t)config->max_blocks;
    }
    terms->exit = (plait_exit){.is_wanted = config->gives_up, .context = config->context};
    terms->timeout_ns = config->timeout_ms != 0 ? plait_ms_to_ns(config->timeout_ms)
                                                : terms->settings.value[PLAIT_SETTING_TIMEOUT];
    snprintf(terms->introduction.name, sizeof terms->introduction.name, "%s",
             config->name != NULL ? config->name : "");
    return plait_resolve_device("config.device", config->device, &terms->device);
}

static plait_status run_for_setup(const plait_team *team, plait_call *call)
{
    call->is_own = true;
    PLAIT_TRY(plait_host_run_collective(((const plait_comm *)team)->host, call));
    plait_watch_discount_host_call(team->watch);
    return PLAIT_OK;
}

static plait_status gather_for_setup(const plait_team *team, const void *own, void *all,
                                     size_t bytes)
{
    plait_call call = {
        .signature = {.collective = PLAIT_SETUP, .type = PLAIT_UINT8, .count = bytes},
        .input = own,
        .output = all,
        .input_layout = plait_layout_even(bytes, 1),
        .output_layout = plait_layout_even(bytes, team->size),
        .timeout_ns = team->timeout_ns,
    };
    return run_for_setup(team, &call);
}

/* A communicator may be a part of a job, made from an id of its own. People then know the rank by
 * its number in a larger communicator, or by the one that its launcher gave it. */
static plait_introduction introduce(const plait_terms *terms, const plait_roster *roster)
{
    plait_introduction own = terms->introduction;
    own.diagnoses = terms->settings.value[PLAIT_SETTING_DIAGNOSIS] != 0;
    own.stats = terms->settings.value[PLAIT_SETTING_STATS];
    if (own.job_size > 0 || plait_introduce_as_before(&own, roster->size)) {
        return own;
    }
    if (!plait_launch_rank(&own.job_rank, &own.job_size) || own.job_size <= roster->size) {
        own.job_rank = roster->rank;
        own.job_size = roster->size;
    }
    return own;
}

static plait_status open_watch(plait_comm *comm, const plait_roster *roster,
                               const plait_terms *terms, plait_net_address *net)
{
    plait_team *team = &comm->team;
    comm->atlas = plait_atlas_make(roster->islands, roster->size);
    if (comm->atlas == NULL) {
        return plait_fail_memory("a communicator");
    }
    if (comm->atlas->largest > PLAIT_MAX_ISLAND_RANKS) {
        return plait_fail(
            PLAIT_ERR_UNSUPPORTED,
            "%d ranks share a host, and at most %d can: divide them with PLAIT_HOST_ID",
            comm->atlas->largest, PLAIT_MAX_ISLAND_RANKS);
    }
    team->atlas = comm->atlas;
    if (comm->atlas->island_count > 1) {
        PLAIT_TRY(plait_arena_open());
        PLAIT_TRY(plait_net_open(&team->settings, &comm->secret, net));
    }
    int island_size = plait_island_size(comm->atlas, comm->atlas->island_of[team->rank]);
    size_t room_bytes = plait_host_room_bytes(island_size);
    if (comm->atlas->island_count > 1 && terms->device != PLAIT_DEVICE_NONE) {
        room_bytes += plait_relay_room_bytes(island_size);
    }
    plait_introduction introduction = introduce(terms, roster);
    plait_status status =
        plait_watch_open(team->rank, comm->atlas, &introduction, room_bytes, &team->watch);
    if (status != PLAIT_OK && comm->atlas->island_count > 1) {
        plait_net_release(&comm->secret);
    }
    return status;
}

plait_status plait_comm_prepare(const plait_terms *terms, const plait_roster *roster,
                                plait_comm **comm, plait_card *card)
{
    plait_comm *made = calloc(1, sizeof *made + (size_t)roster->size * sizeof made->process_ids[0]);
    if (made == NULL) {
        return plait_fail_memory("a communicator");
    }
    made->secret = *roster->secret;
    made->team = (plait_team){
        .rank = roster->rank,
        .size = roster->size,
        .process_ids = made->process_ids,
        .settings = terms->settings,
        .timeout_ns = terms->timeout_ns,
        .crowded = terms->crowded,
        .allgather = gather_for_setup,
    };
    plait_net_address net = {0};
    plait_fit_marks marks;
    plait_status status = plait_fit_read(&made->team.fit, terms->device, &marks);
    if (status == PLAIT_OK) {
        status = open_watch(made, roster, terms, &net);
    }
    if (status != PLAIT_OK) {
        free(made->atlas);
        free(made);
        return status;
    }
    made->generation = plait_generation;
    made->device = terms->device;
    made->greeting_ns = terms->greeting_ns != 0 ? plait_min(terms->greeting_ns, terms->timeout_ns)
                                                : terms->timeout_ns;
    pthread_mutex_init(&made->closing, NULL);
    pthread_mutex_init(&made->draining, NULL);
    atomic_init(&made->references, 1);
    plait_card_fill(card, made->team.watch, &terms->settings, terms->device != PLAIT_DEVICE_NONE);
    card->board.net = net;
    card->fit = marks;
    *comm = made;
    return PLAIT_OK;
}

/* Once the ranks have their cards, an error must fail the watch, or the others would wait. */
static plait_status tell_peers(plait_comm *comm, plait_status status)
{
    return status == PLAIT_OK ? PLAIT_OK : plait_watch_fail(comm->team.watch, status);
}

static plait_status attach(plait_comm *comm, const plait_card *cards)
{
    plait_team *team = &comm->team;
    plait_book *book = plait_book_make(&cards[0].board, sizeof *cards, team->size);
    if (book == NULL) {
        return tell_peers(comm, plait_fail_memory("set-up"));
    }
    for (int rank = 0; rank < team->size; rank++) {
        comm->process_ids[rank] = cards[rank].board.process.process_id;
    }
    uint64_t deadline_ns = plait_now_ns() + comm->greeting_ns;
    return plait_watch_attach(team->watch, book, &comm->secret, team->crowded, deadline_ns);
}

plait_status plait_comm_wait_for_all(const plait_comm *comm)
{
    const plait_team *team = &comm->team;
    plait_call barrier = {.signature.collective = PLAIT_BARRIER, .timeout_ns = comm->greeting_ns};
    return run_for_setup(team, &barrier);
}

plait_status plait_comm_connect(plait_comm *comm, const plait_card *cards)
{
    plait_team *team = &comm->team;
    PLAIT_TRY(plait_cards_check_settings(cards, team->size));
    int island = team->atlas->island_of[team->rank];
    team->crowded = team->crowded || plait_cards_are_crowded(cards, team->atlas, island);
    PLAIT_TRY(plait_team_tune(team, cards));
    comm->rank_without_device = plait_cards_rank_without_device(cards, team->size);
    PLAIT_TRY(attach(comm, cards));
    PLAIT_TRY(tell_peers(comm, plait_host_open(team, &comm->host)));
    PLAIT_TRY(plait_comm_wait_for_all(comm));
    if (comm->rank_without_device < 0) {
        PLAIT_TRY(tell_peers(comm, plait_gpu_open(&comm->gpu, team, comm->device)));
    }
    plait_log(PLAIT_LOG_INFO, "rank %d of %d joined on host %d of %d, for %s%s", team->rank,
              team->size, island, comm->atlas->island_count,
              plait_gpu_is_open(&comm->gpu) ? "host and GPU buffers" : "host buffers",
              team->crowded ? ", with more ranks than cores" : "");
    return PLAIT_OK;
}

static plait_status connect_under(plait_watch *guardian, plait_comm *comm, const plait_card *cards)
{
    if (guardian == NULL) {
        return plait_comm_connect(comm, cards);
    }
    plait_council_guard(guardian, comm->team.watch);
    plait_status status = plait_comm_connect(comm, cards);
    plait_council_guard(guardian, NULL);
    return status;
}

plait_status plait_comm_join(plait_comm **comm, plait_meeting *meeting, int rank, int size,
                             const plait_terms *terms)
{
    plait_roster roster = {rank, size, plait_meeting_islands(meeting),
                           plait_meeting_secret(meeting)};
    plait_comm *made = NULL;
    plait_card own = {.has_device = false};
    plait_card *cards = calloc((size_t)size, sizeof *cards);
    plait_status status = cards == NULL ? plait_fail_memory("set-up")
                                        : plait_comm_prepare(terms, &roster, &made, &own);
    plait_deck deck;
    status = plait_meeting_exchange(meeting, status, &own, sizeof own, &deck);
    if (status == PLAIT_OK && made != NULL) {
        plait_deck_spread(&deck, cards);
        status = connect_under(terms->guardian, made, cards);
    }
    plait_deck_free(&deck);
    free(cards);
    if (status != PLAIT_OK) {
        return made != NULL ? plait_comm_discard(made, status) : status;
    }
    *comm = made;
    return PLAIT_OK;
}

plait_status plait_comm_meet(plait_comm **comm, plait_seat seat, plait_terms *terms)
{
    plait_meeting *meeting = NULL;
    seat.exit = &terms->exit;
    plait_status status = plait_meeting_open(&seat, &terms->settings, terms->timeout_ns, &meeting);
    if (status != PLAIT_OK) {
        return terms->exit.is_taken ? PLAIT_ERR_ABORTED : status;
    }
    status = plait_comm_join(comm, meeting, seat.rank, seat.size, terms);
    plait_meeting_close(meeting);
    return status;
}
