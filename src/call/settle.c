/* The remember stage's second half: writes down how a call ended before the client hears of it. */
#include "base/alloc.h"
#include "call/remember.h"
#include "policy/explain.h"
#include "policy/record.h"

#define UNWRITTEN "it ends before its result is written"

static void emit_ending(struct remember *remember, bool escalated)
{
    struct stage *stage = &remember->stage;
    struct answer_end *end = end_kept(&remember->end, stage->call->ledger);
    const struct escalation *escalation = &remember->escalation;
    struct escalation_note note = {escalation->id, buffer_bytes(&escalation->summary),
                                   escalation->effect_unknown};
    if (escalation->id[0] && escalated) {
        memcpy(stage->call->ledger->escalation, escalation->id, ESCALATION_ID_SIZE);
        end->escalation = &note;
    }
    if (remember->head_withheld)
        stage_emit_head(stage, &remember->recording.head);
    if (remember->answer_withheld)
        stage_emit_held(stage, &remember->withheld, 0);
    stage_emit_end(stage, end);
    end->escalation = NULL;
}

static void on_settled(struct store_task *task)
{
    struct remember *remember = CONTAINER_OF(task, struct remember, settlement.task);
    call_store_task_done(remember->stage.call);
    if (remember->stage.state != STAGE_RUNNING)
        return;
    store_wait_end(&remember->wait);
    if (task->problem)
        store_wait_note(&remember->wait, UNWRITTEN, task->problem);
    emit_ending(remember, !task->problem && !remember->escalation.dropped);
}

/* The key stays held until the write has ended, and its record says "running" until then. So a
 * duplicate waits, and a crash leaves the outcome unknown: neither runs it again. */
static void end_ahead_of_store(struct store_wait *wait, const char *stall)
{
    store_wait_note(wait, UNWRITTEN, stall);
    emit_ending(CONTAINER_OF(wait, struct remember, wait), true);
}

static struct escalation *prepare_escalation(struct escalation *escalation,
                                             const struct ledger *ledger, enum error_code code)
{
    escalation->code = code;
    escalation->effect_unknown = code == ERROR_OUTCOME_UNKNOWN;
    escalation->ledger = ledger;
    explain_for_operator(ledger, code, &escalation->summary);
    return escalation;
}

static void hand_over(struct remember *remember)
{
    struct call *call = remember->stage.call;
    remember->settlement.claim = remember->state == REMEMBER_HOLDING ? &remember->claim : NULL;
    remember->settlement.task = call_store_task(call, on_settled);
    remember->state = REMEMBER_SETTLING;
    call->terms->claim = NULL;
    store_settle(call->desk->commons->store, &remember->settlement);
}

static void on_undone(struct store_task *task)
{
    call_store_task_done(CONTAINER_OF(task, struct remember, undoing.task)->stage.call);
}

void settle_unused(struct remember *remember)
{
    struct call *call = remember->stage.call;
    struct settlement *undoing = &remember->undoing;
    *undoing = (struct settlement){
        .task = call_store_task(call, on_undone), .claim = &remember->claim, .as = SETTLED_FREE};
    if (remember->claim.result == CLAIM_UNSETTLED) {
        undoing->as = SETTLED_UNKNOWN;
        undoing->escalation = prepare_escalation(&remember->undoing_escalation, remember->orphan,
                                                 ERROR_OUTCOME_UNKNOWN);
    }
    store_settle(call->desk->commons->store, undoing);
}

static struct finale finale_of(const struct remember *remember, const struct answer_end *end)
{
    const struct call *call = remember->stage.call;
    const struct recording *recording = &remember->recording;
    const struct step *last = ledger_last_attempt(call->ledger);
    bool complete = end ? end->kind == END_COMPLETE : last && last->delivered && !last->translated;
    int status = last && last->delivered ? last->verdict.status : 0;
    return (struct finale){
        .ledger = call->ledger,
        .answered = complete,
        .passed_on = end && end->ending ? end->ending->verbatim : NULL,
        .is_mutation = call->terms->is_mutation,
        .is_mcp = call->route->is_mcp,
        .asks_again = recording->reply == MCP_INPUT_REQUIRED || status == 307 || status == 308,
        .answer_is_good = recording_is_good(recording, call),
        .answer_is_kept = recording_is_whole(recording, call),
        .is_checkpoint =
            call->terms->record_count > 0 &&
            call->terms->records[call->terms->record_count - 1].kind == RECORD_CHECKPOINT,
    };
}

/* A target that the store kept the call from is not one that can never take it. */
static bool is_fault_of_store(const struct call *call, const struct answer_end *end)
{
    return end && end->ending && end->ending->code == ERROR_UNTRANSLATABLE &&
           call->terms->was_unrecorded && call->ledger->effect != EFFECT_UNKNOWN;
}

void settle_call(struct remember *remember, const struct answer_end *end, bool shutting_down)
{
    static const enum settled_as settled[] = {[AFTERMATH_NOTHING] = SETTLED_FREE,
                                              [AFTERMATH_DONE] = SETTLED_DONE,
                                              [AFTERMATH_UNKNOWN] = SETTLED_UNKNOWN};
    static const struct ending unrecorded = {
        .code = ERROR_STORE_UNAVAILABLE, .retryable = true, .retry_after_ms = NO_HINT};
    static const struct answer_end refused = {.kind = END_FAILED, .ending = &unrecorded};
    struct call *call = remember->stage.call;
    if (is_fault_of_store(call, end))
        end = &refused;
    struct finale finale = finale_of(remember, end);
    enum aftermath aftermath = decide_aftermath(&finale);
    bool holds = remember->state == REMEMBER_HOLDING;
    bool failed = end && end->kind != END_COMPLETE;
    const struct ending *ending = failed ? end->ending : NULL;

    /* With no record, only a client that is told of an unknown effect gives cause to escalate. */
    bool is_told = shutting_down || (failed && !finale.passed_on);
    bool is_refusal = ending && (ending->over_budget || ending_is_verdict(ending));
    if (aftermath == AFTERMATH_UNKNOWN && (holds || is_told))
        remember->settlement.escalation =
            prepare_escalation(&remember->escalation, call->ledger, ERROR_OUTCOME_UNKNOWN);
    else if (failed && call->route->escalate && !is_refusal)
        remember->settlement.escalation = prepare_escalation(
            &remember->escalation, call->ledger, ending ? ending->code : ERROR_STREAM_INTERRUPTED);
    if (!holds && !remember->settlement.escalation) {
        if (end)
            stage_emit_end(&remember->stage, end);
        return;
    }

    remember->settlement.as = settled[aftermath];
    if (holds && aftermath == AFTERMATH_DONE && finale.passed_on)
        recording_of_error(&remember->recording, call, end->leg);
    if (aftermath == AFTERMATH_DONE && (finale.answered || finale.passed_on) &&
        recording_is_whole(&remember->recording, call))
        remember->settlement.answer = &remember->recording.answer;
    if (end) {
        end_keep(&remember->end, end, call->ledger);
        store_wait_begin(&remember->wait, call, end_ahead_of_store);
    }
    hand_over(remember);
    /* The client is told at once, and the store writes what it was given before it stops. */
    if (shutting_down && aftermath == AFTERMATH_UNKNOWN)
        memcpy(call->ledger->escalation, remember->escalation.id, ESCALATION_ID_SIZE);
}
