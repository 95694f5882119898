#include "translate/blocks.h"

enum { MOST_REPEATS = 3 }; /* of a block's text, in the events that close it */

static struct block *begin(struct translation *translation, enum block_kind kind)
{
    if (++translation->block_count > ANSWER_MAX_BLOCKS)
        translation_break(translation, "the answer has too many parts to translate");
    struct block *block = arena_alloc(&translation->arena, sizeof *block);
    block->kind = kind;
    block->text.budget = block->seal.budget = block->call.json.budget = translation->arena.budget;
    *(translation->last ? &translation->last->next : &translation->first) = block;
    translation->last = block;
    if (!translation->current)
        translation->current = block;
    return block;
}

static struct block *under_way(const struct translation *translation, enum block_kind kind)
{
    struct block *block = translation->last;
    return block && block->kind == kind && !block->ended ? block : NULL;
}

/* The result does not depend on how the text was split. */
static void advance_mark(struct text_mark *mark, struct bytes span)
{
    const uint64_t fnv_prime = 0x100000001B3;
    mark->len += span.len;
    for (size_t i = 0; i < span.len; i++)
        mark->digest = (mark->digest ^ (unsigned char)span.data[i]) * fnv_prime;
}

void blocks_add_text(struct translation *translation, enum block_kind kind, struct bytes span)
{
    if (span.len == 0 || !translation_goes_on(translation))
        return;
    struct block *block = under_way(translation, kind);
    if (!block)
        block = begin(translation, kind);
    translation_hold(translation, &block->text, span);
    if (kind != BLOCK_REASONING)
        advance_mark(&translation->said, span);
}

void blocks_complete_text(struct translation *translation, struct text_mark *mark,
                          enum block_kind kind, struct bytes span)
{
    size_t known = translation->said.len - mark->len;
    advance_mark(mark, bytes_take(span, known));
    if (mark->len < translation->said.len || mark->digest != translation->said.digest)
        return;
    blocks_add_text(translation, kind, bytes_skip(span, known));
    *mark = translation->said;
}

struct bytes blocks_reasoning_text(const struct translation *translation)
{
    const struct block *block = under_way(translation, BLOCK_REASONING);
    return block ? held_bytes(&block->text) : NO_BYTES;
}

static void seal(struct translation *translation, struct block *block, struct bytes state)
{
    struct buffer sealed = {0};
    seal_write(&translation->maker, state, &sealed);
    translation_hold(translation, &block->seal, buffer_bytes(&sealed));
    buffer_free(&sealed);
}

void blocks_end_reasoning(struct translation *translation, struct bytes state)
{
    struct block *block = under_way(translation, BLOCK_REASONING);
    if ((!block && state.len == 0) || !translation_goes_on(translation))
        return;
    if (!block)
        block = begin(translation, BLOCK_REASONING);
    block->ended = true;
    block->has_state = state.len > 0;
    seal(translation, block, state);
}

struct block *blocks_begin_call(struct translation *translation)
{
    translation->calls_begun++;
    translation->last_call = begin(translation, BLOCK_CALL);
    return translation->last_call;
}

static struct bytes keep_decoded(struct translation *translation, struct bytes value)
{
    translation->scratch.len = 0;
    scan_string_decode(value, &translation->scratch);
    return arena_copy(&translation->arena, buffer_bytes(&translation->scratch));
}

static void add_free_text(struct translation *translation, struct block *block)
{
    struct call_block *call = &block->call;
    translation_hold(translation, &block->text,
                     arguments_more_free_text(&call->arguments, held_bytes(&call->json)));
}

void blocks_name_call(struct translation *translation, struct block *block, struct bytes id_value,
                      struct bytes name_value)
{
    struct call_block *call = &block->call;
    if (call->target_id.len == 0)
        call->target_id = keep_decoded(translation, id_value);
    if (call->target_name.len > 0)
        return;
    call->name = call->target_name = keep_decoded(translation, name_value);
    const struct tool *tool = table_get(&translation->tools, call->target_name);
    if (!tool)
        return;
    call->name = tool->client_name;
    call->space = tool->client_space;
    call->free_text = tool->free_text;
    if (call->free_text) {
        translation_release(translation, &block->text);
        add_free_text(translation, block);
    }
}

/* span is json as it would stand in a string, or nothing if that is not at hand. */
static void add_json(struct translation *translation, struct block *block, struct bytes json,
                     struct bytes span)
{
    struct call_block *call = &block->call;
    if (block->closed) {
        if (bytes_trim(json).len > 0)
            translation_break(translation, "tool arguments went on after their end");
        return;
    }
    translation_hold(translation, &call->json, json);
    arguments_follow(&call->arguments, held_bytes(&call->json));
    if (call->free_text) {
        add_free_text(translation, block);
    } else if (span.len > 0) {
        translation_hold(translation, &block->text, span);
    } else {
        struct buffer escaped = {0};
        emit_escaped(&escaped, json);
        translation_hold(translation, &block->text, buffer_bytes(&escaped));
        buffer_free(&escaped);
    }
}

static struct bytes json_of_arguments(struct translation *translation, struct bytes value)
{
    if (scan_kind(value) != SCAN_STRING)
        return is_given(value) ? value : NO_BYTES;
    translation->scratch.len = 0;
    span_unescape(scan_string_raw(value), &translation->scratch);
    return buffer_bytes(&translation->scratch);
}

void blocks_add_arguments(struct translation *translation, struct block *block, struct bytes value)
{
    add_json(translation, block, json_of_arguments(translation, value), scan_string_raw(value));
}

void blocks_complete_arguments(struct translation *translation, struct block *block,
                               struct bytes value)
{
    struct bytes known = held_bytes(&block->call.json);
    if (block->closed)
        return;
    if (known.len == 0) {
        blocks_add_arguments(translation, block, value);
        return;
    }
    struct bytes json = json_of_arguments(translation, value);
    if (bytes_equal(bytes_take(json, known.len), known))
        add_json(translation, block, bytes_skip(json, known.len), NO_BYTES);
}

/* A call that is last and incomplete waits for the end, which says whether it was cut short. One
 * that looks complete waits for more proof, since clients run a tool as soon as it is closed. */
static bool is_finished(const struct block *block)
{
    if (block->kind != BLOCK_CALL)
        return block->ended || block->next;
    bool balanced = block->call.arguments.state == ARGUMENTS_BALANCED;
    return block->call.name.len > 0 && balanced + block->ended + (block->next != NULL) >= 2;
}

static void settle_call(struct translation *translation, struct block *block, bool at_end)
{
    struct call_block *call = &block->call;
    bool may_be_cut = at_end && translation_stopped_short(translation);
    /* That is how a tool without parameters is called. */
    if (call->arguments.state == ARGUMENTS_BLANK && !(may_be_cut && !(block->ended && block->next)))
        add_json(translation, block, BYTES("{}"), NO_BYTES);
    struct bytes object = arguments_object(&call->arguments, held_bytes(&call->json));
    block->cut = may_be_cut && (block->cut || object.len == 0 || call->name.len == 0);
    if (block->cut)
        return;
    call->broken = object.len == 0;
    struct bytes rest = NO_BYTES;
    if (call->name.len == 0)
        translation_break(translation, "a tool call has no name");
    else if (call->broken && at_end && translation->stop == STOP_UNSTATED)
        translation_break(translation, "the answer ended inside tool arguments");
    else if (call->free_text && !arguments_last_free_text(&call->arguments, object, &rest))
        translation_break(translation, "a free-text tool was not called with its one string");
    translation_hold(translation, &block->text, rest);
}

static void settle(struct translation *translation, struct block *block, bool at_end)
{
    if (block->kind == BLOCK_CALL)
        settle_call(translation, block, at_end);
    else
        block->cut = !block->ended && !block->next && translation_stopped_short(translation);
    if (block->kind == BLOCK_REASONING && block->seal.len == 0)
        seal(translation, block, NO_BYTES);
}

/* The client will send the id to its own provider too. With a thinking budget, an id like
 * Anthropic's would hide from the next request that the turn lacks Anthropic's thinking. */
static bool suits_client(const struct translation *translation, struct bytes id)
{
    return id_fits(translation->id_shape, id) && !table_get(&translation->client_ids, id) &&
           !(translation->wishes.thinking_budget && bytes_starts_with(id, ANTHROPIC_CALL_PREFIX));
}

static void give_id(struct translation *translation, struct call_block *call)
{
    call->number = translation->call_count++;
    call->id = call->target_id;
    if (!suits_client(translation, call->id)) {
        struct made_up_id id = make_up_id("tc", ~translation->seed, (uint64_t)call->number);
        call->id = arena_copy(&translation->arena, bytes_of(id.text));
    }
    table_set(&translation->client_ids, call->id, call);
}

static void show(struct translation *translation, struct block *block)
{
    const struct answer_writer *writer = translation->writer;
    if (!block->opened) {
        if (block->kind == BLOCK_CALL && block->call.name.len == 0)
            return;
        if (block->kind == BLOCK_CALL)
            give_id(translation, &block->call);
        block->opened = true;
        block->index = translation->opened_count++;
        if (translation->stream)
            writer->open(translation, block);
    }
    if (!translation->stream || block->written == block->text.len)
        return;
    writer->add(translation, block, bytes_skip(held_bytes(&block->text), block->written));
    block->written = block->text.len;
    if (!writer->repeats_blocks && (block->kind == BLOCK_TEXT || block->kind == BLOCK_REFUSAL)) {
        translation->held -= block->text.len;
        block->written = block->text.len = 0;
    }
}

static void release(struct translation *translation, struct block *block)
{
    translation_release(translation, &block->text);
    translation_release(translation, &block->seal);
    translation_release(translation, &block->call.json);
}

static void close_block(struct translation *translation, struct block *block)
{
    block->ended = block->closed = true;
    translation->current = block->next;
    if (!translation->stream)
        return;
    size_t repeated = translation->writer->repeats_blocks ? MOST_REPEATS * block->text.len : 0;
    if (block->opened && translation_may_write(translation, repeated + block->seal.len))
        translation->writer->close(translation, block);
    if (!translation->writer->repeats_blocks)
        release(translation, block);
}

void blocks_advance(struct translation *translation, bool at_end)
{
    for (struct block *block; (block = translation->current);) {
        bool finished = at_end || is_finished(block);
        if (finished)
            settle(translation, block, at_end);
        if (!translation_goes_on(translation))
            return;
        show(translation, block);
        if (!finished)
            return;
        close_block(translation, block);
    }
}

void blocks_free(struct translation *translation)
{
    for (struct block *block = translation->first; block; block = block->next)
        release(translation, block);
}
