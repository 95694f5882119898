#include "state/pins.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <pthread.h>
#include <stdlib.h>

/* Ids fall unevenly on the sets. With this many ways, and twice the places that are promised, a set
 * that overflows early loses fewer than one in a hundred million. */
enum { WAYS = 64, SETS = 2 * PINS_MAX / WAYS, FIRST_SETS = 2 * FIRST_PINS_MAX / WAYS };

/* Hashes, so that an entry is small and names no upstream by a pointer into one config. */
struct pin {
    uint64_t id;
    uint32_t upstream;
    uint32_t key;
};

struct pins {
    pthread_mutex_t lock;
    uint64_t seed;
    atomic_bool used;
    bool has_first;
    struct pin sets[SETS][WAYS]; /* the latest first; pages never written cost no memory */
    struct pin first_sets[FIRST_SETS][WAYS];
};

struct pins *pins_new(uint64_t seed)
{
    struct pins *pins = alloc_zeroed(1, sizeof *pins);
    pthread_mutex_init(&pins->lock, NULL);
    pins->seed = seed;
    return pins;
}

void pins_free(struct pins *pins)
{
    pthread_mutex_destroy(&pins->lock);
    free(pins);
}

/* Where id is in its set, or else the last place. */
static size_t way_of(const struct pin *set, uint64_t id)
{
    size_t way = 0;
    while (way < WAYS - 1 && set[way].id != id)
        way++;
    return way;
}

static void put_first(struct pin *set, struct pin pin)
{
    memmove(set + 1, set, way_of(set, pin.id) * sizeof *set);
    set[0] = pin;
}

static uint32_t short_hash(const char *text)
{
    return (uint32_t)hash_bytes(0, bytes_of(text));
}

/* 0 for a lone key, and for one that has left the pool. */
static int place_in_pool(const struct upstream *upstream, uint32_t key)
{
    for (size_t i = 0; upstream->keys.count > 1 && i < upstream->keys.count; i++)
        if (short_hash(upstream->keys.items[i]) == key)
            return (int)i + 1;
    return 0;
}

static struct pin pin_of(const struct pins *pins, struct bytes id, const struct upstream *upstream,
                         int key)
{
    return (struct pin){hash_bytes(pins->seed, id), short_hash(upstream->name),
                        short_hash(key > 0 ? upstream->keys.items[key - 1] : upstream->key)};
}

void pins_remember(struct pins *pins, struct bytes id, const struct upstream *upstream, int key)
{
    struct pin pin = pin_of(pins, id, upstream, key);
    pthread_mutex_lock(&pins->lock);
    put_first(pins->sets[pin.id % SETS], pin);
    pthread_mutex_unlock(&pins->lock);
    atomic_store(&pins->used, true);
}

void pins_remember_first(struct pins *pins, struct bytes id, const struct upstream *upstream)
{
    struct pin pin = pin_of(pins, id, upstream, 0);
    pthread_mutex_lock(&pins->lock);
    put_first(pins->first_sets[pin.id % FIRST_SETS], pin);
    pins->has_first = true;
    pthread_mutex_unlock(&pins->lock);
}

void pins_note_reload(struct pins *pins)
{
    pthread_mutex_lock(&pins->lock);
    if (pins->has_first)
        atomic_store(&pins->used, true);
    pthread_mutex_unlock(&pins->lock);
}

static const struct upstream *find_in(struct pins *pins, struct pin *set, uint64_t wanted,
                                      const struct route *route, int *key)
{
    pthread_mutex_lock(&pins->lock);
    struct pin pin = set[way_of(set, wanted)];
    if (pin.id == wanted)
        put_first(set, pin);
    pthread_mutex_unlock(&pins->lock);
    for (size_t i = 0; pin.id == wanted && i < route->target_count; i++) {
        const struct upstream *upstream = route->targets[i].upstream;
        if (pin.upstream != short_hash(upstream->name))
            continue;
        if (key)
            *key = place_in_pool(upstream, pin.key);
        return upstream;
    }
    return NULL;
}

const struct upstream *pins_find(struct pins *pins, struct bytes id, const struct route *route,
                                 int *key)
{
    uint64_t wanted = hash_bytes(pins->seed, id);
    const struct upstream *found = find_in(pins, pins->sets[wanted % SETS], wanted, route, key);
    return found ? found : find_in(pins, pins->first_sets[wanted % FIRST_SETS], wanted, route, key);
}

bool pins_are_empty(struct pins *pins)
{
    return !atomic_load(&pins->used);
}
