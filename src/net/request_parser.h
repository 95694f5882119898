/* request_parser.h: turns a client's bytes, however they are split, into one request. No I/O. */
#pragma once
#include "net/request_head.h"

struct request_limits {
    size_t headers;
    size_t body;
    struct memory_budget *budget;
};

enum parser_phase { PARSER_WAITING, PARSER_IN_HEAD, PARSER_IN_BODY, PARSER_DONE, PARSER_REFUSED };

struct request_parser {
    enum parser_phase phase;
    struct request_terms terms; /* from PARSER_IN_BODY on */
    struct refusal refusal;     /* in PARSER_REFUSED */

    /* The rest is the parser's own. */
    const struct request_limits *port_limits; /* a reload may change them */
    struct request_limits limits;             /* as they were when this request began */
    struct http_request *request;
    struct held head;
    size_t line_len;
    bool after_cr;
    llhttp_t http;
    struct {
        const char *checked; /* how far the bytes being fed have been seen */
        uint64_t data_left;
        size_t allowance; /* for framing, extensions and trailers */
        bool after_data;
        bool after_lf;
    } chunk;
};

/* Both leave *request empty, and the parser waiting for the next one. */
void request_parser_init(struct request_parser *parser, const struct request_limits *limits,
                         struct http_request *request);
void request_parser_reset(struct request_parser *parser);

/* Returns the bytes used. It stops at the end of the head and at the end of the request. */
size_t request_parser_feed(struct request_parser *parser, struct bytes input);

/* Where at least at_least bytes of a large body can be read without a copy, or NULL: then feed
 * them. Say how many came with request_parser_filled. */
char *request_parser_room(struct request_parser *parser, size_t at_least, size_t *size);
void request_parser_filled(struct request_parser *parser, size_t count);

/* For reasons from outside. What is known of the request stays in it, but for the body. */
void request_parser_refuse(struct request_parser *parser, int status, const char *why);
