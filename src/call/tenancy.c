#include "call/tenancy.h"

#include "base/emit.h"
#include "base/hash.h"
#include "base/scan.h"
#include "base/url.h"
#include "call/credentials.h"
#include "observe/describe.h"
#include "state/sessions.h"

enum { ENDING_MAX_BYTES = 64 * 1024 };

/* By digest, so the time that it takes says nothing of how much of a key was right. */
static const struct tenant *owner_of(const struct config *config, struct bytes key)
{
    if (config->keyed_tenants == 0 || key.len == 0)
        return NULL;
    struct digest digest = tenant_key_digest(credentials_without_scheme(key));
    const struct tenant *owner = NULL;
    for (size_t i = 0; i < config->tenant_count; i++)
        if (config->tenants[i].key && digest_equal(&digest, &config->tenants[i].key_digest))
            owner = &config->tenants[i];
    return owner;
}

/* These two return the owner of the first key that they took. */
static const struct tenant *take_from_headers(struct call *call)
{
    struct headers *headers = &call->exchange->request.headers;
    const struct tenant *first = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < headers->count; i++) {
        struct header header = headers->items[i];
        const struct tenant *owner = config_is_credential_header(call->config, header.name)
                                         ? owner_of(call->config, header.value)
                                         : NULL;
        first = first ? first : owner;
        if (!owner)
            headers->items[kept++] = header;
    }
    headers->count = kept;
    return first;
}

static const struct tenant *take_from_query(struct call *call)
{
    struct http_request *request = &call->exchange->request;
    const struct tenant *first = NULL;
    struct buffer decoded = {0};
    for (struct bytes rest = request->query; rest.len > 0;) {
        struct bytes parameter = bytes_split(&rest, '&');
        struct bytes value = parameter;
        bytes_split(&value, '=');
        decoded.len = 0;
        url_decode(&decoded, value);
        const struct tenant *owner = owner_of(call->config, buffer_bytes(&decoded));
        first = first ? first : owner;
        if (!owner)
            buffer_printf(&call->query, "%s%.*s", call->query.len ? "&" : "", BYTES_ARG(parameter));
    }
    buffer_free(&decoded);
    if (first)
        request->query = buffer_bytes(&call->query);
    return first;
}

static struct denial admit_as(struct call *call, const struct tenant *tenant, struct bytes name)
{
    const struct config *config = call->config;
    struct ledger *ledger = call->ledger;
    ledger->tenant_listed = tenant != config->any_tenant;
    if (!ledger->tenant_listed && !tenant_name_is_valid(name))
        return (struct denial){ERROR_BAD_REQUEST, "Breakwater-Tenant must be at most 63 ASCII "
                                                  "letters, digits and . _ - : @"};
    bytes_store(ledger->tenant, sizeof ledger->tenant,
                ledger->tenant_listed ? bytes_of(tenant->name) : name);
    call->tenant_rules = tenant;
    /* Not the credentials' seed: the two hashes are combined, and must not cancel or commute. */
    call->tenant_hash = hash_bytes(~call->desk->commons->hash_seed, bytes_of(ledger->tenant));
    size_t numbers_left = TENANT_NUMBERS - 1 - MAX_TENANTS;
    call->tenant =
        1 + (ledger->tenant_listed ? tenant->number
                                   : MAX_TENANTS + (size_t)(call->tenant_hash % numbers_left));
    return (struct denial){0};
}

struct denial tenancy_identify(struct call *call)
{
    const struct config *config = call->config;
    if (config->tenant_count == 0)
        return (struct denial){0};
    const struct headers *headers = &call_request(call)->headers;
    struct bytes own_key = headers_get(headers, "breakwater-key");
    struct bytes named = headers_get(headers, "breakwater-tenant");
    struct bytes name = named.len > 0 ? named : BYTES("default");
    const struct tenant *by_name = config_tenant(config, name);
    const struct tenant *by_key = NULL;
    if (config->keyed_tenants > 0) {
        const struct tenant *in_header = take_from_headers(call);
        const struct tenant *in_query = take_from_query(call);
        by_key = own_key.len > 0 ? owner_of(config, own_key) : in_header ? in_header : in_query;
    }
    if (by_key && by_key == config->any_tenant && by_name != by_key)
        return (struct denial){ERROR_FORBIDDEN, "This key cannot call as a tenant that is listed."};
    if (by_key)
        return admit_as(call, by_key, name);
    /* A mistyped key must not pass as the default tenant's call. */
    if (config->keyed_tenants > 0 &&
        (own_key.len > 0 || named.len == 0 || !by_name || by_name->key))
        return (struct denial){ERROR_UNAUTHORIZED, "This call has no valid key of a tenant. Send "
                                                   "one as the API key, or in Breakwater-Key."};
    if (!by_name)
        return (struct denial){ERROR_UNAUTHORIZED,
                               "Breakwater-Tenant must name one of the configured tenants."};
    return admit_as(call, by_name, name);
}

/* An upstream that decodes the path would run a model whose name and tokens we had not read. */
static bool escapes_hide_endpoint(const struct call *call)
{
    const struct http_request *request = call_request(call);
    if (call->route->is_tool || !bytes_find(request->path, BYTES("%")))
        return false;
    struct buffer decoded = {0};
    url_decode(&decoded, request->path);
    struct request_facts facts = {0};
    request_read(request->method, buffer_bytes(&decoded), request->query, &request->headers,
                 NO_BYTES, &facts);
    enum endpoint meant = facts.endpoint;
    request_facts_free(&facts);
    buffer_free(&decoded);
    return meant != call->facts.endpoint &&
           (meant == ENDPOINT_CONVERSATION || meant == ENDPOINT_EMBEDDINGS);
}

struct denial tenancy_check_route(const struct call *call)
{
    if (!tenant_may_use(call->tenant_rules, call->route))
        return (struct denial){ERROR_FORBIDDEN, "This route is not among the tenant's `routes`."};
    if (call->tenant_rules && escapes_hide_endpoint(call))
        return (struct denial){ERROR_BAD_REQUEST,
                               "Write the endpoint's name in the path without percent escapes."};
    return (struct denial){0};
}

static bool read_outcome(struct bytes body, enum session_outcome *outcome)
{
    struct bytes value = NO_BYTES;
    if (body.len > ENDING_MAX_BYTES || scan_document(body, &value) != SCAN_OK)
        return false;
    struct buffer word = {0};
    scan_string_decode(scan_member(value, "outcome"), &word);
    struct bytes said = bytes_trim(buffer_bytes(&word));
    *outcome = bytes_is_caseless(said, "failed") ? SESSION_FAILED : SESSION_COMPLETED;
    bool known = bytes_is_caseless(said, session_outcome_name(*outcome));
    buffer_free(&word);
    return known;
}

struct denial tenancy_end_session(struct call *call, struct buffer *json)
{
    const struct http_request *request = call_request(call);
    enum session_outcome outcome = SESSION_COMPLETED;
    if (!bytes_is(request->method, "POST") || !read_outcome(held_bytes(&call->body), &outcome))
        return (struct denial){ERROR_BAD_REQUEST,
                               "To end a session, POST {\"outcome\": \"completed\"} or "
                               "{\"outcome\": \"failed\"}."};
    struct buffer decoded = {0};
    url_decode(&decoded, bytes_skip(request->path, strlen(SESSIONS_PATH)));
    struct bytes id = buffer_bytes(&decoded);
    struct sessions *sessions = call->desk->commons->sessions;
    const char *tenant = call->ledger->tenant;
    struct session_use use;
    bool found = sessions_end(sessions, tenant, id, outcome, call_now_ms(call), &use);
    if (!found && bytes_ends_with(id, "/")) {
        id.len--;
        found = sessions_end(sessions, tenant, id, outcome, call_now_ms(call), &use);
    }
    if (found) {
        emit_open(json, NULL, '{');
        emit_string(json, "session", id);
        emit_text(json, "outcome", session_outcome_name(outcome));
        describe_session_use(json, &use);
        emit_close(json, '}');
    }
    buffer_free(&decoded);
    return found ? (struct denial){0}
                 : (struct denial){ERROR_NO_ROUTE, "No such session is open: it has made no call, "
                                                   "has ended, or has idled out."};
}
