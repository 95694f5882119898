/* utf8.h: where characters begin and end, and whether they are well-formed. */
#pragma once
#include "base/bytes.h"

/* False for the second to fourth byte of a character. */
static inline bool utf8_starts_character(char byte)
{
    return ((unsigned char)byte & 0xC0) != 0x80;
}

/* The length of the character that text starts with; 0 when it is empty or that is malformed. */
size_t utf8_first_len(struct bytes text);

bool utf8_is_valid(struct bytes text);

/* Code points. */
size_t utf8_count(struct bytes text);

/* At most count bytes, cut between characters. */
struct bytes utf8_take(struct bytes text, size_t count);
