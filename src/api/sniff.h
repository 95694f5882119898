/* sniff.h: tells from the first bytes of a body how it is framed. */
#pragma once
#include "base/bytes.h"

enum sniffed { SNIFFED_NOTHING_YET, SNIFFED_SSE, SNIFFED_OBJECT, SNIFFED_ARRAY, SNIFFED_JUNK };

/* Zero it to start. */
struct sniffer {
    size_t mark_len; /* how much of a byte order mark has come */
    bool past_mark;
    char word[8]; /* what may become the name of an SSE field */
    size_t word_len;
};

/* *used is how much of input it has passed: up to a bracket, or through an SSE line's colon. */
enum sniffed sniff(struct sniffer *sniffer, struct bytes input, size_t *used);
