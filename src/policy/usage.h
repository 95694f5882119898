/* usage.h: tokens and what they cost. */
#pragma once
#include "config/config.h"

/* The four counts do not overlap, whichever way the provider reports them. */
struct usage {
    int64_t input; /* neither read from a cache nor written to one */
    int64_t cached_input;
    int64_t cache_write;
    int64_t output; /* reasoning included */
    bool estimated;
};

/* One token for every four bytes, rounded up. */
int64_t estimate_tokens(size_t text_bytes);

double usage_cost(const struct usage *usage, const struct price *price);
