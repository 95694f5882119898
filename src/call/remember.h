/* remember.h: the insides of the remember stage, shared by its two halves. */
#pragma once
#include "call/recording.h"
#include "call/store_wait.h"
#include "call/terms.h"

enum remember_state {
    REMEMBER_UNRECORDED, /* it has no records, or the store could not give them */
    REMEMBER_CLAIMING,
    REMEMBER_HOLDING,
    REMEMBER_SETTLING, /* from here on it holds nothing */
};

struct remember {
    struct stage stage;
    enum remember_state state;
    struct claim claim;
    struct store_wait wait; /* while claiming or settling */
    struct leg *played;

    /* For a claim that the call gave up on before it had come back. */
    struct ledger *orphan; /* a copy, as of then */
    struct settlement undoing;
    struct escalation undoing_escalation;

    struct recording recording;
    bool head_withheld;
    bool answer_withheld;
    struct held withheld;

    struct settlement settlement;
    struct escalation escalation;
    struct kept_end end;
};

/* Settles what the call holds and opens the escalation that it has earned, then emits end. For a
 * call that was cancelled end is NULL. */
void settle_call(struct remember *remember, const struct answer_end *end, bool shutting_down);

/* Gives back, as it was, a claim that came when the call had given up on it. */
void settle_unused(struct remember *remember);
