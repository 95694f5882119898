#include "call/router.h"

#include "base/alloc.h"
#include "net/browser.h"

#include <stdlib.h>

enum { QUOTED_MAX = 200, PATHS_SHOWN = 12 };

static bool covers(const struct route *route, const struct http_request *request)
{
    struct bytes path = request->path;
    size_t len = strlen(route->path);
    return bytes_starts_with(path, route->path) && (path.len == len || path.data[len] == '/') &&
           (!route->host || bytes_is_caseless(host_without_port(request->host), route->host));
}

bool router_needs_facts(const struct config *config, const struct http_request *request)
{
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route *route = &config->routes[i];
        if (covers(route, request))
            return !route->is_tool || route->apis || route->models.count > 0;
    }
    return true; /* so that even a refusal comes in the client's envelope */
}

enum api_family router_family(const struct route *route, const struct http_request *request,
                              const struct request_facts *facts)
{
    if (route->is_tool)
        return FAMILY_HTTP;
    if (facts->family != FAMILY_HTTP)
        return facts->family;
    /* The other SDKs always show themselves in a header. */
    for (size_t i = 0; i < route->target_count; i++)
        if (api_family_of(route->targets[i].upstream->api) == FAMILY_OPENAI)
            return FAMILY_OPENAI;
    bool sends_bearer = headers_get(&request->headers, "authorization").len > 0;
    enum upstream_api api = route->targets[0].upstream->api;
    return sends_bearer && api == API_GEMINI ? FAMILY_OPENAI : api_family_of(api);
}

static bool takes_api(const struct route *route, const struct request_facts *facts)
{
    bool may_be_openai = facts->family == FAMILY_HTTP && (route->apis & 1U << FAMILY_OPENAI);
    return !route->apis || (route->apis & 1U << facts->family) || may_be_openai;
}

bool router_takes_model(const struct route *route, struct bytes model)
{
    for (size_t i = 0; i < route->models.count; i++)
        if (bytes_match_glob(model, route->models.items[i]))
            return true;
    return route->models.count == 0;
}

const struct route *router_find(const struct config *config, const struct http_request *request,
                                const struct request_facts *facts)
{
    /* An upload or a list names no model, and is still meant for the routes at its path. */
    bool needs_no_model = facts->model.len == 0 && (facts->endpoint == ENDPOINT_STATE ||
                                                    facts->endpoint == ENDPOINT_MODEL_LIST);
    const struct route *failing_that = NULL;
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route *route = &config->routes[i];
        if (!covers(route, request) || !takes_api(route, facts))
            continue;
        if (failing_that && strcmp(route->path, failing_that->path) != 0)
            break;
        if (router_takes_model(route, buffer_bytes(&facts->model)))
            return route;
        if (needs_no_model && !failing_that)
            failing_that = route;
    }
    return failing_that;
}

static void add_once(struct string_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], name) == 0)
            return;
    list->items = alloc_resize(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = name;
}

struct string_list router_models(const struct config *config, const struct tenant *tenant,
                                 const struct route *route, const struct http_request *request,
                                 const struct request_facts *facts)
{
    struct string_list models = {0};
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route *other = &config->routes[i];
        if (strcmp(other->path, route->path) != 0 || !covers(other, request) ||
            !takes_api(other, facts) || !tenant_may_use(tenant, other))
            continue;
        for (size_t m = 0; m < other->models.count; m++)
            if (!strpbrk(other->models.items[m], "*?"))
                add_once(&models, other->models.items[m]);
    }
    return models;
}

void router_explain_miss(const struct config *config, const struct http_request *request,
                         const struct request_facts *facts, struct buffer *out)
{
    buffer_printf(out, "No route takes %.*s", BYTES_ARG(bytes_take(request->path, QUOTED_MAX)));
    struct string_list paths = {0};
    bool path_is_served = false;
    for (size_t i = 0; i < config->route_count; i++) {
        path_is_served |= covers(&config->routes[i], request);
        if (paths.count < PATHS_SHOWN)
            add_once(&paths, *config->routes[i].path ? config->routes[i].path : "/");
    }
    if (path_is_served && facts->model.len > 0) {
        buffer_printf(out, " for the model \"%.*s\" from a client of this API.",
                      BYTES_ARG(bytes_take(buffer_bytes(&facts->model), QUOTED_MAX)));
    } else if (path_is_served) {
        buffer_append_text(out, " with no model named, from a client of this API.");
    } else {
        buffer_append_text(out, " on this host. Routes begin at:");
        for (size_t i = 0; i < paths.count; i++)
            buffer_printf(out, "%s %s", i ? "," : "", paths.items[i]);
    }
    free(paths.items);
}
