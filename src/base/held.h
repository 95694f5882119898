/* held.h: bytes kept for a peer (bodies, events, unsent output), charged to limits.memory. */
#pragma once
#include "base/bytes.h"

#include <stdatomic.h>

/* One for the process; any thread may use it. */
struct memory_budget {
    atomic_size_t limit; /* a reload may change it */
    atomic_size_t used;
};

/* False, with nothing taken, when it would pass the limit. The last eighth is kept for sizes up
 * to MEMORY_SMALL, so that a few huge bodies cannot starve ordinary calls. */
bool memory_take(struct memory_budget *budget, size_t size, size_t holder_total);
void memory_give_back(struct memory_budget *budget, size_t size);

enum { MEMORY_SMALL = 256 * 1024 };

/* Start it as {.budget = ...}. Its whole capacity is charged. */
struct held {
    struct memory_budget *budget;
    char *data;
    size_t len;
    size_t capacity;
};

static inline struct bytes held_bytes(const struct held *held)
{
    return (struct bytes){held->data, held->len};
}

/* Room for extra more bytes, or NULL when the budget refuses. Does not change len. */
char *held_reserve(struct held *held, size_t extra) __attribute__((warn_unused_result));
bool held_append(struct held *held, struct bytes text) __attribute__((warn_unused_result));

/* Returns the contents with their charge, and leaves *held empty and usable. */
struct held held_move(struct held *held);

/* Leaves it empty and usable. */
void held_free(struct held *held);
