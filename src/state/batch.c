#include "state/batch.h"

#include "base/alloc.h"
#include "state/batch_scripts.h"

#include <search.h>
#include <semaphore.h>
#include <stdlib.h>

enum { HEAVY_BYTES = 4 * 1024 * 1024 };

struct cached {
    struct key key;
    bool wanted;
    bool known;
    struct bytes value;
    size_t seen_in; /* the latest step that got or wrote it, counted from 1, like the next */
    size_t written_in;
    struct cached *next_wanted;
    struct cached *next_written;
};

struct block {
    struct block *next;
    max_align_t data[];
};

struct batch {
    struct redis *redis;
    struct key gauge_key;
    int64_t gauge;
    int64_t now_ms;
    int64_t last_rank;
    int64_t commits;
    bool cramped;

    /* batch_clear zeroes this. */
    struct batch_work {
        const char *problem;
        bool in_doubt;
        bool has_written;
        bool has_committed;
        void *entries; /* a search tree */
        struct cached *wanted;
        struct block *blocks;
        size_t weight; /* of values written or read singly; what is fetched on spec is bounded */
        struct redis_args steps;
        size_t step_count;
        struct bytes verdicts;
    } work;

    struct batch_step {
        const char *refusal;
        struct redis_args checks;
        struct redis_args writes;
        struct cached *written;
    } step;
};

struct batch *batch_new(struct redis *redis, struct key gauge)
{
    struct batch *batch = alloc_zeroed(1, sizeof *batch);
    *batch = (struct batch){.redis = redis, .gauge_key = gauge};
    return batch;
}

static void leave_entry(void *entry)
{
    (void)entry;
}

void batch_clear(struct batch *batch)
{
    tdestroy(batch->work.entries, leave_entry);
    for (struct block *block = batch->work.blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    buffer_free(&batch->work.steps.encoded);
    batch->work = (struct batch_work){0};
}

void batch_free(struct batch *batch)
{
    batch_clear(batch);
    free(batch);
}

static void *reserve(struct batch *batch, size_t size)
{
    struct block *block = alloc_zeroed(1, sizeof *block + size);
    block->next = batch->work.blocks;
    batch->work.blocks = block;
    return block->data;
}

static struct bytes keep(struct batch *batch, struct bytes text)
{
    if (text.len == 0)
        return NO_BYTES;
    return (struct bytes){memcpy(reserve(batch, text.len), text.data, text.len), text.len};
}

struct trip {
    struct letter letter;
    struct redis_request request;
    struct batch *batch;
    const char *script;
    struct redis_args *args;
    void (*read)(void *context, const struct redis_reply *reply);
    void *context;
    bool sent;
    sem_t finished;
};

static void on_reply(struct redis_request *request, const struct redis_reply *reply,
                     const char *problem)
{
    struct trip *trip = CONTAINER_OF(request, struct trip, request);
    trip->batch->work.problem = problem;
    if (!problem)
        trip->read(trip->context, reply);
    sem_post(&trip->finished);
}

static void on_link_thread(struct letter *letter)
{
    struct trip *trip = CONTAINER_OF(letter, struct trip, letter);
    const char *problem = redis_eval(trip->batch->redis, &trip->request, trip->script, trip->args);
    trip->sent = !problem;
    if (problem)
        on_reply(&trip->request, NULL, problem);
}

/* Returns whether the script was sent. */
static bool travel(struct trip trip)
{
    if (!trip.batch->work.problem) {
        trip.letter.deliver = on_link_thread;
        trip.request.done = on_reply;
        sem_init(&trip.finished, 0, 0);
        redis_post(trip.batch->redis, &trip.letter);
        while (sem_wait(&trip.finished) != 0)
            continue;
        sem_destroy(&trip.finished);
    }
    buffer_free(&trip.args->encoded);
    trip.args->count = 0;
    return trip.sent;
}

void batch_eval(struct batch *batch, const char *script, struct redis_args *args,
                void (*read)(void *context, const struct redis_reply *reply), void *context)
{
    travel((struct trip){
        .batch = batch, .script = script, .args = args, .read = read, .context = context});
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct cached *entry_of(struct batch *batch, const struct key *key)
{
    struct cached **found = tfind(key, &batch->work.entries, compare_keys);
    if (found)
        return *found;
    struct cached *entry = reserve(batch, sizeof *entry);
    entry->key = *key;
    alloc_checked(tsearch(entry, &batch->work.entries, compare_keys));
    return entry;
}

void batch_want(struct batch *batch, struct key key)
{
    struct cached *entry = entry_of(batch, &key);
    if (entry->known || entry->wanted)
        return;
    entry->wanted = true;
    entry->next_wanted = batch->work.wanted;
    batch->work.wanted = entry;
}

static void read_values(void *context, const struct redis_reply *reply)
{
    struct batch *batch = context;
    batch->now_ms = redis_int(redis_item(reply, 0), 0);
    batch->gauge = redis_int(redis_item(reply, 1), 0);
    size_t index = 2;
    for (struct cached *entry = batch->work.wanted; entry; entry = entry->next_wanted) {
        struct bytes value = redis_text(redis_item(reply, index++));
        if (!entry->known && value.data) {
            entry->known = true;
            entry->value = keep(batch, value);
        }
    }
}

static void fetch_up_to(struct batch *batch, int64_t largest)
{
    struct redis_args args = {0};
    redis_add_text(&args, batch->gauge_key.text);
    redis_add_int(&args, largest);
    for (struct cached *entry = batch->work.wanted; entry; entry = entry->next_wanted) {
        entry->wanted = false;
        redis_add_text(&args, entry->key.text);
    }
    batch_eval(batch, BATCH_FETCH, &args, read_values, batch);
    batch->work.wanted = NULL;
}

void batch_fetch(struct batch *batch)
{
    fetch_up_to(batch, BATCH_SMALL_VALUE);
}

struct bytes batch_peek(struct batch *batch, struct key key)
{
    struct cached *entry = entry_of(batch, &key);
    if (!entry->known && batch->work.wanted)
        batch_fetch(batch);
    if (!entry->known) {
        batch_want(batch, key);
        fetch_up_to(batch, 0);
        batch->work.weight += entry->value.len;
    }
    return entry->known && !batch->work.problem ? entry->value : NO_BYTES;
}

void batch_expect(struct batch *batch, struct key key, struct bytes value)
{
    redis_add_text(&batch->step.checks, key.text);
    redis_add(&batch->step.checks, value);
    redis_add(&batch->step.checks, NO_BYTES);
}

void batch_expect_rank(struct batch *batch, struct key index, struct bytes member, int64_t most)
{
    redis_add_text(&batch->step.checks, index.text);
    redis_add(&batch->step.checks, member);
    redis_add_int(&batch->step.checks, most);
}

struct bytes batch_get(struct batch *batch, struct key key)
{
    struct bytes value = batch_peek(batch, key);
    struct cached *entry = entry_of(batch, &key);
    if (entry->seen_in != batch->work.step_count + 1)
        batch_expect(batch, key, value);
    entry->seen_in = batch->work.step_count + 1;
    return value;
}

static void add_write(struct batch *batch, const char *name, const struct key *key,
                      struct bytes text, int64_t number)
{
    struct redis_args *writes = &batch->step.writes;
    redis_add_text(writes, name);
    redis_add_text(writes, key->text);
    redis_add(writes, text);
    if (number == NEVER_MS)
        redis_add_text(writes, "inf");
    else
        redis_add_int(writes, number);
}

void batch_set(struct batch *batch, struct key key, struct bytes value, int64_t expires_ms)
{
    struct cached *entry = entry_of(batch, &key);
    size_t step = batch->work.step_count + 1;
    if (entry->written_in != step) {
        entry->next_written = batch->step.written;
        batch->step.written = entry;
    }
    entry->seen_in = entry->written_in = step;
    entry->known = true;
    entry->value = expires_ms > batch->now_ms ? keep(batch, value) : NO_BYTES;
    batch->work.weight += entry->value.len;
    add_write(batch, entry->value.len > 0 ? "set" : "delete", &key, entry->value, expires_ms);
}

void batch_delete(struct batch *batch, struct key key)
{
    batch_set(batch, key, NO_BYTES, 0);
}

void batch_rank(struct batch *batch, struct key index, struct bytes member, int64_t rank)
{
    add_write(batch, "rank", &index, member, rank);
}

void batch_unrank(struct batch *batch, struct key index, struct bytes member)
{
    add_write(batch, "unrank", &index, member, 0);
}

void batch_rank_until(struct batch *batch, struct key index, struct bytes member, int64_t until_ms)
{
    add_write(batch, "last", &index, member, until_ms);
}

struct list_reading {
    struct batch *batch;
    struct listing listing;
};

static void read_listing(void *context, const struct redis_reply *reply)
{
    struct list_reading *reading = context;
    struct listing *listing = &reading->listing;
    const struct redis_reply *pairs = redis_item(reply, 1);
    listing->total = redis_int(redis_item(reply, 0), 0);
    listing->count = redis_count(pairs) / 2;
    listing->items = reserve(reading->batch, listing->count * sizeof *listing->items);
    for (size_t i = 0; i < listing->count; i++)
        listing->items[i] =
            (struct listed){keep(reading->batch, redis_text(redis_item(pairs, 2 * i))),
                            redis_int(redis_item(pairs, 2 * i + 1), 0)};
}

struct listing batch_list(struct batch *batch, struct key index, int64_t limit)
{
    struct list_reading reading = {.batch = batch};
    struct redis_args args = {0};
    redis_add_text(&args, index.text);
    redis_add_int(&args, limit);
    batch_eval(batch, BATCH_LIST, &args, read_listing, &reading);
    return reading.listing;
}

void batch_refuse(struct batch *batch, const char *words)
{
    if (!batch->step.refusal)
        batch->step.refusal = words;
}

static void append_args(struct redis_args *to, const struct redis_args *from)
{
    buffer_append(&to->encoded, buffer_bytes(&from->encoded));
    to->count += from->count;
}

size_t batch_end_step(struct batch *batch, const char **refusal)
{
    struct batch_step *step = &batch->step;
    *refusal = step->refusal;
    if (step->refusal) {
        for (struct cached *entry = step->written; entry; entry = entry->next_written)
            entry->known = false;
        step->writes.encoded.len = step->writes.count = 0;
    }
    batch->work.has_written |= step->writes.count > 0;
    redis_add_int(&batch->work.steps, (int64_t)step->checks.count);
    redis_add_int(&batch->work.steps, (int64_t)step->writes.count);
    append_args(&batch->work.steps, &step->checks);
    append_args(&batch->work.steps, &step->writes);
    buffer_free(&step->checks.encoded);
    buffer_free(&step->writes.encoded);
    *step = (struct batch_step){0};
    return batch->work.step_count++;
}

static void read_verdicts(void *context, const struct redis_reply *reply)
{
    struct batch *batch = context;
    struct bytes fault = redis_text(redis_item(reply, 0));
    batch->work.in_doubt = false;
    batch->cramped = bytes_find(fault, BYTES("OOM "));
    if (fault.len > 0 && !batch->cramped) {
        const char *words = redis_error_words(fault.data);
        batch->work.problem = words ? words : "Redis refuses to write";
        return;
    }
    batch->work.has_committed = true;
    batch->gauge = redis_int(redis_item(reply, 1), batch->gauge);
    batch->work.verdicts = keep(batch, redis_text(redis_item(reply, 2)));
}

void batch_commit(struct batch *batch, bool always)
{
    if (batch->work.problem || !(always || batch->work.has_written))
        return;
    struct redis_args args = {0};
    redis_add_text(&args, batch->gauge_key.text);
    redis_add_text(&args, redis_replica(batch->redis));
    redis_add_int(&args, ++batch->commits);
    redis_add_int(&args, batch->cramped);
    append_args(&args, &batch->work.steps);
    batch->work.in_doubt = true;
    bool sent = travel((struct trip){.batch = batch,
                                     .script = BATCH_COMMIT,
                                     .args = &args,
                                     .read = read_verdicts,
                                     .context = batch});
    batch->work.in_doubt &= sent;
}

bool batch_applied(const struct batch *batch, size_t step)
{
    struct bytes verdicts = batch->work.verdicts;
    return !batch->work.has_committed || (step < verdicts.len && verdicts.data[step] == '1');
}

bool batch_has_committed(const struct batch *batch)
{
    return batch->work.has_committed;
}

bool batch_is_in_doubt(const struct batch *batch)
{
    return batch->work.in_doubt;
}

bool batch_is_cramped(const struct batch *batch)
{
    return batch->cramped;
}

bool batch_is_heavy(const struct batch *batch)
{
    return batch->work.weight >= HEAVY_BYTES;
}

const char *batch_problem(const struct batch *batch)
{
    return batch->work.problem;
}

int64_t batch_now_ms(const struct batch *batch)
{
    return batch->now_ms;
}

int64_t batch_gauge(const struct batch *batch)
{
    return batch->gauge;
}

int64_t batch_next_rank(struct batch *batch)
{
    batch->last_rank = later(batch->last_rank + 1, batch->now_ms * 1000);
    return batch->last_rank;
}
