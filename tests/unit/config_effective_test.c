/* The config as GET /config shows it. */
#include "config/effective.h"
#include "support/config_text.h"
#include "support/unit.h"

#include <jansson.h>

static const char EVERYTHING[] =
    "admin: {token: SECRET-a, read_token: SECRET-b}\n"
    "redis: {url: 'redis://SECRET-user:SECRET-c@[::1]/2'}\n"
    "notify: {url: 'https://hooks.test/SECRET-d?t=SECRET-e', headers: {X-Plain: SECRET-f}}\n"
    "otlp: {url: 'https://traces.test/SECRET-g', headers: {X-Plain: SECRET-h}}\n"
    "limits: {body: 2MiB}\n"
    "defaults: {retry: {attempts: 4, statuses: {409: retry, 500: stop}}}\n"
    "tenants: {acme: {key: SECRET-i, rpm: 7, routes: [/v1]}, '*': {retries_per_minute: 0}}\n"
    "upstreams:\n"
    "  a: {url: 'https://a.test/v1?x=SECRET-j', api: openai, keys: [SECRET-k, SECRET-l],\n"
    "      proxy: 'http://SECRET-m:SECRET-n@proxy.test:3128', headers: {X-Plain: SECRET-o},\n"
    "      breaker: {probe: '/models?k=SECRET-p'}, prices: {'m\"*': {input: 1.5}}}\n"
    "  openai: {key_file: key}\n"
    "  gateway: {url: 'https://gateway.test/v1/SECRET-y/openai', api: openai}\n"
    "  tool: {url: 'http://tool.test/SECRET-q', api: http, operations: [\n"
    "      {match: POST /pay, repeat: keyed, dedupe: [/id], verify: {get: '/paid?k=SECRET-r'}}]}\n"
    "  mcp: {url: 'http://mcp.test/SECRET-s', api: mcp, operations: [\n"
    "      {tool: pay, repeat: never, verify: {tool: find, arguments: {k: SECRET-t}, found: "
    "/id}}]}\n"
    "routes:\n"
    "  - {path: /v1, apis: [openai], retry: {attempts: 2},\n"
    "     recover: {context: compress, summarize_with: {upstream: openai, model: small}},\n"
    "     to: [{upstream: a, path: '/c?k=SECRET-u', note: SECRET-v, set: {k: SECRET-w}}, openai]}\n"
    "  - {path: /t, to: [tool]}\n"
    "  - {path: /m, to: [mcp]}\n";

/* path is member names and indexes, with spaces between. expected is compact JSON, with ' for ". */
static void assert_shows(const json_t *value, const char *path, const char *expected)
{
    for (struct bytes rest = bytes_of(path); rest.len > 0;) {
        struct bytes step = bytes_split(&rest, ' ');
        value = json_is_array(value) ? json_array_get(value, (size_t)(step.data[0] - '0'))
                                     : json_object_getn(value, step.data, step.len);
    }
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    for (char *at = text; at && (at = strchr(at, '"'));)
        *at = '\'';
    assert_string_equal(text ? text : "", expected);
    free(text);
}

TEST(it_shows_merged_values_and_no_secret)
{
    config_text_write("key", BYTES("SECRET-x"));
    struct config *config = config_text_load(EVERYTHING, NULL);
    struct buffer text = {0};
    effective_write(config, &text);
    assert_null(strstr(buffer_text(&text), "SECRET"));
    json_t *shown = json_loads(buffer_text(&text), JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(shown);
    static const char *const expected[][2] = {
        {"listen", "'127.0.0.1:8400'"},
        {"workers", "'auto'"},
        {"limits body", "'2MiB'"},
        {"admin token", "'***'"},
        {"tls", ""},
        {"redis url", "'redis://***@[::1]:6379/2'"},
        {"notify url", "'https://hooks.test/***?***'"},
        {"tenants", "{'acme':{'key':'***','routes':['/v1'],'rpm':7},'*':{'retries_per_minute':0}}"},
        {"upstreams a url", "'https://a.test/v1?***'"},
        {"upstreams gateway url", "'https://gateway.test/***'"},
        {"upstreams a keys", "['***','***']"},
        {"upstreams a proxy", "'http://***@proxy.test:3128'"},
        {"upstreams a headers", "{'X-Plain':'***'}"},
        {"upstreams a prices m\"* cached_input", "1.5"},
        {"upstreams a retry attempts", "4"},
        {"upstreams a retry statuses", "{'409':'retry','500':'stop'}"},
        {"upstreams a throttle", "{'learn':true}"},
        {"upstreams tool operations 0 match", "'POST /pay'"},
        {"upstreams tool operations 0 dedupe", "['/id']"},
        {"routes 0 apis", "['openai']"},
        {"routes 0 recover summarize_with model", "'small'"},
        {"routes 0 to 1 upstream", "'openai'"},
        {"routes 0 to 1 retry attempts", "2"},
        {"routes 0 to 1 breaker", ""},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_shows(shown, expected[i][0], expected[i][1]);
    json_decref(shown);
    buffer_free(&text);
    config_release(config);
}

TEST(every_setting_has_a_writer)
{
    for (size_t i = 0; i < setting_count; i++)
        if (!effective_can_show(&settings[i]))
            fail_msg("%s needs a row among the writers in config/effective.c", settings[i].name);
}

TEST(a_changed_secret_needs_a_restart_though_both_are_masked)
{
    struct config *running = config_text_load("redis: {url: 'redis://u:SECRET-1@h'}", NULL);
    struct config *same =
        config_text_load("redis: {url: 'redis://u@h:6379/0', password: SECRET-1}", NULL);
    struct config *next = config_text_load("redis: {url: 'redis://u:SECRET-2@h'}", NULL);
    struct buffer errors = {0};
    assert_true(effective_may_follow(running, same, &errors));
    assert_false(effective_may_follow(running, next, &errors));
    assert_true(bytes_ends_with(buffer_bytes(&errors),
                                "redis.password: a change needs a restart; it is \"***\" now\n"));
    buffer_free(&errors);
    config_release(running);
    config_release(same);
    config_release(next);
}

TEST(an_emptied_file_is_not_taken_up)
{
    struct config *running = config_text_load("tenants: {acme: {key: k}}", NULL);
    struct config *empty = config_text_load("# My config\n", NULL);
    struct buffer errors = {0};
    assert_true(effective_may_follow(empty, empty, &errors));
    assert_true(effective_may_follow(empty, running, &errors));
    assert_false(effective_may_follow(running, empty, &errors));
    assert_non_null(strstr(buffer_text(&errors), "lists no upstreams, routes or tenants"));
    buffer_free(&errors);
    config_release(running);
    config_release(empty);
}

TEST(secrets_are_found_in_paths_and_fields)
{
    struct config *config = config_text_load(
        "upstreams:\n"
        "  tool: {url: 'https://tool.test', api: http, breaker: {probe: '/up?token=first'},\n"
        "         operations: {match: /a, verify: {get: '/a?key={key}&sig=sec%2Fond'}}}\n"
        "routes:\n"
        "  - {path: /a, to: &to {upstream: tool, path: '/a?v=1234&code=third', set: {api_key: "
        "fourth}}}\n"
        "  - {path: /b, to: *to}\n",
        NULL);
    static const char *const expected[] = {"first", "sec%2Fond", "sec/ond", "third", "fourth"};
    const struct upstream *tool = config->upstreams;
    assert_int_equal(tool->other_secrets.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(tool->other_secrets.items[i], expected[i]);
    assert_int_equal(tool->secrets.count, 0);
    config_release(config);
}

RUN_TESTS(cmocka_unit_test(an_emptied_file_is_not_taken_up),
          cmocka_unit_test(secrets_are_found_in_paths_and_fields),
          cmocka_unit_test(it_shows_merged_values_and_no_secret),
          cmocka_unit_test(every_setting_has_a_writer),
          cmocka_unit_test(a_changed_secret_needs_a_restart_though_both_are_masked))
