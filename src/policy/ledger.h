/* ledger.h: the one record of a call. Decisions read it; the error, the log, the metrics and
 * `breakwater why` are views of it. It points into nothing, so it can outlive the call. */
#pragma once
#include "policy/classify.h"
#include "policy/usage.h"

enum {
    REQUEST_ID_SIZE = 25,
    ESCALATION_ID_SIZE = 32,
    MODEL_SIZE = 128,
    DETAIL_SIZE = 160,
    /* From here on, waits and skips that repeat are added up. The route bounds the attempts. */
    LEDGER_MAX_NOTES = 256,
};

enum step_kind {
    STEP_ATTEMPT,
    STEP_PROBE, /* the GET of breaker.probe */
    STEP_WAIT,
    STEP_SKIP,    /* a target was passed over */
    STEP_VERIFY,  /* the question whether the request has taken effect */
    STEP_EARLIER, /* a call before this one, under the same record, left its effect unknown */
    STEP_REPAIR,  /* we changed the request or the answer; detail says how */
};

enum step_reason {
    REASON_NONE,
    REASON_BACKOFF,
    REASON_HOLD, /* a retry hint, given to this call or another */
    REASON_BREAKER_OPEN,
    REASON_BENCHED,
    REASON_RETRY_BUDGET,
    REASON_DEADLINE,  /* it would not be ready in time */
    REASON_UNABLE,    /* it cannot take this request; detail says why */
    REASON_SETTLE,    /* before a verification */
    REASON_DUPLICATE, /* for another call under the same record */
    REASON_BULKHEAD,
    REASON_THROTTLE,
    REASON_ALLOWANCE, /* for a slot or a rate of its tenant, or for budget.tpm */
    REASON_DISABLED,  /* an operator took it out */
    REASON_STORE,     /* the store failed the call, or was not waited for; detail says which */
    REASON_OUTRUN,    /* it has been losing every race to a hedge */
};

enum verified { VERIFIED_NOTHING, VERIFIED_FOUND, VERIFIED_ABSENT, VERIFIED_CANNOT_TELL };
const char *verified_name(enum verified verified);

const char *step_kind_name(enum step_kind kind);
const char *step_reason_name(enum step_reason reason);

enum breaker_state { BREAKER_CLOSED, BREAKER_HALF_OPEN, BREAKER_OPEN };
const char *breaker_state_name(enum breaker_state state);

struct step {
    enum step_kind kind;
    enum step_reason reason; /* waits and skips */
    int repeats;             /* earlier ones like it that it also stands for */
    size_t target;           /* its place in the route */
    char upstream[NAME_SIZE];
    char model[MODEL_SIZE];   /* may be empty; may be a client's text */
    char detail[DETAIL_SIZE]; /* our own words, safe to log: "no first token in 20s" */
    int64_t started_ms;       /* monotonic */
    int64_t ended_ms;
    uint64_t span_id; /* 0 unless the call is traced */

    /* The rest is for attempts, probes and verifications. */
    int number; /* among the call's attempts, from 1; 0 for the others */
    enum verified verified;
    struct verdict verdict;
    int received_status;        /* as the upstream sent it; 0 with no answer */
    enum breaker_state breaker; /* once this attempt had been counted */
    int64_t first_token_ms;     /* after its start; -1 unless it streamed content */
    int64_t retry_delay_ms;     /* before this target may be tried again; -1 when it will not be */
    bool answered;              /* it failed with a whole error answer, fit to be passed on */
    bool streamed;
    bool translated;
    bool injected;     /* a fault that an operator asked for shaped it */
    bool hedge;        /* it was started beside another attempt; a skip would have been */
    bool outrun;       /* it was cancelled because the attempt beside it had settled the call */
    bool shares_first; /* a weighted peer of the first target, and so no fallback */
    int key;           /* its place in the pool, from 1; 0 without a pool */
    bool delivered;    /* its answer went whole to the client; otherwise its tokens were wasted */
    struct usage usage;
    bool priced;
    double cost;
    char *message; /* owned, optional: the upstream's words, for the client's error only */
};

static inline bool step_may_have_had_effect(const struct step *step)
{
    return (step->kind == STEP_ATTEMPT || step->kind == STEP_EARLIER) &&
           step->verdict.effect == EFFECT_UNKNOWN;
}

enum outcome { OUTCOME_OK, OUTCOME_RESCUED, OUTCOME_REJECTED, OUTCOME_FAILED, OUTCOME_CANCELLED };
const char *outcome_name(enum outcome outcome);

/* How often a request may be sent. */
enum repeat {
    REPEAT_SAFE,          /* anywhere, any number of times */
    REPEAT_SAME_UPSTREAM, /* a mutation that one upstream may get again: PUT, DELETE */
    REPEAT_NEVER,
};

enum error_code {
    ERROR_NONE,
    ERROR_UPSTREAM_UNAVAILABLE,
    ERROR_TOOL_UNAVAILABLE,
    ERROR_RATE_LIMITED,
    ERROR_OVERLOADED,
    ERROR_TIMEOUT,
    ERROR_STREAM_INTERRUPTED,
    ERROR_OUTCOME_UNKNOWN,
    ERROR_UNTRANSLATABLE,
    ERROR_BAD_REQUEST,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_NO_ROUTE,
    ERROR_TOO_LARGE,
    ERROR_STORE_UNAVAILABLE,
    ERROR_IDEMPOTENCY_MISMATCH,
    ERROR_ALREADY_EXECUTED,
    ERROR_INVALID_ARGUMENTS,
    ERROR_SCHEMA_MISMATCH,
    ERROR_BUDGET_EXHAUSTED,
    ERROR_INVALID_MODEL_OUTPUT,
};

/* "UPSTREAM_UNAVAILABLE", and its usual HTTP status. */
const char *error_code_name(enum error_code code);
int error_code_status(enum error_code code);

/* How an answer falls short of the first target's own, as bits. */
enum degradation {
    DEGRADED_FALLBACK = 1 << 0,
    DEGRADED_STALE = 1 << 1,
    DEGRADED_VERIFIED = 1 << 2,
    DEGRADED_COMPRESSED = 1 << 3,
    DEGRADED_REPAIRED = 1 << 4,
    DEGRADED_RESUMED = 1 << 5,
};

/* Appends their names, with separator between them. */
void degradation_write(unsigned degraded, const char *separator, struct buffer *out);

/* A call's place in the trace that its trace_id names. */
struct trace_place {
    uint64_t span_id;   /* 0 unless it is traced */
    uint64_t parent_id; /* 0 when the trace begins with it */
    uint8_t flags;      /* as in traceparent */
};

struct ledger {
    char request_id[REQUEST_ID_SIZE];
    char trace_id[33];     /* may be empty, like all the text below */
    char *session;         /* owned, optional, at most 128 bytes of a client's text */
    char *step_label;      /* the same, from Breakwater-Step */
    char *idempotency_key; /* the same; the client's, or ours if it sent none */
    char *operation;       /* the same: the contract's name, or the MCP tool's */
    char tenant[NAME_SIZE];
    bool tenant_listed; /* its name is the config's, not the client's */
    char method[16];
    char route[NAME_SIZE];  /* empty when refused before routing */
    char model[MODEL_SIZE]; /* as the client asked */
    bool tool;
    bool stream;
    bool drill; /* a test call of `breakwater drill` */
    enum repeat repeat;
    int64_t started_wall_ms;
    int64_t started_ms; /* monotonic */
    int64_t deadline_ms;
    struct trace_place trace;

    struct step *steps; /* finished ones, in order */
    size_t step_count;
    size_t round_start; /* the first step since the request was last changed */
    int attempts;
    enum effect effect; /* the worst so far, unless a verification has since ruled it out */

    /* Set when the call ends. */
    int64_t ended_ms;
    enum outcome outcome;
    int status;            /* sent to the client; 0 when it left first */
    enum error_code error; /* ERROR_NONE too when an upstream's error went back as it was */
    const char
        *conclusion; /* optional, static: why nothing more was tried, or why it was refused */
    unsigned degraded;
    bool replayed;                       /* the answer came from a record */
    char source[NAME_SIZE];              /* the upstream of a replayed or stale answer */
    int64_t age_ms;                      /* of that answer */
    char escalation[ESCALATION_ID_SIZE]; /* the one that it opened, or ran into */
};

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);

/* A copy of a client's text for one of its optional fields; NULL for none. */
char *ledger_label(struct bytes text);

/* Without what the upstreams said, which can quote a prompt or a key. */
struct ledger *ledger_copy(const struct ledger *ledger);

/* Appends a finished step, taking its message, and numbers it if it is an attempt. The result is
 * valid until the next one is added. Past LEDGER_MAX_NOTES, a wait or skip takes the place of one
 * like it since the last other step, with their times added, and its detail says so. */
struct step *ledger_add(struct ledger *ledger, const struct step *step);

/* Whether the first attempt was not enough. A hedge that did not win changes nothing in that. */
bool ledger_needed_another_attempt(const struct ledger *ledger);

/* NULL when there is none. */
const struct step *ledger_last_attempt(const struct ledger *ledger);
const struct step *ledger_first_failure(const struct ledger *ledger);
