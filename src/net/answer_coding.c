#include "net/answer_coding.h"

#include "base/alloc.h"

/* Digests are of the bytes as they were coded, so a client that checks them would fail. */
static bool describes_coded_body(struct bytes name)
{
    static const char *const names[] = {"content-encoding", "content-md5", "content-digest",
                                        "repr-digest", "digest"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_is_caseless(name, names[i]))
            return true;
    return false;
}

struct decoder *answer_coding_undo(struct headers *fields)
{
    struct header *found = NULL;
    for (size_t i = 0; i < fields->count; i++) {
        if (!bytes_is_caseless(fields->items[i].name, "content-encoding"))
            continue;
        if (found)
            return NULL;
        found = &fields->items[i];
    }
    if (!found)
        return NULL;
    struct decoder *decoder = decoder_new(found->value);
    if (!decoder && !bytes_is_caseless(found->value, "identity"))
        return NULL;
    size_t kept = 0;
    for (const struct header *field = fields->items; field < fields->items + fields->count; field++)
        if (decoder ? !describes_coded_body(field->name) : field != found)
            fields->items[kept++] = *field;
    fields->count = kept;
    return decoder;
}
