/* pins.h: which upstream and key gave out an id, unless they were the first. A fixed table that
 * forgets the least recently used; any thread may use it. */
#pragma once
#include "config/config.h"

enum { PINS_MAX = 256 * 1024 };

struct pins *pins_new(uint64_t seed);
void pins_free(struct pins *pins);

/* key is its place in the upstream's pool, as in a step. */
void pins_remember(struct pins *pins, struct bytes id, const struct upstream *upstream, int key);

/* The one among route's upstreams that gave it out, or NULL. key may be NULL. */
const struct upstream *pins_find(struct pins *pins, struct bytes id, const struct route *route,
                                 int *key);

bool pins_are_empty(struct pins *pins);
