#include "admin/call_filter.h"
#include "base/alloc.h"
#include "observe/recent.h"
#include "support/observe_ledgers.h"

#include <setjmp.h>

#include <cmocka.h>

enum { EVERYTHING = 5 * RECENT_MAX_CALLS };

static int start(void **state)
{
    *state = recent_new();
    return 0;
}

static int stop(void **state)
{
    recent_free(*state);
    return 0;
}

static void assert_ids(struct recent *recent, const char *query, const char *expected)
{
    struct call_filter filter;
    struct buffer text = {0};
    struct ledger *found[FILTER_MAX_LIMIT];
    assert_true(call_filter_parse(&filter, bytes_of(query), &text));
    size_t count = recent_select(recent, call_filter_matches, &filter, found, filter.limit);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&text, "%s%s", i ? " " : "", found[i]->request_id);
        ledger_free(found[i]);
    }
    if (strcmp(buffer_text(&text), expected) != 0)
        fail_msg("%s gave \"%s\", not \"%s\"", query, text.data, expected);
    call_filter_free(&filter);
    buffer_free(&text);
}

static bool any(const struct ledger *ledger, const void *context)
{
    (void)ledger;
    (void)context;
    return true;
}

static size_t count_kept(struct recent *recent)
{
    static struct ledger *found[EVERYTHING];
    size_t count = recent_select(recent, any, NULL, found, EVERYTHING);
    for (size_t i = 0; i < count; i++)
        ledger_free(found[i]);
    return count;
}

static void a_flood_of_other_calls_leaves_trouble_in_place(void **state)
{
    recent_add(*state, sample_ledger(1, OUTCOME_FAILED));
    recent_add(*state, sample_ledger(2, OUTCOME_RESCUED));
    for (int i = 3; i <= 9000; i++)
        recent_add(*state, sample_ledger(i, i % 2 ? OUTCOME_OK : OUTCOME_REJECTED));
    assert_ids(*state, "outcome=failed,rescued", "2 1");
    assert_ids(*state, "limit=3", "9000 8999 8998");
    assert_int_equal(count_kept(*state), 2 + 2 * RECENT_MAX_CALLS);
}

static void long_ledgers_are_bounded_by_their_size(void **state)
{
    enum { STEPS = 100 };
    for (int i = 0; i < 100; i++) {
        struct ledger *ledger = sample_ledger(i, OUTCOME_FAILED);
        for (int step = 0; step < STEPS; step++)
            sample_attempt(ledger, 0, "m", CLASS_RESET, 1);
        recent_add(*state, ledger);
    }
    assert_int_equal(count_kept(*state),
                     RECENT_MAX_BYTES / (sizeof(struct ledger) + STEPS * sizeof(struct step)));
    assert_ids(*state, "limit=1", "99");
}

static void an_upstreams_words_are_not_kept(void **state)
{
    struct ledger *ledger = sample_ledger(1, OUTCOME_FAILED);
    sample_attempt(ledger, 0, "m", CLASS_AUTH, 1)->message = bytes_copy(BYTES("bad key sk-1"));
    recent_add(*state, ledger);
    struct ledger *copy = NULL;
    assert_int_equal(recent_select(*state, any, NULL, &copy, 1), 1);
    assert_int_equal(copy->steps[0].verdict.class, CLASS_AUTH);
    assert_null(copy->steps[0].message);
    ledger_free(copy);
}

static void filters_narrow_the_list(void **state)
{
    struct ledger *healthy = sample_ledger(1, OUTCOME_OK);
    healthy->session = bytes_copy(BYTES("task 1+1"));
    sample_attempt(healthy, 0, "m", CLASS_OK, 100);
    struct ledger *rescued = sample_ledger(2, OUTCOME_RESCUED);
    sample_attempt(rescued, 0, "m", CLASS_TIMEOUT, 9000);
    sample_attempt(rescued, 1, "spare", CLASS_OK, 100);
    struct ledger *refused = sample_ledger(3, OUTCOME_FAILED);
    refused->route[0] = '\0';
    refused->trace_id[0] = 'f';
    recent_add(*state, healthy);
    recent_add(*state, rescued);
    recent_add(*state, refused);

    static const char *const cases[][2] = {
        {"", "3 2 1"},
        {"&Outcome=OK,%20failed&", "3 1"},
        {"route=chat", "2 1"},
        {"route=", "3"},
        {"upstream=a", "2 1"},
        {"upstream=b", "2"},
        {"upstream=a&class=timeout", "2"},
        {"upstream=b&class=timeout", ""},
        {"model=m", "3 2 1"},
        {"model=spare", "2"},
        {"session=task+1%2B1", "1"},
        {"trace_id=f", "3"},
        {"status=200", "2 1"},
        {"status=5xx", "3"},
        {"slower_than=5+s", "2"},
        {"status=200&limit=1", "2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_ids(*state, cases[i][0], cases[i][1]);
}

static void a_bad_filter_says_what_is_wrong(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"outcom=ok", "Unknown filter \"outcom\". Use one of: outcome, class,"},
        {"outcome=ok,lost", "Unknown outcome \"lost\". Use one of: ok, rescued,"},
        {"outcome", "Unknown outcome \"\"."},
        {"class=slow", "Unknown class \"slow\"."},
        {"status=50", "status takes"},
        {"status=0xx", "status takes"},
        {"limit=0", "limit takes"},
        {"limit=1001", "limit takes"},
        {"limit=99999999999999999999", "limit takes"},
        {"slower_than=long", "slower_than takes"},
        {"route=a&route=b", "route is given twice."},
        {"route=a%00b", "A filter cannot hold a NUL"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct call_filter filter;
        struct buffer problem = {0};
        assert_false(call_filter_parse(&filter, bytes_of(cases[i][0]), &problem));
        if (!bytes_starts_with(buffer_bytes(&problem), cases[i][1]))
            fail_msg("%s: %s", cases[i][0], buffer_text(&problem));
        call_filter_free(&filter);
        buffer_free(&problem);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_flood_of_other_calls_leaves_trouble_in_place, start,
                                        stop),
        cmocka_unit_test_setup_teardown(long_ledgers_are_bounded_by_their_size, start, stop),
        cmocka_unit_test_setup_teardown(an_upstreams_words_are_not_kept, start, stop),
        cmocka_unit_test_setup_teardown(filters_narrow_the_list, start, stop),
        cmocka_unit_test(a_bad_filter_says_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
