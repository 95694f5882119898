/* Reads a model's event stream, and decides whether it was a whole answer. */
#include "api/sse.h"
#include "base/scan.h"
#include "call/attempt.h"
#include "call/credentials.h"
#include "call/reply.h"

enum {
    WAIT_AFTER_FINISH_MS = 2000, /* for usage and the API's last event */
    WAIT_AFTER_END_MS = 500,     /* for the body's end, which keeps the connection usable */
};

static const struct stream_state *state_of(const struct attempt *attempt)
{
    return stream_reader_state(attempt->reader);
}

static bool is_stored(const struct attempt *attempt)
{
    return attempt->stage.call->facts.streams_stored_response;
}

static bool has_begun(const struct attempt *attempt)
{
    return is_stored(attempt) ? attempt->progressed_ms > 0 : state_of(attempt)->has_content;
}

static bool is_whole(const struct attempt *attempt)
{
    const struct stream_state *state = state_of(attempt);
    return state->ended || (state->complete && !stream_reader_inside_event(attempt->reader));
}

/* cause is what ended the body, or FAULT_NONE. */
static enum fault early_end_of(const struct attempt *attempt, enum fault cause)
{
    if (cause != FAULT_NONE)
        return cause;
    return has_begun(attempt) ? FAULT_CUT_STREAM : FAULT_EMPTY_STREAM;
}

static void succeed(struct attempt *attempt)
{
    if (attempt->leg->reframed && attempt->stage.call->facts.framing == FRAMING_ARRAY)
        stage_emit_event(&attempt->stage, &(struct answer_event){
                                              .event = {.kind = EVENT_FINISH, .raw = BYTES("]")}});
    attempt_succeed(attempt);
}

/* What follows the API's last event reaches no SDK, so it cannot spoil the answer. */
static void fail_unless_ended(struct attempt *attempt, enum fault fault)
{
    if (state_of(attempt)->ended)
        succeed(attempt);
    else
        attempt_fail(attempt, fault);
}

static void on_error_event(struct attempt *attempt, const struct stream_event *event)
{
    struct leg *leg = attempt->leg;
    if (event->reach != ERROR_UNFIT && !leg->step.translated && !leg->reframed &&
        scrub_own_keys(leg, event->raw, &leg->error_event))
        leg->error_raises = event->reach == ERROR_RAISES;
    attempt_fail_reported(attempt, event->data, true);
}

/* Only Gemini has two framings. */
static bool needs_reframing(const struct attempt *attempt)
{
    const struct call *call = attempt->stage.call;
    return state_of(attempt)->framing != call->facts.framing &&
           owes_asked_framing(call, attempt->leg);
}

static void emit(struct attempt *attempt, const struct stream_event *event, enum framing framing)
{
    if (!attempt->head_emitted)
        attempt_emit_head(attempt, is_stored(attempt) ? FORM_BYTES : FORM_EVENTS, framing,
                          LENGTH_UNKNOWN);
    stage_emit_event(
        &attempt->stage,
        &(struct answer_event){.event = *event, .next_sequence = state_of(attempt)->next_sequence});
}

static void emit_reframed(struct attempt *attempt, struct stream_event event)
{
    if (event.kind == EVENT_KEEPALIVE || !bytes_starts_with(event.data, "{"))
        return;
    enum framing framing = attempt->stage.call->facts.framing;
    struct buffer text = {0};
    if (framing == FRAMING_ARRAY) {
        buffer_append_char(&text, attempt->head_emitted ? ',' : '[');
        buffer_append(&text, event.data);
    } else {
        sse_write(&text, NULL, event.data);
    }
    event.raw = buffer_bytes(&text);
    emit(attempt, &event, framing);
    buffer_free(&text);
}

/* No other upstream has it, and it may sit in a queue for long, so no event is withheld. */
static void emit_stored(struct attempt *attempt, struct stream_event event)
{
    if (event.kind != EVENT_KEEPALIVE) {
        event.kind = EVENT_CONTENT;
        attempt->progressed_ms = attempt->heard_ms;
    }
    emit(attempt, &event, FRAMING_SSE);
}

static void on_event(struct attempt *attempt, const struct stream_event *event, bool had_ended)
{
    const struct stream_state *state = state_of(attempt);
    struct leg *leg = attempt->leg;
    if (!attempt->head_emitted)
        leg->reframed = needs_reframing(attempt);
    /* That a stored response has failed is the whole story, and no failure of this call. */
    if (event->kind == EVENT_ERROR && is_stored(attempt) &&
        scan_member(event->data, "response").len > 0) {
        emit_stored(attempt, *event);
        attempt_succeed(attempt);
        return;
    }
    if (event->kind == EVENT_ERROR || event->kind == EVENT_GARBLED) {
        if (had_ended)
            succeed(attempt);
        else if (event->kind == EVENT_ERROR)
            on_error_event(attempt, event);
        else
            attempt_fail(attempt, state->doubled ? FAULT_RESTARTED_STREAM : FAULT_GARBLED_EVENT);
        return;
    }
    if (is_stored(attempt)) {
        emit_stored(attempt, *event);
        return;
    }
    if (event->kind != EVENT_KEEPALIVE && event->kind != EVENT_STRUCTURE && !had_ended)
        attempt->progressed_ms = attempt->heard_ms;
    if (event->kind == EVENT_CONTENT && leg->step.first_token_ms < 0)
        leg->step.first_token_ms = attempt->heard_ms - leg->step.started_ms;
    if (!leg->answer_id[0] && state->facts.id[0])
        memcpy(leg->answer_id, state->facts.id, sizeof leg->answer_id);
    if (leg->reframed)
        emit_reframed(attempt, *event);
    else
        emit(attempt, event, state->framing);
}

/* The server ignored the request for a stream. so_far is the reader's own memory. */
static void switch_to_whole(struct attempt *attempt, struct bytes so_far)
{
    struct stream_reader *reader = attempt->reader;
    attempt->reader = NULL;
    attempt->leg->step.streamed = false;
    read_whole_answer(attempt);
    attempt->reading->on_data(attempt, so_far);
    stream_reader_free(reader);
}

static void read_events(struct attempt *attempt, enum fault cause)
{
    while (attempt->stage.state == STAGE_RUNNING) {
        struct stream_event event;
        bool had_ended = state_of(attempt)->ended;
        switch (stream_reader_next(attempt->reader, &event)) {
        case STREAM_EVENT:
            on_event(attempt, &event, had_ended);
            break;
        case STREAM_NEEDS_MORE:
            return;
        case STREAM_IS_WHOLE:
            switch_to_whole(attempt, event.raw);
            return;
        case STREAM_TRUNCATED:
            fail_unless_ended(attempt, early_end_of(attempt, cause));
            return;
        case STREAM_EVENT_TOO_LARGE:
            fail_unless_ended(attempt, FAULT_EVENT_TOO_LARGE);
            return;
        case STREAM_NO_MEMORY:
            fail_unless_ended(attempt, FAULT_NO_MEMORY);
            return;
        }
    }
}

static void on_data(struct attempt *attempt, struct bytes data)
{
    stream_reader_feed(attempt->reader, data);
    read_events(attempt, FAULT_NONE);
}

static void on_close(struct attempt *attempt, enum fault fault)
{
    /* A last event that lacks only its blank line may be the end, or an error that says why. But
     * were it the first content of a broken stream, it would only stand in the way of a retry. */
    if (fault == FAULT_NONE || has_begun(attempt)) {
        stream_reader_close(attempt->reader);
        read_events(attempt, fault);
    }
    if (attempt->stage.state != STAGE_RUNNING)
        return;
    if (!attempt->reader)
        attempt->reading->on_close(attempt, fault);
    else if (is_whole(attempt))
        succeed(attempt);
    else
        attempt_fail(attempt, early_end_of(attempt, fault));
}

static struct alarm alarm_of(const struct attempt *attempt)
{
    const struct stream_state *state = state_of(attempt);
    if (state->complete) {
        int64_t wait_ms = state->ended ? WAIT_AFTER_END_MS : WAIT_AFTER_FINISH_MS;
        return (struct alarm){attempt->progressed_ms + wait_ms, FAULT_IDLE_TIMEOUT, wait_ms};
    }
    if (is_stored(attempt))
        return attempt->heard_ms ? attempt_idle_alarm(attempt) : (struct alarm){.at_ms = NEVER_MS};
    struct alarm first_token = attempt_first_token_alarm(attempt);
    if (attempt->progressed_ms == 0)
        return first_token;

    /* Pings break a silence. But unless the model is known to be at work, they keep a stream
     * going for no longer than they could before its first token. */
    struct alarm alarm = attempt_idle_alarm(attempt);
    int64_t pings_only_ms = later(first_token.limit_ms, alarm.limit_ms);
    if (!state->working && attempt->progressed_ms + pings_only_ms < alarm.at_ms)
        alarm = (struct alarm){attempt->progressed_ms + pings_only_ms, FAULT_IDLE_TIMEOUT,
                               pings_only_ms};
    /* Beginning to think must not leave a model with less time than it had. */
    return !state->has_content && first_token.at_ms > alarm.at_ms ? first_token : alarm;
}

void read_event_stream(struct attempt *attempt)
{
    static const struct reading reading = {on_data, on_close, alarm_of, NULL};
    struct call *call = attempt->stage.call;
    attempt->reading = &reading;
    attempt->leg->step.streamed = true;
    attempt->reader = stream_reader_new(
        is_stored(attempt) ? DIALECT_RESPONSES : attempt->leg->dialect, call->facts.choices,
        (size_t)call->config->limits.event, &call->desk->commons->budget);
}
