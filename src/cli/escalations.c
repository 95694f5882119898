/* `breakwater escalations`: lists what waits for a person, or resolves one. */
#include "state/escalations.h"
#include "base/alloc.h"
#include "base/url.h"
#include "cli/admin_client.h"
#include "cli/terminal.h"

#include <inttypes.h>
#include <stdio.h>

static void say_members(struct buffer *out, const json_t *escalation)
{
    static const char *const names[] = {"request_id", "route", "tool",           "model",
                                        "session",    "step",  "idempotency_key"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_object_get(escalation, names[i])) {
            say(out, "  %-16s %s", names[i], member_text(escalation, names[i]));
            say_end(out);
        }
}

static void say_tried(struct buffer *out, const json_t *step)
{
    static const char *const names[] = {"class", "verified", "reason", "detail"};
    say(out, "  %-16s %s", member_text(step, "kind"), member_text(step, "upstream"));
    if (member_int(step, "status"))
        say(out, ", status %" PRId64, member_int(step, "status"));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_object_get(step, names[i]))
            say(out, ", %s", member_text(step, names[i]));
    say_end(out);
}

static void say_escalation(struct buffer *out, const json_t *escalation)
{
    say(out, "%s  %s  %s", member_text(escalation, "id"), member_text(escalation, "time"),
        member_text(escalation, "error"));
    say_end(out);
    say(out, "  %s", member_text(escalation, "summary"));
    say_end(out);
    say_members(out, escalation);
    const json_t *tried = json_object_get(escalation, "tried");
    for (size_t i = 0; i < json_array_size(tried); i++)
        say_tried(out, json_array_get(tried, i));
    say(out, "  breakwater escalations resolve %s ", member_text(escalation, "id"));
    const json_t *options = json_object_get(escalation, "options");
    for (size_t i = 0; i < json_array_size(options); i++) {
        const char *option = json_string_value(json_array_get(options, i));
        say(out, "%s%s", i > 0 ? "|" : "", option ? option : "");
    }
    say_end(out);
}

static int list(const struct options *options)
{
    json_t *answer = NULL;
    int status = admin_get(options, "/escalations?limit=1000", "escalations", &answer);
    if (status != EXIT_FINE)
        return status;
    struct buffer text = {0};
    const json_t *escalations = json_object_get(answer, "escalations");
    for (size_t i = 0; i < json_array_size(escalations); i++) {
        if (i > 0)
            say_end(&text);
        say_escalation(&text, json_array_get(escalations, i));
    }
    if (text.len == 0)
        buffer_append_text(&text, "No open escalations.\n");
    if (member_is_true(answer, "more"))
        buffer_append_text(&text,
                           "\nOlder ones are open too; they show once these are resolved.\n");
    return admin_print(options, answer, &text);
}

static int resolve(const struct options *options)
{
    enum escalation_state state = resolution_named(bytes_of(options->resolution));
    struct bytes id = bytes_trim(bytes_of(options->argument));
    if (state == ESCALATION_OPEN || id.len == 0) {
        fputs("breakwater: resolve needs an id, then executed, not_executed or dismissed.\n",
              stderr);
        return EXIT_USAGE;
    }
    struct buffer path = {0};
    struct buffer body = {0};
    buffer_append_text(&path, "/escalations/");
    url_encode(&path, id, "");
    buffer_printf(&body, "{\"resolution\":\"%s\"}", escalation_state_name(state));
    json_t *answer = NULL;
    int status = admin_post(options, buffer_text(&path), buffer_text(&body), "state", &answer);
    buffer_free(&path);
    buffer_free(&body);
    if (status != EXIT_FINE)
        return status;
    struct buffer text = {0};
    say(&text, "%s is resolved as %s.", member_text(answer, "id"), member_text(answer, "state"));
    say_end(&text);
    return admin_print(options, answer, &text);
}

int command_escalations(const struct options *options)
{
    return options->resolution ? resolve(options) : list(options);
}
