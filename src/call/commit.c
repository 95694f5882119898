/* The commit stage. Until the first real content, or with stream.buffer until the end, it passes
 * nothing up, so that a failure leaves no trace and another attempt can take this one's place. */
#include "base/alloc.h"
#include "call/hedge.h"
#include "call/reply.h"
#include "call/stage.h"

/* Beyond one event of the largest size: room for an opening that repeats the request's tools. */
enum { OPENING_ALLOWANCE = 1024 * 1024 };

/* A Responses stream says its text this many times; no other API's says it more often. */
enum { MOST_COPIES_IN_STREAM = 5 };

struct commit {
    struct stage stage;
    struct leg *leg;
    struct answer_head head;
    struct held withheld;
    int64_t next_sequence;
    bool has_content;
    bool released;
};

static struct commit *commit_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct commit, stage);
}

static void start(struct stage *stage)
{
    stage_start_child(stage, inspect_new(stage->call, commit_of(stage)->leg));
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    commit_of(stage)->head = *head;
}

static void release_withheld(struct commit *commit)
{
    commit->released = true;
    hedge_note_content(commit->leg->hedge, commit->leg);
    stage_emit_head(&commit->stage, &commit->head);
    if (commit->withheld.len > 0)
        stage_emit_held(&commit->stage, &commit->withheld, commit->next_sequence);
}

static void reject(struct commit *commit, enum fault fault, const char *words)
{
    leg_reject(commit->leg, fault, words);
    stage_cancel(commit->stage.child, CANCEL_REJECTED);
    stage_end(&commit->stage, END_FAILED);
}

static void withhold(struct commit *commit, const struct answer_event *event)
{
    struct bytes raw = event->event.raw;
    size_t opening_max = (size_t)commit->stage.call->config->limits.event + OPENING_ALLOWANCE;
    commit->next_sequence = event->next_sequence;
    if (!commit->has_content && commit->withheld.len + raw.len > opening_max)
        reject(commit, FAULT_NOT_AN_ANSWER, "events without end, and no content");
    else if (!held_append(&commit->withheld, raw))
        reject(commit, FAULT_NO_MEMORY, "the buffered stream does not fit in limits.memory");
}

/* Withholds a whole answer as the stream that its API would have sent. */
static void withhold_as_stream(struct commit *commit, struct bytes answer)
{
    const struct request_facts *facts = &commit->stage.call->facts;
    struct memory_budget *budget = commit->withheld.budget;
    size_t room = answer.len * MOST_COPIES_IN_STREAM;
    bool fits = memory_take(budget, room, room);
    if (fits) {
        struct buffer stream = {0};
        answer_as_stream(facts->dialect, facts->framing, answer, &stream);
        fits = held_append(&commit->withheld, buffer_bytes(&stream));
        buffer_free(&stream);
        memory_give_back(budget, room);
    }
    commit->leg->reframed = true;
    commit->head = (struct answer_head){.leg = commit->leg,
                                        .form = FORM_EVENTS,
                                        .framing = facts->framing,
                                        .length = LENGTH_UNKNOWN};
    if (!fits)
        reject(commit, FAULT_NO_MEMORY, "its answer as a stream does not fit in limits.memory");
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct commit *commit = commit_of(stage);
    if (commit->head.form == FORM_WHOLE && owes_asked_framing(stage->call, commit->leg)) {
        withhold_as_stream(commit, event->event.raw);
        return;
    }
    if (!commit->released) {
        /* An MCP server may need an answer from the client before it can finish. */
        bool mcp = stage->call->route->is_mcp;
        bool buffering =
            commit->leg->target->policy.stream.buffer && commit->head.form == FORM_EVENTS && !mcp;
        commit->has_content |=
            event->event.kind == EVENT_CONTENT || (mcp && event->event.kind == EVENT_FINISH);
        if (buffering && commit->has_content)
            hedge_note_content(commit->leg->hedge, commit->leg);
        if (buffering || !commit->has_content) {
            withhold(commit, event);
            return;
        }
        release_withheld(commit);
    }
    stage_emit_event(stage, event);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct commit *commit = commit_of(stage);
    if (end->kind == END_COMPLETE && !commit->released)
        release_withheld(commit);
    stage_emit_end(stage, end);
}

static void release(struct stage *stage)
{
    held_free(&commit_of(stage)->withheld);
}

struct stage *commit_new(struct call *call, struct leg *leg)
{
    static const struct stage_ops ops = {.start = start,
                                         .on_head = on_head,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    struct commit *commit = stage_new(sizeof *commit, &ops, call);
    commit->leg = leg;
    commit->withheld.budget = &call->desk->commons->budget;
    return &commit->stage;
}
