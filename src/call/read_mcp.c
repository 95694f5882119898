/* Reads what an MCP server answers to a request, and decides whether the reply was in it. */
#include "api/mcp.h"
#include "call/attempt.h"

/* For the body's end, which keeps the connection usable. */
enum { WAIT_AFTER_REPLY_MS = 100 };

static size_t message_max(const struct attempt *attempt)
{
    return (size_t)attempt->stage.call->config->limits.event;
}

/* A JSON answer. */

static void on_json_data(struct attempt *attempt, struct bytes data)
{
    if (attempt->leg->length > (int64_t)message_max(attempt) ||
        attempt->body.len + data.len > message_max(attempt))
        attempt_fail(attempt, FAULT_ANSWER_TOO_LARGE);
    else if (!held_append(&attempt->body, data))
        attempt_fail(attempt, FAULT_NO_MEMORY);
}

static void read_json(struct chore *chore)
{
    struct attempt *attempt = attempt_of_chore(chore);
    struct mcp_reply reply = mcp_reply_read(held_bytes(&attempt->body));
    attempt->kind = mcp_replies_to(&reply, attempt->leg->reply_id) ? ANSWER_GOOD : ANSWER_INVALID;
}

static void judge_json(struct chore *chore)
{
    struct attempt *attempt = attempt_of_chore(chore);
    if (attempt->kind != ANSWER_GOOD) {
        attempt_fail(attempt, FAULT_NOT_AN_ANSWER);
        return;
    }
    attempt_emit_whole(attempt, FORM_WHOLE, (int64_t)attempt->body.len);
    attempt_succeed(attempt);
}

static void close_json(struct attempt *attempt, enum fault fault)
{
    if (fault == FAULT_NONE)
        attempt_examine(attempt, read_json, judge_json);
    else
        attempt_fail(attempt, fault);
}

/* An event stream. */

static void emit(struct attempt *attempt, const struct stream_event *event)
{
    if (!attempt->head_emitted)
        attempt_emit_head(attempt, FORM_EVENTS, FRAMING_SSE, LENGTH_UNKNOWN);
    stage_emit_event(&attempt->stage, &(struct answer_event){.event = *event});
}

/* The reply goes up together with the end: a client that has read it may hang up at once. */
static void finish(struct attempt *attempt)
{
    emit(attempt, &attempt->mcp.reply);
    attempt_succeed(attempt);
}

static bool has_reply(const struct attempt *attempt)
{
    return attempt->mcp.reply.raw.len > 0;
}

static void on_event(struct attempt *attempt, const struct stream_event *event)
{
    struct step *step = &attempt->leg->step;
    if (event->kind == EVENT_ERROR || event->kind == EVENT_GARBLED) {
        attempt_fail(attempt,
                     event->kind == EVENT_ERROR ? FAULT_NOT_AN_ANSWER : FAULT_GARBLED_EVENT);
        return;
    }
    if (event->kind == EVENT_CONTENT || event->kind == EVENT_FINISH) {
        attempt->progressed_ms = attempt->heard_ms;
        if (step->first_token_ms < 0)
            step->first_token_ms = attempt->heard_ms - step->started_ms;
    }
    if (event->kind != EVENT_FINISH)
        emit(attempt, event);
}

static void on_step(struct attempt *attempt, enum stream_step step,
                    const struct stream_event *event)
{
    if (step == STREAM_EVENT)
        on_event(attempt, event);
    else if (step == STREAM_EVENT_TOO_LARGE)
        attempt_fail(attempt, FAULT_EVENT_TOO_LARGE);
    else if (step == STREAM_NO_MEMORY)
        attempt_fail(attempt, FAULT_NO_MEMORY);
    else if (step == STREAM_TRUNCATED)
        attempt_fail(attempt, FAULT_CUT_STREAM);
}

static void on_stream_data(struct attempt *attempt, struct bytes data)
{
    enum stream_step step = STREAM_EVENT;
    while (step == STREAM_EVENT && attempt->stage.state == STAGE_RUNNING && !has_reply(attempt)) {
        struct stream_event event;
        step = mcp_stream_next(&attempt->mcp, &data, &event);
        on_step(attempt, step, &event);
    }
}

static void close_stream(struct attempt *attempt, enum fault fault)
{
    if (!has_reply(attempt)) {
        struct stream_event event;
        enum stream_step step = mcp_stream_close(&attempt->mcp, &event);
        if (step == STREAM_EVENT || fault == FAULT_NONE)
            on_step(attempt, step, &event);
    }
    if (attempt->stage.state != STAGE_RUNNING)
        return;
    if (has_reply(attempt)) {
        finish(attempt);
    } else if (fault != FAULT_NONE) {
        attempt_fail(attempt, fault);
    } else if (attempt->mcp.has_event_id && attempt->stage.call->mcp.can_resume) {
        attempt_succeed(attempt); /* it was closed on purpose, for the client to resume */
    } else {
        attempt_fail(attempt, attempt->progressed_ms ? FAULT_CUT_STREAM : FAULT_EMPTY_STREAM);
    }
}

static struct alarm stream_alarm(const struct attempt *attempt)
{
    if (has_reply(attempt))
        return (struct alarm){.at_ms = attempt->progressed_ms + WAIT_AFTER_REPLY_MS};
    /* The client's response travels in another call, so this one cannot tell when it has come. */
    if (attempt->mcp.asked_client)
        return (struct alarm){.at_ms = NEVER_MS};
    return attempt->progressed_ms ? attempt_idle_alarm(attempt) : attempt_response_alarm(attempt);
}

/* Clients go by the content type, so what they would read is what must be checked. */
void read_mcp_answer(struct attempt *attempt)
{
    static const struct reading json = {on_json_data, close_json, attempt_response_alarm, NULL};
    static const struct reading stream = {on_stream_data, close_stream, stream_alarm, finish};
    struct leg *leg = attempt->leg;
    if (!bytes_find_caseless(headers_get(&leg->headers, "content-type"), "text/event-stream")) {
        attempt->reading = &json;
        return;
    }
    attempt->reading = &stream;
    attempt->mcp = mcp_stream_for(leg->reply_id, message_max(attempt), attempt->body.budget);
    leg->step.streamed = true;
}
