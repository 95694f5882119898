#include "base/duration.h"
#include "base/headers.h"
#include "base/held.h"
#include "base/random.h"
#include "base/url.h"
#include "support/unit.h"
#include "support/virtual_clock.h"

TEST(durations_are_read_as_people_write_them)
{
    static const struct {
        const char *text;
        int64_t ms;
    } good[] = {
        {"250ms", 250},
        {"1.5s", 1500},
        {"30 s", 30000},
        {" 2M\r\n", 120000},
        {"1.1", 1100},
        {"2m59.56s", 179560},
        {"1d", 86400000},
        {"45 seconds", 45000},
        {"0.0001s", 1},
        {"0", 0},
        {"99999999999999999999h", DURATION_MAX_MS},
    };
    static const char *const bad[] = {"", "s", "-1s", "1x", "1s and", "1..5s", "1m30", "1e3"};
    int64_t ms = 0;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        if (!duration_parse(bytes_of(good[i].text), &ms) || ms != good[i].ms)
            fail_msg("%s gave %lld", good[i].text, (long long)ms);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (duration_parse(bytes_of(bad[i]), &ms))
            fail_msg("accepted %s", bad[i]);
}

TEST(a_duration_that_was_written_reads_back)
{
    struct random random = {3};
    for (int round = 0; round < 10000; round++) {
        int64_t ms = random_between(&random, 0, INT64_C(1) << random_between(&random, 1, 30));
        int64_t read_ms = -1;
        assert_true(duration_parse(bytes_of(duration_text(ms).text), &read_ms));
        assert_int_equal(read_ms, ms);
    }
}

TEST(globs_match_without_backtracking_blowing_up)
{
    assert_true(bytes_match_glob(BYTES("gpt-5-mini"), "gpt-?*i"));
    assert_true(bytes_match_glob(NO_BYTES, "*"));
    assert_false(bytes_match_glob(BYTES("gpt-5-mini"), "gpt-5"));
    char many[4000];
    memset(many, 'a', sizeof many);
    assert_false(bytes_match_glob((struct bytes){many, sizeof many}, "*a*a*a*a*a*a*a*a*b"));
}

TEST(stored_text_is_cut_between_characters)
{
    char text[4];
    bytes_store(text, sizeof text, BYTES("ab\xC3\xA9"));
    assert_string_equal(text, "ab");
    int64_t number = 0;
    assert_true(bytes_to_int(BYTES("9223372036854775807"), &number));
    assert_false(bytes_to_int(BYTES("9223372036854775808"), &number));
}

TEST(text_in_a_url_stays_text)
{
    struct buffer encoded = {0};
    struct buffer decoded = {0};
    url_encode(&encoded, BYTES("a/b?c#d &:\xC3\xA9"), ":");
    assert_string_equal(buffer_text(&encoded), "a%2Fb%3Fc%23d%20%26:%C3%A9");
    buffer_append_text(&encoded, "%zz%4");
    url_decode(&decoded, buffer_bytes(&encoded));
    assert_string_equal(buffer_text(&decoded), "a/b?c#d &:\xC3\xA9%zz%4");
    struct bytes value;
    assert_true(url_query_find(BYTES("monkey=1&%6Bey=a%20b"), BYTES("key"), &value));
    assert_bytes(value, "a%20b");
    buffer_free(&encoded);
    buffer_free(&decoded);
}

TEST(connection_names_further_hop_by_hop_headers)
{
    struct headers headers = {0};
    headers_add(&headers, BYTES("Connection"), BYTES("close ,X-Own"));
    struct headers copy = headers_copy(&headers);
    headers_free(&headers);
    assert_true(header_is_hop_by_hop(&copy, BYTES("x-own")));
    assert_true(header_is_hop_by_hop(&copy, BYTES("Transfer-Encoding")));
    assert_false(header_is_hop_by_hop(&copy, BYTES("x-own-too")));
    assert_false(header_value_is_valid(BYTES("a\r\nb: c")));
    assert_false(header_name_is_valid(BYTES("a b")));
    headers_free(&copy);
}

TEST(large_holders_leave_room_for_small_ones)
{
    struct memory_budget budget = {.limit = (size_t)8 << 20};
    struct held large = {.budget = &budget};
    struct held small = {.budget = &budget};
    static const char piece[4096];
    while (held_append(&large, (struct bytes){piece, sizeof piece}))
        assert_true(budget.used <= budget.limit / 8 * 7);
    assert_int_equal(large.len, budget.limit / 8 * 7);
    assert_non_null(held_reserve(&small, MEMORY_SMALL / 2));
    struct held moved = held_move(&large);
    held_free(&large);
    held_free(&moved);
    held_free(&small);
    assert_int_equal(budget.used, 0);
}

struct alarm_clock {
    struct timer timer;
    struct virtual_clock *clock;
    int64_t expected_ms;
    int64_t rang_ms;
};

static void ring(struct timer *timer)
{
    struct alarm_clock *alarm = CONTAINER_OF(timer, struct alarm_clock, timer);
    assert_int_equal(alarm->rang_ms, 0);
    alarm->rang_ms = alarm->clock->now_ms;
}

TEST(timers_fire_once_at_their_last_setting)
{
    struct virtual_clock clock = virtual_clock();
    struct random random = {4};
    struct alarm_clock alarms[200];
    for (size_t i = 0; i < COUNT_OF(alarms); i++)
        alarms[i] = (struct alarm_clock){.timer.fire = ring, .clock = &clock};
    for (int round = 0; round < 2000; round++) {
        struct alarm_clock *alarm = &alarms[random_next(&random) % COUNT_OF(alarms)];
        alarm->expected_ms = round % 3 ? clock.now_ms + random_between(&random, 0, 500) : 0;
        if (alarm->expected_ms)
            timer_set(&clock.clock, &alarm->timer, alarm->expected_ms);
        else
            timer_stop(&clock.clock, &alarm->timer);
    }
    virtual_clock_advance(&clock, 500);
    for (size_t i = 0; i < COUNT_OF(alarms); i++)
        assert_int_equal(alarms[i].rang_ms, alarms[i].expected_ms);
    assert_true(clock_next_due_ms(&clock.clock) == NEVER_MS);
    clock_free(&clock.clock);
}

RUN_TESTS(cmocka_unit_test(durations_are_read_as_people_write_them),
          cmocka_unit_test(a_duration_that_was_written_reads_back),
          cmocka_unit_test(globs_match_without_backtracking_blowing_up),
          cmocka_unit_test(stored_text_is_cut_between_characters),
          cmocka_unit_test(text_in_a_url_stays_text),
          cmocka_unit_test(connection_names_further_hop_by_hop_headers),
          cmocka_unit_test(large_holders_leave_room_for_small_ones),
          cmocka_unit_test(timers_fire_once_at_their_last_setting))
