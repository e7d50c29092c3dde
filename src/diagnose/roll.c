#include "diagnose/roll.h"

#include <stdlib.h>
#include <string.h>

/* A higher job rank is taken for damage, and left out of lists. */
#define MOST_LISTED_RANKS (1 << 20)

static int compare_processes(const void *left, const void *right)
{
    const plait_portrait *const *a = left;
    const plait_portrait *const *b = right;
    return PLAIT_ORDER((*a)->who.process_id, (*b)->who.process_id);
}

static int compare_seats(const void *left, const void *right)
{
    const plait_group_portrait *a = ((const plait_group_seat *)left)->group;
    const plait_group_portrait *b = ((const plait_group_seat *)right)->group;
    return a->identity != b->identity ? PLAIT_ORDER(a->identity, b->identity)
                                      : PLAIT_ORDER(a->rank, b->rank);
}

static bool makes_sense(const plait_group_portrait *group)
{
    return group->rank >= 0 && group->rank < group->size && group->size <= MOST_LISTED_RANKS;
}

bool plait_roll_open(plait_roll *roll, const plait_scene *scene)
{
    size_t most_seats = 0;
    for (size_t i = 0; i < scene->count; i++) {
        most_seats += scene->portraits[i].group_count;
    }
    *roll = (plait_roll){.final = scene->final, .process_count = scene->count};
    roll->processes = (const plait_portrait **)calloc(scene->count + 1, sizeof(void *));
    roll->seats = calloc(most_seats + 1, sizeof *roll->seats);
    if (roll->processes == NULL || roll->seats == NULL) {
        return false;
    }
    for (size_t i = 0; i < scene->count; i++) {
        const plait_portrait *process = &scene->portraits[i];
        roll->processes[i] = process;
        for (size_t g = 0; g < process->group_count; g++) {
            if (makes_sense(&process->groups[g])) {
                roll->seats[roll->seat_count++] = (plait_group_seat){process, &process->groups[g]};
            }
        }
    }
    qsort((void *)roll->processes, roll->process_count, sizeof(void *), compare_processes);
    qsort(roll->seats, roll->seat_count, sizeof *roll->seats, compare_seats);
    return true;
}

void plait_roll_close(plait_roll *roll)
{
    free((void *)roll->processes);
    free(roll->seats);
}

const plait_portrait *plait_roll_process(const plait_roll *roll, uint64_t process_id)
{
    const plait_portrait *wanted = &(plait_portrait){.who.process_id = process_id};
    const plait_portrait *const *found = (const plait_portrait *const *)bsearch(
        (const void *)&wanted, (const void *)roll->processes, roll->process_count, sizeof(void *),
        compare_processes);
    return found != NULL ? *found : NULL;
}

const plait_group_seat *plait_roll_seat(const plait_roll *roll, uint64_t identity, int rank)
{
    plait_group_portrait group = {.identity = identity, .rank = rank};
    plait_group_seat wanted = {.group = &group};
    return bsearch(&wanted, roll->seats, roll->seat_count, sizeof *roll->seats, compare_seats);
}

const plait_group_seat *plait_roll_group_end(const plait_roll *roll, const plait_group_seat *seat)
{
    const plait_group_seat *end = seat;
    while (end < roll->seats + roll->seat_count && end->group->identity == seat->group->identity) {
        end++;
    }
    return end;
}

plait_who plait_seat_who(const plait_group_seat *seat)
{
    plait_who who = seat->process->who;
    who.job_rank = seat->group->job_rank;
    return who;
}

void *plait_roll_check(plait_roll *roll, void *made)
{
    roll->lacks_memory = roll->lacks_memory || made == NULL;
    return made;
}

void plait_roll_add_finding(plait_roll *roll, const plait_finding *finding)
{
    plait_finding *added = PLAIT_APPEND(roll->findings.all, roll->findings.count);
    if (plait_roll_check(roll, added) != NULL) {
        *added = *finding;
    }
}

void plait_crowd_add(plait_roll *roll, plait_crowd *crowd, const plait_who *who)
{
    plait_who *added = PLAIT_APPEND(crowd->all, crowd->count);
    if (plait_roll_check(roll, added) != NULL) {
        *added = *who;
    }
}

static int compare_ranks(const void *left, const void *right)
{
    const plait_who *a = left;
    const plait_who *b = right;
    return a->job_rank != b->job_rank ? PLAIT_ORDER(a->job_rank, b->job_rank)
                                      : PLAIT_ORDER(a->process_id, b->process_id);
}

void plait_crowd_settle(plait_crowd *crowd)
{
    if (crowd->count == 0) {
        return;
    }
    qsort(crowd->all, crowd->count, sizeof *crowd->all, compare_ranks);
    size_t kept = 1;
    for (size_t i = 1; i < crowd->count; i++) {
        if (compare_ranks(&crowd->all[kept - 1], &crowd->all[i]) != 0) {
            crowd->all[kept++] = crowd->all[i];
        }
    }
    crowd->count = kept;
}

static int compare_job_ranks(const void *left, const void *right)
{
    return PLAIT_ORDER(((const plait_who *)left)->job_rank, ((const plait_who *)right)->job_rank);
}

const plait_who *plait_crowd_find(const plait_crowd *crowd, int job_rank)
{
    plait_who wanted = {.job_rank = job_rank};
    return crowd->count > 0
               ? bsearch(&wanted, crowd->all, crowd->count, sizeof wanted, compare_job_ranks)
               : NULL;
}

bool plait_crowd_has_rank(const plait_crowd *crowd, int job_rank)
{
    return plait_crowd_find(crowd, job_rank) != NULL;
}

void plait_crowd_describe(const plait_crowd *crowd, plait_text *text)
{
    int highest = crowd->count > 0 ? crowd->all[crowd->count - 1].job_rank : -1;
    bool listable = highest >= 0 && highest < MOST_LISTED_RANKS && crowd->all[0].job_rank >= 0;
    bool *chosen = listable ? calloc((size_t)highest + 1, sizeof *chosen) : NULL;
    if (chosen == NULL) {
        plait_text_add(text, "%zu ranks", crowd->count);
        return;
    }
    for (size_t i = 0; i < crowd->count; i++) {
        chosen[crowd->all[i].job_rank] = true;
    }
    plait_text_add_ranks(text, chosen, highest + 1);
    free(chosen);
}

void plait_crowd_accuse(const plait_crowd *crowd, plait_finding *finding)
{
    for (size_t i = 0; i < crowd->count; i++) {
        plait_finding_add_suspect(finding, &crowd->all[i]);
    }
}

static int compare_hosts(const void *left, const void *right)
{
    return strcmp(((const plait_who *)left)->host, ((const plait_who *)right)->host);
}

size_t plait_crowd_count_hosts(plait_roll *roll, const plait_crowd *crowd)
{
    plait_who *sorted = plait_roll_check(roll, calloc(crowd->count + 1, sizeof *sorted));
    if (sorted == NULL || crowd->count == 0) {
        free(sorted);
        return 0;
    }
    memcpy(sorted, crowd->all, crowd->count * sizeof *sorted);
    qsort(sorted, crowd->count, sizeof *sorted, compare_hosts);
    size_t hosts = 1;
    for (size_t i = 1; i < crowd->count; i++) {
        hosts += compare_hosts(&sorted[i - 1], &sorted[i]) != 0;
    }
    free(sorted);
    return hosts;
}
