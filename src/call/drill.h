/* drill.h: proves a route's chain. Round N is a test call that finds the first N targets failing,
 * and holds if the next one answers it. The calls go by the upstreams' real health, and leave no
 * mark on it. */
#pragma once
#include "call/test_call.h"

enum { DRILL_LIMIT_MS = 2 * 60 * 1000 };

enum round_result { ROUND_OK, ROUND_UNTESTED, ROUND_FAILED };

struct round_report {
    enum round_result result;
    const char *why;             /* unless it is ok: our own words, safe to show */
    const char *model;           /* optional: what its own target was to be asked for */
    const struct ledger *ledger; /* NULL when no call was made */
    const struct step *answer;   /* optional: the attempt that answered, at whichever target */
    bool injected;               /* an operator's fault struck its own target */
};

enum drill_verdict { DRILL_HOLDS, DRILL_UNPROVED, DRILL_BROKEN };

struct drill_request {
    const struct route *route; /* of the desk's config */
    const char *model;         /* optional: what a client asks for */
    enum prompt_form form;
    void (*done)(void *owner); /* may free the drill */
    void *owner;
};

struct drill;

/* desk is copied. done never runs before this returns. */
struct drill *drill_start(const struct desk *desk, const struct drill_request *request);

/* Ends its calls, as the daemon stops. done follows once their jobs have come back. */
void drill_shut_down(struct drill *drill);

/* These three are for a drill that is done. It has a round for each target. */
struct round_report drill_round(const struct drill *drill, size_t index);
enum drill_verdict drill_verdict(const struct drill *drill);
void drill_free(struct drill *drill);

/* What the route's clients most likely speak. */
enum prompt_form drill_usual_form(const struct route *route);

/* How a client of that API would ask its first target. */
enum prompt_form drill_form_of(const struct route *route, enum api_family family);
