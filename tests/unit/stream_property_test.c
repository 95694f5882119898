/* What must hold for any stream, however it is cut, split, framed or damaged. */
#include "api/envelope.h"
#include "support/api_recordings.h"
#include "support/api_streams.h"

typedef void stream_check(struct bytes body, struct run_options options);

struct style {
    const char *mark;
    const char *line_end;
    bool tight; /* no space after a field's colon */
};

static void restyle(struct bytes text, struct style style, struct buffer *out)
{
    buffer_append_text(out, style.mark);
    while (text.len > 0) {
        struct bytes line = bytes_split(&text, '\n');
        if (style.tight &&
            (bytes_starts_with(line, "data:") || bytes_starts_with(line, "event:"))) {
            buffer_append(out, bytes_split(&line, ' '));
        }
        buffer_append(out, line);
        buffer_append_text(out, style.line_end);
    }
}

static void for_each_sample(stream_check *check)
{
    static const struct style styles[] = {
        {"", "\n", false},       {"", "\r\n", true},
        {"", "\r", false},       {"\xEF\xBB\xBF", "\r\n", false},
        {"\r\n \n", "\n", true},
    };
    for (size_t i = 0; i < sample_stream_count; i++)
        for (size_t s = 0; s < COUNT_OF(styles); s++) {
            const struct sample_stream *sample = &sample_streams[i];
            struct buffer body = {0};
            restyle(quoted(sample->text), styles[s], &body);
            check(buffer_bytes(&body),
                  (struct run_options){.dialect = sample->dialect, .choices = sample->choices});
            buffer_free(&body);
        }
}

static void check_passes_unchanged(struct bytes body, struct run_options options)
{
    struct stream_run run = run_stream(body, options);
    if (run.verdict != RUN_WHOLE || !bytes_equal(buffer_bytes(&run.relayed), body))
        fail_msg("verdict %d after %s for %.*s", run.verdict, buffer_text(&run.kinds),
                 BYTES_ARG(body));
    stream_run_free(&run);
}

static void check_usage(struct bytes body, struct run_options options)
{
    struct stream_run run = run_stream(body, options);
    const struct answer_facts *facts = &run.state.facts;
    assert_true(run.state.has_content && facts->input_reported && facts->output_reported);
    assert_int_equal(facts->usage.input, 7);
    assert_int_equal(facts->usage.cached_input, 3);
    assert_int_equal(facts->usage.output, 5);
    stream_run_free(&run);
}

TEST(whole_streams_pass_unchanged_in_every_framing)
{
    for_each_sample(check_passes_unchanged);
    for_each_sample(check_usage);
}

static struct bytes without_line_ends(struct bytes text)
{
    while (bytes_ends_with(text, "\n") || bytes_ends_with(text, "\r"))
        text.len--;
    return text;
}

/* With a stride above 1, cuts next to a line end are still all tried. */
static void check_cuts_by(size_t stride, struct bytes body, struct run_options options)
{
    struct stream_run whole = run_stream(body, options);
    for (size_t len = 0; len < body.len; len++) {
        bool at_edge = strchr("\r\n", body.data[len]) || (len && body.data[len - 1] == '\n');
        for (int lost = 0; lost < 2 && (at_edge || len % stride == 0); lost++) {
            options.left_open = lost;
            struct stream_run run = run_stream(bytes_take(body, len), options);
            if (run.verdict == RUN_WHOLE &&
                !bytes_equal(buffer_bytes(&run.content), buffer_bytes(&whole.content)))
                fail_msg("half an answer passed: %.*s", BYTES_ARG(bytes_take(body, len)));
            assert_true(run.verdict == RUN_WHOLE || run.verdict == RUN_CUT);
            struct bytes relayed = without_line_ends(buffer_bytes(&run.relayed));
            assert_true(bytes_equal(relayed, bytes_take(body, relayed.len)));
            stream_run_free(&run);
        }
    }
    stream_run_free(&whole);
}

static void check_every_cut(struct bytes body, struct run_options options)
{
    check_cuts_by(1, body, options);
}

TEST(a_cut_at_any_byte_gives_the_whole_answer_or_an_error)
{
    for_each_sample(check_every_cut);
}

/* An error glued to half an event would be a syntax error, or be lost. */
static void check_error_can_follow(struct bytes body, struct run_options options)
{
    for (size_t len = 0; len < body.len; len += 3) {
        struct stream_run run = run_stream(bytes_take(body, len), options);
        if (run.verdict == RUN_CUT && run.relayed.len > 0) {
            struct stream_position position = {options.dialect, run.state.framing, true, 0};
            frame_error(&position, 502, quoted("{'error':{'message':'cut'}}"), &run.relayed);
            struct stream_run client = run_stream(buffer_bytes(&run.relayed), options);
            if (client.verdict != RUN_ERROR)
                fail_msg("no error is seen in %s", buffer_text(&run.relayed));
            assert_true(client.reach == ERROR_RAISES || position.framing == FRAMING_ARRAY);
            stream_run_free(&client);
        }
        stream_run_free(&run);
    }
}

TEST(our_error_can_follow_whatever_was_relayed)
{
    for_each_sample(check_error_can_follow);
}

static void expect_same_when_split(struct bytes body, struct run_options options, size_t piece,
                                   struct random *random)
{
    struct stream_run once = run_stream(body, options);
    options.piece = piece;
    options.random = random;
    struct stream_run split = run_stream(body, options);
    struct bytes first = buffer_bytes(&once.relayed);
    struct bytes second = buffer_bytes(&split.relayed);
    /* Blanks behind a closed array pass as they come, up to any junk. */
    if (once.state.framing == FRAMING_ARRAY && bytes_ends_with(buffer_bytes(&once.kinds), "G")) {
        first = bytes_trim(first);
        second = bytes_trim(second);
    }
    if (once.verdict != split.verdict || !bytes_equal(first, second))
        fail_msg("verdicts %d and %d for %.*s", once.verdict, split.verdict, BYTES_ARG(body));
    assert_true(bytes_equal(buffer_bytes(&once.content), buffer_bytes(&split.content)));
    assert_int_equal(once.state.facts.usage.output, split.state.facts.usage.output);
    assert_int_equal(once.state.facts.output_bytes, split.state.facts.output_bytes);
    stream_run_free(&once);
    stream_run_free(&split);
}

static void check_splits(struct bytes body, struct run_options options)
{
    struct random random = {body.len};
    for (size_t piece = 1; piece < 2000; piece += 1 + piece / 2)
        expect_same_when_split(body, options, piece, &random);
}

TEST(splitting_changes_neither_verdict_nor_bytes)
{
    for_each_sample(check_splits);
}

static void check_mutations(struct bytes body, struct run_options options)
{
    struct random random = {body.len};
    for (int round = 0; round < 300; round++) {
        struct bytes damaged = mutated(body, &random);
        options.max_event = round % 4 == 0 ? 200 : 0;
        expect_same_when_split(damaged, options, 64, &random);
        struct stream_run run = run_stream(damaged, options);
        const struct usage *usage = &run.state.facts.usage;
        assert_true(usage->input >= 0 && usage->cached_input >= 0 && usage->output >= 0);
        stream_run_free(&run);
    }
}

TEST(damaged_streams_get_one_verdict_however_they_arrive)
{
    for_each_sample(check_mutations);
}

static void check_recording(const struct recorded_answer *answer)
{
    if (!answer->streamed)
        return;
    struct run_options options = {.dialect = answer->dialect};
    struct stream_run run = run_stream(answer->body, options);
    check_splits(answer->body, options);
    if (answer->complete) {
        check_passes_unchanged(answer->body, options);
        check_cuts_by(1 + answer->body.len / 200, answer->body, options);
    } else if (run.verdict != RUN_ERROR && (run.verdict != RUN_CUT || run.kinds.len > 0)) {
        fail_msg("%s is neither an error nor empty: %s", answer->file, buffer_text(&run.kinds));
    }
    stream_run_free(&run);
}

TEST(recorded_streams_pass_or_fail_as_labelled)
{
    for_each_recorded_answer(check_recording);
}

/* A head, something many times over, and a tail. */
struct shape {
    enum dialect dialect;
    const char *head;
    const char *repeated;
    const char *tail;
};

static struct stream_run run_shape(const struct shape *shape, size_t size, size_t piece)
{
    struct buffer body = {0};
    buffer_append(&body, quoted(shape->head));
    append_repeated(&body, shape->repeated, size / strlen(shape->repeated));
    buffer_append(&body, quoted(shape->tail));
    struct stream_run run = run_stream(
        buffer_bytes(&body), (struct run_options){.dialect = shape->dialect, .piece = piece});
    assert_int_equal(run.verdict, RUN_WHOLE);
    assert_true(bytes_equal(buffer_bytes(&run.relayed), buffer_bytes(&body)));
    buffer_free(&body);
    return run;
}

TEST(memory_is_flat_in_the_length_of_a_stream)
{
    static const struct shape shapes[] = {
        {DIALECT_CHAT, CHAT_ROLE, CHAT_TEXT ": ping\n\n", CHAT_DONE},
        {DIALECT_RESPONSES, RESPONSE_CREATED, RESPONSE_TEXT, RESPONSE_COMPLETED},
        {DIALECT_MESSAGES, MESSAGE_START, BLOCK_TEXT, MESSAGE_FINISH("end_turn") MESSAGE_STOP},
        {DIALECT_GEMINI, "[", GEMINI_TEXT ",", GEMINI_LAST "]"},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct stream_run run = run_shape(&shapes[i], 1 << 20, 37);
        assert_in_range(run.peak_memory, 1, 512);
        stream_run_free(&run);
    }
}

TEST(huge_events_in_small_pieces_take_linear_time)
{
    static const struct shape texts[] = {
        {DIALECT_CHAT, "data: {'choices':[{'delta':{'content':'", "sixteen letters ",
         "'}}]}\n\n" CHAT_DONE},
        {DIALECT_GEMINI, "[{'x':'", "a {brace} and \\'", "'}," GEMINI_LAST "]"},
    };
    static const struct shape others[] = {
        {DIALECT_CHAT, "data: {'x':[\r", "data: 1,\r", "data: 1]}\r\r" CHAT_TEXT CHAT_DONE},
        {DIALECT_CHAT, "", ": comment\n", CHAT_TEXT CHAT_DONE},
        {DIALECT_CHAT, "", "\r\n \n", CHAT_TEXT CHAT_DONE},
        {DIALECT_CHAT, CHAT_TEXT, "\r\r\r\r", CHAT_DONE},
        {DIALECT_CHAT, "data: {'choices':[", "{'delta':{'content':'a'}},", "{}]}\n\n" CHAT_DONE},
    };
    forbid_quadratic_time();
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct stream_run run = run_shape(&texts[i], 16 << 20, 64);
        assert_in_range(run.peak_memory, 16 << 20, 21 << 20);
        stream_run_free(&run);
    }
    for (size_t i = 0; i < 2 * COUNT_OF(others); i++) {
        struct stream_run run = run_shape(&others[i / 2], 4 << 20, i % 2 ? 32 : 0);
        stream_run_free(&run);
    }
}

RUN_TESTS(cmocka_unit_test(whole_streams_pass_unchanged_in_every_framing),
          cmocka_unit_test(a_cut_at_any_byte_gives_the_whole_answer_or_an_error),
          cmocka_unit_test(our_error_can_follow_whatever_was_relayed),
          cmocka_unit_test(splitting_changes_neither_verdict_nor_bytes),
          cmocka_unit_test(damaged_streams_get_one_verdict_however_they_arrive),
          cmocka_unit_test(recorded_streams_pass_or_fail_as_labelled),
          cmocka_unit_test(memory_is_flat_in_the_length_of_a_stream),
          cmocka_unit_test(huge_events_in_small_pieces_take_linear_time))
