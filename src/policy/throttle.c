#include "policy/throttle.h"

#include "base/clock.h"

enum { FIRST_OUTPUT_GUESS = 256, TOKENS_MAX = 100 * 1000 * 1000, USAGE_MEMORY = 8 };

static void estimate(const struct throttle *throttle, const struct ticket *ticket, int64_t *amounts)
{
    if (ticket->state == TICKET_WAITING) {
        memcpy(amounts, ticket->amounts, sizeof ticket->amounts);
        return;
    }
    double prompt = (double)ticket->prompt;
    bool known = throttle->has_usage;
    int64_t output = ticket->prompt == 0 ? 0
                     : known             ? (int64_t)throttle->output
                                         : FIRST_OUTPUT_GUESS;
    amounts[MEASURE_REQUESTS] = 1;
    amounts[MEASURE_TOKENS] =
        (int64_t)(prompt * (known ? throttle->input_share : 1) + 0.5) + output;
    amounts[MEASURE_INPUT] = (int64_t)(prompt * (known ? throttle->uncached_share : 1) + 0.5);
    amounts[MEASURE_OUTPUT] = output;
}

static void narrow(struct throttle_outlook *outlook, int64_t ready_ms, double left, int64_t limit)
{
    outlook->ready_ms = later(outlook->ready_ms, ready_ms);
    if (left / (double)limit < outlook->headroom)
        outlook->headroom = left / (double)limit;
}

struct throttle_outlook throttle_outlook(struct throttle *throttle,
                                         const struct throttle_policy *policy,
                                         const struct ticket *ticket, int64_t now_ms)
{
    const int64_t limits[MEASURE_COUNT] = {policy->rpm, policy->tpm};
    const int64_t *before = ticket->state == TICKET_WAITING ? ticket->marks : throttle->joined;
    struct throttle_outlook outlook = {.ready_ms = now_ms, .headroom = 1};
    int64_t amounts[MEASURE_COUNT];
    estimate(throttle, ticket, amounts);
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        struct meter *meter = &throttle->learned[i];
        int64_t ahead = later(before[i] - throttle->left[i], 0);
        meter_advance(meter, now_ms);
        outlook.counts_tokens |= i != MEASURE_REQUESTS && (meter->believed || limits[i] > 0);
        if (amounts[i] == 0)
            continue;
        if (meter->believed)
            narrow(&outlook, meter_ready_ms(meter, ahead, amounts[i], now_ms), meter->level,
                   meter->last.limit);
        if (limits[i] > 0)
            narrow(&outlook,
                   minute_ready_ms(&throttle->configured[i], limits[i], ahead, amounts[i], now_ms),
                   (double)(limits[i] - minute_used(&throttle->configured[i], now_ms)), limits[i]);
    }
    return outlook;
}

void throttle_join(struct throttle *throttle, struct ticket *ticket)
{
    if (ticket->state == TICKET_WAITING)
        return;
    estimate(throttle, ticket, ticket->amounts);
    ticket->state = TICKET_WAITING;
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        ticket->marks[i] = throttle->joined[i];
        throttle->joined[i] += ticket->amounts[i];
    }
}

bool throttle_send(struct throttle *throttle, const struct throttle_policy *policy,
                   struct ticket *ticket, int64_t now_ms)
{
    if (throttle_outlook(throttle, policy, ticket, now_ms).ready_ms > now_ms)
        return false;
    throttle_join(throttle, ticket);
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        int64_t amount = ticket->amounts[i];
        throttle->left[i] += amount;
        ticket->unsure[i] = throttle->sent[i] - throttle->heard[i];
        ticket->marks[i] = throttle->sent[i] += amount;
        throttle->learned[i].level -= (double)amount;
        if (throttle->configured && i <= MEASURE_TOKENS)
            minute_spend(&throttle->configured[i], amount, now_ms);
    }
    ticket->state = TICKET_SENT;
    ticket->sent_ms = now_ms;
    return true;
}

void throttle_hear(struct throttle *throttle, struct ticket *ticket, const struct reading *readings,
                   bool refused, int64_t now_ms)
{
    if (ticket->state != TICKET_SENT)
        return;
    ticket->state = TICKET_HEARD;
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        throttle->heard[i] += ticket->amounts[i];
        if (!readings)
            continue;
        struct witness witness = {ticket->sent_ms, throttle->sent[i] - ticket->marks[i],
                                  ticket->unsure[i], refused};
        meter_advance(&throttle->learned[i], now_ms);
        meter_learn(&throttle->learned[i], &readings[i], &witness, now_ms);
    }
}

/* The counts are an upstream's word. */
static int64_t bounded(int64_t tokens)
{
    return earlier(later(tokens, 0), TOKENS_MAX);
}

static void blend(double *mean, double sample, bool is_first)
{
    *mean += (sample - *mean) / (is_first ? 1 : USAGE_MEMORY);
}

/* Returns the tokens in all. */
static int64_t note_usage(struct throttle *throttle, int64_t prompt, const struct usage *usage)
{
    int64_t uncached = bounded(usage->input) + bounded(usage->cache_write);
    int64_t input = uncached + bounded(usage->cached_input);
    if (prompt > 0 && input > 0) {
        /* A short prompt that names a stored conversation says nothing about the next one. */
        int64_t most = 4 * prompt;
        bool is_first = !throttle->has_usage;
        blend(&throttle->input_share, (double)earlier(input, most) / (double)prompt, is_first);
        /* It falls at once: after one call has filled the cache, the next ones read it. */
        double share = (double)earlier(uncached, most) / (double)prompt;
        blend(&throttle->uncached_share, share, is_first || share < throttle->uncached_share);
        blend(&throttle->output, (double)(bounded(usage->output) + later(input - most, 0)),
              is_first);
        throttle->has_usage = true;
    }
    return input + bounded(usage->output);
}

void throttle_settle(struct throttle *throttle, struct ticket *ticket, const struct usage *usage,
                     int64_t now_ms)
{
    throttle_hear(throttle, ticket, NULL, false, now_ms);
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        if (ticket->state == TICKET_WAITING)
            throttle->left[i] += ticket->amounts[i];
        /* Otherwise a learned limit is settled by the provider's own next reading. */
        else if (ticket->state == TICKET_HEARD && !usage)
            throttle->learned[i].level += (double)ticket->amounts[i];
    }
    if (ticket->state == TICKET_HEARD) {
        const int64_t used[] = {usage != NULL,
                                usage ? note_usage(throttle, ticket->prompt, usage) : 0};
        for (size_t i = 0; throttle->configured && i <= MEASURE_TOKENS; i++)
            minute_correct(&throttle->configured[i], used[i] - ticket->amounts[i], ticket->sent_ms,
                           now_ms);
    }
    ticket->state = TICKET_NONE;
}
