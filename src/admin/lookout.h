/* lookout.h: watches the upstreams' troubles, and posts alerts to notify.url. It runs on the admin
 * port's thread, and rests while there is no such URL. */
#pragma once
#include "admin/admin.h"

/* Both are borrowed. */
struct lookout *lookout_new(const struct admin *admin, const struct runtime *runtime);

/* After admin->config has changed. A receiver at another URL is told of all that stands. */
void lookout_reconfigure(struct lookout *lookout);

/* Abandons a post under way. */
void lookout_stop(struct lookout *lookout);

/* Before the fleet is freed. */
void lookout_free(struct lookout *lookout);
