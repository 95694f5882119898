#include "model_streams.h"

#include "api/replay.h"
#include "base/emit.h"
#include "base/scan.h"
#include "unit.h"

enum part { THOUGHT, TEXT, CALL };

struct writer {
    struct buffer *out;
    const char *id;
    int index;
    int calls;
    int sequence;
    struct buffer items;
};

/* The next word with the blanks around it, as models vary; for arguments, a few bytes. */
static struct buffer next_piece(struct bytes *rest, enum part part)
{
    size_t length = part == CALL ? 5 : strspn(rest->data, " \n");
    if (part != CALL) {
        length += strcspn(rest->data + length, " \n");
        length += length % 2 && length < rest->len;
    }
    struct buffer json = {0};
    emit_string(&json, NULL, bytes_take(*rest, length));
    *rest = bytes_skip(*rest, length);
    return json;
}

static void write_chunk(struct writer *writer, const char *delta, const char *finish)
{
    buffer_printf(writer->out,
                  "data: {\"id\":\"%s\",\"object\":\"chat.completion.chunk\",\"model\":\"m\","
                  "\"choices\":[{\"index\":0,\"delta\":{%s},\"finish_reason\":%s}]}\n\n",
                  writer->id, delta, finish);
}

static void write_chat_part(struct writer *writer, enum part part, const char *text)
{
    struct buffer delta = {0};
    if (part == CALL) {
        buffer_printf(&delta,
                      "\"tool_calls\":[{\"index\":%d,\"id\":\"call_%d\",\"type\":\"function\","
                      "\"function\":{\"name\":\"look\",\"arguments\":\"\"}}]",
                      writer->calls, writer->calls);
        write_chunk(writer, buffer_text(&delta), "null");
    }
    for (struct bytes rest = bytes_of(text); rest.len > 0;) {
        struct buffer piece = next_piece(&rest, part);
        delta.len = 0;
        if (part == CALL)
            buffer_printf(&delta, "\"tool_calls\":[{\"index\":%d,\"function\":{\"arguments\":%s}}]",
                          writer->calls, buffer_text(&piece));
        else
            buffer_printf(&delta, "\"%s\":%s", part == TEXT ? "content" : "reasoning_content",
                          buffer_text(&piece));
        write_chunk(writer, buffer_text(&delta), "null");
        buffer_free(&piece);
    }
    buffer_free(&delta);
}

__attribute__((format(printf, 3, 4))) static void
write_event(struct writer *writer, const char *type, const char *members, ...)
{
    buffer_printf(writer->out, "event: %s\ndata: {\"type\":\"%s\",", type, type);
    if (bytes_starts_with(bytes_of(type), "response."))
        buffer_printf(writer->out, "\"sequence_number\":%d,", writer->sequence++);
    va_list arguments;
    va_start(arguments, members);
    buffer_vprintf(writer->out, members, arguments);
    va_end(arguments);
    buffer_append_text(writer->out, "}\n\n");
}

static void write_block(struct writer *writer, enum part part, const char *text)
{
    static const char *const deltas[] = {"\"thinking_delta\",\"thinking\"",
                                         "\"text_delta\",\"text\"",
                                         "\"input_json_delta\",\"partial_json\""};
    int index = writer->index;
    if (part == CALL)
        write_event(writer, "content_block_start",
                    "\"index\":%d,\"content_block\":{\"type\":\"tool_use\",\"id\":\"call_%d\","
                    "\"name\":\"look\",\"input\":{}}",
                    index, writer->calls);
    else
        write_event(writer, "content_block_start", "\"index\":%d,\"content_block\":{\"type\":%s}",
                    index,
                    part == TEXT ? "\"text\",\"text\":\"\""
                                 : "\"thinking\",\"thinking\":\"\",\"signature\":\"\"");
    for (struct bytes rest = bytes_of(text); rest.len > 0;) {
        struct buffer piece = next_piece(&rest, part);
        write_event(writer, "content_block_delta", "\"index\":%d,\"delta\":{\"type\":%s:%s}", index,
                    deltas[part], buffer_text(&piece));
        buffer_free(&piece);
    }
    if (part == THOUGHT)
        write_event(writer, "content_block_delta",
                    "\"index\":%d,\"delta\":{\"type\":\"signature_delta\",\"signature\":\"c2ln\"}",
                    index);
    write_event(writer, "content_block_stop", "\"index\":%d", index);
}

static void write_item_json(const struct writer *writer, enum part part, const char *text,
                            struct buffer *out)
{
    buffer_printf(out, "{\"id\":\"item_%d\",", writer->index);
    if (part == CALL)
        buffer_printf(out,
                      "\"type\":\"function_call\",\"status\":\"completed\",\"call_id\":\"call_%d\","
                      "\"name\":\"look\",\"arguments\":",
                      writer->calls);
    else if (part == TEXT)
        buffer_append_text(out, "\"type\":\"message\",\"role\":\"assistant\",\"content\":"
                                "[{\"type\":\"output_text\",\"annotations\":[],\"text\":");
    else
        buffer_append_text(out, "\"type\":\"reasoning\",\"encrypted_content\":\"c2ln\","
                                "\"summary\":[{\"type\":\"summary_text\",\"text\":");
    emit_text(out, NULL, text);
    buffer_append_text(out, part == CALL ? "}" : "}]}");
}

/* An item's events, with its one delta split. */
static void write_item(struct writer *writer, enum part part, const char *text)
{
    struct buffer item = {0};
    struct buffer events = {0};
    int64_t unused = 0;
    write_item_json(writer, part, text, &item);
    emit_raw(&writer->items, NULL, buffer_bytes(&item));
    responses_replay_item(buffer_bytes(&item), writer->index, &unused, &events);
    for (struct bytes lines = buffer_bytes(&events); lines.len > 0; bytes_split(&lines, '\n')) {
        char *type = bytes_copy(bytes_skip(bytes_split(&lines, '\n'), strlen("event: ")));
        struct bytes data = bytes_split(&lines, '\n');
        const char *members = bytes_find(data, BYTES("\"output_index\""));
        const char *delta = bytes_find(data, BYTES("\"delta\":"));
        if (!delta)
            write_event(writer, type, "%.*s", (int)(data.data + data.len - 1 - members), members);
        for (struct bytes rest = bytes_of(delta ? text : ""); rest.len > 0;) {
            struct buffer piece = next_piece(&rest, part);
            write_event(writer, type, "%.*s\"delta\":%s", (int)(delta - members), members,
                        buffer_text(&piece));
            buffer_free(&piece);
        }
        free(type);
    }
    buffer_free(&item);
    buffer_free(&events);
}

static void write_opening(struct writer *writer, enum dialect dialect)
{
    if (dialect == DIALECT_CHAT)
        write_chunk(writer, "\"role\":\"assistant\",\"content\":\"\"", "null");
    else if (dialect == DIALECT_RESPONSES)
        write_event(writer, "response.created",
                    "\"response\":{\"id\":\"%s\",\"status\":\"in_progress\",\"output\":[]}",
                    writer->id);
    else
        write_event(writer, "message_start",
                    "\"message\":{\"id\":\"%s\",\"role\":\"assistant\",\"content\":[],"
                    "\"usage\":{\"input_tokens\":%d,\"output_tokens\":1}}",
                    writer->id, UTTERANCE_INPUT);
}

static void write_ending(struct writer *writer, enum dialect dialect)
{
    if (dialect == DIALECT_CHAT) {
        write_chunk(writer, "", writer->calls ? "\"tool_calls\"" : "\"stop\"");
        buffer_printf(writer->out,
                      "data: {\"id\":\"%s\",\"choices\":[],\"usage\":{\"prompt_tokens\":%d,"
                      "\"completion_tokens\":%d}}\n\ndata: [DONE]\n\n",
                      writer->id, UTTERANCE_INPUT, UTTERANCE_OUTPUT);
    } else if (dialect == DIALECT_RESPONSES) {
        write_event(writer, "response.completed",
                    "\"response\":{\"id\":\"%s\",\"status\":\"completed\",\"output\":[%s],"
                    "\"usage\":{\"input_tokens\":%d,\"output_tokens\":%d}}",
                    writer->id, buffer_text(&writer->items), UTTERANCE_INPUT, UTTERANCE_OUTPUT);
    } else {
        write_event(writer, "message_delta",
                    "\"delta\":{\"stop_reason\":\"%s\"},\"usage\":{\"output_tokens\":%d}",
                    writer->calls ? "tool_use" : "end_turn", UTTERANCE_OUTPUT);
        buffer_append_text(writer->out,
                           "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n");
    }
}

void utterance_stream(enum dialect dialect, const struct utterance *said, struct buffer *out)
{
    struct writer writer = {.out = out, .id = said->id};
    const char *texts[] = {said->thought, said->text, said->arguments[0], said->arguments[1]};
    write_opening(&writer, dialect);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        enum part part = i < CALL ? (enum part)i : CALL;
        if (!texts[i] || !*texts[i])
            continue;
        if (dialect == DIALECT_CHAT)
            write_chat_part(&writer, part, texts[i]);
        else
            (dialect == DIALECT_MESSAGES ? write_block : write_item)(&writer, part, texts[i]);
        writer.index++;
        writer.calls += part == CALL;
    }
    write_ending(&writer, dialect);
    buffer_free(&writer.items);
}
