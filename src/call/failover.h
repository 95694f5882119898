/* failover.h: the insides of the failover stage, for the files that it is made of. */
#pragma once
#include "call/berth.h"
#include "call/stage.h"

struct standing {
    const char *unable;     /* why it cannot take the request, or NULL */
    enum step_reason noted; /* the last obstacle that the ledger was told of */
    bool retries_spent;     /* by the call's tenant or session */
    struct leg *failed;     /* its latest failure, whose answer the client may yet get */
    bool turned_away;       /* by its queue, since the last attempt */
};

struct failover {
    struct stage stage;
    struct leg *leg;     /* of the child */
    int number;          /* of that attempt */
    struct hedge *hedge; /* optional */
    struct timer timer;
    struct berth berth;
    uint8_t order[MAX_TARGETS];
    struct {
        enum step_reason reason; /* REASON_NONE unless waiting */
        size_t target;
        int64_t since_ms;
    } wait;
    bool state_searched;
    const struct upstream *thread_holder; /* optional: see keep_to_holder */
    struct standing standings[];
};

/* failover_survey.c: how each target stands for this call. */

/* Once, at the start: the order of the targets, and those that cannot take the request. */
void failover_size_up(struct failover *failover);

/* A pass over the body, so it is put off until it can matter. True if it found stored state. */
bool failover_search_for_state(struct failover *failover);

/* Remembers where the state that this answer gives out is held. */
void failover_pin_state(const struct call *call, const struct leg *leg);

struct situation failover_survey(struct failover *failover, struct target_view *views);

/* Tells the ledger why each target ahead of the chosen one was passed over. */
void failover_note_obstacles(struct failover *failover, const struct situation *situation,
                             const struct plan *plan);

/* failover_legs.c: a leg from its making to the ledger. */

/* NULL, with the target marked unable, when it has no dialect that will do. */
struct leg *failover_new_leg(struct failover *failover, size_t target, int key,
                             bool has_alternative);

/* Makes it the attempt that the call's answer is expected from. */
void failover_follow_leg(struct failover *failover, struct leg *leg);

/* Puts a leg that has just ended in the ledger, and leaves the berth that it ran in. */
void failover_record_leg(struct failover *failover, struct leg *leg, struct berth *berth,
                         bool may_retry);

/* Takes a leg whose stages have been freed, or NULL, and keeps what it failed with. */
void failover_keep_failure(struct failover *failover, struct leg *leg);
