#include "base/alloc.h"
#include "base/digest.h"
#include "base/hash.h"
#include "state/sessions_parts.h"

#include <search.h>
#include <stdlib.h>

enum {
    EXPIRY_STEP = 16,
    /* The last quarter of the table is kept for tenants that hold little of it, and half of that
     * for listed ones, since a client can make up any number of the others. */
    CROWDED = MAX_SESSIONS / 4 * 3,
    CROWDED_FOR_UNLISTED = MAX_SESSIONS / 8 * 7,
    MODEST_SHARE = MAX_SESSIONS / 100,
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
    TAILQ_INIT(&sessions->untold);
    TAILQ_INIT(&sessions->to_retell);
    TAILQ_INIT(&sessions->closures.told);
    TAILQ_INIT(&sessions->closures.untold);
    return sessions;
}

void sessions_free(struct sessions *sessions)
{
    tdestroy(sessions->by_name, free);
    tdestroy(sessions->closures.by_name, free);
    pthread_mutex_destroy(&sessions->lock);
    free(sessions);
}

void sessions_set_budgets(struct sessions *sessions, const struct budgets *budgets)
{
    pthread_mutex_lock(&sessions->lock);
    sessions->budgets = *budgets;
    pthread_mutex_unlock(&sessions->lock);
}

/* The sessions of one id, from one tenant to another. */
struct name_range {
    uint64_t id;
    uint64_t first_tenant;
    uint64_t last_tenant;
};

static int compare_range(const void *key, const void *entry)
{
    const struct name_range *range = key;
    const struct session_name *name = entry;
    if (range->id != name->id)
        return range->id < name->id ? -1 : 1;
    return range->last_tenant < name->tenant ? -1 : range->first_tenant > name->tenant;
}

int session_compare(const void *a, const void *b)
{
    const struct session_name *name = a;
    return compare_range(&(struct name_range){name->id, name->tenant, name->tenant}, b);
}

static struct session_name name_of(const struct sessions *sessions, const char *tenant,
                                   struct bytes id)
{
    /* Replicas have no seed in common, and without one a quick hash can be made to collide. */
    if (sessions->bell)
        return (struct session_name){digest_short(id),
                                     *tenant ? digest_short(bytes_of(tenant)) : 0};
    return (struct session_name){hash_bytes(sessions->seed, id),
                                 hash_bytes(sessions->seed, bytes_of(tenant))};
}

static void count_if_over(struct sessions *sessions, struct session *session)
{
    if (!session->ended || session->visits > 0)
        return;
    struct ended_sessions *ended = &sessions->report.ended[session->outcome][session->degraded];
    struct ended_sessions use =
        session->share.counted_elsewhere
            ? session_untold_use(session)
            : (struct ended_sessions){1, session->spending.tokens, session->cost};
    ended->count += use.count;
    ended->tokens += use.tokens;
    ended->cost += use.cost;
    free(session);
}

void sessions_close(struct sessions *sessions, struct session *session,
                    enum session_outcome outcome)
{
    session_has_no_news(session);
    tdelete(session, &sessions->by_name, session_compare);
    TAILQ_REMOVE(&sessions->idle, session, link);
    sessions->held[session->tenant_number]--;
    sessions->report.open--;
    session->ended = true;
    session->outcome = outcome;
    count_if_over(sessions, session);
}

void sessions_touch(struct sessions *sessions, struct session *session, int64_t now_ms)
{
    session->used_ms = now_ms;
    TAILQ_REMOVE(&sessions->idle, session, link);
    TAILQ_INSERT_TAIL(&sessions->idle, session, link);
}

static void note_use(struct sessions *sessions, struct session *session, int64_t now_ms)
{
    sessions_touch(sessions, session, now_ms);
    session_has_news(sessions, session);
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
            note_use(sessions, session, now_ms);
        else
            sessions_close(sessions, session, SESSION_ABANDONED);
    }
    return true;
}

struct session *sessions_look_up(struct sessions *sessions, struct session_name name,
                                 int64_t now_ms)
{
    struct session **found = tfind(&name, &sessions->by_name, session_compare);
    struct session *session = found ? *found : NULL;
    if (!session || session->visits > 0 || !is_overdue(sessions, session, now_ms))
        return session;
    sessions_close(sessions, session, SESSION_ABANDONED);
    return NULL;
}

static int64_t room_for(const struct sessions *sessions, size_t tenant_number)
{
    if (tenant_number > 0 && sessions->held[tenant_number] >= MODEST_SHARE)
        return CROWDED;
    return tenant_number > MAX_TENANTS ? CROWDED_FOR_UNLISTED : MAX_SESSIONS;
}

static struct session *add(struct sessions *sessions, struct session_name name,
                           size_t tenant_number, int64_t now_ms)
{
    if (sessions->report.open >= room_for(sessions, tenant_number)) {
        sessions->report.untracked_calls++;
        return NULL;
    }
    struct session *session = alloc_zeroed(1, sizeof *session);
    *session = (struct session){.name = name,
                                .tenant_number = tenant_number,
                                .spending.began_ms = sessions_beginning_ms(sessions, name, now_ms),
                                .share.writer = ++sessions->writers};
    alloc_checked(tsearch(session, &sessions->by_name, session_compare));
    TAILQ_INSERT_TAIL(&sessions->idle, session, link);
    sessions->held[tenant_number]++;
    sessions->report.open++;
    return session;
}

struct session *sessions_add_heard(struct sessions *sessions, struct session_name name,
                                   int64_t used_ms, int64_t now_ms)
{
    expire_some(sessions, now_ms);
    /* Whose it is shows only with a call here, so it gets none of the room that is kept. */
    struct session *session =
        sessions->report.open < CROWDED ? add(sessions, name, 0, now_ms) : NULL;
    if (session)
        session->used_ms = used_ms;
    return session;
}

struct visit visit_begin(struct sessions *sessions, const char *tenant, size_t tenant_number,
                         struct bytes id, int64_t now_ms)
{
    struct session_name name = name_of(sessions, tenant, id);
    pthread_mutex_lock(&sessions->lock);
    expire_some(sessions, now_ms);
    struct session *session = sessions_look_up(sessions, name, now_ms);
    if (!session)
        session = add(sessions, name, tenant_number, now_ms);
    if (session) {
        session->visits++;
        session->calls++;
        sessions->held[session->tenant_number]--;
        sessions->held[session->tenant_number = tenant_number]++;
        note_use(sessions, session, now_ms);
    }
    pthread_mutex_unlock(&sessions->lock);
    return (struct visit){.sessions = sessions, .session = session};
}

static void set_reserved(struct visit *visit, struct draw draw)
{
    visit->session->spending.tokens_reserved += draw.tokens - visit->reserved.tokens;
    visit->session->spending.retries += draw.retries - visit->reserved.retries;
    visit->session->retries_reserved += draw.retries - visit->reserved.retries;
    visit->reserved = draw;
    session_has_news(visit->sessions, visit->session);
}

struct overrun visit_reserve(struct visit *visit, struct draw draw, int64_t now_ms)
{
    if (!visit->session)
        return (struct overrun){0};
    pthread_mutex_lock(&visit->sessions->lock);
    set_reserved(visit, (struct draw){0});
    struct session_spending spending = visit->session->spending;
    spending.tokens_reserved += reserved_by_others(&visit->session->share.reservations, now_ms);
    struct overrun overrun =
        budget_check_session(&visit->sessions->budgets, &spending, draw, now_ms);
    if (overrun.budget == BUDGET_NONE)
        set_reserved(visit, draw);
    pthread_mutex_unlock(&visit->sessions->lock);
    return overrun;
}

void visit_spend(struct visit *visit, int64_t tokens, double cost)
{
    if (!visit->session)
        return;
    pthread_mutex_lock(&visit->sessions->lock);
    visit->session->retries_reserved -= visit->reserved.retries;
    visit->reserved.retries = 0;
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
        sessions_touch(visit->sessions, session, now_ms);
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
    struct session *session = sessions_look_up(sessions, name, now_ms);
    if (session) {
        add_use(session, use);
        session_was_ended(sessions, session, outcome, now_ms);
        sessions_close(sessions, session, outcome);
    }
    pthread_mutex_unlock(&sessions->lock);
    return use->calls > 0;
}

/* Takes the lock for one look-up at a time. Each finds the range's top in the tree, so this goes no
 * deeper than that. */
static void add_range(struct sessions *sessions, struct name_range range, int64_t now_ms,
                      struct session_use *use)
{
    pthread_mutex_lock(&sessions->lock);
    struct session **found = tfind(&range, &sessions->by_name, compare_range);
    uint64_t tenant = found ? (*found)->name.tenant : 0;
    if (found && ((*found)->visits > 0 || !is_overdue(sessions, *found, now_ms)))
        add_use(*found, use);
    pthread_mutex_unlock(&sessions->lock);
    if (found && tenant > range.first_tenant)
        add_range(sessions, (struct name_range){range.id, range.first_tenant, tenant - 1}, now_ms,
                  use);
    if (found && tenant < range.last_tenant)
        add_range(sessions, (struct name_range){range.id, tenant + 1, range.last_tenant}, now_ms,
                  use);
}

bool sessions_find(struct sessions *sessions, struct bytes id, int64_t now_ms,
                   struct session_use *use)
{
    *use = (struct session_use){0};
    add_range(sessions, (struct name_range){name_of(sessions, "", id).id, 0, UINT64_MAX}, now_ms,
              use);
    return use->calls > 0;
}

struct sessions_report sessions_report(struct sessions *sessions, int64_t now_ms)
{
    pthread_mutex_lock(&sessions->lock);
    while (expire_some(sessions, now_ms)) {
        pthread_mutex_unlock(&sessions->lock);
        pthread_mutex_lock(&sessions->lock);
    }
    struct sessions_report report = sessions->report;
    pthread_mutex_unlock(&sessions->lock);
    return report;
}
