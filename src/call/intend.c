/* The intend stage. A side effect's record names the target that may have run it, so before the
 * request goes to another, that is made durable. In a fleet, no attempt starts either while another
 * replica may have taken the record over. */
#include "base/alloc.h"
#include "call/identity.h"
#include "call/leg.h"
#include "call/stage.h"
#include "call/terms.h"

struct intend {
    struct stage stage;
    struct leg *leg;
    struct store_task task;
    struct intent before;
    bool moves;
};

static void on_written(struct store_task *task)
{
    struct intend *intend = CONTAINER_OF(task, struct intend, task);
    struct stage *stage = &intend->stage;
    call_job_done(stage->call);
    if (stage->state != STAGE_RUNNING)
        return;
    if (task->problem) {
        stage->call->terms->claim->intent = intend->before;
        stage->call->terms->was_unrecorded = true;
        leg_skip(intend->leg, REASON_UNABLE, "");
        leg_describe(intend->leg, "the store could not %s: %s",
                     intend->moves ? "record the move" : "confirm the key", task->problem);
        stage_end(stage, END_SKIPPED);
        return;
    }
    stage_start_child(stage, commit_new(stage->call, intend->leg));
}

static void start(struct stage *stage)
{
    struct intend *intend = CONTAINER_OF(stage, struct intend, stage);
    struct call *call = stage->call;
    struct intent *intent = &call->terms->claim->intent;
    intend->before = *intent;
    if (intend->moves)
        identity_write_intent(call, intend->leg->target, intent);
    intend->task = call_store_task(call, on_written);
    store_redirect(call->desk->commons->store, call->terms->claim, &intend->task);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    if (!stage->child)
        leg_skip(CONTAINER_OF(stage, struct intend, stage)->leg, REASON_NONE,
                 "the call ended while its record was being written");
}

struct stage *intend_new(struct call *call, struct leg *leg)
{
    static const struct stage_ops ops = {.start = start, .cancel = cancel};
    const struct claim *claim = call->terms ? call->terms->claim : NULL;
    bool moves = claim && !identity_is_place(call, leg->target, &claim->intent);
    if (!claim || (!moves && store_claim_is_sure(claim, call_now_ms(call))))
        return commit_new(call, leg);
    struct intend *intend = stage_new(sizeof *intend, &ops, call);
    intend->leg = leg;
    intend->moves = moves;
    return &intend->stage;
}
