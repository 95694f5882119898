#include "translate/codec.h"
#include "translate/reading.h"
#include "translate/store.h"

/* Chat has no field in which clients return signed reasoning, so it waits in the store. */
static void recall_reasoning(struct conversation *conversation, struct bytes call)
{
    struct job *job = conversation->job;
    struct buffer seals = {0};
    struct bytes id = job_name(job, "id", scan_member(call, "id"));
    reasoning_key(&conversation->wishes, id, &job->scratch);
    store_get(job->order->store, buffer_bytes(&job->scratch), &seals);
    for (struct bytes rest = buffer_bytes(&seals); rest.len > 0;)
        conversation_add_reasoning(conversation, bytes_split(&rest, ' '), NO_BYTES);
    buffer_free(&seals);
}

static void read_call(struct conversation *conversation, struct bytes item)
{
    struct job *job = conversation->job;
    enum { ID, TYPE, FUNCTION, CUSTOM, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, item, "id", "type", "function", "custom");
    bool free_text = scan_string_is(field[TYPE], "custom");
    if (!free_text && !scan_is_empty(field[TYPE]) && !scan_string_is(field[TYPE], "function"))
        job_unable_type(job, field[TYPE]);
    struct bytes details = field[free_text ? CUSTOM : FUNCTION];
    job_require(job, free_text ? "custom" : "function", details, SCAN_OBJECT);
    enum { NAME, ARGUMENTS, DETAIL_COUNT };
    struct bytes detail[DETAIL_COUNT];
    SCAN_INTO(detail, details, "name", free_text ? "input" : "arguments");
    struct bytes arguments = detail[ARGUMENTS];
    if (free_text)
        arguments =
            conversation_wrap_free_text(conversation, job_span(job, "custom.input", arguments));
    else if (scan_kind(arguments) != SCAN_OBJECT)
        job_require(job, "function.arguments", arguments, SCAN_STRING);
    struct bytes name = conversation_tool_name(conversation, NO_BYTES, detail[NAME]);
    conversation_add_call(conversation, job_name(job, "id", field[ID]), name, arguments);
}

static void read_assistant(struct conversation *conversation, struct bytes content,
                           struct bytes refusal, struct bytes calls)
{
    struct job *job = conversation->job;
    struct bytes call;
    /* What led to the first call came before the turn's text. */
    struct items first = job_items(job, "tool_calls", calls);
    if (job_next(job, &first, &call))
        recall_reasoning(conversation, call);
    job->at = first.around;
    read_openai_content(conversation, "content", content);
    conversation_add_text(conversation,
                          scan_string_raw(read_optional_string(job, "refusal", refusal)));
    for (struct items items = job_items(job, "tool_calls", calls); job_next(job, &items, &call);) {
        if (items.count > 1)
            recall_reasoning(conversation, call);
        read_call(conversation, call);
    }
}

static void read_message(struct conversation *conversation, struct bytes message)
{
    struct job *job = conversation->job;
    enum { ROLE, CONTENT, CALLS, CALL_ID, REFUSAL, AUDIO, OLD_CALL, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, message, "role", "content", "tool_calls", "tool_call_id", "refusal", "audio",
              "function_call");
    if (!scan_is_empty(field[AUDIO]))
        job_unable(job, "audio", "has no equal in the target's API");
    if (!scan_is_empty(field[CALLS]) && !scan_string_is(field[ROLE], "assistant"))
        job_malformed(job, "tool_calls", "only the assistant calls tools");
    if (!scan_is_empty(field[OLD_CALL]) || scan_string_is(field[ROLE], "function"))
        job_unable(job, NULL, "function_call and the function role cannot be translated");
    reasoning_scope_add(&conversation->wishes, field[ROLE], field[CONTENT]);
    enum role role = ROLE_USER;
    if (scan_string_is(field[ROLE], "tool")) {
        if (conversation_add_result(conversation, "tool_call_id", field[CALL_ID]) &&
            is_given(field[CONTENT]))
            read_openai_content(conversation, "content", field[CONTENT]);
    } else if (read_openai_role(job, field[ROLE], &role)) {
        conversation_begin(conversation, role);
        if (role == ROLE_ASSISTANT)
            read_assistant(conversation, field[CONTENT], field[REFUSAL], field[CALLS]);
        else
            read_openai_content(conversation, "content", field[CONTENT]);
    }
}

static void check_output_kinds(struct job *job, struct bytes choices, struct bytes modalities,
                               struct bytes top_logprobs)
{
    if (job_count(job, "n", choices) > 1)
        job_unable(job, "n", "the target gives one answer only");
    job_optional(job, "modalities", modalities, SCAN_ARRAY);
    struct bytes item;
    for (struct scan_cursor walk = scan_array(modalities); scan_next_item(&walk, &item);)
        if (!scan_string_is(item, "text"))
            job_unable(job, "modalities", "only text is translated");
    check_top_logprobs(job, top_logprobs);
}

void chat_read_request(struct conversation *conversation)
{
    /* clang-format off */
    enum { MESSAGES, TOOLS, CHOICE, PARALLEL, OLD_LIMIT, LIMIT, TEMPERATURE, TOP_P, STOP, FORMAT,
           EFFORT, VERBOSITY, CACHE_KEY, CACHE_RETENTION, STREAM_OPTIONS, CHOICES, MODALITIES,
           TOP_LOGPROBS, SEARCH, COUNT };
    /* clang-format on */
    static const char *const carried[COUNT] = {"messages",
                                               "tools",
                                               "tool_choice",
                                               "parallel_tool_calls",
                                               "max_tokens",
                                               "max_completion_tokens",
                                               "temperature",
                                               "top_p",
                                               "stop",
                                               "response_format",
                                               "reasoning_effort",
                                               "verbosity",
                                               "prompt_cache_key",
                                               "prompt_cache_retention",
                                               "stream_options",
                                               "n",
                                               "modalities",
                                               "top_logprobs",
                                               "web_search_options"};
    static const struct field_rules rules = {
        carried, COUNT,
        .harmless = "model stream metadata store user safety_identifier service_tier seed "
                    "frequency_penalty presence_penalty top_k min_p repetition_penalty prediction "
                    "prompt_cache_options cache_control usage",
        .untranslatable = "audio logprobs logit_bias functions function_call moderation"};
    struct job *job = conversation->job;
    struct bytes field[COUNT];
    read_fields(job, &rules, field);
    check_output_kinds(job, field[CHOICES], field[MODALITIES], field[TOP_LOGPROBS]);
    if (is_given(field[SEARCH]) && !job_drops_tool(job, BYTES("\"web_search_options\"")))
        job_unable(job, "web_search_options", "a hosted tool cannot be translated");

    read_openai_tools(conversation, field[TOOLS]);
    read_openai_choice(conversation, field[CHOICE], field[PARALLEL]);
    read_openai_format(conversation, "response_format", field[FORMAT]);
    read_sampling(conversation, field[TEMPERATURE], field[TOP_P]);
    read_stop(conversation, "stop", field[STOP]);
    conversation->limit = is_given(field[LIMIT])
                              ? job_count(job, "max_completion_tokens", field[LIMIT])
                              : job_count(job, "max_tokens", field[OLD_LIMIT]);
    conversation->effort = read_effort(job, "reasoning_effort", field[EFFORT]);
    conversation->verbosity = read_optional_string(job, "verbosity", field[VERBOSITY]);
    read_cache_hints(conversation, field[CACHE_KEY], field[CACHE_RETENTION]);
    conversation->wishes.usage_chunk =
        scan_is_true(scan_member(field[STREAM_OPTIONS], "include_usage"));

    job_require(job, "messages", field[MESSAGES], SCAN_ARRAY);
    struct bytes message;
    struct items items = job_items(job, "messages", field[MESSAGES]);
    while (job_next(job, &items, &message))
        read_message(conversation, message);
}
