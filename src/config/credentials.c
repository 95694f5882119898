#include "config/credentials.h"

#include "base/alloc.h"
#include "base/scan.h"
#include "base/url.h"

#include <ctype.h>

/* Scrubbing anything shorter would riddle ordinary words. */
enum { SECRET_MIN = 4 };

static const char *usual_key_header(enum upstream_api api)
{
    if (api == API_ANTHROPIC)
        return "x-api-key";
    return api == API_GEMINI ? "x-goog-api-key" : "Authorization";
}

static void read_key_file(const struct section *section, struct upstream *upstream)
{
    struct input input = section_input(section, "key_file");
    const char *problem = NULL;
    char *key = config_read_key_file(upstream->key_file, &problem);
    if (key)
        upstream->key = storage_adopt(section->loader->storage, key);
    else
        input_refuse(&input, "%s %s (relative names start at %s/)", input_shown(&input).text,
                     problem, section->loader->folder);
}

static void refuse_both(const struct section *section, const char *one, const char *other)
{
    struct input input = section_input(section, other);
    if (input.node && section_line(section, one))
        input_refuse(&input, "cannot stand beside %s; keep one", one);
}

/* By its last word, as in X-Auth-Token, subscription-key and client_secret. */
static bool sounds_secret(struct bytes name)
{
    static const char *const words[] = {"auth",      "authorization", "apikey",     "code",
                                        "key",       "password",      "secret",     "sig",
                                        "signature", "token",         "credential", "credentials"};
    size_t start = name.len;
    while (start > 0 && isalnum((unsigned char)name.data[start - 1]))
        start--;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (bytes_is_caseless(bytes_skip(name, start), words[i]))
            return start == 0 || strcmp(words[i], "code") != 0;
    return false;
}

static void add_secret(struct loader *loader, struct upstream *upstream, struct bytes secret)
{
    upstream->has_credentials |= secret.len > 0;
    if (secret.len >= SECRET_MIN)
        upstream->secrets.items[upstream->secrets.count++] = storage_copy(loader->storage, secret);
}

static void find_header_secrets(const struct section *section, struct upstream *upstream)
{
    for (size_t i = 0; i < upstream->headers.count; i++) {
        struct bytes name = bytes_of(upstream->headers.items[i].name);
        const char *value = upstream->headers.items[i].value;
        bool carries_key = upstream->key_header && bytes_is_caseless(name, upstream->key_header);
        if (carries_key && upstream->key) {
            struct input input = section_input(section, "headers");
            input_refuse(&input, "%s is where the key goes; remove one of the two",
                         upstream->key_header);
        }
        if (!carries_key && !config_is_credential_header(section->loader->config, name) &&
            !sounds_secret(name))
            continue;
        add_secret(section->loader, upstream, bytes_of(value));
        /* An error may echo the token without its scheme. */
        const char *space = strrchr(value, ' ');
        if (space)
            add_secret(section->loader, upstream, bytes_of(space + 1));
    }
}

static void find_query_secrets(const struct section *section, struct upstream *upstream)
{
    struct buffer decoded = {0};
    for (struct bytes rest = bytes_of(upstream->query); rest.len > 0;) {
        struct bytes value = bytes_split(&rest, '&');
        struct bytes name = bytes_split(&value, '=');
        bool carries_key = upstream->key_query && bytes_is(name, upstream->key_query);
        if (carries_key && upstream->key) {
            struct input input = section_input(section, "key_query");
            input_refuse(&input, "the url already has this parameter; remove it there");
        }
        if (!carries_key && !sounds_secret(name))
            continue;
        add_secret(section->loader, upstream, value);
        decoded.len = 0;
        url_decode(&decoded, value);
        if (decoded.len != value.len)
            add_secret(section->loader, upstream, bytes_of(buffer_text(&decoded)));
    }
    buffer_free(&decoded);
}

static void check_pool(const struct section *section, const struct string_list *keys)
{
    struct input input = section_input(section, "keys");
    if (input.node && (input_item_count(&input) == 0 || keys->count > MAX_KEYS)) {
        input_refuse(&input, "has %zu keys; give 1 to %d", keys->count, MAX_KEYS);
        return;
    }
    for (size_t i = 0; i < keys->count; i++)
        for (size_t other = 0; other < i; other++)
            if (strcmp(keys->items[i], keys->items[other]) == 0)
                input_refuse(&input, "keys %zu and %zu are the same; remove one", other + 1, i + 1);
}

static void make_pool(const struct section *section, struct upstream *upstream)
{
    check_pool(section, &upstream->keys);
    if (upstream->keys.count > 0) {
        upstream->key = upstream->keys.items[0];
    } else if (upstream->key) {
        upstream->keys.items = storage_alloc(section->loader->storage, 1, sizeof(char *));
        upstream->keys.items[upstream->keys.count++] = upstream->key;
    }
}

void credentials_resolve(const struct section *section, struct upstream *upstream)
{
    refuse_both(section, "key", "key_file");
    refuse_both(section, "key", "keys");
    refuse_both(section, "keys", "key_file");
    refuse_both(section, "key_header", "key_query");
    if (upstream->key_file && !upstream->key)
        read_key_file(section, upstream);
    make_pool(section, upstream);
    if (!upstream->key_header && !upstream->key_query)
        upstream->key_header = usual_key_header(upstream->api);
    upstream->has_credentials = section_line(section, "key") || section_line(section, "keys") ||
                                section_line(section, "key_file") || upstream->tls.cert;

    size_t places = upstream->headers.count;
    for (const char *at = upstream->query; *at; at++)
        places += *at == '=';
    upstream->secrets.items = storage_alloc(section->loader->storage, 2 * places, sizeof(char *));
    find_header_secrets(section, upstream);
    find_query_secrets(section, upstream);
}

static void add_other_secret(struct loader *loader, struct upstream *upstream, struct bytes secret)
{
    struct string_list *list = &upstream->other_secrets;
    void **known =
        names_slot(&loader->other_secrets, storage_printf(&loader->scratch, "%zu %.*s",
                                                          upstream->index, BYTES_ARG(secret)));
    if (*known || secret.len < SECRET_MIN)
        return;
    *known = upstream;
    /* Its room is the next power of two. */
    if ((list->count & (list->count - 1)) == 0) {
        const char **roomier = storage_alloc(loader->storage, 2 * list->count, sizeof(char *));
        for (size_t i = 0; i < list->count; i++)
            roomier[i] = list->items[i];
        list->items = roomier;
    }
    list->items[list->count++] = storage_copy(loader->storage, secret);
}

/* path is optional. True if its query has a secret. */
static bool search_path(struct loader *loader, struct upstream *upstream, const char *path)
{
    struct bytes query = bytes_of(path);
    struct buffer decoded = {0};
    bool found = false;
    for (bytes_split(&query, '?'); query.len > 0;) {
        struct bytes value = bytes_split(&query, '&');
        if (!sounds_secret(bytes_split(&value, '=')) || value.len == 0 ||
            bytes_find(value, BYTES("{")))
            continue;
        found = true;
        decoded.len = 0;
        url_decode(&decoded, value);
        add_other_secret(loader, upstream, value);
        add_other_secret(loader, upstream, bytes_of(buffer_text(&decoded)));
    }
    buffer_free(&decoded);
    return found;
}

/* Some tools take their key in the body, where most fields named *_key are no secret. */
static bool search_field(struct loader *loader, struct upstream *upstream, const struct pair *field)
{
    struct bytes name = bytes_of(field->name);
    bool other_key = bytes_ends_with(name, "_key") && !bytes_ends_with(name, "api_key");
    if (!upstream_is_tool(upstream) || other_key || !sounds_secret(name))
        return false;
    struct buffer text = {0};
    scan_string_decode(bytes_of(field->value), &text);
    add_other_secret(loader, upstream, bytes_of(buffer_text(&text)));
    bool found = text.len > 0;
    buffer_free(&text);
    return found;
}

void credentials_search_upstream(struct loader *loader, struct upstream *upstream)
{
    /* No caller can spend the probe's. */
    search_path(loader, upstream, upstream->policy.breaker.probe);
    for (size_t i = 0; i < upstream->operation_count; i++)
        upstream->has_credentials |=
            search_path(loader, upstream, upstream->operations[i].verify.get);
}

void credentials_search_target(struct loader *loader, const struct target *target)
{
    struct upstream *upstream = &loader->config->upstreams[target->upstream->index];
    upstream->has_credentials |= search_path(loader, upstream, target->path);
    upstream->has_credentials |= search_path(loader, upstream, target->stream_path);
    for (size_t i = 0; i < target->set.count; i++)
        upstream->has_credentials |= search_field(loader, upstream, &target->set.items[i]);
}

void credentials_hide_all(struct loader *loader, struct upstream *upstream)
{
    upstream->secrets.items =
        storage_alloc(loader->storage, 2 + upstream->headers.count, sizeof(char *));
    add_secret(loader, upstream, bytes_of(upstream->base_path));
    add_secret(loader, upstream, bytes_of(upstream->query));
    for (size_t i = 0; i < upstream->headers.count; i++)
        add_secret(loader, upstream, bytes_of(upstream->headers.items[i].value));
}
