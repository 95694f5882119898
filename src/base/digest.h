/* digest.h: SHA-256, for names that are stored, and so must be the same in every process. */
#pragma once
#include "base/bytes.h"

struct digest {
    unsigned char bytes[32];
};

struct digester *digester_new(void);

/* Adds one part. Its length goes in too, so that parts cannot run into each other. */
void digester_add(struct digester *digester, struct bytes part);

/* Frees the digester. */
struct digest digester_finish(struct digester *digester);

/* 64 bits of one part's digest: a name that does not give the text away. */
uint64_t digest_short(struct bytes text);

static inline bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline struct bytes digest_bytes(const struct digest *digest)
{
    return (struct bytes){(const char *)digest->bytes, sizeof digest->bytes};
}
