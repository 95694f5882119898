#include "admin/lookout.h"

#include "admin/webhook.h"
#include "base/alloc.h"
#include "observe/alert_post.h"
#include "state/alert_turns.h"
#include "state/fleet.h"
#include "state/health_troubles.h"

#include <assert.h>
#include <stdlib.h>

enum { LOOK_EVERY_MS = 500, AWAIT_REDIS_MS = 10 };

static_assert((int)WEBHOOK_PATIENCE_MS + REDIS_SILENCE_MS < (int)ALERT_TURN_MS,
              "or a second replica would post it too");

struct lookout {
    const struct admin *admin;
    struct clock *clock;
    struct random random;
    struct alert_turns *turns; /* NULL without a fleet */
    struct alerts alerts;
    uint64_t receiver; /* the one that alerts is about */
    bool stopped;

    enum { LOOKOUT_WATCHING, LOOKOUT_CLAIMING, LOOKOUT_POSTING } state;
    struct timer timer;
    struct alert_list telling;
    struct buffer body;
    struct webhook webhook;
};

static void wake_in(struct lookout *lookout, int64_t delay_ms)
{
    timer_set(lookout->clock, &lookout->timer, clock_now_ms(lookout->clock) + delay_ms);
}

static void watch(struct lookout *lookout)
{
    free(lookout->telling.items);
    lookout->telling = (struct alert_list){0};
    lookout->state = LOOKOUT_WATCHING;
    wake_in(lookout, LOOK_EVERY_MS);
}

static void on_posted(struct webhook *webhook, const struct webhook_result *result)
{
    struct lookout *lookout = CONTAINER_OF(webhook, struct lookout, webhook);
    int64_t now_ms = clock_now_ms(lookout->clock);
    if (result->accepted) {
        if (lookout->turns)
            alert_turns_note_told(lookout->turns, lookout->receiver, &lookout->telling);
        for (size_t i = 0; i < lookout->telling.count; i++)
            alert_note_told(lookout->telling.items[i]);
        alerts_note_accepted(&lookout->alerts, now_ms);
    } else {
        int64_t delay_ms =
            alerts_note_failure(&lookout->alerts, result->hint_ms, &lookout->random, now_ms);
        report_failed_notice(lookout->admin->observer, &(struct failed_notice){
                                                           .status = result->status,
                                                           .fault = result->fault,
                                                           .delay_ms = delay_ms,
                                                           .wall_ms = clock_wall_ms(lookout->clock),
                                                           .alerts = lookout->telling.count,
                                                       });
    }
    watch(lookout);
}

static void post(struct lookout *lookout)
{
    const struct config *config = lookout->admin->config;
    if (lookout->telling.count == 0 ||
        lookout->receiver != webhook_receiver_id(config->notify.upstream)) {
        watch(lookout);
        return;
    }
    lookout->state = LOOKOUT_POSTING;
    lookout->body.len = 0;
    alert_post_write(&lookout->telling, clock_now_ms(lookout->clock), clock_wall_ms(lookout->clock),
                     &lookout->body);
    webhook_post(&lookout->webhook, (struct webhook_request){config, config->notify.upstream,
                                                             buffer_bytes(&lookout->body), NULL});
}

/* What another replica is posting stays due, in case it fails. */
static void keep_our_turns(struct lookout *lookout)
{
    struct alert_list *list = &lookout->telling;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        enum turn turn = alert_turns_result(lookout->turns, i);
        if (turn == TURN_TOLD)
            alert_note_told(list->items[i]);
        else if (turn != TURN_ANOTHERS)
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

static void look(struct lookout *lookout)
{
    const struct config *config = lookout->admin->config;
    if (lookout->receiver != webhook_receiver_id(config->notify.upstream))
        alerts_free(&lookout->alerts);
    lookout->receiver = webhook_receiver_id(config->notify.upstream);
    if (!config->notify.upstream)
        return;
    int64_t now_ms = clock_now_ms(lookout->clock);
    struct sightings sightings = health_troubles(lookout->admin->health, config, now_ms);
    alerts_review(&lookout->alerts, &sightings, config->notify.breaker_open_for_ms, now_ms);
    free(sightings.items);
    lookout->telling = alerts_due(&lookout->alerts, now_ms);
    if (lookout->turns && lookout->telling.count > 0) {
        lookout->state = LOOKOUT_CLAIMING;
        alert_turns_claim(lookout->turns, lookout->receiver, &lookout->telling);
        wake_in(lookout, AWAIT_REDIS_MS);
    } else {
        post(lookout);
    }
}

static void on_timer(struct timer *timer)
{
    struct lookout *lookout = CONTAINER_OF(timer, struct lookout, timer);
    if (lookout->turns && alert_turns_busy(lookout->turns)) {
        wake_in(lookout, AWAIT_REDIS_MS);
    } else if (lookout->state == LOOKOUT_CLAIMING) {
        keep_our_turns(lookout);
        post(lookout);
    } else {
        look(lookout);
    }
}

struct lookout *lookout_new(const struct admin *admin, const struct runtime *runtime)
{
    struct lookout *lookout = alloc_zeroed(1, sizeof *lookout);
    *lookout = (struct lookout){
        .admin = admin,
        .clock = runtime->clock,
        .random = random_from_system(),
        .turns = admin->fleet ? alert_turns_new(fleet_link(admin->fleet)) : NULL,
        .timer.fire = on_timer,
        .webhook = {.runtime = runtime, .done = on_posted},
    };
    lookout_reconfigure(lookout);
    return lookout;
}

void lookout_reconfigure(struct lookout *lookout)
{
    if (!lookout->stopped && lookout->state == LOOKOUT_WATCHING)
        wake_in(lookout, 0);
}

void lookout_stop(struct lookout *lookout)
{
    lookout->stopped = true;
    timer_stop(lookout->clock, &lookout->timer);
    webhook_stop(&lookout->webhook);
}

void lookout_free(struct lookout *lookout)
{
    alert_turns_free(lookout->turns);
    free(lookout->telling.items);
    alerts_free(&lookout->alerts);
    buffer_free(&lookout->body);
    free(lookout);
}
