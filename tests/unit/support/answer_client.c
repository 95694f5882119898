#include "answer_client.h"

#include "api/made_up.h"
#include "unit.h"

#include <jansson.h>

struct client {
    struct buffer think;
    struct buffer text;
    struct buffer refusal;
    struct buffer calls;
    const char *stop;

    /* While it reads a stream. */
    json_t *open;        /* how the block under way began */
    struct buffer added; /* to that block */
    json_int_t count;    /* of blocks begun */
    json_int_t events;
    json_t *items;
};

#define at json_object_get

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(at(object, key));
    return text ? text : "";
}

static bool is(const json_t *object, const char *key, const char *text)
{
    return strcmp(text_at(object, key), text) == 0;
}

static void assert_number(const json_t *object, const char *key, json_int_t number)
{
    assert_true(json_is_integer(at(object, key)));
    assert_int_equal(json_integer_value(at(object, key)), number);
}

static json_t *parse(struct bytes text)
{
    json_error_t error;
    json_t *json = json_loadb(text.data, text.len, JSON_ALLOW_NUL, &error);
    if (!json_is_object(json))
        fail_msg("%s in %.*s", error.text, BYTES_ARG(text));
    return json;
}

static void note_call(struct client *client, const char *form, const char *id, const char *name,
                      const char *arguments)
{
    assert_true(*id && *name);
    buffer_printf(&client->calls, "%s(%s %s %s) ", form, id_is_made_up(bytes_of(id)) ? "*" : id,
                  name, arguments);
}

/* reasons are the API's words for done, tools, limit and filter. */
static void note_stop(struct client *client, const char *reason, const char *const *reasons)
{
    static const char *const stops[] = {"done", "tools", "limit", "filter"};
    assert_null(client->stop);
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        if (strcmp(reason, reasons[i]) == 0)
            client->stop = stops[i];
    assert_non_null(client->stop);
}

static void begin_block(struct client *client, json_t *beginning)
{
    assert_null(client->open);
    client->open = json_incref(beginning);
    client->added.len = 0;
    client->count++;
}

static void end_block(struct client *client)
{
    json_decref(client->open);
    client->open = NULL;
}

static void end_chat_call(struct client *client)
{
    if (!client->open)
        return;
    const char *type = text_at(client->open, "type");
    note_call(client, strcmp(type, "custom") == 0 ? "free" : "call", text_at(client->open, "id"),
              text_at(at(client->open, type), "name"), buffer_text(&client->added));
    end_block(client);
}

static void read_chat(struct client *client, json_t *chunk, bool whole)
{
    assert_true(json_is_array(at(chunk, "choices")));
    json_t *choice = json_array_get(at(chunk, "choices"), 0);
    json_t *message = at(choice, whole ? "message" : "delta");
    assert_int_equal(is(message, "role", "assistant"), client->events == 0);
    assert_int_equal(choice == NULL, client->stop != NULL);
    buffer_append_text(&client->think, text_at(message, "reasoning_content"));
    buffer_append_text(&client->text, text_at(message, "content"));
    buffer_append_text(&client->refusal, text_at(message, "refusal"));
    for (size_t i = 0; i < json_array_size(at(message, "tool_calls")); i++) {
        json_t *call = json_array_get(at(message, "tool_calls"), i);
        if (at(call, "id")) {
            end_chat_call(client);
            begin_block(client, call);
        }
        if (!whole)
            assert_number(call, "index", client->count - 1);
        buffer_append_text(&client->added, text_at(at(call, "function"), "arguments"));
        buffer_append_text(&client->added, text_at(at(call, "custom"), "input"));
    }
    if (!is(choice, "finish_reason", "")) {
        end_chat_call(client);
        note_stop(client, text_at(choice, "finish_reason"),
                  (const char *[]){"stop", "tool_calls", "length", "content_filter"});
    }
}

static void note_block(struct client *client, const json_t *block, const char *content, bool cut)
{
    if (is(block, "type", "tool_use")) {
        if (!cut)
            json_decref(parse(bytes_of(content)));
        note_call(client, cut ? "cut" : "call", text_at(block, "id"), text_at(block, "name"),
                  content);
    } else {
        assert_false(cut);
        assert_true(*content || is(block, "type", "thinking"));
        buffer_append_text(is(block, "type", "text") ? &client->text : &client->think, content);
    }
}

static void note_message_stop(struct client *client, const json_t *holder)
{
    note_stop(client, text_at(holder, "stop_reason"),
              (const char *[]){"end_turn", "tool_use", "max_tokens", "refusal"});
}

static void read_whole_message(struct client *client, const json_t *message)
{
    for (size_t i = 0; i < json_array_size(at(message, "content")); i++) {
        json_t *block = json_array_get(at(message, "content"), i);
        char *input = json_dumps(at(block, "input"), JSON_COMPACT);
        note_block(client, block, input ? input : text_at(block, text_at(block, "type")), false);
        free(input);
    }
    note_message_stop(client, message);
}

static void end_message_block(struct client *client, bool cut)
{
    if (client->open)
        note_block(client, client->open, buffer_text(&client->added), cut);
    end_block(client);
}

static void read_message_event(struct client *client, json_t *event)
{
    json_t *delta = at(event, "delta");
    assert_int_equal(is(event, "type", "message_start"), client->events == 0);
    assert_int_equal(is(event, "type", "message_stop"), client->stop != NULL);
    if (is(event, "type", "message_delta")) {
        end_message_block(client, true);
        assert_true(json_is_integer(at(at(event, "usage"), "output_tokens")));
        note_message_stop(client, delta);
    } else if (is(event, "type", "content_block_start")) {
        end_message_block(client, true);
        begin_block(client, at(event, "content_block"));
    }
    if (!bytes_starts_with(bytes_of(text_at(event, "type")), "content_block"))
        return;
    assert_non_null(client->open);
    assert_number(event, "index", client->count - 1);
    const char *type = text_at(client->open, "type");
    const char *key = strcmp(type, "tool_use") == 0 ? "partial_json" : type;
    if (is(event, "type", "content_block_stop")) {
        assert_int_equal(is(client->open, "signature", ""), strcmp(type, "thinking") != 0);
        end_message_block(client, false);
    } else if (is(delta, "type", "signature_delta")) {
        json_object_set(client->open, "signature", at(delta, "signature"));
    } else if (delta) {
        assert_true(json_is_string(at(delta, key)));
        buffer_append_text(&client->added, text_at(delta, key));
    }
}

static const char *text_of_item(const json_t *item)
{
    const json_t *parts = at(item, is(item, "type", "reasoning") ? "summary" : "content");
    const json_t *part = json_array_get(parts, 0);
    if (parts)
        return text_at(part, is(part, "type", "refusal") ? "refusal" : "text");
    return text_at(item, is(item, "type", "function_call") ? "arguments" : "input");
}

static void read_response(struct client *client, const json_t *response)
{
    bool calls = false;
    for (size_t i = 0; i < json_array_size(at(response, "output")); i++) {
        json_t *item = json_array_get(at(response, "output"), i);
        const char *text = text_of_item(item);
        if (is(item, "type", "reasoning")) {
            assert_false(is(item, "encrypted_content", ""));
            buffer_append_text(&client->think, text);
        } else if (is(item, "type", "message")) {
            bool refusal = is(json_array_get(at(item, "content"), 0), "type", "refusal");
            buffer_append_text(refusal ? &client->refusal : &client->text, text);
        } else {
            const char *form = is(item, "type", "function_call") ? "call" : "free";
            note_call(client, is(item, "status", "completed") ? form : "cut",
                      text_at(item, "call_id"), text_at(item, "name"), text);
            calls = true;
        }
    }
    const char *reason = text_at(at(response, "incomplete_details"), "reason");
    assert_string_equal(text_at(response, "status"), *reason ? "incomplete" : "completed");
    note_stop(client, calls && !*reason ? "calls" : reason,
              (const char *[]){"", "calls", "max_output_tokens", "content_filter"});
}

static void read_response_event(struct client *client, json_t *event)
{
    json_t *response = at(event, "response");
    assert_null(client->stop);
    assert_number(event, "sequence_number", client->events);
    assert_int_equal(is(event, "type", "response.created"), client->events == 0);
    if (response && !is(response, "status", "in_progress")) {
        assert_null(client->open);
        assert_string_equal(text_at(event, "type") + strlen("response."),
                            text_at(response, "status"));
        assert_true(json_equal(at(response, "output"), client->items));
        read_response(client, response);
    }
    if (response)
        return;
    if (is(event, "type", "response.output_item.added"))
        begin_block(client, at(event, "item"));
    assert_non_null(client->open);
    assert_number(event, "output_index", client->count - 1);
    json_t *item = at(event, "item");
    assert_string_equal(item ? text_at(item, "id") : text_at(event, "item_id"),
                        text_at(client->open, "id"));
    if (at(event, "part"))
        json_object_set(client->open, "part", at(event, "part"));
    if (at(event, "delta")) {
        assert_true(at(client->open, "part") || at(client->open, "call_id"));
        buffer_append_text(&client->added, text_at(event, "delta"));
    }
    if (is(event, "type", "response.output_item.done")) {
        assert_string_equal(text_of_item(item), buffer_text(&client->added));
        json_array_append(client->items, item);
        end_block(client);
    }
}

static void read_stream(struct client *client, enum dialect dialect, struct bytes rest)
{
    assert_true(dialect != DIALECT_CHAT || bytes_ends_with(rest, "\n\ndata: [DONE]\n\n"));
    assert_true(dialect != DIALECT_MESSAGES || bytes_ends_with(rest, "\"message_stop\"}\n\n"));
    for (; rest.len > 0 && !bytes_is(rest, "data: [DONE]\n\n"); client->events++) {
        struct bytes name = dialect == DIALECT_CHAT ? NO_BYTES : bytes_split(&rest, '\n');
        struct bytes data = bytes_split(&rest, '\n');
        assert_true(bytes_starts_with(data, "data: "));
        assert_int_equal(bytes_split(&rest, '\n').len, 0);
        json_t *event = parse(bytes_skip(data, strlen("data: ")));
        assert_bytes(bytes_skip(name, strlen("event: ")), text_at(event, "type"));
        if (dialect == DIALECT_CHAT)
            read_chat(client, event, false);
        else
            (dialect == DIALECT_MESSAGES ? read_message_event : read_response_event)(client, event);
        json_decref(event);
    }
}

bool client_thinks_complete(enum dialect dialect, struct bytes stream)
{
    static const char *const signs[DIALECT_COUNT][2] = {
        [DIALECT_CHAT] = {"\"finish_reason\":\"", "data: [DONE]"},
        [DIALECT_RESPONSES] = {"event: response.completed", "event: response.incomplete"},
        [DIALECT_MESSAGES] = {"event: message_delta", "event: message_stop"},
    };
    return bytes_find(stream, bytes_of(signs[dialect][0])) ||
           bytes_find(stream, bytes_of(signs[dialect][1]));
}

static void move_labelled(struct buffer *out, const char *label, struct buffer *text)
{
    if (text->len > 0)
        buffer_printf(out, "%s(%s) ", label, buffer_text(text));
    buffer_free(text);
}

void client_summarise(enum dialect dialect, bool stream, struct bytes answer, struct buffer *out)
{
    struct client client = {.items = json_array()};
    json_t *whole = stream ? NULL : parse(answer);
    if (stream)
        read_stream(&client, dialect, answer);
    else if (dialect == DIALECT_CHAT)
        read_chat(&client, whole, true);
    else
        (dialect == DIALECT_MESSAGES ? read_whole_message : read_response)(&client, whole);
    assert_non_null(client.stop);
    move_labelled(out, "think", &client.think);
    move_labelled(out, "text", &client.text);
    move_labelled(out, "refusal", &client.refusal);
    buffer_printf(out, "%sstop(%s)", buffer_text(&client.calls), client.stop);
    buffer_free(&client.calls);
    buffer_free(&client.added);
    json_decref(client.items);
    json_decref(whole);
}
