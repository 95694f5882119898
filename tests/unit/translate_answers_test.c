/* Answers through translation, case by case. */
#include "support/answer_rig.h"
#include "support/unit.h"
#include "translate/translation.h"

#include <stdio.h>

#define EVENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define DELTA(members) "{'model':'real','choices':[{'delta':{" members "}}]}"
#define FINISH(reason) "{'choices':[{'delta':{},'finish_reason':'" reason "'}]}"
#define PIECE(members, name, json) \
    DELTA("'tool_calls':[{" members "'function':{'name':'" name "','arguments':'" json "'}}]")
#define CHAT_WHOLE(members, reason) \
    "{'choices':[{'message':{" members "},'finish_reason':'" reason "'}]}"
#define WHOLE_CALL(name, json) \
    "'tool_calls':[{'id':'a','function':{'name':'" name "','arguments':'" json "'}}]"

#define MESSAGE_START "{'type':'message_start','message':{'model':'real','content':[]}}"
#define BLOCK(index, members) \
    "{'type':'content_block_start','index':" #index ",'content_block':{" members "}}"
#define MORE(index, members) \
    "{'type':'content_block_delta','index':" #index ",'delta':{" members "}}"
#define STOP(index) "{'type':'content_block_stop','index':" #index "}"
#define MESSAGE_END(reason) \
    "{'type':'message_delta','delta':{'stop_reason':'" reason "'}}", "{'type':'message_stop'}"
#define TOOL_USE(id, name) "'type':'tool_use','id':'" id "','name':'" name "','input':{}"

#define ITEM(stage, index, members) \
    "{'type':'response.output_item." stage "','output_index':" #index ",'item':{" members "}}"
#define GROWTH(subject, index, text) \
    "{'type':'response." subject ".delta','output_index':" #index ",'delta':'" text "'}"
#define COMPLETED(items) \
    "{'type':'response.completed','response':{'status':'completed','output':[" items "]}}"
#define FUNCTION(id, json) \
    "'type':'function_call','call_id':'" id "','name':'f','arguments':'" json "'"
#define SAYS(text) "'type':'message','content':[{'type':'output_text','text':'" text "'}]"

#define CHAT DIALECT_CHAT
#define RESPONSES DIALECT_RESPONSES
#define MESSAGES DIALECT_MESSAGES

static void feed(struct answer_rig *rig, const char *const *events)
{
    for (; *events; events++)
        answer_rig_event(rig, *events);
    answer_rig_end(rig);
}

static void check_for(enum dialect client, enum dialect target, const char *const *events,
                      const char *expected)
{
    struct answer_rig *rig = answer_rig_new(client, target, true);
    feed(rig, events);
    assert_string_equal(answer_rig_summary(rig), expected);
    answer_rig_free(rig);
}

/* For both other clients. */
static void check(enum dialect target, const char *const *events, const char *expected)
{
    const enum dialect clients[] = {CHAT, RESPONSES, MESSAGES};
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        if (clients[i] != target)
            check_for(clients[i], target, events, expected);
}

static void check_whole(enum dialect client, enum dialect target, const char *body,
                        const char *expected)
{
    for (int stream = 0; stream < 2; stream++) {
        struct answer_rig *rig = answer_rig_new(client, target, stream);
        answer_rig_whole(rig, body);
        assert_string_equal(answer_rig_summary(rig), expected);
        answer_rig_free(rig);
    }
}

TEST(each_event_is_passed_on_as_it_arrives)
{
    for (int responses = 0; responses < 2; responses++) {
        struct answer_rig *rig = answer_rig_new(responses ? RESPONSES : MESSAGES, CHAT, true);
        assert_string_equal(answer_rig_event(rig, "{'model':'','choices':[]}"), "");
        assert_true(answer_has(answer_rig_event(rig, DELTA("'content':''")), "'model':'real'"));
        assert_true(answer_has(answer_rig_event(rig, DELTA("'reasoning':'Hm'")), "'Hm'"));
        assert_true(answer_has(answer_rig_event(rig, DELTA("'content':'Hi'")), "'Hi'"));
        assert_true(answer_has(answer_rig_event(rig, PIECE("'index':0,", "f", "")), "'name':'f'"));
        assert_true(answer_has(answer_rig_event(rig, PIECE("'index':0,", "", "{ ")), "'{ '"));
        assert_true(answer_has(answer_rig_event(rig, PIECE("'index':0,", "", " }")), "' }'"));
        assert_true(answer_has(answer_rig_event(rig, PIECE("'index':1,", "g", "{  ")), "'{  '"));
        answer_rig_free(rig);
    }
}

TEST(calls_are_told_apart_without_an_index)
{
    check(CHAT,
          EVENTS(PIECE("'id':'a',", "f", "{}"), PIECE("'id':'b',", "f", "{}"), FINISH("stop")),
          "call(a f {}) call(b f {}) stop(tools)");
    check(CHAT,
          EVENTS(PIECE("'index':0,'id':'',", "f", "{}"), PIECE("'index':0,'id':'',", "f", "{"),
                 PIECE("'index':0,", "", "}"), FINISH("stop")),
          "call(* f {}) call(* f {}) stop(tools)");
    check(CHAT,
          EVENTS(PIECE("'id':'a',", "f", "{"), PIECE("'id':'b',", "g", "{ "),
                 PIECE("'id':'a',", "", "}"), PIECE("'id':'b',", "", "}"), FINISH("stop")),
          "call(a f {}) call(b g { }) stop(tools)");
    check(CHAT, EVENTS(PIECE("", "f", ""), PIECE("", "g", ""), "[DONE]"),
          "call(* f {}) call(* g {}) stop(tools)");
}

TEST(a_call_survives_repeated_late_and_unfit_names)
{
    check(CHAT,
          EVENTS(PIECE("'index':0,'id':'a',", "f", "{"), PIECE("'index':0,'id':'a',", "f", "}"),
                 PIECE("'index':0,'id':'a',", "f", ""), FINISH("tool_calls")),
          "call(a f {}) stop(tools)");
    check(CHAT,
          EVENTS(PIECE("'index':0,'id':'a',", "", "{"), PIECE("'index':0,", "f", "}"),
                 PIECE("'index':1,'id':'a',", "g", "{}"), FINISH("tool_calls")),
          "call(a f {}) call(* g {}) stop(tools)");
    const char *const *kimi = EVENTS(PIECE("'id':'functions.f:0',", "f", "{}"), FINISH("stop"));
    check_for(MESSAGES, CHAT, kimi, "call(* f {}) stop(tools)");
    check_for(RESPONSES, CHAT, kimi, "call(functions.f:0 f {}) stop(tools)");
    check(CHAT, EVENTS(PIECE("'id':'a',", "", "{}"), FINISH("stop")), "a tool call has no name");
}

TEST(what_the_client_would_misread_or_miss_fails_the_attempt)
{
    check(CHAT,
          EVENTS("{'choices':[{'delta':{'tool_calls':[{'index':0,'function':{'name':'f'}}]}}]}",
                 "{'choices':[{'delta':{'tool_calls':[{'index':0,'function':{'name':'g'}}]}}]}",
                 FINISH("stop")),
          "a tool call changed its name");
    check_whole(CHAT, RESPONSES,
                "{'status':'completed','output':[{'type':'image_generation_call','result':'AA'}]}",
                "an image or a custom tool's call cannot be translated");
}

#define CHOICE(index, text) "{'choices':[{'index':" #index ",'delta':{'content':'" text "'}}]}"
TEST(no_choice_is_lost_whatever_its_index)
{
    const char *problem = "the answer has a second choice, which nobody asked for";
    check(CHAT, EVENTS(CHOICE(1, "Hi"), CHOICE(1, " there"), "[DONE]"),
          "text(Hi there) stop(done)");
    check(CHAT, EVENTS(CHOICE(0, "Hi"), DELTA("'content':'!'"), "[DONE]"), "text(Hi!) stop(done)");
    check(CHAT, EVENTS(CHOICE(0, "Hi"), CHOICE(1, " there"), "[DONE]"), problem);
    check_whole(MESSAGES, CHAT,
                "{'choices':[{'message':{'content':'Hi'},'finish_reason':'tool_calls'},"
                "{'message':{" WHOLE_CALL("f", "{}") "},'finish_reason':'tool_calls'}]}",
                problem);
}

TEST(content_in_an_unknown_form_fails_the_attempt)
{
    const char *problem = "the answer has content in a form that its API does not have";
    check(CHAT, EVENTS(DELTA("'tool_calls':{'function':{'name':'f'}}"), FINISH("stop")), problem);
    check(CHAT, EVENTS(DELTA("'tool_calls':['f']"), FINISH("stop")), problem);
    check(CHAT, EVENTS(DELTA("'function_call':'f'"), FINISH("stop")), problem);
    check_whole(MESSAGES, CHAT, CHAT_WHOLE("'content':{'text':'Hi'}", "stop"), problem);
    check_whole(MESSAGES, CHAT, CHAT_WHOLE("'content':['Hi']", "stop"), problem);
    check_whole(MESSAGES, CHAT, CHAT_WHOLE("'content':[{'text':{'value':'Hi'}}]", "stop"), problem);
    check(RESPONSES, EVENTS(COMPLETED("{'type':'message','content':{'text':'Hi'}}")), problem);
    check(RESPONSES, EVENTS(COMPLETED("{'type':'message','content':'Hi'}")), "text(Hi) stop(done)");
    check(CHAT, EVENTS(DELTA("'content':'$'"), DELTA("'content':6"), FINISH("stop")),
          "text($6) stop(done)");
    check(MESSAGES,
          EVENTS(MESSAGE_START, BLOCK(0, "'type':'text','text':['Hi']"), MESSAGE_END("end_turn")),
          problem);
    check(MESSAGES,
          EVENTS(MESSAGE_START, BLOCK(0, TOOL_USE("a", "f")), MORE(1, "'partial_json':'{}'"),
                 STOP(0), MESSAGE_END("tool_use")),
          "tool arguments came for no tool call");
    check(MESSAGES,
          EVENTS(MESSAGE_START, BLOCK(0, "'type':'server_tool_use'"),
                 MORE(0, "'partial_json':'{}'"), STOP(0), BLOCK(1, "'type':'text','text':'Hi'"),
                 MESSAGE_END("end_turn")),
          "text(Hi) stop(done)");
}

TEST(a_closing_copy_gives_what_the_deltas_lacked_and_nothing_twice)
{
    const char *hi = DELTA("'content':'Hi'");
    check(CHAT, EVENTS(DELTA("'role':'assistant'"), CHAT_WHOLE("'content':'Hi'", "stop")),
          "text(Hi) stop(done)");
    check(CHAT, EVENTS(hi, CHAT_WHOLE("'content':'Hi there'", "stop")),
          "text(Hi there) stop(done)");
    check(CHAT, EVENTS(hi, CHAT_WHOLE("'content':'Ho there'", "stop")), "text(Hi) stop(done)");
    check(CHAT,
          EVENTS(hi, CHAT_WHOLE("'content':'Hi','reasoning':'Hm'," WHOLE_CALL("f", "{}"), "stop")),
          "text(Hi) call(a f {}) stop(tools)");
    const char *call = PIECE("'id':'a',", "f", "{}");
    const char *ahead =
        "{'choices':[{'delta':{},'message':{'content':'Hi'," WHOLE_CALL("f", "{}") "}}]}";
    check(CHAT, EVENTS(ahead, hi, call, FINISH("stop")), "text(Hi) call(a f {}) stop(tools)");
    check(CHAT, EVENTS(call, CHAT_WHOLE(WHOLE_CALL("f", "{}"), "stop")),
          "call(a f {}) stop(tools)");
    check(CHAT, EVENTS(call, CHAT_WHOLE("'tool_calls':[{'id':'b'},{'id':'a'}]", "stop")),
          "the answer lists more tool calls than it streamed");

    check(RESPONSES,
          EVENTS(GROWTH("output_text", 0, "A"), ITEM("done", 0, SAYS("AB")),
                 GROWTH("output_text", 1, "C"), ITEM("done", 1, SAYS("CD")),
                 COMPLETED("{" SAYS("AB") "},{" SAYS("CD") "},{" SAYS("E") "}")),
          "text(ABCDE) stop(done)");
    check(RESPONSES,
          EVENTS(GROWTH("output_text", 0, "A"), ITEM("done", 0, SAYS("XY")),
                 COMPLETED("{" SAYS("XY") "}")),
          "text(A) stop(done)");
    check(RESPONSES, EVENTS(COMPLETED("{'content':[{'text':'Hi'}]}")), "text(Hi) stop(done)");
}

TEST(arguments_keep_their_order_and_numbers)
{
    struct answer_rig *rig = answer_rig_new(MESSAGES, CHAT, false);
    const char *body =
        CHAT_WHOLE(WHOLE_CALL("f", "{\\'z\\':1.50,\\'a\\':9007199254740993}"), "stop");
    assert_true(answer_has(answer_rig_whole(rig, body), "'input':{'z':1.50,'a':9007199254740993}"));
    answer_rig_free(rig);
    check_whole(RESPONSES, CHAT,
                CHAT_WHOLE("'function_call':{'name':'f','arguments':{'z':1e400}}", "stop"),
                "call(* f {'z':1e400}) stop(tools)");
}

TEST(broken_arguments_never_become_an_empty_object)
{
    const char *const broken[] = {"{", "{}{}", "[1]", "null", "{x}", "{} no"};
    for (size_t i = 0; i < COUNT_OF(broken); i++) {
        char piece[256];
        char expected[64];
        snprintf(piece, sizeof piece, PIECE("'id':'a',", "f", "%s"), broken[i]);
        snprintf(expected, sizeof expected, "call(a f %s) stop(tools)", broken[i]);
        check_for(MESSAGES, CHAT, EVENTS(piece, FINISH("tool_calls")),
                  "tool arguments are not a JSON object");
        check_for(RESPONSES, CHAT, EVENTS(piece, FINISH("tool_calls")), expected);
        snprintf(piece, sizeof piece, CHAT_WHOLE(WHOLE_CALL("f", "%s"), "stop"), broken[i]);
        check_whole(MESSAGES, CHAT, piece, "tool arguments are not a JSON object");
    }
    check(CHAT, EVENTS(PIECE("", "f", "{"), "[DONE]"), "the answer ended inside tool arguments");
    check(CHAT,
          EVENTS(PIECE("'index':0,", "f", "{}"), PIECE("'index':1,", "g", "{}"),
                 PIECE("'index':0,", "", "{"), FINISH("stop")),
          "tool arguments went on after their end");
}

TEST(a_call_cut_by_the_limit_is_not_finished)
{
    check(CHAT, EVENTS(PIECE("'id':'a',", "f", "{ "), FINISH("length")), "cut(a f { ) stop(limit)");
    check(CHAT, EVENTS(PIECE("'id':'a',", "f", ""), FINISH("length")), "cut(a f ) stop(limit)");
    check_whole(MESSAGES, CHAT, CHAT_WHOLE("'content':'Hi'," WHOLE_CALL("f", "{"), "length"),
                "text(Hi) stop(limit)");
    check_for(CHAT, MESSAGES,
              EVENTS(MESSAGE_START, BLOCK(0, TOOL_USE("a", "f")), STOP(0),
                     BLOCK(1, TOOL_USE("b", "g")), STOP(1), MESSAGE_END("max_tokens")),
              "call(a f {}) call(b g ) stop(limit)");
    /* Anthropic gives the call that it was cut in an empty input. */
    check_whole(
        RESPONSES, MESSAGES,
        "{'type':'message','content':[{" TOOL_USE("a", "f") "}],'stop_reason':'max_tokens'}",
        "cut(a f ) stop(limit)");
    check_whole(RESPONSES, MESSAGES,
                "{'type':'message','content':[{'type':'tool_use','id':'a','name':'f','input':{"
                "'path':1}}],'stop_reason':'max_tokens'}",
                "cut(a f {'path':1}) stop(limit)");
}

TEST(only_a_normal_end_is_told_as_one)
{
    check(CHAT, EVENTS(FINISH("length"), FINISH("stop")), "stop(limit)");
    check(CHAT, EVENTS(FINISH("MAX_TOKENS")), "stop(limit)");
    check(CHAT, EVENTS(FINISH("content_filter: RECITATION")), "stop(filter)");
    check(CHAT, EVENTS(FINISH("eos")), "stop(done)");
    check(CHAT, EVENTS(FINISH("MALFORMED_FUNCTION_CALL")), "the target gave up on its answer");
    check(MESSAGES, EVENTS(MESSAGE_START, MESSAGE_END("stop_sequence")), "stop(done)");
    check(MESSAGES, EVENTS(MESSAGE_START, MESSAGE_END("pause_turn")), "stop(limit)");
    check(MESSAGES, EVENTS(MESSAGE_START, MESSAGE_END("a_new_reason")), "stop(limit)");
    check(MESSAGES, EVENTS(MESSAGE_START, MESSAGE_END("schema_enforcement_failed")),
          "the target gave up on its answer");
    check(RESPONSES, EVENTS("{'type':'response.incomplete','response':{}}"), "stop(limit)");
    check_whole(CHAT, RESPONSES,
                "{'status':'incomplete','incomplete_details':{'reason':'content_filter'},"
                "'output':[]}",
                "stop(filter)");
    check_whole(CHAT, RESPONSES, "{'status':'queued'}", "the target has not finished its answer");
    check(CHAT, EVENTS(DELTA("'audio':{'data':'AA'}"), FINISH("stop")),
          "audio and images in an answer cannot be translated");
}

TEST(a_refusal_stays_one)
{
    check_whole(RESPONSES, CHAT, CHAT_WHOLE("'refusal':'No'", "stop"), "refusal(No) stop(done)");
    check_whole(MESSAGES, CHAT, CHAT_WHOLE("'refusal':'No'", "stop"), "text(No) stop(filter)");
    check_for(CHAT, RESPONSES, EVENTS(GROWTH("refusal", 0, "No"), COMPLETED("")),
              "refusal(No) stop(done)");
    check_whole(CHAT, MESSAGES,
                "{'type':'message','content':[],'stop_reason':'refusal','stop_details':{"
                "'explanation':'No'}}",
                "refusal(No) stop(filter)");
}

TEST(blank_text_around_calls_is_kept_from_anthropic_clients)
{
    check_whole(MESSAGES, CHAT, CHAT_WHOLE("'content':'\\n\\n'," WHOLE_CALL("f", "{}"), "stop"),
                "call(a f {}) stop(tools)");
    check(CHAT, EVENTS(DELTA("'content':' '"), DELTA("'content':'Hi'"), FINISH("stop")),
          "text( Hi) stop(done)");
    check(CHAT, EVENTS(DELTA("'content':' '"), FINISH("stop")), "text( ) stop(done)");
}

TEST(what_responses_repeats_comes_once_and_what_it_omits_still_comes)
{
    const char *expected = "text(Hi) call(a f { }) stop(tools)";
    const char *last = COMPLETED("{" SAYS("Hi") "},{" FUNCTION("a", "{ }") "}");
    check(RESPONSES, EVENTS(last), expected);
    check(RESPONSES,
          EVENTS(ITEM("done", 0, SAYS("Hi")), ITEM("done", 1, FUNCTION("a", "{ }")), last),
          expected);
    check(RESPONSES,
          EVENTS(GROWTH("output_text", 5, "Hi"), ITEM("added", 6, FUNCTION("a", "")),
                 GROWTH("function_call_arguments", 6, "{"), last),
          expected);
    check(RESPONSES,
          EVENTS(ITEM("done", 0, FUNCTION("b", "{}")),
                 COMPLETED("{" FUNCTION("a", "{ }") "},{" FUNCTION("b", "{}") "}")),
          "call(b f {}) call(a f { }) stop(tools)");
    check(
        RESPONSES,
        EVENTS(ITEM("done", 0, FUNCTION("b", "{}")), COMPLETED("{" FUNCTION("renamed", "{}") "}")),
        "call(b f {}) stop(tools)");
    check(RESPONSES,
          EVENTS(GROWTH("reasoning_summary_text", 0, "One"),
                 "{'type':'response.reasoning_summary_part.added','output_index':0}",
                 GROWTH("reasoning_summary_text", 0, "Two"), COMPLETED("")),
          "think(One\n\nTwo) stop(done)");
}

TEST(loosely_written_streams_lose_and_repeat_nothing)
{
    check(RESPONSES,
          EVENTS("event: response.output_text.delta\ndata: {'delta':'Hi'}",
                 "event: response.incomplete\ndata: {'response':{}}"),
          "text(Hi) stop(limit)");
    check(MESSAGES,
          EVENTS(MESSAGE_START, "event: content_block_delta\ndata: {'delta':{'text':'Hi'}}",
                 MESSAGE_END("end_turn")),
          "text(Hi) stop(done)");
    check(CHAT, EVENTS(CHAT_WHOLE("'content':'Hi'", "stop")), "text(Hi) stop(done)");
    check(CHAT,
          EVENTS(DELTA("'reasoning':'Hm','reasoning_content':'Hm','content':'Hi'"),
                 CHAT_WHOLE("'content':'Hi'", "stop")),
          "think(Hm) text(Hi) stop(done)");
}

TEST(a_function_of_one_string_becomes_free_text_again)
{
    struct answer_rig *rig = answer_rig_new(RESPONSES, CHAT, true);
    answer_rig_event(rig, PIECE("'id':'a',", "patch", "{\\'input\\': \\'"));
    assert_true(answer_has(answer_rig_event(rig, PIECE("", "", "one\\\\")), "'delta':'one'"));
    assert_true(answer_has(answer_rig_event(rig, PIECE("", "", "n\\\\ud83d")), "'delta':'\\n'"));
    feed(rig, EVENTS(PIECE("", "", "\\\\ude00\\'}"), FINISH("tool_calls")));
    assert_string_equal(answer_rig_summary(rig), "free(a patch one\n\xF0\x9F\x98\x80) stop(tools)");
    answer_rig_free(rig);
    check_whole(CHAT, MESSAGES,
                "{'type':'message','content':[{'type':'tool_use','id':'a','name':'patch','input':{"
                "'why':1,'input':'x'}}],'stop_reason':'tool_use'}",
                "free(a patch x) stop(tools)");
    check_whole(RESPONSES, CHAT, CHAT_WHOLE(WHOLE_CALL("patch", "{\\'text\\':\\'x\\'}"), "stop"),
                "a free-text tool was not called with its one string");
}

TEST(a_tool_gets_its_own_name_back)
{
    struct answer_rig *rig = answer_rig_new(RESPONSES, CHAT, false);
    const char *request =
        answer_rig_ask(rig, "{'input':'Go','tools':[{'type':'namespace','name':"
                            "'crm','tools':[{'type':'function','name':'find'}]}]}");
    assert_true(answer_has(request, "'name':'crm__find'"));
    assert_true(answer_has(answer_rig_whole(rig, CHAT_WHOLE(WHOLE_CALL("crm__find", ""), "stop")),
                           "'name':'find','namespace':'crm'"));
    answer_rig_free(rig);
}

TEST(usage_is_counted_the_clients_way)
{
    struct answer_rig *rig = answer_rig_new(MESSAGES, CHAT, true);
    feed(rig, EVENTS(FINISH("stop"), "{'choices':[],'usage':{'prompt_tokens':100,"
                                     "'completion_tokens':9,'prompt_cache_hit_tokens':70,"
                                     "'completion_tokens_details':{'reasoning_tokens':4}}}"));
    assert_true(answer_has(buffer_text(&rig->out),
                           "{'input_tokens':30,'cache_creation_input_tokens':0,"
                           "'cache_read_input_tokens':70,'output_tokens':9,"
                           "'output_tokens_details':{'thinking_tokens':4}}"));
    answer_rig_free(rig);
    const char *body = "{'type':'message','content':[],'stop_reason':'end_turn','usage':{"
                       "'input_tokens':10,'cache_read_input_tokens':70,"
                       "'cache_creation_input_tokens':20,'output_tokens':9}}";
    rig = answer_rig_new(CHAT, MESSAGES, true);
    assert_true(answer_has(answer_rig_whole(rig, body),
                           "'prompt_tokens':100,'prompt_tokens_details':{'cached_tokens':70,"
                           "'cache_write_tokens':20},'completion_tokens':9,"));
    answer_rig_ask(rig, "{'messages':[{'role':'user','content':'Go'}]}");
    assert_false(answer_has(answer_rig_whole(rig, body), "usage"));
    answer_rig_free(rig);
}

/* The first string that follows marker, which ends with its opening quote. */
static struct bytes string_after(struct buffer *text, const char *marker)
{
    const char *found = strstr(buffer_text(text), marker);
    assert_non_null(found);
    struct bytes rest = bytes_of(found + strlen(marker));
    return bytes_split(&rest, '"');
}

/* The next request of a client whose answer had reasoning and then the call `a`. */
static void write_next_turn(struct answer_rig *rig, struct buffer *body)
{
    if (rig->client == CHAT)
        buffer_append_text(
            body, "{'messages':[{'role':'user','content':'Go'},{'role':'assistant'," WHOLE_CALL(
                      "f", "{}") "},{'role':'tool','tool_call_id':'a'}]}");
    else if (rig->client == MESSAGES)
        buffer_printf(body,
                      "{'messages':[{'role':'user','content':'Go'},{'role':'assistant','content':["
                      "{'type':'thinking','thinking':'Hm','signature':'sealed%.*s'},{%s}]},{'role':"
                      "'user','content':[{'type':'tool_result','tool_use_id':'a'}]}]}",
                      BYTES_ARG(string_after(&rig->out, "\"signature\":\"sealed")),
                      TOOL_USE("a", "f"));
    else
        buffer_printf(body,
                      "{'input':[{'role':'user','content':'Go'},{'id':'rs_%.*s'},{%s},{'type':"
                      "'function_call_output','call_id':'a','output':'ok'}]}",
                      BYTES_ARG(string_after(&rig->out, "\"id\":\"rs_")), FUNCTION("a", "{}"));
}

static void check_round_trip(enum dialect target, const char *const *events, const char *wanted)
{
    const enum dialect clients[] = {CHAT, RESPONSES, MESSAGES};
    for (size_t i = 0; i < COUNT_OF(clients) * 2; i++) {
        if (clients[i / 2] == target)
            continue;
        struct answer_rig *rig = answer_rig_new(clients[i / 2], target, i % 2);
        feed(rig, events);
        assert_true(answer_has(answer_rig_summary(rig), "call(a f {}) stop(tools)"));
        struct buffer body = {0};
        write_next_turn(rig, &body);
        if (!answer_has(answer_rig_ask(rig, buffer_text(&body)), wanted))
            fail_msg("%s lacks %s", buffer_text(&rig->request), wanted);
        rig->upstream_name = "another";
        assert_false(answer_has(answer_rig_ask(rig, buffer_text(&body)), "SECRET"));
        assert_false(answer_has(buffer_text(&rig->request), "sealed"));
        buffer_free(&body);
        answer_rig_free(rig);
    }
}

TEST(signed_reasoning_returns_to_its_maker_alone)
{
#define THEN_CALL STOP(0), BLOCK(1, TOOL_USE("a", "f")), STOP(1), MESSAGE_END("tool_use")
    check_round_trip(MESSAGES,
                     EVENTS(MESSAGE_START, BLOCK(0, "'type':'thinking','thinking':''"),
                            MORE(0, "'thinking':'H'"), MORE(0, "'thinking':'m'"),
                            MORE(0, "'signature':'SECRET'"), THEN_CALL),
                     "{'type':'thinking','thinking':'Hm','signature':'SECRET'},{'type':'tool_use'");
    check_round_trip(MESSAGES,
                     EVENTS(MESSAGE_START, BLOCK(0, "'type':'thinking','thinking':''"),
                            MORE(0, "'signature':'SECRET'"), THEN_CALL),
                     "{'type':'thinking','thinking':'','signature':'SECRET'}");
    check_round_trip(
        MESSAGES,
        EVENTS(MESSAGE_START, BLOCK(0, "'type':'redacted_thinking','data':'SECRET'"), THEN_CALL),
        "{'type':'redacted_thinking','data':'SECRET'}");
    check_round_trip(
        RESPONSES,
        EVENTS(ITEM("added", 0, "'type':'reasoning','encrypted_content':'early'"),
               ITEM("done", 0,
                    "'type':'reasoning','id':'rs_1','summary':[],"
                    "'encrypted_content':'SECRET'"),
               ITEM("done", 1, FUNCTION("a", "{}")), COMPLETED("")),
        "'id':'rs_1','summary':[],'encrypted_content':'SECRET'},{'type':'function_call'");
#define GEMINI "'extra_content':{'google':{'thought_signature':'SECRET'}}"
    check_round_trip(CHAT, EVENTS(PIECE("'id':'a'," GEMINI ",", "f", "{}"), FINISH("stop")),
                     GEMINI);
    check_round_trip(CHAT,
                     EVENTS(DELTA("'reasoning':'Hm','reasoning_details':[{'text':'Hm'}]"),
                            DELTA("'reasoning_details':[{'index':0,'signature':'SECRET'}]"),
                            PIECE("'id':'a',", "f", "{}"), FINISH("stop")),
                     "'reasoning_details':[{'index':0,'signature':'SECRET','text':'Hm'}]");
}

/* Feeds pieces of 64 kB until the translation gives up or has had `count`. */
static void pour(struct answer_rig *rig, const char *key, size_t count)
{
    struct buffer event = {0};
    buffer_printf(&event, "{'choices':[{'delta':{'%s':'%065536d'}}]}", key, 0);
    for (size_t i = 0; i < count; i++) {
        answer_rig_event(rig, buffer_text(&event));
        rig->out.len = 0;
    }
    buffer_free(&event);
}

TEST(memory_is_bounded_and_charged)
{
    struct answer_rig *rig = answer_rig_new(MESSAGES, CHAT, true);
    rig->budget.limit = 256 * 1024;
    pour(rig, "content", 16);
    assert_int_equal(rig->status, TRANSLATION_OK);
    pour(rig, "reasoning", 16);
    assert_int_equal(rig->status, TRANSLATION_NO_MEMORY);
    answer_rig_free(rig);

    rig = answer_rig_new(RESPONSES, CHAT, true);
    pour(rig, "content", 16);
    assert_true(rig->budget.used > 1 << 20);
    rig->translation->held += ANSWER_MAX_HELD - (2 << 20);
    pour(rig, "content", 16);
    assert_string_equal(answer_rig_summary(rig), "the answer is too large to translate");
    answer_rig_free(rig);

    rig = answer_rig_new(RESPONSES, CHAT, true);
    rig->budget.limit = 1 << 20; /* enough to hold the text, but not to repeat it */
    pour(rig, "content", 4);
    assert_int_equal(rig->status, TRANSLATION_OK);
    feed(rig, EVENTS(FINISH("stop")));
    assert_int_equal(rig->status, TRANSLATION_NO_MEMORY);
    answer_rig_free(rig);

    rig = answer_rig_new(MESSAGES, CHAT, false);
    for (size_t i = 0; i <= ANSWER_MAX_BLOCKS / 2; i++)
        answer_rig_event(rig, DELTA("'reasoning':'a','content':'b'"));
    assert_string_equal(answer_rig_summary(rig), "the answer has too many parts to translate");
    answer_rig_free(rig);
}

RUN_TESTS(cmocka_unit_test(what_the_client_would_misread_or_miss_fails_the_attempt),
          cmocka_unit_test(content_in_an_unknown_form_fails_the_attempt),
          cmocka_unit_test(a_closing_copy_gives_what_the_deltas_lacked_and_nothing_twice),
          cmocka_unit_test(no_choice_is_lost_whatever_its_index),
          cmocka_unit_test(each_event_is_passed_on_as_it_arrives),
          cmocka_unit_test(calls_are_told_apart_without_an_index),
          cmocka_unit_test(a_call_survives_repeated_late_and_unfit_names),
          cmocka_unit_test(arguments_keep_their_order_and_numbers),
          cmocka_unit_test(broken_arguments_never_become_an_empty_object),
          cmocka_unit_test(a_call_cut_by_the_limit_is_not_finished),
          cmocka_unit_test(only_a_normal_end_is_told_as_one), cmocka_unit_test(a_refusal_stays_one),
          cmocka_unit_test(blank_text_around_calls_is_kept_from_anthropic_clients),
          cmocka_unit_test(what_responses_repeats_comes_once_and_what_it_omits_still_comes),
          cmocka_unit_test(loosely_written_streams_lose_and_repeat_nothing),
          cmocka_unit_test(a_function_of_one_string_becomes_free_text_again),
          cmocka_unit_test(a_tool_gets_its_own_name_back),
          cmocka_unit_test(usage_is_counted_the_clients_way),
          cmocka_unit_test(signed_reasoning_returns_to_its_maker_alone),
          cmocka_unit_test(memory_is_bounded_and_charged))
