/* made_up.h: the shape of ids that Breakwater gives to translated answers and their items. No
 * provider knows them, so they tie a request to no upstream. */
#pragma once
#include "base/bytes.h"

/* An id is a short prefix such as "msg", the mark, and that many hexadecimal digits. */
#define MADE_UP_MARK "_bw1_"
enum { MADE_UP_DIGITS = 32 };

static inline bool id_is_made_up(struct bytes id)
{
    const char *mark = bytes_find(id, BYTES(MADE_UP_MARK));
    return mark && id.len - (size_t)(mark - id.data) == strlen(MADE_UP_MARK) + MADE_UP_DIGITS;
}
