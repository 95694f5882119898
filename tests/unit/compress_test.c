/* Reading an overflow, choosing a cut, and shortening text. */
#include "api/outline.h"
#include "api/shorten.h"
#include "api/transcript.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/scan.h"
#include "support/unit.h"

#include <jansson.h>

TEST(each_wording_gives_its_numbers)
{
    static const struct {
        const char *words;
        int64_t limit, prompt, output;
    } cases[] = {
        {"This model's maximum context length is 8192 tokens. However, your messages resulted in "
         "8545 tokens (45 in the functions).",
         8192, 8545, 0},
        {"maximum context length is 4097 tokens. However, you requested 5100 tokens (4000 in the "
         "messages, 100 in the functions, and 1000 in the completion).",
         4097, 4100, 1000},
        {"maximum context length is 8191 tokens, however you requested 10351 tokens (10346 in your "
         "prompt; 5 for the completion).",
         8191, 10346, 5},
        {"Input tokens exceed the configured limit of 272,000 tokens. Your messages resulted in "
         "1,300,512 tokens.",
         272000, 1300512, 0},
        {"Request too large for gpt-4o in organization org-1 on tokens per min (TPM): Limit 30000, "
         "Requested 45000.",
         30000, 45000, 0},
        {"prompt is too long: 213462 tokens > 200000 maximum", 200000, 213462, 0},
        {"input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000, decrease",
         200000, 190000, 32000},
        {"The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
         1048575, 1196265, 0},
        {"The input token count exceeds the maximum number of tokens allowed 1048576.", 1048576, 0,
         0},
        {"maximum prompt length is 131072 but the request contains 537812 tokens", 131072, 537812,
         0},
        {"This endpoint's maximum context length is 65536 tokens. However, you requested about "
         "80000 tokens (70000 of text input, 2000 of tool input, 8000 in the output).",
         65536, 72000, 8000},
        {"Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum "
         "context length",
         32768, 40000, 0},
        {"'max_tokens' is too large: 4096. This model's maximum context length is 8192 tokens and "
         "your request has 5000 input tokens (4096 > 8192 - 5000).",
         8192, 5000, 4096},
        {"maximum context length is 128000 tokens. However, you requested 65535 output tokens and "
         "your prompt contains at least 62466 input tokens, for a total of at least 128001 tokens.",
         128000, 0, 65535},
        {"The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192,
         9000, 0},
        {"{\"n_prompt_tokens\":5000,\"n_ctx\":4096}", 4096, 5000, 0},
        {"the maximum context length is 8,192", 8192, 0, 0},
        {"context length is 4096,5 of it reserved", 4096, 0, 0},
        {"context length is 4096,50 of it reserved", 4096, 0, 0},
        {"context length is 4096,", 4096, 0, 0},
        {"Your input exceeds the context window of this model.", 0, 0, 0},
        {"maximum context length is 99999999999999999999999 tokens", 0, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct overflow read = overflow_read(bytes_of(cases[i].words), 400);
        if (read.limit != cases[i].limit || read.prompt != cases[i].prompt ||
            read.output != cases[i].output)
            fail_msg("%s: %ld, %ld, %ld", cases[i].words, read.limit, read.prompt, read.output);
    }
    assert_true(overflow_read(BYTES("body exceeds the limit of 33554432 bytes"), 413).in_bytes);
    assert_int_equal(overflow_read(bytes_of(cases[4].words), 413).limit, 30000);
}

static int64_t room_for(struct overflow overflow, int64_t size, int64_t max_output)
{
    return overflow_aim(&overflow, &(struct refused_prompt){size, .max_output = max_output}).room;
}

TEST(the_aim_follows_the_count_and_leaves_room_to_answer)
{
    struct overflow dense = {.limit = 10000, .prompt = 40000};
    assert_int_equal(room_for(dense, 20000, 2000), 3600);
    assert_int_equal(room_for(dense, 20000, INT64_MAX), 2250);
    dense.input_only = true;
    assert_int_equal(room_for(dense, 20000, 2000), 4500);
    assert_int_equal(room_for((struct overflow){10000, 500, .output = 12000}, 500, 12000), 0);
    assert_int_equal(room_for((struct overflow){.limit = 10000}, 30000, 2000), 5400);
    assert_true(room_for((struct overflow){.limit = 10000}, 5000, 0) < 5000);
}

TEST(with_no_limit_stated_the_aim_is_round_mild_at_first_and_remembered)
{
    static const struct {
        struct refused_prompt refused;
        int64_t room;
    } cases[] = {
        {{.size = 10240}, 8192},
        {{.size = 10239}, 6144},
        {{8192, .compressed = true}, 4096},
        {{10240, .known_room = 3072}, 3072},
        {{10240, .known_room = 12288}, 8192},
        {{8192, .known_room = 6144, .compressed = true}, 4096},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct aim aim = overflow_aim(&(struct overflow){0}, &cases[i].refused);
        assert_int_equal(aim.room, cases[i].room);
        assert_true(aim.most < cases[i].refused.size);
    }
}

TEST(a_remembered_size_gives_way_once_it_has_been_refused)
{
    const struct overflow overflow = {10000, 20000, .input_only = true};
    struct refused_prompt refused = {20000, .known_room = 9100};
    assert_int_equal(overflow_aim(&overflow, &refused).room, 9100);
    refused.compressed = true;
    assert_int_equal(overflow_aim(&overflow, &refused).room, 9000);
}

TEST(a_refusal_is_news_if_its_numbers_changed_or_it_states_no_limit)
{
    static const struct overflow refusals[] = {{100, 200, .output = 10},
                                               {90, 200, .output = 10},
                                               {100, 150, .output = 10},
                                               {100, 200, .output = 20}};
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_int_equal(overflow_is_news(&refusals[i], &refusals[0]), i > 0);
    assert_true(overflow_is_news(&(struct overflow){0}, &(struct overflow){0}));
}

enum { TURNS = 500, LIMIT = 100000, MARKER = 50 };

static void make_turns(struct random *random, struct turn *at)
{
    int64_t largest_result = random_between(random, 0, LIMIT / 20);
    at[0] = (struct turn){.question = NO_TURN};
    for (size_t i = 0; i < TURNS; i++) {
        bool is_question = i > 0 && random_between(random, 0, 7) == 0;
        int64_t kept = random_between(random, 20, 1200);
        at[i].question = is_question ? i : at[i].question;
        at[i + 1] = at[i];
        at[i + 1].shortened += kept;
        at[i + 1].whole += kept + (is_question ? 0 : random_between(random, 0, largest_result));
        at[i + 1].pinned += random_between(random, 0, 30) == 0 ? 10 : 0;
    }
}

/* The provider counts each turn at a density of its own. */
TEST(cuts_of_a_growing_session_fit_and_seldom_move)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        struct random random = {seed};
        struct turn at[TURNS + 1];
        make_turns(&random, at);
        int64_t percent = random_between(&random, 70, 160);
        struct overflow overflow = {.limit = LIMIT, .prompt = 30 * percent};
        struct cut last = {0};
        int64_t drops = 0;
        int64_t shortenings = 0;
        int64_t step = 1;
        int64_t room = 0;
        for (size_t count = 1; count <= TURNS; count++) {
            struct turns turns = {at, count, .fixed = 3000};
            overflow.prompt += (at[count].whole - at[count - 1].whole) *
                               random_between(&random, percent - 20, percent + 20) / 100;
            if (overflow.prompt <= LIMIT)
                continue;
            struct refused_prompt refused = {turns.fixed + at[count].whole, .max_output = 8000,
                                             .known_room = room};
            struct cut_order order = {overflow_aim(&overflow, &refused), MARKER,
                                      .wants_summary = seed % 2};
            struct cut cut;
            assert_true(cut_choose(&turns, &order, &cut));
            assert_in_range(cut.size, order.aim.room / 3, order.aim.room);
            assert_in_range(cut.shortened, cut.dropped, count - 2);
            step = order.aim.step;
            room = order.aim.room;
            assert_true(cut.dropped >= last.dropped && cut.shortened >= last.shortened);
            drops += cut.dropped != last.dropped;
            shortenings += cut.dropped == last.dropped && cut.shortened != last.shortened;
            last = cut;
        }
        assert_in_range(drops, 1, at[TURNS].shortened / step);
        assert_in_range(shortenings, 0, (at[TURNS].whole - at[TURNS].shortened) / step);
    }
}

TEST(the_latest_turns_give_way_last)
{
    struct turn at[] = {{.question = NO_TURN},
                        {.question = NO_TURN, .whole = 100, .shortened = 100},
                        {.question = NO_TURN, .whole = 700, .shortened = 300},
                        {.question = NO_TURN, .whole = 1300, .shortened = 500}};
    struct turns turns = {at, 3, 0};
    static const struct {
        int64_t room, most;
        bool keeps_two, fits;
        size_t dropped, shortened;
    } cases[] = {
        {1250, 1250, false, true, 1, 1}, {950, 950, false, true, 0, 2},
        {850, 850, true, true, 1, 2},    {700, 700, false, true, 2, 2},
        {700, 700, true, false, 0, 0},   {500, 700, false, true, 2, 2},
        {500, 600, false, false, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cut_order order = {
            {cases[i].room, cases[i].most, .step = 1000}, 10, false, cases[i].keeps_two};
        struct cut cut;
        assert_int_equal(cut_choose(&turns, &order, &cut), cases[i].fits);
        assert_true(!cases[i].fits ||
                    (cut.dropped == cases[i].dropped && cut.shortened == cases[i].shortened));
    }
}

static void assert_is_json(struct bytes text)
{
    json_error_t error;
    json_t *value = json_loadb(text.data, text.len, JSON_DECODE_ANY, &error);
    if (!value)
        fail_msg("%s in %.*s", error.text, BYTES_ARG(text));
    json_decref(value);
}

TEST(text_is_cut_between_characters)
{
    static const char *const pieces[] = {"a", "\\\\",    "\\\"",           "\\n",
                                         "u", "\\u00e9", "\\ud83c\\udf27", "\\uD83C\\uDF27",
                                         "é", "🌧"};
    struct memory_budget budget = {.limit = 1 << 20};
    struct random random = {1};
    for (int i = 0; i < 3000; i++) {
        struct buffer text = {0};
        while (text.len < 300)
            buffer_append_text(&text, pieces[random_next(&random) % COUNT_OF(pieces)]);
        size_t max = (size_t)random_between(&random, SHORTEN_TEXT_MIN, 320);
        struct held out = {.budget = &budget};
        assert_true(held_append(&out, BYTES("\"")) &&
                    shorten_text(buffer_bytes(&text), max, &out) && held_append(&out, BYTES("\"")));
        assert_in_range(out.len - 2, 1, max);
        assert_is_json(held_bytes(&out));
        held_free(&out);
        buffer_free(&text);
    }
}

static void write_odd_value(struct random *random, int depth, struct buffer *out)
{
    static const char *const keys[] = {"role", "type", "content", "output",     "text",
                                       "id",   "name", "input",   "tool_calls", "function"};
    static const char *const words[] = {"user",      "assistant", "tool",  "system",  "tool_result",
                                        "reasoning", "x_output",  "image", "tool_use"};
    int64_t kind = depth == 0 ? 3 : random_between(random, 0, depth < 4 ? 4 : 2);
    if (kind < 2) {
        buffer_printf(out, "\"%s\"", words[random_next(random) % COUNT_OF(words)]);
    } else if (kind == 2) {
        buffer_printf(out, "\"%*s\"", (int)random_between(random, 0, 2000), "");
    } else {
        buffer_append_char(out, kind == 3 ? '{' : '[');
        for (int64_t left = random_between(random, 0, 4); left > 0; left--) {
            if (kind == 3)
                buffer_printf(out, "\"%s\" : ", keys[random_next(random) % COUNT_OF(keys)]);
            write_odd_value(random, depth + 1, out);
            buffer_append_text(out, left > 1 ? ", " : "");
        }
        buffer_append_char(out, kind == 3 ? '}' : ']');
    }
}

TEST(any_json_is_cut_into_json_of_the_promised_size)
{
    size_t written = 0;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct random random = {seed};
        struct memory_budget budget = {.limit = seed % 4 ? 1 << 24 : seed * 40};
        struct buffer body = {0};
        buffer_append_text(&body, " {\"messages\": [\n 1");
        for (int i = 0; i < 80; i++) {
            buffer_append_text(&body, ",\n ");
            write_odd_value(&random, 0, &body);
        }
        buffer_append_text(&body, ", {\"role\":\"user\"}\n], \"n\": 1.0}");
        struct outline outline;
        struct held out = {.budget = &budget};
        int64_t room = shorten_weigh(buffer_bytes(&body), false) * 3 / 4;
        struct cut_order order = {{room, room, .step = room / 4}, .marker = OUTLINE_MARKER_TOKENS};
        struct cut cut;
        if (outline_read(&outline, DIALECT_CHAT, buffer_bytes(&body), false, &budget) ==
                OUTLINE_DONE &&
            cut_choose(&outline.turns, &order, &cut) &&
            outline_write(&outline, &cut, (struct summary_text){0}, &out)) {
            written++;
            assert_is_json(held_bytes(&out));
            assert_in_range(shorten_weigh(held_bytes(&out), false), 1, cut.size);
            out.len = 0;
            if (held_append(&out, BYTES("\"")) &&
                transcript_write(&outline, 0, outline.item_count, 500, &out) &&
                held_append(&out, BYTES("\""))) {
                assert_is_json(held_bytes(&out));
                assert_in_range(out.len, 2, 502);
            }
        }
        outline_free(&outline);
        held_free(&out);
        buffer_free(&body);
        assert_int_equal(budget.used, 0);
    }
    assert_true(written > 50);
}

TEST(a_summary_gives_way_to_the_conversation_and_a_cut_must_save_something)
{
    struct turn at[] = {{.question = NO_TURN},
                        {.question = NO_TURN, .whole = 100, .shortened = 100},
                        {.question = NO_TURN, .whole = 200, .shortened = 200},
                        {.question = NO_TURN, .whole = 300, .shortened = 300}};
    struct turns turns = {at, 3, 0};
    struct cut_order order = {{250, 250, .step = 1000, .summary = 200}, 10, .wants_summary = true};
    struct cut cut;
    assert_true(cut_choose(&turns, &order, &cut));
    assert_true(cut.dropped == 1 && cut.size == 210 && !cut.has_room_for_summary);
    order.aim.room = order.aim.most = 300;
    assert_false(cut_choose(&turns, &order, &cut));
    assert_false(cut_is_drop_point(&turns, 0, 1));
}

TEST(turns_smaller_than_their_marker_are_shortened_and_not_dropped)
{
    struct turn at[] = {{.question = NO_TURN},
                        {.question = NO_TURN, .whole = 500, .shortened = 20},
                        {.question = NO_TURN, .whole = 1500, .shortened = 1020}};
    struct turns turns = {at, 2, 0};
    struct cut_order order = {{900, 1020, .step = 1000}, .marker = 50};
    struct cut cut;
    assert_true(cut_choose(&turns, &order, &cut));
    assert_true(cut.dropped == 0 && cut.shortened == 1 && cut.size == 1020);
}

RUN_TESTS(cmocka_unit_test(each_wording_gives_its_numbers),
          cmocka_unit_test(the_aim_follows_the_count_and_leaves_room_to_answer),
          cmocka_unit_test(with_no_limit_stated_the_aim_is_round_mild_at_first_and_remembered),
          cmocka_unit_test(a_remembered_size_gives_way_once_it_has_been_refused),
          cmocka_unit_test(a_refusal_is_news_if_its_numbers_changed_or_it_states_no_limit),
          cmocka_unit_test(cuts_of_a_growing_session_fit_and_seldom_move),
          cmocka_unit_test(the_latest_turns_give_way_last),
          cmocka_unit_test(text_is_cut_between_characters),
          cmocka_unit_test(any_json_is_cut_into_json_of_the_promised_size),
          cmocka_unit_test(a_summary_gives_way_to_the_conversation_and_a_cut_must_save_something),
          cmocka_unit_test(turns_smaller_than_their_marker_are_shortened_and_not_dropped))
