#include "net/transfer.h"

#include "base/alloc.h"
#include "net/answer_coding.h"
#include "net/curl_fault.h"
#include "net/curl_request.h"
#include "net/decoder.h"

#include <errno.h>
#include <stdlib.h>

enum { MAX_SPARES = 128, DECODED_PIECE = 16 * 1024, DECODED_PIECES_PER_TURN = 32 };

enum transfer_state {
    TRANSFER_QUEUED,
    TRANSFER_RUNNING,
    TRANSFER_DECIDED, /* the outcome is known, and is told once all data has been */
    TRANSFER_DROPPED, /* the listener hears no more */
};

/* What starts afresh with each request. */
struct progress {
    enum transfer_state state;
    const struct transfer_listener *listener;
    void *owner;
    struct curl_slist *header_list;
    struct bytes unsent; /* of a body that is not inline */
    size_t body_len;
    bool head_request;
    bool decode;
    bool through_proxy;
    bool asks_proxy;    /* plain HTTP, with no tunnel: the answer may be the proxy's own */
    bool proxy_tls_due; /* the next handshake is with the proxy */

    bool opened_socket;
    int socket_error;
    bool request_sent;
    int64_t sent_ms;
    struct head_reader head;
    int64_t body_left; /* as on the wire; -1 when unknown */
    struct decoder *decoder;
    bool backlog; /* the decoder has more to give */
    bool paused;
    enum fault fault;
    const char *detail;
};

struct transfer {
    struct shard_member member;
    struct transfer_pool *pool;
    LIST_ENTRY(transfer) link;
    struct timer turn;
    struct handshake_waiter waiter; /* here it uses up none of its connect timeout */
    struct progress now;
    char message[CURL_ERROR_SIZE];
};

static struct clock *clock_of(const struct transfer *transfer)
{
    return &transfer->pool->shards.loop->clock;
}

static struct handshakes *handshakes_of(const struct transfer *transfer)
{
    return &transfer->pool->shards.loop->with_upstreams;
}

static void turn_soon(struct transfer *transfer)
{
    timer_soon(clock_of(transfer), &transfer->turn);
}

static void decide(struct transfer *transfer, enum fault fault)
{
    if (transfer->now.state == TRANSFER_DROPPED)
        return;
    transfer->now.state = TRANSFER_DECIDED;
    transfer->now.fault = fault;
    turn_soon(transfer);
}

static bool is_running(const struct transfer *transfer)
{
    return transfer->now.state == TRANSFER_RUNNING;
}

/* libcurl sends a request again when a pooled connection dies, and has no switch for it. Each step
 * towards that is refused: looking up, connecting and, on another pooled connection, sending. */
static bool may_proceed(const struct transfer *transfer)
{
    return is_running(transfer) && !transfer->member.connected;
}

static int on_resolve(void *resolver, void *reserved, void *context)
{
    (void)resolver;
    (void)reserved;
    return !may_proceed(context);
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct transfer *transfer = context;
    if (!may_proceed(transfer))
        return CURL_SOCKET_BAD;
    transfer->now.opened_socket = true;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd >= 0)
        shards_note_socket(&transfer->member, fd);
    else if (errno != EAFNOSUPPORT)
        transfer->now.socket_error = errno;
    return fd;
}

static CURLcode on_tls_context(CURL *easy, void *tls_context, void *context)
{
    (void)easy;
    struct transfer *transfer = context;
    bool to_proxy = transfer->now.proxy_tls_due;
    transfer->now.proxy_tls_due = false;
    return tls_profile_apply(transfer->pool->profile, to_proxy, tls_context)
               ? CURLE_OK
               : CURLE_SSL_CERTPROBLEM;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's */
static int before_sending(void *context, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer;
    (void)local;
    (void)peer_port;
    struct transfer *transfer = context;
    if (!may_proceed(transfer))
        return CURL_PREREQFUNC_ABORT;
    shards_note_connected(&transfer->member, local_port);
    transfer->now.request_sent = true;
    transfer->now.sent_ms = clock_now_ms(clock_of(transfer));
    return CURL_PREREQFUNC_OK;
}

static size_t read_body(char *into, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    if (!is_running(transfer))
        return CURL_READFUNC_ABORT;
    struct bytes piece = bytes_take(transfer->now.unsent, size * count);
    if (piece.len > 0)
        memcpy(into, piece.data, piece.len);
    transfer->now.unsent = bytes_skip(transfer->now.unsent, piece.len);
    return piece.len;
}

/* With a whole answer in, libcurl would still wait to finish an upload that nobody reads. */
static void end_if_answered_early(struct transfer *transfer)
{
    if (transfer->now.body_left == 0 && is_running(transfer) && !transfer_release_body(transfer))
        decide(transfer, FAULT_NONE);
}

static void give_head(struct transfer *transfer)
{
    struct progress *now = &transfer->now;
    struct headers *fields = &transfer->pool->fields;
    struct transfer_head head = {.status = now->head.status, .headers = fields};
    fields->count = 0;
    if (!head_reader_fields(&now->head, fields, &head.length)) {
        decide(transfer, FAULT_NOT_HTTP);
        return;
    }
    if (head.status == 407 && now->asks_proxy) {
        now->request_sent = false;
        now->detail = "the proxy answered 407";
        decide(transfer, FAULT_PROXY);
        return;
    }
    if (head.status == 204)
        head.length = 0;
    now->body_left = now->head_request || head.status == 304 ? 0 : head.length;
    if (now->decode && now->body_left != 0)
        now->decoder = answer_coding_undo(fields);
    if (now->decoder)
        head.length = -1;
    if (now->paused)
        turn_soon(transfer);
    now->listener->on_head(now->owner, &head);
    head_reader_release(&now->head);
    end_if_answered_early(transfer);
}

static size_t on_header_line(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct bytes line = {data, size * count};
    if (!is_running(transfer))
        return CURL_WRITEFUNC_ERROR;
    enum head_progress progress = head_reader_add(&transfer->now.head, line);
    if (progress == HEAD_MALFORMED)
        decide(transfer, FAULT_NOT_HTTP);
    else if (progress == HEAD_WHOLE)
        give_head(transfer);
    return is_running(transfer) ? line.len : CURL_WRITEFUNC_ERROR;
}

static void give_decoded(struct transfer *transfer)
{
    struct progress *now = &transfer->now;
    char piece[DECODED_PIECE];
    for (int pieces = 0; pieces < DECODED_PIECES_PER_TURN; pieces++) {
        if (now->paused || now->state == TRANSFER_DROPPED)
            return;
        ssize_t len = decoder_read(now->decoder, piece, sizeof piece);
        if (len == DECODER_CORRUPT)
            decide(transfer, FAULT_BAD_ENCODING);
        now->backlog = len > 0;
        if (!now->backlog)
            return;
        now->listener->on_data(now->owner, (struct bytes){piece, (size_t)len});
    }
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct progress *now = &transfer->now;
    struct bytes piece = {data, size * count};
    if (is_running(transfer) && !now->head.whole)
        decide(transfer, FAULT_NOT_HTTP);
    if (!is_running(transfer))
        return CURL_WRITEFUNC_ERROR;
    /* Left to the end of the turn, libcurl would first read up to a hundred more pieces. */
    if (now->paused || now->backlog) {
        transfer->member.paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    if (now->body_left > 0)
        now->body_left -= (int64_t)piece.len;

    if (now->decoder) {
        decoder_add(now->decoder, piece);
        now->backlog = true;
        give_decoded(transfer);
        if (now->backlog)
            turn_soon(transfer);
    } else if (piece.len > 0) {
        now->listener->on_data(now->owner, piece);
    }
    end_if_answered_early(transfer);
    return is_running(transfer) ? piece.len : CURL_WRITEFUNC_ERROR;
}

static void clear(struct transfer *transfer)
{
    handshakes_withdraw(handshakes_of(transfer), &transfer->waiter);
    shards_remove(&transfer->member);
    timer_stop(clock_of(transfer), &transfer->turn);
    LIST_REMOVE(transfer, link);
    free(transfer->now.header_list);
    head_reader_release(&transfer->now.head);
    decoder_free(transfer->now.decoder);
    transfer->now = (struct progress){0};
}

static void destroy(struct transfer *transfer)
{
    clear(transfer);
    curl_easy_cleanup(transfer->member.easy);
    free(transfer);
}

/* A handle that did not end well can keep state from that, such as its count of resends. */
static void retire(struct transfer *transfer, bool ended_well)
{
    struct transfer_pool *pool = transfer->pool;
    if (!ended_well || pool->spare_count == MAX_SPARES) {
        destroy(transfer);
        return;
    }
    clear(transfer);
    LIST_INSERT_HEAD(&pool->spare, transfer, link);
    pool->spare_count++;
}

static void give_end(struct transfer *transfer)
{
    struct progress *now = &transfer->now;
    if (now->fault == FAULT_NONE && now->decoder && !decoder_is_whole(now->decoder))
        now->fault = FAULT_SHORT_BODY;
    if (now->fault == FAULT_NO_DESCRIPTORS)
        shards_release_idle(&transfer->pool->shards);
    now->state = TRANSFER_DROPPED;
    now->listener->on_end(now->owner, now->fault, now->request_sent, now->detail);
    retire(transfer, now->fault == FAULT_NONE && !transfer->member.paused);
}

static void begin(struct handshake_waiter *waiter)
{
    struct transfer *transfer = CONTAINER_OF(waiter, struct transfer, waiter);
    transfer->now.state = TRANSFER_RUNNING;
    shards_add(&transfer->pool->shards, &transfer->member);
}

static void on_turn(struct timer *timer)
{
    struct transfer *transfer = CONTAINER_OF(timer, struct transfer, turn);
    struct progress *now = &transfer->now;
    if (now->state == TRANSFER_QUEUED) {
        if (transfer->member.secure)
            handshakes_queue(handshakes_of(transfer), &transfer->waiter);
        else
            begin(&transfer->waiter);
        return;
    }
    if (now->backlog)
        give_decoded(transfer);
    if (now->state == TRANSFER_DROPPED) {
        destroy(transfer);
        return;
    }
    /* Not timer_soon: the loop must get to its other sockets in between. */
    if (now->backlog && !now->paused)
        timer_set(clock_of(transfer), timer, clock_now_ms(clock_of(transfer)));
    if (is_running(transfer)) {
        shards_pause(&transfer->member, now->head.whole && (now->paused || now->backlog));
        return;
    }
    shards_remove(&transfer->member);
    if (!now->backlog)
        give_end(transfer);
}

static enum fault judge(struct transfer *transfer, CURLcode result)
{
    struct progress *now = &transfer->now;
    if (now->head.whole && (result == CURLE_OK || now->body_left == 0))
        return FAULT_NONE;
    long system_error = 0;
    curl_easy_getinfo(transfer->member.easy, CURLINFO_OS_ERRNO, &system_error);
    struct failure failure = {
        .result = result,
        .message = transfer->message,
        .system_error = now->socket_error ? now->socket_error : (int)system_error,
        .through_proxy = now->through_proxy,
        .request_sent = now->request_sent,
        .reused_connection = !now->opened_socket,
        .answer_begun = now->head.seen > 0,
        .head_whole = now->head.whole,
        .since_sending_ms = clock_now_ms(clock_of(transfer)) - now->sent_ms,
    };
    enum fault fault = curl_fault(&failure, &now->detail);
    if (fault == FAULT_TLS_CERTIFICATE)
        now->request_sent = false; /* a server that fails the handshake reads nothing behind it */
    return fault;
}

static void on_done(struct shard_member *member, CURLcode result)
{
    struct transfer *transfer = CONTAINER_OF(member, struct transfer, member);
    if (is_running(transfer))
        decide(transfer, judge(transfer, result));
}

static struct transfer *transfer_new(struct transfer_pool *pool)
{
    struct transfer *transfer = alloc_zeroed(1, sizeof *transfer);
    CURL *easy = alloc_checked(curl_easy_init());
    transfer->member = (struct shard_member){.easy = easy, .on_done = on_done};
    transfer->pool = pool;
    transfer->turn.fire = on_turn;
    transfer->waiter.begin = begin;
    shards_prepare(&pool->shards, &transfer->member);
    curl_request_prepare(easy);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->message);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_FUNCTION, on_resolve);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_DATA, transfer);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, on_tls_context);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, read_body);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    return transfer;
}

struct transfer *transfer_start(struct transfer_pool *pool, const struct transfer_request *request,
                                const struct transfer_listener *listener, void *owner)
{
    struct transfer *transfer = LIST_FIRST(&pool->spare);
    if (transfer) {
        LIST_REMOVE(transfer, link);
        pool->spare_count--;
    } else {
        transfer = transfer_new(pool);
    }
    LIST_INSERT_HEAD(&pool->active, transfer, link);

    struct bytes proxy = bytes_of(request->upstream ? request->upstream->proxy : NULL);
    bool head_request = bytes_is(request->method, "HEAD");
    struct bytes body = request->has_body && !head_request ? request->body : NO_BYTES;
    bool plain = bytes_starts_with(bytes_of(request->url), "http:");
    bool proxy_tls = bytes_starts_with_caseless(proxy, "https:");
    transfer->member.secure = !plain || proxy_tls;
    transfer->member.connected = false;
    transfer->now = (struct progress){
        .listener = listener,
        .owner = owner,
        .header_list = curl_request_set(transfer->member.easy, request),
        .unsent = body,
        .body_len = body.len,
        .head_request = head_request,
        .decode = request->decode,
        .through_proxy = proxy.len > 0,
        .asks_proxy = proxy.len > 0 && plain,
        .proxy_tls_due = proxy_tls,
        .body_left = -1,
    };
    turn_soon(transfer);
    return transfer;
}

void transfer_pause(struct transfer *transfer)
{
    if (!transfer->now.paused)
        turn_soon(transfer);
    transfer->now.paused = true;
}

void transfer_resume(struct transfer *transfer)
{
    if (transfer->now.paused && !timer_is_set(&transfer->turn))
        turn_soon(transfer);
    transfer->now.paused = false;
}

bool transfer_request_sent(const struct transfer *transfer)
{
    return transfer->now.request_sent;
}

bool transfer_release_body(struct transfer *transfer)
{
    curl_off_t uploaded = 0;
    curl_easy_getinfo(transfer->member.easy, CURLINFO_SIZE_UPLOAD_T, &uploaded);
    return transfer->member.connected && (size_t)uploaded >= transfer->now.body_len;
}

void transfer_cancel(struct transfer *transfer)
{
    handshakes_withdraw(handshakes_of(transfer), &transfer->waiter);
    transfer->now.state = TRANSFER_DROPPED;
    turn_soon(transfer);
}

void transfer_pool_init(struct transfer_pool *pool, struct loop *loop,
                        struct socket_watches *watches, struct tls_profile *profile)
{
    *pool = (struct transfer_pool){.shards = {.loop = loop, .watches = watches},
                                   .profile = tls_profile_retain(profile)};
}

static void destroy_all(struct transfers *list)
{
    for (struct transfer *at = LIST_FIRST(list), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        destroy(at);
    }
}

void transfer_pool_free(struct transfer_pool *pool)
{
    destroy_all(&pool->active);
    destroy_all(&pool->spare);
    shards_free(&pool->shards);
    headers_free(&pool->fields);
    tls_profile_release(pool->profile);
}
