/* The store's thread: its queue, its rounds, and the upkeep between them. */
#include "base/alloc.h"
#include "net/process.h"
#include "state/store_parts.h"

#include <stdlib.h>
#include <time.h>

enum {
    ROUND_MAX_ORDERS = 256,
    SWEEP_STEP = 256,
    UPKEEP_EVERY_MS = 1000,
    UPKEEP_BEHIND_MS = 10,
    KEEP_CLOSED_MS = 7 * 24 * 3600 * 1000,
};

const char STORE_IS_FULL[] = "it has reached store.max_size";
const char NO_MEMORY_FOR_ANSWER[] = "limits.memory has no room for the stored answer";

void stored_answer_free(struct stored_answer *answer)
{
    headers_free(&answer->headers);
    held_free(&answer->body);
}

const struct stored_answer *answer_to_keep(const struct store *store,
                                           const struct stored_answer *answer)
{
    int64_t most = earlier(STORED_ANSWER_MAX, store->max_size / 2);
    return answer && (int64_t)answer->body.len <= most ? answer : NULL;
}

void task_hand_back(struct store_task *task, const char *problem)
{
    task->problem = problem;
    task->home->hand_back(&task->job);
}

static void finish(struct store *store, struct order *order)
{
    if (order->type->finish) {
        order->type->finish(store, order);
        return;
    }
    task_hand_back(order->task, order->problem);
    free(order);
}

static void on_task_back(struct job *job)
{
    struct store_task *task = CONTAINER_OF(job, struct store_task, job);
    task->done(task);
}

void task_expect(struct store_task *task)
{
    task->job = (struct job){.done = on_task_back};
    task->home->expect(task->home, &task->job);
}

void store_enqueue(struct store *store, struct order *order, size_t limit)
{
    pthread_mutex_lock(&store->lock);
    bool has_room = store->queued < limit;
    if (has_room) {
        TAILQ_INSERT_TAIL(&store->queue, order, link);
        store->queued++;
        pthread_cond_signal(&store->wanted);
    }
    pthread_mutex_unlock(&store->lock);
    if (!has_room) {
        order->problem = "it is too busy";
        finish(store, order);
    }
}

void store_ask(struct store *store, const struct order_type *type, struct store_task *task)
{
    struct order *order = alloc_zeroed(1, sizeof *order);
    *order = (struct order){.type = type, .task = task};
    task_expect(task);
    store_enqueue(store, order, QUEUE_MAX);
}

void store_requeue(struct store *store, struct orders *orders)
{
    pthread_mutex_lock(&store->lock);
    for (struct order *order = TAILQ_FIRST(orders); order; order = TAILQ_NEXT(order, link))
        store->queued++;
    TAILQ_CONCAT(orders, &store->queue, link);
    TAILQ_CONCAT(&store->queue, orders, link);
    pthread_mutex_unlock(&store->lock);
}

/* Returns whether more is left. */
static bool expire_some(struct store *store)
{
    int64_t now_ms = store->now_ms;
    int64_t swept = tables_sweep(store->db, LITTER_EXPIRED_RECORDS, now_ms, SWEEP_STEP);
    swept += tables_sweep(store->db, LITTER_STALE_ANSWERS, now_ms, SWEEP_STEP);
    swept +=
        tables_sweep(store->db, LITTER_CLOSED_ESCALATIONS, now_ms - KEEP_CLOSED_MS, SWEEP_STEP);
    return swept >= SWEEP_STEP;
}

/* Row by row, since one may hold megabytes. Returns whether more is left to do. */
static bool make_room(struct store *store)
{
    enum litter litter = LITTER_EXPIRED_RECORDS;
    for (int step = 0; step < SWEEP_STEP && litter < LITTER_KINDS; step++) {
        store->full = false;
        if (database_size(store->db) <= store->max_size)
            return false;
        bool expired = litter == LITTER_EXPIRED_RECORDS;
        if (tables_sweep(store->db, litter, expired ? store->now_ms : NEVER_MS - 1, 1) == 0)
            litter++;
        else if (!expired)
            store->report.evictions++;
    }
    store->full = litter == LITTER_KINDS;
    return !store->full;
}

static void keep_up(struct store *store)
{
    int64_t now_ms = clock_now_ms(&store->clock);
    bool due = now_ms >= store->upkeep_due_ms;
    bool behind = due && expire_some(store);
    behind |= make_room(store);
    if (due || behind)
        store->upkeep_due_ms = now_ms + (behind ? UPKEEP_BEHIND_MS : UPKEEP_EVERY_MS);
}

static void apply_all(struct store *store, struct orders *orders)
{
    struct orders applied = TAILQ_HEAD_INITIALIZER(applied);
    for (struct order *order; (order = TAILQ_FIRST(orders));) {
        TAILQ_REMOVE(orders, order, link);
        if (database_problem(store->db) || order->type->apply(store, order))
            TAILQ_INSERT_TAIL(&applied, order, link);
    }
    TAILQ_CONCAT(orders, &applied, link);
}

/* Returns the problem, if any. */
static const char *transact(struct store *store, struct orders *orders)
{
    struct store_report *report = &store->report;
    struct store_report before = *report;
    bool idle = TAILQ_EMPTY(orders);
    store->needs_recovery |= database_begin(store->db);
    store->now_ms = clock_wall_ms(&store->clock);
    if (idle && report->problem && report->problem != STORE_IS_FULL)
        database_touch(store->db);
    if (store->needs_recovery)
        report->open_escalations = escalations_count_open(store->db);
    unwritten_apply(store);
    if (store->needs_recovery)
        escalate_abandoned(store);
    keep_up(store);
    apply_all(store, orders);
    report->size = database_size(store->db);

    bool wrote = database_has_written(store->db);
    const char *problem = database_commit(store->db);
    if (problem) {
        before.waiting = report->waiting;
        *report = before;
        escalation_list_free(&store->changed);
    } else {
        report->commits += wrote;
        store->needs_recovery = false;
        unwritten_forget(store);
    }
    report->open = database_is_open(store->db);
    /* A round that only read has learned nothing about a full disk. */
    if (problem || wrote || idle || report->problem != DISK_IS_FULL)
        report->problem = !problem && store->full ? STORE_IS_FULL : problem;
    return problem;
}

static bool needs_file(const struct store *store, const struct orders *orders)
{
    for (const struct order *order = TAILQ_FIRST(orders); order; order = TAILQ_NEXT(order, link))
        if (order->type->creates)
            return true;
    return store->report.unwritten > 0 || database_exists(store->db);
}

static void publish(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    store->published = store->report;
    escalations_publish(store);
    pthread_mutex_unlock(&store->lock);
}

static void run_round(struct store *store, struct orders *orders)
{
    const char *problem = NULL;
    if (needs_file(store, orders))
        problem = transact(store, orders);
    else
        store->upkeep_due_ms = NEVER_MS;
    for (struct order *order = TAILQ_FIRST(orders); order; order = TAILQ_NEXT(order, link)) {
        order->problem = problem ? problem : order->problem;
        store->report.failures += order->problem != NULL;
    }
    /* Before as well as after, so that whoever learns of a result finds it in the report. */
    publish(store);
    for (struct order *order; (order = TAILQ_FIRST(orders));) {
        TAILQ_REMOVE(orders, order, link);
        finish(store, order);
    }
    publish(store);
}

/* The store is locked. */
static void wait_for_work(struct store *store)
{
    struct timespec due = {store->upkeep_due_ms / 1000, store->upkeep_due_ms % 1000 * 1000000};
    while (store->queued == 0 && !store->withdrawals && !store->stopping)
        if (store->upkeep_due_ms == NEVER_MS)
            pthread_cond_wait(&store->wanted, &store->lock);
        else if (pthread_cond_timedwait(&store->wanted, &store->lock, &due) != 0)
            return;
}

static void *run(void *context)
{
    struct store *store = context;
    for (bool last = false; !last;) {
        struct orders orders = TAILQ_HEAD_INITIALIZER(orders);
        pthread_mutex_lock(&store->lock);
        wait_for_work(store);
        for (int i = 0; i < ROUND_MAX_ORDERS && store->queued > 0; i++, store->queued--) {
            struct order *order = TAILQ_FIRST(&store->queue);
            TAILQ_REMOVE(&store->queue, order, link);
            TAILQ_INSERT_TAIL(&orders, order, link);
        }
        bool withdrawals = store->withdrawals;
        store->withdrawals = false;
        last = store->stopping && store->queued == 0;
        pthread_mutex_unlock(&store->lock);

        if (withdrawals)
            claims_end_withdrawn(store);
        if (store->upkeep_due_ms == NEVER_MS)
            store->upkeep_due_ms = 0;
        if (!last || !TAILQ_EMPTY(&orders) || store->report.unwritten > 0)
            run_round(store, &orders);
    }
    return NULL;
}

struct store *store_new(const struct config *config, struct memory_budget *budget,
                        struct buffer *warnings)
{
    struct store *store = alloc_zeroed(1, sizeof *store);
    store->path = config->store.path ? bytes_copy(bytes_of(config->store.path)) : NULL;
    store->max_size = config->store.max_size;
    store_reconfigure(store, config);
    store->budget = budget;
    store->clock = clock_system();
    store->db = database_new(store->path, &STORE_FORMAT);
    TAILQ_INIT(&store->queue);
    TAILQ_INIT(&store->waiting);
    TAILQ_INIT(&store->unwritten);
    pthread_mutex_init(&store->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&store->wanted, &monotonic);
    pthread_condattr_destroy(&monotonic);

    if (!database_exists(store->db))
        store->report.problem = database_foresee_problem(store->db);
    struct orders none = TAILQ_HEAD_INITIALIZER(none);
    run_round(store, &none);
    if (store->report.problem)
        buffer_printf(warnings,
                      "breakwater: warning: the store%s%s cannot be used: %s. Side effects that "
                      "need a record will be refused; other calls are served.\n",
                      config->store.path ? " " : "", config->store.path ? config->store.path : "",
                      store->report.problem);
    store->thread = process_start_thread("store", run, store);
    return store;
}

void store_reconfigure(struct store *store, const struct config *config)
{
    store->notifies = config->notify.upstream != NULL;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    daily_save(store);
    pthread_mutex_lock(&store->lock);
    store->stopping = true;
    pthread_cond_signal(&store->wanted);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->thread, NULL);
    unwritten_forget(store);
    daily_forget(store);
    database_free(store->db);
    escalation_list_free(&store->news);
    clock_free(&store->clock);
    pthread_cond_destroy(&store->wanted);
    pthread_mutex_destroy(&store->lock);
    free(store->path);
    free(store);
}

struct store_report store_report(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    struct store_report report = store->published;
    pthread_mutex_unlock(&store->lock);
    return report;
}
