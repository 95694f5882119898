#include "api/splice.h"

#include "base/alloc.h"
#include "base/emit.h"
#include "base/scan.h"
#include "base/upload.h"

#include <stdlib.h>

/* What becomes of the fields of one name. */
struct edit {
    const char *name;
    struct bytes json; /* empty: they are dropped */
    bool placed;       /* the value stands in the body, so any other field of this name goes */
};

/* Copies source with some spans replaced, and nothing at all until the first that differs. */
struct rewrite {
    struct bytes source;
    size_t copied;
    struct held out;
    bool changed;
    bool no_memory;

    struct edit *edits;
    size_t edit_count;
    struct buffer model; /* as JSON */
    struct buffer scratch;
};

/* The first edit of a name wins. */
static void add_edit(struct rewrite *rewrite, const char *name, struct bytes json)
{
    for (size_t i = 0; i < rewrite->edit_count; i++)
        if (strcmp(rewrite->edits[i].name, name) == 0)
            return;
    rewrite->edits[rewrite->edit_count++] = (struct edit){.name = name, .json = json};
}

static struct rewrite begin(struct bytes source, const struct splice *changes,
                            struct memory_budget *budget)
{
    size_t sets = changes->set ? changes->set->count : 0;
    size_t drops = changes->drop ? changes->drop->count : 0;
    struct rewrite rewrite = {.source = source, .out = {.budget = budget}};
    rewrite.edits = alloc_zeroed(sets + drops + 1, sizeof *rewrite.edits);
    for (size_t i = 0; i < sets; i++)
        add_edit(&rewrite, changes->set->items[i].name, bytes_of(changes->set->items[i].value));
    for (size_t i = 0; i < drops; i++)
        add_edit(&rewrite, changes->drop->items[i], NO_BYTES);
    if (changes->model.len > 0) {
        emit_string(&rewrite.model, NULL, changes->model);
        add_edit(&rewrite, "model", buffer_bytes(&rewrite.model));
    }
    return rewrite;
}

static void append(struct rewrite *rewrite, struct bytes text)
{
    rewrite->no_memory = rewrite->no_memory || !held_append(&rewrite->out, text);
}

/* Spans must come in order. */
static void replace(struct rewrite *rewrite, const char *start, const char *end, struct bytes text)
{
    /* Growing a large body later would charge a quarter more. */
    enum { SPARE = 512 };
    if (bytes_equal((struct bytes){start, (size_t)(end - start)}, text))
        return;
    if (!rewrite->changed)
        rewrite->no_memory = !held_reserve(&rewrite->out, rewrite->source.len + SPARE);
    rewrite->changed = true;
    struct bytes before = bytes_take(rewrite->source, (size_t)(start - rewrite->source.data));
    append(rewrite, bytes_skip(before, rewrite->copied));
    append(rewrite, text);
    rewrite->copied = (size_t)(end - rewrite->source.data);
}

static enum splice_result finish(struct rewrite *rewrite, bool possible, struct held *out)
{
    enum splice_result result = possible ? SPLICE_UNCHANGED : SPLICE_IMPOSSIBLE;
    if (possible && rewrite->changed) {
        append(rewrite, bytes_skip(rewrite->source, rewrite->copied));
        result = rewrite->no_memory ? SPLICE_NO_MEMORY : SPLICE_DONE;
    }
    if (result == SPLICE_DONE)
        *out = held_move(&rewrite->out);
    held_free(&rewrite->out);
    buffer_free(&rewrite->model);
    buffer_free(&rewrite->scratch);
    free(rewrite->edits);
    return result;
}

static const char *end_of(struct bytes span)
{
    return span.data + span.len;
}

static bool is_due(const struct edit *edit)
{
    return edit->json.len > 0 && !edit->placed;
}

static struct edit *edit_of_key(const struct rewrite *rewrite, struct bytes key)
{
    for (size_t i = 0; i < rewrite->edit_count; i++)
        if (scan_string_is(key, rewrite->edits[i].name))
            return &rewrite->edits[i];
    return NULL;
}

static void add_members(struct rewrite *rewrite, const char *at, bool after_member)
{
    struct buffer *text = &rewrite->scratch;
    for (const struct edit *edit = rewrite->edits; edit < rewrite->edits + rewrite->edit_count;
         edit++) {
        if (!is_due(edit))
            continue;
        if (after_member || text->len > 0)
            buffer_append_char(text, ',');
        emit_text(text, NULL, edit->name);
        buffer_append_char(text, ':');
        buffer_append(text, edit->json);
    }
    replace(rewrite, at, at, buffer_bytes(text));
}

enum splice_result splice_json(struct bytes object, const struct splice *changes, struct held *out)
{
    struct rewrite rewrite = begin(object, changes, out->budget);
    struct scan_cursor walk = scan_object(object);
    const char *passed = walk.at; /* the end of the last member, or of the brace */
    const char *first_key = NULL;
    bool kept = false;
    struct bytes key;
    struct bytes value;
    for (; scan_next_member(&walk, &key, &value); passed = end_of(value)) {
        first_key = first_key ? first_key : key.data;
        struct edit *edit = edit_of_key(&rewrite, key);
        if (edit && !is_due(edit)) {
            /* A member goes with the comma before it; leading ones go below, with those after. */
            if (kept)
                replace(&rewrite, passed, end_of(value), BYTES(""));
            continue;
        }
        if (!kept)
            replace(&rewrite, first_key, key.data, BYTES(""));
        kept = true;
        if (edit) {
            replace(&rewrite, value.data, end_of(value), edit->json);
            edit->placed = true;
        }
    }
    if (walk.status != SCAN_OK)
        return finish(&rewrite, false, out);
    if (first_key && !kept)
        replace(&rewrite, first_key, passed, BYTES(""));
    add_members(&rewrite, passed, kept);
    return finish(&rewrite, true, out);
}

/* A list is sent as several parts named NAME[], and an object as NAME[KEY]. */
static struct edit *edit_of_part(const struct rewrite *rewrite, struct bytes name)
{
    struct bytes rest = name;
    struct bytes stem = bytes_split(&rest, '[');
    for (size_t i = 0; i < rewrite->edit_count; i++)
        if (bytes_is(name, rewrite->edits[i].name) || bytes_is(stem, rewrite->edits[i].name))
            return &rewrite->edits[i];
    return NULL;
}

/* False when the value holds the client's boundary, and so would end its own part. */
static bool write_value(const struct upload *form, struct bytes json, struct buffer *out)
{
    size_t start = out->len;
    if (scan_kind(json) == SCAN_STRING)
        scan_string_decode(json, out);
    else
        buffer_append(out, json);
    return !bytes_find(bytes_skip(buffer_bytes(out), start), bytes_of(form->delimiter));
}

static bool write_part(const struct upload *form, const char *name, const char *suffix,
                       struct bytes json, struct buffer *out)
{
    buffer_printf(out, "%s\r\nContent-Disposition: form-data; name=\"%s%s\"\r\n\r\n",
                  form->delimiter, name, suffix);
    bool fits = write_value(form, json, out) && !strpbrk(name, "\"\r\n");
    buffer_append_text(out, "\r\n");
    return fits;
}

static bool add_parts(struct rewrite *rewrite, const struct upload *form)
{
    struct buffer *text = &rewrite->scratch;
    bool fits = true;
    text->len = 0;
    for (size_t i = 0; i < rewrite->edit_count; i++) {
        const struct edit *edit = &rewrite->edits[i];
        if (is_due(edit) && scan_kind(edit->json) != SCAN_ARRAY)
            fits &= write_part(form, edit->name, "", edit->json, text);
        struct bytes item;
        for (struct scan_cursor walk = scan_array(edit->json); scan_next_item(&walk, &item);)
            fits &= write_part(form, edit->name, "[]", item, text);
    }
    replace(rewrite, form->rest.data, form->rest.data, buffer_bytes(text));
    return fits;
}

enum splice_result splice_form(const struct headers *headers, struct bytes body,
                               const struct splice *changes, struct held *out)
{
    struct upload form;
    if (!upload_open(headers, body, &form))
        return SPLICE_IMPOSSIBLE;
    struct rewrite rewrite = begin(body, changes, out->budget);
    bool fits = true;
    for (struct upload_part part; upload_next(&form, &part);) {
        struct edit *edit = edit_of_part(&rewrite, part.name);
        if (!edit)
            continue;
        if (is_due(edit) && scan_kind(edit->json) != SCAN_ARRAY && part.value.len > 0 &&
            bytes_is(part.name, edit->name)) {
            rewrite.scratch.len = 0;
            fits &= write_value(&form, edit->json, &rewrite.scratch);
            replace(&rewrite, part.value.data, end_of(part.value), buffer_bytes(&rewrite.scratch));
            edit->placed = true;
        } else {
            replace(&rewrite, part.whole.data, end_of(part.whole), BYTES(""));
        }
    }
    return finish(&rewrite, fits && form.closed && add_parts(&rewrite, &form), out);
}

bool splice_span(struct bytes body, struct bytes span, const struct bytes *pieces, size_t count,
                 struct held *out)
{
    size_t start = (size_t)(span.data - body.data);
    size_t size = body.len - span.len;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].len;
    bool fits = held_reserve(out, size) && held_append(out, bytes_take(body, start));
    for (size_t i = 0; i < count; i++)
        fits = fits && held_append(out, pieces[i]);
    return fits && held_append(out, bytes_skip(body, start + span.len));
}
