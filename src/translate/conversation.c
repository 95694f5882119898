#include "translate/conversation.h"

#include "base/hash.h"

#include <ctype.h>
#include <inttypes.h>

/* Calls name a tool of this namespace with it and without. */
#define DEFAULT_NAMESPACE "functions"

enum { LONGEST_TOOL_NAME = 64, NAME_HASH_DIGITS = 8, SHORTEST_RANDOM_ID = 20, LONGEST_COUNTER = 4 };

const char *role_name(enum role role)
{
    static const char *const names[] = {"system", "developer", "user", "assistant"};
    return names[role];
}

void conversation_start(struct conversation *conversation, struct job *job)
{
    *conversation = (struct conversation){
        .job = job,
        .wishes = {.client = job->order->client},
        .tools_by_name = job_table(job),
        .ids = {job_table(job), id_shape_of(&job->quirks, job->order->to), .unique = true},
    };
}

void conversation_begin(struct conversation *conversation, enum role role)
{
    if (role == ROLE_DEVELOPER && !job_has(conversation->job, TAKES_OPENAI_EXTRAS))
        role = ROLE_SYSTEM;
    conversation->role = role;
    conversation->filling = NULL;
}

static struct parts *parts_to_fill(struct conversation *conversation)
{
    if (conversation->filling)
        return conversation->filling;
    struct turn *turn = conversation->last;
    /* Responses spells one assistant turn as several items, and some models take one system
     * message only. */
    if (!turn || turn->role != conversation->role || turn->role == ROLE_USER ||
        turn->results.first) {
        turn = arena_alloc(&conversation->job->arena, sizeof *turn);
        turn->role = conversation->role;
        *(conversation->last ? &conversation->last->next : &conversation->first) = turn;
        conversation->last = turn;
    }
    conversation->filling = &turn->parts;
    return conversation->filling;
}

static struct part *append_part(struct job *job, struct parts *parts, enum part_kind kind)
{
    struct part *part = arena_alloc(&job->arena, sizeof *part);
    part->kind = kind;
    part->at = job->at;
    *(parts->last ? &parts->last->next : &parts->first) = part;
    parts->last = part;
    return part;
}

static struct part *add_part(struct conversation *conversation, enum part_kind kind)
{
    return append_part(conversation->job, parts_to_fill(conversation), kind);
}

struct part *conversation_add_text(struct conversation *conversation, struct bytes span)
{
    if (span.len == 0)
        return NULL;
    struct part *part = add_part(conversation, PART_TEXT);
    part->text = span;
    return part;
}

/* Leaves media as it is unless its URL is data:TYPE;base64,DATA. */
static void split_data_url(struct job *job, struct media *media)
{
    if (!bytes_starts_with_caseless(media->url, "data:"))
        return;
    struct bytes data = bytes_skip(media->url, strlen("data:"));
    struct bytes head = bytes_split(&data, ',');
    if (!bytes_find_caseless(head, ";base64") || data.len == 0) {
        job_unable(job, NULL, "a data URL must hold base64");
        return;
    }
    media->type = bytes_split(&head, ';');
    media->data = data;
}

struct part *conversation_add_media(struct conversation *conversation, enum part_kind kind,
                                    struct media media)
{
    struct job *job = conversation->job;
    if (conversation->role != ROLE_USER)
        job_unable(job, NULL, "images and documents are carried in user turns and results only");
    job_check_media(job, kind == PART_IMAGE, kind == PART_DOCUMENT);
    if (media.url.len == 0 && media.data.len == 0)
        job_malformed(job, NULL, "has neither a URL nor data");
    split_data_url(job, &media);
    job->scratch.len = 0;
    span_unescape(media.type, &job->scratch);
    for (size_t i = 0; i < job->scratch.len; i++)
        job->scratch.data[i] = (char)tolower((unsigned char)job->scratch.data[i]);
    media.type = arena_copy(&job->arena, buffer_bytes(&job->scratch));
    if (media.data.len > 0 && (media.type.len == 0 || !text_is_word(media.type, "/+-.")))
        job_malformed(job, NULL, "has no valid media type");
    struct part *part = add_part(conversation, kind);
    part->media = media;
    return part;
}

void conversation_add_reasoning(struct conversation *conversation, struct bytes seal,
                                struct bytes text)
{
    struct job *job = conversation->job;
    if (job->order->strip_reasoning || conversation->role != ROLE_ASSISTANT ||
        !seal_open(&job->maker, seal, &job->scratch))
        return;
    struct part *part = add_part(conversation, PART_REASONING);
    part->reasoning.json = arena_copy(&job->arena, buffer_bytes(&job->scratch));
    part->reasoning.text = text;
}

struct part *conversation_add_call(struct conversation *conversation, struct bytes id,
                                   struct bytes name, struct bytes arguments)
{
    if (conversation->role != ROLE_ASSISTANT)
        job_malformed(conversation->job, NULL, "only the assistant calls tools");
    struct part *part = add_part(conversation, PART_CALL);
    part->call.id = call_ids_open(&conversation->ids, id, part);
    part->call.name = name;
    bool blank = scan_kind(arguments) == SCAN_STRING && span_is_blank(scan_string_raw(arguments));
    part->call.arguments = blank ? BYTES("{}") : arguments;
    part->call.turn = conversation->last;
    return part;
}

struct bytes conversation_wrap_free_text(struct conversation *conversation, struct bytes span)
{
    struct job *job = conversation->job;
    job->scratch.len = 0;
    emit_open(&job->scratch, NULL, '{');
    emit_span(&job->scratch, FREE_TEXT_ARGUMENT, span);
    emit_close(&job->scratch, '}');
    return arena_copy(&job->arena, buffer_bytes(&job->scratch));
}

struct part *conversation_add_result(struct conversation *conversation, const char *field,
                                     struct bytes id)
{
    struct job *job = conversation->job;
    const struct open_call *open = call_ids_answer(&conversation->ids, job_name(job, field, id));
    if (!open) {
        job_malformed(job, field, "matches no unanswered tool call");
        return NULL;
    }
    struct part *call = open->owner;
    call->call.answered = true;
    struct part *part = append_part(job, &call->call.turn->results, PART_RESULT);
    part->result.id = open->id;
    conversation->role = ROLE_USER;
    conversation->filling = &part->result.content;
    return part;
}

static struct bytes valid_name(struct job *job, struct bytes space, struct bytes name)
{
    if (bytes_is(space, DEFAULT_NAMESPACE))
        space = NO_BYTES;
    struct bytes start = space.len > 0 ? space : name;
    bool bad_start = job_has(job, NEEDS_LETTER_FIRST) && start.len > 0 &&
                     (isdigit((unsigned char)start.data[0]) || start.data[0] == '-');
    if (space.len == 0 && !bad_start && name.len <= LONGEST_TOOL_NAME && text_is_word(name, "_-"))
        return name;
    struct buffer *text = &job->scratch;
    text->len = 0;
    buffer_append_text(text, bad_start ? "_" : "");
    buffer_append(text, space);
    if (space.len > 0 && !bytes_ends_with(space, "__"))
        buffer_append_text(text, "__");
    buffer_append(text, name);
    if (text->len > LONGEST_TOOL_NAME || !text_is_word(buffer_bytes(text), "_-")) {
        uint32_t hash = (uint32_t)hash_bytes(0, buffer_bytes(text));
        text->len = bytes_take(buffer_bytes(text), LONGEST_TOOL_NAME - NAME_HASH_DIGITS - 1).len;
        for (size_t i = 0; i < text->len; i++)
            if (!text_is_word((struct bytes){text->data + i, 1}, "-"))
                text->data[i] = '_';
        buffer_printf(text, "_%0*" PRIx32, NAME_HASH_DIGITS, hash);
    }
    return arena_copy(&job->arena, buffer_bytes(text));
}

static struct bytes optional_name(struct job *job, const char *field, struct bytes value)
{
    return is_given(value) ? job_name(job, field, value) : NO_BYTES;
}

struct bytes conversation_tool_name(struct conversation *conversation, struct bytes space,
                                    struct bytes name)
{
    struct job *job = conversation->job;
    space = optional_name(job, "namespace", space);
    name = job_name(job, "name", name);
    if (name.len == 0)
        job_malformed(job, "name", "is empty");
    return valid_name(job, space, name);
}

struct tool *conversation_add_tool(struct conversation *conversation, struct bytes space,
                                   struct bytes name, struct bytes description, struct bytes schema)
{
    struct job *job = conversation->job;
    struct tool *tool = arena_alloc(&job->arena, sizeof *tool);
    tool->at = job->at;
    tool->name = conversation_tool_name(conversation, space, name);
    tool->client_name = job_name(job, "name", name);
    tool->client_space = optional_name(job, "namespace", space);
    if (job_optional(job, "description", description, SCAN_STRING))
        tool->description = scan_string_raw(description);
    tool->schema = is_given(schema) ? schema : NO_BYTES;
    struct tool *earlier = table_get(&conversation->tools_by_name, tool->name);
    if (earlier && conversation->tools_come_late &&
        bytes_equal(earlier->client_name, tool->client_name)) {
        tool->next = earlier->next;
        *earlier = *tool;
        return earlier;
    }
    if (earlier)
        job_unable(job, "name", "another tool has the same name");
    table_set(&conversation->tools_by_name, tool->name, tool);
    *(conversation->last_tool ? &conversation->last_tool->next : &conversation->tools) = tool;
    conversation->last_tool = tool;
    conversation->tool_count++;
    return tool;
}

void conversation_keep_allowed_tools(struct conversation *conversation)
{
    conversation->last_tool = NULL;
    for (struct tool **link = &conversation->tools; *link;) {
        if ((*link)->allowed) {
            conversation->last_tool = *link;
            link = &(*link)->next;
        } else {
            *link = (*link)->next;
            conversation->tool_count--;
        }
    }
}

void conversation_ask_to_continue(struct conversation *conversation)
{
    conversation_begin(conversation, ROLE_USER);
    conversation_add_text(conversation, BYTES(CONTINUE_WORDS));
}

void reasoning_scope_add(struct wishes *wishes, struct bytes role, struct bytes content)
{
    /* Clients write an answer back in ways of their own. */
    if (!scan_string_is(role, "assistant"))
        wishes->scope = hash_bytes(wishes->scope, content);
}

/* Not so "call_0", nor Kimi's "functions.get_weather:0". */
static bool looks_random(struct bytes id)
{
    if (id.len < SHORTEST_RANDOM_ID)
        return false;
    const char *last = id.data + id.len - 1;
    for (size_t digits = 0; digits < LONGEST_COUNTER && isdigit((unsigned char)*last); digits++)
        last--;
    return isalnum((unsigned char)*last);
}

void reasoning_key(const struct wishes *wishes, struct bytes call_id, struct buffer *out)
{
    out->len = 0;
    buffer_append_text(out, "call ");
    buffer_append_int(out, (int64_t)wishes->client);
    buffer_append_char(out, ' ');
    if (!looks_random(call_id))
        buffer_append_int(out, (int64_t)wishes->scope);
    buffer_append_char(out, ' ');
    buffer_append(out, call_id);
}
