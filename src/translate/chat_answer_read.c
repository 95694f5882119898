/* Reads chat answers, as OpenAI and the many servers that imitate it send them. */
#include "api/facts.h"
#include "translate/answer_reading.h"

/* A piece of a tool call, or all of one. */
struct piece {
    struct bytes index;
    struct bytes id;
    struct bytes name;
    struct bytes arguments;
    struct bytes extra;
};

static bool string_means(struct bytes value, struct bytes text)
{
    struct buffer decoded = {0};
    scan_string_decode(value, &decoded);
    bool equal = bytes_equal(buffer_bytes(&decoded), text);
    buffer_free(&decoded);
    return equal;
}

/* Gemini leaves out the index, or gives each call 0, and its ids may be empty. */
static bool is_another_call(const struct call_block *call, const struct piece *piece)
{
    if (scan_is_empty(piece->name) || call->target_name.len == 0)
        return false;
    bool has_ids = !scan_is_empty(piece->id) && call->target_id.len > 0;
    if (has_ids && !string_means(piece->id, call->target_id))
        return true;
    if (is_given(piece->index) && has_ids)
        return false;
    if (call->arguments.state == ARGUMENTS_BALANCED)
        return !scan_string_is(piece->arguments, "") && is_given(piece->arguments);
    return call->arguments.state == ARGUMENTS_BLANK &&
           !string_means(piece->name, call->target_name) && !is_given(piece->index);
}

/* NULL for the first piece of a call. */
static struct block *find_call(const struct translation *translation, const struct piece *piece)
{
    struct block *named = table_get(&translation->by_id, scan_string_raw(piece->id));
    struct block *block = named ? named : translation->last_call;
    if (is_given(piece->index)) {
        block = table_get(&translation->by_index, piece->index);
        if (block && named && !bytes_equal(block->call.target_id, named->call.target_id))
            block = named;
    }
    return block && !is_another_call(&block->call, piece) ? block : NULL;
}

/* extra holds Gemini's thought signature. As reasoning, it goes back on the call that follows it.
 */
static struct block *begin_call(struct translation *translation, struct bytes extra)
{
    if (scan_kind(extra) != SCAN_OBJECT || scan_is_empty(extra))
        return blocks_begin_call(translation);
    blocks_end_reasoning(translation, wrap_state(translation, "extra_content", extra));
    struct block *block = blocks_begin_call(translation);
    if (translation->writer == &chat_writer)
        block->call.extra = arena_copy(&translation->arena, extra);
    return block;
}

static void read_call(struct translation *translation, struct bytes item, struct bytes function,
                      bool whole)
{
    enum { INDEX, ID, EXTRA, FUNCTION, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, item, "index", "id", "extra_content", "function");
    struct bytes detail[2];
    SCAN_INTO(detail, function.len > 0 ? function : field[FUNCTION], "name", "arguments");
    struct piece piece = {field[INDEX], field[ID], detail[0], detail[1], field[EXTRA]};
    struct block *block = whole ? NULL : find_call(translation, &piece);
    if (!block) {
        if (!whole && scan_is_empty(piece.id) && scan_is_empty(piece.name) &&
            scan_is_empty(piece.arguments))
            return;
        block = begin_call(translation, piece.extra);
    }
    if (is_given(piece.index))
        remember(&translation->by_index, piece.index, block);
    if (block->call.target_id.len == 0)
        remember(&translation->by_id, scan_string_raw(piece.id), block);
    /* The client may have the first name already, and would run that tool. */
    if (block->call.target_name.len > 0 && !scan_is_empty(piece.name) &&
        !string_means(piece.name, block->call.target_name))
        translation_break(translation, "a tool call changed its name");
    blocks_name_call(translation, block, piece.id, piece.name);
    blocks_add_arguments(translation, block, piece.arguments);
    block->ended |= whole;
}

/* A signature covers all the text of its detail, which came in pieces. */
static void seal_signed_detail(struct translation *translation, struct bytes detail)
{
    struct buffer joined = {0};
    emit_open(&joined, NULL, '{');
    copy_members(&joined, detail, NAMES("text"));
    emit_span(&joined, "text", blocks_reasoning_text(translation));
    emit_close(&joined, '}');
    blocks_end_reasoning(translation,
                         wrap_state(translation, "reasoning_detail", buffer_bytes(&joined)));
    buffer_free(&joined);
}

/* OpenRouter sends its reasoning twice: as plain text, and in details that may be signed. */
static void read_reasoning(struct translation *translation, struct bytes span, struct bytes details)
{
    enum { TEXT, SUMMARY, SIGNATURE, DATA, COUNT };
    struct bytes field[COUNT];
    struct bytes detail;
    for (struct scan_cursor walk = scan_array(details); scan_next_item(&walk, &detail);) {
        SCAN_INTO(field, detail, "text", "summary", "signature", "data");
        if (scan_string_raw(field[TEXT]).len + scan_string_raw(field[SUMMARY]).len > 0)
            span = NO_BYTES;
    }
    blocks_add_text(translation, BLOCK_REASONING, span);
    for (struct scan_cursor walk = scan_array(details); scan_next_item(&walk, &detail);) {
        SCAN_INTO(field, detail, "text", "summary", "signature", "data");
        blocks_add_text(translation, BLOCK_REASONING, scan_string_raw(field[TEXT]));
        blocks_add_text(translation, BLOCK_REASONING, scan_string_raw(field[SUMMARY]));
        if (!scan_is_empty(field[DATA]))
            blocks_end_reasoning(translation, wrap_state(translation, "reasoning_detail", detail));
        else if (!scan_is_empty(field[SIGNATURE]))
            seal_signed_detail(translation, detail);
    }
}

enum message_form {
    AS_DELTA,
    AS_WHOLE,
    AS_REPEAT, /* of the deltas before it, though it may have more */
};

static void read_thinking(struct translation *translation, struct bytes thinking)
{
    blocks_add_text(translation, BLOCK_REASONING, scan_string_raw(thinking));
    struct bytes part;
    for (struct scan_cursor walk = scan_array(thinking); scan_next_item(&walk, &part);)
        blocks_add_text(translation, BLOCK_REASONING, scan_string_raw(scan_member(part, "text")));
}

/* Mistral sends parts: text, or thinking that is parts of text again. */
static void read_content(struct translation *translation, struct text_mark *mark,
                         struct bytes content, enum message_form form)
{
    if (scan_kind(content) != SCAN_ARRAY)
        blocks_complete_text(translation, mark, BLOCK_TEXT, required_text(translation, content));
    struct bytes part;
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &part);) {
        enum { TEXT, THINKING, REFUSAL, IMAGE, COUNT };
        struct bytes field[COUNT];
        require_kind(translation, part, SCAN_OBJECT);
        SCAN_INTO(field, part, "text", "thinking", "refusal", "image_url");
        if (form != AS_REPEAT)
            read_thinking(translation, field[THINKING]);
        blocks_complete_text(translation, mark, BLOCK_TEXT,
                             required_text(translation, field[TEXT]));
        blocks_complete_text(translation, mark, BLOCK_REFUSAL,
                             required_text(translation, field[REFUSAL]));
        if (is_given(field[IMAGE]))
            translation_break(translation, "images in an answer cannot be translated");
    }
}

static void read_calls(struct translation *translation, struct bytes calls, struct bytes old_call,
                       enum message_form form)
{
    bool repeats = form == AS_REPEAT && translation->calls_begun > 0;
    size_t count = 0;
    struct bytes item;
    for (struct scan_cursor walk = required_list(translation, calls);
         translation_goes_on(translation) && scan_next_item(&walk, &item); count++) {
        require_kind(translation, item, SCAN_OBJECT);
        if (!repeats)
            read_call(translation, item, NO_BYTES, form != AS_DELTA);
    }
    /* Which are new cannot always be told, and none may run twice. */
    if (repeats && count > translation->calls_begun)
        translation_break(translation, "the answer lists more tool calls than it streamed");
    require_kind(translation, old_call, SCAN_OBJECT);
    if (!repeats && count == 0 && !scan_is_empty(old_call))
        read_call(translation, NO_BYTES, old_call, form != AS_DELTA);
}

static void read_message(struct translation *translation, struct bytes message,
                         enum message_form form)
{
    /* clang-format off */
    enum { CONTENT, CALLS, REFUSAL, DETAILS, OLD_CALL, AUDIO, IMAGES, FIRST_REASONING,
           COUNT = FIRST_REASONING + 4 };
    /* clang-format on */
    struct bytes field[COUNT];
    SCAN_INTO(field, message, "content", "tool_calls", "refusal", "reasoning_details",
              "function_call", "audio", "images", "reasoning_content", "reasoning",
              "reasoning_text", "thinking");
    if (!scan_is_empty(field[AUDIO]) || !scan_is_empty(field[IMAGES]))
        translation_break(translation, "audio and images in an answer cannot be translated");
    struct bytes reasoning = NO_BYTES; /* some servers send it under two names */
    for (size_t i = FIRST_REASONING; i < COUNT && reasoning.len == 0; i++)
        reasoning = scan_string_raw(field[i]);
    if (form != AS_REPEAT)
        read_reasoning(translation, reasoning, field[DETAILS]);
    struct text_mark mark = form == AS_REPEAT ? (struct text_mark){0} : translation->said;
    read_content(translation, &mark, field[CONTENT], form);
    blocks_complete_text(translation, &mark, BLOCK_REFUSAL,
                         required_text(translation, field[REFUSAL]));
    read_calls(translation, field[CALLS], field[OLD_CALL], form);
}

static void read_choice(struct translation *translation, struct bytes delta, struct bytes message,
                        bool finishes)
{
    size_t blocks_before = translation->block_count;
    require_kind(translation, delta, SCAN_OBJECT);
    if (is_given(delta))
        read_message(translation, delta, AS_DELTA);
    translation->had_deltas |= translation->block_count > blocks_before;
    /* Beside a delta, a message could be ahead of those still to come. */
    if (!is_given(message) || (is_given(delta) && !finishes))
        return;
    require_kind(translation, message, SCAN_OBJECT);
    read_message(translation, message, translation->had_deltas ? AS_REPEAT : AS_WHOLE);
}

/* One choice is asked for, whatever index it gets. Another may hold a part of the same answer, such
 * as its tool calls, so it cannot be passed over. */
static void check_only_choice(struct translation *translation, struct bytes index, bool whole)
{
    int64_t number = 0;
    if (!scan_int(index, &number) || number < 0)
        number = 0;
    if (translation->had_choice && (whole || number != translation->choice))
        translation_break(translation, "the answer has a second choice, which nobody asked for");
    translation->had_choice = true;
    translation->choice = number;
}

/* Returns the usage. */
static struct bytes read_answer(struct translation *translation, struct bytes json, bool whole)
{
    enum { CHOICES, MODEL, USAGE, COUNT };
    struct bytes top[COUNT];
    SCAN_INTO(top, json, "choices", "model", "usage");
    read_model(translation, top[MODEL]);
    struct bytes choice;
    for (struct scan_cursor walk = scan_array(top[CHOICES]); scan_next_item(&walk, &choice);) {
        enum { INDEX, DELTA, MESSAGE, FINISH, TEXT, OWN_USAGE, CHOICE_COUNT };
        struct bytes field[CHOICE_COUNT];
        SCAN_INTO(field, choice, "index", "delta", "message", "finish_reason", "text", "usage");
        check_only_choice(translation, field[INDEX], whole);
        struct bytes delta = whole ? NO_BYTES : field[DELTA];
        if (is_given(delta) || is_given(field[MESSAGE]))
            read_choice(translation, delta, field[MESSAGE], !scan_is_empty(field[FINISH]));
        else
            blocks_add_text(translation, BLOCK_TEXT, required_text(translation, field[TEXT]));
        read_stop_reason(translation, field[FINISH], STOP_DONE);
        if (scan_is_empty(top[USAGE]))
            top[USAGE] = field[OWN_USAGE];
    }
    read_reasoning_tokens(translation, top[USAGE]);
    return top[USAGE];
}

void chat_read_whole(struct translation *translation, struct bytes body)
{
    struct answer_facts facts = {0};
    facts_read_openai_usage(&facts, read_answer(translation, body, true));
    translation->usage = facts.usage;
}

void chat_read_event(struct translation *translation, struct bytes data)
{
    read_answer(translation, data, false);
}
