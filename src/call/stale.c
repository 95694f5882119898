/* The stale stage: keeps a lookup's last good answer, and gives it when all else has failed. */
#include "base/alloc.h"
#include "call/recording.h"
#include "call/terms.h"
#include "policy/record.h"

#include <stdlib.h>

/* A store that is slower than this is not worth the client's wait. */
enum { SEARCH_WAIT_MS = 2000 };

struct stale {
    struct stage stage;
    struct digest id;
    struct recording recording;
    bool answering;

    struct stale_search search;
    struct timer patience;
    struct kept_end failure;
    struct leg *played;
};

static struct stale *stale_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct stale, stage);
}

static void start(struct stage *stage)
{
    stage_start_child(stage, recover_new(stage->call));
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct stale *stale = stale_of(stage);
    const struct headers *request = &call_request(stage->call)->headers;
    /* An MCP call is open to another answer until its reply has come. */
    stale->answering = !stage->call->route->is_mcp;
    recording_begin(&stale->recording, stage->call, head);
    stale->recording.spoilt =
        !may_keep_stale(request, &head->leg->headers) || (head->form == FORM_BYTES && !head->whole);
    stage_emit_head(stage, head);
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    recording_add(&stale_of(stage)->recording, stage->call, event);
    stage_emit_event(stage, event);
}

static void keep(struct stale *stale)
{
    const struct call *call = stale->stage.call;
    struct recording *recording = &stale->recording;
    if (recording_is_whole(recording, call) && recording_is_good(recording, call))
        store_keep_stale(call->desk->commons->store, &stale->id, &call_request(call)->headers,
                         &recording->answer, call_operation(call)->stale_ms);
    recording_free(recording);
}

static void give_up(struct timer *timer)
{
    struct stale *stale = CONTAINER_OF(timer, struct stale, patience);
    stage_emit_end(&stale->stage, &stale->failure.end);
}

static void on_searched(struct store_task *task)
{
    struct stale *stale = CONTAINER_OF(task, struct stale, search.task);
    struct stage *stage = &stale->stage;
    call_job_done(stage->call);
    timer_stop(call_clock(stage->call), &stale->patience);
    if (stage->state != STAGE_RUNNING)
        return;
    if (!stale->search.found) {
        give_up(&stale->patience);
        return;
    }
    stage->call->ledger->degraded = DEGRADED_STALE;
    stale->played = recording_play(stage, &stale->search.answer);
    stage_emit_end(stage, &(struct answer_end){.kind = END_COMPLETE, .leg = stale->played});
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct stale *stale = stale_of(stage);
    struct call *call = stage->call;
    if (end->kind == END_COMPLETE)
        keep(stale);
    if (end->kind == END_COMPLETE || stale->answering || !end->ending ||
        ending_is_verdict(end->ending)) {
        stage_emit_end(stage, end);
        return;
    }
    end_keep(&stale->failure, end);
    stale->search = (struct stale_search){
        .task = call_store_task(call, on_searched),
        .id = stale->id,
        .request = headers_copy(&call_request(call)->headers),
        .max_age_ms = call_operation(call)->stale_ms,
    };
    timer_set(call_clock(call), &stale->patience, call_now_ms(call) + SEARCH_WAIT_MS);
    store_find_stale(call->desk->commons->store, &stale->search);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    struct stale *stale = stale_of(stage);
    timer_stop(call_clock(stage->call), &stale->patience);
}

static void release(struct stage *stage)
{
    struct stale *stale = stale_of(stage);
    recording_free(&stale->recording);
    headers_free(&stale->search.request);
    stored_answer_free(&stale->search.answer);
    leg_free(stale->played);
}

struct stage *stale_new(struct call *call)
{
    static const struct stage_ops ops = {.start = start,
                                         .cancel = cancel,
                                         .on_head = on_head,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    const struct operation *operation = call_operation(call);
    if (!operation || operation->stale_ms == 0 || call->terms->is_mutation ||
        call->mcp.brings_input || !call->desk->commons->store)
        return recover_new(call);
    struct stale *stale = stage_new(sizeof *stale, &ops, call);
    struct digester *digester = digester_new();
    digester_add(digester, digest_bytes(&call->terms->scope));
    digester_add(digester, digest_bytes(&call->terms->fingerprint));
    /* A server may keep a user's state in a session, with no credentials to tell users apart. */
    digester_add(digester, call_mcp_session(call));
    stale->id = digester_finish(digester);
    stale->patience.fire = give_up;
    return &stale->stage;
}
