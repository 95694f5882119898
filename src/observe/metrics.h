/* metrics.h: what each worker counts. Rows go by the text of their labels, so they hold nothing of
 * a config. prometheus.h writes them out. */
#pragma once
#include "observe/counters.h"
#include "policy/hedge.h"

enum {
    OUTCOME_COUNT = OUTCOME_CANCELLED + 1,
    MODELS_PER_UPSTREAM = 100, /* named in labels; the rest are "other" */
    UNLISTED_TENANTS = 100,    /* the same */
    RETIRED_ROWS_MAX = 1000,   /* under names that the config no longer has */
};

/* A histogram's columns: one for each bound, one for what lies beyond, and the sum in ms. */
enum { HISTOGRAM_BOUNDS = 16, HISTOGRAM_SUM = HISTOGRAM_BOUNDS + 1, HISTOGRAM_WIDTH };
extern const int64_t histogram_bounds_ms[HISTOGRAM_BOUNDS];

enum table {
    TABLE_ROUTES,    /* by route and kind; a column for each outcome */
    TABLE_DURATIONS, /* by route; a histogram */
    TABLE_RETRIES,   /* by route and class; a column for each outcome */
    TABLE_FALLBACKS, /* by route and upstream; a column for each outcome */
    TABLE_ORIGINS,   /* by route */
    TABLE_UPSTREAMS, /* by upstream */
    TABLE_INJECTED,  /* by upstream and class; one column */
    TABLE_USAGE,     /* by "TENANT UPSTREAM" and model */
    TABLE_COUNT,
};

enum { DEGRADATION_COUNT = 6 };

/* Why a call was retried. Only the first is a sign of an upstream's ill health. */
enum retry_cause { CAUSE_UPSTREAM, CAUSE_REQUEST, CAUSE_KEY, CAUSE_INJECTED, RETRY_CAUSE_COUNT };
const char *retry_cause_name(enum retry_cause cause);

/* What stood in for a fresh answer from the first target. */
enum {
    ORIGIN_REPLAYED,
    ORIGIN_DEGRADED, /* a column for each bit of enum degradation */
    ORIGIN_VERIFIED = ORIGIN_DEGRADED + DEGRADATION_COUNT,      /* and for each enum verified */
    ORIGIN_HEDGED = ORIGIN_VERIFIED + VERIFIED_CANNOT_TELL + 1, /* and each enum hedge_result */
    ORIGIN_RETRIED = ORIGIN_HEDGED + HEDGE_RESULT_COUNT,        /* and each enum retry_cause */
    ORIGIN_WIDTH = ORIGIN_RETRIED + RETRY_CAUSE_COUNT,
};

enum {
    UPSTREAM_CLASSES = 0,
    UPSTREAM_DURATION = UPSTREAM_CLASSES + CLASS_COUNT,
    UPSTREAM_FIRST_TOKEN = UPSTREAM_DURATION + HISTOGRAM_WIDTH,
    UPSTREAM_WIDTH = UPSTREAM_FIRST_TOKEN + HISTOGRAM_WIDTH,
};

/* These columns come twice: for what was delivered, and from USAGE_WASTED on. */
enum {
    USAGE_INPUT,
    USAGE_CACHED_INPUT,
    USAGE_OUTPUT,
    USAGE_COST,
    USAGE_PRICED, /* attempts that had a price */
    USAGE_WASTED,
    USAGE_WIDTH = 2 * USAGE_WASTED,
};

struct tally {
    struct counters tables[TABLE_COUNT];
};

struct metrics *metrics_new(size_t workers);
void metrics_free(struct metrics *metrics);

/* On that worker's thread only. */
void metrics_count_attempt(struct metrics *metrics, size_t worker, const struct step *step);
void metrics_count_call(struct metrics *metrics, size_t worker, const struct ledger *ledger);

/* From any thread: the sum over all workers, with rows of zeros for what config names and nothing
 * has used yet. Its models have been through metrics_model_label. */
void metrics_sum(const struct metrics *metrics, const struct config *config, struct tally *sum);
void tally_free(struct tally *tally);

/* Drops all rows of the routes, upstreams and tenants that config lacks, if they are more than
 * RETIRED_ROWS_MAX, and says so. gone is what they had counted; free it either way. No metrics_sum
 * may be under way. */
bool metrics_retire(struct metrics *metrics, const struct config *config, struct tally *gone);

/* A refused request or a client that left says nothing about the upstream. */
static inline bool class_blames_upstream(enum attempt_class class)
{
    enum health_effect effect = class_rule(class)->health;
    return effect != HEALTH_NONE && effect != HEALTH_SUCCESS;
}

/* The second label of TABLE_ROUTES. */
const char *call_kind_name(bool tool);

/* A client's text as valid UTF-8 with no control characters, kept in scratch. Two names can give
 * the same label. */
const char *metrics_model_label(const char *model, struct buffer *scratch);
