#include "translate/codec.h"
#include "translate/mending.h"
#include "translate/thinking.h"

/* clang-format off */
enum field { MESSAGES, SYSTEM, TOOLS, CHOICE, LIMIT, TEMPERATURE, TOP_P, TOP_K, THINKING, OUTPUT,
             OLD_FORMAT, CONTEXT, THREAD, FIELDS };
/* clang-format on */

/* A message, once it is mended. */
struct mended {
    bool begins_with_thinking;
    bool foreign; /* it lost its thinking, or another provider made its calls */
    bool has_results;
    size_t blocks;
    struct bytes first_call;
};

/* The assistant's steps since the user last spoke. */
struct loop {
    bool under_way;
    struct mended first;
    struct mended latest;
};

static bool may_be_anthropic(const struct quirks *quirks)
{
    return !quirks->provider || quirks_provider_is(quirks, "anthropic");
}

bool messages_shows_other_targets(const struct translation_order *order)
{
    if (shows_marks(order))
        return true;
    struct bytes id;
    struct bytes rest = order->route->target_count > 1 ? order->body : NO_BYTES;
    while (next_member_named(&rest, "\"tool_use_id\"", &id))
        if (!bytes_starts_with(id, ANTHROPIC_CALL_PREFIX)) {
            struct quirks quirks = quirks_of(order->target->upstream, order->model);
            return may_be_anthropic(&quirks);
        }
    return false;
}

static bool keeps_thinking(struct mending *mending, struct bytes signature, struct bytes data)
{
    struct job *job = mending->job;
    bool is_unsigned = scan_is_empty(signature) && scan_is_empty(data);
    if (is_unsigned && mending->shared && quirks_provider_is(&job->quirks, "anthropic"))
        return false;
    return mending_keeps_reasoning(mending, data.len > 0 ? data : signature);
}

static void mend_block(struct mending *mending, struct bytes block, struct mended *step)
{
    struct job *job = mending->job;
    enum { TYPE, ID, NAME, CALL_ID, SIGNATURE, DATA, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, block, "type", "id", "name", "tool_use_id", "signature", "data");
    if (string_among(field[TYPE], "thinking redacted_thinking")) {
        if (!keeps_thinking(mending, field[SIGNATURE], field[DATA])) {
            step->foreign = true;
            mending_remove(mending, block);
            return;
        }
        step->begins_with_thinking |= step->blocks == 0;
    } else if (scan_string_is(field[TYPE], "tool_use")) {
        step->foreign |= mending->shared && may_be_anthropic(&job->quirks) &&
                         !bytes_starts_with(scan_string_raw(field[ID]), ANTHROPIC_CALL_PREFIX);
        mending_call_id(mending, field[ID]);
        step->first_call = step->first_call.len > 0 ? step->first_call : block;
    } else if (scan_string_is(field[TYPE], "text") && step->foreign && step->first_call.len > 0) {
        /* Text behind a call makes Anthropic miss the call's result. */
        mending_insert(mending, step->first_call, block);
        mending_remove(mending, block);
    } else if (scan_string_is(field[TYPE], "tool_result")) {
        step->has_results = true;
        mending_result_id(mending, field[CALL_ID]);
    } else if (messages_drops_block(job, field[TYPE], field[NAME])) {
        mending_remove(mending, block);
        return;
    } else if (mending->moved) {
        mending_check_media(mending, field[TYPE]);
    }
    step->blocks++;
}

static void turn_into_user(struct mending *mending, struct bytes message)
{
    enum { ROLE, CONTENT, CLEAR_AT, SETTINGS, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, message, "role", "content", "clear_at", "output_config");
    if (scan_is_empty(field[CONTENT]))
        mending_remove(mending, message);
    mending_replace(mending, field[ROLE], BYTES("\"user\""));
    mending_remove(mending, field[CLEAR_AT]);
    mending_remove(mending, field[SETTINGS]);
}

static struct loop mend_messages(struct mending *mending, struct bytes messages)
{
    struct job *job = mending->job;
    struct loop loop = {0};
    bool assistant_is_last = false;
    struct bytes message;
    struct items items = mending_items(mending, "messages", messages);
    while (mending_next(mending, &items, &message)) {
        struct bytes field[2];
        SCAN_INTO(field, message, "role", "content");
        struct mended step = {0};
        struct bytes block;
        struct items blocks = mending_items(mending, "content", field[1]);
        while (mending_next(mending, &blocks, &block))
            mend_block(mending, block, &step);
        if (blocks.count > 0 && step.blocks == 0) {
            mending_remove(mending, message);
            continue;
        }
        if (mending->moved && job_has(job, NO_LATE_SYSTEM) && scan_string_is(field[0], "system"))
            turn_into_user(mending, message);
        assistant_is_last = scan_string_is(field[0], "assistant");
        if (assistant_is_last)
            loop = (struct loop){true, loop.under_way ? loop.first : step, step};
        else if (!step.has_results && scan_string_is(field[0], "user"))
            loop.under_way = false;
    }
    if (mending->moved && assistant_is_last && job_has(job, NO_LAST_ASSISTANT_TURN))
        job_unable(job, "messages", "this model cannot go on from a last assistant turn");
    return loop;
}

/* Anthropic's own later steps may lack thinking. Steps that it did not make may not. */
static bool loop_allows_budget(const struct loop *loop, bool budget_is_new)
{
    return !loop->under_way ||
           ((loop->first.begins_with_thinking || !(loop->first.foreign || budget_is_new)) &&
            (loop->latest.begins_with_thinking || !(loop->latest.foreign || budget_is_new)));
}

static void stop_thinking(struct mending *mending, const struct bytes *field)
{
    mending_remove(mending, field[THINKING]);
    /* To clear old thinking is refused in a request that has none. */
    size_t left = 0;
    struct bytes edit;
    struct items edits = mending_items(mending, "edits", scan_member(field[CONTEXT], "edits"));
    while (mending_next(mending, &edits, &edit))
        if (bytes_starts_with(scan_string_raw(scan_member(edit, "type")), "clear_thinking"))
            mending_remove(mending, edit);
        else
            left++;
    if (edits.count > 0 && left == 0)
        mending_remove(mending, field[CONTEXT]);
}

/* Replaces `thinking` by the member that was written to the scratch buffer. */
static void replace_thinking(struct mending *mending, struct bytes thinking)
{
    struct bytes member = buffer_bytes(&mending->job->scratch);
    bytes_split(&member, ':');
    mending_replace(mending, thinking, member);
}

static void suggest_effort(struct mending *mending, struct bytes output, enum effort effort)
{
    struct buffer *json = &mending->job->scratch;
    struct bytes level = scan_member(output, "effort");
    if (is_given(level))
        return;
    if (is_given(output)) {
        mending_put(mending, output, "effort", level,
                    mending_string(mending, bytes_of(effort_name(effort))));
        return;
    }
    json->len = 0;
    buffer_printf(json, "{\"effort\":\"%s\"}", effort_name(effort));
    mending_put(mending, mending->body, "output_config", output, buffer_bytes(json));
}

/* For a model that thinks only with a budget. */
static void turn_into_budget(struct mending *mending, const struct bytes *field,
                             const struct loop *loop, int64_t limit)
{
    struct job *job = mending->job;
    enum effort effort = effort_read(scan_member(field[OUTPUT], "effort"));
    int64_t budget = budget_within(budget_of_effort(effort ? effort : EFFORT_HIGH), limit);
    bool forced = string_among(scan_member(field[CHOICE], "type"), "any tool");
    if (budget == 0 || forced || !loop_allows_budget(loop, true)) {
        stop_thinking(mending, field);
        return;
    }
    job->scratch.len = 0;
    write_thinking_budget(&job->scratch, budget);
    replace_thinking(mending, field[THINKING]);
}

static bool is_known_claude(const struct job *job)
{
    return quirks_provider_is(&job->quirks, "anthropic") && job->quirks.efforts;
}

static void mend_thinking(struct mending *mending, const struct bytes *field,
                          const struct loop *loop, int64_t limit)
{
    struct job *job = mending->job;
    struct bytes type = scan_member(field[THINKING], "type");
    struct bytes tokens = scan_member(field[THINKING], "budget_tokens");
    int64_t budget = 0;
    scan_int(tokens, &budget);
    bool has_budget = scan_string_is(type, "enabled");
    bool fitting = mending->moved && is_known_claude(job);
    if (fitting && has_budget && job_has(job, NO_THINKING_BUDGET)) {
        job->scratch.len = 0;
        write_thinking_adaptive(&job->scratch, &job->quirks, true);
        replace_thinking(mending, field[THINKING]);
        suggest_effort(mending, field[OUTPUT], effort_of_budget(budget));
    } else if (fitting && scan_string_is(type, "disabled") && job_has(job, NO_THINKING_OFF)) {
        mending_remove(mending, field[THINKING]);
        suggest_effort(mending, field[OUTPUT], EFFORT_LOW);
    } else if ((fitting && job_has(job, NO_REASONING)) ||
               (has_budget && !loop_allows_budget(loop, false))) {
        stop_thinking(mending, field);
    } else if (fitting && string_among(type, "adaptive between_tools") &&
               !job_has(job, ADAPTIVE_THINKING)) {
        turn_into_budget(mending, field, loop, limit);
    } else if (has_budget && fitting && budget >= limit && budget_within(budget, limit) > 0) {
        mending_replace(mending, tokens, mending_number(mending, budget_within(budget, limit)));
    }
}

static void mend_settings(struct mending *mending, const struct bytes *field)
{
    struct job *job = mending->job;
    struct bytes format = scan_member(field[OUTPUT], "format");
    if (is_given(format) || is_given(field[OLD_FORMAT]))
        job_check_schema(job, is_given(format) ? "output_config.format" : "output_format");
    mending_sampling(mending, EFFORT_UNSET, field[TEMPERATURE], field[TOP_P]);
    if (job_has(job, NO_SAMPLING))
        mending_remove(mending, field[TOP_K]);
    struct bytes level = scan_member(field[OUTPUT], "effort");
    bool refused = is_known_claude(job) && !job_has(job, ADAPTIVE_THINKING);
    mending_effort(mending, level,
                   refused ? EFFORT_UNSET : quirks_fit_effort(&job->quirks, effort_read(level)));
}

void messages_mend(struct mending *mending)
{
    struct bytes field[FIELDS];
    MENDING_FIELDS(mending, field, "messages", "system", "tools", "tool_choice", "max_tokens",
                   "temperature", "top_p", "top_k", "thinking", "output_config", "output_format",
                   "context_management", "thread");
    struct loop loop = mend_messages(mending, field[MESSAGES]);
    /* A thread keeps the system prompt and the tools that it began with, and refuses others. */
    if (!messages_continues_thread(field[THREAD])) {
        mending_add_note(mending, mending->body, "system", field[SYSTEM]);
        mending_tools(mending, field[TOOLS], field[CHOICE], NO_BYTES);
        if (mending->moved)
            mending_remove(mending, field[THREAD]);
    }
    int64_t limit = 0;
    if (mending->moved) {
        mend_settings(mending, field);
        limit = mending_limit(mending, field[LIMIT]);
        scan_int(job_set_value(mending->job, "max_tokens"), &limit);
    }
    mend_thinking(mending, field, &loop, limit);
}
