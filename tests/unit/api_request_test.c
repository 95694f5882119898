/* What is read from a request to a model API. */
#include "api/made_up.h"
#include "api/request.h"
#include "base/scan.h"
#include "support/api_text.h"

#define CHAT "/v1/chat/completions"
#define RESPONSES "/v1/responses"
#define MESSAGES "/v1/messages"
#define GEMINI "/v1beta/models/g:generateContent"
#define FORM "content-type:multipart/form-data; boundary=\"b\""
#define PART(name, value) \
    "--b\r\nContent-Disposition: form-data; name='" name "'\r\n\r\n" value "\r\n"

static const char *problem;

/* header is "name:value", or NULL. The result lasts until the next call. */
static const struct request_facts *read_bytes(const char *method, struct bytes target,
                                              const char *header, struct bytes body)
{
    static struct request_facts facts;
    struct headers headers = {0};
    struct bytes value = bytes_of(header);
    struct bytes name = bytes_split(&value, ':');
    if (header)
        headers_add(&headers, name, value);
    struct bytes path = exact_copy(bytes_split(&target, '?'));
    request_facts_free(&facts);
    problem = request_read(bytes_of(method), path, target, &headers, body, &facts);
    headers_free(&headers);
    return &facts;
}

static const struct request_facts *ask(const char *method, const char *target, const char *header,
                                       const char *body)
{
    return read_bytes(method, bytes_of(target), header, quoted(body));
}

static const struct request_facts *post(const char *target, const char *body)
{
    return ask("POST", target, NULL, body);
}

static void expect_refusal(const char *words)
{
    assert_non_null(problem);
    assert_non_null(strstr(problem, words));
}

TEST(endpoints_are_known_by_how_their_paths_end)
{
    static const struct {
        const char *method;
        const char *path;
        enum endpoint endpoint;
        enum dialect dialect;
        enum api_family family;
        enum repeat repeat;
    } cases[] = {
#define TALKS(dialect, family) \
    ENDPOINT_CONVERSATION, DIALECT_##dialect, FAMILY_##family, REPEAT_SAFE
#define IS(endpoint, family, repeat) \
    ENDPOINT_##endpoint, DIALECT_NONE, FAMILY_##family, REPEAT_##repeat
        {"POST", CHAT "/", TALKS(CHAT, OPENAI)},
        {"POST", "/files/openai/deployments/x/chat/completions", TALKS(CHAT, OPENAI)},
        {"POST", "/v1beta/openai/chat/completions", TALKS(CHAT, OPENAI)},
        {"POST", "/completions", TALKS(COMPLETIONS, OPENAI)},
        {"POST", RESPONSES, TALKS(RESPONSES, OPENAI)},
        {"POST", "/threads" MESSAGES, TALKS(MESSAGES, ANTHROPIC)},
        {"POST", GEMINI, TALKS(GEMINI, GEMINI)},
        {"POST", "/v1/embeddings", IS(EMBEDDINGS, OPENAI, SAFE)},
        {"POST", "/v1beta/models/e:batchEmbedContents", IS(EMBEDDINGS, GEMINI, SAFE)},
        {"POST", "/v1/audio/speech", IS(INFERENCE, OPENAI, SAFE)},
        {"POST", RESPONSES "/compact", IS(INFERENCE, OPENAI, SAFE)},
        {"POST", RESPONSES "/input_tokens", IS(COUNT_TOKENS, OPENAI, SAFE)},
        {"POST", MESSAGES "/count_tokens", IS(COUNT_TOKENS, ANTHROPIC, SAFE)},
        {"GET", "/agents/v1/models", IS(MODEL_LIST, HTTP, SAFE)},
        {"GET", "/v1beta/models", IS(MODEL_LIST, GEMINI, SAFE)},
        {"GET", "/v1beta/openai/models", IS(MODEL_LIST, OPENAI, SAFE)},
        {"GET", "/v1/models/gpt-5", IS(MODEL_INFO, HTTP, SAFE)},
        {"GET", CHAT, IS(STATE, HTTP, SAFE)},
        {"POST", "/v1/threads/t1/messages", IS(STATE, HTTP, NEVER)},
        {"POST", MESSAGES "/batches", IS(STATE, HTTP, NEVER)},
        {"POST", "/v1beta/models/veo:predictLongRunning", IS(STATE, GEMINI, NEVER)},
        {"DELETE", "/v1/files/f", IS(STATE, HTTP, SAME_UPSTREAM)},
        {"POST", "/v1/mymessages", IS(OTHER, HTTP, NEVER)},
        {"POST", "/v1beta/models/g:newVerb", IS(OTHER, HTTP, NEVER)},
        {"PATCH", CHAT "x", IS(OTHER, HTTP, NEVER)},
        {"OPTIONS", "", IS(OTHER, HTTP, SAFE)},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct request_facts *facts = ask(cases[i].method, cases[i].path, NULL, "{}");
        if (problem || facts->endpoint != cases[i].endpoint || facts->dialect != cases[i].dialect ||
            facts->family != cases[i].family || facts->repeat != cases[i].repeat)
            fail_msg("%s %s", cases[i].method, cases[i].path);
    }
    assert_int_equal(dialect_of_path(BYTES(MESSAGES "/")), DIALECT_MESSAGES);
    assert_int_equal(dialect_of_path(BYTES("/v1/embeddings")), DIALECT_NONE);
}

TEST(headers_name_the_family_only_where_the_path_does_not)
{
    assert_int_equal(ask("GET", "/v1/models", "Anthropic-Version:1", "")->family, FAMILY_ANTHROPIC);
    assert_int_equal(ask("GET", "/v1/files", "x-goog-api-key:k", "")->family, FAMILY_GEMINI);
    assert_int_equal(ask("POST", CHAT, "anthropic-version:1", "{}")->family, FAMILY_OPENAI);
}

TEST(the_model_is_decoded_from_wherever_it_stands)
{
    assert_bytes(
        buffer_bytes(
            &post(CHAT, "\xEF\xBB\xBF {'a':{'model':'x'},'mod\\u0065l':'a\\/b'}\r\n")->model),
        "a/b");
    assert_bytes(buffer_bytes(&post(CHAT, "{'model':7}")->model), "");
    assert_bytes(buffer_bytes(&post("/v1/models/a%2Fb%3AcountTokens", "{'model':'x'}")->model),
                 "a/b");
    assert_bytes(buffer_bytes(&ask("GET", "/v1/models/org/llama:8b", NULL, "")->model),
                 "org/llama:8b");
    const char *upload =
        "--b\r\ncontent-disposition: form-data; filename='a; name=model'; name=file\r\n"
        "\r\n--bogus\r\n" PART("model", "whisper-1") "--b--";
    const struct request_facts *facts = ask("POST", "/v1/audio/transcriptions", FORM, upload);
    assert_bytes(buffer_bytes(&facts->model), "whisper-1");
    assert_false(problem || facts->json);
}

TEST(a_new_model_stays_one_segment_of_the_path)
{
    static const char *const cases[][3] = {
        {GEMINI, "a/../b?c", "/v1beta/models/a%2F..%2Fb%3Fc:generateContent"},
        {"/models/v1/models/g%3AcountTokens/", "models/h", "/models/v1/models/h%3AcountTokens/"},
        {"/v1/models/llama:8b", "h", "/v1/models/h"},
        {CHAT, "h", CHAT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer path = {0};
        request_path_with_model(quoted(cases[i][0]), bytes_of(cases[i][1]), &path);
        assert_bytes(buffer_bytes(&path), cases[i][2]);
        buffer_free(&path);
    }
}

TEST(streams_and_choices_are_as_asked)
{
    assert_int_equal(post(CHAT, "{'stream' : true}")->framing, FRAMING_SSE);
    assert_int_equal(post(CHAT, "{'stream':1}")->framing, FRAMING_SSE);
    assert_int_equal(post(CHAT, "{'stream':'true'}")->framing, FRAMING_SSE);
    assert_int_equal(post(CHAT, "{'stream':'false'}")->framing, FRAMING_WHOLE);
    assert_int_equal(post(CHAT, "{'stream':false,'a':{'stream':true}}")->framing, FRAMING_WHOLE);
    assert_int_equal(post("/v1/images/generations", "{'stream':true}")->framing, FRAMING_WHOLE);
    assert_int_equal(post(GEMINI "?alt=sse", "{'stream':true}")->framing, FRAMING_WHOLE);
    assert_int_equal(post("/models/g:streamGenerateContent?a&alt=sse", "{}")->framing, FRAMING_SSE);
    assert_int_equal(post("/models/g:streamGenerateContent?salt=sse", "{}")->framing,
                     FRAMING_ARRAY);

    assert_int_equal(post(CHAT, "{'n':3}")->choices, 3);
    assert_int_equal(post(CHAT, "{'n':-3}")->choices, 1);
    assert_int_equal(post(GEMINI, "{'generationConfig':{'candidateCount':2}}")->choices, 2);
    assert_int_equal(post("/v1/completions", "{'prompt':['a','b'],'n':3}")->choices, 6);
    assert_int_equal(post("/v1/completions", "{'prompt':[1,2,3]}")->choices, 1);
    assert_true(post("/completions", "{'prompt':['a','b'],'n':9223372036854775807}")->choices > 1);
}

TEST(inference_that_acts_is_never_repeated)
{
    static const char *const acting[][2] = {
        {RESPONSES, "{'background':true}"},
        {RESPONSES, "{'background':true,'background':false}"},
        {RESPONSES, "{'conversation':{'id':'c'}}"},
        {RESPONSES, "{'tools':[{'type':'function'},{'server_url':'u','type':'m\\u0063p'}]}"},
        {CHAT, "{'tools':[{'type':'mcp'}]}"},
        {RESPONSES, "{'tools':[{'type':'function','type':'mcp'}]}"},
        {MESSAGES, "{'mcp_servers':[{}]}"},
        {GEMINI, "{'tools':[{'mcpServers':[{}]}]}"},
    };
    static const char *const harmless[][2] = {
        {RESPONSES, "{'background':false,'conversation':null,'previous_response_id':'r'}"},
        {RESPONSES, "{'tools':[{'type':'function','name':'mcp','parameters':{'type':'mcp'}}]}"},
        {MESSAGES, "{'mcp_servers':[ ],'thread':{'type':'create'}}"},
        {"/v1/images/generations", "{'background':'transparent'}"},
    };
    for (size_t i = 0; i < COUNT_OF(acting); i++)
        assert_int_equal(post(acting[i][0], acting[i][1])->repeat, REPEAT_NEVER);
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        assert_int_equal(post(harmless[i][0], harmless[i][1])->repeat, REPEAT_SAFE);
}

TEST(a_compressed_body_is_opaque)
{
    assert_false(ask("POST", CHAT, "content-encoding:gzip", "\x1f\x8b")->json || problem);
    assert_int_equal(ask("POST", RESPONSES, "content-encoding:zstd", "x")->repeat, REPEAT_NEVER);
    assert_true(ask("POST", CHAT, "content-encoding:Identity", "{}")->json);
}

TEST(held_state_shows_in_the_path_or_a_top_level_field)
{
    static const char *const cases[][4] = {
        {"POST", RESPONSES, "{'previous_response_id':'resp_1'}", "resp_1"},
        {"POST", RESPONSES, "{'prompt':{'id':'pmpt_1'}}", "pmpt_1"},
        {"POST", RESPONSES, "{'previous_response_id':null,'prompt':'words'}", NULL},
        {"POST", MESSAGES, "{'container':{'id':'c1'}}", "c1"},
        {"POST", MESSAGES, "{'thread':{'type':'create'}}", NULL},
        {"POST", GEMINI, "{'cachedContent':'cachedContents\\/1'}", "cachedContents/1"},
        {"POST", "/v1/batches", "{'input_file_id':'file-1'}", "file-1"},
        {"POST", "/v1/files", "", NULL},
        {"GET", "/v1/files", "", ""},
        {"GET", "/agents/files/file%2D1/content", "", "file-1"},
        {"POST", "/v1/vector_stores/vs_1/files/file-1", "", "vs_1"},
        {"GET", MESSAGES "/batches/b1/results", "", "b1"},
        {"POST", "/v1beta/batches/b1:cancel", "", "batches/b1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct request_facts *facts = ask(cases[i][0], cases[i][1], NULL, cases[i][2]);
        assert_int_equal(facts->names_state, cases[i][3] != NULL);
        assert_string_equal(facts->state_id, cases[i][3] ? cases[i][3] : "");
        assert_false(facts->continues_thread);
    }
    const struct request_facts *facts = post(MESSAGES, "{'thread':{'previous_message_id':'m1'}}");
    assert_true(facts->names_state && facts->continues_thread);
    assert_string_equal(facts->state_id, "m1");
}

TEST(parts_refer_to_state_and_mentions_do_not)
{
#define IN_MESSAGE(part) "{'messages':[{'role':'user','content':[{" part "}]}]}"
#define IN_GEMINI(part) "{'contents':[{'parts':[{" part "}]}]}"
    static const char *const cases[][2] = {
        {IN_MESSAGE("'type':'file','file':{'file_id':'f'}"), "f"},
        {IN_MESSAGE("'type':'tool_result','content':[{'source':{'file_id':'f'}}]"), "f"},
        {"{'input':[{'type':'function_call_output','output':[{'file_id':'f'}]}]}", "f"},
        {"{'tools':[{'vector_store_ids':['vs']}]}", "vs"},
        {"{'tools':[{'container':'c'}]}", "c"},
        {"{'tools':[{'container':{'type':'auto','file_ids':['f']}}]}", "f"},
        {"{'container':{'skills':[{'type':'anthropic','skill_id':'x'},{'skill_id':'s'}]}}", "s"},
        {"{'input':[{'id':'rs_1','type':'item_reference'},{'id':'msg_1'},{'id':'ws_1'}]}", "ws_1"},
        {IN_GEMINI("'fileData':{'fileUri':'https://generativelanguage.test/v1/files/f'}"),
         "files/f"},
        {IN_GEMINI("'fileData':{'fileUri':'https://videos.test/files/f'}"), NULL},
        {IN_GEMINI("'functionCall':{'args':{'file_id':'f'}}"), NULL},
        {IN_MESSAGE("'type':'tool_use','id':'t','input':{'file_id':'f'}"), NULL},
        {IN_MESSAGE("'text':'{\\'file_id\\':\\'f\\'}','file_id':null"), NULL},
        {"{'metadata':{'file_id':'f'},'tools':[{'parameters':{'file_id':'f'}}]}", NULL},
        {"{'tools':[{'container':{'type':'auto','file_ids':[]}}]}", NULL},
        {"{'input':[{'id':'m','role':'user'},{'id':'fc','type':'function_call'}]}", NULL},
        {"{'input':[{'type':'item_reference','id':'msg" MADE_UP_MARK
         "0123456789abcdef0123456789abcdef'}]}",
         NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char id[STATE_ID_SIZE];
        bool found = request_find_state(quoted(cases[i][0]), id);
        if (found != (cases[i][1] != NULL) || strcmp(id, found ? cases[i][1] : "") != 0)
            fail_msg("\"%s\" from %s", id, cases[i][0]);
    }
}

static struct bytes around(const char *head, const char *repeated, size_t count, const char *tail)
{
    struct buffer text = {0};
    append_repeated(&text, head, 1);
    append_repeated(&text, repeated, count);
    append_repeated(&text, tail, 1);
    struct bytes copy = exact_copy(buffer_bytes(&text));
    buffer_free(&text);
    return copy;
}

TEST(ambiguous_and_malformed_requests_are_refused)
{
    static const char *const cases[][2] = {
        {"{'model':'a','mod\\u0065l':'a'}", "model twice"},
        {"{'model':'cheap','Model':'dear'}", "model twice"},
        {"{'stream':true,'stream':false}", "stream twice"},
        {"{'STREAM':true,'stream':false}", "stream twice"},
        {"", "well-formed"},
        {"[]", "well-formed"},
        {"{'model':'a',}", "well-formed"},
        {"{} {}", "well-formed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        post(CHAT, cases[i][0]);
        expect_refusal(cases[i][1]);
    }
    ask("POST", "/v1/images/edits", FORM, PART("model", "a") PART("model", "b") "--b--");
    expect_refusal("model twice");
    read_bytes("POST", BYTES(CHAT), NULL, around("{'a':", "[", SCAN_MAX_DEPTH, ""));
    expect_refusal("512 levels");
    read_bytes("POST", BYTES(CHAT), NULL, around("{'model':'", "m", REQUEST_MODEL_MAX + 1, "'}"));
    expect_refusal("2048 bytes");
    read_bytes("POST", around("/models/", "m", REQUEST_MODEL_MAX + 1, ":predict"), NULL, NO_BYTES);
    expect_refusal("2048 bytes");

    read_bytes("POST", BYTES(CHAT), NULL, around("{'model':'", "\\u006d", REQUEST_MODEL_MAX, "'}"));
    assert_null(problem);
    assert_false(post("/v1/unknown", "not JSON")->json || problem);
    assert_true(post(CHAT, "{'a':'\\ud83d \xFF','b':1e400}")->json);
}

TEST(attachments_count_a_fixed_amount_and_text_its_size)
{
    static const char *const attachments[] = {"{'a':'\\\\','url':'data:image/png;base64,",
                                              "{'a':'\\'','data' : '", "--b\r\n"};
    for (size_t i = 0; i < COUNT_OF(attachments); i++)
        assert_in_range(request_estimate_tokens(around(attachments[i], "QUJD", 100000, "'}")), 1500,
                        1520);
    assert_in_range(request_estimate_tokens(around("{'text':'", "QUJD", 100000, "'}")), 100000,
                    100010);
    assert_in_range(request_estimate_tokens(around("{'data':'", "and ", 100000, "'}")), 100000,
                    100010);
    assert_int_equal(request_estimate_tokens(NO_BYTES), 0);
}

TEST(each_family_gets_its_own_list_of_models)
{
    static const char *const expected[] = {
        [FAMILY_OPENAI] = "{'object':'list','data':[{'id':'a\\'','object':'model','created':0,"
                          "'owned_by':'breakwater'},{'id':'b',",
        [FAMILY_ANTHROPIC] = "}],'has_more':false,'first_id':'a\\'','last_id':'b'}",
        [FAMILY_GEMINI] = "{'models':[{'name':'models/a\\'','displayName':'a\\'',",
    };
    struct string_list models = {(const char *[]){"a\"", "b"}, 2};
    for (size_t family = 0; family < COUNT_OF(expected); family++) {
        struct buffer list = {0};
        model_list_write((enum api_family)family, &models, &list);
        assert_true(is_strict_json(buffer_bytes(&list)));
        assert_non_null(bytes_find(buffer_bytes(&list), quoted(expected[family])));
        buffer_free(&list);
    }
}

static void read_every_way(struct bytes target, const char *header, struct bytes body)
{
    char id[STATE_ID_SIZE];
    const struct request_facts *facts = read_bytes("POST", target, header, body);
    assert_true(facts->choices >= 1 && facts->model.len <= REQUEST_MODEL_MAX);
    if (!header && body.len > 0 && body.data[0] == '{' && is_strict_json(body))
        assert_true(facts->json);
    if (facts->dialect != DIALECT_NONE && !facts->json)
        assert_non_null(problem);
    assert_true(request_find_state(body, id) || id[0] == '\0');
    assert_in_range(request_estimate_tokens(body), 0, body.len);
}

TEST(damaged_requests_are_read_within_bounds)
{
    static const char *const seeds[][3] = {
        {RESPONSES, NULL,
         "{'model':'m\\u00e9','stream':true,'tools':[{'type':'mcp'}],'conversation':{'id':'c'},"
         "'input':[{'id':'x'},{'content':[{'file_id':'f'}]}]}"},
        {"/v1beta/models/g%3AstreamGenerateContent?alt=sse", NULL,
         IN_GEMINI("'fileData':{'fileUri':'files/f'}")},
        {"/v1/threads/t/messages", NULL, "{'assistant_id':'a'}"},
        {"/v1/images/edits", FORM, PART("model", "a") PART("image", "\r\n--") "--b--\r\n"},
    };
    struct random random = {1};
    for (size_t round = 0; round < 20000; round++) {
        const char *const *seed = seeds[round % COUNT_OF(seeds)];
        struct bytes target = round % 3 ? bytes_of(seed[0]) : mutated(bytes_of(seed[0]), &random);
        read_every_way(target, seed[1], mutated(quoted(seed[2]), &random));
    }
}

TEST(awkward_shapes_take_linear_time)
{
    enum { MANY = 1 << 18 };
    forbid_quadratic_time();
    read_every_way(BYTES(CHAT), NULL, around("{", "'tools':[{}],", MANY, "'n':1}"));
    read_every_way(BYTES(CHAT), NULL, around("{'a':'", "\\\\\\\\\\\\\\'", MANY, "'}"));
    read_every_way(BYTES("/images/edits"), FORM, around("--b\n", "\n--b  x\n--b\n", MANY, ""));
    read_every_way(BYTES("/images/edits"), FORM,
                   around("--b\ncontent-disposition:", "; a=''", MANY, "\n--b--"));
    read_every_way(around("", "/files/v", MANY, "/x"), NULL, NO_BYTES);
}

RUN_TESTS(cmocka_unit_test(endpoints_are_known_by_how_their_paths_end),
          cmocka_unit_test(headers_name_the_family_only_where_the_path_does_not),
          cmocka_unit_test(the_model_is_decoded_from_wherever_it_stands),
          cmocka_unit_test(a_new_model_stays_one_segment_of_the_path),
          cmocka_unit_test(streams_and_choices_are_as_asked),
          cmocka_unit_test(inference_that_acts_is_never_repeated),
          cmocka_unit_test(a_compressed_body_is_opaque),
          cmocka_unit_test(held_state_shows_in_the_path_or_a_top_level_field),
          cmocka_unit_test(parts_refer_to_state_and_mentions_do_not),
          cmocka_unit_test(ambiguous_and_malformed_requests_are_refused),
          cmocka_unit_test(attachments_count_a_fixed_amount_and_text_its_size),
          cmocka_unit_test(each_family_gets_its_own_list_of_models),
          cmocka_unit_test(damaged_requests_are_read_within_bounds),
          cmocka_unit_test(awkward_shapes_take_linear_time))
