/* Who holds a record in a fleet. A claim's lease is one value, written under each id that it locks
 * and ranked by its end in an index. A lock counts as held for as long as its key is there,
 * whatever the time: only leases_end_lapsed looks at the clock. */
#include "base/alloc.h"
#include "state/packing.h"
#include "state/shared.h"

/* With the format in its name, so that no version ends a lease that it cannot read. */
#define LEASES ((struct key){"leases:1"})

enum { LAPSED_STEP = 64 };

struct lease {
    char token[ESCALATION_ID_SIZE];
    struct digest fingerprint;
    size_t lock_count;
    struct digest locks[CLAIM_MAX_LOCKS];
};

static void pack_lease(struct packer *packer, struct lease *lease)
{
    pack_array(packer, lease->token, sizeof lease->token);
    pack_digest(packer, &lease->fingerprint);
    size_t count = (size_t)pack_number(packer, (int64_t)lease->lock_count);
    lease->lock_count = count < CLAIM_MAX_LOCKS ? count : CLAIM_MAX_LOCKS;
    for (size_t i = 0; i < lease->lock_count; i++)
        pack_digest(packer, &lease->locks[i]);
}

/* Returns the problem. */
static const char *unpack(struct bytes value, struct lease *lease)
{
    struct packer packer = packer_of('l', value);
    *lease = (struct lease){0};
    pack_lease(&packer, lease);
    return packer.problem;
}

static struct key lock_key(const struct digest *id)
{
    return key_of("lock", id);
}

void leases_want(struct store *store, const struct claim_state *state)
{
    for (size_t i = 0; i < state->name_count; i++) {
        batch_want(store->shared->batch, lock_key(&state->names[i].id));
        shared_want_record(store->shared->batch, &state->names[i].id, state->lease.len == 0);
    }
}

bool lease_exists(struct store *store, const struct digest *id)
{
    return batch_get(store->shared->batch, lock_key(id)).len > 0;
}

static void join(struct claim_states *list, struct claim_state *state)
{
    state->list = list;
    TAILQ_INSERT_TAIL(list, state, link);
}

void lease_forget(struct claim_state *state)
{
    if (state->list)
        TAILQ_REMOVE(state->list, state, link);
    state->list = NULL;
}

struct claim_state *lease_stand_in(struct store *store, const struct digest *id)
{
    struct bytes value = batch_get(store->shared->batch, lock_key(id));
    if (value.len == 0)
        return NULL;
    struct lease lease;
    const char *problem = unpack(value, &lease);
    if (problem) {
        batch_refuse(store->shared->batch, problem);
        return NULL;
    }
    struct claim_state *state = alloc_zeroed(1, sizeof *state);
    state->record.fingerprint = lease.fingerprint;
    buffer_append(&state->lease, value);
    join(&store->shared->stand_ins, state);
    return state;
}

static void dismiss(struct store *store, struct claim_state *stand_in)
{
    claim_let_go(store, stand_in);
    claim_state_free(stand_in);
}

void stand_ins_want(struct store *store)
{
    struct claim_state *state;
    TAILQ_FOREACH(state, &store->shared->stand_ins, link)
    batch_want(store->shared->batch, lock_key(&state->locks[0].id));
}

void stand_ins_poll(struct store *store, bool all)
{
    struct shared *shared = store->shared;
    for (struct claim_state *state = TAILQ_FIRST(&shared->stand_ins), *next; state; state = next) {
        next = TAILQ_NEXT(state, link);
        if (all || !bytes_equal(batch_peek(shared->batch, lock_key(&state->locks[0].id)),
                                buffer_bytes(&state->lease)))
            dismiss(store, state);
    }
}

void stand_ins_drop_unused(struct store *store)
{
    struct shared *shared = store->shared;
    for (struct claim_state *state = TAILQ_FIRST(&shared->stand_ins), *next; state; state = next) {
        next = TAILQ_NEXT(state, link);
        if (state->waiter_count == 0)
            dismiss(store, state);
    }
}

void lease_extend(struct store *store, const struct claim_state *state)
{
    batch_rank(store->shared->batch, LEASES, buffer_bytes(&state->lease),
               store->now_ms + store->shared->lease_ms);
}

/* Short of the lease itself, since the two clocks may run at different speeds, and an attempt needs
 * a moment to leave. */
void lease_confirm(struct store *store, struct claim_state *state, bool kept)
{
    const struct shared *shared = store->shared;
    state->sure_until_ms = kept ? shared->round_began_ms + shared->lease_ms * 3 / 4 : 0;
}

void lease_take(struct store *store, struct claim_state *state)
{
    struct lease lease = {.fingerprint = state->record.fingerprint,
                          .lock_count = state->lock_count};
    memcpy(lease.token, state->token, sizeof lease.token);
    for (size_t i = 0; i < state->lock_count; i++)
        lease.locks[i] = state->locks[i].id;
    struct packer packer = packer_for('l');
    pack_lease(&packer, &lease);
    struct bytes value = packer_finish(&packer);
    state->lease = packer.out;
    lease_extend(store, state);
    for (size_t i = 0; i < lease.lock_count; i++)
        batch_set(store->shared->batch, lock_key(&lease.locks[i]), value, NEVER_MS);
    join(&store->shared->holders, state);
    lease_confirm(store, state, true);
}

/* Returns whether all of the lease's locks were still its own. */
static bool visit_locks(struct batch *batch, struct bytes value, bool release)
{
    struct lease lease;
    bool kept = !unpack(value, &lease);
    for (size_t i = 0; i < lease.lock_count; i++) {
        bool own = bytes_equal(batch_get(batch, lock_key(&lease.locks[i])), value);
        if (own && release)
            batch_delete(batch, lock_key(&lease.locks[i]));
        kept &= own;
    }
    if (release)
        batch_unrank(batch, LEASES, value);
    return kept;
}

bool lease_is_kept(struct store *store, const struct claim_state *state)
{
    return visit_locks(store->shared->batch, buffer_bytes(&state->lease), false);
}

bool lease_give_up(struct store *store, const struct claim_state *state)
{
    return visit_locks(store->shared->batch, buffer_bytes(&state->lease), true);
}

void leases_renew(struct store *store)
{
    struct claim_state *state;
    TAILQ_FOREACH(state, &store->shared->holders, link)
    {
        for (size_t i = 0; i < state->lock_count; i++)
            batch_expect(store->shared->batch, lock_key(&state->locks[i].id),
                         buffer_bytes(&state->lease));
        lease_extend(store, state);
        shared_end_step(store, state);
    }
}

/* Its holder may be alive and only cut off, so its attempt may go on until it times out. */
static void end_lease(struct store *store, struct bytes value)
{
    struct batch *batch = store->shared->batch;
    struct lease lease;
    unpack(value, &lease);
    visit_locks(batch, value, true);
    for (size_t i = 0; i < lease.lock_count; i++) {
        struct record record;
        if (!shared_get_record(batch, &lease.locks[i], &record) ||
            strcmp(record.sender, lease.token) != 0)
            continue;
        if (record.state == RECORD_RUNNING) {
            escalate_interrupted(store, lease.token, "A replica of Breakwater went silent",
                                 record.intent.upstream, record.caller);
            memcpy(record.escalation, lease.token, sizeof record.escalation);
            record.state = RECORD_UNKNOWN;
            record.changed_ms = store->now_ms;
        }
        record.busy_until_ms =
            later(record.busy_until_ms, store->now_ms + record.intent.attempt_ms);
        shared_put_record(batch, &record);
    }
}

void lease_break(struct store *store, const struct digest *id)
{
    struct bytes value = batch_get(store->shared->batch, lock_key(id));
    if (value.len > 0)
        end_lease(store, value);
}

/* A lock whose entry in the index was lost would never end. */
static const char ADOPT[] =
    "local index = prefix .. 'store:' .. ARGV[1]\n"
    "for i = 3, #ARGV do redis.pcall('ZADD', index, 'NX', ARGV[2], ARGV[i]) end";

static void ignore_reply(void *context, const struct redis_reply *reply)
{
    (void)context;
    (void)reply;
}

static void adopt_awaited(struct store *store)
{
    if (TAILQ_EMPTY(&store->shared->stand_ins))
        return;
    struct redis_args args = {0};
    redis_add_text(&args, LEASES.text);
    redis_add_int(&args, store->now_ms + store->shared->lease_ms);
    struct claim_state *state;
    TAILQ_FOREACH(state, &store->shared->stand_ins, link)
    redis_add(&args, buffer_bytes(&state->lease));
    batch_eval(store->shared->batch, ADOPT, &args, ignore_reply, NULL);
}

void leases_end_lapsed(struct store *store)
{
    struct batch *batch = store->shared->batch;
    adopt_awaited(store);
    struct listing listing = batch_list(batch, LEASES, LAPSED_STEP);
    size_t count = 0;
    for (; count < listing.count && listing.items[count].rank <= store->now_ms; count++) {
        struct lease lease;
        unpack(listing.items[count].member, &lease);
        for (size_t i = 0; i < lease.lock_count; i++) {
            batch_want(batch, lock_key(&lease.locks[i]));
            shared_want_record(batch, &lease.locks[i], false);
        }
    }
    for (size_t i = 0; i < count; i++) {
        /* Its holder may renew it before this commit arrives, and then goes on sending. */
        batch_expect_rank(batch, LEASES, listing.items[i].member, store->now_ms);
        end_lease(store, listing.items[i].member);
        if (shared_end_step(store, NULL))
            continue;
        /* A record that cannot be read blocks its key by itself. */
        visit_locks(batch, listing.items[i].member, true);
        shared_end_step(store, NULL);
    }
    if (count == LAPSED_STEP)
        store->shared->upkeep_due_ms = 0;
}
