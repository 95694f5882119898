/* counters.h: rows of numbers, each found by one or two labels. One thread writes a table; any
 * other may read it meanwhile, with no lock. Callers bound the labels.
 */
#pragma once
#include "base/bytes.h"

#include <stdatomic.h>

struct counter_row {
    struct counter_row *_Atomic next; /* in order of creation */
    struct counter_row *same_slot;
    uint64_t hash;
    const char *first;
    const char *second;
    _Atomic double values[]; /* whole numbers stay exact up to 2^53 */
};

/* Start it as {.width = values in each row}. */
struct counters {
    size_t width;
    struct counter_row *_Atomic head;
    struct counter_row *tail; /* the rest is the writer's own */
    struct counter_row **slots;
    size_t slot_count;
    size_t row_count;
};

void counters_free(struct counters *counters);

/* For the writer. The first gives NULL for a missing row; the second adds it, with zeros. */
struct counter_row *counters_find(const struct counters *counters, const char *first,
                                  const char *second);
struct counter_row *counters_row(struct counters *counters, const char *first, const char *second);

/* Neither the writer nor a reader may be at work meanwhile. */
void counters_drop(struct counters *counters,
                   bool (*goes)(const struct counter_row *row, void *context), void *context);

static inline double counter_get(const struct counter_row *row, size_t column)
{
    return atomic_load_explicit(&row->values[column], memory_order_relaxed);
}

/* For the writer, which being alone needs no locked instruction. */
static inline void counter_add(struct counter_row *row, size_t column, double amount)
{
    atomic_store_explicit(&row->values[column], counter_get(row, column) + amount,
                          memory_order_relaxed);
}
