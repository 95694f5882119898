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

RUN_TESTS(
    cmocka_unit_test(a_burst_within_a_second_does_not_open_it),
    cmocka_unit_test(an_attempt_under_way_parts_a_run_until_it_fails_too),
    cmocka_unit_test(trials_go_one_at_a_time_and_close_it),
    cmocka_unit_test(a_failed_trial_reopens_it_for_a_whole_cooldown),
    cmocka_unit_test(a_trial_that_is_cancelled_or_hangs_frees_the_slot),
    cmocka_unit_test(open_by_rate_alone_it_serves_as_a_last_resort_until_a_run_shuts_it),
    cmocka_unit_test(old_failures_leave_the_window),
    cmocka_unit_test(fast_failures_among_slow_successes_leave_it_closed_and_an_outage_opens_it))
