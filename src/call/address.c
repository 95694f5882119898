#include "call/address.h"

#include "base/url.h"
#include "call/credentials.h"

#include <ctype.h>

enum { MAX_DECODINGS = 3 };

static bool has_dot_segment(struct bytes path)
{
    size_t dots = 0;
    bool only_dots = true;
    for (size_t i = 0; i <= path.len; i++) {
        /* Some servers take a backslash for a slash, or ignore what follows a semicolon. */
        bool ends_name = i == path.len || strchr("/\\;", path.data[i]);
        if (ends_name && only_dots && (dots == 1 || dots == 2))
            return true;
        dots = ends_name ? 0 : dots + (path.data[i] == '.');
        only_dots = ends_name || (only_dots && path.data[i] == '.');
    }
    return false;
}

bool path_climbs(struct bytes path)
{
    struct buffer decoded = {0};
    for (int i = 0; i < MAX_DECODINGS && bytes_find(path, BYTES("%")); i++) {
        struct buffer again = {0};
        url_decode(&again, path);
        buffer_free(&decoded);
        decoded = again;
        path = buffer_bytes(&decoded);
    }
    bool climbs = bytes_find(path, BYTES(".")) && has_dot_segment(path);
    buffer_free(&decoded);
    return climbs;
}

const char *address_template(const struct call *call, const struct target *target)
{
    switch (call->facts.endpoint) {
    case ENDPOINT_COUNT_TOKENS:
    case ENDPOINT_MODEL_LIST:
    case ENDPOINT_MODEL_INFO:
    case ENDPOINT_STATE:
        return NULL; /* sent to an inference endpoint, a token count would be answered and billed */
    default:
        return call->facts.framing != FRAMING_WHOLE && target->stream_path ? target->stream_path
                                                                           : target->path;
    }
}

static void expand_template(struct bytes template, struct bytes model, const char *keep,
                            struct buffer *out)
{
    const struct bytes hole = BYTES("{model}");
    for (const char *found; (found = bytes_find(template, hole));) {
        size_t before = (size_t)(found - template.data);
        buffer_append(out, bytes_take(template, before));
        url_encode(out, model, keep);
        template = bytes_skip(template, before + hole.len);
    }
    buffer_append(out, template);
}

/* v1, v1beta, v4. */
static bool is_version(struct bytes segment)
{
    return segment.len >= 2 && segment.data[0] == 'v' && isdigit((unsigned char)segment.data[1]);
}

static bool has_version(struct bytes path)
{
    while (path.len > 0)
        if (is_version(bytes_split(&path, '/')))
            return true;
    return false;
}

static struct bytes last_segment(struct bytes path)
{
    const char *slash = path.len ? memrchr(path.data, '/', path.len) : NULL;
    return slash ? bytes_skip(path, (size_t)(slash - path.data) + 1) : path;
}

/* Takes the first segment off *path if it passes the test. */
static struct bytes take_segment_if(struct bytes *path, bool (*test)(struct bytes))
{
    struct bytes rest = *path;
    while (bytes_starts_with(rest, "//"))
        rest = bytes_skip(rest, 1);
    struct bytes after_slash = bytes_skip(rest, 1);
    struct bytes segment = bytes_split(&after_slash, '/');
    bool taken = test(segment);
    *path = taken ? bytes_skip(rest, 1 + segment.len) : rest;
    return taken ? segment : NO_BYTES;
}

static bool is_openai(struct bytes segment)
{
    return bytes_is(segment, "openai");
}

/* The version that a path without one needs below a base without one; often none. */
static struct bytes missing_version(const struct call *call, const struct leg *leg,
                                    struct bytes path)
{
    const struct upstream *upstream = leg->target->upstream;
    /* OpenAI's convention is that a base URL is complete; the others' SDKs add the version. */
    bool base_is_complete = api_family_of(upstream->api) == FAMILY_OPENAI && *upstream->base_path;
    bool has_own_scheme = has_version(path) || bytes_starts_with(path, "/api/") ||
                          bytes_starts_with(path, "/openai/");
    if (base_is_complete || has_own_scheme)
        return NO_BYTES;
    struct bytes of_route = last_segment(bytes_of(call->route->path));
    if (call->facts.endpoint == ENDPOINT_OTHER && !is_version(of_route))
        return NO_BYTES;
    return upstream->api == API_GEMINI ? BYTES("v1beta") : BYTES("v1");
}

/* Appends path so that the API's version stands once, whether the base, the client or neither
 * gave it. */
static void append_mended(const struct call *call, const struct leg *leg, struct bytes path,
                          struct buffer *url)
{
    const struct upstream *upstream = leg->target->upstream;
    struct bytes base = bytes_of(upstream->base_path);
    struct bytes version = NO_BYTES;
    for (struct bytes next; (next = take_segment_if(&path, is_version)).len > 0;)
        version = next;

    bool compatible_endpoint = upstream->api == API_GEMINI && call->family != FAMILY_GEMINI;
    if (compatible_endpoint) {
        take_segment_if(&path, is_openai);
        version = BYTES("v1beta");
    } else if (version.len == 0) {
        version = missing_version(call, leg, path);
    }
    /* Gateways put their own version early in the base, and expect Anthropic's after it. */
    bool base_has_it =
        upstream->api == API_ANTHROPIC ? is_version(last_segment(base)) : has_version(base);
    if (!base_has_it && version.len > 0) {
        buffer_append_char(url, '/');
        buffer_append(url, version);
    }
    if (compatible_endpoint && !is_openai(last_segment(base)))
        buffer_append_text(url, "/openai");
    buffer_append(url, path);
}

static void append_client_path(const struct call *call, const struct leg *leg, struct buffer *url)
{
    if (call->route->is_tool) {
        buffer_append(url, call->subpath);
    } else if (leg->dialect != call->facts.dialect) {
        struct translation_order order = leg_translation_order(call, leg);
        append_mended(call, leg, bytes_of(translate_path(&order)), url);
    } else if (call->facts.model_in_path && leg->target->model) {
        struct buffer renamed = {0};
        request_path_with_model(call->subpath, leg->model, &renamed);
        append_mended(call, leg, buffer_bytes(&renamed), url);
        buffer_free(&renamed);
    } else {
        append_mended(call, leg, call->subpath, url);
    }
}

static void add_parameters(struct buffer *query, struct bytes parameters)
{
    if (query->len > 0 && parameters.len > 0)
        buffer_append_char(query, '&');
    buffer_append(query, parameters);
}

/* The client's parameters, less those that the config sets and credentials that stay here. */
static void append_client_query(const struct call *call, const struct leg *leg, struct bytes fixed,
                                struct buffer *url)
{
    bool forwarded = credentials_forwarded(call, leg->target);
    /* Anthropic's SDKs add ?beta=true, but not where a cloud serves Claude at its own path. */
    bool on_other_cloud = leg->dialect == DIALECT_MESSAGES && address_template(call, leg->target);
    struct buffer name = {0};
    char separator = '?';
    for (struct bytes rest = call_request(call)->query; rest.len > 0;) {
        struct bytes parameter = bytes_split(&rest, '&');
        struct bytes value = parameter;
        name.len = 0;
        url_decode(&name, bytes_split(&value, '='));
        if (url_query_find(fixed, buffer_bytes(&name), NULL) ||
            (on_other_cloud && bytes_is(buffer_bytes(&name), "beta")) ||
            (!forwarded && credentials_in_parameter(call, buffer_bytes(&name))))
            continue;
        buffer_append_char(url, separator);
        buffer_append(url, parameter);
        separator = '&';
    }
    buffer_free(&name);
}

void address_write(const struct call *call, const struct leg *leg, struct buffer *url)
{
    const struct upstream *upstream = leg->target->upstream;
    bool is_probe = leg->step.kind == STEP_PROBE;
    struct bytes template = is_probe            ? bytes_of(upstream->policy.breaker.probe)
                            : leg->path.len > 0 ? buffer_bytes(&leg->path)
                                                : bytes_of(address_template(call, leg->target));
    struct buffer fixed = {0};
    buffer_append_text(url, upstream->origin);
    size_t path_start = url->len;
    buffer_append_text(url, upstream->base_path);
    if (template.len > 0) {
        struct bytes query = template;
        expand_template(bytes_split(&query, '?'), leg->model, ":@", url);
        expand_template(query, leg->model, "", &fixed);
    } else {
        append_client_path(call, leg, url);
    }
    if (url->len == path_start)
        buffer_append_char(url, '/');

    add_parameters(&fixed, bytes_of(upstream->query));
    struct bytes key = upstream->key_query ? credentials_key_to_send(call, leg) : NO_BYTES;
    if (key.len > 0) {
        add_parameters(&fixed, bytes_of(upstream->key_query));
        buffer_append_char(&fixed, '=');
        url_encode(&fixed, key, "");
    }
    size_t path_end = url->len;
    if (!is_probe && leg->path.len == 0 && leg->dialect == call->facts.dialect)
        append_client_query(call, leg, buffer_bytes(&fixed), url);
    if (fixed.len > 0) {
        buffer_append_char(url, url->len == path_end ? '?' : '&');
        buffer_append(url, buffer_bytes(&fixed));
    }
    buffer_free(&fixed);
}

static bool ends_component(struct bytes rest)
{
    return rest.len == 0 || rest.data[0] == '/' || rest.data[0] == '?' || rest.data[0] == '#';
}

bool address_rewrite_location(const struct call *call, const struct leg *leg, struct bytes location,
                              struct buffer *out)
{
    const struct upstream *upstream = leg->target->upstream;
    if (bytes_starts_with_caseless(location, upstream->origin))
        location = bytes_skip(location, strlen(upstream->origin));
    else if (!bytes_starts_with(location, "/"))
        return false;
    struct bytes below = bytes_skip(location, strlen(upstream->base_path));
    if (!bytes_starts_with(location, upstream->base_path) || !ends_component(below) ||
        bytes_starts_with(location, "//") || bytes_starts_with(below, "//"))
        return false;
    buffer_append_text(out, call->route->path);
    if (!*call->route->path && !bytes_starts_with(below, "/"))
        buffer_append_char(out, '/');
    buffer_append(out, below);
    return true;
}
