#include "call/terms.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "call/credentials.h"
#include "call/fitness.h"

#include <stdlib.h>

struct bytes call_mcp_session(const struct call *call)
{
    return call->route->is_mcp ? headers_get(&call_request(call)->headers, "mcp-session-id")
                               : NO_BYTES;
}

uint64_t call_mcp_audience(const struct call *call, const struct target *target)
{
    uint64_t hash = call->desk->commons->hash_seed ^ credentials_key_id(call, target, 0);
    hash = hash_bytes(hash, bytes_of(target->upstream->name));
    hash = hash_bytes(hash, bytes_of(target->upstream->origin));
    hash = hash_bytes(hash, bytes_of(target->upstream->base_path));
    hash = hash_bytes(hash, target->path ? bytes_of(target->path) : call->subpath);
    return hash_bytes(hash, call_mcp_session(call));
}

static struct bytes tool_at(const struct call *call, const struct target *target)
{
    struct bytes asked = buffer_bytes(&call->mcp.tool);
    for (size_t i = 0; i < target->tools.count; i++)
        if (bytes_is(asked, target->tools.items[i].name))
            return bytes_of(target->tools.items[i].value);
    return asked;
}

struct tool_request terms_request_at(const struct call *call, const struct target *target,
                                     bool with_payload)
{
    const struct http_request *http = call_request(call);
    struct bytes own_path = bytes_of(target->path);
    struct tool_request request = {
        .method = http->method,
        .path = target->path ? bytes_split(&own_path, '?') : call->subpath,
        .query = http->query,
        .headers = &http->headers,
        .tool = tool_at(call, target),
    };
    if (with_payload)
        request.payload = payload_of(&http->headers, call->route->is_mcp ? call->mcp.arguments
                                                                         : held_bytes(&call->body));
    return request;
}

static bool is_tool_request(const struct call *call)
{
    return !call->route->is_mcp || call->mcp.kind == MCP_TOOL_CALL;
}

const struct operation *terms_find_operation(const struct call *call, const struct target *target)
{
    const struct upstream *upstream = target->upstream;
    if (call->findings)
        return call->findings->operations[target - call->route->targets];
    if (upstream->operation_count == 0 || !is_tool_request(call))
        return NULL;
    struct tool_request request = terms_request_at(call, target, operations_read_payload(upstream));
    return operation_find(upstream, &request);
}

static const struct target *under_contract(const struct call *call, const struct target *target)
{
    const struct operation *operation = terms_find_operation(call, target);
    return operation ? &target->variants[operation->index] : target;
}

static enum stated_repeat stated_at(const struct target *target)
{
    return target->operation ? target->operation->repeat : STATED_NOTHING;
}

enum repeat terms_repeat_at(const struct call *call, const struct target *target)
{
    const struct terms *terms = call->terms;
    if (!terms || !terms->is_mutation)
        return REPEAT_SAFE;
    if (stated_at(target) != STATED_NOTHING)
        return stated_at(target) == STATED_NEVER ? REPEAT_NEVER : REPEAT_SAME_UPSTREAM;
    /* What one upstream has promised, by contract or in its list of tools, binds no other. */
    const struct target *primary = &terms->targets[terms->primary];
    bool by_promise = stated_at(primary) != STATED_NOTHING || call->mcp.kind == MCP_TOOL_CALL;
    return by_promise && target != primary ? REPEAT_NEVER : call->facts.repeat;
}

const char *terms_obstacle(const struct call *call, const struct target *target)
{
    const struct terms *terms = call->terms;
    if (!terms || target <= &terms->targets[terms->primary])
        return NULL;
    if (terms->operation && !terms->operation->fallback)
        return "the operation's contract allows no fallback";
    if (!terms->is_mutation && stated_at(target) != STATED_NOTHING &&
        stated_at(target) != STATED_SAFE)
        return "its contract has a side effect, which the first target's has not";
    return NULL;
}

bool terms_watch_effect(const struct call *call)
{
    const struct terms *terms = call->terms;
    return terms && (terms->operation || terms->client_key.len > 0 || terms->record_count > 0 ||
                     call->route->escalate || mcp_expects_reply(&call->mcp));
}

const struct schema *terms_request_schema(const struct call *call)
{
    const struct operation *operation = call_operation(call);
    if (operation && operation->request_schema)
        return operation->request_schema;
    return call->terms ? call->terms->listed.input : NULL;
}

const struct schema *terms_response_schema(const struct call *call, const struct target *target)
{
    if (target->operation && target->operation->response_schema)
        return target->operation->response_schema;
    /* An MCP client holds any answer to the schema that it was shown. */
    return call->terms ? call->terms->listed.output : NULL;
}

static bool has_terms(const struct call *call)
{
    const struct route *route = call->route;
    bool any = route->is_tool || route->checkpoint || route->escalate ||
               call->facts.repeat != REPEAT_SAFE ||
               headers_get(&call_request(call)->headers, "idempotency-key").len > 0;
    for (size_t i = 0; i < route->target_count; i++)
        any |= route->targets[i].upstream->operation_count > 0;
    return any;
}

static void find_contracts(struct call *call)
{
    struct terms *terms = call->terms;
    for (size_t i = 0; i < call->route->target_count; i++)
        terms->targets[i] = *under_contract(call, &call->route->targets[i]);
    terms->route = *call->route;
    terms->route.targets = terms->targets;
    call->route = &terms->route;

    struct bytes session = call_mcp_session(call);
    const struct upstream *holder = session.len > 0 ? fitness_holder_of(call, session) : NULL;
    while (holder && terms->targets[terms->primary].upstream != holder)
        terms->primary++;
    const struct target *primary = &terms->targets[terms->primary];
    terms->operation = primary->operation;
    if (call->mcp.kind == MCP_TOOL_CALL) {
        terms->listed = catalog_find(call->desk->commons->catalog, call_mcp_audience(call, primary),
                                     tool_at(call, primary), call_now_ms(call));
        call->facts.repeat = terms->listed.repeat;
    }
    terms->is_mutation = stated_at(primary) == STATED_NOTHING ? call->facts.repeat != REPEAT_SAFE
                                                              : stated_at(primary) != STATED_SAFE;
    call->ledger->repeat = terms_repeat_at(call, primary);
}

/* NULL, or why a body that we cannot read must not pass around what would apply to it. */
static const char *unread_obstacle(const struct call *call)
{
    const struct headers *headers = &call_request(call)->headers;
    const struct route *route = call->route;
    const struct operation *first = call->terms->operation;
    bool has_session = call_session(call).len > 0;
    bool applies =
        headers_get(headers, "idempotency-key").len > 0 || (route->checkpoint && has_session);
    bool reads_body = first && first->dedupe && has_session;
    for (size_t i = 0; i < route->target_count; i++) {
        const struct target *target = &route->targets[i];
        applies |= target->upstream->operation_count > 0;
        reads_body |= target->operation && target->operation->when.count > 0;
    }
    if (call->mcp.may_hide_call && applies)
        return "Contracts and keys apply only to a tools/call that is sent alone, with an id, as "
               "uncompressed JSON. Send it that way.";
    return reads_body && body_is_compressed(headers)
               ? "This tool's contract reads the request's body. Send it without Content-Encoding."
               : NULL;
}

const char *terms_bind(struct call *call)
{
    if (!has_terms(call))
        return NULL;
    size_t size = sizeof(struct terms) + call->route->target_count * sizeof(struct target);
    struct terms *terms = call->terms = alloc_zeroed(1, size);
    terms->is_tool_request = is_tool_request(call);
    find_contracts(call);
    const char *obstacle = unread_obstacle(call);
    if (obstacle || !terms->is_tool_request)
        return obstacle;

    const struct operation *operation = terms->operation;
    call->ledger->operation = ledger_label(
        operation && operation->name ? bytes_of(operation->name) : buffer_bytes(&call->mcp.tool));
    const struct headers *headers = &call_request(call)->headers;
    terms->client_key = headers_get(headers, "idempotency-key");
    if (terms->client_key.len == 0 && operation)
        terms->client_key = headers_get(headers, operation->idempotency_header);
    return terms->client_key.len < SENT_KEY_SIZE
               ? NULL
               : "An idempotency key may have at most 1,024 bytes.";
}

void terms_free(struct terms *terms)
{
    if (!terms)
        return;
    schema_release(terms->listed.input);
    schema_release(terms->listed.output);
    free(terms);
}
