#include "observe/history.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/emit.h"

#include <stdlib.h>

/* A series takes these columns of a row: a ring of steps, then its total at the latest sample. */
enum { SERIES_TOTAL = HISTORY_STEPS, SERIES_WIDTH };

enum { ATTEMPTS, ERRORS, DURATION_MS, UPSTREAM_SERIES };

struct past_hour {
    int64_t started_ms;
    int64_t sampled_ms;
    struct counters calls;     /* one row; a series for each outcome */
    struct counters upstreams; /* a row for each that the metrics have an attempt for */
};

struct past_hour *history_new(int64_t now_ms)
{
    struct past_hour *history = alloc_zeroed(1, sizeof *history);
    history->started_ms = history->sampled_ms = now_ms;
    history->calls.width = (size_t)OUTCOME_COUNT * SERIES_WIDTH;
    history->upstreams.width = (size_t)UPSTREAM_SERIES * SERIES_WIDTH;
    counters_row(&history->calls, "", "");
    return history;
}

void history_free(struct past_hour *history)
{
    counters_free(&history->calls);
    counters_free(&history->upstreams);
    free(history);
}

static int64_t current_step(const struct past_hour *history)
{
    return (history->sampled_ms - history->started_ms) / HISTORY_STEP_MS;
}

static size_t column_of(size_t series, int64_t step)
{
    return series * SERIES_WIDTH + (size_t)(step % HISTORY_STEPS);
}

static void note_total(struct counter_row *row, size_t series, int64_t step, double total)
{
    size_t seen = series * SERIES_WIDTH + SERIES_TOTAL;
    double gain = total - counter_get(row, seen);
    counter_add(row, seen, gain);
    counter_add(row, column_of(series, step), gain);
}

static double count_calls(const struct counters *routes, size_t outcome)
{
    double total = 0;
    for (const struct counter_row *row = routes->head; row; row = row->next)
        total += counter_get(row, outcome);
    return total;
}

static void sample_calls(struct past_hour *history, const struct counters *routes)
{
    for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        note_total(history->calls.head, outcome, current_step(history),
                   count_calls(routes, outcome));
}

static void sample_upstream(struct past_hour *history, const struct counter_row *counted)
{
    double totals[UPSTREAM_SERIES] = {[DURATION_MS] =
                                          counter_get(counted, UPSTREAM_DURATION + HISTOGRAM_SUM)};
    for (enum attempt_class class = 0; class < CLASS_COUNT; class ++) {
        double count = counter_get(counted, UPSTREAM_CLASSES + (size_t) class);
        totals[ATTEMPTS] += count;
        totals[ERRORS] += class_blames_upstream(class) ? count : 0;
    }
    if (totals[ATTEMPTS] == 0)
        return;
    struct counter_row *row = counters_row(&history->upstreams, counted->first, "");
    for (size_t series = 0; series < UPSTREAM_SERIES; series++)
        note_total(row, series, current_step(history), totals[series]);
}

static void clear_step(struct counters *table, int64_t step)
{
    for (struct counter_row *row = table->head; row; row = row->next)
        for (size_t series = 0; series < table->width / SERIES_WIDTH; series++)
            row->values[column_of(series, step)] = 0;
}

int64_t history_sample(struct past_hour *history, const struct tally *sum, int64_t now_ms)
{
    sample_calls(history, &sum->tables[TABLE_ROUTES]);
    for (const struct counter_row *row = sum->tables[TABLE_UPSTREAMS].head; row; row = row->next)
        sample_upstream(history, row);

    int64_t before = current_step(history);
    history->sampled_ms = now_ms;
    int64_t now = current_step(history);
    for (int64_t step = later(before, now - HISTORY_STEPS) + 1; step <= now; step++) {
        clear_step(&history->calls, step);
        clear_step(&history->upstreams, step);
    }
    return history->started_ms + (now + 1) * HISTORY_STEP_MS;
}

static bool is_among(const struct counter_row *row, void *table)
{
    return counters_find(table, row->first, row->second) != NULL;
}

void history_forget(struct past_hour *history, struct tally *gone)
{
    for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        counter_add(history->calls.head, outcome * SERIES_WIDTH + SERIES_TOTAL,
                    -count_calls(&gone->tables[TABLE_ROUTES], outcome));
    counters_drop(&history->upstreams, is_among, &gone->tables[TABLE_UPSTREAMS]);
}

static int64_t oldest_step(const struct past_hour *history)
{
    return later(current_step(history) - HISTORY_STEPS + 1, 0);
}

static void write_series(const struct past_hour *history, const struct counter_row *row,
                         size_t series, const char *key, struct buffer *out)
{
    emit_open(out, key, '[');
    for (int64_t step = oldest_step(history); step <= current_step(history); step++)
        emit_int(out, NULL, (int64_t)counter_get(row, column_of(series, step)));
    emit_close(out, ']');
}

static bool has_attempts(const struct counter_row *row)
{
    for (int64_t step = 0; row && step < HISTORY_STEPS; step++)
        if (counter_get(row, column_of(ATTEMPTS, step)) > 0)
            return true;
    return false;
}

void history_write(const struct past_hour *history, const struct config *config, struct buffer *out)
{
    emit_int(out, "step_ms", HISTORY_STEP_MS);
    emit_int(out, "last_step_ms", (history->sampled_ms - history->started_ms) % HISTORY_STEP_MS);
    emit_open(out, "calls", '{');
    for (enum outcome outcome = 0; outcome <= OUTCOME_CANCELLED; outcome++)
        write_series(history, history->calls.head, outcome, outcome_name(outcome), out);
    emit_close(out, '}');
    emit_open(out, "upstreams", '{');
    for (size_t i = 0; i < config->upstream_count; i++) {
        const char *name = config->upstreams[i].name;
        const struct counter_row *row = counters_find(&history->upstreams, name, "");
        if (!has_attempts(row))
            continue;
        emit_open(out, name, '{');
        write_series(history, row, ATTEMPTS, "attempts", out);
        write_series(history, row, ERRORS, "errors", out);
        write_series(history, row, DURATION_MS, "duration_ms", out);
        emit_close(out, '}');
    }
    emit_close(out, '}');
}
