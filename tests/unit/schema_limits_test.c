/* Work is counted, not timed: a large value that gets a verdict was checked within a budget that
 * is linear in its size. */
#include "base/random.h"
#include "support/schema_text.h"
#include "support/unit.h"

/* Returns head, count parts and tail. In a part, @ is its number and + the next. Valid until the
 * next call but one. */
static const char *repeated(const char *head, const char *part, int count, const char *tail)
{
    static struct buffer texts[2];
    static size_t turn;
    struct buffer *out = &texts[turn++ % 2];
    out->len = 0;
    buffer_append_text(out, head);
    for (int i = 0; i < count; i++)
        for (const char *letter = part; *letter; letter++)
            if (*letter == '@' || *letter == '+')
                buffer_append_int(out, i + (*letter == '+'));
            else
                buffer_append_char(out, *letter);
    buffer_append_text(out, tail);
    return buffer_text(out);
}

TEST(an_oversized_schema_is_refused)
{
    expect_bad_schema(repeated("{'title':'", "12345678", 1 << 17, "'}"), "larger than 1 MiB");
    expect_bad_schema(repeated("", "{'not':", 513, ""), "512 levels");
    expect_bad_schema(repeated("{'allOf':[", "{},", 20000, "{}]}"), "20000 subschemas");
    expect_bad_schema(repeated("{'allOf':[", "{'$anchor':'a@'},", 1001, "{}]}"), "1000 ids");
    expect_bad_schema(repeated("{'$id':'", "a", 1025, "'}"), "1024 bytes");
    expect_bad_schema(repeated("{'pattern':'", "a", 4097, "'}"), "4096 bytes");
    expect_bad_schema(repeated("{'enum':[", "@,-+,", 70000, "0]}"), "too many values");
    expect_bad_schema(repeated("{'minimum':", "1", 401, "}"), "400 characters");
    expect_bad_schema(repeated("{'multipleOf':", "1", 19, "}"), "18 significant");
    expect_bad_schema(repeated("{'allOf':[", "{'pattern':'(abc){500}'},", 100, "{}]}"),
                      "1 MiB of compiled patterns");
    expect_bad_schema(repeated("{'$defs':{", "'@':{'$ref':'#/$defs/+'},", 9000, "'9000':{}}}"),
                      "chain of more than 128");
}

TEST(exponential_shapes_are_undecided)
{
    const char *doubling =
        repeated("{'not':{'$ref':'#/$defs/0'},'$defs':{",
                 "'@':{'anyOf':[{'$ref':'#/$defs/+'},{'$ref':'#/$defs/+'}]},", 50, "'50':false}}");
    expect_verdict(doubling, "1", SCHEMA_UNDECIDED,
                   "The value is too costly to check; expected a smaller or simpler value.");
    expect_verdict("{'properties':{'a':{'not':{'pattern':'^(a*)*$'}}}}",
                   repeated("{'a':'", "a", 50, "!'}"), SCHEMA_UNDECIDED,
                   "`a` is too costly to check; expected a smaller or simpler value.");
}

TEST(patterns_pay_for_all_that_they_read)
{
    const char *letters = repeated("'", "a", 100000, "!b'");
    expect_verdict("{'pattern':'[a-z]*[0-9]'}", letters, SCHEMA_UNDECIDED, NULL);
    expect_verdict("{'pattern':'(?=[a-z]*!)[0-9]'}", letters, SCHEMA_UNDECIDED, NULL);
    expect_verdict("{'pattern':'^(a*)\\\\1b'}", letters, SCHEMA_UNDECIDED, NULL);
    expect_verdict("{'pattern':'^[a-z]*!b$'}", letters, SCHEMA_VALID, NULL);
    expect_verdict("{'pattern':'^[a-z]*$'}", letters, SCHEMA_INVALID, NULL);
    expect_verdict("{'pattern':'^(a|b)*$'}", repeated("'", "a", 500000, "'"), SCHEMA_UNDECIDED,
                   NULL);
}

TEST(patterns_whose_work_cannot_be_counted_are_refused)
{
    expect_bad_schema("{'pattern':'\\\\X{2}'}", "that ECMAScript does not");
    expect_bad_schema("{'pattern':'(*sr:a*)'}", "that ECMAScript does not");
    expect_bad_schema("{'pattern':'\\\\c[(*sr:a*)'}", "that ECMAScript does not");
    expect_bad_schema("{'pattern':'(a(?1)?)'}", "that ECMAScript does not");
    expect_bad_schema("{'pattern':'(?i)[a-\\\\uffff]'}", "beyond ASCII");
    expect_verdict("{'pattern':'(?i)\\\\A(?<n>[a-z(*]+).\\\\z'}", "'A(*b'", SCHEMA_VALID, NULL);
}

TEST(large_honest_values_get_a_verdict)
{
    const char *unique = "{'uniqueItems':true,'items':{'type':'integer','minimum':-1}}";
    expect_verdict(unique, repeated("[", "@,", 50000, "-1]"), SCHEMA_VALID, NULL);
    expect_verdict(unique, repeated("[", "@,", 50000, "7]"), SCHEMA_INVALID,
                   "`[50000]` repeats item [7]; expected items that all differ.");
    expect_verdict(repeated("{'items':{'enum':[", "'v@',", 20000, "0]}}"),
                   repeated("[", "'v@',", 20000, "0]"), SCHEMA_VALID, NULL);
    expect_verdict(
        repeated("{'unevaluatedProperties':false,'properties':{", "'k@':{},", 15000, "'z':{}}}"),
        repeated("{", "'k@':0,", 15000, "'y':0}"), SCHEMA_INVALID,
        "`y` is not a known field; expected it to be left out.");
}

TEST(a_deep_union_with_its_tag_last_is_not_exponential)
{
    const char *schema = "{'oneOf':[{'properties':{'of':{'$ref':'#'},'op':{'const':'a'}}},"
                         "{'properties':{'of':{'$ref':'#'},'op':{'const':'b'}}}]}";
    const char *opening = repeated("", "{'of':", 500, "{'op':'a'}");
    expect_verdict(schema, repeated(opening, ",'op':'b'}", 500, ""), SCHEMA_VALID, NULL);
}

TEST(depth_and_size_have_limits)
{
    const char *chained = "{'allOf':[{'allOf':[{'allOf':[{'items':{'$ref':'#'}}]}]}]}";
    const char *deepest = repeated(repeated("", "[", 512, ""), "]", 512, "");
    expect_verdict("{'items':{'$ref':'#'},'minItems':1}", deepest, SCHEMA_INVALID, NULL);
    expect_verdict(chained, deepest, SCHEMA_UNDECIDED, NULL);
    expect_verdict("true", repeated("", "[", 513, ""), SCHEMA_INVALID,
                   "The value is nested too deeply; expected at most 512 levels.");
    expect_verdict("true", repeated("[", "0,", 2000000, "0]"), SCHEMA_UNDECIDED, NULL);
}

TEST(a_schema_lives_until_its_last_release)
{
    struct schema_report report;
    struct schema *schema = quoted_schema(repeated("{'enum':[", "@,", 1000, "-1]}"));
    const struct schema *kept = schema_retain(schema);
    schema_release(schema);
    assert_in_range(schema_size(kept), 20000, 60000);
    assert_int_equal(schema_check(kept, BYTES("999"), &report), SCHEMA_VALID);
    schema_release(kept);
    schema_release(NULL);
}

/* Swaps words for others of the text or for odd values, and now and then damages a byte. */
static void mutate(struct random *random, const char *seed, struct buffer *out)
{
    static const char *const odd[] = {"false", "[]",   "{}",           "-1e999",
                                      "0",     "null", "'#'",          "[[1]]",
                                      "'('",   "''",   "{'$ref':'#'}", "'\\ud800'"};
    out->len = 0;
    for (const char *at = seed; *at;) {
        size_t len = *at == '\'' ? strcspn(at + 1, "'") + 2 : 1;
        bool is_value = at > seed && at[-1] == ':' && (*at == '\'' || strchr(",}", at[1]));
        int64_t roll = random_between(random, 0, 59);
        char word[64];
        bytes_store(word, sizeof word, (struct bytes){at, len});
        if (len > 1 && roll == 0) {
            const char *other = strstr(seed + random_next(random) % strlen(seed), ",'");
            if (other)
                bytes_store(word, sizeof word,
                            (struct bytes){other + 1, strcspn(other + 2, "'") + 2});
        }
        append_unquoted(is_value && roll == 1 ? odd[random_next(random) % COUNT_OF(odd)] : word,
                        out);
        at += len;
    }
    if (random_between(random, 0, 9) == 0)
        out->data[random_next(random) % out->len] = (char)random_next(random);
}

TEST(mutants_get_consistent_verdicts)
{
    static const char schema_seed[] =
        "{'type':'object','required':['a'],'properties':{'a':{'type':'array','uniqueItems':true,"
        "'prefixItems':[{'minimum':1,'multipleOf':5}],'contains':{'const':5},'maxContains':2,"
        "'unevaluatedItems':{'enum':['x',[1],{'k':2}]}},'b':{'pattern':'^x[a-z]*','maxLength':4}},"
        "'patternProperties':{'^c':{'$ref':'#n'}},'dependencies':{'a':['b']},'if':{'not':{'"
        "minProperties':3}},"
        "'else':{'oneOf':[{'properties':{'t':{'const':'u'}}},{'properties':{'t':{'const':'v'}}}]},"
        "'propertyNames':{'minLength':1},'unevaluatedProperties':false,'allOf':[{'title':'t'}],"
        "'$defs':{'n':{'$anchor':'n','anyOf':[{'type':'null'},{'additionalProperties':{'maximum':3}"
        "}]}}}";
    static const char value_seed[] =
        "{'a':[5,'x',{'k':2}],'b':'x\\u0079','c':{'d':3,'e':1},'t':'v'}";
    struct random random = {5};
    struct buffer text = {0};
    struct buffer opposite = {0};
    struct buffer problem = {0};
    int results[SCHEMA_UNDECIDED + 1] = {0};
    for (int round = 0; round < 3000; round++) {
        mutate(&random, schema_seed, &text);
        opposite.len = problem.len = 0;
        buffer_printf(&opposite, "{\"not\":{\"$id\":\"inner\",%s}", buffer_text(&text) + 1);
        struct schema *schema = schema_compile(buffer_bytes(&text), &problem);
        assert_true(!schema == (problem.len > 0));
        struct schema *negation = schema ? schema_compile(buffer_bytes(&opposite), &problem) : NULL;
        for (int i = 0; negation && i < 8; i++) {
            struct schema_report report;
            mutate(&random, value_seed, &text);
            enum schema_result result = schema_check(schema, buffer_bytes(&text), &report);
            results[result]++;
            assert_true((report.count == 0) == (result == SCHEMA_VALID));
            for (size_t f = 0; f < report.count; f++) {
                assert_true(report.faults[f].problem[0] && report.faults[f].expected[0]);
                assert_string_not_equal(report.faults[f].problem, "does not fit the schema");
            }
            if (schema_check(negation, buffer_bytes(&text), &report) == SCHEMA_VALID)
                assert_int_equal(result, SCHEMA_INVALID);
        }
        schema_release(schema);
        schema_release(negation);
    }
    assert_true(results[SCHEMA_VALID] > 1000 && results[SCHEMA_INVALID] > 1000);
    buffer_free(&text);
    buffer_free(&opposite);
    buffer_free(&problem);
}

RUN_TESTS(cmocka_unit_test(an_oversized_schema_is_refused),
          cmocka_unit_test(exponential_shapes_are_undecided),
          cmocka_unit_test(patterns_pay_for_all_that_they_read),
          cmocka_unit_test(patterns_whose_work_cannot_be_counted_are_refused),
          cmocka_unit_test(large_honest_values_get_a_verdict),
          cmocka_unit_test(a_deep_union_with_its_tag_last_is_not_exponential),
          cmocka_unit_test(depth_and_size_have_limits),
          cmocka_unit_test(a_schema_lives_until_its_last_release),
          cmocka_unit_test(mutants_get_consistent_verdicts))
