#include "config/path_pattern.h"

#include "base/url.h"

#include <ctype.h>

#define UNESCAPED ":@!$&'()+,;="

static void fold_segment(struct bytes segment, const char *keep, struct buffer *out)
{
    if (segment.len == 0)
        return;
    buffer_append_char(out, '/');
    size_t start = out->len;
    url_encode(out, segment, keep);
    for (size_t i = start; i < out->len; i++)
        out->data[i] = (char)tolower((unsigned char)out->data[i]);
}

static void fold(struct bytes path, const char *keep, struct buffer *out)
{
    struct buffer segment = {0};
    size_t start = out->len;
    while (path.len > 0) {
        segment.len = 0;
        url_decode(&segment, bytes_split(&path, '/'));
        fold_segment(buffer_bytes(&segment), keep, out);
    }
    if (out->len == start)
        buffer_append_char(out, '/');
    buffer_free(&segment);
}

void path_fold(struct bytes path, struct buffer *out)
{
    fold(path, UNESCAPED, out);
}

void pattern_fold(struct bytes pattern, struct buffer *out)
{
    fold(pattern, UNESCAPED "*", out);
}

void path_fold_loosely(struct bytes path, struct buffer *out)
{
    struct buffer decoded = {0};
    url_decode(&decoded, path);
    for (struct bytes rest = buffer_bytes(&decoded); rest.len > 0;) {
        struct bytes segment = bytes_split(&rest, '/');
        fold_segment(bytes_split(&segment, ';'), UNESCAPED, out);
    }
    buffer_free(&decoded);
}

static bool segment_matches(struct bytes segment, struct bytes pattern)
{
    if (!bytes_find(pattern, BYTES("*")))
        return bytes_equal(segment, pattern);
    char glob[3 * PATTERN_MAX + 1];
    bytes_store(glob, sizeof glob, pattern);
    return !bytes_is(segment, "**") && bytes_match_glob(segment, glob);
}

bool path_matches(struct bytes path, const char *pattern)
{
    struct bytes wanted = bytes_skip(bytes_of(pattern), 1);
    path = bytes_skip(path, 1);
    /* Where to go on from, should the last ** have to take one more segment. */
    bool can_resume = false;
    struct bytes resumed_path = NO_BYTES;
    struct bytes resumed_wanted = NO_BYTES;
    while (path.len > 0 || wanted.len > 0) {
        struct bytes step = bytes_split(&wanted, '/');
        if (bytes_is(step, "**")) {
            can_resume = true;
            resumed_path = path;
            resumed_wanted = wanted;
        } else if (path.len == 0 || !segment_matches(bytes_split(&path, '/'), step)) {
            if (!can_resume || resumed_path.len == 0)
                return false;
            bytes_split(&resumed_path, '/');
            path = resumed_path;
            wanted = resumed_wanted;
        }
    }
    return true;
}
