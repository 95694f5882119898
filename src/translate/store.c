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

struct reasoning_store {
    pthread_mutex_t lock;
    uint64_t seed;
    size_t bytes;
    TAILQ_HEAD(, entry) by_use;
    struct entry *buckets[BUCKETS];
};

struct reasoning_store *reasoning_store_new(uint64_t seed)
{
    struct reasoning_store *store = alloc_zeroed(1, sizeof *store);
    pthread_mutex_init(&store->lock, NULL);
    store->seed = seed;
    TAILQ_INIT(&store->by_use);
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
static struct entry **find(struct reasoning_store *store, struct bytes key)
{
    struct entry **link = &store->buckets[hash_bytes(store->seed, key) % BUCKETS];
    while (*link && !bytes_equal(key_of(*link), key))
        link = &(*link)->next_in_bucket;
    return link;
}

static void forget(struct reasoning_store *store, struct bytes key)
{
    struct entry **link = find(store, key);
    struct entry *entry = *link;
    if (!entry)
        return;
    *link = entry->next_in_bucket;
    TAILQ_REMOVE(&store->by_use, entry, by_use);
    store->bytes -= size_of(entry);
    free(entry);
}

void reasoning_store_free(struct reasoning_store *store)
{
    if (!store)
        return;
    for (struct entry *entry = TAILQ_FIRST(&store->by_use), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, by_use);
        free(entry);
    }
    pthread_mutex_destroy(&store->lock);
    free(store);
}

void store_put(struct reasoning_store *store, struct bytes key, struct bytes value)
{
    if (!store || key.len == 0 || value.len == 0 || value.len > STORE_MAX_VALUE)
        return;
    struct entry *entry = alloc_resize(NULL, 1, sizeof *entry + key.len + value.len);
    *entry = (struct entry){.key_len = key.len, .value_len = value.len};
    memcpy(mempcpy(entry->text, key.data, key.len), value.data, value.len);

    pthread_mutex_lock(&store->lock);
    forget(store, key);
    *find(store, key) = entry;
    TAILQ_INSERT_TAIL(&store->by_use, entry, by_use);
    store->bytes += size_of(entry);
    while (store->bytes > STORE_MAX_BYTES)
        forget(store, key_of(TAILQ_FIRST(&store->by_use)));
    pthread_mutex_unlock(&store->lock);
}

bool store_get(struct reasoning_store *store, struct bytes key, struct buffer *out)
{
    if (!store)
        return false;
    pthread_mutex_lock(&store->lock);
    struct entry *entry = *find(store, key);
    if (entry) {
        TAILQ_REMOVE(&store->by_use, entry, by_use);
        TAILQ_INSERT_TAIL(&store->by_use, entry, by_use);
        buffer_append(out, (struct bytes){entry->text + entry->key_len, entry->value_len});
    }
    pthread_mutex_unlock(&store->lock);
    return entry != NULL;
}
