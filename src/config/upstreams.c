#include "base/alloc.h"
#include "config/credentials.h"
#include "config/files.h"
#include "config/operations.h"
#include "config/presets.h"
#include "config/proxy.h"

static bool read_prices(const struct input *input, void *field)
{
    if (!input_is_mapping(input, "{\"gpt-5*\": {input: 1.25, output: 10}}"))
        return false;
    struct loader *loader = input->loader;
    struct price_list *list = field;
    list->items = storage_alloc(loader->storage, input->node->count, sizeof *list->items);
    for (; list->count < input->node->count; list->count++) {
        const struct member *member = &input->node->members[list->count];
        struct price *price = &list->items[list->count];
        struct section section = {.level = LEVEL_PRICE, .record = price};
        price->model = storage_copy(loader->storage, bytes_of(member->key));
        section_read(loader, &section, member->value, member->line);
        if (!section_line(&section, "cached_input"))
            price->cached_input = price->input;
        if (!section_line(&section, "cache_write"))
            price->cache_write = price->input;
    }
    return true;
}

const struct value_type type_prices = {"mapping", sizeof(struct price_list), .compound = true,
                                       .read = read_prices};

static const char *endpoint_at_end(struct bytes path)
{
    static const char *const endpoints[] = {
        "/chat/completions", "/completions",           "/responses", "/messages", "/embeddings",
        ":generateContent",  ":streamGenerateContent",
    };
    for (size_t i = 0; i < COUNT_OF(endpoints); i++)
        if (bytes_ends_with(path, endpoints[i]))
            return endpoints[i];
    return NULL;
}

static const char *upstream_url_fault(const char *text, struct url_parts *url)
{
    const char *fault = url_split(text, url);
    if (!bytes_is_caseless(url->scheme, "http") && !bytes_is_caseless(url->scheme, "https"))
        return "must start with https:// or http://";
    if (url->userinfo.data)
        return "has a user or password in it; use key, or an Authorization entry in headers";
    return !fault && url->port == 0 ? "has port 0; give the port that the server listens on"
                                    : fault;
}

bool upstream_set_url(const struct input *input, struct upstream *upstream, struct url_parts *url)
{
    struct loader *loader = input->loader;
    const char *fault = upstream_url_fault(input->text, url);
    if (fault)
        return input_refuse(input, "the URL %s", fault);
    upstream->origin = url_origin(loader->storage, url);
    upstream->base_path = storage_copy(loader->storage, url->path);
    upstream->query = storage_copy(loader->storage, url->query);
    if (!upstream->proxy)
        upstream->proxy = proxy_from_environment(loader, url);
    return true;
}

static void set_url(const struct input *input, struct upstream *upstream)
{
    struct loader *loader = input->loader;
    struct url_parts url;
    if (!upstream_set_url(input, upstream, &url))
        return;
    loader->notes[upstream->index].ends_in_slash = url.ends_in_slash;
    if (!upstream_is_tool(upstream))
        loader->notes[upstream->index].endpoint = endpoint_at_end(url.path);
    loader->notes[upstream->index].url_line = input->line;
    if (bytes_is_caseless(url.scheme, "http") && (upstream->tls.ca || upstream->tls.cert) &&
        !bytes_starts_with(bytes_of(upstream->proxy), "https:"))
        input_refuse(input,
                     "is plain http, so tls would not be used; write https://, or remove tls");
}

static void explain_missing(const struct section *section, const struct upstream *upstream,
                            bool has_url)
{
    struct loader *loader = section->loader;
    struct buffer advice = {0};
    if (has_url) {
        buffer_append_text(&advice, "needs \"api\" beside its url: ");
        setting_write_range(section_input(section, "api").setting, &advice);
    } else {
        buffer_append_text(&advice, "needs \"url\" and \"api\", unless it is a preset; ");
        presets_suggest(upstream->name, &advice);
    }
    problem_add(&loader->problems, loader->notes[upstream->index].line, "upstream %s %s",
                shown(upstream->name).text, buffer_text(&advice));
    buffer_free(&advice);
}

/* Settles url and api, from the keys or a preset. */
static void resolve_server(const struct section *section, struct upstream *upstream)
{
    const struct preset *preset =
        preset_named(upstream->preset ? upstream->preset : upstream->name);
    bool has_api = section_line(section, "api");
    if (preset && !has_api)
        upstream->api = preset->api;
    section->loader->notes[upstream->index].api_known = !section->faulty && (preset || has_api);

    struct input url = section_input(section, "url");
    bool refused = url.node && !input_expand(&url);
    bool has_url = refused || (url.node && (url.text[0] || !strstr(url.node->text, "${")));
    if (!has_url && preset)
        url.text = preset->url;
    if (!refused && (has_url || preset))
        set_url(&url, upstream);
    if (!preset && !(has_url && has_api) && !section->misspelt && !section_line(section, "preset"))
        explain_missing(section, upstream, has_url);

    /* The host says more about who answers than the name does. */
    if (!upstream->preset && preset_at(upstream->origin))
        preset = preset_at(upstream->origin);
    upstream->preset = preset ? preset->name : NULL;
}

static void register_name(struct loader *loader, struct upstream *upstream, int line)
{
    const char *name = upstream->name;
    if (!name_is_valid(name, "._-") || !name[strspn(name, ".")])
        problem_add(&loader->problems, line,
                    "the upstream name %s must be at most %d ASCII letters, digits and . _ -",
                    shown(name).text, NAME_SIZE - 1);
    void **slot =
        names_slot(&loader->upstreams, storage_copy_lower(&loader->scratch, bytes_of(name)));
    if (*slot)
        problem_add(&loader->problems, line,
                    "upstream %s differs only in letter case from the one on line %d; rename one",
                    shown(name).text, loader->notes[((struct upstream *)*slot)->index].line);
    else
        *slot = upstream;
}

static void read_upstream(struct loader *loader, const struct member *member)
{
    struct config *config = loader->config;
    struct upstream *upstream = &config->upstreams[config->upstream_count];
    *upstream = (struct upstream){
        .index = config->upstream_count++,
        .name = storage_copy(loader->storage, bytes_of(member->key)),
        .origin = "",
        .query = "",
        .policy = loader->defaults,
    };
    loader->notes[upstream->index].line = member->line;
    register_name(loader, upstream, member->line);

    struct section section = {.level = LEVEL_UPSTREAM, .record = upstream};
    if (!section_read(loader, &section, member->value, member->line))
        return;
    resolve_server(&section, upstream);
    credentials_resolve(&section, upstream);
    tls_files_check(&section, &upstream->tls);
    section_apply_policy(&section, &upstream->policy);
    operations_read(&section, upstream);
    credentials_search_upstream(loader, upstream);
}

void upstreams_read(struct loader *loader, const struct node *upstreams)
{
    if (upstreams && upstreams->kind != NODE_MAP) {
        problem_add(&loader->problems, upstreams->line,
                    "upstreams: expected a mapping by name, with no dashes, such as openai: {}");
        loader->upstreams_unknown = true;
        return;
    }
    bool listed = upstreams && upstreams->count > 0;
    loader->config->only_presets = !listed;
    size_t count = listed ? upstreams->count : preset_count;
    loader->config->upstreams = storage_alloc(loader->storage, count, sizeof(struct upstream));
    loader->notes = storage_alloc(&loader->scratch, count, sizeof *loader->notes);
    for (size_t i = 0; i < count; i++)
        read_upstream(loader,
                      listed ? &upstreams->members[i] : &(struct member){.key = presets[i].name});
}
