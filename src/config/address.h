/* address.h: IP addresses. No name is ever resolved. */
#pragma once
#include "config/config.h"

struct ip_address {
    int family;
    unsigned char octets[16]; /* the first 4 for AF_INET */
};

/* An IPv6 address may stand in brackets. */
bool ip_parse(struct bytes text, struct ip_address *ip);

/* A loopback address, localhost, or a name below it. */
bool host_is_loopback(struct bytes host);

/* Whether binding both would fail. */
bool addresses_clash(const struct address *a, const struct address *b);

/* Whether a connection to host and port would evidently arrive at this listening address. */
bool address_takes(const struct address *address, struct bytes host, int port);
