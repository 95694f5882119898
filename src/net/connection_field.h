/* connection_field.h: the bound on the Connection field of a client or an upstream. Every other
 * field is looked for in it, so a long one would stall a loop. */
#pragma once
#include "base/headers.h"

enum { CONNECTION_FIELD_MAX = 1024 };

static inline bool connection_field_is_short(const struct headers *headers)
{
    size_t len = 0;
    for (size_t i = 0; i < headers->count; i++)
        if (bytes_is_caseless(headers->items[i].name, "connection"))
            len += headers->items[i].value.len;
    return len <= CONNECTION_FIELD_MAX;
}
