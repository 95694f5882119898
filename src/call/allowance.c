/* The allowance stage: a call waits here for its tenant's rates and for one of its slots. Budgets
 * are asked only before an attempt, so that an answer on record is replayed whatever is left. */
#include "call/allowance.h"

#include "base/alloc.h"
#include "call/leg.h"
#include "policy/explain.h"
#include "state/accounts.h"
#include "state/sessions.h"

enum { FULL_RETRY_MS = 1000 };

struct allowance {
    struct stage stage;
    struct tab tab; /* not opened where only a session is followed */
    struct visit visit;
    struct timer timer;
    bool queued;
    bool waited;
    int64_t since_ms;
    int64_t patience_until_ms;
    int64_t prompt_tokens; /* 0 when no model runs */
    int64_t tokens_spent;
    struct overrun overrun; /* the latest that failover got */
    struct buffer message;
};

static struct allowance *allowance_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct allowance, stage);
}

static void note_wait(struct allowance *allowance)
{
    struct call *call = allowance->stage.call;
    timer_stop(call_clock(call), &allowance->timer);
    if (!allowance->waited)
        return;
    struct step wait = step_at(call, 0, STEP_WAIT);
    wait.reason = REASON_ALLOWANCE;
    wait.started_ms = allowance->since_ms;
    ledger_add(call->ledger, &wait);
    allowance->waited = false;
}

/* Every way out of the stage comes through here, once. */
static void settle(struct allowance *allowance)
{
    struct call *call = allowance->stage.call;
    note_wait(allowance);
    if (allowance->tab.accounts)
        tab_close(&allowance->tab);
    visit_end(&allowance->visit, call->ledger->degraded != 0, call_now_ms(call));
}

static struct bytes explain(struct allowance *allowance, const struct overrun *overrun)
{
    struct ledger *ledger = allowance->stage.call->ledger;
    ledger->conclusion = overrun_conclusion(overrun);
    allowance->message.len = 0;
    overrun_write(overrun, ledger->tenant, &allowance->message);
    explain_failure(ledger, ERROR_NONE, &allowance->message);
    return buffer_bytes(&allowance->message);
}

static void refuse(struct allowance *allowance, struct overrun overrun)
{
    struct ending ending = overrun_ending(&overrun);
    settle(allowance);
    stage_emit_end(&allowance->stage,
                   &(struct answer_end){.kind = END_FAILED,
                                        .ending = &ending,
                                        .message = explain(allowance, &overrun)});
}

static void refuse_as_full(struct allowance *allowance)
{
    int64_t limit = allowance->stage.call->tenant_rules->concurrency;
    refuse(allowance, (struct overrun){BUDGET_TENANT_CONCURRENCY, limit, FULL_RETRY_MS});
}

static void go_on(struct allowance *allowance)
{
    note_wait(allowance);
    stage_start_child(&allowance->stage, screen_new(allowance->stage.call));
}

static void wait_until(struct allowance *allowance, int64_t due_ms)
{
    allowance->waited = true;
    timer_set(call_clock(allowance->stage.call), &allowance->timer, due_ms);
}

static void take_slot(struct allowance *allowance)
{
    int slot = tab_take_slot(&allowance->tab);
    if (slot == SLOT_HELD) {
        go_on(allowance);
    } else if (slot == SLOT_QUEUED) {
        allowance->queued = true;
        allowance->stage.call->jobs++;
        wait_until(allowance, allowance->patience_until_ms);
    } else {
        refuse_as_full(allowance);
    }
}

static void on_woken(struct job *job)
{
    struct allowance *allowance = CONTAINER_OF(job, struct allowance, tab.woken);
    call_job_done(allowance->stage.call);
    if (allowance->stage.state == STAGE_RUNNING)
        go_on(allowance);
}

static void on_timer(struct timer *timer)
{
    struct allowance *allowance = CONTAINER_OF(timer, struct allowance, timer);
    if (allowance->queued)
        refuse_as_full(allowance);
    else
        take_slot(allowance);
}

static bool counts_tokens(const struct call *call)
{
    const struct budgets *budgets = &call->config->budgets;
    const struct tenant *tenant = call->tenant_rules;
    enum endpoint endpoint = call->facts.endpoint;
    return (endpoint == ENDPOINT_CONVERSATION || endpoint == ENDPOINT_EMBEDDINGS) &&
           (budgets->request_tokens || budgets->session_tokens || budgets->tpm ||
            (tenant && (tenant->tpm || tenant->tokens_per_day)));
}

static void start(struct stage *stage)
{
    struct allowance *allowance = allowance_of(stage);
    struct call *call = stage->call;
    struct commons *commons = call->desk->commons;
    int64_t now_ms = allowance->since_ms = call_now_ms(call);
    struct bytes session = call_session(call);
    if (session.len > 0)
        allowance->visit =
            visit_begin(commons->sessions, call->ledger->tenant, call->tenant, session, now_ms);
    if (counts_tokens(call))
        allowance->prompt_tokens = later(call_estimate_prompt(call), 1);
    if (!call->tenant_rules && call->config->budgets.tpm == 0) {
        go_on(allowance);
        return;
    }
    allowance->patience_until_ms =
        earlier(now_ms + call->config->waiting_room.wait_ms, call->ledger->deadline_ms);
    allowance->tab = (struct tab){.accounts = commons->accounts,
                                  .clock = call_clock(call),
                                  .home = call->desk->runtime.offload,
                                  .woken.done = on_woken};
    struct overrun pace = tab_open(&allowance->tab, call->tenant_rules, call->ledger->tenant,
                                   allowance->prompt_tokens, allowance->patience_until_ms - now_ms);
    if (!allowance->tab.counted)
        refuse(allowance, pace);
    else if (pace.budget != BUDGET_NONE)
        wait_until(allowance, now_ms + pace.renews_in_ms);
    else
        take_slot(allowance);
}

static struct overrun reserve(struct allowance *allowance, struct draw draw)
{
    const struct call *call = allowance->stage.call;
    struct overrun overrun =
        budget_check_call(&call->config->budgets, allowance->tokens_spent, draw);
    if (overrun.budget == BUDGET_NONE)
        overrun = visit_reserve(&allowance->visit, draw, call_now_ms(call));
    if (overrun.budget == BUDGET_NONE)
        overrun = tab_reserve(&allowance->tab, draw);
    return overrun;
}

/* Also turns a reserved retry into a spent one. */
static void spend(struct allowance *allowance, int64_t tokens, double cost)
{
    allowance->tokens_spent += tokens;
    visit_spend(&allowance->visit, tokens, cost);
    if (allowance->tab.accounts)
        tab_spend(&allowance->tab, tokens);
}

enum permission allowance_ask(struct call *call, bool is_retry)
{
    struct allowance *allowance = call->allowance;
    if (!allowance)
        return PERMITTED;
    /* Each round has a body of its own, and so has a call that is made on this one's behalf. */
    if (allowance->prompt_tokens > 0)
        allowance->prompt_tokens = later(call_estimate_prompt(call), 1);
    struct overrun overrun = reserve(allowance, (struct draw){allowance->prompt_tokens, is_retry});
    if (overrun.budget == BUDGET_NONE)
        return PERMITTED;
    allowance->overrun = overrun;
    return overrun.budget == BUDGET_SESSION_RETRIES || overrun.budget == BUDGET_TENANT_RETRIES
               ? NO_MORE_RETRIES
               : NO_MORE_ATTEMPTS;
}

const char *allowance_ask_hedge(struct call *call)
{
    struct allowance *allowance = call->allowance;
    if (!allowance)
        return NULL;
    spend(allowance, 0, 0);
    struct overrun overrun = reserve(allowance, (struct draw){2 * allowance->prompt_tokens, 1});
    if (overrun.budget == BUDGET_NONE)
        return NULL;
    allowance_end_hedge(call);
    return overrun_conclusion(&overrun);
}

void allowance_end_hedge(struct call *call)
{
    struct allowance *allowance = call->allowance;
    if (!allowance)
        return;
    /* The attempt is under way, so a refusal changes nothing. */
    struct draw draw = {.tokens = allowance->prompt_tokens};
    visit_reserve(&allowance->visit, draw, call_now_ms(call));
    tab_reserve(&allowance->tab, draw);
}

void allowance_record(struct call *call, const struct step *step)
{
    struct allowance *allowance = call->allowance;
    if (!allowance || step->kind != STEP_ATTEMPT)
        return;
    spend(allowance, budget_tokens_of(&step->usage), step->cost);
}

struct bytes allowance_amend(struct call *call, struct ending *ending)
{
    struct allowance *allowance = call->allowance;
    if (!allowance || allowance->overrun.budget == BUDGET_NONE ||
        !overrun_may_replace(ending, call->ledger))
        return NO_BYTES;
    struct overrun overrun = allowance->overrun;
    allowance->overrun = (struct overrun){0};
    *ending = overrun_ending(&overrun);
    return explain(allowance, &overrun);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    settle(allowance_of(stage));
    stage_emit_end(stage, end);
}

static void cancel(struct stage *stage, enum cancel_cause cause)
{
    (void)cause;
    settle(allowance_of(stage));
}

static void release(struct stage *stage)
{
    buffer_free(&allowance_of(stage)->message);
}

struct stage *allowance_new(struct call *call)
{
    static const struct stage_ops ops = {
        .start = start, .cancel = cancel, .on_end = on_end, .release = release};
    const struct budgets *budgets = &call->config->budgets;
    if (!call->tenant_rules && !budgets->request_tokens && !budgets->tpm && !call->ledger->session)
        return screen_new(call);
    call->allowance = stage_new(sizeof *call->allowance, &ops, call);
    call->allowance->timer.fire = on_timer;
    return &call->allowance->stage;
}
