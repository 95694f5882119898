/* The planner and the ending, when a call is run again with a changed request. */
#include "base/clock.h"
#include "policy/ending.h"
#include "support/rig.h"
#include "support/unit.h"

enum { A, B };

struct table {
    struct rig *rig;
    struct ledger *ledger;
    struct target_view views[2];
    struct situation situation;
};

static void lay(struct table *table)
{
    table->rig = rig_new("defaults: {retry: {attempts: 2, failover_wait: 0s}}\n"
                         "upstreams:\n"
                         "  a: {url: 'http://127.0.0.1:1/v1', api: openai, key: aaaa}\n"
                         "  b: {url: 'http://127.0.0.1:2/v1', api: openai, key: bbbb}\n"
                         "routes: [{path: /two, to: [a, b]}]\n");
    table->ledger = ledger_new();
    table->ledger->deadline_ms = NEVER_MS;
    table->views[A] = table->views[B] =
        (struct target_view){.admission = ADMIT_FREELY, .retry_budget_left = true};
    table->situation = (struct situation){.ledger = table->ledger,
                                          .route = table->rig->desk.commons->config->routes,
                                          .views = table->views};
}

static void clear(struct table *table)
{
    ledger_free(table->ledger);
    rig_free(table->rig);
}

/* Has every attempt end in that class, until the planner gives up. Returns their number. */
static int play_round(struct table *table, enum attempt_class class)
{
    struct ledger *ledger = table->ledger;
    struct random random = {1};
    int before = ledger->attempts;
    ledger->round_start = ledger->step_count;
    for (struct plan plan; (plan = plan_next(&table->situation, &random)).action != PLAN_GIVE_UP;) {
        int64_t now_ms = table->situation.now_ms = later(table->situation.now_ms, plan.until_ms);
        if (plan.action != PLAN_SEND)
            continue;
        ledger_add(ledger, &(struct step){.target = plan.target,
                                          .started_ms = now_ms,
                                          .ended_ms = now_ms,
                                          .answered = true,
                                          .verdict = {.class = class, .effect = EFFECT_UNKNOWN}});
        schedule_retry(ledger, &table->situation.route->targets[plan.target].policy.retry, &random);
    }
    return ledger->attempts - before;
}

TEST(each_round_has_its_own_attempts_and_its_own_ending)
{
    struct table table;
    lay(&table);
    assert_int_equal(play_round(&table, CLASS_CONTEXT), 2);
    assert_non_null(decide_ending(&table.situation, false, false).verbatim);
    assert_int_equal(play_round(&table, CLASS_UNAVAILABLE), 4);
    assert_int_equal(decide_ending(&table.situation, false, false).code,
                     ERROR_UPSTREAM_UNAVAILABLE);
    assert_int_equal(play_round(&table, CLASS_BAD_REQUEST), 1);
    assert_int_equal(play_round(&table, CLASS_TIMEOUT), 4);
    assert_int_equal(decide_ending(&table.situation, false, false).code, ERROR_TIMEOUT);
    clear(&table);
}

TEST(a_new_round_does_not_repeat_an_effect)
{
    struct table table;
    lay(&table);
    table.ledger->repeat = REPEAT_NEVER;
    assert_int_equal(play_round(&table, CLASS_RESET), 1);
    assert_int_equal(play_round(&table, CLASS_RESET), 0);
    clear(&table);
}

TEST(a_refused_retry_does_not_hide_a_doubt_from_a_stream_that_has_begun)
{
    struct table table;
    lay(&table);
    table.ledger->repeat = REPEAT_SAME_UPSTREAM;
    ledger_add(table.ledger, &(struct step){.verdict = classify_fault(FAULT_SHORT_BODY, true)});
    ledger_add(table.ledger,
               &(struct step){.answered = true,
                              .verdict = {.class = CLASS_BAD_REQUEST, .effect = EFFECT_UNKNOWN}});
    assert_non_null(decide_ending(&table.situation, false, true).verbatim);
    table.ledger->status = 200;
    assert_int_equal(decide_ending(&table.situation, false, true).code, ERROR_OUTCOME_UNKNOWN);
    clear(&table);
}

RUN_TESTS(cmocka_unit_test(a_refused_retry_does_not_hide_a_doubt_from_a_stream_that_has_begun),
          cmocka_unit_test(each_round_has_its_own_attempts_and_its_own_ending),
          cmocka_unit_test(a_new_round_does_not_repeat_an_effect))
