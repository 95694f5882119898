/* What a continuation repeats is trimmed, however it is split, and nothing else is. */
#include "base/random.h"
#include "policy/seam.h"
#include "support/unit.h"

static struct memory_budget budget = {.limit = (size_t)1 << 30};

/* said with what is new in next, which comes in pieces of at most `most` bytes. */
static char *join(enum seam_kind kind, struct bytes said, struct bytes next, struct random *random,
                  int64_t most)
{
    struct seam seam = seam_start(kind, said, &budget);
    seam.anchor = seam_anchor(said, &budget).len;
    enum seam_step step = SEAM_WAITS;
    while (step == SEAM_WAITS) {
        size_t count = (size_t)random_between(random, 1, most);
        step = seam_add(&seam, bytes_take(next, count), next.len == 0);
        next = bytes_skip(next, count);
    }
    assert_int_equal(step, SEAM_FOUND);
    struct buffer all = {0};
    buffer_append(&all, said);
    buffer_append(&all, seam_rest(&seam));
    buffer_append(&all, next);
    seam_free(&seam);
    assert_int_equal(budget.used, 0);
    char *text = bytes_copy(buffer_bytes(&all));
    buffer_free(&all);
    return text;
}

static void assert_joined(enum seam_kind kind, struct bytes said, struct bytes next,
                          const char *expected)
{
    struct random random = {said.len};
    for (int64_t most = 1; most < 1000; most *= 5) {
        char *text = join(kind, said, next, &random, most);
        assert_string_equal(text, expected);
        free(text);
    }
}

static void assert_asked(const char *said, const char *next, const char *expected)
{
    assert_joined(SEAM_ASKED, bytes_of(said), bytes_of(next), expected);
}

static void assert_prefilled(const char *said, const char *next, const char *expected)
{
    assert_joined(SEAM_PREFILLED, bytes_of(said), bytes_of(next), expected);
}

TEST(repeated_words_are_trimmed)
{
    assert_asked("The quick brown", "quick brown fox", "The quick brown fox");
    assert_asked("The quick brown ", "brown fox", "The quick brown fox");
    assert_asked("The quick brown", " brown fox", "The quick brown fox");
    assert_asked("The quick bro", "brown fox", "The quick brown fox");
    assert_asked("It is a", "is a fox", "It is a fox");
    assert_asked("I", "I think", "I think");
    assert_asked("##", "## Title", "## Title");
    assert_asked("\n\nOne two.\n", "\n\nOne two.\n\nThree", "\n\nOne two.\n\nThree");
    assert_asked("\n\n", "\n\nOne", "\n\nOne");
    assert_asked("今天天气很好，我们", "很好，我们去公园", "今天天气很好，我们去公园");
    assert_asked("| a | 1 |\n|", "| b | 2 |", "| a | 1 |\n| b | 2 |");
    assert_asked("| a | 1 |\n| b ", "| b | 2 |", "| a | 1 |\n| b | 2 |");
    assert_asked("| a | 1 |\n  |", " | b | 2 |", "| a | 1 |\n  | b | 2 |");
    assert_asked("Intro\nThe last line\n", "The last line\nMore", "Intro\nThe last line\nMore");
    assert_asked("List:\n- a b\n", "- a b\n- c", "List:\n- a b\n- c");
    assert_asked("[\n\t12345678,", "12345678,\n\t2]", "[\n\t12345678,\n\t2]");
    assert_asked("[1, \"a-value-too-long-to-recur\",", " \"a-value-too-long-to-recur\", 2]",
                 "[1, \"a-value-too-long-to-recur\", 2]");
    assert_asked("It was in 1990, they say", "in 1990, they say so", "It was in 1990, they say so");
    assert_asked("It is nullable,", " nullable, too", "It is nullable, too");
    assert_asked("So index<limit", " index<limit holds", "So index<limit holds");
    assert_asked("<p><a id=x>", "<a id=x>here", "<p><a id=x>here");
    assert_prefilled("12345678", "123456789", "123456789");
    assert_asked("All of it.", "All of it.", "All of it.");
    assert_prefilled("Mistral says it", "Mistral says it again", "Mistral says it again");
    assert_prefilled("No blank at the end ", " is sent", "No blank at the end is sent");
    assert_prefilled("A line\n", "\n\nA paragraph", "A line\n\nA paragraph");
}

TEST(text_that_rightly_repeats_is_kept)
{
    static const char *const cases[][2] = {
        {"Say hel", "lo there"},
        {"It costs 1", "1 dollars"},
        {"It costs 10", "10 dollars"},
        {"She had", " had enough"},
        {"It is very ", "very good"},
        {"Wait.", ".."},
        {"A line\n", "An end"},
        {"He went ha ha ha ha", " ha ha ha ha and left"},
        {"[0, 0, 0, 0, 0, 0", ", 0, 0, 0, 0, 0]"},
        {"Row, row your boat\nRow, row your boat\n", "Row, row your boat\nGently"},
        {"| a | b |\n|---------", "---------|"},
        {"<div><div>x</div>\n", "</div>"},
        {"The end is near. This is", " near"},
        {"The same long beginning of a row: one\nThe same long beginning of a row: two\n",
         "The same long beginning of a row: three\n"},
        {"他说：谢", "谢你"},
        {"| Plan | yes", " | yes | no |"},
        {"| Plan | Supported |", " Supported |"},
        {"| Plan | Rate |\n| ---", " | --- |"},
        {"Values: [1, null,", " null, 2]"},
        {"Values: [1, 0.125000", ", 0.125000]"},
        {"<p><span><span>x</span>", "</span></p>"},
        {"<div>\n  <div>x\n  </div>\n", "</div>"},
        {"    puts x\n  end\n", "end\n"},
        {"x = 1\nprint()\n", "print()\n"},
        {"Verse\nI will do my homework.\nI will do", " my homework.\nI will do my homework."},
        {"a = 1\nx += f(y)\n", "x += f(y)\n"},
        {"| a | b |\n|", " | c |"},
        {"| a | b |\n|--", "|--|"},
        {"Text\n#", "# Title"},
        {"Signs: +-*/%^&!", "+-*/%^&!"},
        {"The hash is 4abc", "abc7"},
        {"It opens on", " one side"},
        {"We know the ", "theory"},
        {"struct answer_head", " head;"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer all = {0};
        buffer_printf(&all, "%s%s", cases[i][0], cases[i][1]);
        assert_asked(cases[i][0], cases[i][1], buffer_text(&all));
        assert_prefilled(cases[i][0], cases[i][1], buffer_text(&all));
        buffer_free(&all);
    }
    assert_asked("A line\n", "\nA paragraph", "A line\n\nA paragraph");
    assert_prefilled("if (a && call->leg", " && call->leg->x)",
                     "if (a && call->leg && call->leg->x)");
    assert_prefilled("It rained and rained", " rained on", "It rained and rained rained on");
}

TEST(a_restart_in_other_words_is_trimmed_as_far_as_is_safe)
{
#define OPENING "Paris is the capital of France. It lies on the Seine. "
    assert_asked(OPENING "It is big, and has two million people",
                 OPENING "It is large, and has two million people in it.",
                 OPENING "It is big, and has two million people in it.");
    assert_asked(OPENING "It is big. ", OPENING "It has two million people.",
                 OPENING "It is big. It has two million people.");
    assert_asked(OPENING "It is big, and", OPENING "It is", OPENING "It is big, and");
    assert_asked(OPENING "Go! It is big. ", OPENING "Go! It has more.",
                 OPENING "Go! It is big. It has more.");
    assert_asked(OPENING "Big? It is. ", OPENING "Big? It has more.",
                 OPENING "Big? It is. It has more.");

    /* Last words that were said twice do not show how far it has come. */
#define TWICE "It has two million people and more"
    assert_asked(OPENING "So. " TWICE ". Yes. " TWICE, OPENING "Well. " TWICE ".",
                 OPENING "So. " TWICE ". Yes. " TWICE " Well. " TWICE ".");

    /* It is not held back for ever in the hope of those words. */
    struct seam seam = seam_start(SEAM_ASKED, BYTES(OPENING "It is big."), &budget);
    enum seam_step step = seam_add(&seam, BYTES(OPENING), false);
    for (int i = 0; i < 40 && step == SEAM_WAITS; i++)
        step = seam_add(&seam, BYTES("Other words. "), false);
    assert_int_equal(step, SEAM_FOUND);
    assert_true(bytes_starts_with(seam_rest(&seam), " Other words."));
    seam_free(&seam);
}

TEST(the_anchor_is_found_behind_a_fence_or_an_ellipsis)
{
#define CODE "Here:\n```python\ndef area(r):\n    "
#define ANCHOR "return math.pi * radius *"
    assert_bytes(seam_anchor(BYTES(CODE ANCHOR), &budget), ANCHOR);
    assert_asked(CODE ANCHOR, "```python\n    " ANCHOR " r\n```", CODE ANCHOR " r\n```");
    assert_asked(CODE ANCHOR, "..." ANCHOR " r", CODE ANCHOR " r");
    assert_asked(CODE ANCHOR, "\"" ANCHOR " r", CODE ANCHOR " r");
    assert_asked(CODE ANCHOR, "```\nOr:\n" ANCHOR, CODE ANCHOR "```\nOr:\n" ANCHOR);
    assert_asked(CODE ANCHOR, ".5\n" ANCHOR, CODE ANCHOR ".5\n" ANCHOR);
    assert_asked(CODE ANCHOR, "… " ANCHOR " r", CODE ANCHOR " r");
    assert_asked(CODE ANCHOR, "\n```\nDone.", CODE ANCHOR "\n```\nDone.");
}

TEST(a_model_that_does_as_it_is_asked_loses_no_line_that_repeats)
{
#define LINE "I will not talk in class, and I will do my homework.\n"
    const char *whole = "Verse 1\n" LINE LINE LINE "Verse 2\n" LINE LINE "The end.";
    struct bytes text = bytes_of(whole);
    for (size_t cut = 10; cut < text.len; cut++) {
        struct bytes anchor = seam_anchor(bytes_take(text, cut), &budget);
        size_t from = anchor.len > 0 ? (size_t)(anchor.data - whole) : cut;
        assert_joined(SEAM_ASKED, bytes_take(text, cut), bytes_skip(text, from), whole);
    }
}

static void write_prose(struct random *random, size_t words, struct buffer *out)
{
    static const char *const gaps[] = {" ", " ", " ", ", ", ". ", "\n", "\n\n"};
    for (size_t i = 0; i < words; i++) {
        for (int64_t letters = random_between(random, 2, 6); letters > 0; letters--)
            if (random_between(random, 0, 9) == 0)
                buffer_append_text(out, "é");
            else
                buffer_append_char(out, (char)random_between(random, 'a', 'z'));
        buffer_append_text(out, gaps[random_between(random, 0, COUNT_OF(gaps) - 1)]);
    }
    buffer_append_text(out, "end");
}

TEST(prose_cut_at_any_byte_arrives_once)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct random random = {seed};
        struct buffer prose = {0};
        write_prose(&random, 30, &prose);
        const char *whole = buffer_text(&prose);
        struct bytes text = bytes_of(whole);
        for (size_t cut = 3; cut <= text.len; cut++) {
            struct bytes said = bytes_take(text, cut);
            size_t words_end = bytes_trim(said).len;
            assert_joined(SEAM_ASKED, said, bytes_skip(text, cut), whole);
            assert_joined(SEAM_PREFILLED, said, bytes_skip(text, words_end), whole);
            assert_joined(SEAM_ASKED, said, text, whole);
            struct bytes anchor = seam_anchor(said, &budget);
            assert_in_range(anchor.len, 1, 70);
            assert_joined(SEAM_ASKED, said, bytes_skip(text, (size_t)(anchor.data - whole)), whole);
            if (words_end > 12) {
                size_t from = (size_t)random_between(&random, 0, (int64_t)words_end - 12);
                assert_joined(SEAM_ASKED, said, bytes_skip(text, from), whole);
                assert_joined(SEAM_PREFILLED, said, bytes_skip(text, from), whole);
            }
        }
        buffer_free(&prose);
    }
}

/* Two letters make for many false starts. */
TEST(the_result_does_not_depend_on_the_split)
{
    struct random random = {7};
    for (int round = 0; round < 3000; round++) {
        char letters[120];
        for (size_t i = 0; i < sizeof letters; i++)
            letters[i] = "aaab .\n"[random_between(&random, 0, 6)];
        struct bytes said = {letters, (size_t)random_between(&random, 1, 80)};
        size_t from = round % 3 ? (size_t)random_between(&random, 0, 80) : 0;
        char *copy = bytes_copy((struct bytes){letters + from, sizeof letters - from});
        copy[random_between(&random, 0, (int64_t)strlen(copy) - 1)] = 'c';
        enum seam_kind kind = round % 2 ? SEAM_ASKED : SEAM_PREFILLED;
        char *at_once = join(kind, said, bytes_of(copy), &random, INT32_MAX);
        assert_joined(kind, said, bytes_of(copy), at_once);
        free(at_once);
        free(copy);
    }
}

TEST(no_anchor_is_asked_for_where_it_could_not_be_told_from_new_text)
{
    assert_int_equal(seam_anchor(BYTES("Zeros: 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0"), &budget).len, 0);
    assert_bytes(seam_anchor(BYTES("It was the best of times, it was the wor"), &budget),
                 "of times, it was the wor");
}

/* A search that went back would take hours here. */
TEST(a_megabyte_of_near_misses_is_passed_byte_by_byte)
{
    enum { SIZE = 1 << 20 };
    char *said = alloc_zeroed(SIZE + 1, 1);
    memset(said, 'a', SIZE);
    said[0] = said[SIZE - 1] = 'b';
    struct random random = {1};
    char *text = join(SEAM_ASKED, bytes_of(said), bytes_of(said + SIZE / 2), &random, 1);
    assert_string_equal(text, said);
    free(text);

    struct memory_budget small = {.limit = 4096};
    struct seam seam = seam_start(SEAM_ASKED, bytes_of(said), &small);
    assert_int_equal(seam_add(&seam, (struct bytes){said, 2000}, false), SEAM_NO_MEMORY);
    seam_free(&seam);
    free(said);
}

TEST(an_anchor_in_text_without_blanks_is_short_and_of_whole_characters)
{
#define POEM "前明月光，疑是地上霜。举头望明月，低头思故乡"
    assert_bytes(seam_anchor(BYTES("静夜思：床" POEM), &budget), POEM);
}

TEST(with_no_memory_there_is_no_anchor_and_no_seam)
{
    struct memory_budget none = {.limit = 1};
    assert_int_equal(seam_anchor(BYTES("Some words"), &none).len, 0);
    struct seam seam = seam_start(SEAM_ASKED, BYTES("Some words"), &none);
    assert_int_equal(seam_add(&seam, BYTES(" more"), true), SEAM_NO_MEMORY);
    seam_free(&seam);
}

TEST(a_text_looks_finished_after_a_stop_a_closing_mark_or_a_line_break)
{
    static const char *const finished[] = {"Done. ", "- item\n", "f(x)", "```", "完了。"};
    for (size_t i = 0; i < COUNT_OF(finished); i++)
        assert_true(seam_looks_finished(bytes_of(finished[i])));
    assert_false(seam_looks_finished(BYTES("First, ")));
    assert_false(seam_looks_finished(BYTES("a\0")));
    assert_false(seam_looks_finished(NO_BYTES));
}

RUN_TESTS(cmocka_unit_test(repeated_words_are_trimmed),
          cmocka_unit_test(text_that_rightly_repeats_is_kept),
          cmocka_unit_test(a_restart_in_other_words_is_trimmed_as_far_as_is_safe),
          cmocka_unit_test(the_anchor_is_found_behind_a_fence_or_an_ellipsis),
          cmocka_unit_test(a_model_that_does_as_it_is_asked_loses_no_line_that_repeats),
          cmocka_unit_test(prose_cut_at_any_byte_arrives_once),
          cmocka_unit_test(the_result_does_not_depend_on_the_split),
          cmocka_unit_test(no_anchor_is_asked_for_where_it_could_not_be_told_from_new_text),
          cmocka_unit_test(a_megabyte_of_near_misses_is_passed_byte_by_byte),
          cmocka_unit_test(an_anchor_in_text_without_blanks_is_short_and_of_whole_characters),
          cmocka_unit_test(with_no_memory_there_is_no_anchor_and_no_seam),
          cmocka_unit_test(a_text_looks_finished_after_a_stop_a_closing_mark_or_a_line_break))
