#include "policy/spread.h"

#include "base/random.h"

bool route_has_several_accounts(const struct route *route)
{
    return route->target_count > 1 || route->targets[0].upstream->keys.count > 1;
}

bool shares_first_place(const struct route *route, size_t target)
{
    for (size_t i = 0; i <= target; i++)
        if (route->targets[i].weight == 0)
            return false;
    return true;
}

void spread_targets(const struct route *route, uint64_t seed, uint8_t order[MAX_TARGETS])
{
    struct random random = {seed};
    for (size_t i = 0; i < MAX_TARGETS; i++)
        order[i] = (uint8_t)i;
    for (size_t place = 0; place < route->target_count; place++) {
        int64_t total = 0;
        size_t drawn = place;
        for (size_t i = place; i < route->target_count && route->targets[order[i]].weight > 0;
             i++) {
            int64_t weight = route->targets[order[i]].weight;
            total += weight;
            if (random_between(&random, 1, total) <= weight)
                drawn = i;
        }
        uint8_t target = order[drawn];
        order[drawn] = order[place];
        order[place] = target;
    }
}

void spread_prefer(const struct route *route, const struct upstream *upstream,
                   uint8_t order[MAX_TARGETS])
{
    size_t front = 0;
    for (size_t place = 0; place < route->target_count && shares_first_place(route, place);
         place++) {
        uint8_t target = order[place];
        if (route->targets[target].upstream != upstream)
            continue;
        order[place] = order[front];
        order[front++] = target;
    }
}

void spread_lead_with(size_t target, uint8_t order[MAX_TARGETS])
{
    size_t place = 0;
    while (order[place] != target)
        place++;
    for (; place > 0; place--)
        order[place] = order[place - 1];
    order[0] = (uint8_t)target;
}

enum rebuff rebuff_of(const struct step *step)
{
    if (step->kind != STEP_ATTEMPT)
        return REBUFF_NONE;
    if (class_rule(step->verdict.class)->health == HEALTH_BENCH)
        return REBUFF_FINAL;
    return step->verdict.class == CLASS_RATE_LIMIT ? REBUFF_LIMITED : REBUFF_NONE;
}

enum rebuff rebuff_at(const struct ledger *ledger, size_t target, int key)
{
    enum rebuff worst = REBUFF_NONE;
    for (size_t i = 0; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (step->target == target && step->key == key && rebuff_of(step) > worst)
            worst = rebuff_of(step);
    }
    return worst;
}

bool key_is_better(const struct key_view *key, const struct key_view *best, bool loyal)
{
    if ((key->rebuff == REBUFF_FINAL) != (best->rebuff == REBUFF_FINAL))
        return best->rebuff == REBUFF_FINAL;
    if (key->benched != best->benched)
        return best->benched;
    if (key->wait_ms != best->wait_ms)
        return key->wait_ms < best->wait_ms;
    if (key->rebuff != best->rebuff)
        return key->rebuff < best->rebuff;
    return !loyal && key->headroom > best->headroom;
}
