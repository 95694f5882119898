#include "call/stage.h"

#include "base/alloc.h"

#include <assert.h>
#include <stdlib.h>

enum { CHORE_INLINE_MAX = 128 * 1024 };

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
    atomic_store(&stage->cancelled, true);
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

void stage_fail(struct stage *from, enum error_code code, const char *conclusion,
                struct bytes message)
{
    bool passes = code == ERROR_TIMEOUT || code == ERROR_OVERLOADED ||
                  code == ERROR_STORE_UNAVAILABLE || code == ERROR_STREAM_INTERRUPTED;
    struct ending ending = {.code = code, .retryable = passes, .retry_after_ms = NO_HINT};
    from->call->ledger->conclusion = conclusion;
    stage_emit_end(from,
                   &(struct answer_end){.kind = END_FAILED, .ending = &ending, .message = message});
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

void stage_emit_whole(struct stage *from, struct answer_head head, struct bytes body)
{
    head.whole = true;
    head.length = (int64_t)body.len;
    stage_emit_head(from, &head);
    stage_emit_event(from, &(struct answer_event){.event = {.kind = EVENT_CONTENT, .raw = body}});
}

void end_keep(struct kept_end *kept, const struct answer_end *end, const struct ledger *ledger)
{
    kept->end = *end;
    if (end->ending) {
        kept->ending = *end->ending;
        kept->end.ending = &kept->ending;
        if (end->ending->verbatim)
            kept->verbatim_step = (size_t)(end->ending->verbatim - ledger->steps);
    }
}

struct answer_end *end_kept(struct kept_end *kept, const struct ledger *ledger)
{
    if (kept->ending.verbatim)
        kept->ending.verbatim = &ledger->steps[kept->verbatim_step];
    return &kept->end;
}

struct bytes event_answer(const struct call *call, const struct answer_head *head,
                          const struct answer_event *event)
{
    if (head->whole)
        return event->event.raw.data ? event->event.raw : BYTES("");
    return call->route->is_mcp && event->event.kind == EVENT_FINISH ? event->event.data : NO_BYTES;
}

bool event_take(const struct answer_event *event, struct held *into)
{
    if (!event->storage)
        return held_append(into, event->event.raw);
    *into = held_move(event->storage);
    return true;
}

static void work_elsewhere(struct job *job)
{
    struct chore *chore = CONTAINER_OF(job, struct chore, job);
    if (!atomic_load(&chore->stage->cancelled))
        chore->work(chore);
}

static void come_back(struct job *job)
{
    struct chore *chore = CONTAINER_OF(job, struct chore, job);
    call_job_done(chore->stage->call);
    if (chore->stage->state == STAGE_RUNNING)
        chore->done(chore);
}

static void run(struct chore *chore, bool at_once)
{
    struct call *call = chore->stage->call;
    if (at_once) {
        chore->work(chore);
        chore->done(chore);
        return;
    }
    chore->job = (struct job){.work = work_elsewhere, .done = come_back};
    call->jobs++;
    call->desk->runtime.offload->submit(call->desk->runtime.offload, &chore->job);
}

void chore_run(struct chore *chore, size_t size)
{
    run(chore, size <= CHORE_INLINE_MAX);
}

void chore_scan(struct chore *chore, size_t size)
{
    run(chore, size <= SCAN_INLINE_MAX);
}
