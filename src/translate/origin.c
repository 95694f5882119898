#include "translate/origin.h"

#include "base/hash.h"
#include "translate/items.h"
#include "translate/store.h"
#include "translate/text.h"

struct signature_key {
    char kind[8];
    uint64_t hash;
};

struct home home_of(const struct translation_order *order)
{
    struct translation_order home = *order;
    for (size_t i = 0; order->moved && i < order->route->target_count; i++) {
        struct translation_order other = *order;
        other.target = &order->route->targets[i];
        if (other.target == order->target)
            break;
        other.moved = i > 0;
        other.model = bytes_of(other.target->model);
        if (!other.target->model)
            other.model = scan_string_raw(scan_member(order->body, "model"));
        if (translate_choose_dialect(&other) == order->from) {
            home = other;
            break;
        }
    }
    const struct upstream *upstream = home.target->upstream;
    struct quirks quirks = quirks_of(upstream, home.model);
    return (struct home){upstream, maker_of(upstream, &quirks, order->from)};
}

/* Clients write a signature back with escapes of their own choosing. */
static struct signature_key key_of(struct bytes signature)
{
    struct buffer plain = {0};
    span_unescape(signature, &plain);
    struct signature_key key = {"signed", hash_bytes(0, buffer_bytes(&plain))};
    buffer_free(&plain);
    return key;
}

static bool recall_maker(struct reasoning_store *store, struct bytes signature, struct maker *maker)
{
    struct signature_key key = key_of(signature);
    struct buffer name = {0};
    bool known = store_get(store, (struct bytes){(const char *)&key, sizeof key}, &name);
    if (known)
        bytes_store(maker->name, sizeof maker->name, buffer_bytes(&name));
    buffer_free(&name);
    return known;
}

struct maker maker_of_signature(const struct translation_order *order, const struct home *home,
                                struct bytes signature)
{
    struct maker maker = home->maker;
    recall_maker(order->store, signature, &maker);
    return maker;
}

/* The span of the string that text starts with, or nothing. */
static struct bytes leading_span(struct bytes text)
{
    if (!bytes_starts_with(text, "\""))
        return NO_BYTES;
    size_t end = 1;
    while (end < text.len && text.data[end] != '"')
        end += text.data[end] == '\\' ? 2 : 1;
    return end < text.len ? (struct bytes){text.data + 1, end - 1} : NO_BYTES;
}

bool next_member_named(struct bytes *rest, const char *quoted_name, struct bytes *span)
{
    struct bytes name = bytes_of(quoted_name);
    *rest = bytes_trim(*rest);
    for (const char *at; (at = bytes_find(*rest, name));) {
        *rest = bytes_trim(bytes_skip(*rest, (size_t)(at - rest->data) + name.len));
        if (bytes_starts_with(*rest, ":")) {
            *span = leading_span(bytes_trim(bytes_skip(*rest, 1)));
            *rest = bytes_skip(*rest, span->len);
            return true;
        }
    }
    return false;
}

bool has_member_named(struct bytes text, const char *quoted_name)
{
    struct bytes span;
    return next_member_named(&text, quoted_name, &span);
}

/* NULL for an API in which the name of the field tells who signed. */
static const char *signature_name(enum dialect dialect)
{
    if (dialect == DIALECT_MESSAGES)
        return "\"signature\"";
    return dialect == DIALECT_RESPONSES ? "\"encrypted_content\"" : NULL;
}

bool has_rival_of_same_api(const struct translation_order *order)
{
    const struct upstream *own = order->target->upstream;
    for (size_t i = 0; i < order->route->target_count; i++)
        if (&order->route->targets[i] != order->target &&
            (order->route->targets[i].upstream->api == own->api || order->route->targets[i].path))
            return true;
    return false;
}

bool shows_marks(const struct translation_order *order)
{
    if (bytes_find(order->body, BYTES(MADE_UP_MARK)))
        return true;
    const char *name = signature_name(order->from);
    if (!name || !has_rival_of_same_api(order))
        return false;
    struct maker maker;
    struct bytes signature;
    for (struct bytes rest = order->body; next_member_named(&rest, name, &signature);)
        if (recall_maker(order->store, signature, &maker))
            return true;
    return false;
}

struct watch translate_watch_for(const struct translation_order *order)
{
    struct watch watch = {.dialect = order->to, .client = order->client};
    if (items_are_stored(order)) {
        watch.store = order->store;
        watch.holder = order->target->upstream;
    }
    if (!order->moved || order->from != order->to || !signature_name(order->from))
        return watch;
    struct quirks quirks = quirks_of(order->target->upstream, order->model);
    struct maker maker = maker_of(order->target->upstream, &quirks, order->to);
    struct home home = home_of(order);
    if (strcmp(maker.name, home.maker.name) != 0) {
        watch.store = order->store;
        bytes_store(watch.maker, sizeof watch.maker, bytes_of(maker.name));
    }
    return watch;
}

void translate_watch(const struct watch *watch, struct bytes answer)
{
    if (watch->holder)
        items_remember(watch, answer);
    struct bytes signature;
    while (watch->maker[0] &&
           next_member_named(&answer, signature_name(watch->dialect), &signature)) {
        struct signature_key key = key_of(signature);
        if (signature.len > 0)
            store_put(watch->store, (struct bytes){(const char *)&key, sizeof key},
                      bytes_of(watch->maker));
    }
}
