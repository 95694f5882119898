/* batch.h: optimistic transactions on Redis, many to a round trip. For one thread, which waits.
 *
 * A batch is a row of steps. A step reads keys, decides in C, and writes; later steps see what it
 * wrote. On commit, Redis applies each step whose keys still hold what it read, and no other.
 *
 * As in database.h, a failure sticks: later reads find nothing, and later writes are dropped. */
#pragma once
#include "state/redis.h"

/* What a step may write when Redis is out of memory, and what is fetched on spec. */
enum { BATCH_SMALL_VALUE = 16 * 1024 };

/* Follows "PREFIX:store:". */
struct key {
    char text[80];
};

/* gauge names an index whose size comes with every reply. */
struct batch *batch_new(struct redis *redis, struct key gauge);
void batch_free(struct batch *batch);

/* Has a key fetched with the next round trip, if its value is small. */
void batch_want(struct batch *batch, struct key key);

/* One round trip, which also reads Redis's clock. A batch begins with one. */
void batch_fetch(struct batch *batch);

/* NULL, or static words. */
const char *batch_problem(const struct batch *batch);
int64_t batch_now_ms(const struct batch *batch);
int64_t batch_gauge(const struct batch *batch);

/* Grows with Redis's clock, and with each call: for ordering. */
int64_t batch_next_rank(struct batch *batch);

/* Whether it holds so much that further steps should wait for the next. */
bool batch_is_heavy(const struct batch *batch);

/* Empty when there is none; a key of another type reads as "?". Values last until batch_clear.
 * The step depends on what it gets, and not on what it peeks at. */
struct bytes batch_get(struct batch *batch, struct key key);
struct bytes batch_peek(struct batch *batch, struct key key);

/* Makes the step depend on a value without reading it. */
void batch_expect(struct batch *batch, struct key key, struct bytes value);

/* Makes it depend on a member's being in an index, with a rank of at most that. */
void batch_expect_rank(struct batch *batch, struct key index, struct bytes member, int64_t most);

/* expires_ms is on Redis's clock, or NEVER_MS. */
void batch_set(struct batch *batch, struct key key, struct bytes value, int64_t expires_ms);
void batch_delete(struct batch *batch, struct key key);

/* An index is a sorted set. Lists show it as it is in Redis, without this batch's changes. */
void batch_rank(struct batch *batch, struct key index, struct bytes member, int64_t rank);
void batch_unrank(struct batch *batch, struct key index, struct bytes member);

/* Has a member leave then, and the index with its last member. For all of its members, or none. */
void batch_rank_until(struct batch *batch, struct key index, struct bytes member, int64_t until_ms);

struct listing {
    struct listed {
        struct bytes member;
        int64_t rank;
    } * items; /* until batch_clear */
    size_t count;
    int64_t total;
};

/* The first limit members by rank; with a negative limit, the last ones, backwards. */
struct listing batch_list(struct batch *batch, struct key index, int64_t limit);

/* Runs a script of the caller's at once, outside any step, and empties args. read runs on the
 * link's thread, unless there is a problem. */
void batch_eval(struct batch *batch, const char *script, struct redis_args *args,
                void (*read)(void *context, const struct redis_reply *reply), void *context);

/* Undoes the step under way: nothing more of it is written. words are static. */
void batch_refuse(struct batch *batch, const char *words);

/* Ends a step, and returns its number. *refusal gets the words of batch_refuse, or NULL. */
size_t batch_end_step(struct batch *batch, const char **refusal);

/* Sends the steps, unless none has written and always is false. */
void batch_commit(struct batch *batch, bool always);

/* After a commit without a problem. A step that was not applied met a change, and may try again. */
bool batch_applied(const struct batch *batch, size_t step);
bool batch_has_committed(const struct batch *batch);

/* After one with a problem: the steps may have been applied, or may still be. The next commit that
 * succeeds ends that: none from before it is applied after it. */
bool batch_is_in_doubt(const struct batch *batch);

/* Redis was out of memory at the last commit. The one that finds this out applies nothing; later
 * ones write all the same, so their steps must keep to what cannot wait. */
bool batch_is_cramped(const struct batch *batch);

/* Makes it ready for the next. */
void batch_clear(struct batch *batch);
