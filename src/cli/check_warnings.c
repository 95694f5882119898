#include "cli/check_warnings.h"

#include "call/test_call.h"
#include "cli/terminal.h"
#include "config/operations.h"
#include "config/presets.h"
#include "policy/contract.h"
#include "policy/worst_case.h"

struct limit {
    const char *name;
    int64_t ms;
};

static void begin(const struct route *route, size_t target, struct buffer *out)
{
    say(out, "warning: route %s, target %zu (%s): ", route->name, target + 1,
        route->targets[target].upstream->name);
}

static void warn_unless_fits(const struct route *route, size_t target, struct limit inner,
                             struct limit outer, struct buffer *out)
{
    if (inner.ms <= outer.ms)
        return;
    begin(route, target, out);
    say(out, "%s (%s) cannot fit in %s (%s); lower the first or raise the second", inner.name,
        duration_text(inner.ms).text, outer.name, duration_text(outer.ms).text);
    say_end(out);
}

static void warn_of_nesting(const struct route *route, size_t index, struct buffer *out)
{
    const struct target *target = &route->targets[index];
    const struct timeout_policy *timeouts = &target->policy.timeouts;
    const struct retry_policy *retry = &target->policy.retry;
    struct limit deadline = {"the deadline", route->deadline_ms};
    struct limit connect = {"timeouts.connect", timeouts->connect_ms};
    struct limit first_token = {"timeouts.first_token", timeouts->first_token_ms};
    struct limit idle = {"timeouts.idle", timeouts->idle_ms};
    struct limit response = {"timeouts.response",
                             response_timeout_ms(target, index + 1 < route->target_count)};
    struct limit base_delay = {"retry.base_delay", retry->base_delay_ms};
    struct limit max_delay = {"retry.max_delay", retry->max_delay_ms};

    warn_unless_fits(route, index, connect, response, out);
    warn_unless_fits(route, index, response, deadline, out);
    if (!route->is_tool) {
        warn_unless_fits(route, index, connect, first_token, out);
        warn_unless_fits(route, index, first_token, deadline, out);
        warn_unless_fits(route, index, idle, deadline, out);
    }
    if (retry->attempts > 1)
        warn_unless_fits(route, index, base_delay, max_delay, out);
}

/* Timeouts that each fit in the deadline can still use it up together. */
static void warn_of_unreached(const struct route *route, bool streamed, struct buffer *out)
{
    struct worst_case worst = worst_case_of(route, streamed);
    size_t index = 0;
    while (index < route->target_count && worst.reached_ms[index] >= 0)
        index++;
    if (index == route->target_count)
        return;
    begin(route, index, out);
    say(out, "the deadline (%s) passes before it is tried, if those above it hang; lower their %s",
        duration_text(route->deadline_ms).text,
        streamed ? "timeouts.first_token" : "timeouts.response");
    say_end(out);
}

/* A contract's limits are often there for safety, and a route's policy comes after them. */
static void warn_of_overruled(const struct route *route, size_t index, struct buffer *out)
{
    const struct target *target = &route->targets[index];
    for (size_t i = 0; i < target->upstream->operation_count; i++) {
        const struct operation *operation = &target->upstream->operations[i];
        int64_t attempts = target->variants[i].policy.retry.attempts;
        if (operation->attempts == 0 || attempts <= operation->attempts)
            continue;
        begin(route, index, out);
        say(out,
            "its retry.attempts (%d) overrules that of operation %zu (%d); set it on the upstream "
            "instead",
            (int)attempts, i + 1, (int)operation->attempts);
        say_end(out);
    }
}

/* The preset whose own servers these are, or NULL. One on this machine may be anything. */
static const struct preset *provider_of(const struct upstream *upstream)
{
    return bytes_starts_with(bytes_of(upstream->origin), "https:") ? preset_at(upstream->origin)
                                                                   : NULL;
}

/* These mistakes show only in an outage. */
static void warn_of_useless_fallback(const struct route *route, size_t index, struct buffer *out)
{
    const struct target *first = route->targets;
    const struct target *target = &route->targets[index];
    const struct preset *own = provider_of(target->upstream);
    const struct preset *firsts = provider_of(first->upstream);
    if (index == 0 || !own)
        return;
    if (!target->upstream->has_credentials && !target_takes_client_key(route, target)) {
        begin(route, index, out);
        say(out, "it has no key, and a fallback does not get the client's; give its upstream one");
        say_end(out);
    }
    if (firsts && api_family_of(firsts->api) != api_family_of(own->api) && !first->model &&
        !target->model && !route->is_tool) {
        begin(route, index, out);
        say(out, "it would be asked for a model of %s; write {upstream: %s, model: MODEL}",
            first->upstream->name, target->upstream->name);
        say_end(out);
    }
}

void check_warn(const struct route *route, struct buffer *out)
{
    for (size_t i = 0; i < route->target_count; i++) {
        warn_of_nesting(route, i, out);
        warn_of_overruled(route, i, out);
        warn_of_useless_fallback(route, i, out);
    }
    warn_of_unreached(route, false, out);
    if (!route->is_tool)
        warn_of_unreached(route, true, out);
}

/* NULL, or words on a setting that will not do what it seems to. */
static const char *doubt_about(const struct operation *operation)
{
    bool is_safe = operation_is_surely_safe(operation);
    bool unstated = operation->repeat == STATED_NOTHING;
    if (operation->stale_ms > 0 && !is_safe)
        return unstated && !operation->method
                   ? "stale applies only to those of its calls that are safe to repeat; if all "
                     "only read, say repeat: safe"
                   : "stale never applies to a side effect; if it only reads, say repeat: safe";
    if (is_safe && (operation->verify.get || operation->verify.tool))
        return "verify is never asked, since it is safe to send again; remove verify, or say "
               "repeat: never";
    if (unstated && !bytes_is_caseless(bytes_of(operation->idempotency_header), "Idempotency-Key"))
        return "idempotency_header does not by itself allow a retry; add repeat: keyed if the "
               "upstream deduplicates on it";
    if (operation_verifies_by_key(operation) && operation->repeat != STATED_KEYED &&
        !operation->dedupe)
        return "it can be verified only when the client sends a key; add dedupe, or use a field "
               "such as {body.ref}";
    return NULL;
}

void check_warn_of_contracts(const struct upstream *upstream, struct buffer *out)
{
    const struct operation *operations = upstream->operations;
    for (size_t i = 0; i < upstream->operation_count; i++) {
        const struct operation *operation = &operations[i];
        size_t first = 0;
        while (first < i && !operation_hides(&operations[first], operation))
            first++;
        const char *doubt = doubt_about(operation);
        if (first == i && !doubt)
            continue;
        say(out, "warning: upstream %s, operation %zu (%s): ", upstream->name, i + 1,
            operation->name ? operation->name : operation->tool);
        if (first < i)
            say(out,
                "it never applies, because operation %zu matches first; put the narrower one above",
                first + 1);
        else
            say(out, "%s", doubt);
        say_end(out);
    }
}
