/* Signed reasoning goes back to its maker, and to no other. */
#include "support/requests.h"
#include "support/unit.h"
#include "translate/conversation.h"
#include "translate/store.h"

#define BUDGET "'thinking':{'type':'enabled','budget_tokens':2000},"
#define STEP(thinking, id)                                                                    \
    "{'role':'assistant','content':[" thinking "{'type':'tool_use','id':'" id "','name':'f'," \
    "'input':{}}]},{'role':'user','content':[{'type':'tool_result','tool_use_id':'" id "'}]}"
#define SIGNED(signature) "{'type':'thinking','thinking':'shown','signature':'" signature "'},"
#define MESSAGES(steps) "'messages':[{'role':'user','content':'Hi'}," steps "]}"
#define ITEM_CALL(id)                                                                             \
    "{'type':'function_call'," id "'call_id':'c','name':'f','arguments':'{}'},{'type':'function_" \
    "call_output','call_id':'c','output':'r'}"
#define INPUT(items) "{'input':[{'role':'user','content':'Hi'}," items "]}"
#define ENCRYPTED(text) \
    "{'type':'reasoning','id':'rs_1','summary':[],'encrypted_content':'" text "'},"
#define OURS "_bw1_0123456789abcdef0123456789abcdef"
#define CHAT_ID "toolu_0123456789abcdefghij"
#define CHAT_STEP(in_message, in_call)                                                           \
    "{'messages':[{'role':'assistant','tool_calls':[{'id':'" CHAT_ID "','function':{'name':'f'," \
    "'arguments':'{}'}" in_call "}]" in_message "},{'role':'tool','tool_call_id':'" CHAT_ID "'}]}"
#define GOOGLE(signature) ",'extra_content':{'google':{'thought_signature':'" signature "'}}"
#define STAND_IN "skip_thought_signature_validator"

static const char *with(const char *body, const char *seal)
{
    static struct buffer text;
    const char *at = strchr(body, '@');
    text.len = 0;
    buffer_printf(&text, "%.*s%s%s", (int)(at - body), body, seal, at + 1);
    return buffer_text(&text);
}

TEST(anthropic_gets_its_thinking_back_from_a_responses_client)
{
    struct trip *claude = ACROSS(RESPONSES, MESSAGES, .model = "claude-opus-5");
    const char *body = with(INPUT(ENCRYPTED("gAAA") ENCRYPTED("@") ITEM_CALL("")),
                            trip_seal(claude, "{'thinking':'\\ud83d','signature':'E/q'}"));
    assert_trip(claude, body, HOLDS,
                "[{'type':'thinking','thinking':'\\ud83d','signature':'E/q'},{'type':'tool_use'");
    assert_trip(ACROSS(RESPONSES, MESSAGES, .model = "kimi-k2"), body, LACKS, "thinking");
    assert_trip(TRIP(RESPONSES, .model = "gpt-5"), body, BECOMES,
                INPUT(ENCRYPTED("gAAA") ITEM_CALL("")));
    claude->strip_reasoning = true;
    assert_trip(claude, body, LACKS, "thinking");
}

TEST(openai_gets_its_reasoning_back_from_an_anthropic_client)
{
    const struct trip *gpt = ACROSS(MESSAGES, RESPONSES, .model = "gpt-5");
    const char *body =
        with("{" MESSAGES(STEP(SIGNED("Eq"), "toolu_1") "," STEP(SIGNED("@"), "call_2")),
             trip_seal(gpt, "{'id':'rs_1','summary':[],'encrypted_content':'gAAA'}"));
    assert_trip(gpt, body, HOLDS,
                "''}," ENCRYPTED("gAAA") "{'type':'function_call','call_id':'call_2'");
    assert_trip(gpt, body, LACKS, "Eq");
    assert_trip(TRIP(MESSAGES, .model = "claude-opus-5"), body, BECOMES,
                "{" MESSAGES(STEP(SIGNED("Eq"), "toolu_1") "," STEP("", "call_2")));
}

TEST(a_chat_client_s_reasoning_waits_in_the_store)
{
    struct trip *claude =
        ACROSS(CHAT, MESSAGES, .model = "claude-opus-5", .store = reasoning_store_new(1));
    assert_trip(claude, CHAT_STEP("", ""), LACKS, "thinking");
    struct buffer key = {0};
    reasoning_key(&(struct wishes){0}, BYTES(CHAT_ID), &key);
    store_put(claude->store, buffer_bytes(&key), bytes_of(trip_seal(claude, "{'data':'D'}")));
    assert_trip(claude, CHAT_STEP("", ""), HOLDS, "[{'type':'redacted_thinking','data':'D'},");
    buffer_free(&key);
    reasoning_store_free(claude->store);
}

TEST(gemini_gets_its_signature_or_a_stand_in)
{
    const struct trip *gemini = ACROSS(MESSAGES, CHAT, .model = "gemini-3-pro", .preset = "gemini");
    const char *body =
        with("{" MESSAGES(STEP(SIGNED("Eq"), "a") "," STEP(SIGNED("@"), "b")),
             trip_seal(gemini, "{'extra_content':{'google':{'thought_signature':'G'}}}"));
    assert_trip(gemini, body, HOLDS, GOOGLE(STAND_IN) "}]},{'role':'tool','tool_call_id':'a'");
    assert_trip(gemini, body, HOLDS, GOOGLE("G") "}]},{'role':'tool','tool_call_id':'b'");

    struct trip *home = TRIP(CHAT, .model = "gemini-3-pro", .fallback = "gpt-5");
    assert_trip(home, CHAT_STEP("", ""), BECOMES, CHAT_STEP("", GOOGLE(STAND_IN)));
    assert_trip(home, CHAT_STEP("", GOOGLE("G")), STAYS, "");
    home->strip_reasoning = true;
    assert_trip(home, CHAT_STEP("", GOOGLE("G")), BECOMES, CHAT_STEP("", GOOGLE(STAND_IN)));
}

TEST(gemini_gets_the_signature_that_a_chat_client_never_saw)
{
    const struct trip *gemini =
        TRIP(CHAT, .model = "gemini-3-pro", .preset = "gemini", .store = reasoning_store_new(1));
    assert_false(translate_is_needed(trip_order(gemini, trip_json("{'tools':[{}],'n':2}"))));
    struct translated_request request;
    assert_int_equal(translate_request(trip_order(gemini, trip_json("{'tools':[{}]}")), &request),
                     TRANSLATE_UNCHANGED);
    struct buffer out = {0};
    struct bytes answer =
        trip_json("{'choices':[{'finish_reason':'stop','message':{'tool_calls':[{'id':'" CHAT_ID
                  "','function':{'name':'f','arguments':'{}'}" GOOGLE("G") "}]}}]}");
    assert_int_equal(translation_whole(request.answer, answer, &out), TRANSLATION_OK);
    assert_non_null(strstr(buffer_text(&out), "\"finish_reason\":\"tool_calls\""));
    translation_free(request.answer);
    out.len = 0;
    buffer_printf(&out, "{'tools':[{}],%s", &CHAT_STEP("", "")[1]);
    assert_trip(gemini, buffer_text(&out), HOLDS, GOOGLE("G"));
    assert_trip(TRIP(CHAT, .model = "gemini-3-pro", .preset = "gemini"), buffer_text(&out), HOLDS,
                GOOGLE(STAND_IN));
    buffer_free(&out);
    reasoning_store_free(gemini->store);
}

TEST(chat_signatures_reach_no_other_provider)
{
    const char *body = CHAT_STEP("", GOOGLE("G"));
    assert_trip(TRIP(CHAT, .moved_from = "gemini-3-pro"), body, BECOMES, CHAT_STEP("", ""));
    assert_trip(TRIP(CHAT, .fallback = "gemini-3-pro"), body, BECOMES, CHAT_STEP("", ""));
    assert_trip(TRIP(CHAT, .fallback = "gpt-5"), body, STAYS, "");
    body = CHAT_STEP(",'reasoning':'r','reasoning_details':[{}]", "");
    assert_trip(TRIP(CHAT, .model = "gpt-5", .fallback = "x"), body, BECOMES, CHAT_STEP("", ""));
    assert_trip(TRIP(CHAT, .preset = "openrouter", .moved_from = "gpt-5"), body, STAYS, "");
}

TEST(deepseek_gets_reasoning_content_on_every_call)
{
    assert_trip(TRIP(CHAT, .model = "deepseek-reasoner", .fallback = "gpt-5"), CHAT_STEP("", ""),
                BECOMES, CHAT_STEP(",'reasoning_content':' '", ""));
    const struct trip *deepseek = ACROSS(MESSAGES, CHAT, .model = "deepseek-reasoner");
    const char *body = "{" MESSAGES(STEP(SIGNED("@"), "a"));
    assert_trip(deepseek, with(body, trip_seal(deepseek, "")), HOLDS,
                "'reasoning_content':'shown'");
    assert_trip(deepseek, with(body, trip_seal(deepseek, "{'reasoning_content':'own'}")), HOLDS,
                "'reasoning_content':'own'");
    assert_trip(deepseek, with(body, "Eq"), HOLDS, "'reasoning_content':' '");
}

TEST(budget_thinking_pauses_for_a_loop_that_another_provider_went_on_with)
{
    const struct trip *home = TRIP(MESSAGES, .model = "claude-sonnet-4-5", .fallback = "x");
#define AWAY STEP(SIGNED("Eq"), "toolu_1") "," STEP("", "call_2")
    assert_trip(
        home,
        "{" BUDGET
        "'context_management':{'edits':[{'type':'clear_thinking_20251015'}]}," MESSAGES(AWAY),
        BECOMES, "{" MESSAGES(AWAY));
    assert_trip(home,
                "{" BUDGET MESSAGES(
                    AWAY ",{'role':'assistant','content':'A'},{'role':'user','content':'B'}"),
                STAYS, "");
    assert_trip(home, "{" BUDGET MESSAGES(STEP(SIGNED("Eq"), "toolu_1") "," STEP("", "toolu_2")),
                STAYS, "");
    assert_trip(TRIP(MESSAGES, .model = "kimi-k2", .fallback = "x"), "{" BUDGET MESSAGES(AWAY),
                STAYS, "");
}

TEST(another_region_gets_the_signature_until_it_refuses)
{
    struct trip *region = TRIP(MESSAGES, .model = "us.anthropic.claude-sonnet-4-5-v1:0",
                               .moved_from = "claude-sonnet-4-5");
    const char *body = "{'max_tokens':4000," BUDGET MESSAGES(STEP(SIGNED("Eq"), "toolu_1"));
    assert_trip(region, body, STAYS, "");
    region->strip_reasoning = true;
    assert_trip(region, body, BECOMES, "{'max_tokens':4000," MESSAGES(STEP("", "toolu_1")));

    region = TRIP(RESPONSES, .model = "gpt-5", .moved_from = "gpt-5");
    body = INPUT(ENCRYPTED("gAAA") ITEM_CALL("'id':'fc_1',"));
    assert_trip(region, body, STAYS, "");
    assert_trip(region, INPUT("{'type':'reasoning','id':'rs_1'}," ITEM_CALL("'id':'fc_1',")),
                BECOMES, INPUT(ITEM_CALL("")));
    region->strip_reasoning = true;
    assert_trip(region, body, BECOMES, INPUT(ITEM_CALL("")));
}

TEST(providers_of_one_api_each_get_their_own_signatures)
{
    struct reasoning_store *store = reasoning_store_new(1);
    const struct trip *away =
        TRIP(MESSAGES, .model = "kimi-k2", .moved_from = "claude-opus-5", .store = store);
    const struct trip *home =
        TRIP(MESSAGES, .model = "claude-opus-5", .fallback = "kimi-k2", .store = store);
    assert_null(translate_watch_for(trip_order(home, BYTES("{}"))).store);
    struct watch watch = translate_watch_for(trip_order(away, BYTES("{}")));
    translate_watch(&watch,
                    trip_json("data: {'delta':{'type':'signature_delta','signature': 'K/1'}}\n\n"));
#define TWO(first, second) "{" MESSAGES(STEP(first, "toolu_1") "," STEP(second, "toolu_2"))
    const char *body = TWO(SIGNED("Eq"), SIGNED("K\\/1"));
    assert_trip(away, body, BECOMES, TWO("", SIGNED("K\\/1")));
    assert_trip(home, body, BECOMES, TWO(SIGNED("Eq"), ""));
    reasoning_store_free(store);
}

TEST(a_message_of_foreign_thinking_alone_goes_whole)
{
    assert_trip(TRIP(MESSAGES, .moved_from = "claude-opus-5"),
                "{" MESSAGES("{'role':'assistant','content':[{'type':'redacted_thinking','data':'D'"
                             "}]},{'role':'user','content':'B'}"),
                BECOMES, "{" MESSAGES("{'role':'user','content':'B'}"));
}

TEST(items_that_we_made_go_home_in_full_without_their_ids)
{
    struct trip *home = TRIP(RESPONSES, .store = reasoning_store_new(1));
    const char *body = INPUT("{'type':'item_reference','id':'rs" OURS "'},{'id':'msg" OURS
                             "'}," ITEM_CALL("'id':'fc" OURS "',"));
    assert_trip(home, body, SKIPS, "input[2].id: this item_reference is no longer remembered");
    store_put(home->store, BYTES("msg" OURS),
              trip_json("{'id':'msg" OURS "','role':'assistant','content':'A'}"));
    assert_trip(home, body, BECOMES, INPUT("{'role':'assistant','content':'A'}," ITEM_CALL("")));
    assert_trip(home, INPUT("{'type':'item_reference','id':'msg_1'}"), STAYS, "");
    home->to = DIALECT_CHAT;
    assert_trip(home, body, HOLDS, "{'role':'assistant','content':'A','tool_calls':[");
    reasoning_store_free(home->store);
}

TEST(the_store_forgets_what_was_used_longest_ago)
{
    struct reasoning_store *store = reasoning_store_new(1);
    struct bytes value = {alloc_zeroed(1, STORE_MAX_VALUE), STORE_MAX_VALUE};
    struct buffer out = {0};
    for (int key = 0; key <= STORE_MAX_BYTES / STORE_MAX_VALUE; key++) {
        store_put(store, (struct bytes){&(char){(char)key}, 1}, value);
        out.len = 0;
        assert_true(store_get(store, BYTES("\0"), &out));
    }
    assert_false(store_get(store, BYTES("\1"), &out));
    assert_true(store_get(store, BYTES("\20"), &out));
    free((char *)value.data);
    buffer_free(&out);
    reasoning_store_free(store);
}

TEST(items_are_kept_only_where_a_fallback_may_need_them)
{
    const struct trip *alone = TRIP(RESPONSES, .store = reasoning_store_new(1));
    const struct trip *backed = TRIP(RESPONSES, .fallback = "x", .store = alone->store);
    assert_null(translate_watch_for(trip_order(alone, trip_json("{}"))).store);
    assert_null(translate_watch_for(trip_order(backed, trip_json("{'store' : false}"))).store);
    assert_non_null(translate_watch_for(trip_order(backed, trip_json("{'store':true}"))).store);
    reasoning_store_free(alone->store);
}

TEST(spare_copies_are_bounded_and_push_out_nothing_else)
{
    struct reasoning_store *store = reasoning_store_new(1);
    struct bytes value = {alloc_zeroed(1, STORE_MAX_VALUE), STORE_MAX_VALUE};
    struct buffer out = {0};
    store_put(store, BYTES("kept"), value);
    for (int key = 0; key <= STORE_MAX_BYTES / STORE_MAX_VALUE; key++)
        store_put_spare(store, (struct bytes){&(char){(char)key}, 1}, value);
    assert_true(store_get(store, BYTES("kept"), &out));
    assert_false(store_get_spare(store, BYTES("\20"), &out));
    assert_true(store_get_spare(store, BYTES("\40"), &out));
    free((char *)value.data);
    buffer_free(&out);
    reasoning_store_free(store);
}

RUN_TESTS(cmocka_unit_test(items_are_kept_only_where_a_fallback_may_need_them),
          cmocka_unit_test(spare_copies_are_bounded_and_push_out_nothing_else),
          cmocka_unit_test(anthropic_gets_its_thinking_back_from_a_responses_client),
          cmocka_unit_test(openai_gets_its_reasoning_back_from_an_anthropic_client),
          cmocka_unit_test(a_chat_client_s_reasoning_waits_in_the_store),
          cmocka_unit_test(gemini_gets_its_signature_or_a_stand_in),
          cmocka_unit_test(gemini_gets_the_signature_that_a_chat_client_never_saw),
          cmocka_unit_test(chat_signatures_reach_no_other_provider),
          cmocka_unit_test(deepseek_gets_reasoning_content_on_every_call),
          cmocka_unit_test(budget_thinking_pauses_for_a_loop_that_another_provider_went_on_with),
          cmocka_unit_test(another_region_gets_the_signature_until_it_refuses),
          cmocka_unit_test(providers_of_one_api_each_get_their_own_signatures),
          cmocka_unit_test(a_message_of_foreign_thinking_alone_goes_whole),
          cmocka_unit_test(items_that_we_made_go_home_in_full_without_their_ids),
          cmocka_unit_test(the_store_forgets_what_was_used_longest_ago))
