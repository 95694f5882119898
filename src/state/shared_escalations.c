/* Escalations as keys in Redis, with an index of the open, the closed and the unposted ones. */
#include "state/packing.h"
#include "state/shared.h"

#include <stdio.h>

#define CLOSED_ESCALATIONS ((struct key){"closed"})
#define UNPOSTED_ESCALATIONS ((struct key){"unposted"})

enum { MAX_BLOCKED = 1024 };

struct stored_escalation {
    struct escalation_record record;
    int64_t rank;
    int64_t expires_ms;
    struct bytes blocked;
};

static struct key escalation_key(struct bytes id)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "escalation:%.*s",
             BYTES_ARG(bytes_take(id, ESCALATION_ID_SIZE)));
    return key;
}

static void pack_escalation(struct packer *packer, struct stored_escalation *stored)
{
    struct escalation_record *record = &stored->record;
    pack_array(packer, record->id, sizeof record->id);
    record->state =
        (enum escalation_state)pack_within(packer, record->state, 0, ESCALATION_DISMISSED);
    record->effect_unknown = pack_number(packer, record->effect_unknown);
    record->verified = pack_number(packer, record->verified);
    record->opened_ms = pack_within(packer, record->opened_ms, 0, STORED_NUMBER_MAX);
    record->closed_ms = pack_within(packer, record->closed_ms, 0, INT64_MAX);
    record->notice_due_ms = pack_within(packer, record->notice_due_ms, 0, INT64_MAX);
    record->notices = pack_within(packer, record->notices, 0, INT32_MAX);
    record->error = pack_text(packer, record->error);
    record->summary = pack_text(packer, record->summary);
    record->caller = pack_text(packer, record->caller);
    record->tried = pack_text(packer, record->tried);
    stored->rank = pack_number(packer, stored->rank);
    stored->expires_ms = pack_number(packer, stored->expires_ms);
    stored->blocked = pack_bytes(packer, stored->blocked);
}

/* Returns the problem. */
static const char *unpack(struct bytes value, struct stored_escalation *stored)
{
    struct packer packer = packer_of('e', value);
    *stored = (struct stored_escalation){0};
    pack_escalation(&packer, stored);
    return packer.problem;
}

static bool get(struct batch *batch, const char *id, struct stored_escalation *stored)
{
    struct bytes value = batch_get(batch, escalation_key(bytes_of(id)));
    const char *problem = unpack(value, stored);
    if (problem && value.len > 0)
        batch_refuse(batch, problem);
    return !problem;
}

static void put(struct batch *batch, struct stored_escalation *stored)
{
    const struct escalation_record *record = &stored->record;
    struct packer packer = packer_for('e');
    pack_escalation(&packer, stored);
    struct bytes id = bytes_of(record->id);
    batch_set(batch, escalation_key(id), packer_finish(&packer), stored->expires_ms);
    buffer_free(&packer.out);
    if (record->state == ESCALATION_OPEN) {
        batch_rank(batch, OPEN_ESCALATIONS, id, stored->rank);
    } else {
        batch_unrank(batch, OPEN_ESCALATIONS, id);
        batch_rank(batch, CLOSED_ESCALATIONS, id, stored->rank);
        batch_rank_until(batch, CLOSED_ESCALATIONS, id, stored->expires_ms);
    }
    if (record->notice_due_ms == NEVER_MS) {
        batch_unrank(batch, UNPOSTED_ESCALATIONS, id);
    } else {
        batch_rank(batch, UNPOSTED_ESCALATIONS, id, record->notice_due_ms);
        batch_rank_until(batch, UNPOSTED_ESCALATIONS, id, stored->expires_ms);
    }
}

void shared_put_escalation(void *db, const struct escalation_record *record)
{
    struct stored_escalation stored;
    if (!get(db, record->id, &stored))
        stored = (struct stored_escalation){.record = *record, .rank = batch_next_rank(db)};
    stored.record.state = record->state;
    stored.record.verified = record->verified;
    stored.record.closed_ms = record->closed_ms;
    bool is_open = record->state == ESCALATION_OPEN;
    stored.expires_ms = is_open ? NEVER_MS : record->closed_ms + KEEP_CLOSED_MS;
    put(db, &stored);
}

void shared_note_notice(void *db, const char *id, int64_t next_due_ms)
{
    struct stored_escalation stored;
    if (!get(db, id, &stored))
        return;
    stored.record.notices++;
    stored.record.notice_due_ms = next_due_ms;
    put(db, &stored);
}

/* Whoever finds one due has it to itself for a while: to the others it is not due yet. */
static void take_unposted(struct batch *batch, struct escalation_list *found)
{
    struct listing listing = batch_list(batch, UNPOSTED_ESCALATIONS, 1);
    if (listing.count == 0)
        return;
    struct stored_escalation stored;
    if (unpack(batch_get(batch, escalation_key(listing.items->member)), &stored) ||
        stored.record.notice_due_ms == NEVER_MS) {
        batch_unrank(batch, UNPOSTED_ESCALATIONS, listing.items->member);
        return;
    }
    bool is_due = stored.record.notice_due_ms <= batch_now_ms(batch);
    /* The finder judges by the round's time, which may be earlier than the batch's is by now. */
    if (is_due)
        stored.record.notice_due_ms = 0;
    escalation_list_add(found, &stored.record);
    if (!is_due)
        return;
    stored.record.notice_due_ms = batch_now_ms(batch) + NOTICE_TURN_MS;
    put(batch, &stored);
}

static void list_newest(struct batch *batch, enum escalation_filter filter, int64_t limit,
                        struct escalation_list *found)
{
    struct listing open = {0};
    struct listing closed = {0};
    if (filter != FIND_CLOSED)
        open = batch_list(batch, OPEN_ESCALATIONS, -limit);
    if (filter != FIND_OPEN)
        closed = batch_list(batch, CLOSED_ESCALATIONS, -limit);
    for (size_t i = 0; i < open.count; i++)
        batch_want(batch, escalation_key(open.items[i].member));
    for (size_t i = 0; i < closed.count; i++)
        batch_want(batch, escalation_key(closed.items[i].member));
    while ((int64_t)found->count < limit && open.count + closed.count > 0) {
        bool open_is_next =
            open.count > 0 && (closed.count == 0 || open.items->rank > closed.items->rank);
        struct listing *next = open_is_next ? &open : &closed;
        struct key key = escalation_key(next->items->member);
        struct bytes value = batch_peek(batch, key);
        struct stored_escalation stored;
        /* One that was closed between the two lists is in both. */
        if (!unpack(value, &stored) && (stored.record.state == ESCALATION_OPEN) == open_is_next)
            escalation_list_add(found, &stored.record);
        if (value.len == 0 && open_is_next) {
            batch_expect(batch, key, value);
            batch_unrank(batch, OPEN_ESCALATIONS, next->items->member);
        }
        next->items++;
        next->count--;
    }
}

void shared_find_escalations(void *db, enum escalation_filter filter, const char *id, int64_t limit,
                             struct escalation_list *found)
{
    struct stored_escalation stored;
    if (filter == FIND_UNPOSTED)
        take_unposted(db, found);
    else if (filter != FIND_BY_ID)
        list_newest(db, filter, limit, found);
    else if (get(db, id, &stored))
        escalation_list_add(found, &stored.record);
}

static bool take_digest(struct bytes *ids, struct digest *id)
{
    if (ids->len < sizeof id->bytes)
        return false;
    memcpy(id->bytes, ids->data, sizeof id->bytes);
    *ids = bytes_skip(*ids, sizeof id->bytes);
    return true;
}

void shared_block(struct batch *batch, const char *escalation, const struct digest *id,
                  int64_t until_ms)
{
    struct stored_escalation stored;
    if (!get(batch, escalation, &stored))
        return;
    bool is_listed = false;
    struct digest other;
    for (struct bytes ids = stored.blocked; !is_listed && take_digest(&ids, &other);)
        is_listed = digest_equal(id, &other);
    bool lasts_longer = until_ms != NEVER_MS && until_ms > stored.expires_ms;
    if (is_listed && !lasts_longer)
        return;
    struct buffer blocked = {0};
    buffer_append(&blocked, stored.blocked);
    if (!is_listed)
        buffer_append(&blocked, digest_bytes(id));
    if (blocked.len > MAX_BLOCKED * sizeof id->bytes)
        batch_refuse(batch, "too many keys wait for one escalation");
    stored.blocked = buffer_bytes(&blocked);
    stored.expires_ms = lasts_longer ? until_ms : stored.expires_ms;
    put(batch, &stored);
    buffer_free(&blocked);
}

void shared_blocked(struct batch *batch, const char *escalation, struct bytes *ids)
{
    struct stored_escalation stored;
    *ids = get(batch, escalation, &stored) ? stored.blocked : NO_BYTES;
    struct digest id;
    for (struct bytes rest = *ids; take_digest(&rest, &id);)
        shared_want_record(batch, &id, false);
}

bool shared_next_blocked(struct batch *batch, const char *escalation, struct bytes *ids,
                         struct record *record)
{
    for (struct digest id; take_digest(ids, &id);)
        if (shared_get_record(batch, &id, record) && strcmp(record->escalation, escalation) == 0)
            return true;
    return false;
}
