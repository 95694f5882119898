#include "translate/items.h"

#include "api/fields.h"
#include "api/made_up.h"
#include "base/hash.h"
#include "policy/resumption.h"
#include "translate/origin.h"
#include "translate/store.h"
#include "translate/text.h"

enum { LONGEST_ID = 128 };

struct item_key {
    uint64_t client;
    char id[LONGEST_ID];
};

static struct bytes key_of(uint64_t client, struct bytes id, struct item_key *storage)
{
    if (id.len == 0 || id.len > LONGEST_ID)
        return NO_BYTES;
    storage->client = client;
    memcpy(storage->id, id.data, id.len);
    return (struct bytes){(const char *)storage, sizeof storage->client + id.len};
}

static uint64_t holder_of(const struct upstream *upstream)
{
    return upstream ? hash_bytes(0, bytes_of(upstream->name)) : 0;
}

bool items_are_stored(const struct translation_order *order)
{
    if (order->from != DIALECT_RESPONSES || order->to != DIALECT_RESPONSES ||
        order->route->target_count == 1)
        return false;
    struct bytes span;
    for (struct bytes rest = order->body; next_member_named(&rest, "\"store\"", &span);)
        if (bytes_starts_with(bytes_trim(bytes_skip(rest, 1)), "false"))
            return false;
    return true;
}

static void remember_item(const struct watch *watch, struct bytes item)
{
    struct bytes field[2];
    SCAN_INTO(field, item, "type", "id");
    bool is_reasoning = scan_string_is(field[0], "reasoning");
    if (!is_reasoning && !string_among(field[0], "message function_call custom_tool_call"))
        return;
    uint64_t holder = holder_of(watch->holder);
    struct buffer value = {0};
    buffer_append(&value, (struct bytes){(const char *)&holder, sizeof holder});
    buffer_append(&value, is_reasoning ? NO_BYTES : item);
    struct item_key key;
    store_put_spare(watch->store, key_of(watch->client, scan_string_raw(field[1]), &key),
                    buffer_bytes(&value));
    buffer_free(&value);
}

void items_remember(const struct watch *watch, struct bytes answer)
{
    if (answer.len > STORE_MAX_VALUE)
        return;
    struct bytes item;
    if (scan_kind(bytes_trim(answer)) == SCAN_OBJECT) {
        struct scan_cursor walk = scan_array(scan_member(bytes_trim(answer), "output"));
        while (scan_next_item(&walk, &item))
            remember_item(watch, item);
    } else if (bytes_find(answer, BYTES("response.output_item.done"))) {
        const char *data = bytes_find(answer, BYTES("{"));
        if (data)
            remember_item(watch,
                          scan_member(bytes_skip(answer, (size_t)(data - answer.data)), "item"));
    }
}

void items_disown(struct reasoning_store *store, uint64_t client, struct bytes item)
{
    struct bytes id = scan_string_raw(scan_member(item, "id"));
    if (id_is_made_up(id))
        store_put(store, id, item);
    else
        remember_item(&(struct watch){.store = store, .client = client}, item);
}

void items_note_successor(struct reasoning_store *store, uint64_t client, struct bytes id,
                          struct bytes successor)
{
    struct item_key key;
    struct bytes name = key_of(client, scan_string_raw(id), &key);
    if (name.len > 0 && text_length(successor) > 0 && !bytes_equal(id, successor))
        store_put(store, name, successor);
}

bool items_find_successor(struct reasoning_store *store, uint64_t client, struct bytes id,
                          char successor[STATE_ID_SIZE])
{
    struct item_key key;
    struct buffer json = {0};
    successor[0] = '\0';
    if (id.len > 0 && store_get(store, key_of(client, id, &key), &json))
        store_id(successor, buffer_bytes(&json));
    buffer_free(&json);
    return successor[0] != '\0';
}

enum item_holder items_recall(const struct translation_order *order, struct bytes id,
                              struct buffer *json)
{
    struct item_key key;
    json->len = 0;
    if (!store_get_spare(order->store, key_of(order->client, id, &key), json))
        return HOLDER_UNKNOWN;
    uint64_t holder;
    memcpy(&holder, json->data, sizeof holder);
    json->len -= sizeof holder;
    memmove(json->data, json->data + sizeof holder, json->len);
    return holder == holder_of(order->target->upstream) ? HOLDER_TARGET : HOLDER_OTHER;
}

bool items_show_other_holders(const struct translation_order *order)
{
    struct buffer json = {0};
    bool may_be_any = has_rival_of_same_api(order) || route_stitches(order->route);
    struct bytes rest = may_be_any ? order->body : NO_BYTES;
    struct bytes id;
    bool found = false;
    while (!found && next_member_named(&rest, "\"id\"", &id))
        found = items_recall(order, id, &json) == HOLDER_OTHER;
    buffer_free(&json);
    return found;
}
