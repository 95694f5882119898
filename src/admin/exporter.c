#include "admin/exporter.h"

#include "admin/webhook.h"
#include "base/alloc.h"
#include "base/scan.h"
#include "observe/span_queue.h"
#include "policy/backoff.h"
#include "policy/hint.h"

#include <stdlib.h>

enum { LONGEST_HINT_MS = 5 * 60 * 1000, MOST_FAILURES = 32 };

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

    uint64_t collector;       /* 0 while tracing is off */
    struct span_batch *batch; /* optional: the oldest */
    int failures;             /* in a row */
    int64_t backoff_until_ms;
    int64_t asked_until_ms; /* by Retry-After */

    struct webhook webhook;
    struct export_news latest; /* the status and fault of the last post, if it failed */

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
    if (state != EXPORT_WORKING) {
        news.status = exporter->latest.status;
        news.fault = exporter->latest.fault;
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

static void drop_all(struct exporter *exporter, enum span_loss loss)
{
    int64_t due_ms;
    webhook_stop(&exporter->webhook);
    while (take(exporter, NEVER_MS, &due_ms))
        settle(exporter, exporter->batch->spans, loss);
}

/* A collector may take a part, and says how many spans it left. Those must not be sent again. */
static size_t rejected_spans(const struct exporter *exporter, struct bytes answer)
{
    struct bytes count = scan_member(scan_member(answer, "partialSuccess"), "rejectedSpans");
    int64_t number = 0;
    if (!scan_int(count, &number) && !bytes_to_int(scan_string_raw(count), &number))
        return 0;
    return (size_t)earlier(later(number, 0), (int64_t)exporter->batch->spans);
}

static void retry_later(struct exporter *exporter, int64_t hint_ms)
{
    int64_t now_ms = exporter->troubled_ms = now_of(exporter);
    exporter->failures = (int)earlier(exporter->failures + 1, MOST_FAILURES);
    exporter->backoff_until_ms =
        now_ms + backoff_ms(&RETRYING, exporter->failures, 0, &exporter->random);
    if (hint_ms != NO_HINT)
        exporter->asked_until_ms = now_ms + earlier(hint_ms, LONGEST_HINT_MS);
    if (exporter->state == EXPORTER_FLUSHING)
        exporter->flush_by_ms = now_ms;
    else if (exporter->said == EXPORT_WORKING)
        say(exporter, EXPORT_RETRYING, NULL);
}

/* A status counts even if the rest of the answer was lost. */
static void on_posted(struct webhook *webhook, const struct webhook_result *result)
{
    struct exporter *exporter = CONTAINER_OF(webhook, struct exporter, webhook);
    int status = result->status;
    exporter->latest = result->accepted
                           ? (struct export_news){0}
                           : (struct export_news){.status = status, .fault = result->fault};
    timer_soon(exporter->runtime->clock, &exporter->timer);
    if (status == 0 || status == 429 || (status >= 502 && status <= 504)) {
        retry_later(exporter, result->hint_ms);
        return;
    }
    exporter->failures = 0;
    settle(exporter,
           result->accepted ? rejected_spans(exporter, buffer_bytes(&result->answer))
                            : exporter->batch->spans,
           LOSS_REFUSED);
    notice_drops(exporter);
    if (exporter->said != EXPORT_WORKING &&
        now_of(exporter) - exporter->troubled_ms >= EXPORT_CALM_MS)
        say(exporter, EXPORT_WORKING, NULL);
}

static void post(struct exporter *exporter)
{
    const struct config *config = exporter->admin->config;
    webhook_post(&exporter->webhook,
                 (struct webhook_request){config, config->otlp.upstream,
                                          buffer_bytes(&exporter->batch->request), NULL});
}

/* Each of these does what is due, and says when more will be. */
static int64_t advance_running(struct exporter *exporter, int64_t now_ms)
{
    int64_t due_ms = NEVER_MS;
    while (!webhook_is_busy(&exporter->webhook) && take(exporter, now_ms, &due_ms)) {
        int64_t expires_ms = exporter->batch->opened_ms + EXPORT_GIVE_UP_MS;
        int64_t allowed_ms = later(exporter->backoff_until_ms, exporter->asked_until_ms);
        if (now_ms >= expires_ms)
            settle(exporter, exporter->batch->spans, LOSS_EXPIRED);
        else if (now_ms < allowed_ms)
            return earlier(allowed_ms, expires_ms);
        else
            post(exporter);
    }
    return webhook_is_busy(&exporter->webhook) ? NEVER_MS : due_ms;
}

/* Our own backoff is cut short for a last try, but not a wait that the collector asked for. */
static int64_t advance_flushing(struct exporter *exporter, int64_t now_ms)
{
    int64_t due_ms;
    if (now_ms < exporter->flush_by_ms && exporter->asked_until_ms < exporter->flush_by_ms &&
        take(exporter, NEVER_MS, &due_ms)) {
        if (now_ms < exporter->asked_until_ms)
            return exporter->asked_until_ms;
        if (!webhook_is_busy(&exporter->webhook))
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
    if (!exporter->collector)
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
        .webhook = {.runtime = runtime, .done = on_posted},
    };
    listen_for_bell(exporter);
    span_queue_set_bell(exporter->queue, &exporter->bell);
    exporter_reconfigure(exporter);
    return exporter;
}

void exporter_reconfigure(struct exporter *exporter)
{
    uint64_t collector = webhook_receiver_id(exporter->admin->config->otlp.upstream);
    /* What is known of one collector says nothing of another. */
    if (collector != exporter->collector) {
        webhook_stop(&exporter->webhook);
        exporter->failures = 0;
        exporter->latest = (struct export_news){0};
        exporter->backoff_until_ms = exporter->asked_until_ms = 0;
        exporter->said = EXPORT_WORKING;
    }
    exporter->collector = collector;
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
    webhook_stop(&exporter->webhook);
    free(exporter);
}
