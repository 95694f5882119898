#include "api_streams.h"

#include "base/alloc.h"

#define OPENAI_USAGE                                                                          \
    DATA("{'choices':[],'usage':{'prompt_tokens':10,'completion_tokens':5,'total_tokens':15," \
         "'prompt_tokens_details':{'cached_tokens':3}}}")
#define CHOICE(index, members) DATA("{'choices':[{'index':" #index "," members "}]}")
#define CHAT_CALL CHAT_DELTA("'tool_calls':[{'index':0,'function':{'arguments':'{\\'a\\':1}'}}]")
#define TRICKY "h\xC3\xA9 \\' } ] \\n\\ndata: [DONE]\\\\"

// clang-format off
const struct sample_stream sample_streams[] = {
    {": waiting\n\n" CHAT_ROLE CHAT_DELTA("'content':'" TRICKY "'") CHAT_CALL
     CHAT_FINISH("tool_calls") OPENAI_USAGE CHAT_DONE, DIALECT_CHAT, 1},
    {CHAT_ROLE CHAT_TEXT CHAT_TEXT OPENAI_USAGE CHAT_DONE, DIALECT_CHAT, 1},
    {CHAT_TEXT CHAT_FINISH("stop") OPENAI_USAGE, DIALECT_CHAT, 1},
    {CHOICE(0, "'delta':{'content':'a'},'finish_reason':'stop'") CHOICE(1, "'delta':{'content':'b'}")
     CHOICE(1, "'delta':{},'finish_reason':'stop'") OPENAI_USAGE CHAT_DONE, DIALECT_CHAT, 2},
    {CHOICE(0, "'text':'a'") CHOICE(0, "'text':'b','finish_reason':'length'") OPENAI_USAGE
     CHAT_DONE, DIALECT_COMPLETIONS, 1},
    {RESPONSE_CREATED RESPONSE_ITEM("added", "'type':'message'") RESPONSE_TEXT RESPONSE_TEXT
     RESPONSE_ITEM("done", "'type':'function_call','arguments':'{}'") RESPONSE_COMPLETED,
     DIALECT_RESPONSES, 1},
    {MESSAGE_START TYPED("ping", "") BLOCK_START("'type':'text','text':''") BLOCK_TEXT BLOCK_STOP
     BLOCK_START("'type':'tool_use','input':{}")
     BLOCK_DELTA("'type':'input_json_delta','partial_json':'{}'") BLOCK_STOP
     MESSAGE_FINISH("tool_use") MESSAGE_STOP, DIALECT_MESSAGES, 1},
    {DATA(GEMINI_TEXT) DATA(GEMINI_PART("'text':'" TRICKY "'")) DATA(GEMINI_LAST),
     DIALECT_GEMINI, 1},
    {"[" GEMINI_TEXT "\n,\n" GEMINI_PART("'text':'" TRICKY "'") "," GEMINI_LAST "\n]\n",
     DIALECT_GEMINI, 1},
};
// clang-format on
const size_t sample_stream_count = COUNT_OF(sample_streams);

/* Each returns whether reading goes on. */

static bool take_event(const struct stream_event *event, struct stream_run *run)
{
    buffer_append_char(&run->kinds, "KSPCFEG"[event->kind]);
    if (event->kind == EVENT_ERROR || event->kind == EVENT_GARBLED) {
        run->verdict = event->kind == EVENT_ERROR ? RUN_ERROR : RUN_GARBLED;
        run->reach = event->reach;
        return false;
    }
    buffer_append(&run->relayed, event->raw);
    if (event->kind == EVENT_CONTENT)
        buffer_append(&run->content, event->data);
    return true;
}

static bool drain(struct stream_reader *reader, struct memory_budget *budget,
                  struct stream_run *run)
{
    struct stream_event event;
    enum stream_step step;
    do {
        step = stream_reader_next(reader, &event);
        if (budget->used > run->peak_memory)
            run->peak_memory = budget->used;
    } while (step == STREAM_EVENT && take_event(&event, run));
    if (step == STREAM_IS_WHOLE) {
        run->verdict = RUN_PLAIN_BODY;
        buffer_append(&run->relayed, event.raw);
    } else if (step == STREAM_EVENT_TOO_LARGE || step == STREAM_NO_MEMORY) {
        run->verdict = step == STREAM_NO_MEMORY ? RUN_NO_MEMORY : RUN_TOO_LARGE;
    }
    return step == STREAM_NEEDS_MORE;
}

struct stream_run run_stream(struct bytes body, struct run_options options)
{
    struct stream_run run = {.verdict = RUN_CUT};
    struct memory_budget budget = {.limit = options.memory ? options.memory : SIZE_MAX};
    struct stream_reader *reader =
        stream_reader_new(options.dialect, options.choices,
                          options.max_event ? options.max_event : SIZE_MAX, &budget);
    struct buffer piece = {0};
    bool going = true;
    while (going && body.len > 0) {
        size_t len = options.piece ? options.piece : body.len;
        if (options.random)
            len = (size_t)random_between(options.random, 1, (int64_t)len);
        /* A buffer of its own, so that a reader that keeps a pointer into it is caught. */
        piece = (struct buffer){.len = bytes_take(body, len).len};
        piece.data = memcpy(alloc_resize(NULL, piece.len, 1), body.data, piece.len);
        body = bytes_skip(body, len);
        stream_reader_feed(reader, buffer_bytes(&piece));
        going = drain(reader, &budget, &run);
        buffer_free(&piece);
    }
    if (going && !options.left_open) {
        stream_reader_close(reader);
        going = drain(reader, &budget, &run);
    }
    if (run.verdict == RUN_PLAIN_BODY)
        buffer_append(&run.relayed, body);
    run.state = *stream_reader_state(reader);
    if (run.state.ended || (going && run.state.complete && !stream_reader_inside_event(reader)))
        run.verdict = RUN_WHOLE;
    stream_reader_free(reader);
    assert_int_equal(budget.used, 0);
    return run;
}

void stream_run_free(struct stream_run *run)
{
    buffer_free(&run->relayed);
    buffer_free(&run->kinds);
    buffer_free(&run->content);
}
