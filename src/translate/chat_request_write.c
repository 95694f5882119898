#include "translate/codec.h"
#include "translate/writing.h"

enum { MOST_STOPS = 4 };

static void write_part(struct job *job, const struct part *part)
{
    struct buffer *out = &job->out;
    emit_open(out, NULL, '{');
    if (part->kind == PART_TEXT) {
        emit_text(out, "type", "text");
        emit_span(out, "text", part->text);
    } else if (part->kind == PART_IMAGE) {
        emit_text(out, "type", "image_url");
        emit_open(out, "image_url", '{');
        write_media_url(job, "url", &part->media);
        if (text_among(part->media.label, "low high"))
            emit_span(out, "detail", part->media.label);
        emit_close(out, '}');
    } else {
        if (part->media.data.len == 0) {
            job->at = part->at;
            job_unable(job, NULL, "chat takes a document as data, not by its URL");
        }
        emit_text(out, "type", "file");
        emit_open(out, "file", '{');
        write_file_data(job, &part->media);
        emit_close(out, '}');
    }
    emit_close(out, '}');
}

static void write_plain_turn(struct job *job, const struct turn *turn, enum role role)
{
    struct buffer *out = &job->out;
    const struct part *first = turn->parts.first;
    emit_open(out, NULL, '{');
    emit_text(out, "role", role_name(role));
    if (turn->role != ROLE_USER || (first->kind == PART_TEXT && !first->next)) {
        write_joined_text(job, "content", "", &turn->parts);
    } else {
        emit_open(out, "content", '[');
        for (const struct part *part = first; part && job_goes_on(job); part = part->next)
            write_part(job, part);
        emit_close(out, ']');
    }
    emit_close(out, '}');
}

static void write_calls(struct job *job, const struct turn *turn)
{
    struct buffer *out = &job->out;
    struct bytes extra = NO_BYTES;
    bool first = true;
    emit_open(out, "tool_calls", '[');
    for (const struct part *part = turn->parts.first; part && job_goes_on(job); part = part->next) {
        if (part->kind == PART_REASONING && extra.len == 0)
            extra = scan_member(part->reasoning.json, "extra_content");
        if (part->kind != PART_CALL)
            continue;
        emit_open(out, NULL, '{');
        emit_string(out, "id", part->call.id);
        emit_text(out, "type", "function");
        emit_open(out, "function", '{');
        emit_string(out, "name", part->call.name);
        write_arguments_string(job, part);
        emit_close(out, '}');
        emit_raw(out, "extra_content", extra);
        if (first && extra.len == 0 && job_has(job, NEEDS_THOUGHT_SIGNATURE))
            emit_raw(out, "extra_content", BYTES(STAND_IN_EXTRA_CONTENT));
        emit_close(out, '}');
        extra = NO_BYTES;
        first = false;
    }
    emit_close(out, ']');
}

static void write_reasoning_content(struct job *job, const struct turn *turn)
{
    emit_open(&job->out, "reasoning_content", '"');
    size_t start = job->out.len;
    for (const struct part *part = turn->parts.first; part; part = part->next)
        if (part->kind == PART_REASONING) {
            struct bytes sealed = scan_member(part->reasoning.json, "reasoning_content");
            buffer_append(&job->out,
                          sealed.len > 0 ? scan_string_raw(sealed) : part->reasoning.text);
        }
    if (job->out.len == start)
        buffer_append_text(&job->out, STAND_IN_REASONING);
    emit_close(&job->out, '"');
}

static void write_reasoning_details(struct job *job, const struct turn *turn)
{
    struct buffer *out = &job->out;
    size_t start = out->len;
    bool any = false;
    emit_open(out, "reasoning_details", '[');
    for (const struct part *part = turn->parts.first; part; part = part->next)
        if (part->kind == PART_REASONING) {
            struct bytes detail = scan_member(part->reasoning.json, "reasoning_detail");
            emit_raw(out, NULL, detail);
            any |= detail.len > 0;
        }
    emit_close(out, ']');
    if (!any)
        out->len = start;
}

static void write_assistant_turn(struct job *job, const struct turn *turn)
{
    struct buffer *out = &job->out;
    emit_open(out, NULL, '{');
    emit_text(out, "role", "assistant");
    if (parts_have(&turn->parts, PART_TEXT))
        write_joined_text(job, "content", "", &turn->parts);
    else
        emit_raw(out, "content", BYTES("null"));
    write_reasoning_details(job, turn);
    if (turn->results.first) {
        if (job_has(job, NEEDS_REASONING_CONTENT))
            write_reasoning_content(job, turn);
        write_calls(job, turn);
    }
    emit_close(out, '}');
}

static bool has_media(const struct part *result)
{
    return parts_have(&result->result.content, PART_IMAGE) ||
           parts_have(&result->result.content, PART_DOCUMENT);
}

/* A tool message holds only text, so the rest follows in a user message. */
static void write_media_of_results(struct job *job, const struct part *result)
{
    struct buffer *out = &job->out;
    emit_open(out, NULL, '{');
    emit_text(out, "role", "user");
    emit_open(out, "content", '[');
    for (; result && job_goes_on(job); result = result->next) {
        if (!has_media(result))
            continue;
        emit_open(out, NULL, '{');
        emit_text(out, "type", "text");
        emit_open(out, "text", '"');
        buffer_append_text(out, "From the result of tool call ");
        emit_escaped(out, result->result.id);
        buffer_append_text(out, ":\"}");
        for (const struct part *part = result->result.content.first; part; part = part->next)
            if (part->kind != PART_TEXT)
                write_part(job, part);
    }
    emit_close(out, ']');
    emit_close(out, '}');
}

static void write_results(struct job *job, const struct parts *results, bool user_is_next)
{
    struct buffer *out = &job->out;
    bool any_media = false;
    for (const struct part *part = results->first; part && job_goes_on(job); part = part->next) {
        const struct parts *content = &part->result.content;
        const char *prefix = part->result.failed ? FAILURE_PREFIX : "";
        if (!part->result.failed && content->first && !parts_have(content, PART_TEXT))
            prefix = "The result follows in the next user message.";
        emit_open(out, NULL, '{');
        emit_text(out, "role", "tool");
        emit_string(out, "tool_call_id", part->result.id);
        write_joined_text(job, "content", prefix, content);
        emit_close(out, '}');
        any_media |= has_media(part);
    }
    if (results->first && (any_media || user_is_next) && job_has(job, NO_USER_AFTER_RESULT))
        emit_raw(out, NULL, BYTES(BRIDGE_MESSAGE));
    if (any_media)
        write_media_of_results(job, results->first);
}

static void write_messages(struct conversation *conversation)
{
    struct job *job = conversation->job;
    const struct turn *turn = conversation->last;
    if (turn->role == ROLE_ASSISTANT && !turn->results.first &&
        job_has(job, NO_LAST_ASSISTANT_TURN))
        conversation_ask_to_continue(conversation);
    emit_open(&job->out, "messages", '[');
    for (turn = conversation->first; turn && job_goes_on(job); turn = turn->next) {
        bool only_user = turn != conversation->first && job_has(job, NO_LATE_SYSTEM);
        if (turn->role == ROLE_ASSISTANT)
            write_assistant_turn(job, turn);
        else
            write_plain_turn(job, turn, only_user ? ROLE_USER : turn->role);
        write_results(job, &turn->results, turn->next && turn->next->role != ROLE_ASSISTANT);
    }
    emit_close(&job->out, ']');
}

static void write_format(struct job *job, const struct output_format *format)
{
    struct buffer *out = &job->out;
    emit_open(out, "response_format", '{');
    emit_text(out, "type", format->kind == FORMAT_JSON ? "json_object" : "json_schema");
    if (format->kind == FORMAT_SCHEMA) {
        emit_open(out, "json_schema", '{');
        write_format_members(job, format);
        emit_close(out, '}');
    }
    emit_close(out, '}');
}

static void write_limit(struct job *job, int64_t limit)
{
    /* Both names in one request are refused. */
    if (limit == 0 || job_set_value(job, "max_tokens").len > 0 ||
        job_set_value(job, "max_completion_tokens").len > 0)
        return;
    bool new_name = job_is_for_openai(job) && !job_has(job, NEEDS_MAX_TOKENS);
    emit_int(&job->out, new_name ? "max_completion_tokens" : "max_tokens", limit);
}

static void write_stop(const struct conversation *conversation)
{
    size_t count = 0;
    struct bytes item;
    for (struct scan_cursor walk = scan_array(conversation->stop); scan_next_item(&walk, &item);)
        count++;
    if (count > MOST_STOPS)
        job_unable(conversation->job, conversation->stop_field, "chat takes at most four");
    emit_raw(&conversation->job->out, "stop", conversation->stop);
}

enum effort chat_fit_effort(struct job *job, enum effort effort, bool has_tools)
{
    if (job_has(job, NO_CHAT))
        job_unable(job, "model", "this model is served only through Responses");
    if (!has_tools || !job_has(job, NO_CHAT_TOOLS_WITH_REASONING) ||
        !quirks_reasons(&job->quirks, effort))
        return quirks_fit_effort(&job->quirks, effort);
    if (quirks_reasons(&job->quirks, EFFORT_NONE))
        job_unable(job, "tools", "this model takes tools only through Responses");
    return EFFORT_NONE;
}

void chat_write_request(struct conversation *conversation)
{
    struct job *job = conversation->job;
    struct buffer *out = &job->out;
    emit_open(out, NULL, '{');
    emit_string(out, "model", job->order->model);
    write_messages(conversation);
    if (conversation->tools)
        write_openai_tools(conversation);
    if (conversation->format.kind != FORMAT_TEXT)
        write_format(job, &conversation->format);
    write_limit(job, conversation->limit);
    write_stop(conversation);
    enum effort effort = chat_fit_effort(job, conversation->effort, conversation->tools != NULL);
    if (effort != EFFORT_UNSET)
        emit_text(out, "reasoning_effort", effort_name(effort));
    emit_raw(out, "verbosity", conversation->verbosity);
    write_openai_settings(conversation);
    if (job->order->stream && !quirks_refuse_field(&job->quirks, BYTES("stream_options")))
        emit_raw(out, "stream_options", BYTES("{\"include_usage\":true}"));
    emit_close(out, '}');
}
