#include "schema/decimal.h"

static int64_t read_exponent(const char *at, const char *end)
{
    const int64_t largest = 100000000000000000;
    int64_t size = 0;
    for (const char *digit = at; digit < end && size < largest; digit++)
        if (*digit >= '0')
            size = size * 10 + (*digit - '0');
    size = size < largest ? size : largest;
    return *at == '-' ? -size : size;
}

struct decimal decimal_read(struct bytes number)
{
    struct decimal result = {0};
    const char *end = number.data + number.len;
    const char *at = number.data + (number.data[0] == '-');
    bool fraction = false;
    int64_t seen = 0;
    for (; at < end && *at != 'e' && *at != 'E'; at++) {
        if (*at == '.') {
            fraction = true;
        } else if (*at == '0' && !result.first) {
            result.exponent -= fraction;
        } else {
            result.first = result.first ? result.first : at;
            result.exponent += !fraction;
            seen++;
            result.digits = *at == '0' ? result.digits : seen;
        }
    }
    if (!result.first)
        return (struct decimal){0};
    result.sign = number.data[0] == '-' ? -1 : 1;
    result.exponent += at < end ? read_exponent(at + 1, end) : 0;
    return result;
}

/* Zeros follow the last one. */
static unsigned take_digit(struct decimal *number)
{
    if (number->digits == 0)
        return 0;
    number->digits--;
    number->first += *number->first == '.';
    return (unsigned)(*number->first++ - '0');
}

int decimal_compare(struct decimal a, struct decimal b)
{
    if (a.sign != b.sign)
        return a.sign < b.sign ? -1 : 1;
    if (a.exponent != b.exponent)
        return a.exponent < b.exponent ? -a.sign : a.sign;
    while (a.digits > 0 || b.digits > 0) {
        unsigned left = take_digit(&a);
        unsigned right = take_digit(&b);
        if (left != right)
            return left < right ? -a.sign : a.sign;
    }
    return 0;
}

bool decimal_is_whole(struct decimal number)
{
    return number.exponent >= number.digits;
}

bool decimal_is_multiple(struct decimal number, struct decimal divisor)
{
    int64_t zeros = (number.exponent - number.digits) - (divisor.exponent - divisor.digits);
    uint64_t modulus = 0;
    while (divisor.digits > 0)
        modulus = modulus * 10 + take_digit(&divisor);
    if (number.sign == 0 || zeros < 0 || modulus == 0)
        return number.sign == 0;
    /* Zeros only bring factors of 2 and 5, and the modulus has fewer than 64 of either. */
    uint64_t rest = 0;
    for (int64_t left = number.digits + (zeros < 64 ? zeros : 64); left > 0; left--)
        rest = (rest * 10 + take_digit(&number)) % modulus;
    return rest == 0;
}

uint32_t decimal_to_count(struct decimal number)
{
    uint64_t count = 0;
    for (int64_t i = 0; i < number.exponent && count < UINT32_MAX; i++)
        count = count * 10 + take_digit(&number);
    return count < UINT32_MAX ? (uint32_t)count : UINT32_MAX;
}
