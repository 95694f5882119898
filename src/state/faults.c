#include "state/faults.h"

#include "base/alloc.h"

#include <pthread.h>
#include <stdlib.h>

struct entry {
    char upstream[NAME_SIZE];
    struct injected_fault fault;
};

struct faults {
    pthread_mutex_t lock;
    struct entry *entries;
    atomic_size_t count;
    uint64_t last_serial;
};

struct faults *faults_new(void)
{
    struct faults *faults = alloc_zeroed(1, sizeof *faults);
    pthread_mutex_init(&faults->lock, NULL);
    return faults;
}

void faults_free(struct faults *faults)
{
    pthread_mutex_destroy(&faults->lock);
    free(faults->entries);
    free(faults);
}

static struct entry *entry_of(const struct faults *faults, const char *upstream)
{
    for (size_t i = 0, count = faults->count; i < count; i++)
        if (strcmp(faults->entries[i].upstream, upstream) == 0)
            return &faults->entries[i];
    return NULL;
}

void faults_put(struct faults *faults, const char *upstream, struct injected_fault fault)
{
    pthread_mutex_lock(&faults->lock);
    struct entry *entry = entry_of(faults, upstream);
    if (!entry) {
        faults->entries = alloc_resize(faults->entries, faults->count + 1, sizeof *entry);
        entry = &faults->entries[faults->count++];
        bytes_store(entry->upstream, sizeof entry->upstream, bytes_of(upstream));
    }
    entry->fault = fault;
    entry->fault.serial = ++faults->last_serial;
    pthread_mutex_unlock(&faults->lock);
}

bool faults_remove(struct faults *faults, const char *upstream)
{
    pthread_mutex_lock(&faults->lock);
    struct entry *entry = entry_of(faults, upstream);
    if (entry)
        *entry = faults->entries[--faults->count];
    pthread_mutex_unlock(&faults->lock);
    return entry != NULL;
}

bool faults_find(struct faults *faults, const char *upstream, int64_t now_ms,
                 struct injected_fault *fault)
{
    if (faults->count == 0)
        return false;
    pthread_mutex_lock(&faults->lock);
    const struct entry *entry = entry_of(faults, upstream);
    bool in_force = entry && now_ms < entry->fault.until_ms;
    if (in_force)
        *fault = entry->fault;
    pthread_mutex_unlock(&faults->lock);
    return in_force;
}

bool faults_at(struct faults *faults, size_t index, char upstream[NAME_SIZE], int64_t *until_ms)
{
    pthread_mutex_lock(&faults->lock);
    bool found = index < faults->count;
    if (found) {
        memcpy(upstream, faults->entries[index].upstream, NAME_SIZE);
        *until_ms = faults->entries[index].fault.until_ms;
    }
    pthread_mutex_unlock(&faults->lock);
    return found;
}
