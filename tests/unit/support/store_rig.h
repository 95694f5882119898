/* store_rig.h: a real store in a file or under a Redis prefix of its own, asked through a lone
 * runtime. */
#pragma once
#include "state/escalations.h"

enum { HOUR_MS = 3600 * 1000 };

/* One at a time. */
extern struct store_rig {
    struct config config;
    struct memory_budget budget;
    struct lone_runtime *lone;
    struct store *store;
    struct buffer path;
    struct buffer warnings;
    char prefix[16];
} rig;

/* cmocka's setup and teardown for a group. Between them stores are in a redis-server. */
int rig_start_redis(void **state);
int rig_stop_redis(void **state);

void rig_start(int64_t max_size);

/* Closes the store, and asserts that it has given back all memory. rig_reopen may follow. */
void rig_close(void);
void rig_reopen(void);
void rig_stop(void);

struct store_task rig_task(void);
void rig_await_any(void);
void rig_await(const struct store_task *task);
void rig_await_report(bool (*holds)(const struct store_report *report));

struct digest digest_of(const char *text);

/* A side effect under one key, kept for an hour. */
struct claim keyed(const char *key, const char *request);
struct claim with_name(struct claim claim, enum record_kind kind, const char *name);
struct claim only(struct claim claim, enum record_kind kind);
enum claim_result rig_claim(struct claim *claim);

/* For one that will not be held: frees its answer, having checked it against body if given. */
enum claim_result rig_try(struct claim claim, const char *body);

struct stored_answer rig_answer(int status, struct bytes body);

/* Returns the problem. With SETTLED_UNKNOWN, rig_escalation is set. */
const char *rig_settle(struct claim *claim, enum settled_as as, int status, struct bytes body);
extern char rig_escalation[ESCALATION_ID_SIZE];

/* Claims, asserts that it was granted, and settles. */
void rig_run(struct claim claim, enum settled_as as, const char *body);

enum resolution_result rig_resolve(const char *id, enum escalation_state state);
