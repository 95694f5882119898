/* request.h: what a request to a model API asks for, read without building a tree. */
#pragma once
#include "api/dialect.h"
#include "base/headers.h"
#include "policy/ledger.h"

enum endpoint {
    ENDPOINT_OTHER,        /* unknown to us */
    ENDPOINT_CONVERSATION, /* has a dialect */
    ENDPOINT_EMBEDDINGS,
    ENDPOINT_INFERENCE, /* images, audio, moderation, reranking: answers of any type */
    ENDPOINT_COUNT_TOKENS,
    ENDPOINT_MODEL_LIST, /* GET .../models itself */
    ENDPOINT_MODEL_INFO, /* GET .../models/NAME */
    ENDPOINT_STATE,      /* files, batches, stored responses, conversations and the like */
};

enum { STATE_ID_SIZE = 128, REQUEST_MODEL_MAX = 2048 };

struct request_facts {
    enum endpoint endpoint;
    enum dialect dialect;
    enum api_family
        family;           /* from the endpoint, else the headers; FAMILY_HTTP when they are mute */
    enum framing framing; /* of the answer that it asks for; a stream only with a dialect */
    enum repeat repeat;
    bool json;           /* the body is an uncompressed JSON object, so it can be changed */
    bool model_in_path;  /* Gemini, and ENDPOINT_MODEL_INFO */
    struct buffer model; /* decoded: from the path, the JSON or a multipart field; may be empty */
    int64_t choices;     /* how many answers it asks for; at least 1 */
    /* It reads or continues something that one provider holds, as its path or a top-level field
     * shows. The id may be empty, as for a list of files. */
    bool names_state;
    char state_id[STATE_ID_SIZE];
    bool streams_stored_response; /* GET .../responses/ID?stream=true */
    bool continues_thread; /* that state is an Anthropic thread, which its client can replay */
    /* See expectation.h. request_read leaves these to the routes that have a use for them. */
    bool expects_form;
    bool expects_json;
};

/* path may be the whole request path: endpoints are known by how it ends. Returns NULL, or static
 * words on why the request must be refused: malformed JSON or JSON nested too deep at an endpoint
 * that takes JSON, a doubled model or stream, or an overlong model. facts is filled in as far as
 * possible either way, and the caller frees it. */
const char *request_read(struct bytes method, struct bytes path, struct bytes query,
                         const struct headers *headers, struct bytes body,
                         struct request_facts *facts);
void request_facts_free(struct request_facts *facts);

/* What the method alone allows. */
enum repeat repeat_of_method(struct bytes method);

/* The dialect that a POST to path speaks, or DIALECT_NONE. */
enum dialect dialect_of_path(struct bytes path);

/* Looks through a JSON body for what its parts refer to: an uploaded file, a stored item, a vector
 * store, a container. A pass over the whole body, so only worth it when there is a choice of
 * targets. Text that merely mentions such fields does not count. */
bool request_find_state(struct bytes body, char id[STATE_ID_SIZE]);

/* A prompt's tokens, guessed from its size; inline images and files count a fixed amount each. */
int64_t request_estimate_tokens(struct bytes body);

/* Appends path with the model in it (see model_in_path) replaced, escaped as one segment. */
void request_path_with_model(struct bytes path, struct bytes model, struct buffer *out);

/* Appends a list of these models as that family's GET .../models answers. */
void model_list_write(enum api_family family, const struct string_list *models, struct buffer *out);
