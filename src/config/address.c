#include "config/address.h"

#include "config/base_url.h"
#include "config/values.h"

#include <arpa/inet.h>

bool ip_parse(struct bytes text, struct ip_address *ip)
{
    char plain[INET6_ADDRSTRLEN];
    bool bracketed = bytes_starts_with(text, "[") && bytes_ends_with(text, "]");
    if (bracketed)
        text = (struct bytes){text.data + 1, text.len - 2};
    if (text.len >= sizeof plain)
        return false;
    bytes_store(plain, sizeof plain, text);
    *ip = (struct ip_address){.family = bracketed || strchr(plain, ':') ? AF_INET6 : AF_INET};
    return inet_pton(ip->family, plain, ip->octets) == 1;
}

bool host_is_loopback(struct bytes host)
{
    static const unsigned char mapped[13] = {[10] = 0xFF, 0xFF, 127};
    struct ip_address ip;
    if (!ip_parse(host, &ip)) {
        const char *dot = host.len ? memrchr(host.data, '.', host.len) : NULL;
        return bytes_is_caseless(bytes_skip(host, dot ? (size_t)(dot - host.data) + 1 : 0),
                                 "localhost");
    }
    if (ip.family == AF_INET)
        return ip.octets[0] == 127;
    return memcmp(ip.octets, &in6addr_loopback, sizeof ip.octets) == 0 ||
           memcmp(ip.octets, mapped, sizeof mapped) == 0;
}

static bool is_every_interface(const struct address *address)
{
    return bytes_starts_with(bytes_of(address->text), "0.0.0.0:") ||
           bytes_starts_with(bytes_of(address->text), "[::]:");
}

bool addresses_clash(const struct address *a, const struct address *b)
{
    const char *port = strrchr(a->text, ':');
    if (strcmp(port, ":0") == 0 || strcmp(port, strrchr(b->text, ':')) != 0 ||
        a->socket.ss_family != b->socket.ss_family)
        return false;
    return strcmp(a->text, b->text) == 0 || is_every_interface(a) || is_every_interface(b);
}

bool address_takes(const struct address *address, struct bytes host, int port)
{
    static const struct ip_address loopbacks[] = {{AF_INET, {127, 0, 0, 1}},
                                                  {AF_INET6, {[15] = 1}}};
    static const unsigned char any[16] = {0};
    struct url_parts own;
    struct ip_address bound;
    struct ip_address called;
    if (url_split(address->text, &own) || own.port != port || !ip_parse(own.host, &bound))
        return false;
    bool is_name = !ip_parse(host, &called);
    if (is_name ? host_is_loopback(host)
                : called.family == bound.family && memcmp(called.octets, any, sizeof any) == 0)
        called = loopbacks[bound.family == AF_INET6];
    else if (is_name || called.family != bound.family)
        return false;
    else if (!host_is_loopback(host))
        return memcmp(called.octets, bound.octets, sizeof bound.octets) == 0;
    return is_every_interface(address) ||
           memcmp(called.octets, bound.octets, sizeof bound.octets) == 0;
}

static void fill_address(struct config_storage *storage, const struct ip_address *ip, int port,
                         struct address *address)
{
    char host[INET6_ADDRSTRLEN];
    inet_ntop(ip->family, ip->octets, host, sizeof host);
    *address = (struct address){.loopback = host_is_loopback(bytes_of(host))};
    if (ip->family == AF_INET) {
        struct sockaddr_in in = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
        memcpy(&in.sin_addr, ip->octets, sizeof in.sin_addr);
        memcpy(&address->socket, &in, sizeof in);
        address->socket_len = sizeof in;
        address->text = storage_printf(storage, "%s:%d", host, port);
    } else {
        struct sockaddr_in6 in = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
        memcpy(&in.sin6_addr, ip->octets, sizeof in.sin6_addr);
        memcpy(&address->socket, &in, sizeof in);
        address->socket_len = sizeof in;
        address->text = storage_printf(storage, "[%s]:%d", host, port);
    }
}

static bool read_address(const struct input *input, void *field)
{
    const char *text = input->text;
    if (!text[strspn(text, "0123456789")])
        text = storage_printf(&input->loader->scratch, "127.0.0.1:%s", text);
    if ((text[0] == ':' && text[1] != ':') || text[0] == '*')
        return input_refuse(input, "say who may connect: 127.0.0.1:PORT for this machine only, or "
                                   "0.0.0.0:PORT for every network");
    struct url_parts parts;
    struct ip_address ip;
    bool split = !url_split(text, &parts) && parts.port >= 0 && !parts.userinfo.data &&
                 parts.path.len == 0 && parts.query.len == 0 &&
                 (parts.scheme.len == 0 || bytes_is_caseless(parts.scheme, "http"));
    if (bytes_is_caseless(parts.host, "localhost"))
        parts.host = BYTES("127.0.0.1");
    if (!split || !ip_parse(parts.host, &ip))
        return input_refuse(input, "expected an IP address or localhost, and a port up to 65535, "
                                   "like 127.0.0.1:8400 or \"[::1]:8400\"");
    fill_address(input->loader->storage, &ip, parts.port, field);
    return true;
}

const struct value_type type_address = {"address", sizeof(struct address), .read = read_address};
