/* operations.h: an upstream's contracts. */
#pragma once
#include "config/section.h"

/* owner is the upstream's section; its api and headers are settled. */
void operations_read(const struct section *owner, struct upstream *upstream);

/* Lets go of their schemas. */
void operations_release(const struct upstream *upstream);

/* Whether the verification has a {key} in it. */
bool operation_verifies_by_key(const struct operation *operation);

/* By its repeat or its method, whatever the request and the server's list of tools. */
bool operation_is_surely_safe(const struct operation *operation);
