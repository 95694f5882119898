#include "net/request_parser.h"

enum {
    MAX_ROOM = 1024 * 1024,
    FRAMING_PER_BODY_BYTE = 64, /* enough for chunks of one byte that each carry an extension */
};

static const char NO_MEMORY[] = "There is no memory for this request now (limits.memory).";
static const char BAD_CHUNKS[] = "The chunked body is malformed.";

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

void request_parser_init(struct request_parser *parser, const struct request_limits *limits,
                         struct http_request *request)
{
    *parser = (struct request_parser){.port_limits = limits,
                                      .limits = *limits,
                                      .request = request,
                                      .head.budget = limits->budget};
    *request = (struct http_request){.body.budget = limits->budget};
}

void request_parser_reset(struct request_parser *parser)
{
    held_free(&parser->head);
    held_free(&parser->request->body);
    headers_free(&parser->request->headers);
    request_parser_init(parser, parser->port_limits, parser->request);
}

void request_parser_refuse(struct request_parser *parser, int status, const char *why)
{
    if (parser->phase == PARSER_IN_HEAD)
        request_line_read(held_bytes(&parser->head), parser->request);
    held_free(&parser->request->body);
    parser->phase = PARSER_REFUSED;
    parser->refusal = (struct refusal){status, why};
}

/* Refuses a body that is to grow by more bytes, if it could not be taken however idle we were. */
static bool allow_growth(struct request_parser *parser, uint64_t more)
{
    size_t len = parser->request->body.len;
    struct memory_budget unused = {.limit = parser->limits.budget->limit,
                                   .used = parser->head.capacity};
    if (more > parser->limits.body - len)
        request_parser_refuse(parser, 413, "The request body is larger than limits.body.");
    else if (!memory_take(&unused, len + more, len + more))
        request_parser_refuse(parser, 413, "The request body is too large for limits.memory.");
    return parser->phase != PARSER_REFUSED;
}

static bool add_to_body(struct request_parser *parser, struct bytes data)
{
    if (held_append(&parser->request->body, data))
        return true;
    request_parser_refuse(parser, 503, NO_MEMORY);
    return false;
}

/* llhttp 8 skips the line ends around chunks without looking at them. */
static bool check_framing(struct request_parser *parser, const char *end)
{
    for (; parser->chunk.checked < end; parser->chunk.checked++) {
        unsigned char letter = (unsigned char)*parser->chunk.checked;
        bool is_control = letter < ' ' && letter != '\t' && letter != '\r' && letter != '\n';
        bool is_folded = parser->chunk.after_lf && (letter == ' ' || letter == '\t');
        if (is_control || is_folded || parser->after_cr != (letter == '\n') ||
            (parser->chunk.after_data && letter != '\r')) {
            request_parser_refuse(parser, 400, BAD_CHUNKS);
            return false;
        }
        if (parser->chunk.allowance == 0) {
            request_parser_refuse(parser, 431,
                                  "Chunk extensions or trailers are larger than limits.headers.");
            return false;
        }
        parser->chunk.allowance--;
        parser->chunk.after_data = false;
        parser->chunk.after_lf = letter == '\n';
        parser->after_cr = letter == '\r';
    }
    return true;
}

static int on_chunk_header(llhttp_t *http)
{
    struct request_parser *parser = http->data;
    parser->chunk.data_left = http->content_length;
    return allow_growth(parser, http->content_length) ? 0 : -1;
}

static int on_chunk_data(llhttp_t *http, const char *at, size_t len)
{
    struct request_parser *parser = http->data;
    if (!check_framing(parser, at) || !add_to_body(parser, (struct bytes){at, len}))
        return -1;
    parser->chunk.checked = at + len;
    parser->chunk.data_left -= len;
    parser->chunk.after_data = parser->chunk.data_left == 0;
    parser->chunk.allowance =
        smaller(parser->chunk.allowance + len * FRAMING_PER_BODY_BYTE, parser->limits.headers);
    return 0;
}

static int on_last_chunk(llhttp_t *http)
{
    (void)http;
    return HPE_PAUSED;
}

static size_t feed_chunks(struct request_parser *parser, struct bytes input)
{
    parser->chunk.checked = input.data;
    llhttp_errno_t result = llhttp_execute(&parser->http, input.data, input.len);
    if (result == HPE_PAUSED)
        input.len = (size_t)(llhttp_get_error_pos(&parser->http) - input.data);
    else if (result != HPE_OK && parser->phase != PARSER_REFUSED)
        request_parser_refuse(parser, 400, BAD_CHUNKS);
    if (parser->phase != PARSER_REFUSED && check_framing(parser, input.data + input.len) &&
        result == HPE_PAUSED)
        parser->phase = PARSER_DONE;
    return input.len;
}

static size_t body_left(const struct request_parser *parser)
{
    return (size_t)parser->terms.length - parser->request->body.len;
}

static size_t feed_counted(struct request_parser *parser, struct bytes input)
{
    struct bytes data = bytes_take(input, body_left(parser));
    if (add_to_body(parser, data) && body_left(parser) == 0)
        parser->phase = PARSER_DONE;
    return data.len;
}

static void end_head(struct request_parser *parser)
{
    static const llhttp_settings_t chunk_settings = {.on_chunk_header = on_chunk_header,
                                                     .on_body = on_chunk_data,
                                                     .on_message_complete = on_last_chunk};
    parser->phase = PARSER_IN_BODY;
    struct refusal refusal = request_head_read(held_bytes(&parser->head), &parser->http,
                                               parser->request, &parser->terms);
    if (refusal.status) {
        request_parser_refuse(parser, refusal.status, refusal.why);
    } else if (parser->terms.chunked) {
        parser->http.settings = (void *)&chunk_settings;
        parser->http.data = parser;
        parser->chunk.allowance = parser->limits.headers;
    } else if (parser->terms.length == 0) {
        parser->phase = PARSER_DONE;
    } else {
        allow_growth(parser, (uint64_t)parser->terms.length);
    }
}

struct head_scan {
    size_t used;
    bool whole;
    const char *problem;
};

/* Finds the empty line, and on the way what llhttp 8 would let pass or would wait on. */
static struct head_scan scan_head(struct request_parser *parser, struct bytes input)
{
    struct head_scan scan = {0};
    while (scan.used < input.len && !scan.whole && !scan.problem) {
        struct bytes rest = bytes_skip(input, scan.used);
        if (parser->after_cr) {
            if (rest.data[0] != '\n')
                scan.problem = "Lines must end with CR LF.";
            scan.whole = parser->line_len == 0;
            scan.used++;
            parser->line_len = 0;
            parser->after_cr = false;
            continue;
        }
        const char *cr = memchr(rest.data, '\r', rest.len);
        size_t len = cr ? (size_t)(cr - rest.data) : rest.len;
        if (parser->line_len == 0 && (rest.data[0] == ' ' || rest.data[0] == '\t'))
            scan.problem = "A header field is folded over several lines.";
        else if (memchr(rest.data, '\n', len))
            scan.problem = "Lines must end with CR LF.";
        parser->line_len += len;
        parser->after_cr = cr != NULL;
        scan.used += len + (cr != NULL);
    }
    return scan;
}

static size_t feed_head(struct request_parser *parser, struct bytes input)
{
    struct head_scan scan =
        scan_head(parser, bytes_take(input, parser->limits.headers - parser->head.len));
    if (!held_append(&parser->head, bytes_take(input, scan.used)))
        request_parser_refuse(parser, 503, NO_MEMORY);
    else if (scan.problem)
        request_parser_refuse(parser, 400, scan.problem);
    else if (scan.whole)
        end_head(parser);
    else if (parser->head.len == parser->limits.headers)
        request_parser_refuse(parser, 431, "The request head is larger than limits.headers.");
    return scan.used;
}

/* Old clients put a line end behind a body. A little of that is passed over. */
static size_t feed_start(struct request_parser *parser, struct bytes input)
{
    if ((input.data[0] == '\r' || input.data[0] == '\n') && parser->line_len++ < 8)
        return 1;
    parser->phase = PARSER_IN_HEAD;
    parser->limits = *parser->port_limits;
    parser->line_len = 0;
    if (header_name_is_valid(bytes_take(input, 1)))
        return feed_head(parser, input);
    request_parser_refuse(parser, 400,
                          input.data[0] == 0x16 ? "This port speaks plain HTTP, not TLS."
                                                : "This is not an HTTP request.");
    return input.len;
}

size_t request_parser_feed(struct request_parser *parser, struct bytes input)
{
    if (input.len == 0)
        return 0;
    switch (parser->phase) {
    case PARSER_WAITING:
        return feed_start(parser, input);
    case PARSER_IN_HEAD:
        return feed_head(parser, input);
    case PARSER_IN_BODY:
        return parser->terms.chunked ? feed_chunks(parser, input) : feed_counted(parser, input);
    default:
        return 0;
    }
}

char *request_parser_room(struct request_parser *parser, size_t at_least, size_t *size)
{
    struct held *body = &parser->request->body;
    if (parser->phase != PARSER_IN_BODY || parser->terms.chunked || body_left(parser) < at_least)
        return NULL;
    if (body->capacity - body->len < at_least) {
        /* Room is earned by bytes that came, never by the length that was claimed. */
        size_t earned = smaller(body->len * 3, MAX_ROOM);
        if (earned < at_least || !held_reserve(body, smaller(earned, body_left(parser))))
            return NULL;
    }
    *size = smaller(body->capacity - body->len, body_left(parser));
    return body->data + body->len;
}

void request_parser_filled(struct request_parser *parser, size_t count)
{
    parser->request->body.len += count;
    if (body_left(parser) == 0)
        parser->phase = PARSER_DONE;
}
