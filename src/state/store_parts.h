/* store_parts.h: what the files behind store.h share. The store's thread works in rounds: it takes
 * the orders that have queued up, applies them in one transaction, and then finishes each. */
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
};

struct order {
    const struct order_type *type;
    struct store_task *task; /* optional */
    const char *problem;     /* its own, or else the round's */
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
    struct database *db;
    struct clock clock;
    int64_t now_ms;        /* the round's wall time */
    int64_t upkeep_due_ms; /* monotonic */
    bool full;
    bool needs_recovery;
    struct store_report report;
    struct escalation_list changed; /* in this round */
    void *locks;                    /* a search tree */
    struct orders waiting;          /* claims, in their order of arrival */
    struct orders unwritten;        /* settlements */
};

enum { QUEUE_MAX = 16384 };

/* On the asking thread. With limit orders queued already it is finished at once, as failed. */
void store_enqueue(struct store *store, struct order *order, size_t limit);

/* The same for a task that needs no more than a plain order. */
void store_ask(struct store *store, const struct order_type *type, struct store_task *task);

/* Puts orders ahead of all that are queued, and leaves the list empty. */
void store_requeue(struct store *store, struct orders *orders);

/* The first is for the asking thread, before the task is given away. */
void task_expect(struct store_task *task);
void task_hand_back(struct store_task *task, const char *problem);

extern const char STORE_IS_FULL[];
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
};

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

/* store_daily.c: the tokens that have not been written. */
void daily_save(struct store *store);
void daily_forget(struct store *store);

/* store_escalations.c */
void escalation_make_id(char id[ESCALATION_ID_SIZE]);

/* Takes the id, effect_unknown and the texts from draft. */
void escalation_open(struct store *store, const struct escalation_record *draft);

/* Closes it as a later call has found out, and settles its records. answer is optional. */
void escalation_close_verified(struct store *store, const char *id, enum escalation_state state,
                               const struct stored_answer *answer);

/* Escalates the side effects that are stored as running, and that no call holds. */
void escalate_abandoned(struct store *store);

/* Tells the watch of this round's changes. The store is locked. */
void escalations_publish(struct store *store);

/* store_words.c: a call as stored JSON, with nothing that an upstream said. */
void write_caller(struct buffer *out, const struct ledger *ledger);
void write_tried(struct buffer *out, const struct ledger *ledger);
