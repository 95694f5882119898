/* holds.h: one upstream's holds and benched keys. Its owner does the locking. */
#pragma once
#include "policy/hold.h"
#include "policy/ledger.h"

/* Past this, the hold that ends first makes room. */
enum { HOLDS_MAX = 1024 };

struct hold_key {
    uint64_t key_id;
    struct bytes model; /* at most MODEL_SIZE - 1 bytes; empty for a bench */
    bool bench;
};

struct hold_entry {
    uint64_t key_id;
    struct hold hold;
    bool bench;
    bool own_key;
    char model[MODEL_SIZE];
};

/* Zero it to start. */
struct holds {
    struct hold_entry *entries;
    size_t count;
    size_t capacity;
};

/* NULL when none is in force. Valid until the next call; drops the expired ones that it passes. */
struct hold *holds_find(struct holds *holds, const struct hold_key *key, int64_t now_ms);

/* The one in force, or another to extend. */
struct hold *holds_obtain(struct holds *holds, const struct hold_key *key, bool own_key,
                          int64_t now_ms);

void holds_free(struct holds *holds);
