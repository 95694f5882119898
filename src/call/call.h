/* call.h: one client request from its arrival to its last byte. It lives and dies on one thread. */
#pragma once
#include "api/mcp.h"
#include "api/request.h"
#include "base/random.h"
#include "net/network.h"
#include "observe/observer.h"
#include "state/store.h"

/* What all threads' calls have in common. */
struct commons {
    const struct config *config; /* the latest; only for the thread that reconfigures */
    struct memory_budget budget;
    struct health *health;
    struct pins *pins;
    struct keyring *keyring;
    struct reasoning_store *reasoning;
    struct store *store; /* NULL for a command, whose calls leave no record */
    struct catalog *catalog;
    struct accounts *accounts;
    struct sessions *sessions;
    struct faults *faults; /* that an operator injects */
    uint64_t hash_seed;
};

struct commons *commons_new(const struct config *config, uint64_t seed);
void commons_free(struct commons *commons);

/* Puts a newly loaded config in force. What is known of upstreams and tenants goes by their names,
 * and is shared with the calls that finish on earlier configs. Cannot fail, and does not block. */
void commons_reconfigure(struct commons *commons, const struct config *config, int64_t now_ms);

/* What one thread's calls have in common. */
struct desk {
    struct commons *commons;
    const struct config *config; /* for new calls; NULL on the thread that reconfigures commons */
    struct runtime runtime;
    struct reporter *reporter;
    struct random random;
    struct call *calls; /* a list of those not yet freed */
};

/* What passes over a large body have found ahead of need, away from the loop. */
struct findings {
    const struct operation *operations[MAX_TARGETS];
    bool refers_to_state;
    char state_id[STATE_ID_SIZE];
};

/* What a stage above asks of failover, which it may run again with a changed request. */
struct round {
    unsigned excluded;        /* a bit for each target */
    const char *why_excluded; /* static */
    size_t preferred;         /* a target's place, from 1; 0 for none */
    bool keeps_body;          /* a later round may need it */
    struct prefill *prefill;  /* optional: see call/prefill.h */
};

/* What makes a call one of `breakwater drill`. Only the admin port can give one. */
struct drill_order {
    unsigned failing;      /* a bit for each target that is to fail, with nothing sent */
    struct ledger *ledger; /* a copy, once the call has ended; the giver frees it */
    void (*on_freed)(struct drill_order *order); /* the call no longer needs its route */
};

struct call {
    struct desk *desk;
    const struct config *config;
    struct exchange *exchange; /* both NULL once the call has ended */
    struct ledger *ledger;

    /* 0 for none, else below TENANT_NUMBERS. Tenants under "*" may happen to share one. */
    size_t tenant;
    uint64_t tenant_hash;              /* of its name, which is in the ledger; 0 for none */
    const struct tenant *tenant_rules; /* optional */
    struct allowance *allowance;       /* optional: that stage */
    struct buffer query;               /* the request's, once a tenant's key is out of it */

    const struct route *route;
    struct bytes subpath; /* what follows the route's path */
    struct request_facts facts;
    struct mcp_request mcp;
    struct findings *findings; /* optional */
    struct terms *terms;       /* optional */
    enum api_family family;
    struct held body;       /* held once for all attempts, until none can need it */
    int64_t prompt_tokens;  /* see call_estimate_prompt; 0 until then */
    uint64_t client_key_id; /* stands for the client's credentials; 0 when it sent none */
    bool client_set_deadline;
    int64_t head_wait_ms; /* stream.head_wait of the target last tried */

    struct round round;
    struct drill_order *drill; /* optional */

    struct stage *stages; /* the top one */
    int jobs;             /* under way on other threads; they keep the call and its stages alive */
    int store_tasks;      /* the same, but they use neither the body nor a stage below recover */
    struct timer finaliser;
    struct call *previous;
    struct call *next;
};

/* Takes the request's body, and opens the ledger. */
struct call *call_new(struct desk *desk, struct exchange *exchange);

/* The one finaliser: ends the exchange, in good order or by breaking the connection, and reports
 * the call. Its stages must have ended. They are freed later, outside any callback. */
void call_end(struct call *call, enum outcome outcome, bool break_connection);

/* Frees what was read from its request. */
void call_forget_request(struct call *call);

void call_job_done(struct call *call);

/* Its done must call the second. See call/store_wait.h for how long to wait for that. */
struct store_task call_store_task(struct call *call, void (*done)(struct store_task *task));
void call_store_task_done(struct call *call);

/* The agent's task, by Breakwater-Session or session_headers; may be empty. */
struct bytes call_session(const struct call *call);

/* Reads the body once, so it must be asked before the body is released if it is wanted after. */
int64_t call_estimate_prompt(struct call *call);

/* request_find_state on its body. */
bool call_find_state(const struct call *call, char id[STATE_ID_SIZE]);

static inline struct clock *call_clock(const struct call *call)
{
    return call->desk->runtime.clock;
}

static inline int64_t call_now_ms(const struct call *call)
{
    return clock_now_ms(call_clock(call));
}

static inline const struct http_request *call_request(const struct call *call)
{
    return &call->exchange->request;
}

/* Whether a request that must not simply be sent again may have taken effect. */
static inline bool call_may_have_acted(const struct call *call)
{
    return call->ledger->repeat != REPEAT_SAFE && call->ledger->effect == EFFECT_UNKNOWN;
}

/* Whether the client asked for an event stream that we understand. */
static inline bool call_wants_stream(const struct call *call)
{
    return call->facts.dialect != DIALECT_NONE && call->facts.framing != FRAMING_WHOLE;
}
