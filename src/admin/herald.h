/* herald.h: makes escalations known: logs each change, and posts new ones to notify.url. It runs on
 * the admin port's thread. What is still to be posted is in the store, so it outlives a restart. */
#pragma once
#include "admin/admin.h"

/* Both are borrowed. */
struct herald *herald_new(const struct admin *admin, const struct runtime *runtime);

/* After admin->config has changed: notify.url may be new. */
void herald_reconfigure(struct herald *herald);

/* Abandons a post under way. The loop must then turn until the store has handed back all tasks. */
void herald_stop(struct herald *herald);
void herald_free(struct herald *herald);
