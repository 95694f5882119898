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
    struct names variables;
    size_t expanded_bytes;
    const char *folder; /* absolute; where relative paths start */
    struct policy defaults;
    struct names upstreams;      /* by lower-case name */
    bool upstreams_unknown;      /* they could not be read, so no name can be called dangling */
    struct upstream_note *notes; /* one for each upstream */
    struct names checked_pem;    /* so that a file that many upstreams share is read once */
};

/* What routes need to know about an upstream beside its settings. */
struct upstream_note {
    int line;
    bool api_known;
    int url_line;
    const char *endpoint; /* optional: how its url ends, if in an endpoint */
};

/* Each takes the value of the key of its name, or NULL. */
void upstreams_read(struct loader *loader, const struct node *upstreams);
void routes_read(struct loader *loader, const struct node *routes);

/* These take the routes in the file's order, and the line of each. */
void routes_name(struct loader *loader, const int *lines);
void routes_check_reachable(struct loader *loader, const int *lines);
