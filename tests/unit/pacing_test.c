/* Backoff, holds, the retry budget, response times and the advice on timeouts. */
#include "base/clock.h"
#include "policy/backoff.h"
#include "policy/hold.h"
#include "policy/latency.h"
#include "policy/retry_budget.h"
#include "policy/timeout_advice.h"
#include "support/unit.h"

TEST(each_jitter_fills_its_range_and_stays_within_it)
{
    static const struct {
        enum jitter jitter;
        int failures;
        int64_t previous_ms, low_ms, high_ms;
    } cases[] = {
        {JITTER_NONE, 3, 0, 4000, 4000},
        {JITTER_NONE, 2000, 0, 30000, 30000},
        {JITTER_FULL, 3, 0, 0, 4000},
        {JITTER_EQUAL, 3, 0, 2000, 4000},
        {JITTER_DECORRELATED, 1, 0, 1000, 3000},
        {JITTER_DECORRELATED, 2, 2500, 1000, 7500},
        {JITTER_DECORRELATED, 9, 30000, 1000, 30000},
    };
    struct random random = {7};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct retry_policy policy = {.base_delay_ms = 1000,
                                      .multiplier = 2,
                                      .max_delay_ms = 30000,
                                      .jitter = cases[i].jitter};
        int64_t low_ms = NEVER_MS;
        int64_t high_ms = 0;
        for (int round = 0; round < 5000; round++) {
            int64_t ms = backoff_ms(&policy, cases[i].failures, cases[i].previous_ms, &random);
            low_ms = earlier(low_ms, ms);
            high_ms = later(high_ms, ms);
        }
        assert_in_range(low_ms, cases[i].low_ms, cases[i].low_ms + 100);
        assert_in_range(high_ms, cases[i].high_ms - 100, cases[i].high_ms);
    }
}

TEST(a_longer_hold_replaces_a_shorter_one_only)
{
    struct hold hold = {0};
    hold_extend(&hold, 10000, CLASS_RATE_LIMIT, 30000, 0);
    hold_extend(&hold, 1000, CLASS_RATE_LIMIT, 30000, 500);
    assert_true(hold_blocks(&hold, 60000, 9999));
    assert_false(hold_blocks(&hold, 60000, 10000));
    hold_extend(&hold, 20000, CLASS_RATE_LIMIT, 30000, 500);
    assert_true(hold_blocks(&hold, 60000, 20499));
}

TEST(a_long_hold_is_doubted_once_each_cooldown)
{
    struct hold hold = {0};
    hold_extend(&hold, 3600000, CLASS_RATE_LIMIT, 30000, 100);
    assert_true(hold_blocks(&hold, 60000, 30099));
    assert_false(hold_blocks(&hold, 60000, 30100));
    hold_let_through(&hold, 30000, 30100);
    hold_note_success(&hold, 99);
    assert_true(hold_blocks(&hold, 60000, 30101));
    hold_note_success(&hold, 30100);
    assert_false(hold_blocks(&hold, 60000, 30101));
}

/* Of a minute in which every call wants a retry, the retries of the second half. */
static int retries_allowed(int calls_per_second)
{
    struct retry_budget budget = {0};
    int retries = 0;
    for (int call = 0; call < 60 * calls_per_second; call++) {
        int64_t now_ms = (int64_t)call * 1000 / calls_per_second;
        retry_budget_count(&budget, false, now_ms);
        if (retry_budget_allows(&budget, 0.2, now_ms)) {
            retry_budget_count(&budget, true, now_ms);
            retries += now_ms >= 30000;
        }
    }
    return retries;
}

TEST(retries_keep_to_their_share_but_ten_a_second_are_free)
{
    assert_int_equal(retries_allowed(10), 30 * 10);
    assert_in_range(retries_allowed(1000), 30 * 195, 30 * 205);
}

TEST(percentiles_are_within_five_percent_and_forget_the_past)
{
    static struct latencies latencies;
    assert_int_equal(latencies_quantile(&latencies, 0.5), 0);
    for (int64_t ms = 1; ms <= 10000; ms++)
        latencies_add(&latencies, ms, 0);
    assert_in_range(latencies_quantile(&latencies, 0.5), 4750, 5250);
    assert_in_range(latencies_quantile(&latencies, 0.99), 9400, 10400);
    latencies_add(&latencies, 100, LATENCY_PERIOD_MS);
    latencies_add(&latencies, 100, (int64_t)2 * LATENCY_PERIOD_MS);
    assert_int_equal(latencies_count(&latencies), 2);
    assert_in_range(latencies_quantile(&latencies, 0.99), 95, 105);
}

TEST(each_finding_starts_at_its_threshold)
{
    static const struct {
        struct timeout_evidence evidence; /* timeout, samples, p99, timeouts */
        struct timeout_advice advice;
    } cases[] = {
        {{180000, 19, 900, 0}, {FINDING_TOO_FEW_SAMPLES, 0}},
        {{0, 500, 900, 0}, {FINDING_TOO_FEW_SAMPLES, 0}},
        {{180000, 20, 900, 0}, {FINDING_TOO_HIGH, 10000}},
        {{180000, 20, 17000, 0}, {FINDING_TOO_HIGH, 60000}},
        {{180000, 20, 18000, 0}, {FINDING_FINE, 0}},
        {{15000, 500, 5, 0}, {FINDING_FINE, 0}},
        {{10000, 500, 8000, 0}, {FINDING_FINE, 0}},
        {{10000, 500, 8100, 0}, {FINDING_TOO_LOW, 30000}},
        {{10000, 500, 14000, 0}, {FINDING_TOO_LOW, 45000}},
        {{600000, 500, 590000, 0}, {FINDING_TOO_LOW, 1800000}},
        {{10000, 19, 4000, 1}, {FINDING_FINE, 0}},
        {{10000, 198, 4000, 2}, {FINDING_FINE, 0}},
        {{10000, 197, 4000, 2}, {FINDING_REACHED, 20000}},
        {{10000, 90, 9000, 10}, {FINDING_REACHED, 30000}},
        {{180000, 90, 900, 10}, {FINDING_REACHED, 600000}},
        {{2000, 0, 123456, 20}, {FINDING_REACHED, 5000}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct timeout_advice advice = timeout_advise(&cases[i].evidence);
        if (advice.finding != cases[i].advice.finding ||
            advice.suggested_ms != cases[i].advice.suggested_ms)
            fail_msg("case %zu: %s, %lld ms", i, timeout_finding_name(advice.finding),
                     (long long)advice.suggested_ms);
    }
}

TEST(following_the_advice_ends_it)
{
    struct random random = {7};
    for (int i = 0; i < 20000; i++) {
        struct timeout_evidence evidence = {
            .timeout_ms = random_between(&random, 1, INT64_C(1) << random_between(&random, 1, 23)),
            .samples = 100,
            .p99_ms = random_between(&random, 1, INT64_C(1) << random_between(&random, 1, 22)),
        };
        struct timeout_advice advice = timeout_advise(&evidence);
        if (advice.finding == FINDING_FINE)
            continue;
        assert_int_equal(advice.suggested_ms > evidence.timeout_ms,
                         advice.finding == FINDING_TOO_LOW);
        evidence.timeout_ms = advice.suggested_ms;
        assert_int_equal(timeout_advise(&evidence).finding, FINDING_FINE);
    }
}

static struct hold after_hearing(const struct hold_news *news, size_t count)
{
    struct hold hold = {0};
    for (size_t i = 0; i < count; i++)
        hold_hear(&hold, &news[i], 30000, 1000);
    return hold;
}

#define SET(at, until) ((struct hold_news){at, until, .cause = CLASS_RATE_LIMIT})
#define LIFT(at) ((struct hold_news){at, 9000, .lifted = true})
#define assert_held_until(expected, ...)                                          \
    do {                                                                          \
        const struct hold_news news[] = {__VA_ARGS__};                            \
        assert_int_equal(after_hearing(news, COUNT_OF(news)).until_ms, expected); \
    } while (0)

TEST(of_a_hold_and_its_lifting_the_later_stands_in_whatever_order_they_are_heard)
{
    assert_held_until(9000, SET(100, 9000), SET(200, 8000));
    assert_held_until(9000, LIFT(100), SET(200, 9000));
    assert_held_until(9000, SET(200, 9000), LIFT(100));
    assert_held_until(0, LIFT(300), SET(200, 9000));
    assert_held_until(0, LIFT(300), LIFT(100), SET(200, 9000));
    assert_held_until(0, LIFT(100), LIFT(300), SET(200, 9000));
    /* From before this machine started. */
    assert_held_until(0, SET(-200, 9000), LIFT(-100));
    assert_held_until(0, {100, 9000, .cause = CLASS_COUNT});
}

RUN_TESTS(
    cmocka_unit_test(each_jitter_fills_its_range_and_stays_within_it),
    cmocka_unit_test(a_longer_hold_replaces_a_shorter_one_only),
    cmocka_unit_test(a_long_hold_is_doubted_once_each_cooldown),
    cmocka_unit_test(retries_keep_to_their_share_but_ten_a_second_are_free),
    cmocka_unit_test(percentiles_are_within_five_percent_and_forget_the_past),
    cmocka_unit_test(each_finding_starts_at_its_threshold),
    cmocka_unit_test(following_the_advice_ends_it),
    cmocka_unit_test(of_a_hold_and_its_lifting_the_later_stands_in_whatever_order_they_are_heard))
