/* expectation.h: what a chat, Responses or Anthropic request asks of the model's answer. */
#pragma once
#include "api/request.h"

/* Its texts are JSON values in the request's body. */
struct expectation {
    enum dialect dialect;
    struct bytes body;
    struct bytes tools; /* the array; empty when there is none */
    struct bytes tool_choice;
    bool json;           /* the text must be JSON: JSON mode, or structured output */
    struct bytes schema; /* of that text; empty in JSON mode */
    bool stored_tools;   /* a stored prompt or thread may hold tools that the body does not list */
};

/* Linear in the body; the result needs no freeing. Empty for any other dialect. */
struct expectation expectation_read(enum dialect dialect, struct bytes body);

static inline bool expectation_is_empty(const struct expectation *expected)
{
    return expected->tools.len == 0 && !expected->json && !expected->stored_tools;
}

/* The request's last message, if it is the start of an answer that the model is to continue. */
struct bytes request_prefill(enum dialect dialect, struct bytes body);
