#include "policy/seam.h"

#include "base/alloc.h"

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
};

static bool is_letter(char letter)
{
    return (unsigned char)letter >= 0x80 || isalpha((unsigned char)letter);
}

static bool starts_character(char letter)
{
    return ((unsigned char)letter & 0xC0) != 0x80;
}

static struct bytes last_of(struct bytes text, size_t count)
{
    return bytes_skip(text, text.len > count ? text.len - count : 0);
}

struct seam seam_start(enum seam_kind kind, struct bytes said, struct memory_budget *budget)
{
    struct bytes words = last_of(bytes_trim(said), UINT32_MAX);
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
    return SEAM_FOUND;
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

/* Whether an overlap is the model saying it again, and not what rightly comes next. */
static bool is_repeated(const struct seam *seam, struct bytes overlap)
{
    size_t letters = 0;
    size_t blanks = 0;
    size_t digits = 0;
    for (size_t i = 0; i < overlap.len; i++) {
        letters += is_letter(overlap.data[i]) && starts_character(overlap.data[i]);
        blanks += byte_is_blank(overlap.data[i]);
        digits += isdigit((unsigned char)overlap.data[i]) != 0;
    }
    bool asked = seam->kind == SEAM_ASKED;
    bool from_top = overlap.len == seam->words.len;
    if (from_top && asked && blanks == 0)
        return true;
    if (is_refrain(seam, overlap))
        return false;
    if (from_top)
        return asked || letters > 1 || overlap.len >= SURE_OVERLAP;
    if (overlap.len >= SURE_OVERLAP && letters + digits > 0)
        return true;
    char before = overlap.data[-1];
    if (letters == 0 || is_letter(before) || isdigit((unsigned char)before))
        return false;
    if (blanks > 0)
        return true;
    bool glued = seam->blanks.len + seam->lead == 0;
    return glued ? letters >= GLUED_WORD_MIN : asked && !is_often_doubled(overlap);
}

static void judge_overlap(struct seam *seam)
{
    struct bytes overlap = last_of(seam->words, seam->matched);
    if (seam->kind == SEAM_ASKED && seam->common >= RESTART_MIN && seam->common > overlap.len) {
        seam->state = SEAM_SEEKING;
        seam->sought = seam->lead + seam->common - LANDMARK_SIZE;
    } else if (overlap.len > 0 && is_repeated(seam, overlap)) {
        seam->state = SEAM_IN_BLANKS;
        seam->trimmed = seam->lead + overlap.len;
    } else {
        bool saw_blanks = seam->kind == SEAM_ASKED && seam->words.len > 0;
        seam->state = saw_blanks ? SEAM_DECIDED : SEAM_IN_BLANKS;
    }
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
           (words.len - start < ANCHOR_MAX || !starts_character(words.data[start])))
        start--;
    struct bytes anchor = bytes_trim(bytes_skip(words, start));
    bool sure = seam_add(&seam, anchor, true) == SEAM_FOUND && seam_rest(&seam).len == 0;
    seam_free(&seam);
    return sure ? anchor : NO_BYTES;
}
