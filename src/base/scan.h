/* scan.h: reads JSON in place, in linear time and without building a tree. A value is its own
 * source text, so numbers, escapes and key order survive copying. An absent value is empty, and
 * every function accepts one, so look-ups can be chained.
 *
 * The grammar is checked in full. UTF-8 and surrogate pairs are not: providers accept both broken.
 * Of a doubled key the last counts, as in Python, JavaScript and Go.
 */
#pragma once
#include "base/buffer.h"

enum { SCAN_MAX_DEPTH = 512 };

enum scan_kind {
    SCAN_ABSENT,
    SCAN_NULL,
    SCAN_BOOL,
    SCAN_NUMBER,
    SCAN_STRING,
    SCAN_ARRAY,
    SCAN_OBJECT,
};

enum scan_status { SCAN_OK, SCAN_MALFORMED, SCAN_TOO_DEEP };

/* Checks that text is one JSON value, with blanks or a byte order mark around it, and gives the
 * bare value. On failure *value is empty. */
enum scan_status scan_document(struct bytes text, struct bytes *value);

/* Judged by the first byte. */
enum scan_kind scan_kind(struct bytes value);

/* Walks an object or an array, checking each part as it passes; text need not have been checked.
 * Once a walk has ended, status says whether all of text was that one well-formed container. */
struct scan_cursor {
    const char *at;
    const char *end;
    char closer; /* 0 once the walk has ended */
    bool started;
    enum scan_status status;
};

struct scan_cursor scan_object(struct bytes text);
struct scan_cursor scan_array(struct bytes text);

/* *key is a string value, quotes included: compare it with scan_string_is. */
bool scan_next_member(struct scan_cursor *cursor, struct bytes *key, struct bytes *value);
bool scan_next_item(struct scan_cursor *cursor, struct bytes *value);

/* The member of that name. Each call walks the whole object: use scan_members for several. */
struct bytes scan_member(struct bytes object, const char *name);

/* One walk that sets values[i] to the member named names[i], or to absent. */
enum scan_status scan_members(struct bytes object, const char *const *names, size_t count,
                              struct bytes *values);

struct bytes scan_first_item(struct bytes array);

/* Whether value is a string that means text, whatever escapes spell it. */
bool scan_string_is(struct bytes value, const char *text);

/* The same in any letter case, which is how servers in Go match keys. text is ASCII. */
bool scan_string_is_caseless(struct bytes value, const char *text);

/* What stands between a string's quotes, still escaped; empty for any other kind. */
struct bytes scan_string_raw(struct bytes value);

/* Appends a string's meaning as UTF-8; nothing for any other kind. Half a surrogate pair becomes
 * U+FFFD. */
void scan_string_decode(struct bytes value, struct buffer *out);

/* Absent, null, false, "", [] and {} are empty. */
bool scan_is_empty(struct bytes value);
bool scan_is_true(struct bytes value);

/* False unless value is a number; for scan_int, a whole one (3.0 will do) that fits. */
bool scan_int(struct bytes value, int64_t *number);
bool scan_double(struct bytes value, double *number);
