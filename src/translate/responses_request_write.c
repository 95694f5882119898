#include "translate/codec.h"
#include "translate/writing.h"

enum { SMALLEST_LIMIT = 16 };

static void write_text_part(struct job *job, const char *type, struct bytes span)
{
    emit_open(&job->out, NULL, '{');
    emit_text(&job->out, "type", type);
    emit_span(&job->out, "text", span);
    emit_close(&job->out, '}');
}

static void write_media_part(struct job *job, const struct part *part)
{
    struct buffer *out = &job->out;
    const struct media *media = &part->media;
    emit_open(out, NULL, '{');
    emit_text(out, "type", part->kind == PART_IMAGE ? "input_image" : "input_file");
    if (part->kind == PART_IMAGE) {
        write_media_url(job, "image_url", media);
        emit_span(out, "detail", media->label.len > 0 ? media->label : BYTES("auto"));
    } else if (media->data.len > 0) {
        write_file_data(job, media);
    } else {
        write_media_url(job, "file_url", media);
    }
    emit_close(out, '}');
}

static void write_input_parts(struct job *job, const struct parts *parts)
{
    for (const struct part *part = parts->first; part && job_goes_on(job); part = part->next)
        if (part->kind == PART_TEXT)
            write_text_part(job, "input_text", part->text);
        else
            write_media_part(job, part);
}

static void open_message(struct job *job, enum role role)
{
    emit_open(&job->out, NULL, '{');
    emit_text(&job->out, "type", "message");
    emit_text(&job->out, "role", role_name(role));
    emit_open(&job->out, "content", '[');
}

static void write_reasoning(struct job *job, struct bytes item)
{
    enum { ID, SUMMARY, ENCRYPTED, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, item, "id", "summary", "encrypted_content");
    if (scan_is_empty(field[ENCRYPTED]))
        return;
    struct buffer *out = &job->out;
    emit_open(out, NULL, '{');
    emit_text(out, "type", "reasoning");
    emit_raw(out, "id", field[ID]);
    emit_raw(out, "summary", is_given(field[SUMMARY]) ? field[SUMMARY] : BYTES("[]"));
    emit_raw(out, "encrypted_content", field[ENCRYPTED]);
    emit_close(out, '}');
}

static void write_assistant_part(struct job *job, const struct part *part)
{
    struct buffer *out = &job->out;
    if (part->kind == PART_REASONING) {
        write_reasoning(job, part->reasoning.json);
    } else if (part->kind == PART_CALL) {
        emit_open(out, NULL, '{');
        emit_text(out, "type", "function_call");
        emit_string(out, "call_id", part->call.id);
        emit_string(out, "name", part->call.name);
        write_arguments_string(job, part);
        emit_close(out, '}');
    } else {
        open_message(job, ROLE_ASSISTANT);
        write_text_part(job, "output_text", part->text);
        buffer_append_text(out, "]}");
    }
}

static void write_result(struct job *job, const struct part *part)
{
    struct buffer *out = &job->out;
    const struct parts *content = &part->result.content;
    emit_open(out, NULL, '{');
    emit_text(out, "type", "function_call_output");
    emit_string(out, "call_id", part->result.id);
    if (parts_have(content, PART_IMAGE) || parts_have(content, PART_DOCUMENT)) {
        emit_open(out, "output", '[');
        if (part->result.failed)
            write_text_part(job, "input_text", BYTES(FAILURE_PREFIX));
        write_input_parts(job, content);
        emit_close(out, ']');
    } else {
        write_joined_text(job, "output", part->result.failed ? FAILURE_PREFIX : "", content);
    }
    emit_close(out, '}');
}

static void write_turn(struct job *job, const struct turn *turn)
{
    if (turn->role != ROLE_ASSISTANT) {
        open_message(job, turn->role);
        write_input_parts(job, &turn->parts);
        buffer_append_text(&job->out, "]}");
        return;
    }
    for (const struct part *part = turn->parts.first; part && job_goes_on(job); part = part->next)
        write_assistant_part(job, part);
    for (const struct part *part = turn->results.first; part && job_goes_on(job); part = part->next)
        write_result(job, part);
}

static void write_input(const struct conversation *conversation)
{
    struct job *job = conversation->job;
    const struct turn *turn = conversation->first;
    /* JSON mode must be asked for in the input: the instructions do not count. */
    if (turn->role == ROLE_SYSTEM && turn->next && conversation->format.kind != FORMAT_JSON) {
        write_joined_text(job, "instructions", "", &turn->parts);
        turn = turn->next;
    }
    emit_open(&job->out, "input", '[');
    for (; turn && job_goes_on(job); turn = turn->next)
        write_turn(job, turn);
    emit_close(&job->out, ']');
}

static void write_text_settings(const struct conversation *conversation)
{
    struct buffer *out = &conversation->job->out;
    const struct output_format *format = &conversation->format;
    if (format->kind == FORMAT_TEXT && conversation->verbosity.len == 0)
        return;
    emit_open(out, "text", '{');
    if (format->kind != FORMAT_TEXT) {
        emit_open(out, "format", '{');
        emit_text(out, "type", format->kind == FORMAT_JSON ? "json_object" : "json_schema");
        if (format->kind == FORMAT_SCHEMA)
            write_format_members(conversation->job, format);
        emit_close(out, '}');
    }
    emit_raw(out, "verbosity", conversation->verbosity);
    emit_close(out, '}');
}

static void write_reasoning_settings(const struct conversation *conversation)
{
    struct job *job = conversation->job;
    struct buffer *out = &job->out;
    enum effort effort = quirks_fit_effort(&job->quirks, conversation->effort);
    if (effort != EFFORT_UNSET) {
        emit_open(out, "reasoning", '{');
        emit_text(out, "effort", effort_name(effort));
        if (conversation->show_reasoning && effort != EFFORT_NONE)
            emit_text(out, "summary", "auto");
        emit_close(out, '}');
    }
    if (quirks_reasons(&job->quirks, effort))
        emit_raw(out, "include", BYTES("[\"reasoning.encrypted_content\"]"));
}

void responses_write_request(struct conversation *conversation)
{
    struct job *job = conversation->job;
    struct buffer *out = &job->out;
    if (conversation->stop.len > 0)
        job_unable(job, conversation->stop_field, "Responses has no stop sequences");
    emit_open(out, NULL, '{');
    emit_string(out, "model", job->order->model);
    write_input(conversation);
    if (conversation->tools)
        write_openai_tools(conversation);
    write_text_settings(conversation);
    write_reasoning_settings(conversation);
    if (conversation->limit > 0)
        emit_int(out, "max_output_tokens",
                 conversation->limit < SMALLEST_LIMIT ? SMALLEST_LIMIT : conversation->limit);
    write_openai_settings(conversation);
    emit_bool(out, "store", false); /* the client's API did not ask for a copy to be kept */
    emit_close(out, '}');
}
