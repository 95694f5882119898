/* Requests that Anthropic would refuse or misread if they were carried over as they are. */
#include "support/requests.h"
#include "support/unit.h"

#define SAYS(parts) "{'messages':[{'role':'user','content':[" parts "]}]}"
#define FORMAT(schema) "{'input':'Hi','text':{'format':{'type':'json_schema','schema':" schema "}}}"

TEST(closing_a_schema_never_forbids_what_it_asks_for)
{
    const struct trip *trip = ACROSS(RESPONSES, MESSAGES, );
    assert_trip(trip, FORMAT("{'allOf':[{'properties':{'a':{}}},{'properties':{'b':{}}}]}"), SKIPS,
                "text.format: ");
    assert_trip(trip, FORMAT("{'properties':{'a':{}},'anyOf':[{'properties':{'b':{}}}]}"), SKIPS,
                "text.format: ");
    assert_trip(trip, FORMAT("{'properties':{'a':{}},'additionalProperties':{'type':'number'}}"),
                SKIPS, "text.format: ");
    assert_trip(trip, FORMAT("{'anyOf':[{'properties':{'a':{}}},{'properties':{'b':{}}}]}"), HOLDS,
                "{'b':{}},'additionalProperties':false}]");
}

TEST(a_format_s_description_reaches_anthropic)
{
    assert_trip(ACROSS(RESPONSES, MESSAGES, ),
                "{'input':'Hi','text':{'format':{'type':'json_schema','description':'A','schema':"
                "{'type':'string','description':'B'}}}}",
                HOLDS, "'schema':{'description':'A\\n\\nB','type':'string'}");
}

TEST(anthropic_gets_no_text_behind_a_call)
{
    assert_trip(ACROSS(RESPONSES, MESSAGES, ),
                "{'input':[{'type':'function_call','call_id':'c','name':'f','arguments':'{}'},"
                "{'role':'assistant','content':'A'},"
                "{'type':'function_call_output','call_id':'c','output':'r'}]}",
                HOLDS, "[{'type':'text','text':'A'},{'type':'tool_use',");
#define TURN(blocks) \
    "{'messages':[{'role':'assistant','content':[" blocks "]},{'content':[{'tool_use_id':'c'}]}]}"
#define TEXT(text) "{'type':'text','text':'" text "'}"
#define USE(id) "{'type':'tool_use','id':'" id "'}"
    assert_trip(TRIP(MESSAGES, .model = "claude-opus-5", .fallback = "x"),
                TURN(USE("c") "," TEXT("A") "," USE("d") "," TEXT("B")), BECOMES,
                TURN(TEXT("A") "," TEXT("B") "," USE("c") "," USE("d")));
}

TEST(a_data_url_may_be_in_capitals)
{
    assert_trip(ACROSS(CHAT, MESSAGES, ),
                SAYS("{'type':'image_url','image_url':{'url':'data:Image/PNG;BASE64,AAAA'}}"),
                HOLDS, "'media_type':'image/png','data':'AAAA'");
}

TEST(no_model_is_guessed_at)
{
    assert_trip(ACROSS(CHAT, MESSAGES, .model = ""), SAYS("{'type':'text','text':'Hi'}"), SKIPS,
                "model: ");
}

RUN_TESTS(cmocka_unit_test(closing_a_schema_never_forbids_what_it_asks_for),
          cmocka_unit_test(a_format_s_description_reaches_anthropic),
          cmocka_unit_test(anthropic_gets_no_text_behind_a_call),
          cmocka_unit_test(a_data_url_may_be_in_capitals), cmocka_unit_test(no_model_is_guessed_at))
