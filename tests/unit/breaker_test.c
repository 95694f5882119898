#include "base/random.h"
#include "policy/breaker.h"
#include "support/unit.h"
#include "support/virtual_clock.h"

static const struct breaker_policy policy = {
    .failures = 5, .failure_rate = 0.5, .window_ms = 60000, .cooldown_ms = 30000, .successes = 2};

static void attempt(struct breaker *breaker, enum health_effect result, int64_t now_ms)
{
    struct breaker_ticket ticket;
    breaker_enter(breaker, &policy, &ticket, now_ms);
    breaker_settle(breaker, &policy, &ticket, result, now_ms);
}

static void attempts(struct breaker *breaker, int count, enum health_effect result, int64_t now_ms)
{
    for (int i = 0; i < count; i++)
        attempt(breaker, result, now_ms);
}

/* Opens it at 2 s by a run of failures, so that its trial is due at 32 s. */
static void trip(struct breaker *breaker)
{
    attempts(breaker, 100, HEALTH_SUCCESS, 0);
    attempts(breaker, 4, HEALTH_FAILURE, 1000);
    assert_int_equal(breaker->state, BREAKER_CLOSED);
    attempt(breaker, HEALTH_FAILURE, 2000);
    assert_int_equal(breaker->state, BREAKER_OPEN);
}

TEST(a_burst_within_a_second_does_not_open_it)
{
    struct breaker breaker = {0};
    attempts(&breaker, 100, HEALTH_SUCCESS, 0);
    attempts(&breaker, 30, HEALTH_FAILURE, 1000);
    attempt(&breaker, HEALTH_FAILURE, 1999);
    assert_int_equal(breaker.state, BREAKER_CLOSED);
}

TEST(an_attempt_under_way_parts_a_run_until_it_fails_too)
{
    struct breaker breaker = {0};
    struct breaker_ticket slow;
    attempts(&breaker, 100, HEALTH_SUCCESS, 0);
    attempts(&breaker, 3, HEALTH_FAILURE, 1000);
    breaker_enter(&breaker, &policy, &slow, 1500);
    attempts(&breaker, 3, HEALTH_FAILURE, 3000);
    assert_int_equal(breaker.state, BREAKER_CLOSED);
    breaker_settle(&breaker, &policy, &slow, HEALTH_FAILURE, 4000);
    assert_int_equal(breaker.state, BREAKER_OPEN);
}

TEST(trials_go_one_at_a_time_and_close_it)
{
    struct breaker breaker = {0};
    struct breaker_ticket first;
    trip(&breaker);
    assert_int_equal(breaker_admission(&breaker, &policy, 31999), ADMIT_NONE);
    breaker_enter(&breaker, &policy, &first, 32000);
    assert_int_equal(breaker_admission(&breaker, &policy, 32001), ADMIT_NONE);
    breaker_note_content(&breaker, &policy, &first, 33000);
    assert_int_equal(breaker.state, BREAKER_HALF_OPEN);
    attempt(&breaker, HEALTH_SUCCESS, 33000);
    assert_int_equal(breaker.state, BREAKER_CLOSED);
    breaker_settle(&breaker, &policy, &first, HEALTH_FAILURE, 34000);
    assert_int_equal(breaker.state, BREAKER_CLOSED);
    assert_int_equal(breaker_open_ms(&breaker, 99000), 31000);
}

TEST(a_failed_trial_reopens_it_for_a_whole_cooldown)
{
    struct breaker breaker = {0};
    trip(&breaker);
    attempt(&breaker, HEALTH_SUCCESS, 32000);
    attempt(&breaker, HEALTH_FAILURE, 33000);
    assert_int_equal(breaker_admission(&breaker, &policy, 62999), ADMIT_NONE);
    attempt(&breaker, HEALTH_SUCCESS, 63000);
    assert_int_equal(breaker.state, BREAKER_HALF_OPEN);
}

TEST(a_trial_that_is_cancelled_or_hangs_frees_the_slot)
{
    struct breaker breaker = {0};
    struct breaker_ticket hanging;
    trip(&breaker);
    attempt(&breaker, HEALTH_NONE, 32000);
    breaker_enter(&breaker, &policy, &hanging, 32000);
    assert_int_equal(breaker_admission(&breaker, &policy, 61999), ADMIT_NONE);
    assert_int_equal(breaker_admission(&breaker, &policy, 62000), ADMIT_TRIAL);
}

TEST(open_by_rate_alone_it_serves_as_a_last_resort_until_a_run_shuts_it)
{
    struct breaker breaker = {0};
    for (int i = 0; i < 10; i++)
        attempt(&breaker, i % 2 ? HEALTH_FAILURE : HEALTH_SUCCESS, 1000);
    assert_int_equal(breaker.state, BREAKER_OPEN);
    assert_int_equal(breaker_admission(&breaker, &policy, 1000), ADMIT_LAST_RESORT);
    attempts(&breaker, 4, HEALTH_FAILURE, 3000);
    assert_int_equal(breaker_admission(&breaker, &policy, 3000), ADMIT_NONE);
}

TEST(old_failures_leave_the_window)
{
    struct breaker breaker = {0};
    attempts(&breaker, 4, HEALTH_FAILURE, 0);
    attempt(&breaker, HEALTH_SUCCESS, 61000);
    attempts(&breaker, 4, HEALTH_FAILURE, 61000);
    assert_int_equal(breaker.state, BREAKER_CLOSED);
}

struct traffic {
    struct virtual_clock clock;
    struct breaker breaker;
    struct random random;
};

struct simulated_call {
    struct timer end;
    struct traffic *traffic;
    struct breaker_ticket ticket;
    bool fails;
};

static void end_call(struct timer *timer)
{
    struct simulated_call *call = CONTAINER_OF(timer, struct simulated_call, end);
    breaker_settle(&call->traffic->breaker, &policy, &call->ticket,
                   call->fails ? HEALTH_FAILURE : HEALTH_SUCCESS, call->traffic->clock.now_ms);
    free(call);
}

/* Successes take 2 to 20 s and failures 20 ms. Returns how many calls began before it opened. */
static int send_calls(struct traffic *traffic, int count, int64_t gap_ms, int failing_percent)
{
    int sent = 0;
    for (; sent < count && traffic->breaker.state == BREAKER_CLOSED; sent++) {
        struct simulated_call *call = alloc_zeroed(1, sizeof *call);
        *call = (struct simulated_call){.end.fire = end_call, .traffic = traffic};
        call->fails = random_between(&traffic->random, 1, 100) <= failing_percent;
        int64_t length_ms = call->fails ? 20 : random_between(&traffic->random, 2000, 20000);
        breaker_enter(&traffic->breaker, &policy, &call->ticket, traffic->clock.now_ms);
        timer_set(&traffic->clock.clock, &call->end, traffic->clock.now_ms + length_ms);
        virtual_clock_advance(&traffic->clock, gap_ms);
    }
    return sent;
}

TEST(fast_failures_among_slow_successes_leave_it_closed_and_an_outage_opens_it)
{
    static const int64_t gaps_ms[] = {5, 50, 500};
    for (size_t i = 0; i < COUNT_OF(gaps_ms); i++) {
        struct traffic traffic = {.clock = virtual_clock(), .random = {6}};
        assert_int_equal(send_calls(&traffic, 5000, gaps_ms[i], 10), 5000);
        int64_t outage_ms = gaps_ms[i] * send_calls(&traffic, 5000, gaps_ms[i], 100);
        assert_true(outage_ms <= later(1100, 5 * gaps_ms[i]));
        virtual_clock_advance(&traffic.clock, 20000);
        assert_int_equal(traffic.breaker.state, BREAKER_OPEN);
        clock_free(&traffic.clock.clock);
    }
}

TEST(a_trial_that_outlasts_its_turn_does_not_free_the_next_ones_slot)
{
    struct breaker breaker = {0};
    struct breaker_ticket slow;
    struct breaker_ticket next;
    trip(&breaker);
    breaker_enter(&breaker, &policy, &slow, 32000);
    breaker_enter(&breaker, &policy, &next, 62000);
    breaker_settle(&breaker, &policy, &slow, HEALTH_SUCCESS, 63000);
    assert_int_equal(breaker_admission(&breaker, &policy, 63000), ADMIT_NONE);
    breaker_settle(&breaker, &policy, &next, HEALTH_SUCCESS, 64000);
    assert_int_equal(breaker.state, BREAKER_CLOSED);
}

TEST(content_counts_once_and_only_for_a_trial_of_the_present_state)
{
    struct breaker breaker = {0};
    struct breaker_ticket late;
    struct breaker_ticket stream;
    trip(&breaker);
    breaker_enter(&breaker, &policy, &late, 32000);
    attempt(&breaker, HEALTH_FAILURE, 62000);
    breaker_enter(&breaker, &policy, &stream, 92000);
    breaker_note_content(&breaker, &policy, &late, 92001);
    breaker_note_content(&breaker, &policy, &stream, 92002);
    breaker_note_content(&breaker, &policy, &stream, 92003);
    breaker_settle(&breaker, &policy, &stream, HEALTH_SUCCESS, 92004);
    assert_true(breaker.state == BREAKER_HALF_OPEN && breaker.successes == 1);
}

static void hear_failures(struct breaker *breaker, enum news_kind kind, int64_t at_ms,
                          int64_t now_ms)
{
    struct news news = {.kind = kind, .attempts = {at_ms, .started = 9, .failed = 9}};
    breaker_hear(breaker, &policy, &news, now_ms);
    breaker_judge(breaker, &policy, now_ms);
}

TEST(failures_heard_of_count_only_within_the_window)
{
    struct breaker breaker = {0};
    hear_failures(&breaker, NEWS_ATTEMPTS, -5000, 1000); /* before this machine had started */
    hear_failures(&breaker, NEWS_HOLD, 1000, 1000);
    attempt(&breaker, HEALTH_SUCCESS, 61000);
    hear_failures(&breaker, NEWS_ATTEMPTS, 1000, 61000);
    struct breaker_bucket window = breaker_window(&breaker, &policy, 61000);
    assert_true(breaker.state == BREAKER_CLOSED && window.failed == 0 && window.succeeded == 1);
    hear_failures(&breaker, NEWS_ATTEMPTS, 60000, 61000);
    assert_int_equal(breaker.state, BREAKER_OPEN);
}

TEST(a_trial_from_before_it_opened_is_no_news)
{
    struct breaker breaker = {0};
    trip(&breaker);
    struct news news = {.kind = NEWS_TRIAL, .trial = {.at_ms = 1999, .next_at_ms = 1999}};
    breaker_hear(&breaker, &policy, &news, 3000);
    assert_int_equal(breaker.state, BREAKER_OPEN);
    assert_int_equal(breaker_admission(&breaker, &policy, 3000), ADMIT_NONE);
}

TEST(an_old_opening_stands_where_attempts_have_only_failed_since)
{
    struct breaker breaker = {0};
    attempt(&breaker, HEALTH_FAILURE, 40000);
    struct news news = {.kind = NEWS_BREAKER,
                        .breaker = {.at_ms = 1000, .trial_at_ms = 31000, .open = true}};
    breaker_hear(&breaker, &policy, &news, 41000);
    assert_int_equal(breaker_admission(&breaker, &policy, 41000), ADMIT_TRIAL);
}

TEST(only_a_breaker_that_has_turned_has_anything_to_retell)
{
    struct breaker breaker = {0};
    struct bulletin bulletin = {.now_ms = 5000};
    breaker_retell(&breaker);
    breaker_tell(&breaker, &policy, &(struct news){0}, &bulletin);
    assert_int_equal(bulletin.text.len, 0);
    breaker_reset(&breaker, "an operator put it back", 4000);
    breaker_tell(&breaker, &policy, &(struct news){0}, &bulletin);
    size_t once = bulletin.text.len;
    breaker_retell(&breaker);
    breaker_tell(&breaker, &policy, &(struct news){0}, &bulletin);
    assert_true(once > 0 && bulletin.text.len == 2 * once);
    buffer_free(&bulletin.text);
}

RUN_TESTS(
    cmocka_unit_test(a_burst_within_a_second_does_not_open_it),
    cmocka_unit_test(an_attempt_under_way_parts_a_run_until_it_fails_too),
    cmocka_unit_test(trials_go_one_at_a_time_and_close_it),
    cmocka_unit_test(a_failed_trial_reopens_it_for_a_whole_cooldown),
    cmocka_unit_test(a_trial_that_is_cancelled_or_hangs_frees_the_slot),
    cmocka_unit_test(open_by_rate_alone_it_serves_as_a_last_resort_until_a_run_shuts_it),
    cmocka_unit_test(old_failures_leave_the_window),
    cmocka_unit_test(fast_failures_among_slow_successes_leave_it_closed_and_an_outage_opens_it),
    cmocka_unit_test(a_trial_that_outlasts_its_turn_does_not_free_the_next_ones_slot),
    cmocka_unit_test(content_counts_once_and_only_for_a_trial_of_the_present_state),
    cmocka_unit_test(failures_heard_of_count_only_within_the_window),
    cmocka_unit_test(a_trial_from_before_it_opened_is_no_news),
    cmocka_unit_test(an_old_opening_stands_where_attempts_have_only_failed_since),
    cmocka_unit_test(only_a_breaker_that_has_turned_has_anything_to_retell))
