#include "api/choices.h"

#include "base/scan.h"

/* Returns whether the bit was clear. */
static bool set_bit(uint8_t *bits, int64_t place)
{
    uint8_t mask = (uint8_t)(1U << (place % 8));
    bool clear = !(bits[place / 8] & mask);
    bits[place / 8] |= mask;
    return clear;
}

void choices_note(struct choices *choices, struct bytes index, bool finished)
{
    int64_t place = 0;
    if (!scan_int(index, &place) || place < 0)
        place = 0;
    if (place >= CHOICES_FOLLOWED)
        return;
    choices->begun += set_bit(choices->begun_bits, place);
    if (finished)
        choices->finished += set_bit(choices->finished_bits, place);
}
