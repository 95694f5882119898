/* escalations.h: the store's side for operators: escalations, and the checkpoints of sessions.
 * Times are wall times. Nothing here creates a store that does not exist yet. */
#pragma once
#include "state/store.h"

/* These numbers are stored. */
enum escalation_state {
    ESCALATION_OPEN = 0,
    ESCALATION_EXECUTED = 1,
    ESCALATION_NOT_EXECUTED = 2,
    ESCALATION_DISMISSED = 3,
};

const char *escalation_state_name(enum escalation_state state);

/* The state that a person means by word, in any case and with - or _; ESCALATION_OPEN for none. */
enum escalation_state resolution_named(struct bytes word);

struct escalation_record {
    char id[ESCALATION_ID_SIZE];
    enum escalation_state state;
    bool effect_unknown;
    bool verified; /* closed by a later call, not by a person */
    int64_t opened_ms;
    int64_t closed_ms;     /* NEVER_MS while it is open */
    int64_t notice_due_ms; /* NEVER_MS when there is nothing to post */
    int64_t notices;       /* posts that were tried */
    const char *error;     /* a code's name, or "" */
    const char *summary;
    const char *caller; /* a JSON object */
    const char *tried;  /* a JSON array */
};

/* Owns its records and their texts. Zero it to start. */
struct escalation_list {
    struct escalation_record *items;
    size_t count;
};

/* Appends a copy. */
void escalation_list_add(struct escalation_list *list, const struct escalation_record *record);
void escalation_list_free(struct escalation_list *list);

enum escalation_filter {
    FIND_OPEN, /* these three give the newest first */
    FIND_CLOSED,
    FIND_ALL,
    FIND_BY_ID,
    /* The one that is due first. If it is due already, no other replica finds it so for
     * NOTICE_TURN_MS. */
    FIND_UNPOSTED,
};

enum { NOTICE_TURN_MS = 20000 };

struct escalation_search {
    struct store_task task;
    enum escalation_filter filter;
    char id[ESCALATION_ID_SIZE]; /* with FIND_BY_ID */
    int64_t limit;
    struct escalation_list found; /* the caller frees it, as in those below */
    int64_t now_ms;               /* by the clock that their times are from */
};

void store_find_escalations(struct store *store, struct escalation_search *search);

enum resolution_result {
    RESOLUTION_MADE, /* now, or the same one before */
    RESOLUTION_NOT_FOUND,
    RESOLUTION_NOT_OFFERED, /* no effect is in doubt, so it can only be dismissed */
    RESOLUTION_TOO_LATE,    /* it was resolved otherwise */
    RESOLUTION_IN_USE,      /* a call holds its records */
};

struct resolution {
    struct store_task task;
    char id[ESCALATION_ID_SIZE];
    enum escalation_state state;
    enum resolution_result result;
    struct escalation_list found; /* that one, as it is afterwards */
};

void store_resolve_escalation(struct store *store, struct resolution *resolution);

/* Counts one post, and says when the next is due. */
struct notice_result {
    struct store_task task;
    char id[ESCALATION_ID_SIZE];
    int64_t again_in_ms; /* or NEVER_MS */
};

void store_note_notice(struct store *store, struct notice_result *result);

/* Is done once escalations have been opened or closed since the last one. One at a time. */
struct escalation_watch {
    struct store_task task;
    struct escalation_list changed;
};

void store_watch(struct store *store, struct escalation_watch *watch);

/* Ends the watch under way, and makes any later one end at once. */
void store_stop_watching(struct store *store);

enum { SESSION_MAX_SHOWN = 1000 };

struct checkpoint {
    const char *caller; /* a JSON object */
    bool settled;
    bool side_effect;
    int status; /* 0 when no answer is known */
    int64_t claimed_ms;
    char escalation[ESCALATION_ID_SIZE];
};

struct session_search {
    struct store_task task;
    const char *session;
    bool forget; /* first drops those that are settled */
    int64_t forgotten;
    int64_t total;
    struct checkpoint *checkpoints; /* oldest first, up to SESSION_MAX_SHOWN */
    size_t count;
};

void store_find_session(struct store *store, struct session_search *search);

/* Frees what was found. */
void session_search_free(struct session_search *search);
