/* answer_rig.h: translates answers, and reads the result as a strict client would. In all text
 * that is given to it, ' stands for ". */
#pragma once
#include "translate/translate.h"

struct answer_rig {
    enum dialect client;
    enum dialect target;
    bool stream;
    struct memory_budget budget;
    struct reasoning_store *store;
    const char *upstream_name; /* may be changed between requests */
    struct translation *translation;
    struct stream_reader *reader;
    struct memory_budget reader_budget;
    struct buffer request; /* what the target got last */
    struct buffer out;     /* what the client has of the answer */
    struct buffer summary;
    size_t step_start; /* where in out the last step began */
    enum translation_status status;
    bool garbled; /* the target's stream was not one that a translation would be given */
};

/* Sends a first request, with the tools f and g, and for OpenAI clients the free-text tool patch.
 */
struct answer_rig *answer_rig_new(enum dialect client, enum dialect target, bool stream);

/* Fails the test unless the whole budget comes back. */
void answer_rig_free(struct answer_rig *rig);

/* Begins another call, and returns the body that the target gets. */
const char *answer_rig_ask(struct answer_rig *rig, const char *body);

/* These return what the client got in that step, and do nothing once a step has failed. data
 * may also be a whole event that begins with its name. */
const char *answer_rig_event(struct answer_rig *rig, const char *data);
const char *answer_rig_end(struct answer_rig *rig);
const char *answer_rig_whole(struct answer_rig *rig, const char *body);

/* The finished answer as the client understands it, such as
 *     think(Hm) text(Hi) call(c1 f {'a':1}) stop(tools)
 * with reasoning, text and refusals each joined, and made-up ids as *. A call may also be free(...)
 * or, if the client was told so, cut(...). Fails the test on a breach of the client's protocol. */
const char *answer_rig_summary(struct answer_rig *rig);

/* Whether text holds part. */
bool answer_has(const char *text, const char *part);
