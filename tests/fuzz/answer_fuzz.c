/* Each translator of answers and streams. Choices: those of choose_order, then whether memory is
 * scarce. The one part is the target's body. */
#include "api/request.h"
#include "base/pointer.h"
#include "support/models.h"

#define SCHEMA "{\"type\":\"object\",\"properties\":{\"a\":{\"type\":\"integer\"}}}"

static const char *const REQUESTS[DIALECT_COUNT] = {
    [DIALECT_CHAT] = "{\"messages\":[{\"role\":\"user\",\"content\":\"Hi\"}],"
                     "\"stream_options\":{\"include_usage\":true},\"tools\":["
                     "{\"type\":\"function\",\"function\":{\"name\":\"f\",\"parameters\":" SCHEMA
                     "}},{\"type\":\"custom\",\"custom\":{\"name\":\"patch\"}}]}",
    [DIALECT_RESPONSES] = "{\"input\":\"Hi\",\"include\":[\"reasoning.encrypted_content\"],"
                          "\"tools\":[{\"type\":\"function\",\"name\":\"f\",\"parameters\":" SCHEMA
                          "},{\"type\":\"custom\",\"name\":\"patch\"}]}",
    [DIALECT_MESSAGES] = "{\"max_tokens\":4096,\"messages\":[{\"role\":\"user\",\"content\":\"Hi\"}"
                         "],\"thinking\":{\"type\":\"enabled\",\"budget_tokens\":1024},"
                         "\"tools\":[{\"name\":\"f\",\"input_schema\":" SCHEMA "}]}",
    [DIALECT_GEMINI] = "{}",
};

struct relay {
    struct translation *translation;
    enum translation_status status;
    struct buffer out;
};

static bool translate_event(void *context, const struct stream_event *event)
{
    struct relay *relay = context;
    relay->status = translation_event(relay->translation, event, &relay->out);
    return relay->status == TRANSLATION_OK;
}

/* True when the client has had all of an answer. */
static bool translate_stream(struct relay *relay, const struct listener *client, enum dialect from,
                             struct bytes body)
{
    struct listener target = {from, client->budget, .on_event = translate_event, .context = relay};
    struct heard heard = hear_stream(&target, body);
    struct bytes so_far = buffer_bytes(&relay->out);
    REQUIRE_OF(so_far, hear_stream(client, so_far).verdict == HEARD_UNFINISHED);
    if (heard.verdict != HEARD_WHOLE)
        return false;
    relay->status = translation_end(relay->translation, &heard.state.facts.usage, &relay->out);
    return relay->status == TRANSLATION_OK;
}

/* The client's next request has the answer in its history, with our seals and ids. */
static void send_back(struct translation_order order, struct bytes answer)
{
    static const char *const forms[DIALECT_COUNT][3] = {
        [DIALECT_CHAT] = {"{\"messages\":[", "/choices/0/message", "]}"},
        [DIALECT_RESPONSES] = {"{\"input\":", "/output", "}"},
        [DIALECT_MESSAGES] = {"{\"max_tokens\":9,\"messages\":[{\"role\":\"user\",\"content\":"
                              "\"Hi\"},{\"role\":\"assistant\",\"content\":",
                              "/content", "}]}"},
    };
    const char *const *form = forms[order.from];
    struct buffer body = {0};
    buffer_append_text(&body, form[0]);
    buffer_append(&body, pointer_find(answer, bytes_of(form[1])));
    buffer_append_text(&body, form[2]);
    order.body = buffer_bytes(&body);
    REQUIRE_OBJECT(order.body);
    struct translated_request next;
    if (translate_request(&order, &next) == TRANSLATE_DONE)
        REQUIRE_OBJECT(held_bytes(&next.body));
    translation_free(next.answer);
    held_free(&next.body);
    buffer_free(&body);
}

static void check_answer(const struct translation_order *order, struct relay *relay,
                         struct input *input)
{
    struct bytes body = input_next_part(input);
    struct listener client = {.dialect = order->from, .budget = &input->plenty};
    struct answer_facts facts = {0};
    bool done = false;
    if (answer_read(ENDPOINT_CONVERSATION, order->to, body, &facts) == ANSWER_GOOD) {
        relay->status = translation_whole(relay->translation, body, &relay->out);
        done = relay->status == TRANSLATION_OK;
    } else if (order->stream) {
        done = translate_stream(relay, &client, order->to, body);
    }
    REQUIRE(relay->status != TRANSLATION_BROKEN || translation_problem(relay->translation));

    struct bytes out = buffer_bytes(&relay->out);
    if (done && order->stream) {
        struct heard heard = hear_stream(&client, out);
        REQUIRE_OF(out, heard.verdict == HEARD_WHOLE && heard.state.ended);
    } else if (done) {
        REQUIRE_OF(out,
                   answer_read(ENDPOINT_CONVERSATION, order->from, out, &facts) == ANSWER_GOOD);
        send_back(*order, out);
    }
}

void fuzz(struct input *input)
{
    struct translation_order order = choose_order(input, BYTES("{}"));
    order.body = bytes_of(REQUESTS[order.from]);
    order.budget = input_choose(input, 4) == 1 ? &input->scarce : &input->plenty;
    struct translated_request request = {0};
    if (order.to != DIALECT_NONE)
        translate_request(&order, &request);
    REQUIRE_OF(bytes_of(request.problem), !request.problem[0] || order.budget == &input->scarce);
    struct relay relay = {.translation = request.answer};
    if (relay.translation) {
        check_answer(&order, &relay, input);
    } else if (order.to != DIALECT_NONE) {
        struct watch watch = translate_watch_for(&order);
        translate_watch(&watch, input_next_part(input));
    }
    translation_free(request.answer);
    held_free(&request.body);
    buffer_free(&relay.out);
    reasoning_store_free(order.store);
}
