/* loader.h: what the parts of config_load share. They add problems and go on, so a config that is
 * being built may have gaps; it is only handed out when there was no problem. */
#pragma once
#include "config/config.h"
#include "config/document.h"
#include "config/names.h"

struct loader {
    struct config *config;
    struct config_storage *storage; /* the config's */
    struct config_storage scratch;  /* freed when loading ends */
    struct problems problems;
    struct inherited_addresses inherited;
    struct names variables;
    size_t expanded_bytes;
    bool verbatim;      /* ${ is plain text, as in a schema's own file */
    const char *folder; /* absolute; where relative paths start */
    struct policy defaults;
    struct names upstreams;      /* by lower-case name */
    bool upstreams_unknown;      /* they could not be read, so no name can be called dangling */
    struct upstream_note *notes; /* one for each upstream */
    struct names checked_pem;    /* so that a file that many upstreams share is read once */
    struct names schemas;        /* the same for schema files, by path */
    struct names other_secrets;  /* by upstream and value, since many targets may repeat one */
    size_t operation_count;
    size_t variant_count;
};

/* What routes need to know about an upstream beside its settings. */
struct upstream_note {
    int line;
    bool api_known;
    int url_line;
    const char *endpoint; /* optional: how its url ends, if in an endpoint */
    bool ends_in_slash;
    struct section *operations; /* as each was read, for its policy */
};

/* Each takes the value of the key of its name, or NULL. */
void upstreams_read(struct loader *loader, const struct node *upstreams);
void routes_read(struct loader *loader, const struct node *routes);
void tenants_read(struct loader *loader, const struct node *tenants);

struct input;
struct url_parts;

/* Sets where an upstream is, and its proxy unless it has one. False after a problem. */
bool upstream_set_url(const struct input *input, struct upstream *upstream, struct url_parts *url);

/* Checks the store's path, or chooses one; and reads the URL of each service. */
void store_resolve(const struct section *top);
void redis_resolve(const struct section *top);
void notify_resolve(const struct section *top);
void otlp_resolve(const struct section *top);

/* These take the routes in the file's order, and the line of each. */
void routes_name(struct loader *loader, const int *lines);
void routes_check_reachable(struct loader *loader, const int *lines);
