/* The compress stage: when no target can take the prompt, makes it smaller and runs failover again.
 * The first failure is kept until an answer begins, for the client gets it if nothing fits. */
#include "base/alloc.h"
#include "call/leg.h"
#include "call/round.h"
#include "call/subcall.h"
#include "policy/budget.h"
#include "translate/compression.h"

#include <stdio.h>
#include <stdlib.h>

enum { TRIES_MAX = 3, SUMMARY_WAIT_MS = 90 * 1000 };

#define SUMMARY_STEP "summary: "

/* All that only a call whose prompt was refused needs. */
struct rescue {
    struct stage *stage;
    struct timer timer;
    struct timer deadline; /* while no child keeps it */
    int tries;
    bool summarizing;

    struct stage *refuser; /* the failover whose leg the failure quotes */
    struct kept_end failure;

    /* The chore touches only these and the bodies: the call may end meanwhile. */
    struct chore chore;
    struct held original; /* once the call has another body */
    struct compression_order order;
    struct compression compression;
    bool may_summarize;
    bool got_summary;
    struct subcall subcall;
    struct round_body next;
};

struct compress {
    struct stage stage;
    bool answering;
    bool follows_round; /* a stage above has added turns of its own */
    struct rescue *rescue;
};

static struct compress *compress_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct compress, stage);
}

static void stop_timers(struct rescue *rescue)
{
    timer_stop(call_clock(rescue->stage->call), &rescue->timer);
    timer_stop(call_clock(rescue->stage->call), &rescue->deadline);
}

static void record_summary(struct rescue *rescue, bool used)
{
    struct step *step = &rescue->subcall.step;
    char cause[DETAIL_SIZE];
    memcpy(cause, step->detail, sizeof cause);
    step->delivered = used;
    if (used)
        snprintf(step->detail, sizeof step->detail, SUMMARY_STEP "written for %zu turns",
                 rescue->compression.cut.dropped);
    else
        snprintf(step->detail, sizeof step->detail, SUMMARY_STEP "none; %.120s",
                 cause[0] ? cause : "its answer held no text, or was not waited for");
    ledger_add(rescue->stage->call->ledger, step);
}

/* Its chore may still be at work. */
static void abandon(struct rescue *rescue)
{
    stop_timers(rescue);
    if (rescue->summarizing)
        record_summary(rescue, false);
}

static void give_up(struct rescue *rescue, const char *conclusion)
{
    struct ledger *ledger = rescue->stage->call->ledger;
    abandon(rescue);
    ledger->conclusion = conclusion;
    stage_emit_end(rescue->stage, end_kept(&rescue->failure, ledger));
}

static void pass_deadline(struct timer *timer)
{
    struct rescue *rescue = CONTAINER_OF(timer, struct rescue, deadline);
    /* A provider's own refusal still tells an agent what to do. Nothing else is the cause now. */
    if (!rescue->failure.ending.verbatim) {
        rescue->failure.ending =
            (struct ending){.code = ERROR_TIMEOUT, .retryable = true, .retry_after_ms = NO_HINT};
        rescue->failure.end.message = NO_BYTES;
    }
    give_up(rescue, "the deadline passed while the prompt was being compressed");
}

static void record_cut(const struct rescue *rescue)
{
    const struct call *call = rescue->stage->call;
    const struct compression *compression = &rescue->compression;
    const struct cut *cut = &compression->cut;
    const struct turn *at = compression->outline.turns.at;
    size_t shortened = 0;
    for (const struct turn *turn = at + cut->dropped; turn < at + cut->shortened; turn++)
        shortened += turn[1].whole - turn->whole > turn[1].shortened - turn->shortened;
    struct buffer words = {0};
    if (compression->answers.overflow.limit > 0)
        buffer_printf(&words, "compressed for a limit of %lld tokens",
                      (long long)compression->answers.overflow.limit);
    else
        buffer_printf(&words, "compressed to about %lld tokens, as no limit was stated",
                      (long long)cut->size);
    round_note(call, compression->answers.target, "%s: of %zu turns, %zu shortened and %zu %s",
               buffer_text(&words), compression->outline.turns.count, shortened, cut->dropped,
               compression->summarized > 0 ? "summarized" : "dropped");
    buffer_free(&words);
}

static void try_again(struct rescue *rescue)
{
    struct stage *stage = rescue->stage;
    record_cut(rescue);
    compression_free(&rescue->compression);
    round_begin(stage, &rescue->next);
    if (rescue->tries++ == 0)
        rescue->original = held_move(&rescue->next.body);
    held_free(&rescue->next.body);
    stage->call->ledger->conclusion = NULL;
    stage_start_child(stage, failover_new(stage->call));
}

/* Either writes the next body, or the request for the summary that must come first. */
static void work(struct chore *chore)
{
    struct rescue *rescue = CONTAINER_OF(chore, struct rescue, chore);
    struct compression *compression = &rescue->compression;
    struct subcall *subcall = &rescue->subcall;
    if (rescue->summarizing) {
        rescue->got_summary =
            compression_take_summary(compression, &rescue->order, held_bytes(&subcall->answer));
        held_free(&subcall->answer);
    } else if (!compression_plan(compression, &rescue->order)) {
        return;
    } else if (rescue->may_summarize && compression_lacks_summary(compression)) {
        if (compression_ask_summary(compression, &rescue->order, &subcall->request))
            return;
        held_free(&subcall->request);
    }
    struct held body = {.budget = rescue->order.budget};
    if (compression_write(compression, &body))
        round_prepare(&rescue->next, &body);
    held_free(&body);
}

/* A summary must not take the tokens that the answer itself needs. */
static bool can_afford_summary(const struct rescue *rescue)
{
    const struct call *call = rescue->stage->call;
    int64_t spent = estimate_tokens(rescue->subcall.request.len) +
                    overflow_summary_tokens(rescue->compression.aim.window);
    for (size_t i = 0; i < call->ledger->step_count; i++)
        spent += budget_tokens_of(&call->ledger->steps[i].usage);
    struct draw answer = {.tokens = rescue->compression.cut.size};
    return budget_check_call(&call->config->budgets, spent, answer).budget == BUDGET_NONE;
}

static void summarize(struct rescue *rescue)
{
    struct call *call = rescue->stage->call;
    struct subcall *subcall = &rescue->subcall;
    int64_t now_ms = call_now_ms(call);
    rescue->summarizing = true;
    subcall->route = call->route->recover.summary_route;
    subcall->deadline_ms =
        now_ms + earlier((call->ledger->deadline_ms - now_ms) / 2, SUMMARY_WAIT_MS);
    if (can_afford_summary(rescue)) {
        stage_start_child(rescue->stage, subcall_new(call, subcall));
        return;
    }
    held_free(&subcall->request);
    subcall->step = step_at(call, rescue->compression.answers.target, STEP_REPAIR);
    bytes_store(subcall->step.detail, DETAIL_SIZE, BYTES("the call's token budget has no room"));
    timer_soon(call_clock(call), &rescue->timer);
}

static void after_work(struct chore *chore)
{
    struct rescue *rescue = CONTAINER_OF(chore, struct rescue, chore);
    stop_timers(rescue);
    if (rescue->summarizing)
        record_summary(rescue, rescue->got_summary);
    rescue->summarizing = false;
    if (rescue->compression.obstacle)
        give_up(rescue, rescue->compression.obstacle);
    else if (rescue->subcall.request.len > 0)
        summarize(rescue);
    else
        try_again(rescue);
}

static bool has_asked_for_summary(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->step_count; i++)
        if (ledger->steps[i].kind == STEP_REPAIR &&
            bytes_starts_with(bytes_of(ledger->steps[i].detail), SUMMARY_STEP))
            return true;
    return false;
}

static void on_timer(struct timer *timer)
{
    struct rescue *rescue = CONTAINER_OF(timer, struct rescue, timer);
    struct stage *stage = rescue->stage;
    struct call *call = stage->call;
    timer_set(call_clock(call), &rescue->deadline, call->ledger->deadline_ms);
    if (!round_may_begin(stage, timer))
        return;
    stage_free(stage->child);
    stage->child = NULL;
    rescue->order.refused = held_bytes(&call->body);
    rescue->may_summarize = !has_asked_for_summary(call->ledger);
    chore_run(&rescue->chore, rescue->order.body.len);
}

static struct digest scope_of(const struct call *call)
{
    const uint64_t ids[] = {call->desk->commons->hash_seed, call->client_key_id};
    struct digester *digester = digester_new();
    digester_add(digester, (struct bytes){(const char *)ids, sizeof ids});
    digester_add(digester, bytes_of(call->ledger->tenant));
    digester_add(digester, bytes_of(call->route->name));
    digester_add(digester, buffer_bytes(&call->facts.model));
    return digester_finish(digester);
}

static struct rescue *rescue_new(struct compress *compress)
{
    struct call *call = compress->stage.call;
    const struct route *summary_route = call->route->recover.summary_route;
    struct rescue *rescue = alloc_zeroed(1, sizeof *rescue);
    rescue->stage = &compress->stage;
    rescue->timer.fire = on_timer;
    rescue->deadline.fire = pass_deadline;
    rescue->chore = (struct chore){.stage = rescue->stage, .work = work, .done = after_work};
    rescue->order = (struct compression_order){
        .dialect = call->facts.dialect,
        .body = held_bytes(&call->body),
        .keeps_two = compress->follows_round,
        .summarizer = summary_route ? summary_route->targets : NULL,
        .summary_model = summary_route ? model_for(call, summary_route->targets) : NO_BYTES,
        .scope = scope_of(call),
        .store = call->desk->commons->reasoning,
        .budget = &call->desk->commons->budget,
    };
    rescue->subcall.request.budget = rescue->order.budget;
    return rescue;
}

/* False unless the size of the prompt kept the target from answering in this round. */
static bool read_refusal(struct call *call, const struct answer_end *end, struct refusal *refusal)
{
    int64_t configured = call->route->targets[refusal->target].max_input_tokens;
    const struct step *last = history_of(call->ledger, refusal->target).last;
    if (!last) {
        bool skipped = configured > 0 && !(call->round.excluded >> refusal->target & 1) &&
                       call_estimate_prompt(call) > configured;
        refusal->overflow = (struct overflow){
            .limit = configured, .prompt = call->prompt_tokens, .input_only = true};
        return skipped;
    }
    if (last->verdict.class != CLASS_CONTEXT)
        return false;
    refusal->overflow = overflow_read(bytes_of(last->message), last->verdict.status);
    /* llama.cpp has its numbers beside the message. */
    if (refusal->overflow.limit == 0 && end->leg && end->leg->step.target == refusal->target)
        refusal->overflow = overflow_read(held_bytes(&end->leg->error), last->verdict.status);
    return true;
}

static size_t read_refusals(struct compress *compress, const struct answer_end *end,
                            struct refusal refusals[MAX_TARGETS])
{
    struct call *call = compress->stage.call;
    const struct refusal *before = compress->rescue ? &compress->rescue->compression.answers : NULL;
    size_t count = 0;
    for (size_t i = 0; i < call->route->target_count; i++) {
        refusals[count].target = i;
        if (read_refusal(call, end, &refusals[count]))
            count += !before || before->target != i ||
                     overflow_is_news(&refusals[count].overflow, &before->overflow);
    }
    return count;
}

/* Whether a smaller prompt could change how the round ended. */
static bool may_be_for_size(const struct call *call, const struct ending *ending)
{
    const struct ledger *ledger = call->ledger;
    if (ending->over_budget || call_now_ms(call) >= ledger->deadline_ms ||
        call_may_have_acted(call))
        return false;
    return !ending->verbatim || ending->verbatim->verdict.class == CLASS_CONTEXT ||
           !class_is_verdict(ending->verbatim->verdict.class);
}

/* The first failure, unless only a later one is a provider's own. */
static void keep_failure(struct rescue *rescue, const struct answer_end *end)
{
    struct stage *stage = rescue->stage;
    if (rescue->refuser && (rescue->failure.ending.verbatim || !end->ending->verbatim))
        return;
    end_keep(&rescue->failure, end, stage->call->ledger);
    struct stage *earlier_refuser = rescue->refuser;
    rescue->refuser = stage->child;
    stage->child = earlier_refuser;
}

static void on_round_failed(struct compress *compress, const struct answer_end *end)
{
    struct stage *stage = &compress->stage;
    struct rescue *rescue = compress->rescue;
    const struct step *verbatim = end->ending->verbatim;
    struct refusal refusals[MAX_TARGETS];
    size_t count =
        may_be_for_size(stage->call, end->ending) ? read_refusals(compress, end, refusals) : 0;
    if (count > 0 && (!rescue || rescue->tries < TRIES_MAX)) {
        rescue = compress->rescue = rescue ? rescue : rescue_new(compress);
        memcpy(rescue->order.refusals, refusals, count * sizeof *refusals);
        rescue->order.refusal_count = count;
        keep_failure(rescue, end);
        timer_soon(call_clock(stage->call), &rescue->timer);
    } else if (rescue && ending_is_verdict(end->ending) &&
               !(verbatim && verbatim->verdict.class == CLASS_FILTERED)) {
        /* A verdict on a request that the client never wrote would only mislead it. */
        keep_failure(rescue, end);
        give_up(rescue, "the compressed prompt was refused too");
    } else {
        stage_emit_end(stage, end);
    }
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct compress *compress = compress_of(stage);
    struct rescue *rescue = compress->rescue;
    if (rescue && rescue->summarizing)
        timer_soon(call_clock(stage->call), &rescue->timer);
    else if (end->kind == END_FAILED && end->ending && !compress->answering)
        on_round_failed(compress, end);
    else
        stage_emit_end(stage, end);
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct compress *compress = compress_of(stage);
    struct rescue *rescue = compress->rescue;
    compress->answering = true;
    if (rescue) {
        stage->call->ledger->degraded |= DEGRADED_COMPRESSED;
        if (head->leg->step.target == rescue->compression.answers.target)
            compression_confirm(&rescue->compression, rescue->order.store);
        held_free(&rescue->original);
    }
    stage_emit_head(stage, head);
}

static void start(struct stage *stage)
{
    compress_of(stage)->follows_round = stage->call->ledger->round_start > 0;
    stage_start_child(stage, failover_new(stage->call));
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    struct rescue *rescue = compress_of(stage)->rescue;
    if (rescue)
        abandon(rescue);
}

static void release(struct stage *stage)
{
    struct rescue *rescue = compress_of(stage)->rescue;
    if (!rescue)
        return;
    stage_free(rescue->refuser);
    compression_free(&rescue->compression);
    held_free(&rescue->original);
    held_free(&rescue->subcall.request);
    held_free(&rescue->subcall.answer);
    held_free(&rescue->next.body);
    free(rescue);
}

struct stage *compress_new(struct call *call)
{
    static const struct stage_ops ops = {
        .start = start, .cancel = cancel, .on_head = on_head, .on_end = on_end, .release = release};
    if (call->route->recover.context != CONTEXT_COMPRESS || !call->facts.json ||
        !outline_knows(call->facts.dialect))
        return failover_new(call);
    struct compress *compress = stage_new(sizeof *compress, &ops, call);
    return &compress->stage;
}
