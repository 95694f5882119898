/* reply.h: the heads and errors that a client gets. */
#pragma once
#include "api/envelope.h"
#include "api/frame.h"
#include "call/leg.h"
#include "call/stage.h"

/* Sends a head with Breakwater's own headers, and those of leg's answer if leg is not NULL. type,
 * if not NULL, says that the body is not the upstream's, and replaces its Content-Type. */
struct reply_head {
    int status;
    int64_t length;
    const struct leg *leg;
    const char *type;
    bool altered;                  /* the body is the upstream's with something added */
    const struct own_error *error; /* optional: the body is this error */
    bool settled;                  /* the client should not retry on top of us */
    bool provisional;              /* sent before any upstream has answered */
};

void reply_send_head(struct call *call, const struct reply_head *head);

/* Says in a stream, as a comment, what its head had gone out too early to say. */
void reply_write_provenance(const struct call *call, const struct leg *leg,
                            struct stream_position *position, struct buffer *out);

/* The Content-Type of the stream that the client asked for. */
const char *reply_stream_type(const struct call *call);

/* The Content-Type of an answer whose body is not its upstream's; otherwise NULL. */
const char *reply_type_of(const struct call *call, const struct answer_head *head);

/* Whether an upstream's header is untrue of a body that has this other type, or is altered. */
bool reply_outdates_header(const char *type, bool altered, struct bytes name);

/* Whether leg's answer must be made the stream that the client asked for. Another form from the
 * first target is what the client would get without us. From a fallback, or under a head of ours,
 * an SDK that silently read it as an empty stream would be our doing. And a stream that may
 * have another round must be read as one. */
static inline bool owes_asked_framing(const struct call *call, const struct leg *leg)
{
    return call_wants_stream(call) &&
           (leg->step.target > 0 || call->ledger->status != 0 || call->round.keeps_body);
}

/* An error with its usual status, and the call's id and attempts. message is borrowed. */
struct own_error reply_error_of(const struct call *call, enum error_code code,
                                struct bytes message);

/* Sends the error as the whole response. The caller ends the call. */
void reply_send_error(struct call *call, const struct own_error *error);

/* Answers and ends a call that goes to no upstream. why is static; message, if given, is what the
 * client reads instead, and may hold its own text. */
void reply_refuse(struct call *call, enum error_code code, int status, const char *why,
                  const char *message);
