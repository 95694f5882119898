/* webhook.h: one post of JSON at a time, to notify.url or otlp.url. */
#pragma once
#include "admin/admin.h"

enum { WEBHOOK_PATIENCE_MS = 10000, WEBHOOK_ANSWER_MAX = 64 * 1024 };

struct webhook_result {
    bool accepted;
    int status;           /* 0 with no answer */
    const char *fault;    /* optional: static words on why there was no whole answer */
    int64_t hint_ms;      /* the wait that the receiver asked for, or NO_HINT */
    struct buffer answer; /* its start */
};

/* All of it is borrowed until the post has ended. */
struct webhook_request {
    const struct config *config;
    const struct upstream *receiver; /* one of config's */
    struct bytes body;
    const char *idempotency_key; /* optional */
};

/* Lives inside its owner. Start it with the first two set and the rest zero. */
struct webhook {
    const struct runtime *runtime;
    void (*done)(struct webhook *webhook, const struct webhook_result *result);
    struct webhook_request request; /* of the post under way; else its config is NULL */
    struct transfer *transfer;
    enum fault fault;
    bool fresh_connection;
    int64_t end_by_ms;
    struct timer end;
    struct webhook_result result; /* of the latest post */
};

/* It retains the config. done follows once, and never from inside this call. */
void webhook_post(struct webhook *webhook, struct webhook_request request);

static inline bool webhook_is_busy(const struct webhook *webhook)
{
    return webhook->request.config != NULL;
}

/* Abandons a post under way, whose done is not called, and frees all. It can post again. */
void webhook_stop(struct webhook *webhook);

/* Tells one URL from another. 0 for no receiver. */
uint64_t webhook_receiver_id(const struct upstream *receiver);
