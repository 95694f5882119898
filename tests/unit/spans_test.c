/* Spans of what is hard to stage over sockets. tests/e2e/traces.test.mjs has the rest. */
#include "base/scan.h"
#include "observe/spans.h"
#include "support/config_text.h"
#include "support/observe_ledgers.h"
#include "support/unit.h"

static struct buffer json;

/* The span of a ledger's only step, at the upstream that settings describe. Takes the ledger. */
static struct bytes span_of(struct ledger *ledger, const char *settings, struct request_facts facts)
{
    json.len = 0;
    buffer_printf(&json, "upstreams: {a: {%s}}\nroutes: [{path: /, to: [a]}]", settings);
    struct config *config = config_text_load(buffer_text(&json), NULL);
    json.len = 0;
    buffer_append_char(&json, '[');
    struct traced_call call = {.ledger = ledger, .route = config->routes, .facts = &facts};
    assert_int_equal(spans_write(&call, &json), 2);
    buffer_append_char(&json, ']');
    config_release(config);
    ledger_free(ledger);

    struct bytes span;
    assert_int_equal(scan_document(buffer_bytes(&json), &span), SCAN_OK);
    struct scan_cursor cursor = scan_array(span);
    assert_true(scan_next_item(&cursor, &span) && scan_next_item(&cursor, &span));
    return span;
}

static void assert_attribute(struct bytes span, const char *key, const char *expected)
{
    struct bytes name;
    struct bytes value = NO_BYTES;
    struct scan_cursor cursor = scan_array(scan_member(span, "attributes"));
    for (struct bytes item; scan_next_item(&cursor, &item);) {
        struct scan_cursor typed = scan_object(scan_member(item, "value"));
        if (scan_string_is(scan_member(item, "key"), key))
            scan_next_member(&typed, &name, &value);
    }
    assert_bytes(scan_kind(value) == SCAN_STRING ? scan_string_raw(value) : value, expected);
}

TEST(an_attempt_names_its_operation_provider_and_server)
{
    static const struct {
        const char *settings;
        struct request_facts facts;
        const char *expected[4];
    } cases[] = {
        {"preset: mistral",
         {.endpoint = ENDPOINT_EMBEDDINGS},
         {"embeddings m", "mistral_ai", "api.mistral.ai", "443"}},
        {"preset: gemini",
         {.dialect = DIALECT_GEMINI},
         {"generate_content m", "gcp.gemini", "generativelanguage.googleapis.com", "443"}},
        {"preset: groq", {.dialect = DIALECT_RESPONSES}, {"chat m", "groq", "api.groq.com", "443"}},
        {"url: 'http://[::1]:8000/v1', api: openai-chat",
         {.dialect = DIALECT_COMPLETIONS},
         {"text_completion m", "openai", "::1", "8000"}},
        {"url: 'http://[::1]/v1', api: openai",
         {.endpoint = ENDPOINT_STATE},
         {"POST", "", "::1", "80"}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ledger *ledger = sample_ledger(1, OUTCOME_OK);
        sample_attempt(ledger, 0, "m", CLASS_OK, 5);
        struct bytes span = span_of(ledger, cases[i].settings, cases[i].facts);
        assert_bytes(scan_string_raw(scan_member(span, "name")), cases[i].expected[0]);
        assert_attribute(span, "gen_ai.provider.name", cases[i].expected[1]);
        assert_attribute(span, "server.address", cases[i].expected[2]);
        assert_attribute(span, "server.port", cases[i].expected[3]);
        assert_bytes(scan_member(span, "endTimeUnixNano"), "\"1767323045011000000\"");
    }
}

static struct bytes span_using(struct usage usage, double cost)
{
    struct ledger *ledger = sample_ledger(1, OUTCOME_OK);
    struct step *step = sample_attempt(ledger, 0, "m", CLASS_OK, 5);
    step->usage = usage;
    step->priced = true;
    step->cost = cost;
    return span_of(ledger, "preset: openai", (struct request_facts){.dialect = DIALECT_CHAT});
}

TEST(input_includes_cached_tokens_and_any_count_stays_json)
{
    struct bytes span = span_using((struct usage){1, 20, 300, 4, false}, 1.5e-7);
    assert_attribute(span, "gen_ai.usage.input_tokens", "321");
    assert_attribute(span, "gen_ai.usage.cache_read.input_tokens", "20");
    assert_attribute(span, "gen_ai.usage.cache_write.input_tokens", "300");
    assert_attribute(span, "breakwater.cost", "1.5e-07");
    span = span_using((struct usage){INT64_MAX, 1, 1, 0, false}, __builtin_inf());
    assert_attribute(span, "gen_ai.usage.input_tokens", "9223372036854775807");
    assert_attribute(span, "breakwater.cost", "");
}

TEST(a_failed_probe_is_a_get_and_an_error)
{
    struct ledger *ledger = sample_ledger(1, OUTCOME_FAILED);
    struct step *step = sample_attempt(ledger, 0, "m", CLASS_CONNECT, 5);
    step->kind = STEP_PROBE;
    step->verdict.fault = FAULT_REFUSED;
    step->injected = true;
    struct bytes span = span_of(ledger, "preset: openai", (struct request_facts){0});
    assert_bytes(scan_member(span, "name"), "\"probe\"");
    assert_bytes(scan_member(span, "status"), "{\"code\":2,\"message\":\"connection refused\"}");
    assert_attribute(span, "error.type", "connect");
    assert_attribute(span, "http.request.method", "GET");
    assert_attribute(span, "breakwater.injected", "true");
}

RUN_TESTS(cmocka_unit_test(an_attempt_names_its_operation_provider_and_server),
          cmocka_unit_test(input_includes_cached_tokens_and_any_count_stays_json),
          cmocka_unit_test(a_failed_probe_is_a_get_and_an_error))
