#include "support/store_rig.h"
#include "support/unit.h"

#include <stdio.h>
#include <unistd.h>

enum { ROOMY = 64 * 1024 * 1024 };

static struct claim both(const char *key, const char *step)
{
    return with_name(keyed(key, "pay"), RECORD_CHECKPOINT, step);
}

static struct claim step_alone(const char *step)
{
    return only(keyed(step, "pay"), RECORD_CHECKPOINT);
}

TEST(a_key_runs_once_and_is_replayed_after_a_restart)
{
    rig_start(ROOMY);
    rig_run(keyed("k", "pay"), SETTLED_FREE, NULL);
    rig_run(keyed("k", "pay"), SETTLED_DONE, "paid");
    rig_run(keyed("bare", "pay"), SETTLED_DONE, NULL);
    rig_reopen();
    struct claim again = keyed("k", "pay");
    assert_int_equal(rig_claim(&again), CLAIM_ANSWERED);
    assert_int_equal(again.answer.status, 200);
    assert_string_equal(again.answer.upstream, "bank");
    assert_bytes(headers_get(&again.answer.headers, "link"), "a:b");
    assert_bytes(held_bytes(&again.answer.body), "paid");
    stored_answer_free(&again.answer);
    assert_int_equal(rig_try(keyed("k", "other"), NULL), CLAIM_MISMATCH);
    assert_int_equal(rig_try(keyed("bare", "pay"), NULL), CLAIM_EXECUTED);
    rig_stop();
}

TEST(a_derived_key_lets_only_a_refused_request_be_corrected)
{
    rig_start(ROOMY);
    struct claim wrong = only(keyed("d", "wrong"), RECORD_DERIVED);
    assert_int_equal(rig_claim(&wrong), CLAIM_GRANTED);
    rig_settle(&wrong, SETTLED_DONE, 422, BYTES("no"));
    assert_int_equal(rig_try(only(keyed("d", "wrong"), RECORD_DERIVED), "no"), CLAIM_ANSWERED);
    rig_run(only(keyed("d", "right"), RECORD_DERIVED), SETTLED_DONE, "yes");
    assert_int_equal(rig_try(only(keyed("d", "third"), RECORD_DERIVED), "yes"), CLAIM_ANSWERED);
    rig_stop();
}

TEST(an_unsettled_derived_key_remembers_the_request_that_left)
{
    static const char *const requests[] = {"reworded", "reworded", "first"};
    rig_start(ROOMY);
    rig_run(only(keyed("d", "first"), RECORD_DERIVED), SETTLED_UNKNOWN, NULL);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct claim claim = only(keyed("d", requests[i]), RECORD_DERIVED);
        assert_int_equal(rig_claim(&claim), CLAIM_UNSETTLED);
        assert_int_equal(claim.other_request, i < 2);
        rig_settle(&claim, SETTLED_UNKNOWN, 0, NO_BYTES);
    }
    rig_stop();
}

TEST(either_of_two_names_answers_and_lends_the_answer_to_a_new_one)
{
    rig_start(ROOMY);
    rig_run(both("k", "s"), SETTLED_DONE, "paid");
    assert_int_equal(rig_try(step_alone("s"), "paid"), CLAIM_ANSWERED);
    assert_int_equal(rig_try(both("new", "s"), "paid"), CLAIM_ANSWERED);
    assert_int_equal(rig_try(keyed("new", "pay"), "paid"), CLAIM_ANSWERED);
    rig_stop();
}

static bool three_wait(const struct store_report *report)
{
    return report->waiting == 3;
}

TEST(duplicates_wait_in_order_and_may_withdraw)
{
    rig_start(ROOMY);
    struct claim first = both("k", "s");
    struct claim others[] = {keyed("k", "pay"), keyed("k", "pay"), keyed("k", "pay")};
    assert_int_equal(rig_claim(&first), CLAIM_GRANTED);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        store_claim(rig.store, &others[i]);
    rig_await_report(three_wait);
    assert_int_equal(rig_try(keyed("k", "other"), NULL), CLAIM_MISMATCH);
    store_withdraw(rig.store, &others[0]);
    rig_await(&others[0].task);
    assert_int_equal(others[0].result, CLAIM_WITHDRAWN);

    rig_settle(&first, SETTLED_FREE, 0, NO_BYTES);
    rig_await(&others[1].task);
    assert_int_equal(others[1].result, CLAIM_GRANTED);
    rig_settle(&others[1], SETTLED_DONE, 200, BYTES("paid"));
    rig_await(&others[2].task);
    assert_int_equal(others[2].result, CLAIM_ANSWERED);
    assert_true(others[2].waited);
    stored_answer_free(&others[2].answer);
    rig_stop();
}

TEST(an_unknown_effect_keeps_its_intent_and_escalation_until_it_is_verified)
{
    rig_start(ROOMY);
    struct claim first = both("k", "s");
    assert_int_equal(rig_claim(&first), CLAIM_GRANTED);
    first.intent = (struct intent){.upstream = "second", .sent_key = "other-key"};
    struct store_task task = rig_task();
    store_redirect(rig.store, &first, &task);
    rig_await(&task);
    rig_settle(&first, SETTLED_UNKNOWN, 0, NO_BYTES);
    char id[ESCALATION_ID_SIZE];
    memcpy(id, rig_escalation, sizeof id);
    rig_reopen();

    struct claim again = keyed("k", "pay");
    assert_int_equal(rig_claim(&again), CLAIM_UNSETTLED);
    assert_string_equal(again.intent.upstream, "second");
    assert_string_equal(again.intent.sent_key, "other-key");
    assert_int_equal(rig_resolve(id, ESCALATION_EXECUTED), RESOLUTION_IN_USE);
    rig_settle(&again, SETTLED_UNKNOWN, 0, NO_BYTES);
    assert_string_equal(rig_escalation, id);
    assert_int_equal(store_report(rig.store).open_escalations, 1);

    /* The checkpoint stands for the same side effect, so it must not be verified alongside. */
    struct claim verifier = keyed("k", "pay");
    struct claim sibling = step_alone("s");
    assert_int_equal(rig_claim(&verifier), CLAIM_UNSETTLED);
    store_claim(rig.store, &sibling);
    rig_settle(&verifier, SETTLED_DONE, 200, BYTES("found"));
    rig_await(&sibling.task);
    assert_bytes(held_bytes(&sibling.answer.body), "found");
    stored_answer_free(&sibling.answer);
    assert_int_equal(store_report(rig.store).open_escalations, 0);
    rig_stop();
}

TEST(each_resolution_settles_all_records)
{
    rig_start(ROOMY);
    assert_int_equal(rig_resolve("esc_none", ESCALATION_EXECUTED), RESOLUTION_NOT_FOUND);
    assert_int_not_equal(access(rig.config.store.path, F_OK), 0);

    rig_run(both("k", "s"), SETTLED_UNKNOWN, NULL);
    assert_int_equal(rig_resolve(rig_escalation, ESCALATION_NOT_EXECUTED), RESOLUTION_MADE);
    assert_int_equal(rig_resolve(rig_escalation, ESCALATION_NOT_EXECUTED), RESOLUTION_MADE);
    assert_int_equal(rig_resolve(rig_escalation, ESCALATION_EXECUTED), RESOLUTION_TOO_LATE);

    rig_run(both("k", "s"), SETTLED_UNKNOWN, NULL);
    assert_int_equal(rig_resolve(rig_escalation, ESCALATION_DISMISSED), RESOLUTION_MADE);
    struct claim blocked = keyed("k", "pay");
    assert_int_equal(rig_claim(&blocked), CLAIM_UNSETTLED);
    rig_settle(&blocked, SETTLED_UNKNOWN, 0, NO_BYTES);
    assert_int_equal(store_report(rig.store).open_escalations, 0);
    assert_int_equal(rig_resolve(rig_escalation, ESCALATION_EXECUTED), RESOLUTION_MADE);
    assert_int_equal(rig_try(keyed("k", "pay"), NULL), CLAIM_EXECUTED);
    assert_int_equal(rig_try(step_alone("s"), NULL), CLAIM_EXECUTED);
    rig_stop();
}

static struct claim brief(const char *key)
{
    struct claim claim = keyed(key, "pay");
    claim.keep_ms = 0;
    return claim;
}

TEST(an_unknown_effect_expires_only_once_it_is_dismissed)
{
    rig_start(ROOMY);
    rig_run(brief("k"), SETTLED_DONE, "paid");
    rig_run(brief("k"), SETTLED_UNKNOWN, NULL);
    rig_reopen();
    struct claim blocked = brief("k");
    assert_int_equal(rig_claim(&blocked), CLAIM_UNSETTLED);
    rig_settle(&blocked, SETTLED_UNKNOWN, 0, NO_BYTES);
    assert_int_equal(rig_resolve(rig_escalation, ESCALATION_DISMISSED), RESOLUTION_MADE);
    rig_run(brief("k"), SETTLED_FREE, NULL);
    rig_stop();
}

static void keep_stale(struct bytes accept, const char *body)
{
    struct digest id = digest_of("lookup");
    struct header field = {BYTES("accept"), accept};
    struct stored_answer answer = rig_answer(200, bytes_of(body));
    store_keep_stale(rig.store, &id, &(struct headers){&field, 1, 1}, &answer, HOUR_MS);
}

static void assert_stale(struct bytes accept, int64_t max_age_ms, const char *body)
{
    struct header field = {BYTES("Accept"), accept};
    struct stale_search search = {.task = rig_task(),
                                  .id = digest_of("lookup"),
                                  .request = {&field, 1, 1},
                                  .max_age_ms = max_age_ms};
    store_find_stale(rig.store, &search);
    rig_await(&search.task);
    assert_int_equal(search.found, body[0] != '\0');
    assert_bytes(held_bytes(&search.answer.body), body);
    stored_answer_free(&search.answer);
}

TEST(the_last_good_answer_is_kept_for_each_variant)
{
    rig_start(ROOMY);
    keep_stale(BYTES("json"), "old");
    keep_stale(BYTES("json"), "new");
    keep_stale(BYTES("xml"), "other");
    assert_stale(BYTES("json"), HOUR_MS, "new");
    assert_stale(BYTES("xml"), HOUR_MS, "other");
    assert_stale(BYTES("csv"), HOUR_MS, "");
    usleep(2000);
    assert_stale(BYTES("json"), 0, "");
    rig_stop();
}

static struct session_search find_session(const char *name, bool forget)
{
    struct session_search search = {.task = rig_task(), .session = name, .forget = forget};
    store_find_session(rig.store, &search);
    rig_await(&search.task);
    assert_null(search.task.problem);
    return search;
}

TEST(a_session_lists_its_checkpoints_and_forgets_the_settled)
{
    enum { STEPS = SESSION_MAX_SHOWN + 10 };
    static struct claim steps[STEPS];
    static struct settlement settlements[STEPS];
    rig_start(ROOMY);
    rig_run(step_alone("doubtful"), SETTLED_UNKNOWN, NULL);
    rig_run(only(brief("expired"), RECORD_CHECKPOINT), SETTLED_DONE, "gone");
    for (size_t i = 0; i < STEPS; i++) {
        char name[16];
        snprintf(name, sizeof name, "%zu", i);
        steps[i] = step_alone(name);
        store_claim(rig.store, &steps[i]);
    }
    for (size_t i = 0; i < STEPS; i++) {
        rig_await(&steps[i].task);
        settlements[i] =
            (struct settlement){.task = rig_task(), .claim = &steps[i], .as = SETTLED_DONE};
        store_settle(rig.store, &settlements[i]);
    }
    for (size_t i = 0; i < STEPS; i++)
        rig_await(&settlements[i].task);

    struct session_search all = find_session("task", false);
    assert_int_equal(all.total, STEPS + 1);
    assert_int_equal(all.count, SESSION_MAX_SHOWN);
    assert_string_equal(all.checkpoints[0].escalation, rig_escalation);
    assert_true(all.checkpoints[1].settled);
    session_search_free(&all);
    struct session_search left = find_session("task", true);
    assert_in_range(left.forgotten, STEPS, STEPS + 1);
    assert_int_equal(left.total, 1);
    session_search_free(&left);
    rig_run(step_alone("1000"), SETTLED_FREE, NULL);
    rig_stop();
}

TEST(long_session_names_that_begin_alike_are_kept_apart)
{
    char names[2][300];
    rig_start(ROOMY);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(names[i], sizeof names[i], "%0299zu", i);
        struct claim step = step_alone(names[i]);
        step.session = bytes_of(names[i]);
        rig_run(step, SETTLED_DONE, "done");
    }
    assert_int_equal(find_session(names[0], true).forgotten, 1);
    struct session_search other = find_session(names[1], false);
    assert_int_equal(other.count, 1);
    session_search_free(&other);
    rig_stop();
}

/* The rest has two stores on one Redis. Each takes its turn as rig.store. */

static struct store *other_store(void)
{
    struct store *first = rig.store;
    rig.store = NULL;
    rig_reopen();
    return first;
}

static bool one_waits(const struct store_report *report)
{
    return report->waiting == 1;
}

TEST(a_replica_waits_for_the_holder_on_another_and_cannot_resolve_under_it)
{
    rig_start(ROOMY);
    struct store *holder = other_store();
    struct store *other = rig.store;
    rig_run(both("k", "s"), SETTLED_UNKNOWN, NULL);
    struct claim verifier = keyed("k", "pay");
    rig.store = holder;
    assert_int_equal(rig_claim(&verifier), CLAIM_UNSETTLED);

    rig.store = other;
    assert_int_equal(rig_resolve(rig_escalation, ESCALATION_NOT_EXECUTED), RESOLUTION_IN_USE);
    assert_int_equal(rig_try(keyed("k", "other"), NULL), CLAIM_MISMATCH);
    struct claim leaver = keyed("k", "pay");
    store_claim(other, &leaver);
    rig_await_report(one_waits);
    store_withdraw(other, &leaver);
    rig_await(&leaver.task);
    assert_int_equal(leaver.result, CLAIM_WITHDRAWN);
    struct claim sibling = step_alone("s");
    store_claim(other, &sibling);
    rig_await_report(one_waits);

    rig.store = holder;
    rig_settle(&verifier, SETTLED_DONE, 200, BYTES("found"));
    rig_await(&sibling.task);
    assert_bytes(held_bytes(&sibling.answer.body), "found");
    stored_answer_free(&sibling.answer);
    store_free(other);
    rig_stop();
}

TEST(of_two_replicas_that_race_for_a_key_one_is_granted_it)
{
    enum { KEYS = 300 };
    static struct claim claims[KEYS][2];
    rig_start(ROOMY);
    struct store *stores[2] = {other_store()};
    stores[1] = rig.store;
    for (size_t i = 0; i < KEYS; i++)
        for (size_t side = 0; side < 2; side++) {
            char key[16];
            snprintf(key, sizeof key, "%zu", i);
            claims[i][side] = keyed(key, "pay");
            store_claim(stores[side], &claims[i][side]);
        }
    for (size_t i = 0; i < KEYS; i++) {
        while (claims[i][0].task.done && claims[i][1].task.done)
            rig_await_any();
        size_t first = claims[i][0].task.done != NULL;
        assert_int_equal(claims[i][first].result, CLAIM_GRANTED);
        rig.store = stores[first];
        assert_null(rig_settle(&claims[i][first], SETTLED_DONE, 200, BYTES("paid")));
    }
    size_t answers = 0;
    for (size_t i = 0; i < KEYS; i++)
        for (size_t side = 0; side < 2; side++) {
            rig_await(&claims[i][side].task);
            answers += bytes_is(held_bytes(&claims[i][side].answer.body), "paid");
            stored_answer_free(&claims[i][side].answer);
        }
    assert_int_equal(answers, KEYS);
    store_free(stores[0]);
    rig.store = stores[1];
    rig_stop();
}

TEST(of_two_replicas_that_resolve_an_escalation_differently_one_is_too_late)
{
    rig_start(ROOMY);
    struct store *stores[2] = {other_store()};
    stores[1] = rig.store;
    for (int round = 0; round < 50; round++) {
        char key[16];
        snprintf(key, sizeof key, "%d", round);
        rig_run(keyed(key, "pay"), SETTLED_UNKNOWN, NULL);
        struct resolution words[] = {{.task = rig_task(), .state = ESCALATION_EXECUTED},
                                     {.task = rig_task(), .state = ESCALATION_NOT_EXECUTED}};
        for (size_t side = 0; side < 2; side++) {
            memcpy(words[side].id, rig_escalation, sizeof words[side].id);
            store_resolve_escalation(stores[side], &words[side]);
        }
        rig_await(&words[0].task);
        rig_await(&words[1].task);
        size_t winner = words[0].result != RESOLUTION_MADE;
        assert_int_equal(words[winner].result, RESOLUTION_MADE);
        assert_int_equal(words[!winner].result, RESOLUTION_TOO_LATE);
        for (size_t side = 0; side < 2; side++) {
            assert_int_equal(words[side].found.count, 1);
            assert_int_equal(words[side].found.items->state, words[winner].state);
            escalation_list_free(&words[side].found);
        }
        if (words[winner].state == ESCALATION_EXECUTED)
            assert_int_equal(rig_try(keyed(key, "pay"), NULL), CLAIM_EXECUTED);
        else
            rig_run(keyed(key, "pay"), SETTLED_FREE, NULL);
    }
    store_free(stores[0]);
    rig_stop();
}

TEST(large_answers_cross_to_another_replica_whole)
{
    static char body[STORED_ANSWER_MAX + 1];
    memset(body, 'x', STORED_ANSWER_MAX);
    rig_start(ROOMY);
    rig_run(both("k", "s"), SETTLED_DONE, body);
    rig_reopen();
    assert_int_equal(rig_try(step_alone("s"), body), CLAIM_ANSWERED);
    rig_stop();
}

TEST(a_notice_that_falls_due_during_a_search_is_not_taken_unseen)
{
    rig_start(ROOMY);
    rig_run(keyed("k", "pay"), SETTLED_UNKNOWN, NULL);
    for (int round = 0; round < 100; round++) {
        struct notice_result notice = {.task = rig_task(), .again_in_ms = 2};
        memcpy(notice.id, rig_escalation, sizeof notice.id);
        store_note_notice(rig.store, &notice);
        rig_await(&notice.task);
        for (int64_t wait_ms = 1; wait_ms > 0;) {
            struct escalation_search search = {
                .task = rig_task(), .filter = FIND_UNPOSTED, .limit = 1};
            store_find_escalations(rig.store, &search);
            rig_await(&search.task);
            assert_int_equal(search.found.count, 1);
            wait_ms = search.found.items->notice_due_ms - search.now_ms;
            assert_true(wait_ms <= notice.again_in_ms);
            escalation_list_free(&search.found);
        }
    }
    rig_stop();
}

int main(void)
{
    const struct CMUnitTest either[] = {
        cmocka_unit_test(a_key_runs_once_and_is_replayed_after_a_restart),
        cmocka_unit_test(a_derived_key_lets_only_a_refused_request_be_corrected),
        cmocka_unit_test(an_unsettled_derived_key_remembers_the_request_that_left),
        cmocka_unit_test(either_of_two_names_answers_and_lends_the_answer_to_a_new_one),
        cmocka_unit_test(duplicates_wait_in_order_and_may_withdraw),
        cmocka_unit_test(an_unknown_effect_keeps_its_intent_and_escalation_until_it_is_verified),
        cmocka_unit_test(each_resolution_settles_all_records),
        cmocka_unit_test(an_unknown_effect_expires_only_once_it_is_dismissed),
        cmocka_unit_test(the_last_good_answer_is_kept_for_each_variant),
        cmocka_unit_test(long_session_names_that_begin_alike_are_kept_apart),
        cmocka_unit_test(a_session_lists_its_checkpoints_and_forgets_the_settled)};
    const struct CMUnitTest fleet[] = {
        cmocka_unit_test(a_replica_waits_for_the_holder_on_another_and_cannot_resolve_under_it),
        cmocka_unit_test(of_two_replicas_that_race_for_a_key_one_is_granted_it),
        cmocka_unit_test(a_notice_that_falls_due_during_a_search_is_not_taken_unseen),
        cmocka_unit_test(of_two_replicas_that_resolve_an_escalation_differently_one_is_too_late),
        cmocka_unit_test(large_answers_cross_to_another_replica_whole),
    };
    return cmocka_run_group_tests_name("file", either, NULL, NULL) +
           cmocka_run_group_tests_name("redis", either, rig_start_redis, rig_stop_redis) +
           cmocka_run_group_tests_name("fleet", fleet, rig_start_redis, rig_stop_redis);
}
