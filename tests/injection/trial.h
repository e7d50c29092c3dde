/* One job, in which one rank is surveyed or has a call fail. */
#ifndef PLAIT_TESTS_TRIAL_H
#define PLAIT_TESTS_TRIAL_H

#include "injection/libraries.h"
#include "injection/lives.h"
#include "injection/saboteur.h"
#include "injection/stages.h"

typedef struct setting {
    life_kind life;
    bool spans_hosts; /* Ranks 0 and 1 are then on one host, and rank 2 on another. */
    int victim;
    stage_kind stage;
    callee callee; /* Whose functions fail. */
} setting;

/* UCX looks at every interface that it finds. */
static inline bool setting_needs_own_network(setting where)
{
    return life_has_fixed_port(where.life) || where.stage == ON_UCX;
}

/* What a process holds when it has no communicator. */
typedef struct holdings {
    int descriptors;
    int threads;
    int resources[RESOURCE_KINDS];
} holdings;

/* What a healthy job shows. */
typedef struct survey {
    site_list sites;
    holdings kept[LIFE_RANKS];
} survey;

typedef struct trial {
    setting where;
    site target;
    bool persists;
    holdings kept[LIFE_RANKS];
} trial;

/* Both fail the calling test if anything is amiss. */
void run_survey(setting where, survey *found);

/* Returns false if the victim never came to the site. */
bool run_trial(const trial *what);

#endif
