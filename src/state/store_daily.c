/* The tokens that tenants have used today. However many calls end while a round is being written,
 * the next has one row to change for each tenant. */
#include "base/alloc.h"
#include "policy/budget.h"
#include "state/store_parts.h"

#include <search.h>
#include <semaphore.h>
#include <stdlib.h>

/* Reached only while the store fails, for days. */
enum { UNSAVED_MAX = 65536 };

struct unsaved_tokens {
    struct daily_tokens row;
    struct unsaved_tokens *next;
};

struct saving {
    struct order order;
    bool applied;
    struct unsaved_tokens *rows;
};

static int compare(const void *left, const void *right)
{
    const struct daily_tokens *a = left;
    const struct daily_tokens *b = right;
    return a->day != b->day ? (a->day < b->day ? -1 : 1) : strcmp(a->tenant, b->tenant);
}

/* The store is locked. */
static void add_unsaved(struct store *store, const struct daily_tokens *row)
{
    struct daily_tokens **found = tfind(row, &store->daily.by_tenant, compare);
    if (found) {
        (*found)->tokens += row->tokens;
    } else if (store->daily.count < UNSAVED_MAX) {
        struct unsaved_tokens *added = alloc_zeroed(1, sizeof *added);
        *added = (struct unsaved_tokens){*row, store->daily.first};
        store->daily.first = added;
        store->daily.count++;
        alloc_checked(tsearch(added, &store->daily.by_tenant, compare));
    }
}

static void keep_row(void *row)
{
    (void)row;
}

static bool apply_saving(struct store *store, struct order *order)
{
    struct saving *saving = CONTAINER_OF(order, struct saving, order);
    pthread_mutex_lock(&store->lock);
    struct unsaved_daily taken = store->daily;
    store->daily = (struct unsaved_daily){0};
    pthread_mutex_unlock(&store->lock);
    tdestroy(taken.by_tenant, keep_row);
    saving->applied = true;
    saving->rows = taken.first;
    daily_prepare(store->db, store->now_ms / DAY_MS);
    for (const struct unsaved_tokens *at = saving->rows; at; at = at->next)
        daily_add(store->db, &at->row);
    return true;
}

/* What could not be written goes with the next. */
static void finish_saving(struct store *store, struct order *order)
{
    struct saving *saving = CONTAINER_OF(order, struct saving, order);
    pthread_mutex_lock(&store->lock);
    store->daily.ordered &= saving->applied;
    for (struct unsaved_tokens *at = saving->rows; at && order->problem; at = at->next)
        add_unsaved(store, &at->row);
    pthread_mutex_unlock(&store->lock);
    for (struct unsaved_tokens *at = saving->rows, *next = NULL; at; at = next) {
        next = at->next;
        free(at);
    }
    free(saving);
}

void daily_save(struct store *store)
{
    static const struct order_type type = {
        .creates = true, .apply = apply_saving, .finish = finish_saving};
    pthread_mutex_lock(&store->lock);
    bool needed = store->daily.count > 0 && !store->daily.ordered;
    store->daily.ordered |= needed;
    pthread_mutex_unlock(&store->lock);
    if (!needed)
        return;
    struct saving *saving = alloc_zeroed(1, sizeof *saving);
    saving->order.type = &type;
    store_enqueue(store, &saving->order, SIZE_MAX);
}

void daily_forget(struct store *store)
{
    tdestroy(store->daily.by_tenant, free);
}

void store_add_daily_tokens(struct store *store, const char *tenant, int64_t day, int64_t tokens)
{
    if (store->shared)
        return;
    struct daily_tokens row = {.day = day, .tokens = tokens};
    bytes_store(row.tenant, sizeof row.tenant, bytes_of(tenant));
    pthread_mutex_lock(&store->lock);
    add_unsaved(store, &row);
    pthread_mutex_unlock(&store->lock);
    daily_save(store);
}

struct reading {
    struct order order;
    int64_t day;
    struct daily_tokens *rows;
    size_t count;
    sem_t finished;
};

static bool apply_reading(struct store *store, struct order *order)
{
    struct reading *reading = CONTAINER_OF(order, struct reading, order);
    daily_prepare(store->db, reading->day);
    reading->rows = daily_read(store->db, reading->day, &reading->count);
    return true;
}

static void finish_reading(struct store *store, struct order *order)
{
    (void)store;
    sem_post(&CONTAINER_OF(order, struct reading, order)->finished);
}

struct daily_tokens *store_read_daily_tokens(struct store *store, int64_t day, size_t *count)
{
    static const struct order_type type = {.apply = apply_reading, .finish = finish_reading};
    *count = 0;
    if (store->shared)
        return NULL;
    struct reading reading = {.order.type = &type, .day = day};
    sem_init(&reading.finished, 0, 0);
    store_enqueue(store, &reading.order, SIZE_MAX);
    while (sem_wait(&reading.finished) != 0)
        continue;
    sem_destroy(&reading.finished);
    *count = reading.count;
    return reading.rows;
}
