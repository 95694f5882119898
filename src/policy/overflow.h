/* overflow.h: what a refusal says of the context window, and how small to make the prompt. */
#pragma once
#include "base/bytes.h"

/* In the provider's tokens. Each is 0 when it is not stated. */
struct overflow {
    int64_t limit;
    int64_t prompt;
    int64_t output;  /* that it counted against the limit */
    bool input_only; /* the answer has room of its own */
    bool in_bytes;   /* it is the body that is too large, whatever its tokens */
};

/* words is an error's message, or its whole body. */
struct overflow overflow_read(struct bytes words, int status);

/* Sizes are in our own estimate's tokens, unless they say otherwise. */
struct aim {
    int64_t room;    /* what to stay within */
    int64_t most;    /* what is still worth a try, if room cannot be had */
    int64_t step;    /* between the points to cut at */
    int64_t summary; /* of room, for a summary */
    int64_t window;  /* the prompt's share of the limit, in the provider's tokens */
};

struct refused_prompt {
    int64_t size;
    int64_t max_output; /* that the request asks for; 0 for none */
    int64_t known_room; /* that this conversation has fitted in before; 0 for none */
    bool compressed;
};

struct aim overflow_aim(const struct overflow *overflow, const struct refused_prompt *refused);

/* The longest summary for that window, in the provider's tokens. */
int64_t overflow_summary_tokens(int64_t window);

/* Whether a target's refusal of a compressed prompt gives cause to aim anew. */
bool overflow_is_news(const struct overflow *now, const struct overflow *before);
