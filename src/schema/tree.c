#include "schema/tree.h"

#include "base/alloc.h"
#include "base/emit.h"
#include "base/utf8.h"
#include "schema/decimal.h"

#include <ctype.h>
#include <stdlib.h>

/* scan.h checks the grammar first. Its cursors would pass over each byte once for every container
 * around it, so the checked text is split here, in one pass. */
struct builder {
    struct tree *tree;
    const char *at;
    const char *end;
    struct buffer open;    /* the parts of unfinished containers */
    struct buffer done;    /* those of finished ones, side by side */
    struct buffer scratch; /* a string being decoded */
};

static struct datum read_string(struct builder *builder)
{
    const char *start = builder->at;
    const char *at = start + 1;
    bool escaped = false;
    for (; *at != '"'; at++)
        if (*at == '\\') {
            escaped = true;
            at++;
        }
    builder->at = at + 1;
    struct bytes source = {start, (size_t)(builder->at - start)};
    struct bytes text = scan_string_raw(source);
    if (escaped) {
        struct tree *tree = builder->tree;
        if (!tree->decoded)
            tree->decoded = alloc_resize(NULL, (size_t)(builder->end - start), 1);
        builder->scratch.len = 0;
        scan_string_decode(source, &builder->scratch);
        text.len = builder->scratch.len;
        text.data = memcpy(tree->decoded + tree->decoded_len, builder->scratch.data, text.len);
        tree->decoded_len += text.len;
    }
    return (struct datum){.kind = SCAN_STRING, .text = text.data, .len = (uint32_t)text.len};
}

static bool is_filler(char letter)
{
    return letter <= ' ' || letter == ',' || letter == ':';
}

static bool is_closer(char letter)
{
    return letter == ']' || letter == '}';
}

static void push(struct buffer *list, struct datum datum)
{
    buffer_append(list, (struct bytes){(const char *)&datum, sizeof datum});
}

static bool read_datum(struct builder *builder)
{
    if (++builder->tree->count > TREE_MAX_DATA)
        return false;
    const char *start = builder->at;
    struct datum datum = {.kind = scan_kind((struct bytes){start, 1}) & 7U, .text = start};
    if (datum.kind == SCAN_STRING) {
        datum = read_string(builder);
    } else if (!datum_is_container(&datum)) {
        while (builder->at < builder->end && !is_filler(*builder->at) && !is_closer(*builder->at))
            builder->at++;
        datum.len = (uint32_t)(builder->at - start);
    } else {
        size_t mark = builder->open.len;
        for (builder->at++; !is_closer(*builder->at);)
            if (is_filler(*builder->at))
                builder->at++;
            else if (!read_datum(builder))
                return false;
        builder->at++;
        struct bytes parts = bytes_skip(buffer_bytes(&builder->open), mark);
        datum.len = (uint32_t)(parts.len / sizeof datum / (datum.kind == SCAN_OBJECT ? 2 : 1));
        datum.parts_at = builder->done.len / sizeof datum;
        buffer_append(&builder->done, parts);
        builder->open.len = mark;
    }
    push(&builder->open, datum);
    return true;
}

static int compare_texts(struct bytes a, struct bytes b)
{
    if (a.len != b.len)
        return a.len < b.len ? -1 : 1;
    return a.len ? memcmp(a.data, b.data, a.len) : 0;
}

static int compare_members(const void *a, const void *b, void *object)
{
    return compare_texts(datum_text(datum_key(object, *(const uint32_t *)a)),
                         datum_text(datum_key(object, *(const uint32_t *)b)));
}

static uint32_t *sort_places(uint32_t count, int (*compare)(const void *, const void *, void *),
                             void *context)
{
    uint32_t *places = alloc_resize(NULL, count + 1, sizeof *places);
    for (uint32_t i = 0; i < count; i++)
        places[i] = i;
    qsort_r(places, count, sizeof *places, compare, context);
    return places;
}

/* Returns a key that is there twice, or NULL. */
static const struct datum *rank_members(struct datum *object)
{
    const struct datum *doubled = NULL;
    uint32_t *places = sort_places(object->len, compare_members, object);
    for (size_t i = 0; i < object->len; i++) {
        object->parts[2 * i].ranked = places[i] & 0x1FFFFFFFU;
        if (i > 0 && compare_members(&places[i - 1], &places[i], object) == 0)
            doubled = datum_key(object, places[i]);
    }
    free(places);
    return doubled;
}

static enum tree_status finish(struct tree *tree)
{
    struct datum *end = tree->data + tree->count;
    tree->root = end - 1;
    for (struct datum *datum = tree->data; datum < end; datum++)
        if (datum_is_container(datum))
            datum->parts = tree->data + datum->parts_at;
    for (size_t i = tree->count; i-- > 0;)
        if (tree->data[i].kind == SCAN_STRING && !utf8_is_valid(datum_text(&tree->data[i]))) {
            tree->culprit = &tree->data[i];
            return TREE_NOT_UTF8;
        }
    for (struct datum *datum = tree->data; datum < end && !tree->culprit; datum++)
        if (datum->kind == SCAN_OBJECT && datum->len > 1)
            tree->culprit = rank_members(datum);
    return tree->culprit ? TREE_DOUBLED_KEY : TREE_OK;
}

enum tree_status tree_read(struct tree *tree, struct bytes text)
{
    *tree = (struct tree){0};
    if (text.len >= UINT32_MAX)
        return TREE_TOO_LARGE;
    enum scan_status status = scan_document(text, &text);
    if (status != SCAN_OK)
        return status == SCAN_TOO_DEEP ? TREE_TOO_DEEP : TREE_MALFORMED;
    struct builder builder = {.tree = tree, .at = text.data, .end = text.data + text.len};
    bool fits = read_datum(&builder);
    if (fits)
        buffer_append(&builder.done, buffer_bytes(&builder.open));
    buffer_free(&builder.open);
    buffer_free(&builder.scratch);
    tree->data = alloc_resize(builder.done.data, fits ? tree->count : 1, sizeof *tree->data);
    return fits ? finish(tree) : TREE_TOO_LARGE;
}

void tree_free(struct tree *tree)
{
    free(tree->data);
    free(tree->decoded);
}

/* Its value follows it. */
static const struct datum *ranked_key(const struct datum *object, size_t rank)
{
    return datum_key(object, datum_key(object, rank)->ranked);
}

const struct datum *datum_member(const struct datum *object, struct bytes name)
{
    if (!datum_is(object, SCAN_OBJECT))
        return NULL;
    for (size_t low = 0, high = object->len; low < high;) {
        size_t middle = (low + high) / 2;
        const struct datum *key = ranked_key(object, middle);
        int order = compare_texts(name, datum_text(key));
        if (order == 0)
            return key + 1;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

uint32_t datum_characters(const struct datum *string)
{
    return (uint32_t)utf8_count(datum_text(string));
}

int datum_compare(const struct datum *a, const struct datum *b, int64_t *work)
{
    if (--*work < 0)
        return 0;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->kind == SCAN_NUMBER) {
        *work -= 1 + ((int64_t)a->len + b->len) / 8;
        return decimal_compare(decimal_read(datum_text(a)), decimal_read(datum_text(b)));
    }
    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    if (!datum_is_container(a)) {
        *work -= a->len / 64;
        return compare_texts(datum_text(a), datum_text(b));
    }
    int order = 0;
    for (size_t i = 0; i < a->len && order == 0 && *work >= 0; i++) {
        bool keyed = a->kind == SCAN_OBJECT;
        const struct datum *left = keyed ? ranked_key(a, i) : &a->parts[i];
        const struct datum *right = keyed ? ranked_key(b, i) : &b->parts[i];
        order = datum_compare(left, right, work);
        if (keyed && order == 0)
            order = datum_compare(left + 1, right + 1, work);
    }
    return order;
}

struct sorting {
    const struct datum *items;
    int64_t work;
};

static int compare_items(const void *a, const void *b, void *context)
{
    struct sorting *sorting = context;
    return datum_compare(&sorting->items[*(const uint32_t *)a],
                         &sorting->items[*(const uint32_t *)b], &sorting->work);
}

uint32_t *datum_sort_items(const struct datum *array, int64_t *work)
{
    struct sorting sorting = {array->parts, *work};
    uint32_t *places = sort_places(array->len, compare_items, &sorting);
    *work = sorting.work;
    return places;
}

void tree_extend_path(struct buffer *path, const struct datum *name)
{
    bool plain = name->len > 0 && name->len <= 60;
    for (size_t i = 0; plain && i < name->len; i++) {
        unsigned char letter = (unsigned char)name->text[i];
        plain = isalnum(letter) || letter == '_' || letter == '-' || letter == '$';
    }
    if (plain) {
        buffer_printf(path, "%s%.*s", path->len ? "." : "", BYTES_ARG(datum_text(name)));
        return;
    }
    buffer_append_char(path, '[');
    datum_write(name, path->len + 60, path);
    buffer_append_char(path, ']');
}

/* Returns the number of steps, which it leaves in places, or -1. */
static int find_way(const struct datum *from, const struct datum *target, uint32_t *places)
{
    if (from == target)
        return 0;
    for (uint32_t i = 0; datum_is_container(from) && i < from->len; i++) {
        bool is_key = from->kind == SCAN_OBJECT && datum_key(from, i) == target;
        int steps = is_key ? 0 : find_way(datum_child(from, i), target, places + 1);
        if (steps >= 0) {
            *places = i;
            return steps + 1;
        }
    }
    return -1;
}

void tree_write_path(const struct tree *tree, const struct datum *target, struct buffer *out)
{
    uint32_t places[SCAN_MAX_DEPTH] = {0};
    const struct datum *at = tree->root;
    struct buffer path = {0};
    for (int i = 0, steps = target ? find_way(at, target, places) : 0; i < steps; i++) {
        if (at->kind == SCAN_ARRAY)
            buffer_printf(&path, "[%u]", places[i]);
        else if (utf8_is_valid(datum_text(datum_key(at, places[i]))))
            tree_extend_path(&path, datum_key(at, places[i]));
        at = datum_child(at, places[i]);
    }
    buffer_append(out, buffer_bytes(&path));
    buffer_free(&path);
}

static void write_scalar(const struct datum *datum, size_t room, struct buffer *out)
{
    struct bytes shown = utf8_take(datum_text(datum), room);
    if (datum->kind == SCAN_STRING) {
        struct buffer quoted = {0};
        emit_string(&quoted, NULL, shown);
        buffer_append(out, buffer_bytes(&quoted));
        buffer_free(&quoted);
    } else {
        buffer_append(out, shown);
    }
    if (shown.len < datum->len)
        buffer_append_text(out, "...");
}

void datum_write(const struct datum *datum, size_t limit, struct buffer *out)
{
    if (!datum_is_container(datum)) {
        write_scalar(datum, limit > out->len + 20 ? limit - out->len : 20, out);
        return;
    }
    bool keyed = datum->kind == SCAN_OBJECT;
    buffer_append_char(out, keyed ? '{' : '[');
    for (size_t i = 0; i < datum->len; i++) {
        buffer_append_text(out, i ? ", " : "");
        if (out->len >= limit) {
            buffer_append_text(out, "...");
            break;
        }
        if (keyed) {
            datum_write(datum_key(datum, i), limit, out);
            buffer_append_text(out, ": ");
        }
        datum_write(datum_child(datum, i), limit, out);
    }
    buffer_append_char(out, keyed ? '}' : ']');
}
