#include "call/berth.h"

#include "base/hash.h"
#include "call/terms.h"
#include "policy/readings.h"
#include "policy/spread.h"

/* Up to this, a body's length stands for its tokens, which saves a pass over it. */
enum { GUESSED_BODY_MAX = 32 * 1024 };

static struct bulkhead *bulkhead_at(const struct berth *berth, const struct target *target)
{
    return health_bulkhead(berth->call->desk->commons->health, target->upstream);
}

static struct throttles *throttles_at(const struct berth *berth, const struct target *target)
{
    return health_throttles(berth->call->desk->commons->health, target->upstream);
}

void berth_draw(struct berth *berth, uint8_t order[MAX_TARGETS])
{
    const struct call *call = berth->call;
    const struct route *route = call->route;
    bool has_choice = false;
    for (size_t i = 0; i < route->target_count; i++) {
        order[i] = (uint8_t)i;
        has_choice |= route->targets[i].weight > 0 || route->targets[i].upstream->keys.count > 1;
    }
    /* Files and batches refer to each other, so they are all kept in one place. */
    berth->names_state = call->facts.endpoint == ENDPOINT_STATE;
    if (!has_choice || berth->names_state)
        return;
    /* With a fixed seed, sessions keep their places over a restart and among replicas. */
    struct bytes session = call_session(call);
    berth->in_session = session.len > 0;
    berth->seed = berth->in_session ? hash_bytes(0, session) : random_next(&call->desk->random);
    /* With no record to say where it went, a repeat must find the upstream that knows its key. */
    const struct terms *terms = call->terms;
    if (terms && terms->is_mutation && terms->client_key.len > 0 && terms->record_count == 0 &&
        !berth->in_session)
        berth->seed = hash_bytes(0, terms->client_key);
    spread_targets(route, berth->seed, order);
}

struct berth berth_beside(const struct berth *berth)
{
    return (struct berth){
        .call = berth->call, .seed = berth->seed, .in_session = berth->in_session};
}

int berth_bound_key(const struct berth *berth, size_t target)
{
    const struct call *call = berth->call;
    const struct terms *terms = call->terms;
    if (call->route->targets[target].upstream->keys.count < 2)
        return 0;
    /* A side effect of one MCP session may be verified in another, so all open with the same key.
     */
    if (call->route->is_mcp && call->mcp.kind != MCP_TOOL_CALL && !berth->names_state)
        return 1;
    if (berth->names_state)
        return berth->state_key > 0 ? berth->state_key : 1;
    if (!terms || !terms->is_mutation)
        return 0;
    /* A later call may resend or verify this one, and must reach the same account. */
    if (terms->record_count > 0 || terms->client_key.len > 0)
        return 1;
    for (size_t i = 0; i < call->ledger->step_count; i++) {
        const struct step *step = &call->ledger->steps[i];
        if (step->target == target && step_may_have_had_effect(step))
            return step->key > 0 ? step->key : 1;
    }
    return 0;
}

static struct pass new_pass(const struct berth *berth, const struct destination *destination)
{
    const struct call *call = berth->call;
    enum endpoint endpoint = call->facts.endpoint;
    struct pass pass = {.id = hash_bytes(destination->key_id, destination->model)};
    if (endpoint == ENDPOINT_CONVERSATION || endpoint == ENDPOINT_EMBEDDINGS)
        pass.ticket.prompt = call->body.len > GUESSED_BODY_MAX && call->prompt_tokens > 0
                                 ? call->prompt_tokens
                                 : estimate_tokens(call->body.len);
    return pass;
}

static struct throttle_outlook look_ahead(struct berth *berth,
                                          const struct destination *destination, int64_t now_ms)
{
    struct throttles *throttles = throttles_at(berth, destination->target);
    if (!throttles)
        return (struct throttle_outlook){.ready_ms = now_ms, .headroom = 1};
    struct pass pass = new_pass(berth, destination);
    if (berth->target == destination->target && berth->pass.ticket.state == TICKET_WAITING &&
        berth->pass.id == pass.id)
        return throttles_outlook(throttles, &berth->pass, now_ms);
    struct throttle_outlook outlook = throttles_outlook(throttles, &pass, now_ms);
    /* A large body may be mostly pictures, which its length would count many times over. */
    struct call *call = berth->call;
    if (!outlook.counts_tokens || pass.ticket.prompt == 0 || call->body.len <= GUESSED_BODY_MAX ||
        call->prompt_tokens > 0)
        return outlook;
    pass.ticket.prompt = call_estimate_prompt(call);
    return throttles_outlook(throttles, &pass, now_ms);
}

static struct key_view view_key(struct berth *berth, size_t target, int key, int64_t now_ms,
                                struct target_view *view)
{
    const struct call *call = berth->call;
    struct destination destination = destination_of(call, &call->route->targets[target], key);
    health_view(call->desk->commons->health, &destination, now_ms, view);
    struct throttle_outlook outlook = look_ahead(berth, &destination, now_ms);
    view->key = key;
    view->paced_until_ms = outlook.ready_ms > now_ms ? outlook.ready_ms : 0;
    view->key_rebuff = rebuff_at(call->ledger, target, key);
    return (struct key_view){view->key_rebuff, view->benched,
                             later(view->hold_until_ms, outlook.ready_ms) - now_ms,
                             outlook.headroom};
}

/* The key whose prompt cache an earlier round has warmed; 0 for none. */
static int key_of_earlier_round(const struct call *call, size_t target)
{
    for (size_t i = call->ledger->round_start; i-- > 0;)
        if (call->ledger->steps[i].kind == STEP_ATTEMPT && call->ledger->steps[i].target == target)
            return call->ledger->steps[i].key;
    return 0;
}

static void view_pool(struct berth *berth, size_t target, int64_t now_ms, struct target_view *view)
{
    const struct target *place = &berth->call->route->targets[target];
    size_t count = place->upstream->keys.count;
    int warm_key = key_of_earlier_round(berth->call, target);
    int own_key = berth->target == place ? berth->key : warm_key;
    size_t first = own_key > 0 ? (size_t)own_key - 1 : (size_t)(berth->seed >> 32) % count;
    struct key_view best = view_key(berth, target, (int)first + 1, now_ms, view);
    for (size_t i = 1; i < count; i++) {
        struct target_view other = *view;
        struct key_view key =
            view_key(berth, target, (int)((first + i) % count) + 1, now_ms, &other);
        if (key_is_better(&key, &best, berth->in_session || berth->pass.entry || warm_key > 0)) {
            best = key;
            *view = other;
        }
    }
}

void berth_view(struct berth *berth, size_t target, int64_t now_ms, struct target_view *view)
{
    const struct target *place = &berth->call->route->targets[target];
    int bound_key = berth_bound_key(berth, target);
    if (place->upstream->keys.count > 1 && bound_key == 0)
        view_pool(berth, target, now_ms, view);
    else
        view_key(berth, target, bound_key, now_ms, view);

    struct bulkhead *bulkhead = bulkhead_at(berth, place);
    bool has_slot = berth->seat && !berth->in_use && berth->target->upstream == place->upstream &&
                    seat_state(berth->seat) == SEAT_HELD;
    if (bulkhead && !has_slot) {
        struct bulkhead_load load = bulkhead_load(bulkhead);
        view->full = load.full;
        view->queued = load.queued;
    }
}

static void leave_seat(struct berth *berth)
{
    seat_leave(berth->seat);
    berth->seat = NULL;
}

static void settle(struct berth *berth, const struct usage *usage)
{
    if (berth->pass.entry)
        throttles_settle(throttles_at(berth, berth->target), &berth->pass, usage,
                         call_now_ms(berth->call));
}

static void move_to(struct berth *berth, size_t target, int key)
{
    const struct target *place = &berth->call->route->targets[target];
    struct destination destination = destination_of(berth->call, place, key);
    struct pass pass = new_pass(berth, &destination);
    if (berth->target != place || berth->pass.id != pass.id)
        settle(berth, NULL);
    if (berth->target && berth->target->upstream != place->upstream)
        leave_seat(berth);
    if (!berth->pass.entry)
        berth->pass = pass;
    berth->target = place;
    berth->key = key;
}

bool berth_claim(struct berth *berth, size_t target, int key)
{
    move_to(berth, target, key);
    struct bulkhead *bulkhead = bulkhead_at(berth, berth->target);
    if (bulkhead && !(berth->seat && seat_state(berth->seat) == SEAT_HELD)) {
        leave_seat(berth);
        berth->seat = bulkhead_take(bulkhead, berth->call->tenant);
        if (!berth->seat)
            return false;
    }
    struct throttles *throttles = throttles_at(berth, berth->target);
    berth->in_use = !throttles || throttles_send(throttles, &berth->pass, call_now_ms(berth->call));
    return berth->in_use;
}

void berth_pace(struct berth *berth, size_t target, int key)
{
    move_to(berth, target, key);
    leave_seat(berth);
    throttles_join(throttles_at(berth, berth->target), &berth->pass, call_now_ms(berth->call));
}

bool berth_queue(struct berth *berth, size_t target, int key, void (*wake)(void *owner),
                 void *owner)
{
    const struct call *call = berth->call;
    move_to(berth, target, key);
    leave_seat(berth);
    berth->seat = bulkhead_queue(
        bulkhead_at(berth, berth->target),
        &(struct seat_request){call->tenant, call->desk->runtime.offload, wake, owner});
    return berth->seat != NULL;
}

bool berth_is_displaced(const struct berth *berth)
{
    return berth->seat && seat_state(berth->seat) == SEAT_DISPLACED;
}

void berth_hear(struct berth *berth, const struct leg *leg)
{
    const struct call *call = berth->call;
    if (berth->pass.ticket.state != TICKET_SENT || leg->status == 0)
        return;
    struct reading readings[MEASURE_COUNT];
    bool usable = upstream_learns_limits(berth->target->upstream) &&
                  readings_from_headers(&leg->headers, clock_wall_ms(call_clock(call)), readings);
    throttles_hear(throttles_at(berth, berth->target), &berth->pass, usable ? readings : NULL,
                   leg->step.verdict.class == CLASS_RATE_LIMIT, call_now_ms(call));
}

void berth_leave(struct berth *berth, const struct leg *leg)
{
    bool arrived = leg && leg->step.kind == STEP_ATTEMPT &&
                   (leg->status != 0 || leg->step.verdict.effect == EFFECT_UNKNOWN);
    if (arrived)
        berth_hear(berth, leg);
    settle(berth, arrived ? &leg->step.usage : NULL);
    leave_seat(berth);
    berth->target = NULL;
    berth->in_use = false;
}
