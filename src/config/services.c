/* Where the daemon keeps its records, and whom it tells of an escalation. */
#include "config/base_url.h"
#include "config/credentials.h"
#include "config/environment.h"

#include <sys/stat.h>

static const char *default_store_path(struct loader *loader)
{
    static const char *const places[][2] = {
        {"STATE_DIRECTORY", ""},
        {"XDG_STATE_HOME", "/breakwater"},
        {"HOME", "/.local/state/breakwater"},
        {NULL, NULL},
    };
    for (size_t i = 0; places[i][0]; i++) {
        struct bytes value = environment_get(loader, places[i][0]);
        /* systemd joins a unit's folders with colons. */
        struct bytes folder = i == 0 ? bytes_split(&value, ':') : value;
        if (!bytes_starts_with(folder, "/"))
            continue;
        while (bytes_ends_with(folder, "/"))
            folder.len--;
        return storage_printf(loader->storage, "%.*s%s/breakwater.db", BYTES_ARG(folder),
                              places[i][1]);
    }
    return NULL;
}

void store_resolve(const struct section *top)
{
    struct config *config = top->loader->config;
    struct input input = section_input(top, "store.path");
    const char *path = config->store.path;
    struct stat status;
    if (!path)
        config->store.path = default_store_path(top->loader);
    else if (bytes_ends_with(bytes_of(path), "/") ||
             (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        input_refuse(&input, "%s is a folder; name a file in it, such as breakwater.db",
                     input_shown(&input).text);
    else if (bytes_ends_with(bytes_of(path), "/:memory:"))
        input_refuse(&input, "records must outlive the process; name a file");
}

void notify_resolve(const struct section *top)
{
    struct loader *loader = top->loader;
    struct input url = section_input(top, "notify.url");
    struct input headers = section_input(top, "notify.headers");
    if (!url.node && headers.node && !top->misspelt)
        input_refuse(&headers, "have nowhere to go; add notify.url");
    /* ${WEBHOOK:-} turns it off where the variable is unset. */
    if (!url.node || !input_expand(&url) || (!url.text[0] && strstr(url.node->text, "${")))
        return;
    struct upstream *webhook = storage_alloc(loader->storage, 1, sizeof *webhook);
    *webhook = (struct upstream){
        .index = loader->config->upstream_count,
        .name = "notify",
        .api = API_HTTP,
        .key_header = "Authorization",
        .headers = loader->config->notify.headers,
        .policy = loader->defaults,
    };
    struct url_parts parts;
    if (!upstream_set_url(&url, webhook, &parts))
        return;
    if (parts.ends_in_slash)
        webhook->base_path = storage_printf(loader->storage, "%s/", webhook->base_path);
    credentials_hide_all(loader, webhook);
    loader->config->notify.upstream = webhook;
}
