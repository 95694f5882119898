#include "translate/job.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <stdio.h>

enum { LONGEST_QUOTED_WORD = 48 };

void job_start(struct job *job, const struct translation_order *order)
{
    const struct upstream *upstream = order->target->upstream;
    *job = (struct job){
        .order = order,
        .quirks = quirks_of(upstream, order->model),
        /* With the client in it, no other can work out the ids that this one is given. */
        .seed = hash_bytes((uint64_t)order->wall_ms ^ order->client, bytes_of(order->request_id)),
        .arena = {.budget = order->budget},
        .result = TRANSLATE_DONE,
    };
    job->maker = maker_of(upstream, &job->quirks, order->to);
}

bool job_reserve(struct job *job, size_t size)
{
    if (!job_goes_on(job))
        return false;
    job->buffers_charged += size;
    arena_charge(&job->arena, size);
    if (!job->arena.refused)
        buffer_reserve(&job->out, size);
    return job_goes_on(job);
}

bool job_goes_on(struct job *job)
{
    size_t held = job->out.capacity + job->scratch.capacity;
    if (held > job->buffers_charged) {
        arena_charge(&job->arena, held - job->buffers_charged);
        job->buffers_charged = held;
    }
    if (job->arena.refused && job->result == TRANSLATE_DONE)
        job->result = TRANSLATE_NO_MEMORY;
    return job->result == TRANSLATE_DONE;
}

enum translate_result job_finish(struct job *job, struct translated_request *out)
{
    if (job_goes_on(job)) {
        /* The text changes hands with its share of the arena's charge. */
        size_t len = job->out.len;
        out->body =
            (struct held){job->order->budget, alloc_resize(job->out.data, len, 1), len, len};
        job->arena.charged -= len;
        job->out = (struct buffer){0};
    }
    memcpy(out->problem, job->problem, sizeof out->problem);
    buffer_free(&job->out);
    buffer_free(&job->scratch);
    arena_free(&job->arena);
    return job->result;
}

static void report(struct job *job, enum translate_result result, struct bytes field,
                   const char *why)
{
    if (job->result != TRANSLATE_DONE)
        return;
    job->result = result;
    struct buffer text = {0};
    buffer_append_text(&text, job->at.object);
    if (job->at.list)
        buffer_printf(&text, "%s[%u]", job->at.list, job->at.index);
    if (job->at.inner_list)
        buffer_printf(&text, ".%s[%u]", job->at.inner_list, job->at.inner_index);
    buffer_printf(&text, "%s%.*s: %s", text.len && field.len ? "." : "", BYTES_ARG(field), why);
    bytes_store(job->problem, sizeof job->problem, buffer_bytes(&text));
    buffer_free(&text);
}

void job_unable(struct job *job, const char *field, const char *why)
{
    report(job, TRANSLATE_UNABLE, bytes_of(field), why);
}

void job_malformed(struct job *job, const char *field, const char *why)
{
    report(job, TRANSLATE_MALFORMED, bytes_of(field), why);
}

static struct bytes plain_word(struct bytes string, struct bytes otherwise)
{
    struct bytes word = scan_string_raw(string);
    bool plain = word.len > 0 && word.len <= LONGEST_QUOTED_WORD && text_is_word(word, "_-.");
    return plain ? word : otherwise;
}

void job_unable_type(struct job *job, struct bytes type)
{
    if (!job_require(job, "type", type, SCAN_STRING))
        return;
    char why[DETAIL_SIZE];
    struct bytes word = plain_word(type, BYTES("this type"));
    snprintf(why, sizeof why, "%.*s cannot be translated", BYTES_ARG(word));
    job_unable(job, "type", why);
}

void job_unable_field(struct job *job, struct bytes key, const char *why)
{
    report(job, TRANSLATE_UNABLE, plain_word(key, BYTES("a top-level field")), why);
}

bool job_require(struct job *job, const char *field, struct bytes value, enum scan_kind kind)
{
    static const char *const musts[] = {
        [SCAN_BOOL] = "must be true or false", [SCAN_NUMBER] = "must be a number",
        [SCAN_STRING] = "must be a string",    [SCAN_ARRAY] = "must be an array",
        [SCAN_OBJECT] = "must be an object",
    };
    if (scan_kind(value) == kind)
        return true;
    job_malformed(job, field, value.len > 0 ? musts[kind] : "is missing");
    return false;
}

bool job_optional(struct job *job, const char *field, struct bytes value, enum scan_kind kind)
{
    return is_given(value) && job_require(job, field, value, kind);
}

struct bytes job_span(struct job *job, const char *field, struct bytes value)
{
    job_require(job, field, value, SCAN_STRING);
    return scan_string_raw(value);
}

struct bytes job_name(struct job *job, const char *field, struct bytes value)
{
    struct bytes span = job_span(job, field, value);
    if (!bytes_find(span, BYTES("\\")))
        return span;
    job->scratch.len = 0;
    scan_string_decode(value, &job->scratch);
    return arena_copy(&job->arena, buffer_bytes(&job->scratch));
}

int64_t job_count(struct job *job, const char *field, struct bytes value)
{
    int64_t count = 0;
    if (!is_given(value) || (scan_int(value, &count) && count > 0))
        return count;
    job_malformed(job, field, "must be a positive integer");
    return 0;
}

struct items job_items(struct job *job, const char *name, struct bytes array)
{
    job_optional(job, name, array, SCAN_ARRAY);
    return (struct items){.cursor = scan_array(array), .around = job->at, .name = name};
}

bool job_next_of_any_kind(struct job *job, struct items *items, struct bytes *item)
{
    job->at = items->around;
    if (!job_goes_on(job) || !scan_next_item(&items->cursor, item))
        return false;
    if (!job->at.list) {
        job->at.list = items->name;
        job->at.index = items->count;
    } else if (!job->at.inner_list) {
        job->at.inner_list = items->name;
        job->at.inner_index = items->count;
    }
    items->count++;
    return true;
}

bool job_next(struct job *job, struct items *items, struct bytes *item)
{
    return job_next_of_any_kind(job, items, item) && job_require(job, NULL, *item, SCAN_OBJECT);
}

bool job_drops_field(const struct job *job, struct bytes key)
{
    const struct string_list *drop = &job->order->target->drop;
    for (size_t i = 0; i < drop->count; i++)
        if (scan_string_is(key, drop->items[i]))
            return true;
    return false;
}

bool job_drops_tool(const struct job *job, struct bytes type_or_name)
{
    const struct string_list *dropped = &job->order->target->drop_tools;
    struct bytes name = scan_string_raw(type_or_name);
    for (size_t i = 0; name.len > 0 && i < dropped->count; i++) {
        const char *entry = dropped->items[i];
        if (bytes_match_glob(name, entry) ||
            (bytes_starts_with(name, entry) &&
             bytes_starts_with(bytes_skip(name, strlen(entry)), "_")))
            return true;
    }
    return false;
}

struct bytes job_set_value(const struct job *job, const char *field)
{
    const struct pair_list *set = &job->order->target->set;
    for (size_t i = 0; i < set->count; i++)
        if (strcmp(set->items[i].name, field) == 0)
            return bytes_of(set->items[i].value);
    return NO_BYTES;
}

void job_check_media(struct job *job, bool image, bool document)
{
    if (image && job_has(job, NO_IMAGES))
        job_unable(job, NULL, "the target takes no images");
    if (document && job_has(job, NO_DOCUMENTS))
        job_unable(job, NULL, "the target takes no documents");
}

void job_check_tools(struct job *job, size_t count, bool forced)
{
    if (forced && job_has(job, NO_FORCED_TOOL))
        job_unable(job, "tool_choice", "this model refuses a forced tool call");
    if (job->quirks.max_tools && count > job->quirks.max_tools)
        job_unable(job, "tools", "more than the target takes");
}

void job_check_stop(struct job *job, const char *field)
{
    if (job_has(job, NO_STOP))
        job_unable(job, field, "this model takes no stop sequences");
}

void job_check_schema(struct job *job, const char *field)
{
    if (job_has(job, NO_OUTPUT_SCHEMA))
        job_unable(job, field, "this model cannot keep to a schema");
}
