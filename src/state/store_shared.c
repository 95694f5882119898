/* A round on Redis: one round trip to read, the orders, and one to commit. */
#include "base/alloc.h"
#include "state/shared.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    UPKEEP_EVERY_MS = 1000,
    UPKEEPS_IN_A_LEASE = 5,
    POLL_EVERY_MS = 20,
    SURVEY_EVERY_MS = 5000,
    /* Nothing else bounds the records that wait for a person. */
    MAX_OPEN_ESCALATIONS = 100000,
};

struct shared_step {
    size_t number;
    struct order *order;         /* optional */
    bool is_unwritten;           /* the order is from store->unwritten */
    struct claim_state *renewed; /* optional */
    const char *refusal;
    struct escalation_list changed;
    int64_t opened;
};

static struct shared_step *end_step(struct store *store)
{
    struct shared *shared = store->shared;
    size_t count = shared->step_count++;
    if ((count & (count + 1)) == 0)
        shared->steps = alloc_resize(shared->steps, 2 * count + 1, sizeof *shared->steps);
    struct shared_step *step = &shared->steps[count];
    *step = (struct shared_step){
        .changed = store->changed,
        .opened = store->report.opened_escalations - shared->opened_before,
    };
    step->number = batch_end_step(shared->batch, &step->refusal);
    store->changed = (struct escalation_list){0};
    store->report.opened_escalations = shared->opened_before;
    return step;
}

bool shared_end_step(struct store *store, struct claim_state *renewed)
{
    struct shared_step *step = end_step(store);
    step->renewed = renewed;
    return !step->refusal;
}

static void foresee(struct store *store, const struct orders *orders)
{
    const struct order *order = TAILQ_FIRST(orders);
    for (size_t i = 0; order && i < ROUND_MAX_ORDERS; i++, order = TAILQ_NEXT(order, link))
        if (order->subject)
            leases_want(store, order->subject);
}

/* Takes orders from the front, for as long as the batch has room, and one at least. */
static void apply_some(struct store *store, struct orders *orders, bool are_unwritten)
{
    struct batch *batch = store->shared->batch;
    for (size_t i = 0; i < ROUND_MAX_ORDERS && !TAILQ_EMPTY(orders); i++) {
        if (batch_problem(batch) || (i > 0 && batch_is_heavy(batch)))
            return;
        struct order *order = TAILQ_FIRST(orders);
        TAILQ_REMOVE(orders, order, link);
        order->problem = NULL;
        bool applied = order->type->apply(store, order);
        struct shared_step *step = end_step(store);
        step->order = applied ? order : NULL;
        step->is_unwritten = are_unwritten;
    }
}

static void note_fullness(struct store *store)
{
    const struct shared *shared = store->shared;
    store->report.open_escalations = batch_gauge(shared->batch);
    store->cramped = batch_is_cramped(shared->batch);
    store->sparing = shared->short_of_memory;
    if (store->cramped)
        store->full = "Redis is out of memory";
    else if (store->report.open_escalations >= MAX_OPEN_ESCALATIONS)
        store->full = "too many escalations are open";
    else
        store->full = NULL;
}

static void keep_up(struct store *store, struct buffer *warnings)
{
    struct shared *shared = store->shared;
    int64_t now_ms = shared->round_began_ms;
    if (now_ms >= shared->survey_due_ms) {
        shared->survey_due_ms = now_ms + SURVEY_EVERY_MS;
        shared_survey(store, warnings);
    }
    leases_renew(store);
    /* After an outage every lease has run out, though its holder is only waiting to renew it. */
    if (now_ms - shared->last_commit_ms > shared->lease_ms / 2)
        shared->steady_since_ms = NEVER_MS;
    if (shared->steady_since_ms <= now_ms - shared->lease_ms)
        leases_end_lapsed(store);
}

struct sorting {
    struct orders finished;
    struct orders again;
    struct orders unwritten;
};

static void sort_order(struct store *store, const struct shared_step *step, struct sorting *sorting)
{
    struct batch *batch = store->shared->batch;
    struct order *order = step->order;
    const char *problem = batch_problem(batch);
    bool met_change = !problem && !batch_applied(batch, step->number);
    order->doubts += batch_is_in_doubt(batch) && !step->refusal;
    if (step->is_unwritten && (problem || met_change)) {
        TAILQ_INSERT_TAIL(&sorting->unwritten, order, link);
    } else if (step->is_unwritten) {
        unwritten_drop(store, order);
    } else if (met_change) {
        if (order->type->retract)
            order->type->retract(store, order);
        TAILQ_INSERT_TAIL(&sorting->again, order, link);
    } else {
        order->problem = step->refusal ? step->refusal : order->problem;
        TAILQ_INSERT_TAIL(&sorting->finished, order, link);
    }
}

/* Leaves in orders those that are to be finished. */
static void take_stock(struct store *store, struct orders *orders)
{
    struct shared *shared = store->shared;
    const char *problem = batch_problem(shared->batch);
    struct sorting sorting;
    TAILQ_INIT(&sorting.finished);
    TAILQ_INIT(&sorting.again);
    TAILQ_INIT(&sorting.unwritten);
    for (size_t i = 0; i < shared->step_count; i++) {
        struct shared_step *step = &shared->steps[i];
        bool applied = !problem && !step->refusal && batch_applied(shared->batch, step->number);
        for (size_t j = 0; applied && j < step->changed.count; j++)
            escalation_list_add(&store->changed, &step->changed.items[j]);
        escalation_list_free(&step->changed);
        store->report.opened_escalations += applied ? step->opened : 0;
        if (step->renewed && !problem)
            lease_confirm(store, step->renewed, applied);
        if (step->order)
            sort_order(store, step, &sorting);
    }
    shared->step_count = 0;
    TAILQ_CONCAT(&store->unwritten, &sorting.unwritten, link);
    struct orders *untouched = problem ? &sorting.finished : &sorting.again;
    TAILQ_CONCAT(untouched, orders, link);
    TAILQ_CONCAT(orders, &sorting.finished, link);
    store_requeue(store, &sorting.again);
}

static void note_health(struct store *store)
{
    struct shared *shared = store->shared;
    const char *problem = batch_problem(shared->batch);
    if (problem) {
        shared->steady_since_ms = NEVER_MS;
        shared->survey_due_ms = 0;
        store->report.problem = problem;
        return;
    }
    note_fullness(store);
    store->report.problem = store->full;
    if (batch_has_committed(shared->batch)) {
        shared->last_commit_ms = shared->round_began_ms;
        shared->steady_since_ms = earlier(shared->steady_since_ms, clock_now_ms(&store->clock));
    }
}

static const char *transact(struct store *store, struct orders *orders, struct buffer *warnings)
{
    struct shared *shared = store->shared;
    struct batch *batch = shared->batch;
    int64_t now_ms = shared->round_began_ms = clock_now_ms(&store->clock);
    bool keeps_up = now_ms >= shared->upkeep_due_ms;
    bool polls = now_ms >= shared->poll_due_ms;
    if (keeps_up)
        shared->upkeep_due_ms =
            now_ms + earlier(UPKEEP_EVERY_MS, shared->lease_ms / UPKEEPS_IN_A_LEASE);
    if (polls) {
        shared->poll_due_ms = now_ms + POLL_EVERY_MS;
        stand_ins_want(store);
    }
    foresee(store, &store->unwritten);
    foresee(store, orders);
    batch_fetch(batch);
    store->now_ms = batch_now_ms(batch);
    shared->opened_before = store->report.opened_escalations;
    note_fullness(store);

    apply_some(store, &store->unwritten, true);
    if (keeps_up && !batch_problem(batch))
        keep_up(store, warnings);
    if (polls)
        stand_ins_poll(store, false);
    apply_some(store, orders, false);
    batch_commit(batch, keeps_up || store->report.unwritten > 0);

    const char *problem = batch_problem(batch);
    store->report.commits += batch_has_committed(batch) && shared->step_count > 0;
    take_stock(store, orders);
    note_health(store);
    if (problem)
        stand_ins_poll(store, true);
    stand_ins_drop_unused(store);
    batch_clear(batch);
    return problem;
}

static void plan_next_round(struct store *store, const char *problem)
{
    const struct shared *shared = store->shared;
    store->upkeep_due_ms = shared->upkeep_due_ms;
    if (!TAILQ_EMPTY(&shared->stand_ins))
        store->upkeep_due_ms = earlier(store->upkeep_due_ms, shared->poll_due_ms);
    if (store->report.unwritten > 0 && !problem)
        store->upkeep_due_ms = 0;
}

const char *shared_round(struct store *store, struct orders *orders)
{
    struct buffer warnings = {0};
    const char *problem = transact(store, orders, &warnings);
    plan_next_round(store, problem);
    if (warnings.len > 0)
        fputs(buffer_text(&warnings), stderr);
    buffer_free(&warnings);
    return problem;
}

void shared_open(struct store *store, const struct config *config, struct buffer *warnings)
{
    struct shared *shared = store->shared = alloc_zeroed(1, sizeof *shared);
    shared->redis = alloc_checked(redis_new(config));
    shared->batch = batch_new(shared->redis, OPEN_ESCALATIONS);
    shared->lease_ms = config->redis.lease_ms;
    shared->steady_since_ms = NEVER_MS;
    TAILQ_INIT(&shared->holders);
    TAILQ_INIT(&shared->stand_ins);
    store->tables = &SHARED_TABLES;
    store->db = shared->batch;
    store->report.open = store->report.shared = true;

    if (store->path && access(store->path, F_OK) == 0)
        buffer_printf(warnings,
                      "breakwater: warning: the store is in Redis, so %s is not read. Its keys are "
                      "free again, and its escalations are not listed.\n",
                      store->path);
    struct orders none = TAILQ_HEAD_INITIALIZER(none);
    plan_next_round(store, transact(store, &none, warnings));
}

void shared_close(struct store *store)
{
    batch_free(store->shared->batch);
    redis_free(store->shared->redis);
    free(store->shared->steps);
    free(store->shared);
}
