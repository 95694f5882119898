/* Sessions, as a fleet shares them. Every replica follows every session, so that a budget holds
 * and an end is answered wherever the next request lands. */
#include "base/alloc.h"
#include "base/clock.h"
#include "state/sessions_parts.h"
#include "state/sharing.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>

enum { CLOSURE_KEPT_MS = 5 * 60 * 1000, CLOSURES_MAX = 20000 };
/* Keeps a beginning and an end in order, though two estimates of Redis's clock differ a little. */
enum { APART_MS = 5 };

/* Replicas tell each other the counts in this order, and an outcome by its number. */
enum session_count { COUNT_CALLS, COUNT_TOKENS, COUNT_RETRIES, COUNT_COST, COUNT_DEGRADED };
static_assert(SESSION_COMPLETED == 0 && SESSION_FAILED == 1 && SESSION_ABANDONED == 2,
              "replicas of other versions read these numbers");

/* Cost goes in whole billionths. */
static const double COST_UNITS = 1e9;

/* That a session was ended. It is kept for a while, so that older news cannot bring it back. */
struct closure {
    struct session_name name;
    int64_t ended_ms;
    enum session_outcome outcome;
    bool own;
    bool untold;
    TAILQ_ENTRY(closure) link;
};

void sessions_join(struct sessions *sessions, struct bell *bell)
{
    sessions->bell = bell;
}

void session_has_no_news(struct session *session)
{
    if (session->share.queue)
        TAILQ_REMOVE(session->share.queue, session, share.link);
    session->share.queue = NULL;
}

static void move_to(struct session_queue *queue, struct session *session)
{
    if (session->share.queue == queue)
        return;
    session_has_no_news(session);
    TAILQ_INSERT_TAIL(queue, session, share.link);
    session->share.queue = queue;
}

void session_has_news(struct sessions *sessions, struct session *session)
{
    if (!sessions->bell || session->ended)
        return;
    session->share.counted_elsewhere = false;
    move_to(&sessions->untold, session);
    bell_ring(sessions->bell);
}

static int64_t count_of(const struct session *session, enum session_count count)
{
    double cost = session->cost * COST_UNITS + 0.5;
    const int64_t counts[NEWS_COUNTS] = {
        [COUNT_CALLS] = session->calls,
        [COUNT_TOKENS] = session->spending.tokens,
        [COUNT_RETRIES] = session->spending.retries - session->retries_reserved,
        [COUNT_COST] = cost < 1e15 ? (int64_t)cost : (int64_t)1e15,
        [COUNT_DEGRADED] = session->degraded,
    };
    return counts[count];
}

static int64_t untold_of(const struct session *session, enum session_count count)
{
    return later(stake_untold(&session->share.stakes[count], count_of(session, count)), 0);
}

struct ended_sessions session_untold_use(const struct session *session)
{
    return (struct ended_sessions){.tokens = untold_of(session, COUNT_TOKENS),
                                   .cost = (double)untold_of(session, COUNT_COST) / COST_UNITS};
}

static struct closure *find_closure(const struct sessions *sessions, struct session_name name)
{
    struct closure **found = tfind(&name, &sessions->closures.by_name, session_compare);
    return found ? *found : NULL;
}

int64_t sessions_beginning_ms(const struct sessions *sessions, struct session_name name,
                              int64_t now_ms)
{
    const struct closure *closure = find_closure(sessions, name);
    return closure ? later(now_ms, closure->ended_ms + APART_MS) : now_ms;
}

static void forget_closure(struct sessions *sessions, struct closure *closure)
{
    tdelete(closure, &sessions->closures.by_name, session_compare);
    TAILQ_REMOVE(closure->untold ? &sessions->closures.untold : &sessions->closures.told, closure,
                 link);
    sessions->closures.count--;
    free(closure);
}

static void keep_closure(struct sessions *sessions, struct closure closure, int64_t now_ms)
{
    struct closure *known = find_closure(sessions, closure.name);
    if (known && known->ended_ms + APART_MS > closure.ended_ms)
        return;
    if (known)
        forget_closure(sessions, known);
    struct closure *oldest = TAILQ_FIRST(&sessions->closures.told);
    if (sessions->closures.count == CLOSURES_MAX)
        forget_closure(sessions, oldest ? oldest : TAILQ_FIRST(&sessions->closures.untold));
    else if (oldest && now_ms - oldest->ended_ms > CLOSURE_KEPT_MS)
        forget_closure(sessions, oldest);
    struct closure *kept = alloc_zeroed(1, sizeof *kept);
    *kept = closure;
    alloc_checked(tsearch(kept, &sessions->closures.by_name, session_compare));
    TAILQ_INSERT_TAIL(kept->untold ? &sessions->closures.untold : &sessions->closures.told, kept,
                      link);
    sessions->closures.count++;
}

void session_was_ended(struct sessions *sessions, struct session *session,
                       enum session_outcome outcome, int64_t now_ms)
{
    if (!sessions->bell)
        return;
    session->share.counted_elsewhere = false;
    keep_closure(sessions,
                 (struct closure){.name = session->name,
                                  .ended_ms = later(now_ms, session->spending.began_ms + APART_MS),
                                  .outcome = outcome,
                                  .own = true,
                                  .untold = true},
                 now_ms);
    bell_ring(sessions->bell);
}

static struct news news_of(struct session_name name)
{
    return (struct news){.kind = NEWS_SESSION, .id = name.id, .scope = name.tenant};
}

static void tell_closure(struct sessions *sessions, struct closure *closure,
                         struct bulletin *bulletin)
{
    TAILQ_REMOVE(&sessions->closures.untold, closure, link);
    TAILQ_INSERT_TAIL(&sessions->closures.told, closure, link);
    closure->untold = false;
    struct news news = news_of(closure->name);
    news.sum = (struct sum_news){.keep_until_ms = bulletin->now_ms + CLOSURE_KEPT_MS,
                                 .ended_ms = closure->ended_ms,
                                 .outcome = closure->outcome};
    bulletin_add(bulletin, &news);
}

static void tell_session(struct sessions *sessions, struct session *session,
                         struct bulletin *bulletin)
{
    session_has_no_news(session);
    struct news news = news_of(session->name);
    news.sum = (struct sum_news){
        .used_ms = session->used_ms,
        .keep_until_ms = session->used_ms + sessions->budgets.session_idle_ms,
        .began_ms = session->spending.began_ms,
        .writer = session->share.writer,
        .reserved = session->spending.tokens_reserved,
    };
    session->share.reservations.told = session->spending.tokens_reserved;
    for (enum session_count i = 0; i <= COUNT_DEGRADED; i++)
        stake_tell(&session->share.stakes[i], count_of(session, i), &news.sum, i);
    bulletin_add(bulletin, &news);
}

void sessions_tell(struct sessions *sessions, struct bulletin *bulletin)
{
    pthread_mutex_lock(&sessions->lock);
    /* Ends go first: a session that is open under the same name is a later one. */
    while (bulletin->room > 0 && !TAILQ_EMPTY(&sessions->closures.untold))
        tell_closure(sessions, TAILQ_FIRST(&sessions->closures.untold), bulletin);
    while (bulletin->room > 0 && !TAILQ_EMPTY(&sessions->untold))
        tell_session(sessions, TAILQ_FIRST(&sessions->untold), bulletin);
    while (bulletin->room > 0 && !TAILQ_EMPTY(&sessions->to_retell))
        tell_session(sessions, TAILQ_FIRST(&sessions->to_retell), bulletin);
    pthread_mutex_unlock(&sessions->lock);
}

void sessions_retell(struct sessions *sessions, bool all)
{
    pthread_mutex_lock(&sessions->lock);
    for (struct session *at = TAILQ_FIRST(&sessions->idle); at; at = TAILQ_NEXT(at, link))
        if (!at->share.queue && (all || at->share.stakes[COUNT_CALLS].told > 0))
            move_to(&sessions->to_retell, at);
    for (struct closure *at = TAILQ_FIRST(&sessions->closures.told), *next; at; at = next) {
        next = TAILQ_NEXT(at, link);
        if (!at->own)
            continue;
        TAILQ_REMOVE(&sessions->closures.told, at, link);
        TAILQ_INSERT_TAIL(&sessions->closures.untold, at, link);
        at->untold = true;
    }
    pthread_mutex_unlock(&sessions->lock);
}

static void hear_of_end(struct sessions *sessions, struct session_name name,
                        const struct sum_news *news, int64_t now_ms)
{
    enum session_outcome outcome = (enum session_outcome)news->outcome;
    if (now_ms - news->ended_ms < CLOSURE_KEPT_MS)
        keep_closure(sessions,
                     (struct closure){.name = name, .ended_ms = news->ended_ms, .outcome = outcome},
                     now_ms);
    struct session *session = sessions_look_up(sessions, name, now_ms);
    if (session && session->spending.began_ms < news->ended_ms) {
        session->share.counted_elsewhere = true;
        sessions_close(sessions, session, outcome);
    }
}

static void hear_of_use(struct sessions *sessions, struct session *session,
                        const struct sum_news *news, int64_t replica)
{
    struct session_share *share = &session->share;
    int64_t growth[NEWS_COUNTS];
    for (size_t i = 0; i < NEWS_COUNTS; i++)
        growth[i] = stake_hear(&share->stakes[i], news->counts[i]);
    session->calls += growth[COUNT_CALLS];
    session->spending.tokens += growth[COUNT_TOKENS];
    session->spending.retries += growth[COUNT_RETRIES];
    session->cost += (double)growth[COUNT_COST] / COST_UNITS;
    session->degraded |= growth[COUNT_DEGRADED] > 0;
    session->spending.began_ms = earlier(session->spending.began_ms, news->began_ms);
    reservations_hear(&share->reservations, news);
    /* It idles out on all replicas at once. The one that saw it last counts it. */
    share->counted_elsewhere = news->writer != replica && share->queue != &sessions->untold;
    /* Another has put back all that this replica knows of it. */
    if (share->queue == &sessions->to_retell && share->stakes[COUNT_CALLS].told == 0 &&
        news->counts[COUNT_CALLS] >= session->calls &&
        news->counts[COUNT_TOKENS] >= session->spending.tokens)
        session_has_no_news(session);
    if (news->used_ms > session->used_ms)
        sessions_touch(sessions, session, news->used_ms);
}

void sessions_hear(struct sessions *sessions, const struct news *news, int64_t replica,
                   int64_t now_ms)
{
    const struct sum_news *sum = &news->sum;
    struct session_name name = {news->id, news->scope};
    pthread_mutex_lock(&sessions->lock);
    if (sum->ended_ms != 0 && sum->ended_ms <= now_ms + 1000 && sum->outcome < SESSION_OUTCOMES)
        hear_of_end(sessions, name, sum, now_ms);
    const struct closure *closure = find_closure(sessions, name);
    bool is_open = sum->began_ms != 0 && !(closure && sum->began_ms < closure->ended_ms) &&
                   now_ms - sum->used_ms < sessions->budgets.session_idle_ms;
    struct session *session = is_open ? sessions_look_up(sessions, name, now_ms) : NULL;
    if (is_open && !session)
        session = sessions_add_heard(sessions, name, sum->used_ms, now_ms);
    if (session)
        hear_of_use(sessions, session, sum, replica);
    pthread_mutex_unlock(&sessions->lock);
}
