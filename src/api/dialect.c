#include "api/dialect_rules.h"

#include <assert.h>

static void write_plain_error(const struct stream_position *position, int status,
                              struct bytes error, struct buffer *out)
{
    chat_rules.write_error(position, status, error, out);
}

static const struct dialect_rules no_rules = {
    .family = FAMILY_HTTP,
    .write_error = write_plain_error,
};

static const struct dialect_rules *const dialects[DIALECT_COUNT] = {
    [DIALECT_NONE] = &no_rules,
    [DIALECT_CHAT] = &chat_rules,
    [DIALECT_COMPLETIONS] = &completions_rules,
    [DIALECT_RESPONSES] = &responses_rules,
    [DIALECT_MESSAGES] = &messages_rules,
    [DIALECT_GEMINI] = &gemini_rules,
};

const struct dialect_rules *dialect_rules(enum dialect dialect)
{
    assert(dialect < DIALECT_COUNT);
    return dialects[dialect];
}

enum api_family dialect_family(enum dialect dialect)
{
    return dialect_rules(dialect)->family;
}
