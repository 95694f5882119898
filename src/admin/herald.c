#include "admin/herald.h"

#include "base/alloc.h"
#include "base/emit.h"
#include "base/version.h"
#include "observe/escalation.h"
#include "policy/backoff.h"

#include <assert.h>
#include <stdlib.h>

enum {
    POST_PATIENCE_MS = 10000,
    /* After any failure, so that a dead receiver costs the store at most two writes a second. */
    PAUSE_MS = 500,
    /* In a fleet, for what a replica that has gone left unposted. */
    LOOK_EVERY_MS = 5000,
    GIVE_UP_AFTER_MS = 24 * 3600 * 1000,
};

static_assert((int)POST_PATIENCE_MS < (int)NOTICE_TURN_MS, "or a second replica would post it too");

static const struct retry_policy REPOSTING = {
    .base_delay_ms = 1000, .max_delay_ms = 300000, .multiplier = 2, .jitter = JITTER_EQUAL};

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
    struct transfer *transfer;
    const struct config *config; /* of the latest post, whose transfer borrows from it */
    struct buffer body;
    int status;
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

static bool was_accepted(const struct herald *herald)
{
    return herald->status / 100 == 2;
}

static void on_noted(struct store_task *task)
{
    struct herald *herald = CONTAINER_OF(task, struct herald, result.task);
    if (task->problem)
        wake_in(herald, PAUSE_MS);
    else
        rest(herald, was_accepted(herald) ? 0 : PAUSE_MS);
}

/* fault is optional words on why there was no answer. */
static void end_post(struct herald *herald, const char *fault)
{
    const struct escalation_record *record = herald->search.found.items;
    int64_t now_ms = clock_wall_ms(herald->runtime->clock);
    int failures = (int)earlier(record->notices + 1, 32);
    bool again =
        !was_accepted(herald) && herald->search.now_ms - record->opened_ms < GIVE_UP_AFTER_MS;
    int64_t delay_ms = again ? backoff_ms(&REPOSTING, failures, 0, &herald->random) : -1;
    if (!was_accepted(herald))
        report_failed_notice(
            herald->admin->observer,
            &(struct failed_notice){record, herald->status, fault, delay_ms, now_ms});
    memcpy(herald->result.id, record->id, sizeof record->id);
    herald->result.again_in_ms = again ? delay_ms : NEVER_MS;
    herald->state = HERALD_NOTING;
    timer_stop(herald->runtime->clock, &herald->timer);
    store_note_notice(herald->admin->store, &herald->result);
}

static void on_head(void *owner, const struct transfer_head *head)
{
    struct herald *herald = owner;
    herald->status = head->status;
}

static void on_data(void *owner, struct bytes data)
{
    (void)owner;
    (void)data;
}

static void on_end(void *owner, enum fault fault, bool request_sent, const char *detail)
{
    (void)request_sent;
    (void)detail;
    end_post(owner, fault == FAULT_NONE ? NULL : fault_words(fault));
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

static void add_unless_set(struct headers *headers, const char *name, const char *value)
{
    if (!headers_get(headers, name).data)
        headers_add(headers, bytes_of(name), bytes_of(value));
}

static void post(struct herald *herald, const struct escalation_record *record)
{
    static const struct transfer_listener listener = {on_head, on_data, on_end};
    const struct upstream *receiver = receiver_of(herald);
    if (herald->config)
        config_release(herald->config);
    herald->config = config_retain(herald->admin->config);
    struct buffer url = {0};
    buffer_printf(&url, "%s%s%s%s", receiver->origin,
                  receiver->base_path[0] ? receiver->base_path : "/", receiver->query[0] ? "?" : "",
                  receiver->query);
    struct headers headers = {0};
    for (size_t i = 0; i < receiver->headers.count; i++)
        headers_add(&headers, bytes_of(receiver->headers.items[i].name),
                    bytes_of(receiver->headers.items[i].value));
    add_unless_set(&headers, "Content-Type", "application/json");
    add_unless_set(&headers, "User-Agent", "breakwater/" BREAKWATER_VERSION);
    add_unless_set(&headers, "Idempotency-Key", record->id);
    write_body(&herald->body, record);
    struct transfer_request request = {
        .upstream = receiver,
        .method = BYTES("POST"),
        .url = buffer_text(&url),
        .headers = &headers,
        .body = buffer_bytes(&herald->body),
        .has_body = true,
        .connect_timeout_ms = POST_PATIENCE_MS,
    };
    struct transport *transport = herald->runtime->transport;
    herald->state = HERALD_POSTING;
    herald->status = 0;
    herald->transfer = transport->start(transport, &request, &listener, herald);
    wake_in(herald, POST_PATIENCE_MS);
    headers_free(&headers);
    buffer_free(&url);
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
    if (herald->state == HERALD_POSTING) {
        herald->runtime->transport->cancel(herald->transfer);
        end_post(herald, "timed out");
    } else if (herald->state == HERALD_NOTING) {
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
    if (herald->state == HERALD_POSTING)
        herald->runtime->transport->cancel(herald->transfer);
    store_stop_watching(herald->admin->store);
}

void herald_free(struct herald *herald)
{
    escalation_list_free(&herald->search.found);
    buffer_free(&herald->body);
    if (herald->config)
        config_release(herald->config);
    free(herald);
}
