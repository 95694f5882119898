#include "observe/metrics.h"

#include "base/alloc.h"
#include "observe/describe.h"
#include "observe/printable.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

const int64_t histogram_bounds_ms[HISTOGRAM_BOUNDS] = {
    5,    25,    100,   250,   500,   1000,   2000,   3000,
    5000, 10000, 20000, 30000, 60000, 120000, 300000, 600000,
};

struct worker_tally {
    pthread_mutex_t lock; /* only metrics_retire contends for it */
    struct tally tally;
};

struct metrics {
    pthread_mutex_t lock;         /* guards the next three, which all workers must agree on */
    struct counters named_models; /* by upstream and model */
    struct counters model_counts; /* by upstream */
    struct counters named_tenants;
    size_t worker_count;
    struct worker_tally workers[];
};

static void tally_start(struct tally *tally)
{
    *tally = (struct tally){{
        [TABLE_ROUTES] = {.width = OUTCOME_COUNT},
        [TABLE_DURATIONS] = {.width = HISTOGRAM_WIDTH},
        [TABLE_RETRIES] = {.width = OUTCOME_COUNT},
        [TABLE_FALLBACKS] = {.width = OUTCOME_COUNT},
        [TABLE_ORIGINS] = {.width = ORIGIN_WIDTH},
        [TABLE_UPSTREAMS] = {.width = UPSTREAM_WIDTH},
        [TABLE_INJECTED] = {.width = 1},
        [TABLE_USAGE] = {.width = USAGE_WIDTH},
    }};
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        counters_free(&tally->tables[i]);
}

struct metrics *metrics_new(size_t workers)
{
    struct metrics *metrics = alloc_zeroed(1, sizeof *metrics + workers * sizeof *metrics->workers);
    pthread_mutex_init(&metrics->lock, NULL);
    metrics->model_counts.width = 1;
    metrics->worker_count = workers;
    for (size_t i = 0; i < workers; i++) {
        pthread_mutex_init(&metrics->workers[i].lock, NULL);
        tally_start(&metrics->workers[i].tally);
    }
    return metrics;
}

void metrics_free(struct metrics *metrics)
{
    for (size_t i = 0; i < metrics->worker_count; i++) {
        pthread_mutex_destroy(&metrics->workers[i].lock);
        tally_free(&metrics->workers[i].tally);
    }
    counters_free(&metrics->named_models);
    counters_free(&metrics->model_counts);
    counters_free(&metrics->named_tenants);
    pthread_mutex_destroy(&metrics->lock);
    free(metrics);
}

const char *call_kind_name(bool tool)
{
    return tool ? "tool" : "model";
}

const char *retry_cause_name(enum retry_cause cause)
{
    static const char *const names[] = {[CAUSE_UPSTREAM] = "upstream",
                                        [CAUSE_REQUEST] = "request",
                                        [CAUSE_KEY] = "key",
                                        [CAUSE_INJECTED] = "injected"};
    return names[cause];
}

static void count_duration(struct counter_row *row, size_t histogram, int64_t ms)
{
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && ms > histogram_bounds_ms[bucket])
        bucket++;
    counter_add(row, histogram + bucket, 1);
    counter_add(row, histogram + HISTOGRAM_SUM, (double)ms);
}

void metrics_count_attempt(struct metrics *metrics, size_t worker, const struct step *step)
{
    if (step->kind != STEP_ATTEMPT)
        return;
    struct counters *tables = metrics->workers[worker].tally.tables;
    pthread_mutex_lock(&metrics->workers[worker].lock);
    struct counter_row *row = counters_row(&tables[TABLE_UPSTREAMS], step->upstream, "");
    counter_add(row, UPSTREAM_CLASSES + (size_t)step->verdict.class, 1);
    count_duration(row, UPSTREAM_DURATION, step->ended_ms - step->started_ms);
    if (step->first_token_ms >= 0)
        count_duration(row, UPSTREAM_FIRST_TOKEN, step->first_token_ms);
    if (step->injected)
        counter_add(counters_row(&tables[TABLE_INJECTED], step->upstream,
                                 class_rule(step->verdict.class)->name),
                    0, 1);
    pthread_mutex_unlock(&metrics->workers[worker].lock);
}

/* A name earns its label by getting content from the upstream, which a made-up one does not. */
static bool model_is_named(struct metrics *metrics, const struct step *step)
{
    bool answered = step->verdict.class == CLASS_OK || step->first_token_ms >= 0;
    pthread_mutex_lock(&metrics->lock);
    bool named = counters_find(&metrics->named_models, step->upstream, step->model) != NULL;
    if (!named && answered) {
        struct counter_row *count = counters_row(&metrics->model_counts, step->upstream, "");
        named = counter_get(count, 0) < MODELS_PER_UPSTREAM;
        if (named) {
            counter_add(count, 0, 1);
            counters_row(&metrics->named_models, step->upstream, step->model);
        }
    }
    pthread_mutex_unlock(&metrics->lock);
    return named;
}

static const char *tenant_label(struct metrics *metrics, const struct ledger *ledger)
{
    if (!ledger->tenant[0] || ledger->tenant_listed)
        return ledger->tenant[0] ? ledger->tenant : "default";
    pthread_mutex_lock(&metrics->lock);
    struct counters *named = &metrics->named_tenants;
    const struct counter_row *row = named->row_count < UNLISTED_TENANTS
                                        ? counters_row(named, ledger->tenant, "")
                                        : counters_find(named, ledger->tenant, "");
    pthread_mutex_unlock(&metrics->lock);
    return row ? ledger->tenant : "other";
}

static void count_usage(struct metrics *metrics, struct counters *table,
                        const struct ledger *ledger, const struct step *step)
{
    const struct usage *usage = &step->usage;
    if (!usage->input && !usage->cached_input && !usage->cache_write && !usage->output)
        return;
    char first[2 * NAME_SIZE];
    snprintf(first, sizeof first, "%s %s", tenant_label(metrics, ledger), step->upstream);
    struct counter_row *row = counters_find(table, first, step->model);
    if (!row)
        row = counters_row(table, first, model_is_named(metrics, step) ? step->model : "other");
    size_t use = step->delivered ? 0 : USAGE_WASTED;
    counter_add(row, use + USAGE_INPUT, (double)usage->input + (double)usage->cache_write);
    counter_add(row, use + USAGE_CACHED_INPUT, (double)usage->cached_input);
    counter_add(row, use + USAGE_OUTPUT, (double)usage->output);
    if (step->priced) {
        counter_add(row, use + USAGE_COST, step->cost);
        counter_add(row, use + USAGE_PRICED, 1);
    }
}

/* Once for each target after the first that was tried. Only the one that had the last word gets
 * the call's outcome: the others did not help. */
static void count_fallbacks(struct counters *table, const struct ledger *ledger)
{
    bool counted[MAX_TARGETS] = {0};
    enum outcome outcome = ledger->outcome;
    for (size_t i = ledger->step_count; i-- > 0;) {
        const struct step *step = &ledger->steps[i];
        if (step->kind != STEP_ATTEMPT || step->outrun)
            continue;
        if (!counted[step->target] && step_is_fallback(step))
            counter_add(counters_row(table, ledger->route, step->upstream), outcome, 1);
        counted[step->target] = true;
        outcome = OUTCOME_FAILED;
    }
}

/* By route only: a tool's name can be a client's text. */
static void count_origin(struct counters *table, const struct ledger *ledger)
{
    bool answered = ledger->outcome == OUTCOME_OK || ledger->outcome == OUTCOME_RESCUED;
    if (ledger->replayed)
        counter_add(counters_row(table, ledger->route, ""), ORIGIN_REPLAYED, 1);
    for (size_t bit = 0; answered && bit < DEGRADATION_COUNT; bit++)
        if (ledger->degraded >> bit & 1)
            counter_add(counters_row(table, ledger->route, ""), ORIGIN_DEGRADED + bit, 1);
    for (size_t i = 0; i < ledger->step_count; i++)
        if (ledger->steps[i].kind == STEP_VERIFY)
            counter_add(counters_row(table, ledger->route, ""),
                        ORIGIN_VERIFIED + (size_t)ledger->steps[i].verified, 1);
        else if (ledger->steps[i].hedge)
            counter_add(counters_row(table, ledger->route, ""),
                        ORIGIN_HEDGED + (size_t)hedge_result_of(&ledger->steps[i]), 1);
}

/* The first failure that was answered with another attempt; NULL if none was. A hedge is not such
 * an answer, and a round of reflection follows an attempt that did not fail. */
static const struct step *retried_failure(const struct ledger *ledger)
{
    const struct step *failure = NULL;
    for (size_t i = 0; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (step->kind != STEP_ATTEMPT)
            continue;
        if (failure && !step->hedge && step->started_ms >= failure->ended_ms)
            return failure;
        if (step->verdict.class == CLASS_OK)
            failure = NULL;
        else if (!step->outrun && (!failure || failure->hedge))
            failure = step;
    }
    return NULL;
}

static enum retry_cause cause_of(const struct step *failure)
{
    if (failure->injected)
        return CAUSE_INJECTED;
    if (class_is_verdict(failure->verdict.class))
        return CAUSE_REQUEST;
    return class_rule(failure->verdict.class)->health == HEALTH_BENCH ? CAUSE_KEY : CAUSE_UPSTREAM;
}

void metrics_count_call(struct metrics *metrics, size_t worker, const struct ledger *ledger)
{
    struct counters *tables = metrics->workers[worker].tally.tables;
    pthread_mutex_lock(&metrics->workers[worker].lock);
    struct counter_row *row =
        counters_row(&tables[TABLE_ROUTES], ledger->route, call_kind_name(ledger->tool));
    counter_add(row, ledger->outcome, 1);
    count_duration(counters_row(&tables[TABLE_DURATIONS], ledger->route, ""), 0,
                   ledger->ended_ms - ledger->started_ms);

    const struct step *failure = retried_failure(ledger);
    if (failure) {
        const char *class = class_rule(failure->verdict.class)->name;
        counter_add(counters_row(&tables[TABLE_RETRIES], ledger->route, class), ledger->outcome, 1);
        counter_add(counters_row(&tables[TABLE_ORIGINS], ledger->route, ""),
                    ORIGIN_RETRIED + (size_t)cause_of(failure), 1);
    }
    count_fallbacks(&tables[TABLE_FALLBACKS], ledger);
    count_origin(&tables[TABLE_ORIGINS], ledger);
    for (size_t i = 0; i < ledger->step_count; i++)
        if (step_spends_tokens(&ledger->steps[i]))
            count_usage(metrics, &tables[TABLE_USAGE], ledger, &ledger->steps[i]);
    pthread_mutex_unlock(&metrics->workers[worker].lock);
}

const char *metrics_model_label(const char *model, struct buffer *scratch)
{
    scratch->len = 0;
    printable_append(scratch, bytes_of(model));
    return buffer_text(scratch);
}

static void add_configured_rows(struct tally *sum, const struct config *config)
{
    for (size_t i = 0; i < config->upstream_count; i++)
        counters_row(&sum->tables[TABLE_UPSTREAMS], config->upstreams[i].name, "");
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route *route = &config->routes[i];
        counters_row(&sum->tables[TABLE_ROUTES], route->name, call_kind_name(route->is_tool));
        counters_row(&sum->tables[TABLE_DURATIONS], route->name, "");
        counters_row(&sum->tables[TABLE_ORIGINS], route->name, "");
        for (size_t t = 1; t < route->target_count; t++)
            counters_row(&sum->tables[TABLE_FALLBACKS], route->name,
                         route->targets[t].upstream->name);
    }
}

static void add_table(struct counters *sum, const struct counters *part, bool by_model)
{
    struct buffer scratch = {0};
    for (const struct counter_row *row = part->head; row; row = row->next) {
        const char *second = by_model ? metrics_model_label(row->second, &scratch) : row->second;
        struct counter_row *total = counters_row(sum, row->first, second);
        for (size_t column = 0; column < sum->width; column++)
            counter_add(total, column, counter_get(row, column));
    }
    buffer_free(&scratch);
}

void metrics_sum(const struct metrics *metrics, const struct config *config, struct tally *sum)
{
    tally_start(sum);
    add_configured_rows(sum, config);
    for (size_t worker = 0; worker < metrics->worker_count; worker++)
        for (size_t i = 0; i < TABLE_COUNT; i++)
            add_table(&sum->tables[i], &metrics->workers[worker].tally.tables[i], i == TABLE_USAGE);
}

struct retirement {
    struct counters names; /* in use: by name, and "route", "upstream" or "tenant" */
    enum table table;
    struct tally *gone;
};

static void list_names(struct metrics *metrics, const struct config *config, struct counters *names)
{
    counters_row(names, "", "route");
    for (size_t i = 0; i < config->route_count; i++)
        counters_row(names, config->routes[i].name, "route");
    for (size_t i = 0; i < config->upstream_count; i++)
        counters_row(names, config->upstreams[i].name, "upstream");
    counters_row(names, "default", "tenant");
    counters_row(names, "other", "tenant");
    for (size_t i = 0; i < config->tenant_count; i++)
        counters_row(names, config->tenants[i].name, "tenant");
    for (const struct counter_row *row = metrics->named_tenants.head; row; row = row->next)
        counters_row(names, row->first, "tenant");
}

static bool upstream_is_gone(const struct counter_row *row, void *names)
{
    return !counters_find(names, row->first, "upstream");
}

static bool is_retired(struct retirement *retirement, const struct counter_row *row)
{
    struct counters *names = &retirement->names;
    if (retirement->table == TABLE_UPSTREAMS || retirement->table == TABLE_INJECTED)
        return upstream_is_gone(row, names);
    if (retirement->table != TABLE_USAGE)
        return !counters_find(names, row->first, "route") ||
               (retirement->table == TABLE_FALLBACKS &&
                !counters_find(names, row->second, "upstream"));
    struct bytes rest = bytes_of(row->first);
    char tenant[NAME_SIZE];
    bytes_store(tenant, sizeof tenant, bytes_split(&rest, ' '));
    return !counters_find(names, tenant, "tenant") || !counters_find(names, rest.data, "upstream");
}

static bool hand_over(const struct counter_row *row, void *context)
{
    struct retirement *retirement = context;
    if (!is_retired(retirement, row))
        return false;
    struct counters *gone = &retirement->gone->tables[retirement->table];
    struct counter_row *total = counters_row(gone, row->first, row->second);
    for (size_t column = 0; column < gone->width; column++)
        counter_add(total, column, counter_get(row, column));
    return true;
}

static size_t count_retired(const struct metrics *metrics, const struct config *config,
                            struct retirement *retirement)
{
    struct tally sum;
    size_t count = 0;
    metrics_sum(metrics, config, &sum);
    for (retirement->table = 0; retirement->table < TABLE_COUNT; retirement->table++)
        for (const struct counter_row *row = sum.tables[retirement->table].head; row;
             row = row->next)
            count += is_retired(retirement, row);
    tally_free(&sum);
    return count;
}

/* A few are left, so that a scraper sees their last counts and a name that returns goes on. */
bool metrics_retire(struct metrics *metrics, const struct config *config, struct tally *gone)
{
    struct retirement retirement = {.gone = gone};
    tally_start(gone);
    pthread_mutex_lock(&metrics->lock);
    list_names(metrics, config, &retirement.names);
    pthread_mutex_unlock(&metrics->lock);
    bool too_many = count_retired(metrics, config, &retirement) > RETIRED_ROWS_MAX;
    for (size_t i = 0; too_many && i < metrics->worker_count; i++) {
        struct worker_tally *worker = &metrics->workers[i];
        pthread_mutex_lock(&worker->lock);
        for (retirement.table = 0; retirement.table < TABLE_COUNT; retirement.table++)
            counters_drop(&worker->tally.tables[retirement.table], hand_over, &retirement);
        pthread_mutex_unlock(&worker->lock);
    }
    if (too_many) {
        pthread_mutex_lock(&metrics->lock);
        counters_drop(&metrics->named_models, upstream_is_gone, &retirement.names);
        counters_drop(&metrics->model_counts, upstream_is_gone, &retirement.names);
        pthread_mutex_unlock(&metrics->lock);
    }
    counters_free(&retirement.names);
    return too_many;
}
