/* job.h: one request being translated or mended. The first problem sticks, so the code that reads
 * and writes reports what it finds and goes on; its loops ask job_goes_on. */
#pragma once
#include "translate/arena.h"
#include "translate/marks.h"
#include "translate/text.h"
#include "translate/translate.h"

/* Where in the client's request something stands, as in messages[3].content[1]. */
struct place {
    const char *object; /* optional, as is the list: a top-level field */
    const char *list;
    const char *inner_list;
    uint32_t index;
    uint32_t inner_index;
};

struct job {
    const struct translation_order *order;
    struct quirks quirks;
    struct maker maker; /* the target */
    uint64_t seed;
    struct arena arena;
    struct place at;
    struct buffer out;
    struct buffer scratch;
    size_t buffers_charged;
    enum translate_result result; /* TRANSLATE_DONE until there is a problem */
    char problem[DETAIL_SIZE];
};

void job_start(struct job *job, const struct translation_order *order);

/* Makes room for output of about this size, if the budget allows. Returns as job_goes_on. */
bool job_reserve(struct job *job, size_t size);

/* Frees all, and hands over the outcome. */
enum translate_result job_finish(struct job *job, struct translated_request *out);

/* Also charges what has been written since the last call. */
bool job_goes_on(struct job *job);

/* field, which is optional, is below job->at. Both texts are ours. */
void job_unable(struct job *job, const char *field, const char *why);
void job_malformed(struct job *job, const char *field, const char *why);

/* For a type or a field name of the client's, as a JSON string: it is quoted only if it is a
 * plain word. A type that is no string is malformed. */
void job_unable_type(struct job *job, struct bytes type);
void job_unable_field(struct job *job, struct bytes key, const char *why);

static inline bool job_has(const struct job *job, enum quirk quirk)
{
    return job->quirks.flags & quirk;
}

/* A server of OpenAI's API whose model we do not know is most likely Azure's. */
static inline bool job_is_for_openai(const struct job *job)
{
    return job_has(job, TAKES_OPENAI_EXTRAS) ||
           (!job->quirks.provider && job->order->target->upstream->api == API_OPENAI);
}

static inline struct table job_table(struct job *job)
{
    return (struct table){.arena = &job->arena, .seed = job->seed};
}

/* Whether value is of that kind. If not it is malformed, though job_optional allows null or none.
 */
bool job_require(struct job *job, const char *field, struct bytes value, enum scan_kind kind);
bool job_optional(struct job *job, const char *field, struct bytes value, enum scan_kind kind);

/* A required string, as a span or decoded. Both live as long as the job. */
struct bytes job_span(struct job *job, const char *field, struct bytes value);
struct bytes job_name(struct job *job, const char *field, struct bytes value);

/* An optional positive integer; 0 when there is none. */
int64_t job_count(struct job *job, const char *field, struct bytes value);

/* Walks an optional array of the request, keeping job->at on its items. */
struct items {
    struct scan_cursor cursor;
    struct place around;
    const char *name;
    uint32_t count;
};

struct items job_items(struct job *job, const char *name, struct bytes array);

/* False at the end, on a problem, and at an item that is no object, which is malformed. */
bool job_next(struct job *job, struct items *items, struct bytes *item);
bool job_next_of_any_kind(struct job *job, struct items *items, struct bytes *item);

/* Whether the target's `drop` names this top-level key, a JSON string. */
bool job_drops_field(const struct job *job, struct bytes key);

/* Whether the target's drop_tools names this JSON string, or the family that it belongs to:
 * web_search covers web_search_20250305 and web_search_call. */
bool job_drops_tool(const struct job *job, struct bytes type_or_name);

/* The value that the target's `set` gives a field, or nothing. */
struct bytes job_set_value(const struct job *job, const char *field);

/* Each is for something that the request has, and skips a target that cannot honour it. */
void job_check_media(struct job *job, bool image, bool document);
void job_check_tools(struct job *job, size_t count, bool forced);
void job_check_stop(struct job *job, const char *field);
void job_check_schema(struct job *job, const char *field);
