/* marks.h: how Breakwater recognises, in a later request, what it gave to a client.
 *
 * A seal stands where the client's API has a signature or encrypted content. It names the maker of
 * the reasoning, and holds the JSON that the maker wants back, if any. It is not secret. */
#pragma once
#include "api/made_up.h"
#include "translate/quirks.h"

enum { MAKER_SIZE = 32, MADE_UP_ID_SIZE = 48 };

/* The provider, or else the upstream, and the dialect: reasoning fits no other. */
struct maker {
    char name[MAKER_SIZE];
};

struct maker maker_of(const struct upstream *upstream, const struct quirks *quirks,
                      enum dialect dialect);

/* Appends a seal, which needs no escaping in JSON and has no spaces. */
void seal_write(const struct maker *maker, struct bytes json, struct buffer *out);

bool is_seal(struct bytes span);

/* Whether span is a seal of this maker. If so, puts its JSON object, or nothing, in json. */
bool seal_open(const struct maker *maker, struct bytes span, struct buffer *json);

struct made_up_id {
    char text[MADE_UP_ID_SIZE];
};

/* prefix is short, such as "msg". Equal arguments give equal ids. */
struct made_up_id make_up_id(const char *prefix, uint64_t seed, uint64_t number);
