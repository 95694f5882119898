/* The stale stage: keeps a lookup's last good answer, and gives it when all else has failed. */
#include "base/alloc.h"
#include "call/identity.h"
#include "call/recording.h"
#include "call/store_wait.h"
#include "call/terms.h"
#include "policy/record.h"

/* A call that is still under way this long before its deadline searches ahead of need, since the
 * deadline would leave no time for it. */
enum { SEARCH_AHEAD_MS = 2000 };

struct stale {
    struct stage stage;
    struct digest id;
    struct recording recording;
    bool answering;

    enum { SEARCH_NOT_BEGUN, SEARCH_UNDER_WAY, SEARCH_OVER } phase;
    struct stale_search search;
    int64_t searched_ms;
    struct timer ahead;
    bool failed;
    struct store_wait wait; /* from then on */
    struct kept_end failure;
    struct leg *played;
};

static struct stale *stale_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct stale, stage);
}

static void start(struct stage *stage)
{
    struct call *call = stage->call;
    int64_t deadline_ms = call->ledger->deadline_ms;
    timer_set(call_clock(call), &stale_of(stage)->ahead,
              deadline_ms - earlier(SEARCH_AHEAD_MS, (deadline_ms - call_now_ms(call)) * 3 / 4));
    stage_start_child(stage, recover_new(call));
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct stale *stale = stale_of(stage);
    const struct headers *request = &call_request(stage->call)->headers;
    /* An MCP call is open to another answer until its reply has come. */
    stale->answering = !stage->call->route->is_mcp;
    recording_begin(&stale->recording, stage->call, head);
    stale->recording.spoilt |=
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

static void give_up(struct store_wait *wait, const char *problem)
{
    struct stale *stale = CONTAINER_OF(wait, struct stale, wait);
    store_wait_note(wait, "it has no last good answer to give", problem);
    stage_emit_end(&stale->stage, end_kept(&stale->failure, wait->call->ledger));
}

static void conclude(struct stale *stale)
{
    struct stage *stage = &stale->stage;
    struct stale_search *search = &stale->search;
    store_wait_end(&stale->wait);
    search->answer.age_ms += call_now_ms(stage->call) - stale->searched_ms;
    if (search->task.problem) {
        give_up(&stale->wait, search->task.problem);
    } else if (!search->found || search->answer.age_ms > search->max_age_ms) {
        stage_emit_end(stage, end_kept(&stale->failure, stage->call->ledger));
    } else {
        stage->call->ledger->degraded = DEGRADED_STALE;
        stale->played = recording_play(stage, &search->answer);
        stage_emit_end(stage, &(struct answer_end){.kind = END_COMPLETE, .leg = stale->played});
    }
}

static void on_searched(struct store_task *task)
{
    struct stale *stale = CONTAINER_OF(task, struct stale, search.task);
    call_store_task_done(stale->stage.call);
    stale->phase = SEARCH_OVER;
    stale->searched_ms = call_now_ms(stale->stage.call);
    if (stale->stage.state == STAGE_RUNNING && stale->failed)
        conclude(stale);
}

static void begin_search(struct stale *stale)
{
    struct call *call = stale->stage.call;
    stale->phase = SEARCH_UNDER_WAY;
    stale->search = (struct stale_search){
        .task = call_store_task(call, on_searched),
        .id = stale->id,
        .request = headers_copy(&call_request(call)->headers),
        .max_age_ms = call_operation(call)->stale_ms,
    };
    store_find_stale(call->desk->commons->store, &stale->search);
}

static void search_ahead(struct timer *timer)
{
    struct stale *stale = CONTAINER_OF(timer, struct stale, ahead);
    if (!stale->answering)
        begin_search(stale);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct stale *stale = stale_of(stage);
    timer_stop(call_clock(stage->call), &stale->ahead);
    if (end->kind == END_COMPLETE)
        keep(stale);
    if (end->kind == END_COMPLETE || stale->answering || !end->ending ||
        ending_is_verdict(end->ending)) {
        stage_emit_end(stage, end);
        return;
    }
    stale->failed = true;
    end_keep(&stale->failure, end, stage->call->ledger);
    store_wait_begin(&stale->wait, stage->call, give_up);
    if (stale->phase == SEARCH_NOT_BEGUN)
        begin_search(stale);
    else if (stale->phase == SEARCH_OVER)
        conclude(stale);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    struct stale *stale = stale_of(stage);
    timer_stop(call_clock(stage->call), &stale->ahead);
    store_wait_end(&stale->wait);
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
    stale->id = identity_of_lookup(call);
    stale->ahead.fire = search_ahead;
    return &stale->stage;
}
