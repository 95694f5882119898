#include "translate/codec.h"
#include "translate/mending.h"

static bool takes_signature(const struct quirks *quirks)
{
    return quirks_provider_is(quirks, "gemini");
}

bool chat_shows_other_targets(const struct translation_order *order)
{
    if (order->route->target_count == 1)
        return false;
    struct quirks quirks = quirks_of(order->target->upstream, order->model);
    struct bytes rest = order->body;
    struct bytes id;
    bool has_calls = false;
    while (next_member_named(&rest, "\"tool_call_id\"", &id)) {
        has_calls = true;
        if (!id_fits(quirks.ids, id) || quirks.ids == IDS_NINE ||
            quirks.flags & (NEEDS_THOUGHT_SIGNATURE | NEEDS_REASONING_CONTENT))
            return true;
    }
    if (has_calls && !takes_signature(&quirks) &&
        has_member_named(order->body, "\"extra_content\""))
        return true;
    return quirks.flags & NO_REASONING_TEXT &&
           (has_member_named(order->body, "\"reasoning_content\"") ||
            has_member_named(order->body, "\"reasoning\""));
}

static void mend_signature(struct mending *mending, struct bytes call, struct bytes extra,
                           bool first)
{
    struct job *job = mending->job;
    bool is_signed = is_given(scan_member(scan_member(extra, "google"), "thought_signature"));
    bool refused = job->order->strip_reasoning;
    if (is_signed && !refused && (takes_signature(&job->quirks) || !mending->shared))
        return;
    if (first && job_has(job, NEEDS_THOUGHT_SIGNATURE) && (mending->shared || refused))
        mending_put(mending, call, "extra_content", extra, BYTES(STAND_IN_EXTRA_CONTENT));
    else if (is_signed)
        mending_remove(mending, extra);
}

static void mend_calls(struct mending *mending, struct bytes calls)
{
    struct bytes call;
    struct items items = mending_items(mending, "tool_calls", calls);
    while (mending_next(mending, &items, &call)) {
        struct bytes field[2];
        SCAN_INTO(field, call, "id", "extra_content");
        mending_call_id(mending, field[0]);
        mend_signature(mending, call, field[1], items.count == 1);
    }
}

static void mend_message(struct mending *mending, struct bytes message)
{
    struct job *job = mending->job;
    enum { ROLE, CONTENT, CALLS, CALL_ID, TEXT, SHORT_TEXT, DETAILS, EXTRA, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, message, "role", "content", "tool_calls", "tool_call_id", "reasoning_content",
              "reasoning", "reasoning_details", "extra_content");
    mend_calls(mending, field[CALLS]);
    mend_signature(mending, message, field[EXTRA], false);
    mending_result_id(mending, field[CALL_ID]);
    bool no_text = mending->shared && job_has(job, NO_REASONING_TEXT);
    if (no_text) {
        mending_remove(mending, field[TEXT]);
        mending_remove(mending, field[SHORT_TEXT]);
    } else if (mending->shared && job_has(job, NEEDS_REASONING_CONTENT) &&
               !scan_is_empty(field[CALLS]) && !is_given(field[TEXT])) {
        mending_put(mending, message, "reasoning_content", field[TEXT],
                    BYTES("\"" STAND_IN_REASONING "\""));
    }
    /* OpenRouter's, wherever it stands in the route; it holds signatures. */
    bool own_details =
        quirks_provider_is(&job->quirks, "openrouter") && !job->order->strip_reasoning;
    if (field[DETAILS].len > 0 && !own_details &&
        (no_text || !mending_keeps_reasoning(mending, NO_BYTES)))
        mending_remove(mending, field[DETAILS]);
    if (!mending->moved)
        return;
    if (scan_string_is(field[ROLE], "developer") && job_has(job, NO_DEVELOPER_ROLE))
        mending_replace(mending, field[ROLE], BYTES("\"system\""));
    struct bytes part;
    struct items parts = mending_items(mending, "content", field[CONTENT]);
    while (mending_next(mending, &parts, &part))
        mending_check_media(mending, scan_member(part, "type"));
}

static void add_note(struct mending *mending, struct bytes messages)
{
    struct job *job = mending->job;
    struct bytes first = scan_first_item(messages);
    if (string_among(scan_member(first, "role"), "system developer")) {
        mending_add_note(mending, first, "content", scan_member(first, "content"));
        return;
    }
    job->scratch.len = 0;
    emit_open(&job->scratch, NULL, '{');
    emit_text(&job->scratch, "role", "system");
    emit_text(&job->scratch, "content", job->order->target->note);
    emit_close(&job->scratch, '}');
    mending_add_first(mending, messages, buffer_bytes(&job->scratch));
}

static void mend_messages(struct mending *mending, struct bytes messages)
{
    struct job *job = mending->job;
    struct bytes message = NO_BYTES;
    struct items items = mending_items(mending, "messages", messages);
    while (mending_next(mending, &items, &message))
        mend_message(mending, message);
    if (mending->moved && job_has(job, NO_LAST_ASSISTANT_TURN) &&
        scan_string_is(scan_member(message, "role"), "assistant") &&
        !scan_is_true(scan_member(message, "prefix")))
        mending_add(mending, messages, NULL,
                    BYTES("{\"role\":\"user\",\"content\":\"" CONTINUE_WORDS "\"}"));
    if (job->order->target->note)
        add_note(mending, messages);
}

static void mend_limit(struct mending *mending, struct bytes old, struct bytes new)
{
    struct job *job = mending->job;
    /* Both names in one request are refused. */
    bool sets_old = job_set_value(job, "max_tokens").len > 0;
    bool sets_new = job_set_value(job, "max_completion_tokens").len > 0;
    bool needs_old = job_has(job, NEEDS_MAX_TOKENS);
    bool needs_new = !needs_old && job_has(job, NEEDS_MAX_COMPLETION_TOKENS);
    int64_t old_limit = mending_limit(mending, old);
    int64_t new_limit = mending_limit(mending, new);
    if (sets_new || needs_new)
        mending_remove(mending, old);
    if (sets_old || needs_old)
        mending_remove(mending, new);
    if (sets_old || sets_new)
        return;
    if (needs_old && new_limit > 0 && old_limit <= 0)
        mending_put(mending, mending->body, "max_tokens", old, mending_number(mending, new_limit));
    if (needs_new && old_limit > 0 && new_limit <= 0)
        mending_put(mending, mending->body, "max_completion_tokens", new,
                    mending_number(mending, old_limit));
}

static void mend_effort(struct mending *mending, struct bytes value, bool has_tools)
{
    enum effort asked = effort_read(value);
    enum effort taken = chat_fit_effort(mending->job, asked, has_tools);
    if (asked == EFFORT_UNSET && taken == EFFORT_NONE)
        mending_put(mending, mending->body, "reasoning_effort", value, BYTES("\"none\""));
    else
        mending_effort(mending, value, taken);
}

void chat_mend(struct mending *mending)
{
    struct job *job = mending->job;
    /* clang-format off */
    enum { MESSAGES, TOOLS, CHOICE, PARALLEL, SEARCH, OLD_LIMIT, LIMIT, TEMPERATURE, TOP_P, STOP,
           FORMAT, EFFORT, VERBOSITY, CHOICES, COUNT };
    /* clang-format on */
    struct bytes field[COUNT];
    MENDING_FIELDS(mending, field, "messages", "tools", "tool_choice", "parallel_tool_calls",
                   "web_search_options", "max_tokens", "max_completion_tokens", "temperature",
                   "top_p", "stop", "response_format", "reasoning_effort", "verbosity", "n");
    mend_messages(mending, field[MESSAGES]);
    size_t tools = mending_tools(mending, field[TOOLS], field[CHOICE], field[PARALLEL]);
    if (job_drops_tool(job, BYTES("\"web_search_options\"")))
        mending_remove(mending, field[SEARCH]);
    if (!mending->moved)
        return;
    int64_t choices = 1;
    if (scan_int(field[CHOICES], &choices) && choices > 1 && job_has(job, ONE_CHOICE))
        job_unable(job, "n", "the target gives one answer only");
    if (!scan_is_empty(field[STOP]))
        job_check_stop(job, "stop");
    if (scan_string_is(scan_member(field[FORMAT], "type"), "json_schema"))
        job_check_schema(job, "response_format");
    if (job_has(job, NO_REASONING))
        mending_remove(mending, field[VERBOSITY]);
    mend_limit(mending, field[OLD_LIMIT], field[LIMIT]);
    mend_effort(mending, field[EFFORT], tools > 0);
    mending_sampling(mending, effort_read(field[EFFORT]), field[TEMPERATURE], field[TOP_P]);
}
