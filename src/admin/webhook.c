#include "admin/webhook.h"

#include "base/alloc.h"
#include "base/version.h"
#include "policy/hint.h"

static void forget_post(struct webhook *webhook)
{
    timer_stop(webhook->runtime->clock, &webhook->end);
    if (webhook->transfer)
        webhook->runtime->transport->cancel(webhook->transfer);
    if (webhook->config)
        config_release(webhook->config);
    webhook->transfer = NULL;
    webhook->config = NULL;
}

/* Outside the transport's callbacks, after which it may still use the config. */
static void end_post(struct timer *timer)
{
    struct webhook *webhook = CONTAINER_OF(timer, struct webhook, end);
    if (webhook->transfer)
        webhook->result.fault = "timed out";
    webhook->result.accepted = webhook->result.status / 100 == 2;
    forget_post(webhook);
    webhook->done(webhook, &webhook->result);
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
    (void)owner;
    (void)data;
}

static void on_end(void *owner, enum fault fault, bool request_sent, const char *detail)
{
    (void)request_sent;
    (void)detail;
    struct webhook *webhook = owner;
    webhook->transfer = NULL;
    webhook->result.fault = fault == FAULT_NONE ? NULL : fault_words(fault);
    timer_soon(webhook->runtime->clock, &webhook->end);
}

static void add_unless_set(struct headers *headers, const char *name, const char *value)
{
    if (value && !headers_get(headers, name).data)
        headers_add(headers, bytes_of(name), bytes_of(value));
}

void webhook_post(struct webhook *webhook, const struct config *config, const char *idempotency_key)
{
    static const struct transfer_listener listener = {on_head, on_data, on_end};
    const struct upstream *receiver = config->notify.upstream;
    webhook->config = config_retain(config);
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
    add_unless_set(&headers, "Idempotency-Key", idempotency_key);
    struct transfer_request request = {
        .upstream = receiver,
        .method = BYTES("POST"),
        .url = buffer_text(&url),
        .headers = &headers,
        .body = buffer_bytes(&webhook->body),
        .has_body = true,
        .connect_timeout_ms = WEBHOOK_PATIENCE_MS,
    };
    struct transport *transport = webhook->runtime->transport;
    struct clock *clock = webhook->runtime->clock;
    webhook->result = (struct webhook_result){.hint_ms = NO_HINT};
    webhook->transfer = transport->start(transport, &request, &listener, webhook);
    webhook->end.fire = end_post;
    timer_set(clock, &webhook->end, clock_now_ms(clock) + WEBHOOK_PATIENCE_MS);
    headers_free(&headers);
    buffer_free(&url);
}

void webhook_stop(struct webhook *webhook)
{
    forget_post(webhook);
    buffer_free(&webhook->body);
}
