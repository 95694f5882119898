/* Who may run a request, who gets its stored answer, and who waits. Which call holds a record is
 * known in memory: a file has one owner, and what a crash leaves running is escalated. In a fleet
 * the locks are in Redis too, and a stand-in takes here those that another replica holds. */
#include "base/alloc.h"
#include "state/store_parts.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>

enum { MAX_WAITING_FOR_ONE = 1024, MAX_WAITING = 8192 };

static int compare_digests(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

static void add_lock(struct store *store, struct claim_state *state, struct digest id)
{
    struct claim_lock *taken = &state->locks[state->lock_count++];
    *taken = (struct claim_lock){id, state};
    alloc_checked(tsearch(&taken->id, &store->locks, compare_digests));
}

static struct claim_state *holder_of(struct store *store, const struct digest *id)
{
    struct digest **found = (struct digest **)tfind(id, &store->locks, compare_digests);
    if (found)
        return CONTAINER_OF(*found, struct claim_lock, id)->holder;
    struct claim_state *stand_in = store->shared ? lease_stand_in(store, id) : NULL;
    if (stand_in)
        add_lock(store, stand_in, *id);
    return stand_in;
}

static void lock(struct store *store, struct claim_state *state, struct digest id)
{
    if (!holder_of(store, &id))
        add_lock(store, state, id);
}

struct digest escalation_lock(const char *escalation)
{
    struct digest id = {0};
    bytes_store((char *)id.bytes, sizeof id.bytes, bytes_of(escalation));
    return id;
}

bool record_is_held(struct store *store, const struct digest *id)
{
    return holder_of(store, id) != NULL;
}

bool escalation_is_held(struct store *store, const char *id)
{
    struct digest name = escalation_lock(id);
    return record_is_held(store, &name);
}

/* Queues again those that wait for holder or, without one, those that were withdrawn. */
static void wake(struct store *store, const struct claim_state *holder)
{
    struct orders woken = TAILQ_HEAD_INITIALIZER(woken);
    for (struct order *order = TAILQ_FIRST(&store->waiting), *next; order; order = next) {
        next = TAILQ_NEXT(order, link);
        struct claim_state *state = CONTAINER_OF(order, struct claim_state, order);
        if (holder ? state->awaited != holder : !state->withdrawn)
            continue;
        state->awaited->waiter_count--;
        store->report.waiting--;
        TAILQ_REMOVE(&store->waiting, order, link);
        TAILQ_INSERT_TAIL(&woken, order, link);
    }
    store_requeue(store, &woken);
}

void claims_end_withdrawn(struct store *store)
{
    wake(store, NULL);
}

void claim_let_go(struct store *store, struct claim_state *state)
{
    lease_forget(state);
    while (state->lock_count > 0)
        tdelete(&state->locks[--state->lock_count].id, &store->locks, compare_digests);
    if (state->waiter_count > 0)
        wake(store, state);
}

void claim_state_free(struct claim_state *state)
{
    free(state->session);
    buffer_free(&state->caller);
    buffer_free(&state->lease);
    free(state);
}

void claim_write(struct store *store, const struct claim_state *state, size_t i,
                 enum record_state as, const struct stored_answer *answer)
{
    struct record record = state->record;
    record.name = state->names[i];
    if (record.name.kind == RECORD_DERIVED)
        record.fingerprint = state->sent_fingerprint;
    record.state = as;
    record.changed_ms = store->now_ms;
    bool is_checkpoint = record.name.kind == RECORD_CHECKPOINT;
    if (as == RECORD_DONE) {
        record.expires_ms = store->now_ms + record.keep_ms;
        record.status = answer ? answer->status : 0;
        record.escalation[0] = record.intent.sent_key[0] = '\0';
    } else if (state->escalations[i][0]) {
        memcpy(record.escalation, state->escalations[i], sizeof record.escalation);
    }
    if (as == RECORD_DONE && !is_checkpoint)
        record.session = record.caller = NULL;
    answer = answer_to_keep(store, answer);
    /* What can be repeated is better run again than refused, or kept in a side effect's place. */
    if (as == RECORD_DONE && !record.side_effect && (store->sparing || (is_checkpoint && !answer)))
        store->tables->records_delete(store->db, &record.name.id);
    else
        store->tables->records_put(store->db, &record, answer);
}

/* What is stored under a claim's names. */
struct findings {
    struct record records[CLAIM_MAX_NAMES];
    bool found[CLAIM_MAX_NAMES];
    bool mismatch;
    const struct record *done;
    const struct record *unsettled;
    struct claim_state *holder;
};

static bool asks_otherwise(const struct claim_state *state, const struct record *record)
{
    return compare_digests(&state->record.fingerprint, &record->fingerprint) != 0;
}

static void look_up(struct store *store, const struct claim_state *state, size_t i,
                    struct findings *findings)
{
    const struct record_name *name = &state->names[i];
    struct record *record = &findings->records[i];
    struct claim_state *holder = holder_of(store, &name->id);
    if (holder) {
        findings->mismatch |= name->kind == RECORD_KEY && asks_otherwise(state, &holder->record);
        findings->holder = holder;
        return;
    }
    if (!store->tables->records_get(store->db, name, store->now_ms, record))
        return;
    bool differs = asks_otherwise(state, record);
    if (differs && name->kind == RECORD_DERIVED && record->status / 100 == 4)
        return;
    findings->found[i] = true;
    findings->mismatch |= differs && name->kind == RECORD_KEY;
    if (record->state == RECORD_DONE) {
        findings->done = record;
        return;
    }
    findings->unsettled = findings->unsettled ? findings->unsettled : record;
    struct digest escalation = escalation_lock(record->escalation);
    if (!findings->holder)
        findings->holder = holder_of(store, &escalation);
}

static void replay(struct store *store, struct claim_state *state, const struct findings *findings)
{
    struct claim *claim = state->claim;
    enum answer_found answer = ANSWER_ABSENT;
    for (size_t i = 0; i < state->name_count && answer == ANSWER_ABSENT; i++) {
        if (!findings->found[i])
            continue;
        answer = store->tables->records_get_answer(store->db, &state->names[i].id, &claim->answer);
        claim->answer.age_ms = later(0, store->now_ms - findings->records[i].changed_ms);
    }
    if (answer == ANSWER_OVER_BUDGET) {
        state->order.problem = NO_MEMORY_FOR_ANSWER;
        return;
    }
    claim->result = answer == ANSWER_READ ? CLAIM_ANSWERED : CLAIM_EXECUTED;
    /* The next duplicate may come with only the name that is new now. */
    for (size_t i = 0; i < state->name_count && !store->full; i++)
        if (!findings->found[i])
            claim_write(store, state, i, RECORD_DONE,
                        answer == ANSWER_READ ? &claim->answer : NULL);
}

static void take_over(struct store *store, struct claim_state *state,
                      const struct findings *findings)
{
    const struct record *first = findings->unsettled;
    struct claim *claim = state->claim;
    claim->result = CLAIM_UNSETTLED;
    claim->intent = state->record.intent = first->intent;
    claim->unsettled_ms = later(0, store->now_ms - first->claimed_ms);
    state->record.side_effect = true;
    state->record.claimed_ms = first->claimed_ms;
    state->record.expires_ms = first->expires_ms;
    memcpy(state->record.escalation, first->escalation, ESCALATION_ID_SIZE);
    memcpy(state->earlier_sender, first->sender, ESCALATION_ID_SIZE);
    for (size_t i = 0; i < state->name_count; i++) {
        const struct record *own = findings->found[i] ? &findings->records[i] : first;
        memcpy(state->escalations[i], own->escalation, ESCALATION_ID_SIZE);
        state->record.expires_ms = later(state->record.expires_ms, own->expires_ms);
        state->record.busy_until_ms = later(state->record.busy_until_ms, own->busy_until_ms);
        if (strcmp(own->sender, first->sender) != 0)
            state->earlier_sender[0] = '\0';
        lock(store, state, escalation_lock(own->escalation));
        if (own->name.kind == RECORD_DERIVED && asks_otherwise(state, own)) {
            claim->other_request = true;
            state->sent_fingerprint = own->fingerprint;
        }
    }
    if (state->record.busy_until_ms > 0)
        claim->busy_until_ms =
            later(0, clock_now_ms(&store->clock) + state->record.busy_until_ms - store->now_ms);
}

static void grant(struct store *store, struct claim_state *state, const struct findings *findings)
{
    state->claim->result = CLAIM_GRANTED;
    if (findings->unsettled)
        take_over(store, state, findings);
    enum record_state as = state->record.escalation[0] ? RECORD_UNKNOWN : RECORD_RUNNING;
    for (size_t i = 0; i < state->name_count; i++) {
        lock(store, state, state->names[i].id);
        if (state->record.side_effect)
            claim_write(store, state, i, as, NULL);
    }
    if (store->shared)
        lease_take(store, state);
}

/* False when too many wait already. */
static bool wait_for(struct store *store, struct claim_state *state, struct claim_state *holder)
{
    if (holder->waiter_count >= MAX_WAITING_FOR_ONE || store->report.waiting >= MAX_WAITING) {
        state->order.problem = "too many duplicates are waiting";
        return false;
    }
    state->claim->waited = true;
    state->awaited = holder;
    holder->waiter_count++;
    store->report.waiting++;
    TAILQ_INSERT_TAIL(&store->waiting, &state->order, link);
    return true;
}

static bool apply_claim(struct store *store, struct order *order)
{
    struct claim_state *state = CONTAINER_OF(order, struct claim_state, order);
    struct findings findings = {0};
    state->record.claimed_ms = store->now_ms;
    for (size_t i = 0; i < state->name_count; i++)
        look_up(store, state, i, &findings);

    if (state->withdrawn)
        state->claim->result = CLAIM_WITHDRAWN;
    else if (findings.mismatch)
        state->claim->result = CLAIM_MISMATCH;
    else if (findings.holder)
        return !wait_for(store, state, findings.holder);
    else if (findings.done)
        replay(store, state, &findings);
    else if (store->full && !findings.unsettled)
        order->problem = store->full;
    else
        grant(store, state, &findings);
    return true;
}

/* Sets all that apply_claim changes, except waited. */
static void begin(struct claim_state *state)
{
    struct claim *claim = state->claim;
    claim->result = CLAIM_FAILED;
    claim->intent = state->own_intent;
    claim->other_request = false;
    claim->busy_until_ms = 0;
    state->sent_fingerprint = claim->fingerprint;
    state->earlier_sender[0] = '\0';
    memset(state->escalations, 0, sizeof state->escalations);
    state->record = (struct record){
        .fingerprint = claim->fingerprint,
        .side_effect = claim->side_effect,
        .expires_ms = NEVER_MS,
        .keep_ms = claim->keep_ms,
        .intent = claim->intent,
        .request = state->request,
        .session = state->session,
        .caller = buffer_text(&state->caller),
    };
    memcpy(state->record.sender, state->token, ESCALATION_ID_SIZE);
}

static void retract_claim(struct store *store, struct order *order)
{
    struct claim_state *state = CONTAINER_OF(order, struct claim_state, order);
    claim_let_go(store, state);
    stored_answer_free(&state->claim->answer);
    buffer_free(&state->lease);
    begin(state);
}

/* The state itself is the asking thread's to free. */
static struct claim_state *copy_for_undoing(struct claim_state *state)
{
    struct claim_state *copy = alloc_zeroed(1, sizeof *copy);
    *copy = (struct claim_state){.name_count = state->name_count,
                                 .record = state->record,
                                 .sent_fingerprint = state->sent_fingerprint,
                                 .session = state->session,
                                 .caller = state->caller,
                                 .lease = state->lease};
    memcpy(copy->names, state->names, sizeof copy->names);
    memcpy(copy->escalations, state->escalations, sizeof copy->escalations);
    memcpy(copy->token, state->token, sizeof copy->token);
    memcpy(copy->earlier_sender, state->earlier_sender, sizeof copy->earlier_sender);
    copy->record.request = NULL;
    state->session = NULL;
    state->caller = state->lease = (struct buffer){0};
    return copy;
}

static void finish_claim(struct store *store, struct order *order)
{
    struct claim_state *state = CONTAINER_OF(order, struct claim_state, order);
    if (order->doubts > 0 && state->lease.len > 0)
        unwritten_add_undoing(store, copy_for_undoing(state),
                              state->claim->result == CLAIM_UNSETTLED);
    if (order->problem) {
        state->claim->result = CLAIM_FAILED;
        stored_answer_free(&state->claim->answer);
        claim_let_go(store, state);
    }
    task_hand_back(order->task, order->problem);
}

/* The state is freed on the asking thread, which may withdraw until this moment. */
static void on_claim_back(struct job *job)
{
    struct claim *claim = CONTAINER_OF(job, struct claim, task.job);
    if (claim->result != CLAIM_GRANTED && claim->result != CLAIM_UNSETTLED) {
        claim_state_free(claim->state);
        claim->state = NULL;
    }
    claim->task.done(&claim->task);
}

void store_claim(struct store *store, struct claim *claim)
{
    static const struct order_type type = {true, apply_claim, finish_claim, retract_claim};
    assert(claim->name_count >= 1 && claim->name_count <= CLAIM_MAX_NAMES);
    struct claim_state *state = alloc_zeroed(1, sizeof *state);
    state->order = (struct order){.type = &type, .task = &claim->task, .subject = state};
    state->claim = claim;
    state->own_intent = claim->intent;
    state->sure_until_ms = NEVER_MS;
    escalation_make_id(state->token);
    state->name_count = claim->name_count;
    memcpy(state->names, claim->names, sizeof state->names);
    memcpy(state->request, claim->ledger->request_id, sizeof state->request);
    state->session = stored_session_name(claim->session);
    write_caller(&state->caller, claim->ledger);
    begin(state);
    claim->state = state;
    claim->waited = false;
    claim->answer = (struct stored_answer){.body.budget = store->budget};
    task_expect(&claim->task);
    claim->task.job.done = on_claim_back;
    store_enqueue(store, &state->order, QUEUE_MAX);
}

void store_withdraw(struct store *store, struct claim *claim)
{
    claim->state->withdrawn = true;
    pthread_mutex_lock(&store->lock);
    store->withdrawals = true;
    pthread_cond_signal(&store->wanted);
    pthread_mutex_unlock(&store->lock);
}

bool store_claim_is_sure(const struct claim *claim, int64_t now_ms)
{
    return now_ms < claim->state->sure_until_ms;
}

struct redirection {
    struct order order;
    struct claim_state *state;
    struct intent intent;
};

static bool apply_redirection(struct store *store, struct order *order)
{
    struct redirection *redirection = CONTAINER_OF(order, struct redirection, order);
    struct claim_state *state = redirection->state;
    if (store->shared && !lease_is_kept(store, state)) {
        order->problem = "this replica has lost the key's lease";
        return true;
    }
    if (store->shared)
        lease_extend(store, state);
    for (size_t i = 0; i < state->name_count; i++)
        store->tables->records_redirect(store->db, &state->names[i].id, &redirection->intent);
    return true;
}

static void finish_redirection(struct store *store, struct order *order)
{
    (void)store;
    struct redirection *redirection = CONTAINER_OF(order, struct redirection, order);
    if (!order->problem)
        redirection->state->record.intent = redirection->intent;
    task_hand_back(order->task, order->problem);
    free(redirection);
}

void store_redirect(struct store *store, struct claim *claim, struct store_task *task)
{
    static const struct order_type type = {
        .creates = true, .apply = apply_redirection, .finish = finish_redirection};
    struct redirection *redirection = alloc_zeroed(1, sizeof *redirection);
    *redirection = (struct redirection){
        {.type = &type, .task = task, .subject = claim->state}, claim->state, claim->intent};
    task_expect(task);
    store_enqueue(store, &redirection->order, SIZE_MAX);
}
