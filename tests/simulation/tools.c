/* The tools, over plain HTTP or MCP. Each keeps its own books, and acts on every request that its
 * contract lets it. */
#include "base/scan.h"
#include "world.h"

void write_receipt(const struct task *task, struct buffer *out)
{
    buffer_printf(out, "{\"ref\":%d,\"done\":true",
                  task->errand == READ ? task->words : task->number);
}

void take_effect(const struct encounter *encounter)
{
    struct task *task = encounter->caller->task;
    bool same_server = task->acted_at == encounter->server;
    bool known_key = same_server && task->acted_for_key == encounter->key &&
                     encounter->idempotency_key[0] &&
                     strcmp(task->acted_under, encounter->idempotency_key) == 0;
    if ((task->errand == PUT && same_server) || (task->errand == POST_KEYED && known_key))
        return;
    TRACE(encounter->caller, "takes effect at u%d", encounter->server->upstream);
    REQUIRE(++task->effects == 1, "one effect", encounter->caller,
            "acted at u%d, and now again at u%d", task->acted_at->upstream,
            encounter->server->upstream);
    task->acted_at = encounter->server;
    task->acted_for = encounter->caller;
    task->acted_for_key = encounter->key;
    task->acted_ms = encounter->began_ms;
    memcpy(task->acted_under, encounter->idempotency_key, sizeof task->acted_under);
}

static void write_result(const struct encounter *encounter, const struct task *task,
                         struct buffer *out)
{
    bool is_lookup = encounter->purpose == FOR_VERIFICATION;
    buffer_append_text(out, is_lookup ? "{\"data\":[" : "");
    if (!is_lookup ||
        (task->acted_at == encounter->server && task->acted_for_key == encounter->key)) {
        write_receipt(task, out);
        buffer_append_char(out, '}');
    }
    buffer_append_text(out, is_lookup ? "]}" : "");
}

static void write_reply(struct encounter *encounter, const struct task *task)
{
    struct buffer *out = &encounter->answer;
    encounter->stream = chance(60);
    for (int i = encounter->stream ? below(3) : 0; i > 0; i--)
        buffer_append_text(out, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\","
                                "\"params\":{\"progressToken\":1,\"progress\":1}}\n\n");
    struct bytes id = scan_member(encounter->request, "id");
    buffer_printf(out,
                  "%s{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"result\":{\"content\":[],"
                  "\"structuredContent\":",
                  encounter->stream ? "data: " : "", BYTES_ARG(id));
    write_result(encounter, task, out);
    buffer_append_text(out, "}}");
    encounter->whole_at = out->len;
    buffer_append_text(out, encounter->stream ? "\n\n" : "");
}

void tool_answer(struct encounter *encounter)
{
    struct buffer *answer = &encounter->answer;
    const struct caller *caller = encounter->caller;
    const struct task *task = caller ? caller->task : &world.tasks[encounter->about];
    enum conduct conduct = encounter->conduct;
    bool answers = encounter->status == 200 && (conduct < STALE || conduct > HANG);
    bool refuses = encounter->hint_ms > 0 || (encounter->status >= 400 && encounter->status < 500);
    if (caller && task->errand != READ && (answers || (!refuses && chance(50))))
        take_effect(encounter);

    if (encounter->status != 200) {
        buffer_printf(answer, "{\"error\":\"No, dummy-secret-%d.\"}", encounter->key);
        return;
    }
    if (has(MCP)) {
        write_reply(encounter, task);
    } else {
        write_result(encounter, task, answer);
        encounter->whole_at = answer->len;
    }
    /* Over plain HTTP, only the connection can show that an answer is cut. */
    if (conduct == BREAK_OFF || conduct == STALL || (conduct == END_EARLY && has(MCP)))
        answer->len = (size_t)below((int)answer->len);
    if (answer->len < encounter->whole_at)
        encounter->whole_at = 0;
}
