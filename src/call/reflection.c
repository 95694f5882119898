#include "call/reflection.h"

#include "api/total_usage.h"
#include "api/turns.h"
#include "call/leg.h"
#include "call/terms.h"

bool reflection_applies(const struct call *call)
{
    bool acts = call->facts.repeat != REPEAT_SAFE || (call->terms && call->terms->is_mutation);
    return call->route->recover.reflections > 0 && call->facts.expects_form && !acts;
}

static bool is_due_feedback(const struct reflection *reflection, const struct call *call)
{
    return reflection->review.quality == QUALITY_FAULTY && reflection->review.feedback.len > 0 &&
           reflection->chances.reflections < call->route->recover.reflections;
}

void reflection_review(struct reflection *reflection, const struct call *call, struct bytes answer)
{
    struct bytes body = held_bytes(&call->body);
    struct review *review = &reflection->review;
    struct expectation expected = expectation_read(call->facts.dialect, body);
    struct held question = {.budget = &call->desk->commons->budget};
    review_free(review);
    review->mended.budget = question.budget;
    held_free(&reflection->question.body);
    review_answer(&expected, answer, review);
    if (is_due_feedback(reflection, call) &&
        turns_add_feedback(expected.dialect, body, answer, review, &question))
        round_prepare(&reflection->question, &question);
    held_free(&question);
}

static enum reflection_result give_another_chance(struct reflection *reflection, struct call *call,
                                                  bool can_be_shown)
{
    struct rejection rejection = {
        .target = reflection->target,
        .can_be_shown = can_be_shown,
        .remaining_ms = call->ledger->deadline_ms - call_now_ms(call),
    };
    reflection->chance = decide_second_chance(&reflection->chances, call->route, &rejection);
    if (reflection->chance == CHANCE_REFLECT)
        round_note(call, reflection->target, "asked again, with feedback");
    bool again = reflection->chance == CHANCE_REFLECT || reflection->chance == CHANCE_NEXT_TARGET;
    return again ? REFLECTION_AGAIN : REFLECTION_FAILED;
}

enum reflection_result reflection_decide(struct reflection *reflection, struct call *call)
{
    const struct review *review = &reflection->review;
    struct ledger *ledger = call->ledger;
    struct step *attempt = latest_attempt(call);
    attempt->delivered = review->quality != QUALITY_FAULTY;
    if (review->quality == QUALITY_FAULTY) {
        reflection->rejected++;
        reflection->target = attempt->target;
        bytes_store(attempt->detail, sizeof attempt->detail, bytes_of(review->words));
        usage_add(&reflection->earlier, &attempt->usage);
        ledger->degraded &= ~(unsigned)DEGRADED_FALLBACK;
        bool has_question = reflection->question.body.len > 0;
        if (!has_question && is_due_feedback(reflection, call))
            round_note(call, reflection->target,
                       "not asked again: the request has no conversation to add feedback to, or no "
                       "room in limits.memory");
        return give_another_chance(reflection, call, has_question);
    }
    if (review->quality == QUALITY_MENDED || reflection->rejected > 0)
        ledger->degraded |= DEGRADED_REPAIRED;
    if (review->quality == QUALITY_GOOD)
        return REFLECTION_PASS;
    round_note(call, attempt->target, "%s", review->words);
    return REFLECTION_MENDED;
}

enum reflection_result reflection_after_failure(struct reflection *reflection, struct call *call,
                                                const struct answer_end *end)
{
    if (reflection->rejected == 0 || !end->ending || end->ending->over_budget)
        return REFLECTION_PASS;
    /* The other targets were only a last resort: the faulty output is why the call fails. */
    if (reflection->chance == CHANCE_NEXT_TARGET)
        return REFLECTION_FAILED;
    if (!ending_is_verdict(end->ending))
        return REFLECTION_PASS;
    return give_another_chance(reflection, call, false);
}

void reflection_begin_round(struct reflection *reflection, struct stage *stage)
{
    struct call *call = stage->call;
    bool reflects = reflection->chance == CHANCE_REFLECT;
    bool has_original = reflection->original.body.len > 0;
    struct round_body *next = reflects ? &reflection->question : &reflection->original;
    round_begin(stage, reflects || has_original ? next : NULL);
    if (reflects && !has_original) {
        reflection->original = *next;
        *next = (struct round_body){0};
    }
    held_free(&next->body);
    call->ledger->conclusion = NULL;
    call->round.preferred = reflects ? reflection->target + 1 : 0;
    call->round.excluded = reflection->chances.spent;
    call->round.why_excluded = "it has had its reflections";
}

struct answer_end reflection_failure(struct reflection *reflection, struct call *call)
{
    const struct review *review = &reflection->review;
    struct buffer *message = &reflection->message;
    message->len = 0;
    buffer_printf(message,
                  "The model gave no answer that fits the request, in %d %s. The last, from %s, "
                  "was rejected: %s.",
                  reflection->rejected, reflection->rejected == 1 ? "try" : "tries",
                  call->route->targets[reflection->target].upstream->name, review->words);
    if (review->tool[0])
        buffer_printf(message, " The call was of `%s`.", review->tool);
    if (review->faults.count > 0) {
        buffer_append_char(message, ' ');
        schema_report_write(&review->faults, message);
    }
    call->ledger->conclusion = reflection->chance == CHANCE_TOO_LATE
                                   ? "the deadline passed with no answer that fits the request"
                                   : "no target gave an answer that fits the request";
    reflection->ending =
        (struct ending){.code = ERROR_INVALID_MODEL_OUTPUT, .retry_after_ms = NO_HINT};
    return (struct answer_end){.kind = END_FAILED,
                               .ending = &reflection->ending,
                               .message = buffer_bytes(message),
                               .faults = review->faults.count > 0 ? &review->faults : NULL};
}

void reflection_free(struct reflection *reflection)
{
    review_free(&reflection->review);
    held_free(&reflection->question.body);
    held_free(&reflection->original.body);
    buffer_free(&reflection->message);
}
