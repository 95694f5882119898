/* Says a failure in a way that the client cannot miss, however much has been sent. */
#include "api/sse.h"
#include "call/deliver.h"
#include "policy/explain.h"

/* Ends a stream that cannot be completed, with an error body that fits the client's API. */
static void fail_stream(struct deliver *deliver, int status, struct bytes envelope,
                        enum outcome outcome)
{
    struct buffer frame = {0};
    if (deliver->stage.call->route->is_mcp)
        sse_write(&frame, "message", envelope);
    else
        frame_error(&deliver->position, status, envelope, &frame);
    deliver_text(deliver, &frame);
    /* An event stream ends in good order: a broken one would have SDKs lose the message. */
    deliver_finish(deliver, outcome, deliver->position.framing == FRAMING_ARRAY);
}

void deliver_error(struct deliver *deliver, const struct own_error *error)
{
    struct call *call = deliver->stage.call;
    bool is_verdict =
        error->status < 500 && error->status != 429 && error->code != ERROR_OUTCOME_UNKNOWN;
    enum outcome outcome = is_verdict ? OUTCOME_REJECTED : OUTCOME_FAILED;
    call->ledger->error = error->code;
    if (is_streaming(deliver)) {
        struct buffer envelope = {0};
        if (call->route->is_mcp)
            mcp_write_error(&call->mcp, error, &envelope);
        else
            envelope_write(call->family, error, &envelope);
        fail_stream(deliver, error->status, buffer_bytes(&envelope), outcome);
        buffer_free(&envelope);
    } else if (deliver->answering) {
        deliver_finish(deliver, outcome,
                       true); /* plain bytes have no way to say it but to break off */
    } else {
        reply_send_error(call, error);
        deliver_finish(deliver, outcome, false);
    }
}

/* ending takes the place of the end's own, and the end's leg, if any, is the last attempt. */
static void fail_as(struct deliver *deliver, const struct ending *ending,
                    const struct answer_end *end)
{
    const struct call *call = deliver->stage.call;
    const struct leg *leg = end->leg;
    struct buffer message = {0};
    buffer_append(&message, end->message);
    if (message.len == 0)
        explain_failure(call->ledger, ending->code, &message);
    struct own_error error = reply_error_of(call, ending->code, buffer_bytes(&message));
    error.faults = end->faults;
    error.escalation = end->escalation;
    error.retryable = ending->retryable;
    error.retry_after_ms = ending->retry_after_ms;
    /* Only the thread's holder could be tried. Its whole history could go to any target. */
    error.thread_lost = call->facts.continues_thread && !deliver->answering &&
                        (call->route->target_count > 1 || ending->code == ERROR_UNTRANSLATABLE);
    /* What a side effect answered may be all that there is to go by. */
    if (leg && call->ledger->repeat != REPEAT_SAFE &&
        (ending->code == ERROR_SCHEMA_MISMATCH ||
         (ending->code == ERROR_OUTCOME_UNKNOWN && leg->step.answered &&
          leg->step.verdict.class != CLASS_AUTH))) {
        error.upstream_status = leg->step.verdict.status;
        error.upstream_body = held_bytes(&leg->error);
    }
    deliver_error(deliver, &error);
    buffer_free(&message);
}

static void fail_midway(struct deliver *deliver, const struct answer_end *end)
{
    struct call *call = deliver->stage.call;
    const struct leg *leg = end->leg;
    /* A refusal of our key tends to quote part of it. */
    if (leg && leg->error_event.len > 0 && leg->step.verdict.class != CLASS_AUTH) {
        call->exchange->ops->send(call->exchange, held_bytes(&leg->error_event));
        deliver->position.next_sequence++;
        if (leg->error_raises && !end->escalation) {
            call->ledger->error = ERROR_STREAM_INTERRUPTED;
            deliver_finish(deliver, OUTCOME_FAILED, deliver->position.framing == FRAMING_ARRAY);
            return;
        }
    }
    struct ending ending = {.code = ERROR_STREAM_INTERRUPTED,
                            .retryable = call->ledger->repeat == REPEAT_SAFE,
                            .retry_after_ms = NO_HINT};
    fail_as(deliver, &ending, end);
}

/* Gives the client an upstream's own error. */
static void pass_on_error(struct deliver *deliver, const struct leg *leg)
{
    struct call *call = deliver->stage.call;
    const struct verdict *verdict = &leg->step.verdict;
    struct bytes body = held_bytes(&leg->error);
    enum outcome outcome = class_is_verdict(verdict->class) ? OUTCOME_REJECTED : OUTCOME_FAILED;
    /* Gemini's compatible endpoint wraps its errors in a list, which no OpenAI SDK reads. */
    bool foreign = leg->step.translated ||
                   (leg->target->upstream->api == API_GEMINI && call->family == FAMILY_OPENAI);
    bool out_of_place = is_streaming(deliver) || leg->status < 400 || foreign ||
                        (verdict->class == CLASS_CONTEXT && call->facts.dialect != DIALECT_NONE);
    struct buffer reworded = {0};
    if (out_of_place && !envelope_fits(call->family, verdict, body)) {
        envelope_reword(call->family, verdict, body, &reworded);
        body = buffer_bytes(&reworded);
    }
    call->ledger->degraded = leg_is_fallback(leg) ? DEGRADED_FALLBACK : 0;
    if (is_streaming(deliver)) {
        fail_stream(deliver, verdict->status, body, outcome);
    } else {
        bool own_body = reworded.len > 0 || leg->status < 400;
        bool only_announced = !own_body && bytes_is(call_request(call)->method, "HEAD");
        bool overflow_reworded = reworded.len > 0 && verdict->class == CLASS_CONTEXT;
        reply_send_head(
            call, &(struct reply_head){
                      .status = overflow_reworded ? 400 : verdict->status,
                      .length = only_announced ? leg->length : (int64_t)body.len,
                      .leg = leg,
                      .type = own_body ? "application/json" : NULL,
                      .settled = verdict->class != CLASS_BAD_REQUEST || call->ledger->attempts > 1,
                  });
        call->exchange->ops->send(call->exchange, body);
        deliver_finish(deliver, outcome, false);
    }
    buffer_free(&reworded);
}

void deliver_failure(struct deliver *deliver, const struct answer_end *end)
{
    if (!end->ending) {
        fail_midway(deliver, end);
    } else if (!end->ending->verbatim) {
        fail_as(deliver, end->ending, end);
    } else if (is_streaming(deliver) && deliver->stage.call->route->is_mcp) {
        /* It is too late for the status that would have said it. */
        enum error_code code = end->escalation && end->escalation->effect_unknown
                                   ? ERROR_OUTCOME_UNKNOWN
                                   : ERROR_TOOL_UNAVAILABLE;
        fail_as(deliver, &(struct ending){.code = code, .retry_after_ms = NO_HINT}, end);
    } else {
        pass_on_error(deliver, end->leg);
    }
}
