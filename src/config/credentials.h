/* credentials.h: an upstream's key, where it goes, and the secrets beside it. */
#pragma once
#include "config/section.h"

/* Once the upstream's api and query are known. */
void credentials_resolve(const struct section *section, struct upstream *upstream);

/* Counts a webhook's path, query and header values as secrets, whatever they are called. */
void credentials_hide_all(struct loader *loader, struct upstream *upstream);
