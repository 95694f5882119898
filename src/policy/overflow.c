#include "policy/overflow.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <ctype.h>

enum {
    WORDS_MAX = 2048,
    LARGEST_COUNT = 1000 * 1000 * 1000,
    SUMMARY_TOKENS_MAX = 2000,
    STEPS_IN_WINDOW = 4,
};

enum meaning { LIMIT, INPUT_LIMIT, PROMPT, TOTAL, OUTPUT, MEANING_COUNT };

/* A number, by the words on either side. For each meaning the first that matches counts. */
static const struct {
    const char *before;
    const char *after;
    enum meaning meaning;
} phrases[] = {
    {"prompt length is ", "", INPUT_LIMIT},
    {"configured limit of ", " tokens", INPUT_LIMIT},
    {"tokens allowed (", "", INPUT_LIMIT},
    {"tokens allowed ", "", INPUT_LIMIT},
    {"exceeds the maximum (", "", INPUT_LIMIT},
    {"context length is ", "", LIMIT},
    {"context length is only ", "", LIMIT},
    {"context length of ", "", LIMIT},
    {"context length (", "", LIMIT},
    {"context size (", "", LIMIT},
    {"model with ", " maximum", LIMIT},
    {": limit ", ",", LIMIT},
    {"limit of ", "", LIMIT},
    {" > ", "", LIMIT},
    {"\"n_ctx\":", "", LIMIT},

    {"too long: ", " tokens", PROMPT},
    {"context limit: ", " +", PROMPT},
    {"resulted in ", " tokens", PROMPT},
    {"contains ", " ", PROMPT}, /* but not "contains at least", where counting stopped */
    {"token count (", "", PROMPT},
    {"token count of ", "", PROMPT},
    {"request has ", " input", PROMPT},
    {"passed ", " input", PROMPT},
    {"input (", " tokens", PROMPT},
    {"request (", " tokens", PROMPT},
    {"\"n_prompt_tokens\":", "", PROMPT},

    {"requested ", " tokens", TOTAL},
    {"requested about ", " tokens", TOTAL},
    {", requested ", "", TOTAL},

    {"", " in the completion", OUTPUT},
    {"", " for the completion", OUTPUT},
    {"", " in the output", OUTPUT},
    {"", " output tokens", OUTPUT},
    {" + ", " >", OUTPUT},
    {"' is too large: ", "", OUTPUT},
};

static bool is_digit_at(struct bytes text, size_t i)
{
    return i < text.len && isdigit((unsigned char)text.data[i]);
}

/* Reads 8192 or 8,192 at *at, and moves past it. 0 when it is too large to be a count. */
static int64_t take_number(struct bytes text, size_t *at)
{
    int64_t number = 0;
    for (size_t i = *at;; i++) {
        if (is_digit_at(text, i)) {
            number = earlier(number * 10 + (text.data[i] - '0'), LARGEST_COUNT);
        } else if (i == text.len || text.data[i] != ',' || !is_digit_at(text, i + 1) ||
                   !is_digit_at(text, i + 2) || !is_digit_at(text, i + 3)) {
            *at = i;
            return number < LARGEST_COUNT ? number : 0;
        }
    }
}

static int64_t find_number(struct bytes words, const char *before, const char *after)
{
    size_t lead = strlen(before);
    for (size_t at = 0; at < words.len;) {
        if (!is_digit_at(words, at)) {
            at++;
            continue;
        }
        bool led = at >= lead && bytes_starts_with_caseless(bytes_skip(words, at - lead), before);
        int64_t number = take_number(words, &at);
        if (led && bytes_starts_with_caseless(bytes_skip(words, at), after))
            return number;
    }
    return 0;
}

struct overflow overflow_read(struct bytes words, int status)
{
    words = bytes_take(words, WORDS_MAX);
    int64_t found[MEANING_COUNT] = {0};
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (!found[phrases[i].meaning])
            found[phrases[i].meaning] = find_number(words, phrases[i].before, phrases[i].after);
    if (status == 413 && !bytes_find_caseless(words, "token"))
        return (struct overflow){.in_bytes = true};
    return (struct overflow){
        .limit = found[INPUT_LIMIT] ? found[INPUT_LIMIT] : found[LIMIT],
        .prompt = found[PROMPT] ? found[PROMPT] : later(found[TOTAL] - found[OUTPUT], 0),
        .output = found[OUTPUT],
        .input_only = found[INPUT_LIMIT] > 0,
    };
}

int64_t overflow_summary_tokens(int64_t window)
{
    return earlier(window / 8, SUMMARY_TOKENS_MAX);
}

static int64_t power_of_two_within(int64_t number)
{
    int64_t power = 1;
    while (power <= number / 2)
        power *= 2;
    return power;
}

/* From the limit alone, so that the points do not move with the provider's count. */
static int64_t step_for(int64_t window)
{
    return later(power_of_two_within(window) / STEPS_IN_WINDOW, 1);
}

/* A growing conversation first overflows by little, so the first guess is mild. Guesses are round,
 * so that the next turn's is most likely the same. */
static struct aim guess(const struct refused_prompt *refused)
{
    int64_t wanted = refused->compressed ? refused->size / 2 : refused->size * 4 / 5;
    int64_t power = power_of_two_within(wanted);
    int64_t room = wanted >= power * 3 / 2 ? power * 3 / 2 : power;
    if (!refused->compressed && refused->known_room > 0 && refused->known_room < refused->size)
        room = refused->known_room;
    return (struct aim){.room = room,
                        .most = refused->size - 1,
                        .step = step_for(room),
                        .summary = overflow_summary_tokens(room),
                        .window = room};
}

static int64_t room_for_answer(const struct overflow *overflow, int64_t max_output)
{
    if (overflow->output > 0 || overflow->input_only)
        return overflow->output;
    /* A provider that insists on more than half will say so. */
    return max_output > 0 ? earlier(max_output, overflow->limit / 2) : overflow->limit / 16;
}

static int64_t scale(int64_t tokens, int64_t ours, int64_t theirs)
{
    return (int64_t)((double)tokens * (double)ours / (double)theirs);
}

struct aim overflow_aim(const struct overflow *overflow, const struct refused_prompt *refused)
{
    if (overflow->limit == 0)
        return guess(refused);
    int64_t size = refused->size;
    int64_t window = later(overflow->limit - room_for_answer(overflow, refused->max_output), 0);
    int64_t allowed = later(overflow->limit - overflow->output, 0);
    /* With no count to go by, a token is taken for three bytes, as in code and JSON. */
    int64_t counted = overflow->prompt ? overflow->prompt : later(size * 4 / 3, overflow->limit);
    int64_t most = earlier(overflow->prompt ? scale(allowed, size, counted) : allowed, size - 1);
    /* What is kept may be denser than the whole. */
    int64_t room = earlier(scale(window, size, counted), most) * 9 / 10;
    /* The scale wavers from turn to turn, and a cut near a point would waver with it. */
    int64_t known = refused->compressed ? 0 : refused->known_room;
    if (known >= room * 4 / 5 && known <= room + room / 32)
        room = known;
    return (struct aim){
        .room = room,
        .most = most,
        .step = step_for(window),
        .summary = scale(overflow_summary_tokens(window), room, later(window, 1)),
        .window = window,
    };
}

bool overflow_is_news(const struct overflow *now, const struct overflow *before)
{
    return now->limit == 0 || now->limit != before->limit || now->prompt != before->prompt ||
           now->output != before->output;
}
