/* config.h: everything the user configured, checked and resolved. Immutable once loaded, so any
 * thread may read it. Strings are NUL-terminated; an optional one is NULL when unset. */
#pragma once
#include "base/buffer.h"
#include "base/digest.h"

#include <stdatomic.h>
#include <sys/socket.h>

enum {
    NAME_SIZE = 64,   /* of upstream and route names, NUL included: letters, digits and "._-/#" */
    MAX_TARGETS = 16, /* in one route */
    MAX_ATTEMPTS = 20,
    MAX_WORKERS = 256,
    MAX_KEYS = 64, /* in one pool */
    MAX_TENANTS = 1000,
    TENANT_NUMBERS = 4096, /* see call.tenant */
    ANY_RETRIES = -1,
    HEDGE_AUTO = -1,
    MAX_OPERATIONS = 1000, /* of one upstream */
    REMEMBER_DEFAULT_MS = 24 * 3600 * 1000,
};

struct string_list {
    const char **items;
    size_t count;
};

struct pair {
    const char *name;
    const char *value;
};

struct pair_list {
    struct pair *items;
    size_t count;
};

/* What a client speaks; the values of a route's `apis`. */
enum api_family { FAMILY_OPENAI, FAMILY_ANTHROPIC, FAMILY_GEMINI, FAMILY_HTTP };

/* An upstream's `api`. */
enum upstream_api { API_OPENAI, API_OPENAI_CHAT, API_ANTHROPIC, API_GEMINI, API_MCP, API_HTTP };

enum api_family api_family_of(enum upstream_api api);
const char *upstream_api_name(enum upstream_api api);

struct timeout_policy {
    int64_t connect_ms;
    int64_t first_token_ms;
    int64_t idle_ms;
    int64_t response_ms; /* 0 when unset: see response_timeout_ms */
};

enum jitter { JITTER_FULL, JITTER_EQUAL, JITTER_DECORRELATED, JITTER_NONE };
enum status_action { STATUS_AS_CLASSIFIED, STATUS_RETRY, STATUS_FAILOVER, STATUS_STOP };

struct status_rule {
    int status; /* 400 to 599 */
    enum status_action action;
};

struct status_rules {
    struct status_rule *items; /* merged over all levels; one for each status */
    size_t count;
};

struct retry_policy {
    int64_t attempts; /* 1 to MAX_ATTEMPTS */
    int64_t base_delay_ms;
    double multiplier; /* 1 or more */
    int64_t max_delay_ms;
    enum jitter jitter;
    int64_t max_retry_after_ms;
    int64_t failover_wait_ms;
    double budget; /* a share: 0.2 for 20% */
    struct status_rules statuses;
};

enum breaker_scope { SCOPE_MODEL, SCOPE_UPSTREAM };

struct breaker_policy {
    int64_t failures;    /* 1 or more */
    double failure_rate; /* above 0, up to 1 */
    int64_t window_ms;   /* positive */
    int64_t cooldown_ms; /* positive */
    int64_t successes;   /* 1 or more */
    enum breaker_scope scope;
    const char *probe; /* optional; starts with a slash, and may hold a query */
};

enum on_cut { ON_CUT_ERROR, ON_CUT_RESUME };

struct stream_policy {
    int64_t head_wait_ms; /* may be 0 */
    bool buffer;
    enum on_cut on_cut;
};

/* Here and in the next, 0 is no limit. */
struct bulkhead_policy {
    int64_t concurrency;
    int64_t queue; /* 0: nobody waits */
    int64_t wait_ms;
};

struct throttle_policy {
    int64_t rpm;
    int64_t tpm;
    bool learn;
};

struct policy {
    struct timeout_policy timeouts;
    struct retry_policy retry;
    struct breaker_policy breaker;
    struct stream_policy stream;
    struct bulkhead_policy bulkhead;
    struct throttle_policy throttle;
};

/* For each million tokens. Unset cached_input and cache_write have been filled in with input. */
struct price {
    const char *model; /* a glob */
    double input;
    double cached_input;
    double cache_write;
    double output;
};

struct price_list {
    struct price *items;
    size_t count;
};

/* Absolute paths of PEM files that were readable and fitted together at load; each optional. */
struct tls_files {
    const char *ca;
    const char *cert;
    const char *key;
};

enum stated_repeat { STATED_NOTHING, STATED_SAFE, STATED_KEYED, STATED_NEVER };

/* How to ask whether a request took effect. Has either get or tool, or is unset. */
struct verification {
    const char *get;       /* a template; starts with a slash */
    const char *tool;      /* MCP, with arguments and found */
    const char *arguments; /* a template: a JSON object */
    const char *found;     /* optional: a JSON pointer */
    int64_t settle_ms;
};

/* A tool's contract. */
struct operation {
    size_t index;       /* in its upstream's operations */
    const char *name;   /* optional for MCP, where the tool's own stands in; else made from match */
    const char *method; /* upper case; optional: any */
    const char *path;   /* a folded pattern; NULL for MCP */
    const char *tool;   /* a glob; MCP only */
    struct pair_list when; /* JSON pointers and globs */
    enum stated_repeat repeat;
    const char *idempotency_header;
    bool dedupe;
    struct string_list dedupe_fields; /* JSON pointers; none: the whole payload */
    int64_t remember_ms;              /* 0: off */
    struct verification verify;
    int64_t stale_ms; /* 0: never */
    bool fallback;    /* default true; false: only the first target is used */
    bool annotate;
    int64_t attempts; /* its own retry.attempts, or 0; only to warn when that is overruled */
    const struct schema *request_schema; /* optional, like the next */
    const struct schema *response_schema;
};

struct upstream {
    size_t index; /* in config.upstreams */
    const char *name;
    const char *preset; /* optional; also set when the name or the url's host is a preset's */
    enum upstream_api api;
    const char *origin;      /* "https://host:port": lower case, no default port, no path */
    const char *base_path;   /* "" or "/v1": no trailing slash */
    const char *query;       /* "" or "a=b&c=d" */
    const char *key;         /* optional; with key_file, its contents at load */
    struct string_list keys; /* the pool, whose first is key; a lone key is a pool of one */
    const char *key_file;    /* optional; absolute */
    /* Where a key goes; exactly one is set, keyed or not. Authorization gets "Bearer " first. */
    const char *key_header;
    const char *key_query;
    bool has_credentials;       /* a key, a client certificate, or a secret that calls carry */
    struct string_list secrets; /* credentials in headers and query, to scrub beside the key */
    /* Those of its targets, probe and verifications. They do not displace a client's own. */
    struct string_list other_secrets;
    enum { FORWARD_UNSET, FORWARD_YES, FORWARD_NO } forward_credentials;
    struct pair_list headers;
    struct string_list drop_headers;
    struct price_list prices;
    struct tls_files tls;
    const char *proxy; /* a URL, or "" for none; the environment has been applied */
    struct policy policy;
    struct operation *operations;
    size_t operation_count;
    /* What may outlive this config. Its keepers fill these in before any call can see it. */
    struct upstream_health *health;
    struct key_state *key_state;
    struct tls_profile *tls_profile;
};

/* An HTTP or MCP server, as against a model's API. */
static inline bool upstream_is_tool(const struct upstream *upstream)
{
    return api_family_of(upstream->api) == FAMILY_HTTP;
}

struct target {
    const struct upstream *upstream;
    const char *model;       /* optional */
    const char *path;        /* optional; starts with a slash; may hold {model} and a query */
    const char *stream_path; /* optional; the same, for streamed requests */
    const char *note;        /* optional */
    struct pair_list set;    /* each value is compact JSON */
    struct string_list drop;
    struct string_list drop_tools;
    int64_t max_input_tokens; /* 0: no limit */
    bool same_vectors;
    int64_t weight; /* 0 when unset */
    bool last_resort;
    struct policy policy;              /* defaults, upstream, route and target, merged */
    struct pair_list tools;            /* MCP: the client's name for a tool, and this target's */
    const struct operation *operation; /* set only in a variant */
    /* One for each of the upstream's operations: this target with that one's policy merged in. */
    const struct target *variants;
};

enum on_overflow { CONTEXT_FAILOVER, CONTEXT_COMPRESS, CONTEXT_OFF };

struct route {
    const char *name;
    const char *path;          /* "" for the root, else "/v1": no trailing slash */
    const char *host;          /* optional; lower case, no port */
    unsigned apis;             /* bits of 1 << api_family; 0: any */
    struct string_list models; /* globs; none: any */
    struct target *targets;    /* 1 to MAX_TARGETS; all of them tools, or none */
    size_t target_count;
    int64_t deadline_ms;
    int64_t hedge_ms; /* 0: off; or HEDGE_AUTO */
    struct {
        enum on_overflow context;
        /* Optional: summarize_with, as the one target of a route that no client can reach. */
        const struct route *summary_route;
        int64_t reflections;
    } recover;
    bool is_tool;
    bool is_mcp; /* is_tool too; all of its targets are MCP servers, or none */
    bool checkpoint;
    bool escalate;
    bool implicit; /* made for an upstream because the file has no routes */
};

struct address {
    const char *text; /* "127.0.0.1:8400", "[::1]:8400"; port 0 lets the system choose */
    struct sockaddr_storage socket;
    socklen_t socket_len;
    bool loopback;
};

struct limits {
    int64_t body;
    int64_t headers;
    int64_t event;
    int64_t memory;
    int64_t connections; /* 0: auto */
    int64_t client_timeout_ms;
};

/* Here and in a tenant, 0 is no limit, except for retries, where ANY_RETRIES is. */
struct budgets {
    int64_t request_tokens;
    int64_t session_tokens;
    int64_t session_retries;
    int64_t session_time_ms;
    int64_t session_idle_ms;
    int64_t tpm;
};

struct tenant {
    size_t number; /* below MAX_TENANTS; a reload keeps it with the name */
    const char *name;
    const char *key; /* optional */
    struct digest key_digest;
    struct string_list routes; /* their names; none: all */
    int64_t concurrency;
    int64_t rpm;
    int64_t tpm;
    int64_t tokens_per_day;
    int64_t retries_per_minute;
};

enum log_level { LOG_INFO, LOG_WARN };

struct config {
    atomic_int references;
    struct config_storage *storage;
    struct attachment *attachments;
    const char *file; /* optional */

    struct address listen;
    struct tls_files tls; /* cert and key, or neither */
    bool allow_anonymous;
    struct string_list origins; /* lower case, no trailing slash, no default port */
    struct string_list credential_headers;
    struct string_list session_headers;
    struct {
        struct address listen;
        const char *token; /* optional, like the next */
        const char *read_token;
        bool faults;
    } admin;
    int64_t workers; /* 0: auto */
    int64_t drain_ms;
    int64_t drain_delay_ms;
    enum log_level log_level;
    struct limits limits;
    struct {
        const char *path; /* absolute; NULL when unset and the environment names no state folder */
        int64_t max_size;
    } store;
    struct {
        const char *host; /* NULL without redis.url; an IPv6 address has no brackets */
        int port;
        int64_t database;
        const char *user; /* optional, like the next */
        const char *password;
        const char *prefix;
        int64_t lease_ms;
    } redis;
    struct {
        /* NULL without notify.url: its origin, path, query, headers, proxy. */
        const struct upstream *upstream;
        struct pair_list headers;
        int64_t breaker_open_for_ms;
    } notify;
    struct {
        const struct upstream *upstream; /* the same; its path ends in /v1/traces */
        struct pair_list headers;
        double sample; /* a share */
    } otlp;

    struct upstream *upstreams;
    size_t upstream_count;
    bool only_presets;    /* none is listed, so they are all the presets, keyless */
    struct route *routes; /* longest path first, otherwise in the file's order */
    size_t route_count;

    struct budgets budgets;
    struct tenant *tenants;
    size_t tenant_count;
    size_t keyed_tenants;                /* how many have a key */
    const struct tenant *any_tenant;     /* optional: "*" */
    struct bulkhead_policy waiting_room; /* that of `defaults`; each tenant's queue follows it */
};

/* Loads file, or with NULL the presets, with one reference. On failure returns NULL and appends
 * every problem to errors, a line each. environment is NULL-terminated NAME=value, like environ. */
struct config *config_load(const char *file, char *const *environment, struct buffer *errors);

/* The addresses of sockets that were bound for us. Each is optional, and overrules the file. */
struct inherited_addresses {
    const char *listen;
    const char *admin_listen;
};

struct config *config_load_inheriting(const char *file, char *const *environment,
                                      struct inherited_addresses inherited, struct buffer *errors);

/* Only what a command needs to find a running daemon: `admin`. Problems elsewhere in the file,
 * such as keys that are unset in this shell, are not errors. */
struct config *config_load_admin(const char *file, char *const *environment, struct buffer *errors);

const struct config *config_retain(const struct config *config);
void config_release(const struct config *config);

/* release(thing) runs when the last reference goes, on whichever thread lets it go. Only for a
 * config that no other thread uses yet. */
void config_attach(const struct config *config, void (*release)(void *thing), void *thing);

/* Authorization, Cookie, each API's key header, and credential_headers. */
bool config_is_credential_header(const struct config *config, struct bytes name);

/* The limit on a whole non-streamed answer. Unset, it is 4 minutes while another target could
 * still answer, since clients give up at 5 or 10; else 10 minutes; for tools, 60 seconds. */
int64_t response_timeout_ms(const struct target *target, bool another_target_available);

/* The one of that name, in any letter case; else "*"; else NULL. */
const struct tenant *config_tenant(const struct config *config, struct bytes name);

static inline bool config_demands_tenant_key(const struct config *config)
{
    return config->tenant_count > 0 && config->keyed_tenants == config->tenant_count;
}

/* With no tenant, every route may be used. */
bool tenant_may_use(const struct tenant *tenant, const struct route *route);
bool tenant_name_is_valid(struct bytes name);
struct digest tenant_key_digest(struct bytes key);

/* The first price whose glob matches, or NULL. */
const struct price *upstream_price(const struct upstream *upstream, struct bytes model);

/* Reads a key as people save one: a byte order mark and blanks around it are dropped. NULL, with
 * *problem set to static words, when it is unreadable, empty, too long or not one line. The caller
 * frees it. Blocks on the disk. */
char *config_read_key_file(const char *path, const char **problem);
