#include "translate/arena.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <stdlib.h>

enum { FIRST_CHUNK = 1024, LARGEST_CHUNK = 64 * 1024, FIRST_SLOTS = 8 };

struct arena_chunk {
    struct arena_chunk *older;
    size_t size;
    size_t used;
    char data[];
};

struct table_slot {
    struct bytes key;
    void *value;
};

void arena_charge(struct arena *arena, size_t size)
{
    if (memory_take(arena->budget, size, arena->charged + size))
        arena->charged += size;
    else
        arena->refused = true;
}

static struct arena_chunk *add_chunk(struct arena *arena, size_t needed)
{
    struct arena_chunk *newest = arena->newest;
    size_t size = newest ? newest->size * 2 : FIRST_CHUNK;
    size = size < LARGEST_CHUNK ? size : LARGEST_CHUNK;
    /* A large thing gets a chunk of its own, behind the one that is being filled. */
    bool alone = needed > size / 4;
    struct arena_chunk **link = alone && newest ? &newest->older : &arena->newest;
    size = alone ? needed : size;
    arena_charge(arena, sizeof(struct arena_chunk) + size);
    struct arena_chunk *chunk = alloc_zeroed(1, sizeof *chunk + size);
    chunk->size = size;
    chunk->older = *link;
    *link = chunk;
    return chunk;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
    struct arena_chunk *chunk = arena->newest;
    if (!chunk || chunk->size - chunk->used < size)
        chunk = add_chunk(arena, size);
    chunk->used += size;
    return chunk->data + chunk->used - size;
}

struct bytes arena_copy(struct arena *arena, struct bytes text)
{
    if (text.len == 0)
        return NO_BYTES;
    return (struct bytes){memcpy(arena_alloc(arena, text.len), text.data, text.len), text.len};
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_chunk *chunk = arena->newest;
        arena->newest = chunk->older;
        free(chunk);
    }
    memory_give_back(arena->budget, arena->charged);
    arena->charged = 0;
}

static struct table_slot *find_slot(const struct table *table, struct bytes key)
{
    for (uint64_t at = hash_bytes(table->seed, key);; at++) {
        struct table_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->value || bytes_equal(slot->key, key))
            return slot;
    }
}

void *table_get(const struct table *table, struct bytes key)
{
    return table->capacity ? find_slot(table, key)->value : NULL;
}

static void grow(struct table *table)
{
    struct table old = *table;
    table->capacity = old.capacity ? old.capacity * 2 : FIRST_SLOTS;
    table->slots = arena_alloc(table->arena, table->capacity * sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *find_slot(table, old.slots[i].key) = old.slots[i];
}

void table_set(struct table *table, struct bytes key, void *value)
{
    if (table->count >= table->capacity / 4 * 3)
        grow(table);
    struct table_slot *slot = find_slot(table, key);
    table->count += slot->value == NULL;
    *slot = (struct table_slot){key, value};
}
