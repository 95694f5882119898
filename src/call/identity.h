/* identity.h: when two calls are the same call. Stored records are named by these digests, so what
 * goes into each must never change. */
#pragma once
#include "call/terms.h"
#include "policy/canonical.h"

/* A call's identity while it is worked out, which reads the whole body. */
struct identity {
    struct terms *terms;
    struct headers headers; /* a copy: the request may be gone before the work is done */
    struct bytes body;
    struct bytes arguments; /* MCP */
    struct digest address;  /* the method, path, query and MCP tool */
    struct digest session;
    struct digest step;
    struct digest client_key;
    struct workspace workspace;
    bool keyed;
    bool derived;
    bool checkpointed;
};

/* Does the cheap part. False when nothing needs the rest. */
bool identity_begin(struct identity *identity, struct call *call);

/* Sets the fingerprint and the records in the terms, unless the workspace is exhausted. Safe on any
 * thread. */
void identity_work_out(struct identity *identity);
void identity_free(struct identity *identity);

/* Afterwards: the name that its last good answer is kept under. */
struct digest identity_of_lookup(const struct call *call);

/* Afterwards: makes up a key if the call needs one, and tells the ledger. */
void identity_choose_key(struct call *call);

/* The header in which a target takes an idempotency key. */
const char *identity_key_header(const struct target *target);

/* Appends the key that this target is sent; nothing when the call has none. */
void identity_write_key(const struct call *call, const struct target *target, struct buffer *out);

/* Whether it is the target that an intent names: the same address, asked in the same way. */
bool identity_is_place(const struct call *call, const struct target *target,
                       const struct intent *intent);

/* What a record must say before the call goes to this target. */
void identity_write_intent(const struct call *call, const struct target *target,
                           struct intent *intent);
