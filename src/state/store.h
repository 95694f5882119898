/* store.h: what must outlive the process: idempotency records, checkpoints, the last good answers
 * of tools, and escalations. Any thread that has a runtime may ask, and none of these blocks it. */
#pragma once
#include "base/digest.h"
#include "base/held.h"
#include "net/network.h"
#include "policy/ledger.h"

enum { STORED_ANSWER_MAX = 8 * 1024 * 1024, SENT_KEY_SIZE = 1025 };

/* A stored time or amount beyond this is damage: sums could overflow with it. */
#define STORED_NUMBER_MAX (INT64_MAX / 8)

/* Starts its thread. An existing file is opened now, so that what a crash left is escalated; a new
 * one is made on first use. With config->redis it is shared by a fleet, and opens no file. Appends
 * a line to warnings if it will not be able to write, or to keep what it writes. */
struct store *store_new(const struct config *config, struct memory_budget *budget,
                        struct buffer *warnings);

/* Takes up what a reload may change: whether new escalations are to be posted. */
void store_reconfigure(struct store *store, const struct config *config);

/* Writes what it was given first. No task may be under way. */
void store_free(struct store *store);

/* NULL, or static words once a round of its work has lasted STORE_STALL_MS: its disk hangs, so its
 * tasks are not worth waiting for. Meanwhile new ones fail at once, but for settlements and
 * redirections. */
const char *store_stall(struct store *store);
enum { STORE_STALL_MS = 10000 };

/* Begins every request to the store. It lives inside its owner, which must outlast done. */
struct store_task {
    struct offload *home; /* of the thread that asks */
    /* On that thread, once, and never from inside the call. What was written is durable by then. */
    void (*done)(struct store_task *task);
    const char *problem; /* NULL, or static words on why nothing was done: "its disk is full" */
    struct job job;      /* the store's own */
};

/* How many values format 1 has for each. A further one needs a new format. */
enum { STORED_FORMS = 3, STORED_FRAMINGS = 3, STORED_DEGRADATION_BITS = 6 };

struct stored_answer {
    int status;
    int form; /* these three are the caller's own numbers, within the bounds above */
    int framing;
    unsigned degraded;
    char upstream[NAME_SIZE];
    int64_t age_ms;         /* when it was read */
    struct headers headers; /* from headers_copy */
    struct held body;
};

void stored_answer_free(struct stored_answer *answer);
/* For one that is being read back: copies headers into it. False, with nothing copied, unless they
 * and its status can be written as an HTTP head, and its other numbers are within bounds. */
bool stored_answer_take_headers(struct stored_answer *answer, const struct headers *headers);

/* Idempotency records and checkpoints. */

/* These numbers are stored. */
enum record_kind {
    RECORD_KEY = 0, /* the client's: another request under it is a mismatch */
    /* From the payload. Another request under it is a duplicate too, unless the first was refused
     * with a 4xx: then it is a correction, and runs. */
    RECORD_DERIVED = 1,
    RECORD_CHECKPOINT = 2,
};

struct record_name {
    enum record_kind kind;
    struct digest id;
};

/* Where a side effect is about to go, or went. */
struct intent {
    char upstream[NAME_SIZE];
    char sent_key[SENT_KEY_SIZE]; /* may be empty */
    struct digest place;          /* the target, which the upstream's name alone does not settle */
    struct digest evidence;       /* the headers that a verification would look it up by */
    int64_t attempt_ms;           /* the longest that one attempt there lasts */
};

enum claim_result {
    CLAIM_FAILED,    /* see problem */
    CLAIM_WITHDRAWN, /* and nothing is held */
    CLAIM_MISMATCH,
    CLAIM_ANSWERED,
    CLAIM_EXECUTED, /* it ran, but its answer was not kept, or a person has said that it ran */
    /* With these two the caller holds the records, and must settle them. */
    CLAIM_GRANTED,
    CLAIM_UNSETTLED, /* an earlier call's side effect may have run */
};

/* Takes all of its records or none. While another call holds one, it waits for that to settle. */
struct claim {
    struct store_task task;
    struct record_name names[2];
    size_t name_count;
    struct digest fingerprint;
    bool side_effect; /* otherwise a crash simply frees it */
    int64_t keep_ms;  /* from when it is settled; an unknown effect is kept until it is resolved */
    /* These two are copied in store_claim. */
    const struct ledger *ledger; /* says who called */
    struct bytes session;        /* in full, where the ledger has only its beginning */
    struct intent intent;        /* replaced by the earlier call's with CLAIM_UNSETTLED */

    enum claim_result result;
    struct stored_answer answer; /* with CLAIM_ANSWERED; the caller frees it */
    int64_t unsettled_ms;        /* with CLAIM_UNSETTLED: how long ago it was first claimed */
    bool other_request;          /* and whether it was for another request, under a derived key */
    /* And until when (monotonic) its attempt may be under way on a replica that went silent; or 0.
     */
    int64_t busy_until_ms;
    atomic_bool waited;        /* for another call; may be read before done */
    struct claim_state *state; /* the store's own */
};

void store_claim(struct store *store, struct claim *claim);

/* Stops the wait of a claim whose done has not run yet. It may still come with any result. */
void store_withdraw(struct store *store, struct claim *claim);

/* Whether a held claim is certain to be its caller's still. In a fleet it is not once its lease has
 * gone unrenewed: no attempt may then start until store_redirect has succeeded. now_ms is
 * monotonic. */
bool store_claim_is_sure(const struct claim *claim, int64_t now_ms);

/* Writes a held claim's changed intent. Uses task, not the claim's own. */
void store_redirect(struct store *store, struct claim *claim, struct store_task *task);

/* A failure that a person should look at. Its texts reach the admin port, so they are all ours. */
struct escalation {
    /* Set within store_settle, which keeps the id of the one that the records already have. */
    char id[ESCALATION_ID_SIZE];
    bool dropped;         /* by done: there was no room for it, or it could not be written */
    enum error_code code; /* ERROR_NONE: an upstream's own error went back */
    bool effect_unknown;  /* it can be resolved as executed or not_executed, not only dismissed */
    struct buffer summary;
    const struct ledger *ledger; /* copied when it is handed over: who called, and what was tried */
};

enum settled_as {
    SETTLED_FREE, /* nothing happened, or nothing that matters */
    SETTLED_DONE,
    SETTLED_UNKNOWN,
};

/* Ends a claim, opens an escalation, or both at once. Records that are no longer unknown close the
 * escalation that they had, as resolved by a verification. */
struct settlement {
    struct store_task task;
    struct claim *claim; /* optional */
    enum settled_as as;
    const struct stored_answer *answer; /* optional with SETTLED_DONE; borrowed until done */
    struct escalation *escalation;      /* required with SETTLED_UNKNOWN; borrowed until done */
};

/* The claim is let go even when this fails. The settlement is then written before anything else
 * is; if the process ends first, the side effect counts as unknown. */
void store_settle(struct store *store, struct settlement *settlement);

/* The last good answers of tools: for each id, one for each value of the headers in its Vary. */

/* Takes *answer and copies request. It is dropped when the store is busy or failing. */
void store_keep_stale(struct store *store, const struct digest *id, const struct headers *request,
                      struct stored_answer *answer, int64_t keep_ms);

struct stale_search {
    struct store_task task;
    struct digest id;
    struct headers request; /* from headers_copy; the caller frees it, and answer */
    int64_t max_age_ms;
    bool found;
    struct stored_answer answer;
};

void store_find_stale(struct store *store, struct stale_search *search);

/* The tokens of tenants that have a daily budget. A shared store keeps none. */

struct daily_tokens {
    char tenant[NAME_SIZE];
    int64_t day; /* since 1970, in UTC */
    int64_t tokens;
};

/* Written with the next round, or with a later one if that fails. */
void store_add_daily_tokens(struct store *store, const char *tenant, int64_t day, int64_t tokens);

/* The one function here that waits for the disk. The caller frees the array. */
struct daily_tokens *store_read_daily_tokens(struct store *store, int64_t day, size_t *count);

enum { STORE_WARNING_KINDS = 3 };

/* How it is doing, as of its last round of work. */
struct store_report {
    const char *problem; /* NULL, or as in a task */
    bool open;
    bool shared; /* it is in Redis, and has no size */
    /* Each NULL, or static words on a setting of Redis that breaks a promise. */
    const char *warnings[STORE_WARNING_KINDS];
    int64_t size; /* the bytes in use, which store.max_size limits */
    int64_t open_escalations;
    int64_t opened_escalations; /* since the start, like the next three */
    int64_t commits;
    int64_t failures; /* of tasks */
    int64_t evictions;
    int64_t waiting;   /* duplicates */
    int64_t unwritten; /* settlements */
};

struct store_report store_report(struct store *store);
