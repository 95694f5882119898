/* Bulkheads and throttles on virtual time, against a provider that enforces its limits. */
#include "policy/readings.h"
#include "state/throttles.h"
#include "support/rig.h"
#include "support/unit.h"

#include <stdio.h>

#define CONFIG(settings)                                                          \
    "upstreams:\n"                                                                \
    "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: aaaa, " settings "}\n" \
    "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb}\n"               \
    "routes:\n"                                                                   \
    "  - {path: /one, to: [a]}\n"                                                 \
    "  - {path: /two, to: [a, b]}\n"                                              \
    "  - {path: /last, to: [a, {upstream: b, last_resort: true}]}\n"

#define ONE "/one/chat/completions"
#define TWO "/two/chat/completions"
#define LAST "/last/chat/completions"
#define ASK "{\"model\":\"m\",\"messages\":[]}"
#define ANSWER                                                                      \
    "{\"choices\":[{\"message\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]," \
    "\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":90}}"

enum { A, B, ANSWER_MS = 900, ANSWER_TOKENS = 100, LIMIT = 600, MINUTES = 3 };

static const struct play answers = {.gap_ms = ANSWER_MS / 3, .status = 200, .pieces = {ANSWER}};

static struct rig *healthy_rig(const char *yaml)
{
    struct rig *rig = rig_new(yaml);
    rig->plays[A] = rig->plays[B] = answers;
    return rig;
}

struct totals {
    int served;
    int refused; /* with the expected error */
    int64_t slowest_ms;
    int attempts_in_time; /* at A, when the last call was made */
};

/* Makes count calls, evenly over length_ms. Any error must have that code, or with NULL be a 503.
 */
static struct totals offer(struct rig *rig, const char *path, int count, int64_t length_ms,
                           const char *code)
{
    struct client **clients = alloc_zeroed((size_t)count, sizeof(struct client *));
    for (int i = 0; i < count; i++) {
        clients[i] = rig_send(rig, "POST", path, ASK);
        virtual_clock_advance(&rig->time, length_ms * (i + 1) / count - length_ms * i / count);
    }
    struct totals totals = {.attempts_in_time = rig->requests[A]};
    for (int i = 0; i < count; i++) {
        struct client *client = client_wait(clients[i]);
        totals.served += client->status == 200;
        totals.refused += code ? bytes_find(buffer_bytes(&client->body), bytes_of(code)) != NULL
                               : client->status == 503;
        totals.slowest_ms = later(totals.slowest_ms, client->took_ms);
        client_free(client);
    }
    free(clients);
    assert_int_equal(totals.served + totals.refused, count);
    return totals;
}

TEST(a_burst_of_ten_times_the_limit_queues_and_completes)
{
    struct rig *rig = healthy_rig(CONFIG("bulkhead: {concurrency: 5}"));
    struct totals totals = offer(rig, ONE, 50, 0, "OVERLOADED");
    assert_int_equal(totals.attempts_in_time, 5);
    assert_int_equal(totals.served, 50);
    assert_int_equal(totals.slowest_ms, 10 * ANSWER_MS);
    rig_free(rig);
}

TEST(a_full_queue_and_a_long_wait_are_overloaded)
{
    struct rig *rig = healthy_rig(CONFIG("bulkhead: {concurrency: 1, queue: 4, wait: 2s}"));
    assert_int_equal(offer(rig, ONE, 10, 0, "OVERLOADED").served, 3);
    assert_int_equal(offer(rig, LAST, 10, 0, "OVERLOADED").served, 3);
    assert_int_equal(rig->requests[B], 0);
    rig_free(rig);
}

TEST(a_full_upstream_spills_at_once_and_a_last_resort_takes_only_failures)
{
    struct rig *rig = healthy_rig(CONFIG("bulkhead: {concurrency: 2}, throttle: {rpm: 5}"));
    assert_int_equal(offer(rig, TWO, 10, 0, "OVERLOADED").slowest_ms, ANSWER_MS);
    assert_int_equal(rig->requests[B], 8);
    assert_in_range(offer(rig, LAST, 20, 0, "RATE_LIMITED").served, 3, 8);
    assert_int_equal(rig->requests[B], 8);
    virtual_clock_advance(&rig->time, MINUTE_MS);
    rig->plays[A] = (struct play){.status = 503};
    assert_int_equal(offer(rig, LAST, 1, 0, "OVERLOADED").served, 1);
    rig_free(rig);
}

static struct client *send_as(struct rig *rig, const char *tenant)
{
    return rig_send_with(rig, ONE, ASK,
                         (struct header){BYTES("breakwater-tenant"), bytes_of(tenant)});
}

TEST(a_flood_keeps_a_quiet_tenant_waiting_for_one_slot_at_most)
{
    struct rig *rig = healthy_rig(
        CONFIG("bulkhead: {concurrency: 1, queue: 20}") "tenants: {flood: {}, quiet: {}}\n");
    for (int round = 0; round < 10; round++) {
        struct client *flood[100];
        for (size_t i = 0; i < COUNT_OF(flood); i++)
            flood[i] = send_as(rig, "flood");
        for (int turn = 0; turn < 3; turn++) {
            virtual_clock_advance(&rig->time, 1 + round * 97);
            struct client *quiet = client_wait(send_as(rig, "quiet"));
            assert_int_equal(quiet->status, 200);
            assert_in_range(quiet->took_ms, ANSWER_MS + 1, 2 * ANSWER_MS);
            client_free(quiet);
        }
        for (size_t i = 0; i < COUNT_OF(flood); i++)
            client_free(client_wait(flood[i]));
    }
    rig_free(rig);
}

/* It takes a limit of calls in each period, counted as requests or as their tokens. */
static struct provider {
    int limit; /* 0: LIMIT a minute */
    int period_ms;
    bool refills;     /* steadily; otherwise when each period begins */
    const char *unit; /* NULL: it sends no headers */
    bool whole_seconds;
    int64_t gap_ms; /* 0: brief, and random */
    double left;
    int64_t left_ms;
    int refusals;
    struct random random;
} provider;

static struct play enforce(struct rig *rig, const struct transfer_request *request)
{
    static char headers[256];
    if (request->upstream->index == B)
        return answers;
    int64_t now_ms = rig->time.now_ms;
    int limit = provider.limit;
    int period_ms = provider.period_ms;
    if (provider.refills)
        provider.left += (double)(now_ms - provider.left_ms) * limit / period_ms;
    if (provider.left > limit ||
        (!provider.refills && now_ms / period_ms > provider.left_ms / period_ms))
        provider.left = limit;
    provider.left_ms = now_ms;
    bool taken = provider.left >= 1;
    provider.left -= taken;
    provider.refusals += !taken;

    struct play play = taken ? answers : (struct play){.status = 429};
    play.gap_ms =
        provider.gap_ms ? provider.gap_ms : random_between(&provider.random, 10, ANSWER_MS / 3);
    if (!provider.unit)
        return play;
    int cost = strcmp(provider.unit, "tokens") == 0 ? ANSWER_TOKENS : 1;
    int reset_ms = provider.refills ? (int)((limit - provider.left) * period_ms / limit)
                                    : (int)(period_ms - now_ms % period_ms);
    snprintf(headers, sizeof headers,
             "x-ratelimit-limit-%s: %d\nx-ratelimit-remaining-%s: %d\nx-ratelimit-reset-%s: %dms",
             provider.unit, limit * cost, provider.unit, (int)(provider.left * cost), provider.unit,
             provider.whole_seconds ? (reset_ms + 999) / 1000 * 1000 : reset_ms);
    play.headers = headers;
    return play;
}

static struct rig *limited_rig(const char *yaml, struct provider kind)
{
    struct rig *rig = rig_new(yaml);
    provider = kind;
    if (provider.limit == 0) {
        provider.limit = LIMIT;
        provider.period_ms = MINUTE_MS;
    }
    provider.left = provider.limit;
    provider.left_ms = rig->time.now_ms;
    rig->choose = enforce;
    return rig;
}

static void assert_keeps_to_limit(const char *yaml, struct provider kind)
{
    for (int has_fallback = 0; has_fallback < 2; has_fallback++) {
        struct rig *rig = limited_rig(yaml, kind);
        struct totals totals = offer(rig, has_fallback ? TWO : ONE, 3 * LIMIT * MINUTES,
                                     (int64_t)MINUTES * MINUTE_MS, "RATE_LIMITED");
        /* A learned refill allows a minute's worth at the start, on top of the rest. */
        int allowed = LIMIT * (MINUTES + (kind.refills && kind.unit));
        assert_in_range(provider.refusals, 0, rig->requests[A] / 100 - 1);
        assert_in_range(totals.attempts_in_time - provider.refusals, allowed * 9 / 10,
                        LIMIT * (MINUTES + 1));
        if (has_fallback) {
            assert_int_equal(totals.refused, 0);
            assert_int_equal(totals.slowest_ms, ANSWER_MS);
        }
        rig_free(rig);
    }
}

TEST(three_times_a_configured_limit_uses_it_without_passing_it)
{
    for (int refills = 0; refills < 2; refills++) {
        assert_keeps_to_limit(CONFIG("throttle: {rpm: 600}"),
                              (struct provider){.refills = refills});
        assert_keeps_to_limit(CONFIG("throttle: {tpm: 60000}"),
                              (struct provider){.refills = refills});
    }
}

TEST(three_times_a_learned_limit_uses_it_without_passing_it)
{
    for (int kind = 0; kind < 8; kind++)
        assert_keeps_to_limit(CONFIG(""),
                              (struct provider){.refills = kind & 1,
                                                .unit = kind & 2 ? "tokens" : "requests",
                                                .whole_seconds = kind & 4});
}

TEST(a_learned_limit_for_each_second_is_used_too_even_when_answers_take_longer)
{
    enum { EACH_SECOND = 20, SECONDS = 180 };
    for (int kind = 0; kind < 8; kind++) {
        struct rig *rig = limited_rig(CONFIG(""), (struct provider){.limit = EACH_SECOND,
                                                                    .period_ms = 1000,
                                                                    .unit = "requests",
                                                                    .refills = kind & 1,
                                                                    .whole_seconds = kind & 2,
                                                                    .gap_ms = kind & 4 ? 500 : 0});
        /* Nothing is known until an answer has come. */
        offer(rig, TWO, 3 * EACH_SECOND * 5, 5000, "RATE_LIMITED");
        provider.refusals = rig->requests[A] = 0;
        offer(rig, TWO, 3 * EACH_SECOND * SECONDS, (int64_t)SECONDS * 1000, "RATE_LIMITED");
        assert_in_range(provider.refusals, 0, rig->requests[A] / 100 - 1);
        assert_true(rig->requests[A] - provider.refusals >= EACH_SECOND * SECONDS * 9 / 10);
        rig_free(rig);
    }
}

TEST(learning_delays_no_call_below_the_limit)
{
    for (int refills = 0; refills < 2; refills++) {
        struct rig *rig =
            limited_rig(CONFIG(""), (struct provider){.refills = refills, .unit = "requests"});
        struct totals totals = offer(rig, ONE, LIMIT * 95 / 100 * MINUTES,
                                     (int64_t)MINUTES * MINUTE_MS, "RATE_LIMITED");
        assert_in_range(totals.slowest_ms, 0, ANSWER_MS);
        assert_int_equal(totals.refused, 0);
        rig_free(rig);
    }
}

/* Returns how many of them went to the fallback. */
static int spilled_of(struct rig *rig, int count, int64_t length_ms)
{
    offer(rig, TWO, count, length_ms, "RATE_LIMITED");
    int spilled = rig->requests[B];
    rig_free(rig);
    return spilled;
}

TEST(slow_answers_below_the_limit_move_no_call)
{
    for (int kind = 0; kind < 4; kind++) {
        struct provider slow = {
            .refills = kind & 1, .unit = "requests", .gap_ms = kind & 2 ? 55000 : 30000};
        assert_int_equal(spilled_of(limited_rig(CONFIG(""), slow), LIMIT * 8 / 10 * MINUTES,
                                    (int64_t)MINUTES * MINUTE_MS),
                         0);
    }
}

TEST(a_spent_limit_that_refills_is_not_waited_out_whole)
{
    struct rig *rig =
        limited_rig(CONFIG(""), (struct provider){.refills = true, .unit = "requests"});
    offer(rig, ONE, LIMIT + 100, 10000, "RATE_LIMITED");
    assert_in_range(offer(rig, ONE, 20, 0, "RATE_LIMITED").slowest_ms, 0, 2200 + ANSWER_MS);
    assert_int_equal(provider.refusals, 0);
    rig_free(rig);
}

#define SAYS(limit, remaining, reset)                                                   \
    "x-ratelimit-limit-requests: " limit "\nx-ratelimit-remaining-requests: " remaining \
    "\nx-ratelimit-reset-requests: " reset

TEST(nonsense_in_a_header_never_stops_traffic)
{
    static const char *const nonsense[] = {
        SAYS("0", "0", "30s"),      SAYS("-1", "-1", "0"),
        SAYS("100", "0", "0"),      SAYS("100", "0", "9999h"),
        SAYS("1", "0", "50s"),      SAYS("1", "1", "50s"),
        SAYS("100", "0", "soon"),   SAYS("5", "900", "30s"),
        SAYS("NaN", "1e99", "-5s"), SAYS("9223372036854775807", "0", "1s"),
        SAYS("", "", ""),
    };
    for (size_t i = 0; i < COUNT_OF(nonsense); i++) {
        struct rig *rig = healthy_rig(CONFIG(""));
        rig->plays[A].headers = nonsense[i];
        struct totals totals = offer(rig, ONE, 300, 30000, "RATE_LIMITED");
        assert_int_equal(totals.served, 300);
        assert_int_equal(totals.slowest_ms, ANSWER_MS);
        rig_free(rig);
    }
}

TEST(an_ample_header_that_never_changes_moves_no_call)
{
    struct rig *rig = healthy_rig(CONFIG(""));
    rig->plays[A].headers = SAYS("60", "59", "60s");
    rig->plays[A].gap_ms = 10000;
    assert_int_equal(spilled_of(rig, 600, MINUTE_MS), 0);
}

TEST(a_refusal_bears_out_a_header_that_never_changes_only_for_a_while)
{
    struct rig *rig = healthy_rig(CONFIG(""));
    rig->plays[A] = (struct play){.status = 429, .headers = SAYS("100", "0", "30s")};
    offer(rig, TWO, 1, 0, "RATE_LIMITED");
    rig->plays[A] = answers;
    rig->plays[A].headers = SAYS("100", "0", "30s");
    offer(rig, TWO, 120, (int64_t)2 * MINUTE_MS, "RATE_LIMITED");
    rig->requests[B] = 0;
    assert_int_equal(spilled_of(rig, 60, MINUTE_MS), 0);
}

/* An agent's long prompt is written to the cache once, and costs next to nothing from then on. */
TEST(cached_input_is_not_held_against_anthropics_limits)
{
    struct header items[] = {
        {BYTES("anthropic-ratelimit-tokens-limit"), BYTES("38000")},
        {BYTES("anthropic-ratelimit-tokens-remaining"), BYTES("0")},
        {BYTES("anthropic-ratelimit-tokens-reset"), BYTES("50")},
        {BYTES("anthropic-ratelimit-input-tokens-limit"), BYTES("30000")},
        {BYTES("anthropic-ratelimit-input-tokens-remaining"), BYTES("0")},
        {BYTES("anthropic-ratelimit-input-tokens-reset"), BYTES("50")},
    };
    struct headers headers = {.items = items, .count = COUNT_OF(items)};
    struct throttle throttle = {0};
    for (int64_t turn = 0; turn < 5; turn++) {
        char total[24];
        char input[24];
        snprintf(total, sizeof total, "%d", 13000 + (int)turn * 1000);
        snprintf(input, sizeof input, "%d", 5000 + (int)turn * 1000);
        items[1].value = bytes_of(total);
        items[4].value = bytes_of(input);
        int64_t now_ms = 1000 + turn * 2000;
        struct ticket ticket = {.prompt = 25000};
        struct reading readings[MEASURE_COUNT];
        assert_true(throttle_send(&throttle, &(struct throttle_policy){0}, &ticket, now_ms));
        assert_true(readings_from_headers(&headers, 0, readings));
        throttle_hear(&throttle, &ticket, readings, false, now_ms);
        struct usage usage = {.input = 100, .output = 100};
        *(turn == 0 ? &usage.cache_write : &usage.cached_input) = 24900;
        throttle_settle(&throttle, &ticket, &usage, now_ms);
    }
}

TEST(each_providers_headers_are_understood)
{
    static const char *const spent[] = {
        SAYS("60", "0", "5s"),
        "anthropic-ratelimit-output-tokens-limit: "
        "8000\nanthropic-ratelimit-output-tokens-remaining: 0\n"
        "anthropic-ratelimit-output-tokens-reset: 2030-01-01T00:00:05Z\ndate: Tue, 01 Jan 2030 "
        "00:00:00 GMT",
        "X-RateLimit-Limit: 20\nX-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1893456005000\n"
        "date: Tue, 01 Jan 2030 00:00:00 GMT",
        "RateLimit: \"m\";r=0;t=5\nRateLimit-Policy: \"d\";q=900;w=86400, \"m\";q=100;w=60",
    };
    for (size_t i = 0; i < COUNT_OF(spent); i++) {
        struct rig *rig = healthy_rig(CONFIG(""));
        rig->plays[A].headers = spent[i];
        offer(rig, ONE, 1, 0, "RATE_LIMITED");
        assert_in_range(offer(rig, ONE, 1, 0, "RATE_LIMITED").slowest_ms, 5000, 5000 + ANSWER_MS);
        rig_free(rig);
    }
}

TEST(a_side_effect_with_a_key_but_no_record_always_draws_the_same_target)
{
    struct rig *rig = healthy_rig(
        "upstreams:\n"
        "  a: {url: 'http://127.0.0.1:1', api: http,\n"
        "      operations: [{match: POST /pay, remember: off}]}\n"
        "  b: {url: 'http://127.0.0.1:2', api: http,\n"
        "      operations: [{match: POST /pay, remember: off}]}\n"
        "routes:\n"
        "  - {path: /bank, to: [{upstream: a, weight: 1}, {upstream: b, weight: 1}]}\n");
    struct header key = {BYTES("idempotency-key"), BYTES("order-1")};
    for (int i = 0; i < 40; i++)
        client_free(client_wait(rig_send_with(rig, "/bank/pay", "{}", key)));
    assert_int_equal(later(rig->requests[A], rig->requests[B]), 40);
    rig_free(rig);
}

TEST(a_million_models_do_not_reset_a_live_throttle)
{
    struct throttles *throttles = throttles_new(&(struct throttle_policy){.rpm = 1});
    int sent = 0;
    for (uint64_t id = 0; id < 1000000; id++) {
        struct pass pass = {.id = id};
        if (!throttles_send(throttles, &pass, 1000))
            continue;
        throttles_settle(throttles, &pass, &(struct usage){0}, 1000);
        sent++;
    }
    assert_int_equal(sent, THROTTLES_MAX + 1);
    assert_int_equal(throttles_outlook(throttles, &(struct pass){0}, 2000).ready_ms,
                     1000 + MINUTE_MS);
    throttles_free(throttles);
}

TEST(retries_add_under_a_third_to_a_total_outage)
{
    struct rig *rig = rig_new(CONFIG("breaker: {failures: 1000000, failure_rate: 100%}"));
    rig->plays[A] = (struct play){.gap_ms = 5, .status = 503};
    assert_int_equal(offer(rig, ONE, 12000, MINUTE_MS, NULL).served, 0);
    assert_in_range(rig->requests[A], 12001, 12000 * 13 / 10);
    rig_free(rig);
}

RUN_TESTS(
    cmocka_unit_test(a_burst_of_ten_times_the_limit_queues_and_completes),
    cmocka_unit_test(a_full_queue_and_a_long_wait_are_overloaded),
    cmocka_unit_test(a_full_upstream_spills_at_once_and_a_last_resort_takes_only_failures),
    cmocka_unit_test(a_flood_keeps_a_quiet_tenant_waiting_for_one_slot_at_most),
    cmocka_unit_test(three_times_a_configured_limit_uses_it_without_passing_it),
    cmocka_unit_test(three_times_a_learned_limit_uses_it_without_passing_it),
    cmocka_unit_test(a_learned_limit_for_each_second_is_used_too_even_when_answers_take_longer),
    cmocka_unit_test(learning_delays_no_call_below_the_limit),
    cmocka_unit_test(a_spent_limit_that_refills_is_not_waited_out_whole),
    cmocka_unit_test(nonsense_in_a_header_never_stops_traffic),
    cmocka_unit_test(slow_answers_below_the_limit_move_no_call),
    cmocka_unit_test(an_ample_header_that_never_changes_moves_no_call),
    cmocka_unit_test(a_refusal_bears_out_a_header_that_never_changes_only_for_a_while),
    cmocka_unit_test(cached_input_is_not_held_against_anthropics_limits),
    cmocka_unit_test(each_providers_headers_are_understood),
    cmocka_unit_test(a_side_effect_with_a_key_but_no_record_always_draws_the_same_target),
    cmocka_unit_test(a_million_models_do_not_reset_a_live_throttle),
    cmocka_unit_test(retries_add_under_a_third_to_a_total_outage))
