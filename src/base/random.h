/* random.h: fast seeded numbers for jitter and ids. Not for secrets. */
#pragma once
#include <stdint.h>

struct random {
    uint64_t state; /* any value is a good seed */
};

struct random random_from_system(void);
uint64_t random_next(struct random *random);

/* From low to high, both included. */
int64_t random_between(struct random *random, int64_t low, int64_t high);

/* Fills text with size - 1 hexadecimal digits and a NUL. */
void random_hex(struct random *random, char *text, unsigned size);
