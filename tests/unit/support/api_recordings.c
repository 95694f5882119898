#include "api_recordings.h"

#include "api_text.h"

#include <stdio.h>

static bool read_recording(const char *name, struct buffer *out)
{
    char path[256];
    snprintf(path, sizeof path, "../shared/recordings/%s", name);
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    for (size_t got = 1; got > 0; out->len += got)
        got = fread(buffer_reserve(out, BUFSIZ), 1, BUFSIZ, file);
    fclose(file);
    return true;
}

static struct bytes cell(struct bytes columns, struct bytes row, const char *name)
{
    while (columns.len > 0 && !bytes_is(bytes_split(&columns, '\t'), name))
        bytes_split(&row, '\t');
    return bytes_split(&row, '\t');
}

static enum dialect dialect_of(struct bytes api)
{
    if (bytes_is(api, "responses"))
        return DIALECT_RESPONSES;
    if (bytes_is(api, "anthropic"))
        return DIALECT_MESSAGES;
    return bytes_is(api, "gemini") ? DIALECT_GEMINI : DIALECT_CHAT;
}

void for_each_recorded_answer(void (*check)(const struct recorded_answer *answer))
{
    struct buffer index = {0};
    if (!read_recording("INDEX.tsv", &index))
        skip();
    struct bytes rows = buffer_bytes(&index);
    struct bytes columns = bytes_split(&rows, '\n');
    assert_true(rows.len > 0);
    while (rows.len > 0) {
        struct bytes row = bytes_split(&rows, '\n');
        struct bytes name = cell(columns, row, "file");
        struct recorded_answer answer = {
            .dialect = dialect_of(cell(columns, row, "api")),
            .streamed = bytes_ends_with(name, ".sse") || bytes_find(name, BYTES("-array-")),
            .complete = bytes_is(cell(columns, row, "expected"), "complete"),
        };
        struct buffer body = {0};
        bytes_store(answer.file, sizeof answer.file, name);
        assert_true(bytes_to_int(cell(columns, row, "status"), &answer.status));
        assert_true(read_recording(answer.file, &body));
        answer.body = buffer_bytes(&body);
        check(&answer);
        buffer_free(&body);
    }
    buffer_free(&index);
}
