/* The remember stage: a call with a key or a checkpoint runs once. This half claims its records,
 * replays what they hold, and records the answer; settle.c ends the call. */
#include "call/remember.h"

#include "base/alloc.h"
#include "call/identity.h"
#include "call/round.h"
#include "policy/record.h"

static struct remember *remember_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct remember, stage);
}

static void run(struct remember *remember)
{
    stage_start_child(&remember->stage, annotate_new(remember->stage.call));
}

static void go_without_store(struct remember *remember, const char *problem)
{
    if (!remember->claim.side_effect) {
        store_wait_note(&remember->wait, "it runs without a record", problem);
        run(remember);
        return;
    }
    struct buffer message = {0};
    buffer_printf(
        &message,
        "Nothing was sent: this side effect needs a record, and Breakwater's store cannot "
        "write one: %s.",
        problem);
    stage_fail(&remember->stage, ERROR_STORE_UNAVAILABLE, problem, buffer_bytes(&message));
    buffer_free(&message);
}

static void replay(struct remember *remember)
{
    struct stage *stage = &remember->stage;
    stage->call->ledger->replayed = true;
    remember->played = recording_play(stage, &remember->claim.answer);
    stage_emit_end(stage, &(struct answer_end){.kind = END_COMPLETE, .leg = remember->played});
}

/* Whether this call's verification would look for what the earlier one sent. */
static bool asks_the_same(const struct call *call, const struct target *target,
                          const struct claim *claim)
{
    struct digest own =
        verification_digest_headers(target->operation, &call_request(call)->headers);
    return digest_equal(&own, &claim->intent.evidence) &&
           (!claim->other_request ||
            verification_keeps_to(target->operation, &call_operation(call)->dedupe_fields));
}

/* Takes over from an earlier call whose effect is unknown. */
static void resume(struct remember *remember)
{
    struct call *call = remember->stage.call;
    const struct claim *claim = &remember->claim;
    size_t index = 0;
    while (index < call->route->target_count &&
           !identity_is_place(call, &call->route->targets[index], &claim->intent))
        index++;
    const struct target *target =
        index < call->route->target_count ? &call->route->targets[index] : NULL;
    struct step step = step_at(call, target ? index : 0, STEP_EARLIER);
    step.verdict.effect = EFFECT_UNKNOWN;
    memcpy(step.upstream, claim->intent.upstream, NAME_SIZE);
    bytes_store(step.detail, sizeof step.detail,
                BYTES("an earlier call with this key may have taken effect"));
    ledger_add(call->ledger, &step);
    call->ledger->repeat = target ? terms_repeat_at(call, target) : REPEAT_NEVER;
    call->terms->lacks_evidence = target && !asks_the_same(call, target, claim);
    if (claim->intent.sent_key[0])
        call->terms->earlier_key = claim->intent.sent_key;
    if (target && may_resume(target, call->ledger->repeat, claim->intent.sent_key[0] != '\0',
                             claim->unsettled_ms < claim->keep_ms && !claim->other_request)) {
        run(remember);
        return;
    }
    struct ending ending = {.code = ERROR_OUTCOME_UNKNOWN, .retry_after_ms = NO_HINT};
    call->ledger->conclusion = "its key is blocked until its escalation is resolved";
    settle_call(remember, &(struct answer_end){.kind = END_FAILED, .ending = &ending}, false);
}

static void note_duplicate(const struct remember *remember)
{
    const struct call *call = remember->stage.call;
    struct step wait = step_at(call, call->terms->primary, STEP_WAIT);
    wait.reason = REASON_DUPLICATE;
    wait.started_ms = remember->wait.since_ms;
    ledger_add(call->ledger, &wait);
}

static void on_claimed(struct store_task *task)
{
    struct remember *remember = CONTAINER_OF(task, struct remember, claim.task);
    struct claim *claim = &remember->claim;
    struct call *call = remember->stage.call;
    bool holds = claim->result == CLAIM_GRANTED || claim->result == CLAIM_UNSETTLED;
    call_store_task_done(call);
    if (remember->orphan) {
        if (holds)
            settle_unused(remember);
        return;
    }
    remember->state = holds ? REMEMBER_HOLDING : REMEMBER_UNRECORDED;
    store_wait_end(&remember->wait);
    if (claim->waited)
        note_duplicate(remember);
    if (holds && claim->side_effect)
        call->terms->claim = claim;

    if (claim->result == CLAIM_GRANTED) {
        run(remember);
    } else if (claim->result == CLAIM_UNSETTLED) {
        resume(remember);
    } else if (claim->result == CLAIM_ANSWERED) {
        replay(remember);
    } else if (claim->result == CLAIM_EXECUTED) {
        stage_fail(
            &remember->stage, ERROR_ALREADY_EXECUTED, "it has run already, and no answer was kept",
            BYTES("This call has already been carried out, and was not repeated. Its answer is "
                  "not available. Do not send it again."));
    } else if (claim->result == CLAIM_MISMATCH) {
        stage_fail(
            &remember->stage, ERROR_IDEMPOTENCY_MISMATCH, "its key was used for another request",
            BYTES("This Idempotency-Key has been used for a different request. Nothing was sent. "
                  "Use a new key for a new request."));
    } else {
        go_without_store(remember, task->problem);
    }
}

static void abandon_claim(struct remember *remember)
{
    struct call *call = remember->stage.call;
    remember->state = REMEMBER_UNRECORDED;
    if (remember->claim.waited)
        note_duplicate(remember);
    remember->orphan = ledger_copy(call->ledger);
    store_withdraw(call->desk->commons->store, &remember->claim);
}

static void stop_claiming(struct store_wait *wait, const char *stall)
{
    struct remember *remember = CONTAINER_OF(wait, struct remember, wait);
    abandon_claim(remember);
    if (stall)
        go_without_store(remember, stall);
    else if (remember->claim.waited)
        stage_fail(
            &remember->stage, ERROR_TIMEOUT, "the deadline passed while it waited for its record",
            BYTES("The deadline passed while another call with the same key was under way. Send "
                  "it again with that key to get the answer."));
    else
        stage_fail(&remember->stage, ERROR_TIMEOUT,
                   "the deadline passed while it waited for the store",
                   BYTES("Nothing was sent: the deadline passed while the call waited for "
                         "Breakwater's store."));
}

static void start(struct stage *stage)
{
    struct remember *remember = remember_of(stage);
    struct call *call = stage->call;
    const struct terms *terms = call->terms;
    if (terms->record_count == 0) {
        run(remember);
        return;
    }
    struct claim *claim = &remember->claim;
    *claim = (struct claim){
        .task = call_store_task(call, on_claimed),
        .names = {terms->records[0], terms->records[1]},
        .name_count = terms->record_count,
        .fingerprint = terms->fingerprint,
        .side_effect = terms->is_mutation,
        .keep_ms = terms->operation ? terms->operation->remember_ms : REMEMBER_DEFAULT_MS,
        .ledger = call->ledger,
        .session = call_session(call),
    };
    identity_write_intent(call, &terms->targets[terms->primary], &claim->intent);
    remember->state = REMEMBER_CLAIMING;
    store_wait_begin(&remember->wait, call, stop_claiming);
    store_claim(call->desk->commons->store, claim);
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct remember *remember = remember_of(stage);
    if (remember->state == REMEMBER_HOLDING) {
        recording_begin(&remember->recording, stage->call, head);
        remember->head_withheld = head->whole;
    }
    if (!remember->head_withheld)
        stage_emit_head(stage, head);
}

/* An answer in one piece waits for its record: whatever a client saw can then be replayed. */
static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct remember *remember = remember_of(stage);
    if (remember->answer_withheld)
        return;
    if (remember->state == REMEMBER_HOLDING) {
        recording_add(&remember->recording, stage->call, event);
        remember->answer_withheld =
            event_answer(stage->call, &remember->recording.head, event).data &&
            event_take(event, &remember->withheld);
        if (remember->answer_withheld)
            return;
    }
    if (remember->head_withheld)
        stage_emit_head(stage, &remember->recording.head);
    remember->head_withheld = false;
    stage_emit_event(stage, event);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    settle_call(remember_of(stage), end, false);
}

/* The record will have the answer, but this client has not. To it, that is a lost answer. */
static void lose_withheld_answer(struct call *call)
{
    if (ledger_last_attempt(call->ledger))
        latest_attempt(call)->delivered = false;
    if (call->terms->is_mutation)
        call->ledger->effect = EFFECT_UNKNOWN;
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    struct remember *remember = remember_of(stage);
    store_wait_end(&remember->wait);
    if (remember->state == REMEMBER_CLAIMING)
        abandon_claim(remember);
    else if (remember->state != REMEMBER_SETTLING)
        settle_call(remember, NULL, cause == CANCEL_SHUTDOWN);
    if (remember->answer_withheld)
        lose_withheld_answer(stage->call);
}

static void release(struct stage *stage)
{
    struct remember *remember = remember_of(stage);
    stored_answer_free(&remember->claim.answer);
    ledger_free(remember->orphan);
    leg_free(remember->played);
    recording_free(&remember->recording);
    held_free(&remember->withheld);
    buffer_free(&remember->escalation.summary);
    buffer_free(&remember->undoing_escalation.summary);
}

struct stage *remember_new(struct call *call)
{
    static const struct stage_ops ops = {.start = start,
                                         .cancel = cancel,
                                         .on_head = on_head,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    bool needed =
        call->terms->record_count > 0 || call->terms->is_mutation || call->route->escalate;
    if (!needed || !call->desk->commons->store)
        return annotate_new(call);
    struct remember *remember = stage_new(sizeof *remember, &ops, call);
    remember->withheld.budget = &call->desk->commons->budget;
    return &remember->stage;
}
