/* A stitcher among upstreams that keep no order, and with too little memory. */
#include "base/random.h"
#include "base/scan.h"
#include "support/api_streams.h"
#include "support/model_streams.h"
#include "support/unit.h"
#include "translate/stitch.h"

static const enum dialect dialects[] = {DIALECT_CHAT, DIALECT_RESPONSES, DIALECT_MESSAGES};

static const struct utterance said = {.id = "id",
                                      .thought = "Let me think.",
                                      .text = "One two three four five six.",
                                      .arguments = {"{\"a\":1}", "{\"b\""}};

static size_t split_events(struct bytes stream, struct bytes *events)
{
    size_t count = 0;
    for (; stream.len > 0; stream = bytes_skip(stream, events[count++].len))
        events[count] =
            bytes_take(stream, (size_t)(bytes_find(stream, BYTES("\n\n")) - stream.data) + 2);
    return count;
}

static void assert_json(struct bytes text)
{
    struct bytes value;
    if (scan_document(text, &value) != SCAN_OK)
        fail_msg("%.*s", BYTES_ARG(text));
}

/* Events are left out, doubled and moved. Returns whether it all fitted. */
static bool stitch_disorder(struct stitcher *stitcher, const struct bytes *events, size_t count,
                            struct random *random, struct buffer *out)
{
    for (int64_t rounds = random_between(random, 1, 3); rounds-- > 0;) {
        size_t end = rounds > 0 ? (size_t)random_between(random, 0, (int64_t)count) : count;
        for (size_t i = 0; i < end; i++) {
            bool strays = random_between(random, 0, 9) == 0;
            size_t which = strays ? (size_t)random_between(random, 0, (int64_t)count - 1) : i;
            if (!stitcher_add(stitcher, events[which], out))
                return false;
        }
        struct buffer answer = {0};
        bool reviewed = end == count;
        bool fits = !reviewed || stitcher_write_answer(stitcher, &answer);
        if (fits && reviewed)
            assert_json(buffer_bytes(&answer));
        struct stitched_ending ending = {.mended = buffer_bytes(&answer), .note = BYTES("{}")};
        fits = fits && (rounds > 0 ? stitcher_next_round(stitcher, reviewed)
                                   : stitcher_conclude(stitcher, &ending, out));
        buffer_free(&answer);
        if (!fits)
            return false;
    }
    return true;
}

TEST(whatever_comes_it_writes_only_json_and_gives_its_memory_back)
{
    int fitted = 0;
    enum { SEEDS = 3000 };
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        struct buffer stream = {0};
        struct buffer out = {0};
        struct bytes events[64] = {0};
        utterance_stream(dialects[seed % 3], &said, &stream);
        size_t count = split_events(buffer_bytes(&stream), events);
        struct memory_budget budget = {.limit = seed % 2 ? (size_t)random_between(&random, 0, 6000)
                                                         : 1 << 20};
        struct stitcher *stitcher = stitcher_new(&(struct stitch_order){
            .dialect = dialects[seed % 3], .structured = seed % 5 == 0, .budget = &budget});
        bool fits = stitch_disorder(stitcher, events, count, &random, &out);
        assert_true(fits || seed % 2);
        fitted += fits;
        for (struct bytes lines = buffer_bytes(&out); lines.len > 0;) {
            struct bytes line = bytes_split(&lines, '\n');
            if (bytes_starts_with(line, "data: ") && !bytes_is(line, "data: [DONE]"))
                assert_json(bytes_skip(line, strlen("data: ")));
        }
        stitcher_free(stitcher);
        assert_int_equal(budget.used, 0);
        buffer_free(&stream);
        buffer_free(&out);
    }
    assert_in_range(fitted, SEEDS / 2, SEEDS - 100);
}

TEST(an_ending_or_a_call_is_held_wherever_in_a_chunk_it_stands)
{
    static const char *const seconds[] = {
        "{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}",
        "{\"index\":0,\"delta\":{\"tool_calls\":[{\"function\":{\"name\":\"f\"}}]}}",
    };
    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        struct memory_budget budget = {.limit = 1 << 20};
        struct stitcher *stitcher =
            stitcher_new(&(struct stitch_order){.dialect = DIALECT_CHAT, .budget = &budget});
        struct buffer event = {0};
        struct buffer out = {0};
        buffer_printf(&event, "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}},%s]}\n\n",
                      seconds[i]);
        assert_true(stitcher_add(stitcher, buffer_bytes(&event), &out));
        assert_int_equal(out.len, 0);
        stitcher_free(stitcher);
        buffer_free(&event);
    }
}

TEST(a_message_after_deltas_only_repeats_them)
{
    struct memory_budget budget = {.limit = 1 << 20};
    struct stitcher *stitcher = stitcher_new(
        &(struct stitch_order){.dialect = DIALECT_CHAT, .structured = true, .budget = &budget});
    struct buffer out = {0};
    const char *stream =
        CHAT_TEXT DATA("{'choices':[{'message':{'content':'Hi'},'finish_reason':'stop'}]}");
    assert_true(stitcher_add(stitcher, quoted(stream), &out));
    assert_true(stitcher_write_answer(stitcher, &out));
    assert_non_null(bytes_find(buffer_bytes(&out), BYTES("\"content\":\"Hi\"")));
    stitcher_free(stitcher);
    buffer_free(&out);
}

TEST(words_that_went_out_twice_are_not_gone_on_from)
{
    for (int held = 0; held < 2; held++) {
        struct memory_budget budget = {.limit = 1 << 20};
        struct stitcher *stitcher = stitcher_new(
            &(struct stitch_order){.dialect = DIALECT_CHAT, .structured = held, .budget = &budget});
        struct buffer out = {0};
        assert_true(stitcher_add(stitcher, quoted(CHAT_TEXT), &out));
        assert_null(stitcher_obstacle(stitcher));
        stitcher_note_doubling(stitcher);
        assert_int_equal(stitcher_obstacle(stitcher) == NULL, held);
        stitcher_free(stitcher);
        buffer_free(&out);
    }
}

TEST(what_cannot_be_written_anew_is_joined_to_nothing)
{
    static const char *const streams[] = {
        CHAT_TEXT DATA("{'choices':[{'index':5,'delta':{'content':'Ho'}}]}"),
        CHAT_TEXT DATA("{'choices':[{'delta':{'tool_calls':{'function':{'name':'f'}}}}]}"),
        DATA("{'choices':[{'text':'Hi'}]}") DATA("[DONE]"),
        DATA("{'choices':[{'delta':{'reasoning':{'text':'Hm'}}}]}") DATA("[DONE]"),
    };
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        struct memory_budget budget = {.limit = 1 << 20};
        struct stitcher *stitcher =
            stitcher_new(&(struct stitch_order){.dialect = DIALECT_CHAT, .budget = &budget});
        struct buffer out = {0};
        assert_true(stitcher_add(stitcher, quoted(streams[i]), &out));
        assert_false(stitcher_can_conclude(stitcher));
        bool client_has_some = out.len > 0;
        assert_int_equal(stitcher_obstacle(stitcher) != NULL, client_has_some);
        stitcher_free(stitcher);
        buffer_free(&out);
    }
}

RUN_TESTS(cmocka_unit_test(what_cannot_be_written_anew_is_joined_to_nothing),
          cmocka_unit_test(words_that_went_out_twice_are_not_gone_on_from),
          cmocka_unit_test(a_message_after_deltas_only_repeats_them),
          cmocka_unit_test(an_ending_or_a_call_is_held_wherever_in_a_chunk_it_stands),
          cmocka_unit_test(whatever_comes_it_writes_only_json_and_gives_its_memory_back))
