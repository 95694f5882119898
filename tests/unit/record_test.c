/* What a call leaves in the store, how an effect in doubt steers the plan, and how it is verified.
 */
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

TEST(a_doubt_that_cannot_be_asked_about_is_sent_again_only_under_a_key)
{
    begin(KEYED, REPEAT_SAME_UPSTREAM);
    attempt(CLASS_CONNECT, 0, EFFECT_NONE);
    add((struct step){.kind = STEP_SKIP, .target = 1});
    assert_false(may_hold_key(ledger, &route, 0));
    lose_answer();
    assert_true(may_hold_key(ledger, &route, 0));
    assert_int_equal(plan_at(SETTLE_MS, false).action, PLAN_SEND);
    assert_int_equal(plan_at(SETTLE_MS, true).action, PLAN_GIVE_UP);
    assert_true(may_resume(&targets[1], REPEAT_SAME_UPSTREAM, false, true));
    assert_true(
        target_verifies(&(struct target){.operation = &(struct operation){.verify.tool = "find"}}));
    finish();
}

TEST(an_earlier_calls_doubt_is_asked_about_before_the_first_attempt)
{
    begin(VERIFIED, REPEAT_NEVER);
    add((struct step){.kind = STEP_EARLIER, .verdict.effect = EFFECT_UNKNOWN});
    assert_int_equal(plan_at(SETTLE_MS, false).action, PLAN_VERIFY);
    check(VERIFIED_ABSENT, CLASS_OK);
    assert_int_equal(plan_at(SETTLE_MS, false).action, PLAN_SEND);
    finish();
}

TEST(a_question_waits_out_a_hint_up_to_max_retry_after)
{
    for (int64_t hint_ms = 60000; hint_ms <= 60001; hint_ms++) {
        begin(VERIFIED, REPEAT_NEVER);
        lose_answer();
        struct step *asked =
            ledger_add(ledger, &(struct step){.kind = STEP_VERIFY,
                                              .verified = VERIFIED_CANNOT_TELL,
                                              .verdict = {CLASS_UNAVAILABLE, .hint_ms = hint_ms}});
        schedule_retry(ledger, &targets[0].policy.retry, &(struct random){1});
        assert_int_equal(asked->retry_delay_ms, hint_ms == 60000 ? hint_ms : -1);
        finish();
    }
}

#define HEADER(name, value) \
    (&(struct headers){.items = &(struct header){BYTES(name), BYTES(value)}, .count = 1})
#define FORM HEADER("Content-Type", "application/x-www-form-urlencoded")
#define UPLOAD HEADER("Content-Type", "multipart/form-data; boundary=x")
#define PART "--x\r\nContent-Disposition: form-data; name=\"ref\"\r\n\r\nr1\r\n"

TEST(an_answer_is_kept_for_an_outage_unless_either_side_forbids_it)
{
    const struct headers *plain = HEADER("Cache-Control", "no-cache");
    const struct headers *no_store = HEADER("Cache-Control", "private, no-store");
    assert_true(may_keep_stale(plain, plain));
    assert_false(may_keep_stale(no_store, plain));
    assert_false(may_keep_stale(plain, no_store));
    assert_false(may_keep_stale(plain, HEADER("Vary", "*")));
}

TEST(an_unfinished_check_passes_only_under_a_listed_schema)
{
    assert_true(schema_lets_pass(SCHEMA_VALID, false));
    assert_false(schema_lets_pass(SCHEMA_INVALID, true));
    assert_false(schema_lets_pass(SCHEMA_UNDECIDED, false));
    assert_true(schema_lets_pass(SCHEMA_UNDECIDED, true));
}

/* expected is NULL where it cannot be asked. */
static void assert_question(struct verification verify, const struct tool_request *request,
                            const char *expected)
{
    struct buffer out = {0};
    bool whole =
        verification_write(&(struct operation){.verify = verify}, request, BYTES("k 1"), &out);
    assert_string_equal(buffer_text(&out), expected ? expected : "");
    assert_int_equal(whole, expected != NULL);
    buffer_free(&out);
}

TEST(each_hole_is_filled_from_the_request_or_nothing_is_asked)
{
    static const char *const urls[][2] = {
        {"/{key}", "/k%201"},        {"/{path.2}", "/a%20b"},
        {"/{path.3}", NULL},         {"/?q={query.ref}", "/?q=x%20y%20"},
        {"/?q={query.other}", NULL}, {"/{header.x-ref}", "/h1"},
        {"/{header.other}", NULL},   {"/{body.n}/{body.a/b.c~d}", "/7/deep"},
        {"/{body.nothing}", NULL},   {"/{body.list}", NULL},
        {"/{body.a/b}", NULL},       {"/{body.half}", NULL},
        {"/{unknown}", NULL},
    };
    static const char *const arguments[][2] = {
        {"{\"a\":\"as is\",\"b\":\"{body.list}\"}", "{\"a\":\"as is\",\"b\":[1]}"},
        {"{\"a\":\"{key}\",\"b\":\"{body.n}th\"}", "{\"a\":\"k 1\",\"b\":\"7th\"}"},
        {"{\"a\":\"{body.nothing}\"}", NULL},
        {"{\"a\":\"{body.half}\"}", NULL},
    };
    struct tool_request request = {
        .path = BYTES("/orders//a%20b"),
        .query = BYTES("n=1&ref=x+y+"),
        .headers = HEADER("X-Ref", "h1"),
        .payload = payload_of(NULL, BYTES("{\"n\":7,\"a/b\":{\"c~d\":\"deep\"},\"nothing\":null,"
                                          "\"list\":[1],\"half\":\"Hi \\ud83d\"}")),
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++)
        assert_question((struct verification){.get = urls[i][0]}, &request, urls[i][1]);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        assert_question((struct verification){.tool = "find", .arguments = arguments[i][0]},
                        &request, arguments[i][1]);
    assert_question((struct verification){0}, &request, NULL);

    request.headers = HEADER("X-Ref", "caf\xe9");
    assert_question((struct verification){.get = "/{header.x-ref}"}, &request, "/caf%E9");
    assert_question(
        (struct verification){.tool = "find", .arguments = "{\"a\":\"{header.x-ref}\"}"}, &request,
        NULL);
    request.headers = NULL;
    assert_question((struct verification){.get = "/{header.x-ref}"}, &request, NULL);
    struct buffer long_query = {0};
    buffer_printf(&long_query, "ref=%04097d", 1);
    request.query = buffer_bytes(&long_query);
    assert_question((struct verification){.get = "/?q={query.ref}"}, &request, NULL);
    buffer_free(&long_query);
}

TEST(a_forms_fields_fill_holes_and_an_unreadable_body_fills_none)
{
    struct header zipped[] = {FORM->items[0], {BYTES("Content-Encoding"), BYTES("gzip")}};
    const struct {
        const struct headers *headers;
        const char *body, *get, *expected;
    } cases[] = {
        {FORM, "ref=first&a=1&ref=last", "/{body.ref}", "/last"},
        {FORM, "card%5Bid%5D=c1", "/{body.card.id}", "/c1"},
        {FORM, "a=1", "/{body.ref}", NULL},
        {FORM, "", "/{body.ref}", NULL},
        {UPLOAD, PART "--x--", "/{body.ref}", "/r1"},
        {UPLOAD, PART "--x\r\n", "/{body.ref}", NULL},
        {HEADER("Content-Type", "text/plain"), "ref=r1", "/{body.ref}", NULL},
        {&(struct headers){.items = zipped, .count = 2}, "ref=r1", "/{body.ref}", NULL},
        {NULL, "ref=r1", "/{body.ref}", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tool_request request = {.payload =
                                           payload_of(cases[i].headers, bytes_of(cases[i].body))};
        assert_question((struct verification){.get = cases[i].get}, &request, cases[i].expected);
    }
    struct payload json = payload_of(NULL, BYTES("{\"ref\":[1]}"));
    struct buffer value = {0};
    assert_true(payload_field(&json, BYTES("/ref"), &value, NULL));
    assert_string_equal(buffer_text(&value), "[1]");
    buffer_free(&value);
}

/* Of one field, or with NULL of the whole. 0 when the field is not there. */
static uint64_t mark_of(const struct headers *headers, const char *body, const char *pointer)
{
    struct payload payload = payload_of(headers, bytes_of(body));
    struct digester *digester = digester_new();
    bool found = true;
    if (pointer)
        found = payload_digest_field(&payload, bytes_of(pointer), digester);
    else
        payload_digest(&payload, digester);
    struct digest digest = digester_finish(digester);
    return found ? digest_short(digest_bytes(&digest)) : 0;
}

TEST(a_field_to_dedupe_on_takes_in_what_is_below_it_and_nothing_beside_it)
{
    uint64_t card = mark_of(FORM, "card=1&card[id]=2", "/card");
    assert_int_equal(mark_of(FORM, "memo=x&card[id]=2&cards=3&card=1", "/card"), card);
    assert_int_not_equal(mark_of(FORM, "card=1&card[id]=3", "/card"), card);
    assert_int_equal(mark_of(FORM, "cards=3", "/card"), 0);
    assert_int_equal(mark_of(NULL, "{\"cards\":3}", "/card"), 0);
    assert_int_equal(mark_of(NULL, "card=1", "/card"), 0);

    assert_int_not_equal(mark_of(NULL, "some text", NULL), mark_of(NULL, "some  text", NULL));
    assert_int_equal(
        mark_of(UPLOAD, "--x--", NULL),
        mark_of(HEADER("Content-Type", "multipart/form-data; boundary=y"), "--y--", NULL));
}

TEST(a_duplicate_may_ask_only_with_the_same_headers_and_fields)
{
    const struct operation operation = {.verify.get = "/{header.a}/{body.ref}/{header.b}"};
    struct digest first = verification_digest_headers(&operation, HEADER("A", "1"));
    struct digest again = verification_digest_headers(&operation, HEADER("a", "1"));
    struct digest moved = verification_digest_headers(&operation, HEADER("B", "1"));
    struct digest none = verification_digest_headers(NULL, HEADER("A", "1"));
    assert_true(digest_equal(&first, &again));
    assert_false(digest_equal(&first, &moved));
    assert_true(digest_equal(&none, &(struct digest){0}));
    assert_true(
        verification_keeps_to(&operation, &(struct string_list){(const char *[]){"/ref"}, 1}));
}

TEST(only_a_sure_absence_is_one)
{
    static const struct {
        const char *pointer;
        int status;
        enum verified verified;
        const char *body;
    } cases[] = {
        {NULL, 200, VERIFIED_FOUND, "[]"},
        {NULL, 404, VERIFIED_ABSENT, ""},
        {NULL, 410, VERIFIED_CANNOT_TELL, ""},
        {NULL, 101, VERIFIED_CANNOT_TELL, ""},
        {"/id", 200, VERIFIED_FOUND, "{\"id\":\"i1\"}"},
        {"/id", 200, VERIFIED_ABSENT, "{\"id\":null}"},
        {"/id", 200, VERIFIED_ABSENT, "{}"},
        {"/id", 200, VERIFIED_CANNOT_TELL, "{\"id\":0}"},
        {"/id", 200, VERIFIED_CANNOT_TELL, "[]"},
        {"/id", 200, VERIFIED_CANNOT_TELL, "{\"other\":1"},
        {"/data/id", 200, VERIFIED_CANNOT_TELL, "{}"},
        {"", 200, VERIFIED_ABSENT, "[]"},
        {"", 200, VERIFIED_CANNOT_TELL, "<html>"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct operation operation = {.verify.found = cases[i].pointer};
        struct bytes found;
        enum verified verified =
            verification_judge(&operation, cases[i].status, bytes_of(cases[i].body), &found);
        if (verified != cases[i].verified)
            fail_msg("case %zu: %s", i, verified_name(verified));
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
    cmocka_unit_test(a_verdict_or_a_broken_schema_is_neither_verified_nor_sent_again),
    cmocka_unit_test(a_doubt_that_cannot_be_asked_about_is_sent_again_only_under_a_key),
    cmocka_unit_test(an_earlier_calls_doubt_is_asked_about_before_the_first_attempt),
    cmocka_unit_test(a_question_waits_out_a_hint_up_to_max_retry_after),
    cmocka_unit_test(an_answer_is_kept_for_an_outage_unless_either_side_forbids_it),
    cmocka_unit_test(an_unfinished_check_passes_only_under_a_listed_schema),
    cmocka_unit_test(each_hole_is_filled_from_the_request_or_nothing_is_asked),
    cmocka_unit_test(a_forms_fields_fill_holes_and_an_unreadable_body_fills_none),
    cmocka_unit_test(a_field_to_dedupe_on_takes_in_what_is_below_it_and_nothing_beside_it),
    cmocka_unit_test(a_duplicate_may_ask_only_with_the_same_headers_and_fields),
    cmocka_unit_test(only_a_sure_absence_is_one))
