/* answer.h: what a whole 2xx body from a model API holds. */
#pragma once
#include "api/request.h"

/* What is known of an answer so far, streamed or not. */
struct answer_facts {
    struct usage usage;
    bool input_reported;
    bool output_reported; /* finally: an opening event's first count does not set it */
    size_t output_bytes;  /* of text, reasoning and tool arguments, for estimates */
    char id[STATE_ID_SIZE];
};

enum answer_kind {
    ANSWER_GOOD,
    ANSWER_ERROR,   /* it reports a failure: pass the body to classify_error */
    ANSWER_INVALID, /* not JSON, or not what this endpoint sends */
};

/* For ENDPOINT_CONVERSATION and ENDPOINT_EMBEDDINGS. At other endpoints nothing is invalid, and
 * only an id, usage or a plain error envelope is looked for. */
enum answer_kind answer_read(enum endpoint endpoint, enum dialect dialect, struct bytes body,
                             struct answer_facts *facts);

/* Appends a good whole answer as the complete stream that its API would have sent, with nothing
 * lost: for a client that asked for a stream from a server that ignored it. */
void answer_as_stream(enum dialect dialect, enum framing framing, struct bytes body,
                      struct buffer *out);

/* Whether body is an error envelope of any provider, and nothing else. */
bool answer_is_plain_error(struct bytes body);
