#include "agree/agreement.h"

/* News that comes within this long of the last goes out together. */
#define SPREADING_NS PLAIT_MS

/* A rank that waits asks again this often, which makes up for lost messages. While news comes it
 * does not: on a machine that is too busy, the questions would keep the answers from ever arriving.
 */
#define QUESTIONS_NS (250 * PLAIT_MS)

/* A leader acts when its roll call ends, and that has this long to reach the others. */
#define LEADERS_GRACE_NS PLAIT_SECOND

/* If this rank was itself held up, that time proves nothing about the others. */
#define LONGEST_COUNTED_NS (2 * QUESTIONS_NS)

/* A quorum that is late for a last call tells of an outage or an overload, which the others may be
 * longer in getting over. They get this many times its delay. */
#define STRAGGLING 10

/* How many ranks beyond its neighbours a rank asks, of those whose vote it lacks and of all. */
#define STRANGERS_ASKED 2

/* About how many ranks ask one whose vote is lacking, each time. Each may open a connection. */
#define ASKERS_OF_ONE 16

void plait_agreement_start(plait_agreement *self, int rank, int size)
{
    *self = (plait_agreement){.rank = rank};
    for (int member = 0; member < size; member++) {
        plait_set_add(&self->known.last.members, member);
    }
}

static bool is_member(const plait_agreement *self)
{
    return plait_set_has(&self->known.last.members, self->rank);
}

static plait_set remaining(const plait_knowledge *known)
{
    plait_set ranks = known->last.members;
    plait_set_remove_all(&ranks, &known->gone);
    return ranks;
}

plait_set plait_agreement_candidates(const plait_agreement *self)
{
    plait_set ranks = remaining(&self->known);
    plait_set_remove_all(&ranks, &self->known.unwanted);
    return ranks;
}

/* ---- Whom to tell --------------------------------------------------------------------------- */

static void add_neighbours(const plait_agreement *self, plait_set *chosen)
{
    plait_set ring = remaining(&self->known);
    plait_set_add(&ring, self->rank);
    int count = plait_set_count(&ring);
    int position = plait_set_position(&ring, self->rank);
    for (int distance = 1; distance < count; distance *= 2) {
        plait_set_add(chosen, plait_set_at(&ring, (position + distance) % count));
        plait_set_add(chosen, plait_set_at(&ring, (position + count - distance) % count));
    }
}

/* Each rank starts at a place of its own, and comes to all in turn. */
static void add_strangers(const plait_agreement *self, const plait_set *among, plait_set *chosen)
{
    uint64_t count = (uint64_t)plait_set_count(among);
    uint64_t first = plait_mix(0, (uint64_t)self->rank) % UINT32_MAX;
    for (uint64_t i = 0; i < STRANGERS_ASKED && i < count; i++) {
        uint64_t position = (first + self->questions * STRANGERS_ASKED + i) % count;
        plait_set_add(chosen, plait_set_at(among, (int)position));
    }
}

static bool is_turn_to_ask(const plait_agreement *self, const plait_set *silent)
{
    uint64_t wanted = ASKERS_OF_ONE * plait_max((size_t)plait_set_count(silent), 1);
    uint64_t turns = plait_max((size_t)plait_set_count(&self->known.votes) / wanted, 1);
    return plait_mix(0, (uint64_t)self->rank) % turns == self->questions % turns;
}

/* Silent ranks may lie all round one that is well, which only a stranger can then reach. */
static void ask_around(plait_agreement *self)
{
    plait_set others = remaining(&self->known);
    plait_set_remove(&others, self->rank);
    add_neighbours(self, &self->asked);
    add_strangers(self, &others, &self->asked);
    plait_set_remove_all(&others, &self->known.votes);
    if (is_turn_to_ask(self, &others)) {
        add_strangers(self, &others, &self->asked);
    }
    plait_set_add_all(&self->readers, &self->asked);
    self->questions++;
}

int plait_agreement_take_reader(plait_agreement *self, bool *is_question)
{
    int reader = plait_set_at(&self->readers, 0);
    if (reader >= 0) {
        *is_question = plait_set_has(&self->asked, reader);
        plait_set_remove(&self->readers, reader);
        plait_set_remove(&self->asked, reader);
    }
    return reader;
}

const plait_set *plait_agreement_take_dismissed(plait_agreement *self)
{
    bool has_any = self->has_dismissed_overdue;
    self->has_dismissed_overdue = false;
    return has_any ? &self->overdue : NULL;
}

/* ---- Events --------------------------------------------------------------------------------- */

/* The old neighbours include those who are now left out, and the new ones reach every member. */
static void learn(plait_agreement *self, const plait_decision *decision)
{
    add_neighbours(self, &self->readers);
    plait_knowledge_enter(&self->known, decision);
    if (is_member(self)) {
        add_neighbours(self, &self->readers);
    }
    self->attends = false;
    self->voted_ballot = 0;
    self->last_call_ballot = 0;
    self->asking_ns = 0;
}

void plait_agreement_attend(plait_agreement *self)
{
    self->hopeless_ns = self->attends ? self->hopeless_ns : 0;
    self->attends = true;
}

void plait_agreement_arrive(plait_agreement *self, const plait_offer *offer)
{
    plait_agreement_attend(self);
    plait_set_add(&self->known.arrived, self->rank);
    plait_set_add_all(&self->known.unwanted, &offer->named);
    plait_offer_add(&self->known.offer, offer);
    self->has_news = true;
}

void plait_agreement_dismiss(plait_agreement *self, int rank)
{
    self->has_news |= !plait_set_has(&self->known.unwanted, rank);
    plait_set_add(&self->known.unwanted, rank);
}

void plait_agreement_note_gone(plait_agreement *self, int rank, const plait_decision *will)
{
    plait_knowledge *known = &self->known;
    self->has_news |= !plait_set_has(&known->gone, rank);
    plait_set_add(&known->gone, rank);
    if (will == NULL || !is_member(self)) {
        return;
    }
    if (will->epoch > known->last.epoch) {
        learn(self, will);
    }
    self->has_news |= !plait_set_has(&known->proven, rank);
    plait_set_add(&known->proven, rank);
}

/* A rank that is left out still knows whom it would have left out, and that counts no more. */
static bool is_from_a_fellow(const plait_agreement *self, int sender, const plait_knowledge *heard)
{
    const plait_decision *last = &self->known.last;
    return heard->last.epoch == last->epoch && is_member(self) &&
           plait_set_has(&last->members, sender);
}

void plait_agreement_hear(plait_agreement *self, int sender, const plait_knowledge *heard,
                          bool is_question)
{
    plait_knowledge *known = &self->known;
    if (heard->last.epoch > known->last.epoch && is_member(self)) {
        learn(self, &heard->last);
    }
    if (is_from_a_fellow(self, sender, heard)) {
        bool is_news = plait_knowledge_merge(known, heard);
        self->has_news |= is_news;
        self->asking_ns = is_news ? 0 : self->asking_ns;
    }
    if (is_question) {
        plait_set_add(&self->readers, sender);
    }
}

/* ---- Leading -------------------------------------------------------------------------------- */

static void open_ballot(plait_agreement *self)
{
    self->known.ballot = plait_ballot_after(self->known.ballot, self->rank);
    self->known.votes = (plait_set){0};
}

/* An earlier proposal may have been decided somewhere, so the highest one stands. */
static void propose(plait_agreement *self, const plait_set *candidates)
{
    plait_knowledge *known = &self->known;
    if (known->proposal.ballot == 0) {
        known->proposal.members = *candidates;
        known->proposal.offer = known->offer;
    }
    known->proposal.ballot = known->ballot;
    known->proposal.excused = known->proven;
    known->votes = (plait_set){0};
}

static void open_last_call(plait_agreement *self)
{
    self->overdue = plait_agreement_candidates(self);
    plait_set_remove_all(&self->overdue, &self->known.votes);
    open_ballot(self);
    self->last_call_ballot = self->known.ballot;
}

static bool is_last_call_over(const plait_agreement *self)
{
    uint64_t limit_ns = PLAIT_LAST_CALL_NS + STRAGGLING * self->quorum_took_ns;
    return self->known.ballot == self->last_call_ballot &&
           self->stage_ns >= plait_min(limit_ns, PLAIT_ROLL_CALL_NS);
}

static void dismiss_overdue(plait_agreement *self)
{
    plait_knowledge *known = &self->known;
    plait_set_remove_all(&self->overdue, &known->votes);
    plait_set_remove_all(&self->overdue, &known->gone);
    self->has_dismissed_overdue = plait_set_add_all(&known->unwanted, &self->overdue);
    self->has_news |= self->has_dismissed_overdue;
    self->last_call_ballot = 0;
}

static void call_roll(plait_agreement *self)
{
    plait_knowledge *known = &self->known;
    bool has_quorum = plait_knowledge_has_quorum(known, &known->votes, &known->proven);
    bool is_over = self->stage_ns >= PLAIT_ROLL_CALL_NS;
    bool ends_last_call = has_quorum && is_last_call_over(self);
    if (ends_last_call) {
        dismiss_overdue(self);
    }
    plait_set candidates = plait_agreement_candidates(self);
    bool are_all_here = plait_set_covers(&known->arrived, &candidates) &&
                        plait_set_covers(&known->votes, &candidates);
    if (has_quorum && (are_all_here || known->proposal.ballot != 0)) {
        propose(self, &candidates);
    } else if (is_over && has_quorum && !ends_last_call) {
        open_last_call(self);
    } else if (is_over) {
        open_ballot(self);
    }
}

static bool could_have_quorum(const plait_knowledge *known)
{
    plait_set voters = remaining(known);
    return plait_knowledge_has_quorum(known, &voters, &known->proven);
}

/* Whether those who remain could decide, but only if a new proposal excused more of the others. */
static bool needs_more_excuses(const plait_knowledge *known)
{
    plait_set voters = remaining(known);
    return !plait_knowledge_has_quorum(known, &voters, &known->proposal.excused) &&
           could_have_quorum(known);
}

/* Silence counts only while a quorum answers. Otherwise an outage that ends late in a roll call
 * would leave the last ranks no time to come back. */
static void start_clock_at_quorum(plait_agreement *self)
{
    const plait_knowledge *known = &self->known;
    if (!self->has_seen_quorum && !plait_knowledge_is_proposed(known) &&
        plait_knowledge_has_quorum(known, &known->votes, &known->proven)) {
        self->has_seen_quorum = true;
        self->quorum_took_ns = self->stage_ns;
        self->stage_ns = 0;
    }
}

static bool is_leaderless(const plait_agreement *self)
{
    const plait_knowledge *known = &self->known;
    if (known->ballot == 0) {
        return true;
    }
    int leader = plait_ballot_leader(known->ballot);
    return plait_set_has(&known->gone, leader) || plait_set_has(&known->unwanted, leader) ||
           self->stage_ns >= PLAIT_ROLL_CALL_NS + LEADERS_GRACE_NS;
}

static void lead(plait_agreement *self)
{
    const plait_knowledge *known = &self->known;
    if (is_leaderless(self) || (plait_knowledge_is_proposed(known) && needs_more_excuses(known))) {
        open_ballot(self);
    } else if (plait_ballot_leader(known->ballot) == self->rank &&
               !plait_knowledge_is_proposed(known)) {
        call_roll(self);
    }
}

/* ---- Voting and deciding -------------------------------------------------------------------- */

/* Returns whether the ballot or its phase is new. */
static bool vote(plait_agreement *self)
{
    plait_knowledge *known = &self->known;
    bool is_proposed = plait_knowledge_is_proposed(known);
    if (known->ballot == self->voted_ballot && is_proposed == self->voted_on_proposal) {
        self->recent_votes = known->votes;
        return false;
    }
    self->earlier_votes = self->recent_votes;
    self->voted_ballot = known->ballot;
    self->voted_on_proposal = is_proposed;
    self->has_seen_quorum = false;
    self->stage_ns = 0;
    if (known->ballot != 0) {
        plait_set_add(&known->votes, self->rank);
        self->has_news = true;
    }
    return true;
}

/* Only those whom the proposal excuses are excused, so that every voter knew of them. */
static void decide_if_accepted(plait_agreement *self)
{
    const plait_knowledge *known = &self->known;
    const plait_proposal *proposal = &known->proposal;
    if (plait_knowledge_is_proposed(known) &&
        plait_knowledge_has_quorum(known, &known->votes, &proposal->excused)) {
        plait_decision decision = {known->last.epoch + 1, proposal->members, proposal->offer};
        learn(self, &decision);
    }
}

static bool is_active(const plait_agreement *self)
{
    return self->attends && !plait_agreement_is_out(self);
}

/* Returns when to come back. Until there is a ballot nobody wants the news. */
static uint64_t spread(plait_agreement *self, uint64_t now_ns)
{
    if (!self->has_news || self->known.ballot == 0) {
        return PLAIT_FOREVER_NS;
    }
    if (now_ns < self->spread_ns + SPREADING_NS) {
        return self->spread_ns + SPREADING_NS;
    }
    add_neighbours(self, &self->readers);
    self->has_news = false;
    self->spread_ns = now_ns;
    return PLAIT_FOREVER_NS;
}

uint64_t plait_agreement_tend(plait_agreement *self, uint64_t now_ns)
{
    uint64_t passed_ns = plait_min(now_ns - self->tended_ns, LONGEST_COUNTED_NS);
    self->tended_ns = now_ns;
    if (!is_member(self)) {
        return PLAIT_FOREVER_NS;
    }
    self->stage_ns += passed_ns;
    self->hopeless_ns = could_have_quorum(&self->known) ? 0 : self->hopeless_ns + passed_ns;
    vote(self);
    do {
        decide_if_accepted(self);
        start_clock_at_quorum(self);
        if (is_active(self)) {
            lead(self);
        }
    } while (vote(self));
    uint64_t due_ns = spread(self, now_ns);
    if (!is_active(self)) {
        self->asking_ns = 0;
        return due_ns;
    }
    if (self->asking_ns != 0 && now_ns >= self->asking_ns) {
        ask_around(self);
    }
    if (now_ns >= self->asking_ns) {
        self->asking_ns = now_ns + QUESTIONS_NS;
    }
    return plait_min(due_ns, self->asking_ns);
}
