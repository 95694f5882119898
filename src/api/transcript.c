#include "api/transcript.h"

#include "api/fields.h"
#include "api/shorten.h"
#include "base/alloc.h"
#include "base/emit.h"

enum { NAME_MAX_LEN = 128 };

/* To which each text may be cut. */
static const size_t lengths[] = {16000, 8000, 4000, 2000, 1000, 500, 250, 125};

struct line {
    const char *label;
    struct bytes name; /* escaped, like the text */
    struct bytes text;
};

struct listener {
    void (*hear)(struct listener *listener, const struct line *line);
};

static void say(struct listener *listener, const char *label, struct bytes text)
{
    if (text.len > 0)
        listener->hear(listener, &(struct line){label, NO_BYTES, text});
}

/* call has a name, and arguments that are a string or an object. */
static void say_call(struct listener *listener, struct bytes call)
{
    enum { NAME, ARGUMENTS, INPUT, ACTION, COUNT };
    struct bytes field[COUNT];
    scan_members(call, NAMES("name", "arguments", "input", "action"), COUNT, field);
    struct bytes given = field[field[ARGUMENTS].len ? ARGUMENTS
                               : field[INPUT].len   ? INPUT
                                                    : ACTION];
    struct line line = {"Call of ", scan_string_raw(field[NAME]), scan_string_raw(given)};
    struct buffer escaped = {0};
    if (scan_kind(given) == SCAN_OBJECT) {
        emit_escaped(&escaped, bytes_take(given, lengths[0]));
        line.text = buffer_bytes(&escaped);
    }
    if (line.name.len > NAME_MAX_LEN)
        line.name = NO_BYTES;
    if (given.len > 0)
        listener->hear(listener, &line);
    buffer_free(&escaped);
}

static void say_content(struct listener *listener, const char *label, struct bytes content,
                        bool in_result)
{
    say(listener, label, scan_string_raw(content));
    struct bytes part;
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &part);) {
        enum { TYPE, TEXT, CONTENT, COUNT };
        struct bytes field[COUNT];
        scan_members(part, NAMES("type", "text", "content"), COUNT, field);
        struct bytes type = scan_string_raw(field[TYPE]);
        if (shorten_is_attachment(field[TYPE]))
            say(listener, label, BYTES("[an attachment]"));
        else if (bytes_ends_with(type, "tool_use"))
            say_call(listener, part);
        else if (bytes_ends_with(type, "tool_result") && !in_result)
            say_content(listener, "Result", field[CONTENT], true);
        else
            say(listener, label, scan_string_raw(field[TEXT]));
    }
}

static void say_item(struct listener *listener, const struct outline_item *item)
{
    enum { ROLE, CONTENT, OUTPUT, CALLS, CALL, COUNT };
    struct bytes field[COUNT];
    scan_members(item->json, NAMES("role", "content", "output", "tool_calls", "function_call"),
                 COUNT, field);
    if (field[ROLE].len == 0) {
        say_call(listener, item->json);
        say_content(listener, "Result", field[OUTPUT], true);
        return;
    }
    const char *label = item->speaker == SPEAKER_MODEL        ? "Assistant"
                        : scan_string_is(field[ROLE], "user") ? "User"
                                                              : "Result";
    say_content(listener, label, field[CONTENT], false);
    say_call(listener, field[CALL]);
    struct bytes call;
    for (struct scan_cursor walk = scan_array(field[CALLS]); scan_next_item(&walk, &call);) {
        say_call(listener, scan_member(call, "function"));
        say_call(listener, scan_member(call, "custom"));
    }
}

static void say_items(struct listener *listener, const struct outline *outline, size_t from,
                      size_t to)
{
    for (size_t i = from; i < to; i++)
        if (outline->items[i].speaker != SPEAKER_SYSTEM)
            say_item(listener, &outline->items[i]);
}

struct namer {
    struct listener listener;
    struct digester *digester;
};

static void add_to_name(struct listener *listener, const struct line *line)
{
    struct digester *digester = CONTAINER_OF(listener, struct namer, listener)->digester;
    digester_add(digester, bytes_of(line->label));
    digester_add(digester, line->name);
    digester_add(digester, line->text);
}

struct digest transcript_digest(const struct outline *outline, size_t from, size_t to,
                                const struct digest *earlier_part)
{
    struct namer namer = {{add_to_name}, digester_new()};
    digester_add(namer.digester, digest_bytes(earlier_part));
    say_items(&namer.listener, outline, from, to);
    return digester_finish(namer.digester);
}

struct writer {
    struct listener listener;
    size_t totals[COUNT_OF(lengths)]; /* of the lines not yet passed, at each length */
    size_t choice;
    size_t max;
    struct held *out;
    bool failed;
};

static size_t size_of(const struct line *line, size_t length)
{
    return strlen(line->label) + line->name.len + strlen(": \\n") +
           (line->text.len < length ? line->text.len : length);
}

static void measure(struct listener *listener, const struct line *line)
{
    struct writer *writer = CONTAINER_OF(listener, struct writer, listener);
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        writer->totals[i] += size_of(line, lengths[i]);
}

static void write_line(struct listener *listener, const struct line *line)
{
    struct writer *writer = CONTAINER_OF(listener, struct writer, listener);
    struct held *out = writer->out;
    size_t length = lengths[writer->choice];
    if (writer->totals[writer->choice] > writer->max)
        writer->totals[writer->choice] -= size_of(line, length);
    else if (!held_append(out, bytes_of(line->label)) || !held_append(out, line->name) ||
             !held_append(out, BYTES(": ")) || !shorten_text(line->text, length, out) ||
             !held_append(out, BYTES("\\n")))
        writer->failed = true;
}

bool transcript_write(const struct outline *outline, size_t from, size_t to, size_t max,
                      struct held *out)
{
    struct writer writer = {{measure}, .max = max, .out = out};
    say_items(&writer.listener, outline, from, to);
    while (writer.choice + 1 < COUNT_OF(lengths) && writer.totals[writer.choice] > max)
        writer.choice++;
    writer.listener.hear = write_line;
    say_items(&writer.listener, outline, from, to);
    return !writer.failed;
}
