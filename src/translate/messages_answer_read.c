/* Reads answers of the Anthropic messages API. Blocks of hosted tools are passed over: a
 * translated request asks for none, and the client has nothing to do about them. */
#include "api/facts.h"
#include "translate/answer_reading.h"

/* The signature covers the text, so both go back. */
static void end_thinking(struct translation *translation)
{
    struct buffer *state = &translation->scratch;
    state->len = 0;
    if (translation->signature.len > 0) {
        emit_open(state, NULL, '{');
        emit_span(state, "thinking", blocks_reasoning_text(translation));
        emit_span(state, "signature", held_bytes(&translation->signature));
        emit_close(state, '}');
    }
    blocks_end_reasoning(translation, buffer_bytes(state));
    translation_release(translation, &translation->signature);
}

static void read_signature(struct translation *translation, struct bytes value)
{
    if (scan_string_raw(value).len == 0)
        return;
    translation_release(translation, &translation->signature);
    translation_hold(translation, &translation->signature, scan_string_raw(value));
}

/* A block, as it begins or whole. Returns it if it is a call. */
static struct block *read_block(struct translation *translation, struct bytes json)
{
    enum { TYPE, TEXT, THINKING, SIGNATURE, DATA, ID, NAME, INPUT, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, json, "type", "text", "thinking", "signature", "data", "id", "name", "input");
    end_thinking(translation);
    require_kind(translation, json, SCAN_OBJECT);
    translation->in_hosted_block = !string_among(field[TYPE], "text thinking tool_use");
    if (scan_string_is(field[TYPE], "text") || field[TYPE].len == 0) {
        blocks_add_text(translation, BLOCK_TEXT, required_text(translation, field[TEXT]));
    } else if (scan_string_is(field[TYPE], "thinking")) {
        blocks_add_text(translation, BLOCK_REASONING, scan_string_raw(field[THINKING]));
        read_signature(translation, field[SIGNATURE]);
    } else if (scan_string_is(field[TYPE], "redacted_thinking") && is_given(field[DATA])) {
        blocks_end_reasoning(translation, wrap_state(translation, "data", field[DATA]));
    } else if (scan_string_is(field[TYPE], "tool_use")) {
        struct block *block = blocks_begin_call(translation);
        blocks_name_call(translation, block, field[ID], field[NAME]);
        if (scan_kind(field[INPUT]) != SCAN_OBJECT || !scan_is_empty(field[INPUT]))
            blocks_add_arguments(translation, block, field[INPUT]);
        return block;
    }
    return NULL;
}

static void read_delta(struct translation *translation, struct bytes index, struct bytes delta)
{
    enum { TEXT, THINKING, SIGNATURE, JSON, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, delta, "text", "thinking", "signature", "partial_json");
    blocks_add_text(translation, BLOCK_TEXT, required_text(translation, field[TEXT]));
    blocks_add_text(translation, BLOCK_REASONING, scan_string_raw(field[THINKING]));
    read_signature(translation, field[SIGNATURE]);
    struct block *call = table_get(&translation->by_index, index);
    if (call)
        blocks_add_arguments(translation, call, field[JSON]);
    else if (!translation->in_hosted_block && !scan_is_empty(field[JSON]))
        translation_break(translation, "tool arguments came for no tool call");
}

/* From a message, or from the delta that ends one. */
static void read_ending(struct translation *translation, struct bytes reason, struct bytes details)
{
    end_thinking(translation);
    read_stop_reason(translation, reason, STOP_LIMIT);
    if (scan_string_is(reason, "refusal"))
        blocks_add_text(translation, BLOCK_REFUSAL,
                        scan_string_raw(scan_member(details, "explanation")));
}

/* Returns the usage. */
static struct bytes read_message(struct translation *translation, struct bytes message)
{
    enum { MODEL, CONTENT, REASON, DETAILS, USAGE, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, message, "model", "content", "stop_reason", "stop_details", "usage");
    read_model(translation, field[MODEL]);
    struct bytes item;
    for (struct scan_cursor walk = required_list(translation, field[CONTENT]);
         translation_goes_on(translation) && scan_next_item(&walk, &item);) {
        struct block *call = read_block(translation, item);
        if (call)
            call->ended = true;
    }
    read_ending(translation, field[REASON], field[DETAILS]);
    /* The input of a call that was cut short is an object too, with members missing. */
    if (translation_stopped_short(translation) && translation->last)
        translation->last->cut = translation->last->kind == BLOCK_CALL;
    read_reasoning_tokens(translation, field[USAGE]);
    return field[USAGE];
}

void messages_read_whole(struct translation *translation, struct bytes body)
{
    struct answer_facts facts = {0};
    facts_read_anthropic_usage(&facts, read_message(translation, body));
    translation->usage = facts.usage;
}

void messages_read_event(struct translation *translation, struct bytes data)
{
    enum { TYPE, INDEX, DELTA, BLOCK, MESSAGE, USAGE, COUNT };
    struct bytes field[COUNT];
    SCAN_INTO(field, data, "type", "index", "delta", "content_block", "message", "usage");
    struct bytes index = is_given(field[INDEX]) ? field[INDEX] : BYTES("0");
    struct bytes type = read_event_type(translation, field[TYPE]);
    struct block *call;
    if (bytes_is(type, "content_block_delta")) {
        read_delta(translation, index, field[DELTA]);
    } else if (bytes_is(type, "content_block_start")) {
        if ((call = read_block(translation, field[BLOCK])))
            remember(&translation->by_index, index, call);
    } else if (bytes_is(type, "content_block_stop")) {
        if ((call = table_get(&translation->by_index, index)))
            call->ended = true;
        end_thinking(translation);
    } else if (bytes_is(type, "message_start")) {
        read_message(translation, field[MESSAGE]);
    } else if (bytes_is(type, "message_delta")) {
        read_ending(translation, scan_member(field[DELTA], "stop_reason"),
                    scan_member(field[DELTA], "stop_details"));
        read_reasoning_tokens(translation, field[USAGE]);
    }
}
