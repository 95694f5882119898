#include "state/catalog.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/scan.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { INPUT, OUTPUT, SIDES };

struct side {
    struct bytes text;
    const struct schema *schema;
    bool compiled; /* it has been tried, with or without success */
};

struct tool {
    uint64_t id; /* a hash of the audience and the name */
    struct bytes name;
    uint64_t edition; /* changes with its schemas */
    enum repeat repeat;
    int64_t expires_ms;
    size_t size;
    struct side sides[SIDES];
    TAILQ_ENTRY(tool) by_use;
    char text[];
};

struct catalog {
    pthread_mutex_t lock;
    uint64_t seed;
    uint64_t editions;
    size_t size;
    void *tree;
    TAILQ_HEAD(, tool) by_use;
};

struct catalog *catalog_new(uint64_t seed)
{
    struct catalog *catalog = alloc_zeroed(1, sizeof *catalog);
    catalog->seed = seed;
    TAILQ_INIT(&catalog->by_use);
    pthread_mutex_init(&catalog->lock, NULL);
    return catalog;
}

static void tool_free(void *memory)
{
    struct tool *tool = memory;
    for (size_t i = 0; i < SIDES; i++)
        schema_release(tool->sides[i].schema);
    free(tool);
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    tdestroy(catalog->tree, tool_free);
    pthread_mutex_destroy(&catalog->lock);
    free(catalog);
}

static int compare(const void *left, const void *right)
{
    const struct tool *a = left;
    const struct tool *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    if (a->name.len != b->name.len)
        return a->name.len < b->name.len ? -1 : 1;
    return memcmp(a->name.data, b->name.data, a->name.len);
}

static uint64_t id_of(const struct catalog *catalog, uint64_t audience, struct bytes name)
{
    struct bytes whom = {(const char *)&audience, sizeof audience};
    return hash_bytes(hash_bytes(catalog->seed, whom), name);
}

/* Counts as a use. This and the next two need the lock. */
static struct tool *look_up(struct catalog *catalog, uint64_t id, struct bytes name)
{
    struct tool *const *node =
        tfind(&(struct tool){.id = id, .name = name}, &catalog->tree, compare);
    if (!node)
        return NULL;
    TAILQ_REMOVE(&catalog->by_use, *node, by_use);
    TAILQ_INSERT_TAIL(&catalog->by_use, *node, by_use);
    return *node;
}

static void drop(struct catalog *catalog, struct tool *tool)
{
    tdelete(tool, &catalog->tree, compare);
    TAILQ_REMOVE(&catalog->by_use, tool, by_use);
    catalog->size -= tool->size;
    tool_free(tool);
}

/* May drop the tool itself. */
static void charge(struct catalog *catalog, struct tool *tool, size_t size)
{
    tool->size += size;
    catalog->size += size;
    for (struct tool *oldest = TAILQ_FIRST(&catalog->by_use), *next;
         oldest && catalog->size > CATALOG_MAX_BYTES; oldest = next) {
        next = TAILQ_NEXT(oldest, by_use);
        drop(catalog, oldest);
    }
}

static struct bytes place(char **at, struct bytes text)
{
    struct bytes copy = {*at, text.len};
    if (text.len > 0)
        *at = mempcpy(*at, text.data, text.len);
    return copy;
}

/* seen borrows its texts. */
static void keep(struct catalog *catalog, const struct tool *seen)
{
    struct tool *tool = look_up(catalog, seen->id, seen->name);
    if (tool && bytes_equal(tool->sides[INPUT].text, seen->sides[INPUT].text) &&
        bytes_equal(tool->sides[OUTPUT].text, seen->sides[OUTPUT].text)) {
        tool->repeat = seen->repeat;
        tool->expires_ms = seen->expires_ms;
        return;
    }
    if (tool)
        drop(catalog, tool);
    size_t size =
        sizeof *tool + seen->name.len + seen->sides[INPUT].text.len + seen->sides[OUTPUT].text.len;
    tool = alloc_resize(NULL, 1, size);
    *tool = *seen;
    tool->edition = ++catalog->editions;
    char *at = tool->text;
    tool->name = place(&at, seen->name);
    for (size_t i = 0; i < SIDES; i++)
        tool->sides[i].text = place(&at, seen->sides[i].text);
    alloc_checked(tsearch(tool, &catalog->tree, compare));
    TAILQ_INSERT_TAIL(&catalog->by_use, tool, by_use);
    charge(catalog, tool, size);
}

static enum repeat repeat_of(struct bytes annotations)
{
    if (scan_is_true(scan_member(annotations, "readOnlyHint")))
        return REPEAT_SAFE;
    return scan_is_true(scan_member(annotations, "idempotentHint")) ? REPEAT_SAME_UPSTREAM
                                                                    : REPEAT_NEVER;
}

static void learn_tool(struct catalog *catalog, uint64_t audience, struct bytes listed,
                       int64_t expires_ms)
{
    enum { NAME = SIDES, ANNOTATIONS, ALL };
    static const char *const names[ALL] = {"inputSchema", "outputSchema", "name", "annotations"};
    struct bytes field[ALL];
    scan_members(listed, names, ALL, field);
    size_t name_len = scan_string_raw(field[NAME]).len;
    if (name_len == 0 || name_len > CATALOG_SCHEMA_MAX)
        return;
    struct buffer name = {0};
    scan_string_decode(field[NAME], &name);
    struct tool seen = {.id = id_of(catalog, audience, buffer_bytes(&name)),
                        .name = buffer_bytes(&name),
                        .repeat = repeat_of(field[ANNOTATIONS]),
                        .expires_ms = expires_ms};
    for (size_t i = 0; i < SIDES; i++) {
        bool usable = scan_kind(field[i]) == SCAN_OBJECT && field[i].len <= CATALOG_SCHEMA_MAX;
        seen.sides[i] = usable ? (struct side){.text = field[i]} : (struct side){.compiled = true};
    }
    pthread_mutex_lock(&catalog->lock);
    keep(catalog, &seen);
    pthread_mutex_unlock(&catalog->lock);
    buffer_free(&name);
}

void catalog_learn(struct catalog *catalog, uint64_t audience, struct bytes result, int64_t now_ms)
{
    enum { TOOLS, TTL, ALL };
    static const char *const names[ALL] = {"tools", "ttlMs"};
    struct bytes field[ALL];
    if (scan_members(result, names, ALL, field) != SCAN_OK)
        return;
    double ttl_ms = 0;
    int64_t life_ms = CATALOG_MOST_LIFE_MS;
    if (scan_double(field[TTL], &ttl_ms) && ttl_ms < CATALOG_MOST_LIFE_MS)
        life_ms = ttl_ms > CATALOG_LEAST_LIFE_MS ? (int64_t)ttl_ms : CATALOG_LEAST_LIFE_MS;

    struct bytes listed;
    struct scan_cursor walk = scan_array(field[TOOLS]);
    for (size_t i = 0; i < CATALOG_PAGE_MAX && scan_next_item(&walk, &listed); i++)
        learn_tool(catalog, audience, listed, now_ms + life_ms);
}

/* Runs without the lock, so the tool may have changed or gone by the time that it is done. */
static const struct schema *compile(struct catalog *catalog, const struct tool *wanted, size_t side,
                                    struct bytes text)
{
    struct buffer problem = {0};
    const struct schema *schema = schema_compile(text, &problem);
    buffer_free(&problem);

    pthread_mutex_lock(&catalog->lock);
    struct tool *tool = look_up(catalog, wanted->id, wanted->name);
    if (tool && tool->edition == wanted->edition && !tool->sides[side].compiled) {
        tool->sides[side].compiled = true;
        if (schema) {
            tool->sides[side].schema = schema_retain(schema);
            charge(catalog, tool, schema_size(schema));
        }
    }
    pthread_mutex_unlock(&catalog->lock);
    return schema;
}

struct listed_tool catalog_find(struct catalog *catalog, uint64_t audience, struct bytes tool,
                                int64_t now_ms)
{
    struct tool wanted = {
        .id = id_of(catalog, audience, tool), .name = tool, .repeat = REPEAT_NEVER};
    const struct schema *schemas[SIDES] = {0};
    struct buffer texts[SIDES] = {0};

    pthread_mutex_lock(&catalog->lock);
    struct tool *known = look_up(catalog, wanted.id, tool);
    if (known && known->expires_ms <= now_ms) {
        drop(catalog, known);
    } else if (known) {
        wanted.repeat = known->repeat;
        wanted.edition = known->edition;
        for (size_t i = 0; i < SIDES; i++) {
            if (known->sides[i].schema)
                schemas[i] = schema_retain(known->sides[i].schema);
            else if (!known->sides[i].compiled)
                buffer_append(&texts[i], known->sides[i].text);
        }
    }
    pthread_mutex_unlock(&catalog->lock);

    for (size_t i = 0; i < SIDES; i++) {
        if (texts[i].len > 0)
            schemas[i] = compile(catalog, &wanted, i, buffer_bytes(&texts[i]));
        buffer_free(&texts[i]);
    }
    return (struct listed_tool){wanted.repeat, schemas[INPUT], schemas[OUTPUT]};
}
