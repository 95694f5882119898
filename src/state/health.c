#include "state/health.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "state/health_entries.h"
#include "state/health_troubles.h"

#include <stdlib.h>

enum { MODEL_FORGOTTEN_AFTER_MS = 60 * 60 * 1000 };

struct bulkhead *health_bulkhead(struct health *health, const struct upstream *upstream)
{
    return upstream->policy.bulkhead.concurrency > 0 ? health_of(health, upstream)->bulkhead : NULL;
}

struct throttles *health_throttles(struct health *health, const struct upstream *upstream)
{
    return upstream_is_throttled(upstream) ? health_of(health, upstream)->throttles : NULL;
}

void health_remove_model(struct upstream_health *upstream, struct model_health *model)
{
    size_t index = 0;
    while (upstream->models[index] != model)
        index++;
    upstream->models[index] = upstream->models[--upstream->model_count];
    free(model->first_token);
    free(model->response);
    free(model);
}

static struct model_health *find_model(const struct upstream_health *upstream, struct bytes name)
{
    for (size_t i = 0; i < upstream->model_count; i++) {
        struct model_health *model = upstream->models[i];
        if (bytes_equal(name, (struct bytes){model->name, model->name_len}))
            return model;
    }
    return NULL;
}

/* An entry that a full table can do without. */
static struct model_health *find_spare_model(const struct upstream_health *upstream, int64_t now_ms)
{
    for (size_t i = 0; i < upstream->model_count; i++) {
        struct model_health *model = upstream->models[i];
        bool tells_nothing = !model->answered && model->breaker.state == BREAKER_CLOSED;
        if (model->leases == 0 &&
            (tells_nothing || now_ms - model->used_ms > MODEL_FORGOTTEN_AFTER_MS))
            return model;
    }
    return NULL;
}

/* The name of the entry that stands for this destination, whether it exists yet or not. */
static struct bytes entry_name(const struct upstream_health *upstream,
                               const struct destination *destination, int64_t now_ms)
{
    bool has_place = upstream->model_count < HEALTH_MAX_MODELS ||
                     find_model(upstream, destination->model) || find_spare_model(upstream, now_ms);
    return has_place ? destination->model : BYTES("other");
}

struct model_health *health_find_model(const struct upstream_health *upstream,
                                       const struct destination *destination, int64_t now_ms)
{
    return find_model(upstream, entry_name(upstream, destination, now_ms));
}

static struct model_health *add_model(struct upstream_health *upstream, struct bytes name,
                                      int64_t now_ms)
{
    struct model_health *spare =
        upstream->model_count >= HEALTH_MAX_MODELS ? find_spare_model(upstream, now_ms) : NULL;
    if (spare)
        health_remove_model(upstream, spare);
    struct model_health *model = alloc_zeroed(1, sizeof *model);
    bytes_store(model->name, sizeof model->name, name);
    model->name_len = strlen(model->name);
    upstream->models[upstream->model_count++] = model;
    return model;
}

struct model_health *health_obtain_model(struct upstream_health *upstream, struct bytes name,
                                         int64_t now_ms)
{
    struct model_health *model = find_model(upstream, name);
    bool has_place =
        model || upstream->model_count < HEALTH_MAX_MODELS || find_spare_model(upstream, now_ms);
    return model || !has_place ? model : add_model(upstream, name, now_ms);
}

static struct breaker *breaker_of(struct upstream_health *upstream, struct model_health *model,
                                  const struct destination *destination)
{
    if (destination->lookup)
        return NULL;
    if (upstream->breaker_policy.scope == SCOPE_UPSTREAM)
        return &upstream->breaker;
    return model ? &model->breaker : NULL;
}

static struct hold_key hold_key_of(const struct destination *destination, bool bench)
{
    return (struct hold_key){destination->key_id, bench ? NO_BYTES : destination->model, bench};
}

static struct hold *find_hold(struct upstream_health *upstream,
                              const struct destination *destination, bool bench, int64_t now_ms)
{
    struct hold_key key = hold_key_of(destination, bench);
    return holds_find(&upstream->holds, &key, now_ms);
}

void health_view(struct health *health, const struct destination *destination, int64_t now_ms,
                 struct target_view *view)
{
    struct upstream_health *upstream = health_of(health, destination->target->upstream);
    const struct retry_policy *retry = &destination->target->policy.retry;
    pthread_mutex_lock(&upstream->lock);
    struct model_health *model = health_find_model(upstream, destination, now_ms);
    const struct breaker *breaker = breaker_of(upstream, model, destination);
    view->admission =
        breaker ? breaker_admission(breaker, &upstream->breaker_policy, now_ms) : ADMIT_FREELY;
    view->trial_at_ms = breaker ? breaker->trial_at_ms : 0;

    const struct hold *hold = find_hold(upstream, destination, false, now_ms);
    bool held = hold && hold_blocks(hold, retry->max_retry_after_ms, now_ms);
    view->hold_until_ms = held ? hold->until_ms : 0;
    view->hold_cause = held ? hold->cause : CLASS_OK;
    view->benched = find_hold(upstream, destination, true, now_ms) != NULL;
    view->retry_budget_left = retry_budget_allows(&upstream->retry_budget, retry->budget, now_ms);
    if (upstream->disabled) {
        view->admission = ADMIT_NONE;
        view->trial_at_ms = view->hold_until_ms = 0;
    }
    view->disabled = upstream->disabled;
    pthread_mutex_unlock(&upstream->lock);
}

static struct transition before_change(const struct breaker *breaker)
{
    enum breaker_state state = breaker ? breaker->state : BREAKER_CLOSED;
    return (struct transition){state, state, NULL};
}

static void after_change(struct transition *transition, const struct breaker *breaker)
{
    transition->to = breaker->state;
    transition->why = breaker->why;
}

static void take_lease(struct lease *lease, enum lease_purpose purpose, int64_t now_ms)
{
    struct upstream_health *upstream = lease->upstream;
    const struct breaker_policy *policy = &upstream->breaker_policy;
    const char *probe = lease->destination.target->upstream->policy.breaker.probe;
    if (lease->breaker) {
        breaker_enter(lease->breaker, policy, &lease->ticket, now_ms);
        lease->needs_probe = lease->ticket.trial && probe && !lease->breaker->probe_passed;
    }
    struct hold *hold = find_hold(upstream, &lease->destination, false, now_ms);
    if (hold)
        hold_let_through(hold, policy->cooldown_ms, now_ms);
    if (purpose != LEASE_FREE_RETRY)
        retry_budget_count(&upstream->retry_budget, purpose == LEASE_RETRY, now_ms);
    lease->model->leases++;
    lease->model->used_ms = now_ms;
    upstream->in_flight++;
    bell_ring(&upstream->news);
}

bool health_lease(struct health *health, struct lease *lease, enum lease_purpose purpose,
                  int64_t now_ms, struct transition *transition)
{
    const struct destination *destination = &lease->destination;
    struct upstream_health *upstream = health_of(health, destination->target->upstream);
    lease->upstream = upstream;
    pthread_mutex_lock(&upstream->lock);
    struct bytes name = entry_name(upstream, destination, now_ms);
    lease->model = find_model(upstream, name);
    lease->breaker = breaker_of(upstream, lease->model, destination);
    *transition = before_change(lease->breaker);
    bool admitted = !lease->breaker || breaker_admission(lease->breaker, &upstream->breaker_policy,
                                                         now_ms) != ADMIT_NONE;
    if (admitted) {
        if (!lease->model)
            lease->model = add_model(upstream, name, now_ms);
        lease->breaker = breaker_of(upstream, lease->model, destination);
        take_lease(lease, purpose, now_ms);
        if (lease->breaker)
            after_change(transition, lease->breaker);
    }
    pthread_mutex_unlock(&upstream->lock);
    return admitted;
}

void health_note_probe_passed(struct lease *lease)
{
    pthread_mutex_lock(&lease->upstream->lock);
    if (lease->ticket.generation == lease->breaker->generation)
        lease->breaker->probe_passed = true;
    pthread_mutex_unlock(&lease->upstream->lock);
}

struct transition health_note_content(struct lease *lease, int64_t now_ms)
{
    /* Only its holder writes a ticket's trial, so most calls need not take the lock. */
    if (!lease->breaker || lease->ticket.trial == 0)
        return before_change(NULL);
    pthread_mutex_lock(&lease->upstream->lock);
    struct transition transition = before_change(lease->breaker);
    breaker_note_content(lease->breaker, &lease->upstream->breaker_policy, &lease->ticket, now_ms);
    after_change(&transition, lease->breaker);
    bell_ring(&lease->upstream->news);
    pthread_mutex_unlock(&lease->upstream->lock);
    return transition;
}

static struct latencies *obtain(struct latencies **latencies)
{
    if (!*latencies)
        *latencies = alloc_zeroed(1, sizeof **latencies);
    return *latencies;
}

static void record_timing(const struct lease *lease, const struct step *step,
                          int64_t response_timeout_ms, int64_t now_ms)
{
    struct model_health *model = lease->model;
    if (step->first_token_ms >= 0)
        latencies_add(obtain(&model->first_token), step->first_token_ms, now_ms);
    else if (step->verdict.fault == FAULT_FIRST_TOKEN_TIMEOUT)
        latencies_add_timeout(obtain(&model->first_token), now_ms);
    else if (!step->streamed && step->verdict.class == CLASS_OK)
        latencies_add(obtain(&model->response), step->ended_ms - step->started_ms, now_ms);
    else if (!step->streamed && step->verdict.fault == FAULT_RESPONSE_TIMEOUT)
        latencies_add_timeout(obtain(&model->response), now_ms);
    if (step->streamed)
        model->first_token_timeout_ms = lease->destination.target->policy.timeouts.first_token_ms;
    else
        model->response_timeout_ms = response_timeout_ms;
}

static void update_holds(const struct lease *lease, const struct step *step, int64_t now_ms)
{
    const struct destination *destination = &lease->destination;
    const struct verdict *verdict = &step->verdict;
    enum health_effect effect = class_rule(verdict->class)->health;
    int64_t cooldown_ms = lease->upstream->breaker_policy.cooldown_ms;
    if (effect == HEALTH_SUCCESS) {
        for (int bench = 0; bench < 2; bench++) {
            /* A key with no money left can still list models. */
            struct hold *hold = find_hold(lease->upstream, destination, bench, now_ms);
            if (hold && !(bench && destination->lookup))
                hold_note_success(hold, step->started_ms);
        }
    } else if (effect == HEALTH_BENCH || (effect != HEALTH_NONE && verdict->hint_ms > 0)) {
        struct hold_key key = hold_key_of(destination, effect == HEALTH_BENCH);
        hold_extend(holds_obtain(&lease->upstream->holds, &key, destination->own_key, now_ms),
                    key.bench ? cooldown_ms : verdict->hint_ms, verdict->class, cooldown_ms,
                    step->ended_ms);
    }
}

/* A fault is injected into one replica. What it does to breakers and holds cannot be told apart
 * from the rest, so all of that stays here until the failure has left them. */
static void keep_from_fleet(struct upstream_health *upstream, const struct step *step,
                            int64_t now_ms)
{
    enum { MARGIN_MS = 2000 };
    const struct breaker_policy *policy = &upstream->breaker_policy;
    int64_t lasts_ms = later(later(policy->cooldown_ms, policy->window_ms), step->verdict.hint_ms);
    upstream->private_until_ms = later(upstream->private_until_ms, now_ms + lasts_ms + MARGIN_MS);
}

static enum health_effect record_step(const struct lease *lease, const struct step *step,
                                      int64_t response_timeout_ms, int64_t now_ms)
{
    enum health_effect effect = health_effect_of(step);
    if (step->kind == STEP_PROBE) {
        bool our_doing =
            step->verdict.class == CLASS_CANCELLED || step->verdict.class == CLASS_OVERLOADED;
        return our_doing ? HEALTH_NONE : HEALTH_FAILURE;
    }
    lease->upstream->attempts++;
    lease->upstream->failures += effect == HEALTH_FAILURE;
    update_holds(lease, step, now_ms);
    if (!lease->destination.lookup) {
        /* Or hedges and the advice on timeouts would go by a fault long after its end. */
        if (!step->injected)
            record_timing(lease, step, response_timeout_ms, now_ms);
        lease->model->answered |= effect == HEALTH_SUCCESS;
        if (effect == HEALTH_SUCCESS)
            lease->model->losses = (struct losses){0};
        lease->model->judged |= effect == HEALTH_SUCCESS || effect == HEALTH_FAILURE;
    }
    return effect;
}

struct transition health_release(struct lease *lease, const struct step *step,
                                 int64_t response_timeout_ms, int64_t now_ms)
{
    struct upstream_health *upstream = lease->upstream;
    pthread_mutex_lock(&upstream->lock);
    enum health_effect effect =
        step ? record_step(lease, step, response_timeout_ms, now_ms) : HEALTH_NONE;
    if (step && step->injected && effect != HEALTH_NONE && effect != HEALTH_SUCCESS)
        keep_from_fleet(upstream, step, now_ms);
    if (step)
        health_note_trouble(lease, step, effect, now_ms);
    struct transition transition = before_change(lease->breaker);
    if (lease->breaker) {
        breaker_settle(lease->breaker, &upstream->breaker_policy, &lease->ticket, effect, now_ms);
        after_change(&transition, lease->breaker);
    }
    upstream->in_flight--;
    bell_ring(&upstream->news);
    if (--lease->model->leases == 0 && !lease->model->judged)
        health_remove_model(upstream, lease->model);
    pthread_mutex_unlock(&upstream->lock);
    lease->upstream = NULL;
    return transition;
}
