#include "translate/writing.h"

#include "translate/schema.h"

void write_joined_text(struct job *job, const char *key, const char *prefix,
                       const struct parts *parts)
{
    emit_open(&job->out, key, '"');
    buffer_append_text(&job->out, prefix);
    const char *separator = "";
    for (const struct part *part = parts->first; part; part = part->next)
        if (part->kind == PART_TEXT) {
            buffer_append_text(&job->out, separator);
            buffer_append(&job->out, part->text);
            separator = "\\n\\n";
        }
    emit_close(&job->out, '"');
}

bool parts_have(const struct parts *parts, enum part_kind kind)
{
    for (const struct part *part = parts->first; part; part = part->next)
        if (part->kind == kind)
            return true;
    return false;
}

void write_media_url(struct job *job, const char *key, const struct media *media)
{
    struct buffer *out = &job->out;
    if (media->url.len > 0) {
        emit_span(out, key, media->url);
        return;
    }
    emit_open(out, key, '"');
    buffer_append_text(out, "data:");
    buffer_append(out, media->type);
    buffer_append_text(out, ";base64,");
    buffer_append(out, media->data);
    emit_close(out, '"');
}

void write_file_data(struct job *job, const struct media *media)
{
    /* A name is required, and a title is none: OpenAI goes by the extension. */
    bool is_pdf = bytes_is(media->type, "application/pdf");
    emit_open(&job->out, "filename", '"');
    buffer_append(&job->out, media->label.len > 0 ? media->label : BYTES("document"));
    if (is_pdf && !bytes_ends_with(media->label, ".pdf"))
        buffer_append_text(&job->out, ".pdf");
    emit_close(&job->out, '"');
    write_media_url(job, "file_data", media);
}

void write_arguments_string(struct job *job, const struct part *call)
{
    if (scan_kind(call->call.arguments) == SCAN_STRING)
        emit_raw(&job->out, "arguments", call->call.arguments);
    else
        emit_string(&job->out, "arguments", call->call.arguments);
}

/* Chat nests a function's details, and Responses does not. Returns the braces that close it. */
static const char *open_function(struct job *job, const char *key, struct bytes name)
{
    bool nested = job->order->to == DIALECT_CHAT;
    emit_open(&job->out, key, '{');
    emit_text(&job->out, "type", "function");
    if (nested)
        emit_open(&job->out, "function", '{');
    emit_string(&job->out, "name", name);
    return nested ? "}}" : "}";
}

static void write_function(struct job *job, const struct tool *tool)
{
    const char *braces = open_function(job, NULL, tool->name);
    if (tool->description.len > 0)
        emit_span(&job->out, "description", tool->description);
    bool has_schema = !scan_is_empty(tool->schema);
    emit_raw(&job->out, "parameters", has_schema ? tool->schema : BYTES(NO_ARGUMENTS_SCHEMA));
    if (has_schema && job_has(job, NEEDS_PROPERTIES) &&
        !scan_member(tool->schema, "properties").len) {
        job->out.len--;
        buffer_append_text(&job->out, ",\"properties\":{}}");
    }
    bool strict = tool->strict && schema_is_strict_for_openai(job, tool->schema);
    if (strict || job->order->to == DIALECT_RESPONSES) /* which is strict unless told not to be */
        emit_bool(&job->out, "strict", strict);
    buffer_append_text(&job->out, braces);
}

void write_openai_tools(const struct conversation *conversation)
{
    struct job *job = conversation->job;
    emit_open(&job->out, "tools", '[');
    for (const struct tool *tool = conversation->tools; tool && job_goes_on(job); tool = tool->next)
        write_function(job, tool);
    emit_close(&job->out, ']');
    if (conversation->choice == CHOICE_NAMED)
        buffer_append_text(&job->out, open_function(job, "tool_choice", conversation->chosen));
}

void write_format_members(struct job *job, const struct output_format *format)
{
    struct buffer *out = &job->out;
    emit_raw(out, "name", format->name.len > 0 ? format->name : BYTES("\"answer\""));
    emit_raw(out, "description", format->description);
    emit_raw(out, "schema", format->schema);
    emit_bool(out, "strict", format->strict && schema_is_strict_for_openai(job, format->schema));
}

void write_openai_settings(const struct conversation *conversation)
{
    static const char *const modes[] = {
        [CHOICE_AUTO] = "auto", [CHOICE_NONE] = "none", [CHOICE_REQUIRED] = "required"};
    struct job *job = conversation->job;
    struct buffer *out = &job->out;
    if (conversation->choice != CHOICE_UNSET && conversation->choice != CHOICE_NAMED)
        emit_text(out, "tool_choice", modes[conversation->choice]);
    if (conversation->one_call)
        emit_bool(out, "parallel_tool_calls", false);
    emit_raw(out, "temperature", conversation->temperature);
    emit_raw(out, "top_p", conversation->top_p);
    if (job_has(job, TAKES_OPENAI_EXTRAS)) {
        emit_raw(out, "prompt_cache_key", conversation->cache_key);
        emit_raw(out, "prompt_cache_retention", conversation->cache_retention);
    }
    if (job->order->stream)
        emit_bool(out, "stream", true);
}
