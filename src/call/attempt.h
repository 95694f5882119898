/* attempt.h: the insides of the attempt stage, shared with the readers of each kind of answer. */
#pragma once
#include "api/mcp_stream.h"
#include "base/alloc.h"
#include "call/leg.h"
#include "call/stage.h"

/* The next moment at which a reader wants to act, and the fault if that means giving up. */
struct alarm {
    int64_t at_ms;
    enum fault fault;
    int64_t limit_ms; /* the setting that it comes from, for the message */
};

struct attempt;

/* How the body of one kind of answer is read. */
struct reading {
    void (*on_data)(struct attempt *attempt, struct bytes data);
    /* Nothing more will come: with FAULT_NONE because the body is over. Must end the attempt,
     * or examine it. */
    void (*on_close)(struct attempt *attempt, enum fault fault);
    struct alarm (*alarm)(const struct attempt *attempt);
    void (*on_alarm)(struct attempt *attempt); /* for an alarm with FAULT_NONE */
};

/* An upstream's error, on its way to a verdict. */
struct complaint {
    struct evidence evidence;
    bool whole;
    bool short_of_memory;
    struct verdict verdict;
    struct held scrubbed;
    struct buffer message;
};

struct attempt {
    struct stage stage;
    struct leg *leg;
    struct injection *injection;   /* optional: stands in for the transport */
    struct transfer *transfer;     /* NULL once it is over */
    const struct reading *reading; /* NULL until the head */
    struct timer timer;
    bool request_sent; /* once the transfer is over */
    bool body_released;
    int64_t head_ms;

    /* A pause moves these forward, so that a slow client runs down no timeout. */
    int64_t began_ms;
    int64_t heard_ms;      /* the latest byte; 0 before the first */
    int64_t progressed_ms; /* the latest event that was more than a sign of life; or 0 */
    int64_t paused_ms;     /* 0 unless paused */

    struct held body;
    bool body_began;   /* with more than blanks */
    bool body_refused; /* limits.memory had no room for the rest of an error */
    struct stream_reader *reader;
    struct answer_facts facts;
    struct mcp_stream mcp;
    bool head_emitted;

    /* Work on a body that is over. It reads the body, the leg's head and the call's facts, and
     * writes only what follows: the call may end meanwhile. */
    bool examining;
    struct chore chore;
    enum answer_kind kind;
    struct answer_facts found;
    struct bytes batch_files[2];
    struct complaint complaint;
};

void read_error(struct attempt *attempt);
void read_whole_answer(struct attempt *attempt);
void read_event_stream(struct attempt *attempt);
void read_other_answer(struct attempt *attempt);
void read_mcp_answer(struct attempt *attempt);

struct alarm attempt_response_alarm(const struct attempt *attempt);
struct alarm attempt_first_token_alarm(const struct attempt *attempt);
struct alarm attempt_idle_alarm(const struct attempt *attempt);

void attempt_emit_head(struct attempt *attempt, enum answer_form form, enum framing framing,
                       int64_t length);

/* Emits attempt.body as all of the answer. length is what the head announces. */
void attempt_emit_whole(struct attempt *attempt, enum answer_form form, int64_t length);

void attempt_succeed(struct attempt *attempt);
void attempt_fail(struct attempt *attempt, enum fault fault);

/* The upstream reported an error, which body holds. whole: it may be passed on. */
void attempt_fail_reported(struct attempt *attempt, struct bytes body, bool whole);

/* The same for attempt.body. */
void attempt_fail_with_body(struct attempt *attempt, bool whole);

/* Ends the transfer and its timeouts, and scans the body as a chore, whose done ends the attempt.
 */
void attempt_examine(struct attempt *attempt, void (*work)(struct chore *chore),
                     void (*done)(struct chore *chore));

static inline struct attempt *attempt_of_chore(struct chore *chore)
{
    return CONTAINER_OF(chore, struct attempt, chore);
}
