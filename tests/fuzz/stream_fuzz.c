/* The framings and each dialect's reader of streams and whole answers. The choice is the dialect,
 * and the one part an upstream's body. */
#include "api/envelope.h"
#include "api/request.h"
#include "base/pointer.h"
#include "support/models.h"

#include <inttypes.h>

struct notes {
    struct buffer meaning; /* where keep-alives fall depends on the split */
    struct buffer relayed;
};

static bool note_event(void *context, const struct stream_event *event)
{
    struct notes *notes = context;
    buffer_append(&notes->relayed, event->raw);
    if (event->kind == EVENT_KEEPALIVE)
        return true;
    if (event->kind == EVENT_CONTENT)
        REQUIRE_OBJECT(event->data);
    buffer_printf(&notes->meaning, "\n%d ", event->kind);
    buffer_append(&notes->meaning, event->data);
    return true;
}

static struct heard take_notes(struct listener listener, struct bytes text, struct notes *notes)
{
    listener.on_event = note_event;
    listener.context = notes;
    struct heard heard = hear_stream(&listener, text);
    const struct answer_facts *facts = &heard.state.facts;
    const struct usage *usage = &facts->usage;
    REQUIRE(usage->input >= 0 && usage->cached_input >= 0 && usage->cache_write >= 0 &&
            usage->output >= 0);
    buffer_printf(&notes->meaning, "\n%d %s %zu %" PRId64 " %" PRId64, heard.verdict, facts->id,
                  facts->output_bytes, usage->input, usage->output);
    return heard;
}

static void notes_free(struct notes *notes)
{
    buffer_free(&notes->meaning);
    buffer_free(&notes->relayed);
}

/* What a client was given reads as the original did; or, with our error behind it, as broken. */
static void check_relayed(const struct listener *listener, const struct heard *heard,
                          struct buffer *relayed)
{
    if (heard->verdict == HEARD_WHOLE) {
        REQUIRE_OF(buffer_bytes(relayed),
                   hear_stream(listener, buffer_bytes(relayed)).verdict == HEARD_WHOLE);
        return;
    }
    if (relayed->len == 0)
        return;
    struct stream_position position = {listener->dialect, heard->state.framing, true,
                                       heard->state.next_sequence};
    struct buffer envelope = {0};
    envelope_write(dialect_family(listener->dialect),
                   &(struct own_error){.code = ERROR_STREAM_INTERRUPTED,
                                       .status = 502,
                                       .message = BYTES("cut"),
                                       .request_id = "request"},
                   &envelope);
    frame_error(&position, 502, buffer_bytes(&envelope), relayed);
    REQUIRE_OF(buffer_bytes(relayed),
               hear_stream(listener, buffer_bytes(relayed)).verdict == HEARD_BROKEN);
    buffer_free(&envelope);
}

/* A whole body need not say why it stopped, but most streams are whole only if they do. */
static bool states_its_end(enum dialect dialect, struct bytes body)
{
    scan_document(body, &body);
    if (dialect == DIALECT_MESSAGES)
        return scan_string_raw(pointer_find(body, BYTES("/stop_reason"))).len > 0;
    if (dialect == DIALECT_RESPONSES || dialect == DIALECT_GEMINI)
        return dialect == DIALECT_RESPONSES;
    return scan_string_raw(pointer_find(body, BYTES("/choices/0/finish_reason"))).len > 0 &&
           bytes_is(pointer_find(body, BYTES("/choices/0/index")), "0") &&
           pointer_find(body, BYTES("/choices/1")).len == 0;
}

static void check_whole_answer(const struct listener *listener, struct bytes body)
{
    struct answer_facts facts = {0};
    answer_read(ENDPOINT_EMBEDDINGS, DIALECT_NONE, body, &facts);
    answer_read(ENDPOINT_INFERENCE, DIALECT_NONE, body, &facts);
    if (answer_read(ENDPOINT_CONVERSATION, listener->dialect, body, &facts) != ANSWER_GOOD)
        return;
    REQUIRE_OBJECT(body);
    struct buffer stream = {0};
    answer_as_stream(listener->dialect, FRAMING_SSE, body, &stream);
    struct heard heard = hear_stream(listener, buffer_bytes(&stream));
    REQUIRE_OF(buffer_bytes(&stream),
               heard.verdict == HEARD_WHOLE || !states_its_end(listener->dialect, body));
    buffer_free(&stream);
}

void fuzz(struct input *input)
{
    static const enum dialect dialects[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES,
                                            DIALECT_GEMINI, DIALECT_COMPLETIONS};
    struct listener listener = {.dialect = INPUT_PICK(input, dialects), .budget = &input->plenty};
    struct bytes text = input_next_part(input);
    check_whole_answer(&listener, text);

    struct notes whole = {0};
    struct heard heard = take_notes(listener, text, &whole);
    check_relayed(&listener, &heard, &whole.relayed);

    struct notes split = {0};
    listener.random = &input->random;
    take_notes(listener, text, &split);
    REQUIRE_SAME(buffer_bytes(&whole.meaning), buffer_bytes(&split.meaning));

    listener.budget = &input->scarce;
    listener.max_event = (size_t)random_between(&input->random, 1, 512);
    REQUIRE(hear_stream(&listener, text).verdict != HEARD_WHOLE || heard.verdict == HEARD_WHOLE);
    notes_free(&whole);
    notes_free(&split);
}
