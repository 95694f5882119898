#include "policy/trace_context.h"

enum {
    /* Where traceparent has its fields. A dash precedes each. */
    TRACE_ID_AT = 3,
    PARENT_AT = 36,
    FLAGS_AT = 53,
    TRACE_ID_LEN = 32,
    FORBIDDEN_VERSION = 0xFF,
    FLAG_SAMPLED = 1,
    FLAG_RANDOM = 2,
    RANDOM_DIGITS = 14, /* those that end a trace id are random, whatever begins it */
    MAX_MEMBERS = 32,
    MEMBER_PART_MAX = 256,
};

static const char DIGITS[] = "0123456789abcdef";

static bool read_field(struct bytes value, size_t at, size_t len, uint64_t *number)
{
    return bytes_to_hex(bytes_take(bytes_skip(value, at), len), number);
}

/* Empty if there are two: nothing says which is the parent. */
static struct bytes only_traceparent(const struct headers *headers)
{
    const struct header *found = NULL;
    for (size_t i = 0; i < headers->count; i++) {
        if (!bytes_is_caseless(headers->items[i].name, "traceparent"))
            continue;
        if (found)
            return NO_BYTES;
        found = &headers->items[i];
    }
    return found ? found->value : NO_BYTES;
}

static bool is_laid_out(struct bytes value)
{
    const char *text = value.data;
    uint64_t version;
    if (value.len < TRACEPARENT_LEN || !read_field(value, 0, 2, &version) ||
        version == FORBIDDEN_VERSION)
        return false;
    /* A later version may add fields. */
    return text[TRACE_ID_AT - 1] == '-' && text[PARENT_AT - 1] == '-' &&
           text[FLAGS_AT - 1] == '-' &&
           (value.len == TRACEPARENT_LEN || (version > 0 && text[TRACEPARENT_LEN] == '-'));
}

void trace_continue(struct ledger *ledger, const struct headers *headers)
{
    struct bytes value = only_traceparent(headers);
    uint64_t high;
    uint64_t low;
    uint64_t parent;
    uint64_t flags;
    if (!is_laid_out(value) || !read_field(value, TRACE_ID_AT, TRACE_ID_LEN / 2, &high) ||
        !read_field(value, TRACE_ID_AT + TRACE_ID_LEN / 2, TRACE_ID_LEN / 2, &low) ||
        !read_field(value, PARENT_AT, SPAN_ID_LEN, &parent) ||
        !read_field(value, FLAGS_AT, 2, &flags) || (high | low) == 0 || parent == 0)
        return;
    bytes_store(ledger->trace_id, sizeof ledger->trace_id,
                (struct bytes){value.data + TRACE_ID_AT, TRACE_ID_LEN});
    ledger->trace.parent_id = parent;
    ledger->trace.flags = flags & (FLAG_SAMPLED | FLAG_RANDOM);
}

static uint64_t new_id(struct random *random)
{
    uint64_t id = random_next(random);
    return id ? id : 1;
}

/* The highest ids are kept, as by OpenTelemetry's consistent samplers. */
static bool is_within(const char *trace_id, double share)
{
    static const uint64_t all = UINT64_C(1) << 4 * RANDOM_DIGITS;
    uint64_t randomness = 0;
    bytes_to_hex(bytes_of(trace_id + TRACE_ID_LEN - RANDOM_DIGITS), &randomness);
    return randomness >= all - (uint64_t)(share * (double)all);
}

void trace_sample(struct ledger *ledger, double share, struct random *random)
{
    struct trace_place *place = &ledger->trace;
    if (place->parent_id) {
        if (place->flags & FLAG_SAMPLED && is_within(ledger->trace_id, share))
            place->span_id = new_id(random);
        return;
    }
    char id[sizeof ledger->trace_id] = "";
    span_id_write(new_id(random), id);
    span_id_write(random_next(random), id + SPAN_ID_LEN);
    if (!is_within(id, share))
        return;
    memcpy(ledger->trace_id, id, sizeof id);
    *place = (struct trace_place){.span_id = new_id(random), .flags = FLAG_SAMPLED};
}

uint64_t trace_new_span(const struct ledger *ledger, struct random *random)
{
    return ledger->trace.span_id ? new_id(random) : 0;
}

bool trace_replaces_header(const struct ledger *ledger, struct bytes name)
{
    const struct trace_place *place = &ledger->trace;
    return place->span_id && (bytes_is_caseless(name, "traceparent") ||
                              (!place->parent_id && bytes_is_caseless(name, "tracestate")));
}

void span_id_write(uint64_t span_id, char text[SPAN_ID_LEN])
{
    for (size_t i = SPAN_ID_LEN; i-- > 0; span_id >>= 4)
        text[i] = DIGITS[span_id & 15];
}

struct bytes traceparent_write(const struct ledger *ledger, uint64_t span_id,
                               char text[TRACEPARENT_LEN])
{
    text[0] = text[1] = text[FLAGS_AT] = '0';
    text[TRACE_ID_AT - 1] = text[PARENT_AT - 1] = text[FLAGS_AT - 1] = '-';
    memcpy(text + TRACE_ID_AT, ledger->trace_id, TRACE_ID_LEN);
    span_id_write(span_id, text + PARENT_AT);
    text[FLAGS_AT + 1] = DIGITS[ledger->trace.flags & 15];
    return (struct bytes){text, TRACEPARENT_LEN};
}

static bool is_member(struct bytes value)
{
    struct bytes key = bytes_split(&value, '=');
    if (key.len == 0 || key.len > MEMBER_PART_MAX || value.len == 0 || value.len > MEMBER_PART_MAX)
        return false;
    for (size_t i = 0; i < key.len; i++) {
        char letter = key.data[i];
        bool plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9');
        if (!plain && (i == 0 || !letter || !strchr("_-*/@", letter)))
            return false;
    }
    for (size_t i = 0; i < value.len; i++)
        if (value.data[i] < ' ' || value.data[i] > '~' || value.data[i] == '=')
            return false;
    return true;
}

struct bytes tracestate_read(const struct headers *headers, char text[TRACESTATE_MAX])
{
    size_t len = 0;
    size_t members = 0;
    for (size_t i = 0; i < headers->count; i++) {
        if (!bytes_is_caseless(headers->items[i].name, "tracestate"))
            continue;
        for (struct bytes rest = headers->items[i].value; rest.len > 0;) {
            struct bytes member = bytes_trim(bytes_split(&rest, ','));
            if (member.len == 0)
                continue;
            if (!is_member(member))
                return NO_BYTES;
            if (++members > MAX_MEMBERS || len + (len > 0) + member.len > TRACESTATE_MAX)
                return (struct bytes){text, len};
            if (len > 0)
                text[len++] = ',';
            memcpy(text + len, member.data, member.len);
            len += member.len;
        }
    }
    return (struct bytes){text, len};
}
