#include "translate/codec.h"
#include "translate/mending.h"
#include "translate/store.h"

/* Signatures in chat stand in a field of their provider's own: extra_content is Gemini's, and
 * reasoning_details OpenRouter's. Where no target is known to be that provider, such a field is
 * taken for that of the route's first. */
struct owned_fields {
    bool extra_content;
    bool reasoning_details;
};

static bool owns_field_of(const struct translation_order *order, const struct quirks *own,
                          const char *provider, bool is_home)
{
    if (quirks_provider_is(own, provider))
        return true;
    for (size_t i = 0; is_home && i < order->route->target_count; i++) {
        const struct target *other = &order->route->targets[i];
        struct quirks quirks = quirks_of(other->upstream, bytes_of(other->model));
        if (quirks_provider_is(&quirks, provider))
            return false;
    }
    return is_home;
}

/* Gemini's tool calls lack an index and finish with "stop", so OpenAI's SDKs lose them, and drop
 * their signatures too. Its answer is written afresh, unless that would lose what was asked for. */
static bool needs_answer_rewritten(const struct translation_order *order)
{
    if (order->target->upstream->api != API_GEMINI)
        return false;
    enum { TOOLS, CHOICES, LOGPROBS, AUDIO, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, order->body, "tools", "n", "logprobs", "audio");
    int64_t choices = 1;
    scan_int(field[CHOICES], &choices);
    return !scan_is_empty(field[TOOLS]) && choices == 1 && scan_is_empty(field[LOGPROBS]) &&
           scan_is_empty(field[AUDIO]);
}

bool chat_shows_other_targets(const struct translation_order *order)
{
    if (needs_answer_rewritten(order))
        return true;
    if (order->route->target_count == 1)
        return false;
    struct quirks quirks = quirks_of(order->target->upstream, order->model);
    struct bytes rest = order->body;
    struct bytes id;
    while (next_member_named(&rest, "\"tool_call_id\"", &id)) {
        if (!id_fits(quirks.ids, id) || quirks.ids == IDS_NINE ||
            quirks.flags & (NEEDS_THOUGHT_SIGNATURE | NEEDS_REASONING_CONTENT))
            return true;
    }
    if (has_member_named(order->body, "\"extra_content\"") ||
        has_member_named(order->body, "\"reasoning_details\""))
        return true;
    return quirks.flags & NO_REASONING_TEXT &&
           (has_member_named(order->body, "\"reasoning_content\"") ||
            has_member_named(order->body, "\"reasoning\""));
}

/* The extra_content that was kept when this call's answer was rewritten, or nothing. */
static struct bytes recall_signature(struct mending *mending, struct bytes id)
{
    struct job *job = mending->job;
    if (scan_kind(id) != SCAN_STRING || !quirks_provider_is(&job->quirks, "gemini"))
        return NO_BYTES;
    reasoning_key(&mending->wishes, job_name(job, NULL, id), &job->scratch);
    struct buffer seals = {0};
    store_get(job->order->store, buffer_bytes(&job->scratch), &seals);
    struct bytes extra = NO_BYTES;
    for (struct bytes rest = buffer_bytes(&seals); rest.len > 0 && extra.len == 0;)
        if (seal_open(&job->maker, bytes_split(&rest, ' '), &job->scratch))
            extra = scan_member(buffer_bytes(&job->scratch), "extra_content");
    buffer_free(&seals);
    return extra;
}

static void mend_signature(struct mending *mending, struct bytes call, struct bytes extra,
                           bool first, bool owned)
{
    struct job *job = mending->job;
    bool is_signed = is_given(scan_member(scan_member(extra, "google"), "thought_signature"));
    if (is_signed && owned)
        return;
    bool may_be_lost = mending->shared || mending->rewrites_answer || job->order->strip_reasoning;
    if (first && may_be_lost && job_has(job, NEEDS_THOUGHT_SIGNATURE))
        mending_put(mending, call, "extra_content", extra, BYTES(STAND_IN_EXTRA_CONTENT));
    else if (is_signed)
        mending_remove(mending, extra);
}

static void mend_calls(struct mending *mending, struct bytes calls, bool owned)
{
    struct bytes call;
    struct items items = mending_items(mending, "tool_calls", calls);
    while (mending_next(mending, &items, &call)) {
        struct bytes field[2];
        SCAN_INTO(field, call, "id", "extra_content");
        mending_call_id(mending, field[0]);
        struct bytes kept =
            owned && !is_given(field[1]) ? recall_signature(mending, field[0]) : NO_BYTES;
        if (kept.len > 0)
            mending_put(mending, call, "extra_content", field[1], kept);
        else
            mend_signature(mending, call, field[1], items.count == 1, owned);
    }
}

static void mend_role(struct mending *mending, struct bytes message, struct bytes role,
                      struct bytes previous_role)
{
    struct job *job = mending->job;
    if (string_among(role, "system developer") && previous_role.len > 0 &&
        job_has(job, NO_LATE_SYSTEM))
        mending_replace(mending, role, BYTES("\"user\""));
    else if (scan_string_is(role, "developer") && !job_is_for_openai(job))
        mending_replace(mending, role, BYTES("\"system\""));
    if (scan_string_is(previous_role, "tool") && !string_among(role, "tool assistant") &&
        job_has(job, NO_USER_AFTER_RESULT))
        mending_insert(mending, message, BYTES(BRIDGE_MESSAGE));
}

/* Returns its role. */
static struct bytes mend_message(struct mending *mending, struct bytes message,
                                 struct owned_fields owned)
{
    struct job *job = mending->job;
    enum { ROLE, CONTENT, CALLS, CALL_ID, TEXT, SHORT_TEXT, DETAILS, EXTRA, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, message, "role", "content", "tool_calls", "tool_call_id", "reasoning_content",
              "reasoning", "reasoning_details", "extra_content");
    if (mending->rewrites_answer)
        reasoning_scope_add(&mending->wishes, field[ROLE], field[CONTENT]);
    mend_calls(mending, field[CALLS], owned.extra_content);
    mend_signature(mending, message, field[EXTRA], false, owned.extra_content);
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
    if (no_text || !owned.reasoning_details)
        mending_remove(mending, field[DETAILS]);
    struct bytes part;
    struct items parts = mending_items(mending, "content", field[CONTENT]);
    while (mending->moved && mending_next(mending, &parts, &part))
        mending_check_media(mending, scan_member(part, "type"));
    return field[ROLE];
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
    mending_insert(mending, first, buffer_bytes(&job->scratch));
}

static void mend_messages(struct mending *mending, struct bytes messages)
{
    struct job *job = mending->job;
    bool is_home = strcmp(mending->home.maker.name, job->maker.name) == 0;
    struct owned_fields owned = {0};
    if (!job->order->strip_reasoning)
        owned =
            (struct owned_fields){owns_field_of(job->order, &job->quirks, "gemini", is_home),
                                  owns_field_of(job->order, &job->quirks, "openrouter", is_home)};
    struct bytes message = NO_BYTES;
    struct bytes role = NO_BYTES;
    struct items items = mending_items(mending, "messages", messages);
    while (mending_next(mending, &items, &message)) {
        struct bytes previous_role = role;
        role = mend_message(mending, message, owned);
        if (mending->moved)
            mend_role(mending, message, role, previous_role);
    }
    if (mending->moved && job_has(job, NO_LAST_ASSISTANT_TURN) &&
        scan_string_is(role, "assistant") && !scan_is_true(scan_member(message, "prefix")))
        mending_add(mending, messages, NULL, BYTES(CONTINUE_MESSAGE));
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
           FORMAT, EFFORT, VERBOSITY, CHOICES, FREQUENCY, PRESENCE, STREAM_OPTIONS, COUNT };
    /* clang-format on */
    struct bytes field[COUNT];
    MENDING_FIELDS(mending, field, "messages", "tools", "tool_choice", "parallel_tool_calls",
                   "web_search_options", "max_tokens", "max_completion_tokens", "temperature",
                   "top_p", "stop", "response_format", "reasoning_effort", "verbosity", "n",
                   "frequency_penalty", "presence_penalty", "stream_options");
    mending->rewrites_answer = needs_answer_rewritten(job->order);
    mending->wishes.usage_chunk = scan_is_true(scan_member(field[STREAM_OPTIONS], "include_usage"));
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
    if (!quirks_take_sampling(&job->quirks, effort_read(field[EFFORT]))) {
        mending_remove(mending, field[FREQUENCY]);
        mending_remove(mending, field[PRESENCE]);
    }
}
