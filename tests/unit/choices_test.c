/* The choices around the plan: hedges, resumptions, second chances, weights and keys; and the
 * ledger that they read. */
#include "policy/hedge.h"
#include "policy/resumption.h"
#include "policy/second_chance.h"
#include "policy/share.h"
#include "support/scene.h"
#include "support/unit.h"

#define WEIGHTED(name) "{upstream: " name ", weight: 1}"

static struct hedge_plan hedge_of(size_t slow)
{
    struct situation situation = scene_situation();
    return plan_hedge(&situation, slow);
}

#define assert_hedge(slow, expected)                         \
    do {                                                     \
        assert_int_equal(hedge_of(slow).action, HEDGE_SEND); \
        assert_int_equal(hedge_of(slow).target, expected);   \
    } while (0)

TEST(a_hedge_passes_over_whatever_is_not_wholly_ready)
{
    static const struct {
        struct target_view view;
        enum step_reason obstacle;
    } cases[] = {
        {{.disabled = true, .admission = ADMIT_NONE}, REASON_DISABLED},
        {{.admission = ADMIT_TRIAL}, REASON_BREAKER_OPEN},
        {{.benched = true}, REASON_BENCHED},
        {{.hold_until_ms = 1}, REASON_HOLD},
        {{.paced_until_ms = 1}, REASON_THROTTLE},
        {{.full = true}, REASON_BULKHEAD},
        {{.retry_budget_left = false}, REASON_RETRY_BUDGET},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scene_begin("to: [a, b, c]");
        scene.views[B] = cases[i].view;
        assert_hedge(A, C);
        scene.views[C].unable = true;
        struct hedge_plan plan = hedge_of(A);
        assert_int_equal(plan.action, HEDGE_BLOCKED);
        assert_int_equal(plan.target, B);
        assert_int_equal(plan.obstacle, cases[i].obstacle);
    }
}

TEST(a_hedge_goes_to_an_untried_target_and_never_to_a_last_resort)
{
    scene_begin("to: [a, b, c]");
    scene_add((struct step){.kind = STEP_SKIP, .target = B});
    assert_hedge(A, B);
    scene_add((struct step){.kind = STEP_PROBE, .target = B, .verdict.class = CLASS_CONNECT});
    assert_hedge(A, C);

    scene_begin("to: [a, {upstream: b, last_resort: true}]");
    assert_hedge(A, A);

    scene_begin("to: [a, b, c]");
    struct step *ended = scene_fail(B, CLASS_FILTERED);
    assert_int_equal(hedge_of(A).action, HEDGE_NOWHERE);
    *ended = (struct step){.target = B, .verdict.class = CLASS_CANCELLED, .outrun = true};
    assert_hedge(A, C);
}

TEST(a_target_that_has_only_lost_for_a_cooldown_gets_one_call_in_each)
{
    const struct breaker_policy policy = {.failures = 3, .cooldown_ms = 1000};
    struct losses few = {0};
    losses_add(&few, 5000);
    losses_add(&few, 9000);
    assert_false(losses_pass_over(&few, &policy, 9000));

    struct losses losses = {0};
    for (int64_t now_ms = 5000; now_ms < 6000; now_ms += 100)
        losses_add(&losses, now_ms);
    assert_false(losses_pass_over(&losses, &policy, 5999));
    losses_add(&losses, 6000);
    assert_true(losses_pass_over(&losses, &policy, 6999));
    assert_false(losses_pass_over(&losses, &policy, 7000));
    assert_true(losses_pass_over(&losses, &policy, 7001));
}

static struct resumption resume(int resumed, unsigned excluded)
{
    return plan_resumption(scene.ledger, scene.route, resumed, excluded, scene.now_ms);
}

/* The target that is asked for the rest. */
static size_t after_cut(size_t target, enum attempt_class class, unsigned excluded)
{
    scene_fail(target, class);
    assert_null(resume(0, excluded).refusal);
    return resume(0, excluded).target;
}

TEST(a_cut_target_is_forgiven_its_first_failure_unless_it_stalled)
{
    scene_begin("to: [a, b, c]");
    scene_add((struct step){.kind = STEP_PROBE, .target = A, .verdict.class = CLASS_RESET});
    scene_fail(A, CLASS_OK);
    scene_fail(A, CLASS_CANCELLED);
    assert_int_equal(after_cut(A, CLASS_RESET, 0), A);
    assert_int_equal(after_cut(A, CLASS_RESET, 0), B);
    assert_int_equal(after_cut(B, CLASS_SERVER, 0), B);
    assert_int_equal(after_cut(C, CLASS_TIMEOUT, 0), A);
    assert_int_equal(after_cut(C, CLASS_TIMEOUT, 1U << A), B);
    assert_int_equal(after_cut(C, CLASS_TIMEOUT, 1U << A | 1U << B), C);

    scene_begin("to: [a, b], retry: {attempts: 1}");
    assert_int_equal(after_cut(A, CLASS_RESET, 0), B);
}

TEST(a_cut_stream_goes_to_a_weighted_neighbour_before_a_fallback)
{
    const char *route =
        "to: [" WEIGHTED("a") ", " WEIGHTED("b") ", {upstream: c, last_resort: true}]";
    scene_begin(route);
    assert_int_equal(after_cut(B, CLASS_TIMEOUT, 0), A);
    assert_int_equal(after_cut(B, CLASS_TIMEOUT, 1U << A), C);
    scene_fail(A, CLASS_TLS);
    assert_int_equal(after_cut(B, CLASS_TIMEOUT, 0), C);

    scene_begin(route);
    assert_int_equal(after_cut(A, CLASS_TIMEOUT, 0), B);
    assert_int_equal(after_cut(B, CLASS_TIMEOUT, 0), C);

    scene_begin("to: [a, " WEIGHTED("b") ", " WEIGHTED("c") "]");
    assert_int_equal(after_cut(B, CLASS_TIMEOUT, 0), C);
    scene_begin("to: [" WEIGHTED("a") ", " WEIGHTED("b") ", c]");
    assert_int_equal(after_cut(C, CLASS_TIMEOUT, 0), A);
}

TEST(a_stream_is_not_resumed_where_that_is_unsafe_or_useless)
{
    scene_begin("to: [a, b]");
    scene_fail(A, CLASS_RESET);
    assert_null(resume(RESUMES_MAX - 1, 0).refusal);
    assert_string_equal(resume(RESUMES_MAX, 0).refusal, "the stream was cut too often");
    static const enum attempt_class verdicts[] = {CLASS_FILTERED, CLASS_CONTEXT};
    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        scene_fail(A, verdicts[i]);
        assert_string_equal(resume(0, 0).refusal,
                            "another attempt would not cure what ended the stream");
    }
    scene.now_ms = scene.ledger->deadline_ms;
    assert_string_equal(resume(0, 0).refusal, "the deadline passed");
    scene.ledger->repeat = REPEAT_SAME_UPSTREAM;
    assert_string_equal(resume(0, 0).refusal,
                        "the request may have had a side effect, so it is not resumed");
}

TEST(a_route_resumes_if_a_target_that_is_not_buffered_does)
{
    scene_begin("to: [a, {upstream: b, stream: {on_cut: resume}}]");
    assert_true(route_resumes(scene.route) && route_stitches(scene.route));
    scene_begin("to: [a, {upstream: b, stream: {on_cut: resume, buffer: true}}]");
    assert_false(route_resumes(scene.route) || route_stitches(scene.route));
    assert_true(route_stitches(&(struct route){.recover.reflections = 1}));
}

TEST(a_second_target_or_a_second_key_is_another_account)
{
    struct upstream upstream = {.keys.count = 1};
    struct route route = {.targets = &(struct target){.upstream = &upstream}, .target_count = 1};
    assert_false(route_has_several_accounts(&route));
    upstream.keys.count = 2;
    assert_true(route_has_several_accounts(&route));
    scene_begin("to: [a, b]");
    assert_true(route_has_several_accounts(scene.route));
}

TEST(each_target_gets_its_reflections_and_is_then_spent)
{
    const struct route route = {.target_count = 2, .recover.reflections = 1};
    static const struct {
        struct rejection rejection;
        enum second_chance chance;
    } rounds[] = {
        {{A, true, 1}, CHANCE_REFLECT},  {{A, true, 1}, CHANCE_NEXT_TARGET},
        {{B, true, 0}, CHANCE_TOO_LATE}, {{B, true, 1}, CHANCE_REFLECT},
        {{B, true, 1}, CHANCE_NONE},
    };
    struct chances chances = {0};
    for (size_t i = 0; i < COUNT_OF(rounds); i++)
        assert_int_equal(decide_second_chance(&chances, &route, &rounds[i].rejection),
                         rounds[i].chance);
    chances = (struct chances){0};
    assert_int_equal(decide_second_chance(&chances, &route, &(struct rejection){B, false, 1}),
                     CHANCE_NEXT_TARGET);
    assert_int_equal(chances.spent, 1U << B);
}

TEST(weighted_neighbours_are_drawn_by_weight_within_their_place)
{
    scene_begin("to: [{upstream: a, weight: 3}, " WEIGHTED("b") ", c]");
    int a_leads = 0;
    for (uint64_t seed = 0; seed < 4000; seed++) {
        uint8_t order[MAX_TARGETS];
        spread_targets(scene.route, seed, order);
        assert_true(order[0] + order[1] == A + B && order[2] == C);
        a_leads += order[0] == A;
    }
    assert_in_range(a_leads, 2900, 3100);

    uint8_t order[MAX_TARGETS] = {A, B, C};
    spread_prefer(scene.route, scene.route->targets[B].upstream, order);
    spread_prefer(scene.route, scene.route->targets[C].upstream, order);
    assert_memory_equal(order, ((uint8_t[]){B, A, C}), 3);
    spread_lead_with(C, order);
    assert_memory_equal(order, ((uint8_t[]){C, B, A}), 3);

    scene_begin("to: [" WEIGHTED("a") ", " WEIGHTED("b") ", " WEIGHTED("c") "]");
    spread_prefer(scene.route, scene.route->targets[A].upstream, order);
    assert_int_equal(order[0], A);
}

TEST(keys_rank_by_refusal_then_bench_wait_limit_and_headroom)
{
    static const struct key_view best_first[] = {
        {.headroom = 0.5},
        {.headroom = 0.1},
        {REBUFF_LIMITED, .headroom = 1},
        {.wait_ms = 1, .headroom = 1},
        {.benched = true, .headroom = 1},
        {REBUFF_FINAL, .headroom = 1},
    };
    for (size_t i = 0; i < COUNT_OF(best_first); i++)
        for (size_t k = 0; k < COUNT_OF(best_first); k++)
            assert_int_equal(key_is_better(&best_first[i], &best_first[k], false), i < k);
    assert_false(key_is_better(&best_first[0], &best_first[1], true));
    assert_true(key_is_better(&best_first[1], &best_first[2], true));
}

TEST(a_slot_goes_to_the_tenant_with_the_fewest_and_among_equals_in_turn)
{
    struct share first = share_new(0);
    struct share second = share_new(0);
    share_grant(&first, 1);
    share_grant(&second, 2);
    assert_true(share_goes_first(&first, &second));
    second.held--;
    assert_true(share_goes_first(&second, &first));
}

TEST(a_lost_race_is_not_a_calls_first_failure)
{
    struct ledger *ledger = ledger_new();
    assert_false(ledger_needed_another_attempt(ledger));
    ledger_add(ledger, &(struct step){.verdict.class = CLASS_CANCELLED, .outrun = true});
    ledger_add(ledger, &(struct step){.kind = STEP_WAIT});
    assert_int_equal(ledger_add(ledger, &(struct step){.verdict.class = CLASS_OK})->number, 2);
    assert_null(ledger_first_failure(ledger));
    ledger_add(ledger, &(struct step){.verdict.class = CLASS_RESET});
    assert_int_equal(ledger_first_failure(ledger)->number, 3);
    ledger_free(ledger);
}

TEST(a_copy_of_a_ledger_outlives_it_and_lacks_what_upstreams_said)
{
    struct ledger *ledger = ledger_new();
    struct ledger *empty = ledger_copy(ledger);
    ledger->session = ledger_label(BYTES("task"));
    ledger_add(ledger, &(struct step){.received_status = 400, .message = bytes_copy(BYTES("No"))});
    struct ledger *copy = ledger_copy(ledger);
    ledger_free(ledger);
    assert_true(empty->step_count == 0 && !empty->session);
    assert_string_equal(copy->session, "task");
    assert_int_equal(copy->steps[0].received_status, 400);
    assert_null(copy->steps[0].message);
    ledger_free(empty);
    ledger_free(copy);
}

TEST(a_long_label_is_cut_between_characters)
{
    struct buffer text = {0};
    for (int i = 0; i < 50; i++)
        buffer_append_text(&text, "好");
    char *label = ledger_label(buffer_bytes(&text));
    assert_int_equal(strlen(label), 126);
    free(label);
    buffer_free(&text);
}

TEST(degradations_are_listed_in_order)
{
    struct buffer text = {0};
    degradation_write(DEGRADED_RESUMED | DEGRADED_FALLBACK, ",", &text);
    assert_string_equal(buffer_text(&text), "fallback,resumed");
    buffer_free(&text);
}

RUN_TESTS(cmocka_unit_test(a_hedge_passes_over_whatever_is_not_wholly_ready),
          cmocka_unit_test(a_hedge_goes_to_an_untried_target_and_never_to_a_last_resort),
          cmocka_unit_test(a_target_that_has_only_lost_for_a_cooldown_gets_one_call_in_each),
          cmocka_unit_test(a_cut_target_is_forgiven_its_first_failure_unless_it_stalled),
          cmocka_unit_test(a_cut_stream_goes_to_a_weighted_neighbour_before_a_fallback),
          cmocka_unit_test(a_stream_is_not_resumed_where_that_is_unsafe_or_useless),
          cmocka_unit_test(a_route_resumes_if_a_target_that_is_not_buffered_does),
          cmocka_unit_test(a_second_target_or_a_second_key_is_another_account),
          cmocka_unit_test(each_target_gets_its_reflections_and_is_then_spent),
          cmocka_unit_test(weighted_neighbours_are_drawn_by_weight_within_their_place),
          cmocka_unit_test(keys_rank_by_refusal_then_bench_wait_limit_and_headroom),
          cmocka_unit_test(a_slot_goes_to_the_tenant_with_the_fewest_and_among_equals_in_turn),
          cmocka_unit_test(a_lost_race_is_not_a_calls_first_failure),
          cmocka_unit_test(a_copy_of_a_ledger_outlives_it_and_lacks_what_upstreams_said),
          cmocka_unit_test(a_long_label_is_cut_between_characters),
          cmocka_unit_test(degradations_are_listed_in_order))
