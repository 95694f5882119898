#include "api/outline.h"

#include "api/fields.h"
#include "api/shorten.h"
#include "base/clock.h"

/* Agents open with a few messages in a row: their surroundings, their rules, the task. */
enum { OPENING_MESSAGES_MAX = 4 };

#define MARKER                                                                            \
    "{\"role\":\"assistant\",\"content\":\"[Earlier turns were left out here to fit the " \
    "context window."
#define WITH_SUMMARY " A summary of them follows.]\\n\\n"
#define WITH_PARTIAL_SUMMARY " A summary of the oldest follows.]\\n\\n"
#define GO_ON ",{\"role\":\"user\",\"content\":\"Go on.\"}"

/* What binds an item to its neighbours. */
struct ties {
    enum speaker speaker;
    int calls; /* Responses: 1 for a call that awaits an item with its result, -1 for that */
    bool is_reasoning;
    bool has_id;
};

struct reader {
    struct outline *outline;
    enum speaker previous; /* system messages aside */
    int64_t open_calls;
    bool reasoned; /* in the turn under way */
    struct turn totals;
};

bool outline_knows(enum dialect dialect)
{
    return dialect == DIALECT_CHAT || dialect == DIALECT_RESPONSES || dialect == DIALECT_MESSAGES;
}

static bool holds_results(struct bytes content)
{
    struct bytes block;
    for (struct scan_cursor walk = scan_array(content); scan_next_item(&walk, &block);)
        if (scan_string_is(scan_member(block, "type"), "tool_result"))
            return true;
    return false;
}

static struct ties read_ties(struct bytes item)
{
    enum { ROLE, TYPE, CONTENT, ID, CALL_ID, COUNT };
    struct bytes field[COUNT];
    scan_members(item, NAMES("role", "type", "content", "id", "call_id"), COUNT, field);
    struct bytes type = scan_string_raw(field[TYPE]);
    struct ties ties = {.speaker = SPEAKER_MODEL, .has_id = text_length(field[ID]) > 0};
    if (string_is_any(field[ROLE], NAMES("system", "developer")) || bytes_is(type, "compaction")) {
        ties.speaker = SPEAKER_SYSTEM;
    } else if (scan_string_is(field[ROLE], "user")) {
        ties.speaker = holds_results(field[CONTENT]) ? SPEAKER_TOOL : SPEAKER_USER;
    } else if (string_is_any(field[ROLE], NAMES("tool", "function"))) {
        ties.speaker = SPEAKER_TOOL;
    } else if (bytes_ends_with(type, "_output") || bytes_is(type, "mcp_approval_response")) {
        ties.speaker = SPEAKER_TOOL;
        ties.calls = -1;
    } else {
        ties.calls = text_length(field[CALL_ID]) > 0 || bytes_is(type, "mcp_approval_request");
        ties.is_reasoning = bytes_is(type, "reasoning") || bytes_starts_with(field[ID], "\"rs_");
    }
    return ties;
}

static bool begins_turn(const struct reader *reader, const struct ties *ties)
{
    if (reader->open_calls > 0 || ties->speaker == SPEAKER_SYSTEM || ties->speaker == SPEAKER_TOOL)
        return false;
    if (ties->speaker == SPEAKER_USER || reader->previous == SPEAKER_USER)
        return true;
    /* Calls made together may each be followed by its result, and all need their reasoning. */
    bool needs_earlier_reasoning = reader->reasoned && ties->has_id && !ties->is_reasoning;
    return reader->previous != SPEAKER_MODEL && !needs_earlier_reasoning;
}

static bool add_turn(struct reader *reader)
{
    reader->totals.first_item = reader->outline->item_count;
    return held_append(&reader->outline->turn_storage,
                       (struct bytes){(const char *)&reader->totals, sizeof reader->totals});
}

/* span is the item with what separates it from the one before. */
static bool add_item(struct reader *reader, struct bytes json, struct bytes span, bool is_opening)
{
    struct outline *outline = reader->outline;
    struct ties ties = read_ties(json);
    if (!is_opening && begins_turn(reader, &ties)) {
        if (ties.speaker == SPEAKER_USER)
            reader->totals.question = outline->turns.count;
        if (!add_turn(reader))
            return false;
        outline->turns.count++;
        reader->reasoned = false;
    }
    reader->reasoned |= ties.is_reasoning;
    reader->open_calls = later(reader->open_calls + ties.calls, 0);
    reader->previous = ties.speaker == SPEAKER_SYSTEM ? reader->previous : ties.speaker;

    int64_t size = shorten_weigh(span, outline->in_bytes);
    if (outline->turns.count == 0) {
        outline->turns.fixed += size;
    } else {
        int64_t saving = ties.speaker == SPEAKER_TOOL ? shorten_saving(json, outline->in_bytes) : 0;
        reader->totals.whole += size;
        reader->totals.shortened += later(size - saving, 1);
        reader->totals.pinned += ties.speaker == SPEAKER_SYSTEM ? size : 0;
    }
    struct outline_item item = {json, ties.speaker};
    outline->item_count++;
    return held_append(&outline->item_storage, (struct bytes){(const char *)&item, sizeof item});
}

/* How many items the opening has. An agent that was given no user message has only its prompt.
 * The marker of an earlier round stays, for the sake of its summary. */
static size_t count_opening(struct bytes list)
{
    size_t count = 0;
    size_t leading_system = 0;
    size_t through_first = 0;
    size_t users = 0;
    struct bytes item;
    for (struct scan_cursor walk = scan_array(list); scan_next_item(&walk, &item); count++) {
        enum speaker speaker = read_ties(item).speaker;
        if (users > 0 && speaker != SPEAKER_USER && speaker != SPEAKER_SYSTEM)
            return count + bytes_starts_with(item, MARKER);
        leading_system += speaker == SPEAKER_SYSTEM && leading_system == count;
        if (speaker == SPEAKER_USER && ++users == 1)
            through_first = count + 1;
        if (users > OPENING_MESSAGES_MAX)
            break;
    }
    return users > 0 ? through_first : leading_system;
}

static enum outline_result read_items(struct outline *outline, struct bytes list)
{
    struct reader reader = {outline, .previous = SPEAKER_USER, .totals.question = NO_TURN};
    size_t opening = count_opening(list);
    struct bytes rest = bytes_skip(outline->body, (size_t)(list.data - outline->body.data));
    outline->turns.fixed =
        shorten_weigh(bytes_take(outline->body, outline->body.len - rest.len), outline->in_bytes);
    struct bytes item;
    for (struct scan_cursor walk = scan_array(list); scan_next_item(&walk, &item);) {
        struct bytes span = bytes_take(rest, (size_t)(item.data - rest.data) + item.len);
        rest = bytes_skip(rest, span.len);
        if (!add_item(&reader, item, span, outline->item_count < opening))
            return OUTLINE_NO_MEMORY;
    }
    outline->turns.fixed += shorten_weigh(rest, outline->in_bytes);
    if (!add_turn(&reader))
        return OUTLINE_NO_MEMORY;
    outline->items = (const void *)outline->item_storage.data;
    outline->turns.at = (const void *)outline->turn_storage.data;
    outline->marked = opening > 0 && bytes_starts_with(outline->items[opening - 1].json, MARKER);
    return outline->turns.count > 0 ? OUTLINE_DONE : OUTLINE_NO_HISTORY;
}

enum outline_result outline_read(struct outline *outline, enum dialect dialect, struct bytes body,
                                 bool in_bytes, struct memory_budget *budget)
{
    enum { MESSAGES, INPUT, PREVIOUS, CONVERSATION, THREAD, MAX_OUTPUT, COUNT = MAX_OUTPUT + 3 };
    struct bytes field[COUNT];
    scan_members(body,
                 NAMES("messages", "input", "previous_response_id", "conversation", "thread",
                       "max_tokens", "max_completion_tokens", "max_output_tokens"),
                 COUNT, field);
    *outline = (struct outline){.body = body,
                                .in_bytes = in_bytes,
                                .item_storage.budget = budget,
                                .turn_storage.budget = budget};
    for (size_t i = MAX_OUTPUT; i < COUNT; i++) {
        int64_t tokens = 0;
        if (scan_int(field[i], &tokens))
            outline->max_output = later(outline->max_output, tokens);
    }
    if (!scan_is_empty(field[PREVIOUS]) || !scan_is_empty(field[CONVERSATION]) ||
        !scan_is_empty(scan_member(field[THREAD], "previous_message_id")))
        return OUTLINE_HELD_ELSEWHERE;
    struct bytes list = field[dialect == DIALECT_RESPONSES ? INPUT : MESSAGES];
    return scan_kind(list) == SCAN_ARRAY ? read_items(outline, list) : OUTLINE_NO_HISTORY;
}

void outline_free(struct outline *outline)
{
    held_free(&outline->item_storage);
    held_free(&outline->turn_storage);
}

static bool write_comma(struct held *out)
{
    return out->data[out->len - 1] == '[' || held_append(out, BYTES(","));
}

enum manner { AS_THEY_ARE, SHORTENED, ONLY_PINNED };

static bool write_items(const struct outline *outline, size_t from, size_t to, enum manner manner,
                        struct held *out)
{
    for (const struct outline_item *item = outline->items + from; item < outline->items + to;
         item++) {
        if (manner == ONLY_PINNED && item->speaker != SPEAKER_SYSTEM)
            continue;
        bool shortens = manner == SHORTENED && item->speaker == SPEAKER_TOOL;
        if (!write_comma(out) ||
            !(shortens ? shorten_write(item->json, out) : held_append(out, item->json)))
            return false;
    }
    return true;
}

static bool write_turns(const struct outline *outline, size_t from, size_t to, enum manner manner,
                        struct held *out)
{
    const struct turn *at = outline->turns.at;
    return write_items(outline, at[from].first_item, at[to].first_item, manner, out);
}

static bool opens_with_user(const struct outline *outline)
{
    for (size_t i = 0; i < outline->turns.at[0].first_item; i++)
        if (outline->items[i].speaker == SPEAKER_USER)
            return true;
    return false;
}

/* The marker is the model's, since a summary repeats what tools said, which must not gain a user's
 * authority. Roles go on alternating, which many chat templates insist on. */
static bool write_marker(const struct outline *outline, struct summary_text summary,
                         bool user_follows, struct held *out)
{
    const char *close = summary.escaped.len == 0 ? "]"
                        : summary.partial        ? WITH_PARTIAL_SUMMARY
                                                 : WITH_SUMMARY;
    return write_comma(out) &&
           (opens_with_user(outline) || held_append(out, bytes_skip(BYTES(GO_ON ","), 1))) &&
           held_append(out, BYTES(MARKER)) && held_append(out, bytes_of(close)) &&
           held_append(out, summary.escaped) && held_append(out, BYTES("\"}")) &&
           (user_follows || held_append(out, BYTES(GO_ON)));
}

static bool write_dropped(const struct outline *outline, size_t dropped,
                          struct summary_text summary, struct held *out)
{
    size_t question = cut_kept_question(&outline->turns, dropped);
    bool user_follows = outline->turns.at[dropped].question != NO_TURN;
    if (!write_turns(outline, 0, question == NO_TURN ? dropped : question, ONLY_PINNED, out) ||
        !(outline->marked || write_marker(outline, summary, user_follows, out)))
        return false;
    return question == NO_TURN || (write_turns(outline, question, question + 1, AS_THEY_ARE, out) &&
                                   write_turns(outline, question + 1, dropped, ONLY_PINNED, out));
}

bool outline_write(const struct outline *outline, const struct cut *cut,
                   struct summary_text summary, struct held *out)
{
    struct bytes body = outline->body;
    struct bytes first = outline->items[0].json;
    struct bytes last = outline->items[outline->item_count - 1].json;
    struct bytes before = bytes_trim(bytes_take(body, (size_t)(first.data - body.data)));
    return held_append(out, before) &&
           write_items(outline, 0, outline->turns.at[0].first_item, AS_THEY_ARE, out) &&
           (cut->dropped == 0 || write_dropped(outline, cut->dropped, summary, out)) &&
           write_turns(outline, cut->dropped, cut->shortened, SHORTENED, out) &&
           write_turns(outline, cut->shortened, outline->turns.count, AS_THEY_ARE, out) &&
           held_append(out, bytes_skip(body, (size_t)(last.data - body.data) + last.len));
}
