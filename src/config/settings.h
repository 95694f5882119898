/* settings.h: the one table of keys. It drives loading, the messages for unknown keys, what `check`
 * prints and the reference in docs/configuration.md. A new key is a row there and a struct field.
 */
#pragma once
#include "config/config.h"

/* Where a key may stand. */
enum level {
    LEVEL_TOP = 1 << 0,
    LEVEL_DEFAULTS = 1 << 1,
    LEVEL_UPSTREAM = 1 << 2,
    LEVEL_OPERATION = 1 << 3,
    LEVEL_ROUTE = 1 << 4,
    LEVEL_TARGET = 1 << 5,
    LEVEL_PRICE = 1 << 6,
    LEVEL_TENANT = 1 << 7,
    LEVEL_POLICY = LEVEL_DEFAULTS | LEVEL_UPSTREAM | LEVEL_OPERATION | LEVEL_ROUTE | LEVEL_TARGET,
};

/* The upstreams for which a key means something. */
enum audience { FOR_ALL, FOR_MODELS, FOR_MCP, NOT_FOR_MCP };

enum { SETTINGS_MAX = 256 };

struct input;
struct setting;

/* With neither read nor each, the value is left for the code that reads the enclosing mapping. */
struct value_type {
    const char *name; /* in the reference */
    size_t size;      /* of the field */
    bool secret;      /* never quoted in a message */
    bool compound;    /* read takes any node, not a scalar's expanded text */
    bool clearable;   /* null empties an inherited value */
    bool (*read)(const struct input *input, void *field);
    const struct value_type *each; /* makes it a string_list of these */
    /* Optional: the value as a user would type it. */
    void (*write)(const struct setting *setting, const void *field, struct buffer *out);
    /* Optional: the same for an end of the range. */
    void (*write_number)(double number, struct buffer *out);
};

struct setting {
    const char *name; /* a dot stands for nesting: "retry.attempts" */
    const struct value_type *type;
    unsigned levels;
    /* Of the field: in struct policy if the key may stand in `defaults`, else in its level's. */
    size_t offset;
    size_t size;
    const char *fallback; /* the default as a user would type it; optional */
    const char *help;
    double min; /* milliseconds, bytes, a share or a count */
    double max;
    const char *const *choices; /* NULL-terminated, in the order of the field's enum */
    enum audience audience;
    bool automatic; /* `auto` is allowed, and stored as 0 */
    bool required;
    bool needs_restart; /* a reload that changes it is refused; for the top level only */
};

extern const struct setting settings[];
extern const size_t setting_count;

static inline bool setting_is_policy(const struct setting *setting)
{
    return setting->levels & LEVEL_DEFAULTS;
}

/* Appends a setting's value in record, which is the struct that its offset counts from. Appends
 * nothing for one that is unset, secret or has no short form. */
void setting_write_value(const struct setting *setting, const void *record, struct buffer *out);

/* Appends "1 to 20" or "full, equal or none"; nothing if the type says it all. */
void setting_write_range(const struct setting *setting, struct buffer *out);

/* Appends "defaults or an upstream". */
void levels_write(unsigned levels, struct buffer *out);

/* Appends what precedes item index in a list such as "a, b or c". */
void list_write_separator(size_t index, bool last, struct buffer *out);

/* The policy of a file that sets none. */
struct policy policy_stock(void);
