/* What is read from an upstream's refusal: its class, retry hints, rate limits and context window,
 * and how it is said to a client. Choices: the status, and flags. Parts: headers, and the body. */
#include "api/envelope.h"
#include "base/duration.h"
#include "policy/overflow.h"
#include "policy/readings.h"
#include "support/models.h"

static void check_limits(const struct headers *headers)
{
    struct reading readings[MEASURE_COUNT];
    if (!readings_from_headers(headers, FUZZ_WALL_MS, readings))
        return;
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        if (readings[i].limit == 0)
            continue;
        REQUIRE(readings[i].limit > 0 && readings[i].remaining >= 0);
        REQUIRE(readings[i].reset_ms <= DURATION_MAX_MS);
        struct meter meter = {0};
        for (int64_t now_ms = 1000; now_ms <= 3000; now_ms += 1000) {
            meter_learn(&meter, &readings[i], &(struct witness){.sent_ms = now_ms - 1}, now_ms);
            readings[i].remaining /= 2;
        }
    }
}

static void check_durations(const struct headers *headers)
{
    for (size_t i = 0; i < headers->count; i++) {
        int64_t ms;
        int64_t again;
        if (!duration_parse(headers->items[i].value, &ms))
            continue;
        struct duration_text text = duration_text(ms);
        REQUIRE(ms >= 0 && ms <= DURATION_MAX_MS);
        REQUIRE(duration_parse(bytes_of(text.text), &again) && again == ms);
    }
}

static void check_overflow(struct bytes body, int status)
{
    struct overflow overflow = overflow_read(body, status);
    REQUIRE(overflow.limit >= 0 && overflow.prompt >= 0 && overflow.output >= 0);
    struct refused_prompt refused = {.size = 8000000, .max_output = 4096};
    struct aim aim = overflow_aim(&overflow, &refused);
    REQUIRE(aim.room < refused.size && aim.step > 0);
}

static void check_wording(enum dialect dialect, const struct verdict *verdict, struct bytes body,
                          struct memory_budget *budget)
{
    enum api_family family = dialect_family(dialect);
    struct buffer envelope = {0};
    if (envelope_fits(family, verdict, body))
        buffer_append(&envelope, body);
    else
        envelope_reword(family, verdict, body, &envelope);
    struct bytes said = buffer_bytes(&envelope);
    REQUIRE_OBJECT(said);
    REQUIRE_OF(said, envelope_fits(family, verdict, said));

    struct buffer frame = {0};
    frame_error(&(struct stream_position){dialect, FRAMING_SSE, true, 1}, verdict->status, said,
                &frame);
    struct listener client = {.dialect = dialect, .budget = budget};
    REQUIRE_OF(buffer_bytes(&frame),
               hear_stream(&client, buffer_bytes(&frame)).verdict == HEARD_BROKEN);
    buffer_free(&envelope);
    buffer_free(&frame);
}

static void check_own_error(struct bytes body, int status)
{
    struct buffer message = {0};
    struct buffer envelope = {0};
    error_message(body, &message);
    REQUIRE(message.len <= 400);
    envelope_write(FAMILY_HTTP,
                   &(struct own_error){.code = ERROR_OUTCOME_UNKNOWN,
                                       .status = 502,
                                       .message = buffer_bytes(&message),
                                       .request_id = "request",
                                       .upstream_status = status,
                                       .upstream_body = body},
                   &envelope);
    REQUIRE_OBJECT(buffer_bytes(&envelope));
    REQUIRE_OF(buffer_bytes(&envelope), !bytes_find(buffer_bytes(&envelope), BYTES("\n")));
    buffer_free(&message);
    buffer_free(&envelope);
}

void fuzz(struct input *input)
{
    static const int statuses[] = {429, 400, 500, 503, 200, 401, 403, 404,
                                   413, 529, 402, 408, 409, 422, 502, 504};
    static const enum dialect dialects[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES,
                                            DIALECT_GEMINI};
    struct headers headers = input_headers(input);
    struct evidence evidence = {.status = INPUT_PICK(input, statuses),
                                .headers = &headers,
                                .body = input_next_part(input),
                                .wall_ms = FUZZ_WALL_MS};
    size_t flags = input_choose(input, 4);
    evidence.own_key = flags & 1;
    evidence.tool = flags & 2 && evidence.status != 200;

    struct verdict verdict = classify_error(&evidence);
    REQUIRE(verdict.class > CLASS_OK && verdict.class < CLASS_CANCELLED);
    REQUIRE(verdict.status >= 400 && verdict.status <= 599);
    REQUIRE(verdict.hint_ms >= NO_HINT && verdict.hint_ms <= DURATION_MAX_MS);
    for (const char *letter = verdict.code; *letter; letter++)
        REQUIRE_OF(bytes_of(verdict.code), *letter > ' ' && *letter <= '~' && *letter != '"');

    check_limits(&headers);
    check_durations(&headers);
    check_overflow(evidence.body, evidence.status);
    check_own_error(evidence.body, evidence.status);
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        check_wording(dialects[i], &verdict, evidence.body, &input->plenty);
    headers_free(&headers);
}
