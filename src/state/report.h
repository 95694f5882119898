/* report.h: a copy of what is known about the upstreams' health, for those who show it. */
#pragma once
#include "policy/ledger.h"

/* Over the last ten to twenty minutes that had traffic; within a few percent. */
struct latency_report {
    int64_t samples; /* with 0, the rest means nothing */
    int64_t p50_ms;
    int64_t p95_ms;
    int64_t p99_ms;
    int64_t timeouts; /* attempts that ran into the limit; they are not among the samples */
};

struct breaker_report {
    enum breaker_state state;
    int64_t retry_in_ms;   /* while open: until a call is let through */
    int64_t open_total_ms; /* time not closed, since start */
    int64_t window_attempts;
    int64_t window_failures;
};

struct model_report {
    char model[MODEL_SIZE];        /* "" for tools and calls with no model; "other" past the cap */
    struct breaker_report breaker; /* with `scope: upstream`, the same for every model */
    struct latency_report first_token; /* of streams */
    struct latency_report response;    /* of whole, non-streamed answers */
    /* The limits that the latest attempts ran under; 0 before the first. */
    int64_t first_token_timeout_ms;
    int64_t response_timeout_ms;
};

struct hold_report {
    char model[MODEL_SIZE]; /* "" for a bench, which covers every model */
    bool bench;             /* a spent or refused key, rather than a retry hint */
    bool own_key;           /* a configured key, rather than a client's */
    enum attempt_class cause;
    int64_t remaining_ms;
};

struct upstream_report {
    enum breaker_state state; /* the worst of its breakers */
    bool disabled;
    int64_t in_flight;
    int64_t queued;   /* for a slot in its bulkhead */
    int64_t paced;    /* for a turn in a throttle */
    int64_t attempts; /* since start */
    int64_t failures;
    struct model_report *models;
    size_t model_count;
    struct hold_report *holds; /* those in force; at most 100 */
    size_t hold_count;
};

struct health;

/* Any thread may ask. now_ms is monotonic. */
struct upstream_report health_report(struct health *health, const struct upstream *upstream,
                                     int64_t now_ms);
void upstream_report_free(struct upstream_report *report);
