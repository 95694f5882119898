#include "schema/regex.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MATCH_LIMIT = 10000000, DEPTH_LIMIT = 200000, HEAP_LIMIT_KIB = 16 * 1024 };

struct regex {
    pcre2_code *code;
    struct buffer source;  /* in PCRE2's spelling */
    int64_t step_cost;     /* grows with the groups, whose places each step may copy */
    int64_t longest_count; /* the largest n of any {n} */
    bool refers_back;
};

/* What ECMAScript means by \s and \S, as the inside of a class. */
#define SPACES "\\t-\\r \\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000\\ufeff"
#define NOT_SPACES                                                                            \
    "\\x00-\\x08\\x0e-\\x1f!-\\x9f\\xa1-\\u167f\\u1681-\\u1fff\\u200b-\\u2027\\u202a-\\u202e" \
    "\\u2030-\\u205e\\u2060-\\u2fff\\u3001-\\ufefe\\uff00-\\u{10ffff}"

/* PCRE2 knows general categories by their short names only. */
static const char *const categories[][2] = {
    {"{Letter}", "{L}"},
    {"{Lowercase_Letter}", "{Ll}"},
    {"{Uppercase_Letter}", "{Lu}"},
    {"{Mark}", "{M}"},
    {"{Number}", "{N}"},
    {"{digit}", "{Nd}"},
    {"{Decimal_Number}", "{Nd}"},
    {"{Punctuation}", "{P}"},
    {"{Symbol}", "{S}"},
    {"{Separator}", "{Z}"},
    {"{Control}", "{Cc}"},
};

static long unicode_escape(struct bytes text)
{
    char digits[5];
    if (!bytes_starts_with(text, "\\u"))
        return 0;
    bytes_store(digits, sizeof digits, bytes_skip(text, 2));
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : 0;
}

static bool starts_with_set(struct bytes text)
{
    return text.len >= 2 && text.data[0] == '\\' && text.data[1] && strchr("dDsSwW", text.data[1]);
}

/* Returns how much of rest, which starts with a backslash and a letter, it has respelled. */
static size_t respell_escape(struct bytes rest, bool in_class, struct buffer *out)
{
    char letter = rest.data[1];
    long high = unicode_escape(rest);
    long low = unicode_escape(bytes_skip(rest, 6));
    if (high >> 10 == 0xD800 >> 10 && low >> 10 == 0xDC00 >> 10) {
        buffer_printf(out, "\\u{%lx}", 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF));
        return 12;
    }
    if (letter == 's')
        buffer_append_text(out, in_class ? SPACES : "[" SPACES "]");
    else if (letter == 'S')
        buffer_append_text(out, in_class ? NOT_SPACES : "[^" SPACES "]");
    else if (letter == 'v')
        buffer_append_text(out, "\\x0b");
    else
        buffer_append(out, bytes_take(rest, 2));
    for (size_t i = 0; (letter == 'p' || letter == 'P') && i < COUNT_OF(categories); i++)
        if (bytes_starts_with(bytes_skip(rest, 2), categories[i][0])) {
            buffer_append_text(out, categories[i][1]);
            return 2 + strlen(categories[i][0]);
        }
    return 2;
}

/* The length of a POSIX class such as [:alpha:], which servers in Go and Rust use; or 0. */
static size_t posix_class(struct bytes rest)
{
    size_t len = 2;
    if (!bytes_starts_with(rest, "[:"))
        return 0;
    while (len < rest.len && islower((unsigned char)rest.data[len]))
        len++;
    return bytes_starts_with(bytes_skip(rest, len), ":]") ? len + 2 : 0;
}

/* PCRE2 has more than ECMAScript, and some of it, such as \X and (*sr:, does work that no step
 * shows. Of the extras only those pass that servers in Python and Go commonly use. */
static bool is_supported(struct bytes rest, bool in_class)
{
    static const char *const openers[] = {"(?:",  "(?=",  "(?!",  "(?<=", "(?<!",
                                          "(?P<", "(?P=", "(?i)", "(?i:"};
    char start[5] = {0};
    memcpy(start, rest.data, rest.len < 4 ? rest.len : 4);
    if (start[0] == '\\' && start[1] == 'c')
        return isalpha((unsigned char)start[2]);
    if (start[0] == '\\')
        return !isalpha((unsigned char)start[1]) || strchr("bBdDsSwWfnrtvxupPkAzZ", start[1]);
    if (in_class || start[0] != '(' || (start[1] != '?' && start[1] != '*'))
        return true;
    for (size_t i = 0; i < COUNT_OF(openers); i++)
        if (bytes_starts_with(rest, openers[i]))
            return true;
    return bytes_starts_with(rest, "(?<") && (isalpha((unsigned char)start[3]) || start[3] == '_');
}

/* Returns why it cannot be done, or NULL. */
static const char *respell(struct bytes rest, struct buffer *out)
{
    bool caseless = false;
    bool wide_class = false;
    bool in_class = false;
    bool after_set = false;
    while (rest.len > 0) {
        char letter = rest.data[0];
        size_t used = 1;
        if (!is_supported(rest, in_class))
            return "it has an escape or a kind of group that ECMAScript does not";
        caseless |= !in_class && bytes_starts_with(rest, "(?i");
        wide_class |=
            in_class && ((unsigned char)letter >= 0x80 || bytes_starts_with(rest, "\\u") ||
                         bytes_starts_with(rest, "\\S"));
        if (letter == '\\' && rest.len > 1) {
            used = respell_escape(rest, in_class, out);
        } else if (in_class && posix_class(rest)) {
            used = posix_class(rest);
            buffer_append(out, bytes_take(rest, used));
        } else if (in_class && letter == '-' &&
                   (after_set || starts_with_set(bytes_skip(rest, 1)))) {
            buffer_append_text(out, "\\-"); /* [\w-.] holds no range */
        } else if (in_class && letter == '[') {
            buffer_append_text(out, "\\[");
        } else if (!in_class && letter == '.') {
            buffer_append_text(out, "[^\\n\\r\\u2028\\u2029]");
        } else {
            buffer_append_char(out, letter);
            in_class = letter == '[' || (in_class && letter != ']');
        }
        after_set = starts_with_set(rest);
        rest = bytes_skip(rest, used);
    }
    /* Compiling would look up the other case of every character in each range. */
    return caseless && wide_class ? "it has both (?i) and a class that goes beyond ASCII" : NULL;
}

static void weigh(struct regex *regex)
{
    size_t frame_size = 0;
    uint32_t references = 0;
    uint32_t lookbehind = 0;
    pcre2_pattern_info(regex->code, PCRE2_INFO_FRAMESIZE, &frame_size);
    pcre2_pattern_info(regex->code, PCRE2_INFO_BACKREFMAX, &references);
    pcre2_pattern_info(regex->code, PCRE2_INFO_MAXLOOKBEHIND, &lookbehind);
    regex->step_cost = 2 + (int64_t)frame_size / 64 + lookbehind / 8;
    regex->refers_back = references > 0;
    const char *text = buffer_text(&regex->source);
    for (size_t i = 1; i < regex->source.len; i++) {
        long count = text[i] == '{' ? strtol(text + i + 1, NULL, 10) : 0;
        if (count > regex->longest_count && count <= UINT16_MAX)
            regex->longest_count = count;
    }
}

struct regex *regex_new(struct bytes source, struct buffer *problem)
{
    if (source.len > REGEX_MAX_LENGTH) {
        buffer_printf(problem, "it is longer than %d bytes", REGEX_MAX_LENGTH);
        return NULL;
    }
    struct regex *regex = alloc_zeroed(1, sizeof *regex);
    const char *trouble = respell(source, &regex->source);
    if (trouble) {
        buffer_append_text(problem, trouble);
        regex_free(regex);
        return NULL;
    }
    int error = 0;
    PCRE2_SIZE offset = 0;
    pcre2_compile_context *context = alloc_checked(pcre2_compile_context_create(NULL));
    pcre2_set_compile_extra_options(context,
                                    PCRE2_EXTRA_ALT_BSUX | PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
    /* Making repeats possessive takes time quadratic in the pattern, which nobody pays for. */
    uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALLOW_EMPTY_CLASS |
                       PCRE2_MATCH_UNSET_BACKREF | PCRE2_NEVER_UCP | PCRE2_NEVER_BACKSLASH_C |
                       PCRE2_AUTO_CALLOUT | PCRE2_NO_AUTO_POSSESS;
    regex->code = pcre2_compile((PCRE2_SPTR)buffer_text(&regex->source), regex->source.len, options,
                                &error, &offset, context);
    pcre2_compile_context_free(context);
    if (error == PCRE2_ERROR_HEAP_FAILED)
        alloc_failed();
    if (!regex->code) {
        PCRE2_UCHAR message[160];
        pcre2_get_error_message(error, message, sizeof message);
        buffer_append_text(problem, (const char *)message);
        regex_free(regex);
        return NULL;
    }
    weigh(regex);
    return regex;
}

void regex_free(struct regex *regex)
{
    pcre2_code_free(regex->code);
    buffer_free(&regex->source);
    free(regex);
}

size_t regex_size(const struct regex *regex)
{
    size_t size = 0;
    pcre2_pattern_info(regex->code, PCRE2_INFO_SIZE, &size);
    return sizeof *regex + regex->source.capacity + size;
}

struct regex_matcher {
    pcre2_match_context *context;
    pcre2_match_data *data;
    const struct regex *regex;
    int64_t work;
    int64_t position;  /* at the last step */
    int64_t byte_cost; /* of that step's item, in eighths: a long class is searched for each */
};

/* PCRE2's match limit starts anew at each place in the text, and counts a run over many characters
 * as one. So this is called before each item of the pattern, to charge for what is really done. */
static int pay_for_step(pcre2_callout_block *step, void *context)
{
    struct regex_matcher *matcher = context;
    const struct regex *regex = matcher->regex;
    int64_t position = (int64_t)step->current_position;
    int64_t left = (int64_t)step->subject_length - position;
    int64_t moved = position > matcher->position ? position - matcher->position : 0;
    matcher->work -= regex->step_cost + moved * matcher->byte_cost / 8;
    matcher->position = position;
    matcher->byte_cost = 2 + (int64_t)step->next_item_length / 8;

    /* A counted repeat or a back reference that fails has read text without moving. */
    const char *item = regex->source.data + step->pattern_position;
    int64_t unseen = regex->refers_back ? left : 0;
    if (!unseen && regex->longest_count && memchr(item, '{', step->next_item_length))
        unseen = regex->longest_count < left ? regex->longest_count : left;
    matcher->work -= (unseen + 1) * matcher->byte_cost / 8;
    return matcher->work < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static struct regex_matcher *matcher_new(void)
{
    struct regex_matcher *matcher = alloc_zeroed(1, sizeof *matcher);
    matcher->data = alloc_checked(pcre2_match_data_create(1, NULL));
    matcher->context = alloc_checked(pcre2_match_context_create(NULL));
    pcre2_set_match_limit(matcher->context, MATCH_LIMIT);
    pcre2_set_depth_limit(matcher->context, DEPTH_LIMIT);
    pcre2_set_heap_limit(matcher->context, HEAP_LIMIT_KIB);
    pcre2_set_callout(matcher->context, pay_for_step, matcher);
    return matcher;
}

void regex_matcher_free(struct regex_matcher *matcher)
{
    if (!matcher)
        return;
    pcre2_match_context_free(matcher->context);
    pcre2_match_data_free(matcher->data);
    free(matcher);
}

bool regex_search(const struct regex *regex, struct bytes text, struct regex_matcher **matcher,
                  int64_t *work)
{
    *work -= 8 + (int64_t)text.len / 8;
    if (*work < 0)
        return false;
    if (!*matcher)
        *matcher = matcher_new();
    struct regex_matcher *state = *matcher;
    state->regex = regex;
    state->work = *work;
    state->byte_cost = 0;
    int result = pcre2_match(regex->code, (PCRE2_SPTR)text.data, text.len, 0, PCRE2_NO_UTF_CHECK,
                             state->data, state->context);
    if (result == PCRE2_ERROR_NOMEMORY)
        alloc_failed();
    *work = result >= 0 || result == PCRE2_ERROR_NOMATCH ? state->work : -1;
    return result >= 0;
}
