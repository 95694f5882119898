/* recent.h: the ledgers of the latest calls. Each outcome has its own allowance, so a flood of
 * healthy or refused calls cannot push out a failure. Any thread may use it. */
#pragma once
#include "policy/ledger.h"

/* For each outcome; whichever is reached first. */
enum { RECENT_MAX_CALLS = 1000, RECENT_MAX_BYTES = 1024 * 1024 };

struct recent *recent_new(void);
void recent_free(struct recent *recent);

/* Takes the ledger, and forgets what its upstreams said: that can quote a prompt or a key. */
void recent_add(struct recent *recent, struct ledger *ledger);

/* Runs under a lock that workers wait for, so it must be quick. */
typedef bool (*recent_filter)(const struct ledger *ledger, const void *context);

/* Shows every ledger to visit, the last to finish first. The same lock is held. */
void recent_visit(struct recent *recent, void (*visit)(const struct ledger *ledger, void *context),
                  void *context);

/* Puts copies of at most limit matching ledgers in found, the last to finish first, and returns
 * how many. The caller frees each. */
size_t recent_select(struct recent *recent, recent_filter matches, const void *context,
                     struct ledger **found, size_t limit);
