#include "state/sessions.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    EXPIRY_STEP = 16,
    /* The last quarter of the table is kept for tenants that hold little of it. */
    CROWDED = MAX_SESSIONS / 4 * 3,
    MODEST_SHARE = MAX_SESSIONS / 100,
};

struct session_name {
    uint64_t id; /* hashed */
    uint64_t tenant;
};

struct session {
    struct session_name name;
    size_t tenant_number;
    struct session_spending spending;
    int64_t calls;
    double cost;
    bool degraded;
    bool ended; /* and out of the table; its last visit counts and frees it */
    enum session_outcome outcome;
    int64_t visits;
    int64_t used_ms;
    TAILQ_ENTRY(session) link;
};

struct sessions {
    uint64_t seed;

    pthread_mutex_t lock; /* for the rest, and for every session */
    struct budgets budgets;
    void *by_name;              /* a search tree */
    TAILQ_HEAD(, session) idle; /* all in the tree, the longest unused first */
    int32_t held[TENANT_NUMBERS];
    struct sessions_report report;
};

const char *session_outcome_name(enum session_outcome outcome)
{
    static const char *const names[] = {"completed", "failed", "abandoned"};
    return names[outcome];
}

struct sessions *sessions_new(const struct budgets *budgets, uint64_t seed)
{
    struct sessions *sessions = alloc_zeroed(1, sizeof *sessions);
    sessions->budgets = *budgets;
    sessions->seed = seed;
    pthread_mutex_init(&sessions->lock, NULL);
    TAILQ_INIT(&sessions->idle);
    return sessions;
}

void sessions_free(struct sessions *sessions)
{
    tdestroy(sessions->by_name, free);
    pthread_mutex_destroy(&sessions->lock);
    free(sessions);
}

void sessions_set_budgets(struct sessions *sessions, const struct budgets *budgets)
{
    pthread_mutex_lock(&sessions->lock);
    sessions->budgets = *budgets;
    pthread_mutex_unlock(&sessions->lock);
}

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct session_name));
}

static struct session_name name_of(const struct sessions *sessions, const char *tenant,
                                   struct bytes id)
{
    return (struct session_name){hash_bytes(sessions->seed, id),
                                 hash_bytes(sessions->seed, bytes_of(tenant))};
}

static void count_if_over(struct sessions *sessions, struct session *session)
{
    if (!session->ended || session->visits > 0)
        return;
    struct ended_sessions *ended = &sessions->report.ended[session->outcome][session->degraded];
    ended->count++;
    ended->tokens += session->spending.tokens;
    ended->cost += session->cost;
    free(session);
}

static void end(struct sessions *sessions, struct session *session, enum session_outcome outcome)
{
    tdelete(session, &sessions->by_name, compare);
    TAILQ_REMOVE(&sessions->idle, session, link);
    sessions->held[session->tenant_number]--;
    sessions->report.open--;
    session->ended = true;
    session->outcome = outcome;
    count_if_over(sessions, session);
}

static void touch(struct sessions *sessions, struct session *session, int64_t now_ms)
{
    session->used_ms = now_ms;
    TAILQ_REMOVE(&sessions->idle, session, link);
    TAILQ_INSERT_TAIL(&sessions->idle, session, link);
}

static bool is_overdue(const struct sessions *sessions, const struct session *session,
                       int64_t now_ms)
{
    return now_ms - session->used_ms >= sessions->budgets.session_idle_ms;
}

/* Returns whether more may be left. */
static bool expire_some(struct sessions *sessions, int64_t now_ms)
{
    struct session *next = TAILQ_FIRST(&sessions->idle);
    for (int i = 0; i < EXPIRY_STEP; i++) {
        struct session *session = next;
        if (!session || !is_overdue(sessions, session, now_ms))
            return false;
        next = TAILQ_NEXT(session, link);
        if (session->visits > 0)
            touch(sessions, session, now_ms);
        else
            end(sessions, session, SESSION_ABANDONED);
    }
    return true;
}

/* Leaves it locked. */
static void expire_all(struct sessions *sessions, int64_t now_ms)
{
    pthread_mutex_lock(&sessions->lock);
    while (expire_some(sessions, now_ms)) {
        pthread_mutex_unlock(&sessions->lock);
        pthread_mutex_lock(&sessions->lock);
    }
}

static struct session *find(struct sessions *sessions, struct session_name name, int64_t now_ms)
{
    struct session **found = tfind(&name, &sessions->by_name, compare);
    struct session *session = found ? *found : NULL;
    if (!session || session->visits > 0 || !is_overdue(sessions, session, now_ms))
        return session;
    end(sessions, session, SESSION_ABANDONED);
    return NULL;
}

static struct session *add(struct sessions *sessions, struct session_name name,
                           size_t tenant_number, int64_t now_ms)
{
    bool is_greedy = tenant_number > 0 && sessions->held[tenant_number] >= MODEST_SHARE;
    if (sessions->report.open >= (is_greedy ? CROWDED : MAX_SESSIONS)) {
        sessions->report.untracked_calls++;
        return NULL;
    }
    struct session *session = alloc_zeroed(1, sizeof *session);
    *session =
        (struct session){.name = name, .tenant_number = tenant_number, .spending.began_ms = now_ms};
    alloc_checked(tsearch(session, &sessions->by_name, compare));
    TAILQ_INSERT_TAIL(&sessions->idle, session, link);
    sessions->held[tenant_number]++;
    sessions->report.open++;
    return session;
}

struct visit visit_begin(struct sessions *sessions, const char *tenant, size_t tenant_number,
                         struct bytes id, int64_t now_ms)
{
    struct session_name name = name_of(sessions, tenant, id);
    pthread_mutex_lock(&sessions->lock);
    expire_some(sessions, now_ms);
    struct session *session = find(sessions, name, now_ms);
    if (!session)
        session = add(sessions, name, tenant_number, now_ms);
    if (session) {
        session->visits++;
        session->calls++;
        touch(sessions, session, now_ms);
    }
    pthread_mutex_unlock(&sessions->lock);
    return (struct visit){.sessions = sessions, .session = session};
}

static void set_reserved(struct visit *visit, struct draw draw)
{
    visit->session->spending.tokens_reserved += draw.tokens - visit->reserved.tokens;
    visit->session->spending.retries += draw.retries - visit->reserved.retries;
    visit->reserved = draw;
}

struct overrun visit_reserve(struct visit *visit, struct draw draw, int64_t now_ms)
{
    if (!visit->session)
        return (struct overrun){0};
    pthread_mutex_lock(&visit->sessions->lock);
    set_reserved(visit, (struct draw){0});
    struct overrun overrun =
        budget_check_session(&visit->sessions->budgets, &visit->session->spending, draw, now_ms);
    if (overrun.budget == BUDGET_NONE)
        set_reserved(visit, draw);
    pthread_mutex_unlock(&visit->sessions->lock);
    return overrun;
}

void visit_spend(struct visit *visit, int64_t tokens, double cost)
{
    if (!visit->session)
        return;
    visit->reserved.retries = 0;
    pthread_mutex_lock(&visit->sessions->lock);
    set_reserved(visit, (struct draw){0});
    visit->session->spending.tokens += tokens;
    visit->session->cost += cost;
    pthread_mutex_unlock(&visit->sessions->lock);
}

void visit_end(struct visit *visit, bool degraded, int64_t now_ms)
{
    struct session *session = visit->session;
    if (!session)
        return;
    pthread_mutex_lock(&visit->sessions->lock);
    set_reserved(visit, (struct draw){0});
    session->degraded |= degraded;
    session->visits--;
    if (!session->ended)
        touch(visit->sessions, session, now_ms);
    count_if_over(visit->sessions, session);
    pthread_mutex_unlock(&visit->sessions->lock);
    visit->session = NULL;
}

static void add_use(const struct session *session, struct session_use *use)
{
    use->calls += session->calls;
    use->tokens += session->spending.tokens;
    use->retries += session->spending.retries;
    use->cost += session->cost;
    use->degraded |= session->degraded;
}

bool sessions_end(struct sessions *sessions, const char *tenant, struct bytes id,
                  enum session_outcome outcome, int64_t now_ms, struct session_use *use)
{
    struct session_name name = name_of(sessions, tenant, id);
    *use = (struct session_use){0};
    pthread_mutex_lock(&sessions->lock);
    struct session *session = find(sessions, name, now_ms);
    if (session) {
        add_use(session, use);
        end(sessions, session, outcome);
    }
    pthread_mutex_unlock(&sessions->lock);
    return use->calls > 0;
}

bool sessions_find(struct sessions *sessions, struct bytes id, int64_t now_ms,
                   struct session_use *use)
{
    uint64_t hash = name_of(sessions, "", id).id;
    *use = (struct session_use){0};
    expire_all(sessions, now_ms);
    for (struct session *at = TAILQ_FIRST(&sessions->idle); at; at = TAILQ_NEXT(at, link))
        if (at->name.id == hash)
            add_use(at, use);
    pthread_mutex_unlock(&sessions->lock);
    return use->calls > 0;
}

struct sessions_report sessions_report(struct sessions *sessions, int64_t now_ms)
{
    expire_all(sessions, now_ms);
    struct sessions_report report = sessions->report;
    pthread_mutex_unlock(&sessions->lock);
    return report;
}
