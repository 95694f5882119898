/* Ends claims. A settlement that cannot be written is kept, and goes first in every later round:
 * so no claim can see the file as it was before. */
#include "base/alloc.h"
#include "state/store_parts.h"

#include <stdlib.h>

enum {
    /* For escalations that block no record, which an outage could open without end. */
    MAX_OPEN_ESCALATIONS = 10000,
    MAX_UNWRITTEN = 1024,
    MAX_DOUBTS = 3,
};

struct settling {
    struct order order;
    struct claim_state *state; /* optional */
    enum settled_as as;
    bool has_sent;                      /* its call made an attempt */
    const struct stored_answer *answer; /* the caller's, or copy */
    struct stored_answer copy;
    struct escalation_list escalation; /* none or one; none with SETTLED_UNKNOWN undoes a claim */
};

static bool blocks_records(const struct settling *settling)
{
    return settling->state && settling->as == SETTLED_UNKNOWN;
}

static void leave_unknown(struct store *store, struct settling *settling)
{
    struct claim_state *state = settling->state;
    const struct escalation_record *draft = settling->escalation.items;
    struct escalation_list known = {0};
    store->tables->escalations_find(store->db, FIND_BY_ID, draft->id, 1, &known);
    escalation_open(store, draft);
    memcpy(state->record.escalation, draft->id, ESCALATION_ID_SIZE);
    state->record.side_effect = true;
    state->record.expires_ms = NEVER_MS;
    for (size_t i = 0; i < state->name_count; i++)
        claim_write(store, state, i, RECORD_UNKNOWN, NULL);
    if (known.count > 0 && known.items->state == ESCALATION_DISMISSED)
        store->tables->records_start_expiry(store->db, draft->id, store->now_ms);
    escalation_list_free(&known);
}

static void end_records(struct store *store, const struct settling *settling)
{
    const struct claim_state *state = settling->state;
    bool done = settling->as == SETTLED_DONE;
    for (size_t i = 0; i < state->name_count; i++)
        if (done)
            claim_write(store, state, i, RECORD_DONE, settling->answer);
        else if (state->record.side_effect)
            store->tables->records_delete(store->db, &state->names[i].id);
    for (size_t i = 0; i < state->name_count; i++)
        if (state->escalations[i][0])
            escalation_close_verified(store, state->escalations[i],
                                      done ? ESCALATION_EXECUTED : ESCALATION_NOT_EXECUTED,
                                      answer_to_keep(store, settling->answer));
}

/* Its escalation exists already, unless Redis has lost it. */
static void leave_unknown_late(struct store *store, struct settling *settling)
{
    struct escalation_list known = {0};
    store->tables->escalations_find(store->db, FIND_BY_ID, settling->escalation.items->id, 1,
                                    &known);
    if (known.count > 0)
        late_note_end(store, settling->state);
    else if (late_records_are_vacant(store, settling->state))
        leave_unknown(store, settling);
    else
        escalation_open(store, settling->escalation.items);
    escalation_list_free(&known);
}

static void block_records(struct store *store, struct settling *settling, bool on_time)
{
    struct claim_state *state = settling->state;
    /* The earlier call may yet report that it did nothing, which then frees the key. */
    if (!settling->has_sent && state->earlier_sender[0])
        memcpy(state->record.sender, state->earlier_sender, ESCALATION_ID_SIZE);
    if (settling->escalation.count > 0 && on_time)
        leave_unknown(store, settling);
    else if (settling->escalation.count > 0)
        leave_unknown_late(store, settling);
    else
        for (size_t i = 0; on_time && i < state->name_count; i++)
            claim_write(store, state, i, RECORD_UNKNOWN, NULL);
}

static bool apply_settling(struct store *store, struct order *order)
{
    struct settling *settling = CONTAINER_OF(order, struct settling, order);
    struct claim_state *state = settling->state;
    /* It may be the answer's size that makes the line to Redis fail, for everything else too. */
    if (order->doubts >= MAX_DOUBTS && settling->answer &&
        settling->answer->body.len > SMALL_ANSWER)
        settling->answer = NULL;
    bool on_time = state && (!store->shared || lease_give_up(store, state));
    if (blocks_records(settling)) {
        block_records(store, settling, on_time);
        return true;
    }
    if (on_time)
        end_records(store, settling);
    else if (state)
        late_settle(store, state, settling->as, settling->answer);
    if (settling->escalation.count == 0)
        return true;
    bool crowded = store->report.open_escalations >= MAX_OPEN_ESCALATIONS &&
                   !settling->escalation.items->effect_unknown;
    if (store->full || crowded)
        escalation_list_free(&settling->escalation);
    else
        escalation_open(store, settling->escalation.items);
    return true;
}

static void settling_free(struct settling *settling)
{
    if (settling->state)
        claim_state_free(settling->state);
    stored_answer_free(&settling->copy);
    escalation_list_free(&settling->escalation);
    free(settling);
}

/* A large answer must not be what keeps a full disk from taking anything else. */
static void copy_answer(struct store *store, struct settling *settling)
{
    const struct stored_answer *answer = settling->answer;
    if (!answer)
        return;
    struct stored_answer *copy = &settling->copy;
    *copy = *answer;
    copy->headers = headers_copy(&answer->headers);
    copy->body = (struct held){.budget = store->budget};
    bool fits = settling->order.problem != DISK_IS_FULL || answer->body.len <= SMALL_ANSWER;
    settling->answer = fits && held_append(&copy->body, held_bytes(&answer->body)) ? copy : NULL;
}

/* Those of side effects need no bound: no new one is granted while they cannot be written. In a
 * fleet even a repeatable call has a lease to give back. */
static bool is_worth_keeping(const struct store *store, const struct settling *settling)
{
    bool matters = settling->escalation.count > 0 || store->shared;
    return blocks_records(settling) || (settling->state && settling->state->record.side_effect) ||
           (matters && store->report.unwritten < MAX_UNWRITTEN);
}

static void finish_settling(struct store *store, struct order *order)
{
    struct settling *settling = CONTAINER_OF(order, struct settling, order);
    struct settlement *settlement = CONTAINER_OF(order->task, struct settlement, task);
    bool kept = order->problem && !order->turned_away && is_worth_keeping(store, settling);
    if (settling->state)
        claim_let_go(store, settling->state);
    if (settlement->escalation && (settling->escalation.count == 0 || (order->problem && !kept)))
        settlement->escalation->dropped = true;
    if (kept) {
        copy_answer(store, settling);
        TAILQ_INSERT_TAIL(&store->unwritten, order, link);
        store->report.unwritten++;
    }
    task_hand_back(&settlement->task, order->problem);
    if (!kept)
        settling_free(settling);
}

void unwritten_apply(struct store *store)
{
    for (struct order *order = TAILQ_FIRST(&store->unwritten);
         order && !database_problem(store->db); order = TAILQ_NEXT(order, link))
        apply_settling(store, order);
}

void unwritten_drop(struct store *store, struct order *order)
{
    settling_free(CONTAINER_OF(order, struct settling, order));
    store->report.unwritten--;
}

void unwritten_forget(struct store *store)
{
    for (struct order *order = TAILQ_FIRST(&store->unwritten), *next; order; order = next) {
        next = TAILQ_NEXT(order, link);
        settling_free(CONTAINER_OF(order, struct settling, order));
    }
    TAILQ_INIT(&store->unwritten);
    store->report.unwritten = 0;
}

static const struct order_type SETTLING = {
    .creates = true, .apply = apply_settling, .finish = finish_settling};

/* Without it the lease runs out, and a side effect that was never sent is escalated. */
void unwritten_add_undoing(struct store *store, struct claim_state *state, bool took_over)
{
    if (store->report.unwritten >= QUEUE_MAX) {
        claim_state_free(state);
        return;
    }
    struct settling *settling = alloc_zeroed(1, sizeof *settling);
    *settling = (struct settling){.order = {.type = &SETTLING, .subject = state},
                                  .state = state,
                                  .as = took_over ? SETTLED_UNKNOWN : SETTLED_FREE};
    TAILQ_INSERT_TAIL(&store->unwritten, &settling->order, link);
    store->report.unwritten++;
}

static void draft_escalation(struct settling *settling, struct escalation *escalation)
{
    if (blocks_records(settling) && settling->state->escalations[0][0])
        memcpy(escalation->id, settling->state->record.escalation, ESCALATION_ID_SIZE);
    else if (blocks_records(settling))
        memcpy(escalation->id, settling->state->token, ESCALATION_ID_SIZE);
    else
        escalation_make_id(escalation->id);
    settling->has_sent = ledger_last_attempt(escalation->ledger) != NULL;
    struct buffer caller = {0};
    struct buffer tried = {0};
    write_caller(&caller, escalation->ledger);
    write_tried(&tried, escalation->ledger);
    struct escalation_record draft = {
        .effect_unknown = escalation->effect_unknown || blocks_records(settling),
        .error = error_code_name(escalation->code),
        .summary = buffer_text(&escalation->summary),
        .caller = buffer_text(&caller),
        .tried = buffer_text(&tried),
    };
    memcpy(draft.id, escalation->id, sizeof draft.id);
    escalation_list_add(&settling->escalation, &draft);
    buffer_free(&caller);
    buffer_free(&tried);
}

void store_settle(struct store *store, struct settlement *settlement)
{
    struct settling *settling = alloc_zeroed(1, sizeof *settling);
    settling->order = (struct order){.type = &SETTLING, .task = &settlement->task};
    settling->as = settlement->as;
    settling->answer = settlement->as == SETTLED_DONE ? settlement->answer : NULL;
    if (settlement->claim) {
        settling->order.subject = settling->state = settlement->claim->state;
        settlement->claim->state = NULL;
    }
    if (settlement->escalation)
        draft_escalation(settling, settlement->escalation);
    task_expect(&settlement->task);
    store_enqueue(store, &settling->order, settling->state ? SIZE_MAX : RESULTS_QUEUE_MAX);
}
