/* gate.h: where requests come in. Decides who may call and which route it is, then starts the
 * stages. */
#pragma once
#include "call/call.h"

struct request_handler gate_handler(struct desk *desk);

/* Sends a request down a given route, which need not be the config's. For commands and drills:
 * drill is optional. */
void gate_send_by(struct desk *desk, struct exchange *exchange, const struct route *route,
                  struct drill_order *drill);

/* Ends every call under way with an error. */
void gate_shut_down(struct desk *desk);
