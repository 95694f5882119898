#include "state/keyring.h"

#include "base/alloc.h"
#include "base/condition.h"
#include "base/digest.h"
#include "net/process.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { POLL_NS = 200 * 1000 * 1000, SECOND_NS = 1000 * 1000 * 1000 };

/* One upstream's, in one config. */
struct key_state {
    char *key; /* from its key_file; NULL until that differs from the config's */
    bool unreadable;
    atomic_uint_fast64_t ids[]; /* one for each key of its pool, and at least one */
};

struct keyring {
    pthread_mutex_t lock;
    const struct config *config; /* the latest */
    pthread_cond_t stop_wanted;
    pthread_t thread;
    bool polling;
    bool stopping;
};

static uint64_t id_of(const struct upstream *upstream, const char *key)
{
    struct buffer text = {0};
    buffer_append(&text, bytes_of(key));
    for (size_t i = 0; i < upstream->secrets.count; i++)
        buffer_printf(&text, "\n%s", upstream->secrets.items[i]);
    uint64_t id = digest_short(buffer_bytes(&text));
    buffer_free(&text);
    return id;
}

static void reread(struct keyring *keyring, const struct upstream *upstream)
{
    struct key_state *known = upstream->key_state;
    const char *problem = NULL;
    char *key = config_read_key_file(upstream->key_file, &problem);
    if (!key && !known->unreadable)
        fprintf(stderr, "breakwater: the key_file of %s: %s; its last key stays in use\n",
                upstream->name, problem);
    known->unreadable = !key;
    if (key && strcmp(key, known->key ? known->key : upstream->key) != 0) {
        pthread_mutex_lock(&keyring->lock);
        char *old = known->key;
        known->key = key;
        atomic_store(&known->ids[0], id_of(upstream, key));
        key = old;
        pthread_mutex_unlock(&keyring->lock);
    }
    free(key);
}

/* Sleeps for one interval, and retains the config to look at; NULL when it is time to stop. */
static const struct config *await_next_poll(struct keyring *keyring)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + POLL_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + POLL_NS) % SECOND_NS;
    pthread_mutex_lock(&keyring->lock);
    while (!keyring->stopping &&
           pthread_cond_timedwait(&keyring->stop_wanted, &keyring->lock, &until) != ETIMEDOUT)
        ;
    const struct config *config = keyring->stopping ? NULL : config_retain(keyring->config);
    pthread_mutex_unlock(&keyring->lock);
    return config;
}

/* Polling sees every way of replacing a file: renames, swapped links, network mounts. */
static void *poll_files(void *argument)
{
    struct keyring *keyring = argument;
    for (const struct config *config; (config = await_next_poll(keyring));) {
        for (size_t i = 0; i < config->upstream_count; i++)
            if (config->upstreams[i].key_file)
                reread(keyring, &config->upstreams[i]);
        config_release(config);
    }
    return NULL;
}

static void free_key_state(void *thing)
{
    struct key_state *known = thing;
    free(known->key);
    free(known);
}

void keyring_reconfigure(struct keyring *keyring, const struct config *config)
{
    bool has_files = false;
    for (size_t i = 0; i < config->upstream_count; i++) {
        struct upstream *upstream = &config->upstreams[i];
        size_t count = upstream->keys.count > 0 ? upstream->keys.count : 1;
        struct key_state *known = alloc_zeroed(1, sizeof *known + count * sizeof *known->ids);
        for (size_t key = 0; key < count; key++)
            known->ids[key] = id_of(upstream, key > 0 ? upstream->keys.items[key] : upstream->key);
        upstream->key_state = known;
        config_attach(config, free_key_state, known);
        has_files |= upstream->key_file != NULL;
    }
    pthread_mutex_lock(&keyring->lock);
    const struct config *old = keyring->config;
    keyring->config = config_retain(config);
    pthread_mutex_unlock(&keyring->lock);
    config_release(old);
    if (has_files && !keyring->polling)
        keyring->thread = process_start_thread("keyring", poll_files, keyring);
    keyring->polling |= has_files;
}

void keyring_keep_one(struct upstream *copy, const struct config *config, int key)
{
    struct key_state *known = alloc_zeroed(1, sizeof *known + sizeof *known->ids);
    known->ids[0] = keyring_id(copy, key);
    config_attach(config, free_key_state, known);
    copy->key_state = known;
    copy->keys = (struct string_list){copy->keys.items + key - 1, 1};
    copy->key = copy->keys.items[0];
}

struct keyring *keyring_new(const struct config *config)
{
    struct keyring *keyring = alloc_zeroed(1, sizeof *keyring);
    pthread_mutex_init(&keyring->lock, NULL);
    condition_init_monotonic(&keyring->stop_wanted);
    keyring_reconfigure(keyring, config);
    return keyring;
}

void keyring_free(struct keyring *keyring)
{
    if (keyring->polling) {
        pthread_mutex_lock(&keyring->lock);
        keyring->stopping = true;
        pthread_cond_signal(&keyring->stop_wanted);
        pthread_mutex_unlock(&keyring->lock);
        pthread_join(keyring->thread, NULL);
    }
    config_release(keyring->config);
    pthread_cond_destroy(&keyring->stop_wanted);
    pthread_mutex_destroy(&keyring->lock);
    free(keyring);
}

void keyring_copy(struct keyring *keyring, const struct upstream *upstream, struct buffer *out)
{
    if (!upstream->key_file) {
        buffer_append_text(out, upstream->key);
        return;
    }
    pthread_mutex_lock(&keyring->lock);
    const char *key = upstream->key_state->key;
    buffer_append_text(out, key ? key : upstream->key);
    pthread_mutex_unlock(&keyring->lock);
}

uint64_t keyring_id(const struct upstream *upstream, int key)
{
    return atomic_load(&upstream->key_state->ids[key > 0 ? key - 1 : 0]);
}

int keyring_place(const struct upstream *upstream, uint64_t id)
{
    for (size_t key = 1; key == 1 || key <= upstream->keys.count; key++)
        if (keyring_id(upstream, (int)key) == id)
            return (int)key;
    return 0;
}
