/* Holding an answer to its request, and the turns that tell the model what was wrong. */
#include "api/json_mend.h"
#include "api/total_usage.h"
#include "api/turns.h"
#include "base/emit.h"
#include "base/scan.h"
#include "support/api_text.h"

#define SCHEMA "{'type':'object','properties':{'n':{'type':'integer'}},'required':['n']}"
#define CHAT_TOOLS                                                                  \
    "'tools':[{'type':'function','function':{'name':'f','parameters':" SCHEMA "}}," \
    "{'type':'function','function':{'name':'now'}},{'type':'custom','custom':{'name':'sh'}}]"
#define CHAT(fields) "{'messages':[{'role':'user','content':'Hi'}]," fields "}"
#define CHOICE(message, finish) "{'message':{" message "},'finish_reason':'" finish "'}"
#define SAYS(message) "{'choices':[" CHOICE(message, "stop") "]}"
#define CALL(name, rest) "{'id':'c','type':'function','function':{'name':'" name "'" rest "}}"
#define CALLS(name, arguments) SAYS("'tool_calls':[" CALL(name, ",'arguments':" arguments) "]")
#define JSON_MODE CHAT("'response_format':{'type':'json_object'}")
#define RESPONSES(fields) \
    "{'input':'Hi','tools':[{'type':'function','name':'f','parameters':" SCHEMA "}" fields "}"
#define OUTPUT(items) "{'status':'completed','output':[" items "]}"
#define MESSAGES(fields)                                                                       \
    "{'messages':[{'role':'user','content':'Hi'}],'tools':[{'name':'f','input_schema':" SCHEMA \
    "}" fields "}"
#define CONTENT(blocks, stop) "{'content':[" blocks "],'stop_reason':'" stop "'}"
#define USE(name, input) "{'type':'tool_use','id':'t','name':'" name "','input':" input "}"
#define FORMAT "],'output_config':{'format':{'type':'json_schema','schema':" SCHEMA "}}"

static struct memory_budget budget = {.limit = 1 << 30};

static struct review review_of(enum dialect dialect, struct bytes body, struct bytes answer)
{
    struct review review = {.mended.budget = &budget};
    struct expectation expected = expectation_read(dialect, body);
    review_answer(&expected, answer, &review);
    return review;
}

/* result is the mended answer, or for a faulty one a part of its feedback. */
static const struct example {
    enum dialect dialect;
    enum quality quality;
    const char *body;
    const char *answer;
    const char *result;
} examples[] = {
#define GOOD(dialect, body, answer)                         \
    {                                                       \
        DIALECT_##dialect, QUALITY_GOOD, body, answer, NULL \
    }
#define MENDED(dialect, ...)                           \
    {                                                  \
        DIALECT_##dialect, QUALITY_MENDED, __VA_ARGS__ \
    }
#define FAULTY(dialect, ...)                           \
    {                                                  \
        DIALECT_##dialect, QUALITY_FAULTY, __VA_ARGS__ \
    }
    FAULTY(CHAT, CHAT("'tools':[{'type':'function','function':{'name':''}}]"),
           SAYS("'tool_calls':[{'function':{}}]"), "does not exist"),
    GOOD(CHAT, CHAT(CHAT_TOOLS), CALLS("\\u0066", "' {\\'n\\': 1.0}'")),
    GOOD(CHAT, CHAT(CHAT_TOOLS), SAYS("'content':'Prose.','tool_calls':null")),
    GOOD(CHAT, CHAT(CHAT_TOOLS),
         SAYS("'tool_calls':[{'type':'custom','custom':{'name':'sh','input':'ls {'}}]")),
    GOOD(CHAT, JSON_MODE, "{'choices':[" CHOICE("'content':'{'", "length") "]}"),
    GOOD(CHAT, JSON_MODE, "{'choices':[" CHOICE("'content':'{'", "model_length") "]}"),
    GOOD(CHAT, JSON_MODE, SAYS("'content':null,'refusal':'No.'")),
    GOOD(CHAT, JSON_MODE, SAYS("'content':[{'type':'thinking'},{'type':'text','text':'[1]'}]")),
    GOOD(CHAT,
         "{'messages':[{'role':'assistant','content':'[','prefix':true}],'response_format':{'type':"
         "'json_object'}}",
         SAYS("'content':'1]'")),
    MENDED(CHAT, CHAT(CHAT_TOOLS), CALLS("now", "''"), CALLS("now", "'{}'")),
    MENDED(CHAT, CHAT(CHAT_TOOLS), CALLS("now", "null"), CALLS("now", "'{}'")),
    MENDED(CHAT, CHAT(CHAT_TOOLS), SAYS("'tool_calls':[" CALL("now", "") "]"),
           CALLS("now", "'{}'")),
    MENDED(CHAT, CHAT(CHAT_TOOLS), CALLS("f", "{'n':1}"), CALLS("f", "'{\\'n\\':1}'")),
    MENDED(CHAT, CHAT(CHAT_TOOLS), CALLS("now", "'\\'{ }\\''"), CALLS("now", "'{ }'")),
    MENDED(
        CHAT, JSON_MODE,
        "{'choices':[" CHOICE("'content':'[1,]'", "stop") "," CHOICE("'content':'```2```'",
                                                                     "stop") "]}",
        "{'choices':[" CHOICE("'content':'[1]'", "stop") "," CHOICE("'content':'2'", "stop") "]}"),
    FAULTY(CHAT, CHAT(CHAT_TOOLS), CALLS("f", "''"),
           "{'tool':'f','field':'n','problem':'is missing'"),
    FAULTY(CHAT, CHAT(CHAT_TOOLS), CALLS("f", "'{\\'n\\':1'"), "stops before its end"),
    FAULTY(CHAT, CHAT(CHAT_TOOLS), CALLS("now", "'{}{}'"), "is not valid JSON"),
    FAULTY(CHAT, CHAT(CHAT_TOOLS), CALLS("now", "'[]'"), "is not an object"),
    FAULTY(CHAT, CHAT(CHAT_TOOLS), CALLS("F", "'{}'"), "a call of \\'f\\', \\'now\\', \\'sh\\'"),
    FAULTY(CHAT, CHAT(CHAT_TOOLS ",'tool_choice':'none'"), CALLS("now", "'{}'"),
           "without tool calls"),
    FAULTY(CHAT, CHAT(CHAT_TOOLS ",'tool_choice':{'type':'function','function':{'name':'f'}}"),
           CALLS("now", "'{}'"), "may not be used now','expected':'a call of \\'f\\''"),
    FAULTY(CHAT,
           CHAT(CHAT_TOOLS ",'tool_choice':{'type':'allowed_tools','allowed_tools':{'mode':'"
                           "required','tools':[{'type':'function','function':{'name':'now'}}]}}"),
           SAYS("'content':'Hi'"), "has no tool call','expected':'a call of \\'now\\''"),
    FAULTY(CHAT, JSON_MODE, SAYS("'content':'For example: ```json\\n{}\\n```'"),
           "is not valid JSON"),
    FAULTY(CHAT, JSON_MODE, SAYS("'content':null"), "is empty"),

    GOOD(RESPONSES, RESPONSES(",{'type':'web_search'}],'tool_choice':'required'"),
         OUTPUT("{'type':'web_search_call'}")),
    GOOD(RESPONSES, RESPONSES(",{'type':'tool_search'}]"),
         OUTPUT("{'type':'function_call','name':'g','arguments':'{}'}")),
    GOOD(RESPONSES,
         RESPONSES(",{'type':'namespace','name':'crm','tools':[{'type':'function','name':'f'}]}]"),
         OUTPUT("{'type':'function_call','namespace':'crm','name':'f','arguments':'{}'}")),
    GOOD(RESPONSES, RESPONSES("]"),
         "{'status':'incomplete','output':[{'type':'function_call','name':'f','arguments':'{'}]}"),
    GOOD(RESPONSES, RESPONSES("],'text':{'format':{'type':'json_object'}}"),
         OUTPUT("{'type':'computer_call'}")),
    FAULTY(RESPONSES, RESPONSES(",{'type':'web_search'}]"),
           OUTPUT("{'type':'function_call','name':'g','arguments':'{}'}"), "does not exist"),
    FAULTY(RESPONSES, "{'prompt':{'id':'p'}}",
           OUTPUT("{'type':'function_call','name':'g','arguments':'{'}"), "stops before"),

    GOOD(MESSAGES, MESSAGES(",{'type':'bash_20250124','name':'bash'}]"),
         CONTENT(USE("bash", "{'x':1}"), "tool_use")),
    GOOD(MESSAGES, MESSAGES(FORMAT), CONTENT("{'type':'text','text':'Wait.'}", "pause_turn")),
    GOOD(MESSAGES, MESSAGES(FORMAT),
         CONTENT("{'type':'text','text':'Wait.'},{'type':'web_search_tool_result'},{'type':'text','"
                 "text':'{\\'n\\''},{'type':'text','text':':1}'}",
                 "end_turn")),
    MENDED(MESSAGES, MESSAGES("]"), CONTENT(USE("f", "'{\\'n\\':1,}'"), "tool_use"),
           CONTENT(USE("f", "{'n':1}"), "tool_use")),
    FAULTY(MESSAGES, MESSAGES("]"),
           CONTENT(USE("f", "{'n':1}") "," USE("f", "{'n':'1'}"), "tool_use"),
           "[[],[{'tool':'f','field':'n'"),
    FAULTY(MESSAGES, MESSAGES(FORMAT),
           CONTENT("{'type':'text','text':'```json\\n{}\\n```'}", "end_turn"), "is missing"),
};

TEST(answers_are_held_to_their_requests)
{
    for (const struct example *each = examples; each < examples + COUNT_OF(examples); each++) {
        struct review review = review_of(each->dialect, quoted(each->body), quoted(each->answer));
        if (review.quality != each->quality)
            fail_msg("%s: %s", each->answer, review.words ? review.words : "good");
        if (each->quality == QUALITY_MENDED)
            expect_text(held_bytes(&review.mended), each->result);
        if (each->quality == QUALITY_FAULTY &&
            !bytes_find(buffer_bytes(&review.feedback), quoted(each->result)))
            fail_msg("%s: %s", each->answer, buffer_text(&review.feedback));
        review_free(&review);
    }
    assert_int_equal(budget.used, 0);
}

TEST(only_slips_with_one_reading_are_mended)
{
    static const char *const cases[][2] = {
        {" ```JSON\r\n{'a':'```'}\r\n``` ", "{'a':'```'}"},
        {"\xEF\xBB\xBF[]", "[]"},
        {"{'a':[1 , ],'b':',]',\n}", "{'a':[1  ],'b':',]'\n}"},
        {"{'a':'x\n\ty\\'\n'}", "{'a':'x\\n\\ty\\'\\n'}"},
        {"[,]", NULL},
        {"[1,,]", NULL},
        {"{a:1}", NULL},
        {"```json\n{}", NULL},
        {"```{}``` ```{}```", NULL},
        {"`````", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        assert_int_equal(json_mend(quoted(cases[i][0]), &out) != NULL, cases[i][1] != NULL);
        if (cases[i][1])
            expect_text(buffer_bytes(&out), cases[i][1]);
        buffer_free(&out);
    }
}

TEST(arguments_cut_anywhere_are_faulty)
{
    struct bytes arguments = quoted("{'n':12,'list':[{},'],}',[1,]],'s':'a\\'}'}");
    for (size_t len = 1; len < arguments.len; len++) {
        struct buffer answer = {0};
        buffer_append(&answer,
                      quoted("{'choices':[{'message':{'tool_calls':[{'function':{'name':'now'"));
        emit_string(&answer, "arguments", bytes_take(arguments, len));
        buffer_append_text(&answer, "}}]}}]}");
        struct review review =
            review_of(DIALECT_CHAT, bytes_of("{\"tools\":[{\"function\":{\"name\":\"now\"}}]}"),
                      buffer_bytes(&answer));
        assert_int_equal(review.quality, QUALITY_FAULTY);
        assert_string_equal(review.faults.faults[0].problem, "is JSON that stops before its end");
        review_free(&review);
        buffer_free(&answer);
    }
}

static void check_consequences(enum dialect dialect, struct bytes body, struct bytes answer,
                               int counts[])
{
    struct review review = review_of(dialect, body, answer);
    struct held question = {.budget = &budget};
    counts[review.quality]++;
    if (review.quality == QUALITY_MENDED) {
        struct review again = review_of(dialect, body, held_bytes(&review.mended));
        assert_true(json_is_whole(held_bytes(&review.mended)));
        assert_int_equal(again.quality, QUALITY_GOOD);
        review_free(&again);
    } else if (review.quality == QUALITY_FAULTY &&
               turns_add_feedback(dialect, body, answer, &review, &question)) {
        assert_true(json_is_whole(held_bytes(&question)));
        assert_true(question.len > body.len);
    }
    held_free(&question);
    review_free(&review);
}

TEST(whatever_is_mended_is_good_and_every_question_is_json)
{
    struct random random = {7};
    int counts[QUALITY_FAULTY + 1] = {0};
    for (size_t i = 0; i < 60000; i++) {
        const struct example *each = &examples[i % COUNT_OF(examples)];
        bool damages_body = i / COUNT_OF(examples) % 3 == 0;
        struct bytes body =
            damages_body ? mutated(quoted(each->body), &random) : quoted(each->body);
        struct bytes answer =
            damages_body ? quoted(each->answer) : mutated(quoted(each->answer), &random);
        if (json_is_whole(body) && json_is_whole(answer))
            check_consequences(each->dialect, body, answer, counts);
    }
    assert_true(counts[QUALITY_MENDED] > 100 && counts[QUALITY_FAULTY] > 100);
    assert_int_equal(budget.used, 0);
}

TEST(a_mend_with_no_room_is_a_fault_that_the_model_is_not_asked_about)
{
    struct bytes body = quoted(CHAT(CHAT_TOOLS));
    struct bytes answer = quoted(CALLS("now", "''"));
    struct expectation expected = expectation_read(DIALECT_CHAT, body);
    struct memory_budget scarce = {.limit = 16};
    struct review review = {.mended.budget = &scarce};
    struct held question = {.budget = &budget};
    review_answer(&expected, answer, &review);
    assert_int_equal(review.quality, QUALITY_FAULTY);
    assert_non_null(strstr(review.words, "limits.memory"));
    assert_int_equal(scarce.used, 0);
    assert_false(turns_add_feedback(DIALECT_CHAT, body, answer, &review, &question));
    review_free(&review);
}

TEST(many_tools_and_many_calls_take_linear_time)
{
    enum { COUNT = 15000 };
    struct buffer body = {0};
    struct buffer answer = {0};
    forbid_quadratic_time();
    buffer_append(&body, quoted("{'messages':[],'tools':[{'name':'f'}"));
    buffer_append(&answer, quoted("{'content':[{}"));
    for (int i = 0; i < COUNT; i++) {
        buffer_printf(&body, ",{\"name\":\"t%d\",\"input_schema\":{\"type\":\"object\"}}", i);
        buffer_printf(&answer, ",{\"type\":\"tool_use\",\"name\":\"t%d\",\"input\":{}}", 2 * i);
    }
    buffer_append_text(&body, "]}");
    buffer_append_text(&answer, "]}");
    struct review review = review_of(DIALECT_MESSAGES, buffer_bytes(&body), buffer_bytes(&answer));
    assert_string_equal(review.tool, "t15000");
    assert_in_range(review.feedback.len, COUNT, 4 * COUNT);
    review_free(&review);
    buffer_free(&body);
    buffer_free(&answer);
}

#define PREFILLED(text) \
    "{'messages':[{'role':'user','content':'Hi'}," text "],'tools':[{'name':'f'}]}"

static void expect_body(bool added, struct held *out, const char *expected)
{
    assert_true(added);
    expect_text(held_bytes(out), expected);
    held_free(out);
}

TEST(a_prefill_of_the_client_stays_last)
{
    struct bytes body =
        quoted(PREFILLED("{'role':'assistant','content':[{'type':'text','text':'So'}]}"));
    struct bytes answer =
        quoted(CONTENT("{'type':'text','text':' '}," USE("a.b", "'{'"), "tool_use"));
    struct held out = {.budget = &budget};
    struct review review = review_of(DIALECT_MESSAGES, body, answer);
    assert_true(turns_add_feedback(DIALECT_MESSAGES, body, answer, &review, &out));
    assert_non_null(bytes_find(
        held_bytes(&out), quoted("'Hi'},{'role':'assistant','content':[{'id':'t','type':'tool_use',"
                                 "'name':'a_b','input':{'INVALID_JSON':'{'}}]},{'role':'user'")));
    expect_text(request_prefill(DIALECT_MESSAGES, held_bytes(&out)),
                "{'role':'assistant','content':[{'type':'text','text':'So'}]}");
    review_free(&review);
    held_free(&out);

    expect_body(turns_add_prefill(DIALECT_MESSAGES, body, BYTES(" it is \n"), false, &out), &out,
                PREFILLED("{'role':'assistant','content':'So it is'}"));
    expect_body(
        turns_add_go_on(DIALECT_MESSAGES, body, BYTES(" it "), BYTES("Go on."), &out), &out,
        PREFILLED("{'role':'assistant','content':'So it '},{'role':'user','content':'Go on.'}"));
}

TEST(turns_follow_any_form_of_conversation)
{
    struct held out = {.budget = &budget};
    expect_body(
        turns_add_prefill(DIALECT_CHAT, quoted("{'messages':[ ] }"), BYTES("A"), true, &out), &out,
        "{'messages':[ {'role':'assistant','content':'A','prefix':true}] }");
    expect_body(
        turns_add_prefill(DIALECT_RESPONSES, quoted("{'input':'Q','x':1.0}"), BYTES("A"), false,
                          &out),
        &out,
        "{'input':[{'role':'user','content':'Q'},{'role':'assistant','content':'A'}],'x':1.0}");
    expect_body(turns_add_prefill(DIALECT_RESPONSES, quoted("{'prompt':{'id':'p'}}\n"), BYTES("A"),
                                  false, &out),
                &out, "{'prompt':{'id':'p'},'input':[{'role':'assistant','content':'A'}]}\n");
    assert_false(
        turns_add_prefill(DIALECT_CHAT, quoted("{'messages':'Q'}"), BYTES("A"), false, &out));
    out.budget = &(struct memory_budget){.limit = 1};
    assert_false(
        turns_add_prefill(DIALECT_CHAT, quoted("{'messages':[]}"), BYTES("A"), false, &out));
}

TEST(usage_covers_earlier_rounds)
{
    const struct usage earlier = {.input = 1, .cached_input = 10, .output = 100};
    struct held out = {.budget = &budget};
    expect_body(
        answer_with_total_usage(DIALECT_CHAT,
                                quoted("{'usage':{'prompt_tokens':5,'completion_tokens':2,'total_"
                                       "tokens':7,'x':1.0,'prompt_tokens_details':null},'y':1}"),
                                &earlier, &out),
        &out,
        "{'usage':{'x':1.0,'prompt_tokens':16,'completion_tokens':102,'total_tokens':118,'prompt_"
        "tokens_details':{'cached_tokens':10}},'y':1}");
    expect_body(answer_with_total_usage(DIALECT_MESSAGES,
                                        quoted("{'usage':{'input_tokens':5,'output_tokens':2}}"),
                                        &earlier, &out),
                &out,
                "{'usage':{'input_tokens':6,'cache_read_input_tokens':10,'output_tokens':102}}");
    assert_false(answer_with_total_usage(DIALECT_CHAT, quoted("{'usage':null}"), &earlier, &out));
}

RUN_TESTS(cmocka_unit_test(answers_are_held_to_their_requests),
          cmocka_unit_test(only_slips_with_one_reading_are_mended),
          cmocka_unit_test(arguments_cut_anywhere_are_faulty),
          cmocka_unit_test(whatever_is_mended_is_good_and_every_question_is_json),
          cmocka_unit_test(a_mend_with_no_room_is_a_fault_that_the_model_is_not_asked_about),
          cmocka_unit_test(many_tools_and_many_calls_take_linear_time),
          cmocka_unit_test(a_prefill_of_the_client_stays_last),
          cmocka_unit_test(turns_follow_any_form_of_conversation),
          cmocka_unit_test(usage_covers_earlier_rounds))
