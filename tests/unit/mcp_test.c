#include "api/mcp.h"
#include "api/mcp_stream.h"
#include "base/scan.h"
#include "support/api_text.h"

#define CALL(params) "{'jsonrpc':'2.0','id':7,'method':'tools/call','params':{" params "}}"
#define STATELESS "'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28'}"
#define REPLY "{'jsonrpc':'2.0','id':7,'result':{'content':[{'type':'text','text':'[1]'}]}}"
#define NOTE "{'method':'notifications/progress'}"

static const struct headers no_headers;

static struct mcp_request request_of(const char *body)
{
    struct mcp_request request;
    assert_null(mcp_request_read(BYTES("POST"), &no_headers, quoted(body), &request));
    return request;
}

static void expect_written(struct buffer *out, const char *expected)
{
    expect_text(buffer_bytes(out), expected);
    buffer_free(out);
}

TEST(the_method_decides_what_may_be_repeated)
{
    static const struct {
        const char *body;
        enum mcp_kind kind;
        enum repeat repeat;
    } cases[] = {
        {"{'id':1,'method':'initialize'}", MCP_REQUEST, REPEAT_SAFE},
        {"\xEF\xBB\xBF {'id':'a','method':'tools\\/list'}\r\n", MCP_TOOL_LIST, REPEAT_SAFE},
        {"{'id':1,'method':'vendor/launch'}", MCP_REQUEST, REPEAT_NEVER},
        {CALL("'name':'pay'"), MCP_TOOL_CALL, REPEAT_NEVER},
        {CALL("'name':5"), MCP_REQUEST, REPEAT_NEVER},
        {"{'method':'tools/call','params':{'name':'pay'}}", MCP_NOTICE, REPEAT_NEVER},
        {"{'id':null,'method':'tools/call','params':{'name':'pay'}}", MCP_OPAQUE, REPEAT_NEVER},
        {NOTE, MCP_NOTICE, REPEAT_SAFE},
        {REPLY, MCP_NOTICE, REPEAT_SAFE},
        {"{'id':1,'method':'subscriptions/listen'}", MCP_OPAQUE, REPEAT_SAFE},
        {"[{'id':1,'method':'ping'}]", MCP_OPAQUE, REPEAT_NEVER},
        {"{'id':1,'method':'ping'} {}", MCP_OPAQUE, REPEAT_NEVER},
        {"", MCP_OPAQUE, REPEAT_NEVER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct mcp_request request = request_of(cases[i].body);
        if (request.kind != cases[i].kind || request.repeat != cases[i].repeat)
            fail_msg("%s: kind %d, repeat %d", cases[i].body, request.kind, request.repeat);
        mcp_request_free(&request);
    }
    struct mcp_request request;
    assert_null(mcp_request_read(BYTES("DELETE"), &no_headers, NO_BYTES, &request));
    assert_int_equal(request.repeat, REPEAT_SAFE);
}

static void expect_refusal(const char *before, size_t letters, const char *after, bool refused)
{
    struct buffer body = {0};
    struct mcp_request request;
    buffer_append_text(&body, before);
    append_repeated(&body, "x", letters);
    buffer_append_text(&body, after);
    const char *why =
        mcp_request_read(BYTES("POST"), &no_headers, quoted(buffer_text(&body)), &request);
    assert_int_equal(why != NULL, refused);
    mcp_request_free(&request);
    buffer_free(&body);
}

TEST(doubled_keys_and_overlong_names_are_refused)
{
    expect_refusal(CALL("'name':'look','n\\u0061me':'pay'"), 0, "", true);
    expect_refusal(CALL("'name':'look','Name':'pay'"), 0, "", true);
    expect_refusal(CALL("'Name':'pay'"), 0, "", true);
    expect_refusal(CALL("'name':'pay','Arguments':{}"), 0, "", true);
    expect_refusal(CALL("'name':'pay','arguments':{},'arguments':{}"), 0, "", true);
    expect_refusal("{'id':1,'method':'ping','method':'tools/call'}", 0, "", true);
    for (size_t over = 0; over < 2; over++) {
        expect_refusal("{'method':'ping','id':'", MCP_ID_MAX - 2 + over, "'}", over);
        expect_refusal("{'id':1,'method':'tools/call','params':{'name':'", MCP_NAME_MAX + over,
                       "'}}", over);
    }
}

static struct digest digest_of(struct bytes body)
{
    struct digester *digester = digester_new();
    mcp_digest(body, NULL, digester);
    return digester_finish(digester);
}

static bool same_call(const char *a, const char *b)
{
    struct digest first = digest_of(quoted(a));
    struct digest second = digest_of(quoted(b));
    return bytes_equal(digest_bytes(&first), digest_bytes(&second));
}

TEST(a_fingerprint_is_the_tool_and_its_arguments)
{
    const char *call = CALL("'name':'pay','arguments':{'a':1,'_meta':2}");
    assert_true(same_call(call, "{'id':'z','params':{" STATELESS ",'requestState':'s',"
                                "'arguments':{'_meta':2,'a':1.0},'name':'p\\u0061y'}}"));
    assert_true(same_call(CALL("'name':'pay'"), CALL("'name':'pay','arguments':{}")));
    assert_false(same_call(call, CALL("'name':'pay','arguments':{'a':1,'_meta':3}")));
    assert_false(same_call(call, CALL("'name':'buy','arguments':{'a':1,'_meta':2}")));
    assert_false(same_call(CALL("'name':'pay'"), CALL("'name':'pay','task':{}")));
}

TEST(requests_are_renamed_and_made)
{
    struct buffer out = {0};
    mcp_write_renamed(quoted(CALL("'arguments':{'name':1.0}, 'name':'a'")), BYTES("b\n"), &out);
    expect_written(&out, CALL("'arguments':{'name':1.0}, 'name':'b\\n'"));
    mcp_write_call(quoted(CALL("'name':'a','_meta':{'progressToken':1}")), BYTES("8"), BYTES("b"),
                   BYTES("{}"), &out);
    expect_written(&out, "{'jsonrpc':'2.0','method':'tools/call','id':8,"
                         "'params':{'name':'b','arguments':{}}}");
    static const char *const names[][2] = {{"a b", "a b"},
                                           {" a", "=?base64?IGE=?="},
                                           {"a\r\n", "=?base64?YQ0K?="},
                                           {"\xC3\xA9", "=?base64?w6k=?="},
                                           {"=?base64?\?=", "=?base64?PT9iYXNlNjQ/Pz0=?="}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        mcp_write_name_header(bytes_of(names[i][0]), &out);
        expect_written(&out, names[i][1]);
    }
}

static bool replies_to(const char *message, const char *id)
{
    struct mcp_reply reply = mcp_reply_read(quoted(message));
    return mcp_replies_to(&reply, quoted(id));
}

TEST(replies_are_told_apart)
{
    static const struct {
        const char *message;
        enum mcp_reply_kind kind;
    } cases[] = {
        {REPLY, MCP_RESULT},
        {"{'id':1,'result':{},'error':null}", MCP_RESULT},
        {"{'id':1,'result':{'isError':true}}", MCP_TOOL_ERROR},
        {"{'id':1,'result':{'resultType':'input_required'}}", MCP_INPUT_REQUIRED},
        {"{'id':1,'result':{'task':{'taskId':'t'}}}", MCP_TASK_BEGUN},
        {"{'id':1,'error':{'code':1}}", MCP_PROTOCOL_ERROR},
        {"{'id':1,'method':'ping','result':{}}", MCP_NO_REPLY},
        {"{'id':1,'result':{}", MCP_NO_REPLY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(mcp_reply_read(quoted(cases[i].message)).kind, cases[i].kind);
    assert_true(replies_to(REPLY, "7.0"));
    assert_true(replies_to("{'id':'\\u00e9','result':{}}", "'\xC3\xA9'"));
    assert_false(replies_to(REPLY, "'7'"));
    assert_false(replies_to(REPLY, "8"));
}

TEST(replies_are_written_for_the_caller)
{
    struct mcp_request request =
        request_of("{'id':'x','method':'tools/call','params':{'name':'a'," STATELESS "}}");
    struct buffer out = {0};
    mcp_write_reply(&request, quoted(REPLY), BYTES("Old."), &out);
    expect_written(&out, "{'jsonrpc':'2.0','id':'x','result':{'resultType':'complete','content':["
                         "{'type':'text','text':'[1]'},{'type':'text','text':'Old.'}]}}");
    mcp_write_reply(&request, quoted("{'error':{'code':1},'id':7}"), BYTES("Old."), &out);
    expect_written(&out, "{'jsonrpc':'2.0','id':'x','error':{'code':1}}");
    request.states_result_type = false;
    mcp_write_result(&request, BYTES("[1]"), &out);
    expect_written(
        &out, "{'jsonrpc':'2.0','id':'x','result':{'content':[{'type':'text','text':'[1]'}]}}");

    struct own_error error = {.code = ERROR_TOOL_UNAVAILABLE, .message = BYTES("No.")};
    for (enum mcp_kind kind = MCP_REQUEST; kind <= MCP_TOOL_CALL; kind++) {
        request.kind = kind;
        mcp_write_error(&request, &error, &out);
        struct mcp_reply reply = mcp_reply_read(buffer_bytes(&out));
        assert_true(is_strict_json(buffer_bytes(&out)) && mcp_replies_to(&reply, quoted("'x'")));
        assert_int_equal(reply.kind, kind == MCP_TOOL_CALL ? MCP_TOOL_ERROR : MCP_PROTOCOL_ERROR);
        buffer_free(&out);
    }
    mcp_request_free(&request);
}

/* A letter for each event, then for how it stopped, then `i` if it can be resumed and `q` if the
 * client was asked something. */
static void read_stream(struct bytes text, size_t piece_size, struct buffer *story)
{
    struct memory_budget budget = {.limit = 1 << 20};
    struct mcp_stream stream = mcp_stream_for(BYTES("7"), 200, &budget);
    struct stream_event event = {0};
    enum stream_step step = STREAM_NEEDS_MORE;
    struct bytes input = NO_BYTES;
    struct bytes unseen = text;
    for (bool closed = false; !closed && step <= STREAM_NEEDS_MORE && event.kind < EVENT_FINISH;) {
        if (step == STREAM_NEEDS_MORE) {
            input = exact_copy(bytes_take(text, piece_size));
            text = bytes_skip(text, piece_size);
            closed = input.len == 0;
        }
        step =
            closed ? mcp_stream_close(&stream, &event) : mcp_stream_next(&stream, &input, &event);
        if (step != STREAM_EVENT)
            continue;
        buffer_append_char(story, "kspcFEG"[event.kind]);
        assert_true(closed || bytes_equal(event.raw, bytes_take(unseen, event.raw.len)));
        unseen = bytes_skip(unseen, event.raw.len);
    }
    if (stream.reply.raw.len > 0)
        assert_int_not_equal(mcp_reply_read(stream.reply.data).kind, MCP_NO_REPLY);
    buffer_printf(story, "%c%s%s", ". ?TLM"[step], stream.has_event_id ? "i" : "",
                  stream.asked_client ? "q" : "");
    mcp_stream_free(&stream);
    assert_int_equal(budget.used, 0);
}

static const char *const streams[][2] = {
    {":a\n\nid:1\ndata:\n\ndata:" NOTE "\n\nevent: message\ndata: " REPLY "\n\n", "kscF.i"},
    {"data: {'id':7,\r\ndata: 'result':{}}\r\n\r\n", "F."},
    {"data: [" NOTE "," REPLY "," NOTE "]\n\n", "F."},
    {"data: " REPLY, "F."},
    {"data: {'id':7,'method':'ping'}\n\n", "c "},
    {"data: {'id':7,'method':'elicitation/create'}\n\n", "c q"},
    {"id: 1\ndata:\n\n: half a comment", "s i"},
    {"id: 1\ndata:\n\nid\ndata:\n\n", "ss "},
    {"id: 1\n\n", "s "},
    {"event: other\ndata: " REPLY "\n\n", "k "},
    {"data: " NOTE "\n\ndata: {'id':7,", "cT"},
    {"data: {'id':8,'result':{}}\n\n", "E."},
    {"event: error\ndata: no\n\n", "E."},
    {"data: {}\n\n", "G."},
    {REPLY "\n\n", "G."},
    {"data: [" REPLY "," REPLY "," REPLY "]\n\n", "L"},
};

TEST(a_stream_means_the_same_in_any_pieces)
{
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        char *text = bytes_copy(quoted(streams[i][0]));
        for (size_t size = 1; size <= strlen(text); size++) {
            struct buffer story = {0};
            read_stream(bytes_of(text), size, &story);
            expect_written(&story, streams[i][1]);
        }
        free(text);
    }
}

static void expect_json(struct buffer *out)
{
    struct bytes value;
    if (scan_document(buffer_bytes(out), &value) != SCAN_OK)
        fail_msg("%s", buffer_text(out));
    buffer_free(out);
}

TEST(damaged_input_never_gives_damaged_output)
{
    struct random random = {5};
    struct buffer out = {0};
    size_t calls = 0;
    for (size_t i = 0; i < 20000; i++) {
        struct bytes body =
            mutated(quoted(CALL("'name':'a','arguments':{'b':[1]}," STATELESS)), &random);
        struct bytes message = mutated(quoted(REPLY), &random);
        struct mcp_request request;
        if (!mcp_request_read(BYTES("POST"), &no_headers, body, &request) &&
            request.kind == MCP_TOOL_CALL) {
            calls++;
            digest_of(body);
            mcp_write_renamed(body, message, &out);
            expect_json(&out);
            mcp_write_call(body, BYTES("1"), message, request.arguments, &out);
            expect_json(&out);
        }
        struct mcp_reply reply = mcp_reply_read(message);
        if (reply.kind != MCP_NO_REPLY) {
            mcp_write_reply(&request, message, body, &out);
            expect_json(&out);
            mcp_reply_data(&reply, &out);
        }
        mcp_request_free(&request);

        struct buffer text = {0};
        buffer_append(&text, mutated(quoted(streams[i % COUNT_OF(streams)][0]), &random));
        read_stream(buffer_bytes(&text), (size_t)random_between(&random, 4, 300), &out);
        buffer_free(&text);
        buffer_free(&out);
    }
    assert_true(calls > 500);
}

RUN_TESTS(cmocka_unit_test(the_method_decides_what_may_be_repeated),
          cmocka_unit_test(doubled_keys_and_overlong_names_are_refused),
          cmocka_unit_test(a_fingerprint_is_the_tool_and_its_arguments),
          cmocka_unit_test(requests_are_renamed_and_made), cmocka_unit_test(replies_are_told_apart),
          cmocka_unit_test(replies_are_written_for_the_caller),
          cmocka_unit_test(a_stream_means_the_same_in_any_pieces),
          cmocka_unit_test(damaged_input_never_gives_damaged_output))
