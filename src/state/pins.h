/* pins.h: which upstream gave out an id, for the ids that came from a fallback. A fixed table that
 * forgets the least recently used; any thread may use it. */
#pragma once
#include "config/config.h"

enum { PINS_MAX = 256 * 1024 };

struct pins *pins_new(uint64_t seed);
void pins_free(struct pins *pins);

void pins_remember(struct pins *pins, struct bytes id, const struct upstream *upstream);

/* The one among route's upstreams that gave it out, or NULL. */
const struct upstream *pins_find(struct pins *pins, struct bytes id, const struct route *route);

bool pins_are_empty(struct pins *pins);
