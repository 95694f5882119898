#include "admin/webhook.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/version.h"
#include "policy/hint.h"

static void forget_post(struct webhook *webhook)
{
    timer_stop(webhook->runtime->clock, &webhook->end);
    if (webhook->transfer)
        webhook->runtime->transport->cancel(webhook->transfer);
    if (webhook_is_busy(webhook))
        config_release(webhook->request.config);
    webhook->transfer = NULL;
    webhook->request.config = NULL;
}

static void on_head(void *owner, const struct transfer_head *head)
{
    struct webhook *webhook = owner;
    webhook->result.status = head->status;
    webhook->result.hint_ms =
        hint_from_retry_after(head->headers, clock_wall_ms(webhook->runtime->clock));
}

static void on_data(void *owner, struct bytes data)
{
    struct buffer *answer = &((struct webhook *)owner)->result.answer;
    buffer_append(answer, bytes_take(data, WEBHOOK_ANSWER_MAX - answer->len));
}

static void on_end(void *owner, enum fault fault, bool request_sent, const char *detail)
{
    (void)request_sent;
    (void)detail;
    struct webhook *webhook = owner;
    webhook->transfer = NULL;
    webhook->fault = fault;
    timer_soon(webhook->runtime->clock, &webhook->end);
}

static void add_unless_set(struct headers *headers, const char *name, const char *value)
{
    if (value && !headers_get(headers, name).data)
        headers_add(headers, bytes_of(name), bytes_of(value));
}

static void send_request(struct webhook *webhook)
{
    static const struct transfer_listener listener = {on_head, on_data, on_end};
    const struct upstream *receiver = webhook->request.receiver;
    struct buffer url = {0};
    buffer_printf(&url, "%s%s%s%s", receiver->origin,
                  receiver->base_path[0] ? receiver->base_path : "/", receiver->query[0] ? "?" : "",
                  receiver->query);
    /* A collector would read the body as whatever a header copied from another exporter says. */
    bool is_collector = receiver == webhook->request.config->otlp.upstream;
    struct headers headers = {0};
    for (size_t i = 0; i < receiver->headers.count; i++) {
        struct bytes name = bytes_of(receiver->headers.items[i].name);
        if (!is_collector || !bytes_is_caseless(name, "content-type"))
            headers_add(&headers, name, bytes_of(receiver->headers.items[i].value));
    }
    add_unless_set(&headers, "Content-Type", "application/json");
    add_unless_set(&headers, "User-Agent", "breakwater/" BREAKWATER_VERSION);
    add_unless_set(&headers, "Idempotency-Key", webhook->request.idempotency_key);
    struct transfer_request request = {
        .upstream = receiver,
        .method = BYTES("POST"),
        .url = buffer_text(&url),
        .headers = &headers,
        .body = webhook->request.body,
        .has_body = true,
        .connect_timeout_ms = WEBHOOK_PATIENCE_MS,
        .fresh_connection = webhook->fresh_connection,
        .decode = true,
    };
    struct transport *transport = webhook->runtime->transport;
    webhook->transfer = transport->start(transport, &request, &listener, webhook);
    timer_set(webhook->runtime->clock, &webhook->end, webhook->end_by_ms);
    headers_free(&headers);
    buffer_free(&url);
}

/* Outside the transport's callbacks, after which it may still use the config. */
static void end_post(struct timer *timer)
{
    struct webhook *webhook = CONTAINER_OF(timer, struct webhook, end);
    if (webhook->transfer) {
        webhook->result.fault = "timed out";
    } else if (webhook->fault == FAULT_STALE_CONNECTION && !webhook->fresh_connection) {
        /* A receiver that closes an idle connection has not failed. */
        webhook->fresh_connection = true;
        send_request(webhook);
        return;
    } else if (webhook->fault != FAULT_NONE) {
        webhook->result.fault = fault_words(webhook->fault);
    }
    webhook->result.accepted = webhook->result.status / 100 == 2;
    forget_post(webhook);
    webhook->done(webhook, &webhook->result);
}

void webhook_post(struct webhook *webhook, struct webhook_request request)
{
    webhook_stop(webhook);
    webhook->request = request;
    config_retain(request.config);
    webhook->fresh_connection = false;
    webhook->end_by_ms = clock_now_ms(webhook->runtime->clock) + WEBHOOK_PATIENCE_MS;
    webhook->end.fire = end_post;
    send_request(webhook);
}

void webhook_stop(struct webhook *webhook)
{
    forget_post(webhook);
    buffer_free(&webhook->result.answer);
    webhook->result = (struct webhook_result){.hint_ms = NO_HINT};
}

uint64_t webhook_receiver_id(const struct upstream *receiver)
{
    if (!receiver)
        return 0;
    uint64_t hash = hash_bytes(0, bytes_of(receiver->origin));
    return hash_bytes(hash_bytes(hash, bytes_of(receiver->base_path)), bytes_of(receiver->query));
}
