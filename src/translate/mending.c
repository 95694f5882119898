#include "translate/mending.h"

#include "api/frame.h"

#include <stdlib.h>

enum { FIRST_EDITS = 16 };

/* Of two edits at one place, the earlier kind comes first. */
enum edit_kind { EDIT_INSERT, EDIT_ADD, EDIT_REMOVE, EDIT_REPLACE };

struct edit {
    struct bytes old;
    struct bytes json;
    enum edit_kind kind;
    uint32_t number;
};

void mending_start(struct mending *mending, struct job *job)
{
    const struct translation_order *order = job->order;
    bool shared = order->moved || order->route->target_count > 1;
    *mending = (struct mending){
        .job = job,
        .body = bytes_trim(without_byte_order_mark(order->body)),
        .moved = order->moved,
        .shared = shared,
        .wishes = {.client = order->client},
        .home = home_of(order),
        .ids = {.uses = job_table(job)},
    };
    if (order->moved || (shared && job->quirks.ids))
        mending->ids.shape = id_shape_of(&job->quirks, order->to);
}

static void add_edit(struct mending *mending, enum edit_kind kind, struct bytes old,
                     struct bytes json)
{
    struct arena *arena = &mending->job->arena;
    if (mending->count == mending->capacity) {
        mending->capacity = mending->capacity ? mending->capacity * 2 : FIRST_EDITS;
        struct edit *edits = arena_alloc(arena, mending->capacity * sizeof *edits);
        if (mending->count > 0)
            memcpy(edits, mending->edits, mending->count * sizeof *edits);
        mending->edits = edits;
    }
    mending->edits[mending->count] =
        (struct edit){old, arena_copy(arena, json), kind, (uint32_t)mending->count};
    mending->count++;
}

/* Inside a container there always is one. */
static const char *mark_before(const char *at)
{
    do
        at--;
    while (byte_is_blank(*at));
    return at;
}

void mending_remove(struct mending *mending, struct bytes value)
{
    if (value.len == 0)
        return;
    const char *start = value.data;
    if (*mark_before(start) == ':') {
        start = mark_before(mark_before(start));
        do
            start--;
        while (*start != '"' || start[-1] == '\\');
    }
    add_edit(mending, EDIT_REMOVE, (struct bytes){start, (size_t)(value.data - start) + value.len},
             NO_BYTES);
}

void mending_replace(struct mending *mending, struct bytes value, struct bytes json)
{
    if (value.len > 0 && !bytes_equal(value, json))
        add_edit(mending, EDIT_REPLACE, value, json);
}

static struct bytes before_last_byte(struct bytes value)
{
    return (struct bytes){value.data + value.len - 1, 0};
}

void mending_add(struct mending *mending, struct bytes container, const char *key,
                 struct bytes json)
{
    if (scan_kind(container) != (key ? SCAN_OBJECT : SCAN_ARRAY))
        return;
    struct buffer text = {0};
    emit_raw(&text, key, json);
    add_edit(mending, EDIT_ADD, before_last_byte(container), buffer_bytes(&text));
    buffer_free(&text);
}

void mending_insert(struct mending *mending, struct bytes item, struct bytes json)
{
    if (item.len > 0)
        add_edit(mending, EDIT_INSERT, bytes_take(item, 0), json);
}

void mending_put(struct mending *mending, struct bytes object, const char *key, struct bytes value,
                 struct bytes json)
{
    if (value.len > 0)
        mending_replace(mending, value, json);
    else
        mending_add(mending, object, key, json);
}

static int compare_edits(const void *left, const void *right)
{
    const struct edit *a = left;
    const struct edit *b = right;
    if (a->old.data != b->old.data)
        return a->old.data < b->old.data ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

/* Returns where copying goes on. */
static const char *apply(const struct edit *edit, struct buffer *out)
{
    const char *after = edit->old.data + edit->old.len;
    if (edit->kind == EDIT_REPLACE || edit->kind == EDIT_INSERT) {
        buffer_append(out, edit->json);
        if (edit->kind == EDIT_INSERT)
            buffer_append_char(out, ',');
        return after;
    }
    while (byte_is_blank(out->data[out->len - 1]))
        out->len--;
    if (edit->kind == EDIT_ADD) {
        emit_raw(out, NULL, edit->json);
        return after;
    }
    while (byte_is_blank(*after))
        after++;
    if (*after == ',')
        return after + 1;
    out->len -= out->data[out->len - 1] == ',';
    return after;
}

void mending_finish(struct mending *mending)
{
    struct job *job = mending->job;
    if (job_goes_on(job) && mending->count == 0)
        job->result = TRANSLATE_UNCHANGED;
    size_t size = mending->body.len;
    for (size_t i = 0; i < mending->count; i++)
        size += mending->edits[i].json.len + 1;
    if (!job_reserve(job, size))
        return;
    qsort(mending->edits, mending->count, sizeof *mending->edits, compare_edits);
    const char *at = mending->body.data;
    for (const struct edit *edit = mending->edits; edit < mending->edits + mending->count; edit++)
        if (edit->old.data >= at) {
            buffer_append(&job->out, (struct bytes){at, (size_t)(edit->old.data - at)});
            at = apply(edit, &job->out);
        }
    buffer_append(&job->out, bytes_skip(mending->body, (size_t)(at - mending->body.data)));
}

struct bytes mending_string(struct mending *mending, struct bytes text)
{
    struct buffer *json = &mending->job->scratch;
    json->len = 0;
    emit_string(json, NULL, text);
    return buffer_bytes(json);
}

struct bytes mending_number(struct mending *mending, int64_t number)
{
    struct buffer *json = &mending->job->scratch;
    json->len = 0;
    buffer_append_int(json, number);
    return buffer_bytes(json);
}

void mending_fields(struct mending *mending, const char *const *names, size_t count,
                    struct bytes *values)
{
    struct job *job = mending->job;
    for (size_t i = 0; i < count; i++)
        values[i] = NO_BYTES;
    struct bytes key;
    struct bytes value;
    struct scan_cursor walk = scan_object(mending->body);
    while (job_goes_on(job) && scan_next_member(&walk, &key, &value)) {
        if (job_drops_field(job, key))
            continue;
        if (mending->moved && string_among(key, job->quirks.refused)) {
            mending_remove(mending, value);
            continue;
        }
        for (size_t i = 0; i < count; i++)
            if (scan_string_is(key, names[i]))
                values[i] = value;
    }
    if (walk.status != SCAN_OK)
        job_malformed(job, "the body", "must be a JSON object");
}

struct items mending_items(struct mending *mending, const char *name, struct bytes array)
{
    return job_items(mending->job, name, scan_kind(array) == SCAN_ARRAY ? array : NO_BYTES);
}

bool mending_next(struct mending *mending, struct items *items, struct bytes *item)
{
    return job_next_of_any_kind(mending->job, items, item);
}

bool mending_keeps_reasoning(struct mending *mending, struct bytes signature)
{
    struct job *job = mending->job;
    struct bytes span = scan_string_raw(signature);
    /* Only translation seals, so a seal is of another API than this target's. */
    if (job->order->strip_reasoning || is_seal(span))
        return false;
    struct maker maker = maker_of_signature(job->order, &mending->home, span);
    return strcmp(maker.name, job->maker.name) == 0;
}

static bool mends_id(const struct mending *mending, struct bytes id)
{
    return mending->ids.shape != IDS_UNKNOWN && scan_kind(id) == SCAN_STRING;
}

void mending_call_id(struct mending *mending, struct bytes id)
{
    if (!mends_id(mending, id))
        return;
    struct bytes given = job_name(mending->job, NULL, id);
    struct bytes taken = call_ids_open(&mending->ids, given, NULL);
    if (!bytes_equal(given, taken))
        mending_replace(mending, id, mending_string(mending, taken));
}

void mending_result_id(struct mending *mending, struct bytes id)
{
    if (!mends_id(mending, id))
        return;
    struct bytes given = job_name(mending->job, NULL, id);
    const struct open_call *call = call_ids_answer(&mending->ids, given);
    if (call && !bytes_equal(given, call->id))
        mending_replace(mending, id, mending_string(mending, call->id));
}

void mending_add_note(struct mending *mending, struct bytes object, const char *key,
                      struct bytes value)
{
    struct bytes note = bytes_of(mending->job->order->target->note);
    struct buffer *json = &mending->job->scratch;
    json->len = 0;
    if (note.len == 0)
        return;
    if (scan_is_empty(value)) {
        mending_put(mending, object, key, value, mending_string(mending, note));
    } else if (scan_kind(value) == SCAN_STRING) {
        buffer_append_text(json, "\\n\\n");
        emit_escaped(json, note);
        add_edit(mending, EDIT_REPLACE, before_last_byte(value), buffer_bytes(json));
    } else {
        emit_open(json, NULL, '{');
        emit_text(json, "type", "text");
        emit_string(json, "text", note);
        emit_close(json, '}');
        mending_add(mending, value, NULL, buffer_bytes(json));
    }
}
