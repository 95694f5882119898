/* store_parts.h: what the files behind store.h share. The store's thread works in rounds: it takes
 * the orders that have queued up, applies them in one transaction, and then finishes each. The
 * orders decide, and are the same for a file (store_file.c) and for Redis (shared.h). */
#pragma once
#include "state/tables.h"

#include <pthread.h>
#include <sys/queue.h>

struct order;

struct order_type {
    bool creates; /* otherwise, while there is no file, it is finished without being applied */
    /* In the transaction. False when the order has been set aside, to be queued again later. */
    bool (*apply)(struct store *store, struct order *order);
    /* Optional. After the transaction, or instead of it; sees to the order's memory and its task.
     * By default the order is freed and the task handed back. */
    void (*finish)(struct store *store, struct order *order);
    /* Optional. Another replica changed what it read: undoes apply, which will run again. */
    void (*retract)(struct store *store, struct order *order);
};

struct order {
    const struct order_type *type;
    struct store_task *task; /* optional */
    const char *problem;     /* its own, or else the round's */
    bool turned_away;        /* it was never queued, and is finished on the asking thread */
    int doubts;              /* how often it failed, though Redis may have applied it */
    const struct claim_state *subject; /* optional: the claim whose records it will read */
    TAILQ_ENTRY(order) link;
};

TAILQ_HEAD(orders, order);

struct unsaved_daily {
    void *by_tenant; /* a search tree of the list's rows */
    struct unsaved_tokens *first;
    size_t count;
    bool ordered; /* a queued order will take them */
};

struct store {
    char *path; /* optional */
    int64_t max_size;
    atomic_bool notifies;
    struct memory_budget *budget;
    pthread_t thread;
    _Atomic int64_t stalls_at_ms; /* monotonic, unless its round has ended by then; or 0 */

    pthread_mutex_t lock; /* for this group */
    pthread_cond_t wanted;
    struct orders queue;
    size_t queued;
    bool withdrawals;
    bool stopping;
    struct store_report published;
    struct escalation_list news;
    struct escalation_watch *watch;
    bool watching_over;
    struct unsaved_daily daily;

    /* The rest is the store's thread's alone. */
    const struct tables *tables;
    void *db;              /* theirs */
    struct shared *shared; /* NULL with a file */
    struct clock clock;
    int64_t now_ms;          /* the round's wall time */
    int64_t upkeep_due_ms;   /* monotonic, like the next */
    int64_t gather_until_ms; /* the next round does not begin before */
    const char *full;        /* NULL, or why no new claim is granted */
    atomic_bool cramped;     /* only small answers are kept */
    bool sparing;            /* only those of side effects are */
    bool needs_recovery;
    struct store_report report;
    struct escalation_list changed; /* in this round */
    void *locks;                    /* a search tree */
    struct orders waiting;          /* claims, in their order of arrival */
    struct orders unwritten;        /* settlements */
};

enum {
    QUEUE_MAX = 16384,
    RESULTS_QUEUE_MAX = 2 * QUEUE_MAX, /* for those that no claim bounds */
    ROUND_MAX_ORDERS = 256,
    SMALL_ANSWER = 16 * 1024,
    KEEP_CLOSED_MS = 7 * 24 * 3600 * 1000,
};

/* store_file.c and store_shared.c. A round returns its problem, if any, and leaves in orders those
 * that are to be finished. */
void file_open(struct store *store, struct buffer *warnings);
const char *file_round(struct store *store, struct orders *orders);
void shared_open(struct store *store, const struct config *config, struct buffer *warnings);
const char *shared_round(struct store *store, struct orders *orders);
void shared_close(struct store *store);

/* On the asking thread. With limit orders queued already it is finished at once, as failed. So
 * it is while the store stalls, unless limit is above QUEUE_MAX. */
void store_enqueue(struct store *store, struct order *order, size_t limit);

/* The same for a task that needs no more than a plain order. */
void store_ask(struct store *store, const struct order_type *type, struct store_task *task);

/* Puts orders ahead of all that are queued, and leaves the list empty. */
void store_requeue(struct store *store, struct orders *orders);

/* The first is for the asking thread, before the task is given away. */
void task_expect(struct store_task *task);
void task_hand_back(struct store_task *task, const char *problem);

extern const char NO_MEMORY_FOR_ANSWER[];

/* NULL for one that is too large to keep. */
const struct stored_answer *answer_to_keep(const struct store *store,
                                           const struct stored_answer *answer);

/* store_claims.c */

/* What a claim locks: its records, and the escalations that they have, since other records of an
 * escalation stand for the same side effect. */
enum { CLAIM_MAX_NAMES = 2, CLAIM_MAX_LOCKS = 2 * CLAIM_MAX_NAMES };

struct claim_lock {
    struct digest id;
    struct claim_state *holder;
};

struct claim_state {
    struct order order;
    struct claim *claim; /* until its task is handed back */
    atomic_bool withdrawn;
    struct claim_state *awaited;
    size_t waiter_count;
    struct claim_lock locks[CLAIM_MAX_LOCKS];
    size_t lock_count;

    struct record_name names[CLAIM_MAX_NAMES];
    size_t name_count;
    struct record record;                                  /* what is written under each name */
    char escalations[CLAIM_MAX_NAMES][ESCALATION_ID_SIZE]; /* that each name had */
    struct digest sent_fingerprint; /* of the request that left first under a derived key */
    char request[REQUEST_ID_SIZE];
    char *session;
    struct buffer caller;
    struct intent own_intent; /* as it was asked for */
    /* Names the claim, and the escalation that it opens: whichever replica does that. */
    char token[ESCALATION_ID_SIZE];
    char earlier_sender[ESCALATION_ID_SIZE]; /* if all the records that it took over had the same */

    /* In a fleet. */
    struct buffer lease;
    _Atomic int64_t sure_until_ms; /* monotonic */
    struct claim_states *list;     /* optional */
    TAILQ_ENTRY(claim_state) link;
};

struct digest escalation_lock(const char *escalation);

bool record_is_held(struct store *store, const struct digest *id);
bool escalation_is_held(struct store *store, const char *id);

/* Writes the claim's record under its name number i. answer is optional. */
void claim_write(struct store *store, const struct claim_state *state, size_t i,
                 enum record_state as, const struct stored_answer *answer);

/* Unlocks its records, and queues those that waited for it. */
void claim_let_go(struct store *store, struct claim_state *state);
void claim_state_free(struct claim_state *state);
void claims_end_withdrawn(struct store *store);

/* store_settle.c: the settlements that could not be written. */
void unwritten_apply(struct store *store);
void unwritten_forget(struct store *store);

/* Frees one that has been taken off the list. */
void unwritten_drop(struct store *store, struct order *order);

/* Keeps one that takes back a claim which failed, and which Redis may have granted all the same. */
void unwritten_add_undoing(struct store *store, struct claim_state *state, bool took_over);

/* shared_leases.c: for a fleet's store only. */

/* A new state that stands for the replica which holds id, for the caller to lock; NULL if none. */
struct claim_state *lease_stand_in(struct store *store, const struct digest *id);

/* For the locks that the claim has taken. It is renewed until lease_forget. */
void lease_take(struct store *store, struct claim_state *state);
void lease_forget(struct claim_state *state);
bool lease_is_kept(struct store *store, const struct claim_state *state);
void lease_extend(struct store *store, const struct claim_state *state);

/* Returns whether it was still kept. */
bool lease_give_up(struct store *store, const struct claim_state *state);

/* shared_late.c: for a claim whose lease was not kept. */
void late_settle(struct store *store, const struct claim_state *state, enum settled_as as,
                 const struct stored_answer *answer);

/* Whether no other call has written or holds its records. */
bool late_records_are_vacant(struct store *store, const struct claim_state *state);

/* Its attempt is over, though its effect stays unknown. */
void late_note_end(struct store *store, const struct claim_state *state);

/* store_daily.c: the tokens that have not been written. */
void daily_save(struct store *store);
void daily_forget(struct store *store);

/* store_escalations.c */
void escalation_make_id(char id[ESCALATION_ID_SIZE]);

/* Takes the id, effect_unknown and the texts from draft. Does nothing if that id is taken. */
void escalation_open(struct store *store, const struct escalation_record *draft);

/* Closes it as a later call has found out, and settles its records. answer is optional. */
void escalation_close_verified(struct store *store, const char *id, enum escalation_state state,
                               const struct stored_answer *answer);

/* For a side effect whose call never ended. cause begins the summary. */
void escalate_interrupted(struct store *store, const char *id, const char *cause,
                          const char *upstream, const char *caller);

/* Tells the watch of this round's changes. The store is locked. */
void escalations_publish(struct store *store);

/* store_words.c: a call as stored JSON, with nothing that an upstream said. */
void write_caller(struct buffer *out, const struct ledger *ledger);
void write_tried(struct buffer *out, const struct ledger *ledger);

/* What a session's checkpoints are stored under: its name, or a long one's beginning and digest.
 * The caller frees it. */
char *stored_session_name(struct bytes session);
