/* recover.h: the insides of the recover stage for a stream, shared with the part that resumes. */
#pragma once
#include "call/prefill.h"
#include "call/reflection.h"
#include "policy/resumption.h"
#include "translate/stitch.h"

/* The cuts since the model last finished an answer. */
struct cuts {
    struct leg *first;      /* optional: a copy of the one whose failure the client gets, if any */
    int64_t first_sequence; /* where the client's stream then stood */
    int count;              /* in the whole call */
    size_t target;          /* to try next */
    bool prefill_refused;
    bool has_base;
    struct round_body base; /* the request before them, once call->body is another */
    struct round_body next;
    bool written; /* next, unless the request is to stay as it is */
    struct prefill prefill;
};

struct recover {
    struct stage stage;
    struct stitcher *stitcher;
    struct answer_head head;
    bool reflects;
    bool has_head;  /* from this round */
    bool head_sent; /* from any */
    bool passing;   /* the answer is no model's: a redirect, say */
    bool paused;
    bool ending_sent;
    unsigned heard_degraded; /* DEGRADED_FALLBACK, once the client has had words of one */
    int earlier_rounds;
    bool round_was_heard;      /* the client has had something of this round */
    size_t heard[RESUMES_MAX]; /* the ledger's steps that were cut after that */
    size_t heard_count;
    struct usage cut_usage;

    struct reflection reflection;
    struct cuts cuts;

    struct chore chore;
    bool chore_failed;
    struct buffer output;
    struct buffer note;
    struct timer timer;
    void (*when_quiet)(struct recover *recover);
};

/* recover_new's, once the request names the right stored response. */
struct stage *recover_rounds_new(struct call *call);

static inline uint64_t recover_client(const struct call *call)
{
    return call->client_key_id ^ call->tenant_hash;
}

/* Calls then from a timer, once the stages below may be freed. */
void recover_wait(struct recover *recover, void (*then)(struct recover *recover));

void recover_start_round(struct recover *recover);
void recover_fail(struct recover *recover, const struct answer_end *end);

/* The round failed after its head, or without one while cuts.first is set. Each leads to another
 * round, or ends the stage. */
void resume_after_cut(struct recover *recover, const struct answer_end *end);
void resume_after_refusal(struct recover *recover, const struct answer_end *end);

/* The round is complete. True, having done the same, if it left a cut answer as short as it was. */
bool resume_if_short(struct recover *recover, const struct answer_end *end);

/* Forgets them, but for their count. */
void cuts_clear(struct recover *recover);
