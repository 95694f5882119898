/* Each mistake gets one message, with its line and the likely fix. */
#include "config/settings.h"
#include "support/config_text.h"
#include "support/unit.h"

/* Each puts what follows it on a known line: 3, 5, 4 and 6. */
#define OPENAI "upstreams:\n  openai:\n    "
#define CUSTOM "upstreams:\n  mine:\n    url: https://llm.test/v1\n    api: openai\n    "
#define ROUTE "routes:\n  - path: /v1\n    to: [openai]\n    "
#define TARGET "routes:\n  - path: /v1\n    to:\n      - groq\n      - upstream: openai\n        "
#define TOOL "upstreams: {openai: {url: 'https://tool.test', api: http}}\n"
#define SECRET "hunter2hunter2"

static char *const environment[] = {"EMPTY=", "BLANK= \n", "SET=value", "TOKEN=" SECRET, NULL};

static void refused(const char *yaml, int line, const char *words)
{
    config_text_refused(yaml, environment, line, words);
}

TEST(a_typo_gets_the_nearest_name)
{
    refused("# a comment\n\nlisen: 8400", 3,
            "unknown key \"lisen\" in the top level; did you mean \"listen\"?");
    refused("Listen: 8400", 1, "did you mean \"listen\"?");
    refused("upstream:\n  mine: {}\nroutes: [{path: /, to: [mine]}]", 1,
            "did you mean \"upstreams\"?");
    refused("defaults:\n  retry:\n    atempts: 2", 3, "in \"retry\"; did you mean \"attempts\"?");
    refused("defaults:\n  retry:\n    max_attempts: 2", 3, "did you mean \"attempts\"?");
    refused("defaults:\n  timeouts:\n    first-token: 2", 3, "did you mean \"first_token\"?");
    refused(OPENAI "api_key: x", 3, "did you mean \"key\"?");
    refused(OPENAI "base_url: https://llm.test", 3, "did you mean \"url\"?");
    refused(OPENAI "timeout: 5s", 3, "did you mean \"timeouts\"?");
    refused(OPENAI "prices: {m: {imput: 1}}", 3, "did you mean \"input\"?");
    refused(ROUTE "dedline: 1m", 4, "did you mean \"deadline\"?");
    refused(ROUTE "model: gpt-5", 4, "it belongs in a target, or did you mean \"models\"?");
    refused(TARGET "modle: m", 6, "did you mean \"model\"?");
    refused("zzzzzzzz: 1", 1, "of: listen, tls, allow_anonymous");
    refused("defaults: {retry: {jitter: ful}}", 1, "did you mean \"full\"?");
    refused("upstreams:\n  antropic:", 2, "did you mean \"anthropic\"?");
    refused("upstreams:\n  mine: {preset: opnai}", 2, "did you mean \"openai\"?");
}

TEST(a_misplaced_key_is_told_its_place)
{
    refused("retry: {attempts: 2}", 1,
            "it belongs in defaults, an upstream, an operation, a route or a target");
    refused("defaults:\n  attempts: 2", 2, "it belongs under \"retry\"");
    refused("defaults:\n  retry.attempts: 2", 2, "write dotted names nested");
    refused("defaults:\n  retry:\n    timeouts: {idle: 1s}", 3, "one level further out");
    refused(ROUTE "breaker: {failures: 2}", 4, "it belongs in defaults or an upstream");
    refused("defaults: {retry: {attempts:2}}", 1, "with a space after the colon");
    refused("defaults:\n  retry: 3", 2, "\"retry\" must be a mapping");
    refused("upstreams:\n  - openai", 2, "with no dashes");
    refused("- listen", 1, "the top level must be a mapping");
}

TEST(nothing_may_be_said_twice)
{
    refused("drain: 1s\nworkers: 1\ndrain: 2s", 3, "\"drain\" is already given on line 1");
    refused("upstreams:\n  openai:\n  openai:", 3, "already given on line 2");
    refused("upstreams:\n  openai:\n  OpenAI:", 3, "only in letter case from the one on line 2");
    refused(TARGET "set: {a: {b: 1, b: 2}}", 6, "\"b\" is already given");
    refused(OPENAI "headers: {X-A: a, x-a: b}", 3, "another letter case");
    refused(OPENAI "key: a\n    key_file: b", 4, "cannot stand beside key");
    refused(OPENAI "key_header: a\n    key_query: b", 4, "cannot stand beside key_header");
    refused(OPENAI "key: a\n    headers: {authorization: b}", 4, "is where the key goes");
    refused(ROUTE "name: a\n  - {path: /b, name: a, to: [groq]}", 5,
            "line 2 is already named \"a\"");
    refused(ROUTE "\n  - {path: /v1/, to: [groq]}", 5, "never match, because the one on line 2");
    refused(ROUTE "models: [gpt-*]\n  - {path: /v1, models: [gpt-5], to: [groq]}", 5,
            "never match");
    refused("drain: 1s\n---\nworkers: 1", 2, "a second YAML document");
}

TEST(names_must_lead_somewhere)
{
    refused("routes:\n  - {path: /_breakwater/x, to: openai}", 2, "are reserved");
    refused("upstreams:\n  _breakwater: {preset: openai}", 2, "are reserved");
    refused(CUSTOM "\nroutes:\n  - path: /\n    to:\n      - mien", 9, "did you mean \"mine\"?");
    refused(CUSTOM "\nroutes: [{path: /, to: [{upstream: other}]}]", 6,
            "there is no upstream \"other\"");
    refused(CUSTOM "\nroutes: [{path: /, to: [groq]}]", 6, "is a preset, but is not listed");
    refused("routes: [{path: /, to: [openai/gpt-5]}]", 1, "{upstream: NAME, model: MODEL}");
    refused("routes:\n  - path: /\n    to: openai, groq", 3, "write a list in brackets");
    refused("routes:\n  - path: /\n    to: []", 3, "has 0 targets");
    refused("routes:\n  - path: /", 2, "a route needs \"to\"");
    refused("routes:\n  - to: [openai]", 2, "a route needs \"path\"");
    refused("routes: [{path: /, to: [{model: m}]}]", 1, "a target needs \"upstream\"");
    refused("upstreams:\n  mine: {url: \"https://llm.test\"}", 2, "needs \"api\" beside its url");
    refused("upstreams:\n  mine: {api: openai}", 2, "needs \"url\"");
    refused(OPENAI "key_file: absent", 3,
            "\"absent\" does not exist (relative names start at /tmp/");
    refused(OPENAI "key_file: .", 3, "is not a regular file");
    refused(OPENAI "tls: {ca: absent.pem}", 3, "cannot read \"absent.pem\"");
    refused(OPENAI "tls: {ca: test.yaml}", 3, "holds no certificate");
    refused("tls: {cert: a.pem}", 1, "needs tls.key beside it");
    refused("drain: *nowhere", 1, "has no finished anchor");
}

TEST(variables_must_have_values)
{
    refused(OPENAI "key: ${UNSET}", 3, "the variable \"UNSET\" is not set; export it");
    refused(OPENAI "key: ${EMPTY}", 3, "the variable \"EMPTY\" is empty");
    refused(OPENAI "key: ${BLANK}", 3, "the variable \"BLANK\" is empty");
    refused(OPENAI "url: https://${UNSET}.test", 3, "\"UNSET\" is not set");
    refused(TARGET "set: {user: \"${UNSET}\"}", 6, "\"UNSET\" is not set");
    refused(OPENAI "key: ${SET", 3, "${ is not closed");
    refused(OPENAI "key: ${SET-x}", 3, "${NAME:-default}");
    refused(OPENAI "key: ${A:-${SET}}", 3, "not nested");
    refused(OPENAI "key: $SET", 3, "write ${SET}");
    refused(OPENAI "key: $(SET)", 3, "write ${SET}");
    refused(OPENAI "key: os.environ/SET", 3, "write ${SET}");
    refused(OPENAI "key: !env SET", 3, "write ${NAME} for a variable");
    refused(OPENAI "headers:\n      Authorization: Bearer $SET", 4, "write ${SET}");
    refused("upstreams:\n  openai: {key: ${SET}}", 2, "put a value with a variable in quotes");
    refused("upstreams:\n  openai: {key: ${SET:-x}, api: openai}", 2, "with a variable in quotes");
    refused("upstreams:\n  openai: {\n    key: ${SET}\n  }", 3, "with a variable in quotes");
    refused("upstreams:\n  openai: {url: https://${SET}.test}", 2, "with a variable in quotes");
    refused(ROUTE "models: [a, ${SET}]", 4, "with a variable in quotes");
    refused(OPENAI "key:", 3, "has no value");
}

TEST(impossible_values_are_refused)
{
    refused("budget: {tpm: 0}", 1, "use 1 to 1000000000000");
    refused("defaults: {retry: {attempts: 0}}", 1,
            "retry.attempts: \"0\" is out of range; use 1 to 20");
    refused("defaults: {retry: {attempts: 2.5}}", 1, "is not a whole number");
    refused("defaults: {retry: {attempts: [2]}}", 1, "expected one value, not a list");
    refused("defaults: {retry: {multiplier: 0.5}}", 1, "out of range");
    refused("defaults: {retry: {multiplier: nan}}", 1, "is not a number");
    refused("defaults: {retry: {budget: 0.2}}", 1, "write it as one like 20%");
    refused("defaults: {retry: {statuses: {200: retry}}}", 1, "is not a status from 400 to 599");
    refused("defaults: {retry: {statuses: {5xx: retry}}}", 1, "list each one by its number");
    refused("defaults: {retry: {statuses: {409: again}}}", 1, "retry, failover or stop");
    refused("defaults: {breaker: {failure_rate: 150%}}", 1, "out of range");
    refused("defaults: {timeouts: {connect: 0}}", 1, "out of range");
    refused("defaults: {timeouts: {connect: -5s}}", 1, "out of range");
    refused("defaults: {timeouts: {connect: soon}}", 1, "is not a duration");
    refused("drain: 1,5s", 1, "is not a duration");
    refused("drain: 1:30", 1, "is not a duration");
    refused("defaults: {stream: {buffer: maybe}}", 1, "neither true nor false");
    refused("limits: {body: 10 parsecs}", 1, "is not a size");
    refused("limits: {connections: 1.000}", 1, "is not a whole number");
    refused("workers: 0", 1, "use 1 to 256, or auto");
    refused("listen: 127.0.0.1:70000", 1, "a port up to 65535");
    refused("listen: \":8400\"", 1, "say who may connect");
    refused("listen: 8401", 1, "need different ports");
    refused("origins: [\"*\"]", 1, "no path or wildcard");
    refused(OPENAI "url: llm.test/v1", 3, "must start with https:// or http://");
    refused(OPENAI "url: https://llm.test/a/../b", 3, "has a . or .. segment");
    refused(OPENAI "url: https://llm.test/v1/chat/completions", 3, "ends in /chat/completions");
    refused(OPENAI "proxy: ftp://proxy.test", 3, "must start with http://");
    refused(OPENAI "key: Bearer abc", 3, "give the key alone");
    refused(OPENAI "headers: {X-A: \"a\\r\\nX-B: b\"}", 3, "has a line break");
    refused(OPENAI "headers: {Content-Length: 1}", 3, "part of a request's framing");
    refused(OPENAI "prices: {m: {input: $1}}", 3, "is not a number");
    refused(OPENAI "prices: {m: {output: 1}}", 3, "a price needs \"input\"");
    refused("upstreams:\n  a/b: {preset: openai}", 2, "letters, digits and");
    refused("routes: [{path: /v1/*, to: [openai]}]", 1, "has a wildcard");
    refused(ROUTE "host: llm.test:80", 4, "give a host name alone");
    refused(TARGET "path: /{deployment}/x", 6, "the only one is {model}");
    refused(TARGET "set: {stream: true}", 6, "is the client's choice");
    refused(TARGET "set: {store: no}", 6, "is ambiguous");
    refused(OPENAI
            "\n  t: {url: \"http://t.test\", api: http}\nroutes: [{path: /, to: [openai, t]}]",
            5, "give each its own route");
    refused(OPENAI "api: http\nroutes: [{path: /, to: [{upstream: openai, model: n}]}]", 4,
            "is for model APIs");
}

TEST(broken_yaml_gets_a_likely_fix)
{
    refused("upstreams:\n\topenai:", 2, "indent with spaces, not tabs");
    refused("workers: 1\ndrain: \"1s\nlog: {}\n", 2, "close the quote");
    refused("workers: 1\ndrain:1s\nlog: {}\n", 2, "with a space after the colon");
    refused("listen: [::1]:8400", 1, "put an IPv6 address in quotes");
    refused(ROUTE "models: [*-mini]", 4, "in quotes");
    refused("routes: [{path: /, to: [{upstream: openai, path: /a/{model}}]}]", 1,
            "{model} in quotes");
    refused("workers: 1\n# caf\xE9 au lait\n", 2, "save the file as UTF-8");
    refused("admin:\n  listen: 9000\n token: x", 3, "check the indentation");
}

TEST(what_pasting_leaves_is_named)
{
    static const char space[] = "a no-break or invisible space";
    refused("```yaml\nworkers: 1\n```", 1, "remove the ``` lines");
    refused("{\n  // why\n  \"workers\": 1\n}", 2, "a comment starts with #");
    refused(OPENAI "key:\u00A0k", 3, space);
    refused("workers: 1\nlisten:\u00A09000\ndrain: 1s", 2, space);
    refused("listen:\u00A09000\n\n# a comment\ndrain: 1s", 1, space);
    refused("admin:\n\u00A0\u00A0token: t", 2, space);
    refused("routes:\n-\u00A0path: /", 2, space);
    refused(TARGET "model: gpt-5\u00A0", 6, space);
    refused(TARGET "model: \u200Bgpt-5", 6, space);
    refused(ROUTE "models: [\u201Cgpt-*\u201D]", 4, "curly quotes");
    config_release(config_text_load(
        TARGET "note: Dites \u201Coui\u201D\u00A0! #\u00A0\n        model: \"\u00A0m\"", NULL));
}

TEST(keys_are_not_left_open_to_the_network)
{
    static const char spend[] = "could spend the key of upstream \"openai\"";
    refused(OPENAI "key: k\nlisten: 0.0.0.0:8400", 4, spend);
    refused(OPENAI "key: k\nlisten: \"[::]:8400\"", 4, spend);
    refused(OPENAI "key: k\nlisten: 192.0.2.1:8400\nallow_anonymous: false", 4, spend);
    refused(OPENAI "headers: {X-Auth-Token: t}\nlisten: 0.0.0.0:8400", 4, spend);
    refused(OPENAI "url: https://llm.test?api-key=k\nlisten: 0.0.0.0:8400", 4, spend);
    refused("listen: 0.0.0.0:8400\n" TARGET "path: /run?code=x&sig=s", 1, spend);
    refused("listen: 0.0.0.0:8400\n" TOOL
            "routes: [{path: /, to: {upstream: openai, set: {api_key: k}}}]",
            1, spend);
    refused("admin: {listen: \"0.0.0.0:8401\"}", 1, "set admin.token");
    refused("admin: {listen: \"0.0.0.0:8401\", token: null}", 1, "set admin.token");
    refused("admin: {listen: \"0.0.0.0:8401\", token: \"${UNSET:-}\"}", 1, "set admin.token");
    refused("allow_anonymous: true\nadmin: {listen: \"0.0.0.0:8401\"}", 2, "set admin.token");
    static const char *const allowed[] = {
        OPENAI "key: k\nlisten: 0.0.0.0:8400\nallow_anonymous: true",
        OPENAI "key: k\nlisten: \"[::1]:8400\"",
        OPENAI "key: k\nlisten: 127.0.0.2:8400",
        OPENAI "key: ${UNSET:-}\nlisten: 0.0.0.0:8400",
        TOOL
        "listen: 0.0.0.0:8400\nroutes: [{path: /, to: {upstream: openai, set: {sort_key: date}}}]",
        "admin: {listen: \"0.0.0.0:8401\", token: t}",
    };
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        config_release(config_text_load(allowed[i], environment));
}

TEST(unknown_apis_are_refused_with_the_choices)
{
    refused(OPENAI "api: grpc", 3,
            "\"grpc\" is not one of openai, openai-chat, anthropic, gemini, mcp or http");
}

TEST(services_and_recovery_say_what_cannot_work)
{
    refused("redis: {url: localhost}", 1, "does not start with redis://");
    refused("redis: {url: 'rediss://cache'}", 1, "asks for TLS");
    refused("redis: {url: 'redis://cache/zero'}", 1, "not the number of a database");
    refused("redis: {url: 'redis://me:a/b@cache'}", 1, "goes in redis.password");
    refused("redis: {url: 'redis://:a@cache', password: b}", 1, "keep one");
    refused("redis: {password: b}", 1, "add redis.url");
    refused("otlp: {headers: {A: b}}", 1, "add otlp.url");
    refused("admin: {read_token: a}", 1, "set admin.token too");
    refused("admin: {token: a, read_token: a}", 1, "the same as admin.token");
    refused(ROUTE "hedge: true", 4, "like 2s, or auto");
    refused(ROUTE "recover: {summarize_with: openai}", 4, "add context: compress");
    refused(ROUTE "recover: {context: compress, summarize_with: nobody}", 4, "no upstream");
}

TEST(one_run_reports_everything_in_line_order)
{
    struct buffer errors = {0};
    assert_null(config_text_try(BYTES("routes:\n"
                                      "  - {path: /a, to: [opnai]}\n"
                                      "upstreams:\n"
                                      "  openai:\n"
                                      "    key: ${UNSET}\n"
                                      "    retry: {attempts: 0}\n"
                                      "drain: 1s\n"
                                      "drain: 2s\n"
                                      "wrkers: 2\n"),
                                NULL, &errors));
    static const char *const wanted[] = {
        ":2: to: there is no upstream", ":5: the variable", ":6: retry.attempts",
        ":8: \"drain\" is already",     ":9: unknown key",
    };
    struct bytes rest = buffer_bytes(&errors);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        assert_non_null(bytes_find(bytes_split(&rest, '\n'), bytes_of(wanted[i])));
    assert_int_equal(rest.len, 0);
    buffer_free(&errors);
}

static void assert_kept_secret(const char *yaml, bool must_be_refused)
{
    struct buffer errors = {0};
    config_release(config_text_try(bytes_of(yaml), environment, &errors));
    if (strstr(buffer_text(&errors), "hunter2") || (must_be_refused && errors.len == 0))
        fail_msg("%s\ngave: %s", yaml, buffer_text(&errors));
    buffer_free(&errors);
}

TEST(a_secret_written_wrongly_is_not_shown)
{
    static const char *const cases[] = {
        OPENAI "key: Bearer " SECRET,
        OPENAI "key: \"" SECRET "\\nx\"",
        OPENAI "key: [" SECRET "]",
        OPENAI "key: \"" SECRET,
        OPENAI "key: ${" SECRET,
        OPENAI "key:" SECRET,
        OPENAI "kye: " SECRET,
        OPENAI "key_file: sk-" SECRET,
        OPENAI "key_header: \"Authorization: " SECRET "\"",
        OPENAI "key_query: key=" SECRET,
        OPENAI "url: https://me:" SECRET "@llm.test",
        OPENAI "url: llm.test?key=" SECRET,
        OPENAI "proxy: ftp://me:" SECRET "@proxy.test",
        OPENAI "headers: {X-Key:" SECRET "}",
        OPENAI "headers: [\"X-Key: " SECRET "\"]",
        OPENAI "headers: {X-Key: \"" SECRET "\\0\"}",
        "upstreams:\n  openai: " SECRET,
        "upstreams:\n  openai: {sk-" SECRET "}",
        "OPENAI_API_KEY=" SECRET,
        "admin: {token: \"'" SECRET "'\"}",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_kept_secret(cases[i], true);
}

TEST(no_setting_shows_what_a_variable_holds)
{
    static const struct {
        enum level level;
        const char *start;
    } places[] = {
        {LEVEL_TOP, ""}, {LEVEL_UPSTREAM, OPENAI}, {LEVEL_ROUTE, ROUTE}, {LEVEL_TARGET, TARGET}};
    for (size_t row = 0; row < setting_count; row++) {
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            if (!(settings[row].levels & places[i].level))
                continue;
            struct bytes inner = bytes_of(settings[row].name);
            struct bytes outer = bytes_split(&inner, '.');
            struct buffer yaml = {0};
            /* The space makes it wrong for nearly all of them. */
            buffer_printf(&yaml,
                          inner.len ? "%s%.*s: {%.*s: \"${TOKEN} x\"}" : "%s%.*s: %.*s${TOKEN} x",
                          places[i].start, BYTES_ARG(outer), BYTES_ARG(inner));
            assert_kept_secret(buffer_text(&yaml), false);
            buffer_free(&yaml);
        }
    }
}

TEST(a_file_cannot_steer_the_terminal)
{
    config_text_refused("\"\\e[2J\\u009b\\n\": 1", NULL, 1, "unknown key \"?[2J??\"");
}

RUN_TESTS(cmocka_unit_test(a_typo_gets_the_nearest_name),
          cmocka_unit_test(a_misplaced_key_is_told_its_place),
          cmocka_unit_test(nothing_may_be_said_twice), cmocka_unit_test(names_must_lead_somewhere),
          cmocka_unit_test(variables_must_have_values),
          cmocka_unit_test(impossible_values_are_refused),
          cmocka_unit_test(broken_yaml_gets_a_likely_fix),
          cmocka_unit_test(what_pasting_leaves_is_named),
          cmocka_unit_test(keys_are_not_left_open_to_the_network),
          cmocka_unit_test(unknown_apis_are_refused_with_the_choices),
          cmocka_unit_test(services_and_recovery_say_what_cannot_work),
          cmocka_unit_test(one_run_reports_everything_in_line_order),
          cmocka_unit_test(a_secret_written_wrongly_is_not_shown),
          cmocka_unit_test(no_setting_shows_what_a_variable_holds),
          cmocka_unit_test(a_file_cannot_steer_the_terminal))
