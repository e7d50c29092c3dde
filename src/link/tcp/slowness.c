/* A path is slow when, window after window, it is pressed and gives a fraction of its usual rate,
 * and surveys show that the cards at both its ends have room.
 *
 * A sender that is off its core presses nothing. A slow receiver holds the path back by its window.
 * A receiver that is off its core can stall the path, but then most bytes pass with no pressing. */
#include "link/tcp/paths.h"

#define SLOW_BELOW_ONE_IN 4
#define SOUND_ABOVE_ONE_IN 3
#define STRIKES 2

/* A shaper lets a burst through at any speed: an offloaded packet, or a few milliseconds' worth.
 * With these two it can at most about double a sprint's rate. */
#define BURST_BYTES (64 * PLAIT_KIB)
#define SPRINT_NS (5 * PLAIT_MS)
#define SPRINT_BYTES PLAIT_MIB
#define STALE_NS (100 * PLAIT_MS)

/* What was owed at its start takes time and does not count, so it should be a small part. */
#define SPRINT_BACKLOGS 8

#define WINDOW_NS PLAIT_SECOND
#define LEAST_PRESSED_NS (10 * PLAIT_MS)
#define ACQUITTING_BYTES PLAIT_MIB

#define FIRST_FLIGHT_BYTES (8 * PLAIT_KIB)

void plait_health_acquit(plait_health *health)
{
    plait_slowness *slowness = &health->slowness;
    slowness->delay_ns = 0;
    slowness->window = (plait_effort){0};
    slowness->window_start_ns = 0;
    slowness->lately = (plait_effort){0};
    slowness->suspect_since_ns = 0;
    slowness->wants_survey = false;
    slowness->has_survey = false;
    slowness->strikes = 0;
    slowness->slow_since_ns = 0;
}

/* Returns the rate that the sprint has shown so far. */
static double go_on_with_sprint(plait_health *health, const plait_interval *last, uint64_t now_ns)
{
    plait_sprint *sprint = &health->slowness.sprint;
    uint64_t bytes = health->sent_bytes - plait_min(sprint->start_bytes, health->sent_bytes);
    uint64_t ns = now_ns - sprint->start_ns;
    bool is_long = bytes >= plait_max(SPRINT_BYTES, SPRINT_BACKLOGS * sprint->backlog_bytes);
    bool is_stale = last->owed_bytes < BURST_BYTES && (bytes < PLAIT_BULK_BYTES || ns >= STALE_NS);
    if (ns >= SPRINT_NS && (is_long || is_stale)) {
        *sprint = (plait_sprint){now_ns, health->sent_bytes + last->owed_bytes, last->owed_bytes};
    }
    return bytes > BURST_BYTES ? (double)(bytes - BURST_BYTES) / (double)plait_max(ns, SPRINT_NS)
                               : 0;
}

static double usual_rate_of(const plait_scheduler *scheduler, const plait_health *health)
{
    double rate = health->slowness.best_rate;
    PLAIT_EACH (plait_health, sibling, &scheduler->known) {
        if (health->speed_class != 0 && sibling->speed_class == health->speed_class &&
            sibling->slowness.best_rate > rate) {
            rate = sibling->slowness.best_rate;
        }
    }
    return rate;
}

static void add_effort(plait_effort *effort, const plait_interval *last, bool pressed)
{
    effort->bytes += last->bytes;
    effort->pressed_bytes += pressed ? last->loaded_bytes : 0;
    effort->pressed_ns += pressed ? last->ns : 0;
    effort->held_back_ns += last->held_back_ns;
}

/* What must be on the wire for a rate that is above suspicion. */
static size_t needed_flight(const plait_slowness *slowness)
{
    return (size_t)(slowness->usual_rate * (double)slowness->delay_ns / SOUND_ABOVE_ONE_IN);
}

/* TCP starts slowly after each pause, and doubles its rate with every round trip. */
static uint64_t ramp_ns_of(const plait_slowness *slowness)
{
    uint64_t round_trips = 2;
    for (size_t flight = FIRST_FLIGHT_BYTES; flight < needed_flight(slowness); flight *= 2) {
        round_trips++;
    }
    return round_trips * slowness->delay_ns;
}

static bool was_pressed(plait_path *path, const plait_interval *last)
{
    plait_slowness *slowness = &path->health.slowness;
    if (slowness->delay_ns == 0 || path->delay_ns < slowness->delay_ns) {
        slowness->delay_ns = path->delay_ns;
    }
    slowness->loaded_ns = last->offered_bytes > 0 ? slowness->loaded_ns + last->ns : 0;
    return slowness->loaded_ns > ramp_ns_of(slowness) &&
           last->offered_bytes >= needed_flight(slowness);
}

static double rate_at_most(const plait_effort *effort)
{
    return (double)effort->bytes / (double)effort->pressed_ns;
}

static bool is_suspect(const plait_effort *effort, double usual_rate, unsigned below_one_in)
{
    return effort->pressed_ns >= LEAST_PRESSED_NS && effort->pressed_bytes > effort->bytes / 4 &&
           effort->held_back_ns < effort->pressed_ns / 4 &&
           rate_at_most(effort) * below_one_in < usual_rate;
}

static void close_window_if_due(plait_health *health, uint64_t now_ns)
{
    plait_slowness *slowness = &health->slowness;
    const plait_effort *window = &slowness->window;
    if (now_ns - slowness->window_start_ns < WINDOW_NS) {
        return;
    }
    unsigned below_one_in = slowness->slow_since_ns != 0 ? SOUND_ABOVE_ONE_IN : SLOW_BELOW_ONE_IN;
    if (!is_suspect(window, slowness->usual_rate, below_one_in)) {
        if (window->bytes >= ACQUITTING_BYTES) {
            plait_health_acquit(health);
        }
        return;
    }
    if (slowness->suspect_since_ns == 0) {
        slowness->suspect_since_ns = slowness->window_start_ns;
    }
    slowness->lately.bytes = slowness->lately.bytes / 2 + window->bytes;
    slowness->lately.pressed_ns = slowness->lately.pressed_ns / 2 + window->pressed_ns;
    slowness->wants_survey = slowness->slow_since_ns == 0;
    slowness->window = (plait_effort){0};
    slowness->window_start_ns = 0;
}

void plait_path_judge_speed(const plait_scheduler *scheduler, plait_path *path,
                            const plait_interval *last, uint64_t now_ns)
{
    plait_health *health = &path->health;
    plait_slowness *slowness = &health->slowness;
    double shown_rate = go_on_with_sprint(health, last, now_ns);
    slowness->best_rate = shown_rate > slowness->best_rate ? shown_rate : slowness->best_rate;
    slowness->usual_rate = usual_rate_of(scheduler, health);
    if (shown_rate * 2 > slowness->usual_rate) {
        plait_health_acquit(health);
    }
    bool pressed = was_pressed(path, last);
    if (slowness->window_start_ns == 0) {
        slowness->window_start_ns = now_ns;
    }
    add_effort(&slowness->window, last, pressed);
    add_effort(&slowness->since_survey, last, pressed);
    /* A short part of a trial would be mostly a shaper's burst, or mostly its wait. But a trickle
     * takes many seconds over what it owes. */
    if (path->standing == PLAIT_PATH_ACTIVE || last->owed_bytes < PLAIT_BULK_BYTES ||
        slowness->window.pressed_ns >= WINDOW_NS) {
        close_window_if_due(health, now_ns);
    }
}

double plait_path_shown_rate(const plait_path *path)
{
    const plait_slowness *slowness = &path->health.slowness;
    if (slowness->slow_since_ns != 0) {
        return rate_at_most(&slowness->lately);
    }
    bool was_measured = slowness->best_rate > 0 || path->trial.pause_ns != 0;
    return was_measured && plait_link_is_listed(&path->link) ? plait_path_rate(path) : 0;
}

/* As if all of the card's traffic had come while the path was pressed. A card that has not even
 * counted the path's own proves nothing. */
static bool had_room(const plait_slowness *slowness, const plait_card_reading *before,
                     const plait_card_reading *after)
{
    const plait_effort *effort = &slowness->since_survey;
    uint64_t bytes = plait_max(after->sent_bytes - before->sent_bytes,
                               after->received_bytes - before->received_bytes);
    double capacity = (double)after->best_rate / (double)PLAIT_SECOND;
    capacity = capacity > slowness->usual_rate ? capacity : slowness->usual_rate;
    return bytes >= effort->bytes / 2 &&
           (double)bytes * SOUND_ABOVE_ONE_IN < capacity * (double)effort->pressed_ns;
}

void plait_health_take_survey(plait_health *health, plait_survey survey, uint64_t now_ns)
{
    plait_slowness *slowness = &health->slowness;
    bool is_fresh = !slowness->has_survey || now_ns - slowness->surveyed_ns >= WINDOW_NS / 2;
    if (slowness->suspect_since_ns == 0 || slowness->slow_since_ns != 0 || !is_fresh) {
        return;
    }
    bool strikes = slowness->has_survey &&
                   is_suspect(&slowness->since_survey, slowness->usual_rate, SLOW_BELOW_ONE_IN) &&
                   had_room(slowness, &slowness->survey.own, &survey.own) &&
                   had_room(slowness, &slowness->survey.other, &survey.other);
    slowness->strikes = strikes ? slowness->strikes + 1 : 0;
    if (slowness->strikes == STRIKES) {
        slowness->slow_since_ns = slowness->suspect_since_ns;
    }
    slowness->has_survey = true;
    slowness->survey = survey;
    slowness->surveyed_ns = now_ns;
    slowness->since_survey = (plait_effort){0};
}
