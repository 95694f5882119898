#include "translate/translation.h"

#include "base/alloc.h"
#include "translate/blocks.h"

#include <stdlib.h>

static void keep_renamed_tools(struct translation *translation, const struct tool *tool)
{
    struct arena *arena = &translation->arena;
    for (; tool && !arena->refused; tool = tool->next) {
        if (!tool->free_text && bytes_equal(tool->name, tool->client_name))
            continue;
        struct tool *copy = arena_alloc(arena, sizeof *copy);
        copy->client_name = arena_copy(arena, tool->client_name);
        copy->client_space = arena_copy(arena, tool->client_space);
        copy->free_text = tool->free_text;
        table_set(&translation->tools, arena_copy(arena, tool->name), copy);
    }
}

struct translation *translation_new(const struct conversation *conversation)
{
    struct job *job = conversation->job;
    const struct translation_order *order = job->order;
    struct translation *translation = alloc_zeroed(1, sizeof *translation);
    struct table table = {.arena = &translation->arena, .seed = job->seed};
    *translation = (struct translation){
        .target = codec_of(order->to),
        .writer = codec_of(order->from)->writer,
        .stream = order->stream,
        .reviewed = order->reviewed,
        .wishes = conversation->wishes,
        .maker = job->maker,
        .id_shape = id_shape_of(&(struct quirks){0}, order->from),
        .store = order->store,
        .tools = table,
        .seed = job->seed,
        .created_s = order->wall_ms / 1000,
        .client_ids = table,
        .by_index = table,
        .by_id = table,
        .signature = {.budget = order->budget},
        .deferred = {.budget = order->budget},
        .arena = {.budget = order->budget},
    };
    arena_charge(&translation->arena, sizeof *translation);
    keep_renamed_tools(translation, conversation->tools);
    job->scratch.len = 0;
    emit_escaped(&job->scratch, order->model);
    translation->model = arena_copy(&translation->arena, buffer_bytes(&job->scratch));
    if (!translation->arena.refused)
        return translation;
    job->arena.refused = true;
    translation_free(translation);
    return NULL;
}

void translation_free(struct translation *translation)
{
    if (!translation)
        return;
    blocks_free(translation);
    held_free(&translation->signature);
    held_free(&translation->deferred);
    arena_free(&translation->arena);
    free(translation);
}

void translation_break(struct translation *translation, const char *problem)
{
    if (translation->status != TRANSLATION_OK)
        return;
    translation->status = TRANSLATION_BROKEN;
    translation->problem = problem;
}

const char *translation_problem(const struct translation *translation)
{
    return translation->problem;
}

bool translation_goes_on(struct translation *translation)
{
    if (translation->held + translation->arena.charged > ANSWER_MAX_HELD)
        translation_break(translation, "the answer is too large to translate");
    if (translation->arena.refused && translation->status == TRANSLATION_OK)
        translation->status = TRANSLATION_NO_MEMORY;
    return translation->status == TRANSLATION_OK;
}

void translation_hold(struct translation *translation, struct held *held, struct bytes text)
{
    if (!translation_goes_on(translation))
        return;
    if (held_append(held, text))
        translation->held += text.len;
    else
        translation->status = TRANSLATION_NO_MEMORY;
}

void translation_release(struct translation *translation, struct held *held)
{
    translation->held -= held->len;
    held_free(held);
}

bool translation_may_write(struct translation *translation, size_t size)
{
    if (!translation_goes_on(translation))
        return false;
    if (memory_take(translation->arena.budget, size, translation->step_charge + size))
        translation->step_charge += size;
    else
        translation->status = TRANSLATION_NO_MEMORY;
    return translation->status == TRANSLATION_OK;
}

/* Writes what has been read. A step that fails leaves no trace in out, nor in the numbering. */
static enum translation_status write_step(struct translation *translation, bool at_end,
                                          struct buffer *out)
{
    const struct answer_writer *writer = translation->writer;
    size_t len = out->len;
    int64_t sequence = translation->sequence;
    translation->out = out;
    bool due = translation->model_named || translation->first || at_end;
    if (translation->stream && !translation->started && due) {
        translation->started = translation->model_named = true;
        writer->start(translation);
    }
    blocks_advance(translation, at_end);
    if (at_end && translation_may_write(translation, translation->held))
        (translation->stream ? writer->end : writer->whole)(translation);
    buffer_free(&translation->scratch);
    if (translation->step_charge > 0)
        memory_give_back(translation->arena.budget, translation->step_charge);
    translation->step_charge = 0;
    if (!translation_goes_on(translation)) {
        out->len = len;
        translation->sequence = sequence;
    }
    return translation->status;
}

enum translation_status translation_whole(struct translation *translation, struct bytes body,
                                          struct buffer *out)
{
    translation->target->read_whole(translation, body);
    return write_step(translation, true, out);
}

enum translation_status translation_event(struct translation *translation,
                                          const struct stream_event *event, struct buffer *out)
{
    translation->raw_event = event->raw;
    if (event->kind != EVENT_KEEPALIVE && translation_goes_on(translation))
        translation->target->read_event(translation, event->data);
    return write_step(translation, false, out);
}

enum translation_status translation_end(struct translation *translation, const struct usage *usage,
                                        struct buffer *out)
{
    translation->usage = *usage;
    return write_step(translation, true, out);
}

int64_t translation_next_sequence(const struct translation *translation)
{
    return translation->sequence;
}
