#include "policy/readings.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/scan.h"
#include "policy/hint.h"

#define LIMIT_MAX INT64_C(1000000000000)

enum { LIMIT_HEADERS_MAX = 32, SHORTEST_MOMENT = 10, HINT_ONLY = MEASURE_COUNT };

#define OPENAI(what) \
    "x-ratelimit-limit-" what, "x-ratelimit-remaining-" what, "x-ratelimit-reset-" what
#define PREFIXED(prefix) prefix "-limit", prefix "-remaining", prefix "-reset"

/* For each measure, the first that is usable counts. */
static const struct {
    size_t measure; /* or HINT_ONLY */
    const char *limit;
    const char *remaining;
    const char *reset;
} spellings[] = {
    {MEASURE_REQUESTS, OPENAI("requests")},
    {MEASURE_TOKENS, OPENAI("tokens")},
    {MEASURE_REQUESTS, PREFIXED("anthropic-ratelimit-requests")},
    /* Its total of tokens leaves out the cached input that ours counts. */
    {HINT_ONLY, PREFIXED("anthropic-ratelimit-tokens")},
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
    bool sane = reading.limit <= LIMIT_MAX && reading.remaining <= reading.limit &&
                !spent_yet_whole && (!reset.data || reading.reset_ms >= 0);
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
        struct bytes unit = parameter_of(policy, "qu=");
        if (bytes_equal(bytes_trim(bytes_split(&policy, ';')), name) &&
            (!unit.data || bytes_is(unit, "\"requests\"")))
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
        if (spellings[i].measure == HINT_ONLY)
            continue;
        struct reading *reading = &readings[spellings[i].measure];
        struct bytes limit = reading->limit ? NO_BYTES : headers_get(&limits, spellings[i].limit);
        if (limit.len > 0)
            *reading = read_values(limit, headers_get(&limits, spellings[i].remaining),
                                   headers_get(&limits, spellings[i].reset), now_ms);
        any |= reading->limit > 0;
    }
    return any;
}

/* RateLimit: "minute";r=0;t=30, "day";r=950;t=7000 */
static int64_t longest_ietf_reset(struct bytes states)
{
    int64_t longest_ms = NO_HINT;
    while (states.len > 0) {
        struct bytes state = bytes_split(&states, ',');
        int64_t ms = 0;
        if (bytes_is(parameter_of(state, "r="), "0") &&
            duration_parse(parameter_of(state, "t="), &ms))
            longest_ms = later(longest_ms, ms);
    }
    return longest_ms;
}

static int64_t longest_reset(const struct headers *headers, int64_t now_ms)
{
    int64_t longest_ms = longest_ietf_reset(headers_get(headers, "ratelimit"));
    /* Where nothing says which limit is spent, the first to reset may be the one. */
    int64_t first_ms = NEVER_MS;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct bytes remaining = headers_get(headers, spellings[i].remaining);
        int64_t ms = hint_read_wait(headers_get(headers, spellings[i].reset), now_ms);
        if (bytes_is(remaining, "0"))
            longest_ms = later(longest_ms, ms);
        else if (!remaining.data && ms > 0)
            first_ms = earlier(first_ms, ms);
    }
    return longest_ms > 0 || first_ms == NEVER_MS ? longest_ms : first_ms;
}

int64_t hint_from_limits(const struct headers *headers, const struct error_body *error,
                         int64_t wall_ms)
{
    struct headers quoted = {0};
    struct scan_cursor cursor = scan_object(scan_member(error->metadata, "headers"));
    for (struct bytes key, value;
         quoted.count < LIMIT_HEADERS_MAX && scan_next_member(&cursor, &key, &value);)
        headers_add(&quoted, scan_string_raw(key),
                    scan_kind(value) == SCAN_STRING ? scan_string_raw(value) : value);
    int64_t now_ms = hint_upstream_now_ms(headers, wall_ms);
    int64_t ms = later(longest_reset(headers, now_ms), longest_reset(&quoted, now_ms));
    headers_free(&quoted);
    /* To Azure a reset of 0 means that it does not know. */
    return ms > 0 ? ms : NO_HINT;
}
