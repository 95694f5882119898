/* reflection.h: the rounds of one call whose answers are checked, streamed or not. For each round
 * that completes: reflection_review, then reflection_decide. For one that fails before its head:
 * reflection_after_failure. */
#pragma once
#include "api/review.h"
#include "call/round.h"
#include "policy/second_chance.h"

/* Zero it to start. */
struct reflection {
    struct review review;       /* of the last answer */
    struct round_body question; /* the request with that answer and its feedback; may be empty */
    struct round_body original; /* the request before any feedback, while the call has another */
    struct chances chances;
    enum second_chance chance; /* that the present round is, or the next will be */
    int rejected;              /* answers so far */
    size_t target;             /* that gave the last of them */
    struct usage earlier;      /* of them all */
    struct ending ending;
    struct buffer message;
};

/* Whether the route asks for it, and the request may be repeated and has tools or asks for JSON.
 * call->body must then be kept (round.keeps_body). */
bool reflection_applies(const struct call *call);

/* Fills in review and question. Pure work, for a chore of REFLECTION_CHORE_SIZE: a client's
 * schema can be slow however small it is, so it is never run on the loop. */
void reflection_review(struct reflection *reflection, const struct call *call, struct bytes answer);
#define REFLECTION_CHORE_SIZE SIZE_MAX

enum reflection_result {
    REFLECTION_PASS,   /* give the answer, or the failure, as it is */
    REFLECTION_MENDED, /* give review.mended */
    REFLECTION_AGAIN,  /* reflection_begin_round, and start new stages below */
    REFLECTION_FAILED, /* end with reflection_failure */
};

/* On the loop, once the stages below have ended. It writes the ledger: the repair, whether the last
 * attempt was delivered or wasted, and DEGRADED_REPAIRED. */
enum reflection_result reflection_decide(struct reflection *reflection, struct call *call);

/* A provider's refusal of turns that we added is not the client's fault, and so is not passed on.
 */
enum reflection_result reflection_after_failure(struct reflection *reflection, struct call *call,
                                                const struct answer_end *end);

/* round_begin, under its rules, with the body and the targets that were decided on. */
void reflection_begin_round(struct reflection *reflection, struct stage *stage);

/* INVALID_MODEL_OUTPUT. It points into reflection. */
struct answer_end reflection_failure(struct reflection *reflection, struct call *call);

void reflection_free(struct reflection *reflection);

/* The stage for a request that is not streamed; compress_new's if reflection does not apply. */
struct stage *reflect_new(struct call *call);
