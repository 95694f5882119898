#include "net/curl_request.h"

#include "base/alloc.h"

#include <stdlib.h>

enum {
    KIB = 1024,
    INLINE_BODY = 16 * KIB,
    KEEPALIVE_IDLE_S = 30,
    KEEPALIVE_INTERVAL_S = 15,
};

void curl_request_prepare(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Or ending a transfer would wait for its resolver. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_IDLE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_INTERVAL_S);
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    /* Trust comes from tls.h. With these set, each connection would read a bundle again. */
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, NULL);
}

/* libcurl only reads the list, so it can be one block: the nodes, then their text. */
struct list_writer {
    struct curl_slist *node;
    char *text;
};

static void add_line(struct list_writer *writer, struct bytes name, struct bytes separator,
                     struct bytes value)
{
    *writer->node = (struct curl_slist){.data = writer->text, .next = writer->node + 1};
    writer->node++;
    writer->text = mempcpy(writer->text, name.data, name.len);
    writer->text = mempcpy(writer->text, separator.data, separator.len);
    if (value.len > 0)
        writer->text = mempcpy(writer->text, value.data, value.len);
    *writer->text++ = '\0';
}

/* Framing is libcurl's to write; and with Expect, it would send a request again after a 417. */
static bool may_send(const struct header *field)
{
    return !bytes_is_caseless(field->name, "content-length") &&
           !bytes_is_caseless(field->name, "transfer-encoding") &&
           !bytes_is_caseless(field->name, "expect") && header_value_is_valid(field->value);
}

static struct curl_slist *header_list(const struct headers *headers)
{
    static const char *const unwanted[] = {"Accept", "Content-Type", "Expect", "Proxy-Connection"};
    size_t count = headers->count + COUNT_OF(unwanted);
    size_t size = count * sizeof(struct curl_slist);
    for (size_t i = 0; i < headers->count; i++)
        size += headers->items[i].name.len + headers->items[i].value.len + sizeof ": ";
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        size += strlen(unwanted[i]) + sizeof ":";

    struct curl_slist *list = alloc_resize(NULL, size, 1);
    struct list_writer writer = {list, (char *)(list + count)};
    /* To libcurl, "Name;" is a field with an empty value, and "Name:" is "add none yourself". */
    for (size_t i = 0; i < headers->count; i++) {
        const struct header *field = &headers->items[i];
        if (may_send(field))
            add_line(&writer, field->name, field->value.len ? BYTES(": ") : BYTES(";"),
                     field->value);
    }
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        add_line(&writer, bytes_of(unwanted[i]), BYTES(":"), NO_BYTES);
    writer.node[-1].next = NULL;
    return list;
}

/* An inline body leaves in one write with the head. */
static bool is_inline(size_t len)
{
    return len < INLINE_BODY;
}

static void set_method(CURL *easy, const struct transfer_request *request)
{
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L); /* also clears NOBODY */
    if (bytes_is(request->method, "HEAD")) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (request->has_body) {
        const char *data = request->body.len > 0 ? request->body.data : "";
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, is_inline(request->body.len) ? data : NULL);
    }
    char *method = bytes_copy(request->method);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    free(method);
}

/* libcurl keeps both buffers for as long as the transfer lasts, and fills one once a turn. */
static void set_buffers(CURL *easy, const struct transfer_request *request)
{
    long upload = request->streamed ? 32 * KIB : 256 * KIB;
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, request->streamed ? 2L * KIB : 32L * KIB);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE,
                     is_inline(request->body.len) ? (long)INLINE_BODY : upload);
}

struct curl_slist *curl_request_set(CURL *easy, const struct transfer_request *request)
{
    const char *proxy = request->upstream ? request->upstream->proxy : NULL;
    struct curl_slist *list = header_list(request->headers);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, list);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_PROXY, proxy ? proxy : "");
    curl_easy_setopt(
        easy, CURLOPT_CONNECTTIMEOUT_MS,
        (long)(request->connect_timeout_ms < INT32_MAX ? request->connect_timeout_ms : INT32_MAX));
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, request->fresh_connection ? 1L : 0L);
    /* Or a tool that only gets POSTs would be left with a pool of connections that none may use. */
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, request->fresh_connection ? 1L : 0L);
    set_method(easy, request);
    set_buffers(easy, request);
    return list;
}
