/* tables.h: the store's rows, and all of its SQL. It decides nothing. Times are wall times. */
#pragma once
#include "state/database.h"
#include "state/escalations.h"

/* These numbers are stored. */
enum record_state { RECORD_RUNNING = 0, RECORD_UNKNOWN = 1, RECORD_DONE = 2 };

struct record {
    struct record_name name;
    struct digest fingerprint;
    enum record_state state;
    bool side_effect;
    int status; /* of its answer, kept or not; 0 with none */
    int64_t claimed_ms;
    int64_t changed_ms;
    int64_t expires_ms;
    int64_t keep_ms;
    char escalation[ESCALATION_ID_SIZE];
    struct intent intent;
    /* Only Redis keeps these two: the token of the last claim that may have sent the request, and
     * until when an attempt of one that lost its lease may be under way. */
    char sender[ESCALATION_ID_SIZE];
    int64_t busy_until_ms;
    /* These three are borrowed, and records_get may leave them out. */
    const char *request;
    const char *session;
    const char *caller;
};

enum answer_found { ANSWER_ABSENT, ANSWER_READ, ANSWER_OVER_BUDGET };

struct stale_name {
    struct digest id;
    struct digest variant; /* of the id, vary, and the request's values for it */
    struct buffer vary;
};

/* What the file and Redis both keep. db is a database or a batch. */
struct tables {
    /* An expired one is not found. */
    bool (*records_get)(void *db, const struct record_name *name, int64_t now_ms,
                        struct record *record);
    /* Replaces the record and its answer, which is optional. */
    void (*records_put)(void *db, const struct record *record, const struct stored_answer *answer);
    void (*records_delete)(void *db, const struct digest *id);
    void (*records_redirect)(void *db, const struct digest *id, const struct intent *intent);
    /* answer starts empty, with the budget of its body set. */
    enum answer_found (*records_get_answer)(void *db, const struct digest *id,
                                            struct stored_answer *answer);

    /* These three act on all the records of one escalation. */
    void (*records_mark_done)(void *db, const char *escalation, int64_t now_ms,
                              const struct stored_answer *answer);
    void (*records_free)(void *db, const char *escalation);
    void (*records_start_expiry)(void *db, const char *escalation, int64_t now_ms);

    int64_t (*checkpoints_forget)(void *db, const char *session);
    void (*checkpoints_find)(void *db, const char *session, int64_t now_ms,
                             struct session_search *search);

    /* Of one that exists, only the state is changed. */
    void (*escalations_put)(void *db, const struct escalation_record *record);
    void (*escalations_find)(void *db, enum escalation_filter filter, const char *id, int64_t limit,
                             struct escalation_list *found);
    void (*escalations_note_notice)(void *db, const char *id, int64_t next_due_ms);

    void (*stale_put)(void *db, const struct stale_name *name, const struct stored_answer *answer,
                      int64_t now_ms, int64_t keep_ms);
    /* Sets vary to that of the id's newest answer. */
    void (*stale_get_vary)(void *db, struct stale_name *name);
    enum answer_found (*stale_get)(void *db, const struct stale_name *name, int64_t now_ms,
                                   int64_t max_age_ms, struct stored_answer *answer);
};

/* The rest is the file's alone. */

extern const struct database_format STORE_FORMAT;
extern const struct tables FILE_TABLES;

struct running_record {
    struct digest id;
    char request[REQUEST_ID_SIZE];
    char upstream[NAME_SIZE];
    char *caller;
};

/* Those of one request are together. The caller frees the array, and each caller. */
struct running_record *records_running(struct database *db, size_t *count);
void records_mark_unknown(struct database *db, const struct digest *id, const char *escalation,
                          int64_t now_ms);
int64_t escalations_count_open(struct database *db);

/* Before the other two: makes their table if the file has none, and drops the days before today. */
void daily_prepare(struct database *db, int64_t today);
void daily_add(struct database *db, const struct daily_tokens *row);
struct daily_tokens *daily_read(struct database *db, int64_t day, size_t *count);

/* What can be deleted to make room, the least missed first. */
enum litter {
    LITTER_EXPIRED_RECORDS,
    LITTER_STALE_ANSWERS,
    LITTER_CLOSED_ESCALATIONS, /* that no record names */
    LITTER_REPEATABLE_CHECKPOINTS,
    LITTER_ANSWERS,
    LITTER_KINDS,
};

/* Deletes up to limit of the oldest that expired (an escalation: was closed) by until_ms. Returns
 * how many. */
int64_t tables_sweep(struct database *db, enum litter litter, int64_t until_ms, int64_t limit);
