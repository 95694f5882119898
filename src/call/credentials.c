#include "call/credentials.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/hash.h"
#include "base/url.h"
#include "state/keyring.h"

/* A shorter "key" is a placeholder, and replacing it would only garble the text. */
enum { SHORTEST_SECRET = 4 };

#define REDACTED BYTES("[redacted]")
/* Stands for a client's secret until all are out. No secret can match it, and it is shorter than
 * any, whereas secrets that are parts of "[redacted]" would double the text with each one. */
#define GAP BYTES("\0")

bool upstream_has_own_key(const struct upstream *upstream)
{
    return upstream->key || upstream->secrets.count > 0;
}

bool upstream_speaks(const struct upstream *upstream, enum api_family family)
{
    return api_family_of(upstream->api) == family ||
           (upstream->api == API_GEMINI && family == FAMILY_OPENAI);
}

bool credentials_in_parameter(const struct call *call, struct bytes name)
{
    if (!call->route->is_tool && (bytes_is(name, "key") || bytes_is(name, "access_token")))
        return true;
    for (size_t i = 0; i < call->route->target_count; i++) {
        const char *parameter = call->route->targets[i].upstream->key_query;
        if (parameter && bytes_is(name, parameter))
            return true;
    }
    return false;
}

/* What an HTTP client sends when its token is unset. */
static bool is_blank(struct bytes value)
{
    return value.len == 0 || bytes_is_caseless(value, "bearer");
}

size_t credentials_visit(const struct call *call, enum credential_kind kind,
                         void (*visit)(void *context, struct bytes value), void *context)
{
    const struct http_request *request = call_request(call);
    bool wants_cookies = kind == CREDENTIAL_COOKIE;
    size_t count = 0;
    for (size_t i = 0; i < request->headers.count; i++) {
        const struct header *header = &request->headers.items[i];
        if (bytes_is_caseless(header->name, "cookie") == wants_cookies &&
            config_is_credential_header(call->config, header->name)) {
            visit(context, header->value);
            count += !is_blank(header->value);
        }
    }
    for (struct bytes rest = request->query; !wants_cookies && rest.len > 0;) {
        struct bytes value = bytes_split(&rest, '&');
        if (credentials_in_parameter(call, bytes_split(&value, '='))) {
            visit(context, value);
            count += !is_blank(value);
        }
    }
    return count;
}

static void add_to_hash(void *hash, struct bytes value)
{
    *(uint64_t *)hash = hash_bytes(*(uint64_t *)hash, value);
}

uint64_t credentials_hash_client(const struct call *call)
{
    /* A fleet's replicas must come to the same id, and it goes to Redis, so it must be one-way. */
    bool in_fleet = call->config->redis.host != NULL;
    uint64_t seed = in_fleet ? 0 : call->desk->commons->hash_seed;
    uint64_t hash = seed;
    if (credentials_visit(call, CREDENTIAL_KEY, add_to_hash, &hash) == 0)
        credentials_visit(call, CREDENTIAL_COOKIE, add_to_hash, &hash);
    if (hash == seed)
        return 0;
    return in_fleet ? digest_short((struct bytes){(const char *)&hash, sizeof hash}) : hash;
}

bool credentials_forwarded(const struct call *call, const struct target *target)
{
    const struct upstream *upstream = target->upstream;
    if (upstream->forward_credentials != FORWARD_UNSET)
        return upstream->forward_credentials == FORWARD_YES;
    /* On an implicit route the client has named the upstream itself, in its base URL. */
    return !upstream_has_own_key(upstream) && upstream == call->route->targets[0].upstream &&
           (call->route->implicit || upstream_speaks(upstream, call->family));
}

uint64_t credentials_key_id(const struct call *call, const struct target *target, int key)
{
    const struct upstream *upstream = target->upstream;
    if (upstream_has_own_key(upstream))
        return keyring_id(upstream, key);
    return credentials_forwarded(call, target) ? call->client_key_id : 0;
}

struct bytes credentials_without_scheme(struct bytes value)
{
    return bytes_starts_with_caseless(value, "bearer ") ? bytes_trim(bytes_skip(value, 7)) : value;
}

static struct bytes client_key(const struct call *call)
{
    static const char *const names[] = {"x-api-key", "x-goog-api-key", "api-key", "authorization"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bytes value = headers_get(&call_request(call)->headers, names[i]);
        if (value.len > 0)
            return credentials_without_scheme(value);
    }
    return NO_BYTES;
}

struct bytes credentials_key_to_send(const struct call *call, const struct leg *leg)
{
    const struct upstream *upstream = leg->target->upstream;
    bool must_move = !upstream_has_own_key(upstream) && !upstream_speaks(upstream, call->family) &&
                     credentials_forwarded(call, leg->target);
    return must_move ? client_key(call) : buffer_bytes(&leg->key);
}

static bool replace_spelling(struct held *text, struct bytes secret, struct bytes with)
{
    struct bytes rest = held_bytes(text);
    const char *found = bytes_find(rest, secret);
    if (!found)
        return true;
    struct held clean = {.budget = text->budget};
    bool fits = true;
    for (; found && fits; found = bytes_find(rest, secret)) {
        size_t before = (size_t)(found - rest.data);
        fits = held_append(&clean, bytes_take(rest, before)) && held_append(&clean, with);
        rest = bytes_skip(rest, before + secret.len);
    }
    fits = fits && held_append(&clean, rest);
    held_free(text);
    *text = clean;
    return fits;
}

/* As it is, as a URL spells it, and as JSON that escapes slashes does. */
static bool replace_secret(struct held *text, struct bytes secret, struct bytes with)
{
    if (secret.len < SHORTEST_SECRET)
        return true;
    struct buffer in_url = {0};
    struct buffer in_json = {0};
    url_encode(&in_url, secret, "");
    for (size_t i = 0; i < secret.len; i++) {
        if (secret.data[i] == '/' || secret.data[i] == '"' || secret.data[i] == '\\')
            buffer_append_char(&in_json, '\\');
        buffer_append_char(&in_json, secret.data[i]);
    }
    bool fits = replace_spelling(text, secret, with) &&
                replace_spelling(text, buffer_bytes(&in_url), with) &&
                replace_spelling(text, buffer_bytes(&in_json), with);
    buffer_free(&in_url);
    buffer_free(&in_json);
    return fits;
}

bool scrub_own_keys(const struct leg *leg, struct bytes text, struct held *out)
{
    const struct string_list *secrets = &leg->target->upstream->secrets;
    bool fits = held_append(out, text) && replace_secret(out, buffer_bytes(&leg->key), REDACTED);
    const struct string_list *pool = &leg->target->upstream->keys;
    for (size_t i = 0; fits && i < pool->count; i++)
        fits = replace_secret(out, bytes_of(pool->items[i]), REDACTED);
    for (size_t i = 0; fits && i < secrets->count; i++)
        fits =
            replace_secret(out, credentials_without_scheme(bytes_of(secrets->items[i])), REDACTED);
    const struct string_list *others = &leg->target->upstream->other_secrets;
    for (size_t i = 0; fits && i < others->count; i++)
        fits = replace_secret(out, bytes_of(others->items[i]), REDACTED);
    if (!fits)
        held_free(out);
    return fits;
}

/* Errors echo keys, and so do links to a URL that had one in its query. */
bool headers_may_echo_keys(const struct leg *leg, int status)
{
    const struct upstream *upstream = leg->target->upstream;
    return upstream->other_secrets.count > 0 ||
           (upstream_has_own_key(upstream) &&
            (status >= 300 || upstream->key_query || *upstream->query));
}

struct scrubbing {
    struct held text;
    bool fits;
};

static void scrub_credential(void *context, struct bytes value)
{
    struct scrubbing *clean = context;
    clean->fits =
        clean->fits && replace_secret(&clean->text, credentials_without_scheme(value), GAP);
}

char *scrub_all_keys(const struct call *call, const struct leg *leg, struct bytes text)
{
    struct scrubbing clean = {.text.budget = &call->desk->commons->budget};
    clean.fits = scrub_own_keys(leg, text, &clean.text);
    credentials_visit(call, CREDENTIAL_COOKIE, scrub_credential, &clean);
    credentials_visit(call, CREDENTIAL_KEY, scrub_credential, &clean);
    bool fits = clean.fits && replace_spelling(&clean.text, GAP, REDACTED);
    char *copy = fits && clean.text.len > 0 ? bytes_copy(held_bytes(&clean.text)) : NULL;
    held_free(&clean.text);
    return copy;
}
