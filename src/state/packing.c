#include "state/packing.h"

#include "base/hash.h"
#include "state/store.h"

#include <endian.h>

enum { FORMAT = 1, MARK_SIZE = 4 };

static const char DAMAGED[] = "a value in Redis is damaged, or is not Breakwater's";

static uint64_t checksum_of(struct bytes value)
{
    return htobe64(hash_bytes(0, bytes_skip(value, PACKED_HEAD_SIZE)));
}

struct packer packer_for(char kind)
{
    const char head[PACKED_HEAD_SIZE] = {'B', 'W', FORMAT, kind};
    struct packer packer = {0};
    buffer_append(&packer.out, (struct bytes){head, sizeof head});
    return packer;
}

struct bytes packer_finish(struct packer *packer)
{
    uint64_t checksum = checksum_of(buffer_bytes(&packer->out));
    memcpy(packer->out.data + MARK_SIZE, &checksum, sizeof checksum);
    return buffer_bytes(&packer->out);
}

struct packer packer_of(char kind, struct bytes value)
{
    struct packer packer = {.reads = true, .problem = DAMAGED};
    if (value.len < PACKED_HEAD_SIZE || !bytes_starts_with(value, "BW"))
        return packer;
    uint64_t checksum = checksum_of(value);
    if ((unsigned char)value.data[2] > FORMAT)
        packer.problem = "a value in Redis is from a newer version of Breakwater";
    else if (value.data[2] == FORMAT && value.data[3] == kind &&
             memcmp(value.data + MARK_SIZE, &checksum, sizeof checksum) == 0)
        packer = (struct packer){.reads = true, .rest = bytes_skip(value, PACKED_HEAD_SIZE)};
    return packer;
}

static struct bytes take(struct packer *packer, size_t count)
{
    if (!packer->problem && count > packer->rest.len)
        packer->problem = DAMAGED;
    if (packer->problem)
        return NO_BYTES;
    struct bytes taken = bytes_take(packer->rest, count);
    packer->rest = bytes_skip(packer->rest, count);
    return taken;
}

static void pack_exactly(struct packer *packer, void *field, size_t size)
{
    if (!packer->reads) {
        buffer_append(&packer->out, (struct bytes){field, size});
        return;
    }
    struct bytes taken = take(packer, size);
    if (taken.data)
        memcpy(field, taken.data, size);
    else
        memset(field, 0, size);
}

int64_t pack_number(struct packer *packer, int64_t number)
{
    uint64_t field = htobe64((uint64_t)number);
    pack_exactly(packer, &field, sizeof field);
    return (int64_t)be64toh(field);
}

int64_t pack_within(struct packer *packer, int64_t number, int64_t least, int64_t most)
{
    number = pack_number(packer, number);
    if (!packer->reads || packer->problem || (number >= least && number <= most))
        return number;
    packer->problem = DAMAGED;
    return 0;
}

int64_t pack_ms(struct packer *packer, int64_t ms)
{
    return pack_within(packer, ms, -STORED_NUMBER_MAX, STORED_NUMBER_MAX);
}

void pack_digest(struct packer *packer, struct digest *digest)
{
    pack_exactly(packer, digest->bytes, sizeof digest->bytes);
}

struct bytes pack_bytes(struct packer *packer, struct bytes text)
{
    size_t len = (size_t)pack_number(packer, (int64_t)text.len);
    if (packer->reads)
        return take(packer, len);
    buffer_append(&packer->out, text);
    return text;
}

/* With its NUL, so that it can be used where it lies. */
const char *pack_text(struct packer *packer, const char *text)
{
    text = text ? text : "";
    struct bytes field = pack_bytes(packer, (struct bytes){text, strlen(text) + 1});
    return field.len > 0 && field.data[field.len - 1] == '\0' ? field.data : "";
}

void pack_array(struct packer *packer, char *text, size_t size)
{
    const char *field = pack_text(packer, packer->reads ? NULL : text);
    if (packer->reads)
        bytes_store(text, size, bytes_of(field));
}
