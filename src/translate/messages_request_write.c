#include "api/base64.h"
#include "translate/codec.h"
#include "translate/schema.h"
#include "translate/thinking.h"
#include "translate/writing.h"

enum {
    MOST_BREAKPOINTS = 4,
    MOST_STRICT_TOOLS = 20,
    SMALLEST_CACHED_BODY = 4096, /* nothing under 1,024 tokens is cached */
};

static bool is_system(const struct turn *turn)
{
    return turn->role <= ROLE_DEVELOPER;
}

static bool is_refused(const struct part *part)
{
    if (part->kind == PART_REASONING)
        return part->reasoning.json.len == 0;
    return part->kind == PART_TEXT && span_is_blank(part->text);
}

/* Returns whether more than reasoning is left. */
static bool remove_refused(struct parts *parts)
{
    struct part *last = NULL;
    for (struct part **link = &parts->first; *link;) {
        if (is_refused(*link)) {
            *link = (*link)->next;
            continue;
        }
        last = (*link)->kind == PART_REASONING ? last : *link;
        link = &(*link)->next;
    }
    *(last ? &last->next : &parts->first) = NULL;
    parts->last = last;
    return last != NULL;
}

static void move_parts(struct parts *to, struct parts *from)
{
    if (!from->first)
        return;
    *(to->last ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (struct parts){0};
}

static void append_turn(struct conversation *conversation, enum role role, struct parts *parts)
{
    struct turn *turn = conversation->last;
    if (!parts->first)
        return;
    if (!turn || turn->role != role) {
        turn = arena_alloc(&conversation->job->arena, sizeof *turn);
        turn->role = role;
        *(conversation->last ? &conversation->last->next : &conversation->first) = turn;
        conversation->last = turn;
    }
    move_parts(&turn->parts, parts);
}

/* Text behind a call makes Anthropic miss the call's result. */
static void put_text_before_calls(struct parts *parts)
{
    struct parts front = {0};
    struct parts back = {0};
    for (struct part *part = parts->first, *next; part; part = next) {
        next = part->next;
        part->next = NULL;
        bool behind = part->kind == PART_CALL || (back.first && part->kind != PART_TEXT);
        move_parts(behind ? &back : &front, &(struct parts){part, part});
    }
    move_parts(&front, &back);
    *parts = front;
}

/* Leaves user and assistant turns that alternate, with results in front of a user's own words, and
 * returns the system prompt. */
static struct parts arrange(struct conversation *conversation)
{
    struct parts system = {0};
    struct turn *turn = conversation->first;
    conversation->first = conversation->last = NULL;
    for (; turn && job_goes_on(conversation->job); turn = turn->next) {
        put_text_before_calls(&turn->parts);
        remove_refused(&turn->parts);
        for (struct part *part = turn->results.first; part; part = part->next)
            remove_refused(&part->result.content);
        bool user_is_due = !conversation->last || conversation->last->role == ROLE_ASSISTANT;
        if (is_system(turn) && (turn->next || !user_is_due))
            move_parts(&system, &turn->parts);
        else
            append_turn(conversation, is_system(turn) ? ROLE_USER : turn->role, &turn->parts);
        append_turn(conversation, ROLE_USER, &turn->results);
    }
    /* To OpenAI a last assistant turn is history; here it would be words to go on from. */
    if (conversation->last && conversation->last->role == ROLE_ASSISTANT &&
        !conversation->job->order->prefilled)
        conversation_ask_to_continue(conversation);
    return system;
}

static size_t count_breakpoints(struct parts *parts)
{
    size_t count = 0;
    for (struct part *part = parts->first; part; part = part->next) {
        if (part->kind == PART_RESULT)
            for (struct part *inner = part->result.content.first; inner; inner = inner->next) {
                part->cache |= inner->cache;
                inner->cache = false;
            }
        count += part->cache;
    }
    return count;
}

static void clear_breakpoints(struct parts *parts, size_t *count)
{
    for (struct part *part = parts->first; part && *count > MOST_BREAKPOINTS; part = part->next) {
        *count -= part->cache;
        part->cache = false;
    }
}

/* OpenAI caches unasked, and its clients count on that. Writing to Anthropic's cache costs extra,
 * so it is done only where another turn is likely. The marks go on blocks, since not every cloud
 * takes the top-level form. */
static void place_breakpoints(struct conversation *conversation, struct parts *system)
{
    size_t count = count_breakpoints(system);
    for (struct turn *turn = conversation->first; turn; turn = turn->next)
        count += count_breakpoints(&turn->parts);
    bool goes_on = conversation->tools || conversation->first != conversation->last;
    bool large = conversation->job->order->body.len >= SMALLEST_CACHED_BODY;
    if (count == 0 && (conversation->cache_key.len > 0 || (goes_on && large))) {
        conversation->last->parts.last->cache = true;
        if (system->last)
            system->last->cache = true;
    }
    for (struct turn *turn = conversation->first; turn; turn = turn->next)
        clear_breakpoints(&turn->parts, &count);
    clear_breakpoints(system, &count);
}

static void write_text_source(struct job *job, const struct media *media)
{
    struct buffer digits = {0};
    span_unescape(media->data, &digits);
    job->scratch.len = 0;
    if (!base64_decode(buffer_bytes(&digits), &job->scratch))
        job_malformed(job, NULL, "its data is not base64");
    buffer_free(&digits);
    emit_text(&job->out, "type", "text");
    emit_text(&job->out, "media_type", "text/plain");
    emit_string(&job->out, "data", buffer_bytes(&job->scratch));
}

static void write_media(struct job *job, const struct part *part)
{
    struct buffer *out = &job->out;
    const struct media *media = &part->media;
    bool image = part->kind == PART_IMAGE;
    struct bytes type = bytes_is(media->type, "image/jpg") ? BYTES("image/jpeg") : media->type;
    emit_text(out, "type", image ? "image" : "document");
    emit_open(out, "source", '{');
    if (media->data.len == 0) {
        if (!bytes_starts_with_caseless(media->url, "http"))
            job_unable(job, NULL, "is neither a web address nor a data URL");
        emit_text(out, "type", "url");
        emit_span(out, "url", media->url);
    } else if (!image && bytes_starts_with(type, "text/")) {
        write_text_source(job, media);
    } else {
        if (!text_among(type,
                        image ? "image/jpeg image/png image/gif image/webp" : "application/pdf"))
            job_unable(job, NULL, "the target does not take this media type");
        emit_text(out, "type", "base64");
        emit_string(out, "media_type", type);
        emit_span(out, "data", media->data);
    }
    emit_close(out, '}');
    if (!image && media->label.len > 0)
        emit_span(out, "title", media->label);
}

static void write_thinking_block(struct buffer *out, struct bytes block)
{
    enum { THINKING, SIGNATURE, DATA, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, block, "thinking", "signature", "data");
    emit_text(out, "type", field[DATA].len > 0 ? "redacted_thinking" : "thinking");
    emit_raw(out, "thinking", field[THINKING]);
    emit_raw(out, "signature", field[SIGNATURE]);
    emit_raw(out, "data", field[DATA]);
}

static void write_call(struct job *job, const struct part *part)
{
    struct bytes input = part->call.arguments;
    if (scan_kind(input) == SCAN_STRING) {
        job->scratch.len = 0;
        span_unescape(scan_string_raw(input), &job->scratch);
        scan_document(buffer_bytes(&job->scratch), &input);
    }
    if (scan_kind(input) != SCAN_OBJECT)
        job_unable(job, "arguments", "the target takes only a JSON object");
    emit_text(&job->out, "type", "tool_use");
    emit_string(&job->out, "id", part->call.id);
    emit_string(&job->out, "name", part->call.name);
    emit_raw(&job->out, "input", input);
}

static void write_blocks(struct job *job, const char *key, const struct parts *parts);

static void write_block(struct job *job, const struct part *part)
{
    struct buffer *out = &job->out;
    job->at = part->at;
    emit_open(out, NULL, '{');
    if (part->kind == PART_TEXT) {
        emit_text(out, "type", "text");
        emit_span(out, "text", part->text);
    } else if (part->kind == PART_REASONING) {
        write_thinking_block(out, part->reasoning.json);
    } else if (part->kind == PART_CALL) {
        write_call(job, part);
    } else if (part->kind == PART_RESULT) {
        emit_text(out, "type", "tool_result");
        emit_string(out, "tool_use_id", part->result.id);
        write_blocks(job, "content", &part->result.content);
    } else {
        write_media(job, part);
    }
    if (part->cache)
        emit_raw(out, "cache_control", BYTES("{\"type\":\"ephemeral\"}"));
    emit_close(out, '}');
    job->at = (struct place){0};
}

static void write_blocks(struct job *job, const char *key, const struct parts *parts)
{
    const struct part *part = parts->first;
    if (!part)
        return;
    if (part->kind == PART_TEXT && !part->next && !part->cache) {
        emit_span(&job->out, key, part->text);
        return;
    }
    emit_open(&job->out, key, '[');
    for (; part && job_goes_on(job); part = part->next)
        write_block(job, part);
    emit_close(&job->out, ']');
}

static void write_input_schema(struct job *job, struct bytes schema)
{
    enum { TYPE, ANY_OF, ONE_OF, ALL_OF, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, schema, "type", "anyOf", "oneOf", "allOf");
    if (field[ANY_OF].len || field[ONE_OF].len || field[ALL_OF].len ||
        (field[TYPE].len > 0 && !scan_string_is(field[TYPE], "object")))
        job_unable(job, "parameters", "the target takes only a plain object at the top");
    if (scan_is_empty(schema)) {
        emit_raw(&job->out, "input_schema", BYTES(NO_ARGUMENTS_SCHEMA));
    } else if (field[TYPE].len > 0) {
        emit_raw(&job->out, "input_schema", schema);
    } else {
        emit_raw(&job->out, "input_schema", BYTES("{\"type\":\"object\","));
        buffer_append(&job->out, bytes_skip(schema, 1));
    }
}

static void write_tools(const struct conversation *conversation)
{
    struct job *job = conversation->job;
    struct buffer *out = &job->out;
    bool enforced = job->quirks.provider && !job_has(job, NO_OUTPUT_SCHEMA) &&
                    conversation->tool_count <= MOST_STRICT_TOOLS;
    emit_open(out, "tools", '[');
    for (const struct tool *tool = conversation->tools; tool && job_goes_on(job);
         tool = tool->next) {
        job->at = tool->at;
        emit_open(out, NULL, '{');
        emit_string(out, "name", tool->name);
        if (tool->description.len > 0)
            emit_span(out, "description", tool->description);
        write_input_schema(job, tool->schema);
        if (enforced && tool->strict && !scan_is_empty(tool->schema) &&
            schema_fit_for_anthropic(job, tool->schema) == SCHEMA_FITS)
            emit_bool(out, "strict", true);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    job->at = (struct place){0};
}

static void write_choice(const struct conversation *conversation)
{
    static const char *const types[] = {"auto", "auto", "none", "any", "tool"};
    struct buffer *out = &conversation->job->out;
    if (conversation->choice == CHOICE_UNSET && !conversation->one_call)
        return;
    emit_open(out, "tool_choice", '{');
    emit_text(out, "type", types[conversation->choice]);
    if (conversation->choice == CHOICE_NAMED)
        emit_string(out, "name", conversation->chosen);
    if (conversation->one_call && conversation->choice != CHOICE_NONE)
        emit_bool(out, "disable_parallel_tool_use", true);
    emit_close(out, '}');
}

/* With a thinking budget, a tool loop under way must have begun with thinking, as must its latest
 * step. Turns that another provider made have none. */
static bool loop_allows_budget(const struct conversation *conversation)
{
    const struct turn *first = NULL;
    const struct turn *latest = NULL;
    for (const struct turn *turn = conversation->first; turn; turn = turn->next)
        if (turn->role == ROLE_ASSISTANT) {
            first = first ? first : turn;
            latest = turn;
        } else if (turn->parts.first->kind != PART_RESULT) {
            first = NULL;
        }
    return !first || (first->parts.first->kind == PART_REASONING &&
                      latest->parts.first->kind == PART_REASONING);
}

/* Returns whether the model is now asked to think. */
static bool write_thinking(const struct conversation *conversation, int64_t limit)
{
    struct job *job = conversation->job;
    bool forced = conversation->choice >= CHOICE_REQUIRED;
    if (conversation->effort == EFFORT_NONE && job_has(job, REASONS_UNASKED) &&
        !job_has(job, NO_THINKING_OFF))
        emit_raw(&job->out, "thinking", BYTES("{\"type\":\"disabled\"}"));
    if (conversation->effort <= EFFORT_NONE || forced || job_has(job, NO_REASONING))
        return false;
    if (job_has(job, ADAPTIVE_THINKING)) {
        write_thinking_adaptive(&job->out, &job->quirks, conversation->show_reasoning);
        return true;
    }
    int64_t budget = budget_within(budget_of_effort(conversation->effort), limit);
    if (budget == 0 || !loop_allows_budget(conversation))
        return false;
    write_thinking_budget(&job->out, budget);
    return true;
}

/* Anthropic's format has no description of its own, so it joins that of the schema. */
static void write_described_schema(struct buffer *out, struct bytes schema,
                                   struct bytes description)
{
    struct bytes own = scan_string_raw(scan_member(schema, "description"));
    emit_open(out, "schema", '{');
    emit_open(out, "description", '"');
    buffer_append(out, description);
    buffer_append_text(out, own.len > 0 ? "\\n\\n" : "");
    buffer_append(out, own);
    emit_close(out, '"');
    copy_members(out, schema, NAMES("description"));
    emit_close(out, '}');
}

static void write_format(struct job *job, const struct output_format *format)
{
    struct buffer *out = &job->out;
    enum schema_fit fit = schema_fit_for_anthropic(job, format->schema);
    if (format->kind == FORMAT_JSON)
        job_unable(job, format->field, "the target has no JSON mode without a schema");
    if (fit == SCHEMA_UNFIT)
        job_unable(job, format->field, "the target takes no recursive or open-ended schema");
    emit_open(out, "format", '{');
    emit_text(out, "type", "json_schema");
    struct bytes schema = format->schema;
    if (fit == SCHEMA_NEEDS_REWRITING) {
        job->scratch.len = 0;
        schema_rewrite_for_anthropic(&job->scratch, schema);
        schema = buffer_bytes(&job->scratch);
    }
    if (scan_is_empty(format->description))
        emit_raw(out, "schema", schema);
    else
        write_described_schema(out, schema, scan_string_raw(format->description));
    emit_close(out, '}');
}

static void write_output_config(const struct conversation *conversation)
{
    struct job *job = conversation->job;
    bool has_effort = job_has(job, ADAPTIVE_THINKING) &&
                      (conversation->effort > EFFORT_NONE ||
                       (conversation->effort == EFFORT_NONE && job_has(job, NO_THINKING_OFF)));
    if (!has_effort && conversation->format.kind == FORMAT_TEXT)
        return;
    emit_open(&job->out, "output_config", '{');
    if (has_effort)
        emit_text(&job->out, "effort",
                  effort_name(quirks_fit_effort(&job->quirks, conversation->effort)));
    if (conversation->format.kind != FORMAT_TEXT)
        write_format(job, &conversation->format);
    emit_close(&job->out, '}');
}

static void write_stop(const struct conversation *conversation)
{
    struct buffer *out = &conversation->job->out;
    struct bytes stop = conversation->stop;
    emit_open(out, "stop_sequences", '[');
    struct scan_cursor walk = scan_array(stop);
    if (scan_kind(stop) != SCAN_STRING)
        scan_next_item(&walk, &stop);
    do {
        if (span_is_blank(scan_string_raw(stop)))
            job_unable(conversation->job, conversation->stop_field,
                       "the target refuses a stop sequence of blanks");
        emit_raw(out, NULL, stop);
    } while (scan_next_item(&walk, &stop));
    emit_close(out, ']');
}

static void write_settings(const struct conversation *conversation)
{
    struct job *job = conversation->job;
    struct buffer *out = &job->out;
    int64_t limit = conversation->limit;
    if (limit == 0)
        limit = quirks_fit_limit(&job->quirks, job->quirks.default_tokens);
    scan_int(job_set_value(job, "max_tokens"), &limit);
    emit_int(out, "max_tokens", limit);
    if (!write_thinking(conversation, limit)) {
        double temperature = 0;
        bool too_hot = scan_double(conversation->temperature, &temperature) && temperature > 1;
        emit_raw(out, "temperature", too_hot ? BYTES("1") : conversation->temperature);
        emit_raw(out, "top_p", conversation->top_p);
    }
    write_output_config(conversation);
    if (conversation->stop.len > 0)
        write_stop(conversation);
    if (job->order->stream)
        emit_bool(out, "stream", true);
}

void messages_write_request(struct conversation *conversation)
{
    struct job *job = conversation->job;
    struct buffer *out = &job->out;
    struct parts system = arrange(conversation);
    if (!conversation->last) {
        job_unable(job, "content", "the target refuses a conversation of blanks");
        return;
    }
    place_breakpoints(conversation, &system);
    emit_open(out, NULL, '{');
    emit_string(out, "model", job->order->model);
    write_blocks(job, "system", &system);
    emit_open(out, "messages", '[');
    if (conversation->first->role == ROLE_ASSISTANT) /* some clouds want the user to begin */
        emit_raw(out, NULL, BYTES(CONTINUE_MESSAGE));
    for (const struct turn *turn = conversation->first; turn && job_goes_on(job);
         turn = turn->next) {
        emit_open(out, NULL, '{');
        emit_text(out, "role", role_name(turn->role));
        write_blocks(job, "content", &turn->parts);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    if (conversation->tools)
        write_tools(conversation);
    write_choice(conversation);
    write_settings(conversation);
    emit_close(out, '}');
}
