/* curl_transport.h: the transport that reaches real upstreams. */
#pragma once
#include "net/loop.h"
#include "net/tls.h"
#include "net/transport.h"

struct transport *curl_transport_new(struct loop *loop, const struct tls_profiles *profiles);

/* profiles must last until the next change. Pools under any other profile are closed as they fall
 * idle. */
void curl_transport_set_profiles(struct transport *transport, const struct tls_profiles *profiles);

/* Drops unfinished transfers without a callback. */
void curl_transport_free(struct transport *transport);
