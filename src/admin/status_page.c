#include "admin/pages.h"
#include "admin/reloader.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "base/version.h"
#include "observe/describe.h"
#include "observe/metrics.h"
#include "observe/recent.h"
#include "policy/timeout_advice.h"
#include "state/fleet.h"

#include <stdlib.h>

/* emit_open takes only keys that need no escaping. */
static void open_named(struct buffer *out, const char *name)
{
    emit_text(out, NULL, name);
    buffer_append_text(out, ":{");
}

static void write_breaker(struct buffer *out, const struct breaker_report *breaker)
{
    emit_open(out, "breaker", '{');
    emit_text(out, "state", breaker_state_name(breaker->state));
    if (breaker->state == BREAKER_OPEN)
        emit_int(out, "retry_in_ms", breaker->retry_in_ms);
    emit_int(out, "open_total_ms", breaker->open_total_ms);
    emit_int(out, "window_attempts", breaker->window_attempts);
    emit_int(out, "window_failures", breaker->window_failures);
    emit_close(out, '}');
}

static void write_latency(struct buffer *out, const char *key, const struct latency_report *latency,
                          int64_t timeout_ms)
{
    emit_open(out, key, '{');
    emit_int(out, "samples", latency->samples);
    if (latency->samples > 0) {
        emit_int(out, "p50_ms", latency->p50_ms);
        emit_int(out, "p95_ms", latency->p95_ms);
        emit_int(out, "p99_ms", latency->p99_ms);
    }
    if (timeout_ms > 0)
        emit_int(out, "timeout_ms", timeout_ms);
    emit_int(out, "timeouts", latency->timeouts);
    struct timeout_advice advice = timeout_advise(&(struct timeout_evidence){
        .timeout_ms = timeout_ms,
        .samples = latency->samples,
        .p99_ms = latency->p99_ms,
        .timeouts = latency->timeouts,
    });
    emit_text(out, "advice", timeout_finding_name(advice.finding));
    if (advice.suggested_ms > 0)
        emit_int(out, "suggested_ms", advice.suggested_ms);
    emit_close(out, '}');
}

static void write_model(struct buffer *out, const struct model_report *model)
{
    open_named(out, model->model);
    write_breaker(out, &model->breaker);
    write_latency(out, "first_token", &model->first_token, model->first_token_timeout_ms);
    write_latency(out, "response", &model->response, model->response_timeout_ms);
    emit_close(out, '}');
}

static void write_hold(struct buffer *out, const struct hold_report *hold)
{
    emit_open(out, NULL, '{');
    emit_text(out, "kind", hold->bench ? "bench" : "hold");
    emit_optional(out, "model", hold->model);
    emit_text(out, "key", hold->own_key ? "configured" : "client");
    emit_text(out, "class", class_rule(hold->cause)->name);
    emit_int(out, "remaining_ms", hold->remaining_ms);
    emit_close(out, '}');
}

struct last_failure {
    char request_id[REQUEST_ID_SIZE]; /* empty when there is none */
    struct step step;
};

/* They are all found in one pass, since workers wait for the recent calls meanwhile. */
struct last_failures {
    struct counters places;     /* by upstream: its place in the config */
    struct last_failure *items; /* in that order */
};

static void note_failures(const struct ledger *ledger, void *context)
{
    struct last_failures *failures = context;
    if (ledger->drill)
        return;
    for (size_t i = ledger->step_count; i-- > 0;) {
        const struct step *step = &ledger->steps[i];
        bool was_sent = step->kind == STEP_ATTEMPT || step->kind == STEP_PROBE;
        if (!was_sent || !class_blames_upstream(step->verdict.class))
            continue;
        const struct counter_row *place = counters_find(&failures->places, step->upstream, "");
        struct last_failure *last = place ? &failures->items[(size_t)counter_get(place, 0)] : NULL;
        if (last && !last->request_id[0]) {
            memcpy(last->request_id, ledger->request_id, sizeof last->request_id);
            last->step = *step;
        }
    }
}

/* One for each upstream of the config. The caller frees them. */
static struct last_failure *find_last_failures(const struct admin *admin)
{
    const struct config *config = admin->config;
    struct last_failures failures = {
        .places.width = 1, .items = alloc_zeroed(config->upstream_count, sizeof *failures.items)};
    for (size_t i = 0; i < config->upstream_count; i++)
        counter_add(counters_row(&failures.places, config->upstreams[i].name, ""), 0, (double)i);
    recent_visit(observer_recent(admin->observer), note_failures, &failures);
    counters_free(&failures.places);
    return failures.items;
}

static void write_last_failure(struct buffer *out, const struct last_failure *last, int64_t now_ms)
{
    if (!last->request_id[0])
        return;
    emit_open(out, "last_failure", '{');
    emit_text(out, "request_id", last->request_id);
    emit_int(out, "age_ms", later(now_ms - last->step.ended_ms, 0));
    describe_attempt(out, &last->step);
    emit_close(out, '}');
}

static void write_upstream(struct buffer *out, const struct admin *admin,
                           const struct upstream *upstream, const struct upstream_report *report,
                           const struct last_failure *last)
{
    open_named(out, upstream->name);
    emit_text(out, "kind", call_kind_name(upstream_is_tool(upstream)));
    emit_text(out, "api", upstream_api_name(upstream->api));
    /* Some services put their secret in the path. */
    emit_text(out, "origin", upstream->origin);
    emit_open(out, "breaker", '{');
    emit_text(out, "state", breaker_state_name(report->state));
    emit_close(out, '}');
    emit_bool(out, "disabled", report->disabled);
    page_write_fault(admin, upstream->name, out);
    emit_int(out, "keys", (int64_t)upstream->keys.count);
    emit_int(out, "in_flight", report->in_flight);
    emit_int(out, "queued", report->queued);
    emit_int(out, "paced", report->paced);
    emit_int(out, "attempts", report->attempts);
    emit_int(out, "failures", report->failures);
    write_last_failure(out, last, clock_now_ms(admin->clock));
    emit_open(out, "holds", '[');
    for (size_t i = 0; i < report->hold_count; i++)
        write_hold(out, &report->holds[i]);
    emit_close(out, ']');
    emit_open(out, "models", '{');
    for (size_t i = 0; i < report->model_count; i++)
        write_model(out, &report->models[i]);
    emit_close(out, '}');
    emit_close(out, '}');
}

static void write_outcomes(struct buffer *out, const char *key, const struct tally *sum,
                           const char *route)
{
    const struct counters *table = &sum->tables[TABLE_ROUTES];
    const struct counter_row *models = counters_find(table, route, call_kind_name(false));
    const struct counter_row *tools = counters_find(table, route, call_kind_name(true));
    emit_open(out, key, '{');
    for (enum outcome outcome = 0; outcome <= OUTCOME_CANCELLED; outcome++) {
        double count = models ? counter_get(models, outcome) : 0;
        count += tools ? counter_get(tools, outcome) : 0;
        emit_int(out, outcome_name(outcome), (int64_t)count);
    }
    emit_close(out, '}');
}

static void write_route(struct buffer *out, const struct route *route, const struct tally *sum)
{
    open_named(out, route->name);
    emit_text(out, "path", route->path[0] ? route->path : "/");
    emit_text(out, "kind", call_kind_name(route->is_tool));
    emit_open(out, "to", '[');
    for (size_t i = 0; i < route->target_count; i++) {
        emit_open(out, NULL, '{');
        emit_text(out, "upstream", route->targets[i].upstream->name);
        emit_optional(out, "model", route->targets[i].model);
        if (route->targets[i].weight > 0)
            emit_int(out, "weight", route->targets[i].weight);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    write_outcomes(out, "requests", sum, route->name);
    emit_close(out, '}');
}

static void write_traffic(struct buffer *out, const struct admin *admin)
{
    struct tally sum;
    metrics_sum(observer_metrics(admin->observer), admin->config, &sum);
    emit_open(out, "routes", '{');
    for (size_t i = 0; i < admin->config->route_count; i++)
        write_route(out, &admin->config->routes[i], &sum);
    emit_close(out, '}');
    write_outcomes(out, "unrouted", &sum, "");
    tally_free(&sum);
}

static void write_store(struct buffer *out, const struct admin *admin)
{
    struct store_report report = store_report(admin->store);
    emit_open(out, "store", '{');
    emit_text(out, "state", report.problem ? "failing" : report.open ? "ok" : "unused");
    emit_optional(out, "problem", report.problem);
    emit_text(out, "kind", report.shared ? "redis" : "file");
    if (!report.shared) {
        emit_optional(out, "path", admin->config->store.path);
        emit_int(out, "size", report.size);
        emit_int(out, "max_size", admin->config->store.max_size);
    }
    emit_open(out, "warnings", '[');
    for (size_t i = 0; i < STORE_WARNING_KINDS; i++)
        if (report.warnings[i])
            emit_text(out, NULL, report.warnings[i]);
    emit_close(out, ']');
    emit_int(out, "open_escalations", report.open_escalations);
    emit_int(out, "waiting_duplicates", report.waiting);
    emit_int(out, "unwritten_settlements", report.unwritten);
    emit_close(out, '}');
}

static void write_redis(struct buffer *out, const struct admin *admin)
{
    struct fleet_report report = fleet_report(admin->fleet);
    if (!report.configured)
        return;
    emit_open(out, "redis", '{');
    emit_bool(out, "connected", report.problem == NULL);
    emit_optional(out, "problem", report.problem);
    emit_int(out, "replicas", report.replicas);
    emit_close(out, '}');
}

static void write_reloads(struct buffer *out, const struct admin *admin)
{
    struct reload_report report = reloader_report(admin->reloader);
    emit_open(out, "reload", '{');
    emit_int(out, "applied", report.applied);
    emit_int(out, "refused", report.refused);
    if (report.errors.len > 0)
        emit_string(out, "problem", bytes_trim(report.errors));
    emit_close(out, '}');
}

void page_status(struct admin *admin, const struct page_request *request, struct page *page)
{
    const struct config *config = admin->config;
    int64_t now_ms = clock_now_ms(admin->clock);
    struct buffer *out = &page->body;
    emit_open(out, NULL, '{');
    emit_text(out, "version", BREAKWATER_VERSION);
    emit_int(out, "uptime_ms", now_ms - admin->started_ms);
    emit_bool(out, "draining", admin->draining);
    emit_bool(out, "read_only", request->access != ACCESS_FULL);
    emit_open(out, "memory", '{');
    emit_int(out, "used", (int64_t)admin->budget->used);
    emit_int(out, "limit", (int64_t)admin->budget->limit);
    emit_close(out, '}');
    emit_int(out, "dropped_log_lines", observer_dropped_log_lines(admin->observer));
    write_reloads(out, admin);
    write_store(out, admin);
    write_redis(out, admin);
    struct last_failure *failures = find_last_failures(admin);
    emit_open(out, "upstreams", '{');
    for (size_t i = 0; i < config->upstream_count; i++) {
        struct upstream_report report = health_report(admin->health, &config->upstreams[i], now_ms);
        write_upstream(out, admin, &config->upstreams[i], &report, &failures[i]);
        upstream_report_free(&report);
    }
    emit_close(out, '}');
    free(failures);
    write_traffic(out, admin);
    buffer_append_text(out, "}\n");
}
