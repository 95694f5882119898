#include "policy/trouble.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <stdlib.h>

enum {
    UNUSED_LAPSES_MS = 60 * 60 * 1000,
    /* Short of the five minutes after which an open breaker is an alert. */
    DOUBTFUL_LAPSES_MS = 2 * 60 * 1000,
};

const char *trouble_kind_name(enum trouble_kind kind)
{
    static const char *const names[] = {
        [TROUBLE_KEY_REFUSED] = "key_refused",
        [TROUBLE_QUOTA_SPENT] = "quota_spent",
        [TROUBLE_MODEL_RETIRED] = "model_retired",
        [TROUBLE_BREAKER_OPEN] = "breaker_open",
    };
    return names[kind];
}

static bool speaks_of_model(const char *text, const char *model)
{
    struct bytes words = bytes_of(text);
    return bytes_find_caseless(words, "model") || bytes_find_caseless(words, "deployment") ||
           bytes_find_caseless(words, model);
}

/* A 404 may as well be for a file or a stored response that the request refers to, or for a model
 * that is "only supported in" another API. */
static bool says_model_is_gone(const struct step *step)
{
    const char *message = step->message ? step->message : "";
    if (step->verdict.foreign_reasoning || bytes_find_caseless(bytes_of(message), "supported in"))
        return false;
    return step->verdict.status == 410 || speaks_of_model(step->verdict.code, step->model) ||
           speaks_of_model(message, step->model);
}

/* A client's own key may just have no access to the model. */
static bool model_should_exist(const struct circumstances *known)
{
    if (!known->own_key && known->key_id != 0)
        return known->model_answered && known->answered_key_id == known->key_id;
    return known->model_named || known->model_answered;
}

static bool diagnose(const struct step *step, const struct circumstances *known,
                     struct trouble *trouble)
{
    enum attempt_class class = step->verdict.class;
    *trouble = (struct trouble){.injected = step->injected};
    if (class == CLASS_AUTH || class == CLASS_QUOTA) {
        trouble->kind = class == CLASS_AUTH ? TROUBLE_KEY_REFUSED : TROUBLE_QUOTA_SPENT;
        trouble->key_id = known->key_id;
        return known->own_key;
    }
    trouble->kind = TROUBLE_MODEL_RETIRED;
    memcpy(trouble->model, step->model, sizeof trouble->model);
    return class == CLASS_NOT_FOUND && known->runs_model && step->model[0] &&
           model_should_exist(known) && says_model_is_gone(step);
}

static bool is_disproved(const struct trouble *trouble, const struct step *success,
                         const struct circumstances *known)
{
    if (trouble->over_ms || success->started_ms < trouble->seen_ms)
        return false;
    /* A key with no money left can still list models, and a retired model may still be listed. */
    if (known->lookup && trouble->kind != TROUBLE_KEY_REFUSED)
        return false;
    if (trouble_is_of_key(trouble))
        return known->own_key && trouble->key_id == known->key_id;
    return known->runs_model && strcmp(trouble->model, success->model) == 0;
}

static struct trouble *find(const struct troubles *troubles, const struct trouble *like)
{
    for (size_t i = 0; i < troubles->count; i++) {
        struct trouble *trouble = &troubles->items[i];
        if (trouble->kind == like->kind && trouble->key_id == like->key_id &&
            trouble->injected == like->injected && strcmp(trouble->model, like->model) == 0)
            return trouble;
    }
    return NULL;
}

/* In a full table, the one that was seen longest ago gives way, and a model's before a key's. */
static struct trouble *make_room(struct troubles *troubles)
{
    if (troubles->count < TROUBLES_MAX) {
        troubles->items = alloc_resize(troubles->items, ++troubles->count, sizeof *troubles->items);
        return &troubles->items[troubles->count - 1];
    }
    struct trouble *least = troubles->items;
    for (struct trouble *other = least + 1; other < troubles->items + troubles->count; other++)
        if (trouble_is_of_key(other) == trouble_is_of_key(least) ? other->seen_ms < least->seen_ms
                                                                 : trouble_is_of_key(least))
            least = other;
    return least;
}

void troubles_note(struct troubles *troubles, const struct step *step,
                   const struct circumstances *circumstances, int64_t now_ms)
{
    if (step->verdict.class == CLASS_OK) {
        for (size_t i = 0; i < troubles->count; i++)
            if (is_disproved(&troubles->items[i], step, circumstances))
                troubles->items[i].over_ms = now_ms;
        troubles_sweep(troubles, now_ms);
        return;
    }
    struct trouble found;
    if (!diagnose(step, circumstances, &found))
        return;
    struct trouble *trouble = find(troubles, &found);
    found.since_ms = trouble && !trouble->over_ms ? trouble->since_ms : now_ms;
    found.seen_ms = now_ms;
    *(trouble ? trouble : make_room(troubles)) = found;
}

void troubles_sweep(struct troubles *troubles, int64_t now_ms)
{
    for (size_t i = troubles->count; i-- > 0;) {
        int64_t over_ms = troubles->items[i].over_ms;
        if (over_ms && now_ms - over_ms >= TROUBLE_SHOWN_OVER_MS)
            troubles->items[i] = troubles->items[--troubles->count];
    }
}

void troubles_free(struct troubles *troubles)
{
    free(troubles->items);
    *troubles = (struct troubles){0};
}

bool trouble_has_lapsed(const struct trouble *trouble, enum footing footing, int64_t cooldown_ms,
                        int64_t now_ms)
{
    /* Within a cooldown, nothing is sent that could fail. */
    int64_t quiet_ms = now_ms - trouble->seen_ms - cooldown_ms;
    if (trouble->injected || footing == FOOTING_NONE)
        return quiet_ms >= DOUBTFUL_LAPSES_MS;
    return footing == FOOTING_ANSWERED && quiet_ms >= UNUSED_LAPSES_MS;
}

void sightings_add(struct sightings *sightings, const struct sighting *sighting)
{
    if (sightings->count == sightings->capacity) {
        sightings->capacity = sightings->capacity ? sightings->capacity * 2 : 8;
        sightings->items = alloc_resize(sightings->items, sightings->capacity, sizeof *sighting);
    }
    sightings->items[sightings->count++] = *sighting;
}

int64_t trouble_length_ms(const struct trouble *trouble, int64_t now_ms)
{
    return later((trouble->over_ms ? trouble->over_ms : now_ms) - trouble->since_ms, 0);
}
