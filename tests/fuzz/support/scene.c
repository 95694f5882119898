#include "scene.h"

#include "files.h"

struct scene scene;

struct transfer {
    struct timer timer;
    struct bytes script;
    bool head_given;
    const struct transfer_listener *listener;
    void *owner;
};

/* fuzz.mk has the linker put these in the place of the log's thread. */
void *__wrap_log_writer_new(int fd);
void __wrap_log_writer_free(void *writer, int64_t patience_ms);
void __wrap_log_writer_add(void *writer, struct bytes line);
int64_t __wrap_log_writer_dropped(const void *writer);

void *__wrap_log_writer_new(int fd)
{
    (void)fd;
    return NULL;
}

void __wrap_log_writer_free(void *writer, int64_t patience_ms)
{
    (void)writer;
    (void)patience_ms;
}

void __wrap_log_writer_add(void *writer, struct bytes line)
{
    (void)writer;
    REQUIRE_OBJECT(line);
    REQUIRE_OF(line, memchr(line.data, '\n', line.len) == line.data + line.len - 1);
    scene.lines_logged++;
    scene.calls_logged += scan_string_is(scan_member(line, "event"), "call");
    char *trace = bytes_copy(scan_string_raw(scan_member(line, "trace_id")));
    REQUIRE_OF(line, !trace[0] || (strspn(trace, "0123456789abcdef") == 32 && !trace[32]));
    free(trace);
}

int64_t __wrap_log_writer_dropped(const void *writer)
{
    (void)writer;
    return 0;
}

static void require_valid(const struct headers *headers)
{
    for (size_t i = 0; i < headers->count; i++)
        REQUIRE_OF(headers->items[i].name, header_name_is_valid(headers->items[i].name) &&
                                               header_value_is_valid(headers->items[i].value));
}

static void pause_transfer(struct transfer *transfer)
{
    timer_stop(&scene.time.clock, &transfer->timer);
}

static void resume_transfer(struct transfer *transfer)
{
    timer_set(&scene.time.clock, &transfer->timer, scene.time.now_ms + 10);
}

static void cancel_transfer(struct transfer *transfer)
{
    pause_transfer(transfer);
    scene.open_transfers--;
    free(transfer);
}

static bool has_sent(const struct transfer *transfer)
{
    return transfer != NULL;
}

static bool release_body(struct transfer *transfer)
{
    return transfer->head_given;
}

static void give_head(struct transfer *transfer, int status)
{
    struct headers headers = {0};
    for (struct bytes value; (value = bytes_split(&transfer->script, '\n')).len > 0;) {
        struct bytes name = bytes_split(&value, ':');
        if (header_name_is_valid(name) && value.len > 0 && header_value_is_valid(value) &&
            !bytes_is_caseless(name, "content-length"))
            headers_add(&headers, name, bytes_trim(value));
    }
    transfer->head_given = true;
    resume_transfer(transfer);
    transfer->listener->on_head(transfer->owner, &(struct transfer_head){status, &headers, -1});
    headers_free(&headers);
}

/* A listener may cancel, so the transfer is not touched after one has been called. */
static void play_stroke(struct timer *timer)
{
    struct transfer *transfer = CONTAINER_OF(timer, struct transfer, timer);
    struct transfer was = *transfer;
    int64_t status;
    if (!was.head_given && bytes_to_int(bytes_split(&transfer->script, '\n'), &status) &&
        status >= 200 && status <= 599) {
        give_head(transfer, (int)status);
    } else if (was.head_given && was.script.len > 0) {
        struct bytes piece = bytes_take(was.script, 200);
        transfer->script = bytes_skip(was.script, piece.len);
        resume_transfer(transfer);
        was.listener->on_data(was.owner, piece);
    } else {
        cancel_transfer(transfer);
        was.listener->on_end(was.owner, was.head_given ? FAULT_NONE : FAULT_RESET, true, NULL);
    }
}

static struct transfer *start_transfer(struct transport *transport,
                                       const struct transfer_request *request,
                                       const struct transfer_listener *listener, void *owner)
{
    (void)transport;
    /* No request may choose another host, climb out of the base path, or add a line. */
    struct bytes url = bytes_of(request->url);
    struct bytes query = bytes_skip(url, strlen(request->upstream->origin));
    struct bytes path = bytes_split(&query, '?');
    REQUIRE_OF(url, bytes_starts_with(url, request->upstream->origin));
    REQUIRE_OF(url, path.len == 0 || path.data[0] == '/');
    REQUIRE_OF(url, !bytes_find(path, BYTES("/../")) && !bytes_ends_with(path, "/.."));
    REQUIRE_OF(url, !strpbrk(request->url, " \r\n"));
    require_valid(request->headers);

    struct transfer *transfer = alloc_zeroed(1, sizeof *transfer);
    *transfer = (struct transfer){.timer.fire = play_stroke,
                                  .script = input_next_part(scene.input),
                                  .listener = listener,
                                  .owner = owner};
    scene.open_transfers++;
    resume_transfer(transfer);
    return transfer;
}

struct receipt {
    struct timer timer;
    struct job *job;
};

static void hand_back(struct timer *timer)
{
    struct receipt *receipt = CONTAINER_OF(timer, struct receipt, timer);
    receipt->job->done(receipt->job);
    free(receipt);
}

static void submit(struct offload *offload, struct job *job)
{
    (void)offload;
    job->work(job);
    struct receipt *receipt = alloc_zeroed(1, sizeof *receipt);
    *receipt = (struct receipt){.timer.fire = hand_back, .job = job};
    timer_soon(&scene.time.clock, &receipt->timer);
}

static void send_head(struct exchange *exchange, int status, const struct headers *headers,
                      int64_t length)
{
    (void)exchange;
    REQUIRE(!scene.ended && scene.status == 0 && status >= 200 && length >= LENGTH_UNKNOWN);
    require_valid(headers);
    scene.status = status;
    scene.sent_json = bytes_is(headers_get(headers, "content-type"), "application/json");
}

static void send_data(struct exchange *exchange, struct bytes data)
{
    (void)exchange;
    REQUIRE_OF(data, !scene.ended && scene.status != 0);
    buffer_append(&scene.sent, data);
}

static void send_held(struct exchange *exchange, struct held *data)
{
    send_data(exchange, held_bytes(data));
    held_free(data);
}

static bool is_congested(const struct exchange *exchange)
{
    (void)exchange;
    return false;
}

static void end_exchange(struct exchange *exchange)
{
    (void)exchange;
    REQUIRE(!scene.ended && scene.status != 0);
    scene.ended = true;
}

void scene_serve(struct request_handler handler)
{
    const struct request_parser *parser = &scene.parser;
    if (parser->phase == PARSER_DONE)
        handler.on_request(handler.context, &scene.exchange);
    else
        handler.on_refused(handler.context, &scene.exchange, parser->refusal.status,
                           parser->refusal.why);
    while (!scene.ended || scene.desk.calls) {
        int64_t due_ms = clock_next_due_ms(&scene.time.clock);
        REQUIRE(due_ms != NEVER_MS);
        virtual_clock_advance(&scene.time, later(due_ms - scene.time.now_ms, 0));
    }
    REQUIRE(scene.open_transfers == 0);
}

/* The body is given its length here, or most changes to it would go no further. */
static void read_request(struct request_parser *parser, struct bytes text)
{
    const char *gap = bytes_find(text, BYTES("\r\n\r\n"));
    struct bytes head = bytes_take(text, gap ? (size_t)(gap - text.data) : text.len);
    struct bytes body = bytes_skip(text, head.len + 4);
    struct buffer wire = {0};
    buffer_append(&wire, head);
    buffer_printf(&wire, "\r\nContent-Length: %zu\r\n\r\n", body.len);
    buffer_append(&wire, body);
    for (struct bytes rest = buffer_bytes(&wire); rest.len > 0 && parser->phase < PARSER_DONE;)
        rest = bytes_skip(rest, request_parser_feed(parser, rest));
    buffer_free(&wire);
}

bool scene_read_request(void)
{
    request_parser_reset(&scene.parser);
    scene.exchange.listener = NULL;
    scene.status = scene.lines_logged = scene.calls_logged = 0;
    scene.ended = false;
    scene.sent.len = 0;
    read_request(&scene.parser, input_next_part(scene.input));
    return scene.parser.phase >= PARSER_DONE;
}

void scene_start(struct input *input, const char *yaml)
{
    static const struct exchange_ops ops = {send_head,    send_data,    send_held,
                                            is_congested, end_exchange, end_exchange};
    scene = (struct scene){
        .input = input,
        .config = load_fixture(yaml),
        .observer = observer_new(1, LOG_INFO, -1),
        .time = virtual_clock(),
        .transport = {start_transfer, pause_transfer, resume_transfer, has_sent, release_body,
                      cancel_transfer},
        .offload.submit = submit,
        .exchange.ops = &ops,
    };
    scene.desk = (struct desk){.commons = commons_new(scene.config, 1),
                               .runtime = {&scene.time.clock, &scene.transport, &scene.offload},
                               .reporter = observer_reporter(scene.observer, 0)};
    scene.limits = (struct request_limits){4096, 4096, &scene.desk.commons->budget};
    request_parser_init(&scene.parser, &scene.limits, &scene.exchange.request);
}

void scene_stop(void)
{
    request_parser_reset(&scene.parser);
    REQUIRE(scene.limits.budget->used == 0);
    buffer_free(&scene.sent);
    observer_free(scene.observer);
    commons_free(scene.desk.commons);
    config_release(scene.config);
    clock_free(&scene.time.clock);
}
