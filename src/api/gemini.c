/* Gemini's generateContent. A streamed chunk has the same shape as a whole answer. */
#include "api/dialect_rules.h"
#include "api/facts.h"
#include "api/fields.h"
#include "api/sse.h"
#include "base/emit.h"

/* What one chunk or answer holds. */
struct findings {
    bool content;
    bool silent_thought;
    bool finish;
    bool blocked;
    bool malformed;
    struct bytes error;
    struct bytes id;
    struct bytes parts; /* of the last candidate */
};

static void read_part(struct bytes part, struct answer_facts *facts, struct findings *found)
{
    struct bytes key;
    struct bytes value;
    for (struct scan_cursor walk = scan_object(part); scan_next_member(&walk, &key, &value);) {
        if (scan_is_empty(value))
            continue;
        if (string_is_any(key, NAMES("thought", "thoughtSignature"))) {
            found->silent_thought = true;
            continue;
        }
        found->content = true;
        facts_add_output(facts,
                         scan_string_is(key, "functionCall") ? value.len : text_length(value));
    }
}

static void read_candidate(struct bytes candidate, struct answer_facts *facts,
                           struct choices *choices, struct findings *found)
{
    enum { CONTENT, FINISH, INDEX, ALL };
    static const char *const names[ALL] = {"content", "finishReason", "index"};
    struct bytes field[ALL];
    found->malformed |= scan_members(candidate, names, ALL, field) != SCAN_OK;
    struct bytes part;
    found->parts = scan_member(field[CONTENT], "parts");
    for (struct scan_cursor walk = scan_array(found->parts); scan_next_item(&walk, &part);)
        read_part(part, facts, found);
    /* Google's gRPC-style clients ask for enums as numbers, where 0 is "unspecified". */
    bool finished =
        is_truthy(field[FINISH]) && !scan_string_is(field[FINISH], "FINISH_REASON_UNSPECIFIED");
    found->finish |= finished;
    if (choices)
        choices_note(choices, field[INDEX], finished);
}

/* choices is NULL for a whole answer. */
static struct findings read_chunk(struct bytes json, struct answer_facts *facts,
                                  struct choices *choices)
{
    enum { CANDIDATES, USAGE, ID, FEEDBACK, ERROR, ALL };
    static const char *const names[ALL] = {"candidates", "usageMetadata", "responseId",
                                           "promptFeedback", "error"};
    struct bytes field[ALL];
    if (scan_members(json, names, ALL, field) != SCAN_OK)
        return (struct findings){.malformed = true};
    struct findings found = {
        .blocked = is_truthy(scan_member(field[FEEDBACK], "blockReason")),
        .error = scan_is_empty(field[ERROR]) ? NO_BYTES : field[ERROR],
        .id = field[ID],
    };
    struct bytes candidate;
    for (struct scan_cursor walk = scan_array(field[CANDIDATES]);
         scan_next_item(&walk, &candidate);)
        read_candidate(candidate, facts, choices, &found);
    facts_note_id(facts, field[ID]);
    facts_read_gemini_usage(facts, field[USAGE]);
    return found;
}

/* The SDK raises only on an event that starts with its data and has a status as its code. */
static enum error_reach reach_of(const struct frame *frame, struct bytes error)
{
    bool plain = bytes_starts_with(bytes_trim(frame->raw), "data:");
    return plain && is_error_status(scan_member(error, "code")) ? ERROR_RAISES : ERROR_UNFIT;
}

static bool begins_again(struct reading *reading, const struct findings *found)
{
    struct restart *restart = &reading->restart;
    if (found->parts.len == 0 || reading->choices.expected > 1 ||
        !restart_note_id(restart, found->id))
        return false;
    struct bytes part;
    for (struct scan_cursor walk = scan_array(found->parts); scan_next_item(&walk, &part);)
        restart_note_text(restart, scan_string_raw(scan_member(part, "text")));
    return restart->phase == RESTART_FOUND;
}

static struct meaning read_event(struct reading *reading, const struct frame *frame)
{
    struct stream_state *state = &reading->state;
    struct findings found = read_chunk(frame->data, &state->facts, &reading->choices);
    if (found.error.len > 0)
        return means_error(reach_of(frame, found.error));
    state->doubled = begins_again(reading, &found);
    if (found.malformed || state->doubled)
        return means(EVENT_GARBLED);
    reading->stop_stated = found.blocked || choices_all_finished(&reading->choices) ||
                           (reading->stop_stated && reading->choices.begun == 0);
    state->complete = reading->stop_stated && state->framing != FRAMING_ARRAY;
    state->working = found.silent_thought && !found.content && !found.finish;
    if (found.content)
        return means(EVENT_CONTENT);
    if (found.finish || found.blocked)
        return means(EVENT_FINISH);
    return means(state->working ? EVENT_PROGRESS : EVENT_STRUCTURE);
}

static enum answer_kind read_answer(struct bytes body, struct answer_facts *facts)
{
    struct findings found = read_chunk(body, facts, NULL);
    if (found.error.len > 0)
        return ANSWER_ERROR;
    return !found.malformed && (found.content || found.finish || found.blocked) ? ANSWER_GOOD
                                                                                : ANSWER_INVALID;
}

static void write_answer(struct bytes answer, struct buffer *out)
{
    sse_write(out, NULL, answer);
}

static void write_error_member(int status, struct bytes error, struct buffer *out)
{
    emit_open(out, "error", '{');
    struct bytes code = scan_member(error, "code");
    if (is_error_status(code))
        emit_raw(out, "code", code);
    else
        emit_int(out, "code", status >= 400 && status <= 599 ? status : 503);
    copy_members(out, error, NAMES("code"));
    emit_close(out, '}');
}

static void write_error(const struct stream_position *position, int status, struct bytes error,
                        struct buffer *out)
{
    if (position->framing == FRAMING_ARRAY) {
        buffer_append_text(out, position->opened ? ",{" : "[{");
        write_error_member(status, error, out);
        emit_close(out, '}');
        return;
    }
    size_t begun = sse_begin_object(out, NULL);
    write_error_member(status, error, out);
    sse_end_object(out, begun);
}

const struct dialect_rules gemini_rules = {
    .family = FAMILY_GEMINI,
    .refuses_comments = true, /* Python's google-genai */
    .read_event = read_event,
    .read_answer = read_answer,
    .write_answer = write_answer,
    .write_error = write_error,
};
