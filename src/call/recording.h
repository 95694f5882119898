/* recording.h: an answer on its way into the store, and one on its way back to a client. */
#pragma once
#include "call/leg.h"
#include "call/stage.h"
#include "state/store.h"

/* Zero it to start. Of an MCP answer only the reply is kept. */
struct recording {
    struct answer_head head;
    struct stored_answer answer;
    enum mcp_reply_kind reply;
    bool spoilt; /* it is too large to keep, or memory was refused */
};

/* Starts afresh. */
void recording_begin(struct recording *recording, struct call *call,
                     const struct answer_head *head);
void recording_add(struct recording *recording, const struct call *call,
                   const struct answer_event *event);

/* Records an upstream's error in place of an answer. */
void recording_of_error(struct recording *recording, struct call *call, const struct leg *leg);

/* Once the answer is complete: whether it was kept, and whether it is one to give again to those
 * who could as well ask the upstream. */
bool recording_is_whole(const struct recording *recording, const struct call *call);
bool recording_is_good(const struct recording *recording, const struct call *call);

void recording_free(struct recording *recording);

/* Emits a stored answer's head and body, and tells the ledger where it came from. Takes what it
 * needs of *answer. The caller frees the leg that stands for its upstream once the call is over. */
struct leg *recording_play(struct stage *from, struct stored_answer *answer);
