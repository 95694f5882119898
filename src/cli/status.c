/* status.c: `breakwater status`, the admin port's /status as tables and advice. */
#include "base/alloc.h"
#include "cli/admin_client.h"
#include "cli/step_words.h"
#include "cli/terminal.h"
#include "policy/timeout_advice.h"

#include <inttypes.h>

/* What is gathered from the upstreams, to be printed one section after another. */
struct sections {
    struct grid upstreams;
    struct buffer faults;
    struct buffer trouble;
    struct buffer failures;
    struct grid latency;
    struct buffer advice;
    bool wants_samples;
};

struct place {
    const char *upstream;
    const char *model; /* may be empty */
};

static void say_place(struct buffer *out, struct place place)
{
    say(out, "  %s", place.upstream);
    if (place.model[0])
        say(out, " (%s)", place.model);
    say(out, ": ");
}

static void note_breaker(struct buffer *out, struct place place, const json_t *breaker)
{
    if (member_is(breaker, "state", "closed"))
        return;
    say_place(out, place);
    int64_t retry_in_ms = member_int(breaker, "retry_in_ms");
    if (member_is(breaker, "state", "half_open"))
        say(out, "breaker half-open; trial calls go through one at a time.");
    else if (retry_in_ms > 0)
        say(out, "breaker open; next trial in %s.", brief_duration(retry_in_ms).text);
    else
        say(out, "breaker open; the next call is a trial.");
    say_end(out);
}

static void note_hold(struct buffer *out, const char *upstream, const json_t *hold)
{
    const char *key =
        member_is(hold, "key", "configured") ? "the configured key" : "a client's key";
    say_place(out, (struct place){upstream, member_text(hold, "model")});
    say(out, "%s is %s for another %s (%s).", key,
        member_is(hold, "kind", "bench") ? "benched" : "on hold",
        brief_duration(member_int(hold, "remaining_ms")).text,
        class_words(member_text(hold, "class")));
    say_end(out);
}

static void note_waiting(struct buffer *out, const char *name, const json_t *upstream)
{
    int64_t queued = member_int(upstream, "queued");
    int64_t paced = member_int(upstream, "paced");
    if (queued + paced == 0)
        return;
    say_place(out, (struct place){name, ""});
    say(out, "%" PRId64 " queued for a slot, %" PRId64 " paced by a rate limit.", queued, paced);
    say_end(out);
}

static void note_fault(struct buffer *out, const char *upstream, const json_t *fault)
{
    if (!fault)
        return;
    say_place(out, (struct place){upstream, ""});
    if (json_object_get(fault, "delay_ms"))
        say(out, "a delay of %s, ", brief_duration(member_int(fault, "delay_ms")).text);
    if (json_object_get(fault, "status"))
        say(out, "status %" PRId64 ", ", member_int(fault, "status"));
    if (json_object_get(fault, "cut_after"))
        say(out, "a cut after %" PRId64 " bytes, ", member_int(fault, "cut_after"));
    say(out, "%s", member_is_true(fault, "hang") ? "a hang, " : "");
    say(out, "%s", member_is_true(fault, "reset") ? "a reset, " : "");
    say(out, "for %s of attempts, for another %s; DELETE /upstreams/%s/fault ends it.",
        member_text(fault, "rate"), brief_duration(member_int(fault, "remaining_ms")).text,
        upstream);
    say_end(out);
}

static void note_failure(struct buffer *out, const char *upstream, const json_t *failure)
{
    if (!failure)
        return;
    say_place(out, (struct place){upstream, member_text(failure, "model")});
    say_result(out, failure);
    say(out, ", %s ago, in call %s.", brief_duration(member_int(failure, "age_ms")).text,
        member_text(failure, "request_id"));
    say_end(out);
}

static bool advice_is(const json_t *latency, enum timeout_finding finding)
{
    return member_is(latency, "advice", timeout_finding_name(finding));
}

static void note_advice(struct buffer *out, struct place place, const char *setting,
                        const json_t *latency)
{
    int64_t suggested_ms = member_int(latency, "suggested_ms");
    if (suggested_ms <= 0)
        return;
    int64_t timeout_ms = member_int(latency, "timeout_ms");
    int64_t p99_ms = member_int(latency, "p99_ms");
    int64_t timeouts = member_int(latency, "timeouts");
    say_place(out, place);
    say(out, "timeouts.%s is %s, ", setting, brief_duration(timeout_ms).text);
    if (advice_is(latency, FINDING_REACHED))
        say(out, "and %" PRId64 " of %" PRId64 " attempts ran into it.", timeouts,
            timeouts + member_int(latency, "samples"));
    else if (advice_is(latency, FINDING_TOO_HIGH))
        say(out, "far above the p99 of %s.", brief_duration(p99_ms).text);
    else
        say(out, "%s the p99 of %s.", timeout_ms < p99_ms ? "below" : "barely above",
            brief_duration(p99_ms).text);
    say_end(out);

    struct duration_text suggested = brief_duration(suggested_ms);
    if (advice_is(latency, FINDING_REACHED))
        say(out, "    Raise it to %s, unless those had hung. The percentiles leave them out.",
            suggested.text);
    else if (advice_is(latency, FINDING_TOO_HIGH))
        say(out, "    Lower it to %s to notice a hang sooner, if this traffic is typical.",
            suggested.text);
    else
        say(out, "    Raise it to %s, or healthy answers will be cut off.", suggested.text);
    say_end(out);
}

static void duration_cell(struct grid *grid, const json_t *object, const char *name)
{
    bool known = json_object_get(object, name) != NULL;
    grid_cell(grid, "%s", known ? brief_duration(member_int(object, name)).text : "-");
}

static void add_latency(struct sections *sections, struct place place, const char *setting,
                        const json_t *model)
{
    const json_t *latency = json_object_get(model, setting);
    if (member_int(latency, "samples") == 0 && member_int(latency, "timeouts") == 0)
        return;
    struct grid *grid = &sections->latency;
    grid_cell(grid, "%s", place.upstream);
    grid_cell(grid, "%s", place.model[0] ? place.model : "-");
    grid_cell(grid, "%s", setting);
    grid_cell(grid, "%" PRId64, member_int(latency, "samples"));
    duration_cell(grid, latency, "p50_ms");
    duration_cell(grid, latency, "p95_ms");
    duration_cell(grid, latency, "p99_ms");
    duration_cell(grid, latency, "timeout_ms");
    grid_cell(grid, "%" PRId64, member_int(latency, "timeouts"));
    note_advice(&sections->advice, place, setting, latency);
    sections->wants_samples |= advice_is(latency, FINDING_TOO_FEW_SAMPLES);
}

static void add_upstream(struct sections *sections, const char *name, const json_t *upstream)
{
    struct grid *grid = &sections->upstreams;
    grid_cell(grid, "%s", name);
    bool disabled = member_is_true(upstream, "disabled");
    const char *breaker = member_text(json_object_get(upstream, "breaker"), "state");
    grid_cell(grid, "%s", disabled ? "disabled" : breaker);
    grid_cell(grid, "%" PRId64, member_int(upstream, "in_flight"));
    grid_cell(grid, "%" PRId64, member_int(upstream, "attempts"));
    grid_cell(grid, "%" PRId64, member_int(upstream, "failures"));

    if (disabled) {
        say(&sections->trouble, "  %s: taken out; POST /upstreams/%s/enable puts it back.", name,
            name);
        say_end(&sections->trouble);
    }
    const char *model_name = NULL;
    json_t *model = NULL;
    json_t *models = json_object_get(upstream, "models");
    json_object_foreach(models, model_name, model)
    {
        struct place place = {name, model_name};
        note_breaker(&sections->trouble, place, json_object_get(model, "breaker"));
        add_latency(sections, place, "first_token", model);
        add_latency(sections, place, "response", model);
    }
    note_fault(&sections->faults, name, json_object_get(upstream, "fault"));
    note_waiting(&sections->trouble, name, upstream);
    note_failure(&sections->failures, name, json_object_get(upstream, "last_failure"));
    const json_t *holds = json_object_get(upstream, "holds");
    for (size_t i = 0; i < json_array_size(holds); i++)
        note_hold(&sections->trouble, name, json_array_get(holds, i));
}

static void add_route(struct grid *grid, const char *name, const json_t *counts, const json_t *to)
{
    static const char *const outcomes[] = {"ok", "rescued", "rejected", "failed", "cancelled"};
    grid_cell(grid, "%s", name);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        grid_cell(grid, "%" PRId64, member_int(counts, outcomes[i]));
    struct buffer chain = {0};
    for (size_t i = 0; i < json_array_size(to); i++) {
        const json_t *target = json_array_get(to, i);
        say(&chain, "%s%s", i > 0 ? " > " : "", member_text(target, "upstream"));
        if (json_object_get(target, "model"))
            say(&chain, " (%s)", member_text(target, "model"));
    }
    grid_cell(grid, "%s", buffer_text(&chain));
    buffer_free(&chain);
}

static void say_routes(struct buffer *out, const json_t *status)
{
    struct grid grid = {.layout = "lrrrrrl"};
    grid_cells(&grid, "ROUTE\tOK\tRESCUED\tREJECTED\tFAILED\tCANCELLED\tTO");
    const char *name = NULL;
    json_t *route = NULL;
    json_t *routes = json_object_get(status, "routes");
    json_object_foreach(routes, name, route)
    {
        add_route(&grid, name, json_object_get(route, "requests"), json_object_get(route, "to"));
    }
    const json_t *unrouted = json_object_get(status, "unrouted");
    if (member_int(unrouted, "rejected") > 0 || member_int(unrouted, "failed") > 0)
        add_route(&grid, "(no route)", unrouted, NULL);
    say_end(out);
    grid_finish(&grid, out);
}

static void say_daemon(struct buffer *out, const json_t *status)
{
    const double mebibyte = 1024 * 1024;
    const json_t *memory = json_object_get(status, "memory");
    say(out, "Breakwater %s, up %s%s. Calls hold %.1f of %.0f MiB.", member_text(status, "version"),
        brief_duration(member_int(status, "uptime_ms")).text,
        member_is_true(status, "draining") ? ", draining" : "",
        (double)member_int(memory, "used") / mebibyte,
        (double)member_int(memory, "limit") / mebibyte);
    say_end(out);
    struct bytes problem = bytes_of(member_text(json_object_get(status, "reload"), "problem"));
    if (problem.len > 0)
        buffer_append_text(out, "The last reload was refused, so the old config serves:\n");
    while (problem.len > 0) {
        struct bytes line = bytes_split(&problem, '\n');
        say(out, "  %.*s", BYTES_ARG(line));
        say_end(out);
    }
    if (member_int(status, "dropped_log_lines") > 0) {
        say(out, "%" PRId64 " log lines were dropped: standard output was full or failed.",
            member_int(status, "dropped_log_lines"));
        say_end(out);
    }
}

static void say_fleet(struct buffer *out, const json_t *redis)
{
    if (!redis)
        return;
    if (json_is_true(json_object_get(redis, "connected")))
        say(out, "Replicas in the fleet: %" PRId64 ".", member_int(redis, "replicas"));
    else
        say(out, "Cut off from the fleet: %s. Breakers, rates and budgets are this replica's own.",
            member_text(redis, "problem"));
    say_end(out);
}

static void say_store(struct buffer *out, const json_t *store)
{
    const double mebibyte = 1024 * 1024;
    if (member_is(store, "state", "failing"))
        say(out, "The store cannot be used: %s. Side effects that need a record are refused.",
            member_text(store, "problem"));
    else if (member_is(store, "kind", "redis"))
        say(out, "The store is in Redis.");
    else if (member_is(store, "state", "ok"))
        say(out, "The store holds %.1f of %.0f MiB.", (double)member_int(store, "size") / mebibyte,
            (double)member_int(store, "max_size") / mebibyte);
    else
        return;
    if (member_int(store, "open_escalations") > 0)
        say(out, " Open escalations: %" PRId64 "; see `breakwater escalations`.",
            member_int(store, "open_escalations"));
    const json_t *warnings = json_object_get(store, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_is_string(json_array_get(warnings, i)))
            say(out, " %s.", json_string_value(json_array_get(warnings, i)));
    say_end(out);
}

/* Frees lines. */
static void say_section(struct buffer *out, const char *title, struct buffer *lines)
{
    if (lines->len > 0)
        buffer_printf(out, "\n%s\n%s", title, buffer_text(lines));
    buffer_free(lines);
}

static void say_status(struct buffer *out, const json_t *status)
{
    struct sections sections = {.upstreams.layout = "llrrr", .latency.layout = "lllrrrrrr"};
    grid_cells(&sections.upstreams, "UPSTREAM\tBREAKER\tIN FLIGHT\tATTEMPTS\tFAILURES");
    grid_cells(&sections.latency,
               "UPSTREAM\tMODEL\tLATENCY\tSAMPLES\tP50\tP95\tP99\tTIMEOUT\tTIMED OUT");
    const char *name = NULL;
    json_t *upstream = NULL;
    json_t *upstreams = json_object_get(status, "upstreams");
    json_object_foreach(upstreams, name, upstream)
    {
        add_upstream(&sections, name, upstream);
    }

    bool has_latency = grid_rows(&sections.latency) > 1;
    if (sections.wants_samples || !has_latency)
        buffer_printf(&sections.advice, "  A timeout is judged once it has %d recent samples.\n",
                      ADVICE_MIN_ATTEMPTS);
    else if (sections.advice.len == 0)
        buffer_append_text(&sections.advice, "  The timeouts fit the observed latency.\n");

    say_daemon(out, status);
    say_fleet(out, json_object_get(status, "redis"));
    say_store(out, json_object_get(status, "store"));
    say_end(out);
    grid_finish(&sections.upstreams, out);
    say_section(out, "Injected faults", &sections.faults);
    say_section(out, "Breakers and holds", &sections.trouble);
    say_section(out, "Latest failures", &sections.failures);
    say_routes(out, status);
    if (has_latency)
        say_end(out);
    grid_finish(&sections.latency, has_latency ? out : NULL);
    say_section(out, "Timeout advice", &sections.advice);
}

int command_status(const struct options *options)
{
    json_t *status = NULL;
    int exit_status = admin_get(options, "/status", "upstreams", &status);
    if (exit_status != EXIT_FINE)
        return exit_status;
    struct buffer text = {0};
    say_status(&text, status);
    return admin_print(options, status, &text);
}
