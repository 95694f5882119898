#include "state/health_troubles.h"

#include "base/clock.h"
#include "state/health_entries.h"
#include "state/keyring.h"

void health_note_trouble(const struct lease *lease, const struct step *step,
                         enum health_effect effect, int64_t now_ms)
{
    const struct destination *destination = &lease->destination;
    struct model_health *model = lease->model;
    if (effect == HEALTH_FAILURE && lease->breaker)
        lease->upstream->last_failure = model->last_failure =
            (struct last_failure){now_ms, step->injected};
    if (step->kind != STEP_ATTEMPT)
        return;
    /* The entry "other" stands for many names, and so vouches for none. */
    bool own_entry = bytes_equal(destination->model, (struct bytes){model->name, model->name_len});
    troubles_note(&lease->upstream->troubles, step,
                  &(struct circumstances){
                      .key_id = destination->key_id,
                      .own_key = destination->own_key,
                      .lookup = destination->lookup,
                      .runs_model = destination->runs_model,
                      .model_named = destination->target->model != NULL,
                      .model_answered = own_entry && model->answered,
                      .answered_key_id = model->answered_key_id,
                  },
                  now_ms);
    if (effect == HEALTH_SUCCESS)
        model->answered_key_id = destination->key_id;
}

struct survey {
    const struct config *config;
    const struct upstream *upstream;
    int64_t now_ms;
    struct sightings found;
};

enum naming { NAMED_BY_NOBODY, NAMED_BY_CLIENTS, NAMED_BY_CONFIG };

static enum naming naming_in(const struct route *route, const struct upstream *upstream,
                             const char *model, enum naming naming)
{
    for (size_t i = 0; route && i < route->target_count; i++) {
        const struct target *target = &route->targets[i];
        if (target->upstream != upstream)
            continue;
        if (target->model && strncmp(target->model, model, MODEL_SIZE - 1) == 0)
            return NAMED_BY_CONFIG;
        if (!target->model && naming == NAMED_BY_NOBODY)
            naming = NAMED_BY_CLIENTS;
    }
    return naming;
}

/* Who could make a call go to this model. */
static enum naming naming_of(const struct survey *survey, const char *model)
{
    enum naming naming = model[0] ? NAMED_BY_NOBODY : NAMED_BY_CONFIG;
    for (size_t i = 0; i < survey->config->route_count && naming != NAMED_BY_CONFIG; i++) {
        const struct route *route = &survey->config->routes[i];
        naming = naming_in(route, survey->upstream, model, naming);
        naming = naming_in(route->recover.summary_route, survey->upstream, model, naming);
    }
    return naming;
}

static bool still_matters(const struct survey *survey, const struct trouble *trouble, bool answered)
{
    enum naming naming = naming_of(survey, trouble->model);
    enum footing footing = naming == NAMED_BY_CONFIG ? FOOTING_CONFIGURED
                           : answered                ? FOOTING_ANSWERED
                                                     : FOOTING_NONE;
    return naming != NAMED_BY_NOBODY &&
           !trouble_has_lapsed(trouble, footing,
                               survey->upstream->health->breaker_policy.cooldown_ms,
                               survey->now_ms);
}

static void show(struct survey *survey, const struct trouble *trouble, int key)
{
    struct sighting sighting = {.trouble = *trouble, .key = key};
    bytes_store(sighting.upstream, sizeof sighting.upstream, bytes_of(survey->upstream->name));
    sightings_add(&survey->found, &sighting);
}

/* model is NULL for the upstream's own breaker. */
static void survey_breaker(struct survey *survey, const struct model_health *model)
{
    const struct upstream_health *entry = survey->upstream->health;
    const struct breaker *breaker = model ? &model->breaker : &entry->breaker;
    if (breaker->state == BREAKER_CLOSED)
        return;
    struct last_failure last = model ? model->last_failure : entry->last_failure;
    struct trouble trouble = {
        .kind = TROUBLE_BREAKER_OPEN,
        .injected = last.injected,
        .since_ms = breaker->left_closed_ms,
        /* The trial that failed last may have been another replica's. */
        .seen_ms = later(last.at_ms, later(breaker->share.turned_ms, breaker->left_closed_ms)),
    };
    if (model)
        memcpy(trouble.model, model->name, sizeof trouble.model);
    if (still_matters(survey, &trouble, model && model->answered))
        show(survey, &trouble, 0);
}

/* As in a sighting; -1 for a key that has been replaced. */
static int place_of_key(const struct upstream *upstream, uint64_t key_id)
{
    int place = keyring_place(upstream, key_id);
    if (place == 0)
        return -1;
    return upstream->keys.count > 1 ? place : 0;
}

static void survey_upstream(struct survey *survey)
{
    struct upstream_health *entry = survey->upstream->health;
    struct troubles *troubles = &entry->troubles;
    troubles_sweep(troubles, survey->now_ms);
    for (size_t i = troubles->count; i-- > 0;) {
        const struct trouble *trouble = &troubles->items[i];
        int key = trouble_is_of_key(trouble) ? place_of_key(survey->upstream, trouble->key_id) : 0;
        if (key < 0 || trouble->seen_ms < entry->enabled_ms ||
            !still_matters(survey, trouble, true))
            troubles->items[i] = troubles->items[--troubles->count];
        else
            show(survey, trouble, key);
    }
    survey_breaker(survey, NULL);
    for (size_t i = 0; i < entry->model_count; i++)
        survey_breaker(survey, entry->models[i]);
}

struct sightings health_troubles(struct health *health, const struct config *config, int64_t now_ms)
{
    struct survey survey = {.config = config, .now_ms = now_ms};
    for (size_t i = 0; i < config->upstream_count; i++) {
        survey.upstream = &config->upstreams[i];
        struct upstream_health *entry = health_of(health, survey.upstream);
        pthread_mutex_lock(&entry->lock);
        if (!entry->disabled)
            survey_upstream(&survey);
        pthread_mutex_unlock(&entry->lock);
    }
    return survey.found;
}
