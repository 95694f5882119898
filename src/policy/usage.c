#include "policy/usage.h"

int64_t estimate_tokens(size_t text_bytes)
{
    return (int64_t)((text_bytes + 3) / 4);
}

double usage_cost(const struct usage *usage, const struct price *price)
{
    return ((double)usage->input * price->input +
            (double)usage->cached_input * price->cached_input +
            (double)usage->cache_write * price->cache_write +
            (double)usage->output * price->output) /
           1e6;
}
