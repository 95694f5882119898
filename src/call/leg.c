#include "call/leg.h"

#include "base/alloc.h"
#include "call/credentials.h"
#include "call/identity.h"
#include "policy/trace_context.h"
#include "state/keyring.h"

#include <stdio.h>
#include <stdlib.h>

struct bytes model_for(const struct call *call, const struct target *target)
{
    struct bytes asked = buffer_bytes(&call->facts.model);
    /* A request that names no model, such as an upload or a list, is not given one. */
    bool takes_model = asked.len > 0 || call->facts.dialect != DIALECT_NONE || target->path;
    return target->model && takes_model ? bytes_of(target->model) : asked;
}

struct step step_at(const struct call *call, size_t target_index, enum step_kind kind)
{
    const struct target *target = &call->route->targets[target_index];
    int64_t now_ms = call_now_ms(call);
    struct step step = {
        .kind = kind,
        .target = target_index,
        .shares_first = shares_first_place(call->route, target_index),
        .started_ms = now_ms,
        .ended_ms = now_ms,
        .span_id = trace_new_span(call->ledger, &call->desk->random),
        .verdict.hint_ms = NO_HINT,
        .first_token_ms = -1,
        .retry_delay_ms = -1,
    };
    bytes_store(step.upstream, sizeof step.upstream, bytes_of(target->upstream->name));
    bytes_store(step.model, sizeof step.model, model_for(call, target));
    return step;
}

struct leg *leg_new(struct call *call, size_t target_index)
{
    struct commons *commons = call->desk->commons;
    struct leg *leg = alloc_zeroed(1, sizeof *leg);
    leg->target = &call->route->targets[target_index];
    leg->step = step_at(call, target_index, STEP_ATTEMPT);
    leg->model = model_for(call, leg->target);
    leg->dialect = call->facts.dialect;
    leg->body.budget = leg->error.budget = leg->error_event.budget = &commons->budget;
    keyring_copy(commons->keyring, leg->target->upstream, &leg->key);
    identity_write_key(call, leg->target, &leg->idempotency_key);
    leg->reply_id = buffer_bytes(&call->mcp.id);
    if (call->mcp.kind == MCP_TOOL_CALL) {
        struct bytes tool = terms_request_at(call, leg->target, false).tool;
        leg->tool = bytes_equal(tool, buffer_bytes(&call->mcp.tool)) ? NO_BYTES : tool;
    }
    return leg;
}

void leg_use_key(struct leg *leg, int key)
{
    if (key == 0)
        return;
    leg->step.key = key;
    buffer_free(&leg->key);
    buffer_append_text(&leg->key, leg->target->upstream->keys.items[key - 1]);
}

void leg_free(struct leg *leg)
{
    if (!leg)
        return;
    free(leg->step.message);
    buffer_free(&leg->key);
    buffer_free(&leg->idempotency_key);
    buffer_free(&leg->path);
    held_free(&leg->body);
    headers_free(&leg->headers);
    held_free(&leg->error);
    held_free(&leg->error_event);
    free(leg);
}

struct destination destination_of(const struct call *call, const struct target *target, int key)
{
    enum endpoint endpoint = call->facts.endpoint;
    bool lookup = endpoint == ENDPOINT_COUNT_TOKENS || endpoint == ENDPOINT_MODEL_LIST ||
                  endpoint == ENDPOINT_MODEL_INFO;
    bool by_model = !lookup && !call->route->is_tool;
    return (struct destination){
        .target = target,
        .model = by_model ? bytes_take(model_for(call, target), MODEL_SIZE - 1) : NO_BYTES,
        .key_id = credentials_key_id(call, target, key),
        .own_key = upstream_has_own_key(target->upstream),
        .lookup = lookup,
        .runs_model = by_model && endpoint != ENDPOINT_OTHER && endpoint != ENDPOINT_STATE,
    };
}

struct translation_order leg_translation_order(const struct call *call, const struct leg *leg)
{
    return (struct translation_order){
        .from = call->facts.dialect,
        .to = leg->dialect,
        .route = call->route,
        .target = leg->target,
        .body = held_bytes(&call->body),
        .model = leg->model,
        .stream = call_wants_stream(call),
        .moved = leg->step.target > 0,
        .strip_reasoning = leg->strip_reasoning,
        .request_id = call->ledger->request_id,
        .client = call->client_key_id ^ call->tenant_hash,
        .wall_ms = call->ledger->started_wall_ms,
        .store = call->desk->commons->reasoning,
        .budget = &call->desk->commons->budget,
    };
}

void leg_describe(struct leg *leg, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(leg->step.detail, sizeof leg->step.detail, format, arguments);
    va_end(arguments);
}

void leg_reject(struct leg *leg, enum fault fault, const char *words)
{
    leg->step.verdict = classify_fault(fault, leg->status != 0);
    leg->step.verdict.status = leg->status;
    leg_describe(leg, "%s", words ? words : fault_words(fault));
}

void leg_skip(struct leg *leg, enum step_reason reason, const char *words)
{
    leg->step.kind = STEP_SKIP;
    leg->step.reason = reason;
    leg_describe(leg, "%s", words);
}
