/* Writes the answer to GET .../models. An alias has no date, so each has the epoch. */
#include "api/request.h"
#include "base/emit.h"

static void write_model(enum api_family family, const char *model, struct buffer *out)
{
    emit_open(out, NULL, '{');
    if (family == FAMILY_GEMINI) {
        emit_open(out, "name", '"');
        buffer_append_text(out, "models/");
        emit_escaped(out, bytes_of(model));
        emit_close(out, '"');
        emit_text(out, "displayName", model);
        emit_raw(out, "supportedGenerationMethods", BYTES("[\"generateContent\",\"countTokens\"]"));
    } else if (family == FAMILY_ANTHROPIC) {
        emit_text(out, "type", "model");
        emit_text(out, "id", model);
        emit_text(out, "display_name", model);
        emit_text(out, "created_at", "1970-01-01T00:00:00Z");
    } else {
        emit_text(out, "id", model);
        emit_text(out, "object", "model");
        emit_int(out, "created", 0);
        emit_text(out, "owned_by", "breakwater");
    }
    emit_close(out, '}');
}

void model_list_write(enum api_family family, const struct string_list *models, struct buffer *out)
{
    buffer_append_char(out, '{');
    if (family == FAMILY_OPENAI || family == FAMILY_HTTP)
        emit_text(out, "object", "list");
    emit_open(out, family == FAMILY_GEMINI ? "models" : "data", '[');
    for (size_t i = 0; i < models->count; i++)
        write_model(family, models->items[i], out);
    emit_close(out, ']');
    if (family == FAMILY_ANTHROPIC) {
        emit_bool(out, "has_more", false);
        if (models->count > 0) {
            emit_text(out, "first_id", models->items[0]);
            emit_text(out, "last_id", models->items[models->count - 1]);
        }
    }
    emit_close(out, '}');
}
