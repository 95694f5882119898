/* Where the daemon keeps its records, and the services that it reports to. */
#include "base/url.h"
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

/* Expands a service's URL. False when there is none: ${NAME:-} turns it off where that is unset. */
static bool is_in_use(const struct section *top, struct input *url, const char *companion)
{
    struct input other = section_input(top, companion);
    if (!url->node && other.node && !top->misspelt)
        input_refuse(&other, "would have nowhere to go; add %s", url->setting->name);
    return url->node && input_expand(url) && (url->text[0] || !strstr(url->node->text, "${"));
}

/* NULL after a problem. */
static struct upstream *make_service(const struct input *url, const char *name,
                                     struct pair_list headers, struct url_parts *parts)
{
    struct loader *loader = url->loader;
    struct upstream *service = storage_alloc(loader->storage, 1, sizeof *service);
    *service = (struct upstream){
        .index = loader->config->upstream_count,
        .name = name,
        .api = API_HTTP,
        .key_header = "Authorization",
        .headers = headers,
        .policy = loader->defaults,
    };
    return upstream_set_url(url, service, parts) ? service : NULL;
}

void notify_resolve(const struct section *top)
{
    struct loader *loader = top->loader;
    struct input url = section_input(top, "notify.url");
    struct url_parts parts;
    if (!is_in_use(top, &url, "notify.headers"))
        return;
    struct upstream *webhook = make_service(&url, "notify", loader->config->notify.headers, &parts);
    if (!webhook)
        return;
    if (parts.ends_in_slash)
        webhook->base_path = storage_printf(loader->storage, "%s/", webhook->base_path);
    credentials_hide_all(loader, webhook);
    loader->config->notify.upstream = webhook;
}

void otlp_resolve(const struct section *top)
{
    struct loader *loader = top->loader;
    struct input url = section_input(top, "otlp.url");
    struct url_parts parts;
    if (!is_in_use(top, &url, "otlp.headers"))
        return;
    struct upstream *collector = make_service(&url, "otlp", loader->config->otlp.headers, &parts);
    if (!collector)
        return;
    if (!bytes_ends_with(parts.path, "/v1/traces"))
        collector->base_path =
            storage_printf(loader->storage, "%s/v1/traces", collector->base_path);
    credentials_hide_all(loader, collector);
    loader->config->otlp.upstream = collector;
}

/* NULL for none. */
static const char *decoded_copy(struct loader *loader, struct bytes text)
{
    struct buffer decoded = {0};
    url_decode(&decoded, text);
    const char *copy = text.len > 0 ? storage_copy(loader->storage, buffer_bytes(&decoded)) : NULL;
    buffer_free(&decoded);
    return copy;
}

static void read_redis_account(const struct input *url, struct bytes userinfo)
{
    struct config *config = url->loader->config;
    /* As for redis-cli, a lone word is the password, unless that is given apart. */
    if (userinfo.len > 0 && (memchr(userinfo.data, ':', userinfo.len) || config->redis.password))
        config->redis.user = decoded_copy(url->loader, bytes_split(&userinfo, ':'));
    if (userinfo.len > 0 && config->redis.password)
        input_refuse(url, "has a password, and so has redis.password; keep one");
    else if (userinfo.len > 0)
        config->redis.password = decoded_copy(url->loader, userinfo);
}

void redis_resolve(const struct section *top)
{
    enum { REDIS_PORT = 6379 };
    struct config *config = top->loader->config;
    struct input url = section_input(top, "redis.url");
    struct url_parts parts;
    if (!is_in_use(top, &url, "redis.password"))
        return;
    const char *fault = url_split(url.text, &parts);
    if (bytes_is_caseless(parts.scheme, "rediss") || bytes_is_caseless(parts.scheme, "valkeys"))
        fault = "asks for TLS, which Breakwater does not speak to Redis; use redis:// through a "
                "local TLS tunnel";
    else if (!bytes_is_caseless(parts.scheme, "redis") &&
             !bytes_is_caseless(parts.scheme, "valkey"))
        fault = "does not start with redis://";
    else if (!fault && parts.query.len > 0)
        fault = "has a query, which would be ignored; remove it";
    else if (!fault && parts.path.len > 0 &&
             !bytes_to_int(bytes_skip(parts.path, 1), &config->redis.database))
        fault = "has a path that is not the number of a database";
    if (fault) {
        input_refuse(&url, "the URL %s%s", fault,
                     strchr(url.text, '@') ? ". A password with / ? or # goes in redis.password"
                                           : "");
        return;
    }
    if (bytes_starts_with(parts.host, "["))
        parts.host = (struct bytes){parts.host.data + 1, parts.host.len - 2};
    config->redis.host = storage_copy(top->loader->storage, parts.host);
    config->redis.port = parts.port >= 0 ? parts.port : REDIS_PORT;
    read_redis_account(&url, parts.userinfo);
}
