/* What to say about a key that is misspelt or in the wrong place. */
#include "config/section.h"

/* The word of a row's name that follows prefix; empty if the row is not under it at this level. */
static struct bytes word_under(size_t row, enum level level, const char *prefix)
{
    struct bytes name = bytes_of(settings[row].name);
    if (!(settings[row].levels & level) || !bytes_starts_with(name, prefix))
        return NO_BYTES;
    struct bytes rest = bytes_skip(name, strlen(prefix));
    return bytes_split(&rest, '.');
}

static void write_valid_keys(enum level level, const char *prefix, struct buffer *out)
{
    struct bytes previous = NO_BYTES;
    for (size_t row = 0; row < setting_count; row++) {
        struct bytes word = word_under(row, level, prefix);
        if (word.len == 0 || bytes_equal(word, previous))
            continue;
        buffer_printf(out, "%s%.*s", previous.len ? ", " : "", BYTES_ARG(word));
        previous = word;
    }
}

static void write_place(enum level level, const char *prefix, struct buffer *out)
{
    if (prefix[0])
        buffer_printf(out, "\"%.*s\"", (int)strlen(prefix) - 1, prefix);
    else
        levels_write(level, out);
}

/* Says where key would be right, if anywhere. */
static bool write_home(enum level level, const char *key, struct buffer *out)
{
    const struct setting *nested = NULL;
    unsigned levels = 0;
    for (size_t row = 0; row < setting_count; row++) {
        struct bytes rest = bytes_of(settings[row].name);
        if (bytes_is(bytes_split(&rest, '.'), key))
            levels |= settings[row].levels;
        else if (rest.len > 0 && bytes_is(rest, key) && (!nested || (settings[row].levels & level)))
            nested = &settings[row];
    }
    if (nested && (!levels || (nested->levels & level))) {
        buffer_printf(out, "; it belongs under \"%.*s\"", (int)strcspn(nested->name, "."),
                      nested->name);
        if (!(nested->levels & level)) {
            buffer_append_text(out, " in ");
            levels_write(nested->levels, out);
        }
    } else if (levels & level) {
        buffer_append_text(out, "; it belongs one level further out");
    } else if (levels) {
        buffer_append_text(out, "; it belongs in ");
        levels_write(levels, out);
    }
    return nested || levels;
}

static void write_advice(enum level level, const char *prefix, const char *key, struct buffer *out)
{
    if (strpbrk(key, ":=")) {
        buffer_append_text(out, "; write it as name: value, with a space after the colon");
        return;
    }
    if (strchr(key, '.')) {
        buffer_append_text(out, "; write dotted names nested, as in retry: {attempts: 3}");
        return;
    }
    struct nearest nearest = {.typed = key};
    for (size_t row = 0; row < setting_count; row++) {
        struct bytes word = word_under(row, level, prefix);
        if (word.len > 0)
            nearest_offer(&nearest, word);
    }
    bool has_home = write_home(level, key, out);
    if (nearest_is_close(&nearest) && (!has_home || nearest.distance <= 1)) {
        buffer_printf(out, "%s did you mean \"%.*s\"?", has_home ? ", or" : ";",
                      BYTES_ARG(nearest.best));
    } else if (!has_home) {
        buffer_printf(out, "; the nearest is \"%.*s\", of: ", BYTES_ARG(nearest.best));
        write_valid_keys(level, prefix, out);
    }
}

void unknown_key_explain(struct loader *loader, enum level level, const char *prefix,
                         const struct member *member)
{
    struct buffer message = {0};
    buffer_printf(&message, "unknown key %s in ", shown(member->key).text);
    write_place(level, prefix, &message);
    if (problems_are_few(&loader->problems))
        write_advice(level, prefix, member->key, &message);
    problem_add(&loader->problems, member->line, "%s", buffer_text(&message));
    buffer_free(&message);
}

void not_a_mapping_explain(struct loader *loader, enum level level, const char *prefix, int line)
{
    struct buffer message = {0};
    write_place(level, prefix, &message);
    buffer_append_text(&message, " must be a mapping (name: value, with a space after the colon) "
                                 "of these keys: ");
    write_valid_keys(level, prefix, &message);
    problem_add(&loader->problems, line, "%s", buffer_text(&message));
    buffer_free(&message);
}
