#include "policy/news.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/url.h"

#include <inttypes.h>

/* Lua counts in doubles, and events are added up. */
static const int64_t MOST_IN_SUM = 1000000000000000;
static const int64_t MOST_IN_EVENT = 1000000000000;
/* Beyond any duration in a config. */
static const int64_t FURTHEST_MS = 10LL * 366 * 24 * 3600 * 1000;
/* For the error in two replicas' estimates of Redis's clock. */
enum { FUTURE_SLACK_MS = 5000 };

#define NUMBERS_IN(type) (sizeof(struct type) / sizeof(int64_t))

static const struct shape {
    enum news_kind kind;
    size_t times;
    size_t told;
    size_t heard;
} SHAPES[] = {
    {NEWS_BREAKER, 3, NUMBERS_IN(breaker_news), NUMBERS_IN(breaker_news)},
    {NEWS_HOLD, 2, NUMBERS_IN(hold_news), NUMBERS_IN(hold_news)},
    {NEWS_DAY, 4, NEWS_NUMBERS, NEWS_NUMBERS - 2 * NEWS_COUNTS},
    {NEWS_SESSION, 4, NEWS_NUMBERS, NEWS_NUMBERS - 2 * NEWS_COUNTS},
    {NEWS_ATTEMPTS, 1, NUMBERS_IN(attempts_news), NUMBERS_IN(attempts_news)},
    {NEWS_STREAK, 3, NUMBERS_IN(streak_news), NUMBERS_IN(streak_news)},
    {NEWS_TRIAL, 2, NUMBERS_IN(trial_news), NUMBERS_IN(trial_news)},
    {NEWS_THROTTLE, 1, NUMBERS_IN(spending_news), NUMBERS_IN(spending_news)},
    {NEWS_RATE, 1, NUMBERS_IN(spending_news), NUMBERS_IN(spending_news)},
};

static const struct shape *shape_of(int kind)
{
    for (size_t i = 0; i < COUNT_OF(SHAPES); i++)
        if ((int)SHAPES[i].kind == kind)
            return &SHAPES[i];
    return NULL;
}

static int64_t most_in(const struct news *news)
{
    return news_is_event(news) ? MOST_IN_EVENT : MOST_IN_SUM;
}

void bulletin_add(struct bulletin *bulletin, const struct news *news)
{
    const struct shape *shape = shape_of((int)news->kind);
    struct buffer *out = &bulletin->text;
    buffer_printf(out, "%c ", (char)news->kind);
    url_encode(out, bytes_of(news->subject), "");
    buffer_append_char(out, '/');
    url_encode(out, bytes_of(news->model), "");
    buffer_printf(out, "/%" PRIx64 "/%" PRIx64, news->id, news->scope);
    for (size_t i = 0; i < shape->told; i++) {
        int64_t number = news->numbers[i];
        if (i >= shape->times)
            number = later(earlier(number, most_in(news)), -most_in(news));
        else if (number != 0)
            number += bulletin->offset_ms;
        buffer_append_char(out, ' ');
        buffer_append_int(out, number);
    }
    buffer_append_char(out, '\n');
    bulletin->room--;
}

static bool read_word(struct bytes encoded, char *word, size_t size)
{
    struct buffer decoded = {0};
    url_decode(&decoded, encoded);
    bytes_store(word, size, buffer_bytes(&decoded));
    bool whole = strlen(word) == decoded.len;
    buffer_free(&decoded);
    return whole;
}

static bool read_name(struct bytes name, struct news *news)
{
    return read_word(bytes_split(&name, '/'), news->subject, sizeof news->subject) &&
           read_word(bytes_split(&name, '/'), news->model, sizeof news->model) &&
           bytes_to_hex(bytes_split(&name, '/'), &news->id) && bytes_to_hex(name, &news->scope);
}

static bool read_time(struct bytes text, int64_t offset_ms, int64_t now_ms, int64_t *time_ms)
{
    if (!bytes_to_int(text, time_ms) || *time_ms > MOST_IN_SUM)
        return false;
    if (*time_ms == 0)
        return true;
    /* It may be from before this machine started, and so negative. */
    *time_ms = *time_ms == offset_ms ? 1 : *time_ms - offset_ms;
    return *time_ms > now_ms - FURTHEST_MS && *time_ms < now_ms + FURTHEST_MS;
}

static bool read_number(struct bytes text, const struct news *news, int64_t *number)
{
    bool negative = news_is_event(news) && bytes_starts_with(text, "-");
    if (!bytes_to_int(bytes_skip(text, negative), number) || *number > most_in(news))
        return false;
    *number = negative ? -*number : *number;
    return true;
}

bool news_read(struct bytes line, int64_t offset_ms, int64_t now_ms, struct news *news)
{
    struct bytes kind = bytes_split(&line, ' ');
    const struct shape *shape = kind.len == 1 ? shape_of(kind.data[0]) : NULL;
    if (!shape)
        return false;
    *news = (struct news){.kind = shape->kind};
    if (!read_name(bytes_split(&line, ' '), news))
        return false;
    /* Further numbers are left to a later version. */
    for (size_t i = 0; i < shape->heard; i++) {
        struct bytes text = bytes_split(&line, ' ');
        if (i < shape->times ? !read_time(text, offset_ms, now_ms, &news->numbers[i])
                             : !read_number(text, news, &news->numbers[i]))
            return false;
    }
    /* The first time is of something that has happened. */
    if (news->numbers[0] > now_ms + FUTURE_SLACK_MS)
        return false;
    news->numbers[0] = earlier(news->numbers[0], now_ms);
    return true;
}

int64_t offset_after(int64_t offset_ms, int64_t sent_ms, int64_t redis_ms, int64_t received_ms)
{
    /* Both clocks are read rounded down. */
    int64_t least = redis_ms - received_ms - 1;
    int64_t most = redis_ms - sent_ms + 1;
    return later(earlier(offset_ms, most), least);
}

bool peers_note(struct peers *peers, int64_t id, int64_t batch, int64_t told_ms)
{
    struct peer *peer = NULL;
    struct peer *quietest = peers->all;
    for (size_t i = 0; i < peers->count && !peer; i++) {
        if (peers->all[i].id == id)
            peer = &peers->all[i];
        else if (peers->all[i].told_ms < quietest->told_ms)
            quietest = &peers->all[i];
    }
    if (peer && batch <= peer->batch)
        return false;
    if (!peer)
        peer = peers->count < PEERS_MAX ? &peers->all[peers->count++] : quietest;
    *peer = (struct peer){id, batch, told_ms};
    return true;
}

int64_t peers_alive(const struct peers *peers, int64_t now_ms)
{
    int64_t alive = 0;
    for (size_t i = 0; i < peers->count; i++)
        alive += now_ms - peers->all[i].told_ms < PEER_SILENT_MS;
    return alive;
}
