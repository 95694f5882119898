/* The intend stage. A side effect's record names the target that may have run it, so before the
 * request goes to another, that is made durable. In a fleet, no attempt starts either while another
 * replica may have taken the record over. */
#include "base/alloc.h"
#include "call/identity.h"
#include "call/leg.h"
#include "call/stage.h"
#include "call/store_wait.h"
#include "call/terms.h"

#include <stdlib.h>

/* After a write that took longer, the plan that chose the target is out of date. */
enum { PLAN_KEEPS_MS = 500 };

/* Failover may free the stage before the store is done with this. */
struct write {
    struct store_task task;
    struct call *call;
    struct intend *intend; /* NULL once that has stopped waiting */
};

struct intend {
    struct stage stage;
    struct leg *leg;
    struct write *write; /* while it is waited for */
    struct store_wait wait;
    struct intent before;
    bool moves;
};

static void stop_waiting(struct intend *intend)
{
    store_wait_end(&intend->wait);
    if (intend->write)
        intend->write->intend = NULL;
    intend->write = NULL;
}

static void skip_unrecorded(struct intend *intend, const char *problem, bool may_be_written)
{
    struct terms *terms = intend->stage.call->terms;
    terms->claim->intent = intend->before;
    /* The record may name either target, so whichever is tried next must be written first. */
    if (may_be_written && intend->moves)
        terms->claim->intent.place = (struct digest){0};
    terms->was_unrecorded = true;
    leg_skip(intend->leg, REASON_UNABLE, "");
    leg_describe(intend->leg, "the store could not %s: %s",
                 intend->moves ? "record the move" : "confirm the key", problem);
    stage_end(&intend->stage, END_SKIPPED);
}

static void go_on(struct intend *intend, const char *problem)
{
    struct stage *stage = &intend->stage;
    stop_waiting(intend);
    if (problem) {
        /* Redis may have applied a write whose reply was lost. */
        skip_unrecorded(intend, problem, stage->call->config->redis.host != NULL);
    } else if (call_now_ms(stage->call) - intend->wait.since_ms > PLAN_KEEPS_MS) {
        leg_skip(intend->leg, REASON_STORE, "the store was slow, so the target is chosen anew");
        stage_end(stage, END_SKIPPED);
    } else {
        stage_start_child(stage, commit_new(stage->call, intend->leg));
    }
}

static void on_written(struct store_task *task)
{
    struct write *write = CONTAINER_OF(task, struct write, task);
    call_store_task_done(write->call);
    if (write->intend)
        go_on(write->intend, task->problem);
    free(write);
}

static void give_up(struct store_wait *wait, const char *stall)
{
    struct intend *intend = CONTAINER_OF(wait, struct intend, wait);
    stop_waiting(intend);
    skip_unrecorded(intend, stall ? stall : "the deadline passed", true);
}

static void start(struct stage *stage)
{
    struct intend *intend = CONTAINER_OF(stage, struct intend, stage);
    struct call *call = stage->call;
    struct intent *intent = &call->terms->claim->intent;
    intend->before = *intent;
    if (intend->moves)
        identity_write_intent(call, intend->leg->target, intent);
    intend->write = alloc_zeroed(1, sizeof *intend->write);
    *intend->write = (struct write){call_store_task(call, on_written), call, intend};
    store_wait_begin(&intend->wait, call, give_up);
    store_redirect(call->desk->commons->store, call->terms->claim, &intend->write->task);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    struct intend *intend = CONTAINER_OF(stage, struct intend, stage);
    stop_waiting(intend);
    if (!stage->child)
        leg_skip(intend->leg, REASON_STORE, "the call ended while its record was being written");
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
