#include "base/emit.h"
#include "base/random.h"
#include "base/scan.h"
#include "support/unit.h"

#include <jansson.h>

static enum scan_status status_of(const char *text)
{
    struct bytes value;
    return scan_document(bytes_of(text), &value);
}

TEST(the_grammar_is_checked_in_full)
{
    static const char *const good[] = {
        "{}",
        "[]",
        "0",
        "-0",
        "1e400",
        "1.5E-3",
        "\"\\ud83d\"",
        "\"\\u0000\"",
        " [1, {\"a\":null}]\n",
        "\xEF\xBB\xBF{}",
        "123456789012345678901234567890",
    };
    static const char *const bad[] = {
        "",    " ",       "{",         "[1,]",     "{\"a\":1,}", "{\"a\"}", "{a:1}", "01",
        "1.",  ".5",      "-",         "1e",       "+1",         "tru",     "nul",   "NaN",
        "\"a", "\"\\x\"", "\"\\u12\"", "\"a\nb\"", "[1 2]",      "{}{}",    "[}",    "{} x",
    };
    for (size_t i = 0; i < COUNT_OF(good); i++)
        if (status_of(good[i]) != SCAN_OK)
            fail_msg("refused %s", good[i]);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (status_of(bad[i]) != SCAN_MALFORMED)
            fail_msg("accepted %s", bad[i]);
}

static enum scan_status status_at_depth(size_t depth)
{
    struct buffer text = {0};
    for (size_t i = 0; i < 2 * depth; i++)
        buffer_append_char(&text, i < depth ? '[' : ']');
    enum scan_status status = status_of(buffer_text(&text));
    buffer_free(&text);
    return status;
}

TEST(nesting_is_refused_just_past_the_limit)
{
    assert_int_equal(status_at_depth(SCAN_MAX_DEPTH), SCAN_OK);
    assert_int_equal(status_at_depth(SCAN_MAX_DEPTH + 1), SCAN_TOO_DEEP);
    assert_int_equal(status_at_depth(1000000), SCAN_TOO_DEEP);
}

TEST(members_are_found_by_meaning_and_keep_their_text)
{
    struct bytes object =
        BYTES("{\"a\":{\"model\":1}, \"mod\\u0065l\" : 0.70 ,\"list\":[ 1e2 ,2],\"a\":2}");
    assert_bytes(scan_member(object, "model"), "0.70");
    assert_bytes(scan_member(object, "a"), "2");
    assert_true(scan_string_is_caseless(BYTES("\"PA\\u0052am\xC5\xBF\""), "params"));
    assert_true(scan_string_is_caseless(BYTES("\"\\u212aey\""), "Key"));
    assert_false(scan_string_is_caseless(BYTES("\"Models\""), "model"));
    assert_false(scan_string_is_caseless(BYTES("\"Mode\""), "model"));
    assert_false(scan_string_is_caseless(BYTES("\"model\\u0000\""), "model"));
    assert_bytes(scan_first_item(scan_member(object, "list")), "1e2");
    assert_bytes(scan_member(scan_member(object, "none"), "deeper"), "");
    struct bytes values[2];
    assert_int_equal(scan_members(object, (const char *const[]){"a", "z"}, 2, values), SCAN_OK);
    assert_bytes(values[0], "2");
    assert_int_equal(scan_kind(values[1]), SCAN_ABSENT);
}

TEST(strings_decode_to_utf8)
{
    struct buffer text = {0};
    scan_string_decode(BYTES("\"a\\n\\/\\u00e9\\ud83d\\ude00\\ud83d!\""), &text);
    assert_string_equal(buffer_text(&text), "a\n/\xC3\xA9\xF0\x9F\x98\x80\xEF\xBF\xBD!");
    buffer_free(&text);
}

TEST(only_whole_numbers_that_fit_are_integers)
{
    int64_t number = 0;
    assert_true(scan_int(BYTES("3.0"), &number) && number == 3);
    assert_true(scan_int(BYTES("-12"), &number) && number == -12);
    assert_true(scan_int(BYTES("-9007199254740993"), &number) && number == -9007199254740993);
    assert_true(scan_int(BYTES("-9223372036854775808"), &number) && number == INT64_MIN);
    assert_false(scan_int(BYTES("-9223372036854775809"), &number));
    assert_true(scan_int(BYTES("7.0000000000000000000000000000000000000000"
                               "0000000000000000000000000000000000000000"),
                         &number));
    assert_int_equal(number, 7);
    assert_false(scan_int(BYTES("3.5"), &number));
    assert_false(scan_int(BYTES("1e30"), &number));
    assert_false(scan_int(BYTES("99999999999999999999"), &number));
    assert_false(scan_int(BYTES("\"3\""), &number));
}

TEST(mutated_documents_get_the_verdict_of_another_parser)
{
    static const char seed[] =
        "{\"k\":[1,-2.5,true,null,{\"s\":\"a long enough string \\\" \\\\ to "
        "cross a word\"}],\"o\":{},\"f\":false}";
    static const char letters[] = "{}[]\",:\\ 01.-tn\n\t";
    struct random random = {1};
    int accepted = 0;
    for (int round = 0; round < 50000; round++) {
        size_t len =
            round % 4 ? sizeof seed - 1 : (size_t)random_between(&random, 1, sizeof seed - 1);
        char *text = memcpy(alloc_zeroed(len, 1), seed, len);
        for (int64_t n = random_between(&random, 1, 2); n > 0; n--)
            text[random_next(&random) % len] = letters[random_next(&random) % (sizeof letters - 1)];
        json_t *tree = json_loadb(text, len, JSON_DECODE_ANY, NULL);
        struct bytes value;
        if ((scan_document((struct bytes){text, len}, &value) == SCAN_OK) != (tree != NULL))
            fail_msg("round %d: %.*s", round, (int)len, text);
        accepted += tree != NULL;
        json_decref(tree);
        free(text);
    }
    assert_in_range(accepted, 1000, 49000);
}

TEST(commas_follow_from_what_was_written)
{
    struct buffer out = {0};
    emit_open(&out, NULL, '{');
    emit_raw(&out, "absent", NO_BYTES);
    emit_open(&out, "list", '[');
    emit_int(&out, NULL, -1);
    emit_bool(&out, NULL, true);
    emit_close(&out, ']');
    emit_text(&out, "text", "\"\n\x01\xFF");
    emit_close(&out, '}');
    json_t *expected = json_pack("{s:[i,b],s:s}", "list", -1, 1, "text", "\"\n\x01\xEF\xBF\xBD");
    json_t *written = json_loads(buffer_text(&out), 0, NULL);
    assert_true(json_equal(written, expected));
    json_decref(written);
    json_decref(expected);
    buffer_free(&out);
}

TEST(any_bytes_become_a_valid_string)
{
    struct random random = {2};
    for (int round = 0; round < 20000; round++) {
        char text[6];
        for (size_t i = 0; i < sizeof text; i++)
            text[i] = (char)(random_next(&random) | (round % 2 ? 0x80 : 0));
        struct buffer out = {0};
        emit_string(&out, NULL, (struct bytes){text, sizeof text});
        json_t *read = json_loadb(out.data, out.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert_non_null(read);
        json_decref(read);
        buffer_free(&out);
    }
}

RUN_TESTS(cmocka_unit_test(the_grammar_is_checked_in_full),
          cmocka_unit_test(nesting_is_refused_just_past_the_limit),
          cmocka_unit_test(members_are_found_by_meaning_and_keep_their_text),
          cmocka_unit_test(strings_decode_to_utf8),
          cmocka_unit_test(only_whole_numbers_that_fit_are_integers),
          cmocka_unit_test(mutated_documents_get_the_verdict_of_another_parser),
          cmocka_unit_test(commas_follow_from_what_was_written),
          cmocka_unit_test(any_bytes_become_a_valid_string))
