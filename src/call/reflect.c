/* The reflect stage: holds back a model's whole answer until it is what the request asked for. */
#include "api/total_usage.h"
#include "base/alloc.h"
#include "call/curfew.h"
#include "call/leg.h"
#include "call/reflection.h"

struct reflect {
    struct stage stage;
    struct reflection reflection;
    struct chore chore;
    struct timer next_round;
    bool passing; /* the head is not that of a model's answer: a redirect, say */
    struct answer_head head;
    struct held answer;
};

static struct reflect *reflect_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct reflect, stage);
}

static void start(struct stage *stage)
{
    stage->call->round.keeps_body = true;
    stage_start_child(stage, compress_new(stage->call));
}

static void begin_round(struct timer *timer)
{
    struct reflect *reflect = CONTAINER_OF(timer, struct reflect, next_round);
    if (!round_may_begin(&reflect->stage, timer))
        return;
    reflection_begin_round(&reflect->reflection, &reflect->stage);
    start(&reflect->stage);
}

static void go_on(struct reflect *reflect, enum reflection_result result)
{
    struct call *call = reflect->stage.call;
    held_free(&reflect->answer);
    if (result == REFLECTION_AGAIN) {
        timer_soon(call_clock(call), &reflect->next_round);
        return;
    }
    struct answer_end failure = reflection_failure(&reflect->reflection, call);
    stage_emit_end(&reflect->stage, &failure);
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct reflect *reflect = reflect_of(stage);
    reflect->head = *head;
    reflect->passing = head->form != FORM_WHOLE;
    if (reflect->passing)
        stage_emit_head(stage, head);
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct reflect *reflect = reflect_of(stage);
    if (reflect->passing) {
        stage_emit_event(stage, event);
    } else if (!event_take(event, &reflect->answer)) {
        const char *why = "the answer does not fit in limits.memory to be checked";
        stage_cancel(stage->child, CANCEL_REJECTED);
        stage_fail(stage, ERROR_OVERLOADED, why, bytes_of(why));
    }
}

static void replace_answer(struct reflect *reflect, struct held *answer)
{
    held_free(&reflect->answer);
    reflect->answer = held_move(answer);
    reflect->head.altered = true;
}

static void review(struct chore *chore)
{
    struct reflect *reflect = CONTAINER_OF(chore, struct reflect, chore);
    struct reflection *reflection = &reflect->reflection;
    const struct call *call = reflect->stage.call;
    reflection_review(reflection, call, held_bytes(&reflect->answer));
    if (reflection->review.quality == QUALITY_MENDED)
        replace_answer(reflect, &reflection->review.mended);
    struct held totalled = {.budget = reflect->answer.budget};
    if (reflection->review.quality != QUALITY_FAULTY && reflection->rejected > 0 &&
        answer_with_total_usage(call->facts.dialect, held_bytes(&reflect->answer),
                                &reflection->earlier, &totalled))
        replace_answer(reflect, &totalled);
    held_free(&totalled);
}

static void on_reviewed(struct chore *chore)
{
    struct reflect *reflect = CONTAINER_OF(chore, struct reflect, chore);
    struct stage *stage = &reflect->stage;
    enum reflection_result result = reflection_decide(&reflect->reflection, stage->call);
    if (result == REFLECTION_AGAIN || result == REFLECTION_FAILED) {
        go_on(reflect, result);
        return;
    }
    reflect->head.length = (int64_t)reflect->answer.len;
    stage_emit_head(stage, &reflect->head);
    stage_emit_held(stage, &reflect->answer, 0);
    stage_emit_end(stage, &(struct answer_end){.kind = END_COMPLETE, .leg = reflect->head.leg});
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct reflect *reflect = reflect_of(stage);
    if (!reflect->passing && end->kind == END_COMPLETE) {
        /* Not yet: the client may leave while it is checked. */
        latest_attempt(stage->call)->delivered = false;
        chore_run(&reflect->chore, REFLECTION_CHORE_SIZE);
        return;
    }
    enum reflection_result result =
        reflection_after_failure(&reflect->reflection, stage->call, end);
    if (result == REFLECTION_PASS)
        stage_emit_end(stage, end);
    else
        go_on(reflect, result);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    timer_stop(call_clock(stage->call), &reflect_of(stage)->next_round);
}

static void release(struct stage *stage)
{
    struct reflect *reflect = reflect_of(stage);
    reflection_free(&reflect->reflection);
    held_free(&reflect->answer);
}

struct stage *reflect_new(struct call *call)
{
    static const struct stage_ops ops = {.start = start,
                                         .cancel = cancel,
                                         .on_head = on_head,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    if (!reflection_applies(call))
        return compress_new(call);
    struct reflect *reflect = stage_new(sizeof *reflect, &ops, call);
    reflect->chore = (struct chore){.stage = &reflect->stage, .work = review, .done = on_reviewed};
    reflect->next_round.fire = begin_round;
    reflect->answer.budget = &call->desk->commons->budget;
    return curfew_new(call, &reflect->stage);
}
