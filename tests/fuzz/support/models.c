#include "models.h"

#include "files.h"

static const char TARGETS[] =
    "upstreams:\n"
    "  openai: {}\n"
    "  anthropic: {}\n"
    "  gemini: {}\n"
    "  mistral: {}\n"
    "  deepseek: {}\n"
    "  groq: {}\n"
    "  local: {url: 'http://127.0.0.1:1/v1', api: openai-chat}\n"
    "routes:\n"
    "  - path: /\n"
    "    to:\n"
    "      - {upstream: openai, model: gpt-4o}\n"
    "      - {upstream: openai, model: gpt-5, path: /responses}\n"
    "      - {upstream: anthropic, model: claude-sonnet-4-5}\n"
    "      - {upstream: gemini, model: gemini-3-pro}\n"
    "      - {upstream: mistral, model: mistral-large-latest}\n"
    "      - {upstream: deepseek, model: deepseek-reasoner}\n"
    "      - {upstream: groq, model: llama-3.3-70b}\n"
    "      - {upstream: local, model: m, note: 'Be \"brief\".', drop_tools: [g]}\n"
    "      - {upstream: anthropic, model: claude-opus-4-7, note: Be brief., drop_tools: [g]}\n"
    "      - {upstream: openai, model: o3, note: Be brief., drop_tools: [g]}\n";

enum dialect choose_dialect(struct input *input)
{
    static const enum dialect dialects[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES};
    return INPUT_PICK(input, dialects);
}

struct translation_order choose_order(struct input *input, struct bytes body)
{
    static const enum dialect dialects[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES,
                                            DIALECT_GEMINI};
    static const struct config *config;
    config = config ? config : load_fixture(TARGETS);
    struct translation_order order = {
        .from = INPUT_PICK(input, dialects),
        .route = config->routes,
        .body = body,
        .request_id = "request",
        .wall_ms = FUZZ_WALL_MS,
        .store = reasoning_store_new(1),
        .budget = &input->plenty,
    };
    order.target = &order.route->targets[input_choose(input, order.route->target_count)];
    order.model = bytes_of(order.target->model);
    order.moved = order.target != order.route->targets;
    size_t flags = input_choose(input, 16);
    order.stream = flags & 1;
    order.reviewed = flags & 2;
    order.strip_reasoning = flags & 4;
    order.prefilled = flags & 8;
    order.to = translate_choose_dialect(&order);
    return order;
}

/* False when the reading is over, with the verdict given. */
static bool hear_events(const struct listener *listener, struct stream_reader *reader,
                        struct heard *heard)
{
    for (;;) {
        struct stream_event event;
        bool had_ended = stream_reader_state(reader)->ended;
        enum stream_step step = stream_reader_next(reader, &event);
        if (step == STREAM_NEEDS_MORE)
            return true;
        if (step != STREAM_EVENT || event.kind == EVENT_ERROR || event.kind == EVENT_GARBLED) {
            if (step == STREAM_IS_WHOLE)
                heard->verdict = HEARD_PLAIN_BODY;
            else if (had_ended)
                heard->verdict = HEARD_WHOLE;
            return false;
        }
        if (listener->on_event && !listener->on_event(listener->context, &event))
            return false;
    }
}

struct heard hear_stream(const struct listener *listener, struct bytes text)
{
    size_t max_event = listener->max_event ? listener->max_event : SIZE_MAX;
    struct stream_reader *reader =
        stream_reader_new(listener->dialect, 1, max_event, listener->budget);
    struct heard heard = {.verdict = HEARD_BROKEN};
    struct pieces pieces = {.rest = text, .random = listener->random};
    bool goes_on = true;
    for (struct bytes piece; goes_on && pieces_next(&pieces, &piece);) {
        stream_reader_feed(reader, piece);
        goes_on = hear_events(listener, reader, &heard);
    }
    stream_reader_close(reader);
    goes_on = goes_on && hear_events(listener, reader, &heard);
    heard.state = *stream_reader_state(reader);
    if (goes_on) {
        bool whole =
            heard.state.ended || (heard.state.complete && !stream_reader_inside_event(reader));
        heard.verdict = whole ? HEARD_WHOLE : HEARD_UNFINISHED;
    }
    pieces_free(&pieces);
    stream_reader_free(reader);
    return heard;
}
