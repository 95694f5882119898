/* Tenants and budgets: their config, their arithmetic, and the bounds of their tables. */
#include "state/accounts.h"
#include "state/sessions.h"
#include "state/sharing.h"
#include "support/config_text.h"
#include "support/unit.h"

#include <stdio.h>

#define KEYED_UPSTREAM "listen: 0.0.0.0:8400\nupstreams: {openai: {key: k}}\n"

enum { MILLION = 1000000 };

static int64_t now_ms;

static int64_t read_time(struct clock *clock)
{
    (void)clock;
    return now_ms;
}

static struct clock fake_clock = {.read_monotonic_ms = read_time, .read_wall_ms = read_time};

TEST(mistakes_in_tenants_are_refused)
{
    config_text_refused("tenants: {a: {key: k}, b: {key: k}}", NULL, 1, "has the same one");
    config_text_refused("tenants: {a: {}, A: {}}", NULL, 1, "only in letter case");
    config_text_refused("tenants: {a b: {}}", NULL, 1, "must be \"*\", or at most 63");
    config_text_refused("tenants: [a]", NULL, 1, "expected a mapping");
    config_text_refused("tenants:\n  a:\n    key: ${UNSET:-}", NULL, 3, "anyone could call");
    config_text_refused("tenants: {a: {routes: []}}", NULL, 1, "is empty");
    config_text_refused("tenants: {a: {routes: [opnai]}}", NULL, 1, "no route is named");
    config_text_refused("tenants: {a: {rpm: 0}}", NULL, 1, "rpm");
    config_text_refused("upstreams: {openai: {keys: [k, k]}}", NULL, 1, "are the same");
    config_text_refused("upstreams: {openai: {keys: []}}", NULL, 1, "give 1 to 64");
    config_text_refused("upstreams: {openai: {key: k, keys: [l]}}", NULL, 1, "keep one");
}

TEST(only_keys_for_all_tenants_open_the_port)
{
    config_text_refused(KEYED_UPSTREAM "tenants: {a: {key: t}, b: {}}", NULL, 1, "every tenant");
    struct config *config =
        config_text_load(KEYED_UPSTREAM "tenants: {a: {key: t, routes: openai}}", NULL);
    assert_true(tenant_may_use(config->tenants, config->routes));
    config_release(config);
}

TEST(a_rate_gives_a_minute_at_once_and_then_evenly)
{
    for (int64_t per_minute = 1; per_minute < 5000; per_minute = per_minute * 3 + 4) {
        struct allotment rate = {0};
        int64_t taken = 0;
        int64_t at_ms = 1000;
        for (; at_ms <= 1000 + 10 * 60000; taken++) {
            allotment_take(&rate, per_minute, 1, at_ms);
            int64_t wait_ms = allotment_wait_ms(rate, per_minute, 1, at_ms);
            assert_true((wait_ms > 0) == (taken + 1 >= per_minute));
            at_ms += wait_ms;
        }
        assert_int_equal(taken, 11 * per_minute);
    }
}

TEST(a_huge_prompt_waits_for_a_whole_minute_and_a_huge_usage_is_forgiven)
{
    struct allotment rate = {0};
    assert_int_equal(allotment_wait_ms(rate, 100, 5000, 0), 0);
    struct usage absurd = {.input = INT64_MAX, .output = INT64_MAX};
    allotment_take(&rate, 100, budget_tokens_of(&absurd), 0);
    assert_int_equal(allotment_wait_ms(rate, 100, 5000, 0), 3600 * 1000);
}

TEST(a_day_renews_at_midnight_and_not_when_the_clock_goes_back)
{
    struct tenant tenant = {.tokens_per_day = 100};
    struct tenant_spending spending = {0};
    struct draw draw = {.tokens = 1};
    int64_t midnight = (int64_t)DAY_MS * 20000;
    budget_spend_daily(&spending, 100, midnight - 9000);
    assert_int_equal(budget_check_tenant(&tenant, &spending, draw, 0, midnight - 5).renews_in_ms,
                     5);
    assert_int_equal(budget_check_tenant(&tenant, &spending, draw, 0, midnight / 2).budget,
                     BUDGET_TENANT_DAY);
    assert_int_equal(budget_check_tenant(&tenant, &spending, draw, 0, midnight).budget,
                     BUDGET_NONE);
    spending.tokens_reserved = 100;
    assert_int_equal(budget_check_tenant(&tenant, &spending, draw, 0, midnight).budget,
                     BUDGET_TENANT_DAY);
}

/* One call that uses 10 tokens, if it may. */
static enum budget call_as(struct accounts *accounts, const struct tenant *tenant, const char *name)
{
    struct tab tab = {.accounts = accounts, .clock = &fake_clock};
    tab_open(&tab, tenant, name, 10, 0);
    assert_int_equal(tab_take_slot(&tab), SLOT_HELD);
    enum budget budget = tab_reserve(&tab, (struct draw){.tokens = 10}).budget;
    if (budget == BUDGET_NONE)
        tab_spend(&tab, 10);
    tab_close(&tab);
    return budget;
}

TEST(a_million_tenants_reset_no_budget)
{
    struct config *config = config_text_load("tenants: {'*': {tokens_per_day: 10}}", NULL);
    struct accounts *accounts = accounts_new(config);
    now_ms = 1000;
    int served = 0;
    char name[NAME_SIZE];
    for (int i = 0; i < MILLION; i++) {
        snprintf(name, sizeof name, "%d", i);
        served += call_as(accounts, config->any_tenant, name) == BUDGET_NONE;
    }
    assert_int_equal(served, MAX_UNLISTED_ACCOUNTS + 1);
    assert_int_equal(accounts_count_unlisted(accounts), MAX_UNLISTED_ACCOUNTS);
    assert_int_equal(call_as(accounts, config->any_tenant, "0"), BUDGET_TENANT_DAY);

    now_ms += DAY_MS;
    assert_int_equal(call_as(accounts, config->any_tenant, "new"), BUDGET_NONE);
    assert_int_equal(call_as(accounts, config->any_tenant, "newer"), BUDGET_NONE);
    assert_true(accounts_count_unlisted(accounts) < MAX_UNLISTED_ACCOUNTS);
    accounts_free(accounts);
    config_release(config);
}

static enum budget call_in(struct sessions *sessions, size_t tenant, struct bytes id)
{
    struct visit visit = visit_begin(sessions, tenant == 1 ? "loud" : "quiet", tenant, id, now_ms);
    enum budget budget = visit_reserve(&visit, (struct draw){.tokens = 10}, now_ms).budget;
    if (budget == BUDGET_NONE)
        visit_spend(&visit, 10, 0);
    visit_end(&visit, false, now_ms);
    return budget;
}

static const struct budgets ten_tokens = {.session_tokens = 10, .session_idle_ms = 1000};

TEST(a_million_sessions_reset_no_budget_and_leave_room_for_others)
{
    struct sessions *sessions = sessions_new(&ten_tokens, 1);
    now_ms = 0;
    call_in(sessions, 1, BYTES("first"));
    for (int i = 1; i < MILLION; i++)
        call_in(sessions, 1, (struct bytes){(const char *)&i, sizeof i});
    struct sessions_report report = sessions_report(sessions, now_ms);
    assert_in_range(report.open, MAX_SESSIONS / 2, MAX_SESSIONS);
    assert_int_equal(report.open + report.untracked_calls, MILLION);
    assert_int_equal(call_in(sessions, 1, BYTES("first")), BUDGET_SESSION_TOKENS);
    assert_int_equal(call_in(sessions, 2, BYTES("first")), BUDGET_NONE);
    assert_int_equal(call_in(sessions, 2, BYTES("first")), BUDGET_SESSION_TOKENS);

    struct sessions_report idled = sessions_report(sessions, 1000);
    assert_int_equal(idled.open, 0);
    assert_int_equal(idled.ended[SESSION_ABANDONED][false].count, report.open + 1);
    sessions_free(sessions);
}

TEST(made_up_tenants_leave_room_for_a_listed_ones_budget)
{
    struct sessions *sessions = sessions_new(&ten_tokens, 1);
    now_ms = 0;
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        call_in(sessions, MAX_TENANTS + 1 + i % 1000, (struct bytes){(const char *)&i, sizeof i});
    assert_int_equal(call_in(sessions, 1, BYTES("task")), BUDGET_NONE);
    assert_int_equal(call_in(sessions, 1, BYTES("task")), BUDGET_SESSION_TOKENS);
    sessions_free(sessions);
}

TEST(a_call_under_way_keeps_its_session_and_counts_toward_it)
{
    struct sessions *sessions = sessions_new(&ten_tokens, 1);
    struct visit visit = visit_begin(sessions, "", 0, BYTES("task"), 0);
    assert_int_equal(sessions_report(sessions, 5000).open, 1);
    struct session_use use;
    assert_true(sessions_end(sessions, "", BYTES("task"), SESSION_FAILED, 9000, &use));
    visit_spend(&visit, 7, 0);
    visit_end(&visit, true, 9000);
    assert_int_equal(sessions_report(sessions, 9000).ended[SESSION_FAILED][true].tokens, 7);
    sessions_free(sessions);
}

TEST(a_session_is_found_under_every_tenant_until_it_idles_out)
{
    struct sessions *sessions = sessions_new(&ten_tokens, 1);
    for (int i = 0; i < 3000; i++) {
        char tenant[16];
        snprintf(tenant, sizeof tenant, "t%d", i / 3);
        struct visit visit = visit_begin(sessions, tenant, 0, (struct bytes){&"abc"[i % 3], 1}, 0);
        visit_end(&visit, false, i < 300 ? 0 : 500);
    }
    struct session_use use;
    assert_true(sessions_find(sessions, BYTES("b"), 999, &use));
    assert_int_equal(use.calls, 1000);
    assert_true(sessions_find(sessions, BYTES("b"), 1000, &use));
    assert_int_equal(use.calls, 900);
    assert_false(sessions_find(sessions, BYTES("d"), 999, &use));
    sessions_free(sessions);
}

static void ignore_ring(struct bell *bell)
{
    (void)bell;
}

/* The text of up to that many lines. */
static struct buffer tell(struct sessions *sessions, int64_t lines)
{
    struct bulletin bulletin = {.offset_ms = 1000000, .room = lines};
    sessions_tell(sessions, &bulletin);
    return bulletin.text;
}

TEST(a_session_in_use_is_told_ahead_of_all_that_are_retold)
{
    struct sessions *sessions = sessions_new(&ten_tokens, 1);
    sessions_join(sessions, &(struct bell){.on_ring = ignore_ring});
    now_ms = 1;
    for (int i = 0; i < 1000; i++)
        call_in(sessions, 1, (struct bytes){(const char *)&i, sizeof i});
    struct buffer all = tell(sessions, 1000);
    call_in(sessions, 1, BYTES("busy"));
    struct buffer before = tell(sessions, 1);
    sessions_retell(sessions, true);
    call_in(sessions, 1, BYTES("busy"));
    struct buffer after = tell(sessions, 1);
    struct bytes name = bytes_take(buffer_bytes(&before), 20);
    assert_true(name.len == 20 && bytes_equal(bytes_take(buffer_bytes(&after), 20), name));
    struct buffer rest = tell(sessions, 2000);
    assert_true(rest.len > 0 && !bytes_find(buffer_bytes(&rest), name));
    buffer_free(&all);
    buffer_free(&before);
    buffer_free(&after);
    buffer_free(&rest);
    sessions_free(sessions);
}

static void assert_refusal(struct overrun overrun, enum error_code code, bool retryable,
                           const char *expected)
{
    assert_int_not_equal(overrun.budget, BUDGET_NONE);
    struct ending ending = overrun_ending(&overrun);
    struct buffer words = {0};
    overrun_write(&overrun, "t", &words);
    assert_string_equal(buffer_text(&words), expected);
    assert_true(ending.code == code && ending.retryable == retryable && ending.over_budget);
    buffer_free(&words);
}

static const struct draw MODEL_CALL = {.tokens = 10};
static const struct draw TOOL_CALL = {0};
static const struct draw RETRY = {.retries = 1};

TEST(a_session_is_refused_by_the_limit_that_it_has_reached)
{
    struct budgets budgets = {.session_tokens = 100, .session_retries = 2, .session_time_ms = 9000};
    struct session_spending spent = {.tokens = 60, .tokens_reserved = 39, .retries = 1};
    assert_int_equal(budget_check_session(&budgets, &spent, MODEL_CALL, 8999).budget, BUDGET_NONE);
    assert_int_equal(budget_check_session(&budgets, &spent, RETRY, 0).budget, BUDGET_NONE);
    assert_refusal(budget_check_session(&budgets, &spent, TOOL_CALL, 9000), ERROR_BUDGET_EXHAUSTED,
                   false,
                   "This session has reached budget.session_time (9s). It renews only with a new "
                   "session.");
    spent.tokens_reserved++;
    assert_refusal(budget_check_session(&budgets, &spent, MODEL_CALL, 0), ERROR_BUDGET_EXHAUSTED,
                   true,
                   "This session has reached budget.session_tokens (100). Calls under way hold "
                   "what is left; try again when one has ended.");
    spent = (struct session_spending){.tokens = 100, .retries = 2};
    assert_refusal(budget_check_session(&budgets, &spent, MODEL_CALL, 0), ERROR_BUDGET_EXHAUSTED,
                   false,
                   "This session has reached budget.session_tokens (100). It renews only with a "
                   "new session.");
    assert_int_equal(budget_check_session(&budgets, &spent, TOOL_CALL, 0).budget, BUDGET_NONE);
    assert_int_equal(budget_check_session(&budgets, &spent, RETRY, 0).budget,
                     BUDGET_SESSION_RETRIES);
    budgets = (struct budgets){.session_retries = ANY_RETRIES};
    assert_int_equal(budget_check_session(&budgets, &spent, RETRY, 9000).budget, BUDGET_NONE);
}

TEST(a_tenants_day_stops_models_alone_and_is_remembered_until_it_is_over)
{
    const struct tenant tenant = {.tokens_per_day = 100};
    struct tenant_spending spent = {.tokens_reserved = 100};
    assert_refusal(budget_check_tenant(&tenant, &spent, MODEL_CALL, 0, 0), ERROR_BUDGET_EXHAUSTED,
                   true,
                   "Tenant t has reached its limit tokens_per_day (100). Calls under way hold what "
                   "is left; try again when one has ended.");
    budget_spend_daily(&spent, 100, 0);
    assert_refusal(budget_check_tenant(&tenant, &spent, MODEL_CALL, 0, DAY_MS / 2),
                   ERROR_BUDGET_EXHAUSTED, false,
                   "Tenant t has reached its limit tokens_per_day (100). It renews at 00:00 UTC, "
                   "in 12h.");
    assert_int_equal(budget_check_tenant(&tenant, &spent, TOOL_CALL, 0, 0).budget, BUDGET_NONE);
    assert_false(budget_is_untouched(&spent, 0, DAY_MS - 1));
    assert_true(budget_is_untouched(&spent, 0, DAY_MS));
}

TEST(a_tenants_retries_renew_evenly_unless_it_may_have_none)
{
    struct tenant tenant = {.retries_per_minute = 0};
    struct tenant_spending spent = {0};
    assert_refusal(budget_check_tenant(&tenant, &spent, RETRY, 0, 0), ERROR_RATE_LIMITED, false,
                   "Tenant t has reached its limit retries_per_minute (0). It does not renew.");
    allotment_take(&spent.retries, ANY_RETRIES, 1000, 0);
    assert_true(budget_is_untouched(&spent, 0, 0));
    tenant.retries_per_minute = 2;
    allotment_take(&spent.retries, 2, 2, 0);
    assert_refusal(budget_check_tenant(&tenant, &spent, RETRY, 500, 0), ERROR_RATE_LIMITED, true,
                   "Tenant t has reached its limit retries_per_minute (2). It renews in 30s.");
    assert_false(budget_is_untouched(&spent, 59999, 0));
    assert_true(budget_is_untouched(&spent, 60000, 0));
}

TEST(the_rate_with_the_longest_wait_is_the_one_that_is_named)
{
    const struct budgets budgets = {.tpm = 60, .request_tokens = 100};
    const struct tenant tenant = {.rpm = 1, .tpm = 600};
    struct allotment all = {0};
    struct tenant_spending spent = {0};
    allotment_take(&all, budgets.tpm, 60, 0);
    allotment_take(&spent.tokens, tenant.tpm, 600, 0);
    assert_false(budget_is_untouched(&spent, 0, 0));
    assert_refusal(budget_pace(&budgets, all, &tenant, &spent, 10, 0), ERROR_BUDGET_EXHAUSTED, true,
                   "All calls together have reached budget.tpm (60). It renews in 10s.");
    allotment_take(&spent.requests, tenant.rpm, 1, 0);
    assert_false(budget_is_untouched(&spent, 0, 0));
    assert_refusal(budget_pace(&budgets, all, &tenant, &spent, 10, 0), ERROR_RATE_LIMITED, true,
                   "Tenant t has reached its limit rpm (1). It renews in 1m.");
    assert_int_equal(budget_pace(&budgets, all, NULL, NULL, 0, 0).budget, BUDGET_NONE);

    assert_int_equal(budget_check_call(&budgets, 90, MODEL_CALL).budget, BUDGET_NONE);
    assert_refusal(budget_check_call(&budgets, 91, MODEL_CALL), ERROR_BUDGET_EXHAUSTED, false,
                   "This call would exceed budget.request_tokens (100). It renews with each call, "
                   "whose prompt must fit in it.");
    assert_int_equal(budget_tokens_of(&(struct usage){.input = 5, .output = -9}), 0);
}

TEST(a_refusal_hides_neither_a_verdict_nor_an_unknown_effect)
{
    struct ledger ledger = {.repeat = REPEAT_SAFE, .effect = EFFECT_UNKNOWN};
    struct step step = {.verdict.class = CLASS_UNAVAILABLE};
    const struct ending ours = {.code = ERROR_TOOL_UNAVAILABLE};
    const struct ending theirs = {.verbatim = &step};
    assert_true(overrun_may_replace(&ours, &ledger) && overrun_may_replace(&theirs, &ledger));
    static const enum attempt_class verdicts[] = {CLASS_BAD_REQUEST, CLASS_NOT_FOUND, CLASS_CONTEXT,
                                                  CLASS_FILTERED};
    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        step.verdict.class = verdicts[i];
        assert_false(overrun_may_replace(&theirs, &ledger));
    }
    ledger.repeat = REPEAT_NEVER;
    assert_false(overrun_may_replace(&ours, &ledger));
    ledger.effect = EFFECT_NONE;
    assert_true(overrun_may_replace(&ours, &ledger));
}

RUN_TESTS(cmocka_unit_test(mistakes_in_tenants_are_refused),
          cmocka_unit_test(only_keys_for_all_tenants_open_the_port),
          cmocka_unit_test(a_rate_gives_a_minute_at_once_and_then_evenly),
          cmocka_unit_test(a_huge_prompt_waits_for_a_whole_minute_and_a_huge_usage_is_forgiven),
          cmocka_unit_test(a_day_renews_at_midnight_and_not_when_the_clock_goes_back),
          cmocka_unit_test(a_million_tenants_reset_no_budget),
          cmocka_unit_test(a_million_sessions_reset_no_budget_and_leave_room_for_others),
          cmocka_unit_test(made_up_tenants_leave_room_for_a_listed_ones_budget),
          cmocka_unit_test(a_call_under_way_keeps_its_session_and_counts_toward_it),
          cmocka_unit_test(a_session_is_found_under_every_tenant_until_it_idles_out),
          cmocka_unit_test(a_session_in_use_is_told_ahead_of_all_that_are_retold),
          cmocka_unit_test(a_session_is_refused_by_the_limit_that_it_has_reached),
          cmocka_unit_test(a_tenants_day_stops_models_alone_and_is_remembered_until_it_is_over),
          cmocka_unit_test(a_tenants_retries_renew_evenly_unless_it_may_have_none),
          cmocka_unit_test(the_rate_with_the_longest_wait_is_the_one_that_is_named),
          cmocka_unit_test(a_refusal_hides_neither_a_verdict_nor_an_unknown_effect))
