/* tables.h: the store's rows, and all of its SQL. It decides nothing. Times are wall times. */
#pragma once
#include "state/database.h"
#include "state/escalations.h"

extern const struct database_format STORE_FORMAT;

/* These numbers are stored. */
enum record_state { RECORD_RUNNING, RECORD_UNKNOWN, RECORD_DONE };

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
    /* These three are borrowed, and only written. */
    const char *request;
    const char *session;
    const char *caller;
};

/* An expired one is not found. */
bool records_get(struct database *db, const struct record_name *name, int64_t now_ms,
                 struct record *record);

/* Replaces the record and its answer, which is optional. */
void records_put(struct database *db, const struct record *record,
                 const struct stored_answer *answer);
void records_delete(struct database *db, const struct digest *id);
void records_redirect(struct database *db, const struct digest *id, const struct intent *intent);

enum answer_found { ANSWER_ABSENT, ANSWER_READ, ANSWER_OVER_BUDGET };

/* answer starts empty, with the budget of its body set. */
enum answer_found records_get_answer(struct database *db, const struct digest *id,
                                     struct stored_answer *answer);

/* These three act on all the records of one escalation. */
void records_mark_done(struct database *db, const char *escalation, int64_t now_ms,
                       const struct stored_answer *answer);
void records_free(struct database *db, const char *escalation);
void records_start_expiry(struct database *db, const char *escalation, int64_t now_ms);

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

int64_t checkpoints_forget(struct database *db, const char *session);
void checkpoints_find(struct database *db, int64_t now_ms, struct session_search *search);

/* Of one that exists, only the state is changed. */
void escalations_put(struct database *db, const struct escalation_record *record);
void escalations_find(struct database *db, enum escalation_filter filter, const char *id,
                      int64_t limit, struct escalation_list *found);
void escalations_note_notice(struct database *db, const char *id, int64_t next_due_ms);
int64_t escalations_count_open(struct database *db);

struct stale_name {
    struct digest id;
    struct digest variant; /* of the id, vary, and the request's values for it */
    struct buffer vary;
};

void stale_put(struct database *db, const struct stale_name *name,
               const struct stored_answer *answer, int64_t now_ms, int64_t keep_ms);

/* Sets vary to that of the id's newest answer. */
void stale_get_vary(struct database *db, struct stale_name *name);
enum answer_found stale_get(struct database *db, const struct stale_name *name, int64_t now_ms,
                            int64_t max_age_ms, struct stored_answer *answer);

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
