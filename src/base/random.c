#include "base/random.h"

#include <assert.h>
#include <stdlib.h>

struct random random_from_system(void)
{
    struct random random;
    arc4random_buf(&random.state, sizeof random.state);
    return random;
}

/* The SplitMix64 generator. */
uint64_t random_next(struct random *random)
{
    uint64_t mixed = random->state += 0x9E3779B97F4A7C15U;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EBU;
    return mixed ^ (mixed >> 31);
}

int64_t random_between(struct random *random, int64_t low, int64_t high)
{
    assert(low >= 0 && low <= high);
    return low + (int64_t)(random_next(random) % ((uint64_t)(high - low) + 1));
}

void random_hex(struct random *random, char *text, unsigned size)
{
    uint64_t bits = 0;
    for (unsigned i = 0; i + 1 < size; i++) {
        bits = i % 16 == 0 ? random_next(random) : bits >> 4;
        text[i] = "0123456789abcdef"[bits & 15];
    }
    text[size - 1] = '\0';
}
