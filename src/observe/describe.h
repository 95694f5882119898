/* describe.h: a ledger as JSON members, for an object that the caller has opened. The log and the
 * admin port share these, and none reads a step's message. */
#pragma once
#include "policy/ledger.h"
#include "state/sessions.h"

/* `time`, in UTC, to the millisecond. */
void describe_time(struct buffer *out, int64_t wall_ms);

/* The wall time of a monotonic moment within the call. */
int64_t ledger_wall_ms(const struct ledger *ledger, int64_t moment_ms);

/* Whether it went to a target after the first, and not to that one's weighted peer. */
static inline bool step_is_fallback(const struct step *step)
{
    return step->target > 0 && !step->shares_first;
}

/* A repair may have had a model write a summary. */
static inline bool step_spends_tokens(const struct step *step)
{
    return step->kind == STEP_ATTEMPT || step->kind == STEP_REPAIR;
}

/* Our own words on how it went; may be empty. */
const char *step_cause(const struct step *step);

/* Which call it is: its ids, session, route and tool. */
void describe_identity(struct buffer *out, const struct ledger *ledger);

/* How a finished call went. */
void describe_result(struct buffer *out, const struct ledger *ledger);

/* How an attempt, a probe or a verification went. */
void describe_attempt(struct buffer *out, const struct step *step);

/* The arrays `attempts` and `timeline`; the second has every other step as well. */
void describe_steps(struct buffer *out, const struct ledger *ledger);

/* Writes nothing for NULL or "". */
void emit_optional(struct buffer *out, const char *key, const char *text);

/* As members of an open object. */
void describe_session_use(struct buffer *out, const struct session_use *use);
