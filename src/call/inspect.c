/* The inspect stage: reads a tool's answer before anything above can accept it. It holds the
 * answer to its schema, and learns from an MCP server's list of tools. */
#include "base/alloc.h"
#include "call/credentials.h"
#include "call/stage.h"
#include "call/terms.h"
#include "policy/record.h"

struct inspect {
    struct stage stage;
    struct leg *leg;
    struct answer_head head;
    const struct schema *schema; /* NULL for a list of tools */

    /* The answer waits here from its arrival until it has been read. */
    bool holding;
    struct held raw;
    struct held data; /* empty when that is all of raw */
    enum event_kind kind;

    /* Reading touches only the above and these: the call may end meanwhile. */
    struct chore chore;
    bool mcp;
    struct catalog *catalog;
    uint64_t audience;
    int64_t now_ms;
    enum schema_result result;
    struct schema_report report;
};

static struct inspect *inspect_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct inspect, stage);
}

static struct bytes answer_of(const struct inspect *inspect)
{
    return held_bytes(inspect->data.len > 0 ? &inspect->data : &inspect->raw);
}

static void read_answer(struct chore *chore)
{
    struct inspect *inspect = CONTAINER_OF(chore, struct inspect, chore);
    struct bytes answer = answer_of(inspect);
    struct mcp_reply reply = mcp_reply_read(inspect->mcp ? answer : NO_BYTES);
    if (inspect->mcp && reply.kind != MCP_RESULT)
        return;
    if (inspect->schema)
        inspect->result = schema_check(inspect->schema, inspect->mcp ? reply.structured : answer,
                                       &inspect->report);
    else
        catalog_learn(inspect->catalog, inspect->audience, reply.result, inspect->now_ms);
}

static void reject(struct inspect *inspect)
{
    struct leg *leg = inspect->leg;
    struct buffer words = {0};
    schema_report_write(&inspect->report, &words);
    leg_reject(leg, FAULT_SCHEMA, NULL);
    leg->step.message = scrub_all_keys(inspect->stage.call, leg, buffer_bytes(&words));
    if (!scrub_own_keys(leg, answer_of(inspect), &leg->error))
        held_free(&leg->error);
    buffer_free(&words);
    stage_end(&inspect->stage, END_FAILED);
}

static void pass_judgement(struct chore *chore)
{
    struct inspect *inspect = CONTAINER_OF(chore, struct inspect, chore);
    struct stage *stage = &inspect->stage;
    if (!schema_lets_pass(inspect->result, inspect->schema == stage->call->terms->listed.output)) {
        reject(inspect);
        return;
    }
    stage_emit_event(stage, &(struct answer_event){
                                .event = {.kind = inspect->kind,
                                          .raw = held_bytes(&inspect->raw),
                                          .data = held_bytes(&inspect->data)},
                                .storage = &inspect->raw,
                            });
    stage_end(stage, END_COMPLETE);
}

static void start(struct stage *stage)
{
    stage_start_child(stage, admit_new(stage->call, inspect_of(stage)->leg));
}

/* The commit stage above keeps a head to itself until an event comes. */
static void on_head(struct stage *stage, const struct answer_head *head)
{
    inspect_of(stage)->head = *head;
    stage_emit_head(stage, head);
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct inspect *inspect = inspect_of(stage);
    int status = inspect->leg->status;
    bool has_body = status < 300 && status != 204 && status != 206 &&
                    !bytes_is(call_request(stage->call)->method, "HEAD");
    if (inspect->holding)
        return;
    if (!has_body || event_answer(stage->call, &inspect->head, event).data == NULL) {
        stage_emit_event(stage, event);
        return;
    }
    inspect->holding = true;
    inspect->kind = event->event.kind;
    if (held_append(&inspect->data, event->event.data) && event_take(event, &inspect->raw))
        return;
    leg_reject(inspect->leg, FAULT_NO_MEMORY, NULL);
    stage_cancel(stage->child, CANCEL_REJECTED);
    stage_end(stage, END_FAILED);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct inspect *inspect = inspect_of(stage);
    if (end->kind != END_COMPLETE || !inspect->holding) {
        stage_emit_end(stage, end);
        return;
    }
    inspect->now_ms = call_now_ms(stage->call);
    inspect->chore = (struct chore){.stage = stage, .work = read_answer, .done = pass_judgement};
    chore_run(&inspect->chore, inspect->raw.len);
}

static void release(struct stage *stage)
{
    held_free(&inspect_of(stage)->raw);
    held_free(&inspect_of(stage)->data);
}

struct stage *inspect_new(struct call *call, struct leg *leg)
{
    static const struct stage_ops ops = {.start = start,
                                         .on_head = on_head,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    const struct schema *schema = terms_response_schema(call, leg->target);
    if (!schema && call->mcp.kind != MCP_TOOL_LIST)
        return admit_new(call, leg);
    struct inspect *inspect = stage_new(sizeof *inspect, &ops, call);
    inspect->leg = leg;
    inspect->schema = schema;
    inspect->raw.budget = inspect->data.budget = &call->desk->commons->budget;
    inspect->mcp = call->route->is_mcp;
    inspect->catalog = call->desk->commons->catalog;
    inspect->audience = call_mcp_audience(call, leg->target);
    return &inspect->stage;
}
