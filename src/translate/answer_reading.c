#include "translate/answer_reading.h"

#include "api/sse.h"
#include "base/alloc.h"

#include <ctype.h>

enum { LONGEST_MODEL = 256, LONGEST_REASON = 40 };

struct bytes read_event_type(const struct translation *translation, struct bytes value)
{
    if (value.len > 0)
        return scan_string_raw(value);
    struct held joined = {.budget = translation->arena.budget};
    struct frame frame = {0};
    sse_parse(translation->raw_event, &joined, &frame);
    held_free(&joined);
    return frame.name;
}

void require_kind(struct translation *translation, struct bytes value, enum scan_kind kind)
{
    if (scan_kind(value) != kind && !scan_is_empty(value))
        translation_break(translation,
                          "the answer has content in a form that its API does not have");
}

struct bytes required_text(struct translation *translation, struct bytes value)
{
    if (scan_kind(value) != SCAN_NUMBER)
        require_kind(translation, value, SCAN_STRING);
    return token_span(value);
}

struct scan_cursor required_list(struct translation *translation, struct bytes value)
{
    require_kind(translation, value, SCAN_ARRAY);
    return scan_array(value);
}

void read_model(struct translation *translation, struct bytes value)
{
    struct bytes span = scan_string_raw(value);
    if (translation->model_named || span.len == 0 || span.len > LONGEST_MODEL)
        return;
    translation->model = arena_copy(&translation->arena, span);
    translation->model_named = true;
}

/* Compatible servers pass on the words of whatever is behind them, so the list is one for all. */
static const struct {
    enum stop stop;
    const char *words;
} reasons[] = {
    {STOP_DONE, "stop tool_calls function_call end_turn stop_sequence tool_use"},
    {STOP_LIMIT, "length max_tokens max_output_tokens model_length model_context_window_exceeded "
                 "pause_turn repetition"},
    {STOP_FILTER, "content_filter content_filtered refusal safety recitation prohibited_content "
                  "blocklist spii sensitive guardrail_intervened"},
};

static const char failed_reasons[] =
    "schema_enforcement_failed malformed_function_call function_call_filter abort";

void read_stop_reason(struct translation *translation, struct bytes value, enum stop otherwise)
{
    struct bytes rest = scan_string_raw(value);
    if (rest.len == 0)
        return;
    char word[LONGEST_REASON];
    bytes_store(word, sizeof word, bytes_split(&rest, ':')); /* Gemini adds a detail */
    for (char *letter = word; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (text_among(bytes_of(word), failed_reasons))
        translation_break(translation, "the target gave up on its answer");
    enum stop stop = otherwise;
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (text_among(bytes_of(word), reasons[i].words))
            stop = reasons[i].stop;
    if (stop > translation->stop)
        translation->stop = stop;
}

void read_reasoning_tokens(struct translation *translation, struct bytes usage)
{
    if (scan_kind(usage) != SCAN_OBJECT)
        return;
    struct bytes details[2];
    SCAN_INTO(details, usage, "completion_tokens_details", "output_tokens_details");
    struct bytes counts[2];
    SCAN_INTO(counts, details[!is_given(details[0])], "reasoning_tokens", "thinking_tokens");
    int64_t count = 0;
    if (scan_int(counts[!is_given(counts[0])], &count) && count >= 0 && count <= INT32_MAX)
        translation->reasoning_tokens = count;
}

void remember(struct table *table, struct bytes key, void *value)
{
    if (key.len > 0 && table_get(table, key) != value)
        table_set(table, arena_copy(table->arena, key), value);
}

struct bytes wrap_state(struct translation *translation, const char *key, struct bytes value)
{
    struct buffer *state = &translation->scratch;
    state->len = 0;
    emit_open(state, NULL, '{');
    emit_raw(state, key, value);
    emit_close(state, '}');
    return buffer_bytes(state);
}
