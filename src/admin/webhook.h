/* webhook.h: one post at a time to notify.url. */
#pragma once
#include "admin/admin.h"

enum { WEBHOOK_PATIENCE_MS = 10000 };

struct webhook_result {
    bool accepted;
    int status;        /* 0 with no answer */
    const char *fault; /* optional: static words on why there was no whole answer */
    int64_t hint_ms;   /* the wait that the receiver asked for, or NO_HINT */
};

/* Lives inside its owner. Start it with the first two set and the rest zero. */
struct webhook {
    const struct runtime *runtime;
    void (*done)(struct webhook *webhook, const struct webhook_result *result);
    struct buffer body;          /* the owner writes it between posts */
    const struct config *config; /* of the post under way, whose transfer borrows from it */
    struct transfer *transfer;
    struct timer end;
    struct webhook_result result;
};

/* config has a notify.url. idempotency_key is optional. done follows once, and never from inside
 * this call. */
void webhook_post(struct webhook *webhook, const struct config *config,
                  const char *idempotency_key);

/* Abandons a post under way, whose done is not called, and frees all. */
void webhook_stop(struct webhook *webhook);
