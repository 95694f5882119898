#include "net/response.h"

#include "base/alloc.h"

#include <assert.h>
#include <time.h>

static const char *reason_phrase(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {303, "See Other"},
        {304, "Not Modified"},
        {307, "Temporary Redirect"},
        {308, "Permanent Redirect"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {402, "Payment Required"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {417, "Expectation Failed"},
        {422, "Unprocessable Content"},
        {424, "Failed Dependency"},
        {426, "Upgrade Required"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}

static void write_number(struct output *output, uint64_t number, unsigned base)
{
    char digits[20];
    size_t at = sizeof digits;
    do {
        digits[--at] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number > 0);
    output_append(output, (struct bytes){digits + at, sizeof digits - at});
}

static void write_date(struct output *output, int64_t wall_ms)
{
    static _Thread_local struct {
        time_t second;
        char line[48];
        size_t len;
    } cached;
    time_t second = wall_ms / 1000;
    if (cached.len == 0 || cached.second != second) {
        struct tm parts;
        cached.second = second;
        cached.len = strftime(cached.line, sizeof cached.line, "Date: %a, %d %b %Y %T GMT\r\n",
                              gmtime_r(&second, &parts));
    }
    output_append(output, (struct bytes){cached.line, cached.len});
}

static void write_fields(struct output *output, const struct headers *headers)
{
    for (size_t i = 0; i < headers->count; i++) {
        /* The last guard against a split response. */
        if (!header_value_is_valid(headers->items[i].value))
            continue;
        output_append(output, headers->items[i].name);
        output_append(output, BYTES(": "));
        output_append(output, headers->items[i].value);
        output_append(output, BYTES("\r\n"));
    }
}

static enum body_framing choose_framing(const struct response *response, int status, int64_t length)
{
    if (response->to_head_request || status == 204 || status == 304)
        return BODY_NONE;
    if (length >= 0)
        return BODY_BY_LENGTH;
    return response->http_1_0 ? BODY_UNTIL_CLOSE : BODY_IN_CHUNKS;
}

void response_head(struct response *response, int status, const struct headers *headers,
                   int64_t length, int64_t wall_ms)
{
    assert(response->framing == BODY_NO_HEAD_YET && status >= 200 && status <= 999);
    struct output *output = response->output;
    response->framing = choose_framing(response, status, length);
    if (response->framing == BODY_BY_LENGTH)
        response->left = (uint64_t)length;
    if (response->framing == BODY_UNTIL_CLOSE)
        response->keep_alive = false;

    output_append(output, BYTES("HTTP/1.1 "));
    write_number(output, (uint64_t)status, 10);
    output_append(output, BYTES(" "));
    output_append(output, bytes_of(reason_phrase(status)));
    output_append(output, BYTES("\r\n"));
    write_fields(output, headers);
    if (!headers_get(headers, "date").data)
        write_date(output, wall_ms);
    if (length >= 0 && status != 204) {
        output_append(output, BYTES("Content-Length: "));
        write_number(output, (uint64_t)length, 10);
        output_append(output, BYTES("\r\n"));
    }
    if (response->framing == BODY_IN_CHUNKS)
        output_append(output, BYTES("Transfer-Encoding: chunked\r\n"));
    if (!response->keep_alive)
        output_append(output, BYTES("Connection: close\r\n"));
    else if (response->http_1_0)
        output_append(output, BYTES("Connection: keep-alive\r\n"));
    output_append(output, BYTES("\r\n"));
}

/* Returns how many of len bytes may follow. */
static size_t open_piece(struct response *response, size_t len)
{
    assert(response->framing != BODY_NO_HEAD_YET);
    if (response->framing == BODY_NONE)
        return 0;
    if (response->framing == BODY_BY_LENGTH) {
        len = len < response->left ? len : (size_t)response->left;
        response->left -= len;
    } else if (response->framing == BODY_IN_CHUNKS && len > 0) {
        write_number(response->output, len, 16);
        output_append(response->output, BYTES("\r\n"));
    }
    return len;
}

static void close_piece(struct response *response, size_t len)
{
    if (response->framing == BODY_IN_CHUNKS && len > 0)
        output_append(response->output, BYTES("\r\n"));
}

void response_data(struct response *response, struct bytes data)
{
    data.len = open_piece(response, data.len);
    output_append(response->output, data);
    close_piece(response, data.len);
}

void response_held(struct response *response, struct held *data)
{
    size_t len = open_piece(response, data->len);
    data->len = len;
    output_append_held(response->output, data);
    close_piece(response, len);
}

enum sequel response_end(struct response *response, bool whole)
{
    if (response->framing == BODY_NO_HEAD_YET || response->left > 0)
        return SEQUEL_CUT;
    if (!whole)
        return response->framing == BODY_IN_CHUNKS ? SEQUEL_CUT : SEQUEL_RESET;
    if (response->framing == BODY_IN_CHUNKS)
        output_append(response->output, BYTES("0\r\n\r\n"));
    return response->keep_alive ? SEQUEL_NEXT_REQUEST : SEQUEL_CLOSE;
}
