/* quoting.h: follows JSON a byte at a time, as far as to know what stands inside a string. For text
 * that is unfinished or broken, which base/scan.h cannot read. */
#pragma once
#include <stdbool.h>

/* Zero it to start. */
struct quoting {
    bool in_string;
    bool escaping;
};

/* Moves past letter. False if that is part of a string, or one of its quotes. */
static inline bool quoting_is_outside(struct quoting *quoting, char letter)
{
    if (quoting->escaping)
        quoting->escaping = false;
    else if (letter == '"')
        quoting->in_string = !quoting->in_string;
    else if (quoting->in_string)
        quoting->escaping = letter == '\\';
    else
        return true;
    return false;
}
