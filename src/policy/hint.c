#include "policy/hint.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/scan.h"

#include <ctype.h>
#include <time.h>

enum { CLOCK_SKEW_MS = 5000, QUOTED_HEADERS_MAX = 32 };

/* A bare number above the first is a time since 1970; above the second, one in milliseconds. */
#define EPOCH_SECONDS_MIN INT64_C(1000000000)
#define EPOCH_MS_MIN (EPOCH_SECONDS_MIN * 1000)

/* An HTTP date in any of its three forms, or RFC 3339. */
static bool read_date(struct bytes value, int64_t *at_ms)
{
    static const char *const formats[] = {"%a, %d %b %Y %T", "%a, %d-%b-%y %T", "%a %b %d %T %Y",
                                          "%Y-%m-%dT%T"};
    char text[64];
    bytes_store(text, sizeof text, value);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm parts = {0};
        struct tm zone = {0};
        const char *rest = strptime(text, formats[i], &parts);
        if (!rest)
            continue;
        int64_t fraction_ms = 0;
        if (*rest == '.')
            rest += duration_read(bytes_of(rest), &fraction_ms);
        strptime(rest, "%z", &zone);
        *at_ms = (timegm(&parts) - zone.tm_gmtoff) * 1000 + fraction_ms;
        return true;
    }
    return false;
}

int64_t hint_upstream_now_ms(const struct headers *headers, int64_t wall_ms)
{
    int64_t stated_ms = 0;
    if (!read_date(headers_get(headers, "date"), &stated_ms))
        return wall_ms;
    bool agrees = stated_ms > wall_ms - CLOCK_SKEW_MS && stated_ms < wall_ms + CLOCK_SKEW_MS;
    return agrees ? wall_ms : stated_ms;
}

int64_t hint_read_wait(struct bytes value, int64_t now_ms)
{
    value = bytes_trim(value);
    struct bytes fraction = value;
    int64_t whole = 0;
    int64_t ms = 0;
    if (bytes_to_int(bytes_split(&fraction, '.'), &whole) && whole >= EPOCH_SECONDS_MIN)
        ms = (whole >= EPOCH_MS_MIN ? whole : whole * 1000) - now_ms;
    else if (read_date(value, &ms))
        ms -= now_ms;
    else if (!duration_parse(value, &ms))
        return NO_HINT;
    return earlier(later(ms, 0), DURATION_MAX_MS);
}

int64_t hint_from_retry_after(const struct headers *headers, int64_t wall_ms)
{
    /* Azure sends 0 here beside a Retry-After that means something. */
    double ms = 0;
    struct bytes number;
    scan_document(headers_get(headers, "retry-after-ms"), &number);
    if (scan_double(number, &ms) && ms >= 1)
        return ms < (double)DURATION_MAX_MS ? (int64_t)(ms + 0.999) : DURATION_MAX_MS;
    return hint_read_wait(headers_get(headers, "retry-after"),
                          hint_upstream_now_ms(headers, wall_ms));
}

int64_t hint_from_body(const struct error_body *error, struct bytes words)
{
    static const char *const phrases[] = {"try again in ", "retry in ", "retry after ",
                                          "try again after "};
    int64_t longest_ms = NO_HINT;
    int64_t ms = 0;
    /* Google rounds this down, and gives the exact figure in its words. */
    if (duration_parse(scan_string_raw(error_body_detail(error, "retryDelay")), &ms) ||
        duration_parse(error->retry_after, &ms))
        longest_ms = ms;
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        const char *found = bytes_find_caseless(words, phrases[i]);
        if (!found)
            continue;
        struct bytes rest = bytes_skip(words, (size_t)(found - words.data) + strlen(phrases[i]));
        size_t used = duration_read(rest, &ms);
        if (used > 0 && isalpha((unsigned char)rest.data[used - 1]))
            longest_ms = later(longest_ms, ms);
    }
    return longest_ms;
}

/* The IETF's form: RateLimit: "minute";r=0;t=30, "day";r=950;t=7000 */
static int64_t read_rate_limit_field(struct bytes policies)
{
    int64_t longest_ms = NO_HINT;
    while (policies.len > 0) {
        struct bytes parameters = bytes_split(&policies, ',');
        bool spent = false;
        int64_t ms = NO_HINT;
        while (parameters.len > 0) {
            struct bytes parameter = bytes_trim(bytes_split(&parameters, ';'));
            spent |= bytes_is(parameter, "r=0");
            if (bytes_starts_with(parameter, "t=") &&
                !duration_parse(bytes_skip(parameter, 2), &ms))
                ms = NO_HINT;
        }
        longest_ms = spent ? later(longest_ms, ms) : longest_ms;
    }
    return longest_ms;
}

static int64_t longest_reset(const struct headers *headers, int64_t now_ms)
{
    static const struct {
        const char *remaining;
        const char *reset;
    } limits[] = {
        {"x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"},
        {"x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"},
        {"anthropic-ratelimit-requests-remaining", "anthropic-ratelimit-requests-reset"},
        {"anthropic-ratelimit-tokens-remaining", "anthropic-ratelimit-tokens-reset"},
        {"anthropic-ratelimit-input-tokens-remaining", "anthropic-ratelimit-input-tokens-reset"},
        {"anthropic-ratelimit-output-tokens-remaining", "anthropic-ratelimit-output-tokens-reset"},
        {"x-ratelimit-remaining", "x-ratelimit-reset"},
        {"ratelimit-remaining", "ratelimit-reset"},
    };
    int64_t longest_ms = read_rate_limit_field(headers_get(headers, "ratelimit"));
    /* Where nothing says which limit is spent, the first to reset may be the one. */
    int64_t first_ms = NEVER_MS;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct bytes remaining = headers_get(headers, limits[i].remaining);
        int64_t ms = hint_read_wait(headers_get(headers, limits[i].reset), now_ms);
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
         quoted.count < QUOTED_HEADERS_MAX && scan_next_member(&cursor, &key, &value);)
        headers_add(&quoted, scan_string_raw(key),
                    scan_kind(value) == SCAN_STRING ? scan_string_raw(value) : value);
    int64_t now_ms = hint_upstream_now_ms(headers, wall_ms);
    int64_t ms = later(longest_reset(headers, now_ms), longest_reset(&quoted, now_ms));
    headers_free(&quoted);
    /* To Azure a reset of 0 means that it does not know. */
    return ms > 0 ? ms : NO_HINT;
}
