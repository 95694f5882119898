/* cut.h: which turns of a conversation to shorten, and which to drop.
 *
 * Cuts fall on points that only the turns before them decide, and move only forward as turns are
 * added. So a session's next prompt mostly begins with its last one. */
#pragma once
#include "policy/overflow.h"

#define NO_TURN SIZE_MAX

/* A user's message, or a model's with the results of its calls. */
struct turn {
    size_t first_item;
    size_t question; /* the latest turn, up to this one, that is a user's; or NO_TURN */
    /* Sizes of all the turns before it. */
    int64_t whole;
    int64_t shortened;
    int64_t pinned; /* what stays of them when they are dropped */
};

struct turns {
    const struct turn *at; /* one more than count: the last has the totals */
    size_t count;
    int64_t fixed; /* the size of all else in the request */
};

struct cut {
    size_t dropped;   /* turns before this one go, but for the question that it answers */
    size_t shortened; /* turns before this one have their tool results shortened */
    bool has_room_for_summary;
    int64_t size;
};

struct cut_order {
    struct aim aim;
    int64_t marker; /* the size of what stands for dropped turns, without a summary */
    bool wants_summary;
    bool keeps_two; /* the last turn makes no sense without the one before */
};

/* False when no cut makes it fit. */
bool cut_choose(const struct turns *turns, const struct cut_order *order, struct cut *cut);

/* Whether dropping may end before this turn, in an ordinary cut. */
bool cut_is_drop_point(const struct turns *turns, size_t turn, int64_t step);

/* The question that stays when the turns before this one go, or NO_TURN. */
size_t cut_kept_question(const struct turns *turns, size_t dropped);
