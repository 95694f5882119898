#include "schema/keywords.h"
#include "support/schema_text.h"
#include "support/unit.h"

#define OLD "'$schema':'http://json-schema.org/draft-07/schema#',"
#define NEW "'$schema':'https://json-schema.org/draft/2020-12/schema',"

struct example {
    const char *schema;
    const char *valid;
    const char *invalid;
};

static void expect_examples(const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        if (example->valid)
            expect_verdict(example->schema, example->valid, SCHEMA_VALID, NULL);
        if (example->invalid)
            expect_verdict(example->schema, example->invalid, SCHEMA_INVALID, NULL);
    }
}

#define EXAMPLES(name, ...)                                     \
    TEST(name)                                                  \
    {                                                           \
        static const struct example examples[] = {__VA_ARGS__}; \
        expect_examples(examples, COUNT_OF(examples));          \
    }

/* clang-format off */
EXAMPLES(numbers_are_exact,
    {"{'multipleOf':0.01}", "0.07", "0.075"},
    {"{'multipleOf':0.01}", "-19.990", "1e-400"},
    {"{'multipleOf':0.125}", "1e400", "0.1"},
    {"{'multipleOf':3}", "300000000000000000000000000003", "1e400"},
    {"{'multipleOf':2e2}", "0", "100"},
    {"{'maximum':9007199254740992}", "9007199254740992.0", "9007199254740993"},
    {"{'exclusiveMinimum':0}", "1e-99999999999999999999999", "-0.0"},
    {"{'minimum':-1.5}", "-15E-1", "-1.50000000000000000001"},
    {"{'minimum':1,'exclusiveMinimum':true}", "1.1", "1"},
    {"{'maximum':1,'exclusiveMaximum':false}", "1", "1.1"},
    {"{'type':'integer'}", "1.50e+1", "1.55e1"},
    {"{'enum':[10,{'a':1,'b':[0]}]}", "{'b':[-0],'a':0.1e1}", "{'a':1,'b':[false]}"},
    {"{'uniqueItems':true}", "[1,'1',[1],true]", "[100,2,1e2]"},
    {"{'maxLength':1e30,'minLength':2.0}", "'ab'", "'a'"})

EXAMPLES(strings_and_patterns_follow_ecmascript,
    {"{'maxLength':2}", "'\\ud83d\\ude00\xC3\xA9'", "'a\\u0000b'"},
    {"{'maxLength':1}", "'\\ud800'", "'\x80\x80'"},
    {"true", "\xEF\xBB\xBF 'a'\r\n", "'\xED\xA0\x80'"},
    {"{'pattern':'^\\\\d\\\\w$'}", "'1a'", "'\\u0663a'"},
    {"{'pattern':'^\\\\w+$'}", "'abc'", "'abc\\n'"},
    {"{'pattern':'^\\\\w$'}", "'_'", "'\\u00e9'"},
    {"{'pattern':'^\\\\s[\\\\S]$'}", "'\\u00a0x'", "' \\ufeff'"},
    {"{'pattern':'^a.[.]$'}", "'a\\u00e9.'", "'a\\r.'"},
    {"{'pattern':'^\\\\u00e9\\\\ud83d\\\\ude00$'}", "'\\u00e9\\ud83d\\ude00'", "'u00e9'"},
    {"{'pattern':'^[\\\\w-.]+$'}", "'a-b.c'", "'a,b'"},
    {"{'pattern':'^[[:alpha:].][^]$'}", "'.\\n'", "'1a'"},
    {"{'pattern':'^\\\\p{Letter}$'}", "'\\u00e9'", "'1'"})

EXAMPLES(the_draft_chooses_the_keywords,
    {"{'prefixItems':[{'type':'null'}],'items':{'type':'string'}}", "[null,'a']", "[null,null]"},
    {"{'items':[true],'additionalItems':false}", "[1]", "[1,2]"},
    {"{" OLD "'prefixItems':[false],'maxItems':1}", "[1]", "[1,2]"},
    {"{" NEW "'dependencies':{'a':['b']},'dependentRequired':{'c':['b']}}", "{'a':1}", "{'c':1}"},
    {"{" OLD "'$ref':'#/$defs/n','minimum':5,'$defs':{'n':{'type':'number'}}}", "1", "'a'"},
    {"{'$ref':'#/$defs/n','minimum':5,'$defs':{'n':{'type':'number'}}}", "5", "1"},
    {"{'dependentSchemas':{'card':{'required':['cvc']}}}", "{'cash':1}", "{'card':1}"},
    {"{'contains':{'const':1},'minContains':2,'maxContains':3}", "[1,0,1]", "[1,1,1,1]"},
    {"{'contains':{'const':1},'minContains':0,'maxContains':0}", "[]", "[1]"},
    {"{'enum':['a'],'nullable':true}", "null", "'b'"},
    {"{'type':'string','nullable':false}", "'a'", "null"})

#define CLOSED ",'unevaluatedProperties':false}"
EXAMPLES(unevaluated_sees_only_what_passed_under_it,
    {"{'allOf':[{'properties':{'a':true}}],'patternProperties':{'^x':true}" CLOSED,
     "{'a':1,'x1':1}", "{'a':1,'b':1}"},
    {"{'anyOf':[true,{'properties':{'a':{'const':1}}}]" CLOSED, "{'a':1}", "{'a':2}"},
    {"{'if':{'properties':{'a':{'const':1}}},'else':{'properties':{'b':true}}" CLOSED,
     "{'a':1}", "{'a':2,'b':1}"},
    {"{'not':{'not':{'properties':{'a':true}}}" CLOSED, "{}", "{'a':1}"},
    {"{'properties':{'a':true},'allOf':[{'title':''" CLOSED "]}", "{}", "{'a':1}"},
    {"{'allOf':[{'unevaluatedProperties':{'type':'null'}}]" CLOSED, "{'a':null}", "{'a':1}"},
    {"{'properties':{'a':{'properties':{'b':true}}}" CLOSED, "{'a':{'b':1}}", "{'b':1,'a':{'b':1}}"},
    {"{'prefixItems':[true],'contains':{'const':7},'unevaluatedItems':false}",
     "[0,7,7,7,7,7,7,7,7,7]", "[0,7,7,7,7,7,7,7,7,0]"})

EXAMPLES(references_stay_in_the_document,
    {"{'$ref':'#n','$defs':{'x':{'$anchor':'n','type':'null'}}}", "null", "1"},
    {"{" OLD "'$ref':'#n','definitions':{'x':{'$id':'#n','type':'null'}}}", "null", "1"},
    {"{'$ref':'#/components/a~1b%20c/0','components':{'a/b c':[{'type':'null'}]}}", "null", "1"},
    {"{'$id':'https://example.com/a/b/c','$ref':'../d#/$defs/x','$defs':{'x':false,"
     "'d':{'$id':'/a/d','$defs':{'x':{'$ref':'#/$defs/y'},'y':{'type':'null'}}}}}", "null", "1"},
    {"{'$dynamicAnchor':'n','type':'array','items':{'$dynamicRef':'#n'}}", "[[[]]]", "[[1]]"})

EXAMPLES(a_doubled_key_is_never_valid,
    {"{'properties':{'a':{'maximum':5}}}", "{'a':1,'A':9}", "{'a':1,'a':9}"},
    {"{'properties':{'a':{'maximum':5}}}", NULL, "{'a':9,'\\u0061':1}"},
    {"{'not':{'properties':{'a':{'const':9}}}}", NULL, "{'a':9,'b':0,'a':1}"})
/* clang-format on */

TEST(a_bad_schema_is_refused_with_the_place)
{
    static const char *const cases[][2] = {
        {"", "the schema is not valid JSON"},
        {"[]", "the schema must be an object, true or false"},
        {"{'properties':{'a':{'type':'str'}}}", "`properties.a.type` must be \"string\""},
        {"{'properties':{'a':{'required':true}}}", "`properties.a.required` must be a list of"},
        {"{'allOf':[{'minLength':-1}]}", "`allOf[0].minLength` must be a whole number"},
        {"{'multipleOf':0}", "`multipleOf` must be above 0"},
        {"{'type':'null','type':'string'}", "`type` appears more than once"},
        {"{'patternProperties':{'(':true}}", "`patternProperties[\"(\"]` is not a usable pattern"},
        {"{" NEW "'items':[true]}", "`prefixItems`"},
        {"{'$ref':'https://example.com/s.json'}", "`$ref` points to another document"},
        {"{'$ref':'#/$defs/gone'}", "`$ref` points to nothing"},
        {"{'$recursiveRef':'#'}", "is not supported"},
        {"{'$dynamicAnchor':'n','items':{'$dynamicRef':'#n'},"
         "'$defs':{'b':{'$id':'b','$dynamicAnchor':'n'}}}",
         "more than one possible target"},
        {"{'$ref':'#'}", "refers back to itself"},
        {"{'$defs':{'a':{'anyOf':[{'not':{'$ref':'#/$defs/a'}}]}}}", "`$defs.a` refers back"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_bad_schema(cases[i][0], cases[i][1]);
}

/* Gives the next `word` of a section of the manual. */
static struct bytes next_quoted(struct bytes *section)
{
    bytes_split(section, '`');
    return bytes_split(section, '`');
}

static struct bytes section_of(const char *page, const char *heading)
{
    const char *start = strstr(page, heading);
    assert_non_null(start);
    return (struct bytes){start, (size_t)(strstr(start, "\n## ") - start)};
}

TEST(the_manual_lists_what_is_checked_and_what_is_ignored)
{
    static const char *const values[] = {"'x'", "1", "[1]", "{'a':1}", "null", "false"};
    struct buffer page = {0};
    append_whole_file("docs/schemas.md", &page);
    uint64_t listed = 0;
    struct bytes section = section_of(buffer_text(&page), "## Checked keywords");
    for (struct bytes word; (word = next_quoted(&section)).len;) {
        size_t keyword = 0;
        while (keyword < KEYWORD_COUNT && !bytes_is(word, schema_keywords[keyword].name))
            keyword++;
        listed |= UINT64_C(1) << keyword;
    }
    assert_int_equal(listed, (UINT64_C(1) << KEYWORD_COUNT) - 1);

    size_t ignored = 0;
    section = section_of(buffer_text(&page), "## Ignored keywords");
    for (struct bytes word; (word = next_quoted(&section)).len; ignored++)
        for (size_t i = 0; i < COUNT_OF(values) * COUNT_OF(values); i++) {
            struct buffer schema = {0};
            buffer_printf(&schema, "{'%.*s':%s}", BYTES_ARG(word),
                          i < COUNT_OF(values) ? "'email'" : values[i / COUNT_OF(values)]);
            expect_verdict(buffer_text(&schema), values[i % COUNT_OF(values)], SCHEMA_VALID, NULL);
            buffer_free(&schema);
        }
    assert_true(ignored > 10);
    buffer_free(&page);
}

RUN_TESTS(cmocka_unit_test(numbers_are_exact),
          cmocka_unit_test(strings_and_patterns_follow_ecmascript),
          cmocka_unit_test(the_draft_chooses_the_keywords),
          cmocka_unit_test(unevaluated_sees_only_what_passed_under_it),
          cmocka_unit_test(references_stay_in_the_document),
          cmocka_unit_test(a_doubled_key_is_never_valid),
          cmocka_unit_test(a_bad_schema_is_refused_with_the_place),
          cmocka_unit_test(the_manual_lists_what_is_checked_and_what_is_ignored))
