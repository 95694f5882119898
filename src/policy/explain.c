#include "policy/explain.h"

#include "base/alloc.h"
#include "base/duration.h"

/* For a model to read: what has happened, and what to do about it. */
static void append_tool_opening(const struct ledger *ledger, enum error_code code,
                                struct buffer *out)
{
    bool has_run = code == ERROR_SCHEMA_MISMATCH && ledger->repeat != REPEAT_SAFE;
    buffer_append_text(out, "The tool ");
    if (ledger->operation)
        buffer_printf(out, "`%s` ", ledger->operation);
    if (has_run)
        buffer_append_text(out, "has run, but its answer is not what it should be. Do not repeat "
                                "the call.");
    else if (code == ERROR_SCHEMA_MISMATCH)
        buffer_append_text(out, "gave an answer that cannot be used. Go on without it.");
    else
        buffer_append_text(out, "is unavailable, and the call had no effect. Go on without it, or "
                                "try again later.");
}

static void append_opening(const struct ledger *ledger, enum error_code code, struct buffer *out)
{
    static const char *const openings[] = {
        [ERROR_UPSTREAM_UNAVAILABLE] = "No upstream could answer.",
        [ERROR_RATE_LIMITED] = "Every upstream is rate limited for longer than this call can wait.",
        [ERROR_OVERLOADED] = "Breakwater has no room for this call now.",
        [ERROR_TIMEOUT] = "No upstream answered in time.",
        [ERROR_STREAM_INTERRUPTED] = "The stream was interrupted, and the answer is incomplete.",
        [ERROR_OUTCOME_UNKNOWN] = "The request was sent, and it is not known whether it took "
                                  "effect. Check before sending it again.",
        [ERROR_STORE_UNAVAILABLE] = "The call had no effect, and its record could not be kept up.",
        [ERROR_UNTRANSLATABLE] = "No upstream on this route can take this request.",
    };
    if (code == ERROR_TOOL_UNAVAILABLE || code == ERROR_SCHEMA_MISMATCH)
        append_tool_opening(ledger, code, out);
    buffer_append_text(out, code < COUNT_OF(openings) ? openings[code] : NULL);
    if (code == ERROR_TIMEOUT && ledger->step_count > 0 &&
        ledger->steps[ledger->step_count - 1].ended_ms >= ledger->deadline_ms)
        buffer_printf(out, " The deadline was %s.",
                      duration_text(ledger->deadline_ms - ledger->started_ms).text);
}

static bool tells_of(const struct step *step, size_t target)
{
    return step->target == target && step->detail[0] && step->kind != STEP_WAIT &&
           step->kind != STEP_PROBE && !step->outrun && !(step->kind == STEP_SKIP && step->hedge);
}

static void append_times(int times, struct buffer *out)
{
    static const char *const words[] = {"", "", " twice", " three times", " four times"};
    if (times < (int)COUNT_OF(words))
        buffer_append_text(out, words[times]);
    else
        buffer_printf(out, " %d times", times);
}

/* One sentence on all that happened at one target, with repeats counted. */
static void append_target(const struct ledger *ledger, size_t target, struct buffer *out)
{
    const struct step *told = NULL;
    const char *message = NULL;
    int times = 0;
    for (size_t i = 0; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (!tells_of(step, target))
            continue;
        if (step->kind == STEP_ATTEMPT)
            message = class_rule(step->verdict.class)->health == HEALTH_FAILURE && !step->streamed
                          ? NULL
                          : step->message;
        if (told && told->kind == step->kind && strcmp(told->detail, step->detail) == 0) {
            times += step->kind != STEP_SKIP;
            continue;
        }
        append_times(times, out);
        if (step->verified == VERIFIED_ABSENT)
            buffer_append_text(out, ", then a verification found that it had not happened");
        else if (step->kind == STEP_VERIFY)
            buffer_printf(out, ", then a verification could not tell (%s)", step->detail);
        else if (told)
            buffer_printf(out, ", then %s", step->detail);
        else
            buffer_printf(out, " %s: %s", step->upstream, step->detail);
        if (step->verdict.class == CLASS_AUTH)
            buffer_append_text(out, " (the key configured for it was refused)");
        told = step;
        times = 1;
    }
    append_times(times, out);
    /* SDKs show only the message, and for a verdict or a broken stream the words are the cause. */
    if (message)
        buffer_printf(out, " (\"%s\")", message);
    if (told)
        buffer_append_char(out, '.');
}

void explain_failure(const struct ledger *ledger, enum error_code code, struct buffer *out)
{
    append_opening(ledger, code, out);
    for (size_t target = 0; target < MAX_TARGETS; target++)
        append_target(ledger, target, out);
}

void explain_for_operator(const struct ledger *ledger, enum error_code code, struct buffer *out)
{
    struct ledger *ours = ledger_copy(ledger);
    buffer_printf(out, "%s on route %s %s.", ours->operation ? ours->operation : ours->method,
                  ours->route,
                  code == ERROR_OUTCOME_UNKNOWN ? "was sent, and may or may not have taken effect"
                                                : "failed");
    for (size_t target = 0; target < MAX_TARGETS; target++)
        append_target(ours, target, out);
    ledger_free(ours);
}
