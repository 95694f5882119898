#include "call/store_wait.h"

#include "base/alloc.h"
#include "call/leg.h"
#include "call/terms.h"

#include <stdio.h>

enum { LOOK_EVERY_MS = 1000 };

static void look_later(struct store_wait *wait)
{
    const struct call *call = wait->call;
    timer_set(call_clock(call), &wait->timer,
              earlier(call_now_ms(call) + LOOK_EVERY_MS, call->ledger->deadline_ms));
}

static void look(struct timer *timer)
{
    struct store_wait *wait = CONTAINER_OF(timer, struct store_wait, timer);
    const struct call *call = wait->call;
    const char *stall = store_stall(call->desk->commons->store);
    if (stall || call_now_ms(call) >= call->ledger->deadline_ms)
        wait->give_up(wait, stall);
    else
        look_later(wait);
}

void store_wait_begin(struct store_wait *wait, struct call *call,
                      void (*give_up)(struct store_wait *wait, const char *stall))
{
    *wait = (struct store_wait){call, {.fire = look}, call_now_ms(call), give_up};
    look_later(wait);
}

void store_wait_end(struct store_wait *wait)
{
    if (wait->call)
        timer_stop(call_clock(wait->call), &wait->timer);
}

void store_wait_note(const struct store_wait *wait, const char *what, const char *problem)
{
    const struct call *call = wait->call;
    struct step step = step_at(call, call->terms->primary, STEP_WAIT);
    step.reason = REASON_STORE;
    step.started_ms = wait->since_ms;
    snprintf(step.detail, sizeof step.detail, "%s: %s%s", what,
             problem ? "the store failed, since " : "the deadline left the store no more time",
             problem ? problem : "");
    ledger_add(call->ledger, &step);
}
