/* credentials.h: an upstream's key, where it goes, and the secrets beside it. */
#pragma once
#include "config/section.h"

/* Once the upstream's api and query are known. */
void credentials_resolve(const struct section *section, struct upstream *upstream);
