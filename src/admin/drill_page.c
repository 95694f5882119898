/* drill_page.c: POST /drill runs a drill on the admin port's thread, and answers with its report.
 */
#include "admin/arguments.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "call/drill.h"
#include "call/router.h"
#include "observe/describe.h"
#include "observe/recent.h"

#include <stdlib.h>

enum { ROUTES_SHOWN = 12 };
enum argument { ROUTE, MODEL, API, ARGUMENTS };

static const char *const names[ARGUMENTS] = {"route", "model", "api"};

static const char *const form_names[] = {
    [PROMPT_CHAT] = "openai",         [PROMPT_OLDER_CHAT] = "openai",
    [PROMPT_RESPONSES] = "responses", [PROMPT_MESSAGES] = "anthropic",
    [PROMPT_GEMINI] = "gemini",
};

struct drill_page {
    struct deferred_page deferred;
    struct drill_request request;
    char model[MODEL_SIZE];
    struct drill *drill;
    bool cut_short;
};

static struct bytes without_slashes(const char *name)
{
    struct bytes text = bytes_of(name);
    text.len -= bytes_ends_with(text, "/");
    return bytes_skip(text, bytes_starts_with(text, "/"));
}

/* By its name, or by its path where that is no other route's. */
static const struct route *find_route(const struct config *config, const char *name,
                                      struct page *page)
{
    const struct route *at_path = NULL;
    size_t sharing = 0;
    for (const struct route *route = config->routes; route < config->routes + config->route_count;
         route++) {
        if (strcmp(route->name, name) == 0)
            return route;
        if (name[0] && bytes_equal(without_slashes(route->path), without_slashes(name))) {
            at_path = route;
            sharing++;
        }
    }
    if (sharing == 1)
        return at_path;
    struct buffer list = {0};
    for (size_t i = 0, shown = 0; i < config->route_count && shown <= ROUTES_SHOWN; i++)
        if (!at_path || strcmp(config->routes[i].path, at_path->path) == 0) {
            buffer_printf(&list, "%s%s", shown > 0 ? ", " : "",
                          shown < ROUTES_SHOWN ? config->routes[i].name : "and more");
            shown++;
        }
    page_fail(page, at_path ? 400 : 404, "%s \"%.*s\". Name one of: %s.",
              at_path ? "Several routes have the path" : "No route is named", NAME_SIZE, name,
              buffer_text(&list));
    buffer_free(&list);
    return NULL;
}

static bool choose_form(const char *api, struct drill_request *request, struct page *page)
{
    static const struct {
        const char *name;
        enum api_family family;
    } apis[] = {{"openai", FAMILY_OPENAI},
                {"responses", FAMILY_OPENAI},
                {"anthropic", FAMILY_ANTHROPIC},
                {"gemini", FAMILY_GEMINI}};
    const struct route *route = request->route;
    request->form = drill_usual_form(route);
    if (!api)
        return true;
    size_t i = 0;
    while (i < COUNT_OF(apis) && !bytes_is_caseless(bytes_of(api), apis[i].name))
        i++;
    if (i == COUNT_OF(apis))
        page_fail(page, 400, "api takes openai, responses, anthropic or gemini.");
    else if (route->apis && !(route->apis & 1U << apis[i].family))
        page_fail(page, 400, "Route %s takes no clients of that API; see its apis.", route->name);
    else if (strcmp(apis[i].name, form_names[PROMPT_RESPONSES]) == 0)
        request->form = PROMPT_RESPONSES;
    else
        request->form = drill_form_of(route, apis[i].family);
    return page->status == 200;
}

/* A real call on that route, in which a model wrote text. */
static bool shows_model(const struct ledger *ledger, const void *route_name)
{
    const struct step *last = ledger_last_attempt(ledger);
    return !ledger->drill && strcmp(ledger->route, route_name) == 0 && ledger->model[0] && last &&
           last->delivered && last->usage.output > 0 && !model_takes_no_text(ledger->model);
}

static bool choose_model(const struct admin *admin, const char *given, struct drill_page *drill,
                         struct page *page)
{
    const struct route *route = drill->request.route;
    if (given && (!given[0] || strlen(given) >= MODEL_SIZE))
        page_fail(page, 400, "model takes a name of 1 to %d bytes.", MODEL_SIZE - 1);
    else if (given && !router_takes_model(route, bytes_of(given)))
        page_fail(page, 400, "Route %s does not take the model \"%s\"; see its models.",
                  route->name, given);
    const char *model = given ? given : route_literal_model(route);
    struct ledger *latest = NULL;
    if (!model)
        recent_select(observer_recent(admin->observer), shows_model, route->name, &latest, 1);
    if (latest && router_takes_model(route, bytes_of(latest->model)))
        model = latest->model;
    bytes_store(drill->model, sizeof drill->model, bytes_of(model));
    drill->request.model = model ? drill->model : NULL;
    ledger_free(latest);
    return page->status == 200;
}

static bool read_request(const struct admin *admin, char *const *texts, struct drill_page *drill,
                         struct page *page)
{
    if (!texts[ROUTE]) {
        page_fail(page, 400, "Name the route, as in {\"route\": \"chat\"}.");
        return false;
    }
    const struct route *route = drill->request.route =
        find_route(admin->config, texts[ROUTE], page);
    if (route && !route->is_tool)
        return choose_form(texts[API], &drill->request, page) &&
               choose_model(admin, texts[MODEL], drill, page);
    if (route && (texts[MODEL] || texts[API]))
        page_fail(page, 400, "Route %s leads to tools, so it takes no model and no api.",
                  route->name);
    return page->status == 200;
}

static void write_round(struct buffer *out, const struct drill_page *drill, size_t index)
{
    static const char *const results[] = {
        [ROUND_OK] = "ok", [ROUND_UNTESTED] = "untested", [ROUND_FAILED] = "failed"};
    const struct target *targets = drill->request.route->targets;
    struct round_report report = drill_round(drill->drill, index);
    emit_open(out, NULL, '{');
    emit_open(out, "failing", '[');
    for (size_t i = 0; i < index; i++)
        emit_text(out, NULL, targets[i].upstream->name);
    emit_close(out, ']');
    emit_text(out, "upstream", targets[index].upstream->name);
    emit_optional(out, "model", report.model);
    emit_text(out, "result", results[report.result]);
    emit_optional(out, "detail", report.why);
    if (report.injected)
        emit_bool(out, "injected", true);
    if (report.answer) {
        emit_open(out, "answered_by", '{');
        emit_text(out, "upstream", report.answer->upstream);
        emit_optional(out, "model", report.answer->model);
        emit_int(out, "latency_ms", report.answer->ended_ms - report.answer->started_ms);
        emit_close(out, '}');
    }
    if (report.ledger) {
        emit_text(out, "request_id", report.ledger->request_id);
        emit_int(out, "attempts", report.ledger->attempts);
        emit_int(out, "latency_ms", report.ledger->ended_ms - report.ledger->started_ms);
    }
    emit_close(out, '}');
}

static void write_report(struct buffer *out, const struct drill_page *drill)
{
    static const char *const verdicts[] = {
        [DRILL_HOLDS] = "holds", [DRILL_UNPROVED] = "unproved", [DRILL_BROKEN] = "broken"};
    const struct route *route = drill->request.route;
    emit_open(out, NULL, '{');
    emit_text(out, "route", route->name);
    emit_text(out, "api",
              route->is_tool ? upstream_api_name(route->targets[0].upstream->api)
                             : form_names[drill->request.form]);
    emit_optional(out, "model", drill->model);
    emit_text(out, "verdict", verdicts[drill_verdict(drill->drill)]);
    emit_open(out, "rounds", '[');
    for (size_t i = 0; i < route->target_count; i++)
        write_round(out, drill, i);
    buffer_append_text(out, "]}\n");
}

static void on_done(void *owner)
{
    struct drill_page *drill = owner;
    struct page page = page_new();
    if (drill->cut_short)
        page_fail(&page, 503, "Breakwater stopped before the drill had ended.");
    else
        write_report(&page.body, drill);
    drill->deferred.admin->drill = NULL;
    page_send(drill->deferred.admin, drill->deferred.exchange, &page);
    drill_free(drill->drill);
    free(drill);
}

static bool may_start(const struct admin *admin, struct page *page)
{
    if (admin->draining)
        page_fail(page, 503, "Breakwater is stopping, and starts no drill.");
    else if (admin->drill)
        page_fail(page, 409, "A drill of route %s is under way. Try again when it has ended.",
                  admin->drill->request.route->name);
    return page->status == 200;
}

void page_drill(struct admin *admin, const struct page_request *request, struct page *page)
{
    char *texts[ARGUMENTS];
    struct drill_page *drill = alloc_zeroed(1, sizeof *drill);
    bool starts = arguments_read(request, names, ARGUMENTS, "{\"route\": \"chat\"}", texts, page) &&
                  read_request(admin, texts, drill, page) && may_start(admin, page);
    arguments_free(texts, ARGUMENTS);
    if (!starts) {
        free(drill);
        return;
    }
    admin->drill = drill;
    drill->deferred = page_defer_answer(admin, request, page);
    drill->request.done = on_done;
    drill->request.owner = drill;
    drill->drill = drill_start(admin->desk, &drill->request);
}

void admin_end_drills(struct admin *admin)
{
    timer_stop(admin->desk->runtime.clock, &admin->fault_expiry);
    if (!admin->drill)
        return;
    admin->drill->cut_short = true;
    drill_shut_down(admin->drill->drill);
}
