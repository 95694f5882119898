#include "net/browser.h"

#include <arpa/inet.h>

struct bytes host_without_port(struct bytes host)
{
    if (bytes_starts_with(host, "[")) {
        const char *bracket = memchr(host.data, ']', host.len);
        return bracket ? bytes_take(host, (size_t)(bracket - host.data) + 1) : host;
    }
    return bytes_split(&host, ':');
}

static bool is_loopback_address(struct bytes name)
{
    char text[INET6_ADDRSTRLEN];
    if (name.len >= sizeof text)
        return false;
    if (bytes_starts_with(name, "[") && bytes_ends_with(name, "]")) {
        struct in6_addr address;
        bytes_store(text, sizeof text, bytes_take(bytes_skip(name, 1), name.len - 2));
        return inet_pton(AF_INET6, text, &address) == 1 &&
               (IN6_IS_ADDR_LOOPBACK(&address) ||
                (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET));
    }
    struct in_addr address;
    bytes_store(text, sizeof text, name);
    return inet_pton(AF_INET, text, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

static bool is_loopback_name(struct bytes name)
{
    size_t suffix_len = strlen(".localhost");
    return is_loopback_address(name) || bytes_is_caseless(name, "localhost") ||
           (name.len > suffix_len &&
            bytes_is_caseless(bytes_skip(name, name.len - suffix_len), ".localhost"));
}

/* A page can point a name of its own at 127.0.0.1, and is then its own origin; only Host tells. */
static bool host_is_expected(const struct config *config, struct bytes host)
{
    struct bytes name = host_without_port(host);
    if (bytes_ends_with(name, "."))
        name.len--;
    if (host.len == 0 || is_loopback_name(name))
        return true;
    for (size_t i = 0; i < config->route_count; i++)
        if (config->routes[i].host && bytes_is_caseless(name, config->routes[i].host))
            return true;
    return false;
}

static bool is_own_origin(const struct http_request *request, struct bytes origin)
{
    return request->host.len > 0 && bytes_starts_with_caseless(origin, "http://") &&
           bytes_equal_caseless(bytes_skip(origin, strlen("http://")), request->host);
}

/* A link in an alert must work. The page holds no data, and refuses to be framed. */
static bool opens_dashboard(enum port port, const struct http_request *request)
{
    return port == PORT_ADMIN && bytes_is(request->method, "GET") && bytes_is(request->path, "/");
}

/* A page is listed so that it can call models, which is no reason to let it steer. */
static bool only_reads(const struct http_request *request)
{
    return bytes_is(request->method, "GET") || bytes_is(request->method, "HEAD") ||
           bytes_is(request->method, "OPTIONS");
}

bool browser_origin_is_listed(const struct config *config, const struct http_request *request)
{
    if (config->origins.count == 0)
        return false;
    struct bytes origin = headers_get(&request->headers, "origin");
    for (size_t i = 0; i < config->origins.count; i++)
        if (origin.len > 0 && bytes_is_caseless(origin, config->origins.items[i]))
            return true;
    return false;
}

const char *browser_refusal(const struct config *config, enum port port,
                            const struct http_request *request)
{
    bool trusts_loopback = port == PORT_PROXY
                               ? config->listen.loopback && !config_demands_tenant_key(config)
                               : config->admin.listen.loopback && !config->admin.token;
    if (trusts_loopback && !host_is_expected(config, request->host))
        return "The Host of this request is neither a loopback name nor the `host` of a route.";
    struct bytes origin = headers_get(&request->headers, "origin");
    if (browser_origin_is_listed(config, request))
        return port == PORT_ADMIN && !config->admin.token && !is_own_origin(request, origin) &&
                       !only_reads(request)
                   ? "A page from `origins` can change something here only with admin.token, which "
                     "is not set."
                   : NULL;
    if (origin.data && !(port == PORT_ADMIN && is_own_origin(request, origin)))
        return "Web pages may call only from an origin that is listed in `origins`.";
    if (bytes_is_caseless(headers_get(&request->headers, "sec-fetch-site"), "cross-site") &&
        !opens_dashboard(port, request))
        return "Another site may call only from an origin that is listed in `origins`.";
    return NULL;
}

static struct bytes preflight_method(const struct http_request *request)
{
    return bytes_is(request->method, "OPTIONS")
               ? headers_get(&request->headers, "access-control-request-method")
               : NO_BYTES;
}

bool browser_is_preflight(const struct config *config, const struct http_request *request)
{
    return preflight_method(request).data && browser_origin_is_listed(config, request);
}

/* A browser rejects an answer that names two origins, so the upstream's own fields must go. */
static void remove_cors(struct headers *headers)
{
    size_t kept = 0;
    for (size_t i = 0; i < headers->count; i++)
        if (!bytes_starts_with_caseless(headers->items[i].name, "access-control-"))
            headers->items[kept++] = headers->items[i];
    headers->count = kept;
}

void browser_add_cors(const struct http_request *request, struct headers *headers)
{
    remove_cors(headers);
    headers_add(headers, BYTES("Access-Control-Allow-Origin"),
                headers_get(&request->headers, "origin"));
    headers_add(headers, BYTES("Vary"), BYTES("Origin"));
    struct bytes method = preflight_method(request);
    if (!method.data) {
        headers_add(headers, BYTES("Access-Control-Expose-Headers"), BYTES("*"));
        return;
    }
    headers_add(headers, BYTES("Access-Control-Allow-Methods"), method);
    struct bytes fields = headers_get(&request->headers, "access-control-request-headers");
    if (fields.len > 0)
        headers_add(headers, BYTES("Access-Control-Allow-Headers"), fields);
    if (headers_get(&request->headers, "access-control-request-private-network").data)
        headers_add(headers, BYTES("Access-Control-Allow-Private-Network"), BYTES("true"));
    headers_add(headers, BYTES("Access-Control-Max-Age"), BYTES("600"));
}
