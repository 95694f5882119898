#include "state/holds.h"

#include "base/alloc.h"

#include <stdlib.h>

/* One that was lifted stays for as long as it would have, so that a fleet cannot bring it back. */
static struct hold *find(struct holds *holds, const struct hold_key *key, int64_t now_ms)
{
    for (size_t i = 0; i < holds->count;) {
        struct hold_entry *entry = &holds->entries[i];
        if (entry->hold.until_ms <= now_ms && entry->hold.kept_until_ms <= now_ms)
            *entry = holds->entries[--holds->count];
        else if (entry->key_id == key->key_id && entry->bench == key->bench &&
                 bytes_is(key->model, entry->model))
            return &entry->hold;
        else
            i++;
    }
    return NULL;
}

struct hold *holds_find(struct holds *holds, const struct hold_key *key, int64_t now_ms)
{
    struct hold *hold = find(holds, key, now_ms);
    return hold && hold->until_ms > now_ms ? hold : NULL;
}

static struct hold_entry *make_room(struct holds *holds)
{
    if (holds->count == HOLDS_MAX) {
        struct hold_entry *ends_first = holds->entries;
        for (size_t i = 1; i < holds->count; i++)
            if (holds->entries[i].hold.until_ms < ends_first->hold.until_ms)
                ends_first = &holds->entries[i];
        return ends_first;
    }
    if (holds->count == holds->capacity) {
        holds->capacity = holds->capacity ? holds->capacity * 2 : 4;
        holds->entries = alloc_resize(holds->entries, holds->capacity, sizeof *holds->entries);
    }
    return &holds->entries[holds->count++];
}

struct hold *holds_obtain(struct holds *holds, const struct hold_key *key, bool own_key,
                          int64_t now_ms)
{
    struct hold *found = find(holds, key, now_ms);
    if (found)
        return found;
    struct hold_entry *entry = make_room(holds);
    *entry = (struct hold_entry){.key_id = key->key_id, .bench = key->bench, .own_key = own_key};
    bytes_store(entry->model, sizeof entry->model, key->model);
    return &entry->hold;
}

void holds_free(struct holds *holds)
{
    free(holds->entries);
    *holds = (struct holds){0};
}
