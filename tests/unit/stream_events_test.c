/* What each API's events mean, and how they are framed. */
#include "support/api_streams.h"

struct example {
    const char *stream;
    const char *kinds;
    enum run_verdict verdict;
    enum error_reach reach;
};

#define WHOLE RUN_WHOLE, ERROR_RAISES
#define CUT RUN_CUT, ERROR_RAISES
#define GARBLED RUN_GARBLED, ERROR_RAISES
#define FAILS(reach) RUN_ERROR, ERROR_##reach

static void check_examples(struct run_options options, const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++)
        for (options.piece = 0; options.piece < 2; options.piece++) {
            struct stream_run run = run_stream(quoted(example->stream), options);
            if (strcmp(buffer_text(&run.kinds), example->kinds) != 0 ||
                run.verdict != example->verdict || run.reach != example->reach)
                fail_msg("events %s, verdict %d and reach %d for\n%s", run.kinds.data, run.verdict,
                         run.reach, example->stream);
            stream_run_free(&run);
        }
}

#define CHECK(examples, ...) \
    check_examples((struct run_options){__VA_ARGS__}, examples, COUNT_OF(examples))

// clang-format off
static const struct example framing[] = {
    {"", "", CUT},
    {"\n\n\n", "", CUT},
    {": a\n\n: b\n\n", "KK", CUT},
    {"id: 1\nretry: 5\n\n" CHAT_TEXT CHAT_DONE, "KCF", WHOLE},
    {": note\n" CHAT_TEXT "\n" CHAT_DONE, "CKF", WHOLE},
    {CHAT_ROLE "status: 200\n" CHAT_TEXT CHAT_DONE, "SCF", WHOLE},
    {"data: {'choices':\ndata: [{'delta':{'content':'a'}}]}\n\n" CHAT_DONE, "CF", WHOLE},
    {CHAT_TEXT "data:  [DONE] \r\n\n", "CF", WHOLE},
    {CHAT_TEXT "data: [DONE]", "CF", WHOLE},
    {CHAT_TEXT "data: [DON", "C", CUT},
    {CHAT_TEXT "ata: {'choices':[]}\n\n" CHAT_DONE, "CG", GARBLED},
    {CHAT_TEXT "Bad gateway\n\n" CHAT_DONE, "CG", GARBLED},
    {CHAT_TEXT "data: {'choices':[]}\n" CHAT_TEXT CHAT_DONE, "CG", GARBLED},
    {CHAT_TEXT DATA("") CHAT_DONE, "CG", GARBLED},
    {CHAT_TEXT "event: ping\ndata: 12:00\n\n" CHAT_DONE, "CKF", WHOLE},
    {"<html>", "G", GARBLED},
    {"\xEF\xBB" CHAT_TEXT, "G", GARBLED},
};

static const struct example chat[] = {
    {DATA("{'id':'','choices':[]}") CHAT_ROLE CHAT_TEXT CHAT_FINISH("stop") CHAT_DONE, "SSCFF", WHOLE},
    {CHAT_TEXT CHAT_FINISH("stop"), "CF", WHOLE},
    {CHAT_ROLE CHAT_FINISH("length"), "SF", WHOLE},
    {CHAT_DELTA("'content':null,'tool_calls':[],'refusal':null"), "S", CUT},
    {CHAT_DELTA("'reasoning_content':'a'") CHAT_DELTA("'reasoning':'a'") CHAT_DELTA("'refusal':'a'")
     CHAT_DELTA("'tool_calls':[{}]") CHAT_DELTA("'content':[{'text':'a'}]"), "CCCCC", CUT},
    {CHAT_TEXT CHAT_FINISH(""), "CS", CUT},
    {CHAT_DONE, "", CUT},
    {CHAT_ROLE CHAT_DONE, "S", CUT},
    {CHAT_DELTA("'content':'\\'error\\': {}'") DATA("{'choices':[],'error':null}") CHAT_DONE, "CSF", WHOLE},
    {CHAT_TEXT DATA("{'error':{'message':'no'}}") CHAT_DONE, "CE", FAILS(RAISES)},
    {CHAT_TEXT CHAT_FINISH("stop") DATA("{'error':'no'}"), "CFE", FAILS(RAISES)},
    {CHAT_TEXT DATA("{'error':{},'choices':[{'delta':{}}]}"), "CE", FAILS(SILENT)},
    {CHAT_TEXT CHAT_FINISH("error") CHAT_DONE, "CE", FAILS(SILENT)},
    {CHAT_TEXT CHAT_FINISH("insufficient_system_resource"), "CE", FAILS(SILENT)},
    {CHAT_TEXT CHAT_FINISH("abort") CHAT_DONE, "CE", FAILS(SILENT)},
    {CHAT_TEXT DATA("{'detail':'no'}") CHAT_DONE, "CE", FAILS(UNFIT)},
    {CHAT_TEXT DATA("{'code':'busy','message':'no'}") CHAT_DONE, "CE", FAILS(UNFIT)},
    {CHAT_TEXT DATA("{'why':'no'}") DATA("{'usage':{'total_tokens':1}}") CHAT_DONE, "CSS", CUT},
    {DATA("{'status':'searching'}") CHAT_TEXT DATA("{'usage':{'total_tokens':1}}") CHAT_DONE, "SCSF", WHOLE},
    {CHAT_TEXT DATA("{'type':'ping'}") "event: ping\n" DATA("{}") CHAT_DONE, "CKKF", WHOLE},
    {CHAT_TEXT CHAT_FINISH("stop") DATA("{'cost':1}") CHAT_DONE, "CFSF", WHOLE},
    {CHAT_TEXT DATA("{'choices':[],'x_groq':{'error':'no'}}"), "CE", FAILS(SILENT)},
    {CHAT_TEXT DATA("{'object':'error','message':'no'}"), "CE", FAILS(UNFIT)},
    {CHAT_TEXT "event: error\n" DATA("overloaded"), "CE", FAILS(UNFIT)},
    {CHAT_TEXT "{'error':{'message':'no'}}", "CE", FAILS(UNFIT)},
    {CHAT_TEXT DATA("{'choices':[7]}"), "CG", GARBLED},
    {CHAT_TEXT DATA("{'choices':") CHAT_DONE, "CG", GARBLED},
    {CHAT_TEXT CHAT_DONE DATA("{'error':'late'}"), "CFE", WHOLE},
};

#define SECOND_CHOICE DATA("{'choices':[{'index':1,'delta':{'content':'b'}}]}")
static const struct example two_choices[] = {
    {CHAT_TEXT CHAT_FINISH("stop"), "CF", CUT},
    {CHAT_TEXT CHAT_FINISH("stop") CHAT_FINISH("stop"), "CFF", CUT},
    {CHAT_TEXT CHAT_FINISH("stop") CHAT_DONE, "CFF", WHOLE},
    {CHAT_TEXT SECOND_CHOICE CHAT_FINISH("stop") CHAT_DONE, "CCF", CUT},
};

#define UNDER(id, members) DATA("{'id':'" id "','choices':[{'delta':{" members "}}]}")
#define OPENS(id) UNDER(id, "'role':'assistant','content':''")
#define SAYS(id, text) UNDER(id, "'content':'" text "'")
#define ROLE_SAYS(id, text) UNDER(id, "'role':'assistant','content':'" text "'")
#define CALLS(id, name) UNDER(id, "'tool_calls':[{'function':{'name':'" name "','arguments':'{}'}}]")
#define LONG "The quick brown fox jumps over the"
static const struct example restarts[] = {
    {OPENS("a") SAYS("a", "Hi") OPENS("b") SAYS("b", "Hi there") CHAT_DONE, "SCSG", GARBLED},
    {OPENS("a") SAYS("a", "Hi there") OPENS("b") SAYS("b", "Hi") SAYS("b", " there"), "SCSCG", GARBLED},
    {OPENS("a") SAYS("a", LONG " dog") ROLE_SAYS("b", LONG " cat") CHAT_DONE, "SCG", GARBLED},
    {ROLE_SAYS("a", "H") ROLE_SAYS("a", "i") ROLE_SAYS("b", "H") ROLE_SAYS("b", "i"), "CCCG", GARBLED},
    {OPENS("a") SAYS("a", "Hi") UNDER("a", "") DATA("{'id':'','choices':[]}") OPENS("b") SAYS("b", "Hi"), "SCSSSG", GARBLED},
    {OPENS("a") SAYS("a", "Hi") DATA("{'id':'a','choices':[{'delta':{},'finish_reason':'stop'}]}")
     OPENS("b") SAYS("b", "Hi"), "SCFSG", GARBLED},
    {OPENS("a") CALLS("a", "pay") OPENS("b") CALLS("b", "pay"), "SCSG", GARBLED},
    /* Other words, no role, one id, an id for each chunk, and the turn after a tool's work. */
    {OPENS("a") SAYS("a", "I will look.") OPENS("b") SAYS("b", "I") SAYS("b", " found it.") CHAT_DONE, "SCSCCF", WHOLE},
    {OPENS("a") SAYS("a", "ha") SAYS("b", "ha") CHAT_DONE, "SCCF", WHOLE},
    {ROLE_SAYS("a", "ha") ROLE_SAYS("a", "ha") ROLE_SAYS("a", "haha") CHAT_DONE, "CCCF", WHOLE},
    {OPENS("a") ROLE_SAYS("b", "ha") ROLE_SAYS("c", "ha") ROLE_SAYS("d", "ha") CHAT_DONE, "SCCCF", WHOLE},
    {OPENS("a") SAYS("a", "Hi") DATA("{'id':'a','choices':[{'delta':{},'finish_reason':'tool_calls'}]}")
     OPENS("b") SAYS("b", "Hi") CHAT_DONE, "SCFSCF", WHOLE},
    /* A role on every chunk and an id from the clock, where the first token comes twice by right. */
    {OPENS("a") ROLE_SAYS("a", "#") ROLE_SAYS("b", "# Title") CHAT_DONE, "SCCF", WHOLE},
    {OPENS("a") ROLE_SAYS("a", "#") OPENS("b") ROLE_SAYS("b", "# Title"), "SCSG", GARBLED},
    {OPENS("a") SAYS("a", "Hi") SAYS("a", " all") ROLE_SAYS("b", "Hi all"), "SCCG", GARBLED},
    /* Blanks are no words. */
    {OPENS("a") SAYS("a", "\\n\\n") OPENS("b") SAYS("b", "\\n\\n") SAYS("b", "Hi") CHAT_DONE, "SCSCCF", WHOLE},
    {OPENS("a") SAYS("a", "\\n Hi") OPENS("b") SAYS("b", "\\n") SAYS("b", " Hi"), "SCSCG", GARBLED},
};

#define GEMINI_SAYS(id, text) DATA("{'responseId':'" id "','candidates':[{'content':{'parts':[{'text':'" text "'}]}}]}")
static const struct example gemini_restarts[] = {
    {GEMINI_SAYS("a", "Hi") GEMINI_SAYS("a", " there") GEMINI_SAYS("b", "Hi there!"), "CCG", GARBLED},
    {GEMINI_SAYS("a", "Hi") GEMINI_SAYS("a", " there") GEMINI_SAYS("b", "Hi all") DATA(GEMINI_LAST), "CCCC", WHOLE},
    {GEMINI_SAYS("a", "") GEMINI_SAYS("a", "1") GEMINI_SAYS("b", "1") DATA(GEMINI_LAST), "SCCC", WHOLE},
};

static const struct example responses[] = {
    {RESPONSE_CREATED RESPONSE_ITEM("added", "'type':'message','content':[]") TYPED("keepalive", "")
     RESPONSE_TEXT TYPED("response.novelty", "") RESPONSE_COMPLETED CHAT_DONE, "SSKCSFF", WHOLE},
    {RESPONSE_CREATED TYPED("response.incomplete", ",'response':{}"), "SF", WHOLE},
    {RESPONSE_ITEM("added", "'type':'reasoning','summary':[]")
     RESPONSE_ITEM("done", "'type':'reasoning','encrypted_content':'x'")
     RESPONSE_ITEM("added", "'type':'function_call'")
     TYPED("response.web_search_call.in_progress", ""), "PCCC", CUT},
    {RESPONSE_CREATED RESPONSE_TEXT CHAT_DONE, "SC", CUT},
    {RESPONSE_CREATED RESPONSE_TEXT RESPONSE_CREATED, "SCG", GARBLED},
    {RESPONSE_TEXT TYPED("response.failed", ",'response':{'error':{}}"), "CE", FAILS(SILENT)},
    {RESPONSE_TEXT TYPED("response.completed", ",'response':{'status':'failed'}"), "CE", FAILS(UNFIT)},
    {RESPONSE_TEXT TYPED("response.error", ",'error':{}"), "CE", FAILS(SILENT)},
    {RESPONSE_TEXT TYPED("error", ",'message':'no'"), "CE", FAILS(UNFIT)},
    {RESPONSE_TEXT TYPED("error", ",'error':{'message':'no'}"), "CE", FAILS(RAISES)},
};

static const struct example messages[] = {
    {MESSAGE_START TYPED("ping", "") BLOCK_START("'type':'text','text':''") BLOCK_TEXT BLOCK_STOP
     MESSAGE_FINISH("end_turn") MESSAGE_STOP, "SKSCSFF", WHOLE},
    {MESSAGE_START MESSAGE_FINISH("refusal") MESSAGE_STOP, "SFF", WHOLE},
    {MESSAGE_START BLOCK_START("'type':'thinking','thinking':''")
     BLOCK_DELTA("'type':'thinking_delta','thinking':''")
     BLOCK_DELTA("'type':'signature_delta','signature':'s'") BLOCK_START("'type':'tool_use'")
     BLOCK_DELTA("'type':'input_json_delta','partial_json':''"), "SPPCCS", CUT},
    {MESSAGE_START DATA("") TYPED("novelty", ""), "SKS", CUT},
    {MESSAGE_START BLOCK_TEXT MESSAGE_FINISH("end_turn"), "SCF", CUT},
    {MESSAGE_START BLOCK_TEXT MESSAGE_STOP, "SC", CUT},
    {MESSAGE_START BLOCK_TEXT MESSAGE_START, "SCG", GARBLED},
    {MESSAGE_START TYPED("content_block_delta", ""), "SG", GARBLED},
    {MESSAGE_START TYPED("error", ",'error':{'type':'overloaded_error'}"), "SE", FAILS(RAISES)},
    {MESSAGE_START DATA("{'error':{'message':'no'}}"), "SE", FAILS(UNFIT)},
    {MESSAGE_START BLOCK_TEXT MESSAGE_FINISH("error") MESSAGE_STOP, "SCE", FAILS(UNFIT)},
};

static const struct example gemini[] = {
    {DATA(GEMINI_TEXT) DATA(GEMINI_LAST) DATA("{'usageMetadata':{}}"), "CCS", WHOLE},
    {DATA("{'promptFeedback':{'blockReason':'SAFETY'}}"), "F", WHOLE},
    {DATA("{'candidates':[{'finishReason':'MAX_TOKENS'}]}"), "F", WHOLE},
    {DATA("{'candidates':[{'finishReason':'FINISH_REASON_UNSPECIFIED'}]}"), "S", CUT},
    {DATA(GEMINI_PART("'text':''")) DATA(GEMINI_PART("'thought':true"))
     DATA(GEMINI_PART("'functionCall':{'name':'f'}")), "SPC", CUT},
    {DATA(GEMINI_TEXT) DATA("{'error':{'code':503}}"), "CE", FAILS(RAISES)},
    {DATA(GEMINI_TEXT) DATA("{'error':{'code':'busy'}}"), "CE", FAILS(UNFIT)},
    {DATA(GEMINI_TEXT) "{\n  'error': {\n    'code': 503\n  }\n}\n", "CE", FAILS(UNFIT)},
    {" [" GEMINI_TEXT ",\r\n" GEMINI_LAST "]", "CCF", WHOLE},
    {"[" GEMINI_TEXT "," GEMINI_LAST, "CC", CUT},
    {"[" GEMINI_TEXT "]", "C", CUT},
    {"[]", "", CUT},
    {"[" GEMINI_LAST ",]", "CG", GARBLED},
    {"[" GEMINI_TEXT GEMINI_LAST "]", "CG", GARBLED},
    {"[" GEMINI_TEXT ",{'a':}]", "CG", GARBLED},
    {"[" GEMINI_TEXT ",{'error':{'code':503}}]", "CE", FAILS(UNFIT)},
    {"[" GEMINI_TEXT "\n{'error':{'code':503}}", "CE", FAILS(UNFIT)},
};
// clang-format on

TEST(events_are_framed_as_servers_really_send_them)
{
    CHECK(framing, .dialect = DIALECT_CHAT);
}

TEST(each_api_has_its_own_content_ends_and_errors)
{
    CHECK(chat, .dialect = DIALECT_CHAT);
    CHECK(two_choices, .dialect = DIALECT_CHAT, .choices = 2);
    CHECK(responses, .dialect = DIALECT_RESPONSES);
    CHECK(messages, .dialect = DIALECT_MESSAGES);
    CHECK(gemini, .dialect = DIALECT_GEMINI);
}

static void expect_relayed(struct run_options options, const char *stream, const char *relayed)
{
    struct stream_run run = run_stream(quoted(stream), options);
    expect_text(buffer_bytes(&run.relayed), relayed);
    stream_run_free(&run);
}

TEST(only_what_an_sdk_would_lose_is_mended)
{
    struct run_options options = {.dialect = DIALECT_GEMINI};
    expect_relayed(options, "data: " GEMINI_LAST, DATA(GEMINI_LAST));
    expect_relayed(options, "data: " GEMINI_LAST "\r\n", "data: " GEMINI_LAST "\r\n\r\n");
    options.dialect = DIALECT_CHAT;
    expect_relayed(options, "event: ping\ndata: now\n\n", ": ping\n\n");
    options.dialect = DIALECT_MESSAGES;
    expect_relayed(options, DATA("{'type':'content_block_stop'}"), BLOCK_STOP);
}

TEST(an_event_is_given_as_soon_as_its_last_byte_comes)
{
    static const char *const streams[] = {"data: {}\n\n", "data: {}\r\n\r\n", "data: {}\r\r",
                                          "[{}"};
    struct run_options options = {.dialect = DIALECT_GEMINI, .piece = 1, .left_open = true};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        expect_relayed(options, streams[i], streams[i]);
}

TEST(json_in_place_of_a_stream_is_handed_over_whole)
{
    static const char *const bodies[] = {"\n\n {'choices':[]}", "\xEF\xBB\xBF{}", "[{'error':1}]"};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct run_options options = {.dialect = DIALECT_CHAT, .piece = 2};
        struct stream_run run = run_stream(quoted(bodies[i]), options);
        assert_int_equal(run.verdict, RUN_PLAIN_BODY);
        expect_text(buffer_bytes(&run.relayed), bodies[i]);
        stream_run_free(&run);
    }
}

TEST(limits_are_errors_and_hold_to_the_byte)
{
    static const struct example fits[] = {{CHAT_TEXT CHAT_TEXT CHAT_DONE, "CCF", WHOLE}};
    static const struct example too_large[] = {
        {CHAT_TEXT CHAT_DONE, "", RUN_TOO_LARGE, ERROR_RAISES}};
    CHECK(fits, .dialect = DIALECT_CHAT, .max_event = strlen(CHAT_TEXT));
    CHECK(too_large, .dialect = DIALECT_CHAT, .max_event = strlen(CHAT_TEXT) - 1);

    struct run_options tight = {.dialect = DIALECT_CHAT, .memory = 20, .piece = 8};
    struct stream_run run = run_stream(quoted(CHAT_TEXT CHAT_DONE), tight);
    assert_int_equal(run.verdict, RUN_NO_MEMORY);
    stream_run_free(&run);
}

static struct stream_state state_after(enum dialect dialect, const char *stream)
{
    struct stream_run run = run_stream(quoted(stream), (struct run_options){.dialect = dialect});
    stream_run_free(&run);
    return run.state;
}

TEST(quiet_work_is_known_while_it_lasts)
{
    assert_true(state_after(DIALECT_MESSAGES, BLOCK_START("'type':'thinking'")).working);
    assert_false(
        state_after(DIALECT_MESSAGES, BLOCK_START("'type':'thinking'") BLOCK_STOP).working);
    assert_true(
        state_after(DIALECT_MESSAGES, BLOCK_START("'type':'server_tool_use'") BLOCK_STOP).working);
    assert_false(state_after(DIALECT_MESSAGES, BLOCK_START("'type':'text'") BLOCK_TEXT).working);
#define REASONING(stage) RESPONSE_ITEM(stage, "'type':'reasoning'")
    assert_true(state_after(DIALECT_RESPONSES, REASONING("added")).working);
    assert_false(state_after(DIALECT_RESPONSES, REASONING("added") REASONING("done")).working);
}

TEST(a_cut_stream_keeps_what_is_known_of_its_cost)
{
    struct answer_facts facts =
        state_after(DIALECT_MESSAGES, MESSAGE_START BLOCK_TEXT BLOCK_TEXT).facts;
    assert_true(facts.input_reported && !facts.output_reported);
    assert_int_equal(facts.usage.input, 7);
    assert_int_equal(facts.output_bytes, 4);
    assert_string_equal(facts.id, "m1");

    facts = state_after(DIALECT_CHAT,
                        DATA("{'choices':[],'usage':{'prompt_tokens':0,'completion_tokens':0}}")
                            CHAT_TEXT CHAT_DONE)
                .facts;
    assert_false(facts.input_reported || facts.output_reported);
}

TEST(sequence_numbers_are_followed)
{
    assert_int_equal(state_after(DIALECT_RESPONSES, RESPONSE_CREATED RESPONSE_TEXT).next_sequence,
                     2);
    assert_int_equal(
        state_after(DIALECT_RESPONSES, TYPED("x", ",'sequence_number':41")).next_sequence, 42);
}

TEST(a_stream_that_begins_again_under_another_id_is_broken)
{
    CHECK(restarts, .dialect = DIALECT_CHAT);
    CHECK(gemini_restarts, .dialect = DIALECT_GEMINI);
}

RUN_TESTS(cmocka_unit_test(a_stream_that_begins_again_under_another_id_is_broken),
          cmocka_unit_test(events_are_framed_as_servers_really_send_them),
          cmocka_unit_test(each_api_has_its_own_content_ends_and_errors),
          cmocka_unit_test(only_what_an_sdk_would_lose_is_mended),
          cmocka_unit_test(an_event_is_given_as_soon_as_its_last_byte_comes),
          cmocka_unit_test(json_in_place_of_a_stream_is_handed_over_whole),
          cmocka_unit_test(limits_are_errors_and_hold_to_the_byte),
          cmocka_unit_test(quiet_work_is_known_while_it_lasts),
          cmocka_unit_test(a_cut_stream_keeps_what_is_known_of_its_cost),
          cmocka_unit_test(sequence_numbers_are_followed))
