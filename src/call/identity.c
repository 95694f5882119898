/* Stored records and upstreams know a call by these digests, so none may ever change: after an
 * upgrade, a retry would run again. tests/e2e/store-format.test.mjs holds them. */
#include "call/identity.h"

#include "base/alloc.h"
#include "call/credentials.h"
#include "policy/breaker.h"

#include <stdio.h>

static struct digest digest_of(const struct bytes *parts, size_t count)
{
    struct digester *digester = digester_new();
    for (size_t i = 0; i < count; i++)
        digester_add(digester, parts[i]);
    return digester_finish(digester);
}

#define DIGEST_OF(...)                             \
    digest_of((const struct bytes[]){__VA_ARGS__}, \
              sizeof((const struct bytes[]){__VA_ARGS__}) / sizeof(struct bytes))

/* A sum, so that the order of the headers does not matter. */
static void add_credential(void *context, struct bytes value)
{
    struct digest *sum = context;
    struct digest part = DIGEST_OF(value);
    for (size_t i = 0; i < sizeof sum->bytes; i++)
        sum->bytes[i] = (unsigned char)(sum->bytes[i] + part.bytes[i]);
}

/* Routes that share a path differ only in the model or API, which is part of the request. */
static struct digest scope_of(const struct call *call)
{
    const struct http_request *request = call_request(call);
    struct digest credentials = {0};
    bool tenant_has_key = call->tenant_rules && call->tenant_rules->key;
    if (credentials_visit(call, CREDENTIAL_KEY, add_credential, &credentials) == 0 &&
        !tenant_has_key)
        credentials_visit(call, CREDENTIAL_COOKIE, add_credential, &credentials);
    /* Beside a key, another name than the tenant's own keeps that tenant's users apart. */
    struct bytes named = headers_get(&request->headers, "breakwater-tenant");
    bool names_tenant = call->tenant_rules && bytes_is_caseless(named, call->ledger->tenant);
    struct digest scope = DIGEST_OF(bytes_of(call->route->host), bytes_of(call->route->path),
                                    digest_bytes(&credentials), names_tenant ? NO_BYTES : named);
    return call->tenant ? DIGEST_OF(digest_bytes(&scope), bytes_of(call->ledger->tenant)) : scope;
}

/* The IETF's draft quotes a key; Stripe does not. */
static struct bytes unquoted(struct bytes key)
{
    bool quoted = key.len > 2 && key.data[0] == '"' && key.data[key.len - 1] == '"';
    return quoted ? bytes_take(bytes_skip(key, 1), key.len - 2) : key;
}

bool identity_begin(struct identity *identity, struct call *call)
{
    struct terms *terms = identity->terms = call->terms;
    const struct operation *operation = terms->operation;
    const struct http_request *request = call_request(call);
    struct bytes session = call_session(call);
    struct bytes step = headers_get(&request->headers, "breakwater-step");
    bool remembers = terms->is_tool_request && (!operation || operation->remember_ms > 0);
    identity->derived = remembers && operation && operation->dedupe && session.len > 0;
    identity->keyed = remembers && !identity->derived && terms->client_key.len > 0;
    identity->checkpointed =
        remembers && call->route->checkpoint && session.len > 0 && step.len > 0;
    bool needed = identity->derived || identity->keyed || identity->checkpointed ||
                  (operation && operation->stale_ms > 0);
    if (needed || terms->client_key.len > 0)
        terms->scope = scope_of(call);
    if (!needed)
        return false;

    identity->headers = headers_copy(&request->headers);
    identity->workspace.budget = &call->desk->commons->budget;
    identity->body = held_bytes(&call->body);
    identity->arguments = call->mcp.arguments;
    identity->address =
        DIGEST_OF(request->method, call->subpath, request->query, buffer_bytes(&call->mcp.tool));
    identity->session = DIGEST_OF(session);
    identity->step = DIGEST_OF(step);
    identity->client_key = DIGEST_OF(unquoted(terms->client_key));
    return true;
}

/* Without one of its named fields, only the whole payload can tell one call from another. */
static struct digest dedupe_digest(const struct identity *identity, const struct payload *payload)
{
    const struct string_list *fields = &identity->terms->operation->dedupe_fields;
    struct digester *digester = digester_new();
    digester_add(digester, digest_bytes(&identity->address));
    bool has_all = fields->count > 0;
    for (size_t i = 0; has_all && i < fields->count; i++)
        has_all = payload_digest_field(payload, bytes_of(fields->items[i]), digester);
    struct digest digest = digester_finish(digester);
    return has_all ? digest : identity->terms->fingerprint;
}

static void add_record(struct terms *terms, enum record_kind kind, struct digest id)
{
    terms->records[terms->record_count++] = (struct record_name){kind, id};
}

void identity_work_out(struct identity *identity)
{
    struct terms *terms = identity->terms;
    bool mcp = terms->route.is_mcp;
    struct payload payload =
        payload_of(&identity->headers, mcp ? identity->arguments : identity->body);
    payload.workspace = &identity->workspace;
    struct digester *digester = digester_new();
    digester_add(digester, digest_bytes(&identity->address));
    if (mcp)
        mcp_digest(identity->body, payload.workspace, digester);
    else
        payload_digest(&payload, digester);
    terms->fingerprint = digester_finish(digester);

    struct bytes scope = digest_bytes(&terms->scope);
    struct bytes session = digest_bytes(&identity->session);
    if (identity->keyed)
        add_record(terms, RECORD_KEY,
                   DIGEST_OF(BYTES("key"), scope, digest_bytes(&identity->client_key)));
    if (identity->derived) {
        struct digest meaning = dedupe_digest(identity, &payload);
        add_record(terms, RECORD_DERIVED,
                   DIGEST_OF(BYTES("derived"), scope, session, digest_bytes(&meaning)));
    }
    if (identity->checkpointed)
        add_record(terms, RECORD_CHECKPOINT,
                   DIGEST_OF(BYTES("checkpoint"), scope, session, digest_bytes(&identity->step),
                             digest_bytes(&terms->fingerprint)));
}

void identity_free(struct identity *identity)
{
    headers_free(&identity->headers);
}

struct digest identity_of_lookup(const struct call *call)
{
    struct digester *digester = digester_new();
    digester_add(digester, digest_bytes(&call->terms->scope));
    digester_add(digester, digest_bytes(&call->terms->fingerprint));
    /* A server may keep a user's state in a session, with no credentials to tell users apart. */
    digester_add(digester, call_mcp_session(call));
    /* Any cookie may choose the answer, and no key says that two lookups are one. */
    struct digest cookies = {0};
    if (credentials_visit(call, CREDENTIAL_COOKIE, add_credential, &cookies) > 0)
        digester_add(digester, digest_bytes(&cookies));
    return digester_finish(digester);
}

static void write_hex(const struct digest *digest, char text[OWN_KEY_SIZE])
{
    for (size_t i = 0; i < OWN_KEY_SIZE / 2; i++)
        snprintf(text + 2 * i, 3, "%02x", digest->bytes[i]);
}

/* From the system, since request ids give the state of a worker's own generator away. */
static void write_random_key(char text[OWN_KEY_SIZE])
{
    struct random halves[] = {random_from_system(), random_from_system()};
    struct digest digest = DIGEST_OF({(const char *)halves, sizeof halves});
    write_hex(&digest, text);
}

static bool wants_key(const struct target *target)
{
    return target_verifies(target) ||
           (target->operation && target->operation->repeat == STATED_KEYED);
}

void identity_choose_key(struct call *call)
{
    struct terms *terms = call->terms;
    bool wanted = false;
    for (size_t i = 0; i < call->route->target_count; i++)
        wanted |= wants_key(&call->route->targets[i]);
    if (terms->record_count > 0 && terms->records[0].kind == RECORD_DERIVED) {
        /* A correction of a refused request shares its record, but must not share its key. */
        struct digest key =
            DIGEST_OF(digest_bytes(&terms->records[0].id), digest_bytes(&terms->fingerprint));
        write_hex(&key, terms->own_key);
    } else if (wanted && terms->client_key.len == 0) {
        write_random_key(terms->own_key);
    }
    call->ledger->idempotency_key =
        ledger_label(terms->own_key[0] ? bytes_of(terms->own_key) : terms->client_key);
}

const char *identity_key_header(const struct target *target)
{
    return target->operation ? target->operation->idempotency_header : "Idempotency-Key";
}

/* An upstream that cannot tell our clients apart must not get the same key from two. */
static bool may_confuse_clients(const struct call *call, const struct target *target)
{
    return upstream_has_own_key(target->upstream) || target->upstream->has_credentials ||
           call->tenant || headers_get(&call_request(call)->headers, "breakwater-tenant").len > 0 ||
           (call->client_key_id && !credentials_forwarded(call, target));
}

void identity_write_key(const struct call *call, const struct target *target, struct buffer *out)
{
    const struct terms *terms = call->terms;
    if (!terms)
        return;
    if (terms->earlier_key || terms->own_key[0]) {
        buffer_append_text(out, terms->earlier_key ? terms->earlier_key : terms->own_key);
    } else if (terms->client_key.len > 0 && may_confuse_clients(call, target)) {
        char hashed[OWN_KEY_SIZE];
        struct digest digest =
            DIGEST_OF(BYTES("sent"), digest_bytes(&terms->scope), unquoted(terms->client_key));
        write_hex(&digest, hashed);
        buffer_append_text(out, hashed);
    } else {
        buffer_append(out, terms->client_key);
    }
    /* Under the same key, a gateway would refuse a changed request, or replay its last answer. */
    if (out->len > 0 && call->ledger->round_start > 0 && call->facts.repeat == REPEAT_SAFE) {
        bool quoted = out->data[out->len - 1] == '"';
        out->len -= quoted;
        buffer_printf(out, "-%zu%s", call->ledger->round_start, quoted ? "\"" : "");
    }
}

static struct digest place_of(const struct call *call, const struct target *target)
{
    const struct upstream *upstream = target->upstream;
    struct bytes parts[] = {
        bytes_of(upstream->name),      bytes_of(upstream->origin),
        bytes_of(upstream->base_path), bytes_of(target->path),
        bytes_of(target->model),       terms_request_at(call, target, false).tool,
    };
    struct digester *digester = digester_new();
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        digester_add(digester, parts[i]);
    for (size_t i = 0; i < target->set.count; i++) {
        digester_add(digester, bytes_of(target->set.items[i].name));
        digester_add(digester, bytes_of(target->set.items[i].value));
    }
    for (size_t i = 0; i < target->drop.count; i++)
        digester_add(digester, bytes_of(target->drop.items[i]));
    return digester_finish(digester);
}

bool identity_is_place(const struct call *call, const struct target *target,
                       const struct intent *intent)
{
    struct digest place = place_of(call, target);
    return digest_equal(&place, &intent->place);
}

void identity_write_intent(const struct call *call, const struct target *target,
                           struct intent *intent)
{
    struct buffer key = {0};
    identity_write_key(call, target, &key);
    bytes_store(intent->sent_key, sizeof intent->sent_key, buffer_bytes(&key));
    bytes_store(intent->upstream, sizeof intent->upstream, bytes_of(target->upstream->name));
    intent->place = place_of(call, target);
    int64_t connect_ms = target->policy.timeouts.connect_ms;
    int64_t response_ms = response_timeout_ms(target, false);
    intent->attempt_ms = connect_ms + response_ms;
    /* It goes out between the last look at the key's lease and the request. */
    if (target->upstream->policy.breaker.probe)
        intent->attempt_ms += breaker_probe_ms(connect_ms, response_ms);
    intent->evidence = verification_digest_headers(target->operation, &call_request(call)->headers);
    buffer_free(&key);
}
