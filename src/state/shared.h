/* shared.h: the store of a fleet, in Redis. The same thread applies the same orders as with a file;
 * each is one step of a batch, and is applied again if another replica got in its way.
 *
 * What differs is who holds a record. That is written to Redis too, under a lease that the holder
 * renews, and any replica ends the leases that have run out. */
#pragma once
#include "state/batch.h"
#include "state/store_parts.h"

TAILQ_HEAD(claim_states, claim_state);

struct shared {
    struct redis *redis; /* a link of its own, so that large answers hold up no news of health */
    struct batch *batch;
    int64_t lease_ms;
    struct claim_states holders;   /* this replica's */
    struct claim_states stand_ins; /* for the holders elsewhere that duplicates here wait for */

    /* These times are monotonic. */
    int64_t round_began_ms;
    int64_t upkeep_due_ms;
    int64_t poll_due_ms;
    int64_t survey_due_ms;
    int64_t last_commit_ms;
    int64_t steady_since_ms; /* since when Redis has taken our writes without a break */
    bool short_of_memory;    /* so the rest is left to side effects */

    struct shared_step *steps; /* of this round */
    size_t step_count;
    int64_t opened_before; /* report.opened_escalations, before the step under way */
};

/* store_shared.c */

/* Ends a step that no order stands behind. renewed is optional: the claim whose lease it renews.
 * False if it was refused. */
bool shared_end_step(struct store *store, struct claim_state *renewed);

/* shared_survey.c: asks how Redis is set, and appends a line for each warning that is new. */
void shared_survey(struct store *store, struct buffer *lines);

/* shared_records.c */
extern const struct tables SHARED_TABLES;

struct key key_of(const char *kind, const struct digest *id);
void shared_want_record(struct batch *batch, const struct digest *id, bool with_answer);

/* With its texts, which last as long as the batch. */
bool shared_get_record(struct batch *batch, const struct digest *id, struct record *record);

/* Leaves its answer as it is. */
void shared_put_record(struct batch *batch, const struct record *record);

/* shared_escalations.c */
#define OPEN_ESCALATIONS ((struct key){"open"})

void shared_put_escalation(void *db, const struct escalation_record *record);
void shared_find_escalations(void *db, enum escalation_filter filter, const char *id, int64_t limit,
                             struct escalation_list *found);
void shared_note_notice(void *db, const char *id, int64_t next_due_ms);

/* Notes that an escalation blocks a record, and keeps it at least until then, if that ever ends. */
void shared_block(struct batch *batch, const char *escalation, const struct digest *id,
                  int64_t until_ms);

/* Sets *ids to the digests, end to end, of the records that it has blocked, and fetches those. */
void shared_blocked(struct batch *batch, const char *escalation, struct bytes *ids);

/* Takes the next of them that it still blocks. */
bool shared_next_blocked(struct batch *batch, const char *escalation, struct bytes *ids,
                         struct record *record);

/* shared_leases.c */
void leases_want(struct store *store, const struct claim_state *state);

/* Whether a call on any replica holds it. */
bool lease_exists(struct store *store, const struct digest *id);

/* Ends the lease on it, if there is one, as if that had run out. */
void lease_break(struct store *store, const struct digest *id);

/* These make steps of their own. */
void leases_renew(struct store *store);
void leases_end_lapsed(struct store *store);

/* When the commit that took or renewed it was applied, or found it gone. */
void lease_confirm(struct store *store, struct claim_state *state, bool kept);

/* Wakes the duplicates whose holder has let go, or with all, every one. */
void stand_ins_want(struct store *store);
void stand_ins_poll(struct store *store, bool all);
void stand_ins_drop_unused(struct store *store);
