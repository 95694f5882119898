/* The deliver stage: the only writer to the client. It keeps a waiting stream's connection alive,
 * and passes the client's pace down. */
#include "call/deliver.h"

#include "api/frame.h"
#include "api/sse.h"
#include "base/alloc.h"
#include "call/terms.h"
#include "policy/explain.h"

enum {
    /* Well inside the 60 s after which balancers commonly drop a quiet connection. */
    KEEPALIVE_MS = 15000,
    KEEPALIVE_MIN_MS = 50,
    /* A short head_wait must not put anything into the ordinary gaps of a healthy answer. */
    KEEPALIVE_MIN_IN_ANSWER_MS = 3000,
};

static struct deliver *deliver_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct deliver, stage);
}

void deliver_text(struct deliver *deliver, struct buffer *text)
{
    struct exchange *exchange = deliver->stage.call->exchange;
    exchange->ops->send(exchange, buffer_bytes(text));
    buffer_free(text);
}

void deliver_finish(struct deliver *deliver, enum outcome outcome, bool break_connection)
{
    timer_stop(call_clock(deliver->stage.call), &deliver->timer);
    deliver->stage.state = STAGE_ENDED;
    call_end(deliver->stage.call, outcome, break_connection);
}

static int64_t next_keepalive_ms(const struct deliver *deliver)
{
    int64_t head_wait_ms = deliver->stage.call->head_wait_ms;
    if (!is_streaming(deliver))
        return deliver->wrote_ms + head_wait_ms;
    int64_t gap_ms = head_wait_ms > 0 ? earlier(head_wait_ms, KEEPALIVE_MS) : KEEPALIVE_MS;
    return deliver->wrote_ms +
           later(gap_ms, deliver->answering ? KEEPALIVE_MIN_IN_ANSWER_MS : KEEPALIVE_MIN_MS);
}

/* Until the head is out, the call may move on to a target with a shorter head_wait. */
static void set_timer(struct deliver *deliver)
{
    struct call *call = deliver->stage.call;
    int64_t at_ms = next_keepalive_ms(deliver);
    for (size_t i = 0; !is_streaming(deliver) && i < call->route->target_count; i++) {
        int64_t wait_ms = call->route->targets[i].policy.stream.head_wait_ms;
        at_ms = earlier(at_ms, call_now_ms(call) + later(wait_ms, KEEPALIVE_MIN_MS));
    }
    timer_set(call_clock(call), &deliver->timer, at_ms);
}

static void on_timer(struct timer *timer)
{
    struct deliver *deliver = CONTAINER_OF(timer, struct deliver, timer);
    struct call *call = deliver->stage.call;
    int64_t now_ms = call_now_ms(call);
    if (now_ms >= next_keepalive_ms(deliver)) {
        if (!is_streaming(deliver)) {
            deliver->position.framing = call->facts.framing;
            reply_send_head(call, &(struct reply_head){.status = 200,
                                                       .length = LENGTH_UNKNOWN,
                                                       .type = reply_stream_type(call),
                                                       .provisional = true});
        }
        struct buffer text = {0};
        if (!call->exchange->ops->congested(call->exchange))
            frame_keepalive(&deliver->position, &text);
        deliver_text(deliver, &text);
        deliver->wrote_ms = now_ms;
    }
    set_timer(deliver);
}

/* The head went out before this upstream answered, so what it would have said is a comment. */
static void join_open_stream(struct deliver *deliver, const struct answer_head *head)
{
    struct call *call = deliver->stage.call;
    deliver->wrapping = call->route->is_mcp && head->form == FORM_WHOLE;
    if (head->form != FORM_EVENTS && !deliver->wrapping) {
        stage_cancel(deliver->stage.child, CANCEL_REJECTED);
        call->ledger->conclusion = "a redirect cannot be passed on in a stream that has begun";
        struct own_error error =
            reply_error_of(call, ERROR_UPSTREAM_UNAVAILABLE, bytes_of(call->ledger->conclusion));
        deliver_error(deliver, &error);
        return;
    }
    deliver->joined = true;
    deliver->position.framing = deliver->wrapping ? FRAMING_SSE : head->framing;
    struct buffer comment = {0};
    reply_write_provenance(call, head->leg, &deliver->position, &comment);
    deliver_text(deliver, &comment);
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct deliver *deliver = deliver_of(stage);
    struct call *call = stage->call;
    deliver->answering = true;
    if (is_streaming(deliver)) {
        join_open_stream(deliver, head);
        return;
    }
    reply_send_head(call, &(struct reply_head){.status = head->leg->status,
                                               .length = head->length,
                                               .leg = head->leg,
                                               .type = reply_type_of(call, head),
                                               .altered = head->altered});

    deliver->position.framing = head->framing;
    deliver->wrote_ms = call_now_ms(call);
    if (is_streaming(deliver))
        set_timer(deliver);
    else
        timer_stop(call_clock(call), &deliver->timer);
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct deliver *deliver = deliver_of(stage);
    struct exchange *exchange = stage->call->exchange;
    struct bytes raw = event->event.raw;
    if (raw.len == 0)
        return;
    /* Anywhere but at the very start, a byte order mark hides the event that it precedes. */
    if (deliver->joined && !deliver->position.opened)
        raw = without_byte_order_mark(raw);
    if (deliver->wrapping) {
        struct buffer frame = {0};
        sse_write(&frame, "message", raw);
        deliver_text(deliver, &frame);
    } else if (event->storage && event->storage->len == raw.len && raw.len > MEMORY_SMALL / 16) {
        exchange->ops->send_held(exchange, event->storage);
    } else {
        exchange->ops->send(exchange, raw);
    }
    deliver->position.opened = true;
    deliver->position.next_sequence = event->next_sequence;
    deliver->wrote_ms = call_now_ms(stage->call);
    if (!deliver->paused && !deliver->gone && exchange->ops->congested(exchange)) {
        deliver->paused = true;
        stage_set_paused(stage->child, true);
    }
}

static enum outcome success_of(const struct ledger *ledger)
{
    bool saved = ledger_needed_another_attempt(ledger) || (ledger->degraded && !ledger->replayed);
    return saved ? OUTCOME_RESCUED : OUTCOME_OK;
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct deliver *deliver = deliver_of(stage);
    struct ledger *ledger = stage->call->ledger;
    if (end->kind == END_COMPLETE && deliver->left_early) {
        ledger->conclusion = "the client left; the side effect ran on, and was recorded";
        deliver_finish(deliver, OUTCOME_CANCELLED, true);
    } else if (end->kind == END_COMPLETE) {
        deliver_finish(deliver, success_of(ledger), false);
    } else {
        deliver_failure(deliver, end);
    }
}

/* After a cancel: whether the client had all of its answer by then. */
static bool was_delivered(const struct ledger *ledger)
{
    const struct step *last = ledger_last_attempt(ledger);
    return ledger->status != 0 && last && last->delivered && !last->translated;
}

static void on_client_drained(void *owner)
{
    struct deliver *deliver = owner;
    deliver->paused = false;
    stage_set_paused(deliver->stage.child, false);
}

static void on_client_gone(void *owner)
{
    struct deliver *deliver = owner;
    const struct ledger *ledger = deliver->stage.call->ledger;
    const struct terms *terms = deliver->stage.call->terms;
    /* Its client will be back with the same key, and an answer is better than a doubt. */
    if (terms && terms->claim) {
        deliver->gone = true;
        deliver->left_early = !deliver->answering;
        on_client_drained(deliver);
        return;
    }
    stage_cancel(deliver->stage.child, CANCEL_CLIENT_LEFT);
    deliver_finish(deliver, was_delivered(ledger) ? success_of(ledger) : OUTCOME_CANCELLED, true);
}

void deliver_shut_down(struct stage *stage)
{
    struct deliver *deliver = deliver_of(stage);
    struct ledger *ledger = stage->call->ledger;
    stage_cancel(stage->child, CANCEL_SHUTDOWN);
    if (was_delivered(ledger)) {
        deliver_finish(deliver, success_of(ledger), false);
        return;
    }
    bool may_have_run = call_may_have_acted(stage->call);
    enum error_code code = deliver->answering && !stage->call->route->is_mcp
                               ? ERROR_STREAM_INTERRUPTED
                           : may_have_run ? ERROR_OUTCOME_UNKNOWN
                                          : ERROR_OVERLOADED;
    ledger->conclusion = "Breakwater shut down before the call had ended";
    struct own_error error = reply_error_of(stage->call, code, bytes_of(ledger->conclusion));
    error.retryable = !may_have_run;
    struct buffer summary = {0};
    explain_for_operator(ledger, ERROR_OUTCOME_UNKNOWN, &summary);
    struct escalation_note note = {ledger->escalation, buffer_bytes(&summary), true};
    error.escalation = ledger->escalation[0] ? &note : NULL;
    deliver_error(deliver, &error);
    buffer_free(&summary);
}

static void start(struct stage *stage)
{
    static const struct exchange_listener listener = {on_client_gone, on_client_drained};
    struct deliver *deliver = deliver_of(stage);
    struct call *call = stage->call;
    call->exchange->listener = &listener;
    call->exchange->owner = deliver;
    call->head_wait_ms = call->route->targets[0].policy.stream.head_wait_ms;
    deliver->wrote_ms = call->ledger->started_ms;
    stage_start_child(stage, allowance_new(call));
    if (stage->state == STAGE_RUNNING && call_wants_stream(call))
        set_timer(deliver);
}

struct stage *deliver_new(struct call *call)
{
    static const struct stage_ops ops = {
        .start = start, .on_head = on_head, .on_event = on_event, .on_end = on_end};
    struct deliver *deliver = stage_new(sizeof *deliver, &ops, call);
    deliver->timer.fire = on_timer;
    deliver->position.dialect =
        call->facts.streams_stored_response ? DIALECT_RESPONSES : call->facts.dialect;
    return &deliver->stage;
}
