#include "policy/ledger.h"

#include "base/alloc.h"
#include "base/utf8.h"

#include <stdio.h>
#include <stdlib.h>

enum { LABEL_MAX = 128 };

const char *step_kind_name(enum step_kind kind)
{
    static const char *const names[] = {
        [STEP_ATTEMPT] = "attempt", [STEP_PROBE] = "probe",   [STEP_WAIT] = "wait",
        [STEP_SKIP] = "skip",       [STEP_VERIFY] = "verify", [STEP_EARLIER] = "earlier",
        [STEP_REPAIR] = "repair",
    };
    return names[kind];
}

const char *step_reason_name(enum step_reason reason)
{
    static const char *const names[] = {
        [REASON_NONE] = "",
        [REASON_BACKOFF] = "backoff",
        [REASON_HOLD] = "hold",
        [REASON_BREAKER_OPEN] = "breaker_open",
        [REASON_BENCHED] = "benched",
        [REASON_RETRY_BUDGET] = "retry_budget",
        [REASON_DEADLINE] = "deadline",
        [REASON_UNABLE] = "unable",
        [REASON_SETTLE] = "settle",
        [REASON_DUPLICATE] = "duplicate",
        [REASON_BULKHEAD] = "bulkhead",
        [REASON_THROTTLE] = "throttle",
        [REASON_ALLOWANCE] = "allowance",
        [REASON_DISABLED] = "disabled",
        [REASON_STORE] = "store",
        [REASON_OUTRUN] = "outrun",
    };
    return names[reason];
}

const char *verified_name(enum verified verified)
{
    static const char *const names[] = {
        [VERIFIED_NOTHING] = "",
        [VERIFIED_FOUND] = "found",
        [VERIFIED_ABSENT] = "absent",
        [VERIFIED_CANNOT_TELL] = "cannot_tell",
    };
    return names[verified];
}

void degradation_write(unsigned degraded, const char *separator, struct buffer *out)
{
    static const char *const names[] = {"fallback",   "stale",    "verified",
                                        "compressed", "repaired", "resumed"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!(degraded & 1U << i))
            continue;
        buffer_append_text(out, names[i]);
        buffer_append_text(out, degraded >> i > 1 ? separator : "");
    }
}

const char *breaker_state_name(enum breaker_state state)
{
    static const char *const names[] = {
        [BREAKER_CLOSED] = "closed",
        [BREAKER_HALF_OPEN] = "half_open",
        [BREAKER_OPEN] = "open",
    };
    return names[state];
}

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[] = {
        [OUTCOME_OK] = "ok",
        [OUTCOME_RESCUED] = "rescued",
        [OUTCOME_REJECTED] = "rejected",
        [OUTCOME_FAILED] = "failed",
        [OUTCOME_CANCELLED] = "cancelled",
    };
    return names[outcome];
}

static const struct {
    const char *name;
    int status;
} error_codes[] = {
    [ERROR_NONE] = {"", 0},
    [ERROR_UPSTREAM_UNAVAILABLE] = {"UPSTREAM_UNAVAILABLE", 503},
    [ERROR_TOOL_UNAVAILABLE] = {"TOOL_UNAVAILABLE", 503},
    [ERROR_RATE_LIMITED] = {"RATE_LIMITED", 429},
    [ERROR_OVERLOADED] = {"OVERLOADED", 503},
    [ERROR_TIMEOUT] = {"TIMEOUT", 504},
    [ERROR_STREAM_INTERRUPTED] = {"STREAM_INTERRUPTED", 502},
    [ERROR_OUTCOME_UNKNOWN] = {"OUTCOME_UNKNOWN", 424},
    [ERROR_UNTRANSLATABLE] = {"UNTRANSLATABLE", 400},
    [ERROR_BAD_REQUEST] = {"BAD_REQUEST", 400},
    [ERROR_UNAUTHORIZED] = {"UNAUTHORIZED", 401},
    [ERROR_FORBIDDEN] = {"FORBIDDEN", 403},
    [ERROR_NO_ROUTE] = {"NO_ROUTE", 404},
    [ERROR_TOO_LARGE] = {"TOO_LARGE", 413},
    [ERROR_STORE_UNAVAILABLE] = {"STORE_UNAVAILABLE", 503},
    [ERROR_IDEMPOTENCY_MISMATCH] = {"IDEMPOTENCY_MISMATCH", 422},
    [ERROR_ALREADY_EXECUTED] = {"ALREADY_EXECUTED", 410},
    [ERROR_INVALID_ARGUMENTS] = {"INVALID_ARGUMENTS", 422},
    [ERROR_SCHEMA_MISMATCH] = {"SCHEMA_MISMATCH", 502},
    [ERROR_BUDGET_EXHAUSTED] = {"BUDGET_EXHAUSTED", 429},
    [ERROR_INVALID_MODEL_OUTPUT] = {"INVALID_MODEL_OUTPUT", 502},
};

const char *error_code_name(enum error_code code)
{
    return error_codes[code].name;
}

int error_code_status(enum error_code code)
{
    return error_codes[code].status;
}

struct ledger *ledger_new(void)
{
    return alloc_zeroed(1, sizeof(struct ledger));
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (size_t i = 0; i < ledger->step_count; i++)
        free(ledger->steps[i].message);
    free(ledger->steps);
    free(ledger->session);
    free(ledger->step_label);
    free(ledger->idempotency_key);
    free(ledger->operation);
    free(ledger);
}

char *ledger_label(struct bytes text)
{
    return text.len > 0 ? bytes_copy(utf8_take(text, LABEL_MAX)) : NULL;
}

static char *copy_optional(const char *text)
{
    return text ? bytes_copy(bytes_of(text)) : NULL;
}

struct ledger *ledger_copy(const struct ledger *ledger)
{
    struct ledger *copy = ledger_new();
    *copy = *ledger;
    copy->session = copy_optional(ledger->session);
    copy->step_label = copy_optional(ledger->step_label);
    copy->idempotency_key = copy_optional(ledger->idempotency_key);
    copy->operation = copy_optional(ledger->operation);
    copy->steps = ledger->step_count ? alloc_zeroed(ledger->step_count, sizeof *copy->steps) : NULL;
    for (size_t i = 0; i < ledger->step_count; i++) {
        copy->steps[i] = ledger->steps[i];
        copy->steps[i].message = NULL;
    }
    return copy;
}

static bool is_note(const struct step *step)
{
    return step->kind == STEP_WAIT || step->kind == STEP_SKIP;
}

/* Among the waits and skips that end the round so far; NULL when there is none. */
static struct step *note_like(const struct ledger *ledger, const struct step *note)
{
    for (size_t i = ledger->step_count; i-- > ledger->round_start && is_note(&ledger->steps[i]);) {
        struct step *other = &ledger->steps[i];
        if (other->kind == note->kind && other->reason == note->reason &&
            other->target == note->target && other->hedge == note->hedge)
            return other;
    }
    return NULL;
}

/* Decisions add up waits, so no time may be lost. The sum goes last, where the new note would. */
static struct step *add_up(struct ledger *ledger, struct step *like, const struct step *note)
{
    enum { COUNT_ROOM = 32 };
    struct step sum = *note;
    sum.repeats = like->repeats + 1;
    sum.started_ms -= like->ended_ms - like->started_ms;
    struct bytes words = bytes_of(note->detail[0] ? note->detail : step_reason_name(note->reason));
    words = utf8_take(words, DETAIL_SIZE - COUNT_ROOM);
    snprintf(sum.detail, sizeof sum.detail, "%.*s (%d times in all)", (int)words.len, words.data,
             sum.repeats + 1);
    struct step *last = &ledger->steps[ledger->step_count - 1];
    free(like->message);
    memmove(like, like + 1, (size_t)(last - like) * sizeof *like);
    *last = sum;
    return last;
}

struct step *ledger_add(struct ledger *ledger, const struct step *step)
{
    bool is_full = ledger->step_count - (size_t)ledger->attempts >= LEDGER_MAX_NOTES;
    struct step *like = is_full ? note_like(ledger, step) : NULL;
    if (like)
        return add_up(ledger, like, step);
    ledger->steps = alloc_resize(ledger->steps, ledger->step_count + 1, sizeof *step);
    struct step *added = &ledger->steps[ledger->step_count++];
    *added = *step;
    if (step->kind == STEP_ATTEMPT)
        added->number = ++ledger->attempts;
    if (step_may_have_had_effect(step))
        ledger->effect = EFFECT_UNKNOWN;
    else if (step->verified == VERIFIED_ABSENT)
        ledger->effect = EFFECT_NONE;
    return added;
}

const struct step *ledger_last_attempt(const struct ledger *ledger)
{
    for (size_t i = ledger->step_count; i-- > 0;)
        if (ledger->steps[i].kind == STEP_ATTEMPT)
            return &ledger->steps[i];
    return NULL;
}

bool ledger_needed_another_attempt(const struct ledger *ledger)
{
    const struct step *last = ledger_last_attempt(ledger);
    for (const struct step *step = ledger->steps; last && step < last; step++)
        if (step->kind == STEP_ATTEMPT && !step->hedge)
            return true;
    return false;
}

const struct step *ledger_first_failure(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (step->kind == STEP_ATTEMPT && step->verdict.class != CLASS_OK && !step->outrun)
            return step;
    }
    return NULL;
}
