#include "admin/herald.h"

#include "admin/webhook.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "observe/escalation.h"
#include "policy/alerts.h"
#include "policy/backoff.h"

#include <assert.h>
#include <stdlib.h>

enum {
    /* After any failure, so that a dead receiver costs the store at most two writes a second. */
    PAUSE_MS = 500,
    /* In a fleet, for what a replica that has gone left unposted. */
    LOOK_EVERY_MS = 5000,
    GIVE_UP_AFTER_MS = 24 * 3600 * 1000,
};

static_assert((int)WEBHOOK_PATIENCE_MS < (int)NOTICE_TURN_MS,
              "or a second replica would post it too");

struct herald {
    const struct admin *admin;
    const struct runtime *runtime;
    struct random random;
    struct escalation_watch watch;
    bool stopping;

    /* One escalation at a time goes through these states, in this order. */
    enum { HERALD_RESTING, HERALD_LOOKING, HERALD_POSTING, HERALD_NOTING } state;
    struct timer timer;
    struct escalation_search search;
    bool missed_news; /* while looking */
    struct buffer body;
    struct webhook webhook;
    struct notice_result result;
};

/* Optional. */
static const struct upstream *receiver_of(const struct herald *herald)
{
    return herald->admin->config->notify.upstream;
}

static void wake_in(struct herald *herald, int64_t delay_ms)
{
    struct clock *clock = herald->runtime->clock;
    if (!herald->stopping)
        timer_set(clock, &herald->timer, clock_now_ms(clock) + delay_ms);
}

static void rest(struct herald *herald, int64_t delay_ms)
{
    herald->state = HERALD_RESTING;
    wake_in(herald, delay_ms);
}

static void on_noted(struct store_task *task)
{
    struct herald *herald = CONTAINER_OF(task, struct herald, result.task);
    if (task->problem)
        wake_in(herald, PAUSE_MS);
    else
        rest(herald, herald->webhook.result.accepted ? 0 : PAUSE_MS);
}

static void on_posted(struct webhook *webhook, const struct webhook_result *result)
{
    struct herald *herald = CONTAINER_OF(webhook, struct herald, webhook);
    const struct escalation_record *record = herald->search.found.items;
    int64_t now_ms = clock_wall_ms(herald->runtime->clock);
    int failures = (int)earlier(record->notices + 1, 32);
    bool again = !result->accepted && herald->search.now_ms - record->opened_ms < GIVE_UP_AFTER_MS;
    int64_t delay_ms = again ? backoff_ms(&REPOSTING, failures, 0, &herald->random) : -1;
    if (!result->accepted)
        report_failed_notice(herald->admin->observer, &(struct failed_notice){
                                                          .record = record,
                                                          .status = result->status,
                                                          .fault = result->fault,
                                                          .delay_ms = delay_ms,
                                                          .wall_ms = now_ms,
                                                      });
    memcpy(herald->result.id, record->id, sizeof record->id);
    herald->result.again_in_ms = again ? delay_ms : NEVER_MS;
    herald->state = HERALD_NOTING;
    store_note_notice(herald->admin->store, &herald->result);
}

static void write_body(struct buffer *out, const struct escalation_record *record)
{
    struct buffer text = {0};
    buffer_printf(&text, "Breakwater escalation %s needs a person.", record->id);
    out->len = 0;
    emit_open(out, NULL, '{');
    emit_text(out, "event", "escalation");
    /* Chat tools show this one, as markup; so it holds nothing that a client chose. */
    emit_string(out, "text", buffer_bytes(&text));
    describe_escalation(out, "escalation", record);
    emit_close(out, '}');
    buffer_free(&text);
}

static void post(struct herald *herald, const struct escalation_record *record)
{
    herald->state = HERALD_POSTING;
    write_body(&herald->body, record);
    webhook_post(&herald->webhook,
                 (struct webhook_request){herald->admin->config, receiver_of(herald),
                                          buffer_bytes(&herald->body), record->id});
}

static void on_found(struct store_task *task)
{
    struct herald *herald = CONTAINER_OF(task, struct herald, search.task);
    const struct escalation_record *next = herald->search.found.items;
    int64_t delay_ms = LOOK_EVERY_MS;
    if (next)
        delay_ms = earlier(delay_ms, next->notice_due_ms - herald->search.now_ms);
    if (!receiver_of(herald))
        herald->state = HERALD_RESTING;
    else if (task->problem)
        rest(herald, REPOSTING.base_delay_ms);
    else if (next && delay_ms <= 0 && !herald->stopping)
        post(herald, next);
    else
        rest(herald, herald->missed_news ? 0 : delay_ms);
}

static void on_timer(struct timer *timer)
{
    struct herald *herald = CONTAINER_OF(timer, struct herald, timer);
    if (herald->state == HERALD_NOTING) {
        store_note_notice(herald->admin->store, &herald->result);
    } else {
        herald->state = HERALD_LOOKING;
        herald->missed_news = false;
        escalation_list_free(&herald->search.found);
        store_find_escalations(herald->admin->store, &herald->search);
    }
}

static void on_news(struct store_task *task)
{
    struct herald *herald = CONTAINER_OF(task, struct herald, watch.task);
    struct escalation_list *changed = &herald->watch.changed;
    for (size_t i = 0; i < changed->count; i++)
        report_escalation(herald->admin->observer, &changed->items[i]);
    /* Only a watch that was stopped comes back empty. */
    if (changed->count == 0)
        return;
    escalation_list_free(changed);
    herald->missed_news = true;
    struct clock *clock = herald->runtime->clock;
    if (receiver_of(herald) && herald->state == HERALD_RESTING &&
        herald->timer.due_ms > clock_now_ms(clock) + PAUSE_MS)
        wake_in(herald, 0);
    store_watch(herald->admin->store, &herald->watch);
}

struct herald *herald_new(const struct admin *admin, const struct runtime *runtime)
{
    struct herald *herald = alloc_zeroed(1, sizeof *herald);
    *herald = (struct herald){
        .admin = admin,
        .runtime = runtime,
        .random = random_from_system(),
        .watch.task = {.home = runtime->offload, .done = on_news},
        .timer.fire = on_timer,
        .webhook = {.runtime = runtime, .done = on_posted},
        .search = {.task = {.home = runtime->offload, .done = on_found},
                   .filter = FIND_UNPOSTED,
                   .limit = 1},
        .result.task = {.home = runtime->offload, .done = on_noted},
    };
    store_watch(admin->store, &herald->watch);
    herald_reconfigure(herald);
    return herald;
}

void herald_reconfigure(struct herald *herald)
{
    if (receiver_of(herald) && herald->state == HERALD_RESTING)
        wake_in(herald, 0);
}

void herald_stop(struct herald *herald)
{
    herald->stopping = true;
    timer_stop(herald->runtime->clock, &herald->timer);
    webhook_stop(&herald->webhook);
    store_stop_watching(herald->admin->store);
}

void herald_free(struct herald *herald)
{
    escalation_list_free(&herald->search.found);
    buffer_free(&herald->body);
    free(herald);
}
