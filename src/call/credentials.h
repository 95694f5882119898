/* credentials.h: whose key goes to which upstream, and keeping keys out of errors. */
#pragma once
#include "call/leg.h"

bool upstream_has_own_key(const struct upstream *upstream);

/* Whether a client of that family can be served with no translation between families. */
bool upstream_speaks(const struct upstream *upstream, enum api_family family);

/* A header's value without its "Bearer". */
struct bytes credentials_without_scheme(struct bytes value);

/* Beside a key, cookies are a CDN's or a balancer's, and change without the caller changing. */
enum credential_kind { CREDENTIAL_KEY, CREDENTIAL_COOKIE };

/* Shows visit the client's credentials of one kind, from the headers and the query. Returns how
 * many were not blank. */
size_t credentials_visit(const struct call *call, enum credential_kind kind,
                         void (*visit)(void *context, struct bytes value), void *context);

/* For call.client_key_id. */
uint64_t credentials_hash_client(const struct call *call);

/* Stands for the key that this target would be sent. key is numbered as in a step. */
uint64_t credentials_key_id(const struct call *call, const struct target *target, int key);

/* Whether the client meant its credentials for this target, whatever form they must take there. */
bool credentials_forwarded(const struct call *call, const struct target *target);

/* Whether a query parameter of that (decoded) name carries a credential on this route. */
bool credentials_in_parameter(const struct call *call, struct bytes name);

/* The key that we put on the request ourselves; empty for none. */
struct bytes credentials_key_to_send(const struct call *call, const struct leg *leg);

/* Appends text with the leg's configured secrets replaced. False when memory is refused. */
bool scrub_own_keys(const struct leg *leg, struct bytes text, struct held *out);

/* A copy of text without those or the client's key, which the caller frees. May be NULL. */
char *scrub_all_keys(const struct call *call, const struct leg *leg, struct bytes text);

/* Whether the headers of leg's answer must be scrubbed before they are passed on or stored. */
bool headers_may_echo_keys(const struct leg *leg, int status);
