/* keyring.h: each upstream's key as it is now. Key files are reread on a thread of its own, so a
 * slow disk holds up no call; a file that is unreadable for a moment leaves the old key in use. */
#pragma once
#include "config/config.h"

struct keyring *keyring_new(const struct config *config);
void keyring_free(struct keyring *keyring);

/* Appends the key; nothing when the upstream has none. */
void keyring_copy(struct keyring *keyring, const struct upstream *upstream, struct buffer *out);

/* Changes whenever the key does. */
uint64_t keyring_version(struct keyring *keyring, const struct upstream *upstream);
