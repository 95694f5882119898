/* decimal.h: exact arithmetic on the text of JSON numbers, in time linear in their length. */
#pragma once
#include "base/bytes.h"

enum { DECIMAL_DIVISOR_DIGITS = 18 };

/* sign * 0.DIGITS * 10^exponent. Exponents beyond 10^17 count as equal. */
struct decimal {
    int sign;          /* -1, 0 or 1 */
    const char *first; /* neither this digit nor the last is 0; a point may stand among them */
    int64_t digits;
    int64_t exponent;
};

struct decimal decimal_read(struct bytes number);
int decimal_compare(struct decimal a, struct decimal b);
bool decimal_is_whole(struct decimal number);

/* divisor is positive, with at most DECIMAL_DIVISOR_DIGITS digits. */
bool decimal_is_multiple(struct decimal number, struct decimal divisor);

/* Of a whole number that is not negative; UINT32_MAX for any above that. */
uint32_t decimal_to_count(struct decimal number);
