/* record.h: what a call leaves behind in the store, and what a later call may make of it. */
#pragma once
#include "policy/ledger.h"
#include "schema/schema.h"

/* How a call came to its end. */
struct finale {
    const struct ledger *ledger;
    bool answered;                /* in full */
    const struct step *passed_on; /* optional: the attempt whose error goes back as it is */
    bool is_mutation;
    bool is_mcp;
    bool asks_again; /* the answer is a 307 or 308, or an MCP tool's request for input */
    bool answer_is_good;
    bool answer_is_kept;
    bool is_checkpoint;
};

enum aftermath {
    AFTERMATH_NOTHING, /* it may run again */
    AFTERMATH_DONE,
    AFTERMATH_UNKNOWN,
};

enum aftermath decide_aftermath(const struct finale *finale);

/* Whether a call may take over an effect that an earlier one left unknown at this target: by asking
 * whether it happened, or by sending it again where that cannot repeat it. */
bool may_resume(const struct target *target, enum repeat repeat, bool had_key,
                bool is_same_and_recent);

/* Whether Cache-Control and Vary allow an answer to be kept for an outage. */
bool may_keep_stale(const struct headers *request, const struct headers *answer);

/* A check that could not be finished refuses under the user's own schema, which is a guard, and not
 * under one that an MCP server listed, which the server applies itself. */
bool schema_lets_pass(enum schema_result result, bool is_listed);
