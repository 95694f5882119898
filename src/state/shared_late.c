/* The settlement of a claim whose lease is gone. Others may have acted on its records since, and
 * it may itself have been written before, with only the reply lost. What it knows is still true. */
#include "state/shared.h"

/* A derived key stands for its reworded duplicates too. */
static bool is_same_request(const struct claim_state *state, const struct record *record)
{
    return record->name.kind == RECORD_DERIVED ||
           digest_equal(&record->fingerprint, &state->record.fingerprint);
}

/* It ran. That outranks whatever another call is finding out, which loses its lease. */
static void settle_done(struct store *store, const struct claim_state *state, size_t i,
                        const struct stored_answer *answer)
{
    struct batch *batch = store->shared->batch;
    const struct digest *id = &state->names[i].id;
    struct record record;
    if (!shared_get_record(batch, id, &record)) {
        if (!lease_exists(store, id))
            claim_write(store, state, i, RECORD_DONE, answer);
        return;
    }
    if (!is_same_request(state, &record) || (record.state == RECORD_DONE && record.status != 0))
        return;
    if (record.state != RECORD_DONE) {
        lease_break(store, id);
        shared_get_record(batch, id, &record);
    }
    claim_write(store, state, i, RECORD_DONE, answer);
    if (record.escalation[0]) {
        struct digest escalation = escalation_lock(record.escalation);
        lease_break(store, &escalation);
        escalation_close_verified(store, record.escalation, ESCALATION_EXECUTED,
                                  answer_to_keep(store, answer));
    }
}

static bool is_own(const struct claim_state *state, const struct record *record)
{
    return strcmp(record->sender, state->token) == 0;
}

/* It did nothing. That frees the records only if no other call may have sent the request since. */
static void settle_free(struct store *store, const struct claim_state *state, size_t i)
{
    struct batch *batch = store->shared->batch;
    struct record record;
    if (!shared_get_record(batch, &state->names[i].id, &record) || !is_own(state, &record))
        return;
    if (!record.escalation[0]) {
        store->tables->records_delete(batch, &record.name.id);
        return;
    }
    struct bytes ids;
    struct record other;
    for (shared_blocked(batch, record.escalation, &ids);
         shared_next_blocked(batch, record.escalation, &ids, &other);)
        if (!is_own(state, &other))
            return;
    escalation_close_verified(store, record.escalation, ESCALATION_NOT_EXECUTED, NULL);
}

void late_settle(struct store *store, const struct claim_state *state, enum settled_as as,
                 const struct stored_answer *answer)
{
    for (size_t i = 0; i < state->name_count; i++)
        if (as == SETTLED_DONE)
            settle_done(store, state, i, answer);
        else if (as == SETTLED_FREE)
            settle_free(store, state, i);
}

bool late_records_are_vacant(struct store *store, const struct claim_state *state)
{
    for (size_t i = 0; i < state->name_count; i++) {
        struct record record;
        if (lease_exists(store, &state->names[i].id) ||
            (shared_get_record(store->shared->batch, &state->names[i].id, &record) &&
             !is_own(state, &record)))
            return false;
    }
    return true;
}

void late_note_end(struct store *store, const struct claim_state *state)
{
    for (size_t i = 0; i < state->name_count; i++) {
        struct record record;
        if (!shared_get_record(store->shared->batch, &state->names[i].id, &record) ||
            !is_own(state, &record))
            continue;
        record.busy_until_ms = state->record.busy_until_ms;
        shared_put_record(store->shared->batch, &record);
    }
}
