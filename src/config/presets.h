/* presets.h: providers that need no url or api. */
#pragma once
#include "config/config.h"

struct preset {
    const char *name;
    const char *url;
    enum upstream_api api;
};

extern const struct preset presets[];
extern const size_t preset_count;

/* Each gives NULL when there is none. Letter case does not matter in a name. */
const struct preset *preset_named(const char *name);
const struct preset *preset_at(const char *origin);

/* Whether the path of its url may be shown: it has none, or one that a preset has. Any other can be
 * all the key that a webhook, a tool or a gateway asks for. */
bool upstream_path_is_public(const struct upstream *upstream);

/* Appends the preset that name is probably a slip for, or else all of them. */
void presets_suggest(const char *name, struct buffer *out);
