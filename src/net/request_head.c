#include "net/request_head.h"

#include "net/connection_field.h"

#include <ctype.h>

static struct refusal bad_request(const char *why)
{
    return (struct refusal){400, why};
}

static bool target_is_valid(struct bytes target)
{
    for (size_t i = 0; i < target.len; i++) {
        unsigned char letter = (unsigned char)target.data[i];
        if (letter <= ' ' || letter == 0x7F || letter == '#')
            return false;
    }
    return target.len > 0;
}

static bool host_is_valid(struct bytes host)
{
    for (size_t i = 0; i < host.len; i++)
        if (!isalnum((unsigned char)host.data[i]) && !strchr("-._~:[]%", host.data[i]))
            return false;
    return true;
}

static struct refusal read_absolute_target(struct bytes target, struct http_request *request)
{
    if (!bytes_starts_with_caseless(target, "http://") &&
        !bytes_starts_with_caseless(target, "https://"))
        return bad_request("The request target must be a path or an http URL.");
    bytes_split(&target, '/');
    target = bytes_skip(target, 1);
    struct bytes after_host = target;
    struct bytes host = bytes_split(&after_host, '/');
    if (host.len == 0 || !host_is_valid(host))
        return bad_request("The host in the request target is malformed.");
    request->host = host;
    request->path = target.len > host.len ? bytes_skip(target, host.len) : BYTES("/");
    return NO_REFUSAL;
}

struct refusal request_line_read(struct bytes head, struct http_request *request)
{
    struct bytes line = bytes_split(&head, '\r');
    struct bytes method = bytes_split(&line, ' ');
    struct bytes target = bytes_split(&line, ' ');
    if (!header_name_is_valid(method) || !target_is_valid(target))
        return bad_request("The request line is malformed.");
    request->method = method;
    if (bytes_is(method, "CONNECT"))
        return (struct refusal){501, "CONNECT is not served. Set the base URL, not the proxy."};

    request->query = target;
    struct bytes path = bytes_split(&request->query, '?');
    struct refusal refusal = NO_REFUSAL;
    if (bytes_starts_with(path, "/") || (bytes_is(target, "*") && bytes_is(method, "OPTIONS")))
        request->path = path;
    else
        refusal = read_absolute_target(path, request);

    if (bytes_is(line, "HTTP/1.1") || bytes_is(line, "HTTP/1.0"))
        return refusal;
    if (bytes_match_glob(line, "HTTP/?.?"))
        return (struct refusal){505, "Only HTTP/1.1 and HTTP/1.0 are served."};
    return bad_request("The request line is malformed.");
}

/* The head is parsed in one piece, so no name or value arrives in parts. */
static int on_header_name(llhttp_t *http, const char *at, size_t len)
{
    struct headers *headers = http->data;
    if (headers->count == MAX_HEADER_FIELDS)
        return -1;
    headers_add(headers, (struct bytes){at, len}, NO_BYTES);
    return 0;
}

static int on_header_value(llhttp_t *http, const char *at, size_t len)
{
    struct headers *headers = http->data;
    if (len > 0)
        headers->items[headers->count - 1].value = bytes_trim((struct bytes){at, len});
    return 0;
}

static int on_headers_complete(llhttp_t *http)
{
    http->upgrade = 0; /* no protocol is ever switched to, so what follows is still HTTP */
    return 0;
}

static struct refusal read_fields(struct bytes after_method, llhttp_t *http,
                                  struct headers *headers)
{
    static const llhttp_settings_t settings = {.on_header_field = on_header_name,
                                               .on_header_value = on_header_value,
                                               .on_headers_complete = on_headers_complete};
    llhttp_init(http, HTTP_REQUEST, &settings);
    http->data = headers;
    /* llhttp knows a fixed list of methods, and all are framed alike. */
    llhttp_execute(http, "POST", 4);
    switch (llhttp_execute(http, after_method.data, after_method.len)) {
    case HPE_OK:
        break;
    case HPE_USER:
        return (struct refusal){431, "The request has more than 256 header fields."};
    case HPE_INVALID_URL:
        return bad_request("The request target is malformed.");
    case HPE_UNEXPECTED_CONTENT_LENGTH:
    case HPE_INVALID_CONTENT_LENGTH:
    case HPE_INVALID_TRANSFER_ENCODING:
        return bad_request("Content-Length or Transfer-Encoding is malformed or ambiguous.");
    default:
        return bad_request("A header field is malformed.");
    }
    for (size_t i = 0; i < headers->count; i++)
        if (!header_name_is_valid(headers->items[i].name) ||
            !header_value_is_valid(headers->items[i].value))
            return bad_request("A header field is malformed.");
    return NO_REFUSAL;
}

struct field {
    struct bytes value;
    size_t count;
};

static struct field find_field(const struct headers *headers, const char *name)
{
    struct bytes wanted = bytes_of(name);
    struct field field = {0};
    for (size_t i = 0; i < headers->count; i++)
        if (headers->items[i].name.len == wanted.len &&
            bytes_equal_caseless(headers->items[i].name, wanted))
            field = (struct field){headers->items[i].value, field.count + 1};
    return field;
}

static struct refusal read_host(struct http_request *request, const struct request_terms *terms)
{
    struct field host = find_field(&request->headers, "host");
    if (host.count > 1 || (host.count == 0 && !terms->http_1_0))
        return bad_request("The request must have exactly one Host field.");
    if (!host_is_valid(host.value))
        return bad_request("The Host field is malformed.");
    if (request->host.len == 0)
        request->host = host.value;
    return NO_REFUSAL;
}

static struct refusal read_framing(const llhttp_t *http, struct http_request *request,
                                   struct request_terms *terms)
{
    struct field length = find_field(&request->headers, "content-length");
    struct field coding = find_field(&request->headers, "transfer-encoding");
    if (length.count + coding.count > 1 || (coding.count && terms->http_1_0) ||
        (length.count && !bytes_to_int(length.value, &terms->length)) ||
        (coding.count && !(http->flags & F_CHUNKED)))
        return bad_request("Content-Length or Transfer-Encoding is malformed or ambiguous.");
    if (coding.count && !bytes_is_caseless(coding.value, "chunked"))
        return (struct refusal){501, "The only Transfer-Encoding served is chunked."};
    terms->chunked = coding.count > 0;
    request->has_body = length.count + coding.count > 0;
    return NO_REFUSAL;
}

static struct refusal read_wishes(const struct headers *headers, struct request_terms *terms)
{
    if (!connection_field_is_short(headers))
        return (struct refusal){431, "The Connection field is longer than 1024 bytes."};
    terms->keep_alive =
        !headers_have_token(headers, "connection", BYTES("close")) &&
        (!terms->http_1_0 || headers_have_token(headers, "connection", BYTES("keep-alive")));
    struct bytes expectation = headers_get(headers, "expect");
    if (expectation.len == 0 || terms->http_1_0)
        return NO_REFUSAL;
    if (!bytes_is_caseless(expectation, "100-continue"))
        return (struct refusal){417, "The only expectation served is 100-continue."};
    terms->expects_continue = true;
    return NO_REFUSAL;
}

struct refusal request_head_read(struct bytes head, llhttp_t *http, struct http_request *request,
                                 struct request_terms *terms)
{
    struct refusal refusal = request_line_read(head, request);
    if (refusal.status)
        return refusal;
    refusal = read_fields(bytes_skip(head, request->method.len), http, &request->headers);
    if (refusal.status) {
        headers_free(&request->headers); /* unchecked text must not reach the handler */
        return refusal;
    }
    terms->http_1_0 = http->http_minor == 0;
    refusal = read_host(request, terms);
    if (!refusal.status)
        refusal = read_framing(http, request, terms);
    return refusal.status ? refusal : read_wishes(&request->headers, terms);
}
