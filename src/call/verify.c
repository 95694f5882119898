/* The verify stage: asks a tool whether a request whose answer was lost has taken effect. What it
 * finds goes up as the answer; otherwise it fails, and its step says whether the effect is absent.
 */
#include "base/alloc.h"
#include "base/scan.h"
#include "call/leg.h"
#include "call/stage.h"
#include "call/terms.h"
#include "policy/record.h"

struct verify {
    struct stage stage;
    struct leg *leg;
    struct answer_head head;
    struct held answer;
    bool answered;
    bool short_of_memory;
    bool is_early; /* it was asked while an earlier call's attempt may still have been under way */
    struct buffer id; /* of our own MCP request */

    /* Checking what was found touches only these and the answer: the call may end meanwhile. */
    struct chore chore;
    struct buffer data; /* what an MCP tool's result says */
    struct bytes found;
    const struct schema *schema; /* optional */
    bool fits;
};

static struct verify *verify_of(struct stage *stage)
{
    return CONTAINER_OF(stage, struct verify, stage);
}

static bool write_question(struct verify *verify)
{
    const struct call *call = verify->stage.call;
    struct leg *leg = verify->leg;
    const struct operation *operation = leg->target->operation;
    struct tool_request request = terms_request_at(call, leg->target, true);
    struct bytes key = buffer_bytes(&leg->idempotency_key);
    if (!call->route->is_mcp)
        return verification_write(operation, &request, key, &leg->path);

    struct buffer arguments = {0};
    struct buffer body = {0};
    bool written = verification_write(operation, &request, key, &arguments);
    if (written) {
        buffer_printf(&verify->id, "\"breakwater-%s-%zu\"", call->ledger->request_id,
                      call->ledger->step_count);
        leg->reply_id = buffer_bytes(&verify->id);
        leg->tool = bytes_of(operation->verify.tool);
        mcp_write_call(held_bytes(&call->body), leg->reply_id, leg->tool, buffer_bytes(&arguments),
                       &body);
        written = leg->own_body = held_append(&leg->body, buffer_bytes(&body));
        verify->short_of_memory = !written;
    }
    buffer_free(&arguments);
    buffer_free(&body);
    return written;
}

static void start(struct stage *stage)
{
    struct verify *verify = verify_of(stage);
    verify->leg->step.verified = VERIFIED_CANNOT_TELL;
    const struct claim *claim = stage->call->terms->claim;
    verify->is_early = claim && claim->busy_until_ms > 0 &&
                       call_now_ms(stage->call) <
                           claim->busy_until_ms + verify->leg->target->operation->verify.settle_ms;
    bool lacks_evidence = stage->call->terms->lacks_evidence;
    if (!lacks_evidence && write_question(verify)) {
        stage_start_child(stage, attempt_new(stage->call, verify->leg));
        return;
    }
    verify->leg->step.verdict.class = CLASS_BAD_REQUEST;
    leg_describe(verify->leg, "%s",
                 lacks_evidence ? "the earlier call had another value for what verify looks up"
                 : verify->short_of_memory ? "its request does not fit in limits.memory"
                                           : "the request lacks a value that verify needs");
    stage_end(stage, END_FAILED);
}

static void on_head(struct stage *stage, const struct answer_head *head)
{
    struct verify *verify = verify_of(stage);
    verify->head = *head;
    if (head->form == FORM_BYTES && !head->whole) {
        leg_reject(verify->leg, FAULT_NOT_AN_ANSWER,
                   "a stream, or an answer too large to read or for limits.memory");
        stage_cancel(stage->child, CANCEL_REJECTED);
        stage_end(stage, END_FAILED);
    }
}

static void on_event(struct stage *stage, const struct answer_event *event)
{
    struct verify *verify = verify_of(stage);
    struct bytes answer = event_answer(stage->call, &verify->head, event);
    if (!answer.data)
        return;
    verify->answered = held_append(&verify->answer, answer);
    verify->short_of_memory = !verify->answered;
}

static void check_found(struct chore *chore)
{
    struct verify *verify = CONTAINER_OF(chore, struct verify, chore);
    struct schema_report report = {0};
    verify->fits = !verify->schema ||
                   (scan_kind(verify->found) == SCAN_OBJECT &&
                    schema_lets_pass(schema_check(verify->schema, verify->found, &report), true));
}

static void answer_with_found(struct chore *chore)
{
    struct verify *verify = CONTAINER_OF(chore, struct verify, chore);
    const struct call *call = verify->stage.call;
    struct bytes found = verify->found;
    struct buffer reply = {0};
    bool is_part = verify->leg->target->operation->verify.found != NULL;
    if (call->route->is_mcp) {
        (verify->fits ? mcp_write_result : mcp_write_misfit)(&call->mcp, found, &reply);
        found = buffer_bytes(&reply);
    }
    verify->leg->status = is_part ? 200 : verify->leg->status;
    stage_emit_whole(&verify->stage,
                     (struct answer_head){
                         .leg = verify->leg,
                         .form = call->route->is_mcp ? FORM_WHOLE : FORM_BYTES,
                         .type = is_part ? "application/json" : NULL,
                     },
                     found);
    buffer_free(&reply);
    stage_end(&verify->stage, END_COMPLETE);
}

/* An MCP client raises on a result that breaks the schema that it was shown. The contract's stands
 * in where no list has been seen. */
static void accept_found(struct verify *verify)
{
    const struct call *call = verify->stage.call;
    verify->schema = call->terms->listed.output;
    if (!verify->schema && call->route->is_mcp)
        verify->schema = verify->leg->target->operation->response_schema;
    verify->chore =
        (struct chore){.stage = &verify->stage, .work = check_found, .done = answer_with_found};
    chore_run(&verify->chore, verify->schema ? verify->found.len : 0);
}

static void on_end(struct stage *stage, const struct answer_end *end)
{
    struct verify *verify = verify_of(stage);
    struct leg *leg = verify->leg;
    struct bytes answer = held_bytes(&verify->answer);
    bool readable = end->kind == END_COMPLETE ? verify->answered : leg->status >= 400;
    if (stage->call->route->is_mcp) {
        struct mcp_reply reply = mcp_reply_read(answer);
        readable &= reply.kind == MCP_RESULT;
        if (readable)
            mcp_reply_data(&reply, &verify->data);
        answer = buffer_bytes(&verify->data);
    }
    if (readable)
        leg->step.verified =
            verification_judge(leg->target->operation, leg->status, answer, &verify->found);
    if (leg->step.verified == VERIFIED_FOUND) {
        accept_found(verify);
        return;
    }
    if (leg->step.verified == VERIFIED_ABSENT && verify->is_early) {
        leg->step.verified = VERIFIED_CANNOT_TELL;
        leg_describe(leg, "not there yet, but a silent replica's attempt may still be under way");
    } else if (leg->step.verified == VERIFIED_ABSENT) {
        leg_describe(leg, "it has not happened");
    } else if (verify->short_of_memory) {
        leg_describe(leg, "its answer does not fit in limits.memory");
    } else if (end->kind == END_COMPLETE) {
        leg_describe(leg, "an answer that shows neither");
    }
    stage_end(stage, END_FAILED);
}

static void release(struct stage *stage)
{
    held_free(&verify_of(stage)->answer);
    buffer_free(&verify_of(stage)->id);
    buffer_free(&verify_of(stage)->data);
}

struct stage *verify_new(struct call *call, struct leg *leg)
{
    static const struct stage_ops ops = {.start = start,
                                         .on_head = on_head,
                                         .on_event = on_event,
                                         .on_end = on_end,
                                         .release = release};
    struct verify *verify = stage_new(sizeof *verify, &ops, call);
    verify->leg = leg;
    verify->answer.budget = &call->desk->commons->budget;
    return &verify->stage;
}
