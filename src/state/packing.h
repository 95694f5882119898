/* packing.h: the store's values in Redis. Each is "BW", the format's number, a letter for its kind,
 * a checksum of the rest, and then fields: numbers of 8 bytes, the high one first, and runs of
 * bytes after their length. */
#pragma once
#include "base/buffer.h"
#include "base/digest.h"

/* One function can both write and read a kind of value: it names each field once, and the
 * direction is the packer's. To write, start from packer_for; to read, from packer_of. */
struct packer {
    bool reads;
    struct buffer out;
    struct bytes rest;
    const char *problem; /* of reading: NULL, or static words. Fields then read as empty. */
};

enum { PACKED_HEAD_SIZE = 12 };

struct packer packer_for(char kind);

/* The value, which lasts until out is freed. */
struct bytes packer_finish(struct packer *packer);

/* What is read borrows from value. */
struct packer packer_of(char kind, struct bytes value);

int64_t pack_number(struct packer *packer, int64_t number);
/* A checksum shows only that a value is as it was written. These read a number outside its range as
 * damage: for pack_ms, a time or a length of time that sums could overflow with. */
int64_t pack_within(struct packer *packer, int64_t number, int64_t least, int64_t most);
int64_t pack_ms(struct packer *packer, int64_t ms);
struct bytes pack_bytes(struct packer *packer, struct bytes text);

/* NULL is written as empty. */
const char *pack_text(struct packer *packer, const char *text);
void pack_array(struct packer *packer, char *text, size_t size);
void pack_digest(struct packer *packer, struct digest *digest);
