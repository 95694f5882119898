#include "cli/admin_client.h"

#include "base/alloc.h"
#include "net/browser.h"
#include "net/network.h"
#include "observe/printable.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_PORT "8401"
#define TOKEN_VARIABLE "BREAKWATER_ADMIN_TOKEN"

/* What a POST asks for is done whether or not we wait, so giving up early would mislead. A
 * drill takes the longest: up to two minutes. */
enum { PATIENCE_MS = 5000, POST_PATIENCE_MS = 150000, MAX_ANSWER = 64 * 1024 * 1024 };

struct daemon {
    struct buffer url; /* with no trailing slash */
    struct buffer token;
    bool url_is_from_file;
};

__attribute__((format(printf, 2, 3))) static int complain(int exit_status, const char *format, ...)
{
    struct buffer message = {0};
    struct buffer shown = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    printable_append(&shown, buffer_bytes(&message));
    fprintf(stderr, "breakwater: %s\n", buffer_text(&shown));
    buffer_free(&message);
    buffer_free(&shown);
    return exit_status;
}

/* A port alone and a wildcard mean this machine. */
static bool append_authority(struct buffer *url, struct bytes authority, bool add_port)
{
    int64_t number = 0;
    bool port_alone = bytes_to_int(authority, &number);
    struct bytes host = port_alone ? NO_BYTES : host_without_port(authority);
    struct bytes port = port_alone ? authority : bytes_skip(authority, host.len + 1);
    if (host.len == 0 || bytes_is(host, "0.0.0.0"))
        host = BYTES("127.0.0.1");
    else if (bytes_is(host, "[::]"))
        host = BYTES("[::1]");
    buffer_append(url, host);
    if (port.len == 0 && !add_port)
        return true;
    port = port.len > 0 ? port : BYTES(DEFAULT_PORT);
    buffer_printf(url, ":%.*s", BYTES_ARG(port));
    return bytes_to_int(port, &number) && number >= 1 && number <= UINT16_MAX;
}

static bool read_address(const char *address, struct buffer *url)
{
    struct bytes rest = bytes_trim(bytes_of(address));
    bool tls = bytes_starts_with_caseless(rest, "https://");
    bool is_url = tls || bytes_starts_with_caseless(rest, "http://");
    const char *scheme = tls ? "https://" : "http://";
    rest = bytes_skip(rest, is_url ? strlen(scheme) : 0);
    if (strpbrk(address, "@?#") || bytes_find(rest, BYTES(" ")) || bytes_find(rest, BYTES("://")))
        return false;
    while (bytes_ends_with(rest, "/"))
        rest.len--;
    buffer_append_text(url, scheme);
    struct bytes authority = bytes_split(&rest, '/');
    if (authority.len == 0 || !append_authority(url, authority, !is_url))
        return false;
    if (rest.len > 0)
        buffer_printf(url, "/%.*s", BYTES_ARG(rest));
    return true;
}

static int read_file(const struct options *options, struct daemon *daemon)
{
    struct buffer errors = {0};
    struct config *config = config_load_admin(options->config_file, environ, &errors);
    int status = config ? EXIT_FINE : EXIT_USAGE;
    fputs(config ? "" : buffer_text(&errors), stderr);
    buffer_free(&errors);
    if (!config)
        return status;
    buffer_append_text(&daemon->token, config->admin.token);
    daemon->url_is_from_file = !options->admin;
    if (!options->admin && !read_address(config->admin.listen.text, &daemon->url))
        status = complain(EXIT_USAGE,
                          "admin.listen in %s lets the system choose a port. Give the one that "
                          "the daemon printed with --admin.",
                          options->config_file);
    config_release(config);
    return status;
}

static int find_daemon(const struct options *options, struct daemon *daemon)
{
    int status = options->config_file ? read_file(options, daemon) : EXIT_FINE;
    if (status != EXIT_FINE)
        return status;
    if (daemon->url.len == 0 &&
        !read_address(options->admin ? options->admin : DEFAULT_PORT, &daemon->url))
        return complain(EXIT_USAGE, "--admin takes HOST:PORT or an http URL, such as "
                                    "127.0.0.1:" DEFAULT_PORT ".");
    if (daemon->token.len == 0)
        buffer_append(&daemon->token, bytes_trim(bytes_of(getenv(TOKEN_VARIABLE))));
    if (!header_value_is_valid(buffer_bytes(&daemon->token)))
        return complain(EXIT_USAGE, "The admin token holds a control character.");
    return EXIT_FINE;
}

struct fetch {
    const struct runtime *runtime;
    struct transfer *transfer;
    struct timer timeout;
    bool done;
    const char *problem; /* static words; NULL for a whole answer */
    int status;
    struct buffer body;
};

static void give_up(struct fetch *fetch, const char *problem)
{
    fetch->runtime->transport->cancel(fetch->transfer);
    fetch->problem = problem;
    fetch->done = true;
}

static void on_timeout(struct timer *timer)
{
    struct fetch *fetch = CONTAINER_OF(timer, struct fetch, timeout);
    if (!fetch->done)
        give_up(fetch, "timed out");
}

static void on_head(void *owner, const struct transfer_head *head)
{
    struct fetch *fetch = owner;
    fetch->status = head->status;
}

static void on_data(void *owner, struct bytes data)
{
    struct fetch *fetch = owner;
    if (fetch->body.len + data.len > MAX_ANSWER)
        give_up(fetch, "the answer is over 64 MiB");
    else
        buffer_append(&fetch->body, data);
}

static void on_end(void *owner, enum fault fault, bool request_sent, const char *detail)
{
    (void)request_sent;
    (void)detail;
    struct fetch *fetch = owner;
    fetch->problem = fault == FAULT_NONE ? NULL : fault_words(fault);
    fetch->done = true;
}

static void run_fetch(struct lone_runtime *lone, struct daemon *daemon, const char *path,
                      const char *json, struct fetch *fetch)
{
    static const struct transfer_listener listener = {on_head, on_data, on_end};
    struct buffer url = {0};
    struct buffer bearer = {0};
    struct headers headers = {0};
    buffer_printf(&url, "%s%s", buffer_text(&daemon->url), path);
    buffer_printf(&bearer, "Bearer %s", buffer_text(&daemon->token));
    if (daemon->token.len > 0)
        headers_add(&headers, BYTES("Authorization"), buffer_bytes(&bearer));
    if (json)
        headers_add(&headers, BYTES("Content-Type"), BYTES("application/json"));
    struct upstream direct = {.name = "admin", .origin = buffer_text(&daemon->url), .proxy = ""};
    struct transfer_request request = {
        .upstream = &direct,
        .method = json ? BYTES("POST") : BYTES("GET"),
        .body = bytes_of(json),
        .has_body = json != NULL,
        .url = buffer_text(&url),
        .headers = &headers,
        .connect_timeout_ms = PATIENCE_MS,
    };

    const struct runtime *runtime = lone_runtime_get(lone);
    *fetch = (struct fetch){.runtime = runtime, .timeout = {.fire = on_timeout}};
    fetch->transfer = runtime->transport->start(runtime->transport, &request, &listener, fetch);
    timer_set(runtime->clock, &fetch->timeout,
              clock_now_ms(runtime->clock) + (json ? POST_PATIENCE_MS : PATIENCE_MS));
    lone_runtime_run_until(lone, &fetch->done);
    timer_stop(runtime->clock, &fetch->timeout);
    headers_free(&headers);
    buffer_free(&bearer);
    buffer_free(&url);
}

static int explain_failure(struct daemon *daemon, const struct fetch *fetch, const json_t *answer)
{
    const char *url = buffer_text(&daemon->url);
    const json_t *error = json_object_get(answer, "error");
    /* The proxy's port gives errors of the same shape, but each with a request id. */
    bool from_admin =
        member_is(error, "type", "breakwater_error") && !json_object_get(error, "request_id");
    if (fetch->problem && daemon->url_is_from_file)
        return complain(EXIT_FAILED,
                        "No answer from %s: %s. Is the daemon running? That address is the file's "
                        "admin.listen, and a change to it needs a restart.",
                        url, fetch->problem);
    if (fetch->problem)
        return complain(EXIT_FAILED,
                        "No answer from %s: %s. Is the daemon running? Name its admin port with "
                        "--admin ADDRESS or -c FILE.",
                        url, fetch->problem);
    if (!from_admin)
        return complain(EXIT_FAILED,
                        "%s answered %d, but is not Breakwater's admin port (admin.listen).", url,
                        fetch->status);
    if (fetch->status == 401)
        return complain(EXIT_FAILED, "%s %s. Give admin.token with -c FILE or " TOKEN_VARIABLE ".",
                        url, daemon->token.len > 0 ? "refused the token" : "needs a token");
    const json_t *problems = json_object_get(error, "errors");
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const char *problem = json_string_value(json_array_get(problems, i));
        complain(EXIT_USAGE, "%s", problem ? problem : "");
    }
    if (problems)
        return complain(EXIT_USAGE, "Not reloaded; the config before it is still in force.");
    return complain(EXIT_FAILED, "%s", member_text(error, "message"));
}

/* False, having said why, when it cannot even be tried. */
static bool fetch_once(struct daemon *daemon, const char *path, const char *json,
                       struct fetch *fetch)
{
    struct buffer errors = {0};
    struct lone_runtime *lone = lone_runtime_new(NULL, &errors);
    fputs(lone ? "" : buffer_text(&errors), stderr);
    buffer_free(&errors);
    if (!lone)
        return false;
    run_fetch(lone, daemon, path, json, fetch);
    lone_runtime_free(lone);
    return true;
}

static int ask(struct daemon *daemon, const char *path, const char *json, const char *expected,
               json_t **answer)
{
    struct fetch fetch;
    if (!fetch_once(daemon, path, json, &fetch))
        return EXIT_FAILED;
    *answer = json_loadb(buffer_text(&fetch.body), fetch.body.len, 0, NULL);
    buffer_free(&fetch.body);
    if (!fetch.problem && fetch.status == 200 && json_object_get(*answer, expected))
        return EXIT_FINE;
    int status = explain_failure(daemon, &fetch, *answer);
    json_decref(*answer);
    return status;
}

int admin_post(const struct options *options, const char *path, const char *json,
               const char *expected, json_t **answer)
{
    struct daemon daemon = {0};
    int status = find_daemon(options, &daemon);
    if (status == EXIT_FINE)
        status = ask(&daemon, path, json, expected, answer);
    buffer_free(&daemon.url);
    buffer_free(&daemon.token);
    return status;
}

int admin_get(const struct options *options, const char *path, const char *expected,
              json_t **answer)
{
    return admin_post(options, path, NULL, expected, answer);
}

bool admin_refuses_token(const struct options *options)
{
    struct daemon daemon = {0};
    struct fetch fetch = {0};
    struct buffer errors = {0};
    struct config *readable =
        options->config_file ? config_load_admin(options->config_file, environ, &errors) : NULL;
    if (readable && find_daemon(options, &daemon) == EXIT_FINE)
        fetch_once(&daemon, "/help", NULL, &fetch);
    config_release(readable);
    buffer_free(&errors);
    buffer_free(&fetch.body);
    buffer_free(&daemon.url);
    buffer_free(&daemon.token);
    return fetch.status == 401;
}

int admin_print(const struct options *options, json_t *answer, struct buffer *text)
{
    size_t layout = JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9);
    bool written = options->json ? json_dumpf(answer, stdout, layout) == 0 && putchar('\n') != EOF
                                 : fputs(buffer_text(text), stdout) != EOF;
    json_decref(answer);
    buffer_free(text);
    if (written && fflush(stdout) == 0)
        return EXIT_FINE;
    perror("breakwater: standard output");
    return EXIT_FAILED;
}

const char *member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

int64_t member_int(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

bool member_is_true(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

bool member_is(const json_t *object, const char *name, const char *text)
{
    return strcmp(member_text(object, name), text) == 0;
}
