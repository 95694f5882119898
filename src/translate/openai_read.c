/* The parts of a request that chat and Responses spell alike. */
#include "translate/reading.h"

#define FREE_TEXT_SCHEMA                                                                      \
    "{\"type\":\"object\",\"properties\":{\"" FREE_TEXT_ARGUMENT "\":{\"type\":\"string\"}}," \
    "\"required\":[\"" FREE_TEXT_ARGUMENT "\"],\"additionalProperties\":false}"

enum { LONGEST_NAMESPACE = 256 };

static struct bytes details_of(struct bytes object, const char *type)
{
    struct bytes nested = scan_member(object, type);
    return scan_kind(nested) == SCAN_OBJECT ? nested : object;
}

bool read_openai_role(struct job *job, struct bytes value, enum role *role)
{
    for (*role = ROLE_SYSTEM; *role <= ROLE_ASSISTANT; (*role)++)
        if (scan_string_is(value, role_name(*role)))
            return true;
    job_malformed(job, "role", value.len > 0 ? "is not a known role" : "is missing");
    return false;
}

void check_top_logprobs(struct job *job, struct bytes count)
{
    if (is_given(count) && !bytes_is(count, "0"))
        job_unable(job, "top_logprobs", "has no equal in the target's API");
}

void read_cache_hints(struct conversation *conversation, struct bytes key, struct bytes retention)
{
    struct job *job = conversation->job;
    conversation->cache_key = read_optional_string(job, "prompt_cache_key", key);
    conversation->cache_retention = read_optional_string(job, "prompt_cache_retention", retention);
}

/* No other API enforces a grammar. With the user's leave, the model is told of it instead. */
static void describe_grammar(struct job *job, struct tool *tool, struct bytes format)
{
    struct bytes type = scan_member(format, "type");
    if (!is_given(format) || scan_string_is(type, "text"))
        return;
    if (!scan_string_is(type, "grammar") || !job_drops_tool(job, type)) {
        job_unable(job, "format", "the target cannot enforce a grammar; see drop_tools");
        return;
    }
    struct bytes definition = scan_member(details_of(format, "grammar"), "definition");
    struct buffer *text = &job->scratch;
    text->len = 0;
    buffer_append(text, tool->description);
    buffer_append_text(text, "\\n\\nThe " FREE_TEXT_ARGUMENT " must follow this grammar:\\n");
    buffer_append(text, job_span(job, "format.definition", definition));
    tool->description = arena_copy(&job->arena, buffer_bytes(text));
}

static void read_tool(struct conversation *conversation, struct bytes space, struct bytes item,
                      struct bytes type)
{
    struct job *job = conversation->job;
    bool free_text = scan_string_is(type, "custom");
    if (!free_text && !scan_string_is(type, "function")) {
        if (!job_drops_tool(job, type))
            job_unable_type(job, type);
        return;
    }
    enum { NAME, DESCRIPTION, PARAMETERS, STRICT, FORMAT, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, details_of(item, free_text ? "custom" : "function"), "name", "description",
              "parameters", "strict", "format");
    job_optional(job, "parameters", field[PARAMETERS], SCAN_OBJECT);
    struct tool *tool =
        conversation_add_tool(conversation, space, field[NAME], field[DESCRIPTION],
                              free_text ? BYTES(FREE_TEXT_SCHEMA) : field[PARAMETERS]);
    tool->strict = read_flag(job, "strict", field[STRICT]);
    tool->free_text = free_text;
    if (free_text)
        describe_grammar(job, tool, field[FORMAT]);
}

void read_openai_tools(struct conversation *conversation, struct bytes tools)
{
    struct job *job = conversation->job;
    struct bytes item;
    for (struct items items = job_items(job, "tools", tools); job_next(job, &items, &item);) {
        struct bytes type = scan_member(item, "type");
        if (!scan_string_is(type, "namespace")) {
            read_tool(conversation, NO_BYTES, item, type);
            continue;
        }
        struct bytes space = scan_member(item, "name");
        if (job_span(job, "name", space).len > LONGEST_NAMESPACE)
            job_malformed(job, "name", "is too long");
        struct items members = job_items(job, "tools", scan_member(item, "tools"));
        while (job_next(job, &members, &item))
            read_tool(conversation, space, item, scan_member(item, "type"));
    }
}

/* The target's name for the tool that a choice refers to; nothing for a hosted one. */
static struct bytes name_in_choice(struct conversation *conversation, struct bytes choice)
{
    struct bytes type = scan_member(choice, "type");
    if (!string_among(type, "function custom"))
        return NO_BYTES;
    struct bytes details =
        details_of(choice, scan_string_is(type, "custom") ? "custom" : "function");
    return conversation_tool_name(conversation, scan_member(details, "namespace"),
                                  scan_member(details, "name"));
}

static void read_mode(struct conversation *conversation, struct bytes mode)
{
    if (scan_string_is(mode, "auto"))
        conversation->choice = CHOICE_AUTO;
    else if (scan_string_is(mode, "none"))
        conversation->choice = CHOICE_NONE;
    else if (string_among(mode, "required any"))
        conversation->choice = CHOICE_REQUIRED;
    else
        job_malformed(conversation->job, "tool_choice", "must be auto, none, required or a tool");
}

static void read_allowed_tools(struct conversation *conversation, struct bytes details)
{
    struct job *job = conversation->job;
    read_mode(conversation, scan_member(details, "mode"));
    struct bytes item;
    struct items items = job_items(job, "tool_choice.tools", scan_member(details, "tools"));
    while (job_next(job, &items, &item)) {
        struct tool *tool =
            table_get(&conversation->tools_by_name, name_in_choice(conversation, item));
        if (tool)
            tool->allowed = true;
    }
    conversation_keep_allowed_tools(conversation);
}

void read_openai_choice(struct conversation *conversation, struct bytes choice,
                        struct bytes parallel)
{
    struct job *job = conversation->job;
    if (job_optional(job, "parallel_tool_calls", parallel, SCAN_BOOL))
        conversation->one_call = !scan_is_true(parallel);
    if (!is_given(choice))
        return;
    struct bytes type = scan_member(choice, "type");
    if (scan_kind(type) != SCAN_STRING) {
        read_mode(conversation, choice);
    } else if (scan_string_is(type, "allowed_tools")) {
        read_allowed_tools(conversation, details_of(choice, "allowed_tools"));
    } else {
        job->at.object = "tool_choice";
        conversation->choice = CHOICE_NAMED;
        conversation->chosen = name_in_choice(conversation, choice);
        job->at.object = NULL;
    }
}

void read_openai_format(struct conversation *conversation, const char *field, struct bytes format)
{
    struct job *job = conversation->job;
    if (!job_optional(job, field, format, SCAN_OBJECT))
        return;
    struct bytes type = scan_member(format, "type");
    job->at.object = field;
    if (scan_string_is(type, "json_object")) {
        conversation->format = (struct output_format){.kind = FORMAT_JSON, .field = field};
    } else if (scan_string_is(type, "json_schema")) {
        enum { NAME, DESCRIPTION, SCHEMA, STRICT, COUNT };
        struct bytes part[COUNT];
        SCAN_INTO(part, details_of(format, "json_schema"), "name", "description", "schema",
                  "strict");
        job_require(job, "schema", part[SCHEMA], SCAN_OBJECT);
        conversation->format = (struct output_format){
            .kind = FORMAT_SCHEMA,
            .field = field,
            .name = read_optional_string(job, "name", part[NAME]),
            .description = read_optional_string(job, "description", part[DESCRIPTION]),
            .schema = part[SCHEMA],
            .strict = read_flag(job, "strict", part[STRICT]),
        };
    } else if (!scan_string_is(type, "text")) {
        job_unable_type(job, type);
    }
    job->at.object = NULL;
}

static struct part *read_image(struct conversation *conversation, struct bytes url,
                               struct bytes detail)
{
    if (scan_kind(url) == SCAN_OBJECT) {
        struct bytes field[2];
        SCAN_INTO(field, url, "url", "detail");
        url = field[0];
        detail = field[1];
    }
    struct media media = {.url = job_span(conversation->job, "image_url", url),
                          .label = scan_string_raw(detail)};
    return conversation_add_media(conversation, PART_IMAGE, media);
}

static struct part *read_file(struct conversation *conversation, struct bytes file)
{
    enum { DATA, URL, NAME, ID, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, file, "file_data", "file_url", "filename", "file_id");
    if (is_given(field[ID]))
        job_unable(conversation->job, "file_id", "names a file that only its own provider holds");
    struct media media = {.url = scan_string_raw(is_given(field[DATA]) ? field[DATA] : field[URL]),
                          .label = scan_string_raw(field[NAME])};
    if (bytes_starts_with(media.url, "JVBERi")) /* "%PDF-" in base64, with no data URL around it */
        media = (struct media){
            .type = BYTES("application/pdf"), .data = media.url, .label = media.label};
    return conversation_add_media(conversation, PART_DOCUMENT, media);
}

static void read_part(struct conversation *conversation, struct bytes item)
{
    struct job *job = conversation->job;
    enum { TYPE, TEXT, REFUSAL, IMAGE, DETAIL, NESTED_FILE, FILE_ID, BREAKPOINT, CACHE, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, item, "type", "text", "refusal", "image_url", "detail", "file", "file_id",
              "prompt_cache_breakpoint", "cache_control");
    struct part *part = NULL;
    if (string_among(field[TYPE], "text input_text output_text"))
        part = conversation_add_text(conversation, job_span(job, "text", field[TEXT]));
    else if (scan_string_is(field[TYPE], "refusal"))
        part = conversation_add_text(conversation, job_span(job, "refusal", field[REFUSAL]));
    else if (is_given(field[FILE_ID]))
        job_unable(job, "file_id", "names a file that only its own provider holds");
    else if (string_among(field[TYPE], "image_url input_image"))
        part = read_image(conversation, field[IMAGE], field[DETAIL]);
    else if (string_among(field[TYPE], "file input_file"))
        part = read_file(conversation, is_given(field[NESTED_FILE]) ? field[NESTED_FILE] : item);
    else if (conversation->role != ROLE_ASSISTANT || !scan_string_is(field[TYPE], "thinking"))
        job_unable_type(job, field[TYPE]);
    if (part)
        part->cache = is_given(field[BREAKPOINT]) || is_given(field[CACHE]);
}

void read_openai_content(struct conversation *conversation, const char *field, struct bytes content)
{
    struct job *job = conversation->job;
    if (scan_kind(content) == SCAN_STRING) {
        conversation_add_text(conversation, scan_string_raw(content));
    } else if (scan_kind(content) == SCAN_ARRAY) {
        struct bytes item;
        for (struct items items = job_items(job, field, content); job_next(job, &items, &item);)
            read_part(conversation, item);
    } else if (is_given(content) || conversation->role != ROLE_ASSISTANT) {
        job_malformed(job, field, "must be a string or an array of parts");
    }
}
