#include "base/headers.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdlib.h>

void headers_add(struct headers *headers, struct bytes name, struct bytes value)
{
    if (headers->count == headers->capacity) {
        headers->capacity = headers->capacity ? headers->capacity * 2 : 16;
        headers->items = alloc_resize(headers->items, headers->capacity, sizeof *headers->items);
    }
    headers->items[headers->count++] = (struct header){name, value.data ? value : BYTES("")};
}

struct bytes headers_get(const struct headers *headers, const char *name)
{
    struct bytes wanted = bytes_of(name);
    for (size_t i = 0; i < headers->count; i++)
        if (headers->items[i].name.len == wanted.len &&
            bytes_equal_caseless(headers->items[i].name, wanted))
            return headers->items[i].value;
    return NO_BYTES;
}

bool headers_have_token(const struct headers *headers, const char *name, struct bytes token)
{
    struct bytes wanted = bytes_of(name);
    for (size_t i = 0; i < headers->count; i++) {
        if (headers->items[i].name.len != wanted.len ||
            !bytes_equal_caseless(headers->items[i].name, wanted))
            continue;
        for (struct bytes rest = headers->items[i].value; rest.len > 0;)
            if (bytes_equal_caseless(bytes_trim(bytes_split(&rest, ',')), token))
                return true;
    }
    return false;
}

bool header_is_hop_by_hop(const struct headers *headers, struct bytes name)
{
    return bytes_is_caseless(name, "connection") || bytes_is_caseless(name, "keep-alive") ||
           bytes_is_caseless(name, "transfer-encoding") || bytes_is_caseless(name, "te") ||
           bytes_is_caseless(name, "trailer") || bytes_is_caseless(name, "upgrade") ||
           bytes_is_caseless(name, "proxy-connection") ||
           bytes_is_caseless(name, "proxy-authorization") ||
           bytes_is_caseless(name, "proxy-authenticate") ||
           headers_have_token(headers, "connection", name);
}

bool header_name_is_valid(struct bytes name)
{
    for (size_t i = 0; i < name.len; i++) {
        unsigned char letter = (unsigned char)name.data[i];
        if (!isalnum(letter) && !(letter && strchr("!#$%&'*+-.^_`|~", letter)))
            return false;
    }
    return name.len > 0;
}

bool header_value_is_valid(struct bytes value)
{
    for (size_t i = 0; i < value.len; i++) {
        unsigned char letter = (unsigned char)value.data[i];
        if ((letter < ' ' && letter != '\t') || letter == 0x7F)
            return false;
    }
    return true;
}

static struct bytes copy_to(char **at, struct bytes text)
{
    struct bytes copy = {*at, text.len};
    if (text.len > 0)
        *at = mempcpy(*at, text.data, text.len);
    return copy;
}

struct headers headers_copy(const struct headers *headers)
{
    /* One block, the array first and the text behind it, so that headers_free serves both kinds. */
    size_t size = headers->count * sizeof *headers->items;
    for (size_t i = 0; i < headers->count; i++)
        size += headers->items[i].name.len + headers->items[i].value.len;
    struct headers copy = {alloc_resize(NULL, size, 1), headers->count, headers->count};
    char *at = (char *)(copy.items + copy.count);
    for (size_t i = 0; i < copy.count; i++) {
        copy.items[i].name = copy_to(&at, headers->items[i].name);
        copy.items[i].value = copy_to(&at, headers->items[i].value);
    }
    return copy;
}

void headers_free(struct headers *headers)
{
    free(headers->items);
    *headers = (struct headers){0};
}
