#include "base/alloc.h"
#include "base/random.h"
#include "state/store_parts.h"

#include <stdlib.h>

#define ID_PREFIX "esc_"
enum { ID_DIGITS = 16, MAX_NEWS = 4096 };

const char *escalation_state_name(enum escalation_state state)
{
    static const char *const names[] = {"open", "executed", "not_executed", "dismissed"};
    return (size_t)state < COUNT_OF(names) ? names[state] : "";
}

enum escalation_state resolution_named(struct bytes word)
{
    word = bytes_trim(word);
    for (enum escalation_state state = ESCALATION_EXECUTED; state <= ESCALATION_DISMISSED; state++)
        if (bytes_is_caseless(word, escalation_state_name(state)))
            return state;
    return bytes_is_caseless(word, "not-executed") ? ESCALATION_NOT_EXECUTED : ESCALATION_OPEN;
}

void escalation_list_add(struct escalation_list *list, const struct escalation_record *record)
{
    list->items = alloc_resize(list->items, list->count + 1, sizeof *list->items);
    struct escalation_record *copy = &list->items[list->count++];
    *copy = *record;
    copy->error = bytes_copy(bytes_of(record->error));
    copy->summary = bytes_copy(bytes_of(record->summary));
    copy->caller = bytes_copy(bytes_of(record->caller));
    copy->tried = bytes_copy(bytes_of(record->tried));
}

void escalation_list_free(struct escalation_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free((char *)list->items[i].error);
        free((char *)list->items[i].summary);
        free((char *)list->items[i].caller);
        free((char *)list->items[i].tried);
    }
    free(list->items);
    *list = (struct escalation_list){0};
}

void escalation_make_id(char id[ESCALATION_ID_SIZE])
{
    struct random random = random_from_system();
    memcpy(id, ID_PREFIX, sizeof ID_PREFIX);
    random_hex(&random, id + strlen(ID_PREFIX), ID_DIGITS + 1);
}

void escalation_open(struct store *store, const struct escalation_record *draft)
{
    struct escalation_list known = {0};
    store->tables->escalations_find(store->db, FIND_BY_ID, draft->id, 1, &known);
    bool is_taken = known.count > 0;
    escalation_list_free(&known);
    if (is_taken)
        return;
    struct escalation_record record = *draft;
    record.opened_ms = store->now_ms;
    record.closed_ms = NEVER_MS;
    record.notice_due_ms = store->notifies ? store->now_ms : NEVER_MS;
    store->tables->escalations_put(store->db, &record);
    escalation_list_add(&store->changed, &record);
    store->report.open_escalations++;
    store->report.opened_escalations++;
}

static bool can_be_resolved(const struct escalation_record *record)
{
    return record->state == ESCALATION_OPEN || record->state == ESCALATION_DISMISSED;
}

static void close_as(struct store *store, struct escalation_record *record,
                     enum escalation_state state, const struct stored_answer *answer)
{
    store->report.open_escalations -= record->state == ESCALATION_OPEN;
    record->state = state;
    record->closed_ms = store->now_ms;
    store->tables->escalations_put(store->db, record);
    escalation_list_add(&store->changed, record);
    if (state == ESCALATION_EXECUTED)
        store->tables->records_mark_done(store->db, record->id, store->now_ms, answer);
    else if (state == ESCALATION_NOT_EXECUTED)
        store->tables->records_free(store->db, record->id);
    else
        store->tables->records_start_expiry(store->db, record->id, store->now_ms);
}

void escalation_close_verified(struct store *store, const char *id, enum escalation_state state,
                               const struct stored_answer *answer)
{
    struct escalation_list found = {0};
    store->tables->escalations_find(store->db, FIND_BY_ID, id, 1, &found);
    if (found.count > 0 && can_be_resolved(found.items)) {
        found.items->verified = true;
        close_as(store, found.items, state, answer);
    }
    escalation_list_free(&found);
}

void escalate_interrupted(struct store *store, const char *id, const char *cause,
                          const char *upstream, const char *caller)
{
    struct buffer summary = {0};
    buffer_printf(&summary,
                  "%s while a side effect was under way at %s. Whether it took effect is unknown.",
                  cause, upstream[0] ? upstream : "an upstream");
    struct escalation_record draft = {
        .effect_unknown = true,
        .error = error_code_name(ERROR_OUTCOME_UNKNOWN),
        .summary = buffer_text(&summary),
        .caller = caller,
        .tried = "[]",
    };
    bytes_store(draft.id, sizeof draft.id, bytes_of(id));
    escalation_open(store, &draft);
    buffer_free(&summary);
}

static bool apply_search(struct store *store, struct order *order)
{
    struct escalation_search *search = CONTAINER_OF(order->task, struct escalation_search, task);
    store->tables->escalations_find(store->db, search->filter, search->id, search->limit,
                                    &search->found);
    search->now_ms = store->now_ms;
    return true;
}

static void retract_search(struct store *store, struct order *order)
{
    (void)store;
    escalation_list_free(&CONTAINER_OF(order->task, struct escalation_search, task)->found);
}

void store_find_escalations(struct store *store, struct escalation_search *search)
{
    static const struct order_type type = {.apply = apply_search, .retract = retract_search};
    search->found = (struct escalation_list){0};
    store_ask(store, &type, &search->task);
}

static enum resolution_result resolve(struct store *store, struct escalation_record *record,
                                      enum escalation_state state)
{
    if (record->state == state)
        return RESOLUTION_MADE;
    if (!record->effect_unknown && state != ESCALATION_DISMISSED)
        return RESOLUTION_NOT_OFFERED;
    if (!can_be_resolved(record))
        return RESOLUTION_TOO_LATE;
    if (escalation_is_held(store, record->id))
        return RESOLUTION_IN_USE;
    close_as(store, record, state, NULL);
    return RESOLUTION_MADE;
}

static bool apply_resolution(struct store *store, struct order *order)
{
    struct resolution *resolution = CONTAINER_OF(order->task, struct resolution, task);
    store->tables->escalations_find(store->db, FIND_BY_ID, resolution->id, 1, &resolution->found);
    if (resolution->found.count > 0)
        resolution->result = resolve(store, resolution->found.items, resolution->state);
    return true;
}

static void retract_resolution(struct store *store, struct order *order)
{
    (void)store;
    struct resolution *resolution = CONTAINER_OF(order->task, struct resolution, task);
    resolution->result = RESOLUTION_NOT_FOUND;
    escalation_list_free(&resolution->found);
}

void store_resolve_escalation(struct store *store, struct resolution *resolution)
{
    static const struct order_type type = {.apply = apply_resolution,
                                           .retract = retract_resolution};
    resolution->result = RESOLUTION_NOT_FOUND;
    resolution->found = (struct escalation_list){0};
    store_ask(store, &type, &resolution->task);
}

static bool apply_notice(struct store *store, struct order *order)
{
    const struct notice_result *result = CONTAINER_OF(order->task, struct notice_result, task);
    bool again = result->again_in_ms != NEVER_MS;
    store->tables->escalations_note_notice(store->db, result->id,
                                           again ? store->now_ms + result->again_in_ms : NEVER_MS);
    return true;
}

void store_note_notice(struct store *store, struct notice_result *result)
{
    static const struct order_type type = {.apply = apply_notice};
    store_ask(store, &type, &result->task);
}

/* The store is locked. */
static void answer_watch(struct store *store)
{
    if (!store->watch || (store->news.count == 0 && !store->watching_over))
        return;
    store->watch->changed = store->news;
    store->news = (struct escalation_list){0};
    task_hand_back(&store->watch->task, NULL);
    store->watch = NULL;
}

void escalations_publish(struct store *store)
{
    for (size_t i = 0; i < store->changed.count && store->news.count < MAX_NEWS; i++)
        escalation_list_add(&store->news, &store->changed.items[i]);
    escalation_list_free(&store->changed);
    answer_watch(store);
}

void store_watch(struct store *store, struct escalation_watch *watch)
{
    task_expect(&watch->task);
    pthread_mutex_lock(&store->lock);
    store->watch = watch;
    answer_watch(store);
    pthread_mutex_unlock(&store->lock);
}

void store_stop_watching(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    store->watching_over = true;
    answer_watch(store);
    pthread_mutex_unlock(&store->lock);
}

static bool apply_session(struct store *store, struct order *order)
{
    struct session_search *search = CONTAINER_OF(order->task, struct session_search, task);
    char *session = stored_session_name(bytes_of(search->session));
    if (search->forget)
        search->forgotten += store->tables->checkpoints_forget(store->db, session);
    store->tables->checkpoints_find(store->db, session, store->now_ms, search);
    free(session);
    return true;
}

static void retract_session(struct store *store, struct order *order)
{
    (void)store;
    struct session_search *search = CONTAINER_OF(order->task, struct session_search, task);
    session_search_free(search);
    search->checkpoints = NULL;
    search->count = 0;
}

void store_find_session(struct store *store, struct session_search *search)
{
    static const struct order_type type = {.apply = apply_session, .retract = retract_session};
    search->forgotten = 0;
    store_ask(store, &type, &search->task);
}

void session_search_free(struct session_search *search)
{
    for (size_t i = 0; i < search->count; i++)
        free((char *)search->checkpoints[i].caller);
    free(search->checkpoints);
}
