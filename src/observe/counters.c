#include "observe/counters.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <stdlib.h>

void counters_free(struct counters *counters)
{
    for (struct counter_row *row = counters->head, *next = NULL; row; row = next) {
        next = row->next;
        free(row);
    }
    free(counters->slots);
}

static uint64_t hash_labels(const char *first, const char *second)
{
    return hash_bytes(hash_bytes(0, bytes_of(first)), bytes_of(second));
}

struct counter_row *counters_find(const struct counters *counters, const char *first,
                                  const char *second)
{
    if (counters->slot_count == 0)
        return NULL;
    uint64_t hash = hash_labels(first, second);
    struct counter_row *row = counters->slots[hash & (counters->slot_count - 1)];
    while (row && (row->hash != hash || strcmp(row->first, first) != 0 ||
                   strcmp(row->second, second) != 0))
        row = row->same_slot;
    return row;
}

static void index_row(struct counters *counters, struct counter_row *row)
{
    struct counter_row **slot = &counters->slots[row->hash & (counters->slot_count - 1)];
    row->same_slot = *slot;
    *slot = row;
}

static void grow_index(struct counters *counters)
{
    free(counters->slots);
    counters->slot_count = counters->slot_count ? counters->slot_count * 2 : 16;
    counters->slots = alloc_zeroed(counters->slot_count, sizeof(struct counter_row *));
    for (struct counter_row *row = counters->head; row; row = row->next)
        index_row(counters, row);
}

struct counter_row *counters_row(struct counters *counters, const char *first, const char *second)
{
    struct counter_row *row = counters_find(counters, first, second);
    if (row)
        return row;
    size_t labels_at = sizeof *row + counters->width * sizeof row->values[0];
    size_t first_size = strlen(first) + 1;
    size_t second_size = strlen(second) + 1;
    row = alloc_zeroed(1, labels_at + first_size + second_size);
    row->first = memcpy((char *)row + labels_at, first, first_size);
    row->second = memcpy((char *)row + labels_at + first_size, second, second_size);
    row->hash = hash_labels(first, second);

    if (counters->row_count++ == counters->slot_count)
        grow_index(counters);
    index_row(counters, row);
    if (counters->tail)
        counters->tail->next = row;
    else
        counters->head = row;
    counters->tail = row;
    return row;
}

void counters_drop(struct counters *counters,
                   bool (*goes)(const struct counter_row *row, void *context), void *context)
{
    struct counters kept = {.width = counters->width};
    for (const struct counter_row *row = counters->head; row; row = row->next) {
        if (goes(row, context))
            continue;
        struct counter_row *copy = counters_row(&kept, row->first, row->second);
        for (size_t column = 0; column < kept.width; column++)
            counter_add(copy, column, counter_get(row, column));
    }
    counters_free(counters);
    *counters = kept;
}
