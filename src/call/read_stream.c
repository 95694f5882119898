/* Reads a model's event stream, and decides whether it was a whole answer. */
#include "call/attempt.h"
#include "call/credentials.h"

enum {
    WAIT_AFTER_FINISH_MS = 2000, /* for usage and the API's last event */
    WAIT_AFTER_END_MS = 500,     /* for the body's end, which keeps the connection usable */
};

static const struct stream_state *state_of(const struct attempt *attempt)
{
    return stream_reader_state(attempt->reader);
}

static bool is_whole(const struct attempt *attempt)
{
    const struct stream_state *state = state_of(attempt);
    return state->ended || (state->complete && !stream_reader_inside_event(attempt->reader));
}

static enum fault early_end_of(const struct attempt *attempt)
{
    return state_of(attempt)->has_content ? FAULT_CUT_STREAM : FAULT_EMPTY_STREAM;
}

/* What follows the API's last event reaches no SDK, so it cannot spoil the answer. */
static void fail_unless_ended(struct attempt *attempt, enum fault fault)
{
    if (state_of(attempt)->ended)
        attempt_succeed(attempt);
    else
        attempt_fail(attempt, fault);
}

static void on_error_event(struct attempt *attempt, const struct stream_event *event)
{
    struct leg *leg = attempt->leg;
    if (event->reach != ERROR_UNFIT && !leg->step.translated &&
        scrub_own_keys(leg, event->raw, &leg->error_event))
        leg->error_raises = event->reach == ERROR_RAISES;
    attempt_fail_reported(attempt, event->data, true);
}

static void on_event(struct attempt *attempt, const struct stream_event *event, bool had_ended)
{
    const struct stream_state *state = state_of(attempt);
    struct leg *leg = attempt->leg;
    if (event->kind == EVENT_ERROR || event->kind == EVENT_GARBLED) {
        if (had_ended)
            attempt_succeed(attempt);
        else if (event->kind == EVENT_ERROR)
            on_error_event(attempt, event);
        else
            attempt_fail(attempt, FAULT_GARBLED_EVENT);
        return;
    }
    if (event->kind != EVENT_KEEPALIVE && event->kind != EVENT_STRUCTURE)
        attempt->progressed_ms = attempt->heard_ms;
    if (event->kind == EVENT_CONTENT && leg->step.first_token_ms < 0)
        leg->step.first_token_ms = attempt->heard_ms - leg->step.started_ms;
    if (!leg->answer_id[0] && state->facts.id[0])
        memcpy(leg->answer_id, state->facts.id, sizeof leg->answer_id);
    if (!attempt->head_emitted)
        attempt_emit_head(attempt, FORM_EVENTS, state->framing, LENGTH_UNKNOWN);
    stage_emit_event(&attempt->stage, &(struct answer_event){
                                          .event = *event, .next_sequence = state->next_sequence});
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

static void read_events(struct attempt *attempt)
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
            fail_unless_ended(attempt, early_end_of(attempt));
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
    read_events(attempt);
}

static void on_close(struct attempt *attempt, enum fault fault)
{
    if (fault == FAULT_NONE) {
        stream_reader_close(attempt->reader);
        read_events(attempt);
    }
    if (attempt->stage.state != STAGE_RUNNING)
        return;
    if (!attempt->reader)
        attempt->reading->on_close(attempt, fault);
    else if (is_whole(attempt))
        attempt_succeed(attempt);
    else if (fault != FAULT_NONE)
        attempt_fail(attempt, fault);
    else
        attempt_fail(attempt, early_end_of(attempt));
}

static struct alarm alarm_of(const struct attempt *attempt)
{
    const struct stream_state *state = state_of(attempt);
    if (state->complete) {
        int64_t wait_ms = state->ended ? WAIT_AFTER_END_MS : WAIT_AFTER_FINISH_MS;
        return (struct alarm){attempt->progressed_ms + wait_ms, FAULT_IDLE_TIMEOUT, wait_ms};
    }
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
    attempt->reader =
        stream_reader_new(attempt->leg->dialect, call->facts.choices,
                          (size_t)call->config->limits.event, &call->desk->commons->budget);
}
