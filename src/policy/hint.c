#include "policy/hint.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/scan.h"

#include <ctype.h>
#include <time.h>

enum { CLOCK_SKEW_MS = 5000 };

/* A bare number above the first is a time since 1970; above the second, one in milliseconds. */
#define EPOCH_SECONDS_MIN INT64_C(1000000000)
#define EPOCH_MS_MIN (EPOCH_SECONDS_MIN * 1000)

static bool read_epoch(struct bytes value, int64_t *at_ms)
{
    struct bytes rest = value;
    struct bytes digits = bytes_split(&rest, '.');
    int64_t whole = 0;
    if (!bytes_to_int(digits, &whole) || whole < EPOCH_SECONDS_MIN)
        return false;
    int64_t fraction_ms = 0;
    duration_read(bytes_skip(value, digits.len), &fraction_ms);
    *at_ms = whole >= EPOCH_MS_MIN ? whole : whole * 1000 + fraction_ms;
    return true;
}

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
    int64_t ms = 0;
    if (read_epoch(value, &ms) || read_date(value, &ms))
        ms = earlier(ms, now_ms + DURATION_MAX_MS) - now_ms;
    else if (!duration_parse(value, &ms))
        return NO_HINT;
    return later(ms, 0);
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
