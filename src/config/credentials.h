/* credentials.h: an upstream's key, where it goes, and the secrets beside it. */
#pragma once
#include "config/section.h"

/* Once the upstream's api and query are known. */
void credentials_resolve(const struct section *section, struct upstream *upstream);

/* Find the secrets in a probe and in verifications, and in a target's paths and `set`. */
void credentials_search_upstream(struct loader *loader, struct upstream *upstream);
void credentials_search_target(struct loader *loader, const struct target *target);

/* Counts a webhook's path, query and header values as secrets, whatever they are called. */
void credentials_hide_all(struct loader *loader, struct upstream *upstream);
