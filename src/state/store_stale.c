/* The last good answers of tools. */
#include "base/alloc.h"
#include "state/store_parts.h"

#include <stdlib.h>

enum { BUSY_QUEUE = 256 };

struct keeping {
    struct order order;
    struct stale_name name;
    struct stored_answer answer;
    int64_t keep_ms;
};

static void name_variant(struct stale_name *name, const struct headers *request)
{
    struct digester *digester = digester_new();
    digester_add(digester, digest_bytes(&name->id));
    for (struct bytes rest = buffer_bytes(&name->vary); rest.len > 0;) {
        struct bytes field = bytes_trim(bytes_split(&rest, ','));
        digester_add(digester, field);
        for (size_t i = 0; i < request->count; i++)
            if (bytes_equal_caseless(request->items[i].name, field)) {
                digester_add(digester, BYTES(":"));
                digester_add(digester, request->items[i].value);
            }
    }
    name->variant = digester_finish(digester);
}

static bool apply_keeping(struct store *store, struct order *order)
{
    struct keeping *keeping = CONTAINER_OF(order, struct keeping, order);
    if (!store->full && !store->sparing)
        store->tables->stale_put(store->db, &keeping->name, &keeping->answer, store->now_ms,
                                 keeping->keep_ms);
    return true;
}

static void finish_keeping(struct store *store, struct order *order)
{
    (void)store;
    struct keeping *keeping = CONTAINER_OF(order, struct keeping, order);
    buffer_free(&keeping->name.vary);
    stored_answer_free(&keeping->answer);
    free(keeping);
}

void store_keep_stale(struct store *store, const struct digest *id, const struct headers *request,
                      struct stored_answer *answer, int64_t keep_ms)
{
    static const struct order_type type = {
        .creates = true, .apply = apply_keeping, .finish = finish_keeping};
    if (!answer_to_keep(store, answer) ||
        headers_have_token(&answer->headers, "Vary", BYTES("*"))) {
        stored_answer_free(answer);
        return;
    }
    struct keeping *keeping = alloc_zeroed(1, sizeof *keeping);
    *keeping = (struct keeping){
        .order.type = &type, .name.id = *id, .answer = *answer, .keep_ms = keep_ms};
    *answer = (struct stored_answer){.body.budget = answer->body.budget};
    const struct headers *headers = &keeping->answer.headers;
    for (size_t i = 0; i < headers->count; i++)
        if (bytes_is_caseless(headers->items[i].name, "Vary"))
            buffer_printf(&keeping->name.vary, "%.*s,", BYTES_ARG(headers->items[i].value));
    name_variant(&keeping->name, request);
    store_enqueue(store, &keeping->order, BUSY_QUEUE);
}

static bool apply_search(struct store *store, struct order *order)
{
    struct stale_search *search = CONTAINER_OF(order->task, struct stale_search, task);
    struct stale_name name = {.id = search->id};
    store->tables->stale_get_vary(store->db, &name);
    name_variant(&name, &search->request);
    enum answer_found found = store->tables->stale_get(store->db, &name, store->now_ms,
                                                       search->max_age_ms, &search->answer);
    search->found = found == ANSWER_READ;
    if (found == ANSWER_OVER_BUDGET)
        order->problem = NO_MEMORY_FOR_ANSWER;
    buffer_free(&name.vary);
    return true;
}

static void retract_search(struct store *store, struct order *order)
{
    (void)store;
    stored_answer_free(&CONTAINER_OF(order->task, struct stale_search, task)->answer);
}

void store_find_stale(struct store *store, struct stale_search *search)
{
    static const struct order_type type = {.apply = apply_search, .retract = retract_search};
    search->found = false;
    search->answer = (struct stored_answer){.body.budget = store->budget};
    store_ask(store, &type, &search->task);
}
