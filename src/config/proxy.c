#include "config/proxy.h"

#include "base/alloc.h"
#include "config/address.h"
#include "config/environment.h"
#include "config/values.h"

/* Returns NULL or a fault. */
static const char *normalise(struct config_storage *storage, const char *text, const char **proxy)
{
    static const char *const schemes[] = {"http",    "https",  "socks4",
                                          "socks4a", "socks5", "socks5h"};
    struct url_parts parts;
    const char *fault = url_split(text, &parts);
    if (fault)
        return fault;
    if (parts.path.len > 0 || parts.query.len > 0 || strpbrk(text, " \t\r\n"))
        return "must look like http://user:password@host:3128, with the password percent-encoded";
    const char *rest = text + (parts.scheme.len ? parts.scheme.len + strlen("://") : 0);
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (parts.scheme.len == 0 || bytes_is_caseless(parts.scheme, schemes[i])) {
            *proxy =
                storage_printf(storage, "%s://%.*s", schemes[i], (int)strcspn(rest, "/?"), rest);
            return NULL;
        }
    }
    return "must start with http://, https://, socks4://, socks4a://, socks5:// or socks5h://";
}

static bool read_proxy(const struct input *input, void *field)
{
    struct bytes text = bytes_of(input->text);
    *(const char **)field = "";
    if (bytes_is_caseless(text, "none"))
        return true;
    /* Or "false" and "direct" would be taken for host names. */
    if (!strpbrk(input->text, ":."))
        return input_refuse(input, "give a URL like http://host:3128, or none");
    const char *fault = normalise(input->loader->storage, input->text, field);
    return !fault || input_refuse(input, "the URL %s", fault);
}

const struct value_type type_proxy = {"URL, or none", sizeof(char *), .secret = true,
                                      .read = read_proxy};

/* range is an address with an optional /BITS. */
static bool range_holds(struct bytes range, const struct ip_address *ip)
{
    struct ip_address network;
    int64_t width = ip->family == AF_INET ? 32 : 128;
    int64_t bits = width;
    if (!ip_parse(bytes_split(&range, '/'), &network) || network.family != ip->family ||
        (range.len > 0 && !bytes_to_int(range, &bits)) || bits > width)
        return false;
    for (int64_t bit = 0; bit < bits; bit++)
        if ((network.octets[bit / 8] ^ ip->octets[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

static bool entry_exempts(struct bytes entry, const struct url_parts *url)
{
    struct ip_address ip;
    bool numeric = ip_parse(url->host, &ip);
    if (bytes_is(entry, "*") || (numeric && range_holds(entry, &ip)))
        return true;
    const char *colon = memrchr(entry.data, ':', entry.len);
    if (colon) {
        int64_t port = 0;
        size_t length = (size_t)(colon - entry.data);
        if (!bytes_to_int(bytes_skip(entry, length + 1), &port) || port != url_port(url))
            return false;
        entry.len = length;
    }
    if (numeric)
        return range_holds(entry, &ip);
    entry = bytes_skip(entry, bytes_starts_with(entry, "*"));
    entry = bytes_skip(entry, bytes_starts_with(entry, "."));
    if (entry.len == 0 || entry.len > url->host.len)
        return false;
    size_t start = url->host.len - entry.len;
    return bytes_equal_caseless(bytes_skip(url->host, start), entry) &&
           (start == 0 || url->host.data[start - 1] == '.');
}

static bool is_exempt(const struct loader *loader, const struct url_parts *url)
{
    struct bytes list = environment_get(loader, "no_proxy");
    if (list.len == 0)
        list = environment_get(loader, "NO_PROXY");
    while (list.len > 0) {
        for (struct bytes words = bytes_split(&list, ','); words.len > 0;) {
            struct bytes entry = bytes_trim(bytes_split(&words, ' '));
            if (entry.len > 0 && entry_exempts(entry, url))
                return true;
        }
    }
    return host_is_loopback(url->host);
}

const char *proxy_from_environment(struct loader *loader, const struct url_parts *url)
{
    bool tls = bytes_is_caseless(url->scheme, "https");
    const char *const variables[] = {tls ? "https_proxy" : "http_proxy",
                                     tls ? "HTTPS_PROXY" : "HTTP_PROXY", "all_proxy", "ALL_PROXY"};
    const char *proxy = "";
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        struct bytes value = environment_get(loader, variables[i]);
        if (value.len == 0)
            continue;
        if (is_exempt(loader, url))
            break;
        const char *fault =
            normalise(loader->storage, storage_copy(&loader->scratch, value), &proxy);
        if (fault)
            problem_add(&loader->problems, 0, "the URL in the variable %s %s", variables[i], fault);
        break;
    }
    return proxy;
}
