#include "admin/exporter.h"

#include "base/alloc.h"
#include "base/scan.h"
#include "base/version.h"
#include "observe/span_queue.h"
#include "policy/backoff.h"
#include "policy/hint.h"

#include <stdlib.h>

enum { ANSWER_MAX = 64 * 1024, LONGEST_HINT_MS = 5 * 60 * 1000, MOST_FAILURES = 32 };

static const struct retry_policy RETRYING = {
    .base_delay_ms = 1000, .max_delay_ms = 15000, .multiplier = 2, .jitter = JITTER_EQUAL};

struct exporter {
    const struct admin *admin;
    const struct runtime *runtime;
    struct span_queue *queue;
    struct random random;
    struct bell bell;
    struct job wake; /* always away, but for the moment after a ring */
    struct timer timer;
    enum { EXPORTER_RUNNING, EXPORTER_FLUSHING, EXPORTER_DONE } state;
    int64_t flush_by_ms;

    struct buffer url;        /* empty while tracing is off */
    struct span_batch *batch; /* optional: the oldest */
    int failures;             /* in a row */
    int64_t backoff_until_ms;
    int64_t asked_until_ms; /* by Retry-After */
    bool fresh_connection;

    /* The post under way. */
    struct transfer *transfer;
    const struct config *config; /* which the transfer borrows from */
    int64_t post_by_ms;
    struct buffer answer;
    int64_t hint_ms;

    /* How the latest post went. */
    int status;
    const char *fault;

    enum export_state said;
    int64_t troubled_ms;
    struct span_counts noticed;
};

static int64_t now_of(const struct exporter *exporter)
{
    return clock_now_ms(exporter->runtime->clock);
}

static void say(struct exporter *exporter, enum export_state state, const char *reason)
{
    struct export_news news = {
        .state = state, .reason = reason, .wall_ms = clock_wall_ms(exporter->runtime->clock)};
    if (state != EXPORT_WORKING && exporter->status / 100 != 2) {
        news.status = exporter->status;
        news.fault = exporter->fault;
    }
    for (size_t i = 0; i < LOSS_COUNT; i++)
        news.dropped += exporter->noticed.dropped[i];
    exporter->said = state;
    report_export(exporter->admin->observer, &news);
}

static void notice_drops(struct exporter *exporter)
{
    struct span_counts before = exporter->noticed;
    exporter->noticed = span_queue_counts(exporter->queue);
    for (enum span_loss loss = 0; loss < LOSS_COUNT; loss++) {
        if (exporter->noticed.dropped[loss] == before.dropped[loss])
            continue;
        exporter->troubled_ms = now_of(exporter);
        if (exporter->said != EXPORT_DROPPING)
            say(exporter, EXPORT_DROPPING, span_loss_name(loss));
    }
}

static void settle(struct exporter *exporter, size_t lost, enum span_loss loss)
{
    span_queue_settle(exporter->queue, exporter->batch, lost, loss);
    exporter->batch = NULL;
}

/* Whether it holds one now. */
static bool take(struct exporter *exporter, int64_t ripe_by_ms, int64_t *due_ms)
{
    if (!exporter->batch)
        exporter->batch = span_queue_take(exporter->queue, ripe_by_ms, due_ms);
    return exporter->batch;
}

static void cancel_post(struct exporter *exporter)
{
    if (exporter->transfer)
        exporter->runtime->transport->cancel(exporter->transfer);
    exporter->transfer = NULL;
}

static void drop_all(struct exporter *exporter, enum span_loss loss)
{
    int64_t due_ms;
    cancel_post(exporter);
    while (take(exporter, NEVER_MS, &due_ms))
        settle(exporter, exporter->batch->spans, loss);
}

/* A collector may take a part, and says how many spans it left. Those must not be sent again. */
static size_t rejected_spans(const struct exporter *exporter)
{
    struct bytes count = scan_member(scan_member(buffer_bytes(&exporter->answer), "partialSuccess"),
                                     "rejectedSpans");
    int64_t number = 0;
    if (!scan_int(count, &number) && !bytes_to_int(scan_string_raw(count), &number))
        return 0;
    return (size_t)earlier(later(number, 0), (int64_t)exporter->batch->spans);
}

static void retry_later(struct exporter *exporter)
{
    int64_t now_ms = exporter->troubled_ms = now_of(exporter);
    exporter->failures = (int)earlier(exporter->failures + 1, MOST_FAILURES);
    exporter->backoff_until_ms =
        now_ms + backoff_ms(&RETRYING, exporter->failures, 0, &exporter->random);
    if (exporter->hint_ms != NO_HINT)
        exporter->asked_until_ms = now_ms + earlier(exporter->hint_ms, LONGEST_HINT_MS);
    if (exporter->state == EXPORTER_FLUSHING)
        exporter->flush_by_ms = now_ms;
    else if (exporter->said == EXPORT_WORKING)
        say(exporter, EXPORT_RETRYING, NULL);
}

/* fault is optional words on why the answer is not whole. A status counts all the same. */
static void end_post(struct exporter *exporter, const char *fault)
{
    int status = exporter->status;
    exporter->fault = fault;
    if (status == 0 || status == 429 || (status >= 502 && status <= 504)) {
        retry_later(exporter);
        return;
    }
    bool accepted = status / 100 == 2;
    exporter->failures = 0;
    settle(exporter, accepted ? rejected_spans(exporter) : exporter->batch->spans, LOSS_REFUSED);
    notice_drops(exporter);
    if (exporter->said != EXPORT_WORKING &&
        now_of(exporter) - exporter->troubled_ms >= EXPORT_CALM_MS)
        say(exporter, EXPORT_WORKING, NULL);
}

static void on_head(void *owner, const struct transfer_head *head)
{
    struct exporter *exporter = owner;
    exporter->status = head->status;
    exporter->hint_ms =
        hint_from_retry_after(head->headers, clock_wall_ms(exporter->runtime->clock));
}

static void on_data(void *owner, struct bytes data)
{
    struct exporter *exporter = owner;
    buffer_append(&exporter->answer, bytes_take(data, ANSWER_MAX - exporter->answer.len));
}

static void on_end(void *owner, enum fault fault, bool request_sent, const char *detail)
{
    (void)request_sent;
    (void)detail;
    struct exporter *exporter = owner;
    exporter->transfer = NULL;
    /* A collector that closes an idle connection has not failed. */
    exporter->fresh_connection = fault == FAULT_STALE_CONNECTION && !exporter->fresh_connection;
    if (!exporter->fresh_connection)
        end_post(exporter, fault == FAULT_NONE ? NULL : fault_words(fault));
    timer_soon(exporter->runtime->clock, &exporter->timer);
}

static void post(struct exporter *exporter)
{
    static const struct transfer_listener listener = {on_head, on_data, on_end};
    if (exporter->config)
        config_release(exporter->config);
    exporter->config = config_retain(exporter->admin->config);
    const struct upstream *collector = exporter->config->otlp.upstream;
    struct headers headers = {0};
    headers_add(&headers, BYTES("Content-Type"), BYTES("application/json"));
    for (size_t i = 0; i < collector->headers.count; i++) {
        struct bytes name = bytes_of(collector->headers.items[i].name);
        if (!bytes_is_caseless(name, "content-type"))
            headers_add(&headers, name, bytes_of(collector->headers.items[i].value));
    }
    if (!headers_get(&headers, "user-agent").data)
        headers_add(&headers, BYTES("User-Agent"), BYTES("breakwater/" BREAKWATER_VERSION));
    struct transfer_request request = {
        .upstream = collector,
        .method = BYTES("POST"),
        .url = buffer_text(&exporter->url),
        .headers = &headers,
        .body = buffer_bytes(&exporter->batch->request),
        .has_body = true,
        .connect_timeout_ms = EXPORT_PATIENCE_MS,
        .fresh_connection = exporter->fresh_connection,
        .decode = true,
    };
    exporter->status = 0;
    exporter->fault = NULL;
    exporter->hint_ms = NO_HINT;
    exporter->answer.len = 0;
    exporter->post_by_ms = now_of(exporter) + EXPORT_PATIENCE_MS;
    struct transport *transport = exporter->runtime->transport;
    exporter->transfer = transport->start(transport, &request, &listener, exporter);
    headers_free(&headers);
}

/* Each of these does what is due, and says when more will be. */
static int64_t advance_running(struct exporter *exporter, int64_t now_ms)
{
    if (exporter->transfer && now_ms >= exporter->post_by_ms) {
        cancel_post(exporter);
        end_post(exporter, "timed out");
    }
    int64_t due_ms = NEVER_MS;
    while (!exporter->transfer && take(exporter, now_ms, &due_ms)) {
        int64_t expires_ms = exporter->batch->opened_ms + EXPORT_GIVE_UP_MS;
        int64_t allowed_ms = later(exporter->backoff_until_ms, exporter->asked_until_ms);
        if (now_ms >= expires_ms)
            settle(exporter, exporter->batch->spans, LOSS_EXPIRED);
        else if (now_ms < allowed_ms)
            return earlier(allowed_ms, expires_ms);
        else
            post(exporter);
    }
    return exporter->transfer ? exporter->post_by_ms : due_ms;
}

/* Our own backoff is cut short for a last try, but not a wait that the collector asked for. */
static int64_t advance_flushing(struct exporter *exporter, int64_t now_ms)
{
    int64_t due_ms;
    if (now_ms < exporter->flush_by_ms && exporter->asked_until_ms < exporter->flush_by_ms &&
        take(exporter, NEVER_MS, &due_ms)) {
        if (now_ms < exporter->asked_until_ms)
            return exporter->asked_until_ms;
        if (!exporter->transfer)
            post(exporter);
        return exporter->flush_by_ms;
    }
    drop_all(exporter, LOSS_SHUTDOWN);
    exporter->state = EXPORTER_DONE;
    bell_ring(&exporter->bell);
    return NEVER_MS;
}

static void advance(struct exporter *exporter)
{
    struct clock *clock = exporter->runtime->clock;
    int64_t due_ms = NEVER_MS;
    if (exporter->url.len == 0)
        drop_all(exporter, LOSS_DISABLED);
    if (exporter->state == EXPORTER_RUNNING)
        due_ms = advance_running(exporter, now_of(exporter));
    else if (exporter->state == EXPORTER_FLUSHING)
        due_ms = advance_flushing(exporter, now_of(exporter));
    notice_drops(exporter);
    if (due_ms == NEVER_MS)
        timer_stop(clock, &exporter->timer);
    else
        timer_set(clock, &exporter->timer, due_ms);
}

static void on_timer(struct timer *timer)
{
    advance(CONTAINER_OF(timer, struct exporter, timer));
}

/* On a worker's thread. */
static void on_ring(struct bell *bell)
{
    struct exporter *exporter = CONTAINER_OF(bell, struct exporter, bell);
    exporter->runtime->offload->hand_back(&exporter->wake);
}

static void listen_for_bell(struct exporter *exporter)
{
    exporter->runtime->offload->expect(exporter->runtime->offload, &exporter->wake);
    exporter->bell.rung = false;
}

static void on_woken(struct job *job)
{
    struct exporter *exporter = CONTAINER_OF(job, struct exporter, wake);
    if (exporter->state == EXPORTER_DONE)
        return;
    listen_for_bell(exporter);
    advance(exporter);
}

struct exporter *exporter_new(const struct admin *admin, const struct runtime *runtime)
{
    struct exporter *exporter = alloc_zeroed(1, sizeof *exporter);
    *exporter = (struct exporter){
        .admin = admin,
        .runtime = runtime,
        .queue = observer_spans(admin->observer),
        .random = random_from_system(),
        .bell.on_ring = on_ring,
        .wake.done = on_woken,
        .timer.fire = on_timer,
    };
    listen_for_bell(exporter);
    span_queue_set_bell(exporter->queue, &exporter->bell);
    exporter_reconfigure(exporter);
    return exporter;
}

void exporter_reconfigure(struct exporter *exporter)
{
    const struct upstream *collector = exporter->admin->config->otlp.upstream;
    struct buffer url = {0};
    if (collector)
        buffer_printf(&url, "%s%s%s%s", collector->origin, collector->base_path,
                      collector->query[0] ? "?" : "", collector->query);
    /* What is known of one collector says nothing of another. */
    if (!bytes_equal(buffer_bytes(&url), buffer_bytes(&exporter->url))) {
        cancel_post(exporter);
        exporter->failures = exporter->status = 0;
        exporter->fault = NULL;
        exporter->backoff_until_ms = exporter->asked_until_ms = 0;
        exporter->said = EXPORT_WORKING;
    }
    buffer_free(&exporter->url);
    exporter->url = url;
    advance(exporter);
}

void exporter_stop(struct exporter *exporter)
{
    exporter->state = EXPORTER_FLUSHING;
    exporter->flush_by_ms = now_of(exporter) + EXPORT_FLUSH_MS;
    advance(exporter);
}

void exporter_free(struct exporter *exporter)
{
    span_queue_set_bell(exporter->queue, NULL);
    if (exporter->config)
        config_release(exporter->config);
    buffer_free(&exporter->url);
    buffer_free(&exporter->answer);
    free(exporter);
}
