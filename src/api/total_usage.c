#include "api/total_usage.h"

#include "api/fields.h"
#include "api/splice.h"
#include "base/emit.h"

/* What to add to one member. A list of them ends with no name. */
struct addend {
    const char *name;
    int64_t count;
    bool only_if_present;
    const struct addend *parts; /* in place of count, for an object */
};

enum { MOST_ADDENDS = 8 };

void usage_add(struct usage *sum, const struct usage *more)
{
    sum->input += more->input;
    sum->cached_input += more->cached_input;
    sum->cache_write += more->cache_write;
    sum->output += more->output;
    sum->estimated |= more->estimated;
}

static void write_count(struct buffer *out, const struct addend *addend, struct bytes value)
{
    int64_t count = 0;
    bool present = scan_int(value, &count) && count >= 0 && count <= INT32_MAX;
    if (present || (addend->count > 0 && !addend->only_if_present))
        emit_int(out, addend->name, (present ? count : 0) + addend->count);
    else
        emit_raw(out, addend->name, value);
}

static void open_with_other_members(struct buffer *out, const char *key, struct bytes object,
                                    const struct addend *addends)
{
    const char *names[MOST_ADDENDS + 1] = {0};
    for (size_t i = 0; addends[i].name; i++)
        names[i] = addends[i].name;
    emit_open(out, key, '{');
    copy_members(out, object, names);
}

static void write_details(struct buffer *out, const struct addend *addend, struct bytes object)
{
    if (scan_kind(object) != SCAN_OBJECT && addend->parts[0].count == 0) {
        emit_raw(out, addend->name, object);
        return;
    }
    open_with_other_members(out, addend->name, object, addend->parts);
    for (const struct addend *part = addend->parts; part->name; part++)
        write_count(out, part, scan_member(object, part->name));
    emit_close(out, '}');
}

void usage_write_total(enum dialect dialect, struct bytes usage, const struct usage *earlier,
                       struct buffer *out)
{
    bool chat = dialect == DIALECT_CHAT;
    int64_t input = earlier->input + earlier->cached_input + earlier->cache_write;
    const struct addend details[] = {
        {.name = "cached_tokens", .count = earlier->cached_input},
        {.name = "cache_write_tokens", .count = earlier->cache_write},
        {0},
    };
    const struct addend openai[] = {
        {.name = chat ? "prompt_tokens" : "input_tokens", .count = input},
        {.name = chat ? "completion_tokens" : "output_tokens", .count = earlier->output},
        {.name = "total_tokens", .count = input + earlier->output},
        {.name = chat ? "prompt_tokens_details" : "input_tokens_details", .parts = details},
        {.name = "prompt_cache_hit_tokens",
         .count = earlier->cached_input,
         .only_if_present = true},
        {.name = "prompt_cache_miss_tokens",
         .count = input - earlier->cached_input,
         .only_if_present = true},
        {0},
    };
    const struct addend anthropic[] = {
        {.name = "input_tokens", .count = earlier->input},
        {.name = "cache_creation_input_tokens", .count = earlier->cache_write},
        {.name = "cache_read_input_tokens", .count = earlier->cached_input},
        {.name = "output_tokens", .count = earlier->output},
        {0},
    };
    const struct addend *addends = dialect == DIALECT_MESSAGES ? anthropic : openai;
    open_with_other_members(out, NULL, usage, addends);
    for (const struct addend *addend = addends; addend->name; addend++) {
        if (addend->parts)
            write_details(out, addend, scan_member(usage, addend->name));
        else
            write_count(out, addend, scan_member(usage, addend->name));
    }
    emit_close(out, '}');
}

bool answer_with_total_usage(enum dialect dialect, struct bytes answer, const struct usage *earlier,
                             struct held *out)
{
    struct bytes usage = scan_member(answer, "usage");
    if (scan_kind(usage) != SCAN_OBJECT)
        return false;
    struct buffer total = {0};
    usage_write_total(dialect, usage, earlier, &total);
    struct bytes piece = buffer_bytes(&total);
    bool fits = splice_span(answer, usage, &piece, 1, out);
    buffer_free(&total);
    return fits;
}
