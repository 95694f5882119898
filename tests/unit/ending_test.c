/* What a client is told when no attempt succeeded: whose error, and in which words. */
#include "policy/ending.h"
#include "policy/explain.h"
#include "support/scene.h"
#include "support/unit.h"

enum { UNWATCHED, WATCHED };

static void begin_tool(const char *route, enum repeat repeat)
{
    static struct route tools;
    scene_begin(route);
    tools = *scene.route;
    tools.is_tool = true;
    scene.route = &tools;
    scene.ledger->tool = true;
    scene.ledger->repeat = repeat;
}

/* An attempt with a whole error answer. */
static struct step *answer(size_t target, enum attempt_class class, int status)
{
    bool refused = status == 401 || status == 403 || status == 429;
    struct verdict verdict = {class, refused ? EFFECT_NONE : EFFECT_UNKNOWN, .status = status,
                              .hint_ms = NO_HINT};
    return scene_add((struct step){.target = target, .verdict = verdict, .answered = true});
}

static struct step *suffer(size_t target, enum fault fault)
{
    struct verdict verdict = classify_fault(fault, fault != FAULT_REFUSED);
    return scene_add((struct step){.target = target, .verdict = verdict});
}

static struct ending ending_now(bool watched)
{
    struct situation situation = scene_situation();
    return decide_ending(&situation, false, watched);
}

/* The number of the attempt whose answer goes back; 0 for none. */
static int passed_on(bool watched)
{
    const struct step *verbatim = ending_now(watched).verbatim;
    return verbatim ? verbatim->number : 0;
}

#define assert_code(watched, expected) \
    assert_string_equal(error_code_name(ending_now(watched).code), expected)

TEST(a_lone_model_speaks_for_itself_except_of_our_key_or_under_escalate)
{
    scene_begin("to: [a]");
    answer(A, CLASS_UNAVAILABLE, 503);
    assert_int_equal(passed_on(UNWATCHED), 1);
    answer(A, CLASS_AUTH, 401);
    assert_code(UNWATCHED, "UPSTREAM_UNAVAILABLE");
    assert_false(ending_now(UNWATCHED).retryable);

    scene_begin("to: [a], escalate: true");
    answer(A, CLASS_UNAVAILABLE, 503);
    assert_code(UNWATCHED, "UPSTREAM_UNAVAILABLE");
    assert_true(ending_now(UNWATCHED).retryable);

    begin_tool("to: [a]", REPEAT_SAFE);
    answer(A, CLASS_UNAVAILABLE, 503);
    assert_code(UNWATCHED, "TOOL_UNAVAILABLE");
}

TEST(a_filter_a_stop_and_an_overflow_go_back_from_any_target)
{
    scene_begin("to: [a, b], retry: {statuses: {500: stop}}");
    suffer(A, FAULT_REFUSED);
    answer(B, CLASS_FILTERED, 400);
    assert_int_equal(passed_on(UNWATCHED), 2);
    answer(B, CLASS_SERVER, 500);
    assert_int_equal(passed_on(UNWATCHED), 3);
    answer(B, CLASS_CONTEXT, 400);
    answer(A, CLASS_UNAVAILABLE, 503);
    assert_int_equal(passed_on(UNWATCHED), 4);
}

TEST(a_verdict_goes_back_unless_a_failure_elsewhere_puts_it_in_doubt)
{
    scene_begin("to: [a, b, c]");
    answer(A, CLASS_BAD_REQUEST, 400);
    assert_int_equal(passed_on(UNWATCHED), 1);

    scene_begin("to: [a, b, c]");
    answer(A, CLASS_NOT_FOUND, 404);
    answer(B, CLASS_UNAVAILABLE, 503);
    scene.views[C].unable = true;
    assert_code(UNWATCHED, "UPSTREAM_UNAVAILABLE");
    answer(B, CLASS_BAD_REQUEST, 400);
    assert_int_equal(passed_on(UNWATCHED), 1);
    scene.views[C] = (struct target_view){.admission = ADMIT_NONE};
    assert_code(UNWATCHED, "UPSTREAM_UNAVAILABLE");

    scene_begin("to: [a, b]");
    answer(A, CLASS_BAD_REQUEST, 400);
    suffer(B, FAULT_REFUSED);
    assert_code(UNWATCHED, "UPSTREAM_UNAVAILABLE");
}

TEST(a_fallbacks_bad_request_hides_no_failure_unless_it_answers_a_side_effect)
{
    static const enum repeat repeats[] = {REPEAT_SAFE, REPEAT_NEVER};
    for (size_t i = 0; i < COUNT_OF(repeats); i++) {
        begin_tool("to: [a, b]", repeats[i]);
        suffer(A, FAULT_REFUSED);
        answer(B, CLASS_BAD_REQUEST, 403);
        assert_int_equal(passed_on(WATCHED), repeats[i] == REPEAT_NEVER ? 2 : 0);
    }
}

TEST(a_mutation_gets_its_own_answer_unless_a_key_or_contract_asks_about_the_effect)
{
    begin_tool("to: [a, b]", REPEAT_NEVER);
    suffer(A, FAULT_REFUSED);
    assert_code(UNWATCHED, "TOOL_UNAVAILABLE");
    answer(B, CLASS_RATE_LIMIT, 429);
    assert_int_equal(passed_on(UNWATCHED), 2);
    assert_code(WATCHED, "TOOL_UNAVAILABLE");
    answer(B, CLASS_SERVER, 500);
    assert_int_equal(passed_on(UNWATCHED), 3);
    assert_code(WATCHED, "OUTCOME_UNKNOWN");

    begin_tool("to: [a, b]", REPEAT_NEVER);
    answer(A, CLASS_BAD_REQUEST, 402);
    assert_int_equal(passed_on(WATCHED), 1);
}

TEST(a_refusal_never_denies_an_effect_that_an_earlier_attempt_may_have_had)
{
    begin_tool("to: [a]", REPEAT_SAME_UPSTREAM);
    suffer(A, FAULT_RESET);
    answer(A, CLASS_RATE_LIMIT, 429);
    assert_code(UNWATCHED, "OUTCOME_UNKNOWN");
    answer(A, CLASS_BAD_REQUEST, 404);
    assert_int_equal(passed_on(UNWATCHED), 3);
    scene.ledger->status = 200; /* a stream has begun */
    assert_code(UNWATCHED, "OUTCOME_UNKNOWN");
    struct situation situation = scene_situation();
    assert_int_equal(decide_ending(&situation, true, UNWATCHED).code, ERROR_OUTCOME_UNKNOWN);

    begin_tool("to: [a]", REPEAT_SAME_UPSTREAM);
    scene.ledger->status = 200;
    answer(A, CLASS_BAD_REQUEST, 404);
    assert_int_equal(passed_on(UNWATCHED), 1);
}

TEST(inference_with_side_effects_that_every_target_refused_is_summed_up)
{
    scene_begin("to: [a, b]");
    scene.ledger->repeat = REPEAT_NEVER;
    answer(A, CLASS_RATE_LIMIT, 429);
    assert_int_equal(passed_on(UNWATCHED), 1);
    answer(B, CLASS_RATE_LIMIT, 429);
    assert_code(UNWATCHED, "RATE_LIMITED");
}

TEST(a_broken_schema_is_named_whether_or_not_the_call_had_an_effect)
{
    for (enum repeat repeat = REPEAT_SAFE; repeat <= REPEAT_NEVER; repeat++) {
        begin_tool("to: [a]", repeat);
        suffer(A, FAULT_SCHEMA);
        assert_code(WATCHED, "SCHEMA_MISMATCH");
        assert_false(ending_now(WATCHED).retryable);
    }
}

TEST(a_timeout_is_the_deadline_or_every_attempt_that_counts)
{
    begin_tool("to: [a, b]", REPEAT_NEVER);
    struct situation situation = scene_situation();
    struct ending late = decide_ending(&situation, true, WATCHED);
    assert_true(late.code == ERROR_TIMEOUT && late.retryable);

    scene_begin("to: [a, b]");
    suffer(A, FAULT_STALE_CONNECTION);
    scene_add((struct step){.kind = STEP_WAIT});
    scene_add((struct step){.target = B, .verdict.class = CLASS_CANCELLED, .outrun = true});
    suffer(A, FAULT_FIRST_TOKEN_TIMEOUT);
    assert_code(UNWATCHED, "TIMEOUT");
    suffer(B, FAULT_RESET);
    assert_code(UNWATCHED, "UPSTREAM_UNAVAILABLE");
}

TEST(our_own_lack_of_room_and_a_request_that_fits_nowhere_are_told_apart)
{
    scene_begin("to: [a, b]");
    suffer(A, FAULT_NO_MEMORY);
    scene.views[B].unable = true;
    struct ending ending = ending_now(UNWATCHED);
    assert_true(ending.code == ERROR_OVERLOADED && ending.retryable);
    assert_false(ending_is_verdict(&ending));

    scene_begin("to: [a, b]");
    scene.views[A].unable = scene.views[B].unable = true;
    ending = ending_now(UNWATCHED);
    assert_true(ending.code == ERROR_UNTRANSLATABLE && !ending.retryable);
    assert_true(ending_is_verdict(&ending));
}

TEST(what_stands_in_the_way_gives_the_code_and_when_to_come_back)
{
    static const struct {
        struct target_view b;
        const char *code;
        int64_t retry_after_ms;
    } cases[] = {
        {{.hold_until_ms = 5000, .hold_cause = CLASS_RATE_LIMIT}, "RATE_LIMITED", 4000},
        {{.hold_until_ms = 5000, .hold_cause = CLASS_UNAVAILABLE}, "UPSTREAM_UNAVAILABLE", 4000},
        {{.paced_until_ms = 3000}, "RATE_LIMITED", 2000},
        {{.admission = ADMIT_NONE, .trial_at_ms = 30000}, "UPSTREAM_UNAVAILABLE", 29000},
        {{.full = true}, "OVERLOADED", 89000},
        {{.full = true, .paced_until_ms = 3000}, "RATE_LIMITED", 2000},
        {{.full = true, .hold_until_ms = 5000, .hold_cause = CLASS_RATE_LIMIT},
         "RATE_LIMITED",
         4000},
    };
    static const char *const routes[] = {"to: [a, b]", "to: [a, {upstream: b, last_resort: true}]"};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        scene_begin(routes[i % 2]);
        scene.now_ms = 1000;
        scene.views[A].hold_until_ms = 90000;
        scene.views[A].hold_cause = CLASS_RATE_LIMIT;
        scene.views[B] = cases[i / 2].b;
        assert_code(UNWATCHED, cases[i / 2].code);
        assert_int_equal(ending_now(UNWATCHED).retry_after_ms, cases[i / 2].retry_after_ms);
    }
}

TEST(a_last_resort_that_was_spared_does_not_change_the_error)
{
    scene_begin("to: [a, {upstream: b, last_resort: true}]");
    scene.views[A].paced_until_ms = 90000;
    assert_code(UNWATCHED, "RATE_LIMITED");
    answer(A, CLASS_RATE_LIMIT, 429);
    suffer(B, FAULT_REFUSED);
    assert_code(UNWATCHED, "UPSTREAM_UNAVAILABLE");
}

TEST(a_target_that_has_failed_for_good_is_not_short_of_room)
{
    scene_begin("to: [a]");
    suffer(A, FAULT_REFUSED);
    scene.views[A].full = true;
    assert_code(UNWATCHED, "OVERLOADED");
    suffer(A, FAULT_TLS_CERTIFICATE);
    assert_code(UNWATCHED, "UPSTREAM_UNAVAILABLE");
}

static struct step *note(const char *detail, struct step step)
{
    step.upstream[0] = (char)('a' + step.target);
    bytes_store(step.detail, sizeof step.detail, bytes_of(detail));
    return ledger_add(scene.ledger, &step);
}

static void assert_words(void (*explain)(const struct ledger *, enum error_code, struct buffer *),
                         enum error_code code, const char *expected)
{
    struct buffer words = {0};
    explain(scene.ledger, code, &words);
    assert_string_equal(buffer_text(&words), expected);
    buffer_free(&words);
}

TEST(each_target_gets_one_sentence_with_its_repeats_counted)
{
    scene_begin("to: [a, b, c]");
    struct step unavailable = {.verdict.class = CLASS_UNAVAILABLE};
    for (int i = 0; i < 5; i++) {
        note("503", unavailable)->message = bytes_copy(BYTES("Try later"));
        note("queued", (struct step){.kind = STEP_WAIT});
    }
    note("breaker open", (struct step){.kind = STEP_SKIP});
    note("breaker open", (struct step){.kind = STEP_SKIP});
    note("200", (struct step){.kind = STEP_PROBE, .target = B});
    note("outrun", (struct step){.target = B, .outrun = true});
    note("no room", (struct step){.kind = STEP_SKIP, .target = B, .hedge = true});
    note("", (struct step){.target = B});
    note("401", (struct step){.target = B, .verdict.class = CLASS_AUTH});
    unavailable.target = C;
    note("503", unavailable);
    note("503", unavailable);
    unavailable.streamed = true;
    note("529", unavailable)->message = bytes_copy(BYTES("Overloaded"));
    assert_words(explain_failure, ERROR_UPSTREAM_UNAVAILABLE,
                 "No upstream could answer. a: 503 5 times, then breaker open. b: 401 (the key "
                 "configured for it was refused). c: 503 twice, then 529 (\"Overloaded\").");
}

TEST(the_deadline_is_named_only_if_it_was_reached)
{
    scene_begin("to: [a]");
    assert_words(explain_failure, ERROR_TIMEOUT, "No upstream answered in time.");
    note("stalled", (struct step){.ended_ms = 599999});
    assert_words(explain_failure, ERROR_TIMEOUT, "No upstream answered in time. a: stalled.");
    note("stalled", (struct step){.ended_ms = 600000});
    assert_words(explain_failure, ERROR_TIMEOUT,
                 "No upstream answered in time. The deadline was 10m. a: stalled twice.");
}

TEST(a_model_is_told_whether_its_tool_has_run)
{
    begin_tool("to: [a]", REPEAT_SAFE);
    assert_words(explain_failure, ERROR_TOOL_UNAVAILABLE,
                 "The tool is unavailable, and the call had no effect. Go on without it, or try "
                 "again later.");
    scene.ledger->operation = ledger_label(BYTES("pay"));
    assert_words(explain_failure, ERROR_SCHEMA_MISMATCH,
                 "The tool `pay` gave an answer that cannot be used. Go on without it.");
    scene.ledger->repeat = REPEAT_NEVER;
    assert_words(explain_failure, ERROR_SCHEMA_MISMATCH,
                 "The tool `pay` has run, but its answer is not what it should be. Do not repeat "
                 "the call.");
}

TEST(an_operator_is_told_of_verifications_and_never_an_upstreams_words)
{
    begin_tool("to: [a]", REPEAT_NEVER);
    strcpy(scene.ledger->method, "POST");
    strcpy(scene.ledger->route, "main");
    note("422", (struct step){.verdict.class = CLASS_BAD_REQUEST})->message =
        bytes_copy(BYTES("No card 4242"));
    assert_words(explain_failure, ERROR_NONE, " a: 422 (\"No card 4242\").");
    assert_words(explain_for_operator, ERROR_TOOL_UNAVAILABLE,
                 "POST on route main failed. a: 422.");

    scene.ledger->operation = ledger_label(BYTES("pay"));
    note("404", (struct step){.kind = STEP_VERIFY, .verified = VERIFIED_ABSENT});
    note("stalled", (struct step){0});
    note("503", (struct step){.kind = STEP_VERIFY, .verified = VERIFIED_CANNOT_TELL});
    assert_words(explain_for_operator, ERROR_OUTCOME_UNKNOWN,
                 "pay on route main was sent, and may or may not have taken effect. a: 422, then a "
                 "verification found that it had not happened, then stalled, then a verification "
                 "could not tell (503).");
}

static struct step *wait_for(enum step_reason reason, size_t target, const char *detail)
{
    scene.now_ms += 3;
    return note(detail, (struct step){STEP_WAIT, reason, .target = target,
                                      .started_ms = scene.now_ms - 2, .ended_ms = scene.now_ms});
}

TEST(a_long_timeline_adds_up_what_repeats_and_says_so)
{
    scene_begin("to: [a, b]");
    const struct ledger *ledger = scene.ledger;
    for (int i = 0; i < LEDGER_MAX_NOTES; i++)
        assert_string_equal(wait_for(REASON_BULKHEAD, A, "queued")->detail, "queued");
    note("503", (struct step){.verdict.class = CLASS_UNAVAILABLE});
    struct step skip = {.kind = STEP_SKIP, .reason = REASON_BULKHEAD};
    for (int i = 0; i < 10000; i++) {
        skip.hedge = i % 2;
        note("full", skip);
        wait_for(REASON_HOLD, A, "");
        wait_for(REASON_BULKHEAD, (size_t)i % 2, "queued");
    }
    assert_int_equal(ledger->step_count, LEDGER_MAX_NOTES + 1 + 5);
    assert_int_equal(plan_queued_ms(ledger), 20000);
    const struct step *last = &ledger->steps[ledger->step_count - 1];
    assert_string_equal(last[-1].detail, "hold (10000 times in all)");
    assert_string_equal(last->detail, "queued (5000 times in all)");
    assert_int_equal(last->ended_ms, scene.now_ms);

    note("breaker open", (struct step){STEP_SKIP, REASON_BREAKER_OPEN, .target = B});
    assert_words(explain_failure, ERROR_NONE,
                 " a: 503, then full (5000 times in all). b: breaker open.");
    scene.ledger->round_start = ledger->step_count;
    assert_string_equal(wait_for(REASON_BULKHEAD, A, "queued")->detail, "queued");
    assert_int_equal(note("503", (struct step){0})->number, 2);
}

RUN_TESTS(
    cmocka_unit_test(a_lone_model_speaks_for_itself_except_of_our_key_or_under_escalate),
    cmocka_unit_test(a_filter_a_stop_and_an_overflow_go_back_from_any_target),
    cmocka_unit_test(a_verdict_goes_back_unless_a_failure_elsewhere_puts_it_in_doubt),
    cmocka_unit_test(a_fallbacks_bad_request_hides_no_failure_unless_it_answers_a_side_effect),
    cmocka_unit_test(a_mutation_gets_its_own_answer_unless_a_key_or_contract_asks_about_the_effect),
    cmocka_unit_test(a_refusal_never_denies_an_effect_that_an_earlier_attempt_may_have_had),
    cmocka_unit_test(inference_with_side_effects_that_every_target_refused_is_summed_up),
    cmocka_unit_test(a_broken_schema_is_named_whether_or_not_the_call_had_an_effect),
    cmocka_unit_test(a_timeout_is_the_deadline_or_every_attempt_that_counts),
    cmocka_unit_test(our_own_lack_of_room_and_a_request_that_fits_nowhere_are_told_apart),
    cmocka_unit_test(what_stands_in_the_way_gives_the_code_and_when_to_come_back),
    cmocka_unit_test(a_last_resort_that_was_spared_does_not_change_the_error),
    cmocka_unit_test(a_target_that_has_failed_for_good_is_not_short_of_room),
    cmocka_unit_test(each_target_gets_one_sentence_with_its_repeats_counted),
    cmocka_unit_test(the_deadline_is_named_only_if_it_was_reached),
    cmocka_unit_test(a_model_is_told_whether_its_tool_has_run),
    cmocka_unit_test(an_operator_is_told_of_verifications_and_never_an_upstreams_words),
    cmocka_unit_test(a_long_timeline_adds_up_what_repeats_and_says_so))
