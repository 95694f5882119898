/* What Redis says of its own settings, where they break the store's promises. */
#include "base/alloc.h"
#include "state/shared.h"

/* An ACL may forbid INFO. Scripts cannot ask CONFIG, so appendfsync stays unknown. */
static const char SURVEY[] =
    "local function field(section, name)\n"
    "  local text = redis.pcall('INFO', section)\n"
    "  return type(text) == 'string' and text:match('\\n' .. name .. ':([%w-]+)') or ''\n"
    "end\n"
    "return {field('memory', 'used_memory'), field('memory', 'maxmemory'),\n"
    "        field('memory', 'maxmemory_policy'), field('persistence', 'aof_enabled')}";

enum { EVICTS, FORGETS, SHORT_OF_MEMORY };

static const char *const WARNINGS[STORE_WARNING_KINDS] = {
    "Redis evicts keys when it is full, so a side effect may run twice: set its maxmemory-policy "
    "to noeviction",
    "Redis forgets keys when it restarts, so a side effect may run twice: set its appendonly to "
    "yes, and appendfsync to always",
    "Redis has used three quarters of its maxmemory, so only side effects are recorded: raise it, "
    "or shorten remember",
};

struct survey {
    bool applies[STORE_WARNING_KINDS];
};

static void read_survey(void *context, const struct redis_reply *reply)
{
    int64_t used = redis_int(redis_item(reply, 0), 0);
    int64_t most = redis_int(redis_item(reply, 1), 0);
    struct bytes policy = redis_text(redis_item(reply, 2));
    *(struct survey *)context = (struct survey){
        .applies = {[EVICTS] = most > 0 && !bytes_is(policy, "noeviction"),
                    [FORGETS] = redis_int(redis_item(reply, 3), 1) == 0,
                    [SHORT_OF_MEMORY] = most > 0 && used > most / 4 * 3},
    };
}

void shared_survey(struct store *store, struct buffer *lines)
{
    struct survey survey = {0};
    batch_eval(store->shared->batch, SURVEY, &(struct redis_args){0}, read_survey, &survey);
    if (batch_problem(store->shared->batch))
        return;
    store->shared->short_of_memory = survey.applies[SHORT_OF_MEMORY];
    for (size_t i = 0; i < COUNT_OF(WARNINGS); i++) {
        if (survey.applies[i] && !store->report.warnings[i])
            buffer_printf(lines, "breakwater: warning: %s.\n", WARNINGS[i]);
        store->report.warnings[i] = survey.applies[i] ? WARNINGS[i] : NULL;
    }
}
