/* allowance.h: what failover asks of the budgets of a call's tenant and session, and tells them.
 * For a call that has none, each of these does nothing. */
#pragma once
#include "call/stage.h"

enum permission {
    PERMITTED,
    NO_MORE_RETRIES, /* a target that has not been tried yet may still be */
    NO_MORE_ATTEMPTS,
};

/* Before an attempt, and before a wait for one; not for a verification. What it permits is set
 * aside until the attempt is recorded, the call ends, or this is asked again. */
enum permission allowance_ask(struct call *call, bool is_retry);

/* The same for a hedge, which counts as a retry. NULL, or static words on what forbids it. */
const char *allowance_ask_hedge(struct call *call);

/* One attempt runs again, where there were two or nearly so. */
void allowance_end_hedge(struct call *call);

/* A step has been added to the ledger. */
void allowance_record(struct call *call, const struct step *step);

/* On giving up. If a budget is the cause and nothing weightier has to be said, changes the ending
 * and the ledger's conclusion, and returns the client's message, which lasts as long as the call.
 * Otherwise it returns nothing. */
struct bytes allowance_amend(struct call *call, struct ending *ending);
