#include "api/sniff.h"

#include "base/alloc.h"

static enum sniffed add_to_word(struct sniffer *sniffer, char letter)
{
    static const char *const starts[] = {":", "data:", "event:", "id:", "retry:"};
    sniffer->word[sniffer->word_len++] = letter;
    struct bytes word = {sniffer->word, sniffer->word_len};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (bytes_equal(word, bytes_take(bytes_of(starts[i]), word.len)))
            return letter == ':' ? SNIFFED_SSE : SNIFFED_NOTHING_YET;
    return SNIFFED_JUNK;
}

static enum sniffed sniff_letter(struct sniffer *sniffer, char letter)
{
    static const char mark[] = "\xEF\xBB\xBF";
    if (!sniffer->past_mark && letter == mark[sniffer->mark_len]) {
        sniffer->past_mark = ++sniffer->mark_len == sizeof mark - 1;
        return SNIFFED_NOTHING_YET;
    }
    if (!sniffer->past_mark && sniffer->mark_len > 0)
        return SNIFFED_JUNK;
    sniffer->past_mark = true;
    if (sniffer->word_len > 0)
        return add_to_word(sniffer, letter);
    if (letter == '{' || letter == '[')
        return letter == '{' ? SNIFFED_OBJECT : SNIFFED_ARRAY;
    if (byte_is_blank(letter))
        return SNIFFED_NOTHING_YET;
    return add_to_word(sniffer, letter);
}

enum sniffed sniff(struct sniffer *sniffer, struct bytes input, size_t *used)
{
    for (*used = 0; *used < input.len; (*used)++) {
        enum sniffed found = sniff_letter(sniffer, input.data[*used]);
        if (found != SNIFFED_NOTHING_YET) {
            *used += found == SNIFFED_SSE;
            return found;
        }
    }
    return SNIFFED_NOTHING_YET;
}
