/* One tool loop in each API, and what it becomes in the others. */
#include "support/requests.h"
#include "support/unit.h"

#define SCHEMA \
    "{'type':'object','properties':{'z':{'maximum':1.50},'a':{'const':12345678901234567890}}}"
#define OBJECT "{'z':1e400,'a':-0.10}"
#define STRING "'{`z`:1e400,`a`:-0.10}'"
#define PNG "data:image/png;base64,AAAA"

#define CHAT_LOOP                                                                                 \
    "'messages':[{'role':'system','content':'Be brief.'},{'role':'user','content':["              \
    "{'type':'text','text':'Half \\ud83d'},{'type':'image_url','image_url':{'url':'" PNG "'}}]}," \
    "{'role':'assistant','content':'Looking.','tool_calls':["                                     \
    "{'id':'c1','type':'function','function':{'name':'f','arguments':" STRING "}},"               \
    "{'id':'c2','type':'function','function':{'name':'f','arguments':'{}'}}]},"                   \
    "{'role':'tool','tool_call_id':'c1','content':'one'},"                                        \
    "{'role':'tool','tool_call_id':'c2','content':'two'},{'role':'user','content':'So?'}],"       \
    "'tools':[{'type':'function','function':{'name':'f','description':'d','parameters':" SCHEMA   \
    "}}],'tool_choice':{'type':'function','function':{'name':'f'}},'max_completion_tokens':100,"  \
    "'parallel_tool_calls':false,'temperature':0.50"

#define MESSAGES_LOOP                                                                            \
    "'system':'Be brief.','messages':[{'role':'user','content':[{'type':'text','text':"          \
    "'Half \\ud83d'},{'type':'image','source':{'type':'base64','media_type':'image/png',"        \
    "'data':'AAAA'}}]},{'role':'assistant','content':[{'type':'text','text':'Looking.'},"        \
    "{'type':'tool_use','id':'c1','name':'f','input':" OBJECT "},"                               \
    "{'type':'tool_use','id':'c2','name':'f','input':{}}]},{'role':'user','content':["           \
    "{'type':'tool_result','tool_use_id':'c1','content':'one'},"                                 \
    "{'type':'tool_result','tool_use_id':'c2','content':'two'},{'type':'text','text':'So?'}]}]," \
    "'tools':[{'name':'f','description':'d','input_schema':" SCHEMA "}],'tool_choice':"          \
    "{'type':'tool','name':'f','disable_parallel_tool_use':true},'max_tokens':100,"              \
    "'temperature':0.50"

#define RESPONSES_LOOP                                                                        \
    "'instructions':'Be brief.','input':[{'type':'message','role':'user','content':["         \
    "{'type':'input_text','text':'Half \\ud83d'},{'type':'input_image','image_url':'" PNG "'" \
    ",'detail':'auto'}]},{'type':'message','role':'assistant','content':["                    \
    "{'type':'output_text','text':'Looking.'}]},"                                             \
    "{'type':'function_call','call_id':'c1','name':'f','arguments':" STRING "},"              \
    "{'type':'function_call','call_id':'c2','name':'f','arguments':'{}'},"                    \
    "{'type':'function_call_output','call_id':'c1','output':'one'},"                          \
    "{'type':'function_call_output','call_id':'c2','output':'two'},"                          \
    "{'type':'message','role':'user','content':[{'type':'input_text','text':'So?'}]}],"       \
    "'tools':[{'type':'function','name':'f','description':'d','parameters':" SCHEMA           \
    ",'strict':false}],'tool_choice':{'type':'function','name':'f'},'max_output_tokens':100," \
    "'parallel_tool_calls':false,'temperature':0.50,'store':false"

#define HI "'messages':[{'role':'user','content':'Hi'}]"
#define CHAT_TOOL "'tools':[{'type':'function','function':{'name':'f'}}]"
#define SAYS(parts) "{'messages':[{'role':'user','content':[" parts "]}]}"
#define USED(id) \
    "{'role':'assistant','content':[{'type':'tool_use','id':'" id "','name':'f','input':{}}]},"
#define RESULT(members)                                                                        \
    "{'messages':[" USED("c") "{'role':'user','content':[{'type':'tool_result','tool_use_id':" \
                              "'c'," members "}]}]}"
#define CALLED(id, arguments)                                                                     \
    "{'role':'assistant','tool_calls':[{'id':'" id                                                \
    "','function':{'name':'f','arguments':'" arguments "'}}]},{'role':'tool','tool_call_id':'" id \
    "','content':'r'}"

TEST(a_tool_loop_is_the_same_in_all_six_directions)
{
    static const char *const loops[DIALECT_COUNT] = {
        [DIALECT_CHAT] = "{'model':'m'," CHAT_LOOP "}",
        [DIALECT_RESPONSES] = "{'model':'m'," RESPONSES_LOOP "}",
        [DIALECT_MESSAGES] = "{'model':'m'," MESSAGES_LOOP "}"};
    for (enum dialect from = 0; from < DIALECT_COUNT; from++)
        for (enum dialect to = 0; to < DIALECT_COUNT; to++)
            if (loops[from] && loops[to] && from != to)
                assert_trip((&(struct trip){.from = from, .to = to}), loops[from], BECOMES,
                            loops[to]);
}

TEST(a_stream_is_asked_for_with_its_usage)
{
    assert_trip(ACROSS(MESSAGES, CHAT, .stream = true), "{" HI "}", HOLDS,
                "'stream':true,'stream_options':{'include_usage':true}");
    assert_trip(ACROSS(MESSAGES, CHAT, .stream = true, .preset = "mistral"), "{" HI "}", LACKS,
                "stream_options");
    assert_trip(ACROSS(CHAT, MESSAGES, .stream = true), "{" HI "}", HOLDS, "'stream':true");
}

TEST(system_prompts_and_the_note_come_first)
{
    const char *body =
        "{'messages':[{'role':'developer','content':'A'},{'role':'user','content':'Hi'},"
        "{'role':'system','content':'B'}]}";
    assert_trip(ACROSS(CHAT, MESSAGES, .note = "N\"\n"), body, HOLDS,
                "'system':[{'type':'text','text':'A'},{'type':'text','text':'N`\\n'},{'type':'text'"
                ",'text':'B'}]");
    assert_trip(ACROSS(CHAT, RESPONSES, .model = "gpt-5"), body, HOLDS, "'role':'developer'");
    assert_trip(ACROSS(RESPONSES, CHAT, .note = "N"), "{'input':'Hi'}", HOLDS,
                "[{'role':'system','content':'N'},{'role':'user','content':'Hi'}]");
    assert_trip(ACROSS(MESSAGES, RESPONSES, .note = "N"), "{'system':'A'," HI "}", HOLDS,
                "'instructions':'A\\n\\nN'");
}

TEST(anthropic_gets_no_blanks_and_a_user_at_both_ends)
{
    assert_trip(ACROSS(CHAT, MESSAGES, ),
                "{'messages':[{'role':'assistant','content':'A'},{'role':'user','content':' \\n'},"
                "{'role':'assistant','content':'B'}]}",
                HOLDS,
                "[{'role':'user','content':'Continue.'},{'role':'assistant','content':[{'type':'"
                "text','text':'A'},"
                "{'type':'text','text':'B'}]},{'role':'user','content':'Continue.'}]");
}

TEST(documents_are_carried_in_the_form_that_the_target_takes)
{
    assert_trip(
        ACROSS(CHAT, MESSAGES, ),
        SAYS("{'type':'file','file':{'filename':'a.pdf','file_data':'data:application\\/"
             "pdf;base64,JVBERi0='}}"),
        HOLDS,
        "{'type':'base64','media_type':'application/pdf','data':'JVBERi0='},'title':'a.pdf'");
    assert_trip(ACROSS(CHAT, MESSAGES, ),
                SAYS("{'type':'file','file':{'file_data':'data:text/csv;base64,YSwi'}}"), HOLDS,
                "{'type':'text','media_type':'text/plain','data':'a,`'}");
    const char *by_url =
        SAYS("{'type':'document','source':{'type':'url','url':'https://a.test/b'}}");
    assert_trip(ACROSS(MESSAGES, RESPONSES, ), by_url, HOLDS,
                "{'type':'input_file','file_url':'https://a.test/b'}");
    assert_trip(ACROSS(MESSAGES, CHAT, ), by_url, SKIPS, "messages[0].content[0]: ");
    assert_trip(ACROSS(MESSAGES, CHAT, ),
                SAYS("{'type':'document','title':'T','source':{'type':'base64','media_type':'"
                     "application/pdf','data':'AA=='}}"),
                HOLDS, "{'filename':'T.pdf','file_data':'data:application/pdf;base64,AA=='}");
    assert_trip(ACROSS(MESSAGES, CHAT, ),
                RESULT("'content':[{'type':'search_result','title':'T','source':'S','content':[{'"
                       "type':'text','text':'X'}]}]"),
                HOLDS, "'content':'T\\n\\nS\\n\\nX'");
}

TEST(a_result_keeps_its_images_and_its_failure)
{
    const char *shot =
        RESULT("'content':[{'type':'image','source':{'type':'url','url':'https://a.test'}}]");
    assert_trip(ACROSS(MESSAGES, CHAT, ), shot, HOLDS,
                "{'role':'user','content':[{'type':'text','text':'From the result of tool call "
                "c:'},{'type':'image_url'");
    assert_trip(ACROSS(MESSAGES, RESPONSES, ), shot, HOLDS, "'output':[{'type':'input_image'");
    assert_trip(ACROSS(MESSAGES, CHAT, ), RESULT("'is_error':true,'content':'no'"), HOLDS,
                "'Error: no'");
    assert_trip(ACROSS(MESSAGES, RESPONSES, ), RESULT("'status':'failed','content':'no'"), HOLDS,
                "'Error: no'");
}

TEST(call_ids_are_made_valid_and_distinct)
{
    struct buffer out = {0};
    struct bytes body = trip_json(
        "{'messages':[" CALLED("f.x:0", "") "," CALLED("a", "{}") "," CALLED("a", "{}") "]}");
    assert_int_equal(trip_run(ACROSS(CHAT, MESSAGES, ), body, &out), TRANSLATE_DONE);
    struct bytes ids[6];
    const char *at = buffer_text(&out);
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        at = strstr(at, "id\":\"");
        assert_non_null(at);
        at += strlen("id\":\"");
        ids[i] = (struct bytes){
            at, strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")};
        assert_int_equal(at[ids[i].len], '"');
    }
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        for (size_t j = 0; j < COUNT_OF(ids); j++)
            assert_int_equal(bytes_equal(ids[i], ids[j]), i / 2 == j / 2);
    assert_bytes(ids[2], "a");
    buffer_free(&out);
}

TEST(broken_arguments_never_become_an_empty_object)
{
    const char *body = "{'messages':[" CALLED("c", "{`a`:") "]}";
    assert_trip(ACROSS(CHAT, MESSAGES, ), body, SKIPS, "messages[0].tool_calls[0].arguments: ");
    assert_trip(ACROSS(CHAT, RESPONSES, ), body, HOLDS, "'arguments':'{`a`:'");
}

TEST(a_limit_is_one_that_the_model_takes)
{
    assert_trip(ACROSS(CHAT, MESSAGES, ), "{" HI "}", HOLDS, "'max_tokens':4096");
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-haiku-4-5"), "{" HI "}", HOLDS,
                "'max_tokens':32000");
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "us.anthropic.claude-3-5-haiku-v1:0"), "{" HI "}",
                HOLDS, "'max_tokens':8192");
    assert_trip(ACROSS(MESSAGES, CHAT, .model = "gpt-4o"), "{'max_tokens':64000," HI "}", HOLDS,
                "'max_completion_tokens':16384");
    assert_trip(ACROSS(MESSAGES, CHAT, .preset = "deepseek"), "{'max_tokens':9," HI "}", HOLDS,
                "'max_tokens':9");
    assert_trip(ACROSS(MESSAGES, RESPONSES, ), "{'max_tokens':1," HI "}", HOLDS,
                "'max_output_tokens':16");
    struct pair set = {"max_tokens", "5"};
    assert_trip(ACROSS(MESSAGES, CHAT, .set = &set), "{'max_tokens':9," HI "}", LACKS, "tokens");
}

TEST(sampling_and_stops_follow_the_model)
{
    const char *body = "{'temperature':1.5,'top_p':0.9,'stop':'X','seed':1," HI "}";
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-sonnet-4-5"), body, HOLDS,
                "'temperature':1,'stop_sequences':['X']}");
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-opus-4-7"), body, HOLDS,
                "32000,'stop_sequences'");
    assert_trip(ACROSS(CHAT, RESPONSES, ), body, SKIPS, "stop: ");
    assert_trip(ACROSS(CHAT, RESPONSES, .drop = "stop", .model = "gpt-5"), body, LACKS,
                "temperature");
    assert_trip(ACROSS(MESSAGES, CHAT, ), "{'stop_sequences':['1','2','3','4','5']," HI "}", SKIPS,
                "stop_sequences: ");
}

TEST(effort_becomes_the_kind_of_thinking_that_the_model_has)
{
    const char *high = "{'reasoning_effort':'high','max_tokens':8000,'temperature':0," HI "}";
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-sonnet-4-5"), high, HOLDS,
                "8000,'thinking':{'type':'enabled','budget_tokens':6000}}");
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-opus-5"), high, HOLDS,
                "'thinking':{'type':'adaptive'},'output_config':{'effort':'high'}");
    const char *none = "{'reasoning_effort':'none'," HI "}";
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-opus-5"), none, HOLDS,
                "{'type':'disabled'}");
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-opus-5-5"), none, HOLDS,
                "32000,'output_config':{'effort':'low'}");
    const char *budget = "{'thinking':{'type':'enabled','budget_tokens':5000}," HI "}";
    assert_trip(ACROSS(MESSAGES, RESPONSES, .model = "gpt-5"), budget, HOLDS,
                "{'effort':'medium','summary':'auto'},'include':['reasoning.encrypted_content']");
    assert_trip(ACROSS(MESSAGES, CHAT, .model = "gpt-4o"), budget, LACKS, "effort");
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-sonnet-4-5"),
                "{'reasoning_effort':'high','messages':[" CALLED("c", "{}") "]}", LACKS,
                "thinking");
}

#define FORMAT(schema)                                                                          \
    "{'response_format':{'type':'json_schema','json_schema':{'name':'n','strict':true,'schema'" \
    ":" schema "}}," HI "}"

TEST(an_output_schema_is_enforced_or_the_target_skipped)
{
    const char *bounded =
        FORMAT("{'type':'object','properties':{'minimum':{'type':'number','minimum':1.0}}}");
    assert_trip(ACROSS(CHAT, MESSAGES, ), bounded, HOLDS,
                "{'minimum':{'type':'number','description':'(minimum: "
                "1.0)'}},'additionalProperties':false}");
    assert_trip(ACROSS(CHAT, RESPONSES, ), bounded, HOLDS, "1.0}}},'strict':false");
    assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-3-haiku"), bounded, SKIPS,
                "response_format: ");
    assert_trip(ACROSS(CHAT, MESSAGES, ),
                FORMAT("{'type':'object','properties':{'a':{'$ref':'#'}}}"), SKIPS,
                "response_format: ");
    assert_trip(ACROSS(MESSAGES, CHAT, ),
                "{'output_config':{'format':{'type':'json_schema','schema':{'type':'object','"
                "properties':{'a':{}},"
                "'required':['a'],'additionalProperties':false}}}," HI "}",
                HOLDS, "false},'strict':true}");
}

TEST(tools_get_names_and_schemas_that_the_target_takes)
{
    const char *bare = "{'tools':[{'name':'3d','input_schema':{'type':'object'}}]," HI "}";
    assert_trip(ACROSS(MESSAGES, CHAT, .model = "gpt-4o"), bare, HOLDS,
                "'name':'3d','parameters':{'type':'object','properties':{}}");
    assert_trip(ACROSS(MESSAGES, CHAT, .model = "gemini-2.5-pro"), bare, HOLDS, "'name':'_3d'");
    assert_trip(ACROSS(RESPONSES, MESSAGES, ),
                "{'input':'Hi','tools':[{'type':'function','name':'a.b'}]}", HOLDS, "'name':'a_b_");
    assert_trip(ACROSS(CHAT, RESPONSES, ),
                "{'tools':[],'tool_choice':'auto','parallel_tool_calls':false," HI "}", LACKS,
                "tool");
    assert_trip(
        ACROSS(RESPONSES, MESSAGES, ),
        "{'input':'Hi','tools':[{'type':'function','name':'a'},{'type':'function','name':'b'}],"
        "'tool_choice':{'type':'allowed_tools','mode':'required','tools':[{'type':'function','name'"
        ":'b'}]}}",
        HOLDS,
        "'tools':[{'name':'b','input_schema':{'type':'object','properties':{}}}],'tool_choice':{'"
        "type':'any'}");
}

TEST(cache_breakpoints_are_carried_up_to_four)
{
#define MARKED(text) \
    "{'type':'text','text':'" text "','prompt_cache_breakpoint':{'mode':'explicit'}}"
    assert_trip(ACROSS(CHAT, MESSAGES, ),
                SAYS(MARKED("1") "," MARKED("2") "," MARKED("3") "," MARKED("4") "," MARKED("5")),
                HOLDS,
                "'text':'1'},{'type':'text','text':'2','cache_control':{'type':'ephemeral'}}");
    assert_trip(ACROSS(CHAT, MESSAGES, ), "{'prompt_cache_key':'k'," HI "}", HOLDS,
                "'Hi','cache_control'");
    assert_trip(ACROSS(RESPONSES, CHAT, .model = "gpt-5"), "{'prompt_cache_key':'k','input':'Hi'}",
                HOLDS, "'prompt_cache_key':'k'");
    assert_trip(ACROSS(MESSAGES, CHAT, ),
                SAYS("{'type':'text','text':'A','cache_control':{'type':'ephemeral'}}"), LACKS,
                "cache");
}

TEST(mistral_gets_turns_in_an_order_that_it_takes)
{
    const char *body = "{'messages':[" USED(
        "abcdefghi") "{'role':'user','content':[{'type':'tool_result','tool_use_id':'abcdefghi'}]},"
                     "{'role':'system','content':'S'}]}";
    assert_trip(ACROSS(MESSAGES, CHAT, .preset = "mistral"), body, HOLDS,
                "'abcdefghi','content':''},{'role':'assistant','content':'Noted.'},{'role':'user','"
                "content':'S'}]");
}

TEST(what_a_target_cannot_honour_skips_it)
{
    static const char *const from_chat[][2] = {
        {"{'n':2," HI "}", "n: "},
        {"{'logprobs':true," HI "}", "logprobs: "},
        {"{'modalities':['text','audio']," HI "}", "modalities: "},
        {"{'web_search_options':{}," HI "}", "web_search_options: "},
        {"{'response_format':{'type':'json_object'}," HI "}", "response_format: "},
        {"{'novelty':1," HI "}", "novelty: unknown field"},
        {"{'a secret prompt':1," HI "}", "a top-level field: "},
        {"{'tool_choice':'required'," CHAT_TOOL "," HI "}", "tool_choice: "},
        {SAYS("{'type':'input_audio'}"), "messages[0].content[0].type: input_audio "},
        {SAYS("{'type':'file','file':{'file_id':'f'}}"), "messages[0].content[0].file_id: "},
        {SAYS("{'type':'image_url','image_url':{'url':'data:image/bmp;base64,AA=='}}"),
         "messages[0].content[0]: "},
    };
    static const char *const from_responses[][2] = {
        {"{'input':[{'type':'function_call_output','call_id':'c'}],'previous_response_id':'r'}",
         "previous_response_id: "},
        {"{'input':'Hi','background':true}", "background: "},
        {"{'input':'Hi','tools':[{'type':'web_search'}]}", "tools[0].type: web_search "},
        {"{'input':'Hi','tools':[{'type':'custom','name':'p','format':{'type':'grammar'}}]}",
         "tools[0].format: "},
        {"{'input':[{'type':'item_reference','id':'msg_1'}]}", "input[0].id: "},
        {"{'input':[{'type':'compaction','encrypted_content':'x'}]}", "input[0]: "},
    };
    static const char *const from_messages[][2] = {
        {"{'thread':{'type':'continue'}," HI "}", "thread: "},
        {"{'mcp_servers':[{}]," HI "}", "mcp_servers: "},
        {"{'tools':[{'type':'bash_20250124','name':'bash'}]," HI "}", "tools[0].type: "},
        {"{'messages':[{'role':'user','content':'A'},{'role':'assistant','content':'{'}]}",
         "messages[1]: "},
        {RESULT("'status':'running'"), "messages[1].content[0].status: "},
        {SAYS("{'type':'document','citations':{'enabled':true}}"),
         "messages[0].content[0].citations: "},
    };
    for (size_t i = 0; i < COUNT_OF(from_chat); i++)
        assert_trip(ACROSS(CHAT, MESSAGES, .model = "claude-opus-5-5"), from_chat[i][0], SKIPS,
                    from_chat[i][1]);
    for (size_t i = 0; i < COUNT_OF(from_responses); i++)
        assert_trip(ACROSS(RESPONSES, CHAT, ), from_responses[i][0], SKIPS, from_responses[i][1]);
    for (size_t i = 0; i < COUNT_OF(from_messages); i++)
        assert_trip(ACROSS(MESSAGES, RESPONSES, ), from_messages[i][0], SKIPS, from_messages[i][1]);
    assert_trip(ACROSS(CHAT, MESSAGES, .drop = "n novelty"),
                "{'n':2,'novelty':1,'audio':null," HI "}", HOLDS, HI);
}

TEST(malformed_content_is_named)
{
    static const char *const from_chat[][2] = {
        {"{}", "messages: is missing"},
        {"{'messages':[1]}", "messages[0]: must be an object"},
        {"{'messages':[{'role':'king'}]}", "messages[0].role: "},
        {"{'messages':[{'role':'user','content':5}]}", "messages[0].content: "},
        {"{'messages':[{'role':'tool','tool_call_id':'c'}]}", "messages[0].tool_call_id: "},
        {"{'messages':[{'role':'user','content':'A','tool_calls':[{}]}]}",
         "messages[0].tool_calls: "},
        {"{'messages':[{'role':'assistant','tool_calls':[{'id':'c','function':{'name':'f','"
         "arguments':''}}]}]}",
         "messages[0].tool_calls[0]: this tool call has no result"},
        {SAYS("{'type':'text'}"), "messages[0].content[0].text: is missing"},
        {SAYS("{'type':'image_url','image_url':{}}"), "messages[0].content[0].image_url: "},
        {"{'max_tokens':-1," HI "}", "max_tokens: "},
        {"{'temperature':'hot'," HI "}", "temperature: "},
        {"{'stop':[1]," HI "}", "stop: "},
        {"{'verbosity':1," HI "}", "verbosity: "},
        {"{'tool_choice':7," HI "}", "tool_choice: "},
        {"{'tools':[{'type':'function','function':{}}]," HI "}", "tools[0].name: "},
    };
    for (size_t i = 0; i < COUNT_OF(from_chat); i++)
        assert_trip(ACROSS(CHAT, MESSAGES, ), from_chat[i][0], IS_MALFORMED, from_chat[i][1]);
    assert_trip(ACROSS(RESPONSES, CHAT, ), "{'input':[{'type':'function_call','name':'f'}]}",
                IS_MALFORMED, "input[0].arguments: ");
    assert_trip(ACROSS(MESSAGES, CHAT, ), RESULT("'is_error':'yes'"), IS_MALFORMED,
                "messages[1].content[0].is_error: ");
    assert_trip(ACROSS(MESSAGES, CHAT, ), "{'thinking':{'type':'enabled'}," HI "}", IS_MALFORMED,
                "thinking.budget_tokens: ");
}

TEST(what_codex_sends_translates)
{
    const char *body =
        "{'model':'x','instructions':'I','store':false,'stream':true,'tool_choice':'auto',"
        "'include':['reasoning.encrypted_content'],'client_metadata':{'a':'b'},'text':{'verbosity':"
        "'low'},"
        "'reasoning':{'effort':'medium','summary':'auto'},'parallel_tool_calls':true,"
        "'tools':[{'type':'web_search'},{'type':'tool_search','execution':'client'}],'input':["
        "{'type':'additional_tools','role':'developer','tools':[{'type':'namespace','name':'"
        "functions',"
        "'tools':[{'type':'custom','name':'patch','format':{'type':'grammar','definition':'G'}}]}]}"
        ","
        "{'type':'message','role':'user','content':[{'type':'input_text','text':'Hi'}]},"
        "{'type':'reasoning','summary':[],'content':null,'encrypted_content':'gAAA'},"
        "{'type':'web_search_call','status':'completed'},"
        "{'type':'tool_search_call','call_id':'s','arguments':{}},"
        "{'type':'tool_search_output','call_id':'s','tools':[{'type':'namespace','name':'mcp__db__'"
        ","
        "'tools':[{'type':'function','name':'q','description':'old'}]}]},"
        "{'type':'tool_search_output','call_id':'t','tools':[{'type':'namespace','name':'mcp__db__'"
        ","
        "'tools':[{'type':'function','name':'q','description':'new'}]}]},"
        "{'type':'custom_tool_call','call_id':'c','name':'patch','input':'a\\n`b`'},"
        "{'type':'function_call','call_id':'d','namespace':'mcp__db__','name':'q','arguments':'{}'}"
        ","
        "{'type':'custom_tool_call_output','call_id':'c','output':'ok'},"
        "{'type':'function_call_output','call_id':'d','output':[{'type':'input_text','text':'1'}]}]"
        "}";
    assert_trip(
        ACROSS(RESPONSES, MESSAGES, .model = "claude-opus-5",
               .drop_tools = "web_search tool_search grammar"),
        body, BECOMES,
        "{'model':'claude-opus-5','system':'I','messages':[{'role':'user','content':'Hi'},{'role':'"
        "assistant','content':["
        "{'type':'tool_use','id':'c','name':'patch','input':{'input':'a\\n`b`'}},"
        "{'type':'tool_use','id':'d','name':'mcp__db__q','input':{}}]},{'role':'user','content':["
        "{'type':'tool_result','tool_use_id':'c','content':'ok'},{'type':'tool_result','tool_use_"
        "id':'d','content':'1'}]}],"
        "'tools':[{'name':'patch','description':'\\n\\nThe input must follow this "
        "grammar:\\nG','input_schema':"
        "{'type':'object','properties':{'input':{'type':'string'}},'required':['input'],'"
        "additionalProperties':false}},"
        "{'name':'mcp__db__q','description':'new','input_schema':{'type':'object','properties':{}}}"
        "],"
        "'tool_choice':{'type':'auto'},'max_tokens':32000,'thinking':{'type':'adaptive','display':'"
        "summarized'},"
        "'output_config':{'effort':'medium'}}");
}

TEST(what_claude_code_sends_translates)
{
    const char *body =
        "{'model':'x','max_tokens':32000,'metadata':{'user_id':'u'},'thinking':{'type':'adaptive'},"
        "'output_config':{'effort':'max'},'thread':{'type':'create'},"
        "'context_management':{'edits':[{'type':'clear_thinking_20251015','keep':'all'}]},"
        "'system':[{'type':'text','text':'x-anthropic-billing-header: cch=1a;'},"
        "{'type':'text','text':'S','cache_control':{'type':'ephemeral','ttl':'1h'}}],"
        "'tools':[{'name':'f','defer_loading':true,'input_schema':{'type':'object','properties':{}}"
        "}],"
        "'messages':[{'role':'user','content':'Hi'},{'role':'system','clear_at':'next_user_message'"
        ",'content':'old'},"
        "{'role':'assistant','content':[{'type':'thinking','thinking':'','signature':'Eq'},"
        "{'type':'tool_use','id':'toolu_1','name':'f','input':{},'caller':{'type':'direct'}}]},"
        "{'role':'user','content':[{'type':'tool_result','tool_use_id':'toolu_1','content':[{'type'"
        ":'tool_reference','tool_name':'f'}]}]},"
        "{'role':'system','output_config':{'effort':'low'}},{'role':'system','clear_at':'next_user_"
        "message','content':'new'}]}";
    assert_trip(
        ACROSS(MESSAGES, CHAT, .model = "gpt-5"), body, BECOMES,
        "{'model':'gpt-5','messages':[{'role':'system','content':'S'},{'role':'user','content':'Hi'"
        "},"
        "{'role':'assistant','content':null,'tool_calls':[{'id':'toolu_1','type':'function','"
        "function':{'name':'f','arguments':'{}'}}]},"
        "{'role':'tool','tool_call_id':'toolu_1','content':'f'},{'role':'system','content':'new'}],"
        "'tools':[{'type':'function','function':{'name':'f','parameters':{'type':'object','"
        "properties':{}}}}],"
        "'max_completion_tokens':32000,'reasoning_effort':'low'}");
}

TEST(a_target_is_addressed_in_the_api_that_can_take_the_request)
{
    const struct trip *newer = ACROSS(MESSAGES, CHAT, .model = "gpt-5.6");
    assert_int_equal(translate_choose_dialect(trip_order(newer, trip_json("{" HI "}"))),
                     DIALECT_CHAT);
    assert_int_equal(translate_choose_dialect(trip_order(newer, trip_json("{'tools':[{}]}"))),
                     DIALECT_RESPONSES);
    assert_int_equal(translate_choose_dialect(trip_order(ACROSS(GEMINI, CHAT, ), BYTES("{}"))),
                     DIALECT_NONE);
    struct translation_order order = *trip_order(ACROSS(RESPONSES, GEMINI, ), BYTES("{}"));
    order.to = translate_choose_dialect(&order);
    assert_int_equal(order.to, DIALECT_CHAT);
    assert_string_equal(translate_path(&order), "/v1beta/openai/chat/completions");
}

RUN_TESTS(cmocka_unit_test(a_tool_loop_is_the_same_in_all_six_directions),
          cmocka_unit_test(a_stream_is_asked_for_with_its_usage),
          cmocka_unit_test(system_prompts_and_the_note_come_first),
          cmocka_unit_test(anthropic_gets_no_blanks_and_a_user_at_both_ends),
          cmocka_unit_test(documents_are_carried_in_the_form_that_the_target_takes),
          cmocka_unit_test(a_result_keeps_its_images_and_its_failure),
          cmocka_unit_test(call_ids_are_made_valid_and_distinct),
          cmocka_unit_test(broken_arguments_never_become_an_empty_object),
          cmocka_unit_test(a_limit_is_one_that_the_model_takes),
          cmocka_unit_test(sampling_and_stops_follow_the_model),
          cmocka_unit_test(effort_becomes_the_kind_of_thinking_that_the_model_has),
          cmocka_unit_test(an_output_schema_is_enforced_or_the_target_skipped),
          cmocka_unit_test(tools_get_names_and_schemas_that_the_target_takes),
          cmocka_unit_test(cache_breakpoints_are_carried_up_to_four),
          cmocka_unit_test(mistral_gets_turns_in_an_order_that_it_takes),
          cmocka_unit_test(what_a_target_cannot_honour_skips_it),
          cmocka_unit_test(malformed_content_is_named),
          cmocka_unit_test(what_codex_sends_translates),
          cmocka_unit_test(what_claude_code_sends_translates),
          cmocka_unit_test(a_target_is_addressed_in_the_api_that_can_take_the_request))
