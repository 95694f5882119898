/* Each target, with each key of its pool, gets a route of its own and a call through the daemon's
 * real stages, so that what is proved is what would be sent in an outage. */
#include "cli/check_live.h"

#include "base/alloc.h"
#include "base/duration.h"
#include "base/scan.h"
#include "call/gate.h"
#include "call/test_call.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "state/keyring.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LIMIT_MS = 60000, AT_ONCE = 8 };

#define AGENT "breakwater-check"

struct trial {
    struct test_call test;
    struct run *run;
    struct route route;
    struct target target;
    struct upstream upstream;
    char label[NAME_SIZE + sizeof " (key 2147483647)"];
    const char *model;    /* NULL when neither the target nor its route names one */
    const char *untested; /* why nothing is sent, or NULL */
    bool takes_client_key;
    bool only_lists;       /* it asks for the list of models, and runs none */
    struct buffer session; /* that is being closed */
    int64_t took_ms;
};

struct run {
    struct desk desk;
    struct trial *trials;
    size_t count;
    size_t started;
    size_t under_way;
    struct timer starter;
    bool done;
};

static void end_trial(struct test_call *test)
{
    struct trial *trial = CONTAINER_OF(test, struct trial, test);
    struct run *run = trial->run;
    trial->took_ms += clock_now_ms(run->desk.runtime.clock);
    run->under_way--;
    timer_soon(run->desk.runtime.clock, &run->starter);
}

/* Anthropic's API for most: translation then knows which token limit each of the others takes. */
static enum prompt_form form_for(const struct trial *trial)
{
    if (target_embeds(&trial->target, trial->model))
        return PROMPT_EMBEDDING;
    return target_speaks_gemini(&trial->target) ? PROMPT_GEMINI : PROMPT_MESSAGES;
}

static void write_request(struct trial *trial)
{
    test_call_open(&trial->test, &trial->run->desk.commons->budget, AGENT, end_trial);
    if (trial->route.is_mcp) {
        test_call_ask_session(&trial->test);
    } else if (trial->route.is_tool) {
        trial->target.path = trial->upstream.policy.breaker.probe;
        trial->untested = trial->target.path ? NULL : "it has no breaker.probe to call";
    } else if (trial->model && !model_takes_no_text(trial->model)) {
        test_call_ask_model(&trial->test, form_for(trial), trial->model);
    } else if (trial->target.path) {
        trial->untested = trial->model ? "its model has no tiny request"
                                       : "neither it nor its route names a model to ask for";
    } else {
        trial->only_lists = true;
        test_call_ask_model_list(&trial->test, &trial->target);
    }
}

static int count_keys(const struct target *target)
{
    return (int)later((int64_t)target->upstream->keys.count, 1);
}

static void prepare_trial(struct trial *trial, struct run *run, const struct route *route,
                          const struct target *target, int key)
{
    const struct upstream *upstream = target->upstream;
    trial->run = run;
    trial->model = target->model ? target->model : route_literal_model(route);
    trial->takes_client_key = target_takes_client_key(route, target);
    trial->target = *target;
    /* No contract may answer for it from the store, or retry it. */
    trial->upstream = *upstream;
    trial->upstream.operation_count = 0;
    bytes_store(trial->label, sizeof trial->label, bytes_of(upstream->name));
    if (count_keys(target) > 1) {
        keyring_keep_one(&trial->upstream, run->desk.commons->config, key);
        snprintf(trial->label, sizeof trial->label, "%s (key %d)", upstream->name, key);
    }
    trial->target.upstream = &trial->upstream;
    trial->target.max_input_tokens = 0;
    trial->target.policy.retry.attempts = 1;
    trial->route = (struct route){
        .name = route->name,
        .path = "",
        .targets = &trial->target,
        .target_count = 1,
        .deadline_ms = earlier(route->deadline_ms, LIMIT_MS),
        .is_tool = route->is_tool,
        .is_mcp = route->is_mcp,
    };
    write_request(trial);
}

static void start_trials(struct timer *starter)
{
    struct run *run = CONTAINER_OF(starter, struct run, starter);
    while (run->started < run->count && run->under_way < AT_ONCE) {
        struct trial *trial = &run->trials[run->started++];
        if (trial->untested)
            continue;
        run->under_way++;
        trial->took_ms = -clock_now_ms(run->desk.runtime.clock);
        gate_send_by(&run->desk, &trial->test.exchange, &trial->route, NULL);
    }
    run->done = run->started == run->count && run->under_way == 0;
}

/* Our own error names the cause in its attempt; an upstream's comes back as it was. */
static void write_cause(const struct trial *trial, struct buffer *out)
{
    struct bytes answer = buffer_bytes(&trial->test.answer);
    struct buffer words = {0};
    error_message(answer, &words);
    struct bytes message = buffer_bytes(&words);
    struct buffer own_prefix = {0};
    buffer_printf(&own_prefix, ". %s: ", trial->target.upstream->name);
    const char *own = scan_member(scan_member(answer, "error"), "attempts").len > 0
                          ? bytes_find(message, buffer_bytes(&own_prefix))
                          : NULL;
    if (own)
        message = bytes_skip(message, (size_t)(own - message.data) + own_prefix.len);
    else if (trial->test.status == 0)
        message = BYTES("its answer was cut");
    else
        buffer_printf(out, "%d ", trial->test.status);
    for (size_t i = 0; i < message.len; i++)
        buffer_append_char(out, header_value_is_valid((struct bytes){message.data + i, 1})
                                    ? message.data[i]
                                    : ' ');
    buffer_free(&own_prefix);
    buffer_free(&words);
}

/* Appends the result's cell; false for a failure. */
static bool write_result(const struct trial *trial, struct buffer *out)
{
    bool wants_key = trial->test.status == 401 || trial->test.status == 403;
    bool succeeded = trial->test.status >= 200 && trial->test.status < 300;
    if (trial->untested) {
        buffer_printf(out, "untested  %s", trial->untested);
    } else if (trial->route.is_mcp && succeeded && !test_call_was_greeted(&trial->test)) {
        buffer_append_text(out, "FAILED    it did not accept MCP's initialize: ");
        write_cause(trial, out);
        return false;
    } else if (succeeded) {
        buffer_printf(out, "ok        %s", duration_text(trial->took_ms).text);
        if (trial->only_lists)
            buffer_printf(out, "; %s, so only its key was proved",
                          trial->model ? "its model has no tiny request" : "no model is named");
    } else if (wants_key && trial->takes_client_key) {
        buffer_append_text(out, "untested  it is reachable, and takes each client's own key");
    } else {
        buffer_append_text(out, "FAILED    ");
        write_cause(trial, out);
        return false;
    }
    return true;
}

static size_t print_table(const struct run *run)
{
    struct grid grid = {.layout = "llll"};
    struct buffer text = {0};
    size_t failures = 0;
    grid_cells(&grid, "ROUTE\tUPSTREAM\tMODEL\tRESULT");
    for (size_t i = 0; i < run->count; i++) {
        const struct trial *trial = &run->trials[i];
        text.len = 0;
        failures += !write_result(trial, &text);
        grid_cell(&grid, "%s", trial->route.name);
        grid_cell(&grid, "%s", trial->label);
        grid_cell(&grid, "%s", trial->model ? trial->model : "-");
        grid_cell(&grid, "%s", buffer_text(&text));
    }
    text.len = 0;
    grid_finish(&grid, &text);
    printf("\n%s", buffer_text(&text));
    buffer_free(&text);
    if (failures > 0)
        printf("\n%zu of %zu targets failed.\n", failures, run->count);
    return failures;
}

static void run_round(struct run *run, struct lone_runtime *lone)
{
    run->started = 0;
    run->done = false;
    timer_soon(run->desk.runtime.clock, &run->starter);
    lone_runtime_run_until(lone, &run->done);
}

/* A server may refuse to end a session, so the answer is no part of the result. */
static void prepare_farewell(struct trial *trial)
{
    if (!trial->route.is_mcp || trial->test.session.len == 0) {
        trial->untested = "it has no session";
        return;
    }
    buffer_append(&trial->session, buffer_bytes(&trial->test.session));
    test_call_free(&trial->test);
    test_call_open(&trial->test, &trial->run->desk.commons->budget, AGENT, end_trial);
    test_call_ask_farewell(&trial->test, buffer_bytes(&trial->session));
    trial->route.deadline_ms = earlier(trial->route.deadline_ms, FAREWELL_MS);
}

/* Returns how many trials the route has, its summarizer's included. With run->trials, adds them. */
static size_t add_trials(struct run *run, const struct route *route)
{
    size_t count = 0;
    for (size_t i = 0; i < route->target_count; i++)
        for (int key = 1; key <= count_keys(&route->targets[i]); key++, count++)
            if (run->trials)
                prepare_trial(&run->trials[run->count++], run, route, &route->targets[i], key);
    const struct route *summary = route->recover.summary_route;
    return count + (summary ? add_trials(run, summary) : 0);
}

static size_t run_trials(struct run *run, struct lone_runtime *lone)
{
    const struct config *config = run->desk.commons->config;
    size_t total = 0;
    for (size_t i = 0; i < config->route_count; i++)
        total += add_trials(run, &config->routes[i]);
    run->trials = alloc_zeroed(total, sizeof *run->trials);
    for (size_t i = 0; i < config->route_count; i++)
        add_trials(run, &config->routes[i]);
    run_round(run, lone);
    size_t failures = print_table(run);

    for (size_t i = 0; i < run->count; i++)
        prepare_farewell(&run->trials[i]);
    run_round(run, lone);
    for (size_t i = 0; i < run->count; i++) {
        test_call_free(&run->trials[i].test);
        buffer_free(&run->trials[i].session);
    }
    free(run->trials);
    return failures;
}

int check_live(const struct config *config)
{
    struct buffer errors = {0};
    struct lone_runtime *lone = lone_runtime_new(config, &errors);
    fputs(buffer_text(&errors), stderr);
    buffer_free(&errors);
    if (!lone)
        return EXIT_FAILED;
    fflush(stdout);
    int no_log = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct observer *observer = observer_new(1, LOG_WARN, no_log);
    struct run run = {
        .desk = {.commons = commons_new(config, random_from_system().state),
                 .runtime = *lone_runtime_get(lone),
                 .reporter = observer_reporter(observer, 0),
                 .random = random_from_system()},
        .starter.fire = start_trials,
    };
    size_t failures = run_trials(&run, lone);
    lone_runtime_free(lone);
    commons_free(run.desk.commons);
    observer_free(observer);
    close(no_log);
    return failures > 0 ? EXIT_FAILED : EXIT_FINE;
}
