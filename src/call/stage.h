/* stage.h: a request goes down through stages, and its answer comes back up.
 *
 *   deliver    the only writer to the client
 *   allowance  waits for the tenant's rates and slots; keeps the budgets
 *   screen     reads the whole request: its schema, its identity
 *   remember   idempotency records, checkpoints, escalations
 *   annotate   says a degradation inside a tool's answer
 *   stale      keeps and serves the last good answer
 *   curfew     keeps the deadline for recover, when no failover runs below it
 *   recover    reflection, and resuming a stream: each round runs the stages below anew
 *   compress   shortens a prompt that no target can take
 *   failover   which target next, and when; the stages below exist once for each attempt
 *   intend     records that a side effect moves to another upstream
 *   commit     withholds an answer for as long as another could still take its place
 *   inspect    holds a tool's answer to its schema
 *   admit      the lease on the target's health; the probe
 *   adapt      changes the request and the answer for this target
 *   attempt    one exchange: sends, times, reads, classifies
 *
 * A constructor whose stage is not needed returns the next one's. Failover may also start a verify
 * stage, with an attempt below it.
 *
 * Upward come a head, events and exactly one end, or only the end; it may come from inside start.
 * An MCP tool call may get a further head, from another attempt, until its reply has come.
 * Nothing comes after a cancel, which a parent may call from inside any of them. No stage is freed
 * while a callback is on the stack, so after emitting, a stage need only look at its own state. */
#pragma once
#include "api/stream.h"
#include "call/call.h"
#include "policy/ending.h"

enum answer_form {
    FORM_WHOLE,  /* a model's complete answer or an MCP reply, in one event */
    FORM_EVENTS, /* a model's or an MCP server's stream, an event at a time */
    FORM_BYTES,  /* anything else, in any pieces */
};

struct answer_head {
    const struct leg *leg; /* who answers, with which status and headers */
    enum answer_form form;
    enum framing framing; /* with FORM_EVENTS, or with bytes that come as whole events */
    int64_t length;       /* or LENGTH_UNKNOWN */
    bool whole;           /* all of it follows at once, in one event */
    bool altered;         /* the body is not quite the upstream's */
    const char *type;     /* optional: its Content-Type, when it is not the upstream's at all */
};

struct answer_event {
    struct stream_event event; /* FORM_WHOLE and FORM_BYTES come as EVENT_CONTENT */
    struct held *storage;      /* optional: holds exactly event.raw, and may be taken */
    int64_t next_sequence;     /* see stream_state */
};

enum end_kind {
    END_COMPLETE,
    END_FAILED,
    END_SKIPPED, /* below failover only: nothing was sent */
};

struct answer_end {
    enum end_kind kind;
    /* From failover. When it gave up before any head: what to say, and the leg that is quoted, if
     * any. Otherwise only the leg that answered. */
    const struct ending *ending;
    const struct leg *leg;

    /* Each is optional, for an error of our own. */
    struct bytes message; /* in place of the ledger's explanation */
    const struct schema_report *faults;
    const struct escalation_note *escalation;
};

/* An end from failover, kept to be emitted later. */
struct kept_end {
    struct answer_end end;
    struct ending ending;
    size_t verbatim_step;
};

/* The ledger's steps move as it grows, so the second finds the one that the ending quotes again. */
void end_keep(struct kept_end *kept, const struct answer_end *end, const struct ledger *ledger);
struct answer_end *end_kept(struct kept_end *kept, const struct ledger *ledger);

/* The answer itself if this event has all of it: a whole body, or an MCP reply. Otherwise its data
 * is NULL. */
struct bytes event_answer(const struct call *call, const struct answer_head *head,
                          const struct answer_event *event);

/* Moves or copies the event's raw bytes to an empty *into. False when memory is refused. */
bool event_take(const struct answer_event *event, struct held *into);

enum cancel_cause {
    CANCEL_CLIENT_LEFT,
    CANCEL_CLIENT_DEADLINE,
    CANCEL_ROUTE_DEADLINE,
    CANCEL_SHUTDOWN,
    CANCEL_REJECTED, /* a stage above cannot use the answer, and has said so with leg_reject */
    CANCEL_OUTRUN,   /* the attempt beside it has settled the call */
};

/* Only start is required. What a stage leaves out passes through it. */
struct stage_ops {
    void (*start)(struct stage *stage);
    void (*cancel)(struct stage *stage, enum cancel_cause cause); /* after its child's */
    void (*set_paused)(struct stage *stage, bool paused);
    void (*on_head)(struct stage *stage, const struct answer_head *head);
    void (*on_event)(struct stage *stage, const struct answer_event *event);
    void (*on_end)(struct stage *stage, const struct answer_end *end);
    void (*release)(struct stage *stage); /* what it owns, its child and itself aside */
};

enum stage_state { STAGE_NEW, STAGE_RUNNING, STAGE_ENDED };

/* The first member of each stage's own struct. */
struct stage {
    const struct stage_ops *ops;
    enum stage_state state;
    atomic_bool cancelled; /* for the thread that has its chore */
    struct call *call;
    struct stage *parent;
    struct stage *child;
};

/* size bytes, zeroed but for the struct stage that they begin with. */
void *stage_new(size_t size, const struct stage_ops *ops, struct call *call);

/* Makes child the child of parent, which must have none, and starts it. */
void stage_start_child(struct stage *parent, struct stage *child);
void stage_start(struct stage *stage);

/* These three accept NULL, and the first two a stage that has ended. */
void stage_cancel(struct stage *stage, enum cancel_cause cause);
void stage_set_paused(struct stage *stage, bool paused);
void stage_free(struct stage *stage);

/* Each does nothing once from has ended. */
void stage_emit_head(struct stage *from, const struct answer_head *head);
void stage_emit_event(struct stage *from, const struct answer_event *event);
void stage_emit_end(struct stage *from, const struct answer_end *end);

static inline void stage_end(struct stage *from, enum end_kind kind)
{
    stage_emit_end(from, &(struct answer_end){.kind = kind});
}

/* Ends with an error of our own. conclusion is static, for the ledger; message is as in the end. */
void stage_fail(struct stage *from, enum error_code code, const char *conclusion,
                struct bytes message);

/* Emits all of *content as one EVENT_CONTENT, and leaves it empty. */
void stage_emit_held(struct stage *from, struct held *content, int64_t next_sequence);

/* Emits head, as a whole one of that length, and body. */
void stage_emit_whole(struct stage *from, struct answer_head head, struct bytes body);

/* A stage's work on a body. The call may end meanwhile: done is then left out, and so is work if
 * it has not begun. */
struct chore {
    struct stage *stage;
    void (*work)(struct chore *chore);
    void (*done)(struct chore *chore);
    struct job job;
};

/* At once for a body of a small size; otherwise on another thread, so that no stream stalls. */
void chore_run(struct chore *chore, size_t size);

/* The same for work that only scans, which is cheap enough to do at once up to a larger size. */
enum { SCAN_INLINE_MAX = 1024 * 1024 };
void chore_scan(struct chore *chore, size_t size);

struct stage *deliver_new(struct call *call);
struct stage *allowance_new(struct call *call);
struct stage *screen_new(struct call *call);
struct stage *remember_new(struct call *call);
struct stage *annotate_new(struct call *call);
struct stage *stale_new(struct call *call);
struct stage *recover_new(struct call *call);
struct stage *compress_new(struct call *call);
struct stage *failover_new(struct call *call);
struct stage *verify_new(struct call *call, struct leg *leg);
struct stage *intend_new(struct call *call, struct leg *leg);
struct stage *commit_new(struct call *call, struct leg *leg);
struct stage *inspect_new(struct call *call, struct leg *leg);
struct stage *admit_new(struct call *call, struct leg *leg);
struct stage *adapt_new(struct call *call, struct leg *leg);
struct stage *attempt_new(struct call *call, struct leg *leg);

/* Ends a call that is still under way when the daemon has to stop. */
void deliver_shut_down(struct stage *stage);
