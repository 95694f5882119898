/* effective.h: a loaded config as JSON, under the keys of the settings table, and what a reload may
 * not change of it. */
#pragma once
#include "config/settings.h"

/* With defaults filled in and policies merged. Whatever may be a secret or a prompt is "***". */
void effective_write(const struct config *config, struct buffer *out);

/* False for a setting of a new type, which is left out until it has a writer. */
bool effective_can_show(const struct setting *setting);

/* One top-level setting's value; nothing when it is unset. */
void effective_write_setting(const struct config *config, const struct setting *setting,
                             bool with_secrets, struct buffer *out);

/* False when next changes a setting that needs a restart; each is then a line in errors. */
bool effective_may_follow(const struct config *running, const struct config *next,
                          struct buffer *errors);
