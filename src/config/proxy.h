/* proxy.h: which egress proxy the environment chooses for a URL. */
#pragma once
#include "config/base_url.h"
#include "config/loader.h"

/* A URL, or "" for none. */
const char *proxy_from_environment(struct loader *loader, const struct url_parts *url);
