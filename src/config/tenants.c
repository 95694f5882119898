/* The tenants: their names, keys and routes. */
#include "config/section.h"

bool tenant_name_is_valid(struct bytes name)
{
    char text[NAME_SIZE];
    bytes_store(text, sizeof text, name);
    return name.len > 0 && strlen(text) == name.len && name_is_valid(text, "._-:@");
}

struct digest tenant_key_digest(struct bytes key)
{
    struct digester *digester = digester_new();
    digester_add(digester, key);
    return digester_finish(digester);
}

const struct tenant *config_tenant(const struct config *config, struct bytes name)
{
    for (size_t i = 0; i < config->tenant_count; i++)
        if (bytes_is_caseless(name, config->tenants[i].name))
            return &config->tenants[i];
    return config->any_tenant;
}

bool tenant_may_use(const struct tenant *tenant, const struct route *route)
{
    for (size_t i = 0; tenant && i < tenant->routes.count; i++)
        if (strcmp(tenant->routes.items[i], route->name) == 0)
            return true;
    return !tenant || tenant->routes.count == 0;
}

/* A route that was made for an upstream goes by its name or its path. */
static const char *route_named(const struct config *config, const char *name,
                               struct nearest *nearest)
{
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route *route = &config->routes[i];
        if (!route->name)
            continue;
        if (strcmp(route->name, name) == 0 ||
            (route->implicit && (strcmp(route->path, name) == 0 || !strcmp(route->path + 1, name))))
            return route->name;
    }
    for (size_t i = 0; i < config->route_count; i++)
        if (config->routes[i].name)
            nearest_offer(nearest, bytes_of(config->routes[i].name));
    return NULL;
}

static void resolve_routes(const struct section *section, struct tenant *tenant, bool routes_known)
{
    struct input input = section_input(section, "routes");
    if (input.node && input_item_count(&input) == 0)
        input_refuse(&input, "is empty; name a route, or remove the key to allow all");
    for (size_t i = 0; routes_known && i < tenant->routes.count; i++) {
        struct nearest nearest = {.typed = tenant->routes.items[i]};
        tenant->routes.items[i] = route_named(section->loader->config, nearest.typed, &nearest);
        if (tenant->routes.items[i])
            continue;
        input_refuse(&input, "no route is named %s; the nearest is \"%.*s\"",
                     shown(nearest.typed).text, BYTES_ARG(nearest.best));
        return;
    }
}

static void check_key(const struct section *section, const struct member *member,
                      struct tenant *tenant)
{
    struct loader *loader = section->loader;
    if (tenant->key) {
        tenant->key_digest = tenant_key_digest(bytes_of(tenant->key));
        for (const struct tenant *other = loader->config->tenants; other < tenant; other++)
            if (other->key && digest_equal(&other->key_digest, &tenant->key_digest))
                problem_add(&loader->problems, section_line(section, "key"),
                            "key: tenant %s has the same one; give each its own",
                            shown(other->name).text);
        return;
    }
    /* Elsewhere that amounts to leaving the key out. Here it would open the door. */
    for (size_t i = 0; !section->faulty && i < member->value->count; i++)
        if (strcmp(member->value->members[i].key, "key") == 0)
            problem_add(&loader->problems, member->value->members[i].line,
                        "key: is empty, so anyone could call as tenant %s; give one, or remove it",
                        shown(tenant->name).text);
}

static void read_tenant(struct loader *loader, const struct member *member, bool routes_known)
{
    struct config *config = loader->config;
    bool is_any = strcmp(member->key, "*") == 0;
    const struct tenant *namesake = config_tenant(config, bytes_of(member->key));
    if (!is_any && !tenant_name_is_valid(bytes_of(member->key)))
        problem_add(&loader->problems, member->line,
                    "the tenant name %s must be \"*\", or at most %d ASCII letters, digits and "
                    ". _ - : @",
                    shown(member->key).text, NAME_SIZE - 1);
    else if (namesake != config->any_tenant)
        problem_add(&loader->problems, member->line,
                    "tenant %s differs only in letter case from another; rename one",
                    shown(member->key).text);

    struct tenant *tenant = &config->tenants[config->tenant_count];
    *tenant = (struct tenant){.number = config->tenant_count++,
                              .name = storage_copy(loader->storage, bytes_of(member->key)),
                              .retries_per_minute = ANY_RETRIES};
    if (is_any)
        config->any_tenant = tenant;
    struct section section = {.level = LEVEL_TENANT, .record = tenant};
    if (!section_read(loader, &section, member->value, member->line))
        return;
    check_key(&section, member, tenant);
    resolve_routes(&section, tenant, routes_known);
    config->keyed_tenants += tenant->key != NULL;
}

void tenants_read(struct loader *loader, const struct node *tenants)
{
    if (!tenants)
        return;
    if (tenants->kind != NODE_MAP || tenants->count > MAX_TENANTS) {
        problem_add(&loader->problems, tenants->line,
                    "tenants: expected a mapping of at most %d by name, with no dashes, such as "
                    "acme: {rpm: 600}",
                    MAX_TENANTS);
        return;
    }
    bool routes_known = loader->problems.count == 0;
    loader->config->tenants = storage_alloc(loader->storage, tenants->count, sizeof(struct tenant));
    for (size_t i = 0; i < tenants->count; i++)
        read_tenant(loader, &tenants->members[i], routes_known);
}
