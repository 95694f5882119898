#include "policy/readings.h"

#include "base/alloc.h"
#include "policy/hint.h"

#define LIMIT_MAX INT64_C(1000000000000)

enum { LIMIT_HEADERS_MAX = 32, SHORTEST_MOMENT = 10 };

#define OPENAI(what) \
    "x-ratelimit-limit-" what, "x-ratelimit-remaining-" what, "x-ratelimit-reset-" what
#define PREFIXED(prefix) prefix "-limit", prefix "-remaining", prefix "-reset"

/* For each measure, the first that is usable counts. */
static const struct {
    enum measure measure;
    const char *limit;
    const char *remaining;
    const char *reset;
} spellings[] = {
    {MEASURE_REQUESTS, OPENAI("requests")},
    {MEASURE_TOKENS, OPENAI("tokens")},
    {MEASURE_REQUESTS, PREFIXED("anthropic-ratelimit-requests")},
    /* Not its total of tokens, which leaves out the cached input that ours counts. */
    {MEASURE_INPUT, PREFIXED("anthropic-ratelimit-input-tokens")},
    {MEASURE_OUTPUT, PREFIXED("anthropic-ratelimit-output-tokens")},
    {MEASURE_REQUESTS, OPENAI("req-minute")},
    {MEASURE_TOKENS, OPENAI("tokens-minute")},
    {MEASURE_REQUESTS, PREFIXED("x-ratelimit")},
    {MEASURE_REQUESTS, PREFIXED("ratelimit")},
};

static struct reading read_values(struct bytes limit, struct bytes remaining, struct bytes reset,
                                  int64_t now_ms)
{
    struct reading reading = {0};
    if (!bytes_to_int(limit, &reading.limit) || !bytes_to_int(remaining, &reading.remaining))
        return (struct reading){0};
    reading.reset_ms = reset.data ? hint_read_wait(reset, now_ms) : NO_HINT;
    bool spent_yet_whole = reading.reset_ms == 0 && reading.remaining == 0;
    bool sane = reading.limit <= LIMIT_MAX && reading.remaining >= 0 &&
                reading.remaining <= reading.limit && !spent_yet_whole &&
                (!reset.data || reading.reset_ms >= 0);
    return sane ? reading : (struct reading){0};
}

static struct bytes parameter_of(struct bytes item, const char *prefix)
{
    while (item.len > 0) {
        struct bytes parameter = bytes_trim(bytes_split(&item, ';'));
        if (bytes_starts_with(parameter, prefix))
            return bytes_skip(parameter, strlen(prefix));
    }
    return NO_BYTES;
}

/* The IETF's form, of which the first is read: RateLimit: "minute";r=50;t=30 beside
 * RateLimit-Policy: "minute";q=100;w=60 */
static struct reading read_ietf(const struct headers *headers, int64_t now_ms)
{
    struct bytes states = headers_get(headers, "ratelimit");
    struct bytes state = bytes_split(&states, ',');
    struct bytes name = bytes_trim(bytes_split(&state, ';'));
    for (struct bytes policies = headers_get(headers, "ratelimit-policy"); policies.len > 0;) {
        struct bytes policy = bytes_split(&policies, ',');
        if (bytes_equal(bytes_trim(bytes_split(&policy, ';')), name) &&
            !parameter_of(policy, "qu=").data)
            return read_values(parameter_of(policy, "q="), parameter_of(state, "r="),
                               parameter_of(state, "t="), now_ms);
    }
    return (struct reading){0};
}

static bool is_about_limits(struct bytes name)
{
    return bytes_starts_with_caseless(name, "x-ratelimit-") ||
           bytes_starts_with_caseless(name, "anthropic-ratelimit-") ||
           bytes_starts_with_caseless(name, "ratelimit");
}

bool readings_from_headers(const struct headers *headers, int64_t wall_ms,
                           struct reading readings[MEASURE_COUNT])
{
    struct header items[LIMIT_HEADERS_MAX];
    struct headers limits = {.items = items};
    for (size_t i = 0; i < headers->count && limits.count < COUNT_OF(items); i++)
        if (is_about_limits(headers->items[i].name))
            items[limits.count++] = headers->items[i];
    if (limits.count == 0)
        return false;

    /* Reading the Date header costs more than all the rest, and only a moment needs it. */
    bool may_name_moment = false;
    for (size_t i = 0; i < limits.count; i++)
        may_name_moment |= items[i].value.len >= SHORTEST_MOMENT;
    int64_t now_ms = may_name_moment ? hint_upstream_now_ms(headers, wall_ms) : wall_ms;
    memset(readings, 0, MEASURE_COUNT * sizeof *readings);
    readings[MEASURE_REQUESTS] = read_ietf(&limits, now_ms);
    bool any = readings[MEASURE_REQUESTS].limit > 0;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct reading *reading = &readings[spellings[i].measure];
        struct bytes limit = reading->limit ? NO_BYTES : headers_get(&limits, spellings[i].limit);
        if (limit.len > 0)
            *reading = read_values(limit, headers_get(&limits, spellings[i].remaining),
                                   headers_get(&limits, spellings[i].reset), now_ms);
        any |= reading->limit > 0;
    }
    return any;
}
