#include "base/digest.h"

#include "base/alloc.h"

#include <endian.h>
#include <openssl/evp.h>

struct digester *digester_new(void)
{
    EVP_MD_CTX *context = alloc_checked(EVP_MD_CTX_new());
    return alloc_checked(EVP_DigestInit_ex(context, EVP_sha256(), NULL) ? context : NULL);
}

void digester_add(struct digester *digester, struct bytes part)
{
    uint64_t len = htobe64(part.len);
    EVP_DigestUpdate((EVP_MD_CTX *)digester, &len, sizeof len);
    EVP_DigestUpdate((EVP_MD_CTX *)digester, part.data, part.len);
}

struct digest digester_finish(struct digester *digester)
{
    struct digest digest;
    EVP_DigestFinal_ex((EVP_MD_CTX *)digester, digest.bytes, NULL);
    EVP_MD_CTX_free((EVP_MD_CTX *)digester);
    return digest;
}

uint64_t digest_short(struct bytes text)
{
    struct digester *digester = digester_new();
    digester_add(digester, text);
    struct digest digest = digester_finish(digester);
    uint64_t first = 0;
    memcpy(&first, digest.bytes, sizeof first);
    return be64toh(first);
}
