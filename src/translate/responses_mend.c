#include "api/made_up.h"
#include "translate/codec.h"
#include "translate/items.h"
#include "translate/mending.h"

enum item_field { TYPE, ID, ROLE, CALL_ID, ENCRYPTED, CONTENT, ITEM_FIELDS };

/* Another server of this API gives its call ids to the client as they are. */
static bool shows_unfit_call_id(const struct translation_order *order)
{
    struct bytes rest = has_rival_of_same_api(order) ? order->body : NO_BYTES;
    struct bytes id;
    if (!has_member_named(rest, "\"call_id\""))
        return false;
    struct quirks quirks = quirks_of(order->target->upstream, order->model);
    while (quirks.ids && next_member_named(&rest, "\"call_id\"", &id))
        if (!id_fits(id_shape_of(&quirks, order->to), id))
            return true;
    return false;
}

bool responses_shows_other_targets(const struct translation_order *order)
{
    return shows_marks(order) || items_show_other_holders(order) || shows_unfit_call_id(order);
}

static bool is_ours(struct bytes id)
{
    return id_is_made_up(scan_string_raw(id));
}

/* What was not seen coming from elsewhere is taken to be stored at home. */
static bool target_holds(struct mending *mending, struct bytes id)
{
    struct job *job = mending->job;
    if (is_ours(id))
        return false;
    enum item_holder holder = items_recall(job->order, scan_string_raw(id), &job->scratch);
    return holder == HOLDER_UNKNOWN ? mending->home.upstream == job->order->target->upstream
                                    : holder == HOLDER_TARGET;
}

/* An item that the target does not hold goes in full, and without its id. */
static void spell_out(struct mending *mending, struct bytes reference, struct bytes id)
{
    struct job *job = mending->job;
    struct bytes item = responses_resolve(job, id);
    if (item.len == 0 || scan_string_is(scan_member(item, "type"), "reasoning")) {
        mending_remove(mending, reference);
        return;
    }
    struct buffer *json = &job->scratch;
    json->len = 0;
    emit_open(json, NULL, '{');
    copy_members(json, item, NAMES("id"));
    emit_close(json, '}');
    mending_replace(mending, reference, buffer_bytes(json));
}

static bool keeps_reasoning(struct mending *mending, const struct bytes *field)
{
    struct job *job = mending->job;
    if (is_ours(field[ID]) || (mending->moved && job_has(job, NO_REASONING)))
        return false;
    if (!scan_is_empty(field[ENCRYPTED]))
        return mending_keeps_reasoning(mending, field[ENCRYPTED]);
    /* It is known by its id alone, and only where it was stored. */
    return !job->order->strip_reasoning && target_holds(mending, field[ID]);
}

static void mend_reference(struct mending *mending, struct bytes item, const struct bytes *field,
                           bool *lost_reasoning)
{
    struct job *job = mending->job;
    struct bytes id = scan_string_raw(field[ID]);
    if (id.len == 0)
        return;
    if (bytes_starts_with(id, "rs_")) {
        *lost_reasoning = !keeps_reasoning(mending, field);
        if (*lost_reasoning)
            mending_remove(mending, item);
    } else if (!target_holds(mending, field[ID]) ||
               (*lost_reasoning && items_recall(job->order, id, &job->scratch) != HOLDER_UNKNOWN)) {
        spell_out(mending, item, field[ID]);
    }
}

static void mend_input(struct mending *mending, struct bytes input)
{
    struct job *job = mending->job;
    bool elsewhere = mending->home.upstream != job->order->target->upstream;
    /* An item with its id is refused without the reasoning that led to it. */
    bool lost_reasoning = false;
    struct bytes item;
    struct items items = mending_items(mending, "input", input);
    while (mending_next(mending, &items, &item)) {
        struct bytes field[ITEM_FIELDS];
        SCAN_INTO(field, item, "type", "id", "role", "call_id", "encrypted_content", "content");
        if (responses_is_reference(field[TYPE], field[ID], field[ROLE])) {
            mend_reference(mending, item, field, &lost_reasoning);
        } else if (scan_string_is(field[TYPE], "reasoning")) {
            lost_reasoning = !keeps_reasoning(mending, field);
            if (lost_reasoning)
                mending_remove(mending, item);
        } else if (scan_string_is(field[TYPE], "additional_tools")) {
            mending_drop_tools(mending, scan_member(item, "tools"));
        } else if (is_given(field[ROLE]) ||
                   string_among(field[TYPE], "function_call custom_tool_call")) {
            if (lost_reasoning || is_ours(field[ID]))
                mending_remove(mending, field[ID]);
            mending_call_id(mending, field[CALL_ID]);
        } else if (string_among(field[TYPE], "function_call_output custom_tool_call_output")) {
            mending_result_id(mending, field[CALL_ID]);
        } else if (job_drops_tool(job, field[TYPE])) {
            mending_remove(mending, item);
        } else if (elsewhere && scan_string_is(field[TYPE], "compaction") &&
                   !mending_keeps_reasoning(mending, field[ENCRYPTED])) {
            job_unable(job, NULL, "a compacted history can be read only by its own provider");
        }
        struct bytes part;
        struct items parts = mending_items(mending, "content", field[CONTENT]);
        while (mending->moved && mending_next(mending, &parts, &part))
            mending_check_media(mending, scan_member(part, "type"));
    }
}

static void mend_include(struct mending *mending, struct bytes include)
{
    struct job *job = mending->job;
    bool no_reasoning = mending->moved && job_has(job, NO_REASONING);
    struct bytes item;
    struct items items = mending_items(mending, "include", include);
    while (mending_next(mending, &items, &item))
        if (job_drops_tool(job, item) ||
            (no_reasoning && scan_string_is(item, "reasoning.encrypted_content")))
            mending_remove(mending, item);
}

void responses_mend(struct mending *mending)
{
    struct job *job = mending->job;
    /* clang-format off */
    enum { INPUT, INSTRUCTIONS, TOOLS, CHOICE, PARALLEL, INCLUDE, LIMIT, TEMPERATURE, TOP_P, TEXT,
           REASONING, COUNT };
    /* clang-format on */
    struct bytes field[COUNT];
    MENDING_FIELDS(mending, field, "input", "instructions", "tools", "tool_choice",
                   "parallel_tool_calls", "include", "max_output_tokens", "temperature", "top_p",
                   "text", "reasoning");
    mend_input(mending, field[INPUT]);
    mending_add_note(mending, mending->body, "instructions", field[INSTRUCTIONS]);
    mending_tools(mending, field[TOOLS], field[CHOICE], field[PARALLEL]);
    mend_include(mending, field[INCLUDE]);
    if (!mending->moved)
        return;
    if (scan_string_is(scan_member(scan_member(field[TEXT], "format"), "type"), "json_schema"))
        job_check_schema(job, "text.format");
    struct bytes level = scan_member(field[REASONING], "effort");
    enum effort effort = effort_read(level);
    mending_effort(mending, level, quirks_fit_effort(&job->quirks, effort));
    if (job_has(job, NO_REASONING)) {
        mending_remove(mending, field[REASONING]);
        mending_remove(mending, scan_member(field[TEXT], "verbosity"));
    }
    mending_limit(mending, field[LIMIT]);
    mending_sampling(mending, effort, field[TEMPERATURE], field[TOP_P]);
}
