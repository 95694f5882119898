/* Which target is next, and when: the rules of docs/resilience.md and docs/overload.md, one by one.
 */
#include "policy/obstacle.h"
#include "support/scene.h"
#include "support/unit.h"

#include <inttypes.h>
#include <stdio.h>

#define NO_TARGET "no target was available"
#define NONE_LEFT "no target was left to try"
#define REFUSED "the upstream refused the request itself"
#define NOT_AGAIN "the request may have had an effect, so it was not sent again"
#define LAST_RESORT "{upstream: c, last_resort: true}"

#define ATTEMPT(...) scene_add((struct step){.target = __VA_ARGS__})
#define assert_plan(expected) assert_string_equal(plan_words(), expected)

static struct plan next(void)
{
    struct situation situation = scene_situation();
    return plan_next(&situation, &(struct random){1});
}

/* "send a", "backoff a until 1000", or why it gives up. */
static const char *plan_words(void)
{
    static char words[NAME_SIZE + 64];
    struct plan plan = next();
    const char *name = scene.route->targets[plan.target].upstream->name;
    if (plan.action == PLAN_GIVE_UP)
        return plan.conclusion;
    if (plan.action == PLAN_SEND)
        snprintf(words, sizeof words, "send %s", name);
    else
        snprintf(words, sizeof words, "%s %s until %" PRId64, step_reason_name(plan.reason), name,
                 plan.until_ms);
    return words;
}

/* What `breakwater why` says of a target that is passed over. */
static const char *skip_words(size_t target)
{
    static struct step skip;
    struct situation situation = scene_situation();
    skip = (struct step){.target = target, .reason = next().obstacles[target]};
    describe_obstacle(&situation, "it lacks a feature", &skip);
    return skip.detail;
}

static bool is_final(size_t target, enum attempt_class class)
{
    struct situation situation = scene_situation();
    return plan_failure_is_final(&situation,
                                 &(struct step){.target = target, .verdict.class = class});
}

TEST(a_target_that_is_not_ready_is_passed_over_and_the_reason_is_given)
{
    static const struct {
        struct target_view view;
        const char *words, *alone;
    } cases[] = {
        {{.unable = true}, "it lacks a feature", NO_TARGET},
        {{.disabled = true, .admission = ADMIT_NONE}, "an operator has disabled it", NO_TARGET},
        {{.admission = ADMIT_NONE}, "its breaker is open", NO_TARGET},
        {{.admission = ADMIT_LAST_RESORT}, "its breaker is open", "send a"},
        {{.benched = true}, "its key was lately refused or out of quota", "send a"},
        {{.hold_until_ms = 1500}, "it asked for a pause, of which 2s is left", "hold a until 1501"},
        {{.hold_until_ms = 60001}, "it asked for a pause, of which 1m1s is left", NO_TARGET},
        {{.paced_until_ms = 60000},
         "its rate limit has no room for another 1m",
         "throttle a until 60000"},
        {{.paced_until_ms = 60001}, "its rate limit has no room for another 1m1s", NO_TARGET},
        {{.full = true}, "its bulkhead of 10 is full", "bulkhead a until 10000"},
        {{.full = true, .turned_away = true},
         "its bulkhead of 10 is full, and so is its queue",
         NO_TARGET},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scene_begin("to: [a, b]");
        scene.views[A] = cases[i].view;
        assert_plan("send b");
        assert_string_equal(skip_words(A), cases[i].words);
        scene.views[B].admission = ADMIT_NONE;
        assert_plan(cases[i].alone);
    }
}

TEST(a_call_stays_for_a_short_wait_only)
{
    scene_begin("to: [a, b]");
    scene_fail(A, CLASS_UNAVAILABLE);
    assert_plan("backoff a until 1000");
    scene.now_ms = 1000;
    assert_plan("send a");
    struct step *second = scene_fail(A, CLASS_UNAVAILABLE);
    assert_plan("backoff a until 3000");
    second->ended_ms++;
    assert_plan("send b");
}

TEST(each_class_gets_its_number_of_attempts)
{
    static const struct {
        struct verdict verdict;
        int attempts;
        int64_t took_ms;
        const char *conclusion;
    } cases[] = {
        {{.class = CLASS_RESET}, 3, 3000, NONE_LEFT},
        {{.class = CLASS_TIMEOUT}, 3, 3000, NONE_LEFT},
        {{.class = CLASS_SERVER}, 2, 1000, NONE_LEFT},
        {{.class = CLASS_DNS}, 2, 5000, NONE_LEFT},
        {{.class = CLASS_TLS}, 1, 0, NONE_LEFT},
        {{.class = CLASS_RATE_LIMIT, .hint_ms = 60000}, 3, 120002, NONE_LEFT},
        {{.class = CLASS_RATE_LIMIT, .hint_ms = 60001}, 1, 0, NONE_LEFT},
        {{.class = CLASS_RESET, .fault = FAULT_STALE_CONNECTION}, 4, 3000, NONE_LEFT},
        {{.class = CLASS_BAD_REQUEST, .foreign_reasoning = true}, 2, 0, REFUSED},
        {{.class = CLASS_UNAVAILABLE, .advice = ADVICE_NO_RETRY}, 1, 0, NONE_LEFT},
        {{.class = CLASS_BAD_REQUEST, .advice = ADVICE_RETRY}, 3, 3000, REFUSED},
        {{.class = CLASS_BAD_REQUEST, .status = 409, .advice = ADVICE_NO_RETRY},
         3,
         3000,
         NONE_LEFT},
        {{.class = CLASS_UNAVAILABLE, .status = 502}, 1, 0, NONE_LEFT},
        {{.class = CLASS_SERVER, .status = 500, .advice = ADVICE_RETRY},
         1,
         0,
         "retry.statuses says to stop on this status"},
        {{.class = CLASS_OVERLOADED}, 1, 0, "Breakwater itself had no room for the call"},
        {{.class = CLASS_IN_PROGRESS},
         3,
         3000,
         "the upstream was still at work on an earlier attempt"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scene_begin("to: [a], retry: {statuses: {409: retry, 502: failover, 500: stop}}");
        for (struct plan plan; (plan = next()).action != PLAN_GIVE_UP;) {
            if (plan.action == PLAN_WAIT)
                scene.now_ms = plan.until_ms;
            else
                ATTEMPT(A, .verdict = cases[i].verdict);
        }
        if (scene.ledger->attempts != cases[i].attempts || scene.now_ms != cases[i].took_ms)
            fail_msg("case %zu: %d in %" PRId64 " ms", i, scene.ledger->attempts, scene.now_ms);
        assert_plan(cases[i].conclusion);
    }
}

TEST(one_more_try_is_counted_by_target_and_class)
{
    scene_begin("to: [a, b]");
    scene_fail(B, CLASS_SERVER);
    ATTEMPT(A, .kind = STEP_WAIT);
    scene_fail(A, CLASS_RESET);
    assert_int_equal(scene_fail(A, CLASS_SERVER)->retry_delay_ms, 2000);
    assert_int_equal(scene_fail(B, CLASS_SERVER)->retry_delay_ms, -1);
}

TEST(a_target_that_timed_out_comes_after_any_wait)
{
    scene_begin("to: [a, b]");
    scene_fail(A, CLASS_TIMEOUT);
    scene.now_ms = 1000;
    scene.views[B].hold_until_ms = 50000;
    assert_plan("hold b until 50001");
    scene.views[B].admission = ADMIT_NONE;
    assert_plan("send a");
}

TEST(a_refusal_ends_the_call_unless_a_fallback_is_only_pickier)
{
    scene_begin("to: [a, b, c]");
    assert_true(is_final(A, CLASS_BAD_REQUEST));
    assert_false(is_final(B, CLASS_BAD_REQUEST));
    assert_true(is_final(B, CLASS_FILTERED));
    assert_false(is_final(A, CLASS_CONTEXT));
    assert_false(is_final(A, CLASS_OVERLOADED));
    assert_false(is_final(A, CLASS_IN_PROGRESS));
    scene_fail(A, CLASS_TLS);
    scene_fail(B, CLASS_BAD_REQUEST);
    assert_plan("send c");
    scene.views[A].unable = true;
    assert_plan(REFUSED);
    scene.views[B].unable = scene.views[C].unable = true;
    struct situation situation = scene_situation();
    assert_int_equal(plan_primary(&situation), 3);

    scene_begin("to: [a, b], recover: {context: off}");
    scene_fail(A, CLASS_CONTEXT);
    assert_plan("recover.context is off");
}

TEST(no_wait_ends_at_the_deadline_or_after_it)
{
    scene_begin("to: [a]");
    scene.views[A].hold_until_ms = 999;
    scene.ledger->deadline_ms = 1000;
    assert_plan("hold a until 999");
    scene.views[A].hold_until_ms = 1000;
    assert_plan(NO_TARGET);
    assert_int_equal(next().obstacles[A], REASON_HOLD);
    scene.views[A].hold_until_ms = 0;
    scene.views[A].paced_until_ms = 1000;
    assert_plan(NO_TARGET);
    scene.views[A].paced_until_ms = 0;
    scene.views[A].full = true;
    assert_plan("bulkhead a until 1000");
    scene_fail(A, CLASS_RESET);
    assert_plan(NONE_LEFT);
    assert_string_equal(skip_words(A), "its next retry would come after the deadline");
}

TEST(the_time_in_queues_adds_up_until_the_next_attempt)
{
    scene_begin("to: [a]");
    scene.views[A].full = true;
    scene.now_ms = 4000;
    ATTEMPT(A, .kind = STEP_WAIT, .reason = REASON_BULKHEAD);
    assert_plan("bulkhead a until 10000");
    scene.now_ms = 10000;
    ATTEMPT(A, .kind = STEP_WAIT, .reason = REASON_BULKHEAD, .started_ms = 4000);
    assert_string_equal(skip_words(A),
                        "its bulkhead of 10 is full, and no slot came free within bulkhead.wait");
    scene_fail(A, CLASS_RESET);
    scene.now_ms = 11000;
    assert_plan("bulkhead a until 21000");
}

TEST(a_free_retry_needs_no_budget_and_stays_unless_it_is_paced)
{
    scene_begin("to: [a, b]");
    scene.views[A].retry_budget_left = scene.views[B].retry_budget_left = false;
    scene.now_ms = 20000;
    ATTEMPT(A, .verdict = {CLASS_RESET, .fault = FAULT_STALE_CONNECTION});
    assert_plan("send a");
    scene.views[A].paced_until_ms = 21000;
    assert_plan("send b");
    scene_fail(A, CLASS_RESET);
    assert_plan("send b");
    assert_string_equal(skip_words(A), "its retry budget is spent");
}

TEST(a_breaker_that_is_not_closed_allows_one_attempt_or_none)
{
    scene_begin("to: [a]");
    scene.views[A].admission = ADMIT_TRIAL;
    ATTEMPT(A, .kind = STEP_PROBE, .verdict.class = CLASS_OK);
    assert_plan("send a");
    ATTEMPT(A, .kind = STEP_PROBE, .verdict.class = CLASS_CONNECT);
    assert_plan(NO_TARGET);

    scene_begin("to: [a]");
    scene.views[A].admission = ADMIT_LAST_RESORT;
    scene_fail(A, CLASS_RESET);
    assert_plan(NONE_LEFT);
}

TEST(a_pools_next_key_costs_no_attempt_no_wait_and_no_budget)
{
    scene_begin("to: [a, b], retry: {attempts: 2, statuses: {402: stop}}");
    struct target_view *view = &scene.views[A];
    view->retry_budget_left = false;
    view->key = 1;
    assert_plan("send a");
    ATTEMPT(A, .key = 1, .verdict.class = CLASS_AUTH);
    assert_plan("send b");
    view->key = 2;
    assert_plan("send a");
    ATTEMPT(A, .key = 2, .verdict.class = CLASS_RATE_LIMIT);
    view->key = 3;
    assert_plan("send a");
    ATTEMPT(A, .key = 3, .verdict.class = CLASS_RATE_LIMIT);
    assert_int_equal(history_of(scene.ledger, A).counted, 1);

    /* Going back to a key that was limited too is an ordinary retry. */
    *view = (struct target_view){.key = 2, .key_rebuff = REBUFF_LIMITED, .retry_budget_left = true};
    assert_plan("backoff a until 1000");
    assert_int_equal(ATTEMPT(A, .key = 2, .verdict.class = CLASS_RATE_LIMIT)->retry_delay_ms, -1);

    ATTEMPT(A, .key = 4, .verdict = {CLASS_QUOTA, .status = 402});
    *view = (struct target_view){.key = 5};
    assert_plan("retry.statuses says to stop on this status");
}

TEST(a_last_resort_takes_no_spill_until_the_call_has_met_a_failure)
{
    scene_begin("to: [a, b, " LAST_RESORT "]");
    scene.views[A].full = scene.views[A].turned_away = true;
    scene.views[B].admission = ADMIT_NONE;
    assert_plan(NO_TARGET);
    scene_fail(B, CLASS_TLS);
    assert_plan("send c");
    scene.views[A].turned_away = false;
    assert_plan("bulkhead a until 10000");
    scene_fail(C, CLASS_RESET);
    assert_plan("backoff c until 1000");
}

TEST(a_mutation_in_doubt_keeps_to_its_upstream)
{
    scene_begin("to: [a, b, " LAST_RESORT "]");
    scene.ledger->repeat = REPEAT_SAME_UPSTREAM;
    scene_fail(A, CLASS_TLS);
    assert_plan("send b");
    assert_false(next().has_alternative);
    ATTEMPT(B, .verdict = {CLASS_RESET, EFFECT_UNKNOWN});
    assert_plan("backoff b until 1000");
    scene.views[B].admission = ADMIT_NONE;
    assert_plan("the request may have had an effect, so it kept to its upstream");
}

TEST(a_new_round_has_new_attempts_but_repeats_no_effect)
{
    static const struct {
        enum repeat repeat;
        enum effect effect;
        const char *plan;
    } cases[] = {
        {REPEAT_SAFE, EFFECT_UNKNOWN, "send a"},
        {REPEAT_NEVER, EFFECT_NONE, "send a"},
        {REPEAT_NEVER, EFFECT_UNKNOWN, NOT_AGAIN},
        {REPEAT_SAME_UPSTREAM, EFFECT_UNKNOWN, NOT_AGAIN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scene_begin("to: [a]");
        scene.ledger->repeat = cases[i].repeat;
        ATTEMPT(A, .verdict = {CLASS_BAD_REQUEST, cases[i].effect, .foreign_reasoning = true});
        scene_fail(A, CLASS_CONTEXT);
        scene.ledger->round_start = scene.ledger->step_count;
        assert_plan(cases[i].plan);
        assert_true(history_of(scene.ledger, A).refused_reasoning);
    }
}

TEST(health_is_blamed_only_for_what_the_upstream_did)
{
    static const struct {
        struct verdict verdict;
        enum health_effect before_content, after;
    } cases[] = {
        {{.class = CLASS_RESET}, HEALTH_FAILURE, HEALTH_FAILURE},
        {{.class = CLASS_RESET, .fault = FAULT_STALE_CONNECTION}, HEALTH_NONE, HEALTH_NONE},
        {{.class = CLASS_RATE_LIMIT}, HEALTH_HOLD, HEALTH_FAILURE},
        {{.class = CLASS_QUOTA}, HEALTH_BENCH, HEALTH_FAILURE},
        {{.class = CLASS_FILTERED}, HEALTH_NONE, HEALTH_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct step step = {.verdict = cases[i].verdict, .first_token_ms = -1};
        assert_int_equal(health_effect_of(&step), cases[i].before_content);
        step.first_token_ms = 0;
        assert_int_equal(health_effect_of(&step), cases[i].after);
    }
    assert_int_equal(verdict_on_abandoning(239999, false, true).class, CLASS_CANCELLED);
    assert_int_equal(verdict_on_abandoning(240000, false, true).class, CLASS_TIMEOUT);
    assert_int_equal(verdict_on_abandoning(1, true, true).class, CLASS_TIMEOUT);
    assert_int_equal(verdict_on_abandoning(1, false, true).effect, EFFECT_UNKNOWN);
    assert_int_equal(verdict_on_abandoning(1, false, false).effect, EFFECT_NONE);
}

TEST(the_deadline_is_held_against_an_attempt_that_had_half_of_the_calls_time)
{
    const struct ledger ledger = {.started_ms = 5000, .deadline_ms = 15000};
    assert_false(had_fair_time(&ledger, 4999));
    assert_true(had_fair_time(&ledger, 5000));
}

RUN_TESTS(cmocka_unit_test(a_target_that_is_not_ready_is_passed_over_and_the_reason_is_given),
          cmocka_unit_test(a_call_stays_for_a_short_wait_only),
          cmocka_unit_test(each_class_gets_its_number_of_attempts),
          cmocka_unit_test(one_more_try_is_counted_by_target_and_class),
          cmocka_unit_test(a_target_that_timed_out_comes_after_any_wait),
          cmocka_unit_test(a_refusal_ends_the_call_unless_a_fallback_is_only_pickier),
          cmocka_unit_test(no_wait_ends_at_the_deadline_or_after_it),
          cmocka_unit_test(the_time_in_queues_adds_up_until_the_next_attempt),
          cmocka_unit_test(a_free_retry_needs_no_budget_and_stays_unless_it_is_paced),
          cmocka_unit_test(a_breaker_that_is_not_closed_allows_one_attempt_or_none),
          cmocka_unit_test(a_pools_next_key_costs_no_attempt_no_wait_and_no_budget),
          cmocka_unit_test(a_last_resort_takes_no_spill_until_the_call_has_met_a_failure),
          cmocka_unit_test(a_mutation_in_doubt_keeps_to_its_upstream),
          cmocka_unit_test(a_new_round_has_new_attempts_but_repeats_no_effect),
          cmocka_unit_test(health_is_blamed_only_for_what_the_upstream_did),
          cmocka_unit_test(the_deadline_is_held_against_an_attempt_that_had_half_of_the_calls_time))
