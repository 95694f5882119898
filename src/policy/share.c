#include "policy/share.h"

struct share share_new(int64_t grants)
{
    return (struct share){.turn = 2 * grants - 1};
}

void share_grant(struct share *share, int64_t grants)
{
    share->held++;
    share->turn = 2 * grants;
}

bool share_goes_first(const struct share *share, const struct share *other)
{
    return share->held != other->held ? share->held < other->held : share->turn < other->turn;
}

bool share_displaces(const struct share *share, const struct share *other)
{
    return share->waiting + 1 < other->waiting;
}
