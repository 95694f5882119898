/* What the models say. Every one gives a task the same text, so that a client knows what it must
 * end up with, however many had a part in it. */
#include "../unit/support/model_streams.h"
#include "base/scan.h"
#include "world.h"

#include <stdio.h>

void write_text(const struct task *task, struct buffer *out)
{
    for (int i = 0; i < task->words; i++) {
        buffer_append_text(out, i ? " t" : "t");
        buffer_append_int(out, task->number);
        buffer_append_char(out, 'w');
        buffer_append_int(out, i);
        buffer_append_char(out, i % 5 == 4 ? '.' : 'x');
    }
}

void write_arguments(const struct task *task, struct buffer *out)
{
    if (task->has_tools)
        buffer_printf(out, "{\"ref\":%d}", task->number);
}

static void write_error(struct encounter *encounter, const char *type, const char *message)
{
    if (encounter->dialect == DIALECT_MESSAGES)
        buffer_printf(&encounter->answer,
                      "{\"type\":\"error\",\"error\":{\"type\":\"%s\",\"message\":\"%s\"}}", type,
                      message);
    else
        buffer_printf(&encounter->answer,
                      "{\"error\":{\"message\":\"%s\",\"type\":\"%s\",\"code\":\"%s\"}}", message,
                      type, type);
}

static void refuse(struct encounter *encounter)
{
    char echo[64];
    snprintf(echo, sizeof echo, "That will not do, dummy-secret-%d.", encounter->key);
    if (encounter->conduct == NO_QUOTA)
        write_error(encounter, "insufficient_quota", "You exceeded your current quota.");
    else if (encounter->conduct == LIMIT_429)
        write_error(encounter, "rate_limit_error", "Too many requests.");
    else if (encounter->conduct == BAD_KEY)
        write_error(encounter, "authentication_error", echo);
    else if (encounter->conduct == REJECT_400)
        write_error(encounter, "invalid_request_error", echo);
    else
        write_error(encounter, "api_error", echo);
}

static void refuse_as_too_long(struct encounter *encounter, size_t limit)
{
    struct buffer words = {0};
    buffer_printf(&words, "prompt is too long: %zu tokens > %zu maximum",
                  encounter->request.len / 4, limit / 4);
    encounter->status = 400;
    write_error(encounter, "invalid_request_error", buffer_text(&words));
    buffer_free(&words);
}

static void write_whole(enum dialect dialect, const struct utterance *said, struct buffer *out)
{
    const char *arguments = said->arguments[0];
    struct buffer quoted = {0};
    for (const char *at = arguments; *at; at++)
        buffer_append(&quoted, *at == '"' ? BYTES("\\\"") : (struct bytes){at, 1});
    if (dialect == DIALECT_CHAT) {
        buffer_printf(out,
                      "{\"id\":\"%s\",\"object\":\"chat.completion\",\"choices\":[{\"index\":0,"
                      "\"message\":{\"role\":\"assistant\",\"content\":\"%s\"",
                      said->id, said->text);
        if (*arguments)
            buffer_printf(out,
                          ",\"tool_calls\":[{\"id\":\"call_0\",\"type\":\"function\","
                          "\"function\":{\"name\":\"look\",\"arguments\":\"%s\"}}]",
                          buffer_text(&quoted));
        buffer_printf(out, "},\"finish_reason\":\"%s\"}]", *arguments ? "tool_calls" : "stop");
    } else if (dialect == DIALECT_MESSAGES) {
        buffer_printf(out,
                      "{\"id\":\"%s\",\"type\":\"message\",\"role\":\"assistant\","
                      "\"content\":[{\"type\":\"text\",\"text\":\"%s\"}",
                      said->id, said->text);
        if (*arguments)
            buffer_printf(
                out, ",{\"type\":\"tool_use\",\"id\":\"call_0\",\"name\":\"look\",\"input\":%s}",
                arguments);
        buffer_printf(out, "],\"stop_reason\":\"%s\"", *arguments ? "tool_use" : "end_turn");
    } else {
        buffer_printf(out,
                      "{\"id\":\"%s\",\"object\":\"response\",\"status\":\"completed\",\"output\":["
                      "{\"id\":\"item_0\",\"type\":\"message\",\"role\":\"assistant\",\"content\":["
                      "{\"type\":\"output_text\",\"text\":\"%s\"}]}",
                      said->id, said->text);
        if (*arguments)
            buffer_printf(out,
                          ",{\"id\":\"item_1\",\"type\":\"function_call\",\"call_id\":\"call_0\","
                          "\"name\":\"look\",\"arguments\":\"%s\"}",
                          buffer_text(&quoted));
        buffer_append_char(out, ']');
    }
    buffer_printf(out, ",\"usage\":{\"%s_tokens\":%d,\"%s_tokens\":%d}}",
                  dialect == DIALECT_CHAT ? "prompt" : "input", UTTERANCE_INPUT,
                  dialect == DIALECT_CHAT ? "completion" : "output", UTTERANCE_OUTPUT);
    buffer_free(&quoted);
}

static struct bytes text_of(struct bytes turn)
{
    struct bytes text = scan_member(turn, "content");
    struct scan_cursor parts = scan_array(text);
    for (struct bytes part; scan_next_item(&parts, &part);)
        text = scan_member(part, "text");
    return scan_string_raw(text);
}

/* Where in its text a model starts. One that is asked to repeat its last words may do that, or
 * skip them, or start from the top. */
static size_t starting_point(const struct encounter *encounter, struct bytes text)
{
    struct scan_cursor turns = scan_array(scan_member(
        encounter->request, encounter->dialect == DIALECT_RESPONSES ? "input" : "messages"));
    struct bytes before = NO_BYTES;
    struct bytes last = NO_BYTES;
    for (struct bytes turn; scan_next_item(&turns, &turn); last = turn)
        before = last;
    bool prefilled = scan_string_is(scan_member(last, "role"), "assistant");
    struct bytes ask = text_of(last);
    if (!prefilled && !contains(ask, "cut off"))
        return 0;
    struct bytes said = prefilled ? ask : text_of(before);
    REQUIRE(bytes_equal(bytes_take(text, said.len), said), "whole answer", encounter->caller,
            "is to go on from \"%.*s\", which no model said", BYTES_ARG(said));
    const char *gap = bytes_find(ask, BYTES("\\n\\n"));
    if (prefilled || !gap || chance(25))
        return said.len;
    const char *anchor = bytes_find(said, bytes_skip(ask, (size_t)(gap - ask.data) + 4));
    REQUIRE(anchor, "whole answer", encounter->caller, "asks for words that were not said");
    return chance(25) ? 0 : (size_t)(anchor - said.data);
}

static size_t end_of_finish(const struct encounter *encounter)
{
    struct bytes all = buffer_bytes(&encounter->answer);
    const char *finish = encounter->stream && encounter->dialect == DIALECT_CHAT
                             ? bytes_find(all, BYTES("\"finish_reason\":\""))
                             : NULL;
    return finish ? (size_t)(strchr(finish, '\n') - all.data) : bytes_trim(all).len;
}

static void spoil(struct encounter *encounter)
{
    struct buffer *answer = &encounter->answer;
    bool between_events = encounter->stream && (encounter->conduct >= ERROR_EVENT || chance(60));
    answer->len = (size_t)between(0, (int64_t)answer->len - 1);
    while (between_events && answer->len > 0 && !bytes_ends_with(buffer_bytes(answer), "\n\n"))
        answer->len--;
    if (answer->len < encounter->whole_at)
        encounter->whole_at = 0;
    if (encounter->conduct == GARBLE) {
        buffer_append_text(answer, "data: {\"type\":\"conte\n\n");
    } else if (encounter->conduct == ERROR_EVENT && encounter->stream) {
        buffer_append_text(answer,
                           encounter->dialect == DIALECT_CHAT ? "data: " : "event: error\ndata: ");
        if (encounter->dialect == DIALECT_RESPONSES)
            buffer_append_text(answer, "{\"type\":\"error\",\"code\":\"server_error\","
                                       "\"message\":\"Something broke.\"}");
        else
            write_error(encounter, "api_error", "Something broke.");
        buffer_append_text(answer, "\n\n");
    }
}

static void speak(struct encounter *encounter, const struct task *task)
{
    struct buffer text = {0};
    struct buffer arguments = {0};
    struct buffer id = {0};
    write_text(task, &text);
    size_t from = starting_point(encounter, buffer_bytes(&text));
    bool errs = task->has_tools && has(REFLECTION) && chance(35) &&
                encounter->server->upstream != world.constants.sound;
    if (encounter->caller) {
        encounter->caller->task->erred |= errs;
        encounter->caller->task->was_cut |= encounter->conduct != ANSWER;
    }
    if (errs)
        buffer_append_text(&arguments, "{\"ref\":\"wrong\"}");
    else
        write_arguments(task, &arguments);
    buffer_printf(&id, "id_%d_%d", task->number, below(1000000));
    struct utterance said = {
        .id = buffer_text(&id),
        .thought = chance(15) ? "Let me see." : NULL,
        .text = buffer_text(&text) + from,
        .arguments = {buffer_text(&arguments)},
    };
    (encounter->stream ? utterance_stream : write_whole)(encounter->dialect, &said,
                                                         &encounter->answer);
    buffer_text(&encounter->answer);
    encounter->whole_at = end_of_finish(encounter);
    encounter->origin |=
        (from > 0 ? FROM_MIDWAY : 0U) |
        (task->turns > 1 && !contains(encounter->request, OLD_TURN) ? FROM_SHORTER_PROMPT : 0U) |
        (contains(encounter->request, "invalid_tool_call") ? FROM_FEEDBACK : 0U);
    buffer_free(&text);
    buffer_free(&arguments);
    buffer_free(&id);
}

void model_answer(struct encounter *encounter)
{
    static const struct task summary = {.number = 999999, .words = 4};
    struct caller *caller = encounter->caller;
    struct bytes body;
    REQUIRE(scan_document(encounter->request, &body) == SCAN_OK, "request", caller, "is not JSON");
    size_t limit = CONTEXT_BYTES + (size_t)encounter->server->upstream * 2000;
    if (encounter->status != 200) {
        refuse(encounter);
    } else if (caller && has(COMPRESSION) && !caller->task->padding && body.len > limit) {
        caller->may_have_new_round = true;
        refuse_as_too_long(encounter, limit);
    } else {
        encounter->stream = scan_is_true(scan_member(body, "stream"));
        speak(encounter, caller ? caller->task : &summary);
        if (encounter->conduct >= END_EARLY && encounter->conduct <= GARBLE)
            spoil(encounter);
    }
    if (caller && caller->task->errand == ASK_MODEL_TO_ACT &&
        (encounter->status == 200 || encounter->conduct == FAIL_500 ||
         encounter->conduct == FAIL_503))
        take_effect(encounter);
}
