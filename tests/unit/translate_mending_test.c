/* Notes, drop_tools and quirks for a target of the client's own API. */
#include "support/requests.h"
#include "support/unit.h"

#define USER "{'role':'user','content':'Hi'}"
#define HI "'messages':[" USER "]"
#define MOVED(from, ...) TRIP(from, .moved_from = "x", __VA_ARGS__)

TEST(a_healthy_call_is_not_looked_into)
{
    struct bytes body =
        trip_json("{'temperature':1,'messages':[{'tool_call_id':'call_1','tool_use_id':'toolu_1',"
                  "'signature':'Eq','content':'`reasoning_content`:'}]}");
    assert_false(
        translate_is_needed(trip_order(TRIP(CHAT, .model = "gpt-5", .fallback = "x"), body)));
    assert_false(
        translate_is_needed(trip_order(TRIP(RESPONSES, .model = "gpt-5", .fallback = "x"), body)));
    assert_false(translate_is_needed(
        trip_order(TRIP(MESSAGES, .model = "claude-opus-5", .fallback = "x"), body)));
}

TEST(quirks_wait_until_a_request_has_moved)
{
    assert_trip(TRIP(CHAT, .model = "gpt-5", .note = "N"),
                "{'temperature':0,'max_tokens':1," HI "}", HOLDS,
                "{'temperature':0,'max_tokens':1,");
    assert_trip(MOVED(CHAT, ),
                "{'novelty':1.0,'reasoning_effort':'max','messages':[7,{'role':[]}]}", STAYS, "");
}

TEST(the_note_joins_the_system_prompt_in_each_of_its_forms)
{
    const struct trip *chat = TRIP(CHAT, .note = "N\"");
    assert_trip(chat, "\xEF\xBB\xBF{ 'messages' : [ " USER " ], 'x': 1.0 }\r\n", BECOMES,
                "{ 'messages' : [ {'role':'system','content':'N`'}," USER " ], 'x': 1.0 }");
    assert_trip(chat, "{'messages':[{'role':'developer','content':'A'}]}", HOLDS, "'A\\n\\nN`'");
    assert_trip(chat, "{'messages':[{'role':'system','content':[{}]}]}", HOLDS,
                "[{},{'type':'text','text':'N`'}]");
    assert_trip(TRIP(RESPONSES, .note = "N"), "{'instructions':null}", BECOMES,
                "{'instructions':'N'}");
    assert_trip(TRIP(MESSAGES, .note = "N"), "{" HI "}", BECOMES, "{" HI ",'system':'N'}");
    assert_trip(TRIP(GEMINI, .note = "N"), "{}", BECOMES,
                "{'systemInstruction':{'parts':[{'text':'N'}]}}");
    assert_trip(TRIP(GEMINI, .note = "N"), "{'system_instruction':{'parts':{'text':'A'}}}", BECOMES,
                "{'system_instruction':{'parts':[{'text':'A'},{'text':'N'}]}}");
    assert_trip(TRIP(GEMINI, .note = "N"), "{'systemInstruction':{'parts':[{}]}}", HOLDS,
                "[{},{'text':'N'}]");
}

TEST(only_the_start_of_a_thread_is_mended)
{
    assert_trip(MOVED(MESSAGES, ), "{'thread':{'type':'create'}," HI "}", BECOMES, "{" HI "}");
    assert_trip(TRIP(MESSAGES, .note = "N"), "{'thread':{'type':'create'}}", HOLDS,
                "'create'},'system':'N'");
    assert_trip(TRIP(MESSAGES, .note = "N"), "{'thread':{'type':'continue'}," HI "}", STAYS, "");
}

TEST(dropped_tools_go_with_their_traces)
{
    const struct trip *responses = TRIP(RESPONSES, .drop_tools = "web_search");
    assert_trip(responses,
                "{'tools':[{'type':'web_search_preview'},{'type':'function','name':'web_search'}],"
                "'include':['web_search_call.results'],'input':[{'type':'web_search_call'},"
                "{'type':'additional_tools','role':'developer','tools':[{'type':'web_search'}]}]}",
                BECOMES,
                "{'tools':[{'type':'function','name':'web_search'}],'include':[],'input':["
                "{'type':'additional_tools','role':'developer','tools':[]}]}");
    assert_trip(responses,
                "{'tools':[{'type':'web_search'}],'tool_choice':'auto','parallel_tool_calls':true}",
                BECOMES, "{}");
    assert_trip(responses,
                "{'tools':[{'type':'web_search'},{}],'tool_choice':{'type':'web_search'}}", SKIPS,
                "tool_choice: ");
    const struct trip *messages = TRIP(MESSAGES, .drop_tools = "web_search");
#define SEARCH "{'type':'web_search_20250305','name':'web_search'}"
    assert_trip(messages,
                "{'tools':[{'name':'f'}," SEARCH
                "],'messages':[{'content':[{'type':'server_tool_use','name':'web_search'},"
                "{'type':'web_search_tool_result'},{'type':'text'}]}]}",
                BECOMES, "{'tools':[{'name':'f'}],'messages':[{'content':[{'type':'text'}]}]}");
    assert_trip(messages,
                "{'tools':[{}," SEARCH "],'tool_choice':{'type':'tool','name':'web_search'}}",
                SKIPS, "tool_choice: ");
    assert_trip(TRIP(CHAT, .drop_tools = "web_search"), "{'web_search_options':{}," HI "}", BECOMES,
                "{" HI "}");
    assert_trip(TRIP(GEMINI, .drop_tools = "googleSearch"),
                "{'tools':[{'googleSearch':{}},{'googleSearch':{},'x':1}]}", BECOMES,
                "{'tools':[{'x':1}]}");
}

TEST(chat_settings_follow_the_model)
{
    assert_trip(MOVED(CHAT, .model = "gpt-5", .preset = "openai"),
                "{'temperature':0,'top_p':1,'top_k':4,'presence_penalty':1,'reasoning_effort':'max'"
                ",'max_tokens':200000}",
                BECOMES, "{'reasoning_effort':'high','max_completion_tokens':128000}");
    assert_trip(MOVED(CHAT, .model = "gpt-4o"), "{'reasoning_effort':'low','verbosity':'low'}",
                BECOMES, "{}");
    assert_trip(MOVED(CHAT, .model = "gpt-5.6"), "{'tools':[{}]}", BECOMES,
                "{'tools':[{}],'reasoning_effort':'none'}");
    assert_trip(MOVED(CHAT, .preset = "gemini"), "{'store':false,'seed':1,'n':1}", BECOMES,
                "{'n':1}");
    assert_trip(MOVED(CHAT, .preset = "ollama"),
                "{'max_completion_tokens':5,'messages':[{'role':'developer'}]}", BECOMES,
                "{'messages':[{'role':'system'}],'max_tokens':5}");
    struct pair set = {"max_tokens", "5"};
    assert_trip(MOVED(CHAT, .set = &set), "{'max_completion_tokens':9}", BECOMES, "{}");
}

TEST(mistral_takes_a_history_that_others_made)
{
    const char *body = "{'messages':[{'role':'assistant','tool_calls':[{'id':'call_1'}]},{'role':'"
                       "tool','tool_call_id':'call_1'}," USER "]}";
    assert_trip(MOVED(CHAT, .preset = "mistral"), body, HOLDS,
                "{'role':'assistant','content':'Noted.'}," USER);
    struct buffer out = {0};
    assert_int_equal(
        trip_run(TRIP(CHAT, .preset = "mistral", .fallback = "x"), trip_json(body), &out),
        TRANSLATE_DONE);
    const char *call = strstr(buffer_text(&out), "\"id\":\"") + strlen("\"id\":\"");
    assert_int_equal(strcspn(call, "\"_"), 9);
    assert_memory_equal(call, strstr(call, "_id\":\"") + strlen("_id\":\""), 10);
    buffer_free(&out);
}

TEST(a_moved_request_skips_a_model_that_cannot_honour_it)
{
    assert_trip(MOVED(CHAT, .preset = "groq"), "{'n':2}", SKIPS, "n: ");
    assert_trip(MOVED(CHAT, .model = "o3"), "{'stop':'X'}", SKIPS, "stop: ");
    assert_trip(MOVED(CHAT, .model = "o3", .drop = "stop"), "{'stop':'X'}", STAYS, "");
    assert_trip(MOVED(CHAT, .preset = "deepseek"), "{'response_format':{'type':'json_schema'}}",
                SKIPS, "response_format: ");
    assert_trip(MOVED(CHAT, .preset = "deepseek"),
                "{'messages':[" USER ",{'content':[{'type':'image_url'}]}]}", SKIPS,
                "messages[1].content[0]: ");
    assert_trip(MOVED(MESSAGES, .model = "claude-opus-5-5"),
                "{'tools':[{}],'tool_choice':{'type':'any'}}", SKIPS, "tool_choice: ");
    assert_trip(MOVED(MESSAGES, .model = "claude-opus-5"), "{'messages':[{'role':'assistant'}]}",
                SKIPS, "messages: ");
    assert_trip(MOVED(RESPONSES, ), "{'input':[{'type':'compaction','encrypted_content':'gA'}]}",
                SKIPS, "input[0]: ");
}

TEST(thinking_takes_the_form_of_the_claude_that_gets_it)
{
    assert_trip(MOVED(MESSAGES, .model = "claude-opus-4-7"),
                "{'temperature':1,'top_k':1,'thinking':{'type':'enabled','budget_tokens':5000}}",
                BECOMES,
                "{'thinking':{'type':'adaptive','display':'summarized'},'output_config':{'effort':'"
                "medium'}}");
    assert_trip(
        MOVED(MESSAGES, .model = "claude-haiku-4-5"),
        "{'max_tokens':128000,'thinking':{'type':'adaptive'},'output_config':{'effort':'low'}}",
        BECOMES,
        "{'max_tokens':64000,'thinking':{'type':'enabled','budget_tokens':2048},'output_config':{}"
        "}");
    assert_trip(MOVED(MESSAGES, .model = "claude-haiku-4-5"),
                "{'max_tokens':128000,'thinking':{'type':'enabled','budget_tokens':99000}}", HOLDS,
                "'budget_tokens':48000");
    assert_trip(MOVED(MESSAGES, .model = "claude-opus-5-5"), "{'thinking':{'type':'disabled'}}",
                BECOMES, "{'output_config':{'effort':'low'}}");
    assert_trip(MOVED(MESSAGES, .model = "claude-3-5-haiku"), "{'thinking':{'type':'adaptive'}}",
                BECOMES, "{}");
}

TEST(an_older_claude_hears_late_system_messages_from_the_user)
{
    const char *body = "{'messages':[{'role':'system','content':'Hi','clear_at':'never'},{'role':'"
                       "system','output_config':{}}]}";
    assert_trip(MOVED(MESSAGES, .model = "claude-sonnet-4-6"), body, BECOMES, "{" HI "}");
    assert_trip(MOVED(MESSAGES, .model = "claude-opus-5"), body, STAYS, "");
}

TEST(responses_settings_follow_the_model)
{
    const char *body = "{'reasoning':{'effort':'minimal'},'include':['reasoning.encrypted_content']"
                       ",'temperature':0}";
    assert_trip(MOVED(RESPONSES, .model = "gpt-4.1"), body, BECOMES,
                "{'include':[],'temperature':0}");
    assert_trip(MOVED(RESPONSES, .model = "o3"), body, BECOMES,
                "{'reasoning':{'effort':'low'},'include':['reasoning.encrypted_content']}");
}

TEST(gemini_s_own_api_gets_a_stand_in_on_a_turn_s_first_call)
{
    assert_trip(MOVED(GEMINI, .model = "gemini-3-pro"),
                "{'contents':[{'parts':[{'functionCall':{}},{'functionCall':{}}]}]}", HOLDS,
                "[{'functionCall':{},'thoughtSignature':'skip_thought_signature_validator'},{'"
                "functionCall':{}}]");
    assert_trip(TRIP(GEMINI, .strip_reasoning = true),
                "{'contents':[{'parts':[{'thoughtSignature':'G','text':'A'}]}]}", HOLDS,
                "[{'text':'A'}]");
}

TEST(a_responses_fallback_leaves_no_call_id_that_home_refuses)
{
    const struct trip *home = TRIP(RESPONSES, .model = "gpt-5", .fallback = "x");
    const char *unfit = "{'input':[{'type':'function_call','call_id':''}]}";
    assert_true(translate_is_needed(trip_order(home, trip_json(unfit))));
    assert_trip(home, unfit, HOLDS, "'call_id':'call_");
    const char *fit = "{'input':[{'type':'function_call','call_id':'call_1'}]}";
    assert_false(translate_is_needed(trip_order(home, trip_json(fit))));
}

RUN_TESTS(cmocka_unit_test(a_responses_fallback_leaves_no_call_id_that_home_refuses),
          cmocka_unit_test(a_healthy_call_is_not_looked_into),
          cmocka_unit_test(quirks_wait_until_a_request_has_moved),
          cmocka_unit_test(the_note_joins_the_system_prompt_in_each_of_its_forms),
          cmocka_unit_test(only_the_start_of_a_thread_is_mended),
          cmocka_unit_test(dropped_tools_go_with_their_traces),
          cmocka_unit_test(chat_settings_follow_the_model),
          cmocka_unit_test(mistral_takes_a_history_that_others_made),
          cmocka_unit_test(a_moved_request_skips_a_model_that_cannot_honour_it),
          cmocka_unit_test(thinking_takes_the_form_of_the_claude_that_gets_it),
          cmocka_unit_test(an_older_claude_hears_late_system_messages_from_the_user),
          cmocka_unit_test(responses_settings_follow_the_model),
          cmocka_unit_test(gemini_s_own_api_gets_a_stand_in_on_a_turn_s_first_call))
