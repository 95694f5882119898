/* A round on the SQLite file: one transaction, with the upkeep that keeps to store.max_size. */
#include "state/store_parts.h"

#include <stdlib.h>

enum { SWEEP_STEP = 256, UPKEEP_EVERY_MS = 1000, UPKEEP_BEHIND_MS = 10 };

/* A commit costs the CPU of several orders, and a quick disk would have one for each. So after one
 * that several shared, the next waits for more. A few clients at a time never meet that wait. */
enum { BUSY_ROUND_ORDERS = 4, BUSY_COMMIT_EVERY_MS = 2 };

static const char STORE_IS_FULL[] = "it has reached store.max_size";

/* The side effects that are stored as running, and that no call holds. */
static void escalate_abandoned(struct store *store)
{
    size_t count = 0;
    struct running_record *records = records_running(store->db, &count);
    const char *request = NULL;
    char id[ESCALATION_ID_SIZE];
    for (size_t i = 0; i < count; i++) {
        if (!record_is_held(store, &records[i].id)) {
            if (!request || strcmp(request, records[i].request) != 0) {
                escalation_make_id(id);
                escalate_interrupted(store, id, "Breakwater stopped", records[i].upstream,
                                     records[i].caller);
            }
            request = records[i].request;
            records_mark_unknown(store->db, &records[i].id, id, store->now_ms);
        }
        free(records[i].caller);
    }
    free(records);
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
        store->full = NULL;
        if (database_size(store->db) <= store->max_size)
            return false;
        bool expired = litter == LITTER_EXPIRED_RECORDS;
        if (tables_sweep(store->db, litter, expired ? store->now_ms : NEVER_MS - 1, 1) == 0)
            litter++;
        else if (!expired)
            store->report.evictions++;
    }
    store->full = litter == LITTER_KINDS ? STORE_IS_FULL : NULL;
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

/* Returns how many there were. */
static size_t apply_all(struct store *store, struct orders *orders)
{
    size_t count = 0;
    struct orders applied = TAILQ_HEAD_INITIALIZER(applied);
    for (struct order *order; (order = TAILQ_FIRST(orders)); count++) {
        TAILQ_REMOVE(orders, order, link);
        if (database_problem(store->db) || order->type->apply(store, order))
            TAILQ_INSERT_TAIL(&applied, order, link);
    }
    TAILQ_CONCAT(orders, &applied, link);
    return count;
}

/* Returns the problem, if any. */
static const char *transact(struct store *store, struct orders *orders)
{
    struct store_report *report = &store->report;
    struct store_report before = *report;
    bool idle = TAILQ_EMPTY(orders);
    int64_t began_ms = clock_now_ms(&store->clock);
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
    bool busy = apply_all(store, orders) >= BUSY_ROUND_ORDERS;
    report->size = database_size(store->db);

    bool wrote = database_has_written(store->db);
    if (wrote && busy)
        store->gather_until_ms = began_ms + BUSY_COMMIT_EVERY_MS;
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

const char *file_round(struct store *store, struct orders *orders)
{
    if (needs_file(store, orders))
        return transact(store, orders);
    store->upkeep_due_ms = NEVER_MS;
    return NULL;
}

void file_open(struct store *store, struct buffer *warnings)
{
    store->tables = &FILE_TABLES;
    store->db = database_new(store->path, &STORE_FORMAT);
    if (!database_exists(store->db))
        store->report.problem = database_foresee_problem(store->db);
    struct orders none = TAILQ_HEAD_INITIALIZER(none);
    file_round(store, &none);
    if (store->report.problem)
        buffer_printf(warnings,
                      "breakwater: warning: the store%s%s cannot be used: %s. Side effects that "
                      "need a record will be refused; other calls are served.\n",
                      store->path ? " " : "", store->path ? store->path : "",
                      store->report.problem);
}
