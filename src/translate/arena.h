/* arena.h: many small things that are freed together, and a table to find them by name. */
#pragma once
#include "base/held.h"

/* Start it as {.budget = ...}. */
struct arena {
    struct memory_budget *budget;
    struct arena_chunk *newest;
    size_t charged;
    bool refused; /* the budget said no: the owner gives up at its next step */
};

/* Zeroed. Succeeds even when the budget refuses, so that callers need only one check a step. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
struct bytes arena_copy(struct arena *arena, struct bytes text);

/* Charges for memory that lives elsewhere, for as long as the arena does. */
void arena_charge(struct arena *arena, size_t size);
void arena_free(struct arena *arena);

/* Start it as {.arena = ..., .seed = ...}, with a seed that no peer knows. Keys are borrowed. */
struct table {
    struct arena *arena;
    uint64_t seed;
    struct table_slot *slots;
    size_t capacity;
    size_t count;
};

void *table_get(const struct table *table, struct bytes key);

/* value is not NULL. */
void table_set(struct table *table, struct bytes key, void *value);
