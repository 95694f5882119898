#include "translate/codec.h"
#include "translate/reading.h"
#include "translate/thinking.h"

/* clang-format off */
enum block_field { TYPE, TEXT, SOURCE, ID, NAME, INPUT, CALL_ID, CONTENT, IS_ERROR, THINKING,
                   SIGNATURE, TITLE, CONTEXT, CITATIONS, TOOL_NAME, STATUS, BLOCK_FIELDS };
/* clang-format on */

/* Blocks nest no deeper than a document's own content, inside a tool's result. */
enum depth { IN_MESSAGE, IN_RESULT, IN_DOCUMENT };

static void read_content(struct conversation *conversation, const char *field, struct bytes content,
                         enum depth depth);

static void read_source(struct conversation *conversation, enum part_kind kind,
                        const struct bytes *block)
{
    struct job *job = conversation->job;
    enum { SOURCE_TYPE, MEDIA_TYPE, DATA, URL, BLOCKS, COUNT };
    struct bytes field[COUNT];
    job_require(job, "source", block[SOURCE], SCAN_OBJECT);
    SCAN_INTO(field, block[SOURCE], "type", "media_type", "data", "url", "content");
    struct media media = {.label =
                              kind == PART_DOCUMENT ? scan_string_raw(block[TITLE]) : NO_BYTES};
    if (scan_string_is(field[SOURCE_TYPE], "base64")) {
        media.type = job_span(job, "source.media_type", field[MEDIA_TYPE]);
        media.data = job_span(job, "source.data", field[DATA]);
        conversation_add_media(conversation, kind, media);
    } else if (scan_string_is(field[SOURCE_TYPE], "url")) {
        media.url = job_span(job, "source.url", field[URL]);
        conversation_add_media(conversation, kind, media);
    } else if (kind == PART_DOCUMENT && scan_string_is(field[SOURCE_TYPE], "text")) {
        conversation_add_text(conversation, media.label);
        conversation_add_text(conversation, job_span(job, "source.data", field[DATA]));
    } else if (kind == PART_DOCUMENT && scan_string_is(field[SOURCE_TYPE], "content")) {
        conversation_add_text(conversation, media.label);
        read_content(conversation, "source.content", field[BLOCKS], IN_DOCUMENT);
    } else if (job_require(job, "source.type", field[SOURCE_TYPE], SCAN_STRING)) {
        job_unable(job, "source", "only data, text and URLs can be translated, not stored files");
    }
}

static void read_document(struct conversation *conversation, const struct bytes *field)
{
    if (scan_is_true(scan_member(field[CITATIONS], "enabled")))
        job_unable(conversation->job, "citations", "have no equal in the target's API");
    conversation_add_text(conversation, scan_string_raw(field[CONTEXT]));
    if (!scan_string_is(field[TYPE], "search_result")) {
        read_source(conversation, PART_DOCUMENT, field);
        return;
    }
    conversation_add_text(conversation, job_span(conversation->job, "title", field[TITLE]));
    conversation_add_text(conversation, job_span(conversation->job, "source", field[SOURCE]));
    read_content(conversation, "content", field[CONTENT], IN_DOCUMENT);
}

static void read_result(struct conversation *conversation, const struct bytes *field)
{
    if (conversation->role != ROLE_USER)
        job_malformed(conversation->job, NULL, "a tool_result belongs in a user turn");
    struct parts *message = conversation->filling;
    struct part *part = conversation_add_result(conversation, "tool_use_id", field[CALL_ID]);
    if (!part)
        return;
    if (scan_string_is(field[STATUS], "running"))
        job_unable(conversation->job, "status",
                   "a call that stays open has no equal in the target's API");
    part->result.failed = read_flag(conversation->job, "is_error", field[IS_ERROR]) ||
                          scan_string_is(field[STATUS], "failed");
    if (is_given(field[CONTENT]))
        read_content(conversation, "content", field[CONTENT], IN_RESULT);
    conversation->filling = message;
}

bool messages_drops_block(const struct job *job, struct bytes type, struct bytes name)
{
    if (scan_string_is(type, "server_tool_use"))
        return job_drops_tool(job, name);
    return bytes_find(type, BYTES("_tool_")) && job_drops_tool(job, type);
}

/* False when the block is none of those that stand only in a message itself. */
static bool read_message_block(struct conversation *conversation, const struct bytes *field)
{
    struct job *job = conversation->job;
    if (scan_string_is(field[TYPE], "tool_use")) {
        job_require(job, "input", field[INPUT], SCAN_OBJECT);
        struct bytes name = conversation_tool_name(conversation, NO_BYTES, field[NAME]);
        conversation_add_call(conversation, job_name(job, "id", field[ID]), name, field[INPUT]);
    } else if (scan_string_is(field[TYPE], "tool_result")) {
        read_result(conversation, field);
    } else if (string_among(field[TYPE], "thinking redacted_thinking")) {
        conversation_add_reasoning(conversation, scan_string_raw(field[SIGNATURE]),
                                   scan_string_raw(field[THINKING]));
    } else if (!scan_string_is(field[TYPE], "fallback")) { /* it only tells which model spoke */
        return messages_drops_block(job, field[TYPE], field[NAME]);
    }
    return true;
}

static void read_text(struct conversation *conversation, struct bytes span)
{
    /* Claude Code's, for Anthropic alone. It changes every time, which defeats a prompt cache. */
    bool is_billing_line = conversation->role == ROLE_SYSTEM &&
                           bytes_starts_with(span, "x-anthropic-billing-header:") &&
                           !bytes_find(span, BYTES("\\n"));
    if (!is_billing_line)
        conversation_add_text(conversation, span);
}

static void read_block(struct conversation *conversation, struct bytes block, enum depth depth)
{
    struct job *job = conversation->job;
    struct bytes field[BLOCK_FIELDS];
    SCAN_INTO(field, block, "type", "text", "source", "id", "name", "input", "tool_use_id",
              "content", "is_error", "thinking", "signature", "title", "context", "citations",
              "tool_name", "status");
    if (scan_string_is(field[TYPE], "text"))
        read_text(conversation, job_span(job, "text", field[TEXT]));
    else if (scan_string_is(field[TYPE], "image"))
        read_source(conversation, PART_IMAGE, field);
    else if (depth < IN_DOCUMENT && string_among(field[TYPE], "document search_result"))
        read_document(conversation, field);
    else if (depth == IN_RESULT && scan_string_is(field[TYPE], "tool_reference"))
        /* The target is given deferred tools from the start, so the name is enough. */
        conversation_add_text(conversation, job_span(job, "tool_name", field[TOOL_NAME]));
    else if (depth != IN_MESSAGE || !read_message_block(conversation, field))
        job_unable_type(job, field[TYPE]);
}

static void read_content(struct conversation *conversation, const char *field, struct bytes content,
                         enum depth depth)
{
    struct job *job = conversation->job;
    if (scan_kind(content) == SCAN_STRING) {
        conversation_add_text(conversation, scan_string_raw(content));
    } else if (scan_kind(content) == SCAN_ARRAY) {
        struct bytes block;
        for (struct items items = job_items(job, field, content); job_next(job, &items, &block);)
            read_block(conversation, block, depth);
    } else {
        job_malformed(job, field, "must be a string or an array of blocks");
    }
}

/* How many messages there are up to the last one of the user's. */
static uint32_t count_to_last_user(struct bytes messages)
{
    uint32_t count = 0;
    uint32_t last = 0;
    struct bytes message;
    for (struct scan_cursor walk = scan_array(messages); scan_next_item(&walk, &message);) {
        count++;
        last = scan_string_is(scan_member(message, "role"), "user") ? count : last;
    }
    return last;
}

static void read_messages(struct conversation *conversation, struct bytes messages)
{
    struct job *job = conversation->job;
    job_require(job, "messages", messages, SCAN_ARRAY);
    struct bytes message;
    struct place last = {0};
    uint32_t to_last_user = UINT32_MAX; /* counted when it is first needed */
    struct items items = job_items(job, "messages", messages);
    while (job_next(job, &items, &message)) {
        enum { ROLE, BLOCKS, CLEAR_AT, OUTPUT, COUNT };
        struct bytes field[COUNT];
        SCAN_INTO(field, message, "role", "content", "clear_at", "output_config");
        enum role role = ROLE_USER;
        if (!read_openai_role(job, field[ROLE], &role))
            return;
        struct bytes effort = scan_member(field[OUTPUT], "effort");
        if (is_given(effort) && conversation->effort != EFFORT_NONE)
            conversation->effort = read_effort(job, "output_config.effort", effort);
        bool expires = role == ROLE_SYSTEM && scan_string_is(field[CLEAR_AT], "next_user_message");
        if (expires && to_last_user == UINT32_MAX)
            to_last_user = count_to_last_user(messages);
        if ((expires && items.count < to_last_user) ||
            (is_given(effort) && !is_given(field[BLOCKS])))
            continue;
        conversation_begin(conversation, role);
        read_content(conversation, "content", field[BLOCKS], IN_MESSAGE);
        last = job->at;
    }
    if (conversation->role == ROLE_ASSISTANT && conversation->filling &&
        conversation->ids.unanswered == 0) {
        job->at = last;
        job_unable(job, NULL, "the target cannot go on from a last assistant turn");
    }
}

static void read_tools(struct conversation *conversation, struct bytes tools)
{
    struct job *job = conversation->job;
    struct bytes item;
    for (struct items items = job_items(job, "tools", tools); job_next(job, &items, &item);) {
        enum { KIND, TOOL, DESCRIPTION, SCHEMA, STRICT, COUNT };
        struct bytes field[COUNT];
        SCAN_INTO(field, item, "type", "name", "description", "input_schema", "strict");
        if (!is_given(field[KIND]) || scan_string_is(field[KIND], "custom")) {
            struct tool *tool = conversation_add_tool(conversation, NO_BYTES, field[TOOL],
                                                      field[DESCRIPTION], field[SCHEMA]);
            job_require(job, "input_schema", field[SCHEMA], SCAN_OBJECT);
            tool->strict = read_flag(job, "strict", field[STRICT]);
        } else if (!job_drops_tool(job, field[KIND]) && !job_drops_tool(job, field[TOOL])) {
            job_unable_type(job, field[KIND]);
        }
    }
}

static void read_choice(struct conversation *conversation, struct bytes choice)
{
    static const char *const types[] = {[CHOICE_AUTO] = "auto",
                                        [CHOICE_NONE] = "none",
                                        [CHOICE_REQUIRED] = "any",
                                        [CHOICE_NAMED] = "tool"};
    struct job *job = conversation->job;
    if (!job_optional(job, "tool_choice", choice, SCAN_OBJECT))
        return;
    enum { KIND, TOOL, ONE_CALL, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, choice, "type", "name", "disable_parallel_tool_use");
    conversation->one_call =
        read_flag(job, "tool_choice.disable_parallel_tool_use", field[ONE_CALL]);
    for (enum tool_choice kind = CHOICE_AUTO; kind <= CHOICE_NAMED; kind++)
        if (scan_string_is(field[KIND], types[kind]))
            conversation->choice = kind;
    job->at.object = "tool_choice";
    if (conversation->choice == CHOICE_UNSET)
        job_unable_type(job, field[KIND]);
    if (conversation->choice == CHOICE_NAMED)
        conversation->chosen = conversation_tool_name(conversation, NO_BYTES, field[TOOL]);
    job->at.object = NULL;
}

static void read_thinking(struct conversation *conversation, struct bytes thinking,
                          struct bytes effort)
{
    struct job *job = conversation->job;
    conversation->effort = read_effort(job, "output_config.effort", effort);
    if (!job_optional(job, "thinking", thinking, SCAN_OBJECT))
        return;
    enum { KIND, BUDGET, DISPLAY, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, thinking, "type", "budget_tokens", "display");
    job->at.object = "thinking";
    enum effort implied = EFFORT_HIGH; /* Anthropic's default */
    if (scan_string_is(field[KIND], "disabled")) {
        conversation->effort = EFFORT_NONE;
    } else if (scan_string_is(field[KIND], "enabled")) {
        job_require(job, "budget_tokens", field[BUDGET], SCAN_NUMBER);
        implied = effort_of_budget(job_count(job, "budget_tokens", field[BUDGET]));
        conversation->wishes.thinking_budget = true;
    } else if (!string_among(field[KIND], "adaptive between_tools")) {
        job_unable_type(job, field[KIND]);
    }
    job->at.object = NULL;
    if (conversation->effort == EFFORT_UNSET)
        conversation->effort = implied;
    conversation->show_reasoning =
        conversation->effort != EFFORT_NONE && !scan_string_is(field[DISPLAY], "omitted");
}

bool messages_continues_thread(struct bytes thread)
{
    return is_given(thread) && !scan_string_is(scan_member(thread, "type"), "create");
}

void messages_read_request(struct conversation *conversation)
{
    /* clang-format off */
    enum { MESSAGES, SYSTEM, TOOLS, CHOICE, LIMIT, TEMPERATURE, TOP_P, STOP, REASONING, OUTPUT,
           OLD_FORMAT, THREAD, COUNT };
    /* clang-format on */
    static const char *const carried[COUNT] = {
        "messages", "system",         "tools",    "tool_choice",   "max_tokens",    "temperature",
        "top_p",    "stop_sequences", "thinking", "output_config", "output_format", "thread"};
    static const struct field_rules rules = {
        carried, COUNT,
        .harmless = "model stream metadata service_tier speed top_k cache_control diagnostics "
                    "context_management betas anthropic_beta anthropic_version billing_policy "
                    "fallbacks fallback_credit_token server_timeout_minutes user_profile_id "
                    "workspace_id",
        .stateful = "container resumption",
        .untranslatable = "mcp_servers compaction inference_geo"};
    struct job *job = conversation->job;
    struct bytes field[COUNT];
    read_fields(job, &rules, field);
    if (messages_continues_thread(field[THREAD]))
        job_unable(job, "thread", "needs state that only its own provider holds");

    read_tools(conversation, field[TOOLS]);
    read_choice(conversation, field[CHOICE]);
    read_sampling(conversation, field[TEMPERATURE], field[TOP_P]);
    read_stop(conversation, "stop_sequences", field[STOP]);
    conversation->limit = job_count(job, "max_tokens", field[LIMIT]);
    job_optional(job, "output_config", field[OUTPUT], SCAN_OBJECT);
    read_thinking(conversation, field[REASONING], scan_member(field[OUTPUT], "effort"));
    read_openai_format(conversation, "output_format", field[OLD_FORMAT]);
    read_openai_format(conversation, "output_config.format", scan_member(field[OUTPUT], "format"));
    conversation->format.strict = true; /* Anthropic knows no other kind */

    conversation_begin(conversation, ROLE_SYSTEM);
    if (is_given(field[SYSTEM]))
        read_content(conversation, "system", field[SYSTEM], IN_DOCUMENT);
    read_messages(conversation, field[MESSAGES]);
}
