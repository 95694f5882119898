/* All that rewrites a model's request: each translator and mender, splicing, added turns and
 * compression. Choices: those of choose_order, then the window. Parts: the body, and a text. */
#include "api/request.h"
#include "api/splice.h"
#include "api/turns.h"
#include "base/emit.h"
#include "support/models.h"
#include "translate/compression.h"

static const char *const PATHS[DIALECT_COUNT] = {
    [DIALECT_CHAT] = "/v1/chat/completions",
    [DIALECT_RESPONSES] = "/v1/responses",
    [DIALECT_MESSAGES] = "/v1/messages",
    [DIALECT_GEMINI] = "/v1beta/models/m:generateContent",
};

/* Whether the gate would take it as JSON. model is optional, and must then be the one it names. */
static bool is_accepted(enum dialect dialect, struct bytes body, const char *model)
{
    struct request_facts facts;
    bool accepted = !request_read(BYTES("POST"), bytes_of(PATHS[dialect]), NO_BYTES,
                                  &(struct headers){0}, body, &facts) &&
                    facts.json && (!model || bytes_is(buffer_bytes(&facts.model), model));
    request_facts_free(&facts);
    return accepted;
}

static void check_translation(struct translation_order order, struct input *input)
{
    struct translated_request ample;
    enum translate_result result = translate_request(&order, &ample);
    struct bytes body = held_bytes(&ample.body);
    REQUIRE(result != TRANSLATE_NO_MEMORY);
    REQUIRE(result <= TRANSLATE_UNCHANGED || ample.problem[0]);
    /* The quick search may miss a flaw of the client's own, but never a reason to skip a target. */
    REQUIRE(translate_is_needed(&order) || result <= TRANSLATE_UNCHANGED);
    if (result == TRANSLATE_DONE)
        REQUIRE_OBJECT(body);
    if (result == TRANSLATE_DONE && order.from != order.to)
        REQUIRE_OF(body, ample.answer && is_accepted(order.to, body, order.target->model));

    /* A lack of memory may stop it, but must not change it. */
    struct translated_request cramped;
    order.budget = &input->scarce;
    enum translate_result cramped_result = translate_request(&order, &cramped);
    REQUIRE(cramped_result == result || cramped_result == TRANSLATE_NO_MEMORY);
    if (cramped_result == TRANSLATE_DONE)
        REQUIRE_SAME(body, held_bytes(&cramped.body));
    translation_free(ample.answer);
    translation_free(cramped.answer);
    held_free(&ample.body);
    held_free(&cramped.body);
}

static void check_splice(const struct translation_order *order)
{
    struct splice splice = {
        .model = BYTES("other"),
        .set = &(struct pair_list){&(struct pair){"temperature", "0.5"}, 1},
        .drop = &(struct string_list){(const char *[]){"tools", "max_tokens"}, 2},
    };
    struct held out = {.budget = order->budget};
    if (splice_json(order->body, &splice, &out) == SPLICE_DONE) {
        struct bytes body = held_bytes(&out);
        REQUIRE_OBJECT(body);
        REQUIRE_OF(body, bytes_is(scan_member(body, "temperature"), "0.5"));
        REQUIRE_OF(body, scan_member(body, "tools").len == 0);
        REQUIRE_SAME(scan_member(body, "messages"), scan_member(order->body, "messages"));
    }
    held_free(&out);
}

static void check_turns(const struct translation_order *order, struct bytes text)
{
    struct held out = {.budget = order->budget};
    if (turns_add_prefill(order->from, order->body, text, order->prefilled, &out))
        REQUIRE_OBJECT(held_bytes(&out));
    held_free(&out);
    if (turns_add_go_on(order->from, order->body, text, BYTES("Go on."), &out))
        REQUIRE_OBJECT(held_bytes(&out));
    held_free(&out);
}

static void summarize(struct compression *compression, const struct compression_order *order,
                      struct bytes text)
{
    struct held question = {.budget = order->budget};
    if (compression_ask_summary(compression, order, &question))
        REQUIRE_OBJECT(held_bytes(&question));
    held_free(&question);
    struct buffer answer = {0};
    buffer_append_text(&answer, "{\"content\":[{");
    emit_string(&answer, "text", text);
    buffer_append_text(&answer, "}]}");
    compression_take_summary(compression, order, buffer_bytes(&answer));
    buffer_free(&answer);
}

static bool compress(const struct compression_order *order, struct bytes text, struct held *out)
{
    struct compression compression;
    bool done = compression_plan(&compression, order);
    if (done && compression_lacks_summary(&compression))
        summarize(&compression, order, text);
    done = done && compression_write(&compression, out);
    REQUIRE(done || compression.obstacle);
    if (done) {
        REQUIRE_OBJECT(held_bytes(out));
        REQUIRE_SAME(scan_member(held_bytes(out), "tools"), scan_member(order->body, "tools"));
        compression_confirm(&compression, order->store);
    }
    compression_free(&compression);
    return done;
}

static void check_compression(const struct translation_order *from, struct bytes text,
                              struct input *input)
{
    int64_t size = request_estimate_tokens(from->body);
    size_t tenths = input_choose(input, 10);
    struct compression_order order = {
        .dialect = from->from,
        .body = from->body,
        .refused = from->body,
        .refusals = {{.overflow = {.limit = size * (int64_t)tenths / 10,
                                   .prompt = tenths ? size : 0,
                                   .input_only = true,
                                   .in_bytes = from->strip_reasoning}}},
        .refusal_count = 1,
        .keeps_two = from->prefilled,
        .summarizer = from->stream ? from->target : NULL,
        .summary_model = from->model,
        .store = from->store,
        .budget = from->reviewed ? &input->scarce : &input->plenty,
    };
    struct held once = {.budget = order.budget};
    struct held twice = {.budget = order.budget};
    if (compress(&order, text, &once)) {
        order.body = order.refused = held_bytes(&once);
        compress(&order, text, &twice);
    }
    held_free(&once);
    held_free(&twice);
}

void fuzz(struct input *input)
{
    struct bytes body = input_next_part(input);
    struct bytes text = input_next_part(input);
    char id[STATE_ID_SIZE];
    REQUIRE(request_estimate_tokens(body) >= 0);
    if (!is_accepted(DIALECT_CHAT, body, NULL))
        return;
    if (request_find_state(body, id))
        REQUIRE(strlen(id) < sizeof id);

    struct translation_order order = choose_order(input, body);
    if (is_accepted(order.from, body, NULL)) {
        check_splice(&order);
        if (order.to != DIALECT_NONE)
            check_translation(order, input);
        if (order.from != DIALECT_GEMINI)
            check_turns(&order, text);
        if (outline_knows(order.from))
            check_compression(&order, text, input);
    }
    reasoning_store_free(order.store);
}
