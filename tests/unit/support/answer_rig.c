#include "answer_rig.h"

#include "answer_client.h"
#include "unit.h"

static void append_swapping(struct buffer *out, const char *text, char from, char to)
{
    for (; *text; text++)
        buffer_append_char(out, *text == from ? to : *text);
}

bool answer_has(const char *text, const char *part)
{
    struct buffer wanted = {0};
    append_swapping(&wanted, part, '\'', '"');
    bool found = strstr(text, buffer_text(&wanted));
    buffer_free(&wanted);
    return found;
}

struct answer_rig *answer_rig_new(enum dialect client, enum dialect target, bool stream)
{
    static const char *const requests[DIALECT_COUNT] = {
        [DIALECT_CHAT] = "{'messages':[{'role':'user','content':'Go'}],'stream_options':{"
                         "'include_usage':true},'tools':[{'type':'function','function':{'name':"
                         "'f'}},{'type':'function','function':{'name':'g'}},{'type':'custom',"
                         "'custom':{'name':'patch'}}]}",
        [DIALECT_RESPONSES] = "{'input':'Go','tools':[{'type':'function','name':'f'},{'type':"
                              "'function','name':'g'},{'type':'custom','name':'patch'}]}",
        [DIALECT_MESSAGES] = "{'max_tokens':99,'messages':[{'role':'user','content':'Go'}],"
                             "'tools':[{'name':'f','input_schema':{'type':'object'}},"
                             "{'name':'g','input_schema':{'type':'object'}}]}",
    };
    struct answer_rig *rig = alloc_zeroed(1, sizeof *rig);
    rig->client = client;
    rig->target = target;
    rig->stream = stream;
    rig->budget.limit = rig->reader_budget.limit = (size_t)1 << 30;
    rig->store = reasoning_store_new(1);
    rig->upstream_name = "fallback";
    answer_rig_ask(rig, requests[client]);
    return rig;
}

static void end_call(struct answer_rig *rig)
{
    translation_free(rig->translation);
    stream_reader_free(rig->reader);
    assert_int_equal(rig->budget.used, 0);
}

void answer_rig_free(struct answer_rig *rig)
{
    end_call(rig);
    reasoning_store_free(rig->store);
    buffer_free(&rig->request);
    buffer_free(&rig->out);
    buffer_free(&rig->summary);
    free(rig);
}

const char *answer_rig_ask(struct answer_rig *rig, const char *body)
{
    end_call(rig);
    struct upstream upstream = {.name = rig->upstream_name,
                                .api =
                                    rig->target == DIALECT_MESSAGES ? API_ANTHROPIC : API_OPENAI};
    struct target target = {.upstream = &upstream};
    struct buffer json = {0};
    append_swapping(&json, body, '\'', '"');
    struct translation_order order = {.from = rig->client,
                                      .to = rig->target,
                                      .target = &target,
                                      .body = buffer_bytes(&json),
                                      .model = BYTES("asked"),
                                      .stream = rig->stream,
                                      .request_id = "test",
                                      .store = rig->store,
                                      .budget = &rig->budget};
    struct translated_request translated;
    if (translate_request(&order, &translated) != TRANSLATE_DONE)
        fail_msg("%s", translated.problem);
    buffer_free(&json);
    rig->request.len = rig->out.len = 0;
    buffer_append(&rig->request, held_bytes(&translated.body));
    held_free(&translated.body);
    rig->translation = translated.answer;
    rig->reader = stream_reader_new(rig->target, 1, 16 << 20, &rig->reader_budget);
    rig->status = TRANSLATION_OK;
    return buffer_text(&rig->request);
}

static bool begin_step(struct answer_rig *rig)
{
    rig->step_start = rig->out.len;
    return rig->status == TRANSLATION_OK && !rig->garbled;
}

static const char *step_output(struct answer_rig *rig)
{
    const char *output = buffer_text(&rig->out) + rig->step_start;
    if (rig->status != TRANSLATION_OK)
        assert_string_equal(output, "");
    return output;
}

const char *answer_rig_event(struct answer_rig *rig, const char *data)
{
    if (!begin_step(rig))
        return "";
    struct buffer raw = {0};
    if (!bytes_starts_with(bytes_of(data), "event:"))
        buffer_append_text(&raw, "data: ");
    append_swapping(&raw, data, '\'', '"');
    buffer_append_text(&raw, "\n\n");
    stream_reader_feed(rig->reader, buffer_bytes(&raw));
    struct stream_event event;
    rig->garbled = stream_reader_next(rig->reader, &event) != STREAM_EVENT ||
                   event.kind == EVENT_ERROR || event.kind == EVENT_GARBLED;
    if (!rig->garbled) {
        rig->status = translation_event(rig->translation, &event, &rig->out);
        assert_int_equal(stream_reader_next(rig->reader, &event), STREAM_NEEDS_MORE);
    }
    buffer_free(&raw);
    return step_output(rig);
}

const char *answer_rig_end(struct answer_rig *rig)
{
    const struct stream_state *state = stream_reader_state(rig->reader);
    rig->garbled |= rig->status == TRANSLATION_OK && !state->complete;
    if (rig->stream)
        assert_false(client_thinks_complete(rig->client, buffer_bytes(&rig->out)));
    if (begin_step(rig))
        rig->status = translation_end(rig->translation, &state->facts.usage, &rig->out);
    return step_output(rig);
}

const char *answer_rig_whole(struct answer_rig *rig, const char *body)
{
    struct buffer json = {0};
    append_swapping(&json, body, '\'', '"');
    struct answer_facts facts;
    rig->garbled =
        answer_read(ENDPOINT_CONVERSATION, rig->target, buffer_bytes(&json), &facts) != ANSWER_GOOD;
    if (begin_step(rig))
        rig->status = translation_whole(rig->translation, buffer_bytes(&json), &rig->out);
    buffer_free(&json);
    return step_output(rig);
}

const char *answer_rig_summary(struct answer_rig *rig)
{
    assert_false(rig->garbled);
    if (rig->status != TRANSLATION_OK)
        return rig->status == TRANSLATION_BROKEN ? translation_problem(rig->translation)
                                                 : "no memory";
    struct buffer summary = {0};
    client_summarise(rig->client, rig->stream, buffer_bytes(&rig->out), &summary);
    rig->summary.len = 0;
    append_swapping(&rig->summary, buffer_text(&summary), '"', '\'');
    buffer_free(&summary);
    return buffer_text(&rig->summary);
}
