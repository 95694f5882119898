#include "call/failover.h"
#include "call/fitness.h"
#include "call/terms.h"
#include "policy/obstacle.h"
#include "state/pins.h"

static void keep_to_holder(struct failover *failover, struct bytes state_id)
{
    const struct call *call = failover->stage.call;
    const struct upstream *holder = fitness_holder_of(call, state_id);
    failover->state_searched = true;
    failover->berth.names_state = true;
    pins_find(call->desk->commons->pins, state_id, call->route, &failover->berth.state_key);
    /* A thread's client can send the whole history instead, so the others stay in the plan. */
    if (call->facts.continues_thread && holder) {
        failover->thread_holder = holder;
        spread_prefer(call->route, holder, failover->order);
        return;
    }
    for (size_t i = 0; i < call->route->target_count; i++)
        if (call->route->targets[i].upstream != holder && !failover->standings[i].unable)
            failover->standings[i].unable =
                !holder
                    ? "the request names an answer that was translated, which no provider stored"
                : call->route->is_mcp
                    ? "the MCP session is another server's"
                    : "the request names stored state that another upstream holds";
}

bool failover_search_for_state(struct failover *failover)
{
    const struct call *call = failover->stage.call;
    char id[STATE_ID_SIZE];
    if (failover->state_searched)
        return false;
    failover->state_searched = true;
    if (call->route->is_tool || !call->facts.json || !call_find_state(call, id))
        return false;
    keep_to_holder(failover, bytes_of(id));
    return true;
}

void failover_size_up(struct failover *failover)
{
    struct call *call = failover->stage.call;
    berth_draw(&failover->berth, failover->order);
    if (call->round.preferred > 0)
        spread_lead_with(call->round.preferred - 1, failover->order);
    for (size_t i = 0; i < call->route->target_count; i++)
        failover->standings[i].unable = fitness_obstacle(call, &call->route->targets[i]);
    if (call->facts.names_state)
        keep_to_holder(failover, bytes_of(call->facts.state_id));
    else if (call_mcp_session(call).len > 0)
        keep_to_holder(failover, call_mcp_session(call));
    else if (route_has_several_accounts(call->route) && !pins_are_empty(call->desk->commons->pins))
        failover_search_for_state(failover);
}

static void pin(const struct call *call, const struct leg *leg, struct bytes id)
{
    struct pins *pins = call->desk->commons->pins;
    if (leg->step.target > 0 || leg->step.key > 1)
        pins_remember(pins, id, leg->target->upstream, leg->step.key);
    else
        pins_remember_first(pins, id, leg->target->upstream);
}

void failover_pin_state(const struct call *call, const struct leg *leg)
{
    struct bytes session =
        call->route->is_mcp ? headers_get(&leg->headers, "mcp-session-id") : NO_BYTES;
    if (session.len > 0)
        pin(call, leg, session);
    bool gives_out_state = call->facts.endpoint == ENDPOINT_STATE ||
                           (leg->dialect == DIALECT_RESPONSES && !leg->step.translated);
    if (gives_out_state && leg->answer_id[0])
        pin(call, leg, bytes_of(leg->answer_id));
}

struct situation failover_survey(struct failover *failover, struct target_view *views)
{
    const struct call *call = failover->stage.call;
    int64_t now_ms = call_now_ms(call);
    for (size_t i = 0; i < call->route->target_count; i++) {
        views[i] = (struct target_view){.unable = failover->standings[i].unable != NULL,
                                        .turned_away = failover->standings[i].turned_away};
        if (!views[i].unable)
            berth_view(&failover->berth, i, now_ms, &views[i]);
        views[i].retry_budget_left &= !failover->standings[i].retries_spent;
    }
    return (struct situation){call->ledger, call->route, views, now_ms, failover->order};
}

void failover_note_obstacles(struct failover *failover, const struct situation *situation,
                             const struct plan *plan)
{
    const struct call *call = failover->stage.call;
    for (size_t place = 0; place < call->route->target_count; place++) {
        size_t i = failover->order[place];
        if (plan->action != PLAN_GIVE_UP && i == plan->target)
            break;
        enum step_reason reason = plan->obstacles[i];
        bool own_failure_says_it =
            failover->standings[i].failed && (reason == REASON_BACKOFF || reason == REASON_HOLD);
        if (reason == REASON_NONE || reason == failover->standings[i].noted || own_failure_says_it)
            continue;
        failover->standings[i].noted = reason;
        struct step skip = step_at(call, i, STEP_SKIP);
        skip.reason = reason;
        describe_obstacle(situation, failover->standings[i].unable, &skip);
        ledger_add(call->ledger, &skip);
    }
}
