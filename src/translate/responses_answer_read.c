/* Reads answers of the Responses API. A stream says everything up to three times: in pieces, when
 * an item is done, and at the end. Servers leave out any of the three, so the first one counts,
 * and a later one only for what it adds. Items of hosted tools are passed over: a translated
 * request asks for none. */
#include "api/facts.h"
#include "translate/answer_reading.h"

#define PARAGRAPH_BREAK "\\n\\n"

struct item {
    struct block *call;
    bool had_text;
    struct text_mark start; /* of its text, if it has had some */
    bool done;
};

/* clang-format off */
enum item_field { TYPE, ID, STATUS, CONTENT, SUMMARY, ENCRYPTED, CALL_ID, NAME, ARGUMENTS,
                  ITEM_FIELDS };
/* clang-format on */

static void scan_item(struct bytes json, struct bytes *field)
{
    static const char *const names[ITEM_FIELDS] = {"type",    "id",      "status",
                                                   "content", "summary", "encrypted_content",
                                                   "call_id", "name",    "arguments"};
    scan_members(json, names, ITEM_FIELDS, field);
}

static void begin_paragraph(struct translation *translation)
{
    struct bytes text = blocks_reasoning_text(translation);
    if (text.len > 0 && !bytes_ends_with(text, PARAGRAPH_BREAK))
        blocks_add_text(translation, BLOCK_REASONING, BYTES(PARAGRAPH_BREAK));
}

static void read_thoughts(struct translation *translation, struct bytes parts)
{
    struct bytes part;
    for (struct scan_cursor walk = scan_array(parts); scan_next_item(&walk, &part);) {
        struct bytes text = scan_member(part, "text");
        if (!scan_is_empty(text))
            begin_paragraph(translation);
        blocks_add_text(translation, BLOCK_REASONING, scan_string_raw(text));
    }
}

static bool is_message(const struct bytes *field)
{
    return field[TYPE].len == 0 || scan_string_is(field[TYPE], "message");
}

static void read_message(struct translation *translation, struct text_mark *mark,
                         struct bytes content)
{
    if (scan_kind(content) != SCAN_ARRAY)
        blocks_complete_text(translation, mark, BLOCK_TEXT, required_text(translation, content));
    struct bytes part;
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &part);) {
        struct bytes field[2];
        require_kind(translation, part, SCAN_OBJECT);
        SCAN_INTO(field, part, "text", "refusal");
        blocks_complete_text(translation, mark, BLOCK_TEXT, required_text(translation, field[0]));
        blocks_complete_text(translation, mark, BLOCK_REFUSAL,
                             required_text(translation, field[1]));
    }
}

static void end_reasoning(struct translation *translation, const struct item *item,
                          const struct bytes *field)
{
    /* Behind what it led to, the target would refuse it in the next request. */
    if (item->had_text && blocks_reasoning_text(translation).len == 0)
        return;
    if (!item->had_text)
        read_thoughts(translation, field[scan_is_empty(field[SUMMARY]) ? CONTENT : SUMMARY]);
    struct buffer *state = &translation->scratch;
    state->len = 0;
    if (scan_string_raw(field[ENCRYPTED]).len > 0) {
        emit_open(state, NULL, '{');
        emit_raw(state, "id", field[ID]);
        emit_raw(state, "summary", field[SUMMARY]);
        emit_raw(state, "encrypted_content", field[ENCRYPTED]);
        emit_close(state, '}');
    }
    blocks_end_reasoning(translation, buffer_bytes(state));
}

static void read_call(struct translation *translation, struct item *item, const struct bytes *field)
{
    if (!item->call)
        item->call = blocks_begin_call(translation);
    blocks_name_call(translation, item->call, field[CALL_ID], field[NAME]);
}

static void read_done_item(struct translation *translation, struct item *item,
                           const struct bytes *field)
{
    if (item->done)
        return;
    item->done = true;
    if (scan_string_is(field[TYPE], "function_call")) {
        read_call(translation, item, field);
        blocks_complete_arguments(translation, item->call, field[ARGUMENTS]);
        item->call->ended |= !scan_string_is(field[STATUS], "incomplete");
    } else if (scan_string_is(field[TYPE], "reasoning")) {
        end_reasoning(translation, item, field);
    } else if (is_message(field)) {
        struct text_mark mark = item->had_text ? item->start : translation->said;
        read_message(translation, &mark, field[CONTENT]);
    } else if (string_among(field[TYPE], "image_generation_call custom_tool_call")) {
        translation_break(translation, "an image or a custom tool's call cannot be translated");
    }
}

static size_t count_calls(struct bytes output)
{
    size_t count = 0;
    struct bytes item;
    for (struct scan_cursor walk = scan_array(output); scan_next_item(&walk, &item);)
        count += scan_string_is(scan_member(item, "type"), "function_call");
    return count;
}

/* Items at the end may have other ids and places than they had in the stream. So a call is known
 * by its call_id, messages by the text so far, and reasoning is read only if nothing has come. */
static void read_output(struct translation *translation, struct bytes output)
{
    bool had_blocks = translation->first;
    struct text_mark mark = {0};
    struct table calls = {.arena = &translation->arena, .seed = translation->seed};
    size_t streamed = translation->calls_begun;
    for (struct block *block = translation->first; block; block = block->next)
        remember(&calls, block->call.target_id, block);
    size_t listed = count_calls(output);
    struct bytes json;
    for (struct scan_cursor walk = required_list(translation, output);
         translation_goes_on(translation) && scan_next_item(&walk, &json);) {
        struct bytes field[ITEM_FIELDS];
        scan_item(json, field);
        struct item item = {.call = table_get(&calls, scan_string_raw(field[CALL_ID]))};
        /* Were a call's id to change on the way, its tool must still not run twice. */
        if (scan_string_is(field[TYPE], "function_call") && !item.call && streamed++ >= listed)
            continue;
        if (is_message(field))
            read_message(translation, &mark, field[CONTENT]);
        else if (!had_blocks || !scan_string_is(field[TYPE], "reasoning"))
            read_done_item(translation, &item, field);
    }
}

/* Returns the usage. */
static struct bytes read_last(struct translation *translation, struct bytes response,
                              bool incomplete)
{
    enum { MODEL, STATE, DETAILS, OUTPUT, USAGE, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, response, "model", "status", "incomplete_details", "output", "usage");
    read_model(translation, field[MODEL]);
    if (string_among(field[STATE], "queued in_progress cancelled"))
        translation_break(translation, "the target has not finished its answer");
    read_output(translation, field[OUTPUT]);
    translation->stop = STOP_DONE;
    if (incomplete || scan_string_is(field[STATE], "incomplete")) {
        translation->stop = STOP_LIMIT;
        read_stop_reason(translation, scan_member(field[DETAILS], "reason"), STOP_LIMIT);
    }
    read_reasoning_tokens(translation, field[USAGE]);
    return field[USAGE];
}

void responses_read_whole(struct translation *translation, struct bytes body)
{
    struct answer_facts facts = {0};
    facts_read_openai_usage(&facts, read_last(translation, body, false));
    translation->usage = facts.usage;
}

static struct item *new_item(struct translation *translation, struct bytes index, struct bytes id)
{
    struct item *item = arena_alloc(&translation->arena, sizeof *item);
    remember(&translation->by_index, index, item);
    remember(&translation->by_id, scan_string_raw(id), item);
    return item;
}

/* Some servers give every item one index, and others every event a new id. */
static struct item *find_item(struct translation *translation, struct bytes index, struct bytes id)
{
    struct item *item = table_get(&translation->by_id, scan_string_raw(id));
    if (!item)
        item = table_get(&translation->by_index, index);
    return item ? item : new_item(translation, index, id);
}

static void read_item_event(struct translation *translation, struct bytes index, struct bytes json,
                            bool done)
{
    struct bytes field[ITEM_FIELDS];
    scan_item(json, field);
    if (done) {
        read_done_item(translation, find_item(translation, index, field[ID]), field);
        return;
    }
    struct item *item = new_item(translation, index, field[ID]);
    if (scan_string_is(field[TYPE], "function_call"))
        read_call(translation, item, field);
}

static void read_delta(struct translation *translation, struct item *item, struct bytes type,
                       struct bytes delta)
{
    if (bytes_is(type, "response.function_call_arguments.delta")) {
        read_call(translation, item, (struct bytes[ITEM_FIELDS]){0});
        blocks_add_arguments(translation, item->call, delta);
        return;
    }
    enum block_kind kind = BLOCK_TEXT;
    if (bytes_starts_with(type, "response.reasoning"))
        kind = BLOCK_REASONING;
    else if (bytes_is(type, "response.refusal.delta"))
        kind = BLOCK_REFUSAL;
    else if (!bytes_is(type, "response.output_text.delta"))
        return;
    if (!item->had_text)
        item->start = translation->said;
    blocks_add_text(translation, kind,
                    kind == BLOCK_REASONING ? scan_string_raw(delta)
                                            : required_text(translation, delta));
    item->had_text |= scan_string_raw(delta).len > 0;
}

void responses_read_event(struct translation *translation, struct bytes data)
{
    enum { KIND, INDEX, ITEM_ID, DELTA, ITEM, RESPONSE, ALL_ARGUMENTS, COUNT };
    struct bytes field[COUNT];
    if (translation->stop != STOP_UNSTATED)
        return;
    SCAN_INTO(field, data, "type", "output_index", "item_id", "delta", "item", "response",
              "arguments");
    struct bytes type = read_event_type(translation, field[KIND]);
    struct bytes index = is_given(field[INDEX]) ? field[INDEX] : BYTES("0");
    if (bytes_ends_with(type, ".delta")) {
        read_delta(translation, find_item(translation, index, field[ITEM_ID]), type, field[DELTA]);
    } else if (text_among(type, "response.output_item.added response.output_item.done")) {
        read_item_event(translation, index, field[ITEM], bytes_ends_with(type, ".done"));
    } else if (bytes_is(type, "response.function_call_arguments.done")) {
        struct item *item = find_item(translation, index, field[ITEM_ID]);
        if (item->call)
            blocks_complete_arguments(translation, item->call, field[ALL_ARGUMENTS]);
    } else if (bytes_is(type, "response.reasoning_summary_part.added")) {
        begin_paragraph(translation);
    } else if (text_among(type, "response.completed response.incomplete response.done")) {
        read_last(translation, field[RESPONSE], bytes_is(type, "response.incomplete"));
    } else if (is_given(field[RESPONSE])) {
        read_model(translation, scan_member(field[RESPONSE], "model"));
    }
}
