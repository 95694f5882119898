#include "translate/answer_writing.h"

#include "api/sse.h"

#include <stdio.h>

struct buffer *event_begin(struct translation *translation, const char *type)
{
    struct buffer *out = translation->out;
    translation->event_start = sse_begin_object(out, type);
    return out;
}

void event_end(struct translation *translation)
{
    sse_end_object(translation->out, translation->event_start);
}

void write_identity(struct translation *translation, const char *prefix)
{
    if (!translation->id.text[0])
        translation->id = make_up_id(prefix, translation->seed, UINT64_MAX);
    emit_span(translation->out, "id", bytes_of(translation->id.text));
    emit_span(translation->out, "model", translation->model);
}

/* Writes SIDE_tokens, and opens SIDE_tokens_details. */
static void open_side(struct buffer *out, const char *side, int64_t tokens)
{
    char key[32];
    snprintf(key, sizeof key, "%s_tokens", side);
    emit_int(out, key, tokens);
    snprintf(key, sizeof key, "%s_tokens_details", side);
    emit_open(out, key, '{');
}

void write_openai_usage(struct translation *translation, const char *input, const char *output)
{
    struct buffer *out = translation->out;
    const struct usage *usage = &translation->usage;
    int64_t all_input = usage->input + usage->cached_input + usage->cache_write;
    emit_open(out, "usage", '{');
    open_side(out, input, all_input);
    emit_int(out, "cached_tokens", usage->cached_input);
    emit_int(out, "cache_write_tokens", usage->cache_write);
    emit_close(out, '}');
    open_side(out, output, usage->output);
    emit_int(out, "reasoning_tokens", translation->reasoning_tokens);
    emit_close(out, '}');
    emit_int(out, "total_tokens", all_input + usage->output);
    emit_close(out, '}');
}
