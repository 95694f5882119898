#include "state/alert_turns.h"

#include "base/alloc.h"

#include <inttypes.h>
#include <stdlib.h>

/* Replicas come upon the same trouble at different times. But one that was restarted does not tell
 * of a recovery, and what it told before must not silence the next alert for long. */
enum { TOLD_KEPT_MS = 60 * 60 * 1000 };

/* A key's value is the state that was told, or "by" and the replica that is posting. The reply has
 * the digit of an enum turn for each alert. */
/* clang-format off */
static const char SCRIPT[] =
    "local ours, claiming, turns = 'by' .. ARGV[1], ARGV[2] == '1', {}\n"
    "for id, state in ARGV[4]:gmatch('(%x+) (%a+)\\n') do\n"
    "  local key, turn = prefix .. 'alert:' .. id, 0\n"
    "  local value = claiming and redis.pcall('GET', key)\n"
    "  if value == state then\n"
    "    turn = 2\n"
    "  elseif type(value) == 'string' and value:sub(1, 2) == 'by' and value ~= ours and\n"
    "         redis.call('PTTL', key) > 0 then\n"
    "    turn = 1\n"
    "  else\n"
    "    redis.call('SET', key, claiming and ours or state, 'PX', ARGV[3])\n"
    "  end\n"
    "  turns[#turns + 1] = turn\n"
    "end\n"
    "return table.concat(turns)\n";
/* clang-format on */

struct alert_turns {
    struct redis *redis;
    atomic_bool busy; /* while it is set, the rest belongs to the link's thread */
    struct letter letter;
    struct redis_request request;
    struct redis_args args;
    struct buffer reply;
};

static void on_reply(struct redis_request *request, const struct redis_reply *reply,
                     const char *problem)
{
    (void)problem;
    struct alert_turns *turns = CONTAINER_OF(request, struct alert_turns, request);
    turns->reply.len = 0;
    buffer_append(&turns->reply, redis_text(reply));
    turns->busy = false;
}

static void on_letter(struct letter *letter)
{
    struct alert_turns *turns = CONTAINER_OF(letter, struct alert_turns, letter);
    const char *problem = redis_eval(turns->redis, &turns->request, SCRIPT, &turns->args);
    if (problem)
        on_reply(&turns->request, NULL, problem);
}

static void ask(struct alert_turns *turns, uint64_t receiver, const struct alert_list *list,
                bool claiming)
{
    struct buffer lines = {0};
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&lines, "%016" PRIx64 " %s\n", list->items[i]->id ^ receiver,
                      list->items[i]->told_firing ? "resolved" : "firing");
    redis_add_text(&turns->args, redis_replica(turns->redis));
    redis_add_int(&turns->args, claiming);
    redis_add_int(&turns->args, claiming ? ALERT_TURN_MS : TOLD_KEPT_MS);
    redis_add(&turns->args, buffer_bytes(&lines));
    buffer_free(&lines);
    turns->busy = true;
    redis_post(turns->redis, &turns->letter);
}

void alert_turns_claim(struct alert_turns *turns, uint64_t receiver, const struct alert_list *list)
{
    ask(turns, receiver, list, true);
}

void alert_turns_note_told(struct alert_turns *turns, uint64_t receiver,
                           const struct alert_list *list)
{
    ask(turns, receiver, list, false);
}

bool alert_turns_busy(const struct alert_turns *turns)
{
    return turns->busy;
}

enum turn alert_turns_result(const struct alert_turns *turns, size_t index)
{
    return index < turns->reply.len ? (enum turn)(turns->reply.data[index] - '0') : TURN_OURS;
}

struct alert_turns *alert_turns_new(struct redis *redis)
{
    struct alert_turns *turns = alloc_zeroed(1, sizeof *turns);
    turns->redis = redis;
    turns->letter.deliver = on_letter;
    turns->request.done = on_reply;
    return turns;
}

void alert_turns_free(struct alert_turns *turns)
{
    if (!turns)
        return;
    if (turns->busy)
        redis_finish(turns->redis);
    buffer_free(&turns->reply);
    free(turns);
}
