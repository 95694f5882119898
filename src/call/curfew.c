/* The curfew stage keeps the deadline where no failover stage does: while recovery checks an
 * answer, writes the next request, or waits between two rounds. */
#include "call/curfew.h"

#include "base/alloc.h"

struct curfew {
    struct stage stage;
    struct stage *below; /* until it is started */
    struct timer timer;
    bool rung;
    bool has_head;
};

static struct curfew *curfew_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct curfew, stage);
}

static void on_timer(struct timer *timer)
{
    struct curfew *curfew = CONTAINER_OF(timer, struct curfew, timer);
    struct call *call = curfew->stage.call;
    /* A stage below that keeps the deadline knows more, so it has its turn first. */
    if (!curfew->rung) {
        curfew->rung = true;
        timer_set(call_clock(call), timer, call->ledger->deadline_ms);
        return;
    }
    stage_cancel(curfew->stage.child,
                 call->client_set_deadline ? CANCEL_CLIENT_DEADLINE : CANCEL_ROUTE_DEADLINE);
    call->ledger->degraded &= ~(unsigned)(DEGRADED_RESUMED | DEGRADED_REPAIRED);
    enum error_code code = curfew->has_head ? ERROR_STREAM_INTERRUPTED : ERROR_TIMEOUT;
    stage_fail(&curfew->stage, call_may_have_acted(call) ? ERROR_OUTCOME_UNKNOWN : code,
               "the deadline passed while an answer was being checked or resumed",
               BYTES("The deadline passed before the answer was complete."));
}

static void start(struct stage *stage)
{
    struct curfew *curfew = curfew_of(stage);
    timer_set(call_clock(stage->call), &curfew->timer, stage->call->ledger->deadline_ms);
    stage_start_child(stage, curfew->below);
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    curfew_of(stage)->has_head = true;
    stage_emit_head(stage, head);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    timer_stop(call_clock(stage->call), &curfew_of(stage)->timer);
    stage_emit_end(stage, end);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    timer_stop(call_clock(stage->call), &curfew_of(stage)->timer);
}

struct stage *curfew_new(struct call *call, struct stage *below)
{
    static const struct stage_ops ops = {
        .start = start, .cancel = cancel, .on_head = on_head, .on_end = on_end};
    struct curfew *curfew = stage_new(sizeof *curfew, &ops, call);
    curfew->below = below;
    curfew->timer.fire = on_timer;
    return &curfew->stage;
}
