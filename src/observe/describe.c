#include "observe/describe.h"

#include "base/emit.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

void emit_optional(struct buffer *out, const char *key, const char *text)
{
    if (text && text[0])
        emit_text(out, key, text);
}

void describe_time(struct buffer *out, int64_t wall_ms)
{
    /* gmtime_r takes a lock that all threads share, so it is asked once a second. */
    static _Thread_local time_t second;
    static _Thread_local char date[40];
    if (!date[0] || wall_ms / 1000 != second) {
        struct tm parts = {0};
        second = wall_ms / 1000;
        gmtime_r(&second, &parts);
        strftime(date, sizeof date, "\"%Y-%m-%dT%H:%M:%S.", &parts);
    }
    int ms = (int)(wall_ms % 1000);
    char rest[] = {(char)('0' + ms / 100), (char)('0' + ms / 10 % 10), (char)('0' + ms % 10), 'Z',
                   '"'};
    emit_raw(out, "time", bytes_of(date));
    buffer_append(out, (struct bytes){rest, sizeof rest});
}

int64_t ledger_wall_ms(const struct ledger *ledger, int64_t moment_ms)
{
    return ledger->started_wall_ms + (moment_ms - ledger->started_ms);
}

const char *step_cause(const struct step *step)
{
    bool has_only_fault = !step->detail[0] && step->verdict.fault != FAULT_NONE;
    return has_only_fault ? fault_words(step->verdict.fault) : step->detail;
}

void describe_identity(struct buffer *out, const struct ledger *ledger)
{
    emit_text(out, "request_id", ledger->request_id);
    emit_optional(out, "trace_id", ledger->trace_id);
    emit_optional(out, "tenant", ledger->tenant);
    emit_optional(out, "session", ledger->session);
    emit_optional(out, "step", ledger->step_label);
    emit_optional(out, "route", ledger->route);
    emit_optional(out, "tool", ledger->operation);
    emit_optional(out, "idempotency_key", ledger->idempotency_key);
    if (ledger->drill)
        emit_bool(out, "drill", true);
}

/* What some attempts used. Writes to a cache count as input. */
struct spending {
    int64_t input;
    int64_t cached_input;
    int64_t output;
    bool estimated;
    bool priced;
    double cost;
};

/* The counts are an upstream's, so they can be anything. */
static void add_tokens(int64_t *total, int64_t tokens)
{
    if (__builtin_add_overflow(*total, tokens, total))
        *total = INT64_MAX;
}

static void spend(struct spending *spending, const struct step *step)
{
    add_tokens(&spending->input, step->usage.input);
    add_tokens(&spending->input, step->usage.cache_write);
    add_tokens(&spending->cached_input, step->usage.cached_input);
    add_tokens(&spending->output, step->usage.output);
    spending->estimated |= step->usage.estimated;
    spending->priced |= step->priced;
    spending->cost += step->priced ? step->cost : 0;
}

static void describe_spending(struct buffer *out, const char *tokens_key, const char *cost_key,
                              const struct spending *spending)
{
    if (!spending->input && !spending->cached_input && !spending->output)
        return;
    emit_open(out, tokens_key, '{');
    emit_int(out, "input", spending->input);
    emit_int(out, "cached_input", spending->cached_input);
    emit_int(out, "output", spending->output);
    emit_bool(out, "estimated", spending->estimated);
    emit_close(out, '}');
    if (spending->priced && isfinite(spending->cost)) {
        char number[32];
        snprintf(number, sizeof number, "%.9g", spending->cost);
        emit_raw(out, cost_key, bytes_of(number));
    }
}

static bool was_hedged(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->step_count; i++)
        if (ledger->steps[i].kind == STEP_ATTEMPT && ledger->steps[i].hedge)
            return true;
    return false;
}

static bool met_injected_fault(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->step_count; i++)
        if (ledger->steps[i].injected)
            return true;
    return false;
}

static void describe_call_spending(struct buffer *out, const struct ledger *ledger)
{
    struct spending all = {0};
    struct spending wasted = {0};
    for (size_t i = 0; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (!step_spends_tokens(step))
            continue;
        spend(&all, step);
        if (!step->delivered)
            spend(&wasted, step);
    }
    describe_spending(out, "tokens", "cost", &all);
    describe_spending(out, "wasted_tokens", "wasted_cost", &wasted);
}

/* What makes the answer other than a fresh one from the first target. */
static void describe_origin(struct buffer *out, const struct ledger *ledger)
{
    if (ledger->degraded) {
        emit_open(out, "degraded", '[');
        buffer_append_char(out, '"');
        degradation_write(ledger->degraded, "\",\"", out);
        buffer_append_char(out, '"');
        emit_close(out, ']');
    }
    if (ledger->replayed)
        emit_bool(out, "replayed", true);
    if (ledger->replayed || ledger->degraded & DEGRADED_STALE) {
        emit_optional(out, "source", ledger->source);
        emit_int(out, "age_ms", ledger->age_ms);
    }
}

void describe_result(struct buffer *out, const struct ledger *ledger)
{
    const struct step *last = ledger_last_attempt(ledger);
    bool renamed = last && last->model[0] && strcmp(last->model, ledger->model) != 0;
    emit_optional(out, "method", ledger->method);
    if (last)
        emit_text(out, "upstream", last->upstream);
    emit_optional(out, "model", renamed ? last->model : ledger->model);
    if (renamed)
        emit_optional(out, "requested_model", ledger->model);
    if (ledger->stream)
        emit_bool(out, "stream", true);
    if (ledger->status)
        emit_int(out, "status", ledger->status);
    emit_text(out, "outcome", outcome_name(ledger->outcome));
    if (last)
        emit_text(out, "class", class_rule(last->verdict.class)->name);
    emit_optional(out, "error", error_code_name(ledger->error));
    emit_optional(out, "conclusion", ledger->conclusion);
    emit_optional(out, "escalation", ledger->escalation);
    emit_int(out, "attempt", ledger->attempts);
    emit_bool(out, "fallback", ledger->degraded & DEGRADED_FALLBACK);
    if (was_hedged(ledger))
        emit_bool(out, "hedged", true);
    if (met_injected_fault(ledger))
        emit_bool(out, "injected", true);
    describe_origin(out, ledger);
    emit_int(out, "latency_ms", ledger->ended_ms - ledger->started_ms);
    if (last && last->first_token_ms >= 0)
        emit_int(out, "first_token_ms",
                 last->started_ms - ledger->started_ms + last->first_token_ms);
    describe_call_spending(out, ledger);
}

static void describe_cause(struct buffer *out, const struct step *step)
{
    emit_optional(out, "code", step->verdict.code);
    emit_optional(out, "detail", step_cause(step));
    if (step->injected)
        emit_bool(out, "injected", true);
}

/* It has no class: a 404 may be just the answer that was looked for. */
static void describe_verification(struct buffer *out, const struct step *step)
{
    emit_optional(out, "verified", verified_name(step->verified));
    emit_optional(out, "upstream", step->upstream);
    if (step->verdict.status)
        emit_int(out, "status", step->verdict.status);
    describe_cause(out, step);
    emit_int(out, "latency_ms", step->ended_ms - step->started_ms);
}

void describe_attempt(struct buffer *out, const struct step *step)
{
    const struct verdict *verdict = &step->verdict;
    if (step->kind == STEP_VERIFY) {
        describe_verification(out, step);
        return;
    }
    if (step->kind == STEP_PROBE)
        emit_bool(out, "probe", true);
    else
        emit_int(out, "attempt", step->number);
    emit_text(out, "upstream", step->upstream);
    emit_optional(out, "model", step->model);
    emit_text(out, "class", class_rule(verdict->class)->name);
    if (verdict->status)
        emit_int(out, "status", verdict->status);
    describe_cause(out, step);
    emit_bool(out, "fallback", step_is_fallback(step));
    if (step->hedge)
        emit_bool(out, "hedge", true);
    if (step->key > 0)
        emit_int(out, "key", step->key);
    if (step->translated)
        emit_bool(out, "translated", true);
    emit_int(out, "latency_ms", step->ended_ms - step->started_ms);
    if (step->first_token_ms >= 0)
        emit_int(out, "first_token_ms", step->first_token_ms);
    if (verdict->class != CLASS_OK && verdict->hint_ms != NO_HINT)
        emit_int(out, "retry_after_ms", verdict->hint_ms);
    if (verdict->class != CLASS_OK && step->retry_delay_ms >= 0)
        emit_int(out, "delay_ms", step->retry_delay_ms);
    emit_text(out, "breaker", breaker_state_name(step->breaker));
}

static void describe_note(struct buffer *out, const struct step *step)
{
    emit_optional(out, "upstream", step->upstream);
    emit_optional(out, "model", step->model);
    emit_optional(out, "reason", step_reason_name(step->reason));
    emit_optional(out, "detail", step->detail);
    if (step->hedge)
        emit_bool(out, "hedge", true);
    if (step->kind == STEP_WAIT || step->kind == STEP_REPAIR)
        emit_int(out, "latency_ms", step->ended_ms - step->started_ms);
}

static void describe_step(struct buffer *out, const struct ledger *ledger, const struct step *step)
{
    emit_open(out, NULL, '{');
    emit_text(out, "kind", step_kind_name(step->kind));
    emit_int(out, "at_ms", step->started_ms - ledger->started_ms);
    if (step->kind == STEP_WAIT || step->kind == STEP_SKIP || step->kind == STEP_EARLIER ||
        step->kind == STEP_REPAIR)
        describe_note(out, step);
    else
        describe_attempt(out, step);
    if (step->kind == STEP_ATTEMPT)
        emit_bool(out, "delivered", step->delivered);
    if (step_spends_tokens(step)) {
        struct spending spending = {0};
        spend(&spending, step);
        describe_spending(out, "tokens", "cost", &spending);
    }
    emit_close(out, '}');
}

void describe_steps(struct buffer *out, const struct ledger *ledger)
{
    emit_open(out, "attempts", '[');
    for (size_t i = 0; i < ledger->step_count; i++)
        if (ledger->steps[i].kind == STEP_ATTEMPT)
            describe_step(out, ledger, &ledger->steps[i]);
    emit_close(out, ']');
    emit_open(out, "timeline", '[');
    for (size_t i = 0; i < ledger->step_count; i++)
        describe_step(out, ledger, &ledger->steps[i]);
    emit_close(out, ']');
}

void describe_session_use(struct buffer *out, const struct session_use *use)
{
    emit_int(out, "calls", use->calls);
    emit_int(out, "tokens", use->tokens);
    emit_int(out, "retries", use->retries);
    emit_key(out, "cost");
    buffer_printf(out, "%.9g", use->cost);
    emit_bool(out, "degraded", use->degraded);
}
