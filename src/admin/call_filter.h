/* call_filter.h: the query of GET /requests. */
#pragma once
#include "policy/ledger.h"

enum { FILTER_DEFAULT_LIMIT = 100, FILTER_MAX_LIMIT = 1000 };

/* A call must pass every part that is set. Each text is owned, and NULL when unset. */
struct call_filter {
    char *route;
    char *upstream; /* of any attempt */
    char *model;    /* as asked, or of any attempt */
    char *tenant;
    char *session;
    char *trace_id;
    unsigned outcomes; /* bits of 1 << outcome; 0: any */
    unsigned classes;  /* the same, of any attempt */
    int64_t lowest_status;
    int64_t highest_status;
    int64_t slower_than_ms; /* -1: any */
    size_t limit;
};

/* On failure appends what is wrong to problem. Free the filter either way. */
bool call_filter_parse(struct call_filter *filter, struct bytes query, struct buffer *problem);
void call_filter_free(struct call_filter *filter);

/* A recent_filter. */
bool call_filter_matches(const struct ledger *ledger, const void *context);
