#include "translate/thinking.h"

#include "base/emit.h"

enum { SMALLEST_BUDGET = 1024 };

static const int64_t budgets[] = {
    [EFFORT_MINIMAL] = SMALLEST_BUDGET,
    [EFFORT_LOW] = 2048,
    [EFFORT_MEDIUM] = 8192,
    [EFFORT_HIGH] = 16384,
    [EFFORT_XHIGH] = 24000,
    [EFFORT_MAX] = 24000,
};

enum effort effort_of_budget(int64_t tokens)
{
    if (tokens >= budgets[EFFORT_HIGH])
        return EFFORT_HIGH;
    return tokens >= 2 * budgets[EFFORT_LOW] ? EFFORT_MEDIUM : EFFORT_LOW;
}

int64_t budget_of_effort(enum effort effort)
{
    return budgets[effort];
}

int64_t budget_within(int64_t wanted, int64_t limit)
{
    int64_t most = limit - limit / 4;
    int64_t tokens = wanted < most ? wanted : most;
    return tokens >= SMALLEST_BUDGET ? tokens : 0;
}

void write_thinking_budget(struct buffer *out, int64_t tokens)
{
    emit_open(out, "thinking", '{');
    emit_text(out, "type", "enabled");
    emit_int(out, "budget_tokens", tokens);
    emit_close(out, '}');
}

void write_thinking_adaptive(struct buffer *out, const struct quirks *quirks, bool shown)
{
    emit_open(out, "thinking", '{');
    emit_text(out, "type", "adaptive");
    if (shown && quirks->flags & HIDES_THINKING)
        emit_text(out, "display", "summarized");
    emit_close(out, '}');
}
