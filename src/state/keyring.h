/* keyring.h: each upstream's key as it is now. Key files are reread on a thread of its own, so a
 * slow disk holds up no call; a file that is unreadable for a moment leaves the old key in use. */
#pragma once
#include "config/config.h"

struct keyring *keyring_new(const struct config *config);
void keyring_free(struct keyring *keyring);

/* From now on the files of this config are reread, and those of earlier ones are not. */
void keyring_reconfigure(struct keyring *keyring, const struct config *config);

/* Appends the key; nothing when the upstream has none. */
void keyring_copy(struct keyring *keyring, const struct upstream *upstream, struct buffer *out);

/* A digest of the upstream's own credentials as they are now, so the same in any config or process.
 * key is its place in the pool, as in a step. */
uint64_t keyring_id(const struct upstream *upstream, int key);

/* The place of the key with that id, counted from 1; 0 when it is not the upstream's any more. */
int keyring_place(const struct upstream *upstream, uint64_t id);

/* Leaves a copy of one of config's upstreams with only that key of its pool, counted from 1. */
void keyring_keep_one(struct upstream *copy, const struct config *config, int key);
