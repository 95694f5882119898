/* The annotate stage. A model never sees headers, so a tool's answer that is degraded says so in
 * itself: a JSON object gains `_breakwater`, and an MCP result a text item. */
#include "api/sse.h"
#include "base/alloc.h"
#include "base/duration.h"
#include "base/emit.h"
#include "base/scan.h"
#include "call/leg.h"
#include "call/stage.h"
#include "call/terms.h"

struct annotate {
    struct stage stage;
    struct answer_head head;
    bool active; /* for this head */
};

static struct annotate *annotate_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct annotate, stage);
}

static void write_note(const struct ledger *ledger, const struct leg *leg, struct buffer *out)
{
    if (ledger->degraded & DEGRADED_STALE)
        buffer_printf(out, "The tool is unavailable. This is its last good answer, from %s ago. ",
                      duration_text(ledger->age_ms / 1000 * 1000).text);
    else if (ledger->degraded & DEGRADED_VERIFIED)
        buffer_append_text(out, "The call took effect, but its answer was lost. This is what a "
                                "check found afterwards. Do not repeat the call. ");
    else if (!leg->target->note)
        buffer_printf(out, "The usual tool is unavailable. This answer is from a fallback, %s. ",
                      leg->step.upstream);
    buffer_append_text(out, leg->target->note);
    out->len = bytes_trim(buffer_bytes(out)).len;
}

static void annotate_object(const struct annotate *annotate, struct bytes answer,
                            struct buffer *out)
{
    const struct ledger *ledger = annotate->stage.call->ledger;
    struct bytes object;
    if (scan_document(answer, &object) != SCAN_OK || scan_kind(object) != SCAN_OBJECT)
        return;
    struct buffer note = {0};
    write_note(ledger, annotate->head.leg, &note);
    buffer_append(out, bytes_trim(bytes_take(object, object.len - 1)));
    emit_open(out, "_breakwater", '{');
    emit_bool(out, "degraded", ledger->degraded != 0);
    emit_text(out, "source", annotate->head.leg->step.upstream);
    emit_int(out, "age_seconds", ledger->age_ms / 1000);
    emit_string(out, "note", buffer_bytes(&note));
    emit_close(out, '}');
    emit_close(out, '}');
    buffer_free(&note);
}

static void annotate_reply(const struct annotate *annotate, struct bytes reply, struct buffer *out)
{
    const struct call *call = annotate->stage.call;
    enum mcp_reply_kind kind = mcp_reply_read(reply).kind;
    if (kind != MCP_RESULT && kind != MCP_TOOL_ERROR)
        return;
    struct buffer note = {0};
    buffer_append_text(&note, call->ledger->degraded ? "[Breakwater: degraded (" : "[Breakwater");
    degradation_write(call->ledger->degraded, ", ", &note);
    buffer_printf(&note, "%s, source %s] ", call->ledger->degraded ? ")" : "",
                  annotate->head.leg->step.upstream);
    write_note(call->ledger, annotate->head.leg, &note);
    mcp_write_reply(&call->mcp, reply, buffer_bytes(&note), out);
    buffer_free(&note);
}

static void start(struct stage *stage)
{
    stage_start_child(stage, stale_new(stage->call));
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct annotate *annotate = annotate_of(stage);
    annotate->head = *head;
    annotate->active = (stage->call->ledger->degraded || head->leg->target->note) &&
                       head->leg->status < 300 && head->leg->status != 206;
    if (!annotate->active || !head->whole)
        stage_emit_head(stage, head);
}

static void emit_as_event(struct stage *stage, struct bytes reply)
{
    struct buffer frame = {0};
    sse_write(&frame, "message", reply);
    stage_emit_event(
        stage, &(struct answer_event){
                   .event = {.kind = EVENT_FINISH, .raw = buffer_bytes(&frame), .data = reply}});
    buffer_free(&frame);
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct annotate *annotate = annotate_of(stage);
    struct answer_head head = annotate->head;
    struct bytes answer = annotate->active ? event_answer(stage->call, &head, event) : NO_BYTES;
    struct buffer changed = {0};
    if (answer.len > 0)
        (stage->call->route->is_mcp ? annotate_reply : annotate_object)(annotate, answer, &changed);

    if (changed.len == 0) {
        if (annotate->active && head.whole)
            stage_emit_head(stage, &head);
        stage_emit_event(stage, event);
    } else if (head.whole) {
        head.altered = true;
        stage_emit_whole(stage, head, buffer_bytes(&changed));
    } else {
        emit_as_event(stage, buffer_bytes(&changed));
    }
    buffer_free(&changed);
}

struct stage *annotate_new(struct call *call)
{
    static const struct stage_ops ops = {.start = start, .on_head = on_head, .on_event = on_event};
    const struct operation *operation = call_operation(call);
    bool may_degrade = operation || call->route->target_count > 1 || call->route->targets[0].note;
    if (!call->route->is_tool || !call->terms->is_tool_request || !may_degrade ||
        (operation && !operation->annotate))
        return stale_new(call);
    return stage_new(sizeof(struct annotate), &ops, call);
}
