#include "api/base64.h"

#include <limits.h>
#include <openssl/evp.h>

void base64_encode(struct bytes data, struct buffer *out)
{
    const size_t step = (size_t)3 << 20; /* OpenSSL counts in int */
    for (; data.len > 0; data = bytes_skip(data, step)) {
        struct bytes piece = bytes_take(data, step);
        unsigned char *to = (unsigned char *)buffer_reserve(out, piece.len / 3 * 4 + 5);
        out->len += (size_t)EVP_EncodeBlock(to, (const unsigned char *)piece.data, (int)piece.len);
    }
}

bool base64_decode(struct bytes text, struct buffer *out)
{
    if (text.len == 0 || text.len > INT_MAX)
        return text.len == 0;
    unsigned char *to = (unsigned char *)buffer_reserve(out, text.len);
    int len = EVP_DecodeBlock(to, (const unsigned char *)text.data, (int)text.len);
    int padding = bytes_ends_with(text, "=") + bytes_ends_with(text, "==");
    if (len < padding)
        return false;
    out->len += (size_t)(len - padding);
    return true;
}
