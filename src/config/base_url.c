#include "config/base_url.h"

#include "base/url.h"
#include "config/address.h"
#include "config/values.h"

#include <ctype.h>

enum { HOST_MAX = 253, PORT_MAX = 65535 };

static bool has_dot_segment(struct bytes path)
{
    struct buffer decoded = {0};
    url_decode(&decoded, path);
    bool found = false;
    for (struct bytes rest = buffer_bytes(&decoded); rest.len > 0 && !found;) {
        struct bytes segment = bytes_split(&rest, '/');
        found = bytes_is(segment, ".") || bytes_is(segment, "..");
    }
    buffer_free(&decoded);
    return found;
}

const char *url_path_fault(struct bytes path)
{
    for (size_t i = 0; i < path.len; i++) {
        unsigned char letter = (unsigned char)path.data[i];
        if (letter == '#')
            return "has a #fragment, which is never sent; remove it, or write # as %23";
        if (letter == '{' || letter == '}')
            return "has a placeholder; the only one is {model}, in a target's path or stream_path";
        if (letter <= ' ' || letter >= 0x7F || strchr("\"<>\\", letter))
            return "has a space or another character that a URL cannot hold; percent-encode it";
    }
    return has_dot_segment(bytes_split(&path, '?')) ? "has a . or .. segment; write it out" : NULL;
}

static const char *host_fault(struct bytes host)
{
    struct ip_address ip;
    if (host.len == 0)
        return "has no host";
    if (host.data[0] == '[')
        return ip_parse(host, &ip) ? NULL : "has a malformed IPv6 address; write one like [::1]";
    for (size_t i = 0; i < host.len; i++)
        if (!isalnum((unsigned char)host.data[i]) && !strchr("._-", host.data[i]))
            return "has a host with other characters than ASCII letters, digits and . _ -";
    return host.len > HOST_MAX ? "has a host name that is too long" : NULL;
}

static const char *split_authority(struct bytes authority, struct url_parts *parts)
{
    const char *at = memrchr(authority.data, '@', authority.len);
    if (at) {
        parts->userinfo = bytes_take(authority, (size_t)(at - authority.data));
        authority = bytes_skip(authority, parts->userinfo.len + 1);
    }
    parts->host = authority;
    const char *colon = memrchr(authority.data, ':', authority.len);
    if (colon && !bytes_ends_with(authority, "]")) {
        int64_t port = 0;
        parts->host.len = (size_t)(colon - authority.data);
        if (!bytes_to_int(bytes_skip(authority, parts->host.len + 1), &port) || port > PORT_MAX)
            return "has a port that is not a number up to 65535";
        parts->port = (int)port;
    }
    return host_fault(parts->host);
}

const char *url_split(const char *text, struct url_parts *parts)
{
    *parts = (struct url_parts){.port = -1};
    size_t length = 0;
    while (text[length] && (isalnum((unsigned char)text[length]) || strchr("+-.", text[length])))
        length++;
    if (strncmp(text + length, "://", 3) == 0) {
        parts->scheme = (struct bytes){text, length};
        text += length + 3;
    }
    struct bytes authority = {text, strcspn(text, "/?#")};
    struct bytes rest = bytes_of(text + authority.len);
    const char *fault = split_authority(authority, parts);
    if (!fault)
        fault = url_path_fault(rest);
    parts->path = bytes_split(&rest, '?');
    parts->query = rest;
    parts->ends_in_slash = bytes_ends_with(parts->path, "/");
    while (bytes_ends_with(parts->path, "/"))
        parts->path.len--;
    return fault;
}

static int default_port(struct bytes scheme)
{
    if (bytes_is_caseless(scheme, "https"))
        return 443;
    return bytes_is_caseless(scheme, "http") ? 80 : -1;
}

int url_port(const struct url_parts *parts)
{
    return parts->port >= 0 ? parts->port : default_port(parts->scheme);
}

const char *url_origin(struct config_storage *storage, const struct url_parts *parts)
{
    struct buffer text = {0};
    buffer_printf(&text, "%.*s://%.*s", BYTES_ARG(parts->scheme), BYTES_ARG(parts->host));
    if (url_port(parts) != default_port(parts->scheme))
        buffer_printf(&text, ":%d", parts->port);
    const char *origin = storage_copy_lower(storage, buffer_bytes(&text));
    buffer_free(&text);
    return origin;
}

static bool read_origin(const struct input *input, void *field)
{
    struct url_parts parts;
    if (url_split(input->text, &parts) || parts.scheme.len == 0 || parts.userinfo.data ||
        parts.path.len > 0 || parts.query.len > 0)
        return input_refuse(input, "write each origin in full, with no path or wildcard, like "
                                   "https://app.example.com or http://localhost:3000");
    *(const char **)field = url_origin(input->loader->storage, &parts);
    return true;
}

static bool read_host(const struct input *input, void *field)
{
    struct url_parts parts;
    if (url_split(input->text, &parts) || parts.scheme.len > 0 || parts.userinfo.data ||
        parts.port >= 0 || parts.path.len > 0 || parts.query.len > 0)
        return input_refuse(input, "give a host name alone, like llm.localhost, with no scheme, "
                                   "port, path or wildcard");
    *(const char **)field = storage_copy_lower(input->loader->storage, parts.host);
    return true;
}

static const struct value_type origin = {.read = read_origin};

const struct value_type type_origins = {"list of origins", sizeof(struct string_list),
                                        .each = &origin};
const struct value_type type_host = {"host name", sizeof(char *), .read = read_host};
