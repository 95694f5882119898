/* What a good file comes to. */
#include "config/presets.h"
#include "config/settings.h"
#include "support/config_text.h"
#include "support/unit.h"

TEST(an_empty_file_is_every_preset_with_stock_policy)
{
    struct config *config = config_text_load("# nothing\n", ENVIRONMENT("OPENAI_API_KEY=k"));
    assert_string_equal(config->listen.text, "127.0.0.1:8400");
    assert_string_equal(config->admin.listen.text, "127.0.0.1:8401");
    assert_int_equal(config->workers, 0);
    assert_int_equal(config->drain_ms, 30000);
    assert_int_equal(config->limits.body, 64 << 20);
    assert_int_equal(config->limits.memory, 1 << 30);
    assert_int_equal(config->route_count, preset_count);
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route *route = &config->routes[i];
        assert_string_equal(route->path + 1, route->targets[0].upstream->preset);
        assert_null(route->targets[0].upstream->key);
        assert_int_equal(route->deadline_ms, 3600000);
    }
    const struct target *target = config->routes[0].targets;
    assert_int_equal(target->policy.timeouts.connect_ms, 5000);
    assert_int_equal(target->policy.timeouts.first_token_ms, 180000);
    assert_int_equal(target->policy.retry.attempts, 3);
    assert_int_equal(target->policy.retry.jitter, JITTER_FULL);
    assert_float_equal(target->policy.retry.budget, 0.2, 1e-6);
    assert_int_equal(target->policy.breaker.failures, 5);
    assert_int_equal(response_timeout_ms(target, true), 240000);
    assert_int_equal(response_timeout_ms(target, false), 600000);
    config_release(config);
}

TEST(every_field_has_the_size_of_its_type)
{
    for (size_t row = 0; row < setting_count; row++)
        if (settings[row].size != settings[row].type->size)
            fail_msg("%s", settings[row].name);
}

TEST(each_level_overrides_key_by_key)
{
    struct config *config =
        config_text_load("defaults:\n"
                         "  timeouts: {connect: 1s, first_token: 1s, idle: 1s, response: 1s}\n"
                         "  retry: {statuses: {409: retry, 404: stop}}\n"
                         "  breaker: {failures: 9, cooldown: 9s, probe: /up}\n"
                         "upstreams:\n"
                         "  openai:\n"
                         "    timeouts: {first_token: 2s, idle: 2s, response: 2s}\n"
                         "    breaker: {cooldown: 2s, probe: null}\n"
                         "  groq:\n"
                         "routes:\n"
                         "  - path: /long\n"
                         "    timeouts: {idle: 3s, response: 3s}\n"
                         "    stream: {buffer: true}\n"
                         "    to:\n"
                         "      - upstream: openai\n"
                         "        timeouts: {response: 4s}\n"
                         "        retry: {statuses: {404: failover, 500: stop}}\n"
                         "        stream: {buffer: false}\n"
                         "      - groq\n"
                         "  - {path: /b, to: openai}\n",
                         NULL);
    const struct policy *first = &config->routes[0].targets[0].policy;
    const struct policy *second = &config->routes[0].targets[1].policy;
    const struct policy *elsewhere = &config->routes[1].targets[0].policy;
    static const struct timeout_policy timeouts[] = {
        {1000, 2000, 3000, 4000}, {1000, 1000, 3000, 3000}, {1000, 2000, 2000, 2000}};
    assert_memory_equal(&first->timeouts, &timeouts[0], sizeof *timeouts);
    assert_memory_equal(&second->timeouts, &timeouts[1], sizeof *timeouts);
    assert_memory_equal(&elsewhere->timeouts, &timeouts[2], sizeof *timeouts);
    static const struct status_rule merged[] = {
        {404, STATUS_FAILOVER}, {409, STATUS_RETRY}, {500, STATUS_STOP}};
    assert_int_equal(first->retry.statuses.count, 3);
    assert_memory_equal(first->retry.statuses.items, merged, sizeof merged);
    assert_int_equal(elsewhere->retry.statuses.items[0].action, STATUS_STOP);
    assert_true(!first->stream.buffer && second->stream.buffer && !elsewhere->stream.buffer);
    assert_int_equal(first->breaker.failures, 9);
    assert_int_equal(first->breaker.cooldown_ms, 2000);
    assert_null(first->breaker.probe);
    assert_string_equal(second->breaker.probe, "/up");
    config_release(config);
}

TEST(presets_fill_in_what_is_left_out)
{
    struct config *config =
        config_text_load("upstreams:\n"
                         "  Anthropic:\n"
                         "  second: {preset: gemini}\n"
                         "  openai: {url: \"HTTPS://EU.Llm.Test:443/v1/?a=b\"}\n"
                         "  mine: {url: \"https://api.groq.com/openai/v1\", api: openai-chat}\n"
                         "  ollama: {url: \"${UNSET:-}\"}\n",
                         NULL);
    static const char *const wanted[][6] = {
        {"anthropic", "anthropic", "https://api.anthropic.com", "", "", "x-api-key"},
        {"gemini", "gemini", "https://generativelanguage.googleapis.com", "", "", "x-goog-api-key"},
        {"openai", "openai", "https://eu.llm.test", "/v1", "a=b", "Authorization"},
        {"groq", "openai-chat", "https://api.groq.com", "/openai/v1", "", "Authorization"},
        {"ollama", "openai-chat", "http://127.0.0.1:11434", "/v1", "", "Authorization"},
    };
    assert_int_equal(config->upstream_count, COUNT_OF(wanted));
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        const struct upstream *got = &config->upstreams[i];
        const char *fields[] = {got->preset, upstream_api_name(got->api),
                                got->origin, got->base_path,
                                got->query,  got->key_header};
        for (size_t n = 0; n < COUNT_OF(fields); n++)
            assert_string_equal(fields[n], wanted[i][n]);
    }
    config_release(config);
}

TEST(variables_expand_after_parsing)
{
    static const char *const cases[][2] = {
        {"${A}", "one"},          {"x${A}y${A}", "xoneyone"}, {"${UNSET:-two}", "two"},
        {"${EMPTY:-two}", "two"}, {"${A:-two}", "one"},       {"$${A}", "${A}"},
        {"${PADDED}", "three"},   {"${YAML}", "a: [b] # c"},  {"${AGAIN}", "${A}"},
        {"'${A}'", "one"},        {"pa$$word", "pa$$word"},   {"007", "007"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer yaml = {0};
        buffer_printf(&yaml, "upstreams:\n  openai:\n    key: %s # ${UNSET}", cases[i][0]);
        struct config *config =
            config_text_load(buffer_text(&yaml), ENVIRONMENT("A=one", "EMPTY=", "PADDED= three\r\n",
                                                             "YAML=a: [b] # c", "AGAIN=${A}"));
        assert_string_equal(config->upstreams[0].key, cases[i][1]);
        config_release(config);
        buffer_free(&yaml);
    }
}

TEST(numbers_are_read_as_people_type_them)
{
    static const struct {
        const char *duration;
        int64_t ms;
        const char *size;
        int64_t bytes;
    } cases[] = {
        {"250ms", 250, "64KiB", 65536},       {"1.5s", 1500, "10MB", 10000000},
        {"30 s", 30000, "10 mb", 10000000},   {"90", 90000, "4096", 4096},
        {"2M", 120000, "1.5GiB", 1610612736}, {"1h30m", 5400000, "'1 MiB'", 1048576},
        {"1d", 86400000, "512Ki", 524288},    {"\"45 seconds\"", 45000, "${N}kB", 7000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer yaml = {0};
        buffer_printf(&yaml, "workers: 12.0\ndrain: %s\nlimits:\n  body: %s", cases[i].duration,
                      cases[i].size);
        struct config *config = config_text_load(buffer_text(&yaml), ENVIRONMENT("N=7"));
        assert_int_equal(config->workers, 12);
        assert_int_equal(config->drain_ms, cases[i].ms);
        assert_int_equal(config->limits.body, cases[i].bytes);
        config_release(config);
        buffer_free(&yaml);
    }
}

static void assert_sample(struct bytes yaml)
{
    struct buffer errors = {0};
    struct config *config = config_text_try(yaml, NULL, &errors);
    assert_string_equal(buffer_text(&errors), "");
    assert_int_equal(config->log_level, LOG_WARN);
    assert_string_equal(config->listen.text, "127.0.0.1:9000");
    config_release(config);
    buffer_free(&errors);
}

TEST(files_are_read_as_people_save_them)
{
    static const char *const forms[] = {
        "listen: 127.0.0.1:9000\nlog:\n  level: warn\n",
        "\xEF\xBB\xBFlisten: localhost:9000\r\n\r\nlog:\r\n    level: WARN \r\n",
        "---\nlisten: 9000\rlog: {level: 'Warn'}\n...\n---\n",
        "{\n\t\"listen\": \"http://127.0.0.1:9000/\",\n\t\"log\":{\"level\":\"warn\"}\n}",
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_sample(bytes_of(forms[i]));
    struct buffer utf16 = {0};
    buffer_append_text(&utf16, "\xFF\xFE");
    for (const char *at = forms[0]; *at; at++)
        buffer_append(&utf16, (struct bytes){(char[]){*at, 0}, 2});
    assert_sample(buffer_bytes(&utf16));
    buffer_free(&utf16);
}

TEST(a_key_file_lies_beside_the_config)
{
    static const char yaml[] = "upstreams:\n  openai:\n    key_file: key";
    config_text_write("key", BYTES("\xEF\xBB\xBF secret\r\n\n"));
    struct config *config = config_text_load(yaml, NULL);
    assert_string_equal(config->upstreams[0].key, "secret");
    assert_true(config->upstreams[0].has_credentials);
    config_release(config);

    config_text_write("key", BYTES("\n"));
    config_text_refused(yaml, NULL, 3, "is empty");
    config_text_write("key", BYTES("one\ntwo\n"));
    config_text_refused(yaml, NULL, 3, "has more than one line");
    config_text_write("key", BYTES("\xFF\xFEk\0\r\0\n\0"));
    config_text_refused(yaml, NULL, 3, "save it as UTF-8");
}

TEST(routes_are_named_and_sorted_by_path)
{
    struct config *config =
        config_text_load("routes:\n"
                         "  - {path: /, to: [openai]}\n"
                         "  - {path: v1/, models: fast, to: [OpenAI]}\n"
                         "  - {path: /v1, apis: [Anthropic], name: claude, to: [groq]}\n"
                         "  - {path: /v1, host: LLM.localhost, to: [groq]}\n"
                         "  - {path: /v1/embeddings, to: [groq]}\n",
                         NULL);
    static const char *const wanted[][2] = {
        {"/v1/embeddings", "/v1/embeddings"},
        {"/v1#1", "/v1"},
        {"claude", "/v1"},
        {"/v1#3", "/v1"},
        {"/", ""},
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        assert_string_equal(config->routes[i].name, wanted[i][0]);
        assert_string_equal(config->routes[i].path, wanted[i][1]);
    }
    assert_string_equal(config->routes[1].models.items[0], "fast");
    assert_int_equal(config->routes[2].apis, 1 << FAMILY_ANTHROPIC);
    assert_string_equal(config->routes[3].host, "llm.localhost");
    config_release(config);
}

TEST(set_keeps_types_order_and_digits)
{
    struct config *config =
        config_text_load("routes:\n"
                         "  - path: /\n"
                         "    to:\n"
                         "      - upstream: openai\n"
                         "        set:\n"
                         "          all:\n"
                         "            z: [12345678901234567890, 0.10, .5, 1e3, '7', True, ~]\n"
                         "            a: \"say \\\"${WORD}\\\"\\n\"\n"
                         "            n: ${N}\n"
                         "            date: 2023-10-16\n",
                         ENVIRONMENT("WORD=a\\b", "N=42"));
    assert_string_equal(config->routes[0].targets[0].set.items[0].value,
                        "{\"z\":[12345678901234567890,0.10,0.5,1e3,\"7\",true,null],"
                        "\"a\":\"say \\\"a\\\\b\\\"\\n\",\"n\":42,\"date\":\"2023-10-16\"}");
    config_release(config);
}

TEST(anchors_and_merges_share_settings)
{
    struct config *config = config_text_load(
        "upstreams:\n"
        "  east: &both {url: \"https://east.test\", api: openai, key: k,\n"
        "               prices: {m-mini: {input: 1}, m*: {input: 2, cached_input: 0}}}\n"
        "  west: {url: \"https://west.test\", <<: *both}\n",
        NULL);
    const struct upstream *west = &config->upstreams[1];
    assert_string_equal(west->origin, "https://west.test");
    assert_string_equal(west->key, "k");
    assert_float_equal(upstream_price(west, BYTES("m-mini"))->cached_input, 1, 0);
    assert_float_equal(upstream_price(west, BYTES("m-large"))->cached_input, 0, 0);
    assert_null(upstream_price(west, BYTES("other")));
    config_release(config);
}

TEST(proxy_variables_apply_unless_exempt)
{
    static const char *const cases[][2] = {
        {"url: https://llm.test", "http://tls.test:1"},
        {"url: http://llm.test", "socks5://all.test:2"},
        {"url: https://a.inside.test", ""},
        {"url: https://notinside.test", "http://tls.test:1"},
        {"url: https://192.0.2.7", ""},
        {"url: https://127.0.0.1:9", ""},
        {"url: https://localhost", ""},
        {"proxy: none", ""},
        {"proxy: own.test:3", "http://own.test:3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer yaml = {0};
        buffer_printf(&yaml, "upstreams:\n  openai:\n    %s", cases[i][0]);
        struct config *config = config_text_load(
            buffer_text(&yaml),
            ENVIRONMENT("HTTPS_PROXY=http://tls.test:1/", "all_proxy=socks5://all.test:2",
                        "no_proxy=.inside.test, 192.0.2.0/24"));
        assert_string_equal(config->upstreams[0].proxy, cases[i][1]);
        config_release(config);
        buffer_free(&yaml);
    }
}

TEST(the_admin_address_is_found_without_the_keys)
{
    struct buffer errors = {0};
    const char *file = config_text_write(
        "test.yaml", BYTES("upstreams: {openai: {key: '${UNSET}'}}\nadmin: {listen: 9, token: t}"));
    struct config *config = config_load_admin(file, NULL, &errors);
    assert_int_equal(errors.len, 0);
    assert_string_equal(config->admin.listen.text, "127.0.0.1:9");
    assert_string_equal(config->admin.token, "t");
    config_release(config);
}

RUN_TESTS(cmocka_unit_test(an_empty_file_is_every_preset_with_stock_policy),
          cmocka_unit_test(every_field_has_the_size_of_its_type),
          cmocka_unit_test(each_level_overrides_key_by_key),
          cmocka_unit_test(presets_fill_in_what_is_left_out),
          cmocka_unit_test(variables_expand_after_parsing),
          cmocka_unit_test(numbers_are_read_as_people_type_them),
          cmocka_unit_test(files_are_read_as_people_save_them),
          cmocka_unit_test(a_key_file_lies_beside_the_config),
          cmocka_unit_test(routes_are_named_and_sorted_by_path),
          cmocka_unit_test(set_keeps_types_order_and_digits),
          cmocka_unit_test(anchors_and_merges_share_settings),
          cmocka_unit_test(proxy_variables_apply_unless_exempt),
          cmocka_unit_test(the_admin_address_is_found_without_the_keys))
