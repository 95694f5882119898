#include "base/duration.h"

#include "base/alloc.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static const struct unit {
    const char *names[5];
    double ms;
} units[] = {
    {{"ms", "msec", "millisecond", "milliseconds"}, 1},
    {{"s", "sec", "secs", "second", "seconds"}, 1000},
    {{"m", "min", "mins", "minute", "minutes"}, 60e3},
    {{"h", "hr", "hrs", "hour", "hours"}, 3600e3},
    {{"d", "day", "days"}, 86400e3},
};

static size_t span(struct bytes text, size_t at, int (*belongs)(int))
{
    while (at < text.len && belongs((unsigned char)text.data[at]))
        at++;
    return at;
}

/* Returns where the number ends: at itself when there is none. */
static size_t read_number(struct bytes text, size_t at, double *number)
{
    *number = 0;
    for (size_t end = span(text, at, isdigit); at < end; at++)
        *number = *number * 10 + (text.data[at] - '0');
    if (at == text.len || text.data[at] != '.' || span(text, at + 1, isdigit) == at + 1)
        return at;
    double weight = 1;
    for (size_t end = span(text, ++at, isdigit); at < end; at++) {
        weight /= 10;
        *number += weight * (text.data[at] - '0');
    }
    return at;
}

static double unit_ms(struct bytes word)
{
    for (size_t i = 0; word.len > 0 && i < COUNT_OF(units); i++)
        for (size_t n = 0; n < COUNT_OF(units[i].names); n++)
            if (bytes_is_caseless(word, units[i].names[n]))
                return units[i].ms;
    return 0;
}

size_t duration_read(struct bytes text, int64_t *ms)
{
    double total = 0;
    size_t used = 0;
    for (;;) {
        double number = 0;
        size_t start = span(text, used, isblank);
        size_t number_end = read_number(text, start, &number);
        if (number_end == start)
            break;
        size_t word = span(text, number_end, isblank);
        size_t word_end = span(text, word, isalpha);
        double unit = unit_ms((struct bytes){text.data + word, word_end - word});
        if (unit == 0) {
            if (used == 0) {
                total = number * 1000;
                used = number_end;
            }
            break;
        }
        total += number * unit;
        used = word_end;
    }
    /* The small allowance keeps binary fractions from rounding 1.1s up to 1101 ms. */
    *ms = total >= (double)DURATION_MAX_MS ? DURATION_MAX_MS : (int64_t)ceil(total - 1e-6);
    return used;
}

bool duration_parse(struct bytes text, int64_t *ms)
{
    text = bytes_trim(text);
    return text.len > 0 && duration_read(text, ms) == text.len;
}

struct duration_text duration_text(int64_t ms)
{
    struct duration_text out;
    int64_t minutes = ms / 60000;
    double seconds = (double)(ms % 60000) / 1000;
    if (ms > 0 && ms < 1000) {
        snprintf(out.text, sizeof out.text, "%" PRId64 "ms", ms);
        return out;
    }
    size_t at = 0;
    if (minutes >= 60)
        at += (size_t)snprintf(out.text, sizeof out.text, "%" PRId64 "h", minutes / 60);
    if (minutes % 60 > 0)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%dm", (int)(minutes % 60));
    if (seconds > 0 || at == 0)
        snprintf(out.text + at, sizeof out.text - at, "%gs", seconds);
    return out;
}
