#include "base/alloc.h"
#include "config/credentials.h"
#include "config/presets.h"
#include "config/section.h"

#include <stdlib.h>

enum { VARIANTS_MAX = 100000 };

static void explain_dangling(const struct input *input)
{
    const struct config *config = input->loader->config;
    struct nearest nearest = {.typed = input->text};
    bool suggest = problems_are_few(&input->loader->problems);
    for (size_t i = 0; suggest && i < config->upstream_count; i++)
        nearest_offer(&nearest, bytes_of(config->upstreams[i].name));
    if (preset_named(input->text))
        input_refuse(input, "%s is a preset, but is not listed; add \"%s:\" under upstreams",
                     input_shown(input).text, preset_named(input->text)->name);
    else if (strpbrk(input->text, "/: "))
        input_refuse(input,
                     "there is no upstream %s; for a model, write {upstream: NAME, model: MODEL}",
                     input_shown(input).text);
    else if (nearest_is_close(&nearest))
        input_refuse(input, "there is no upstream %s; did you mean %s?", input_shown(input).text,
                     shown(nearest.best.data).text);
    else
        input_refuse(input, "there is no upstream %s; add it under upstreams",
                     input_shown(input).text);
}

static const struct upstream *find_upstream(struct input *name)
{
    struct loader *loader = name->loader;
    if (!name->node || !input_expand_item(name) || loader->upstreams_unknown)
        return NULL;
    const struct upstream *upstream =
        names_get(&loader->upstreams, storage_copy_lower(&loader->scratch, bytes_of(name->text)));
    if (!upstream)
        explain_dangling(name);
    return upstream;
}

static void check_endpoint(struct loader *loader, const struct target *target)
{
    const struct upstream_note *note = &loader->notes[target->upstream->index];
    if (note->endpoint && note->api_known && !target->path)
        problem_add(&loader->problems, note->url_line,
                    "url: ends in %s, but each request's own path is added to it; remove that part",
                    note->endpoint);
}

/* The sections are those of the route and the target; either may be empty. */
static void complete_target(const struct section *route, const struct section *own,
                            struct target *target)
{
    struct loader *loader = route->loader;
    const struct upstream *upstream = target->upstream;
    const struct upstream_note *note = &loader->notes[upstream->index];
    check_endpoint(loader, target);
    /* An MCP server's url is the endpoint itself, and /mcp is often only a redirect to /mcp/. */
    if (upstream->api == API_MCP && note->ends_in_slash && *upstream->base_path && !target->path)
        target->path = "/";
    target->policy = upstream->policy;
    section_apply_policy(route, &target->policy);
    section_apply_policy(own, &target->policy);

    loader->variant_count += upstream->operation_count;
    if (loader->variant_count > VARIANTS_MAX)
        problem_add(&loader->problems, 0,
                    "has more than %d operations, counting an upstream's for each target that "
                    "names it",
                    VARIANTS_MAX);
    if (loader->variant_count > VARIANTS_MAX || upstream->operation_count == 0)
        return;
    struct target *variants =
        storage_alloc(loader->storage, upstream->operation_count, sizeof *variants);
    target->variants = variants;
    for (size_t i = 0; i < upstream->operation_count; i++) {
        variants[i] = *target;
        variants[i].operation = &upstream->operations[i];
        variants[i].policy = upstream->policy;
        section_apply_policy(&note->operations[i], &variants[i].policy);
        section_apply_policy(route, &variants[i].policy);
        section_apply_policy(own, &variants[i].policy);
    }
}

static void read_target(const struct section *route, struct input *item, struct target *target)
{
    struct loader *loader = route->loader;
    struct section section = {.level = LEVEL_TARGET, .record = target, .loader = loader};
    struct input name = *item;
    if (item->node->kind == NODE_MAP) {
        section_read(loader, &section, item->node, item->line);
        name = section_input(&section, "upstream");
    }
    target->upstream = find_upstream(&name);
    if (!target->upstream)
        return;
    complete_target(route, &section, target);
    credentials_search_target(loader, target);
    if (loader->notes[target->upstream->index].api_known)
        section_check_audience(&section, target->upstream);
}

static void check_one_kind(const struct input *to, struct route *route)
{
    const struct upstream *tool = NULL;
    const struct upstream *model = NULL;
    const struct upstream *mcp = NULL;
    const struct upstream *http = NULL;
    for (size_t i = 0; i < route->target_count; i++) {
        const struct upstream *upstream = route->targets[i].upstream;
        if (!upstream || !to->loader->notes[upstream->index].api_known)
            continue;
        *(upstream_is_tool(upstream) ? &tool : &model) = upstream;
        if (upstream_is_tool(upstream))
            *(upstream->api == API_MCP ? &mcp : &http) = upstream;
    }
    route->is_tool = tool != NULL;
    route->is_mcp = mcp != NULL;
    if (tool && model)
        input_refuse(to, "%s is a tool (api: %s) and %s a model API; give each its own route",
                     shown(tool->name).text, upstream_api_name(tool->api), shown(model->name).text);
    else if (mcp && http)
        input_refuse(to, "%s is an MCP server and %s a plain HTTP tool; give each its own route",
                     shown(mcp->name).text, shown(http->name).text);
}

static void read_targets(const struct section *section, struct route *route)
{
    struct input to = section_input(section, "to");
    if (!to.node)
        return;
    size_t count = input_item_count(&to);
    if (count == 0 || count > MAX_TARGETS) {
        input_refuse(&to, "has %zu targets; give 1 to %d", count, MAX_TARGETS);
        return;
    }
    route->targets = storage_alloc(section->loader->storage, count, sizeof *route->targets);
    route->target_count = count;
    for (size_t i = 0; i < count; i++) {
        struct input item = input_item(&to, i);
        read_target(section, &item, &route->targets[i]);
    }
    check_one_kind(&to, route);
}

static void read_summarizer(const struct section *section, struct route *route)
{
    struct loader *loader = section->loader;
    struct input given = section_input(section, "recover.summarize_with");
    if (!given.node)
        return;
    if (route->recover.context != CONTEXT_COMPRESS)
        input_refuse(&given, "would never be used; add context: compress beside it");
    struct route *summary = storage_alloc(loader->storage, 1, sizeof *summary);
    *summary = (struct route){
        .path = "",
        .targets = storage_alloc(loader->storage, 1, sizeof *summary->targets),
        .target_count = 1,
        .deadline_ms = route->deadline_ms,
    };
    read_target(section, &given, summary->targets);
    const struct upstream *upstream = summary->targets->upstream;
    if (upstream && loader->notes[upstream->index].api_known && upstream_is_tool(upstream))
        input_refuse(&given, "%s is a tool; name a model API", shown(upstream->name).text);
    route->recover.summary_route = summary;
}

static void check_recovery(const struct section *section, const struct route *route)
{
    static const char *const keys[] = {"recover.context", "recover.reflections"};
    for (size_t i = 0; route->is_tool && i < COUNT_OF(keys); i++) {
        struct input given = section_input(section, keys[i]);
        if (given.node)
            input_refuse(&given, "is for model APIs, and this route leads to tools; remove it");
    }
}

static void read_route(struct loader *loader, const struct input *item, struct route *route)
{
    struct section section = {.level = LEVEL_ROUTE, .record = route};
    if (!section_read(loader, &section, item->node, item->line))
        return;
    read_targets(&section, route);
    read_summarizer(&section, route);
    check_recovery(&section, route);
    /* What it matches is in doubt, so it cannot be said to hide another route. */
    if (section.faulty)
        route->path = NULL;
}

static void make_implicit_route(struct loader *loader, const struct upstream *upstream,
                                struct route *route)
{
    struct section section = {.level = LEVEL_ROUTE, .record = route};
    section_fill_defaults(loader, &section);
    route->path = storage_printf(loader->storage, "/%s", upstream->name);
    route->targets = storage_alloc(loader->storage, 1, sizeof *route->targets);
    route->targets[0] = (struct target){.upstream = upstream};
    route->target_count = 1;
    route->is_tool = upstream_is_tool(upstream);
    route->is_mcp = upstream->api == API_MCP;
    route->implicit = true;
    complete_target(&section, &section, route->targets);
}

static void check_unreserved(struct loader *loader, const struct route *route, int line)
{
    struct bytes rest = bytes_skip(bytes_of(route->path), 1);
    if (bytes_is(bytes_split(&rest, '/'), "_breakwater"))
        problem_add(&loader->problems, line,
                    "paths under /_breakwater are reserved, so no call could come this way; "
                    "choose another");
}

struct ranked {
    size_t path_length;
    size_t place;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    if (a->path_length != b->path_length)
        return a->path_length > b->path_length ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

static void sort_routes(struct loader *loader)
{
    struct config *config = loader->config;
    struct ranked *order = storage_alloc(&loader->scratch, config->route_count, sizeof *order);
    struct route *sorted = storage_alloc(loader->storage, config->route_count, sizeof *sorted);
    for (size_t i = 0; i < config->route_count; i++)
        order[i] = (struct ranked){bytes_of(config->routes[i].path).len, i};
    qsort(order, config->route_count, sizeof *order, compare_ranked);
    for (size_t i = 0; i < config->route_count; i++)
        sorted[i] = config->routes[order[i].place];
    config->routes = sorted;
}

void routes_read(struct loader *loader, const struct node *routes)
{
    struct config *config = loader->config;
    struct input list = {.loader = loader, .node = routes, .line = routes ? routes->line : 0};
    size_t listed = routes ? input_item_count(&list) : 0;
    config->route_count = listed ? listed : config->upstream_count;
    config->routes = storage_alloc(&loader->scratch, config->route_count, sizeof *config->routes);
    int *lines = storage_alloc(&loader->scratch, config->route_count, sizeof *lines);
    for (size_t i = 0; i < listed; i++) {
        struct input item = input_item(&list, i);
        lines[i] = item.line;
        read_route(loader, &item, &config->routes[i]);
    }
    for (size_t i = listed; i < config->route_count; i++) {
        lines[i] = loader->notes[i].line;
        make_implicit_route(loader, &config->upstreams[i], &config->routes[i]);
    }
    for (size_t i = 0; i < config->route_count; i++)
        check_unreserved(loader, &config->routes[i], lines[i]);
    routes_name(loader, lines);
    for (size_t i = 0; i < listed; i++)
        if (config->routes[i].recover.summary_route)
            ((struct route *)config->routes[i].recover.summary_route)->name =
                config->routes[i].name;
    if (listed)
        routes_check_reachable(loader, lines);
    sort_routes(loader);
}
