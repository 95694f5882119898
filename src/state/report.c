#include "state/report.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "state/health_entries.h"

#include <stdlib.h>

enum { MAX_REPORTED_HOLDS = 100 };

static struct breaker_report report_on_breaker(const struct breaker *breaker,
                                               const struct breaker_policy *policy, int64_t now_ms)
{
    struct breaker_bucket window = breaker_window(breaker, policy, now_ms);
    struct breaker_report report = {
        .state = breaker->state,
        .open_total_ms = breaker_open_ms(breaker, now_ms),
        .window_attempts = window.started,
        .window_failures = window.failed,
    };
    if (breaker->state == BREAKER_OPEN) {
        report.retry_in_ms = later(breaker->trial_at_ms - now_ms, 0);
        /* The change itself waits for the next call, which may be long in coming. */
        if (report.retry_in_ms == 0)
            report.state = BREAKER_HALF_OPEN;
    }
    return report;
}

static struct latency_report report_on_latencies(const struct latencies *latencies)
{
    if (!latencies)
        return (struct latency_report){0};
    return (struct latency_report){
        .samples = latencies_count(latencies),
        .p50_ms = latencies_quantile(latencies, 0.5),
        .p95_ms = latencies_quantile(latencies, 0.95),
        .p99_ms = latencies_quantile(latencies, 0.99),
        .timeouts = (int64_t)latencies->timeouts[0] + latencies->timeouts[1],
    };
}

static void report_models(const struct upstream_health *upstream,
                          const struct breaker_policy *policy, int64_t now_ms,
                          struct upstream_report *report)
{
    /* Another replica may have opened an upstream's breaker before any call here named a model. */
    static const struct model_health nameless;
    bool by_hearsay = upstream->model_count == 0 && upstream->breaker.state != BREAKER_CLOSED;
    size_t count = by_hearsay ? 1 : upstream->model_count;
    report->models = alloc_zeroed(count, sizeof *report->models);
    for (size_t i = 0; i < count; i++) {
        const struct model_health *model = by_hearsay ? &nameless : upstream->models[i];
        const struct breaker *breaker =
            policy->scope == SCOPE_UPSTREAM ? &upstream->breaker : &model->breaker;
        struct model_report *shown = &report->models[report->model_count++];
        *shown = (struct model_report){
            .breaker = report_on_breaker(breaker, policy, now_ms),
            .first_token = report_on_latencies(model->first_token),
            .response = report_on_latencies(model->response),
            .first_token_timeout_ms = model->first_token_timeout_ms,
            .response_timeout_ms = model->response_timeout_ms,
        };
        memcpy(shown->model, model->name, sizeof shown->model);
        if (shown->breaker.state > report->state)
            report->state = shown->breaker.state;
    }
}

static void report_holds(const struct holds *holds, int64_t now_ms, struct upstream_report *report)
{
    size_t room = holds->count < MAX_REPORTED_HOLDS ? holds->count : MAX_REPORTED_HOLDS;
    report->holds = alloc_zeroed(room, sizeof *report->holds);
    for (size_t i = 0; i < holds->count && report->hold_count < room; i++) {
        const struct hold_entry *entry = &holds->entries[i];
        if (entry->hold.until_ms <= now_ms)
            continue;
        struct hold_report *shown = &report->holds[report->hold_count++];
        *shown = (struct hold_report){
            .bench = entry->bench,
            .own_key = entry->own_key,
            .cause = entry->hold.cause,
            .remaining_ms = entry->hold.until_ms - now_ms,
        };
        memcpy(shown->model, entry->model, sizeof shown->model);
    }
}

struct upstream_report health_report(struct health *health, const struct upstream *upstream,
                                     int64_t now_ms)
{
    struct upstream_health *known = health_of(health, upstream);
    pthread_mutex_lock(&known->lock);
    struct upstream_report report = {.disabled = known->disabled,
                                     .in_flight = known->in_flight,
                                     .attempts = known->attempts,
                                     .failures = known->failures};
    report_models(known, &known->breaker_policy, now_ms, &report);
    report_holds(&known->holds, now_ms, &report);
    struct bulkhead *bulkhead = known->bulkhead;
    struct throttles *throttles = known->throttles;
    pthread_mutex_unlock(&known->lock);
    report.queued = bulkhead ? bulkhead_load(bulkhead).queued : 0;
    report.paced = throttles ? throttles_waiting(throttles) : 0;
    return report;
}

void upstream_report_free(struct upstream_report *report)
{
    free(report->models);
    free(report->holds);
    *report = (struct upstream_report){0};
}
