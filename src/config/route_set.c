/* What concerns the routes together: unique names, and that each can match. A route with no path
 * had a fault of its own, and is passed over. */
#include "config/loader.h"

#include <ctype.h>

/* Leaves room in a name for "#" and a number. */
enum { STEM_MAX = NAME_SIZE - 8 };

struct sharing {
    size_t routes;
    size_t numbered;
};

static const char *name_stem(struct loader *loader, const char *path)
{
    char *stem =
        storage_copy(&loader->scratch, bytes_take(bytes_of(path[0] ? path : "/"), STEM_MAX));
    for (char *at = stem; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._-/", *at))
            *at = '_';
    return stem;
}

static struct sharing *sharing_of(struct loader *loader, struct names *stems, const char *stem)
{
    void **slot = names_slot(stems, stem);
    if (!*slot)
        *slot = storage_alloc(&loader->scratch, 1, sizeof(struct sharing));
    return *slot;
}

static void claim_given_names(struct loader *loader, const int *lines, struct names *taken)
{
    struct route *routes = loader->config->routes;
    for (size_t i = 0; i < loader->config->route_count; i++) {
        if (!routes[i].name)
            continue;
        void **owner = names_slot(taken, routes[i].name);
        if (*owner)
            problem_add(&loader->problems, lines[i],
                        "the route on line %d is already named %s; rename one",
                        lines[(struct route *)*owner - routes], shown(routes[i].name).text);
        else
            *owner = &routes[i];
    }
}

void routes_name(struct loader *loader, const int *lines)
{
    struct route *routes = loader->config->routes;
    struct names taken = {0};
    struct names stems = {0};
    claim_given_names(loader, lines, &taken);
    for (size_t i = 0; i < loader->config->route_count; i++)
        if (routes[i].path)
            sharing_of(loader, &stems, name_stem(loader, routes[i].path))->routes++;
    for (size_t i = 0; i < loader->config->route_count; i++) {
        if (!routes[i].path)
            continue;
        const char *stem = name_stem(loader, routes[i].path);
        struct sharing *sharing = sharing_of(loader, &stems, stem);
        if (routes[i].name) {
            sharing->numbered++;
            continue;
        }
        const char *name = sharing->routes == 1 ? stem : NULL;
        while (!name || names_get(&taken, name))
            name = storage_printf(&loader->scratch, "%s#%zu", stem, ++sharing->numbered);
        routes[i].name = storage_copy(loader->storage, bytes_of(name));
        *names_slot(&taken, name) = &routes[i];
    }
    names_free(&taken);
    names_free(&stems);
}

enum { FAMILY_COUNT = FAMILY_HTTP + 1 };

/* For one path, host and model pattern: the line of the first route that takes each API. */
struct claim {
    int lines[FAMILY_COUNT];
};

/* The patterns claimed so far under one path and host; "" stands for a route with no models. */
static struct names *patterns_of(struct loader *loader, struct names *places, const char *path,
                                 const char *host)
{
    void **slot = names_slot(places, storage_printf(&loader->scratch, "%s %s", path, host));
    if (!*slot)
        *slot = storage_alloc(&loader->scratch, 1, sizeof(struct names));
    return *slot;
}

static void add_claim(const struct names *patterns, const char *pattern, struct claim *found)
{
    const struct claim *claim = names_get(patterns, pattern);
    for (size_t family = 0; claim && family < FAMILY_COUNT; family++)
        if (!found->lines[family])
            found->lines[family] = claim->lines[family];
}

/* A pattern is covered by itself, by none at all, and by any start of it with a * after. */
static void find_claims(const struct names *patterns, const char *pattern, struct claim *found)
{
    add_claim(patterns, "", found);
    add_claim(patterns, pattern, found);
    struct buffer wider = {0};
    for (size_t length = 0; patterns->root && pattern[0] && length <= strlen(pattern); length++) {
        wider.len = 0;
        buffer_append(&wider, (struct bytes){pattern, length});
        buffer_append_char(&wider, '*');
        add_claim(patterns, buffer_text(&wider), found);
    }
    buffer_free(&wider);
}

static bool takes_family(const struct route *route, size_t family)
{
    return !route->apis || (route->apis & (1U << family));
}

static struct string_list patterns_in(const struct route *route)
{
    static const char *any[] = {""};
    return route->models.count ? route->models : (struct string_list){any, 1};
}

/* The line of the first of the routes that leave this one nothing, or 0. */
static int hidden_by(const struct route *route, const struct names *same_host,
                     const struct names *any_host)
{
    struct string_list patterns = patterns_in(route);
    int first = 0;
    for (size_t i = 0; i < patterns.count; i++) {
        struct claim found = {{0}};
        find_claims(same_host, patterns.items[i], &found);
        if (any_host != same_host)
            find_claims(any_host, patterns.items[i], &found);
        for (size_t family = 0; family < FAMILY_COUNT; family++) {
            if (!takes_family(route, family))
                continue;
            if (!found.lines[family])
                return 0;
            if (!first || found.lines[family] < first)
                first = found.lines[family];
        }
    }
    return first;
}

static void stake_claims(struct loader *loader, const struct route *route, int line,
                         struct names *claims)
{
    struct string_list patterns = patterns_in(route);
    for (size_t i = 0; i < patterns.count; i++) {
        void **slot = names_slot(claims, patterns.items[i]);
        if (!*slot)
            *slot = storage_alloc(&loader->scratch, 1, sizeof(struct claim));
        struct claim *claim = *slot;
        for (size_t family = 0; family < FAMILY_COUNT; family++)
            if (takes_family(route, family) && !claim->lines[family])
                claim->lines[family] = line;
    }
}

void routes_check_reachable(struct loader *loader, const int *lines)
{
    const struct config *config = loader->config;
    struct names places = {0};
    struct names **claims = storage_alloc(&loader->scratch, config->route_count, sizeof(void *));
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route *route = &config->routes[i];
        if (!route->path)
            continue;
        claims[i] = patterns_of(loader, &places, route->path, route->host ? route->host : "");
        int earlier = hidden_by(route, claims[i], patterns_of(loader, &places, route->path, ""));
        if (earlier)
            problem_add(&loader->problems, lines[i],
                        "this route can never match, because the one on line %d comes first; put "
                        "the narrower one above, or list fallbacks in one route's \"to\"",
                        earlier);
        stake_claims(loader, route, lines[i], claims[i]);
    }
    for (size_t i = 0; i < config->route_count; i++)
        if (claims[i])
            names_free(claims[i]);
    names_free(&places);
}
