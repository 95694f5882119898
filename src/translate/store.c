#include "translate/store.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { BUCKETS = 1 << 15 };

struct entry {
    struct entry *next_in_bucket;
    TAILQ_ENTRY(entry) by_use;
    size_t key_len;
    size_t value_len;
    char text[]; /* the key, then the value */
};

struct shelf {
    pthread_mutex_t lock;
    uint64_t seed;
    size_t bytes;
    size_t max_bytes;
    TAILQ_HEAD(, entry) by_use;
    struct entry *buckets[BUCKETS];
};

struct reasoning_store {
    struct shelf only;
    struct shelf spare;
};

static void shelf_start(struct shelf *shelf, uint64_t seed, size_t max_bytes)
{
    pthread_mutex_init(&shelf->lock, NULL);
    shelf->seed = seed;
    shelf->max_bytes = max_bytes;
    TAILQ_INIT(&shelf->by_use);
}

struct reasoning_store *reasoning_store_new(uint64_t seed)
{
    struct reasoning_store *store = alloc_zeroed(1, sizeof *store);
    shelf_start(&store->only, seed, STORE_MAX_BYTES);
    shelf_start(&store->spare, seed, STORE_MAX_SPARE_BYTES);
    return store;
}

static struct bytes key_of(const struct entry *entry)
{
    return (struct bytes){entry->text, entry->key_len};
}

static size_t size_of(const struct entry *entry)
{
    return sizeof *entry + entry->key_len + entry->value_len;
}

/* The link that points at key's entry, or the empty one where it would go. */
static struct entry **find(struct shelf *shelf, struct bytes key)
{
    struct entry **link = &shelf->buckets[hash_bytes(shelf->seed, key) % BUCKETS];
    while (*link && !bytes_equal(key_of(*link), key))
        link = &(*link)->next_in_bucket;
    return link;
}

static void forget(struct shelf *shelf, struct bytes key)
{
    struct entry **link = find(shelf, key);
    struct entry *entry = *link;
    if (!entry)
        return;
    *link = entry->next_in_bucket;
    TAILQ_REMOVE(&shelf->by_use, entry, by_use);
    shelf->bytes -= size_of(entry);
    free(entry);
}

static void shelf_free(struct shelf *shelf)
{
    for (struct entry *entry = TAILQ_FIRST(&shelf->by_use), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, by_use);
        free(entry);
    }
    pthread_mutex_destroy(&shelf->lock);
}

void reasoning_store_free(struct reasoning_store *store)
{
    if (!store)
        return;
    shelf_free(&store->only);
    shelf_free(&store->spare);
    free(store);
}

static void shelf_put(struct shelf *shelf, struct bytes key, struct bytes value)
{
    if (key.len == 0 || value.len == 0 || value.len > STORE_MAX_VALUE)
        return;
    struct entry *entry = alloc_resize(NULL, 1, sizeof *entry + key.len + value.len);
    *entry = (struct entry){.key_len = key.len, .value_len = value.len};
    memcpy(mempcpy(entry->text, key.data, key.len), value.data, value.len);

    pthread_mutex_lock(&shelf->lock);
    forget(shelf, key);
    *find(shelf, key) = entry;
    TAILQ_INSERT_TAIL(&shelf->by_use, entry, by_use);
    shelf->bytes += size_of(entry);
    while (shelf->bytes > shelf->max_bytes)
        forget(shelf, key_of(TAILQ_FIRST(&shelf->by_use)));
    pthread_mutex_unlock(&shelf->lock);
}

static bool shelf_get(struct shelf *shelf, struct bytes key, struct buffer *out)
{
    pthread_mutex_lock(&shelf->lock);
    struct entry *entry = *find(shelf, key);
    if (entry) {
        TAILQ_REMOVE(&shelf->by_use, entry, by_use);
        TAILQ_INSERT_TAIL(&shelf->by_use, entry, by_use);
        buffer_append(out, (struct bytes){entry->text + entry->key_len, entry->value_len});
    }
    pthread_mutex_unlock(&shelf->lock);
    return entry != NULL;
}

void store_put(struct reasoning_store *store, struct bytes key, struct bytes value)
{
    if (store)
        shelf_put(&store->only, key, value);
}

bool store_get(struct reasoning_store *store, struct bytes key, struct buffer *out)
{
    return store && shelf_get(&store->only, key, out);
}

void store_put_spare(struct reasoning_store *store, struct bytes key, struct bytes value)
{
    if (store)
        shelf_put(&store->spare, key, value);
}

bool store_get_spare(struct reasoning_store *store, struct bytes key, struct buffer *out)
{
    return store && shelf_get(&store->spare, key, out);
}
