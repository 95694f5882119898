/* The attempt stage: one exchange with an upstream, from sending to the verdict. */
#include "call/attempt.h"

#include "base/alloc.h"
#include "base/duration.h"
#include "call/credentials.h"
#include "call/injection.h"
#include "call/outgoing.h"

#include <stdlib.h>

static struct attempt *attempt_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct attempt, stage);
}

static struct transport *transport_of(const struct attempt *attempt)
{
    return attempt->injection ? injection_transport(attempt->injection)
                              : attempt->stage.call->desk->runtime.transport;
}

static bool is_probe(const struct attempt *attempt)
{
    return attempt->leg->step.kind == STEP_PROBE;
}

static bool consumes_tokens(const struct attempt *attempt)
{
    enum endpoint endpoint = attempt->stage.call->facts.endpoint;
    return attempt->leg->step.kind == STEP_ATTEMPT &&
           (endpoint == ENDPOINT_CONVERSATION || endpoint == ENDPOINT_EMBEDDINGS);
}

/* What the provider reported, with estimates for the rest once a model has evidently run. */
static void record_usage(struct attempt *attempt, bool accepted)
{
    /* A stored answer's tokens were counted when it was made. */
    const struct answer_facts *facts = attempt->reader && consumes_tokens(attempt)
                                           ? &stream_reader_state(attempt->reader)->facts
                                           : &attempt->facts;
    struct step *step = &attempt->leg->step;
    struct usage *usage = &step->usage;
    *usage = facts->usage;
    bool model_ran = facts->output_bytes > 0 || (accepted && attempt->leg->status < 300);
    if (consumes_tokens(attempt) && model_ran) {
        if (!facts->input_reported) {
            usage->input = call_estimate_prompt(attempt->stage.call);
            usage->estimated = true;
        }
        if (!facts->output_reported && facts->output_bytes > 0) {
            usage->output = later(usage->output, estimate_tokens(facts->output_bytes));
            usage->estimated = true;
        }
    }
    const struct price *price = upstream_price(attempt->leg->target->upstream, attempt->leg->model);
    step->priced = price != NULL;
    step->cost = price ? usage_cost(usage, price) : 0;
}

static void hang_up(struct attempt *attempt)
{
    if (!attempt->transfer)
        return;
    attempt->request_sent = transport_of(attempt)->request_sent(attempt->transfer);
    transport_of(attempt)->cancel(attempt->transfer);
    attempt->transfer = NULL;
}

static void conclude(struct attempt *attempt, struct verdict verdict)
{
    struct step *step = &attempt->leg->step;
    hang_up(attempt);
    timer_stop(call_clock(attempt->stage.call), &attempt->timer);
    step->verdict = verdict;
    if (injection_withheld(attempt->injection)) {
        step->verdict.effect = EFFECT_NONE;
        attempt->request_sent = false;
    }
    if (verdict.status == 0)
        step->verdict.status = attempt->leg->status;
    step->ended_ms = call_now_ms(attempt->stage.call);
    /* A provider may well bill the prompt of a race's loser. */
    record_usage(attempt, verdict.class == CLASS_OK || (step->outrun && attempt->request_sent));
}

static const struct verdict success = {.class = CLASS_OK, .hint_ms = NO_HINT};

void attempt_succeed(struct attempt *attempt)
{
    if (attempt->stage.state != STAGE_RUNNING)
        return;
    conclude(attempt, success);
    attempt->leg->step.detail[0] = '\0';
    stage_end(&attempt->stage, END_COMPLETE);
}

void attempt_fail(struct attempt *attempt, enum fault fault)
{
    if (attempt->stage.state != STAGE_RUNNING)
        return;
    hang_up(attempt);
    conclude(attempt, classify_fault(fault, attempt->request_sent));
    if (!attempt->leg->step.detail[0])
        leg_describe(attempt->leg, "%s", fault_words(fault));
    stage_end(&attempt->stage, END_FAILED);
}

static void stop_reading(struct attempt *attempt)
{
    hang_up(attempt);
    timer_stop(call_clock(attempt->stage.call), &attempt->timer);
    attempt->examining = true;
}

void attempt_examine(struct attempt *attempt, void (*work)(struct chore *chore),
                     void (*done)(struct chore *chore))
{
    stop_reading(attempt);
    attempt->chore = (struct chore){.stage = &attempt->stage, .work = work, .done = done};
    chore_scan(&attempt->chore, attempt->body.len);
}

static void read_complaint(struct chore *chore)
{
    struct attempt *attempt = attempt_of_chore(chore);
    struct complaint *complaint = &attempt->complaint;
    struct bytes body = complaint->evidence.body;
    complaint->verdict = classify_error(&complaint->evidence);
    complaint->short_of_memory |= !scrub_own_keys(attempt->leg, body, &complaint->scrubbed);
    complaint->whole &= !complaint->short_of_memory;
    /* The upstream's own words, for the client. A refusal of our key tends to quote part of it. */
    if (complaint->verdict.class != CLASS_AUTH)
        error_message(held_bytes(&complaint->scrubbed), &complaint->message);
}

static void fail_by_complaint(struct chore *chore)
{
    struct attempt *attempt = attempt_of_chore(chore);
    const struct call *call = attempt->stage.call;
    struct leg *leg = attempt->leg;
    struct verdict verdict = attempt->complaint.verdict;
    /* The code is logged, so it must not turn out to be a key. */
    char *code = scrub_all_keys(call, leg, bytes_of(verdict.code));
    if (!code || strcmp(code, verdict.code) != 0)
        verdict.code[0] = '\0';
    free(code);

    leg->error = held_move(&attempt->complaint.scrubbed);
    leg->step.answered = attempt->complaint.whole;
    leg->step.message = scrub_all_keys(call, leg, buffer_bytes(&attempt->complaint.message));
    const char *where = attempt->reader ? " in its stream" : " under a 200";
    leg_describe(leg, "%d%s%s%s%s", verdict.status, verdict.code[0] ? " " : "", verdict.code,
                 leg->status < 400 ? where : "",
                 attempt->complaint.short_of_memory ? ", with no room in limits.memory for its body"
                                                    : "");
    conclude(attempt, verdict);
    stage_end(&attempt->stage, END_FAILED);
}

static void prepare_complaint(struct attempt *attempt, struct bytes body, bool whole)
{
    const struct call *call = attempt->stage.call;
    const struct leg *leg = attempt->leg;
    attempt->complaint = (struct complaint){
        .evidence = {.status = leg->status,
                     .headers = &leg->headers,
                     .body = body,
                     .tool = call->route->is_tool,
                     .own_key = upstream_has_own_key(leg->target->upstream),
                     .wall_ms = clock_wall_ms(call_clock(call))},
        .whole = whole,
        .short_of_memory = attempt->body_refused,
        .scrubbed.budget = attempt->body.budget,
    };
    attempt->chore =
        (struct chore){.stage = &attempt->stage, .work = read_complaint, .done = fail_by_complaint};
}

void attempt_fail_reported(struct attempt *attempt, struct bytes body, bool whole)
{
    prepare_complaint(attempt, body, whole);
    chore_run(&attempt->chore, 0); /* body is only lent */
}

void attempt_fail_with_body(struct attempt *attempt, bool whole)
{
    stop_reading(attempt);
    prepare_complaint(attempt, held_bytes(&attempt->body), whole);
    chore_run(&attempt->chore, attempt->body.len);
}

void attempt_emit_head(struct attempt *attempt, enum answer_form form, enum framing framing,
                       int64_t length)
{
    attempt->head_emitted = true;
    stage_emit_head(&attempt->stage, &(struct answer_head){.leg = attempt->leg,
                                                           .form = form,
                                                           .framing = framing,
                                                           .length = length,
                                                           .whole = form == FORM_WHOLE});
}

void attempt_emit_whole(struct attempt *attempt, enum answer_form form, int64_t length)
{
    attempt->head_emitted = true;
    stage_emit_head(
        &attempt->stage,
        &(struct answer_head){.leg = attempt->leg, .form = form, .length = length, .whole = true});
    stage_emit_held(&attempt->stage, &attempt->body, 0);
}

struct alarm attempt_response_alarm(const struct attempt *attempt)
{
    int64_t limit_ms = attempt->leg->response_timeout_ms;
    return (struct alarm){attempt->began_ms + limit_ms, FAULT_RESPONSE_TIMEOUT, limit_ms};
}

struct alarm attempt_first_token_alarm(const struct attempt *attempt)
{
    int64_t limit_ms = attempt->leg->target->policy.timeouts.first_token_ms;
    return (struct alarm){attempt->began_ms + limit_ms, FAULT_FIRST_TOKEN_TIMEOUT, limit_ms};
}

struct alarm attempt_idle_alarm(const struct attempt *attempt)
{
    int64_t limit_ms = attempt->leg->target->policy.timeouts.idle_ms;
    return (struct alarm){attempt->heard_ms + limit_ms, FAULT_IDLE_TIMEOUT, limit_ms};
}

static struct alarm next_alarm(const struct attempt *attempt)
{
    if (attempt->reading)
        return attempt->reading->alarm(attempt);
    return attempt->leg->step.streamed ? attempt_first_token_alarm(attempt)
                                       : attempt_response_alarm(attempt);
}

/* An alarm that has moved later is left to ring early and be set again: far fewer changes than one
 * for each event. */
static void arm(struct attempt *attempt)
{
    if (attempt->stage.state != STAGE_RUNNING || attempt->paused_ms || attempt->examining)
        return;
    int64_t at_ms = next_alarm(attempt).at_ms;
    if (!timer_is_set(&attempt->timer) || at_ms < attempt->timer.due_ms)
        timer_set(call_clock(attempt->stage.call), &attempt->timer, at_ms);
}

static void time_out(struct attempt *attempt, struct alarm alarm)
{
    hang_up(attempt);
    const char *missing = alarm.fault == FAULT_FIRST_TOKEN_TIMEOUT ? "no first token in"
                          : alarm.fault == FAULT_IDLE_TIMEOUT      ? "stalled for"
                                                                   : "no whole answer in";
    if (!attempt->request_sent) {
        alarm.fault = FAULT_CONNECT_TIMEOUT;
        missing = "no connection in";
    }
    leg_describe(attempt->leg, "%s %s", missing, duration_text(alarm.limit_ms).text);
    if (attempt->reading)
        attempt->reading->on_close(attempt, alarm.fault);
    else
        attempt_fail(attempt, alarm.fault);
}

static void on_timer(struct timer *timer)
{
    struct attempt *attempt = CONTAINER_OF(timer, struct attempt, timer);
    struct alarm alarm = next_alarm(attempt);
    if (alarm.at_ms <= call_now_ms(attempt->stage.call)) {
        if (alarm.fault == FAULT_NONE)
            attempt->reading->on_alarm(attempt);
        else
            time_out(attempt, alarm);
    }
    arm(attempt);
}

static void choose_reading(struct attempt *attempt)
{
    const struct call *call = attempt->stage.call;
    const struct leg *leg = attempt->leg;
    bool says_stream = bytes_find_caseless(headers_get(&leg->headers, "content-type"), "stream");
    /* A compressed request does not show whether it asks for a stream; the answer's type must. */
    bool may_be_stream =
        leg->step.streamed || (leg->dialect != DIALECT_NONE && !call->facts.json && says_stream);
    bool is_stored_stream =
        call->facts.streams_stored_response && leg->step.kind == STEP_ATTEMPT && says_stream;
    if (leg->status >= 400)
        read_error(attempt);
    else if (leg->status < 300 && mcp_expects_reply(&call->mcp))
        read_mcp_answer(attempt);
    else if (leg->status >= 300 || !(consumes_tokens(attempt) || is_stored_stream))
        read_other_answer(attempt);
    else if (may_be_stream || is_stored_stream)
        read_event_stream(attempt);
    else
        read_whole_answer(attempt);
}

static void on_head(void *owner, const struct transfer_head *head)
{
    struct attempt *attempt = owner;
    attempt->leg->status = attempt->leg->step.received_status = head->status;
    attempt->leg->headers = headers_copy(head->headers);
    attempt->head_ms = call_now_ms(attempt->stage.call);
    attempt->leg->length = head->length;
    if (is_probe(attempt) && head->status < 400) {
        attempt_succeed(attempt);
        return;
    }
    choose_reading(attempt);
    arm(attempt);
}

/* Once the client has a head there will be no other attempt, and a stream can last an hour. */
static void release_request(struct attempt *attempt)
{
    struct call *call = attempt->stage.call;
    /* A job may be reading it for the loser of a race. */
    if (attempt->body_released || !attempt->leg->committed || !attempt->transfer ||
        call->jobs > 0 || !transport_of(attempt)->release_body(attempt->transfer))
        return;
    attempt->body_released = true;
    if (attempt->reader && !stream_reader_state(attempt->reader)->facts.input_reported)
        call_estimate_prompt(call);
    if (!call->round.keeps_body)
        held_free(&call->body);
    held_free(&attempt->leg->body);
}

static void on_data(void *owner, struct bytes data)
{
    struct attempt *attempt = owner;
    attempt->heard_ms = call_now_ms(attempt->stage.call);
    attempt->reading->on_data(attempt, data);
    release_request(attempt);
    arm(attempt);
}

static void on_transfer_end(void *owner, enum fault fault, bool request_sent, const char *detail)
{
    struct attempt *attempt = owner;
    attempt->transfer = NULL;
    attempt->request_sent = request_sent;
    bool needs_detail =
        fault == FAULT_TLS_CERTIFICATE || fault == FAULT_TLS_PROTOCOL || fault == FAULT_PROXY;
    if (needs_detail && detail)
        leg_describe(attempt->leg, "%s (%s)", fault_words(fault), detail);
    if (attempt->reading)
        attempt->reading->on_close(attempt, fault);
    else
        attempt_fail(attempt, fault == FAULT_NONE ? FAULT_NOT_HTTP : fault);
}

static void start(struct stage *stage)
{
    static const struct transfer_listener listener = {on_head, on_data, on_transfer_end};
    struct attempt *attempt = attempt_of(stage);
    attempt->began_ms = attempt->leg->step.started_ms = call_now_ms(stage->call);
    attempt->injection = injection_new(stage->call, attempt->leg);
    attempt->transfer =
        outgoing_send(stage->call, attempt->leg, transport_of(attempt), &listener, attempt);
    arm(attempt);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    static const char *const words[] = {
        [CANCEL_CLIENT_LEFT] = "the client left",
        [CANCEL_CLIENT_DEADLINE] = "no whole answer by the deadline",
        [CANCEL_ROUTE_DEADLINE] = "no whole answer by the deadline",
        [CANCEL_SHUTDOWN] = "Breakwater shut down",
    };
    struct attempt *attempt = attempt_of(stage);
    if (cause == CANCEL_REJECTED) {
        conclude(attempt, attempt->leg->step.verdict);
        return;
    }
    if (cause == CANCEL_OUTRUN) {
        hang_up(attempt);
        attempt->leg->step.outrun = true;
        conclude(attempt, verdict_on_abandoning(0, false, attempt->request_sent));
        return;
    }
    /* Clients hang up as soon as they have read a stream's last event. */
    if (attempt->reader && stream_reader_state(attempt->reader)->complete &&
        !stream_reader_inside_event(attempt->reader)) {
        conclude(attempt, success);
        return;
    }
    /* The upstream has done its part, so it is not to blame. */
    if (attempt->examining) {
        bool late = cause == CANCEL_CLIENT_DEADLINE || cause == CANCEL_ROUTE_DEADLINE;
        conclude(attempt, verdict_on_abandoning(0, false, true));
        leg_describe(attempt->leg, "%s", late ? ANSWER_TOO_LATE : words[cause]);
        return;
    }
    hang_up(attempt);
    /* Padding before an answer is no sign of progress; bytes that reached the client are. */
    bool flowing = attempt->leg->committed || attempt->progressed_ms > 0;
    int64_t silent_ms = attempt->paused_ms ? 0
                        : flowing          ? call_now_ms(stage->call) - attempt->heard_ms
                                           : call_now_ms(stage->call) - attempt->began_ms;
    if (flowing && (attempt->heard_ms == 0 || stage->call->route->is_mcp))
        silent_ms = 0; /* a subscription with nothing to say */
    bool too_slow =
        cause == CANCEL_ROUTE_DEADLINE && !flowing && had_fair_time(stage->call->ledger, silent_ms);
    conclude(attempt, verdict_on_abandoning(silent_ms, too_slow, attempt->request_sent));
    leg_describe(attempt->leg, "%s", words[cause]);
}

static void set_paused(struct stage *stage, bool paused)
{
    struct attempt *attempt = attempt_of(stage);
    if (!attempt->transfer || paused == (attempt->paused_ms != 0))
        return;
    int64_t now_ms = call_now_ms(stage->call);
    if (paused) {
        attempt->paused_ms = later(now_ms, 1);
        timer_stop(call_clock(stage->call), &attempt->timer);
        transport_of(attempt)->pause(attempt->transfer);
        return;
    }
    attempt->began_ms += now_ms - attempt->paused_ms;
    attempt->heard_ms = attempt->heard_ms ? now_ms : 0;
    attempt->progressed_ms = attempt->progressed_ms ? now_ms : 0;
    attempt->paused_ms = 0;
    transport_of(attempt)->resume(attempt->transfer);
    arm(attempt);
}

static void release(struct stage *stage)
{
    struct attempt *attempt = attempt_of(stage);
    injection_free(attempt->injection);
    held_free(&attempt->body);
    held_free(&attempt->complaint.scrubbed);
    buffer_free(&attempt->complaint.message);
    mcp_stream_free(&attempt->mcp);
    if (attempt->reader)
        stream_reader_free(attempt->reader);
}

struct stage *attempt_new(struct call *call, struct leg *leg)
{
    static const struct stage_ops ops = {
        .start = start, .cancel = cancel, .set_paused = set_paused, .release = release};
    struct attempt *attempt = stage_new(sizeof *attempt, &ops, call);
    attempt->leg = leg;
    attempt->timer.fire = on_timer;
    attempt->body.budget = &call->desk->commons->budget;
    return &attempt->stage;
}
