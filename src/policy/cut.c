#include "policy/cut.h"

#include "base/clock.h"

enum { LATEST_TURNS = 2 };

struct search {
    const struct turns *turns;
    int64_t room;
    int64_t step;
    int64_t note; /* the marker, with any summary */
};

/* Where the last so many of count turns begin. */
static size_t all_but(size_t count, size_t latest)
{
    return count > latest ? count - latest : 0;
}

static int64_t saving_before(const struct turns *turns, size_t turn)
{
    return turns->at[turn].whole - turns->at[turn].shortened;
}

static bool is_shortening_point(const struct turns *turns, size_t turn, int64_t step)
{
    return turn > 0 && saving_before(turns, turn) / step > saving_before(turns, turn - 1) / step;
}

bool cut_is_drop_point(const struct turns *turns, size_t turn, int64_t step)
{
    return turn > 0 && turns->at[turn].shortened / step > turns->at[turn - 1].shortened / step;
}

size_t cut_kept_question(const struct turns *turns, size_t dropped)
{
    size_t question = turns->at[dropped].question;
    return question < dropped ? question : NO_TURN;
}

/* All but the turns from dropped on. */
static int64_t overhead(const struct search *search, size_t dropped)
{
    const struct turn *at = search->turns->at;
    size_t question = cut_kept_question(search->turns, dropped);
    int64_t size = search->turns->fixed + (dropped > 0 ? search->note : 0) + at[dropped].pinned;
    if (question == NO_TURN)
        return size;
    const struct turn *from = &at[question];
    const struct turn *to = from + 1;
    return size + (to->whole - from->whole) - (to->pinned - from->pinned);
}

static bool fits(const struct search *search, size_t dropped, size_t shortened, struct cut *cut)
{
    const struct turn *at = search->turns->at;
    shortened = shortened > dropped ? shortened : dropped;
    *cut = (struct cut){
        .dropped = dropped,
        .shortened = shortened,
        .size = overhead(search, dropped) + at[shortened].shortened - at[dropped].shortened +
                at[search->turns->count].whole - at[shortened].whole,
    };
    return cut->size <= search->room;
}

/* The most that the turns have ever needed, shortened as far as the points allowed then. A cut
 * made for that does not go back when a large result grows old. A huge one, whose cut was an
 * exception, counts in full only while it is among the latest. */
static int64_t peak_demand(const struct search *search, size_t *last_point)
{
    const struct turns *turns = search->turns;
    int64_t peak = 0;
    *last_point = 0;
    for (size_t count = 1; count <= turns->count; count++) {
        size_t old = all_but(count, LATEST_TURNS);
        if (is_shortening_point(turns, old, search->step))
            *last_point = old;
        int64_t latest = saving_before(turns, count) - saving_before(turns, old);
        int64_t waiting = saving_before(turns, old) - saving_before(turns, *last_point);
        peak = later(peak, turns->at[count].shortened + waiting +
                               (count < turns->count ? earlier(latest, search->step) : latest));
    }
    return peak;
}

static bool cut_at_points(const struct search *search, struct cut *cut)
{
    const struct turns *turns = search->turns;
    size_t last_point;
    int64_t demand = peak_demand(search, &last_point);
    for (size_t turn = 1; turns->fixed + demand <= search->room && turn <= last_point; turn++)
        if (is_shortening_point(turns, turn, search->step) && fits(search, 0, turn, cut))
            return true;
    for (size_t turn = 1; turn <= all_but(turns->count, LATEST_TURNS); turn++)
        if (cut_is_drop_point(turns, turn, search->step) &&
            overhead(search, turn) + demand - turns->at[turn].shortened <= search->room)
            return fits(search, turn, last_point, cut);
    return false;
}

/* Shortens all but the latest `whole` turns, and keeps at least `kept`. */
static bool cut_closely(const struct search *search, size_t whole, size_t kept, struct cut *cut)
{
    const struct turns *turns = search->turns;
    size_t shortened = all_but(turns->count, whole);
    size_t last = all_but(turns->count, kept);
    for (size_t turn = 0; turn <= last; turn++)
        if ((turn == 0 || cut_is_drop_point(turns, turn, search->step)) &&
            fits(search, turn, shortened, cut))
            return true;
    for (size_t turn = 1; turn <= last; turn++)
        if (fits(search, turn, shortened, cut))
            return true;
    return false;
}

static bool cut_within(const struct search *search, bool keeps_two, struct cut *cut)
{
    return cut_at_points(search, cut) || cut_closely(search, LATEST_TURNS, LATEST_TURNS, cut) ||
           cut_closely(search, 1, LATEST_TURNS, cut) ||
           (!keeps_two && cut_closely(search, 1, 1, cut));
}

bool cut_choose(const struct turns *turns, const struct cut_order *order, struct cut *cut)
{
    const struct aim *aim = &order->aim;
    struct search search = {turns, aim->room, aim->step, order->marker + aim->summary};
    bool found = order->wants_summary && cut_within(&search, order->keeps_two, cut);
    if (found) {
        cut->has_room_for_summary = cut->dropped > 0;
    } else {
        search.note = order->marker;
        found = cut_within(&search, order->keeps_two, cut);
    }
    if (!found) {
        search.room = aim->most;
        found = fits(&search, all_but(turns->count, order->keeps_two ? LATEST_TURNS : 1),
                     all_but(turns->count, 1), cut) ||
                fits(&search, 0, all_but(turns->count, 1), cut);
    }
    return found && (cut->dropped > 0 || saving_before(turns, cut->shortened) > 0);
}
