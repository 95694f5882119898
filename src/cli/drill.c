/* drill.c: `breakwater drill`, which has a running daemon prove a route's chain. */
#include "base/emit.h"
#include "cli/admin_client.h"
#include "cli/terminal.h"

#include <inttypes.h>

static void target_cell(struct grid *grid, const json_t *target)
{
    if (!target)
        grid_cell(grid, "-");
    else if (json_object_get(target, "model"))
        grid_cell(grid, "%s (%s)", member_text(target, "upstream"), member_text(target, "model"));
    else
        grid_cell(grid, "%s", member_text(target, "upstream"));
}

static void add_round(struct grid *grid, const json_t *round)
{
    const json_t *failing = json_object_get(round, "failing");
    const json_t *answer = json_object_get(round, "answered_by");
    size_t count = json_array_size(failing);
    const char *latest = json_string_value(json_array_get(failing, count - 1));
    grid_cell(grid, "%s%s", count > 1 ? "+ " : "", latest ? latest : "nothing");
    grid_cell(grid, "%s",
              member_is(round, "result", "failed") ? "FAILED" : member_text(round, "result"));
    target_cell(grid, answer);
    if (json_object_get(round, "request_id")) {
        grid_cell(grid, "%s", brief_duration(member_int(round, "latency_ms")).text);
        grid_cell(grid, "%s", answer ? brief_duration(member_int(answer, "latency_ms")).text : "-");
        grid_cell(grid, "%" PRId64, member_int(round, "attempts"));
        grid_cell(grid, "%s", member_text(round, "request_id"));
    } else {
        grid_cells(grid, "-\t-\t-\t-");
    }
}

static void say_trouble(struct buffer *out, const json_t *round)
{
    if (member_is(round, "result", "ok"))
        return;
    say(out, "%s", member_text(round, "upstream"));
    if (json_object_get(round, "model"))
        say(out, " (%s)", member_text(round, "model"));
    say(out, " %s: %s%s.", member_is(round, "result", "failed") ? "did not answer" : "is untested",
        member_text(round, "detail"), member_is_true(round, "injected") ? " [injected]" : "");
    say_end(out);
}

static void say_report(struct buffer *out, const json_t *report)
{
    const json_t *rounds = json_object_get(report, "rounds");
    say(out, "Route %s, called with the %s API", member_text(report, "route"),
        member_text(report, "api"));
    if (json_object_get(report, "model"))
        say(out, " for the model %s", member_text(report, "model"));
    buffer_append_text(out, ".\n\n");

    struct grid grid = {.layout = "lllrrrl"};
    grid_cells(&grid, "MADE TO FAIL\tRESULT\tANSWERED BY\tCALL\tANSWER\tATTEMPTS\tREQUEST ID");
    for (size_t i = 0; i < json_array_size(rounds); i++)
        add_round(&grid, json_array_get(rounds, i));
    grid_finish(&grid, out);
    say_end(out);
    for (size_t i = 0; i < json_array_size(rounds); i++)
        say_trouble(out, json_array_get(rounds, i));
    if (member_is(report, "verdict", "broken"))
        say(out, "The chain does not hold. `breakwater why REQUEST_ID` explains a call.");
    else if (!member_is(report, "verdict", "holds"))
        say(out, "The chain is not proved.");
    else if (json_array_size(rounds) == 1)
        say(out, "Its one target answers. There is no fallback to prove.");
    else
        say(out, "The chain holds.");
    say_end(out);
}

int command_drill(const struct options *options)
{
    struct buffer body = {0};
    emit_open(&body, NULL, '{');
    emit_text(&body, "route", options->argument);
    if (options->model)
        emit_text(&body, "model", options->model);
    if (options->api)
        emit_text(&body, "api", options->api);
    emit_close(&body, '}');
    json_t *report = NULL;
    int exit_status = admin_post(options, "/drill", buffer_text(&body), "rounds", &report);
    buffer_free(&body);
    if (exit_status != EXIT_FINE)
        return exit_status;
    bool holds = member_is(report, "verdict", "holds");
    struct buffer text = {0};
    say_report(&text, report);
    exit_status = admin_print(options, report, &text);
    return holds ? exit_status : EXIT_FAILED;
}
