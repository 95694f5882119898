#include "policy/hold.h"

#include "base/clock.h"

void hold_extend(struct hold *hold, int64_t length_ms, enum attempt_class cause,
                 int64_t cooldown_ms, int64_t now_ms)
{
    if (now_ms + length_ms > hold->until_ms)
        *hold = (struct hold){.until_ms = now_ms + length_ms,
                              .set_ms = now_ms,
                              .test_at_ms = now_ms + cooldown_ms,
                              .cause = cause,
                              .kept_until_ms = now_ms + length_ms,
                              .untold = true};
}

bool hold_blocks(const struct hold *hold, int64_t max_retry_after_ms, int64_t now_ms)
{
    int64_t left_ms = hold->until_ms - now_ms;
    return left_ms > 0 && (left_ms <= max_retry_after_ms || now_ms < hold->test_at_ms);
}

void hold_let_through(struct hold *hold, int64_t cooldown_ms, int64_t now_ms)
{
    hold->test_at_ms = now_ms + cooldown_ms;
}

void hold_note_success(struct hold *hold, int64_t started_ms)
{
    /* One that slipped out before the word came proves no more than those already under way. */
    if (started_ms > later(hold->set_ms, hold->heard_ms))
        hold_lift(hold, started_ms);
}

void hold_lift(struct hold *hold, int64_t at_ms)
{
    hold->until_ms = 0;
    hold->lifted_ms = at_ms;
    hold->untold = true;
}

struct hold_news hold_tell(struct hold *hold)
{
    bool lifted = hold->until_ms == 0;
    hold->untold = false;
    return (struct hold_news){.at_ms = lifted ? hold->lifted_ms : hold->set_ms,
                              .keep_until_ms = hold->kept_until_ms,
                              .lifted = lifted,
                              .cause = hold->cause};
}

/* 0 is no time, and one from before this machine started is negative. */
static bool is_after(int64_t at_ms, int64_t other_ms)
{
    return other_ms == 0 || at_ms > other_ms;
}

void hold_hear(struct hold *hold, const struct hold_news *news, int64_t cooldown_ms, int64_t now_ms)
{
    if (news->lifted) {
        if (is_after(news->at_ms, hold->set_ms) && is_after(news->at_ms, hold->lifted_ms))
            *hold = (struct hold){.set_ms = hold->set_ms,
                                  .lifted_ms = news->at_ms,
                                  .kept_until_ms = later(hold->kept_until_ms, news->keep_until_ms)};
    } else if (news->keep_until_ms > hold->until_ms && news->cause < CLASS_COUNT &&
               (hold->lifted_ms == 0 || news->at_ms >= hold->lifted_ms)) {
        *hold = (struct hold){.until_ms = news->keep_until_ms,
                              .set_ms = news->at_ms,
                              .test_at_ms = now_ms + cooldown_ms,
                              .cause = (enum attempt_class)news->cause,
                              .heard_ms = now_ms,
                              .kept_until_ms = news->keep_until_ms};
    }
}
