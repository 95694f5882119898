#include "support/schema_text.h"
#include "support/unit.h"

static void expect_words(const char *schema, const char *value, const char *words)
{
    expect_verdict(schema, value, SCHEMA_INVALID, words);
}

TEST(a_fault_names_the_field_the_problem_and_what_is_expected)
{
    const char *invoice =
        "{'required':['currency'],'additionalProperties':false,'properties':{"
        "'currency':{'enum':['EUR','USD']},'lines':{'items':{'$ref':'#/$defs/line'}}},"
        "'$defs':{'line':{'properties':{'amount':{'type':'integer','minimum':1}}}}}";
    expect_words(invoice, "{'lines':[{'amount':1},{'amount':'2'}]}",
                 "`currency` is missing; expected one of 'EUR' or 'USD'. "
                 "`lines[1].amount` is a string; expected an integer of at least 1.");
    expect_words(invoice, "{'currency':'eur','a.b':1}",
                 "`currency` is 'eur'; expected one of 'EUR' or 'USD'. "
                 "`['a.b']` is not a known field; expected only `currency` and `lines`.");
}

TEST(each_kind_of_keyword_has_words)
{
    static const char *const cases[][3] = {
        {"true", "{'a':", "The value is not valid JSON; expected one complete JSON value."},
        {"true", "[{'a':1,'a':1}]", "`[0].a` appears more than once; expected each field once."},
        {"true", "{'a':{'\xFF':1}}", "`a` holds bytes that are not UTF-8; expected text in UTF-8."},
        {"{'type':['integer','null']}", "1.5", "The value is 1.5; expected an integer or null."},
        {"{'exclusiveMinimum':0,'maximum':9,'multipleOf':0.01}", "9.001",
         "The value is 9.001; expected a number above 0 and at most 9 that is a multiple of 0.01."},
        {"{'minLength':2,'maxLength':2}", "'\\u00e9'",
         "The value has 1 character; expected a string of exactly 2 characters."},
        {"{'pattern':'^inv_'}", "'a\\n'",
         "The value is 'a\\n'; expected a string that matches /^inv_/."},
        {"{'minItems':1}", "[]", "The value has 0 items; expected an array of at least 1 item."},
        {"{'uniqueItems':true}", "[3,1,3]",
         "`[2]` repeats item [0]; expected items that all differ."},
        {"{'prefixItems':[true],'items':false}", "[1,2]",
         "`[1]` is an item too many; expected it to be left out."},
        {"{'contains':{'const':1}}", "[2]",
         "The value has 0 matching items; expected at least 1 item that is 1."},
        {"{'dependentRequired':{'card':['cvc']}}", "{'card':1}",
         "`cvc` is missing, and `card` needs it; expected a value."},
        {"{'propertyNames':{'maxLength':1}}", "{'ab':1}",
         "`ab` has a name that is not allowed; expected a string of at most 1 character."},
        {"{'not':{'const':'root'}}", "'root'",
         "The value is 'root'; expected anything but 'root'."},
        {"{'oneOf':[{'required':['a']},{'required':['b']}]}", "{'a':1,'b':1}",
         "The value fits more than one of the alternatives; expected an object with `a` or an "
         "object with `b`, but not both."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_words(cases[i][0], cases[i][1], cases[i][2]);
}

TEST(a_union_is_explained_by_the_branch_that_was_meant)
{
    const char *payment =
        "{'oneOf':[{'$ref':'#/$defs/card'},{'$ref':'#/$defs/bank'},{'type':'null'}],"
        "'unevaluatedProperties':false,'$defs':{"
        "'card':{'type':'object','required':['kind','number'],"
        "'properties':{'kind':{'const':'card'},'number':{'type':'string'}}},"
        "'bank':{'type':'object','required':['kind','iban'],"
        "'properties':{'kind':{'enum':['bank']},'iban':{'type':'string'}}}}}";
    expect_words(payment, "{'kind':'bank'}", "`iban` is missing; expected a string.");
    expect_words(payment, "{'iban':'x'}", "`kind` is missing; expected 'bank'.");
    expect_words(payment, "{'kind':'cash','iban':'x'}",
                 "`kind` is 'cash'; expected 'card' or 'bank'.");
    expect_words(payment, "'card'",
                 "The value is a string; expected an object with `kind` and `number` or an object "
                 "with `kind` and `iban` or null.");
    expect_words("{'anyOf':[{'type':'null'},{'type':'array','items':{'type':'string'}}]}", "[1]",
                 "`[0]` is 1; expected a string.");
    expect_words("{'anyOf':[{'const':'a'},{'const':'b'}]}", "'c'",
                 "The value is 'c'; expected 'a' or 'b'.");
}

TEST(many_faults_and_long_ones_are_cut)
{
    struct buffer text = {0};
    buffer_append_text(&text, "{'items':{'const':'");
    for (int i = 0; i < 500; i++)
        buffer_append_text(&text, "\xC3\xA9");
    buffer_append_text(&text, "'}}");
    struct schema *schema = quoted_schema(buffer_text(&text));
    struct schema_report report;
    assert_int_equal(schema_check(schema, BYTES("[0,1,2,3,4,5,6,7,8,9]"), &report), SCHEMA_INVALID);
    assert_int_equal(report.count, SCHEMA_FAULTS_MAX);
    assert_string_equal(report.faults[7].field, "[7]");
    assert_true(bytes_ends_with(bytes_of(report.faults[7].expected), "\xC3\xA9..."));
    schema_release(schema);
    buffer_free(&text);
}

RUN_TESTS(cmocka_unit_test(a_fault_names_the_field_the_problem_and_what_is_expected),
          cmocka_unit_test(each_kind_of_keyword_has_words),
          cmocka_unit_test(a_union_is_explained_by_the_branch_that_was_meant),
          cmocka_unit_test(many_faults_and_long_ones_are_cut))
