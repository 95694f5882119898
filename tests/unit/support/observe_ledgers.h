/* observe_ledgers.h: ledgers made by hand, for the tests of their views. */
#pragma once
#include "policy/ledger.h"

/* A call on route "chat" with no steps yet, begun at 2026-01-02T03:04:05.006Z. Its id is number. */
struct ledger *sample_ledger(int number, enum outcome outcome);

/* Appends an attempt that took ms and, if it is CLASS_OK, was delivered. target 0 is upstream "a",
 * 1 is "b", and so on. */
struct step *sample_attempt(struct ledger *ledger, size_t target, const char *model,
                            enum attempt_class class, int64_t ms);
