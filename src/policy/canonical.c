/* One pass over the input. An object's members are sorted when it closes, and a large one is then
 * replaced by its digest, so that no byte is moved again for each level around it. */
#include "policy/canonical.h"

#include "base/scan.h"

#include <ctype.h>
#include <stdlib.h>

enum { INLINE_MAX = 128, EXPONENT_DIGITS_MAX = 15, MORE = 0x80, CHARGE_STEP = 16 * 1024 };

struct member {
    size_t start;
    size_t len;
};

/* Charges for what is held, extra bytes of text, and the copies that sorting makes of both. */
static bool has_room(struct canonical *canonical, size_t extra)
{
    struct workspace *workspace = canonical->workspace;
    size_t needed = 2 * (canonical->text.len + canonical->members.len + extra);
    if (workspace && !workspace->exhausted && needed > canonical->charged) {
        size_t total = needed + CHARGE_STEP;
        workspace->exhausted = !memory_take(workspace->budget, total - canonical->charged, total);
        canonical->charged = workspace->exhausted ? canonical->charged : total;
    }
    return !workspace || !workspace->exhausted;
}

/* Its length, seven bits at a time, and then the text. */
static void write_counted(struct buffer *out, struct bytes text)
{
    size_t len = text.len;
    for (; len >= MORE; len /= MORE)
        buffer_append_char(out, (char)(len % MORE + MORE));
    buffer_append_char(out, (char)len);
    buffer_append(out, text);
}

static struct bytes read_counted(const char *at)
{
    size_t len = 0;
    for (size_t weight = 1;; weight *= MORE) {
        unsigned char digit = (unsigned char)*at++;
        len += digit % MORE * weight;
        if (digit < MORE)
            return (struct bytes){at, len};
    }
}

/* By key. Doubled keys keep their order, since parsers differ on which counts. */
static int compare_members(const void *left, const void *right, void *text)
{
    const struct member *a = left;
    const struct member *b = right;
    struct bytes first = read_counted((const char *)text + a->start);
    struct bytes second = read_counted((const char *)text + b->start);
    if (first.len != second.len)
        return first.len < second.len ? -1 : 1;
    int order = memcmp(first.data, second.data, first.len);
    return order ? order : (a->start > b->start) - (a->start < b->start);
}

static void end_member(struct canonical *canonical, size_t start)
{
    struct member member = {start, canonical->text.len - start};
    buffer_append(&canonical->members, (struct bytes){(const char *)&member, sizeof member});
}

/* Replaces the members from that offset in the list, which end the text from start on. */
static void close_set(struct canonical *canonical, size_t offset, size_t start)
{
    if (!has_room(canonical, 0))
        return;
    size_t count = (canonical->members.len - offset) / sizeof(struct member);
    struct buffer *sorted = &canonical->scratch;
    sorted->len = 0;
    if (count > 0) {
        struct member *members = (struct member *)(void *)(canonical->members.data + offset);
        qsort_r(members, count, sizeof *members, compare_members, canonical->text.data);
        for (size_t i = 0; i < count; i++)
            buffer_append(sorted,
                          (struct bytes){canonical->text.data + members[i].start, members[i].len});
    }
    canonical->members.len = offset;
    canonical->text.len = start;
    if (sorted->len <= INLINE_MAX) {
        buffer_append_char(&canonical->text, '{');
        write_counted(&canonical->text, buffer_bytes(sorted));
        return;
    }
    struct digester *digester = digester_new();
    digester_add(digester, buffer_bytes(sorted));
    struct digest digest = digester_finish(digester);
    buffer_append_char(&canonical->text, '#');
    buffer_append(&canonical->text, digest_bytes(&digest));
}

static struct bytes take(struct bytes *rest, size_t count)
{
    struct bytes taken = bytes_take(*rest, count);
    *rest = bytes_skip(*rest, count);
    return taken;
}

static bool take_one_of(struct bytes *rest, const char *letters)
{
    bool there = rest->len > 0 && strchr(letters, rest->data[0]);
    take(rest, there);
    return there;
}

static struct bytes take_digits(struct bytes *rest)
{
    size_t count = 0;
    while (count < rest->len && isdigit((unsigned char)rest->data[count]))
        count++;
    return take(rest, count);
}

static struct bytes without_leading_zeros(struct bytes digits)
{
    while (digits.len > 0 && digits.data[0] == '0')
        take(&digits, 1);
    return digits;
}

/* Its significant digits and a power of ten, so nothing is rounded. */
static void add_number(struct canonical *canonical, struct bytes *rest)
{
    const char *start = rest->data;
    struct buffer *out = &canonical->text;
    bool negative = take_one_of(rest, "-");
    struct bytes whole = take_digits(rest);
    struct bytes fraction = take_one_of(rest, ".") ? take_digits(rest) : NO_BYTES;
    bool shrinks = false;
    struct bytes exponent = NO_BYTES;
    if (take_one_of(rest, "eE")) {
        shrinks = !take_one_of(rest, "+") && take_one_of(rest, "-");
        exponent = without_leading_zeros(take_digits(rest));
    }
    struct bytes spelling = {start, (size_t)(rest->data - start)};
    if (!has_room(canonical, spelling.len))
        return;
    if (exponent.len > EXPONENT_DIGITS_MAX) {
        buffer_append_char(out, '~');
        write_counted(out, spelling);
        return;
    }

    canonical->scratch.len = 0;
    buffer_append(&canonical->scratch, whole);
    buffer_append(&canonical->scratch, fraction);
    struct bytes digits = without_leading_zeros(buffer_bytes(&canonical->scratch));
    int64_t power = 0;
    if (bytes_to_int(exponent, &power) && shrinks)
        power = -power;
    power -= (int64_t)fraction.len;
    for (; digits.len > 0 && digits.data[digits.len - 1] == '0'; digits.len--)
        power++;
    buffer_append_char(out, negative && digits.len > 0 ? '-' : '+');
    buffer_append(out, digits);
    if (digits.len > 0 && power != 0) {
        buffer_append_char(out, 'e');
        buffer_append_int(out, power);
    }
    buffer_append_char(out, ';');
}

static void add_string(struct canonical *canonical, struct bytes *rest)
{
    size_t end = 1;
    while (rest->data[end] != '"')
        end += rest->data[end] == '\\' ? 2 : 1;
    if (!has_room(canonical, end))
        return;
    canonical->scratch.len = 0;
    scan_string_decode(take(rest, end + 1), &canonical->scratch);
    write_counted(&canonical->text, buffer_bytes(&canonical->scratch));
}

/* The text is known to be well-formed, so commas and colons say nothing more than blanks. */
static char next_token(struct bytes *rest)
{
    while (rest->data[0] <= ' ' || rest->data[0] == ',' || rest->data[0] == ':')
        take(rest, 1);
    return rest->data[0];
}

static void add_value(struct canonical *canonical, struct bytes *rest);

static void add_object(struct canonical *canonical, struct bytes *rest)
{
    size_t offset = canonical->members.len;
    size_t start = canonical->text.len;
    for (take(rest, 1); has_room(canonical, 0) && next_token(rest) != '}';) {
        size_t member_start = canonical->text.len;
        add_string(canonical, rest);
        add_value(canonical, rest);
        end_member(canonical, member_start);
    }
    take(rest, 1);
    close_set(canonical, offset, start);
}

static void add_value(struct canonical *canonical, struct bytes *rest)
{
    if (!has_room(canonical, 0))
        return;
    char first = next_token(rest);
    if (first == '{') {
        add_object(canonical, rest);
    } else if (first == '[') {
        buffer_append(&canonical->text, take(rest, 1));
        while (has_room(canonical, 0) && next_token(rest) != ']')
            add_value(canonical, rest);
        buffer_append(&canonical->text, take(rest, 1));
    } else if (first == '"') {
        buffer_append_char(&canonical->text, first);
        add_string(canonical, rest);
    } else if (isalpha((unsigned char)first)) {
        buffer_append_char(&canonical->text, first);
        take(rest, first == 'f' ? strlen("false") : strlen("true"));
    } else {
        add_number(canonical, rest);
    }
}

void canonical_add_json(struct canonical *canonical, struct bytes value)
{
    add_value(canonical, &value);
}

void canonical_add_field(struct canonical *canonical, struct bytes name, struct bytes head,
                         struct bytes value)
{
    if (!has_room(canonical, name.len + head.len + value.len))
        return;
    /* In a[][x]=1&a[][y]=2, the order says which fields make one item. */
    const char *list = bytes_find(name, BYTES("[]"));
    size_t start = canonical->text.len;
    write_counted(&canonical->text, take(&name, list ? (size_t)(list - name.data) : name.len));
    write_counted(&canonical->text, name);
    write_counted(&canonical->text, head);
    write_counted(&canonical->text, value);
    end_member(canonical, start);
}

void canonical_finish(struct canonical *canonical, struct digester *digester)
{
    if (canonical->members.len > 0)
        close_set(canonical, 0, 0);
    digester_add(digester, buffer_bytes(&canonical->text));
    buffer_free(&canonical->text);
    buffer_free(&canonical->members);
    buffer_free(&canonical->scratch);
    if (canonical->workspace)
        memory_give_back(canonical->workspace->budget, canonical->charged);
}
