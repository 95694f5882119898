/* pins.h: which upstream and key gave out an id. Fixed tables that
 * forget the least recently used; any thread may use it. */
#pragma once
#include "config/config.h"

enum { PINS_MAX = 256 * 1024, FIRST_PINS_MAX = 64 * 1024 };

struct pins *pins_new(uint64_t seed);
void pins_free(struct pins *pins);

/* key is its place in the upstream's pool, as in a step. */
void pins_remember(struct pins *pins, struct bytes id, const struct upstream *upstream, int key);

/* The one among route's upstreams that gave it out, or NULL. key may be NULL. */
const struct upstream *pins_find(struct pins *pins, struct bytes id, const struct route *route,
                                 int *key);

/* For an id from a route's first target and key, where unknown ids go anyway. It matters only once
 * a reload has put another first, so it takes no room from the others, and pins_are_empty overlooks
 * it until pins_note_reload. */
void pins_remember_first(struct pins *pins, struct bytes id, const struct upstream *upstream);
void pins_note_reload(struct pins *pins);

bool pins_are_empty(struct pins *pins);
