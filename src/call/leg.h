/* leg.h: one go at one target. Failover owns it; the stages below fill it in. */
#pragma once
#include "api/stream.h"
#include "call/call.h"
#include "state/health.h"
#include "translate/translate.h"

#define ANSWER_TOO_LATE "its answer came, but was still being read at the deadline"

struct leg {
    const struct target *target;
    struct step step;

    /* The request. */
    struct bytes model;   /* the target's, else the client's */
    enum dialect dialect; /* that the target is addressed in */
    struct buffer key;    /* the configured key, as it was when the leg began */
    struct held body;     /* with own_body; otherwise the call's is sent */
    bool own_body;
    struct buffer idempotency_key; /* that it is sent; may be empty */
    struct buffer path;            /* a verification's, with its query */
    struct bytes tool;             /* MCP: the tool that it calls, if not the client's */
    struct bytes reply_id;         /* MCP: the JSON id that it asks under */
    bool fresh_connection;
    bool strip_reasoning;
    bool prefilled; /* see call/prefill.h */
    enum lease_purpose purpose;
    int64_t response_timeout_ms;
    const struct lease *lease; /* while the admit stage holds it */
    struct hedge *hedge;       /* optional: is told of its first content */
    bool committed;            /* its head has gone up to the client, so no other leg will follow */
    bool recorded;             /* it has ended, and is in the ledger */

    /* The answer. */
    int status;
    struct headers headers;
    int64_t length; /* that its head announced, or LENGTH_UNKNOWN */
    char answer_id[STATE_ID_SIZE];
    bool reframed;           /* it goes up as the stream that was asked for, which it was not */
    struct held error;       /* a failure's body, or its event's data; keys scrubbed */
    struct held error_event; /* that event with its framing, if it may be relayed */
    bool error_raises;       /* SDKs raise on error_event */
};

struct leg *leg_new(struct call *call, size_t target_index);
void leg_free(struct leg *leg);

/* Has it send that key of its upstream's pool; 0 changes nothing. */
void leg_use_key(struct leg *leg, int key);

static inline bool leg_is_fallback(const struct leg *leg)
{
    return leg->step.target > 0 && !leg->step.shares_first;
}

/* The model that a target would be asked for. */
struct bytes model_for(const struct call *call, const struct target *target);

/* A step that only says where it happened, and that it starts now. */
struct step step_at(const struct call *call, size_t target_index, enum step_kind kind);

struct destination destination_of(const struct call *call, const struct target *target, int key);

/* It borrows from the call and its ledger. */
struct translation_order leg_translation_order(const struct call *call, const struct leg *leg);

void leg_describe(struct leg *leg, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Replaces the verdict on a leg whose answer a stage could not use. words may be NULL. */
void leg_reject(struct leg *leg, enum fault fault, const char *words);

/* Turns it into a note that nothing was sent. */
void leg_skip(struct leg *leg, enum step_reason reason, const char *words);
