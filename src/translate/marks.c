#include "translate/marks.h"

#include "api/base64.h"
#include "base/hash.h"
#include "base/random.h"
#include "translate/text.h"

#include <inttypes.h>
#include <stdio.h>

#define SEAL_PREFIX "sealed" MADE_UP_MARK

struct maker maker_of(const struct upstream *upstream, const struct quirks *quirks,
                      enum dialect dialect)
{
    static const char *const forms[DIALECT_COUNT] = {
        [DIALECT_CHAT] = "c", [DIALECT_RESPONSES] = "r", [DIALECT_MESSAGES] = "m"};
    const char *form = forms[dialect] ? forms[dialect] : "";
    struct maker maker;
    if (quirks->provider)
        snprintf(maker.name, sizeof maker.name, "%s-%s", quirks->provider, form);
    else
        snprintf(maker.name, sizeof maker.name, "%016" PRIx64 "-%s",
                 hash_bytes(0, bytes_of(upstream->name)), form);
    return maker;
}

void seal_write(const struct maker *maker, struct bytes json, struct buffer *out)
{
    buffer_append_text(out, SEAL_PREFIX);
    buffer_append_text(out, maker->name);
    buffer_append_char(out, '_');
    base64_encode(json, out);
}

bool is_seal(struct bytes span)
{
    return bytes_starts_with(span, SEAL_PREFIX);
}

bool seal_open(const struct maker *maker, struct bytes span, struct buffer *json)
{
    struct bytes rest = bytes_skip(span, strlen(SEAL_PREFIX));
    if (!is_seal(span) || !bytes_is(bytes_split(&rest, '_'), maker->name))
        return false;
    json->len = 0;
    if (rest.len == 0)
        return true;
    struct buffer digits = {0}; /* some JSON writers escape the slash */
    span_unescape(rest, &digits);
    struct bytes value;
    bool intact = base64_decode(buffer_bytes(&digits), json) &&
                  scan_document(buffer_bytes(json), &value) == SCAN_OK &&
                  scan_kind(value) == SCAN_OBJECT;
    buffer_free(&digits);
    return intact;
}

struct made_up_id make_up_id(const char *prefix, uint64_t seed, uint64_t number)
{
    struct random random = {hash_bytes(seed, (struct bytes){(char *)&number, sizeof number})};
    char digits[MADE_UP_DIGITS + 1];
    random_hex(&random, digits, sizeof digits);
    struct made_up_id id;
    snprintf(id.text, sizeof id.text, "%s" MADE_UP_MARK "%s", prefix, digits);
    return id;
}
