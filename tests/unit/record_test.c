/* What a call leaves in the store, and how an effect in doubt steers the plan. */
#include "policy/contract.h"
#include "policy/plan.h"
#include "policy/record.h"
#include "support/config_text.h"
#include "support/unit.h"

enum { SETTLE_MS = 2000, DEADLINE_MS = 60000 };
enum contract { VERIFIED, KEYED_AND_VERIFIED, KEYED, UNSTATED };

static struct config *config;
static struct target targets[2];
static struct route route;
static struct ledger *ledger;

static void finish(void)
{
    ledger_free(ledger);
    config_release(config);
}

/* A call to a, under that contract, whose fallback b has none. */
static void begin(enum contract contract, enum repeat repeat)
{
    config = config_text_load(
        "upstreams:\n"
        "  a:\n"
        "    url: http://127.0.0.1:1\n"
        "    api: http\n"
        "    operations:\n"
        "      - {match: POST /0, verify: {get: '/{body.card.id}', settle: 2s}}\n"
        "      - {match: POST /1, repeat: keyed, verify: {get: '/{key}', settle: 2s}}\n"
        "      - {match: POST /2, repeat: keyed}\n"
        "      - {match: /3}\n"
        "  b: {url: 'http://127.0.0.1:2', api: http}\n"
        "routes: [{path: /, to: [a, b]}]\n",
        NULL);
    route = config->routes[0];
    targets[0] = route.targets[0].variants[contract];
    targets[1] = route.targets[1];
    route.targets = targets;
    ledger = ledger_new();
    ledger->repeat = repeat;
    ledger->deadline_ms = DEADLINE_MS;
}

static struct step *add(struct step step)
{
    struct random random = {1};
    step.verdict.hint_ms = NO_HINT;
    step.retry_delay_ms = -1;
    struct step *added = ledger_add(ledger, &step);
    schedule_retry(ledger, &targets[0].policy.retry, &random);
    return added;
}

static struct step *attempt(enum attempt_class class, int status, enum effect effect)
{
    return add((struct step){.verdict = {.class = class, .status = status, .effect = effect}});
}

static void lose_answer(void)
{
    attempt(CLASS_RESET, 0, EFFECT_UNKNOWN);
}

static void check(enum verified verified, enum attempt_class class)
{
    add((struct step){.kind = STEP_VERIFY, .verified = verified, .verdict.class = class});
}

static struct plan plan_at(int64_t now_ms, bool a_is_open)
{
    struct random random = {1};
    struct target_view views[] = {
        {.admission = a_is_open ? ADMIT_NONE : ADMIT_FREELY, .retry_budget_left = true},
        {.admission = ADMIT_FREELY, .retry_budget_left = true},
    };
    return plan_next(&(struct situation){ledger, &route, views, now_ms, NULL}, &random);
}

static enum aftermath aftermath_of(struct finale finale)
{
    finale.ledger = ledger;
    finale.is_mutation = true;
    return decide_aftermath(&finale);
}

TEST(an_error_settles_a_side_effect_only_if_it_is_a_verdict_or_nothing_was_in_doubt)
{
    static const struct {
        enum attempt_class class;
        int status;
        enum effect effect;
        bool is_mcp;
        enum aftermath alone, after_doubt;
    } cases[] = {
        {CLASS_BAD_REQUEST, 402, EFFECT_UNKNOWN, false, AFTERMATH_DONE, AFTERMATH_DONE},
        {CLASS_BAD_REQUEST, 401, EFFECT_NONE, false, AFTERMATH_NOTHING, AFTERMATH_UNKNOWN},
        {CLASS_BAD_REQUEST, 409, EFFECT_UNKNOWN, false, AFTERMATH_NOTHING, AFTERMATH_UNKNOWN},
        {CLASS_NOT_FOUND, 404, EFFECT_UNKNOWN, true, AFTERMATH_NOTHING, AFTERMATH_UNKNOWN},
        {CLASS_RATE_LIMIT, 429, EFFECT_NONE, false, AFTERMATH_NOTHING, AFTERMATH_UNKNOWN},
        {CLASS_SERVER, 500, EFFECT_UNKNOWN, true, AFTERMATH_UNKNOWN, AFTERMATH_UNKNOWN},
        {CLASS_SCHEMA, 200, EFFECT_UNKNOWN, false, AFTERMATH_DONE, AFTERMATH_DONE},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        bool doubted = i % 2;
        size_t at = i / 2;
        begin(KEYED, REPEAT_SAME_UPSTREAM);
        if (doubted)
            lose_answer();
        struct step *last = attempt(cases[at].class, cases[at].status, cases[at].effect);
        assert_int_equal(
            aftermath_of((struct finale){.passed_on = last, .is_mcp = cases[at].is_mcp}),
            doubted ? cases[at].after_doubt : cases[at].alone);
        finish();
    }
}

TEST(a_doubt_lasts_until_an_absence_or_a_final_answer)
{
    struct finale failed = {0};
    struct finale interim = {.answered = true, .asks_again = true};
    begin(KEYED_AND_VERIFIED, REPEAT_SAME_UPSTREAM);
    assert_int_equal(aftermath_of(failed), AFTERMATH_NOTHING);
    lose_answer();
    check(VERIFIED_CANNOT_TELL, CLASS_SERVER);
    assert_int_equal(aftermath_of(failed), AFTERMATH_UNKNOWN);
    attempt(CLASS_OK, 307, EFFECT_NONE);
    assert_int_equal(aftermath_of(interim), AFTERMATH_UNKNOWN);
    assert_int_equal(aftermath_of((struct finale){.answered = true}), AFTERMATH_DONE);
    check(VERIFIED_ABSENT, CLASS_OK);
    assert_int_equal(aftermath_of(failed), AFTERMATH_NOTHING);
    attempt(CLASS_OK, 307, EFFECT_NONE);
    assert_int_equal(aftermath_of(interim), AFTERMATH_NOTHING);
    finish();
}

TEST(a_repeatable_call_leaves_only_a_success_and_a_checkpoint_only_one_to_replay)
{
    struct finale finale = {.answered = true};
    assert_int_equal(decide_aftermath(&finale), AFTERMATH_NOTHING);
    finale.answer_is_good = true;
    assert_int_equal(decide_aftermath(&finale), AFTERMATH_DONE);
    finale.is_checkpoint = true;
    assert_int_equal(decide_aftermath(&finale), AFTERMATH_NOTHING);
    finale.answer_is_kept = true;
    assert_int_equal(decide_aftermath(&finale), AFTERMATH_DONE);
    finale.answered = false;
    assert_int_equal(decide_aftermath(&finale), AFTERMATH_NOTHING);
}

TEST(an_earlier_doubt_is_taken_over_only_where_that_cannot_repeat_it)
{
    begin(VERIFIED, REPEAT_NEVER);
    const struct target *under = config->routes[0].targets[0].variants;
    assert_true(may_resume(&under[VERIFIED], REPEAT_NEVER, false, false));
    assert_true(may_resume(&under[KEYED], REPEAT_SAME_UPSTREAM, true, true));
    assert_false(may_resume(&under[KEYED], REPEAT_SAME_UPSTREAM, false, true));
    assert_false(may_resume(&under[KEYED], REPEAT_SAME_UPSTREAM, true, false));
    assert_true(may_resume(&under[UNSTATED], REPEAT_SAME_UPSTREAM, false, true));
    assert_false(may_resume(&under[UNSTATED], REPEAT_NEVER, true, true));

    const char *fields[] = {"/car", "/card/id/x", "/card"};
    assert_false(verification_keeps_to(targets[0].operation, &(struct string_list){fields, 2}));
    assert_true(verification_keeps_to(targets[0].operation, &(struct string_list){fields, 3}));
    finish();
}

TEST(a_doubt_is_verified_after_settle_if_the_deadline_allows)
{
    begin(VERIFIED, REPEAT_NEVER);
    lose_answer();
    struct plan plan = plan_at(SETTLE_MS - 1, false);
    assert_int_equal(plan.action, PLAN_WAIT);
    assert_int_equal(plan.reason, REASON_SETTLE);
    assert_int_equal(plan.until_ms, SETTLE_MS);
    assert_int_equal(plan_at(SETTLE_MS, true).action, PLAN_VERIFY);
    ledger->deadline_ms = SETTLE_MS;
    assert_int_equal(plan_at(0, false).action, PLAN_GIVE_UP);
    finish();
}

TEST(a_question_is_asked_three_times_if_its_failure_may_pass_and_otherwise_once)
{
    for (int passes = 0; passes < 2; passes++) {
        begin(KEYED_AND_VERIFIED, REPEAT_SAME_UPSTREAM);
        lose_answer();
        int asked = 0;
        for (; asked < 9 && plan_at(DEADLINE_MS - 1, false).action == PLAN_VERIFY; asked++)
            check(VERIFIED_CANNOT_TELL, passes ? CLASS_UNAVAILABLE : CLASS_BAD_REQUEST);
        assert_int_equal(asked, passes ? 3 : 1);
        assert_int_equal(plan_at(DEADLINE_MS - 1, false).action, PLAN_GIVE_UP);
        finish();
    }
}

TEST(an_absence_allows_a_retry_and_a_fallback_unless_the_tool_may_hold_the_key)
{
    for (int keyed = 0; keyed < 2; keyed++) {
        begin(keyed ? KEYED_AND_VERIFIED : VERIFIED, keyed ? REPEAT_SAME_UPSTREAM : REPEAT_NEVER);
        lose_answer();
        check(VERIFIED_ABSENT, CLASS_OK);
        struct plan plan = plan_at(SETTLE_MS, false);
        assert_int_equal(plan.action, PLAN_SEND);
        assert_int_equal(plan.target, 0);
        assert_int_equal(plan_at(SETTLE_MS, true).action, keyed ? PLAN_GIVE_UP : PLAN_SEND);
        lose_answer();
        assert_int_equal(plan_at(SETTLE_MS, false).action, PLAN_VERIFY);
        finish();
    }
}

TEST(a_verdict_or_a_broken_schema_is_neither_verified_nor_sent_again)
{
    static const enum attempt_class classes[] = {CLASS_BAD_REQUEST, CLASS_SCHEMA};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        begin(VERIFIED, REPEAT_NEVER);
        attempt(classes[i], 0, EFFECT_UNKNOWN);
        assert_int_equal(plan_at(SETTLE_MS, false).action, PLAN_GIVE_UP);
        finish();
    }
}

RUN_TESTS(
    cmocka_unit_test(
        an_error_settles_a_side_effect_only_if_it_is_a_verdict_or_nothing_was_in_doubt),
    cmocka_unit_test(a_doubt_lasts_until_an_absence_or_a_final_answer),
    cmocka_unit_test(a_repeatable_call_leaves_only_a_success_and_a_checkpoint_only_one_to_replay),
    cmocka_unit_test(an_earlier_doubt_is_taken_over_only_where_that_cannot_repeat_it),
    cmocka_unit_test(a_doubt_is_verified_after_settle_if_the_deadline_allows),
    cmocka_unit_test(a_question_is_asked_three_times_if_its_failure_may_pass_and_otherwise_once),
    cmocka_unit_test(an_absence_allows_a_retry_and_a_fallback_unless_the_tool_may_hold_the_key),
    cmocka_unit_test(a_verdict_or_a_broken_schema_is_neither_verified_nor_sent_again))
