/* A stitcher among servers that give their content in other forms, or in other places. Whatever the
 * form, content is kept or the stream is not written anew. */
#include "support/api_streams.h"
#include "support/unit.h"
#include "translate/items.h"
#include "translate/stitch.h"

#define THINKING "{'type':'thinking','thinking':[{'type':'text','text':'Hm'}]}"
#define TEXT_PART(text) "{'type':'text','text':'" text "'}"
#define PARTS(parts) CHAT_DELTA("'content':[" parts "]")
#define SAYS(text) CHAT_DELTA("'content':'" text "'")
#define CHAT_CALL(arguments) "{'id':'a','function':{'name':'f','arguments':" arguments "}}"
#define LAST_MESSAGE(members) DATA("{'choices':[{'message':{" members "},'finish_reason':'stop'}]}")

#define MESSAGE(text) \
    "'id':'m','type':'message','content':[{'type':'output_text','text':'" text "'}]"
#define OPEN_MESSAGE RESPONSE_ITEM("added", "'id':'m','type':'message','content':[]")
#define REASONING "'id':'r','type':'reasoning','summary':[]"
#define CALL(id, call_id, arguments) \
    "'id':'" id "','type':'function_call','call_id':'" call_id "','arguments':'" arguments "'"
#define OPEN_CALL RESPONSE_ITEM("added", CALL("c", "a", ""))
#define ARGUMENTS(stage, members) TYPED("response.function_call_arguments." stage, "," members)
#define COMPLETED(items) \
    TYPED("response.completed", ",'response':{'status':'completed','output':[" items "]}")

#define CHAT DIALECT_CHAT
#define RESPONSES DIALECT_RESPONSES

struct form {
    enum dialect dialect;
    const char *stream;
    const char *kept; /* a part of the round's answer */
};

static const struct form kept_forms[] = {
    {CHAT, PARTS(THINKING) PARTS(THINKING "," TEXT_PART("A")) SAYS("B") PARTS(TEXT_PART("C")),
     "'content':'ABC'"},
    {CHAT, CHAT_DELTA("'tool_calls':[" CHAT_CALL("[1]") "]"), "'arguments':'[1]'"},
    {CHAT, CHAT_DELTA("'tool_calls':[" CHAT_CALL("7") "]"), "'arguments':'7'"},
    {CHAT, SAYS("$") CHAT_DELTA("'content':6"), "'content':'$6'"},
    {CHAT, DATA("{'choices':[{'delta':{},'message':{'content':'Hi'}}]}") CHAT_TEXT,
     "'content':'Hi'"},
    {RESPONSES,
     RESPONSE_ITEM("added", REASONING) RESPONSE_ITEM("done", REASONING) RESPONSE_TEXT RESPONSE_ITEM(
         "done", MESSAGE("Hi")) COMPLETED("{" REASONING "},{" MESSAGE("Hi") "}"),
     "'output':[{" REASONING "},{" MESSAGE("Hi") "}]"},
    {CHAT, CHAT_ROLE LAST_MESSAGE("'content':'Hi'"), "'content':'Hi'"},
    {CHAT, CHAT_TEXT LAST_MESSAGE("'content':'Other words'"), "'content':'Hi'"},
    {CHAT,
     CHAT_DELTA("'tool_calls':[" CHAT_CALL("'{}'") "]")
         LAST_MESSAGE("'tool_calls':[" CHAT_CALL("'{}'") "]"),
     "'arguments':'{}'}}]"},
    {RESPONSES, OPEN_CALL ARGUMENTS("done", "'arguments':'[1]'") COMPLETED(""),
     "'arguments':'[1]'"},
    {RESPONSES,
     OPEN_CALL ARGUMENTS("delta", "'delta':'[1'") ARGUMENTS("done", "'arguments':'[1]'")
         RESPONSE_ITEM("done", CALL("c", "a", "")) COMPLETED(""),
     "'arguments':'[1]'"},
    {RESPONSES,
     RESPONSE_ITEM("done", REASONING) OPEN_CALL RESPONSE_ITEM("done", CALL("c", "a", ""))
         COMPLETED("{" CALL("renamed", "a", "[1]") "}"),
     "'arguments':'[1]'"},
    {RESPONSES, RESPONSE_ITEM("done", REASONING) COMPLETED("{" REASONING "},{" MESSAGE("Hi") "}"),
     "'text':'Hi'"},
    {RESPONSES, OPEN_CALL COMPLETED("{" MESSAGE("") "},{" CALL("c", "a", "{}") "}"),
     "'output':[{" CALL("c", "a", "{}") "}]"},
    {RESPONSES,
     RESPONSE_ITEM("added", "'type':'shell_call_output'")
         TYPED("response.shell_call_output_content.delta", ",'delta':{'stdout':'x'}")
             RESPONSE_ITEM("done", "'type':'shell_call_output','output':['x']"),
     "'output':['x']"},
};

static const struct form refused_forms[] = {
    {CHAT, DATA("{'choices':[{'text':'Hi'}]}") CHAT_FINISH("stop"), NULL},
    {CHAT, CHAT_DELTA("'content':" TEXT_PART("Hi")), NULL},
    {CHAT, PARTS("'Hi'"), NULL},
    {CHAT, CHAT_DELTA("'refusal':['No']"), NULL},
    {CHAT, CHAT_TEXT LAST_MESSAGE("'content':'Hi there'"), NULL},
    {CHAT, CHAT_DELTA("'reasoning':'Hm'") LAST_MESSAGE("'content':'Hi'"), NULL},
    {CHAT, CHAT_TEXT LAST_MESSAGE("'content':'Hi','tool_calls':[" CHAT_CALL("'{}'") "]"), NULL},
    {RESPONSES, RESPONSE_ITEM("done", "'type':'message','content':'Hi'"), NULL},
    {RESPONSES, RESPONSE_ITEM("done", "'type':'message','content':['Hi']"), NULL},
    {RESPONSES, OPEN_CALL ARGUMENTS("delta", "'delta':{'a':1}"), NULL},
    {RESPONSES, RESPONSE_ITEM("added", REASONING) RESPONSE_TEXT, NULL},
    {RESPONSES, OPEN_CALL COMPLETED("{" CALL("c", "a", "{}") "},{" CALL("d", "b", "{}") "}"), NULL},
    {RESPONSES, OPEN_MESSAGE RESPONSE_TEXT COMPLETED("{" MESSAGE("Hi") "},{" MESSAGE("Ho") "}"),
     NULL},
    {DIALECT_MESSAGES,
     MESSAGE_START BLOCK_START("'type':'tool_use','input':{}")
         BLOCK_DELTA("'partial_json':{'a':1}"),
     NULL},
};

struct bench {
    struct memory_budget budget;
    struct reasoning_store *store;
    struct stitcher *stitcher;
    struct buffer out;
};

static void start(struct bench *bench, enum dialect dialect, bool structured, const char *stream)
{
    *bench = (struct bench){.budget.limit = 1 << 20, .store = reasoning_store_new(1)};
    bench->stitcher = stitcher_new(&(struct stitch_order){.dialect = dialect,
                                                          .structured = structured,
                                                          .budget = &bench->budget,
                                                          .store = bench->store});
    assert_true(stitcher_add(bench->stitcher, quoted(stream), &bench->out));
}

static void finish(struct bench *bench)
{
    stitcher_free(bench->stitcher);
    reasoning_store_free(bench->store);
    buffer_free(&bench->out);
}

static void assert_has(struct buffer *text, const char *part)
{
    if (!bytes_find(buffer_bytes(text), quoted(part)))
        fail_msg("no %s in %s", part, buffer_text(text));
}

/* Leaves in bench->out what the client gets after the cut. */
static void resume_with(struct bench *bench, const char *rest)
{
    assert_null(stitcher_obstacle(bench->stitcher));
    assert_true(stitcher_next_round(bench->stitcher, false));
    bench->out.len = 0;
    assert_true(stitcher_add(bench->stitcher, quoted(rest), &bench->out));
    assert_true(stitcher_can_conclude(bench->stitcher));
    assert_true(stitcher_conclude(bench->stitcher, &(struct stitched_ending){0}, &bench->out));
}

TEST(content_in_another_form_or_place_is_part_of_the_answer)
{
    for (size_t i = 0; i < COUNT_OF(kept_forms); i++) {
        struct bench bench;
        start(&bench, kept_forms[i].dialect, false, kept_forms[i].stream);
        if (!stitcher_can_conclude(bench.stitcher))
            fail_msg("refused: %s", kept_forms[i].stream);
        bench.out.len = 0;
        assert_true(stitcher_write_answer(bench.stitcher, &bench.out));
        assert_has(&bench.out, kept_forms[i].kept);
        finish(&bench);
    }
}

TEST(a_round_that_would_lose_content_is_not_written_anew)
{
    for (size_t i = 0; i < COUNT_OF(refused_forms); i++) {
        struct bench bench;
        start(&bench, refused_forms[i].dialect, false, refused_forms[i].stream);
        if (stitcher_has_answer(bench.stitcher) || stitcher_can_conclude(bench.stitcher))
            fail_msg("taken: %s", refused_forms[i].stream);
        finish(&bench);
    }
}

TEST(structured_output_is_held_though_it_begins_beside_thinking)
{
    struct bench bench;
    start(&bench, CHAT, true, PARTS(THINKING) PARTS(THINKING "," TEXT_PART("[")) SAYS("1]"));
    assert_bytes(quoted(PARTS(THINKING)), buffer_text(&bench.out));
    finish(&bench);
}

TEST(parts_of_a_continuation_are_trimmed_and_keep_their_order)
{
    struct bench bench;
    start(&bench, CHAT, false, PARTS(THINKING "," TEXT_PART("One two")) SAYS(" three four five"));
    resume_with(&bench, PARTS(THINKING "," TEXT_PART("One two three")) SAYS(" four five, six")
                            PARTS(TEXT_PART(", seven")) SAYS(", eight.") CHAT_FINISH("stop"));
    struct buffer heard = {0};
    const struct bytes key = BYTES("\"content\":\"");
    struct bytes rest = buffer_bytes(&bench.out);
    for (const char *at; (at = bytes_find(rest, key));) {
        rest = bytes_skip(rest, (size_t)(at - rest.data) + key.len);
        buffer_append(&heard, bytes_split(&rest, '"'));
    }
    assert_string_equal(buffer_text(&heard), ", six, seven, eight.");
    buffer_free(&heard);
    finish(&bench);
}

TEST(a_stream_cut_in_parts_of_thinking_is_resumed)
{
    struct bench bench;
    start(&bench, CHAT, false, PARTS(THINKING));
    resume_with(&bench, PARTS(THINKING "," TEXT_PART("Hi")) CHAT_FINISH("stop"));
    assert_has(&bench.out, "'content':[" THINKING "]");
    assert_has(&bench.out, "'content':'Hi'");
    finish(&bench);
}

TEST(a_finished_item_gives_the_end_that_its_deltas_lacked)
{
    struct bench bench;
    start(&bench, RESPONSES, false,
          RESPONSE_CREATED OPEN_MESSAGE TYPED("response.output_text.delta", ",'delta':'Well. '"));
    resume_with(&bench, OPEN_MESSAGE RESPONSE_TEXT RESPONSE_ITEM("done", MESSAGE("Hi there"))
                            COMPLETED(""));
    assert_has(&bench.out, "'text':'Well. Hi there'");
    finish(&bench);
}

RUN_TESTS(cmocka_unit_test(content_in_another_form_or_place_is_part_of_the_answer),
          cmocka_unit_test(a_round_that_would_lose_content_is_not_written_anew),
          cmocka_unit_test(structured_output_is_held_though_it_begins_beside_thinking),
          cmocka_unit_test(parts_of_a_continuation_are_trimmed_and_keep_their_order),
          cmocka_unit_test(a_stream_cut_in_parts_of_thinking_is_resumed),
          cmocka_unit_test(a_finished_item_gives_the_end_that_its_deltas_lacked))
