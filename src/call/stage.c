#include "call/stage.h"

#include "base/alloc.h"

#include <assert.h>
#include <stdlib.h>

void *stage_new(size_t size, const struct stage_ops *ops, struct call *call)
{
    struct stage *stage = alloc_zeroed(1, size);
    stage->ops = ops;
    stage->call = call;
    return stage;
}

void stage_start(struct stage *stage)
{
    assert(stage->state == STAGE_NEW);
    stage->state = STAGE_RUNNING;
    stage->ops->start(stage);
}

void stage_start_child(struct stage *parent, struct stage *child)
{
    assert(!parent->child);
    parent->child = child;
    child->parent = parent;
    stage_start(child);
}

void stage_cancel(struct stage *stage, enum cancel_cause cause)
{
    if (!stage || stage->state != STAGE_RUNNING)
        return;
    stage->state = STAGE_ENDED;
    stage_cancel(stage->child, cause);
    if (stage->ops->cancel)
        stage->ops->cancel(stage, cause);
}

void stage_set_paused(struct stage *stage, bool paused)
{
    for (; stage && stage->state == STAGE_RUNNING; stage = stage->child)
        if (stage->ops->set_paused)
            stage->ops->set_paused(stage, paused);
}

void stage_free(struct stage *stage)
{
    if (!stage)
        return;
    assert(stage->state != STAGE_RUNNING);
    stage_free(stage->child);
    if (stage->ops->release)
        stage->ops->release(stage);
    free(stage);
}

void stage_emit_head(struct stage *from, const struct answer_head *head)
{
    for (; from->state == STAGE_RUNNING; from = from->parent)
        if (from->parent->ops->on_head) {
            from->parent->ops->on_head(from->parent, head);
            return;
        }
}

void stage_emit_event(struct stage *from, const struct answer_event *event)
{
    for (; from->state == STAGE_RUNNING; from = from->parent)
        if (from->parent->ops->on_event) {
            from->parent->ops->on_event(from->parent, event);
            return;
        }
}

void stage_emit_end(struct stage *from, const struct answer_end *end)
{
    for (; from->state == STAGE_RUNNING; from = from->parent) {
        from->state = STAGE_ENDED;
        if (from->parent->ops->on_end) {
            from->parent->ops->on_end(from->parent, end);
            return;
        }
    }
}

void stage_emit_held(struct stage *from, struct held *content, int64_t next_sequence)
{
    struct answer_event event = {
        .event = {.kind = EVENT_CONTENT, .raw = held_bytes(content)},
        .storage = content,
        .next_sequence = next_sequence,
    };
    stage_emit_event(from, &event);
    held_free(content);
}
