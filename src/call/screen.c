/* The screen stage: all that must read the whole request before anything is sent. It refuses
 * arguments that break the tool's schema, and works out the call's identity. */
#include "base/alloc.h"
#include "call/identity.h"
#include "call/intake.h"
#include "call/stage.h"
#include "policy/record.h"

#include <stdlib.h>

struct screen {
    struct stage stage;
    struct timer deadline; /* while another thread has its chore */

    /* The work touches only these, the terms and the call's body: the call may end meanwhile. */
    struct chore chore;
    struct identity identity;
    bool identifies;
    const struct schema *schema; /* optional */
    struct bytes arguments;
    enum schema_result result;
    struct schema_report *report;
};

static void work(struct chore *chore)
{
    struct screen *screen = CONTAINER_OF(chore, struct screen, chore);
    if (screen->schema)
        screen->result = schema_check(screen->schema, screen->arguments, screen->report);
    if (screen->identifies && screen->result != SCHEMA_INVALID)
        identity_work_out(&screen->identity);
}

static void refuse(struct screen *screen)
{
    struct ledger *ledger = screen->stage.call->ledger;
    struct buffer message = {0};
    buffer_printf(&message, "The tool `%s` was not called, because its arguments are invalid. ",
                  ledger->operation ? ledger->operation : ledger->route);
    schema_report_write(screen->report, &message);
    ledger->conclusion = "the arguments break the tool's schema";
    struct ending ending = {.code = ERROR_INVALID_ARGUMENTS, .retry_after_ms = NO_HINT};
    stage_emit_end(&screen->stage, &(struct answer_end){.kind = END_FAILED,
                                                        .ending = &ending,
                                                        .message = buffer_bytes(&message),
                                                        .faults = screen->report});
    buffer_free(&message);
}

static void pass_deadline(struct timer *timer)
{
    struct stage *stage = &CONTAINER_OF(timer, struct screen, deadline)->stage;
    atomic_store(&stage->cancelled, true);
    stage_fail(stage, ERROR_TIMEOUT, DEADLINE_BEFORE_SENDING, BYTES(DEADLINE_BEFORE_SENDING));
}

static void go_on(struct chore *chore)
{
    struct screen *screen = CONTAINER_OF(chore, struct screen, chore);
    struct call *call = screen->stage.call;
    timer_stop(call_clock(call), &screen->deadline);
    identity_free(&screen->identity);
    if (!schema_lets_pass(screen->result, screen->schema == call->terms->listed.input)) {
        refuse(screen);
        return;
    }
    if (screen->identity.workspace.exhausted) {
        stage_fail(&screen->stage, ERROR_OVERLOADED,
                   "limits.memory had no room for its fingerprint",
                   BYTES("Nothing was sent: limits.memory has no room to compare this request with "
                         "earlier ones."));
        return;
    }
    identity_choose_key(call);
    stage_start_child(&screen->stage, remember_new(call));
}

static void start(struct stage *stage)
{
    struct screen *screen = CONTAINER_OF(stage, struct screen, stage);
    struct call *call = stage->call;
    screen->identifies = identity_begin(&screen->identity, call);
    screen->schema = terms_request_schema(call);
    screen->arguments = call->route->is_mcp ? call->mcp.arguments : held_bytes(&call->body);
    if (screen->schema)
        screen->report = alloc_zeroed(1, sizeof *screen->report);
    screen->chore = (struct chore){.stage = stage, .work = work, .done = go_on};
    chore_run(&screen->chore, screen->identifies || screen->schema ? call->body.len : 0);
    screen->deadline.fire = pass_deadline;
    if (stage->state == STAGE_RUNNING && !stage->child)
        timer_set(call_clock(call), &screen->deadline, call->ledger->deadline_ms);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    timer_stop(call_clock(stage->call), &CONTAINER_OF(stage, struct screen, stage)->deadline);
}

static void release(struct stage *stage)
{
    struct screen *screen = CONTAINER_OF(stage, struct screen, stage);
    identity_free(&screen->identity);
    free(screen->report);
}

struct stage *screen_new(struct call *call)
{
    static const struct stage_ops ops = {.start = start, .cancel = cancel, .release = release};
    return call->terms ? stage_new(sizeof(struct screen), &ops, call) : recover_new(call);
}
