/* why.c: `breakwater why`, one call's timeline in plain words. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/url.h"
#include "cli/admin_client.h"
#include "cli/step_words.h"
#include "cli/terminal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool has(const json_t *object, const char *name)
{
    return json_object_get(object, name) != NULL;
}

static struct duration_text member_duration(const json_t *object, const char *name)
{
    return brief_duration(member_int(object, name));
}

/* format has one %s, and nothing is said when the member is missing. */
#define SAY_MEMBER(out, format, object, name) \
    (has(object, name) ? say(out, format, member_text(object, name)) : (void)0)

static void say_heading(struct buffer *out, const json_t *call)
{
    say(out, "Call %s, ended %s", member_text(call, "request_id"), member_text(call, "time"));
    say(out, "%s", member_is_true(call, "drill") ? ": a drill's test call" : "");
    say_end(out);
    say(out, "%s", has(call, "method") ? member_text(call, "method") : "A request");
    SAY_MEMBER(out, " on route %s", call, "route");
    SAY_MEMBER(out, ", tool %s", call, "tool");
    SAY_MEMBER(out, ", model %s", call, has(call, "requested_model") ? "requested_model" : "model");
    say(out, "%s", member_is_true(call, "stream") ? ", streamed" : "");
    SAY_MEMBER(out, ", tenant %s", call, "tenant");
    SAY_MEMBER(out, ", session %s", call, "session");
    SAY_MEMBER(out, ", step %s", call, "step");
    SAY_MEMBER(out, ", key %s", call, "idempotency_key");
    say_end(out);
}

static bool is_degraded(const json_t *call, const char *kind)
{
    const json_t *kinds = json_object_get(call, "degraded");
    for (size_t i = 0; i < json_array_size(kinds); i++)
        if (bytes_is(bytes_of(json_string_value(json_array_get(kinds, i))), kind))
            return true;
    return false;
}

static void say_stored_answer(struct buffer *out, const json_t *call, const char *which)
{
    say(out, "the client got the %s answer (%" PRId64 ")", which, member_int(call, "status"));
    SAY_MEMBER(out, " from %s", call, "source");
    say(out, ", %s old", member_duration(call, "age_ms").text);
}

static void say_ending(struct buffer *out, const json_t *call)
{
    struct duration_text took = member_duration(call, "latency_ms");
    const char *upstream = member_text(call, "upstream");
    int64_t status = member_int(call, "status");
    const json_t *attempts = json_object_get(call, "attempts");
    const json_t *answer = json_array_get(attempts, json_array_size(attempts) - 1);
    bool rescued = member_is(call, "outcome", "rescued");
    bool whole = !member_is(call, "outcome", "cancelled") && !has(call, "error");
    if (whole && member_is_true(call, "replayed")) {
        say(out, "Replayed in %s: nothing was run again, and ", took.text);
        say_stored_answer(out, call, "stored");
    } else if (rescued && is_degraded(call, "stale")) {
        say(out, "Rescued in %s: no target could answer, so ", took.text);
        say_stored_answer(out, call, "last good");
    } else if (rescued && is_degraded(call, "verified"))
        say(out,
            "Rescued in %s: the answer was lost, but the request had taken effect, so the client "
            "got what the verification found",
            took.text);
    else if (member_is(call, "outcome", "ok"))
        say(out, "OK in %s: %s answered %" PRId64, took.text, upstream[0] ? upstream : "Breakwater",
            status);
    else if (rescued && member_is_true(answer, "hedge"))
        say(out, "Rescued in %s: a hedge to %s answered %" PRId64, took.text, upstream, status);
    else if (rescued)
        say(out, "Rescued in %s: %s%s answered %" PRId64 " on attempt %" PRId64, took.text,
            member_is_true(answer, "fallback") ? "the fallback " : "", upstream, status,
            member_int(answer, "attempt"));
    else if (member_is(call, "outcome", "cancelled"))
        say(out, "Cancelled after %s", took.text);
    else if (member_is(call, "error", "STREAM_INTERRUPTED"))
        say(out, "Failed after %s: the stream broke off, and ended with STREAM_INTERRUPTED",
            took.text);
    else if (status < 400 && has(call, "tool") && has(call, "error") &&
             !member_is_true(call, "stream"))
        say(out, "%s after %s: the client got %s in an answer with status %" PRId64,
            member_is(call, "outcome", "rejected") ? "Rejected" : "Failed", took.text,
            member_text(call, "error"), status);
    else if (status < 400 && member_is(call, "outcome", "failed"))
        say(out,
            "Failed after %s: the client had been sent %" PRId64 ", and its answer ended with %s",
            took.text, status,
            has(call, "error") ? member_text(call, "error") : "the upstream's failure");
    else
        say(out, "%s after %s: the client got %" PRId64 " %s",
            member_is(call, "outcome", "rejected") ? "Rejected" : "Failed", took.text, status,
            has(call, "error") ? member_text(call, "error") : "from the upstream");
    say(out, ".");
    say_end(out);
}

static void say_changes(struct buffer *out, const json_t *call)
{
    static const char *const changes[][2] = {
        {"compressed", "the model saw a shortened prompt"},
        {"repaired", "the model's first answer broke the request's schemas"},
        {"resumed", "the stream was cut, and another attempt continued it"},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        if (!is_degraded(call, changes[i][0]))
            continue;
        say(out, "Degraded: %s.", changes[i][1]);
        say_end(out);
    }
}

static void say_attempt(struct buffer *out, const json_t *step)
{
    say_result(out, step);
    if (has(step, "key"))
        say(out, "; key %" PRId64, member_int(step, "key"));
    if (has(step, "first_token_ms"))
        say(out, "; first token after %s", member_duration(step, "first_token_ms").text);
    if (has(step, "retry_after_ms"))
        say(out, "; asked for a wait of %s", member_duration(step, "retry_after_ms").text);
    say(out, "%s", member_is_true(step, "translated") ? "; translated" : "");
    if (!member_is(step, "breaker", "closed"))
        say(out, "; breaker %s", member_is(step, "breaker", "open") ? "open" : "half-open");
}

static void add_step(struct grid *grid, const json_t *step)
{
    grid_cell(grid, "%s", member_duration(step, "at_ms").text);
    grid_cell(grid, "%s", has(step, "latency_ms") ? member_duration(step, "latency_ms").text : "");
    if (has(step, "attempt"))
        grid_cell(grid, "attempt %" PRId64 "%s", member_int(step, "attempt"),
                  member_is_true(step, "hedge") ? " (hedge)" : "");
    else if (member_is_true(step, "hedge"))
        grid_cell(grid, "no hedge");
    else
        grid_cell(grid, "%s", member_text(step, "kind"));

    struct buffer text = {0};
    say(&text, "%s", member_text(step, "upstream"));
    SAY_MEMBER(&text, " (%s)", step, "model");
    grid_cell(grid, "%s", buffer_text(&text));
    text.len = 0;
    if (member_is(step, "kind", "verify"))
        say_verified(&text, step);
    else if (has(step, "class"))
        say_attempt(&text, step);
    else
        say_reason(&text, step);
    grid_cell(grid, "%s", buffer_text(&text));
    buffer_free(&text);
}

static void say_timeline(struct buffer *out, const json_t *timeline)
{
    struct grid grid = {.layout = "rrlll"};
    grid_cells(&grid, "AT\tTOOK\tSTEP\tTARGET\tWHAT HAPPENED");
    /* By their starts, which only a hedge makes differ from the order of their ends. */
    size_t count = json_array_size(timeline);
    const json_t **steps = alloc_zeroed(count, sizeof(const json_t *));
    for (size_t i = 0; i < count; i++) {
        const json_t *step = json_array_get(timeline, i);
        size_t place = i;
        for (; place > 0 && member_is_true(steps[place - 1], "hedge") &&
               member_int(steps[place - 1], "at_ms") > member_int(step, "at_ms");
             place--)
            steps[place] = steps[place - 1];
        steps[place] = step;
    }
    for (size_t i = 0; i < count; i++)
        add_step(&grid, steps[i]);
    free(steps);
    grid_finish(&grid, out);
}

enum share {
    SHARE_ANSWER,
    SHARE_FAILED,
    SHARE_CANCELLED,
    SHARE_WAIT,
    SHARE_PROBE,
    SHARE_VERIFY,
    SHARE_REPAIR,
    SHARE_OTHER
};

static enum share share_of(const json_t *step)
{
    if (member_is(step, "kind", "probe"))
        return SHARE_PROBE;
    if (member_is(step, "kind", "verify"))
        return SHARE_VERIFY;
    if (member_is(step, "kind", "repair"))
        return SHARE_REPAIR;
    if (!member_is(step, "kind", "attempt"))
        return SHARE_WAIT;
    if (member_is(step, "class", "cancelled"))
        return SHARE_CANCELLED;
    /* An attempt that succeeded has words only if its answer was then rejected. */
    bool answered = member_is(step, "class", "ok") && !member_text(step, "detail")[0];
    return answered ? SHARE_ANSWER : SHARE_FAILED;
}

/* The largest share comes first. */
static void say_time_spent(struct buffer *out, const json_t *call, const json_t *timeline)
{
    static const char *const names[] = {
        [SHARE_ANSWER] = "on the answer",
        [SHARE_FAILED] = "on failed attempts",
        [SHARE_CANCELLED] = "on an attempt that was cancelled",
        [SHARE_WAIT] = "waiting",
        [SHARE_PROBE] = "on probes",
        [SHARE_VERIFY] = "verifying",
        [SHARE_REPAIR] = "on repairs",
        [SHARE_OTHER] = "outside attempts and waits",
    };
    int64_t total_ms = member_int(call, "latency_ms");
    int64_t shares_ms[COUNT_OF(names)] = {[SHARE_OTHER] = total_ms};
    /* Steps are listed as they ended. Time in which two ran goes to the one that outlasted. */
    int64_t counted_from_ms = INT64_MAX;
    for (size_t i = json_array_size(timeline); i-- > 0;) {
        const json_t *step = json_array_get(timeline, i);
        int64_t at_ms = member_int(step, "at_ms");
        int64_t own_ms = earlier(at_ms + member_int(step, "latency_ms"), counted_from_ms) - at_ms;
        if (own_ms <= 0)
            continue;
        shares_ms[share_of(step)] += own_ms;
        shares_ms[SHARE_OTHER] -= own_ms;
        counted_from_ms = at_ms;
    }
    /* Readings are whole milliseconds, so a small remainder is only rounding. */
    if (shares_ms[SHARE_OTHER] * 100 < total_ms)
        shares_ms[SHARE_OTHER] = 0;
    for (const char *lead = "Time:   ";; lead = ", ") {
        size_t largest = 0;
        for (size_t i = 1; i < COUNT_OF(names); i++)
            largest = shares_ms[i] > shares_ms[largest] ? i : largest;
        if (shares_ms[largest] <= 0)
            break;
        say(out, "%s%s %s", lead, brief_duration(shares_ms[largest]).text, names[largest]);
        shares_ms[largest] = 0;
    }
    buffer_append_text(out, total_ms > 0 ? ".\n" : "Time:   under 1ms.\n");
}

static void say_tokens(struct buffer *out, const char *label, const json_t *tokens,
                       const json_t *cost)
{
    if (!tokens)
        return;
    say(out, "%s %" PRId64 " input, ", label, member_int(tokens, "input"));
    if (member_int(tokens, "cached_input") > 0)
        say(out, "%" PRId64 " cached input, ", member_int(tokens, "cached_input"));
    say(out, "%" PRId64 " output%s", member_int(tokens, "output"),
        member_is_true(tokens, "estimated") ? " (estimated)" : "");
    if (cost)
        say(out, "; cost %.6f", json_number_value(cost));
    say(out, ".");
    say_end(out);
}

static void say_call(struct buffer *out, const json_t *call)
{
    const json_t *timeline = json_object_get(call, "timeline");
    say_heading(out, call);
    say_end(out);
    say_ending(out, call);
    say_changes(out, call);
    if (has(call, "conclusion")) {
        const char *conclusion = member_text(call, "conclusion");
        say(out, "Reason: %s%s", conclusion, bytes_ends_with(bytes_of(conclusion), ".") ? "" : ".");
        say_end(out);
    }
    if (has(call, "escalation")) {
        say(out, "Escalation: %s; see `breakwater escalations`.", member_text(call, "escalation"));
        say_end(out);
    }
    if (json_array_size(timeline) == 0)
        return;
    say_end(out);
    say_timeline(out, timeline);
    say_end(out);
    say_time_spent(out, call, timeline);
    say_tokens(out, "Tokens:", json_object_get(call, "tokens"), json_object_get(call, "cost"));
    say_tokens(out, "Wasted:", json_object_get(call, "wasted_tokens"),
               json_object_get(call, "wasted_cost"));
}

int command_why(const struct options *options)
{
    /* An id cut out of `curl -i` ends with a carriage return. */
    struct bytes id = bytes_trim(bytes_of(options->argument));
    if (id.len == 0) {
        fputs("breakwater: why needs a call's id, from the Breakwater-Request-Id header or "
              "the log.\n",
              stderr);
        return EXIT_USAGE;
    }
    struct buffer path = {0};
    buffer_append_text(&path, "/requests/");
    url_encode(&path, id, "");
    json_t *call = NULL;
    int exit_status = admin_get(options, buffer_text(&path), "timeline", &call);
    buffer_free(&path);
    if (exit_status != EXIT_FINE)
        return exit_status;
    struct buffer text = {0};
    say_call(&text, call);
    return admin_print(options, call, &text);
}
