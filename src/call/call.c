#include "call/call.h"

#include "base/alloc.h"
#include "call/stage.h"
#include "call/terms.h"
#include "call/tracing.h"
#include "state/accounts.h"
#include "state/faults.h"
#include "state/health.h"
#include "state/keyring.h"
#include "state/pins.h"
#include "state/sessions.h"
#include "translate/translate.h"

#include <assert.h>
#include <stdlib.h>

struct commons *commons_new(const struct config *config, uint64_t seed)
{
    struct commons *commons = alloc_zeroed(1, sizeof *commons);
    commons->config = config_retain(config);
    commons->budget.limit = (size_t)config->limits.memory;
    commons->keyring = keyring_new(config);
    commons->health = health_new(config);
    commons->pins = pins_new(seed);
    commons->reasoning = reasoning_store_new(seed);
    commons->catalog = catalog_new(seed);
    commons->accounts = accounts_new(config);
    commons->sessions = sessions_new(&config->budgets, seed);
    commons->faults = faults_new();
    commons->hash_seed = seed;
    return commons;
}

void commons_free(struct commons *commons)
{
    faults_free(commons->faults);
    sessions_free(commons->sessions);
    accounts_free(commons->accounts);
    catalog_free(commons->catalog);
    reasoning_store_free(commons->reasoning);
    keyring_free(commons->keyring);
    pins_free(commons->pins);
    health_free(commons->health);
    config_release(commons->config);
    free(commons);
}

void commons_reconfigure(struct commons *commons, const struct config *config, int64_t now_ms)
{
    commons->budget.limit = (size_t)config->limits.memory;
    keyring_reconfigure(commons->keyring, config);
    health_reconfigure(commons->health, config, now_ms);
    pins_note_reload(commons->pins);
    accounts_reconfigure(commons->accounts, config, now_ms);
    sessions_set_budgets(commons->sessions, &config->budgets);
    config_release(commons->config);
    commons->config = config_retain(config);
}

void call_forget_request(struct call *call)
{
    mcp_request_free(&call->mcp);
    request_facts_free(&call->facts);
    free(call->findings);
}

static void free_call(struct timer *finaliser)
{
    struct call *call = CONTAINER_OF(finaliser, struct call, finaliser);
    /* A store that has stalled must not pin the memory that other calls need. */
    held_free(&call->body);
    if (call->store_tasks > 0)
        return;
    if (call->previous)
        call->previous->next = call->next;
    else
        call->desk->calls = call->next;
    if (call->next)
        call->next->previous = call->previous;
    stage_free(call->stages);
    terms_free(call->terms);
    buffer_free(&call->query);
    call_forget_request(call);
    config_release(call->config);
    if (call->drill)
        call->drill->on_freed(call->drill);
    free(call);
}

struct call *call_new(struct desk *desk, struct exchange *exchange)
{
    struct call *call = alloc_zeroed(1, sizeof *call);
    call->desk = desk;
    call->config = config_retain(desk->config ? desk->config : desk->commons->config);
    call->exchange = exchange;
    call->body = held_move(&exchange->request.body);
    call->family = FAMILY_HTTP;
    call->finaliser.fire = free_call;
    call->next = desk->calls;
    if (call->next)
        call->next->previous = call;
    desk->calls = call;

    struct ledger *ledger = call->ledger = ledger_new();
    random_hex(&desk->random, ledger->request_id, sizeof ledger->request_id);
    bytes_store(ledger->method, sizeof ledger->method, exchange->request.method);
    ledger->started_ms = call_now_ms(call);
    ledger->started_wall_ms = clock_wall_ms(call_clock(call));
    tracing_begin(call);
    return call;
}

static void finalise_if_idle(struct call *call)
{
    if (!call->ledger && call->jobs == 0)
        timer_soon(call_clock(call), &call->finaliser);
}

void call_end(struct call *call, enum outcome outcome, bool break_connection)
{
    assert(call->ledger && (!call->stages || call->stages->state == STAGE_ENDED));
    call->ledger->outcome = outcome;
    call->ledger->ended_ms = call_now_ms(call);
    tracing_end(call, false);
    if (call->drill)
        call->drill->ledger = ledger_copy(call->ledger);
    report_call(call->desk->reporter, call->ledger);
    call->ledger = NULL;

    struct exchange *exchange = call->exchange;
    call->exchange = NULL;
    if (break_connection)
        exchange->ops->abort(exchange);
    else
        exchange->ops->finish(exchange);
    finalise_if_idle(call);
}

void call_job_done(struct call *call)
{
    call->jobs--;
    finalise_if_idle(call);
}

int64_t call_estimate_prompt(struct call *call)
{
    if (call->prompt_tokens == 0)
        call->prompt_tokens = request_estimate_tokens(held_bytes(&call->body));
    return call->prompt_tokens;
}

bool call_find_state(const struct call *call, char id[STATE_ID_SIZE])
{
    if (!call->findings)
        return request_find_state(held_bytes(&call->body), id);
    memcpy(id, call->findings->state_id, STATE_ID_SIZE);
    return call->findings->refers_to_state;
}

struct store_task call_store_task(struct call *call, void (*done)(struct store_task *task))
{
    call->store_tasks++;
    return (struct store_task){.home = call->desk->runtime.offload, .done = done};
}

void call_store_task_done(struct call *call)
{
    call->store_tasks--;
    finalise_if_idle(call);
}

struct bytes call_session(const struct call *call)
{
    const struct headers *headers = &call_request(call)->headers;
    const struct string_list *others = &call->config->session_headers;
    struct bytes session = headers_get(headers, "breakwater-session");
    for (size_t i = 0; session.len == 0 && i < others->count; i++)
        session = headers_get(headers, others->items[i]);
    return session;
}
