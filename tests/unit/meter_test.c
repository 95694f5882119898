/* Rate limits: what their headers say, and what a meter makes of that. */
#include "base/duration.h"
#include "policy/hint.h"
#include "policy/readings.h"
#include "policy/throttle.h"
#include "support/unit.h"

#include <inttypes.h>

#define WALL_MS INT64_C(1700000000000) /* Tue, 14 Nov 2023 22:13:20 GMT */
#define SAYS(limit, remaining) "x-ratelimit-limit: " limit "\nx-ratelimit-remaining: " remaining
#define RESET "\nx-ratelimit-reset: "
#define POLICY "RateLimit: \"m\";r=7;t=5\nRateLimit-Policy: \"m\";q=100"

enum { START_MS = 100000 };

/* lines is "name: value" lines. */
static struct headers headers_of(const char *lines)
{
    struct headers headers = {0};
    for (struct bytes rest = bytes_of(lines); rest.len > 0;) {
        struct bytes value = bytes_split(&rest, '\n');
        struct bytes name = bytes_split(&value, ':');
        headers_add(&headers, name, bytes_trim(value));
    }
    return headers;
}

TEST(a_wait_is_never_shorter_than_was_asked_nor_beyond_ten_years)
{
    static const struct {
        int64_t ms;
        const char *headers;
    } cases[] = {
        {9250, "Retry-After: 1700000009.25"},
        {DURATION_MAX_MS, "retry-after-ms: 1e300"},
        {DURATION_MAX_MS, "Retry-After: 9223372036854775807\nDate: Mon, 01 Jan 1900 00:00:00 GMT"},
        /* A Date is rounded down, so one that is close to our clock is taken to agree with it. */
        {40000, "Retry-After: Tue, 14 Nov 2023 22:14:00 GMT\nDate: Tue, 14 Nov 2023 22:13:19 GMT"},
        {10000, "Retry-After: Tue, 14 Nov 2023 22:14:00 GMT\nDate: Tue, 14 Nov 2023 22:13:50 GMT"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct headers headers = headers_of(cases[i].headers);
        int64_t ms = hint_from_retry_after(&headers, WALL_MS);
        if (ms != cases[i].ms)
            fail_msg("%s gave %" PRId64, cases[i].headers, ms);
        headers_free(&headers);
    }
}

/* quoted is the inside of the object of headers in OpenRouter's error. */
static int64_t limit_hint(const char *lines, const char *quoted)
{
    struct headers headers = headers_of(lines);
    struct buffer body = {0};
    buffer_printf(&body, "{\"error\":{\"metadata\":{\"headers\":{%s}}}}", quoted);
    struct error_body error = error_body_read(buffer_bytes(&body));
    int64_t ms = hint_from_limits(&headers, &error, WALL_MS);
    buffer_free(&body);
    headers_free(&headers);
    return ms;
}

TEST(the_hint_is_the_last_reset_of_what_is_spent_or_else_the_first_of_what_may_be)
{
#define UNSAID "x-ratelimit-reset-requests: 3s\nx-ratelimit-reset-tokens: 2s\n"
#define QUOTED "\"X-RateLimit-Remaining\":0,\"X-RateLimit-Reset\":\"1700000008000\""
    assert_int_equal(limit_hint(UNSAID, ""), 2000);
    assert_int_equal(limit_hint(UNSAID "x-ratelimit-remaining-requests: 0", ""), 3000);
    assert_int_equal(limit_hint(UNSAID, QUOTED), 8000);
    assert_int_equal(limit_hint("RateLimit: \"a\";r=0;t=9, \"b\";r=0;t=soon", ""), 9000);
    assert_int_equal(
        limit_hint("x-ratelimit-remaining-tokens-minute: 0\nx-ratelimit-reset-tokens-minute: 4",
                   ""),
        4000);

    struct buffer many = {0};
    for (int i = 0; i < 32; i++)
        buffer_append_text(&many, "\"a\":1,");
    buffer_append_text(&many, QUOTED);
    assert_int_equal(limit_hint("", buffer_text(&many)), NO_HINT);
    buffer_free(&many);
}

static struct reading requests_in(const char *lines)
{
    struct headers headers = headers_of(lines);
    struct reading readings[MEASURE_COUNT] = {0};
    bool any = readings_from_headers(&headers, WALL_MS, readings);
    assert_int_equal(any, readings[MEASURE_REQUESTS].limit > 0);
    headers_free(&headers);
    return readings[MEASURE_REQUESTS];
}

TEST(only_a_sound_count_of_requests_is_a_reading_of_them)
{
    static const struct {
        const char *headers;
        struct reading reading;
    } cases[] = {
        {SAYS("60", "7"), {60, 7, NO_HINT}},
        {SAYS("60", "60") RESET "0", {60, 60, 0}},
        {SAYS("60", "0") RESET "0", {0}},
        {SAYS("60", "61"), {0}},
        {SAYS("60", "-1"), {0}},
        {SAYS("1000000000001", "7"), {0}},
        {SAYS("60", "7") RESET "soon", {0}},
        {POLICY, {100, 7, 5000}},
        {POLICY ";qu=\"requests\"", {100, 7, 5000}},
        {POLICY ";qu=\"content-bytes\"", {0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reading reading = requests_in(cases[i].headers);
        if (memcmp(&reading, &cases[i].reading, sizeof reading) != 0)
            fail_msg("%s gave %" PRId64 " of %" PRId64, cases[i].headers, reading.remaining,
                     reading.limit);
    }

    struct buffer many = {0};
    buffer_append_text(&many, SAYS("60", "7"));
    for (int i = 0; i < 100; i++)
        buffer_append_text(&many, "\nx-ratelimit-other: 1");
    assert_int_equal(requests_in(buffer_text(&many)).remaining, 7);
    buffer_free(&many);
}

/* Of an attempt that was alone, and answered at once. */
static void learn(struct meter *meter, struct reading reading, bool refused, int64_t now_ms)
{
    meter_advance(meter, now_ms);
    meter_learn(meter, &reading, &(struct witness){now_ms, .refused = refused}, now_ms);
}

static int64_t wait_ms(struct meter *meter, int64_t now_ms)
{
    meter_advance(meter, now_ms);
    return meter_ready_ms(meter, 0, 1, now_ms) - now_ms;
}

TEST(a_limit_with_no_reset_is_for_a_minute_and_is_believed_once_it_counts)
{
    struct meter meter = {0};
    learn(&meter, (struct reading){60, 1, NO_HINT}, false, START_MS);
    assert_false(meter.believed);
    assert_int_equal(meter_ready_ms(&meter, 0, 5, START_MS), START_MS);
    learn(&meter, (struct reading){60, 0, NO_HINT}, false, START_MS);
    assert_in_range(wait_ms(&meter, START_MS), 1000, 1001);
    assert_in_range(wait_ms(&meter, START_MS + 400), 600, 601);
}

TEST(a_daily_limit_is_left_to_the_provider)
{
    for (int64_t reset_ms = 65000; reset_ms <= 65001; reset_ms++) {
        struct meter meter = {0};
        learn(&meter, (struct reading){100, 0, reset_ms}, true, START_MS);
        assert_int_equal(wait_ms(&meter, START_MS), reset_ms == 65000 ? reset_ms : 0);
    }
}

TEST(a_window_is_renewed_once_and_then_waits_a_minute_for_a_reading)
{
    struct meter meter = {0};
    learn(&meter, (struct reading){100, 0, 5000}, false, START_MS);
    assert_int_equal(wait_ms(&meter, START_MS), 5000);
    assert_int_equal(wait_ms(&meter, START_MS + 5000), 0);
    meter.level = 0;
    assert_in_range(wait_ms(&meter, START_MS + 64999), 1, 100);
    assert_int_equal(wait_ms(&meter, START_MS + 65000), 0);
}

/* Its reset has moved with a request. */
static struct meter refilling(void)
{
    struct meter meter = {0};
    learn(&meter, (struct reading){100, 60, 24000}, false, START_MS);
    learn(&meter, (struct reading){100, 50, 30000}, false, START_MS);
    assert_true(meter.refill_per_ms > 0);
    return meter;
}

TEST(a_refill_is_doubted_when_a_spent_limit_stays_spent_and_refuses)
{
    static const struct {
        int64_t before, gap_ms, after;
        bool refused, doubted;
    } cases[] = {
        {0, 5000, 0, true, true},  {0, 5000, 0, false, false}, {0, 5000, 1, true, false},
        {1, 5000, 0, true, false}, {0, 60000, 0, true, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct meter meter = refilling();
        int64_t now_ms = START_MS + cases[i].gap_ms;
        learn(&meter, (struct reading){100, cases[i].before, 60000}, false, START_MS);
        learn(&meter, (struct reading){100, cases[i].after, 55000}, cases[i].refused, now_ms);
        assert_in_range(wait_ms(&meter, now_ms), cases[i].doubted ? 55000 : 0,
                        cases[i].doubted ? 55000 : 1000);
    }
}

TEST(a_reading_too_coarse_to_give_a_rate_leaves_the_rate_alone)
{
    struct meter meter = refilling();
    double rate = meter.refill_per_ms;
    learn(&meter, (struct reading){100, 99, 1000}, false, START_MS + 40000);
    learn(&meter, (struct reading){100, 100, 2000}, false, START_MS + 50000);
    assert_true(meter.refill_per_ms == rate);
}

TEST(a_refusal_that_outlasts_its_window_counts_only_for_a_limit_of_each_second)
{
    for (int64_t reset_ms = 1000; reset_ms <= 2000; reset_ms += 1000) {
        struct meter meter = {0};
        struct witness slow = {START_MS - 5000, .sent_since = 3, .refused = true};
        meter_learn(&meter, &(struct reading){100, 0, reset_ms}, &slow, START_MS);
        assert_int_equal(wait_ms(&meter, START_MS) > 0, reset_ms == 1000);
    }
}

TEST(what_a_long_call_used_beyond_its_estimate_counts_from_its_end)
{
    struct minute minute = {0};
    minute_spend(&minute, 100, START_MS);
    minute_correct(&minute, -30, START_MS, START_MS + MINUTE_MS);
    minute_correct(&minute, 40, START_MS, START_MS + MINUTE_MS);
    assert_int_equal(minute_used(&minute, START_MS + 2 * MINUTE_MS - 1), 40);
}

TEST(a_ticket_that_reached_no_upstream_gives_back_its_share_once)
{
    struct minute configured[2] = {0};
    struct throttle throttle = {.configured = configured};
    const struct throttle_policy policy = {.rpm = 1};
    struct ticket tickets[3] = {0};
    assert_true(throttle_send(&throttle, &policy, &tickets[0], START_MS));
    assert_false(throttle_send(&throttle, &policy, &tickets[1], START_MS));
    throttle_settle(&throttle, &tickets[0], NULL, START_MS);
    assert_true(throttle_send(&throttle, &policy, &tickets[1], START_MS));
    throttle_settle(&throttle, &tickets[0], NULL, START_MS);
    assert_false(throttle_send(&throttle, &policy, &tickets[2], START_MS));
}

RUN_TESTS(
    cmocka_unit_test(a_wait_is_never_shorter_than_was_asked_nor_beyond_ten_years),
    cmocka_unit_test(the_hint_is_the_last_reset_of_what_is_spent_or_else_the_first_of_what_may_be),
    cmocka_unit_test(only_a_sound_count_of_requests_is_a_reading_of_them),
    cmocka_unit_test(a_limit_with_no_reset_is_for_a_minute_and_is_believed_once_it_counts),
    cmocka_unit_test(a_daily_limit_is_left_to_the_provider),
    cmocka_unit_test(a_window_is_renewed_once_and_then_waits_a_minute_for_a_reading),
    cmocka_unit_test(a_refill_is_doubted_when_a_spent_limit_stays_spent_and_refuses),
    cmocka_unit_test(a_reading_too_coarse_to_give_a_rate_leaves_the_rate_alone),
    cmocka_unit_test(a_refusal_that_outlasts_its_window_counts_only_for_a_limit_of_each_second),
    cmocka_unit_test(what_a_long_call_used_beyond_its_estimate_counts_from_its_end),
    cmocka_unit_test(a_ticket_that_reached_no_upstream_gives_back_its_share_once))
