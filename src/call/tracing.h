/* tracing.h: a call's part in a distributed trace. */
#pragma once
#include "call/call.h"

/* Once its ledger is open. */
void tracing_begin(struct call *call);

/* Makes a subcall's ledger, which is in call's trace already, a child of that step. */
void tracing_nest(const struct call *call, const struct step *step, struct ledger *inner);

/* Once the ledger is complete. */
void tracing_end(const struct call *call, bool is_subcall);
