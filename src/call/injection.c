#include "call/injection.h"

#include "base/alloc.h"
#include "state/faults.h"

#include <stdlib.h>

enum { REVIEW_MS = 250, RATE_STEPS = 1000000 };

/* The SDKs of all three model APIs can read this. */
#define ERROR_BODY                                                                          \
    BYTES("{\"type\":\"error\",\"error\":{\"type\":\"injected_fault\",\"code\":\"injected_" \
          "fault\",\"message\":\"A fault injected through Breakwater's admin port.\"}}")

struct injection {
    struct transport transport;
    const struct call *call;
    struct leg *leg;
    struct injected_fault fault;
    struct timer timer;
    int64_t act_at_ms;

    struct transfer_request request;
    struct headers headers; /* these two are what request borrows */
    char *url;
    const struct transfer_listener *listener; /* NULL once the transfer is over */
    void *owner;

    struct transfer *real; /* while it is under way */
    bool passed_on;
    bool paused;
    int64_t relayed;
};

static struct injection *injection_of(const struct transfer *transfer)
{
    return (struct injection *)transfer;
}

static struct transport *real_transport(const struct injection *injection)
{
    return injection->call->desk->runtime.transport;
}

static void cancel(struct transfer *transfer)
{
    struct injection *injection = injection_of(transfer);
    timer_stop(call_clock(injection->call), &injection->timer);
    if (injection->real)
        real_transport(injection)->cancel(injection->real);
    injection->real = NULL;
    injection->listener = NULL;
}

/* Unless the listener has cancelled it meanwhile. */
static void end(struct injection *injection, enum fault fault, bool sent, const char *detail)
{
    const struct transfer_listener *listener = injection->listener;
    cancel((struct transfer *)injection);
    if (listener)
        listener->on_end(injection->owner, fault, sent, detail);
}

static void relay_head(void *owner, const struct transfer_head *head)
{
    struct injection *injection = owner;
    injection->listener->on_head(injection->owner, head);
}

static void relay_data(void *owner, struct bytes data)
{
    struct injection *injection = owner;
    int64_t room = injection->fault.cut_after - injection->relayed;
    bool cuts = injection->fault.kind == INJECT_CUT && (int64_t)data.len > room;
    data = cuts ? bytes_take(data, (size_t)room) : data;
    injection->relayed += (int64_t)data.len;
    injection->leg->step.injected |= cuts;
    if (data.len > 0)
        injection->listener->on_data(injection->owner, data);
    if (cuts)
        end(injection, FAULT_SHORT_BODY, true, NULL);
}

static void relay_end(void *owner, enum fault fault, bool sent, const char *detail)
{
    struct injection *injection = owner;
    injection->real = NULL;
    end(injection, fault, sent, detail);
}

static void pass_on(struct injection *injection)
{
    static const struct transfer_listener relay = {relay_head, relay_data, relay_end};
    struct transport *real = real_transport(injection);
    injection->passed_on = true;
    injection->real = real->start(real, &injection->request, &relay, injection);
    if (injection->paused)
        real->pause(injection->real);
}

static void answer_with_status(struct injection *injection)
{
    const struct injected_fault *fault = &injection->fault;
    struct headers headers = {0};
    struct buffer seconds = {0};
    struct buffer ms = {0};
    headers_add(&headers, BYTES("Content-Type"), BYTES("application/json"));
    /* No wait goes beyond the fault's end, or the hold that it sets would. */
    int64_t wait_ms =
        earlier(fault->retry_after_ms, fault->until_ms - call_now_ms(injection->call));
    if (wait_ms > 0) {
        buffer_append_int(&seconds, (wait_ms + 999) / 1000);
        buffer_append_int(&ms, wait_ms);
        headers_add(&headers, BYTES("Retry-After"), buffer_bytes(&seconds));
        headers_add(&headers, BYTES("Retry-After-Ms"), buffer_bytes(&ms));
    }
    /* A verification would take a 404 for proof that a side effect may be sent again. */
    int status = injection->leg->step.kind == STEP_VERIFY ? 503 : fault->status;
    relay_head(injection, &(struct transfer_head){status, &headers, (int64_t)ERROR_BODY.len});
    headers_free(&headers);
    buffer_free(&seconds);
    buffer_free(&ms);
    if (injection->listener)
        relay_data(injection, ERROR_BODY);
    end(injection, FAULT_NONE, true, NULL);
}

static bool is_in_force(const struct injection *injection)
{
    const struct call *call = injection->call;
    struct injected_fault current;
    return faults_find(call->desk->commons->faults, injection->leg->target->upstream->name,
                       call_now_ms(call), &current) &&
           current.serial == injection->fault.serial;
}

/* A wait ends with its fault, and nothing tells a worker of that, so it looks now and then. */
static void on_timer(struct timer *timer)
{
    struct injection *injection = CONTAINER_OF(timer, struct injection, timer);
    struct injected_fault *fault = &injection->fault;
    int64_t now_ms = call_now_ms(injection->call);
    if (fault->serial != 0 && !is_in_force(injection)) {
        fault->kind = INJECT_ONLY_DELAY;
        injection->act_at_ms = now_ms;
    }
    if (now_ms < injection->act_at_ms)
        timer_set(call_clock(injection->call), timer,
                  earlier(earlier(injection->act_at_ms, fault->until_ms), now_ms + REVIEW_MS));
    else if (fault->kind == INJECT_STATUS)
        answer_with_status(injection);
    else if (fault->kind == INJECT_RESET)
        end(injection, FAULT_RESET, true, NULL);
    else
        pass_on(injection);
}

static struct transfer *start(struct transport *transport, const struct transfer_request *request,
                              const struct transfer_listener *listener, void *owner)
{
    struct injection *injection = CONTAINER_OF(transport, struct injection, transport);
    injection->listener = listener;
    injection->owner = owner;
    injection->headers = headers_copy(request->headers);
    injection->url = bytes_copy(bytes_of(request->url));
    injection->request = *request;
    injection->request.headers = &injection->headers;
    injection->request.url = injection->url;
    injection->act_at_ms = injection->fault.kind == INJECT_HANG
                               ? NEVER_MS
                               : call_now_ms(injection->call) + injection->fault.delay_ms;
    timer_soon(call_clock(injection->call), &injection->timer);
    return (struct transfer *)injection;
}

static void pause_reading(struct transfer *transfer)
{
    struct injection *injection = injection_of(transfer);
    injection->paused = true;
    if (injection->real)
        real_transport(injection)->pause(injection->real);
}

static void resume_reading(struct transfer *transfer)
{
    struct injection *injection = injection_of(transfer);
    injection->paused = false;
    if (injection->real)
        real_transport(injection)->resume(injection->real);
}

static bool request_sent(const struct transfer *transfer)
{
    const struct injection *injection = injection_of(transfer);
    return !injection->real || real_transport(injection)->request_sent(injection->real);
}

static bool release_body(struct transfer *transfer)
{
    struct injection *injection = injection_of(transfer);
    return injection->real && real_transport(injection)->release_body(injection->real);
}

static bool choose_fault(const struct call *call, const struct leg *leg,
                         struct injected_fault *fault)
{
    if (call->drill && call->drill->failing >> leg->step.target & 1) {
        *fault = (struct injected_fault){.kind = INJECT_STATUS, .status = 503};
        return true;
    }
    return call->config->admin.faults &&
           faults_find(call->desk->commons->faults, leg->target->upstream->name, call_now_ms(call),
                       fault) &&
           (double)random_between(&call->desk->random, 0, RATE_STEPS - 1) <
               fault->rate * RATE_STEPS;
}

struct injection *injection_new(const struct call *call, struct leg *leg)
{
    struct injected_fault fault;
    if (!choose_fault(call, leg, &fault))
        return NULL;
    struct injection *injection = alloc_zeroed(1, sizeof *injection);
    *injection = (struct injection){
        .transport = {start, pause_reading, resume_reading, request_sent, release_body, cancel},
        .call = call,
        .leg = leg,
        .fault = fault,
        .timer.fire = on_timer,
    };
    /* An answer that is too short to be cut is left as it was. */
    leg->step.injected = fault.kind != INJECT_CUT || fault.delay_ms > 0;
    return injection;
}

void injection_free(struct injection *injection)
{
    if (!injection)
        return;
    headers_free(&injection->headers);
    free(injection->url);
    free(injection);
}

struct transport *injection_transport(struct injection *injection)
{
    return &injection->transport;
}

bool injection_withheld(const struct injection *injection)
{
    return injection && !injection->passed_on;
}
