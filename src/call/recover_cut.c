/* What the recover stage does when a stream is cut: it asks for the rest, or gives the client the
 * failure that it would have had anyway. */
#include "api/total_usage.h"
#include "base/alloc.h"
#include "call/recover.h"
#include "policy/classify.h"

void cuts_clear(struct recover *recover)
{
    struct cuts *cuts = &recover->cuts;
    recover->stage.call->round.prefill = NULL;
    leg_free(cuts->first);
    held_free(&cuts->base.body);
    held_free(&cuts->next.body);
    *cuts = (struct cuts){.count = cuts->count, .prefill_refused = cuts->prefill_refused};
}

/* The leg itself is freed with its round. */
static struct leg *copy_failure(struct call *call, const struct leg *leg)
{
    struct leg *copy = leg_new(call, leg->step.target);
    copy->step = leg->step;
    copy->step.message = NULL;
    copy->recorded = true;
    copy->error_raises =
        held_append(&copy->error_event, held_bytes(&leg->error_event)) && leg->error_raises;
    return copy;
}

/* With why NULL, the ledger keeps the conclusion that it has. */
static void give_up(struct recover *recover, const char *why)
{
    struct call *call = recover->stage.call;
    struct leg *first = recover->cuts.first;
    if (why)
        call->ledger->conclusion = why;
    /* Its sequence number may have been passed. Our own error quotes it. */
    if (stitcher_next_sequence(recover->stitcher) != recover->cuts.first_sequence)
        held_free(&first->error_event);
    struct ending ending = {.code = ERROR_STREAM_INTERRUPTED,
                            .retryable = call->ledger->repeat == REPEAT_SAFE,
                            .retry_after_ms = NO_HINT};
    recover_fail(recover, &(struct answer_end){.kind = END_FAILED,
                                               .ending = recover->head_sent ? NULL : &ending,
                                               .leg = first});
}

static struct bytes base_of(const struct recover *recover)
{
    const struct cuts *cuts = &recover->cuts;
    return held_bytes(cuts->has_base ? &cuts->base.body : &recover->stage.call->body);
}

static struct prefill prefill_of(const struct recover *recover)
{
    const struct call *call = recover->stage.call;
    return (struct prefill){.route = call->route,
                            .base = base_of(recover),
                            .text = stitcher_said(recover->stitcher),
                            .cut_call = stitcher_cut_call(recover->stitcher),
                            .go_on_length = call->body.len};
}

/* With no prose to go on from, the request is sent again as it was. */
static void write_request(struct chore *chore)
{
    struct recover *recover = CONTAINER_OF(chore, struct recover, chore);
    const struct call *call = recover->stage.call;
    struct cuts *cuts = &recover->cuts;
    struct held body = {.budget = &call->desk->commons->budget};
    recover->chore_failed = !stitcher_next_round(recover->stitcher, false);
    struct prefill prefill = prefill_of(recover);
    cuts->written = !recover->chore_failed && bytes_trim(prefill.text).len > 0;
    if (cuts->written && prefill_write_go_on(&prefill, call->facts.dialect, &body))
        round_prepare(&cuts->next, &body);
    else
        recover->chore_failed |= cuts->written;
    held_free(&body);
}

static void begin_round(struct recover *recover)
{
    struct call *call = recover->stage.call;
    struct cuts *cuts = &recover->cuts;
    round_begin(&recover->stage, cuts->written ? &cuts->next : NULL);
    if (cuts->written && !cuts->has_base) {
        cuts->base = cuts->next;
        cuts->next = (struct round_body){0};
        cuts->has_base = true;
    }
    held_free(&cuts->next.body);
    cuts->prefill = prefill_of(recover);
    call->round.prefill = cuts->written && !cuts->prefill_refused ? &cuts->prefill : NULL;
    call->round.preferred = cuts->target + 1;
    cuts->written = false;
    recover_start_round(recover);
}

static void on_written(struct chore *chore)
{
    struct recover *recover = CONTAINER_OF(chore, struct recover, chore);
    size_t said = stitcher_said(recover->stitcher).len;
    size_t target = ledger_last_attempt(recover->stage.call->ledger)->target;
    if (recover->chore_failed) {
        give_up(recover, "the request to go on has no conversation, or no room in limits.memory");
        return;
    }
    if (recover->cuts.written)
        round_note(recover->stage.call, target, "a request for the rest, after %zu bytes of text",
                   said);
    else
        round_note(recover->stage.call, target,
                   "the same request again, since no text had been delivered");
    recover_wait(recover, begin_round);
}

/* It changes the stitcher's text, which the last round's legs may have been reading. */
static void prepare_round(struct recover *recover)
{
    recover->chore =
        (struct chore){.stage = &recover->stage, .work = write_request, .done = on_written};
    chore_run(&recover->chore, recover->stage.call->body.len + stitcher_size(recover->stitcher));
}

/* Other targets may have been tried since. Returns that attempt, or NULL. */
static const struct step *note_refused_prefill(struct recover *recover)
{
    const struct ledger *ledger = recover->stage.call->ledger;
    for (size_t i = ledger->round_start; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (step->kind == STEP_ATTEMPT && step->verdict.class == CLASS_BAD_REQUEST &&
            recover->cuts.prefill.given & 1U << step->target) {
            recover->cuts.prefill_refused = true;
            return step;
        }
    }
    return NULL;
}

void resume_after_cut(struct recover *recover, const struct answer_end *end)
{
    struct call *call = recover->stage.call;
    struct cuts *cuts = &recover->cuts;
    const struct leg *leg = end->leg;
    if (!cuts->first) {
        cuts->first = copy_failure(call, leg);
        cuts->first_sequence = stitcher_next_sequence(recover->stitcher);
    }
    bool wanted = leg->target->policy.stream.on_cut == ON_CUT_RESUME;
    /* What was only held back here is lost to no one, so it is asked for again either way. */
    if (!wanted && stitcher_has_begun(recover->stitcher)) {
        give_up(recover, NULL);
        return;
    }
    if (leg->step.verdict.fault == FAULT_RESTARTED_STREAM)
        stitcher_note_doubling(recover->stitcher);
    struct resumption plan = plan_resumption(call->ledger, call->route, cuts->count,
                                             call->round.excluded, call_now_ms(call));
    const char *refusal = plan.refusal ? plan.refusal : stitcher_obstacle(recover->stitcher);
    if (refusal) {
        give_up(recover, refusal);
        return;
    }
    if (recover->round_was_heard)
        recover->heard[recover->heard_count++] =
            (size_t)(ledger_last_attempt(call->ledger) - call->ledger->steps);
    note_refused_prefill(recover);
    cuts->count++;
    cuts->target = plan.target;
    recover->earlier_rounds++;
    usage_add(&recover->cut_usage, &leg->step.usage);
    call->ledger->degraded |= wanted ? DEGRADED_RESUMED : 0;
    recover_wait(recover, prepare_round);
}

bool resume_if_short(struct recover *recover, const struct answer_end *end)
{
    const char *shortfall = recover->cuts.first ? stitcher_shortfall(recover->stitcher) : NULL;
    if (!shortfall)
        return false;
    struct step *attempt = latest_attempt(recover->stage.call);
    int status = attempt->verdict.status;
    attempt->verdict = classify_fault(FAULT_NOT_AN_ANSWER, true);
    attempt->verdict.status = status;
    bytes_store(attempt->detail, sizeof attempt->detail, bytes_of(shortfall));
    /* Only a turn can say what is missing, or have the model confirm that nothing is. */
    recover->cuts.prefill_refused = true;
    resume_after_cut(recover, end);
    return true;
}

void resume_after_refusal(struct recover *recover, const struct answer_end *end)
{
    const struct step *refusal = note_refused_prefill(recover);
    if (!refusal) {
        const struct call *call = recover->stage.call;
        bool was_stopped = (end->ending && end->ending->over_budget) ||
                           call_now_ms(call) >= call->ledger->deadline_ms;
        give_up(recover, was_stopped ? NULL : "no target took up the stream that was cut");
        return;
    }
    recover->cuts.target = refusal->target;
    round_note(recover->stage.call, refusal->target,
               "a turn that asks to go on, in place of the prefill");
    recover_wait(recover, begin_round);
}
