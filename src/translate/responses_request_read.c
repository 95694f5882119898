#include "api/made_up.h"
#include "translate/codec.h"
#include "translate/items.h"
#include "translate/reading.h"
#include "translate/store.h"

/* clang-format off */
enum item_field { TYPE, ID, ROLE, CONTENT, CALL_ID, NAME, SPACE, ARGUMENTS, INPUT, OUTPUT, SUMMARY,
                  ENCRYPTED, ITEM_TOOLS, ITEM_FIELDS };
/* clang-format on */

static void scan_item(struct bytes item, struct bytes *field)
{
    static const char *const names[ITEM_FIELDS] = {
        "type",      "id",    "role",   "content", "call_id",           "name", "namespace",
        "arguments", "input", "output", "summary", "encrypted_content", "tools"};
    scan_members(item, names, ITEM_FIELDS, field);
}

static void read_call(struct conversation *conversation, const struct bytes *field)
{
    struct job *job = conversation->job;
    struct bytes arguments = field[ARGUMENTS];
    if (scan_string_is(field[TYPE], "custom_tool_call"))
        arguments = conversation_wrap_free_text(conversation, job_span(job, "input", field[INPUT]));
    else
        job_require(job, "arguments", arguments, SCAN_STRING);
    struct bytes name = conversation_tool_name(conversation, field[SPACE], field[NAME]);
    conversation_begin(conversation, ROLE_ASSISTANT);
    conversation_add_call(conversation, job_name(job, "call_id", field[CALL_ID]), name, arguments);
}

static void read_item(struct conversation *conversation, const struct bytes *field)
{
    struct job *job = conversation->job;
    enum role role = ROLE_USER;
    if (!is_given(field[TYPE]) || scan_string_is(field[TYPE], "message")) {
        if (!read_openai_role(job, field[ROLE], &role))
            return;
        conversation_begin(conversation, role);
        read_openai_content(conversation, "content", field[CONTENT]);
    } else if (string_among(field[TYPE], "function_call custom_tool_call")) {
        read_call(conversation, field);
    } else if (string_among(field[TYPE], "function_call_output custom_tool_call_output")) {
        if (conversation_add_result(conversation, "call_id", field[CALL_ID]))
            read_openai_content(conversation, "output", field[OUTPUT]);
    } else if (scan_string_is(field[TYPE], "reasoning")) {
        struct bytes text = scan_member(scan_first_item(field[SUMMARY]), "text");
        conversation_begin(conversation, ROLE_ASSISTANT);
        conversation_add_reasoning(conversation, scan_string_raw(field[ENCRYPTED]),
                                   scan_string_raw(text));
    } else if (string_among(field[TYPE], "additional_tools tool_search_output")) {
        conversation->tools_come_late = true;
        read_openai_tools(conversation, field[ITEM_TOOLS]);
    } else if (string_among(field[TYPE], "compaction compaction_trigger")) {
        job_unable(job, NULL, "a compacted history can be read only by its own provider");
    } else if (!job_drops_tool(job, field[TYPE])) {
        job_unable_type(job, field[TYPE]);
    }
}

bool responses_is_reference(struct bytes type, struct bytes id, struct bytes role)
{
    return scan_string_is(type, "item_reference") ||
           (!is_given(type) && is_given(id) && !is_given(role));
}

struct bytes responses_resolve(struct job *job, struct bytes id)
{
    id = job_span(job, "id", id);
    job->scratch.len = 0;
    if (id_is_made_up(id) ? store_get(job->order->store, id, &job->scratch)
                          : items_recall(job->order, id, &job->scratch) != HOLDER_UNKNOWN)
        return arena_copy(&job->arena, buffer_bytes(&job->scratch));
    if (!bytes_starts_with(id, "rs_"))
        job_unable(job, "id",
                   id_is_made_up(id)
                       ? "this item_reference is no longer remembered; send store: false"
                       : "an item_reference that only its own provider holds; send store: false");
    return NO_BYTES;
}

static void read_input(struct conversation *conversation, struct bytes input)
{
    struct job *job = conversation->job;
    if (scan_kind(input) != SCAN_ARRAY) {
        conversation_begin(conversation, ROLE_USER);
        read_openai_content(conversation, "input", input);
        return;
    }
    struct bytes item;
    for (struct items items = job_items(job, "input", input); job_next(job, &items, &item);) {
        struct bytes field[ITEM_FIELDS];
        scan_item(item, field);
        if (responses_is_reference(field[TYPE], field[ID], field[ROLE])) {
            item = responses_resolve(job, field[ID]);
            scan_item(item, field);
        }
        if (item.len > 0)
            read_item(conversation, field);
    }
}

static void check_logprobs(struct job *job, struct bytes include, struct bytes top_logprobs)
{
    struct bytes item;
    for (struct scan_cursor walk = scan_array(include); scan_next_item(&walk, &item);)
        if (scan_string_is(item, "message.output_text.logprobs"))
            job_unable(job, "include", "logprobs have no equal in the target's API");
    check_top_logprobs(job, top_logprobs);
}

void responses_read_request(struct conversation *conversation)
{
    /* clang-format off */
    enum { ITEMS, INSTRUCTIONS, TOOLS, CHOICE, PARALLEL, LIMIT, TEMPERATURE, TOP_P, TEXT, REASONING,
           CACHE_KEY, CACHE_RETENTION, STORE, INCLUDE, TOP_LOGPROBS, COUNT };
    /* clang-format on */
    static const char *const carried[COUNT] = {"input",
                                               "instructions",
                                               "tools",
                                               "tool_choice",
                                               "parallel_tool_calls",
                                               "max_output_tokens",
                                               "temperature",
                                               "top_p",
                                               "text",
                                               "reasoning",
                                               "prompt_cache_key",
                                               "prompt_cache_retention",
                                               "store",
                                               "include",
                                               "top_logprobs"};
    static const struct field_rules rules = {
        carried, COUNT,
        .harmless = "model stream stream_options metadata client_metadata user safety_identifier "
                    "service_tier truncation context_management max_tool_calls frequency_penalty "
                    "presence_penalty prompt_cache_options storage_routing access_programs",
        .stateful = "previous_response_id conversation prompt background background_options",
        .untranslatable = "moderation image"};
    struct job *job = conversation->job;
    struct bytes field[COUNT];
    read_fields(job, &rules, field);
    check_logprobs(job, field[INCLUDE], field[TOP_LOGPROBS]);

    read_openai_tools(conversation, field[TOOLS]);
    job_optional(job, "text", field[TEXT], SCAN_OBJECT);
    read_openai_format(conversation, "text.format", scan_member(field[TEXT], "format"));
    conversation->verbosity =
        read_optional_string(job, "text.verbosity", scan_member(field[TEXT], "verbosity"));
    read_sampling(conversation, field[TEMPERATURE], field[TOP_P]);
    conversation->limit = job_count(job, "max_output_tokens", field[LIMIT]);
    job_optional(job, "reasoning", field[REASONING], SCAN_OBJECT);
    conversation->effort =
        read_effort(job, "reasoning.effort", scan_member(field[REASONING], "effort"));
    conversation->show_reasoning = is_given(scan_member(field[REASONING], "summary"));
    read_cache_hints(conversation, field[CACHE_KEY], field[CACHE_RETENTION]);
    conversation->wishes.stored_items = !bytes_is(field[STORE], "false");

    conversation_begin(conversation, ROLE_SYSTEM);
    if (job_optional(job, "instructions", field[INSTRUCTIONS], SCAN_STRING))
        conversation_add_text(conversation, scan_string_raw(field[INSTRUCTIONS]));
    read_input(conversation, field[ITEMS]);
    read_openai_choice(conversation, field[CHOICE], field[PARALLEL]); /* the input may add tools */
}
