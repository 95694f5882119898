/* Running a script: its arguments, Redis's cache of it, and its reply. */
#include "base/alloc.h"
#include "state/redis_parts.h"

#include <openssl/evp.h>
#include <stdio.h>

/* On one line, so that Redis's line numbers are the script's own. */
static const char PRELUDE[] = "local prefix, channels, now = KEYS[1], KEYS[2], redis.call('TIME') "
                              "now = now[1] * 1000 + math.floor(now[2] / 1000) ";

const char *redis_error_words(const char *error)
{
    static const struct {
        const char *sign;
        const char *words;
    } KNOWN[] = {
        {"WRONGPASS", "Redis rejects the user or the password"},
        {"NOAUTH", "Redis wants a password"},
        {"unauthenticated", "Redis wants a password"},
        {"without any password", "Redis has no password, but one is configured"},
        {"NOPERM", "Redis's ACL forbids a command, a key or a channel"},
        {"user executing the script", "Redis's ACL forbids a command, a key or a channel"},
        {"ACL failure", "Redis's ACL forbids a command, a key or a channel"},
        {"DENIED", "Redis is in protected mode"},
        {"LOADING", "Redis is loading its data"},
        {"READONLY", "Redis is a read-only replica"},
        {"MASTERDOWN", "Redis is a read-only replica"},
        {"NOREPLICAS", "Redis has too few replicas to accept writes"},
        {"OOM ", "Redis is out of memory"},
        {"MISCONF", "Redis cannot write to its disk"},
        {"BUSY ", "Redis is busy with a script"},
        {"CROSSSLOT", "Redis is a cluster, which is not supported"},
        {"CLUSTERDOWN", "Redis is a cluster, which is not supported"},
        {"cluster mode", "Redis is a cluster, which is not supported"},
        {"max number of clients", "Redis has too many clients"},
        {"WRONGTYPE", "Redis holds something else under one of Breakwater's keys"},
    };
    for (size_t i = 0; i < COUNT_OF(KNOWN); i++)
        if (strstr(error, KNOWN[i].sign))
            return KNOWN[i].words;
    return NULL;
}

void redis_add(struct redis_args *args, struct bytes value)
{
    buffer_append_char(&args->encoded, '$');
    buffer_append_int(&args->encoded, (int64_t)value.len);
    buffer_append(&args->encoded, BYTES("\r\n"));
    buffer_append(&args->encoded, value);
    buffer_append(&args->encoded, BYTES("\r\n"));
    args->count++;
}

void redis_add_int(struct redis_args *args, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)value);
    redis_add_text(args, digits);
}

void redis_write(redisAsyncContext *connection, redisCallbackFn *on_answer, void *context,
                 struct redis_args *head, const struct redis_args *rest)
{
    struct buffer command = {0};
    buffer_printf(&command, "*%zu\r\n", head->count + (rest ? rest->count : 0));
    buffer_append(&command, buffer_bytes(&head->encoded));
    buffer_append(&command, rest ? buffer_bytes(&rest->encoded) : NO_BYTES);
    const char *text = buffer_text(&command); /* hiredis reads a SUBSCRIBE up to the NUL */

    /* Short of memory, hiredis 0.14 drops the command or its callback and reports success. Each
     * later reply would then go to the wrong request. */
    const redisCallback *last = connection->replies.tail;
    bool is_sent =
        redisAsyncFormattedCommand(connection, on_answer, context, text, command.len) == REDIS_OK;
    bool is_awaited = (connection->c.flags & REDIS_SUBSCRIBED) || connection->replies.tail != last;
    if (connection->c.err == REDIS_ERR_OOM || (is_sent && !is_awaited))
        alloc_failed();
    buffer_free(&command);
    buffer_free(&head->encoded);
}

static const redisReply *of_type(const struct redis_reply *opaque, int type)
{
    const redisReply *reply = (const redisReply *)opaque;
    return reply && reply->type == type ? reply : NULL;
}

size_t redis_count(const struct redis_reply *array)
{
    const redisReply *reply = of_type(array, REDIS_REPLY_ARRAY);
    return reply ? reply->elements : 0;
}

const struct redis_reply *redis_item(const struct redis_reply *array, size_t index)
{
    const redisReply *reply = of_type(array, REDIS_REPLY_ARRAY);
    return reply && index < reply->elements ? (struct redis_reply *)reply->element[index] : NULL;
}

struct bytes redis_text(const struct redis_reply *reply)
{
    const redisReply *string = of_type(reply, REDIS_REPLY_STRING);
    return string ? (struct bytes){string->str, string->len} : NO_BYTES;
}

int64_t redis_int(const struct redis_reply *reply, int64_t otherwise)
{
    const redisReply *integer = of_type(reply, REDIS_REPLY_INTEGER);
    if (integer)
        return integer->integer;
    int64_t value = 0;
    return bytes_to_int(redis_text(reply), &value) ? value : otherwise;
}

static const struct known_script *find_script(const struct redis *redis, const char *text)
{
    for (size_t i = 0; i < redis->script_count; i++)
        if (redis->scripts[i].text == text)
            return &redis->scripts[i];
    return NULL;
}

static void keep_script(struct redis *redis, const char *text, struct bytes whole)
{
    unsigned char sha[SHA1_HEX_SIZE / 2];
    if (redis->script_count == REDIS_SCRIPTS_KEPT || find_script(redis, text) ||
        !EVP_Digest(whole.data, whole.len, sha, NULL, EVP_sha1(), NULL))
        return;
    struct known_script *known = &redis->scripts[redis->script_count++];
    known->text = text;
    for (size_t i = 0; i < sizeof sha; i++)
        snprintf(known->sha + 2 * i, 3, "%02x", sha[i]);
}

static void on_reply(redisAsyncContext *connection, void *answer, void *context);

/* A connection's first use of a script sends it in full, so a new server never has to ask for it,
 * which would let later requests overtake. */
static void write_request(struct redis *redis, struct redis_request *request,
                          const struct known_script *known)
{
    struct redis_args head = {0};
    redis_add_text(&head, known ? "EVALSHA" : "EVAL");
    if (known) {
        redis_add_text(&head, known->sha);
    } else {
        struct buffer whole = {0};
        buffer_printf(&whole, "%s%s", PRELUDE, request->script);
        redis_add(&head, buffer_bytes(&whole));
        keep_script(redis, request->script, buffer_bytes(&whole));
        buffer_free(&whole);
    }
    redis_add_int(&head, 2);
    redis_add(&head, buffer_bytes(&redis->prefix));
    redis_add(&head, buffer_bytes(&redis->channels));
    redis_write(redis->commands, on_reply, request, &head, &request->args);
}

static void watch_silence(struct redis *redis)
{
    if (redis->requests > 0)
        timer_set(&redis->loop.clock, &redis->silence,
                  loop_now_ms(&redis->loop) + REDIS_SILENCE_MS);
    else
        timer_stop(&redis->loop.clock, &redis->silence);
}

static void on_reply(redisAsyncContext *connection, void *answer, void *context)
{
    struct redis_request *request = context;
    struct redis *redis = request->redis;
    const redisReply *reply = answer;
    const char *problem = NULL;
    if (!reply) {
        redis_link_lost(connection);
        problem = redis->failure;
    } else if (reply->type == REDIS_REPLY_ERROR) {
        if (bytes_starts_with(bytes_of(reply->str), "NOSCRIPT") && !redis->failure) {
            write_request(redis, request, NULL);
            watch_silence(redis);
            return;
        }
        problem = redis_error_words(reply->str);
        problem = problem ? problem : "Redis answered with an error";
    }
    redis->requests--;
    redis->request_bytes -= request->args.encoded.len;
    buffer_free(&request->args.encoded);
    watch_silence(redis);
    request->done(request, problem ? NULL : answer, problem);
}

void redis_send(struct redis *redis, struct redis_request *request, const char *script,
                struct redis_args *args)
{
    request->redis = redis;
    request->script = script;
    request->args = *args;
    *args = (struct redis_args){0};
    redis->request_bytes += request->args.encoded.len;
    write_request(redis, request, find_script(redis, script));
    if (redis->requests++ == 0)
        watch_silence(redis);
}

const char *redis_eval(struct redis *redis, struct redis_request *request, const char *script,
                       struct redis_args *args)
{
    const char *problem = redis->problem;
    if (!problem && (redis->requests >= REDIS_BACKLOG_REQUESTS ||
                     redis->request_bytes + args->encoded.len > REDIS_BACKLOG_BYTES))
        problem = "too much is waiting for Redis";
    if (problem) {
        buffer_free(&args->encoded);
        args->count = 0;
    } else {
        redis_send(redis, request, script, args);
    }
    return problem;
}
