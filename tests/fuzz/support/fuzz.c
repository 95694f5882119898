#include "fuzz.h"

#include "base/hash.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {.rest = {(const char *)data, size}, .plenty.limit = (size_t)1 << 30};
    input.choices = bytes_split(&input.rest, '\n');
    input.random.state = hash_bytes(0, input.choices);
    input.scarce.limit = random_next(&input.random) % (256U << random_next(&input.random) % 10);
    fuzz(&input);
    REQUIRE(input.plenty.used == 0);
    REQUIRE(input.scarce.used == 0);
    for (size_t i = 0; i < input.part_count; i++)
        free(input.parts[i]);
    return 0;
}

size_t input_choose(struct input *input, size_t count)
{
    if (input->choices.len == 0)
        return 0;
    size_t choice = (unsigned char)(input->choices.data[0] - '0');
    input->choices = bytes_skip(input->choices, 1);
    return choice % count;
}

static char *copy_exactly(struct bytes text)
{
    return memcpy(alloc_resize(NULL, text.len, 1), text.data, text.len);
}

bool input_has_part(const struct input *input)
{
    return input->rest.len > 0 && input->part_count < INPUT_MAX_PARTS;
}

struct bytes input_next_part(struct input *input)
{
    if (!input_has_part(input))
        return NO_BYTES;
    const struct bytes separator = BYTES("\n--\n");
    const char *end = bytes_find(input->rest, separator);
    struct bytes part = bytes_take(input->rest, end ? (size_t)(end - input->rest.data) : SIZE_MAX);
    input->rest = bytes_skip(input->rest, part.len + separator.len);
    if (part.len == 0)
        return NO_BYTES;
    part.data = input->parts[input->part_count++] = copy_exactly(part);
    return part;
}

struct headers input_headers(struct input *input)
{
    struct headers headers = {0};
    for (struct bytes lines = input_next_part(input); lines.len > 0;) {
        struct bytes value = bytes_split(&lines, '\n');
        struct bytes name = bytes_split(&value, ':');
        value = value.len > 0 ? bytes_trim(value) : BYTES("");
        if (header_name_is_valid(name) && header_value_is_valid(value))
            headers_add(&headers, name, value);
    }
    return headers;
}

bool pieces_next(struct pieces *pieces, struct bytes *piece)
{
    pieces_free(pieces);
    if (pieces->rest.len == 0)
        return false;
    size_t size = SIZE_MAX;
    if (pieces->random) {
        int64_t longest = INT64_C(1) << random_between(pieces->random, 0, 7);
        size = (size_t)random_between(pieces->random, 1, longest);
    }
    *piece = bytes_take(pieces->rest, size);
    pieces->rest = bytes_skip(pieces->rest, size);
    piece->data = pieces->block = copy_exactly(*piece);
    return true;
}

void pieces_free(struct pieces *pieces)
{
    free(pieces->block);
    pieces->block = NULL;
}

static void print_text(struct bytes text)
{
    if (text.len > 0)
        fwrite(text.data, 1, text.len, stderr);
    fputs("\n", stderr);
}

void fuzz_fail(const char *property, struct bytes text, const char *file, int line)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, property);
    print_text(text);
    abort();
}

void fuzz_compare(struct bytes a, struct bytes b, const char *file, int line)
{
    if (bytes_equal(a, b))
        return;
    print_text(a);
    fuzz_fail("the texts above and below are the same", b, file, line);
}

enum scan_kind kind_of_document(struct bytes text)
{
    struct bytes value;
    return scan_kind(scan_document(text, &value) == SCAN_TOO_DEEP ? bytes_trim(text) : value);
}

size_t occurrences(struct bytes text, char letter)
{
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += text.data[i] == letter;
    return count;
}
