#include "observe/prometheus.h"

#include "base/version.h"

#include <stdio.h>

/* A metric being written. Labels are pushed for a row, and popped by setting labels.len. */
struct writer {
    struct buffer *out;
    const char *name;
    struct buffer labels;
    char bounds[HISTOGRAM_BOUNDS][16]; /* in seconds */
};

static void begin(struct writer *writer, const char *name, const char *type, const char *help)
{
    writer->name = name;
    writer->labels.len = 0;
    buffer_printf(writer->out, "# HELP breakwater_%s %s\n# TYPE breakwater_%s %s\n", name, help,
                  name, type);
}

/* value holds no newline: only a model could, and metrics_model_label has replaced it. */
static void push_label(struct writer *writer, const char *name, const char *value)
{
    struct buffer *labels = &writer->labels;
    buffer_append_char(labels, labels->len > 0 ? ',' : '{');
    buffer_append_text(labels, name);
    buffer_append(labels, BYTES("=\""));
    for (;;) {
        size_t plain = strcspn(value, "\\\"");
        buffer_append(labels, (struct bytes){value, plain});
        if (!value[plain])
            break;
        buffer_append(labels, (struct bytes){(char[]){'\\', value[plain]}, 2});
        value += plain + 1;
    }
    buffer_append_char(labels, '"');
}

/* second is NULL for a table with one label. */
static void label_row(struct writer *writer, const struct counter_row *row, const char *first,
                      const char *second)
{
    writer->labels.len = 0;
    push_label(writer, first, row->first);
    if (second)
        push_label(writer, second, row->second);
}

static void sample(struct writer *writer, const char *suffix, double value)
{
    struct buffer *out = writer->out;
    buffer_append(out, BYTES("breakwater_"));
    buffer_append_text(out, writer->name);
    buffer_append_text(out, suffix);
    buffer_append(out, buffer_bytes(&writer->labels));
    buffer_append(out, writer->labels.len > 0 ? BYTES("} ") : BYTES(" "));
    if (value >= 0 && value < 0x1p53 && value == (double)(int64_t)value)
        buffer_append_int(out, (int64_t)value);
    else
        buffer_printf(out, "%.15g", value);
    buffer_append_char(out, '\n');
}

static void sample_with(struct writer *writer, const char *suffix, const char *label,
                        const char *text, double value)
{
    size_t before = writer->labels.len;
    push_label(writer, label, text);
    sample(writer, suffix, value);
    writer->labels.len = before;
}

static void write_histogram(struct writer *writer, const struct counter_row *row, size_t first)
{
    double count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        count += counter_get(row, first + i);
        sample_with(writer, "_bucket", "le", i < HISTOGRAM_BOUNDS ? writer->bounds[i] : "+Inf",
                    count);
    }
    sample(writer, "_sum", counter_get(row, first + HISTOGRAM_SUM) / 1000);
    sample(writer, "_count", count);
}

static void write_histograms(struct writer *writer, const struct counters *table, const char *label,
                             size_t first)
{
    for (const struct counter_row *row = table->head; row; row = row->next) {
        label_row(writer, row, label, NULL);
        write_histogram(writer, row, first);
    }
}

/* For a table with a column for each outcome. */
static void write_outcomes(struct writer *writer, const struct counters *table, const char *second)
{
    for (const struct counter_row *row = table->head; row; row = row->next) {
        label_row(writer, row, "route", second);
        for (enum outcome outcome = 0; outcome <= OUTCOME_CANCELLED; outcome++)
            sample_with(writer, "", "outcome", outcome_name(outcome), counter_get(row, outcome));
    }
}

static void write_routes(struct writer *writer, const struct counters *tables)
{
    begin(writer, "requests_total", "counter", "Finished calls.");
    write_outcomes(writer, &tables[TABLE_ROUTES], "kind");
    begin(writer, "retried_requests_total", "counter",
          "Calls that tried again after a failure, by the class of that failure.");
    write_outcomes(writer, &tables[TABLE_RETRIES], "class");
    begin(writer, "fallbacks_total", "counter",
          "Calls that tried a target after the route's first, by how it went there.");
    write_outcomes(writer, &tables[TABLE_FALLBACKS], "upstream");

    begin(writer, "request_duration_seconds", "histogram", "Whole calls, waits included.");
    write_histograms(writer, &tables[TABLE_DURATIONS], "route", 0);
}

static void write_origins(struct writer *writer, const struct counters *table)
{
    begin(writer, "replays_total", "counter",
          "Calls answered from a key's or a checkpoint's record.");
    for (const struct counter_row *row = table->head; row; row = row->next)
        sample_with(writer, "", "route", row->first, counter_get(row, ORIGIN_REPLAYED));

    begin(writer, "verifications_total", "counter", "Checks whether a request had taken effect.");
    for (const struct counter_row *row = table->head; row; row = row->next) {
        label_row(writer, row, "route", NULL);
        for (enum verified result = VERIFIED_FOUND; result <= VERIFIED_CANNOT_TELL; result++)
            sample_with(writer, "", "result", verified_name(result),
                        counter_get(row, ORIGIN_VERIFIED + (size_t)result));
    }

    begin(writer, "hedges_total", "counter", "Second attempts that came due beside a slow one.");
    for (const struct counter_row *row = table->head; row; row = row->next) {
        label_row(writer, row, "route", NULL);
        for (enum hedge_result result = HEDGE_WON; result < HEDGE_RESULT_COUNT; result++)
            sample_with(writer, "", "result", hedge_result_name(result),
                        counter_get(row, ORIGIN_HEDGED + (size_t)result));
    }

    begin(writer, "retry_causes_total", "counter",
          "Calls that tried again after a failure, by what that failure is owed to.");
    for (const struct counter_row *row = table->head; row; row = row->next) {
        label_row(writer, row, "route", NULL);
        for (enum retry_cause cause = CAUSE_UPSTREAM; cause < RETRY_CAUSE_COUNT; cause++)
            sample_with(writer, "", "cause", retry_cause_name(cause),
                        counter_get(row, ORIGIN_RETRIED + (size_t)cause));
    }

    struct buffer kind = {0};
    begin(writer, "degraded_answers_total", "counter",
          "Successful answers marked as degraded, once for each kind.");
    for (const struct counter_row *row = table->head; row; row = row->next) {
        label_row(writer, row, "route", NULL);
        for (size_t bit = 0; bit < DEGRADATION_COUNT; bit++) {
            kind.len = 0;
            degradation_write(1U << bit, "", &kind);
            sample_with(writer, "", "kind", buffer_text(&kind),
                        counter_get(row, ORIGIN_DEGRADED + bit));
        }
    }
    buffer_free(&kind);
}

static void write_upstreams(struct writer *writer, const struct counters *table)
{
    begin(writer, "attempts_total", "counter", "Finished attempts.");
    for (const struct counter_row *row = table->head; row; row = row->next) {
        label_row(writer, row, "upstream", NULL);
        for (enum attempt_class class = 0; class < CLASS_COUNT; class ++)
            sample_with(writer, "", "class", class_rule(class)->name,
                        counter_get(row, UPSTREAM_CLASSES + (size_t) class));
    }
    begin(writer, "attempt_duration_seconds", "histogram",
          "Single attempts, failed ones included.");
    write_histograms(writer, table, "upstream", UPSTREAM_DURATION);
    begin(writer, "first_token_seconds", "histogram",
          "From the start of an attempt to its stream's first content.");
    write_histograms(writer, table, "upstream", UPSTREAM_FIRST_TOKEN);
}

static void write_injected(struct writer *writer, const struct counters *table)
{
    begin(writer, "injected_attempts_total", "counter",
          "Those of the finished attempts that an injected fault shaped.");
    for (const struct counter_row *row = table->head; row; row = row->next) {
        label_row(writer, row, "upstream", "class");
        sample(writer, "", counter_get(row, 0));
    }
}

static void label_usage(struct writer *writer, const struct counter_row *row)
{
    writer->labels.len = 0;
    struct bytes rest = bytes_of(row->first);
    char tenant[NAME_SIZE];
    bytes_store(tenant, sizeof tenant, bytes_split(&rest, ' '));
    push_label(writer, "tenant", tenant);
    push_label(writer, "upstream", rest.data);
    push_label(writer, "model", row->second);
}

static void write_uses(struct writer *writer, const struct counter_row *row, size_t column)
{
    sample_with(writer, "", "use", "delivered", counter_get(row, column));
    sample_with(writer, "", "use", "wasted", counter_get(row, USAGE_WASTED + column));
}

static void write_usage(struct writer *writer, const struct counters *table)
{
    static const char *const directions[] = {
        [USAGE_INPUT] = "input", [USAGE_CACHED_INPUT] = "cached_input", [USAGE_OUTPUT] = "output"};
    begin(writer, "tokens_total", "counter",
          "Tokens, reported or estimated. Wasted ones belong to no whole, delivered answer.");
    for (const struct counter_row *row = table->head; row; row = row->next) {
        for (size_t column = USAGE_INPUT; column <= USAGE_OUTPUT; column++) {
            label_usage(writer, row);
            push_label(writer, "direction", directions[column]);
            write_uses(writer, row, column);
        }
    }
    begin(writer, "cost_total", "counter", "Cost of those tokens, in the currency of `prices`.");
    for (const struct counter_row *row = table->head; row; row = row->next) {
        if (counter_get(row, USAGE_PRICED) + counter_get(row, USAGE_WASTED + USAGE_PRICED) == 0)
            continue;
        label_usage(writer, row);
        write_uses(writer, row, USAGE_COST);
    }
}

enum { BREAKER_STATE, BREAKER_OPEN_MS, BREAKER_WIDTH };

/* Through a table, because a series written twice would spoil the whole scrape. */
static void collect_breakers(const struct scrape *scrape, struct counters *table)
{
    struct buffer scratch = {0};
    for (size_t i = 0; i < scrape->config->upstream_count; i++) {
        const char *upstream = scrape->config->upstreams[i].name;
        const struct upstream_report *report = &scrape->reports[i];
        if (report->model_count == 0)
            counter_add(counters_row(table, upstream, ""), BREAKER_STATE, report->state);
        for (size_t m = 0; m < report->model_count; m++) {
            const struct model_report *model = &report->models[m];
            struct counter_row *row =
                counters_row(table, upstream, metrics_model_label(model->model, &scratch));
            if (model->breaker.state > counter_get(row, BREAKER_STATE))
                row->values[BREAKER_STATE] = model->breaker.state;
            counter_add(row, BREAKER_OPEN_MS, (double)model->breaker.open_total_ms);
        }
    }
    buffer_free(&scratch);
}

static void write_health(struct writer *writer, const struct scrape *scrape)
{
    struct counters breakers = {.width = BREAKER_WIDTH};
    collect_breakers(scrape, &breakers);
    begin(writer, "breaker_state", "gauge", "0 closed, 1 half-open, 2 open.");
    for (const struct counter_row *row = breakers.head; row; row = row->next) {
        label_row(writer, row, "upstream", "model");
        sample(writer, "", counter_get(row, BREAKER_STATE));
    }
    begin(writer, "breaker_open_seconds_total", "counter", "Time spent open or half-open.");
    for (const struct counter_row *row = breakers.head; row; row = row->next) {
        label_row(writer, row, "upstream", "model");
        sample(writer, "", counter_get(row, BREAKER_OPEN_MS) / 1000);
    }
    counters_free(&breakers);

    begin(writer, "upstream_disabled", "gauge", "1 while an operator has taken it out.");
    for (size_t i = 0; i < scrape->config->upstream_count; i++)
        sample_with(writer, "", "upstream", scrape->config->upstreams[i].name,
                    scrape->reports[i].disabled);
    begin(writer, "in_flight", "gauge", "Attempts under way.");
    for (size_t i = 0; i < scrape->config->upstream_count; i++)
        sample_with(writer, "", "upstream", scrape->config->upstreams[i].name,
                    (double)scrape->reports[i].in_flight);
    begin(writer, "queued", "gauge", "Calls that wait for a bulkhead or a throttle.");
    for (size_t i = 0; i < scrape->config->upstream_count; i++)
        sample_with(writer, "", "upstream", scrape->config->upstreams[i].name,
                    (double)(scrape->reports[i].queued + scrape->reports[i].paced));
}

static void write_troubles(struct writer *writer, const struct scrape *scrape)
{
    struct counters written = {0};
    struct buffer scratch = {0};
    begin(writer, "trouble_seconds", "gauge", "How long something has needed a person.");
    for (size_t i = 0; i < scrape->troubles.count; i++) {
        const struct sighting *sighting = &scrape->troubles.items[i];
        const struct trouble *trouble = &sighting->trouble;
        char key[16] = "";
        if (sighting->key)
            snprintf(key, sizeof key, "%d", sighting->key);
        writer->labels.len = 0;
        push_label(writer, "kind", trouble_kind_name(trouble->kind));
        push_label(writer, "upstream", sighting->upstream);
        push_label(writer, "model", metrics_model_label(trouble->model, &scratch));
        push_label(writer, "key", key);
        push_label(writer, "injected", trouble->injected ? "true" : "false");
        if (counters_find(&written, buffer_text(&writer->labels), ""))
            continue;
        counters_row(&written, buffer_text(&writer->labels), "");
        sample(writer, "", (double)trouble_length_ms(trouble, scrape->now_ms) / 1000);
    }
    buffer_free(&scratch);
    counters_free(&written);
}

static void write_reloads(struct writer *writer, const struct reload_report *reloads)
{
    begin(writer, "reloads_total", "counter", "Times that the config was read again.");
    sample_with(writer, "", "result", "applied", (double)reloads->applied);
    sample_with(writer, "", "result", "refused", (double)reloads->refused);
    begin(writer, "last_reload_refused", "gauge", "1 from a refused reload until one is applied.");
    sample(writer, "", reloads->errors.len > 0);
    begin(writer, "config_loaded_timestamp_seconds", "gauge", "When the config came into force.");
    sample(writer, "", (double)reloads->loaded_wall_ms / 1000);
    begin(writer, "configs_in_use", "gauge", "The one in force, and those that calls finish on.");
    sample(writer, "", (double)reloads->configs);
}

/* Once tracing is off, what it counted stays. */
static void write_spans(struct writer *writer, const struct scrape *scrape)
{
    const struct span_counts *spans = &scrape->spans;
    bool used = scrape->config->otlp.upstream || spans->exported > 0;
    for (size_t i = 0; i < LOSS_COUNT; i++)
        used |= spans->dropped[i] > 0;
    if (!used)
        return;
    begin(writer, "spans_exported_total", "counter", "Spans that the collector accepted.");
    sample(writer, "", (double)spans->exported);
    begin(writer, "spans_dropped_total", "counter", "Spans that were lost.");
    for (enum span_loss loss = 0; loss < LOSS_SHUTDOWN; loss++)
        sample_with(writer, "", "reason", span_loss_name(loss), (double)spans->dropped[loss]);
    begin(writer, "spans_queued_bytes", "gauge", "Spans that wait to be exported.");
    sample(writer, "", (double)spans->queued_bytes);
}

static void write_process(struct writer *writer, const struct scrape *scrape)
{
    begin(writer, "memory_used_bytes", "gauge", "Bodies, events and output held for calls.");
    sample(writer, "", (double)scrape->memory_used);
    begin(writer, "memory_limit_bytes", "gauge", "The setting limits.memory.");
    sample(writer, "", (double)scrape->config->limits.memory);
    begin(writer, "log_dropped_lines_total", "counter",
          "Log lines lost because standard output was full or failed.");
    sample(writer, "", (double)scrape->dropped_log_lines);
    write_reloads(writer, &scrape->reloads);
    write_spans(writer, scrape);
    begin(writer, "build_info", "gauge", "Always 1.");
    sample_with(writer, "", "version", BREAKWATER_VERSION, 1);
}

static void write_fleet(struct writer *writer, const struct fleet_report *fleet)
{
    if (!fleet->configured)
        return;
    begin(writer, "redis_connected", "gauge",
          "1 while health and budgets are shared through Redis.");
    sample(writer, "", fleet->problem == NULL);
    begin(writer, "fleet_replicas", "gauge",
          "Replicas heard from in the last seconds, and this one.");
    sample(writer, "", (double)fleet->replicas);
}

static void write_store(struct writer *writer, const struct store_report *store)
{
    const struct {
        const char *name;
        int64_t value;
        const char *help;
    } rows[] = {
        {"store_failing", store->problem != NULL, "1 while the store cannot take new records."},
        {"store_size_bytes", store->size, "What store.max_size limits."},
        {"store_waiting_duplicates", store->waiting, "Calls that wait for one under their key."},
        {"store_unwritten_settlements", store->unwritten, "Results that wait for the store."},
        {"store_commits_total", store->commits, "Transactions, each for a group of tasks."},
        {"store_failures_total", store->failures, "Tasks that the store could not do."},
        {"store_evictions_total", store->evictions, "Rows dropped early to keep to max_size."},
        {"escalations_open", store->open_escalations, "Escalations that wait for a person."},
        {"escalations_total", store->opened_escalations, "Escalations that were opened."},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        bool counts = bytes_ends_with(bytes_of(rows[i].name), "_total");
        begin(writer, rows[i].name, counts ? "counter" : "gauge", rows[i].help);
        sample(writer, "", (double)rows[i].value);
    }
}

static void write_sessions(struct writer *writer, const struct sessions_report *report)
{
    static const char *const totals[][2] = {
        {"sessions_total", "Sessions that were ended, or idled out."},
        {"session_tokens_total", "The tokens that those sessions used."},
        {"session_cost_total", "Their cost, in the currency of `prices`."},
    };
    for (size_t total = 0; total < sizeof totals / sizeof *totals; total++) {
        begin(writer, totals[total][0], "counter", totals[total][1]);
        for (enum session_outcome outcome = 0; outcome < SESSION_OUTCOMES; outcome++) {
            writer->labels.len = 0;
            push_label(writer, "outcome", session_outcome_name(outcome));
            for (int degraded = 0; degraded < 2; degraded++) {
                const struct ended_sessions *ended = &report->ended[outcome][degraded];
                double values[] = {(double)ended->count, (double)ended->tokens, ended->cost};
                sample_with(writer, "", "degraded", degraded ? "true" : "false", values[total]);
            }
        }
    }
    begin(writer, "sessions_open", "gauge", "Sessions that have neither ended nor idled out.");
    sample(writer, "", (double)report->open);
    begin(writer, "session_untracked_calls_total", "counter",
          "Calls whose new session found the table full, and so had no session budget.");
    sample(writer, "", (double)report->untracked_calls);
}

void prometheus_write(const struct scrape *scrape, struct buffer *out)
{
    struct writer writer = {.out = out};
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        snprintf(writer.bounds[i], sizeof writer.bounds[i], "%g",
                 (double)histogram_bounds_ms[i] / 1000);
    write_routes(&writer, scrape->sum->tables);
    write_origins(&writer, &scrape->sum->tables[TABLE_ORIGINS]);
    write_upstreams(&writer, &scrape->sum->tables[TABLE_UPSTREAMS]);
    write_injected(&writer, &scrape->sum->tables[TABLE_INJECTED]);
    write_usage(&writer, &scrape->sum->tables[TABLE_USAGE]);
    write_sessions(&writer, &scrape->sessions);
    write_health(&writer, scrape);
    write_troubles(&writer, scrape);
    write_store(&writer, &scrape->store);
    write_fleet(&writer, &scrape->fleet);
    write_process(&writer, scrape);
    buffer_free(&writer.labels);
}
