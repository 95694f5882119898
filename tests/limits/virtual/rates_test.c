/* How many calls, attempts and tokens get through at one moment. */
#include "calls.h"

#define NO_QUEUE "defaults: {bulkhead: {queue: 0}}\n"
#define NO_WAIT "defaults: {bulkhead: {wait: 0s}}\n"
#define RETRY_AT_ONCE(attempts) "defaults: {retry: {base_delay: 0s, attempts: " #attempts "}}\n"

struct rule {
    const char *settings;
    const char *refusal; /* what a call past the limit is told */
};

static const struct rule *rule_of(const struct limit *limit)
{
    return limit->detail;
}

/* Returns how many of those calls are not refused, while the upstream answers none. */
static int64_t crowd(struct rig *rig, const struct rule *rule, int64_t count)
{
    struct client **clients = alloc_zeroed((size_t)count, sizeof(struct client *));
    rig->plays[0] = (struct play){.hangs = true};
    for (int64_t i = 0; i < count; i++)
        clients[i] = call_now(rig, CHAT, ASK);
    int64_t kept = 0;
    for (int64_t i = count; i-- > 0;) {
        if (clients[i]->ended)
            assert_says(&clients[i]->body, rule->refusal);
        kept += !clients[i]->ended;
        hang_up(clients[i]);
    }
    free(clients);
    return kept;
}

static int64_t call_at_once(const struct limit *limit, int64_t count)
{
    struct rig *rig = rig_with(rule_of(limit)->settings);
    int64_t kept = crowd(rig, rule_of(limit), count);
    assert_int_equal(rig->requests[0], kept);
    rig_free(rig);
    return kept;
}

/* One more call has the only slot. */
static int64_t queue_up(const struct limit *limit, int64_t count)
{
    struct rig *rig = rig_with(rule_of(limit)->settings);
    int64_t kept = crowd(rig, rule_of(limit), count + 1);
    assert_int_equal(rig->requests[0], 1);
    rig_free(rig);
    return kept - 1;
}

static int64_t call_in_turn(const struct limit *limit, int64_t count)
{
    struct rig *rig = rig_with(rule_of(limit)->settings);
    rig->plays[0] = (struct play){.status = 200, .pieces = {ANSWER}};
    int64_t served = 0;
    for (int64_t i = 0; i < count; i++) {
        struct client *client = call_now(rig, CHAT, ASK);
        assert_says(&client->body, client->status == 200 ? ANSWER : rule_of(limit)->refusal);
        served += client->status == 200;
        client_free(client);
    }
    assert_int_equal(rig->requests[0], served);
    rig_free(rig);
    return served;
}

static int64_t failures_left;

static struct play fail_then_answer(struct rig *rig, const struct transfer_request *request)
{
    (void)rig;
    (void)request;
    return failures_left-- > 0 ? (struct play){.fault = FAULT_REFUSED, .unsent = true}
                               : (struct play){.status = 200, .pieces = {ANSWER}};
}

/* Each of the calls needs one retry. */
static int64_t retry_each(const struct limit *limit, int64_t count)
{
    struct rig *rig = rig_with(rule_of(limit)->settings);
    rig->choose = fail_then_answer;
    for (int64_t i = 0; i < count; i++) {
        failures_left = 1;
        struct client *client = call_now(rig, CHAT, ASK);
        assert_says(&client->body, client->status == 200 ? ANSWER : rule_of(limit)->refusal);
        client_free(client);
    }
    int64_t retries = rig->requests[0] - count;
    rig_free(rig);
    return retries;
}

static int64_t need_attempts(const struct limit *limit, int64_t count)
{
    struct rig *rig = rig_with(rule_of(limit)->settings);
    rig->choose = fail_then_answer;
    failures_left = count - 1;
    struct client *client = client_wait(call_now(rig, CHAT, ASK));
    assert_says(&client->body, count > limit->size ? rule_of(limit)->refusal : ANSWER);
    int64_t attempts = rig->requests[0];
    client_free(client);
    rig_free(rig);
    return attempts;
}

/* At four bytes of the request to a token. */
static int64_t send_tokens(const struct limit *limit, int64_t count)
{
    struct buffer request = {0};
    buffer_printf(&request, "%-*s", (int)count * 4, ASK);
    struct rig *rig = rig_with(rule_of(limit)->settings);
    rig->plays[0] = (struct play){.status = 200, .pieces = {ANSWER}};
    struct client *client = client_wait(call_now(rig, CHAT, buffer_text(&request)));
    assert_says(&client->body, count > limit->size ? rule_of(limit)->refusal : ANSWER);
    int64_t sent = rig->requests[0] * count;
    client_free(client);
    rig_free(rig);
    buffer_free(&request);
    return sent;
}

#define RULE(settings, refusal) \
    &(const struct rule)        \
    {                           \
        settings, refusal       \
    }

static const struct limit limits[] = {
    {"bulkhead.concurrency", 100, .offer = call_at_once,
     RULE("defaults: {bulkhead: {concurrency: 100, queue: 0}}", "OVERLOADED")},
    {"bulkhead.queue", 1000, .offer = queue_up,
     RULE("defaults: {bulkhead: {concurrency: 1}}", "OVERLOADED")},
    {"a tenant's concurrency", 100, .offer = call_at_once,
     RULE(NO_QUEUE "tenants: {default: {concurrency: 100}}", "OVERLOADED")},
    {"bulkhead.queue, for a tenant's slot", 1000, .offer = queue_up,
     RULE("tenants: {default: {concurrency: 1}}", "OVERLOADED")},
    {"throttle.rpm", 100, .offer = call_in_turn,
     RULE("defaults: {throttle: {rpm: 100}, retry: {max_retry_after: 0s}}", "RATE_LIMITED")},
    {"throttle.tpm, in calls of 100 tokens", 100, .offer = call_in_turn,
     RULE("defaults: {throttle: {tpm: 10000}, retry: {max_retry_after: 0s}}", "RATE_LIMITED")},
    {"a tenant's rpm", 100, .offer = call_in_turn,
     RULE(NO_WAIT "tenants: {default: {rpm: 100}}", "RATE_LIMITED")},
    {"a tenant's tpm, in calls of 100 tokens", 100, .offer = call_in_turn,
     RULE(NO_WAIT "tenants: {default: {tpm: 10000}}", "RATE_LIMITED")},
    {"a tenant's tokens_per_day, in calls of 100 tokens", 100, .offer = call_in_turn,
     RULE("tenants: {default: {tokens_per_day: 10000}}", "BUDGET_EXHAUSTED")},
    {"budget.tpm, in calls of 100 tokens", 100, .offer = call_in_turn,
     RULE(NO_WAIT "budget: {tpm: 10000}", "BUDGET_EXHAUSTED")},
    {"budget.session_tokens, in calls of 100 tokens", 100, .offer = call_in_turn,
     RULE("budget: {session_tokens: 10000}", "BUDGET_EXHAUSTED")},
    {"budget.request_tokens", 1000, .offer = send_tokens,
     RULE("budget: {request_tokens: 1000}", "BUDGET_EXHAUSTED"), .all_or_nothing = true},
    {"retry.attempts", 20, .offer = need_attempts, RULE(RETRY_AT_ONCE(20), "UPSTREAM_UNAVAILABLE")},
    {"retries in a burst at a quiet upstream", 100, .offer = retry_each,
     RULE("defaults: {retry: {base_delay: 0s, budget: 0%}}", "UPSTREAM_UNAVAILABLE")},
    {"a tenant's retries_per_minute", 50, .offer = retry_each,
     RULE(RETRY_AT_ONCE(2) "tenants: {default: {retries_per_minute: 50}}", "RATE_LIMITED")},
    {"budget.session_retries", 50, .offer = retry_each,
     RULE(RETRY_AT_ONCE(2) "budget: {session_retries: 50}", "BUDGET_EXHAUSTED")},
};

int main(int count, char **arguments)
{
    (void)count;
    return limits_try(limits, COUNT_OF(limits), arguments);
}
