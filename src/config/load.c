/* From a file to a config: the order of the steps, and the checks on the top level. */
#include "base/alloc.h"
#include "config/address.h"
#include "config/base_url.h"
#include "config/environment.h"
#include "config/files.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Links are not followed: a mounted volume replaces what they point to. */
static const char *folder_of(struct loader *loader, const char *file)
{
    const char *slash = strrchr(file, '/');
    struct bytes folder = {file, slash ? (size_t)(slash - file) : 0};
    if (file[0] == '/')
        return storage_copy(&loader->scratch, folder);
    const char *current = storage_adopt(&loader->scratch, getcwd(NULL, 0));
    return storage_printf(&loader->scratch, "%s%s%.*s", current ? current : ".", slash ? "/" : "",
                          BYTES_ARG(folder));
}

/* NULL after a problem. */
static const struct node *read_document(struct loader *loader, const char *file)
{
    struct buffer text = {0};
    const struct node *root = NULL;
    int error = file ? file_read(file, DOCUMENT_MAX_BYTES, &text) : 0;
    if (error == EFBIG)
        problem_add(&loader->problems, 0, "is larger than %d MiB, the limit for a config",
                    DOCUMENT_MAX_BYTES >> 20);
    else if (error)
        problem_add(&loader->problems, 0, "cannot be read: %s", strerror(error));
    else
        root = document_read(buffer_bytes(&text), &loader->scratch, &loader->problems);
    buffer_free(&text);
    return root;
}

static void check_exposure(const struct section *top, const struct config *config)
{
    struct input listen = section_input(top, "listen");
    struct input admin = section_input(top, "admin.listen");
    bool open =
        !config->listen.loopback && !config->allow_anonymous && !config_demands_tenant_key(config);
    for (size_t i = 0; open && i < config->upstream_count; i++) {
        if (config->upstreams[i].has_credentials) {
            input_refuse(&listen,
                         "anyone who can reach %s could spend the key of upstream %s; listen on "
                         "127.0.0.1, give every tenant a key, or set allow_anonymous: true if the "
                         "network is trusted",
                         config->listen.text, shown(config->upstreams[i].name).text);
            break;
        }
    }
    if (!config->admin.listen.loopback && !section_line(top, "admin.token"))
        input_refuse(&admin, "%s is open to other machines; set admin.token, or use 127.0.0.1",
                     config->admin.listen.text);
    if (addresses_clash(&config->listen, &config->admin.listen))
        input_refuse(admin.node ? &admin : &listen,
                     "listen (%s) and admin.listen (%s) need different ports", config->listen.text,
                     config->admin.listen.text);
}

static void check_read_token(const struct section *top, const struct config *config)
{
    struct input given = section_input(top, "admin.read_token");
    if (!config->admin.read_token)
        return;
    if (!section_line(top, "admin.token"))
        input_refuse(&given,
                     "limits nothing while the port asks for no token; set admin.token too");
    else if (config->admin.token && strcmp(config->admin.token, config->admin.read_token) == 0)
        input_refuse(&given, "is the same as admin.token, and so could steer; choose another");
}

/* Behind a proxy, an address is the proxy's to make sense of. */
static void check_loops(struct loader *loader)
{
    const struct config *config = loader->config;
    for (size_t i = 0; !config->only_presets && i < config->upstream_count; i++) {
        const struct upstream *upstream = &config->upstreams[i];
        const struct upstream_note *note = &loader->notes[i];
        struct url_parts url;
        if (upstream->origin && bytes_of(upstream->proxy).len == 0 &&
            !url_split(upstream->origin, &url) &&
            address_takes(&config->listen, url.host, url_port(&url)))
            problem_add(&loader->problems, note->url_line ? note->url_line : note->line,
                        "url: upstream %s is at Breakwater's own address (listen), so its calls "
                        "would go round in a circle; give the server's address, or listen on "
                        "another port",
                        shown(upstream->name).text);
    }
}

static void inherit(const struct section *top, const char *key, const char *text,
                    struct address *address)
{
    struct input input = section_input(top, key);
    input.text = text;
    if (text)
        type_address.read(&input, address);
}

static void read_everything(struct loader *loader, const struct node *root)
{
    struct section top = {.level = LEVEL_TOP, .record = loader->config};
    loader->config->budgets.session_retries = ANY_RETRIES;
    if (!section_read(loader, &top, root, root->line))
        return;
    inherit(&top, "listen", loader->inherited.listen, &loader->config->listen);
    inherit(&top, "admin.listen", loader->inherited.admin_listen, &loader->config->admin.listen);
    tls_files_check(&top, &loader->config->tls);

    struct section defaults = {.level = LEVEL_DEFAULTS};
    struct input given = section_input(&top, "defaults");
    section_read(loader, &defaults, given.node, given.line);
    loader->defaults = policy_stock();
    section_apply_policy(&defaults, &loader->defaults);
    loader->config->waiting_room = loader->defaults.bulkhead;

    const struct node *upstreams = section_input(&top, "upstreams").node;
    loader->upstreams_unknown = !upstreams && top.misspelt;
    upstreams_read(loader, upstreams);
    routes_read(loader, section_input(&top, "routes").node);
    tenants_read(loader, section_input(&top, "tenants").node);
    store_resolve(&top);
    redis_resolve(&top);
    notify_resolve(&top);
    otlp_resolve(&top);
    check_read_token(&top, loader->config);
    check_exposure(&top, loader->config);
    check_loops(loader);
}

static void read_admin_only(struct loader *loader, const struct node *root)
{
    problems_free(&loader->problems);
    struct node only = *root;
    if (root->kind == NODE_MAP)
        only.count = 0;
    for (size_t i = 0; root->kind == NODE_MAP && i < root->count; i++)
        if (strcmp(root->members[i].key, "admin") == 0)
            only = (struct node){.kind = NODE_MAP, .members = &root->members[i], .count = 1};
    struct section top = {.level = LEVEL_TOP, .record = loader->config};
    section_read(loader, &top, &only, root->line);
}

static struct config *load(const char *file, char *const *environment,
                           struct inherited_addresses inherited, struct buffer *errors,
                           void (*read_root)(struct loader *loader, const struct node *root))
{
    struct config *config = alloc_zeroed(1, sizeof *config);
    atomic_init(&config->references, 1);
    config->storage = alloc_zeroed(1, sizeof *config->storage);
    struct loader loader = {.config = config, .storage = config->storage, .inherited = inherited};
    if (file) {
        config->file = storage_copy(config->storage, bytes_of(file));
        loader.folder = folder_of(&loader, file);
    }
    environment_index(&loader, environment);
    const struct node *root = read_document(&loader, file);
    if (root)
        read_root(&loader, root);

    if (loader.problems.count > 0) {
        problems_write(&loader.problems, file, errors);
        config_release(config);
        config = NULL;
    }
    problems_free(&loader.problems);
    names_free(&loader.variables);
    names_free(&loader.upstreams);
    names_free(&loader.checked_pem);
    names_free(&loader.schemas);
    names_free(&loader.other_secrets);
    storage_free(&loader.scratch);
    return config;
}

struct config *config_load(const char *file, char *const *environment, struct buffer *errors)
{
    return config_load_inheriting(file, environment, (struct inherited_addresses){0}, errors);
}

struct config *config_load_inheriting(const char *file, char *const *environment,
                                      struct inherited_addresses inherited, struct buffer *errors)
{
    return load(file, environment, inherited, errors, read_everything);
}

struct config *config_load_admin(const char *file, char *const *environment, struct buffer *errors)
{
    return load(file, environment, (struct inherited_addresses){0}, errors, read_admin_only);
}
