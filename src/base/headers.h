/* headers.h: a list of HTTP header fields in their order. The list owns its array; names and
 * values are borrowed unless it came from headers_copy. Zero it to start. */
#pragma once
#include "base/bytes.h"

struct header {
    struct bytes name;
    struct bytes value;
};

struct headers {
    struct header *items;
    size_t count;
    size_t capacity;
};

void headers_add(struct headers *headers, struct bytes name, struct bytes value);

/* The first value of that name, in any letter case. Its data is NULL when there is none. */
struct bytes headers_get(const struct headers *headers, const char *name);

/* Whether any field of that name has token in its comma-separated list. */
bool headers_have_token(const struct headers *headers, const char *name, struct bytes token);

/* Whether a field belongs to one connection: by its name, or as headers' Connection says. */
bool header_is_hop_by_hop(const struct headers *headers, struct bytes name);

bool header_name_is_valid(struct bytes name);
bool header_value_is_valid(struct bytes value);

/* A copy that owns its text too. Nothing may be added to it. */
struct headers headers_copy(const struct headers *headers);

void headers_free(struct headers *headers);
