/* Contracts: what loads, what matches, what is asked, and which payloads are the same. */
#include "base/emit.h"
#include "base/random.h"
#include "base/url.h"
#include "policy/canonical.h"
#include "policy/contract.h"
#include "support/config_text.h"
#include "support/unit.h"

#define HTTP "upstreams:\n  t:\n    url: http://localhost\n    api: http\n    operations:\n"
#define MCP "upstreams:\n  t:\n    url: http://localhost\n    api: mcp\n    operations:\n"
#define FORM "application/x-www-form-urlencoded"

static struct digest digest_of(const char *type, const char *body)
{
    struct headers headers = {0};
    headers_add(&headers, BYTES("Content-Type"), bytes_of(type));
    struct payload payload = payload_of(&headers, bytes_of(body));
    struct digester *digester = digester_new();
    payload_digest(&payload, digester);
    headers_free(&headers);
    return digester_finish(digester);
}

static bool same(const char *type, const char *one, const char *other)
{
    struct digest a = digest_of(type, one);
    struct digest b = digest_of(type, other);
    return bytes_equal(digest_bytes(&a), digest_bytes(&b));
}

TEST(payloads_are_the_same_by_meaning)
{
    assert_true(same("", "{\"a\":1.0,\"b\":[1e2,-0]}", " {\"\\u0062\": [100, 0], \"a\": 10e-1}"));
    assert_false(same("", "9007199254740992", "9007199254740993"));
    assert_false(same("", "{\"a\":1,\"a\":2}", "{\"a\":2,\"a\":1}"));
    assert_false(same("", "[1,2]", "[12]"));
    assert_false(same("", "[{},[]]", "[[],{}]"));
    assert_true(same(FORM, "a=x+y&b=2", "b=%32&a=x%20y&"));
    assert_false(same(FORM, "a=1&a=2", "a=2&a=1"));
    assert_false(same(FORM, "a[][x]=1&a[][y]=2", "a[][y]=2&a[][x]=1"));
    assert_true(same(FORM, "a[x]=1&a[y]=2", "a[y]=2&a[x]=1"));
    assert_true(same("", "[false,null,1e+2,5e-0]", "[ false , null , 100, 5 ]"));
    assert_false(same("", "[false,null]", "[null,false]"));
    assert_true(same("", "1e0000000000000000002", "100"));
    assert_false(same("", "1e99999999999999999998", "1e99999999999999999999"));
    struct digest a = digest_of("multipart/form-data; boundary=x", "--x\r\nA: b\r\n\r\n1\r\n--x--");
    struct digest b =
        digest_of("multipart/form-data; boundary=\"y\"", "--y\r\nA: b\r\n\r\n1\r\n--y--");
    assert_memory_equal(&a, &b, sizeof a);
}

/* Stored records depend on these. */
TEST(digests_never_change)
{
    assert_memory_equal(digest_of("", "{\"b\":[true,\"x\"],\"a\":-1.50}").bytes,
                        "\xd2\x7e\x12\xe2\xf5\xaa\x91\x40", 8);
    assert_memory_equal(digest_of(FORM, "b=2&a=1").bytes, "\xfd\x57\x26\x5a\xb8\xf6\xb3\x75", 8);
}

TEST(member_order_never_counts_and_every_value_does)
{
    for (int count = 2; count < 80; count++) {
        struct buffer texts[3] = {{0}};
        for (int t = 0; t < 3; t++) {
            for (int i = 0; i < count; i++) {
                int n = t == 1 ? count - 1 - i : i;
                buffer_printf(&texts[t], "%c\"k%d\":{\"v\":%d}", i ? ',' : '{', n,
                              n + (t == 2 && i == count / 2));
            }
            buffer_append_char(&texts[t], '}');
        }
        assert_true(same("", buffer_text(&texts[0]), buffer_text(&texts[1])));
        assert_false(same("", buffer_text(&texts[0]), buffer_text(&texts[2])));
        for (int t = 0; t < 3; t++)
            buffer_free(&texts[t]);
    }
}

TEST(no_spelling_of_a_path_dodges_its_contract)
{
    struct config *config = config_text_load(
        HTTP "    - match: post /shops/*/pay/\n    - match: /**\n    - match: GET /a\n", NULL);
    const struct operation *operations = config->upstreams->operations;
    static const char *const paths[] = {"/shops/1/pay",     "//shops/1//pay/", "/Shops/1/p%61y",
                                        "/shops/a%2Fb/pay", "/shops%2F1/pay",  "/shops/1/pay;v=1",
                                        "/shops/1/2/pay",   "/shops/pay",      ""};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct tool_request request = {.method = BYTES("POST"), .path = bytes_of(paths[i])};
        assert_ptr_equal(operation_find(config->upstreams, &request), &operations[i >= 6]);
    }
    assert_true(operation_hides(&operations[1], &operations[2]));
    assert_false(operation_hides(&operations[0], &operations[1]));
    config_release(config);
}

TEST(mcp_arguments_keep_their_types_and_doubt_is_no_absence)
{
    struct config *config =
        config_text_load(MCP "    - tool: add\n      verify: {tool: find, found: /data/0,\n"
                             "        arguments: {n: \"{body.n}\", q: \"s:{body.a.s}\"}}\n",
                         NULL);
    const struct operation *operation = config->upstreams->operations;
    struct tool_request request = {.payload =
                                       payload_of(NULL, BYTES("{\"n\":7,\"a\":{\"s\":\"\\\"\"}}"))};
    struct buffer out = {0};
    assert_true(verification_write(operation, &request, NO_BYTES, &out));
    assert_string_equal(buffer_text(&out), "{\"n\":7,\"q\":\"s:\\\"\"}");
    request.payload = payload_of(NULL, BYTES("{\"n\":7}"));
    assert_false(verification_write(operation, &request, NO_BYTES, &out));
    struct bytes found;
    assert_int_equal(verification_judge(operation, 200, BYTES("{\"data\":[]}"), &found),
                     VERIFIED_ABSENT);
    assert_int_equal(verification_judge(operation, 200, BYTES("{\"data\":[3]}"), &found),
                     VERIFIED_FOUND);
    assert_int_equal(verification_judge(operation, 200, BYTES("{\"data\":{}}"), &found),
                     VERIFIED_CANNOT_TELL);
    assert_int_equal(verification_judge(operation, 404, NO_BYTES, &found), VERIFIED_CANNOT_TELL);
    buffer_free(&out);
    config_release(config);
}

TEST(policy_merges_in_order_and_the_store_has_a_home)
{
    struct config *config =
        config_text_load(HTTP "    - {match: /a, retry: {attempts: 1}, timeouts: {response: 9s}}\n"
                              "routes: [{path: /, to: t, timeouts: {response: 7s}}]\n",
                         ENVIRONMENT("STATE_DIRECTORY=/a:/b", "HOME=/h"));
    const struct policy *policy = &config->routes->targets->variants->policy;
    assert_int_equal(policy->retry.attempts, 1);
    assert_int_equal(policy->timeouts.response_ms, 7000);
    assert_string_equal(config->store.path, "/a/breakwater.db");
    config_release(config);
}

TEST(what_cannot_work_is_refused_on_its_line)
{
    static const char *const cases[][2] = {
        {HTTP "    - match: PSOT /a", "did you mean POST"},
        {HTTP "    - match: POST /a/{id}", "write *"},
        {HTTP "    - {match: /a, when: {a.b: c}}", "JSON pointer"},
        {HTTP "    - {match: /a, dedupe: true, remember: off}", "remember: off"},
        {HTTP "    - {match: /a, verify: {get: \"/b/{ref}\"}}", "not a hole"},
        {HTTP "    - {match: /a, verify: {get: \"/{key}\"}}\n    drop_headers: Idempotency-Key",
         "{key} never"},
        {HTTP "    - tool: a", "write match"},
        {MCP "    - match: /a", "write tool"},
        {MCP "    - {tool: a, verify: {tool: b}}", "needs \"found\""},
        {HTTP "    - {match: /a, request_schema: none.json}", "cannot be read"},
        {HTTP "    - {match: /a, request_schema: bad.json}", "bad.json:3: is not valid JSON"},
    };
    config_text_write("bad.json", BYTES("{\n\"properties\": {\n\"a\": {}\n\"b\": {}}}"));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        config_text_refused(cases[i][0], NULL, 6, cases[i][1]);
}

TEST(schema_files_load_as_editors_save_them)
{
    config_text_write("a.json", BYTES("\xEF\xBB\xBF{\"type\": \"object\"}\r\n"));
    config_text_write("b.yaml", BYTES("title: ${UNSET}\r\ntype: object\r\n"));
    struct config *config = config_text_load(
        HTTP "    - {match: /a, request_schema: a.json, response_schema: b.yaml}\n"
             "    - {match: /b, request_schema: a.json, response_schema: {type: array}}\n",
        NULL);
    const struct operation *operations = config->upstreams->operations;
    assert_non_null(operations[0].response_schema);
    assert_ptr_equal(operations[0].request_schema, operations[1].request_schema);
    config_release(config);
}

TEST(a_webhook_a_target_or_an_address_that_cannot_work_is_refused)
{
#define BOTH \
    "upstreams: {h: {url: 'http://localhost', api: http}, m: {url: 'http://m.test', api: mcp}}\n"
    static const char *const cases[][2] = {
        {"#\nnotify: {headers: {A: b}}", "add notify.url"},
        {"#\nnotify: {url: 'ftp://a.test'}", "http"},
        {BOTH "routes: [{path: /, to: [m, h]}]", "give each its own route"},
        {BOTH "routes: [{path: /, to: [{upstream: h, tools: {a: b}}]}]", "for MCP servers"},
        {BOTH "routes: [{path: /, to: [{upstream: m, tools: {a*: b}}]}]", "no wildcards"},
        {"listen: 80\n" BOTH, "own address"},
        {"listen: 0.0.0.0:80\n" BOTH, "own address"},
        {"listen: 11434\nupstreams: {ollama}", "own address"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        config_text_refused(cases[i][0], NULL, 2, cases[i][1]);
    struct config *config =
        config_text_load(BOTH "listen: 127.0.0.2:80\nnotify: {url: 'http://a.test/hook/'}\n"
                              "routes: [{path: /, to: [{upstream: m, tools: {a: b}}]}]",
                         NULL);
    assert_string_equal(config->notify.upstream->base_path, "/hook/");
    assert_string_equal(config->routes->targets->tools.items->value, "b");
    config_release(config);
}

/* The seed decides what the value means, and style how it is spelt. The leaf at which *countdown
 * reaches 0 gets another meaning. */
static void write_any(uint64_t seed, int depth, struct random *style, int *countdown,
                      struct buffer *out)
{
    struct random meaning = {seed};
    int64_t kind = random_between(&meaning, 0, depth > 0 ? 4 : 1);
    bool plain = random_next(style) % 2;
    if (kind < 2) {
        int number = (int)random_between(&meaning, 1, 999) + (--*countdown == 0);
        if (kind == 0)
            buffer_printf(out, plain ? "%d" : " %d0.0E-1", number);
        else
            buffer_printf(out, plain ? "\"a%d\"" : "\"\\u0061%d\" ", number);
        return;
    }
    bool list = kind == 2;
    int count = (int)random_between(&meaning, 1, 5);
    uint64_t first_seed = random_next(&meaning);
    for (int i = 0; i < count; i++) {
        int member = list || plain ? i : count - 1 - i;
        buffer_append_text(out, i > 0 ? "," : list ? "[" : "{");
        if (!list)
            buffer_printf(out, "\"k%d\":", member);
        write_any(first_seed + (uint64_t)member, depth - 1, style, countdown, out);
    }
    buffer_append_char(out, list ? ']' : '}');
}

TEST(any_spelling_has_one_digest_and_any_change_another)
{
    struct random style = {1};
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct buffer texts[3] = {{0}};
        int countdown = 0;
        write_any(seed, 3, &style, &countdown, &texts[0]);
        int leaves = -countdown;
        write_any(seed, 3, &style, &countdown, &texts[1]);
        countdown = (int)random_between(&style, 1, leaves);
        write_any(seed, 3, &style, &countdown, &texts[2]);
        assert_true(same("", buffer_text(&texts[0]), buffer_text(&texts[1])));
        assert_false(same("", buffer_text(&texts[0]), buffer_text(&texts[2])));
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            buffer_free(&texts[i]);
    }
}

TEST(any_value_stays_in_its_hole_or_is_refused)
{
    static const char letters[] = "ab2Ff./\\;%?#&= +\"\n";
    const struct operation operation = {.verify.get = "/a/{body.v}/b?q={body.v}"};
    struct random random = {2};
    int filled = 0;
    for (int round = 0; round < 2000; round++) {
        char value[5] = {0};
        for (int64_t i = random_between(&random, 0, 4); i-- > 0;)
            value[i] = letters[random_next(&random) % strlen(letters)];
        struct buffer body = {0};
        struct buffer url = {0};
        struct buffer decoded = {0};
        emit_open(&body, NULL, '{');
        emit_text(&body, "v", value);
        emit_close(&body, '}');
        struct tool_request request = {.payload = payload_of(NULL, buffer_bytes(&body))};
        if (verification_write(&operation, &request, NO_BYTES, &url)) {
            filled++;
            struct bytes rest = bytes_of(buffer_text(&url) + strlen("/a/"));
            struct bytes segment = bytes_split(&rest, '/');
            assert_bytes(bytes_split(&rest, '='), "b?q");
            assert_true(bytes_equal(rest, segment));
            assert_null(strpbrk(rest.data, "?#&= +\"\n"));
            url_decode(&decoded, segment);
            assert_string_equal(buffer_text(&decoded), value);
            assert_true(!strpbrk(value, "/\\;") && value[strspn(value, ".")]);
        }
        buffer_free(&body);
        buffer_free(&url);
        buffer_free(&decoded);
    }
    assert_in_range(filled, 500, 1500);
}

TEST(long_keys_are_sorted_by_all_of_their_bytes)
{
    struct buffer texts[3] = {{0}};
    buffer_printf(&texts[0], "{\"%0300d\":1,\"%0300d\":2}", 1, 2);
    buffer_printf(&texts[1], "{\"%0300d\":2,\"%0300d\":1}", 2, 1);
    buffer_printf(&texts[2], "{\"%0300d\":1,\"%0300d\":2}", 2, 1);
    assert_true(same("", buffer_text(&texts[0]), buffer_text(&texts[1])));
    assert_false(same("", buffer_text(&texts[0]), buffer_text(&texts[2])));
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_free(&texts[i]);
}

TEST(a_digest_is_charged_for_and_is_right_unless_it_says_that_memory_ran_out)
{
    static const struct {
        const char *type, *start, *repeated, *end;
    } bodies[] = {
        {"", "{\"a\":\"", "text", "\",\"b\":1}"},
        {"", "{\"", "name", "\":1}"},
        {"", "[", "true,", "1]"},
        {"", "{", "\"a\":1,", "\"b\":1}"},
        {"", "1", "2345", ""},
        {FORM, "a=", "text", "&b=1"},
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct buffer body = {0};
        buffer_append_text(&body, bodies[i].start);
        for (int n = 0; n < 20000; n++)
            buffer_append_text(&body, bodies[i].repeated);
        buffer_append_text(&body, bodies[i].end);
        struct digest right = digest_of(bodies[i].type, buffer_text(&body));
        struct headers headers = {0};
        headers_add(&headers, BYTES("Content-Type"), bytes_of(bodies[i].type));
        struct payload payload = payload_of(&headers, buffer_bytes(&body));
        for (int ample = 0; ample < 2; ample++) {
            struct memory_budget budget = {.limit = ample ? 1 << 24 : 30000};
            struct workspace workspace = {.budget = &budget};
            struct digester *digester = digester_new();
            payload.workspace = &workspace;
            payload_digest(&payload, digester);
            struct digest digest = digester_finish(digester);
            assert_int_equal(workspace.exhausted, !ample);
            assert_true(workspace.exhausted || memcmp(&digest, &right, sizeof right) == 0);
            assert_int_equal(budget.used, 0);
        }
        headers_free(&headers);
        buffer_free(&body);
    }
}

/* Its place among the upstream's operations, from 1; 0 for none. */
static long found_at(const struct config *config, struct tool_request request, const char *body)
{
    request.payload = payload_of(NULL, bytes_of(body));
    const struct operation *operation = operation_find(config->upstreams, &request);
    return operation ? operation - config->upstreams->operations + 1 : 0;
}

TEST(an_operation_needs_its_method_its_path_and_every_field_of_when)
{
    struct config *config =
        config_text_load(HTTP "    - match: PUT /a\n"
                              "    - {match: POST /, when: {/op: 'Get*', /v: '2'}}\n",
                         NULL);
    const char *get = "{\"op\":\"GetUser\",\"v\":2}";
    struct headers headers = {0};
    struct tool_request request = {
        .method = BYTES("POST"), .path = BYTES("/"), .headers = &headers};
    assert_true(operations_read_payload(config->upstreams));
    assert_int_equal(found_at(config, request, get), 2);
    assert_int_equal(found_at(config, request, "{\"op\":\"SetUser\",\"v\":2}"), 0);
    assert_int_equal(found_at(config, request, "{\"op\":\"GetUser\"}"), 0);
    request.path = BYTES("/;v=1");
    assert_int_equal(found_at(config, request, get), 2);
    headers_add(&headers, BYTES("Content-Encoding"), BYTES("gzip"));
    assert_int_equal(found_at(config, request, "\x1F\x8B"), 2);
    request.path = BYTES("/a;v=1");
    assert_int_equal(found_at(config, request, get), 0);
    assert_null(operation_find(&(struct upstream){0}, &request));
    headers_free(&headers);
    config_release(config);
}

TEST(an_mcp_operation_takes_only_calls_of_its_tools)
{
    struct config *config = config_text_load(MCP "    - tool: get_*\n    - tool: '*'\n", NULL);
    assert_false(operations_read_payload(config->upstreams));
    assert_int_equal(found_at(config, (struct tool_request){.tool = BYTES("get_a")}, "{}"), 1);
    assert_int_equal(found_at(config, (struct tool_request){.tool = BYTES("set_a")}, "{}"), 2);
    assert_int_equal(found_at(config, (struct tool_request){0}, "{}"), 0);
    config_release(config);
}

TEST(an_operation_hides_another_only_if_it_surely_takes_all_of_its_requests)
{
    static const struct {
        const char *upstream, *earlier, *later;
        bool hides;
    } cases[] = {
        {HTTP, "match: GET /a/*", "match: GET /a/b", true},
        {HTTP, "match: GET /a/b", "match: GET /a/*", false},
        {HTTP, "match: GET /a", "match: /a", false},
        {HTTP, "match: /a, when: {/x: 'G*'}", "match: /a, when: {/y: G, /x: Get}", true},
        {HTTP, "match: /a, when: {/x: 'G*'}", "match: /a, when: {/x: Set}", false},
        {HTTP, "match: /a, when: {/x: 'G*'}", "match: /a", false},
        {MCP, "tool: 'a*'", "tool: 'ab*'", true},
        {MCP, "tool: 'a?'", "tool: ab", true},
        {MCP, "tool: 'a?'", "tool: 'a*'", false},
        {MCP, "tool: '?a*'", "tool: '?a*'", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer yaml = {0};
        buffer_printf(&yaml, "%s    - {%s}\n    - {%s}\n", cases[i].upstream, cases[i].earlier,
                      cases[i].later);
        struct config *config = config_text_load(buffer_text(&yaml), NULL);
        const struct operation *operations = config->upstreams->operations;
        if (operation_hides(&operations[0], &operations[1]) != cases[i].hides)
            fail_msg("%s before %s", cases[i].earlier, cases[i].later);
        config_release(config);
        buffer_free(&yaml);
    }
}

RUN_TESTS(cmocka_unit_test(a_webhook_a_target_or_an_address_that_cannot_work_is_refused),
          cmocka_unit_test(any_spelling_has_one_digest_and_any_change_another),
          cmocka_unit_test(any_value_stays_in_its_hole_or_is_refused),
          cmocka_unit_test(payloads_are_the_same_by_meaning),
          cmocka_unit_test(digests_never_change),
          cmocka_unit_test(member_order_never_counts_and_every_value_does),
          cmocka_unit_test(no_spelling_of_a_path_dodges_its_contract),
          cmocka_unit_test(mcp_arguments_keep_their_types_and_doubt_is_no_absence),
          cmocka_unit_test(policy_merges_in_order_and_the_store_has_a_home),
          cmocka_unit_test(what_cannot_work_is_refused_on_its_line),
          cmocka_unit_test(schema_files_load_as_editors_save_them),
          cmocka_unit_test(long_keys_are_sorted_by_all_of_their_bytes),
          cmocka_unit_test(a_digest_is_charged_for_and_is_right_unless_it_says_that_memory_ran_out),
          cmocka_unit_test(an_operation_needs_its_method_its_path_and_every_field_of_when),
          cmocka_unit_test(an_mcp_operation_takes_only_calls_of_its_tools),
          cmocka_unit_test(an_operation_hides_another_only_if_it_surely_takes_all_of_its_requests))
