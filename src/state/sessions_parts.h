/* sessions_parts.h: the insides of struct sessions, for the files that keep it and share it. */
#pragma once
#include "policy/stake.h"
#include "state/sessions.h"

#include <pthread.h>
#include <sys/queue.h>

struct session_name {
    uint64_t id; /* hashed */
    uint64_t tenant;
};

TAILQ_HEAD(session_queue, session);

struct session_share {
    int64_t writer;
    struct stake stakes[NEWS_COUNTS];
    struct reservations reservations;
    bool counted_elsewhere;      /* its end is for another replica's metrics */
    struct session_queue *queue; /* optional */
    TAILQ_ENTRY(session) link;
};

struct session {
    struct session_name name;
    size_t tenant_number;
    struct session_spending spending;
    int64_t retries_reserved;
    int64_t calls;
    double cost;
    bool degraded;
    bool ended; /* and out of the table; its last visit counts and frees it */
    enum session_outcome outcome;
    int64_t visits;
    int64_t used_ms;
    struct session_share share;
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

    struct bell *bell; /* the fleet's, if there is one */
    int64_t writers;
    struct session_queue untold;
    struct session_queue to_retell; /* which may be all of them, so fresh news goes first */
    struct {
        void *by_name;
        TAILQ_HEAD(, closure) told, untold; /* the oldest first */
        size_t count;
    } closures;
};

/* For what begins with a session_name. */
int session_compare(const void *a, const void *b);

/* All of these need the lock. */

struct session *sessions_look_up(struct sessions *sessions, struct session_name name,
                                 int64_t now_ms);
/* One that another replica began. NULL when there is no room. */
struct session *sessions_add_heard(struct sessions *sessions, struct session_name name,
                                   int64_t used_ms, int64_t now_ms);
void sessions_touch(struct sessions *sessions, struct session *session, int64_t now_ms);
void sessions_close(struct sessions *sessions, struct session *session,
                    enum session_outcome outcome);

/* When a session of that name that starts now is taken to have begun. */
int64_t sessions_beginning_ms(const struct sessions *sessions, struct session_name name,
                              int64_t now_ms);
void session_has_news(struct sessions *sessions, struct session *session);
void session_has_no_news(struct session *session);
void session_was_ended(struct sessions *sessions, struct session *session,
                       enum session_outcome outcome, int64_t now_ms);

/* What the replica that counts its end cannot have known of. */
struct ended_sessions session_untold_use(const struct session *session);
