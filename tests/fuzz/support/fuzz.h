/* fuzz.h: what the fuzz targets share. An input is a line of choices, a character each, and then
 * parts with a line of two dashes between them. */
#pragma once

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/headers.h"
#include "base/held.h"
#include "base/random.h"
#include "base/scan.h"

#include <stdlib.h>

enum { INPUT_MAX_PARTS = 16 };
#define FUZZ_WALL_MS INT64_C(1700000000000)

struct input {
    struct bytes choices;
    struct bytes rest;
    struct random random;
    /* Both must be given back in full. The second is small, by an amount that the input chooses. */
    struct memory_budget plenty;
    struct memory_budget scarce;
    char *parts[INPUT_MAX_PARTS];
    size_t part_count;
};

/* Each target defines it. */
void fuzz(struct input *input);

/* Below count. A digit stands for itself, and a choice that is missing is 0. */
size_t input_choose(struct input *input, size_t count);
#define INPUT_PICK(input, array) (array)[input_choose(input, COUNT_OF(array))]

/* The next part, in a block of its own size, so that ASan sees a read past either end. */
struct bytes input_next_part(struct input *input);
bool input_has_part(const struct input *input);
/* The next part as lines of "name: value", less those that HTTP would not carry. */
struct headers input_headers(struct input *input);

/* Gives a text in pieces, each of which is freed when the next is taken. Start it with rest, and
 * with random unless it is to come in one piece. */
struct pieces {
    struct bytes rest;
    struct random *random;
    char *block;
};
bool pieces_next(struct pieces *pieces, struct bytes *piece);
void pieces_free(struct pieces *pieces);

/* Ends the run unless a property holds. REQUIRE_OF also prints the text that it is about. */
#define REQUIRE_OF(text, property) \
    ((property) ? (void)0 : fuzz_fail(#property, text, __FILE__, __LINE__))
#define REQUIRE(property) REQUIRE_OF(NO_BYTES, property)
#define REQUIRE_JSON(text) REQUIRE_OF(text, kind_of_document(text) != SCAN_ABSENT)
#define REQUIRE_OBJECT(text) REQUIRE_OF(text, kind_of_document(text) == SCAN_OBJECT)
#define REQUIRE_SAME(a, b) fuzz_compare(a, b, __FILE__, __LINE__)

_Noreturn void fuzz_fail(const char *property, struct bytes text, const char *file, int line);
void fuzz_compare(struct bytes a, struct bytes b, const char *file, int line);
/* SCAN_ABSENT unless it is JSON. Nesting past the scanner's limit is judged by its first byte. */
enum scan_kind kind_of_document(struct bytes text);
size_t occurrences(struct bytes text, char letter);
