/* store.h: the inside of a reasoning_store. When it is full, what was used longest ago goes. */
#pragma once
#include "translate/translate.h"

enum { STORE_MAX_BYTES = 32 << 20, STORE_MAX_SPARE_BYTES = 16 << 20, STORE_MAX_VALUE = 1 << 20 };

/* Replaces what key held. A value above STORE_MAX_VALUE is not kept. store is optional. */
void store_put(struct reasoning_store *store, struct bytes key, struct bytes value);

/* Appends the value to out, if there is one. store is optional. */
bool store_get(struct reasoning_store *store, struct bytes key, struct buffer *out);

/* The same for copies of what a provider holds. They have their own keys and their own room, so
 * that healthy traffic does not push out what exists nowhere else. */
void store_put_spare(struct reasoning_store *store, struct bytes key, struct bytes value);
bool store_get_spare(struct reasoning_store *store, struct bytes key, struct buffer *out);
