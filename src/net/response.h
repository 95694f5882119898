/* response.h: frames one answer to a client. No I/O. */
#pragma once
#include "net/output.h"
#include "net/request_head.h"

enum body_framing { BODY_NO_HEAD_YET, BODY_NONE, BODY_BY_LENGTH, BODY_IN_CHUNKS, BODY_UNTIL_CLOSE };

/* How the connection goes on once the output has left. */
enum sequel {
    SEQUEL_NEXT_REQUEST,
    SEQUEL_CLOSE,
    SEQUEL_CUT,   /* the framing shows that the body is not whole */
    SEQUEL_RESET, /* only a reset can show it */
};

/* Start it with the first four set and the rest zero. */
struct response {
    struct output *output;
    bool to_head_request;
    bool http_1_0;
    bool keep_alive; /* may be cleared at any time */
    enum body_framing framing;
    uint64_t left; /* of BODY_BY_LENGTH */
};

void response_head(struct response *response, int status, const struct headers *headers,
                   int64_t length, int64_t wall_ms);

/* What goes past the announced length is dropped. */
void response_data(struct response *response, struct bytes data);
void response_held(struct response *response, struct held *data);

/* An answer that stops short of its announced length is not whole, whatever the caller says. */
enum sequel response_end(struct response *response, bool whole);
