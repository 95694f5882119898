#include "observe/recent.h"

#include "base/alloc.h"

#include <pthread.h>
#include <stdlib.h>

enum { SHELF_COUNT = OUTCOME_CANCELLED + 1 };

struct entry {
    struct ledger *ledger;
    uint64_t order;
    size_t size;
};

/* A ring. */
struct shelf {
    size_t oldest;
    size_t count;
    size_t size;
    struct entry entries[RECENT_MAX_CALLS];
};

struct recent {
    pthread_mutex_t lock;
    uint64_t next_order;
    struct shelf shelves[SHELF_COUNT];
};

static struct entry *entry_at(struct shelf *shelf, size_t place)
{
    return &shelf->entries[(shelf->oldest + place) % RECENT_MAX_CALLS];
}

static struct ledger *take_oldest(struct shelf *shelf)
{
    struct entry *entry = entry_at(shelf, 0);
    shelf->oldest = (shelf->oldest + 1) % RECENT_MAX_CALLS;
    shelf->count--;
    shelf->size -= entry->size;
    return entry->ledger;
}

struct recent *recent_new(void)
{
    struct recent *recent = alloc_zeroed(1, sizeof *recent);
    pthread_mutex_init(&recent->lock, NULL);
    return recent;
}

void recent_free(struct recent *recent)
{
    for (size_t i = 0; i < SHELF_COUNT; i++)
        while (recent->shelves[i].count > 0)
            ledger_free(take_oldest(&recent->shelves[i]));
    pthread_mutex_destroy(&recent->lock);
    free(recent);
}

void recent_add(struct recent *recent, struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->step_count; i++) {
        free(ledger->steps[i].message);
        ledger->steps[i].message = NULL;
    }
    size_t size = sizeof *ledger + ledger->step_count * sizeof(struct step) +
                  bytes_of(ledger->session).len + bytes_of(ledger->step_label).len +
                  bytes_of(ledger->idempotency_key).len + bytes_of(ledger->operation).len;
    struct shelf *shelf = &recent->shelves[ledger->outcome];
    struct ledger *evicted = NULL; /* usually the only one, and freed outside the lock */

    pthread_mutex_lock(&recent->lock);
    while (shelf->count == RECENT_MAX_CALLS ||
           (shelf->count > 0 && shelf->size + size > RECENT_MAX_BYTES)) {
        ledger_free(evicted);
        evicted = take_oldest(shelf);
    }
    *entry_at(shelf, shelf->count++) = (struct entry){ledger, recent->next_order++, size};
    shelf->size += size;
    pthread_mutex_unlock(&recent->lock);
    ledger_free(evicted);
}

/* unseen holds how many entries of each shelf have yet to be given. */
static const struct entry *next_newest(struct recent *recent, size_t *unseen)
{
    const struct entry *newest = NULL;
    size_t from = 0;
    for (size_t i = 0; i < SHELF_COUNT; i++) {
        const struct entry *entry = unseen[i] ? entry_at(&recent->shelves[i], unseen[i] - 1) : NULL;
        if (entry && (!newest || entry->order > newest->order)) {
            newest = entry;
            from = i;
        }
    }
    if (newest)
        unseen[from]--;
    return newest;
}

void recent_visit(struct recent *recent, void (*visit)(const struct ledger *ledger, void *context),
                  void *context)
{
    size_t unseen[SHELF_COUNT];
    pthread_mutex_lock(&recent->lock);
    for (size_t i = 0; i < SHELF_COUNT; i++)
        unseen[i] = recent->shelves[i].count;
    for (const struct entry *entry; (entry = next_newest(recent, unseen));)
        visit(entry->ledger, context);
    pthread_mutex_unlock(&recent->lock);
}

size_t recent_select(struct recent *recent, recent_filter matches, const void *context,
                     struct ledger **found, size_t limit)
{
    size_t count = 0;
    size_t unseen[SHELF_COUNT];
    pthread_mutex_lock(&recent->lock);
    for (size_t i = 0; i < SHELF_COUNT; i++)
        unseen[i] = recent->shelves[i].count;
    while (count < limit) {
        const struct entry *entry = next_newest(recent, unseen);
        if (!entry)
            break;
        if (matches(entry->ledger, context))
            found[count++] = ledger_copy(entry->ledger);
    }
    pthread_mutex_unlock(&recent->lock);
    return count;
}
