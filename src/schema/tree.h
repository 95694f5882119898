/* tree.h: JSON as a compact tree, for schemas and for what they check. Numbers keep their text,
 * strings are decoded, and members can be found by name in logarithmic time. */
#pragma once
#include "base/scan.h"

enum { TREE_MAX_DATA = 2000000 }; /* values and keys, 16 bytes each */

struct datum {
    union {
        const char *text;    /* scalars; a string's is valid UTF-8 */
        struct datum *parts; /* an array's items; an object's keys and values, in turn */
        size_t parts_at;     /* while the tree is being built */
    };
    uint32_t len;         /* bytes, items or members */
    unsigned kind : 3;    /* enum scan_kind */
    unsigned ranked : 29; /* in an object's nth key: which member is the nth by name */
};

struct tree {
    struct datum *data;
    size_t count;
    const struct datum *root;
    char *decoded; /* the strings that had escapes */
    size_t decoded_len;
    const struct datum *culprit; /* of TREE_NOT_UTF8 and TREE_DOUBLED_KEY */
};

enum tree_status {
    TREE_OK,
    TREE_MALFORMED,
    TREE_TOO_DEEP,
    TREE_TOO_LARGE,
    TREE_NOT_UTF8,
    TREE_DOUBLED_KEY,
};

/* The tree points into text. Free it whatever the status. */
enum tree_status tree_read(struct tree *tree, struct bytes text);
void tree_free(struct tree *tree);

static inline struct bytes datum_text(const struct datum *scalar)
{
    return (struct bytes){scalar->text, scalar->len};
}

static inline const struct datum *datum_key(const struct datum *object, size_t member)
{
    return &object->parts[2 * member];
}

/* An array's nth item, or the value of an object's nth member. */
static inline const struct datum *datum_child(const struct datum *container, size_t n)
{
    return &container->parts[container->kind == SCAN_OBJECT ? 2 * n + 1 : n];
}

static inline bool datum_is_container(const struct datum *datum)
{
    return datum->kind == SCAN_ARRAY || datum->kind == SCAN_OBJECT;
}

/* These two accept NULL. */
static inline bool datum_is(const struct datum *datum, enum scan_kind kind)
{
    return datum && datum->kind == kind;
}

static inline bool datum_is_true(const struct datum *datum)
{
    return datum_is(datum, SCAN_BOOL) && datum->text[0] == 't';
}

/* NULL unless object is one, and has that member. */
const struct datum *datum_member(const struct datum *object, struct bytes name);

/* A string's length in code points. */
uint32_t datum_characters(const struct datum *string);

/* A total order, in which 1.0 equals 1 and the order of members does not count. Takes its cost
 * from *work; once that is negative, all are equal. */
int datum_compare(const struct datum *a, const struct datum *b, int64_t *work);

/* The places of an array's items, in that order. The caller frees the result. */
uint32_t *datum_sort_items(const struct datum *array, int64_t *work);

/* Appends the way to a value or key, such as `lines[2].amount`. It searches the whole tree. */
void tree_write_path(const struct tree *tree, const struct datum *target, struct buffer *out);

/* Appends a member's name to such a path. */
void tree_extend_path(struct buffer *path, const struct datum *name);

/* Appends JSON, with "..." for what would take out much beyond limit bytes in all. */
void datum_write(const struct datum *datum, size_t limit, struct buffer *out);
