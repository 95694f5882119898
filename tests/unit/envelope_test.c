/* What Breakwater itself says to clients. */
#include "api/envelope.h"
#include "base/scan.h"
#include "support/api_recordings.h"
#include "support/api_streams.h"

static struct buffer out;

/* What was written to out since the last call. */
static struct bytes written(void)
{
    struct bytes copy = exact_copy(buffer_bytes(&out));
    buffer_free(&out);
    return copy;
}

static void expect_within(struct bytes text, const char *part)
{
    if (!bytes_find(text, quoted(part)))
        fail_msg("%s is not in %.*s", part, BYTES_ARG(text));
}

static const struct own_error limited = {
    .code = ERROR_RATE_LIMITED,
    .status = 429,
    .message = {"Wait.", 5},
    .retryable = true,
    .retry_after_ms = 2050,
    .request_id = "r",
};

TEST(each_family_has_its_own_envelope)
{
#define OURS "'retryable':true,'retry_after_ms':2050,'request_id':'r','attempts':[]"
    envelope_write(FAMILY_OPENAI, &limited, &out);
    expect_text(written(),
                "{'error':{'code':'RATE_LIMITED','type':'breakwater_error','message':'Wait.'," OURS
                "}}");
    envelope_write(FAMILY_ANTHROPIC, &limited, &out);
    expect_text(written(),
                "{'type':'error','error':{'code':'RATE_LIMITED','type':'rate_limit_error',"
                "'message':'Wait.'," OURS "},'request_id':'r'}");
    envelope_write(FAMILY_GEMINI, &limited, &out);
    expect_text(written(),
                "{'error':{'code':429,'status':'RESOURCE_EXHAUSTED','message':'Wait.','details':["
                "{'@type':'type.googleapis.com/google.rpc.ErrorInfo','reason':'RATE_LIMITED',"
                "'domain':'breakwater'},{'@type':'type.googleapis.com/google.rpc.RetryInfo',"
                "'retryDelay':'2.050s'}]," OURS "}}");
}

TEST(attempts_are_listed_and_waits_are_not)
{
    struct step steps[] = {
        {.upstream = "a",
         .model = "m\"\xFF",
         .ended_ms = 41,
         .message = "two\nlines",
         .verdict = {.class = CLASS_UNAVAILABLE, .status = 503}},
        {.kind = STEP_WAIT},
        {.upstream = "b", .detail = "connection refused", .verdict = {.class = CLASS_CONNECT}},
    };
    struct own_error error = limited;
    error.ledger = &(struct ledger){.steps = steps, .step_count = COUNT_OF(steps)};
    error.retry_after_ms = NO_HINT;
    envelope_write(FAMILY_HTTP, &error, &out);
    expect_within(written(), "'retry_after_ms':null,'request_id':'r','attempts':[{'upstream':'a',"
                             "'model':'m\\'\\ufffd','class':'unavailable','status':503,"
                             "'message':'two\\nlines','ms':41},{'upstream':'b','class':'connect',"
                             "'message':'connection refused','ms':0}]}}");
}

TEST(any_bytes_can_be_attached_up_to_a_limit)
{
    struct buffer body = {0};
    append_repeated(&body, "\xE2\x82\xAC", 100000);
    body.data[0] = '\0';
    struct own_error error = limited;
    error.upstream_status = 500;
    error.upstream_body = buffer_bytes(&body);
    envelope_write(FAMILY_HTTP, &error, &out);
    struct bytes envelope = written();
    assert_true(is_strict_json(envelope));
    assert_in_range(envelope.len, 64 * 1024, 65 * 1024);
    expect_within(envelope, "'upstream_response':{'status':500,'body':'\\u0000");
    expect_within(envelope, "'truncated':true}");
    buffer_free(&body);
}

TEST(a_lost_thread_is_said_where_the_sdk_looks)
{
    struct own_error error = limited;
    error.thread_lost = true;
    envelope_write(FAMILY_ANTHROPIC, &error, &out);
    expect_text(scan_member(scan_member(written(), "error"), "details"),
                "{'error_code':'thread_not_found'}");
}

TEST(an_overflow_gets_the_words_that_clients_compact_on)
{
    static const char *const signs[] = {
        [FAMILY_OPENAI] = "'code':'context_length_exceeded'",
        [FAMILY_ANTHROPIC] = "'invalid_request_error','message':'prompt is too long",
        [FAMILY_GEMINI] = "'code':400,'status':'INVALID_ARGUMENT','message':'The input token count",
    };
    const char *body = "{'type':'error','error':{'code':500,'type':'x','message':'9000 > 8192'}}";
    for (enum api_family family = FAMILY_OPENAI; family <= FAMILY_GEMINI; family++) {
        struct verdict verdict = {.class = CLASS_SERVER, .status = 500, .hint_ms = NO_HINT};
        assert_true(envelope_fits(family, &verdict, quoted(body)));
        verdict.class = CLASS_CONTEXT;
        assert_false(envelope_fits(family, &verdict, quoted(body)));
        envelope_reword(family, &verdict, quoted(body), &out);
        struct bytes reworded = written();
        expect_within(reworded, signs[family]);
        expect_within(reworded, ": 9000 > 8192'");
    }
}

/* Returns whether body fitted its own API's clients as it was. */
static bool check_rewording(enum api_family own, int status, struct bytes body)
{
    struct headers none = {0};
    struct verdict verdict =
        classify_error(&(struct evidence){.status = status, .headers = &none, .body = body});
    for (enum api_family family = FAMILY_OPENAI; family <= FAMILY_HTTP; family++) {
        envelope_reword(family, &verdict, body, &out);
        struct bytes reworded = written();
        if (!is_strict_json(reworded) || !envelope_fits(family, &verdict, reworded))
            fail_msg("%.*s became %.*s", BYTES_ARG(body), BYTES_ARG(reworded));
    }
    return envelope_fits(own, &verdict, body);
}

TEST(any_body_can_be_reworded_to_fit)
{
    static const char *const unfit[] = {
        "",
        "<html>",
        "Bad gateway",
        "{'error':'words'}",
        "{'object':'error','message':'flat'}",
        "[{'error':{'code':429,'message':'wrapped'}}]",
        "{'error':{'message':{}}}",
        "{'response':{'error':{'code':'context_length_exceeded','message':'long'}}}"};
    struct random random = {4};
    for (size_t i = 0; i < COUNT_OF(unfit); i++) {
        assert_false(check_rewording(FAMILY_OPENAI, 502, quoted(unfit[i])));
        for (int round = 0; round < 200; round++)
            check_rewording(FAMILY_OPENAI, round % 2 ? 200 : 418,
                            mutated(quoted(unfit[i]), &random));
    }
}

static void check_recording(const struct recorded_answer *answer)
{
    if (answer->status < 400)
        return;
    bool fits = check_rewording(dialect_family(answer->dialect), (int)answer->status, answer->body);
    struct bytes file = bytes_of(answer->file);
    if (!fits && (bytes_starts_with(file, "openai-") || answer->dialect != DIALECT_CHAT))
        fail_msg("%s is its API's own wording", answer->file);
}

TEST(recorded_errors_fit_or_can_be_made_to)
{
    for_each_recorded_answer(check_recording);
}

TEST(error_frames_are_those_that_the_sdks_raise_on)
{
    static const struct {
        struct stream_position position;
        const char *frame;
    } cases[] = {
        {{DIALECT_CHAT, FRAMING_SSE, true, 0}, DATA("{'error':{'message':'m'}}")},
        {{DIALECT_NONE, FRAMING_SSE, true, 0}, DATA("{'error':{'message':'m'}}")},
        {{DIALECT_MESSAGES, FRAMING_SSE, true, 0}, TYPED("error", ",'error':{'message':'m'}")},
        {{DIALECT_RESPONSES, FRAMING_SSE, true, 9},
         TYPED("error", ",'sequence_number':9,'code':'upstream_error','message':'m','param':null,"
                        "'error':{'type':'upstream_error','code':'upstream_error','message':'m'}")},
        {{DIALECT_GEMINI, FRAMING_SSE, true, 0}, DATA("{'error':{'code':502,'message':'m'}}")},
        {{DIALECT_GEMINI, FRAMING_ARRAY, true, 0}, ",{'error':{'code':502,'message':'m'}}"},
        {{DIALECT_GEMINI, FRAMING_ARRAY, false, 0}, "[{'error':{'code':502,'message':'m'}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        frame_error(&cases[i].position, 502, quoted("{\n'error':{\r\n'message':'m'\n}\n}"), &out);
        expect_text(written(), cases[i].frame);
        frame_error(&cases[i].position, 502, quoted("{'error':null}"), &out);
        expect_within(written(), "The upstream failed.");
    }
}

TEST(keepalives_and_comments_disturb_no_sdk)
{
    static const struct {
        struct stream_position position;
        const char *frame;
    } cases[] = {
        {{DIALECT_CHAT, FRAMING_SSE, true, 0}, ": keep-alive\n\n"},
        {{DIALECT_MESSAGES, FRAMING_SSE, false, 0}, TYPED("ping", "")},
        {{DIALECT_RESPONSES, FRAMING_SSE, false, 0}, ": keep-alive\n\n"},
        {{DIALECT_RESPONSES, FRAMING_SSE, true, 9}, TYPED("keepalive", ",'sequence_number':8")},
        {{DIALECT_GEMINI, FRAMING_ARRAY, true, 0}, " "},
        {{DIALECT_GEMINI, FRAMING_SSE, true, 0}, "\n\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        frame_keepalive(&cases[i].position, &out);
        expect_text(written(), cases[i].frame);
        frame_comment(&cases[i].position, BYTES("a\r\ndata: b"), &out);
        expect_text(written(),
                    cases[i].position.dialect != DIALECT_GEMINI ? ": a  data: b\n\n" : "");
    }
}

RUN_TESTS(cmocka_unit_test(each_family_has_its_own_envelope),
          cmocka_unit_test(attempts_are_listed_and_waits_are_not),
          cmocka_unit_test(any_bytes_can_be_attached_up_to_a_limit),
          cmocka_unit_test(a_lost_thread_is_said_where_the_sdk_looks),
          cmocka_unit_test(an_overflow_gets_the_words_that_clients_compact_on),
          cmocka_unit_test(any_body_can_be_reworded_to_fit),
          cmocka_unit_test(recorded_errors_fit_or_can_be_made_to),
          cmocka_unit_test(error_frames_are_those_that_the_sdks_raise_on),
          cmocka_unit_test(keepalives_and_comments_disturb_no_sdk))
