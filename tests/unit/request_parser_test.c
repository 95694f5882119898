#include "base/random.h"
#include "net/request_parser.h"
#include "support/unit.h"

#define POST "POST /x HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define NEXT "GET /next HTTP/1.1\r\nHost: h\r\n\r\n"

enum { HEADERS = 4096, BODY = 100000, MEMORY = 1024 * 1024, UNFINISHED = -1, ACCEPTED = 0 };

struct rig {
    struct memory_budget budget;
    struct request_limits limits;
    struct http_request request;
    struct request_parser parser;
    struct random random;
    struct buffer text;
    size_t used;
};

static int start(void **state)
{
    struct rig *rig = *state = alloc_zeroed(1, sizeof *rig);
    rig->budget.limit = MEMORY;
    rig->limits = (struct request_limits){HEADERS, BODY, &rig->budget};
    request_parser_init(&rig->parser, &rig->limits, &rig->request);
    return 0;
}

static int stop(void **state)
{
    struct rig *rig = *state;
    request_parser_reset(&rig->parser);
    bool all_given_back = rig->budget.used == 0;
    buffer_free(&rig->text);
    free(rig);
    return all_given_back ? 0 : -1;
}

static size_t pick(struct rig *rig, size_t low, size_t high)
{
    return (size_t)random_between(&rig->random, (int64_t)low, (int64_t)high);
}

/* Each piece is a block of its own, so that a sanitizer sees a read past it or a kept pointer. */
static int parse_in_pieces(struct rig *rig, struct bytes input, size_t shortest, size_t longest)
{
    struct request_parser *parser = &rig->parser;
    request_parser_reset(parser);
    for (rig->used = 0; rig->used < input.len && parser->phase < PARSER_DONE;) {
        struct bytes piece = bytes_take(bytes_skip(input, rig->used), pick(rig, shortest, longest));
        char *copy = memcpy(alloc_resize(NULL, piece.len, 1), piece.data, piece.len);
        rig->used += request_parser_feed(parser, (struct bytes){copy, piece.len});
        free(copy);
    }
    return parser->phase < PARSER_DONE ? UNFINISHED : parser->refusal.status;
}

/* The status of the refusal, which must not depend on how the input is split. */
static int parse(struct rig *rig, struct bytes input)
{
    int bytewise = parse_in_pieces(rig, input, 1, 1);
    int whole = parse_in_pieces(rig, input, input.len, input.len);
    if (whole != bytewise)
        fail_msg("%d whole, but %d bytewise: %.*s", whole, bytewise, BYTES_ARG(input));
    return whole;
}

static void assert_all(struct rig *rig, const char *const *inputs, size_t count, int expected)
{
    for (size_t i = 0; i < count; i++) {
        int status = parse(rig, bytes_of(inputs[i]));
        if (status != expected)
            fail_msg("%d in place of %d: %s", status, expected, inputs[i]);
    }
}

static void repeat(struct buffer *text, char letter, size_t count)
{
    memset(buffer_reserve(text, count), letter, count);
    text->len += count;
}

static void targets_are_taken_apart(void **state)
{
    static const struct {
        const char *line, *path, *query, *host;
    } cases[] = {
        {"GET /a/b%20c?d=1&e=?", "/a/b%20c", "d=1&e=?", "h:1"},
        {"\r\n\r\nGET //a", "//a", "", "h:1"},
        {"QUERY /caf\xC3\xA9?q={x}|[y]", "/caf\xC3\xA9", "q={x}|[y]", "h:1"},
        {"X-MADE.UP /", "/", "", "h:1"},
        {"OPTIONS *", "*", "", "h:1"},
        {"GET http://[::1]:80/a?b", "/a", "b", "[::1]:80"},
        {"GET HTTPS://other?b", "/", "b", "other"},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig->text.len = 0;
        buffer_printf(&rig->text, "%s HTTP/1.1\r\nhOsT: \t h:1 \r\n\r\n", cases[i].line);
        assert_int_equal(parse(rig, buffer_bytes(&rig->text)), ACCEPTED);
        assert_bytes(rig->request.path, cases[i].path);
        assert_bytes(rig->request.query, cases[i].query);
        assert_bytes(rig->request.host, cases[i].host);
        assert_false(rig->request.has_body);
    }
}

static void every_framing_ends_where_the_next_request_begins(void **state)
{
    static const char *const inputs[] = {
        POST "Content-Length: 5\r\n\r\nhello" NEXT,
        POST "content-length:005 \r\nX-Empty:\r\n\r\nhello" NEXT,
        POST "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 5\r\n\r\nhello" NEXT,
        "HEAD /x HTTP/1.1\r\nHost: h\r\nContent-Length: 5\r\n\r\nhello" NEXT,
        "GET /x HTTP/1.0\r\nContent-Length: 5\r\n\r\nhello" NEXT,
        CHUNKED "5\r\nhello\r\n0\r\n\r\n" NEXT,
        CHUNKED "002;a=\"b c\";d=e\r\nhe\r\n3\r\nllo\r\n000;last\r\n\r\n" NEXT,
        CHUNKED "5\r\nhello\r\n0\r\nX-Sum: 1\r\nContent-Length: 5\r\n\r\n" NEXT,
        POST "Transfer-Encoding:\tCHUNKED \r\n\r\n5\r\nhello\r\n0\r\n\r\n" NEXT,
        POST "Connection: Upgrade, close\r\nUpgrade: h2c\r\nTransfer-Encoding: chunked\r\n\r\n"
             "5\r\nhello\r\n0\r\n\r\n" NEXT,
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        assert_all(rig, &inputs[i], 1, ACCEPTED);
        assert_bytes(held_bytes(&rig->request.body), "hello");
        assert_string_equal(inputs[i] + rig->used, NEXT);
        assert_null(headers_get(&rig->request.headers, "x-sum").data);
    }
}

static void keep_alive_and_continue_follow_the_version(void **state)
{
    static const struct {
        const char *input;
        bool keep_alive, expects_continue;
    } cases[] = {
        {POST "\r\n", true, false},
        {POST "Connection: X, Close\r\nExpect: 100-Continue\r\n\r\n", false, true},
        {"GET / HTTP/1.0\r\nExpect: 100-continue\r\n\r\n", false, false},
        {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", true, false},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_all(rig, &cases[i].input, 1, ACCEPTED);
        assert_int_equal(rig->parser.terms.keep_alive, cases[i].keep_alive);
        assert_int_equal(rig->parser.terms.expects_continue, cases[i].expects_continue);
    }
}

static void ambiguous_lengths_are_refused(void **state)
{
    static const char *const inputs[] = {
        POST "Content-Length: 5\r\nContent-Length: 5\r\n\r\n",
        POST "Content-Length: 5\r\nContent-Length: 6\r\n\r\n",
        POST "Content-Length: 5, 5\r\n\r\n",
        POST "Content-Length: +5\r\n\r\n",
        POST "Content-Length: -1\r\n\r\n",
        POST "Content-Length: 0x5\r\n\r\n",
        POST "Content-Length: 5 5\r\n\r\n",
        POST "Content-Length:\r\n\r\n",
        POST "Content-Length: 18446744073709551621\r\n\r\n",
        POST "Content-Length : 5\r\n\r\n",
        POST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n",
        POST "Transfer-Encoding:\r\nContent-Length: 5\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n",
        POST "Transfer-Encoding: xchunked\r\n\r\n",
        POST "Transfer-Encoding: identity\r\n\r\n",
        POST "Transfer-Encoding: chunked, gzip\r\n\r\n",
        POST "Transfer-Encoding : chunked\r\n\r\n",
        POST "Transfer-Encoding:\r\n chunked\r\n\r\n",
        POST "Transfer-Encoding: \vchunked\r\n\r\n",
        POST "X: a\rTransfer-Encoding: chunked\r\n\r\n",
        POST "X: a\nTransfer-Encoding: chunked\r\n\r\n",
        "POST /x HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    assert_all(*state, inputs, COUNT_OF(inputs), 400);
}

static void malformed_heads_are_refused(void **state)
{
    static const char *const inputs[] = {
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\n\n",
        "GET /\r\n\r\n",
        "GET  / HTTP/1.0\r\n\r\n",
        "GET / HTTP/1.0 \r\n\r\n",
        "GET /a b HTTP/1.0\r\n\r\n",
        "GET /a\tb HTTP/1.0\r\n\r\n",
        "GET /a#b HTTP/1.0\r\n\r\n",
        "GET a HTTP/1.0\r\n\r\n",
        "GET * HTTP/1.0\r\n\r\n",
        "GET http://user@h/ HTTP/1.0\r\n\r\n",
        "GET ftp://h/ HTTP/1.0\r\n\r\n",
        "GET / http/1.0\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n",
        " GET / HTTP/1.0\r\n\r\n",
        "{\"model\":",
        "\x16\x03\x01",
        "\r\n\r\n\r\n\r\n\r\n",
        POST "Host: h\r\n\r\n",
        POST "No colon\r\n\r\n",
        POST ": no name\r\n\r\n",
        POST "X(: 1\r\n\r\n",
        POST "X: \x1B[2J\r\n\r\n",
        POST "X: \x7F\r\n\r\n",
        POST "X: a\r\n\tb\r\n\r\n",
    };
    assert_all(*state, inputs, COUNT_OF(inputs), 400);
    assert_int_equal(parse(*state, BYTES(POST "X: a\0b\r\n\r\n")), 400);
}

static void malformed_chunks_are_refused(void **state)
{
    static const char *const inputs[] = {
        CHUNKED "5\nhello\r\n0\r\n\r\n",
        CHUNKED "5\rXhello\r\n0\r\n\r\n",
        CHUNKED "5;a\nb\r\nhello\r\n0\r\n\r\n",
        CHUNKED "5\r\nhelloXX0\r\n\r\n",
        CHUNKED "5\r\nhello\n0\r\n\r\n",
        CHUNKED "4\r\nhello\r\n0\r\n\r\n",
        CHUNKED "0x5\r\nhello\r\n0\r\n\r\n",
        CHUNKED "-5\r\nhello\r\n0\r\n\r\n",
        CHUNKED " 5\r\nhello\r\n0\r\n\r\n",
        CHUNKED "5 5\r\nhello\r\n0\r\n\r\n",
        CHUNKED "\r\n\r\n",
        CHUNKED ";a\r\n\r\n",
        CHUNKED "10000000000000005\r\nhello\r\n0\r\n\r\n",
        CHUNKED "0\r\n\n",
        CHUNKED "0\r\n" NEXT,
        CHUNKED "0\r\nX: a\r\n \r\n\r\n",
    };
    assert_all(*state, inputs, COUNT_OF(inputs), 400);
}

static void what_is_not_served_has_its_own_status(void **state)
{
    assert_int_equal(parse(*state, BYTES("CONNECT h:443 HTTP/1.1\r\nHost: h\r\n\r\n")), 501);
    assert_int_equal(parse(*state, BYTES(POST "Transfer-Encoding: gzip, chunked\r\n\r\n")), 501);
    assert_int_equal(parse(*state, BYTES("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")), 505);
    assert_int_equal(parse(*state, BYTES("GET / HTTP/1.2\r\n\r\n")), 505);
    assert_int_equal(parse(*state, BYTES(POST "Expect: miracles\r\n\r\n")), 417);
}

static void a_head_may_reach_its_limits_and_no_further(void **state)
{
    struct rig *rig = *state;
    for (size_t over = 0; over <= 1; over++) {
        rig->text.len = 0;
        buffer_append_text(&rig->text, POST "X: ");
        repeat(&rig->text, 'x', HEADERS + over - rig->text.len - 4);
        buffer_append_text(&rig->text, "\r\n\r\n");
        assert_int_equal(parse(rig, buffer_bytes(&rig->text)), over ? 431 : ACCEPTED);
        assert_bytes(rig->request.path, "/x"); /* which chooses the error's envelope */

        rig->text.len = 0;
        buffer_append_text(&rig->text, POST);
        for (size_t i = 1; i < MAX_HEADER_FIELDS + over; i++)
            buffer_append_text(&rig->text, "X: 1\r\n");
        buffer_append_text(&rig->text, "\r\n");
        assert_int_equal(parse(rig, buffer_bytes(&rig->text)), over ? 431 : ACCEPTED);

        rig->text.len = 0;
        buffer_append_text(&rig->text, POST "Connection: a\r\nConnection: ");
        repeat(&rig->text, 'b', 1023 + over);
        buffer_append_text(&rig->text, "\r\n\r\n");
        assert_int_equal(parse(rig, buffer_bytes(&rig->text)), over ? 431 : ACCEPTED);
    }
}

static void a_body_is_refused_by_the_size_it_announces(void **state)
{
    assert_int_equal(parse(*state, BYTES(POST "Content-Length: 100000\r\n\r\n")), UNFINISHED);
    assert_int_equal(parse(*state, BYTES(POST "Content-Length: 100001\r\n\r\n")), 413);
    assert_int_equal(parse(*state, BYTES(CHUNKED "1\r\nx\r\n1869f\r\n")), UNFINISHED);
    assert_int_equal(parse(*state, BYTES(CHUNKED "1\r\nx\r\n186a0\r\n")), 413);
    assert_int_equal(parse(*state, BYTES(CHUNKED "1\r\nx\r\nffffffffffffffff\r\n")), 413);
}

static void chunk_framing_without_end_is_refused(void **state)
{
    static const char *const starts[] = {CHUNKED, CHUNKED "1;", CHUNKED "0\r\nX: "};
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        rig->text.len = 0;
        buffer_append_text(&rig->text, starts[i]);
        repeat(&rig->text, '0', HEADERS + 1);
        assert_int_equal(parse(rig, buffer_bytes(&rig->text)), 431);
    }
}

static void memory_is_taken_for_what_came_and_not_for_what_is_claimed(void **state)
{
    struct rig *rig = *state;
    size_t size = 0;
    buffer_append_text(&rig->text, POST "Content-Length: 100000\r\n\r\nx");
    assert_int_equal(parse(rig, buffer_bytes(&rig->text)), UNFINISHED);
    assert_null(request_parser_room(&rig->parser, 16384, &size));
    assert_in_range(rig->budget.used, 1, 1000);

    request_parser_reset(&rig->parser);
    assert_true(memory_take(&rig->budget, MEMORY - 1000, 0));
    repeat(&rig->text, 'x', 1000);
    assert_int_equal(parse(rig, buffer_bytes(&rig->text)), 503);
    memory_give_back(&rig->budget, MEMORY - 1000);
}

/* A 503 would have the client try again for ever. */
static void a_body_that_memory_could_never_hold_is_too_large(void **state)
{
    struct rig *rig = *state;
    rig->budget.limit = 50000;
    assert_int_equal(parse(rig, BYTES(POST "Content-Length: 50001\r\n\r\n")), 413);
    assert_non_null(strstr(rig->parser.refusal.why, "limits.memory"));
    assert_int_equal(parse(rig, BYTES(CHUNKED "c351\r\n")), 413);
}

static void any_chunking_in_any_pieces_gives_the_body_back(void **state)
{
    struct rig *rig = *state;
    char body[3000];
    for (int round = 0; round < 300; round++) {
        struct bytes expected = {body, pick(rig, 0, sizeof body)};
        for (size_t i = 0; i < expected.len; i++)
            body[i] = "\r\n0;\0x"[pick(rig, 0, 5)];
        rig->text.len = 0;
        buffer_append_text(&rig->text, CHUNKED);
        size_t longest = pick(rig, 1, 300);
        for (struct bytes rest = expected; rest.len > 0;) {
            struct bytes chunk = bytes_take(rest, pick(rig, 1, longest));
            buffer_printf(&rig->text, pick(rig, 0, 1) ? "%zx\r\n" : "%04zX;a=b\r\n", chunk.len);
            buffer_append(&rig->text, chunk);
            buffer_append_text(&rig->text, "\r\n");
            rest = bytes_skip(rest, chunk.len);
        }
        buffer_append_text(&rig->text, "0\r\n\r\n" NEXT);
        assert_int_equal(parse_in_pieces(rig, buffer_bytes(&rig->text), 1, pick(rig, 1, 500)),
                         ACCEPTED);
        assert_true(bytes_equal(held_bytes(&rig->request.body), expected));
        assert_int_equal(rig->used, rig->text.len - strlen(NEXT));
    }
}

static void damaged_requests_are_read_alike_however_they_are_split(void **state)
{
    static const char *const sound[] = {
        POST "X: y\r\nContent-Length: 5\r\n\r\nhello" NEXT,
        CHUNKED "2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nX: y\r\n\r\n" NEXT,
    };
    static const char damage[] = "\r\n\t :;,\"0159afx\0\x7F\xFF";
    struct rig *rig = *state;
    int accepted = 0;
    for (int round = 0; round < 10000; round++) {
        rig->text.len = 0;
        buffer_append_text(&rig->text, sound[round % 2]);
        for (size_t left = pick(rig, 1, 3); left > 0; left--)
            rig->text.data[pick(rig, 0, rig->text.len - strlen(NEXT) - 1)] =
                damage[pick(rig, 0, sizeof damage - 2)];
        struct bytes input = buffer_bytes(&rig->text);
        bool split_accepted = parse_in_pieces(rig, input, 1, 4) == ACCEPTED;
        size_t split_used = rig->used;
        assert_int_equal(parse_in_pieces(rig, input, input.len, input.len) == ACCEPTED,
                         split_accepted);
        if (!split_accepted)
            continue;
        accepted++;
        assert_int_equal(rig->used, split_used);
        for (size_t i = 0; i < rig->request.headers.count; i++)
            assert_true(header_value_is_valid(rig->request.headers.items[i].value));
    }
    assert_in_range(accepted, 500, 5000);
}

#define RIGGED(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(targets_are_taken_apart),
        RIGGED(every_framing_ends_where_the_next_request_begins),
        RIGGED(keep_alive_and_continue_follow_the_version),
        RIGGED(ambiguous_lengths_are_refused),
        RIGGED(malformed_heads_are_refused),
        RIGGED(malformed_chunks_are_refused),
        RIGGED(what_is_not_served_has_its_own_status),
        RIGGED(a_head_may_reach_its_limits_and_no_further),
        RIGGED(a_body_is_refused_by_the_size_it_announces),
        RIGGED(chunk_framing_without_end_is_refused),
        RIGGED(memory_is_taken_for_what_came_and_not_for_what_is_claimed),
        RIGGED(a_body_that_memory_could_never_hold_is_too_large),
        RIGGED(any_chunking_in_any_pieces_gives_the_body_back),
        RIGGED(damaged_requests_are_read_alike_however_they_are_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
