/* outgoing.h: the request that an upstream gets. */
#pragma once
#include "call/leg.h"

struct transfer *outgoing_send(const struct call *call, const struct leg *leg,
                               struct transport *transport,
                               const struct transfer_listener *listener, void *owner);
