#include "base/hash.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <xxhash.h>

uint64_t hash_bytes(uint64_t seed, struct bytes text)
{
    return XXH3_64bits_withSeed(text.data, text.len, seed);
}

bool secrets_equal(struct bytes a, struct bytes b)
{
    /* Comparing digests hides the length too. */
    unsigned char digests[2][SHA256_DIGEST_LENGTH];
    return SHA256((const unsigned char *)a.data, a.len, digests[0]) &&
           SHA256((const unsigned char *)b.data, b.len, digests[1]) &&
           CRYPTO_memcmp(digests[0], digests[1], sizeof digests[0]) == 0;
}
