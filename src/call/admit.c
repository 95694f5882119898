/* The admit stage: holds one lease on the target's health for as long as the attempt runs, and
 * releases it exactly once. A breaker's probe is sent from here, ahead of the request. */
#include "base/alloc.h"
#include "call/leg.h"
#include "call/stage.h"
#include "state/health_hedge.h"

struct admit {
    struct stage stage;
    struct leg *leg;
    struct lease lease;
    struct leg *probe; /* while the child is its attempt */
    struct timer after_probe;
    bool has_content;
};

static struct admit *admit_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct admit, stage);
}

static void announce(const struct admit *admit, struct transition transition)
{
    const struct call *call = admit->stage.call;
    const struct upstream *upstream = admit->leg->target->upstream;
    if (transition.from == transition.to)
        return;
    bool by_model = upstream->policy.breaker.scope == SCOPE_MODEL && !call->route->is_tool;
    report_breaker(call->desk->reporter, call->ledger,
                   &(struct breaker_change){
                       .upstream = upstream->name,
                       .model = by_model ? admit->leg->step.model : "",
                       .from = transition.from,
                       .to = transition.to,
                       .why = transition.why,
                       .wall_ms = clock_wall_ms(call_clock(call)),
                   });
}

/* step is NULL when nothing was sent. */
static void release_lease(struct admit *admit, struct step *step)
{
    admit->leg->lease = NULL;
    struct transition transition = health_release(
        &admit->lease, step, admit->leg->response_timeout_ms, call_now_ms(admit->stage.call));
    if (step)
        step->breaker = transition.to;
    announce(admit, transition);
}

static void record_probe(struct admit *admit)
{
    const struct call *call = admit->stage.call;
    const struct step *step = ledger_add(call->ledger, &admit->probe->step);
    admit->probe->step.message = NULL;
    report_attempt(call->desk->reporter, call->ledger, step);
}

static void send_request(struct admit *admit)
{
    stage_start_child(&admit->stage, adapt_new(admit->stage.call, admit->leg));
}

static void send_after_probe(struct timer *timer)
{
    struct admit *admit = CONTAINER_OF(timer, struct admit, after_probe);
    stage_free(admit->stage.child);
    admit->stage.child = NULL;
    leg_free(admit->probe);
    admit->probe = NULL;
    send_request(admit);
}

static void send_probe(struct admit *admit)
{
    struct call *call = admit->stage.call;
    struct leg *probe = admit->probe = leg_new(call, admit->leg->step.target);
    leg_use_key(probe, admit->leg->step.key);
    probe->step.kind = STEP_PROBE;
    probe->fresh_connection = true;
    probe->response_timeout_ms = breaker_probe_ms(probe->target->policy.timeouts.connect_ms,
                                                  admit->leg->response_timeout_ms);
    stage_start_child(&admit->stage, attempt_new(call, probe));
}

static void on_probe_end(struct admit *admit, bool passed)
{
    if (passed) {
        admit->probe->step.breaker = BREAKER_HALF_OPEN;
        record_probe(admit);
        health_note_probe_passed(&admit->lease);
        timer_soon(call_clock(admit->stage.call), &admit->after_probe);
        return;
    }
    release_lease(admit, &admit->probe->step);
    record_probe(admit);
    leg_skip(admit->leg, REASON_BREAKER_OPEN, "its breaker is open, and its probe failed");
    stage_end(&admit->stage, END_SKIPPED);
}

static void start(struct stage *stage)
{
    struct admit *admit = admit_of(stage);
    struct call *call = stage->call;
    struct transition transition;
    admit->lease.destination = destination_of(call, admit->leg->target, admit->leg->step.key);
    if (!health_lease(call->desk->commons->health, &admit->lease, admit->leg->purpose,
                      call_now_ms(call), &transition)) {
        leg_skip(admit->leg, REASON_BREAKER_OPEN, "its breaker is open");
        stage_end(stage, END_SKIPPED);
        return;
    }
    admit->leg->lease = &admit->lease;
    announce(admit, transition);
    if (admit->lease.needs_probe)
        send_probe(admit);
    else
        send_request(admit);
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct admit *admit = admit_of(stage);
    if (!admit->has_content && event->event.kind == EVENT_CONTENT) {
        admit->has_content = true;
        announce(admit, health_note_content(&admit->lease, call_now_ms(stage->call)));
    }
    stage_emit_event(stage, event);
}

static struct step *step_if_sent(struct leg *leg)
{
    return leg->step.kind == STEP_ATTEMPT ? &leg->step : NULL;
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct admit *admit = admit_of(stage);
    if (admit->probe) {
        on_probe_end(admit, end->kind == END_COMPLETE);
        return;
    }
    release_lease(admit, step_if_sent(admit->leg));
    stage_emit_end(stage, end);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    struct admit *admit = admit_of(stage);
    timer_stop(call_clock(stage->call), &admit->after_probe);
    if (admit->probe)
        leg_skip(admit->leg, REASON_BREAKER_OPEN, "the call ended during its breaker's probe");
    struct step *step = step_if_sent(admit->leg);
    /* A hedge is cancelled too early to say anything about its target's pace. */
    if (cause == CANCEL_OUTRUN && step && !step->hedge && step->verdict.class == CLASS_CANCELLED)
        health_note_outrun(&admit->lease, step);
    release_lease(admit, step);
}

static void release(struct stage *stage)
{
    leg_free(admit_of(stage)->probe);
}

struct stage *admit_new(struct call *call, struct leg *leg)
{
    static const struct stage_ops ops = {.start = start,
                                         .cancel = cancel,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    /* With no lease, nothing that a drill meets reaches a breaker, a hold or the retry budget. */
    if (call->drill)
        return adapt_new(call, leg);
    struct admit *admit = stage_new(sizeof *admit, &ops, call);
    admit->leg = leg;
    admit->after_probe.fire = send_after_probe;
    return &admit->stage;
}
