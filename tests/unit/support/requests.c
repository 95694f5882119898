#include "requests.h"

#include "base/scan.h"
#include "translate/marks.h"
#include "unit.h"

enum { MOST_WORDS = 8, WORD_SIZE = 32 };

struct word_list {
    char words[MOST_WORDS][WORD_SIZE];
    const char *items[MOST_WORDS];
};

static struct string_list split(const char *text, struct word_list *storage)
{
    struct string_list list = {.items = storage->items};
    for (struct bytes rest = bytes_of(text); rest.len > 0; list.count++) {
        assert_true(list.count < MOST_WORDS);
        bytes_store(storage->words[list.count], WORD_SIZE, bytes_split(&rest, ' '));
        list.items[list.count] = storage->words[list.count];
    }
    return list;
}

static enum upstream_api api_of(enum dialect dialect)
{
    if (dialect == DIALECT_GEMINI)
        return API_GEMINI;
    return dialect == DIALECT_MESSAGES ? API_ANTHROPIC : API_OPENAI;
}

const struct translation_order *trip_order(const struct trip *trip, struct bytes body)
{
    static struct upstream own;
    static struct upstream other;
    static struct target targets[2];
    static struct route route;
    static struct word_list lists[2];
    static struct pair set;
    static struct memory_budget budget;
    static struct translation_order order;
    enum dialect to = trip->to ? trip->to : trip->from;
    bool moved = trip->moved_from != NULL;
    own = (struct upstream){.name = "own", .preset = trip->preset, .api = api_of(to)};
    if (bytes_is(bytes_of(trip->preset), "gemini"))
        own.api = API_GEMINI;
    other = (struct upstream){.name = "other", .api = api_of(trip->from)};
    set = trip->set ? *trip->set : (struct pair){0};
    targets[moved] = (struct target){
        .upstream = &own,
        .model = trip->model ? trip->model : "m",
        .note = trip->note,
        .set = {&set, trip->set != NULL},
        .drop = split(trip->drop, &lists[0]),
        .drop_tools = split(trip->drop_tools, &lists[1]),
    };
    targets[!moved] =
        (struct target){.upstream = &other, .model = moved ? trip->moved_from : trip->fallback};
    route = (struct route){.targets = targets, .target_count = moved || trip->fallback ? 2 : 1};
    budget.limit = trip->memory ? trip->memory : (size_t)1 << 30;
    order = (struct translation_order){
        .from = trip->from,
        .to = to,
        .route = &route,
        .target = &targets[moved],
        .body = body,
        .model = bytes_of(targets[moved].model),
        .stream = trip->stream,
        .moved = moved,
        .strip_reasoning = trip->strip_reasoning,
        .request_id = "request",
        .store = trip->store,
        .budget = &budget,
    };
    return &order;
}

static struct bytes requote(const char *text, struct buffer *out)
{
    out->len = 0;
    for (; *text; text++)
        if (*text == '`')
            buffer_append_text(out, "\\\"");
        else
            buffer_append(out, *text == '\'' ? BYTES("\"") : (struct bytes){text, 1});
    return buffer_bytes(out);
}

struct bytes trip_json(const char *text)
{
    static struct buffer json;
    return requote(text, &json);
}

enum translate_result trip_run(const struct trip *trip, struct bytes body, struct buffer *out)
{
    const struct translation_order *order = trip_order(trip, body);
    out->len = 0;
    if (!translate_is_needed(order))
        return TRANSLATE_UNCHANGED;
    struct translated_request request;
    enum translate_result result = translate_request(order, &request);
    buffer_append(out,
                  result == TRANSLATE_DONE ? held_bytes(&request.body) : bytes_of(request.problem));
    if (order->from != order->to || result > TRANSLATE_UNCHANGED)
        assert_int_equal(request.answer != NULL, result == TRANSLATE_DONE);
    translation_free(request.answer);
    held_free(&request.body);
    assert_int_equal(order->budget->used, 0);
    struct bytes value;
    if (result == TRANSLATE_DONE &&
        (scan_document(buffer_bytes(out), &value) != SCAN_OK || scan_kind(value) != SCAN_OBJECT))
        fail_msg("%.*s\nbecame\n%s", BYTES_ARG(body), buffer_text(out));
    return result;
}

const char *trip_seal(const struct trip *trip, const char *json)
{
    static struct buffer seal;
    const struct translation_order *order = trip_order(trip, NO_BYTES);
    struct quirks quirks = quirks_of(order->target->upstream, order->model);
    struct maker maker = maker_of(order->target->upstream, &quirks, order->to);
    struct buffer plain = {0};
    seal.len = 0;
    seal_write(&maker, requote(json, &plain), &seal);
    buffer_free(&plain);
    return buffer_text(&seal);
}

void trip_check(const struct trip *trip, const char *body, enum trip_check check, const char *text,
                const char *file, int line)
{
    static const enum translate_result results[STAYS + 1] = {[SKIPS] = TRANSLATE_UNABLE,
                                                             [IS_MALFORMED] = TRANSLATE_MALFORMED,
                                                             [STAYS] = TRANSLATE_UNCHANGED};
    static struct buffer out;
    struct bytes value;
    assert_int_equal(scan_document(trip_json(body), &value), SCAN_OK);
    enum translate_result result = trip_run(trip, trip_json(body), &out);
    struct bytes wanted = trip_json(text);
    struct bytes got = buffer_bytes(&out);
    bool good = bytes_equal(check == BECOMES ? got : bytes_take(got, wanted.len), wanted);
    if (check == HOLDS || check == LACKS)
        good = (bytes_find(got, wanted) != NULL) == (check == HOLDS);
    if (!good || result != results[check])
        fail_msg("%s:%d\nwanted %d %s%.*s\n   got %d %s", file, line, results[check],
                 check == LACKS ? "without " : "", BYTES_ARG(wanted), result, buffer_text(&out));
}
