#include "policy/hold.h"

void hold_extend(struct hold *hold, int64_t length_ms, enum attempt_class cause,
                 int64_t cooldown_ms, int64_t now_ms)
{
    if (now_ms + length_ms > hold->until_ms)
        *hold = (struct hold){now_ms + length_ms, now_ms, now_ms + cooldown_ms, cause};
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
    if (started_ms > hold->set_ms)
        hold->until_ms = 0;
}
