/* HTTP as it arrives: a client's requests, an upstream's head, an encoded body, and the headers of
 * a trace. The first choice says which of them the one part is. */
#include "net/decoder.h"
#include "net/head_reader.h"
#include "net/request_parser.h"
#include "policy/trace_context.h"
#include "support/fuzz.h"

#include <zlib.h>
#include <zstd.h>

enum { MAX_DECODED = 256 * 1024 };

static void note_request(const struct request_parser *parser, const struct http_request *request,
                         struct buffer *notes)
{
    const struct request_terms *terms = &parser->terms;
    REQUIRE(header_name_is_valid(request->method));
    REQUIRE(bytes_starts_with(request->path, "/") || bytes_is(request->path, "*"));
    REQUIRE(request->body.len <= parser->limits.body);
    REQUIRE(terms->chunked || request->body.len == (size_t)terms->length);
    /* With both, two servers could disagree on where the next request begins. */
    REQUIRE(!headers_get(&request->headers, "transfer-encoding").data ||
            (terms->chunked && !headers_get(&request->headers, "content-length").data));
    const struct bytes words[] = {request->method, request->path, request->query, request->host};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        REQUIRE_OF(words[i], header_value_is_valid(words[i]) && !bytes_find(words[i], BYTES(" ")));
        buffer_printf(notes, "%.*s ", BYTES_ARG(words[i]));
    }
    for (size_t i = 0; i < request->headers.count; i++) {
        const struct header *header = &request->headers.items[i];
        REQUIRE(header_name_is_valid(header->name) && header_value_is_valid(header->value));
        buffer_printf(notes, "\n%.*s: %.*s", BYTES_ARG(header->name), BYTES_ARG(header->value));
    }
    buffer_printf(notes, "\n%d %d %zu\n", terms->keep_alive, terms->expects_continue,
                  request->body.len);
    buffer_append(notes, held_bytes(&request->body));
}

static size_t feed(struct request_parser *parser, struct bytes piece)
{
    size_t size;
    char *room = request_parser_room(parser, 2, &size);
    if (!room)
        return request_parser_feed(parser, piece);
    piece = bytes_take(piece, size);
    memcpy(room, piece.data, piece.len);
    request_parser_filled(parser, piece.len);
    return piece.len;
}

/* Notes the requests that were accepted, and whether one was then refused. */
static struct buffer read_requests(struct pieces pieces, const struct request_limits *limits)
{
    struct buffer notes = {0};
    struct http_request request;
    struct request_parser parser;
    request_parser_init(&parser, limits, &request);
    struct bytes piece = NO_BYTES;
    while (parser.phase != PARSER_REFUSED && (piece.len > 0 || pieces_next(&pieces, &piece))) {
        size_t used = feed(&parser, piece);
        REQUIRE(used <= piece.len && (used > 0 || parser.phase >= PARSER_DONE));
        piece = bytes_skip(piece, used);
        if (parser.phase == PARSER_DONE) {
            note_request(&parser, &request, &notes);
            request_parser_reset(&parser);
        }
    }
    if (parser.phase == PARSER_REFUSED) {
        REQUIRE(parser.refusal.status >= 400 && parser.refusal.why);
        buffer_append_text(&notes, "refused");
    }
    request_parser_reset(&parser);
    pieces_free(&pieces);
    return notes;
}

static void fuzz_requests(struct input *input, struct bytes text)
{
    static const size_t sizes[] = {4096, 128, 48};
    struct request_limits limits = {.headers = INPUT_PICK(input, sizes), .budget = &input->plenty};
    limits.body = INPUT_PICK(input, sizes);
    struct pieces pieces = {.rest = text, .random = &input->random};
    struct buffer whole = read_requests((struct pieces){.rest = text}, &limits);
    struct buffer split = read_requests(pieces, &limits);
    REQUIRE_SAME(buffer_bytes(&whole), buffer_bytes(&split));
    limits.budget = &input->scarce;
    struct buffer cramped = read_requests(pieces, &limits);
    if (!bytes_ends_with(buffer_bytes(&cramped), "refused"))
        REQUIRE_SAME(buffer_bytes(&whole), buffer_bytes(&cramped));
    buffer_free(&whole);
    buffer_free(&split);
    buffer_free(&cramped);
}

static void fuzz_answer_head(struct bytes text)
{
    struct head_reader head = {0};
    enum head_progress progress = HEAD_GOING;
    while (text.len > 0 && progress == HEAD_GOING) {
        struct bytes line = text;
        bytes_split(&text, '\n');
        progress = head_reader_add(&head, bytes_take(line, line.len - text.len));
    }
    struct headers fields = {0};
    int64_t length;
    if (progress == HEAD_WHOLE && head_reader_fields(&head, &fields, &length)) {
        REQUIRE(head.status >= 200 && head.status <= 999 && length >= -1);
        REQUIRE(!headers_get(&fields, "content-length").data);
        for (size_t i = 0; i < fields.count; i++)
            REQUIRE(header_name_is_valid(fields.items[i].name) &&
                    header_value_is_valid(fields.items[i].value));
    }
    headers_free(&fields);
    head_reader_release(&head);
}

/* Whether the body was whole. */
static bool decode(const char *coding, struct pieces pieces, struct buffer *out)
{
    enum { STEP = 500 };
    struct decoder *decoder = decoder_new(bytes_of(coding));
    ssize_t got = 0;
    out->len = 0;
    for (struct bytes piece; got == 0 && pieces_next(&pieces, &piece);) {
        decoder_add(decoder, piece);
        while ((got = decoder_read(decoder, buffer_reserve(out, STEP), STEP)) > 0 &&
               out->len < MAX_DECODED)
            out->len += (size_t)got;
    }
    bool whole = got == 0 && decoder_is_whole(decoder);
    decoder_free(decoder);
    pieces_free(&pieces);
    return whole;
}

static void encode(const char *coding, struct bytes text, struct buffer *out)
{
    size_t room = 2 * text.len + 128;
    out->len = 0;
    char *into = buffer_reserve(out, room);
    if (strcmp(coding, "zstd") == 0) {
        out->len = ZSTD_compress(into, room, text.data, text.len, 1);
        return;
    }
    z_stream stream = {.next_in = (Bytef *)text.data,
                       .avail_in = (uInt)text.len,
                       .next_out = (Bytef *)into,
                       .avail_out = (uInt)room};
    deflateInit2(&stream, 1, Z_DEFLATED, strcmp(coding, "gzip") == 0 ? 16 + 9 : 9, 1, 0);
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    out->len = stream.total_out;
    deflateEnd(&stream);
}

static void fuzz_decoder(struct input *input, struct bytes text)
{
    static const char *const codings[] = {"gzip", "deflate", "zstd", "br"};
    const char *coding = INPUT_PICK(input, codings);
    struct buffer whole = {0};
    struct buffer split = {0};
    struct pieces pieces = {.rest = text, .random = &input->random};
    bool is_whole = decode(coding, (struct pieces){.rest = text}, &whole);
    REQUIRE(decode(coding, pieces, &split) == is_whole);
    if (is_whole)
        REQUIRE_SAME(buffer_bytes(&whole), buffer_bytes(&split));

    /* Brotli's encoder is a library that the program does not need. */
    if (strcmp(coding, "br") != 0) {
        encode(coding, text, &whole);
        pieces.rest = buffer_bytes(&whole);
        REQUIRE(decode(coding, pieces, &split));
        REQUIRE_SAME(text, buffer_bytes(&split));
        pieces.rest.len = (size_t)random_between(&input->random, 1, (int64_t)whole.len - 1);
        REQUIRE(!decode(coding, pieces, &split));
    }
    buffer_free(&whole);
    buffer_free(&split);
}

/* What is passed on names the same trace and parent, and reads back as itself. */
static void fuzz_trace(struct input *input)
{
    struct headers headers = input_headers(input);
    struct ledger *ledger = ledger_new();
    trace_continue(ledger, &headers);
    REQUIRE(!ledger->trace_id[0] == !ledger->trace.parent_id);
    if (ledger->trace_id[0]) {
        char text[TRACEPARENT_LEN];
        struct bytes sent = traceparent_write(ledger, ledger->trace.parent_id, text);
        struct bytes given = headers_get(&headers, "traceparent");
        REQUIRE_SAME(bytes_skip(bytes_take(sent, sizeof text - 2), 2),
                     bytes_skip(bytes_take(given, sizeof text - 2), 2));
    }
    char state[TRACESTATE_MAX];
    char again[TRACESTATE_MAX];
    struct header sent = {BYTES("tracestate"), tracestate_read(&headers, state)};
    REQUIRE(header_value_is_valid(sent.value));
    REQUIRE_SAME(sent.value, tracestate_read(&(struct headers){&sent, 1, 1}, again));
    ledger_free(ledger);
    headers_free(&headers);
}

void fuzz(struct input *input)
{
    enum { REQUESTS, ANSWER_HEAD, ENCODED_BODY, TRACE, KINDS };
    size_t kind = input_choose(input, KINDS);
    if (kind == REQUESTS)
        fuzz_requests(input, input_next_part(input));
    else if (kind == ANSWER_HEAD)
        fuzz_answer_head(input_next_part(input));
    else if (kind == ENCODED_BODY)
        fuzz_decoder(input, input_next_part(input));
    else
        fuzz_trace(input);
}
