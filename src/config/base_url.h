/* base_url.h: URLs as a config has them. A fault is static words that follow "the URL" or a quoted
 * value, and never quote any of it. */
#pragma once
#include "base/bytes.h"
#include "config/storage.h"

struct url_parts {
    struct bytes scheme;   /* may be empty */
    struct bytes userinfo; /* its data is NULL when there is no @ */
    struct bytes host;     /* an IPv6 address keeps its brackets */
    int port;              /* -1 when there is none */
    struct bytes path;     /* without trailing slashes */
    struct bytes query;
    bool ends_in_slash; /* the path did */
};

/* Returns NULL or a fault. */
const char *url_split(const char *text, struct url_parts *parts);

/* For a path with an optional query. Returns NULL or a fault. */
const char *url_path_fault(struct bytes path);

/* The port that is given, else the scheme's own, else -1. */
int url_port(const struct url_parts *parts);

/* "https://host:port" in lower case, without a default port. */
const char *url_origin(struct config_storage *storage, const struct url_parts *parts);
