/* The recover stage for a stream. It runs the stages below in rounds, and gives the client one
 * stream made of them all: a round that is cut is resumed (recover_cut.c), and one whose answer is
 * not what was asked for is mended or reflected on (reflection.h). */
#include "call/recover.h"

#include "api/envelope.h"
#include "api/total_usage.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "base/hash.h"
#include "call/curfew.h"
#include "call/reply.h"
#include "call/terms.h"

#define NO_ROOM "what is held back does not fit in limits.memory, or in 8,192 blocks"

static struct recover *recover_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct recover, stage);
}

static void on_timer(struct timer *timer)
{
    struct recover *recover = CONTAINER_OF(timer, struct recover, timer);
    if (round_may_begin(&recover->stage, timer))
        recover->when_quiet(recover);
}

void recover_wait(struct recover *recover, void (*then)(struct recover *recover))
{
    recover->when_quiet = then;
    timer_soon(call_clock(recover->stage.call), &recover->timer);
}

void recover_start_round(struct recover *recover)
{
    struct call *call = recover->stage.call;
    recover->has_head = recover->round_was_heard = false;
    call->ledger->conclusion = NULL;
    call->round.keeps_body = true;
    stage_start_child(&recover->stage, compress_new(call));
}

void recover_fail(struct recover *recover, const struct answer_end *end)
{
    recover->stage.call->ledger->degraded &= ~(unsigned)DEGRADED_RESUMED;
    stage_emit_end(&recover->stage, end);
}

/* The stream cannot be held, or not written anew. why is static. */
static void abandon(struct recover *recover, enum fault fault, const char *why)
{
    struct stage *stage = &recover->stage;
    struct ledger *ledger = stage->call->ledger;
    if (stage->child->state == STAGE_RUNNING)
        leg_reject((struct leg *)recover->head.leg, fault, why);
    stage_cancel(stage->child, CANCEL_REJECTED);
    latest_attempt(stage->call)->delivered = false;
    ledger->conclusion = why;
    struct ending ending = {.code =
                                recover->head_sent ? ERROR_STREAM_INTERRUPTED : ERROR_OVERLOADED,
                            .retryable = true,
                            .retry_after_ms = NO_HINT};
    struct buffer message = {0};
    buffer_printf(&message, "The answer is incomplete: %s.", why);
    recover_fail(recover, &(struct answer_end){.kind = END_FAILED,
                                               .ending = &ending,
                                               .message = buffer_bytes(&message)});
    buffer_free(&message);
}

static void send_head(struct recover *recover)
{
    if (!recover->head_sent)
        stage_emit_head(&recover->stage, &recover->head);
    recover->head_sent = true;
}

static void send_output(struct recover *recover)
{
    if (recover->output.len == 0)
        return;
    recover->round_was_heard = true;
    recover->heard_degraded |= recover->stage.call->ledger->degraded & DEGRADED_FALLBACK;
    send_head(recover);
    stage_emit_event(&recover->stage,
                     &(struct answer_event){
                         .event = {.kind = EVENT_CONTENT, .raw = buffer_bytes(&recover->output)},
                         .next_sequence = stitcher_next_sequence(recover->stitcher),
                     });
    buffer_free(&recover->output);
}

static void start(struct stage *stage)
{
    recover_start_round(recover_of(stage));
}

static void set_paused(struct stage *stage, bool paused)
{
    recover_of(stage)->paused = paused;
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct recover *recover = recover_of(stage);
    recover->head = *head;
    recover->has_head = true;
    stage->call->ledger->degraded |= recover->heard_degraded;
    if (head->form != FORM_EVENTS && recover->head_sent) {
        abandon(recover, FAULT_NOT_AN_ANSWER, "a redirect came in place of its rest");
        return;
    }
    recover->passing = head->form != FORM_EVENTS;
    if (recover->passing) {
        send_head(recover);
        return;
    }
    if (head->leg->prefilled)
        stitcher_expect_prefilled(recover->stitcher);
    if (head->leg->target->policy.stream.buffer)
        stitcher_hold_all(recover->stitcher);
    if (recover->paused)
        stage_set_paused(stage->child, true);
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct recover *recover = recover_of(stage);
    if (recover->passing) {
        stage_emit_event(stage, event);
        return;
    }
    bool fits = stitcher_add(recover->stitcher, event->event.raw, &recover->output);
    send_output(recover);
    if (!fits && stage->state == STAGE_RUNNING)
        abandon(recover, FAULT_NO_MEMORY, NO_ROOM);
}

static void end_well(struct recover *recover)
{
    stage_emit_end(&recover->stage,
                   &(struct answer_end){.kind = END_COMPLETE, .leg = recover->head.leg});
}

/* The text of the rounds that were cut is part of the answer, so their tokens were not wasted. */
static void count_as_delivered(struct recover *recover)
{
    struct ledger *ledger = recover->stage.call->ledger;
    latest_attempt(recover->stage.call)->delivered = true;
    for (size_t i = 0; i < recover->heard_count; i++)
        ledger->steps[recover->heard[i]].delivered = true;
    recover->ending_sent = true;
}

static void write_conclusion(struct chore *chore)
{
    struct recover *recover = CONTAINER_OF(chore, struct recover, chore);
    struct stitched_ending ending = {.mended = held_bytes(&recover->reflection.review.mended),
                                     .earlier = recover->reflection.earlier,
                                     .note = buffer_bytes(&recover->note)};
    usage_add(&ending.earlier, &recover->cut_usage);
    recover->chore_failed = !stitcher_conclude(recover->stitcher, &ending, &recover->output);
}

static void send_conclusion(struct chore *chore)
{
    struct recover *recover = CONTAINER_OF(chore, struct recover, chore);
    if (recover->chore_failed) {
        abandon(recover, FAULT_NO_MEMORY, NO_ROOM);
        return;
    }
    size_t trimmed = stitcher_trimmed(recover->stitcher);
    if (trimmed > 0)
        round_note(recover->stage.call, recover->head.leg->step.target,
                   "left out %zu bytes that the client had already", trimmed);
    count_as_delivered(recover);
    send_output(recover);
    end_well(recover);
}

/* A head that has gone could not say it. */
static void declare_degradation(struct recover *recover)
{
    const struct call *call = recover->stage.call;
    unsigned degraded = call->ledger->degraded;
    const char *upstream = recover->head.leg->step.upstream;
    if (!(degraded & (DEGRADED_RESUMED | DEGRADED_REPAIRED)))
        return;
    struct buffer *note = &recover->note;
    emit_open(note, NULL, '{');
    emit_bool(note, "degraded", true);
    emit_text(note, "source", upstream);
    emit_open(note, "reasons", '[');
    buffer_append_char(note, '"');
    degradation_write(degraded, "\",\"", note);
    buffer_append_text(note, "\"]}");
    if (recover->head_sent)
        reply_write_provenance(call, recover->head.leg,
                               &(struct stream_position){.framing = FRAMING_SSE}, &recover->output);
}

static void conclude(struct recover *recover, bool mended)
{
    struct stage *stage = &recover->stage;
    if (!mended && recover->earlier_rounds == 0) {
        struct held rest;
        stitcher_release(recover->stitcher, &rest);
        count_as_delivered(recover);
        send_head(recover);
        stage_emit_held(stage, &rest, stitcher_next_sequence(recover->stitcher));
        end_well(recover);
    } else if (!stitcher_can_conclude(recover->stitcher)) {
        abandon(recover, FAULT_NOT_AN_ANSWER,
                "its rest has events that cannot be joined to what came before");
    } else {
        latest_attempt(stage->call)->delivered = false;
        declare_degradation(recover);
        recover->chore =
            (struct chore){.stage = stage, .work = write_conclusion, .done = send_conclusion};
        chore_run(&recover->chore, stitcher_size(recover->stitcher));
    }
}

static void begin_reflection(struct recover *recover)
{
    /* The next target must get the client's request, and not one for the rest of an answer. */
    if (recover->cuts.has_base && recover->reflection.original.body.len == 0) {
        recover->reflection.original = recover->cuts.base;
        recover->cuts.base = (struct round_body){0};
    }
    cuts_clear(recover);
    if (!stitcher_next_round(recover->stitcher, true)) {
        abandon(recover, FAULT_NO_MEMORY, NO_ROOM);
        return;
    }
    reflection_begin_round(&recover->reflection, &recover->stage);
    recover_start_round(recover);
}

static void reflect_or_fail(struct recover *recover, enum reflection_result result)
{
    if (result == REFLECTION_AGAIN) {
        recover->earlier_rounds++;
        recover_wait(recover, begin_reflection);
        return;
    }
    struct answer_end failure = reflection_failure(&recover->reflection, recover->stage.call);
    recover_fail(recover, &failure);
}

static void review(struct chore *chore)
{
    struct recover *recover = CONTAINER_OF(chore, struct recover, chore);
    struct buffer answer = {0};
    recover->chore_failed = !stitcher_write_answer(recover->stitcher, &answer);
    if (!recover->chore_failed)
        reflection_review(&recover->reflection, recover->stage.call, buffer_bytes(&answer));
    buffer_free(&answer);
}

static void on_reviewed(struct chore *chore)
{
    struct recover *recover = CONTAINER_OF(chore, struct recover, chore);
    if (recover->chore_failed) {
        abandon(recover, FAULT_NO_MEMORY, NO_ROOM);
        return;
    }
    enum reflection_result result = reflection_decide(&recover->reflection, recover->stage.call);
    if (result == REFLECTION_PASS || result == REFLECTION_MENDED)
        conclude(recover, result == REFLECTION_MENDED);
    else
        reflect_or_fail(recover, result);
}

static void on_complete(struct recover *recover, const struct answer_end *end)
{
    /* Not yet: the client may leave while it is checked. */
    latest_attempt(recover->stage.call)->delivered = false;
    if (resume_if_short(recover, end))
        return;
    if (!recover->reflects || !stitcher_has_answer(recover->stitcher)) {
        conclude(recover, false);
        return;
    }
    recover->chore = (struct chore){.stage = &recover->stage, .work = review, .done = on_reviewed};
    chore_run(&recover->chore, REFLECTION_CHORE_SIZE);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct recover *recover = recover_of(stage);
    if (recover->passing) {
        stage_emit_end(stage, end);
    } else if (end->kind == END_COMPLETE) {
        on_complete(recover, end);
    } else if (recover->has_head && end->leg) {
        resume_after_cut(recover, end);
    } else if (recover->cuts.first) {
        resume_after_refusal(recover, end);
    } else {
        enum reflection_result result =
            reflection_after_failure(&recover->reflection, stage->call, end);
        if (result == REFLECTION_PASS)
            recover_fail(recover, end);
        else
            reflect_or_fail(recover, result);
    }
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    struct recover *recover = recover_of(stage);
    struct ledger *ledger = stage->call->ledger;
    timer_stop(call_clock(stage->call), &recover->timer);
    /* An answer's ending is held here until its attempt is over, so the client has not had it. */
    if (!recover->passing && !recover->ending_sent && ledger_last_attempt(ledger))
        latest_attempt(stage->call)->delivered = false;
}

static void release(struct stage *stage)
{
    struct recover *recover = recover_of(stage);
    cuts_clear(recover);
    reflection_free(&recover->reflection);
    stitcher_free(recover->stitcher);
    buffer_free(&recover->output);
    buffer_free(&recover->note);
}

struct stage *recover_rounds_new(struct call *call)
{
    static const struct stage_ops ops = {.start = start,
                                         .cancel = cancel,
                                         .set_paused = set_paused,
                                         .on_head = on_head,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    const struct request_facts *facts = &call->facts;
    if (!call_wants_stream(call))
        return reflect_new(call);
    if (!stitcher_knows(facts->dialect) || !facts->json || facts->choices > 1 ||
        call->route->is_tool)
        return compress_new(call);
    bool reflects = reflection_applies(call);
    bool repeatable = facts->repeat == REPEAT_SAFE && !(call->terms && call->terms->is_mutation);
    if (!reflects && !(repeatable && route_resumes(call->route)))
        return compress_new(call);

    struct recover *recover = stage_new(sizeof *recover, &ops, call);
    recover->reflects = reflects;
    recover->timer.fire = on_timer;
    recover->stitcher = stitcher_new(&(struct stitch_order){
        .dialect = facts->dialect,
        .structured = facts->expects_json,
        .seed = hash_bytes(1, bytes_of(call->ledger->request_id)),
        .budget = &call->desk->commons->budget,
        .store = call->desk->commons->reasoning,
        .client = recover_client(call),
    });
    return curfew_new(call, &recover->stage);
}
