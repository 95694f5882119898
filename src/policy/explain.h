/* explain.h: a failed call's ledger in a few sentences, for the client's error. */
#pragma once
#include "policy/ledger.h"

/* "No upstream could answer. openai: 503 three times. anthropic: no first token in 20s." */
void explain_failure(const struct ledger *ledger, enum error_code code, struct buffer *out);

/* The same for an escalation, with none of an upstream's own words. */
void explain_for_operator(const struct ledger *ledger, enum error_code code, struct buffer *out);
