#include "base/random.h"
#include "policy/classify.h"
#include "policy/error_body.h"
#include "support/unit.h"

#define NOW_MS INT64_C(1700000000000) /* Tue, 14 Nov 2023 22:13:20 GMT */
#define CODED(code) "{\"error\":{\"message\":\"No.\",\"code\":\"" code "\"}}"
#define TYPED(type) "{\"type\":\"error\",\"error\":{\"type\":\"" type "\",\"message\":\"No.\"}}"
#define SAYING(words) "{\"error\":{\"type\":\"invalid_request_error\",\"message\":\"" words "\"}}"
#define VIOLATING(id) "{\"error\":{\"details\":[{\"violations\":[{\"quotaId\":\"" id "\"}]}]}}"

/* lines is "name: value" lines. */
static struct verdict judge(struct evidence evidence, const char *lines)
{
    struct headers headers = {0};
    for (struct bytes rest = bytes_of(lines); rest.len > 0;) {
        struct bytes value = bytes_split(&rest, '\n');
        struct bytes name = bytes_split(&value, ':');
        headers_add(&headers, name, bytes_trim(value));
    }
    evidence.headers = &headers;
    evidence.wall_ms = NOW_MS;
    struct verdict verdict = classify_error(&evidence);
    headers_free(&headers);
    return verdict;
}

static struct verdict judge_model(int status, const char *body, const char *headers)
{
    return judge((struct evidence){.status = status, .body = bytes_of(body), .own_key = true},
                 headers);
}

TEST(a_models_error_is_judged_by_code_then_words_then_status)
{
    static const struct {
        int status;
        enum attempt_class class;
        const char *body;
    } cases[] = {
        {408, CLASS_UNAVAILABLE, ""},
        {524, CLASS_UNAVAILABLE, "error code: 524"},
        {529, CLASS_UNAVAILABLE, TYPED("overloaded_error")},
        {500, CLASS_SERVER, "<html>"},
        {429, CLASS_RATE_LIMIT, SAYING("You exceeded your current quota")},
        {498, CLASS_RATE_LIMIT, CODED("capacity_exceeded")},
        {400, CLASS_RATE_LIMIT, CODED("rate_limit_exceeded")},
        {402, CLASS_RATE_LIMIT,
         "{\"error\":{\"code\":402,\"metadata\":{\"limit_source\":\"openrouter_in_flight_budget\"}}"
         "}"},
        {429, CLASS_QUOTA, TYPED("insufficient_quota")},
        {429, CLASS_QUOTA, CODED("project_spend_limit_exceeded")},
        {429, CLASS_QUOTA,
         "{\"error\":{\"type\":\"rate_limit_error\",\"details\":{\"error_code\":"
         "\"enforced_spend_limit_reached\"}}}"},
        {429, CLASS_QUOTA,
         "[{\"error\":{\"details\":[{\"retryDelay\":\"3s\"},{\"violations\":[{\"quotaId\":"
         "\"RequestsPerDay\"}]}]}}]"},
        {429, CLASS_QUOTA, SAYING("Please retry after 86400 seconds.")},
        {429, CLASS_QUOTA, VIOLATING("DailyTokens")},
        {429, CLASS_RATE_LIMIT, VIOLATING("RequestsPerMinute")},
        {429, CLASS_QUOTA, SAYING("Limit of free-models-per-day exceeded")},
        {429, CLASS_QUOTA, SAYING("Limit reached on tokens per day")},
        {429, CLASS_RATE_LIMIT, SAYING("Over 'GenerateContent input token count limit'")},
        {400, CLASS_CONTEXT, SAYING("Unable to, because the input token count is 9")},
        {402, CLASS_RATE_LIMIT, SAYING("Try again in 2s")},
        {403, CLASS_AUTH, "Not with this key"},
        {403, CLASS_FILTERED, SAYING("Your input was flagged")},
        {404, CLASS_NOT_FOUND, ""},
        {400, CLASS_FILTERED, "{\"error\":{\"innererror\":{\"code\":\"content_filter\"}}}"},
        {400, CLASS_QUOTA, "data: " TYPED("insufficient_quota") "\n\n"},
        {400, CLASS_QUOTA, "event: error\r\ndata: " TYPED("insufficient_quota") "\r\n\r\n"},
        {400, CLASS_QUOTA, SAYING("Your credit balance is too low.")},
        {402, CLASS_QUOTA, "{\"error\":\"Pay.\"}"},
        {400, CLASS_AUTH, "{\"error\":{\"details\":[{\"reason\":\"API_KEY_INVALID\"}]}}"},
        {403, CLASS_AUTH, TYPED("permission_error")},
        {403, CLASS_UNAVAILABLE, "<!DOCTYPE html>"},
        {403, CLASS_UNAVAILABLE, "error code: 1010"},
        {403, CLASS_FILTERED, "{\"error\":{\"code\":403,\"metadata\":{\"flagged_input\":\"x\"}}}"},
        {403, CLASS_NOT_FOUND, CODED("model_not_found")},
        {410, CLASS_NOT_FOUND, ""},
        {400, CLASS_NOT_FOUND,
         "{\"object\":\"error\",\"type\":\"invalid_model\",\"code\":\"1500\"}"},
        {500, CLASS_CONTEXT,
         "{\"error\":{\"code\":500,\"message\":\"Context size has been exceeded\"}}"},
        {429, CLASS_CONTEXT,
         "{\"error\":{\"code\":\"rate_limit_exceeded\",\"message\":\"Request too large for x\"}}"},
        {413, CLASS_CONTEXT, "<html>"},
        {400, CLASS_FILTERED,
         "{\"error\":{\"inner_error\":{\"code\":\"ResponsibleAIPolicyViolation\"}}}"},
        {400, CLASS_FILTERED,
         "{\"error\":{\"code\":\"content_filter\",\"message\":\"the prompt is too long\"}}"},
        {400, CLASS_INVALID_ANSWER, CODED("tool_use_failed")},
        {400, CLASS_BAD_REQUEST, SAYING("Unknown parameter")},
        {422, CLASS_BAD_REQUEST, "{\"object\":\"error\",\"message\":{\"detail\":[]}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct verdict verdict = judge_model(cases[i].status, cases[i].body, NULL);
        if (verdict.class != cases[i].class || verdict.status != cases[i].status)
            fail_msg("%d %s is %s", cases[i].status, cases[i].body,
                     class_rule(verdict.class)->name);
    }
}

TEST(an_error_under_200_gets_the_status_that_it_should_have_had)
{
    static const struct {
        int status;
        enum attempt_class class;
        const char *body;
    } cases[] = {
        {529, CLASS_UNAVAILABLE, TYPED("overloaded_error")},
        {400, CLASS_BAD_REQUEST, SAYING("No.")},
        {400, CLASS_CONTEXT, CODED("context_length_exceeded")},
        {429, CLASS_RATE_LIMIT, "{\"type\":\"error\",\"code\":\"rate_limit_exceeded\"}"},
        {429, CLASS_RATE_LIMIT, "{\"error\":{\"code\":\"429\"}}"},
        {429, CLASS_QUOTA, "{\"response\":{\"error\":{\"code\":\"insufficient_quota\"}}}"},
        {402, CLASS_QUOTA, "{\"error\":{\"code\":402,\"message\":\"Insufficient balance\"}}"},
        {429, CLASS_QUOTA, SAYING("Your credit balance is too low.")},
        {401, CLASS_AUTH, CODED("invalid_api_key")},
        {404, CLASS_NOT_FOUND, CODED("model_not_found")},
        {503, CLASS_UNAVAILABLE, "{\"error\":{\"code\":503,\"status\":400}}"},
        {500, CLASS_SERVER, "{\"response\":{\"error\":{\"code\":\"server_error\"}}}"},
        {503, CLASS_UNAVAILABLE, "{\"choices\":[{\"error\":{\"code\":503}}]}"},
        {502, CLASS_UNAVAILABLE, "{\"choices\":[{\"finish_reason\":\"error\"}]}"},
        {502, CLASS_UNAVAILABLE, "{\"x_groq\":{\"error\":\"over capacity\"}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct verdict verdict = judge_model(200, cases[i].body, "x-should-retry: false");
        if (verdict.class != cases[i].class || verdict.status != cases[i].status)
            fail_msg("%s is %d %s", cases[i].body, verdict.status, class_rule(verdict.class)->name);
        assert_int_equal(verdict.effect, EFFECT_UNKNOWN);
        assert_int_equal(verdict.advice, ADVICE_NONE);
    }
}

TEST(a_tool_is_judged_by_its_status_alone)
{
    struct evidence evidence = {.body = BYTES(CODED("insufficient_quota")), .tool = true};
    static const int verdicts[] = {400, 401, 402, 403, 404, 409, 410, 413};
    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        evidence.status = verdicts[i];
        assert_int_equal(judge(evidence, NULL).class, CLASS_BAD_REQUEST);
    }
    evidence.status = 429;
    assert_int_equal(judge(evidence, NULL).class, CLASS_RATE_LIMIT);
    evidence.status = 401;
    evidence.own_key = true;
    assert_int_equal(judge(evidence, NULL).class, CLASS_AUTH);
}

TEST(only_a_plain_refusal_has_no_effect)
{
    for (int status = 400; status < 600; status++) {
        bool refused =
            status == 401 || status == 403 || status == 408 || status == 425 || status == 429;
        struct evidence evidence = {.status = status, .tool = true};
        assert_int_equal(judge(evidence, NULL).effect == EFFECT_NONE, refused);
        assert_int_equal(judge(evidence, "retry-after: 1").effect == EFFECT_NONE,
                         refused || status == 503);
    }
    assert_int_equal(classify_fault(FAULT_REFUSED, false).effect, EFFECT_NONE);
    assert_int_equal(classify_fault(FAULT_REFUSED, true).effect, EFFECT_UNKNOWN);
}

TEST(hints_are_read_in_every_form)
{
    static const struct {
        int64_t ms;
        const char *headers;
        const char *body;
    } cases[] = {
        {1500, "Retry-After: 1.5", ""},
        {40000, "Retry-After: Tue, 14 Nov 2023 22:14:00 GMT", ""},
        {40000, "Retry-After: Tuesday, 14-Nov-23 22:14:00 GMT", ""},
        {40000, "Retry-After: Tue Nov 14 22:14:00 2023", ""},
        {7000, "Retry-After: Tue, 14 Nov 2023 20:00:07 GMT\nDate: Tue, 14 Nov 2023 20:00:00 GMT",
         ""},
        {0, "Retry-After: Tue, 14 Nov 2023 22:00:00 GMT", ""},
        {21, "retry-after-ms: 20.5\nretry-after: 9", SAYING("try again in 3s")},
        {1000, "retry-after-ms: 0\nretry-after: 1", ""},
        {48940, "",
         "{\"error\":{\"message\":\"Please retry in "
         "48.9399s.\",\"details\":[{\"retryDelay\":\"48s\"}]}}"},
        {62000, "", SAYING("Please try again in 1m2s. Or pay.")},
        {20, "", SAYING("Try again in 20ms.")},
        {30000, "", "{\"cloudflare_error\":true,\"retry_after\":30}"},
        {120, "x-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 120ms", ""},
        {40250,
         "anthropic-ratelimit-tokens-remaining: 0\n"
         "anthropic-ratelimit-tokens-reset: 2023-11-14T23:14:00.25+01:00",
         ""},
        {9000, "x-ratelimit-remaining: 0\nx-ratelimit-reset: 1700000009", ""},
        {9500, "x-ratelimit-remaining: 0\nx-ratelimit-reset: 1700000009500", ""},
        {30000, "RateLimit: \"day\";r=9;t=7000, \"minute\";r=0;t=30", ""},
        {NO_HINT, "x-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: -1", ""},
        {NO_HINT, "x-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 0", ""},
        {NO_HINT, "x-ratelimit-remaining-requests: 7\nx-ratelimit-reset-requests: 9h", ""},
        {NO_HINT, "Retry-After: soon\nretry-after-ms: -5", SAYING("Try again in 2 regions")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t ms = judge_model(429, cases[i].body, cases[i].headers).hint_ms;
        if (ms != cases[i].ms)
            fail_msg("%s %s gave %lld", cases[i].headers, cases[i].body, (long long)ms);
    }
}

TEST(a_refusal_of_reasoning_is_recognised)
{
    const char *signature = SAYING("messages.1.content.0: Invalid `signature` in `thinking` block");
    assert_true(judge_model(400, signature, NULL).foreign_reasoning);
    assert_true(judge_model(400, CODED("invalid_encrypted_content"), NULL).foreign_reasoning);
    assert_false(judge_model(400, SAYING("thinking.type: bad"), NULL).foreign_reasoning);
    assert_false(judge_model(500, signature, NULL).foreign_reasoning);
}

TEST(only_an_identifier_is_kept_as_the_code)
{
    assert_string_equal(judge_model(400, CODED("a_b.c-1"), NULL).code, "a_b.c-1");
    assert_string_equal(judge_model(400, CODED("what the user wrote"), NULL).code, "");
}

static void assert_message(const char *body, const char *expected)
{
    struct buffer message = {0};
    error_message(bytes_of(body), &message);
    assert_string_equal(buffer_text(&message), expected);
    buffer_free(&message);
}

TEST(the_message_is_found_in_every_shape)
{
    assert_message(SAYING("a\\nb"), "a\nb");
    assert_message("[{\"error\":{\"message\":\"listed\"}}]", "listed");
    assert_message("{\"error\":\"bare\"}", "bare");
    assert_message("{\"error\":\"Bad Request\",\"message\":\"beside\"}", "beside");
    assert_message("{\"detail\":\"detail\"}", "detail");
    assert_message("{\"error\":{\"message\":\"Outer\",\"metadata\":{\"raw\":\"inner\"}}}",
                   "Outer: inner");
    assert_message("plain words\n", "plain words");
    assert_message("<html>page</html>", "");
    assert_message("\x1F\x8B\x08", "");
}

TEST(any_bytes_give_a_failure_and_a_short_message)
{
    static const char seed[] =
        "{\"error\":{\"code\":429,\"message\":\"retry in 3s \\u00e9\",\"details\":"
        "[{\"retryDelay\":\"1s\"}],\"metadata\":{\"raw\":\"r\",\"headers\":{}}}}";
    struct random random = {5};
    for (int round = 0; round < 20000; round++) {
        char body[sizeof seed + 600];
        memset(body, round % 2 ? ' ' : 'x', sizeof body);
        memcpy(body, seed, sizeof seed - 1);
        body[random_next(&random) % sizeof seed] = (char)random_next(&random);
        struct evidence evidence = {.status = round % 3 ? 200 : 429, .body = {body, sizeof body}};
        struct verdict verdict = judge(evidence, NULL);
        assert_int_not_equal(verdict.class, CLASS_OK);
        assert_in_range(verdict.status, 400, 599);
        struct buffer message = {0};
        error_message(evidence.body, &message);
        assert_true(message.len <= 400);
        buffer_free(&message);
    }
}

TEST(every_class_and_fault_has_its_words)
{
    for (int class = 0; class < CLASS_COUNT; class ++)
        assert_non_null(class_rule((enum attempt_class) class)->name);
    for (int fault = FAULT_NONE + 1; fault < FAULT_COUNT; fault++) {
        assert_non_null(fault_words((enum fault)fault));
        assert_non_null(fault_proxy_status((enum fault)fault));
        assert_int_not_equal(classify_fault((enum fault)fault, true).class, CLASS_OK);
    }
}

TEST(advice_to_retry_is_dropped_where_the_status_misled)
{
    const char *quota = TYPED("insufficient_quota");
    assert_int_equal(judge_model(429, "", "x-should-retry: TRUE").advice, ADVICE_RETRY);
    assert_int_equal(judge_model(503, "", "x-should-retry: false").advice, ADVICE_NO_RETRY);
    assert_int_equal(judge_model(503, "", "x-should-retry: maybe").advice, ADVICE_NONE);
    assert_int_equal(judge_model(429, quota, "x-should-retry: true").advice, ADVICE_NONE);
    assert_int_equal(judge_model(429, quota, "x-should-retry: false").advice, ADVICE_NO_RETRY);
}

TEST(every_place_gives_its_code_the_most_particular_first)
{
    struct error_body error = error_body_read(
        BYTES("{\"status_code\":\"i\",\"status\":\"h\",\"type\":\"g\",\"innererror\":{\"code\":"
              "\"f\"},\"code\":\"e\",\"metadata\":{\"limit_source\":\"d\"},\"details\":[{"
              "\"reason\":\"c\"}],\"choices\":[{\"finish_reason\":\"a\"}]}"));
    assert_int_equal(error.code_count, 8);
    assert_bytes(error.codes[0], "a");
    assert_bytes(error.codes[7], "i");
}

TEST(a_long_message_is_cut_between_characters)
{
    static const int lengths[] = {300, 30000};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct buffer body = {0};
        struct buffer message = {0};
        buffer_append_text(&body, "{\"error\":\"x");
        for (int n = 0; n < lengths[i]; n++)
            buffer_append_text(&body, "\xC3\xA9");
        buffer_append_text(&body, "\"}");
        buffer_append_text(&message, "Said: ");
        error_message(buffer_bytes(&body), &message);
        assert_int_equal(message.len, strlen("Said: ") + 399);
        assert_memory_equal(message.data, "Said: x\xC3\xA9", 9);
        buffer_free(&body);
        buffer_free(&message);
    }
}

RUN_TESTS(cmocka_unit_test(a_models_error_is_judged_by_code_then_words_then_status),
          cmocka_unit_test(an_error_under_200_gets_the_status_that_it_should_have_had),
          cmocka_unit_test(a_tool_is_judged_by_its_status_alone),
          cmocka_unit_test(only_a_plain_refusal_has_no_effect),
          cmocka_unit_test(hints_are_read_in_every_form),
          cmocka_unit_test(a_refusal_of_reasoning_is_recognised),
          cmocka_unit_test(only_an_identifier_is_kept_as_the_code),
          cmocka_unit_test(the_message_is_found_in_every_shape),
          cmocka_unit_test(any_bytes_give_a_failure_and_a_short_message),
          cmocka_unit_test(every_class_and_fault_has_its_words),
          cmocka_unit_test(advice_to_retry_is_dropped_where_the_status_misled),
          cmocka_unit_test(every_place_gives_its_code_the_most_particular_first),
          cmocka_unit_test(a_long_message_is_cut_between_characters))
