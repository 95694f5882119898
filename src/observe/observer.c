#include "observe/observer.h"

#include "base/alloc.h"
#include "base/emit.h"
#include "base/log_writer.h"
#include "observe/describe.h"
#include "observe/escalation.h"
#include "observe/metrics.h"
#include "observe/recent.h"
#include "observe/span_queue.h"
#include "observe/spans.h"

#include <assert.h>
#include <stdlib.h>

enum { FLUSH_PATIENCE_MS = 1000, CACHE_LINE = 64, LOGGED_ERRORS_MAX = 3000 };

struct reporter {
    struct observer *observer;
    size_t worker;
    struct buffer line;
    char apart[CACHE_LINE]; /* keeps the next worker's line out of this one's cache line */
};

struct observer {
    _Atomic enum log_level level;
    struct log_writer *log;
    struct metrics *metrics;
    struct recent *recent;
    struct span_queue *spans;
    size_t worker_count;
    struct reporter reporters[];
};

struct observer *observer_new(size_t workers, enum log_level level, int log_fd)
{
    struct observer *observer =
        alloc_zeroed(1, sizeof *observer + workers * sizeof(struct reporter));
    observer->level = level;
    observer->log = log_writer_new(log_fd);
    observer->metrics = metrics_new(workers);
    observer->recent = recent_new();
    observer->spans = span_queue_new();
    observer->worker_count = workers;
    for (size_t i = 0; i < workers; i++)
        observer->reporters[i] = (struct reporter){.observer = observer, .worker = i};
    return observer;
}

void observer_free(struct observer *observer)
{
    if (!observer)
        return;
    log_writer_free(observer->log, FLUSH_PATIENCE_MS);
    metrics_free(observer->metrics);
    recent_free(observer->recent);
    span_queue_free(observer->spans);
    for (size_t i = 0; i < observer->worker_count; i++)
        buffer_free(&observer->reporters[i].line);
    free(observer);
}

void observer_set_level(struct observer *observer, enum log_level level)
{
    observer->level = level;
}

struct reporter *observer_reporter(struct observer *observer, size_t worker)
{
    assert(worker < observer->worker_count);
    return &observer->reporters[worker];
}

struct metrics *observer_metrics(const struct observer *observer)
{
    return observer->metrics;
}

struct recent *observer_recent(const struct observer *observer)
{
    return observer->recent;
}

struct span_queue *observer_spans(const struct observer *observer)
{
    return observer->spans;
}

int64_t observer_dropped_log_lines(const struct observer *observer)
{
    return log_writer_dropped(observer->log);
}

static struct buffer *begin_line(struct reporter *reporter, int64_t wall_ms, enum log_level level,
                                 const char *event)
{
    struct buffer *line = &reporter->line;
    line->len = 0;
    emit_open(line, NULL, '{');
    describe_time(line, wall_ms);
    emit_raw(line, "level", level == LOG_WARN ? BYTES("\"warn\"") : BYTES("\"info\""));
    emit_text(line, "event", event);
    return line;
}

static void end_line(struct reporter *reporter)
{
    buffer_append(&reporter->line, BYTES("}\n"));
    log_writer_add(reporter->observer->log, buffer_bytes(&reporter->line));
}

static bool is_failure(const struct step *step)
{
    return step->verdict.class != CLASS_OK && step->verdict.class != CLASS_CANCELLED;
}

void report_attempt(struct reporter *reporter, const struct ledger *ledger, const struct step *step)
{
    if (!ledger->drill)
        metrics_count_attempt(reporter->observer->metrics, reporter->worker, step);
    if (!is_failure(step) && step->kind != STEP_VERIFY)
        return;
    struct buffer *line =
        begin_line(reporter, ledger_wall_ms(ledger, step->ended_ms), LOG_WARN, "attempt");
    describe_identity(line, ledger);
    describe_attempt(line, step);
    end_line(reporter);
}

static enum log_level call_level(const struct ledger *ledger)
{
    if (ledger->outcome != OUTCOME_CANCELLED)
        return ledger->outcome == OUTCOME_OK ? LOG_INFO : LOG_WARN;
    /* A client may stop a healthy call whenever it likes. */
    const struct step *first = ledger_first_failure(ledger);
    return first && is_failure(first) ? LOG_WARN : LOG_INFO;
}

void report_call(struct reporter *reporter, struct ledger *ledger)
{
    struct observer *observer = reporter->observer;
    /* Alerts are made of the metrics, and a drill must raise none. */
    if (!ledger->drill)
        metrics_count_call(observer->metrics, reporter->worker, ledger);
    enum log_level level = call_level(ledger);
    bool logged = level >= observer->level;
    if (logged) {
        struct buffer *line =
            begin_line(reporter, ledger_wall_ms(ledger, ledger->ended_ms), level, "call");
        describe_identity(line, ledger);
        describe_result(line, ledger);
    }
    /* First, so that an id read in the log can always be looked up. */
    recent_add(observer->recent, ledger);
    if (logged)
        end_line(reporter);
}

void report_trace(struct reporter *reporter, const struct traced_call *call)
{
    reporter->line.len = 0;
    size_t count = spans_write(call, &reporter->line);
    span_queue_add(reporter->observer->spans, buffer_bytes(&reporter->line), count,
                   call->ledger->ended_ms);
}

void report_export(struct observer *observer, const struct export_news *news)
{
    static const char *const states[] = {[EXPORT_WORKING] = "exporting",
                                         [EXPORT_RETRYING] = "retrying",
                                         [EXPORT_DROPPING] = "dropping"};
    struct reporter reporter = {.observer = observer};
    struct buffer *line = begin_line(&reporter, news->wall_ms, LOG_WARN, "traces");
    emit_text(line, "state", states[news->state]);
    emit_optional(line, "reason", news->reason);
    if (news->status)
        emit_int(line, "status", news->status);
    emit_optional(line, "detail", news->fault);
    emit_int(line, "dropped_spans", news->dropped);
    end_line(&reporter);
    buffer_free(line);
}

/* Closing is a warning too: a log that shows an outage begin has to show it end. */
void report_breaker(struct reporter *reporter, const struct ledger *ledger,
                    const struct breaker_change *change)
{
    struct buffer *line = begin_line(reporter, change->wall_ms, LOG_WARN, "breaker");
    if (ledger)
        describe_identity(line, ledger);
    emit_text(line, "upstream", change->upstream);
    emit_optional(line, "model", change->model);
    emit_text(line, "breaker", breaker_state_name(change->to));
    emit_text(line, "from", breaker_state_name(change->from));
    emit_optional(line, "detail", change->why);
    end_line(reporter);
}

void report_fleet_breaker(struct observer *observer, const struct breaker_change *change)
{
    struct reporter reporter = {.observer = observer};
    report_breaker(&reporter, NULL, change);
    buffer_free(&reporter.line);
}

void report_sharing(struct observer *observer, const char *problem, int64_t wall_ms)
{
    struct reporter reporter = {.observer = observer};
    struct buffer *line = begin_line(&reporter, wall_ms, problem ? LOG_WARN : LOG_INFO, "redis");
    emit_text(line, "state", problem ? "disconnected" : "connected");
    emit_optional(line, "detail", problem);
    end_line(&reporter);
    buffer_free(line);
}

void report_upstream_switch(struct observer *observer, const char *upstream, bool disabled,
                            int64_t wall_ms)
{
    struct reporter reporter = {.observer = observer};
    struct buffer *line = begin_line(&reporter, wall_ms, LOG_WARN, "upstream");
    emit_text(line, "upstream", upstream);
    emit_text(line, "state", disabled ? "disabled" : "enabled");
    end_line(&reporter);
    buffer_free(line);
}

void report_fault(struct observer *observer, const char *upstream, const char *state,
                  struct bytes members, int64_t wall_ms)
{
    struct reporter reporter = {.observer = observer};
    struct buffer *line = begin_line(&reporter, wall_ms, LOG_WARN, "fault");
    emit_text(line, "upstream", upstream);
    emit_text(line, "state", state);
    emit_raw(line, NULL, members);
    end_line(&reporter);
    buffer_free(line);
}

/* Written at any log.level: what follows in the log is to be read under another config. */
void report_reload(struct observer *observer, const char *trigger, struct bytes errors,
                   int64_t wall_ms)
{
    struct reporter reporter = {.observer = observer};
    struct buffer *line =
        begin_line(&reporter, wall_ms, errors.len > 0 ? LOG_WARN : LOG_INFO, "reload");
    emit_text(line, "trigger", trigger);
    emit_text(line, "result", errors.len > 0 ? "refused" : "applied");
    if (errors.len > 0)
        emit_string(line, "detail", bytes_trim(bytes_take(errors, LOGGED_ERRORS_MAX)));
    end_line(&reporter);
    buffer_free(line);
}

void report_escalation(struct observer *observer, const struct escalation_record *record)
{
    struct reporter reporter = {.observer = observer};
    int64_t wall_ms = record->state == ESCALATION_OPEN ? record->opened_ms : record->closed_ms;
    struct buffer *line = begin_line(&reporter, wall_ms, LOG_WARN, "escalation");
    emit_text(line, "escalation", record->id);
    describe_escalation_briefly(line, record);
    end_line(&reporter);
    buffer_free(line);
}

void report_failed_notice(struct observer *observer, const struct failed_notice *notice)
{
    struct reporter reporter = {.observer = observer};
    struct buffer *line = begin_line(&reporter, notice->wall_ms, LOG_WARN, "notify");
    if (notice->record) {
        emit_text(line, "escalation", notice->record->id);
        emit_int(line, "attempt", notice->record->notices + 1);
    } else {
        emit_int(line, "alerts", (int64_t)notice->alerts);
    }
    if (notice->status)
        emit_int(line, "status", notice->status);
    emit_optional(line, "detail", notice->fault);
    if (notice->delay_ms >= 0)
        emit_int(line, "delay_ms", notice->delay_ms);
    end_line(&reporter);
    buffer_free(line);
}
