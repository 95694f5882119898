#include "policy/budget.h"
#include "state/packing.h"
#include "state/store_parts.h"
#include "support/store_rig.h"
#include "support/unit.h"

#include <semaphore.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KIB = 1024, SMALL_STORE = 256 * KIB, LARGE = 100 * KIB };

static const char *large_body(void)
{
    static char body[LARGE + 1];
    return memset(body, 'x', LARGE);
}

static struct claim numbered(int number)
{
    char key[16];
    snprintf(key, sizeof key, "%d", number);
    return keyed(key, "pay");
}

static void assert_refused(const char *words)
{
    struct claim claim = keyed("refused", "pay");
    assert_int_equal(rig_claim(&claim), CLAIM_FAILED);
    assert_string_equal(claim.task.problem, words);
}

static bool is_well(const struct store_report *report)
{
    return !report->problem && report->unwritten == 0;
}

TEST(eviction_takes_repeatable_checkpoints_then_answers_and_leaves_keys_done)
{
    rig_start(SMALL_STORE);
    struct claim step = only(keyed("step", "ask"), RECORD_CHECKPOINT);
    step.side_effect = false;
    rig_run(numbered(1), SETTLED_DONE, large_body());
    rig_run(step, SETTLED_DONE, large_body());
    assert_int_equal(rig_try(numbered(1), large_body()), CLAIM_ANSWERED);
    rig_run(step, SETTLED_FREE, NULL);
    rig_run(numbered(2), SETTLED_DONE, large_body());
    assert_int_equal(rig_try(numbered(1), NULL), CLAIM_EXECUTED);
    assert_int_equal(rig_try(numbered(2), large_body()), CLAIM_ANSWERED);
    assert_in_range(store_report(rig.store).size, LARGE, SMALL_STORE);
    rig_stop();
}

TEST(a_store_with_nothing_to_evict_refuses_claims_but_settles)
{
    static struct claim held[256];
    rig_start(SMALL_STORE);
    int count = 0;
    for (;; count++) {
        assert_true(count < (int)COUNT_OF(held));
        held[count] = numbered(count);
        memset(held[count].intent.sent_key, 'k', SENT_KEY_SIZE - 1);
        if (rig_claim(&held[count]) != CLAIM_GRANTED)
            break;
    }
    assert_refused("it has reached store.max_size");
    assert_null(rig_settle(&held[0], SETTLED_DONE, 200, NO_BYTES));
    assert_int_equal(rig_try(numbered(0), NULL), CLAIM_EXECUTED);
    for (int i = 1; i < count; i++)
        assert_null(rig_settle(&held[i], SETTLED_FREE, 0, NO_BYTES));
    rig_run(numbered(count), SETTLED_DONE, "paid");
    rig_stop();
}

static bool is_nearly_empty(const struct store_report *report)
{
    return report->size < LARGE;
}

TEST(expired_records_give_back_their_room)
{
    rig_start(SMALL_STORE);
    struct claim claim = numbered(1);
    claim.keep_ms = 0;
    rig_run(claim, SETTLED_DONE, large_body());
    assert_true(store_report(rig.store).size > LARGE);
    rig_await_report(is_nearly_empty);
    rig_stop();
}

TEST(an_answer_that_the_budget_cannot_hold_fails_the_claim)
{
    rig_start(SMALL_STORE);
    rig_run(keyed("refused", "pay"), SETTLED_DONE, large_body());
    size_t room = rig.budget.limit - KIB;
    assert_true(memory_take(&rig.budget, room, 0));
    assert_refused("limits.memory has no room for the stored answer");
    memory_give_back(&rig.budget, room);
    rig_stop();
}

TEST(a_settlement_that_meets_a_locked_file_is_written_later)
{
    rig_start(SMALL_STORE);
    struct claim claim = numbered(1);
    assert_int_equal(rig_claim(&claim), CLAIM_GRANTED);
    sqlite3 *other = NULL;
    sqlite3_open(rig.config.store.path, &other);
    sqlite3_busy_timeout(other, 10000);
    assert_int_equal(sqlite3_exec(other, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    assert_non_null(rig_settle(&claim, SETTLED_DONE, 200, BYTES("paid")));
    assert_refused("its file is locked by another process");
    sqlite3_close(other);
    rig_await_report(is_well);
    assert_int_equal(rig_try(numbered(1), "paid"), CLAIM_ANSWERED);
    rig_stop();
}

TEST(a_full_disk_neither_frees_nor_escalates_a_call_under_way)
{
    rig_start(SMALL_STORE);
    struct claim settled = numbered(1);
    struct claim under_way = numbered(2);
    assert_int_equal(rig_claim(&settled), CLAIM_GRANTED);
    assert_int_equal(rig_claim(&under_way), CLAIM_GRANTED);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){KIB, usual.rlim_max});
    const char *problem = rig_settle(&settled, SETTLED_DONE, 200, bytes_of(large_body()));
    struct claim refused = numbered(3);
    rig_claim(&refused);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_string_equal(problem, "its disk is full");
    assert_string_equal(refused.task.problem, "its disk is full");

    assert_int_equal(rig_try(numbered(1), NULL), CLAIM_EXECUTED);
    assert_int_equal(store_report(rig.store).open_escalations, 0);
    assert_null(rig_settle(&under_way, SETTLED_FREE, 0, NO_BYTES));
    rig_run(numbered(3), SETTLED_DONE, "paid");
    rig_stop();
}

static sem_t disk_hangs;
static sem_t disk_is_back;

static bool hang(struct store *store, struct order *order)
{
    (void)store;
    (void)order;
    sem_post(&disk_hangs);
    sem_wait(&disk_is_back);
    return true;
}

TEST(a_stalled_store_refuses_claims_at_once_and_queues_results_within_a_bound)
{
    static const struct order_type hanging = {.creates = true, .apply = hang};
    static struct ledger ledger;
    rig_start(SMALL_STORE);
    sem_init(&disk_hangs, 0, 0);
    sem_init(&disk_is_back, 0, 0);
    struct claim claim = numbered(1);
    assert_int_equal(rig_claim(&claim), CLAIM_GRANTED);
    struct store_task stuck = rig_task();
    int64_t before_ms = clock_now_ms(&rig.store->clock);
    store_ask(rig.store, &hanging, &stuck);
    sem_wait(&disk_hangs);
    assert_true(rig.store->stalls_at_ms >= before_ms + STORE_STALL_MS);
    rig.store->stalls_at_ms = before_ms;
    assert_refused("it has stopped responding");
    assert_string_equal(store_report(rig.store).problem, "it has stopped responding");

    struct escalation escalations[] = {{.ledger = &ledger}, {.ledger = &ledger}};
    struct settlement queued = {.task = rig_task(), .escalation = &escalations[0]};
    struct settlement excess = {.task = rig_task(), .escalation = &escalations[1]};
    struct settlement result = {.task = rig_task(), .claim = &claim, .as = SETTLED_DONE};
    store_settle(rig.store, &queued);
    rig.store->queued += RESULTS_QUEUE_MAX;
    store_settle(rig.store, &excess);
    store_settle(rig.store, &result);
    rig.store->queued -= RESULTS_QUEUE_MAX;
    rig_await(&excess.task);
    assert_true(escalations[1].dropped);

    sem_post(&disk_is_back);
    rig_await(&result.task);
    assert_false(escalations[0].dropped);
    buffer_free(&escalations[0].summary);
    buffer_free(&escalations[1].summary);
    assert_int_equal(store_report(rig.store).open_escalations, 1);
    assert_int_equal(rig_try(numbered(1), NULL), CLAIM_EXECUTED);
    rig_stop();
}

TEST(daily_tokens_that_meet_a_locked_file_add_up_by_tenant_and_day)
{
    rig_start(SMALL_STORE);
    rig_run(numbered(1), SETTLED_DONE, "paid");
    int64_t tomorrow = clock_wall_ms(&rig.store->clock) / DAY_MS + 1;
    sqlite3 *other = NULL;
    sqlite3_open(rig.config.store.path, &other);
    sqlite3_busy_timeout(other, 10000);
    assert_int_equal(sqlite3_exec(other, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    store_add_daily_tokens(rig.store, "a", tomorrow, 1);
    store_add_daily_tokens(rig.store, "b", tomorrow, 20);
    store_add_daily_tokens(rig.store, "a", tomorrow + 1, 300);
    assert_refused("its file is locked by another process");
    sqlite3_close(other);
    store_add_daily_tokens(rig.store, "a", tomorrow, 4000);
    rig_reopen();

    size_t count = 0;
    struct daily_tokens *rows = store_read_daily_tokens(rig.store, tomorrow, &count);
    assert_int_equal(count, 2);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(rows[i].tokens, rows[i].tenant[0] == 'a' ? 4001 : 20);
    free(rows);
    rig_stop();
}

static void edit_file(const char *sql)
{
    sqlite3 *other = NULL;
    rig_close();
    sqlite3_open(rig.config.store.path, &other);
    assert_int_equal(sqlite3_exec(other, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(other);
    rig_reopen();
}

TEST(records_left_running_get_one_escalation_for_their_request)
{
    rig_start(SMALL_STORE);
    rig_run(with_name(numbered(1), RECORD_CHECKPOINT, "step"), SETTLED_UNKNOWN, NULL);
    edit_file("UPDATE records SET state = 0, escalation = NULL; DELETE FROM escalations");
    assert_int_equal(store_report(rig.store).open_escalations, 1);
    struct claim claim = numbered(1);
    assert_int_equal(rig_claim(&claim), CLAIM_UNSETTLED);
    rig_settle(&claim, SETTLED_FREE, 0, NO_BYTES);
    rig_run(only(keyed("step", "pay"), RECORD_CHECKPOINT), SETTLED_FREE, NULL);
    assert_int_equal(store_report(rig.store).open_escalations, 0);
    rig_stop();
}

TEST(an_answer_that_no_call_could_have_left_counts_as_not_kept)
{
    static const char *const edits[] = {"UPDATE answers SET status = 2",
                                        "UPDATE answers SET form = 3",
                                        "UPDATE answers SET framing = -1",
                                        "UPDATE answers SET degraded = 64",
                                        "UPDATE answers SET headers = 'a:b' || char(13) || 'c:d'",
                                        "UPDATE answers SET headers = 'a b:c'"};
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        rig_start(SMALL_STORE);
        rig_run(numbered(1), SETTLED_DONE, "paid");
        edit_file(edits[i]);
        assert_int_equal(rig_try(numbered(1), NULL), CLAIM_EXECUTED);
        rig_stop();
    }
}

TEST(a_row_with_an_impossible_number_is_damaged)
{
    static const char *const edits[] = {"UPDATE records SET state = 3",
                                        "UPDATE records SET claimed_ms = -9223372036854775807",
                                        "UPDATE records SET keep_ms = 9223372036854775807",
                                        "UPDATE escalations SET state = -1",
                                        "UPDATE escalations SET notices = -2",
                                        "UPDATE escalations SET opened_ms = -1"};
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        rig_start(SMALL_STORE);
        rig_run(keyed("refused", "pay"), SETTLED_UNKNOWN, NULL);
        edit_file(edits[i]);
        if (strstr(edits[i], "records")) {
            assert_refused("its file is damaged");
        } else {
            struct escalation_search search = {.task = rig_task(), .filter = FIND_ALL, .limit = 1};
            store_find_escalations(rig.store, &search);
            rig_await(&search.task);
            assert_string_equal(search.task.problem, "its file is damaged");
            escalation_list_free(&search.found);
        }
        rig_stop();
    }
}

TEST(a_packed_record_with_an_impossible_number_is_damaged)
{
    struct packer written = packer_for('r');
    pack_number(&written, 3);
    pack_number(&written, INT64_MIN);
    struct packer read = packer_of('r', packer_finish(&written));
    assert_int_equal(pack_within(&read, 0, 0, 2), 0);
    assert_non_null(read.problem);
    read = packer_of('r', packer_finish(&written));
    assert_int_equal(pack_within(&read, 0, 0, 3), 3);
    assert_null(read.problem);
    assert_int_equal(pack_ms(&read, 0), 0);
    assert_non_null(read.problem);
    buffer_free(&written.out);
}

TEST(a_newer_or_foreign_file_is_refused)
{
    rig_start(SMALL_STORE);
    rig_run(numbered(1), SETTLED_DONE, "paid");
    struct stat file;
    assert_int_equal(stat(rig.config.store.path, &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    edit_file("PRAGMA user_version = 2");
    assert_non_null(strstr(buffer_text(&rig.warnings), "newer version"));
    assert_refused("its file is from a newer version of Breakwater");
    edit_file("PRAGMA user_version = 1; PRAGMA application_id = 7");
    assert_refused("its file is not a Breakwater store");
    rig_stop();
}

RUN_TESTS(
    cmocka_unit_test(eviction_takes_repeatable_checkpoints_then_answers_and_leaves_keys_done),
    cmocka_unit_test(a_store_with_nothing_to_evict_refuses_claims_but_settles),
    cmocka_unit_test(expired_records_give_back_their_room),
    cmocka_unit_test(an_answer_that_the_budget_cannot_hold_fails_the_claim),
    cmocka_unit_test(a_settlement_that_meets_a_locked_file_is_written_later),
    cmocka_unit_test(a_full_disk_neither_frees_nor_escalates_a_call_under_way),
    cmocka_unit_test(a_stalled_store_refuses_claims_at_once_and_queues_results_within_a_bound),
    cmocka_unit_test(daily_tokens_that_meet_a_locked_file_add_up_by_tenant_and_day),
    cmocka_unit_test(records_left_running_get_one_escalation_for_their_request),
    cmocka_unit_test(an_answer_that_no_call_could_have_left_counts_as_not_kept),
    cmocka_unit_test(a_row_with_an_impossible_number_is_damaged),
    cmocka_unit_test(a_packed_record_with_an_impossible_number_is_damaged),
    cmocka_unit_test(a_newer_or_foreign_file_is_refused))
