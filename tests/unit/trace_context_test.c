#include "policy/trace_context.h"
#include "support/unit.h"

#define TRACE "0af7651916cd43dd8448eb211c80319c"
#define PARENT "b7ad6b7169203331"

static struct ledger continued(const char *traceparent)
{
    struct ledger ledger = {0};
    struct header header = {BYTES("TraceParent"), bytes_of(traceparent)};
    trace_continue(&ledger, &(struct headers){.items = &header, .count = 1});
    return ledger;
}

static void assert_passed_on(const char *traceparent, const char *expected)
{
    struct ledger ledger = continued(traceparent);
    char text[TRACEPARENT_LEN];
    assert_int_equal(ledger.trace.parent_id, 0xb7ad6b7169203331);
    assert_bytes(traceparent_write(&ledger, 0xf1, text), expected);
}

TEST(a_valid_parent_is_passed_on_as_version_0_with_the_known_flags)
{
    assert_passed_on("00-" TRACE "-" PARENT "-01", "00-" TRACE "-00000000000000f1-01");
    assert_passed_on("00-" TRACE "-" PARENT "-ff", "00-" TRACE "-00000000000000f1-03");
    assert_passed_on("cc-" TRACE "-" PARENT "-09", "00-" TRACE "-00000000000000f1-01");
    assert_passed_on("01-" TRACE "-" PARENT "-01-more", "00-" TRACE "-00000000000000f1-01");
}

TEST(any_other_is_ignored)
{
    static const char *const bad[] = {
        "",
        "00-" TRACE,
        "00-" TRACE "-" PARENT "-1",
        "00-" TRACE "-" PARENT "-01-more",
        "01-" TRACE "-" PARENT "-01more",
        "ff-" TRACE "-" PARENT "-01",
        "00-00000000000000000000000000000000-" PARENT "-01",
        "00-" TRACE "-0000000000000000-01",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_string_equal(continued(bad[i]).trace_id, "");
    for (size_t i = 0; i < TRACEPARENT_LEN; i++) {
        for (const char *wrong = "Ag \x80"; *wrong; wrong++) {
            char text[] = "00-" TRACE "-" PARENT "-01";
            text[i] = *wrong;
            assert_int_equal(continued(text).trace.parent_id, 0);
        }
    }
    struct header one = {BYTES("traceparent"), BYTES("00-" TRACE "-" PARENT "-01")};
    struct ledger ledger = {0};
    trace_continue(&ledger, &(struct headers){.items = (struct header[]){one, one}, .count = 2});
    assert_string_equal(ledger.trace_id, "");
}

static bool is_traced(const char *traceparent, double share)
{
    struct ledger ledger = continued(traceparent);
    trace_sample(&ledger, share, &(struct random){1});
    return ledger.trace.span_id;
}

TEST(both_the_client_and_the_share_must_agree)
{
    assert_false(is_traced("00-" TRACE "-" PARENT "-00", 1));
    assert_false(is_traced("00-" TRACE "-" PARENT "-02", 1));
    assert_true(is_traced("00-10000000000000000000000000000000-" PARENT "-01", 1));
    assert_false(is_traced("00-ffffffffffffffffffffffffffffffff-" PARENT "-01", 0));
    assert_true(is_traced("00-000000000000000000c0000000000000-" PARENT "-01", 0.25));
    assert_false(is_traced("00-ffffffffffffffffffbfffffffffffff-" PARENT "-01", 0.25));
}

TEST(a_share_of_new_traces_is_kept_and_the_next_hop_agrees)
{
    struct random random = {7};
    int traced = 0;
    for (int i = 0; i < 20000; i++) {
        struct ledger ledger = {0};
        trace_sample(&ledger, 0.1, &random);
        assert_int_equal(strlen(ledger.trace_id), ledger.trace.span_id ? 32 : 0);
        char text[TRACEPARENT_LEN + 1] = "";
        traceparent_write(&ledger, trace_new_span(&ledger, &random), text);
        traced += ledger.trace.span_id != 0;
        assert_true(!ledger.trace.span_id || is_traced(text, 0.1));
    }
    assert_in_range(traced, 1850, 2150);
}

static void assert_state(const char *first, const char *second, const char *expected)
{
    struct header items[] = {{BYTES("tracestate"), bytes_of(first)},
                             {BYTES("other"), BYTES("x=y")},
                             {BYTES("TraceState"), bytes_of(second)}};
    char text[TRACESTATE_MAX];
    assert_bytes(tracestate_read(&(struct headers){.items = items, .count = 3}, text), expected);
}

TEST(tracestate_is_joined_checked_and_cut_between_members)
{
    assert_state("a=1 ,\t, 2b@c=x \"y", "d=4", "a=1,2b@c=x \"y,d=4");
    static const char *const bad[] = {"a",     "a=",         "=1",     "A=1",  "_a=1",
                                      "a=1=2", "a=\xc3\xa9", "a=\x7f", "a{=1", "a.b=1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_state("good=1", bad[i], "");

    struct buffer full = {0};
    buffer_printf(&full, "%0257d=1", 1);
    assert_state("good=1", buffer_text(&full), "");
    full.len = 0;
    buffer_printf(&full, "a=%0257d", 1);
    assert_state("good=1", buffer_text(&full), "");
    struct header with_nul = {BYTES("tracestate"), BYTES("a\0=1")};
    char text[TRACESTATE_MAX];
    assert_int_equal(tracestate_read(&(struct headers){.items = &with_nul, .count = 1}, text).len,
                     0);
    full.len = 0;
    buffer_printf(&full, "a=%0254d,b=%0253d", 1, 2);
    assert_int_equal(full.len, TRACESTATE_MAX);
    assert_state(buffer_text(&full), "c=3", buffer_text(&full));
    full.len = 0;
    for (int i = 0; i < 32; i++)
        buffer_printf(&full, "%sk%d=v", i ? "," : "", i);
    assert_state(buffer_text(&full), "c=3", buffer_text(&full));
    buffer_free(&full);
}

TEST(a_traced_call_replaces_the_parent_and_drops_a_state_that_had_none)
{
    struct ledger ledger = {0};
    assert_false(trace_replaces_header(&ledger, BYTES("TraceParent")));
    trace_sample(&ledger, 1, &(struct random){1});
    assert_true(trace_replaces_header(&ledger, BYTES("TraceParent")));
    assert_true(trace_replaces_header(&ledger, BYTES("TraceState")));
    assert_false(trace_replaces_header(&ledger, BYTES("baggage")));
    ledger.trace.parent_id = 1;
    assert_false(trace_replaces_header(&ledger, BYTES("TraceState")));
}

TEST(no_span_has_the_id_zero)
{
    const struct random gives_zero = {-UINT64_C(0x9E3779B97F4A7C15)};
    struct random random = gives_zero;
    assert_int_equal(random_next(&random), 0);
    random = gives_zero;
    assert_int_not_equal(trace_new_span(&(struct ledger){.trace.span_id = 1}, &random), 0);
}

RUN_TESTS(cmocka_unit_test(a_valid_parent_is_passed_on_as_version_0_with_the_known_flags),
          cmocka_unit_test(any_other_is_ignored),
          cmocka_unit_test(both_the_client_and_the_share_must_agree),
          cmocka_unit_test(a_share_of_new_traces_is_kept_and_the_next_hop_agrees),
          cmocka_unit_test(tracestate_is_joined_checked_and_cut_between_members),
          cmocka_unit_test(a_traced_call_replaces_the_parent_and_drops_a_state_that_had_none),
          cmocka_unit_test(no_span_has_the_id_zero))
