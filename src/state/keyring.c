#include "state/keyring.h"

#include "base/alloc.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { POLL_NS = 200 * 1000 * 1000, SECOND_NS = 1000 * 1000 * 1000 };

struct file_key {
    char *key; /* NULL until it differs from the config's */
    atomic_uint_fast64_t version;
    bool unreadable;
};

struct keyring {
    const struct config *config;
    struct file_key *keys; /* one for each upstream */
    pthread_mutex_t lock;
    pthread_cond_t stop_wanted;
    pthread_t thread;
    bool polling;
    bool stopping;
};

static void reread(struct keyring *keyring, const struct upstream *upstream)
{
    struct file_key *known = &keyring->keys[upstream->index];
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
        key = old;
        pthread_mutex_unlock(&keyring->lock);
        atomic_fetch_add(&known->version, 1);
    }
    free(key);
}

/* Sleeps for one interval; false when it is time to stop. */
static bool await_next_poll(struct keyring *keyring)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + POLL_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + POLL_NS) % SECOND_NS;
    pthread_mutex_lock(&keyring->lock);
    while (!keyring->stopping &&
           pthread_cond_timedwait(&keyring->stop_wanted, &keyring->lock, &until) != ETIMEDOUT)
        ;
    bool go_on = !keyring->stopping;
    pthread_mutex_unlock(&keyring->lock);
    return go_on;
}

/* Polling sees every way of replacing a file: renames, swapped links, network mounts. */
static void *poll_files(void *argument)
{
    struct keyring *keyring = argument;
    while (await_next_poll(keyring))
        for (size_t i = 0; i < keyring->config->upstream_count; i++)
            if (keyring->config->upstreams[i].key_file)
                reread(keyring, &keyring->config->upstreams[i]);
    return NULL;
}

struct keyring *keyring_new(const struct config *config)
{
    struct keyring *keyring = alloc_zeroed(1, sizeof *keyring);
    keyring->config = config;
    keyring->keys = alloc_zeroed(config->upstream_count, sizeof *keyring->keys);
    pthread_mutex_init(&keyring->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&keyring->stop_wanted, &monotonic);
    pthread_condattr_destroy(&monotonic);
    for (size_t i = 0; i < config->upstream_count; i++)
        keyring->polling |= config->upstreams[i].key_file != NULL;
    if (keyring->polling && pthread_create(&keyring->thread, NULL, poll_files, keyring) != 0)
        alloc_checked(NULL);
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
    for (size_t i = 0; i < keyring->config->upstream_count; i++)
        free(keyring->keys[i].key);
    pthread_cond_destroy(&keyring->stop_wanted);
    pthread_mutex_destroy(&keyring->lock);
    free(keyring->keys);
    free(keyring);
}

void keyring_copy(struct keyring *keyring, const struct upstream *upstream, struct buffer *out)
{
    if (!upstream->key_file) {
        buffer_append_text(out, upstream->key);
        return;
    }
    pthread_mutex_lock(&keyring->lock);
    const char *key = keyring->keys[upstream->index].key;
    buffer_append_text(out, key ? key : upstream->key);
    pthread_mutex_unlock(&keyring->lock);
}

uint64_t keyring_version(struct keyring *keyring, const struct upstream *upstream)
{
    return atomic_load(&keyring->keys[upstream->index].version);
}
