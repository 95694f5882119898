#include "policy/seam.h"

#include "base/alloc.h"
#include "base/utf8.h"

#include <assert.h>
#include <ctype.h>

enum {
    /* An overlap of this many bytes is no accident, wherever it begins. */
    SURE_OVERLAP = 8,
    GLUED_WORD_MIN = 3,
    /* A continuation that shares this much with the top of the text has started again. */
    RESTART_MIN = 32,
    RESTART_SLACK = 256,
    LANDMARK_SIZE = 24,
    ANCHOR_MAX = 64,
    /* Room for a code fence with its language, and the indentation after it. */
    MARK_MAX = 32,
};

#define CODE_MARKS "|<>()[]{};=&"

static bool is_letter(char letter)
{
    return (unsigned char)letter >= 0x80 || isalpha((unsigned char)letter);
}

static struct bytes last_of(struct bytes text, size_t count)
{
    return bytes_skip(text, text.len > count ? text.len - count : 0);
}

struct seam seam_start(enum seam_kind kind, struct bytes said, struct memory_budget *budget)
{
    struct bytes words = bytes_trim(last_of(said, UINT32_MAX));
    size_t end = words.len > 0 ? (size_t)(words.data - said.data) + words.len : 0;
    return (struct seam){.kind = kind,
                         .words = words,
                         .blanks = bytes_skip(said, end),
                         .pending.budget = budget,
                         .borders.budget = budget};
}

void seam_free(struct seam *seam)
{
    held_free(&seam->pending);
    held_free(&seam->borders);
}

static struct bytes continuation(const struct seam *seam)
{
    return bytes_skip(held_bytes(&seam->pending), seam->lead);
}

/* The longest proper beginning of the continuation's first length bytes that also ends them. */
static size_t border_of(const struct seam *seam, size_t length)
{
    uint32_t border = 0;
    memcpy(&border, seam->borders.data + (length - 1) * sizeof border, sizeof border);
    return border;
}

static bool learn_border(struct seam *seam, size_t length)
{
    if (length * sizeof(uint32_t) <= seam->borders.len)
        return true;
    const char *text = continuation(seam).data;
    size_t border = length > 1 ? border_of(seam, length - 1) : 0;
    while (border > 0 && text[border] != text[length - 1])
        border = border_of(seam, border);
    uint32_t learnt = (uint32_t)border + (length > 1 && text[border] == text[length - 1]);
    return held_append(&seam->borders, (struct bytes){(const char *)&learnt, sizeof learnt});
}

/* Leaves in matched the longest end of the words that the continuation begins with. */
static enum seam_step match(struct seam *seam, bool last)
{
    struct bytes text = continuation(seam);
    while (seam->passed < seam->words.len) {
        bool has_next = seam->matched < text.len;
        if (!has_next && !last)
            return SEAM_WAITS;
        if (has_next && text.data[seam->matched] == seam->words.data[seam->passed]) {
            seam->common += seam->matched == seam->passed;
            seam->passed++;
            if (!learn_border(seam, ++seam->matched))
                return SEAM_NO_MEMORY;
        } else if (seam->matched > 0) {
            seam->matched = border_of(seam, seam->matched);
        } else {
            seam->passed++;
        }
    }
    /* What follows the overlap tells a word from the start of a longer one. */
    return seam->matched < text.len || last ? SEAM_FOUND : SEAM_WAITS;
}

/* Whether the text was repeating itself already, as in a refrain or a column of zeros. */
static bool is_refrain(const struct seam *seam, struct bytes overlap)
{
    size_t distance = overlap.len + seam->blanks.len + seam->lead;
    size_t period = overlap.len - border_of(seam, overlap.len);
    size_t before = seam->words.len - overlap.len;
    return (period < overlap.len && 2 * period <= distance) ||
           (before >= distance && memcmp(overlap.data - distance, overlap.data, overlap.len) == 0);
}

static bool is_often_doubled(struct bytes word)
{
    static const char *const words[] = {"had", "that", "is", "do", "very", "really", "so",
                                        "far", "many", "no", "ha", "bye",  "blah",   "long"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (bytes_is_caseless(word, words[i]))
            return true;
    return false;
}

static size_t count_among(struct bytes text, const char *set)
{
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += text.data[i] != '\0' && strchr(set, text.data[i]);
    return count;
}

/* Whether only indentation stands before this end of the words, on its line. It is not all of
 * them, and they begin with no blank. */
static bool begins_line(const struct seam *seam, struct bytes overlap)
{
    const char *at = overlap.data;
    assert(at > seam->words.data);
    while (at[-1] == ' ' || at[-1] == '\t')
        at--;
    return at[-1] == '\n';
}

static bool has_line_break(const struct seam *seam)
{
    struct bytes lead = bytes_take(held_bytes(&seam->pending), seam->lead);
    return count_among(seam->blanks, "\n") + count_among(lead, "\n") > 0;
}

static bool is_literal(struct bytes item)
{
    static const char *const names[] = {"null", "none", "nil", "nan", "true", "false"};
    bool found = count_among(item, "\"0123456789") > 0;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        found |= bytes_find_caseless(item, names[i]) &&
                 item.len - count_among(item, ", ") == strlen(names[i]);
    return found;
}

/* Whether the overlap runs from a place in one line to the same place in the next, which is alike.
 */
static bool completes_twin_line(const struct seam *seam, struct bytes overlap)
{
    struct bytes head = overlap;
    bytes_split(&head, '\n');
    const char *start = overlap.data;
    while (start > seam->words.data && start[-1] != '\n')
        start--;
    struct bytes earlier_head = {start, (size_t)(overlap.data - start)};
    return head.len > 0 && bytes_equal(bytes_trim(earlier_head), bytes_trim(head));
}

/* Tables, lists, markup and code often have the same cell, item, tag or line twice running. */
static bool is_one_unit(const struct seam *seam, struct bytes overlap)
{
    bool starts_line = begins_line(seam, overlap);
    if (completes_twin_line(seam, overlap))
        return true;
    if (starts_line && has_line_break(seam))
        return overlap.len < LANDMARK_SIZE && count_among(overlap, "\n") == 0 &&
               (count_among(overlap, " ") == 0 || count_among(overlap, CODE_MARKS) > 0);
    if (count_among(overlap, "|") == 1)
        return !starts_line;
    if (count_among(overlap, ",") == 1 && is_literal(overlap))
        return !starts_line && overlap.len < LANDMARK_SIZE && count_among(overlap, " ") <= 1;
    return count_among(overlap, "<") == 1 && count_among(overlap, ">") == 1 &&
           count_among(overlap, " ") == 0;
}

/* Whether an overlap is the model saying it again, and not what rightly comes next. */
static bool is_repeated(const struct seam *seam, struct bytes overlap)
{
    size_t letters = 0;
    for (size_t i = 0; i < overlap.len; i++)
        letters += is_letter(overlap.data[i]) && utf8_starts_character(overlap.data[i]);
    size_t blanks = count_among(overlap, " \t\r\n");
    size_t digits = count_among(overlap, "0123456789");
    bool asked = seam->kind == SEAM_ASKED;
    bool from_top = overlap.len == seam->words.len;
    if (from_top && asked && blanks == 0)
        return true;
    if (is_refrain(seam, overlap))
        return false;
    if (from_top)
        return asked || letters > 1 || overlap.len >= SURE_OVERLAP;
    /* A prefilled model writes on, so only prose, which does not double itself, is suspect. */
    if (is_one_unit(seam, overlap) || (!asked && count_among(overlap, CODE_MARKS) > 0))
        return false;

    struct bytes after = bytes_skip(continuation(seam), overlap.len);
    bool word_goes_on = after.len > 0 && isalnum((unsigned char)after.data[0]);
    bool glued = seam->blanks.len + seam->lead == 0;
    if (word_goes_on && seam->blanks.len > 0 && blanks == 0)
        return false;
    if (overlap.len >= SURE_OVERLAP && letters + digits > 0)
        return true;
    char before = overlap.data[-1];
    /* Its row, begun again. A run of these marks may rightly go on. */
    if (asked && !is_letter(overlap.data[0]) && begins_line(seam, overlap) &&
        !has_line_break(seam) && (seam->lead == 0 || before != '\n') &&
        !bytes_find(overlap, BYTES("--")) &&
        count_among(overlap, "#`*=-/_~()[]{}<>\"'.0123456789") < overlap.len)
        return true;
    if (letters == 0 || is_letter(before) || isdigit((unsigned char)before))
        return false;
    if (blanks > 0)
        return true;
    if (glued)
        return letters >= GLUED_WORD_MIN;
    return asked && byte_is_blank(before) && !word_goes_on && !is_often_doubled(overlap);
}

/* Where lines repeat, a longer overlap may hold the anchor and a new line too. */
static bool begins_with_anchor(const struct seam *seam)
{
    struct bytes anchor = last_of(seam->words, seam->anchor);
    return seam->kind == SEAM_ASKED && anchor.len > 0 && seam->common < seam->words.len &&
           bytes_equal(bytes_take(continuation(seam), anchor.len), anchor);
}

/* A model that picks up likes to open its code block again, or to mark the gap. */
static bool begins_with_mark(const struct seam *seam)
{
    struct bytes text = continuation(seam);
    return seam->kind == SEAM_ASKED && seam->anchor > 0 && text.len > 0 &&
           strchr("`.\"\xE2", text.data[0]);
}

static void judge_overlap(struct seam *seam)
{
    struct bytes overlap = last_of(seam->words, seam->matched);
    if (begins_with_anchor(seam)) {
        seam->state = SEAM_IN_BLANKS;
        seam->trimmed = seam->lead + seam->anchor;
    } else if (seam->kind == SEAM_ASKED && seam->common >= RESTART_MIN &&
               seam->common > overlap.len) {
        seam->state = SEAM_SEEKING;
        seam->sought = seam->lead + seam->common - LANDMARK_SIZE;
    } else if (overlap.len > 0 && is_repeated(seam, overlap)) {
        seam->state = SEAM_IN_BLANKS;
        seam->trimmed = seam->lead + overlap.len;
    } else if (begins_with_mark(seam)) {
        seam->state = SEAM_PAST_MARK;
    } else {
        bool saw_blanks = seam->kind == SEAM_ASKED && seam->words.len > 0;
        seam->state = saw_blanks ? SEAM_DECIDED : SEAM_IN_BLANKS;
    }
}

static bool is_mark(struct bytes text)
{
    text = bytes_trim(text);
    return bytes_is(text, "...") || bytes_is(text, "…") || bytes_is(text, "\"") ||
           (bytes_starts_with(text, "```") && count_among(text, " \t\r\n") == 0);
}

static bool pass_mark(struct seam *seam, bool last)
{
    struct bytes anchor = last_of(seam->words, seam->anchor);
    struct bytes text = bytes_take(continuation(seam), MARK_MAX + anchor.len);
    const char *found = bytes_find(text, anchor);
    if (!found && !last && text.len < MARK_MAX + anchor.len)
        return false;
    if (found && is_mark(bytes_take(text, (size_t)(found - text.data))))
        seam->trimmed = seam->lead + (size_t)(found - text.data) + anchor.len;
    seam->state = seam->trimmed > 0 ? SEAM_IN_BLANKS : SEAM_DECIDED;
    return true;
}

static size_t whole_sentences(struct bytes text)
{
    for (size_t end = text.len; end-- > 1;) {
        char before = text.data[end - 1];
        bool stopped = before == '.' || before == '!' || before == '?';
        if (text.data[end] == '\n' || (stopped && text.data[end] == ' '))
            return end;
    }
    return 0;
}

/* It started again, and then chose other words. It may yet arrive at the same last ones; if it does
 * not, only the sentences that are the same can be spared. */
static bool seek(struct seam *seam, bool last)
{
    struct bytes landmark = last_of(seam->words, LANDMARK_SIZE);
    size_t reach = seam->lead + 2 * seam->words.len + RESTART_SLACK;
    struct bytes text = bytes_take(held_bytes(&seam->pending), reach);
    const char *found = bytes_find(bytes_skip(text, seam->sought), landmark);
    if (!found && !last && text.len < reach) {
        seam->sought = text.len - LANDMARK_SIZE;
        return false;
    }
    size_t same = whole_sentences(bytes_take(seam->words, seam->common));
    if (found && bytes_find(seam->words, landmark) == landmark.data)
        seam->trimmed = (size_t)(found - text.data) + landmark.len;
    else if (last && seam->common == continuation(seam).len) /* it stopped before it strayed */
        seam->trimmed = seam->pending.len;
    else if (same > 0)
        seam->trimmed = seam->lead + same;
    seam->state = seam->trimmed > 0 ? SEAM_IN_BLANKS : SEAM_DECIDED;
    return true;
}

static bool skip_blanks(struct seam *seam, bool last)
{
    for (; seam->blanks.len > 0; seam->trimmed++) {
        if (seam->trimmed == seam->pending.len)
            return last;
        if (seam->pending.data[seam->trimmed] != seam->blanks.data[0])
            break;
        seam->blanks = bytes_skip(seam->blanks, 1);
    }
    return true;
}

enum seam_step seam_add(struct seam *seam, struct bytes text, bool last)
{
    if (!held_append(&seam->pending, text))
        return SEAM_NO_MEMORY;
    while (seam->lead < seam->pending.len && byte_is_blank(seam->pending.data[seam->lead]))
        seam->lead++;
    if (seam->state == SEAM_MATCHING) {
        enum seam_step step = match(seam, last);
        if (step != SEAM_FOUND)
            return step;
        judge_overlap(seam);
        held_free(&seam->borders);
    }
    if (seam->state == SEAM_SEEKING && !seek(seam, last))
        return SEAM_WAITS;
    if (seam->state == SEAM_PAST_MARK && !pass_mark(seam, last))
        return SEAM_WAITS;
    if (seam->state == SEAM_IN_BLANKS && !skip_blanks(seam, last))
        return SEAM_WAITS;
    seam->state = SEAM_DECIDED;
    return SEAM_FOUND;
}

struct bytes seam_anchor(struct bytes said, struct memory_budget *budget)
{
    struct seam seam = seam_start(SEAM_ASKED, said, budget);
    struct bytes words = seam.words;
    size_t start = words.len - last_of(words, LANDMARK_SIZE).len;
    while (start > 0 &&
           (byte_is_blank(words.data[start]) || !byte_is_blank(words.data[start - 1])) &&
           (words.len - start < ANCHOR_MAX || !utf8_starts_character(words.data[start])))
        start--;
    struct bytes anchor = bytes_trim(bytes_skip(words, start));
    bool sure = seam_add(&seam, anchor, true) == SEAM_FOUND && seam_rest(&seam).len == 0;
    seam_free(&seam);
    return sure ? anchor : NO_BYTES;
}

bool seam_looks_finished(struct bytes said)
{
    static const char *const stops[] = {"。", "！", "？", "…", "”", "」", "।", "؟"};
    struct bytes words = bytes_trim(said);
    bool finished =
        bytes_ends_with(said, "\n") || count_among(last_of(words, 1), ".!?\")]}>`*|") > 0;
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        finished |= bytes_ends_with(words, stops[i]);
    return finished;
}
