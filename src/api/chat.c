/* OpenAI chat completions, and the legacy completions, whose choices hold bare text. */
#include "api/dialect_rules.h"
#include "api/facts.h"
#include "api/fields.h"
#include "api/sse.h"
#include "base/alloc.h"
#include "base/emit.h"

enum { CHOICES, ID, OBJECT, USAGE, ERROR, TYPE, GROQ, TOP_FIELDS };
static const char *const top_names[TOP_FIELDS] = {"choices", "id",   "object", "usage",
                                                  "error",   "type", "x_groq"};

/* "abort" is how vLLM and SGLang end a generation that their engine gave up. */
static const char *const failing_finishes[] = {"error", "abort", "network_error",
                                               "insufficient_system_resource", NULL};

/* What the choices of one chunk or answer hold, taken together. */
struct findings {
    bool content;
    bool finish;
    bool failure;
    bool malformed;
    bool stops_for_calls;
    struct bytes usage;
    struct bytes delta; /* of the last choice */
};

static size_t arguments_length(struct bytes calls)
{
    size_t length = 0;
    struct bytes call;
    for (struct scan_cursor walk = scan_array(calls); scan_next_item(&walk, &call);)
        length += text_length(scan_member(scan_member(call, "function"), "arguments"));
    return length;
}

/* Mistral sends parts: text, or thinking that is parts of text again. */
static size_t parts_length(struct bytes parts)
{
    size_t length = 0;
    struct bytes part;
    struct bytes thought;
    for (struct scan_cursor walk = scan_array(parts); scan_next_item(&walk, &part);) {
        length += text_length(scan_member(part, "text"));
        for (struct scan_cursor inner = scan_array(scan_member(part, "thinking"));
             scan_next_item(&inner, &thought);)
            length += text_length(scan_member(thought, "text"));
    }
    return length;
}

/* Returns whether a delta or message has content. */
static bool read_message(struct bytes message, struct answer_facts *facts)
{
    static const char *const content_names[] = {
        "content",           "tool_calls", "reasoning_content", "reasoning", "reasoning_text",
        "reasoning_details", "refusal",    "function_call",     "audio",     "images",
        "executed_tools",    "thinking",   "thinking_blocks",   NULL};
    bool content = false;
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(message); scan_next_member(&walk, &key, &value);) {
        if (scan_is_empty(value) || !string_is_any(key, content_names))
            continue;
        content = true;
        if (scan_kind(value) == SCAN_STRING)
            facts_add_output(facts, text_length(value));
        else if (scan_string_is(key, "tool_calls"))
            facts_add_output(facts, arguments_length(value));
        else if (scan_string_is(key, "content"))
            facts_add_output(facts, parts_length(value));
        else
            facts_add_output(facts, text_length(scan_member(value, "arguments")));
    }
    return content;
}

/* choices is NULL for a whole answer. */
static void read_choice(struct bytes choice, struct answer_facts *facts, struct choices *choices,
                        struct findings *found)
{
    enum { INDEX, DELTA, FINISH, MESSAGE, TEXT, OWN_USAGE, OWN_ERROR, ALL };
    static const char *const names[ALL] = {"index", "delta", "finish_reason", "message",
                                           "text",  "usage", "error"};
    struct bytes field[ALL];
    found->malformed |= scan_members(choice, names, ALL, field) != SCAN_OK;
    bool finished = text_length(field[FINISH]) > 0;
    bool content = read_message(choices && field[DELTA].len ? field[DELTA] : field[MESSAGE], facts);
    if (!content) {
        facts_add_output(facts, text_length(field[TEXT]));
        content = text_length(field[TEXT]) > 0;
    }
    found->content |= content;
    found->finish |= finished;
    found->stops_for_calls |= finished && scan_string_is(field[FINISH], "tool_calls");
    found->delta = field[DELTA];
    found->failure |= !scan_is_empty(field[OWN_ERROR]) ||
                      (finished && string_is_any(field[FINISH], failing_finishes));
    if (field[OWN_USAGE].len > 0)
        found->usage = field[OWN_USAGE];
    if (choices)
        choices_note(choices, field[INDEX], finished);
}

static struct findings read_fields(const struct bytes *field, struct answer_facts *facts,
                                   struct choices *choices)
{
    struct findings found = {.malformed = scan_kind(field[CHOICES]) != SCAN_ARRAY &&
                                          !scan_is_empty(field[CHOICES])};
    struct bytes choice;
    for (struct scan_cursor walk = scan_array(field[CHOICES]); scan_next_item(&walk, &choice);)
        read_choice(choice, facts, choices, &found);
    facts_note_id(facts, field[ID]);
    if (field[GROQ].len > 0) {
        found.failure |= !scan_is_empty(scan_member(field[GROQ], "error"));
        facts_read_openai_usage(facts, scan_member(field[GROQ], "usage"));
    }
    facts_read_openai_usage(facts, scan_is_empty(field[USAGE]) ? found.usage : field[USAGE]);
    return found;
}

static bool is_flat_error(const struct bytes *field)
{
    return scan_string_is(field[OBJECT], "error") || scan_string_is(field[TYPE], "error");
}

/* As FastAPI and many gateways word an error. */
static bool is_unlabelled_error(struct bytes object)
{
    struct bytes field[3];
    scan_members(object, NAMES("detail", "code", "message"), COUNT_OF(field), field);
    return is_truthy(field[0]) || (is_truthy(field[1]) && is_truthy(field[2]));
}

static void note_words(struct restart *restart, struct bytes delta)
{
    enum { ROLE, CALLS, FIRST_TEXT, ALL = FIRST_TEXT + 3 };
    struct bytes field[ALL];
    scan_members(delta, NAMES("role", "tool_calls", "reasoning_content", "reasoning", "content"),
                 ALL, field);
    if (restart->phase == RESTART_NEW_ID && scan_is_empty(field[ROLE]))
        restart->phase = RESTART_RULED_OUT;
    for (size_t i = FIRST_TEXT; i < ALL; i++)
        restart_note_text(restart, scan_string_raw(field[i]));
    struct bytes function = scan_member(scan_first_item(field[CALLS]), "function");
    restart_note_text(restart, scan_string_raw(scan_member(function, "name")));
    restart_note_text(restart, scan_string_raw(scan_member(function, "arguments")));
}

static bool begins_again(struct reading *reading, const struct bytes *field,
                         const struct findings *found)
{
    struct restart *restart = &reading->restart;
    if (found->delta.len > 0 && reading->choices.expected == 1 &&
        restart_note_id(restart, field[ID]))
        note_words(restart, found->delta);
    if (restart->phase == RESTART_FOUND)
        return true;
    /* A gateway that runs the tools itself goes on with the next turn, which may begin alike. */
    if (found->stops_for_calls)
        restart->phase = RESTART_RULED_OUT;
    return false;
}

static struct meaning read_event(struct reading *reading, const struct frame *frame)
{
    struct stream_state *state = &reading->state;
    struct bytes field[TOP_FIELDS];
    if (scan_members(frame->data, top_names, TOP_FIELDS, field) != SCAN_OK)
        return means(EVENT_GARBLED);
    struct findings found = read_fields(field, &state->facts, &reading->choices);
    /* The `ai` package takes whatever has choices for an ordinary chunk. */
    if (is_truthy(field[ERROR]))
        return means_error(field[CHOICES].len > 0 ? ERROR_SILENT : ERROR_RAISES);
    if (is_flat_error(field))
        return means_error(ERROR_UNFIT);
    if (found.failure)
        return means_error(ERROR_SILENT);
    state->doubled = begins_again(reading, field, &found);
    if (found.malformed || state->doubled)
        return means(EVENT_GARBLED);

    bool ping = string_is_any(field[TYPE], NAMES("ping", "keepalive"));
    bool is_no_chunk =
        field[CHOICES].len == 0 && scan_is_empty(field[USAGE]) && !ping && frame->name.len == 0;
    if (is_no_chunk && is_unlabelled_error(frame->data))
        return means_error(ERROR_UNFIT);
    reading->left_off = is_no_chunk || (reading->left_off && field[CHOICES].len == 0);

    state->complete = choices_all_finished(&reading->choices);
    if (found.content)
        return means(EVENT_CONTENT);
    if (found.finish)
        return means(EVENT_FINISH);
    if (!state->has_content && reading->choices.finished == 0)
        state->facts.output_reported = false;
    return means(ping ? EVENT_KEEPALIVE : EVENT_STRUCTURE);
}

/* Some servers never state a finish, and some ignore `n`. But one that states it for some of the
 * choices that it began has dropped the others; and where something that is no chunk stands in
 * place of a finish, it is most likely an error in a shape of the server's own. */
static bool done_completes(const struct reading *reading)
{
    const struct choices *choices = &reading->choices;
    return choices->finished == 0 ? reading->state.has_content && !reading->left_off
                                  : choices->finished == choices->begun;
}

static enum answer_kind read_answer(struct bytes body, struct answer_facts *facts)
{
    struct bytes field[TOP_FIELDS];
    if (scan_members(body, top_names, TOP_FIELDS, field) != SCAN_OK)
        return ANSWER_INVALID;
    struct findings found = read_fields(field, facts, NULL);
    if (!scan_is_empty(field[ERROR]) || is_flat_error(field) || found.failure)
        return ANSWER_ERROR;
    return !found.malformed && (found.content || found.finish) ? ANSWER_GOOD : ANSWER_INVALID;
}

static void write_delta(struct bytes message, struct buffer *out)
{
    emit_open(out, "delta", '{');
    copy_string_or(out, "role", scan_member(message, "role"), "assistant");
    copy_members(out, message, NAMES("role", "tool_calls"));
    struct bytes calls = scan_member(message, "tool_calls");
    if (!scan_is_empty(calls) && scan_kind(calls) != SCAN_ARRAY) {
        emit_raw(out, "tool_calls", calls);
    } else if (!scan_is_empty(calls)) {
        emit_open(out, "tool_calls", '[');
        struct bytes call;
        int64_t index = 0;
        for (struct scan_cursor walk = scan_array(calls); scan_next_item(&walk, &call);) {
            emit_open(out, NULL, '{');
            emit_int(out, "index", index++);
            copy_string_or(out, "type", scan_member(call, "type"), "function");
            copy_members(out, call, NAMES("index", "type"));
            emit_close(out, '}');
        }
        emit_close(out, ']');
    }
    emit_close(out, '}');
}

static void write_chat_answer(struct bytes answer, struct buffer *out)
{
    size_t begun = sse_begin_object(out, NULL);
    emit_text(out, "object", "chat.completion.chunk");
    copy_members(out, answer, NAMES("object", "choices"));
    emit_open(out, "choices", '[');
    struct bytes choice;
    int64_t index = 0;
    for (struct scan_cursor walk = scan_array(scan_member(answer, "choices"));
         scan_next_item(&walk, &choice); index++) {
        emit_open(out, NULL, '{');
        if (scan_member(choice, "index").len == 0)
            emit_int(out, "index", index);
        write_delta(scan_member(choice, "message"), out);
        copy_members(out, choice, NAMES("message", "delta"));
        emit_close(out, '}');
    }
    emit_close(out, ']');
    sse_end_object(out, begun);
    sse_write(out, NULL, BYTES("[DONE]"));
}

static void write_completions_answer(struct bytes answer, struct buffer *out)
{
    sse_write(out, NULL, answer);
    sse_write(out, NULL, BYTES("[DONE]"));
}

static void write_error(const struct stream_position *position, int status, struct bytes error,
                        struct buffer *out)
{
    (void)position;
    (void)status;
    size_t begun = sse_begin_object(out, NULL);
    emit_raw(out, "error", error);
    sse_end_object(out, begun);
}

const struct dialect_rules chat_rules = {
    .family = FAMILY_OPENAI,
    .read_event = read_event,
    .done_completes = done_completes,
    .read_answer = read_answer,
    .write_answer = write_chat_answer,
    .write_error = write_error,
};

const struct dialect_rules completions_rules = {
    .family = FAMILY_OPENAI,
    .read_event = read_event,
    .done_completes = done_completes,
    .read_answer = read_answer,
    .write_answer = write_completions_answer,
    .write_error = write_error,
};
