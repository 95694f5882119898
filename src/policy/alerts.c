#include "policy/alerts.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "policy/backoff.h"
#include "policy/meter.h"

#include <stdlib.h>

enum {
    POST_GAP_MS = 1000, /* Slack takes one a second */
    LONGEST_CALM_MS = 30 * MINUTE_MS,
    FORGOTTEN_AFTER_MS = 60 * MINUTE_MS,
    MOST_DOUBLINGS = 16,
};

const struct retry_policy REPOSTING = {
    .base_delay_ms = 1000, .max_delay_ms = 300000, .multiplier = 2, .jitter = JITTER_EQUAL};

static uint64_t id_of(const struct sighting *sighting)
{
    const struct trouble *trouble = &sighting->trouble;
    uint64_t id = hash_bytes(trouble->key_id, bytes_of(trouble_kind_name(trouble->kind)));
    id = hash_bytes(id + trouble->injected, bytes_of(sighting->upstream));
    return hash_bytes(id, bytes_of(trouble->model));
}

static size_t place_of(const struct alerts *alerts, uint64_t id)
{
    size_t low = 0;
    for (size_t high = alerts->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (alerts->items[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* NULL when there is no room. Its trouble is still there to be seen when there is. */
static struct alert *add(struct alerts *alerts, size_t place, uint64_t id, bool of_model)
{
    if (alerts->count == ALERTS_MAX || (of_model && alerts->of_models == ALERTS_OF_MODELS_MAX))
        return NULL;
    if (!alerts->items)
        alerts->items = alloc_zeroed(ALERTS_MAX, sizeof(struct alert *));
    memmove(&alerts->items[place + 1], &alerts->items[place],
            (alerts->count++ - place) * sizeof(struct alert *));
    alerts->of_models += of_model;
    alerts->items[place] = alloc_zeroed(1, sizeof(struct alert));
    alerts->items[place]->id = id;
    return alerts->items[place];
}

static void take_in(struct alerts *alerts, const struct sighting *sighting, int64_t open_for_ms,
                    int64_t now_ms)
{
    const struct trouble *trouble = &sighting->trouble;
    uint64_t id = id_of(sighting);
    size_t place = place_of(alerts, id);
    struct alert *alert =
        place < alerts->count && alerts->items[place]->id == id ? alerts->items[place] : NULL;
    bool too_young =
        trouble->kind == TROUBLE_BREAKER_OPEN && trouble_length_ms(trouble, now_ms) < open_for_ms;
    if (too_young && !(alert && alert->told_firing))
        return;
    if (!alert)
        alert = add(alerts, place, id, trouble->model[0] != '\0');
    if (!alert || (trouble->over_ms && trouble->seen_ms <= alert->sighting.trouble.seen_ms))
        return;
    int64_t since_ms = alert->told_firing ? alert->sighting.trouble.since_ms : trouble->since_ms;
    alert->sighting = *sighting;
    alert->sighting.trouble.since_ms = since_ms;
    alert->owed = !alert->told_firing;
    alert->stands = !trouble->over_ms;
    alert->ended_ms = now_ms;
}

/* How long it must have been over for that to be told. Each relapse doubles it, so what flaps is
 * soon left standing as one alert. */
static int64_t calm_needed_ms(const struct alert *alert)
{
    if (alert->recoveries == 0)
        return 0;
    return earlier((int64_t)MINUTE_MS << earlier(alert->recoveries, MOST_DOUBLINGS),
                   LONGEST_CALM_MS);
}

void alerts_review(struct alerts *alerts, const struct sightings *sightings,
                   int64_t breaker_open_for_ms, int64_t now_ms)
{
    for (size_t i = 0; i < alerts->count; i++)
        alerts->items[i]->stands = false;
    for (size_t i = 0; i < sightings->count; i++)
        take_in(alerts, &sightings->items[i], breaker_open_for_ms, now_ms);

    size_t kept = 0;
    for (size_t i = 0; i < alerts->count; i++) {
        struct alert *alert = alerts->items[i];
        int64_t calm_ms = now_ms - alert->ended_ms;
        alert->due =
            alert->told_firing ? !alert->stands && calm_ms >= calm_needed_ms(alert) : alert->owed;
        if (alert->told_firing || calm_ms < FORGOTTEN_AFTER_MS) {
            alerts->items[kept++] = alert;
            continue;
        }
        alerts->of_models -= alert->sighting.trouble.model[0] != '\0';
        free(alert);
    }
    alerts->count = kept;
}

static int compare_urgency(const void *left, const void *right)
{
    const struct alert *a = *(struct alert *const *)left;
    const struct alert *b = *(struct alert *const *)right;
    const int orders[] = {
        a->told_firing - b->told_firing,
        a->sighting.trouble.injected - b->sighting.trouble.injected,
        (int)a->sighting.trouble.kind - (int)b->sighting.trouble.kind,
        strcmp(a->sighting.upstream, b->sighting.upstream),
        strcmp(a->sighting.trouble.model, b->sighting.trouble.model),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i] != 0)
            return orders[i];
    return a->sighting.key - b->sighting.key;
}

struct alert_list alerts_due(const struct alerts *alerts, int64_t now_ms)
{
    struct alert_list list = {0};
    for (size_t i = 0; now_ms >= alerts->post_at_ms && i < alerts->count; i++) {
        if (!alerts->items[i]->due)
            continue;
        if (!list.items)
            list.items = alloc_zeroed(alerts->count, sizeof(struct alert *));
        list.items[list.count++] = alerts->items[i];
    }
    if (list.items)
        qsort(list.items, list.count, sizeof(struct alert *), compare_urgency);
    return list;
}

void alert_note_told(struct alert *alert)
{
    alert->recoveries += alert->told_firing;
    alert->told_firing = !alert->told_firing;
    alert->owed = alert->due = false;
}

void alerts_note_accepted(struct alerts *alerts, int64_t now_ms)
{
    alerts->failures = 0;
    alerts->paid_until_ms = later(alerts->paid_until_ms, now_ms) + MINUTE_MS;
    alerts->post_at_ms =
        later(now_ms + POST_GAP_MS,
              alerts->paid_until_ms - (ALERT_POSTS_AT_ONCE - INT64_C(1)) * MINUTE_MS);
}

int64_t alerts_note_failure(struct alerts *alerts, int64_t hint_ms, struct random *random,
                            int64_t now_ms)
{
    alerts->failures += alerts->failures < MOST_DOUBLINGS;
    int64_t delay_ms = later(backoff_ms(&REPOSTING, alerts->failures, 0, random),
                             earlier(hint_ms, REPOSTING.max_delay_ms));
    alerts->post_at_ms = now_ms + delay_ms;
    return delay_ms;
}

void alerts_free(struct alerts *alerts)
{
    for (size_t i = 0; i < alerts->count; i++)
        free(alerts->items[i]);
    free(alerts->items);
    *alerts = (struct alerts){0};
}
