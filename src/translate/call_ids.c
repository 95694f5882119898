#include "translate/call_ids.h"

#include "base/hash.h"
#include "base/random.h"
#include "translate/text.h"

struct id_use {
    uint64_t count;
    struct open_call *first;
    struct open_call *last;
};

enum id_shape id_shape_of(const struct quirks *quirks, enum dialect dialect)
{
    if (quirks->ids == IDS_NINE || quirks->ids == IDS_WORD)
        return quirks->ids;
    if (dialect == DIALECT_CHAT)
        return quirks->ids ? quirks->ids : IDS_UP_TO_40;
    return dialect == DIALECT_MESSAGES ? IDS_WORD : IDS_UP_TO_64;
}

bool id_fits(enum id_shape shape, struct bytes id)
{
    switch (shape) {
    case IDS_UP_TO_40:
        return id.len > 0 && id.len <= 40;
    case IDS_UP_TO_64:
        return id.len > 0 && id.len <= 64;
    case IDS_WORD:
        return id.len > 0 && id.len <= 64 && text_is_word(id, "_-");
    case IDS_NINE:
        return id.len == 9 && text_is_word(id, "");
    default:
        return true;
    }
}

static struct bytes derive(struct call_ids *ids, struct bytes id, uint64_t count)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    char storage[24] = "call_";
    size_t start = ids->shape == IDS_NINE ? 0 : strlen(storage);
    struct bytes derived = {storage, ids->shape == IDS_NINE ? 9 : sizeof storage};
    struct random random = {hash_bytes(count, id)};
    do {
        for (size_t i = start; i < derived.len; i++)
            storage[i] = digits[random_next(&random) % (sizeof digits - 1)];
    } while (table_get(&ids->uses, derived));
    return arena_copy(ids->uses.arena, derived);
}

static struct id_use *use_of(struct call_ids *ids, struct bytes id)
{
    struct id_use *use = table_get(&ids->uses, id);
    if (!use) {
        use = arena_alloc(ids->uses.arena, sizeof *use);
        table_set(&ids->uses, id, use);
    }
    return use;
}

struct bytes call_ids_open(struct call_ids *ids, struct bytes id, void *owner)
{
    bool unique = ids->unique || ids->shape == IDS_WORD || ids->shape == IDS_NINE;
    struct id_use *use = use_of(ids, id);
    if (!id_fits(ids->shape, id) || (unique && use->count > 0)) {
        id = derive(ids, id, use->count);
        use_of(ids, id)->count = 1;
    }
    use->count++;
    struct open_call *call = arena_alloc(ids->uses.arena, sizeof *call);
    *call = (struct open_call){.id = id, .owner = owner};
    *(use->first ? &use->last->next : &use->first) = call;
    use->last = call;
    ids->unanswered++;
    return id;
}

const struct open_call *call_ids_answer(struct call_ids *ids, struct bytes id)
{
    struct id_use *use = table_get(&ids->uses, id);
    struct open_call *call = use ? use->first : NULL;
    if (call) {
        use->first = call->next;
        ids->unanswered--;
    }
    return call;
}
