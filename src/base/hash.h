/* hash.h: 64-bit hashes for tables. Chain parts by passing one result as the next seed. Where
 * clients choose the keys, start from a random seed. */
#pragma once
#include "base/bytes.h"

uint64_t hash_bytes(uint64_t seed, struct bytes text);

/* Takes the same time wherever the two differ. */
bool secrets_equal(struct bytes a, struct bytes b);
