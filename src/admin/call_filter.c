#include "admin/call_filter.h"

#include "base/alloc.h"
#include "base/duration.h"
#include "base/url.h"

#include <stdlib.h>

enum field {
    FIELD_OUTCOME,
    FIELD_CLASS,
    FIELD_STATUS,
    FIELD_ROUTE,
    FIELD_UPSTREAM,
    FIELD_MODEL,
    FIELD_TENANT,
    FIELD_SESSION,
    FIELD_TRACE_ID,
    FIELD_SLOWER_THAN,
    FIELD_LIMIT,
    FIELD_COUNT,
};

/* The names that a word in the query may be. */
struct choices {
    const char *what;
    unsigned count;
    const char *(*name)(unsigned index);
};

static const char *field_choice(unsigned index)
{
    static const char *const names[FIELD_COUNT] = {
        [FIELD_OUTCOME] = "outcome",   [FIELD_CLASS] = "class",
        [FIELD_STATUS] = "status",     [FIELD_ROUTE] = "route",
        [FIELD_UPSTREAM] = "upstream", [FIELD_MODEL] = "model",
        [FIELD_TENANT] = "tenant",     [FIELD_SESSION] = "session",
        [FIELD_TRACE_ID] = "trace_id", [FIELD_SLOWER_THAN] = "slower_than",
        [FIELD_LIMIT] = "limit",
    };
    return names[index];
}

static const char *outcome_choice(unsigned index)
{
    return outcome_name(index);
}

static const char *class_choice(unsigned index)
{
    return class_rule(index)->name;
}

static const struct choices fields = {"filter", FIELD_COUNT, field_choice};
static const struct choices outcomes = {"outcome", OUTCOME_CANCELLED + 1, outcome_choice};
static const struct choices classes = {"class", CLASS_COUNT, class_choice};

static bool choose(const struct choices *choices, struct bytes word, unsigned *index,
                   struct buffer *problem)
{
    for (*index = 0; *index < choices->count; ++*index)
        if (bytes_is_caseless(word, choices->name(*index)))
            return true;
    buffer_printf(problem, "Unknown %s \"%.*s\". Use one of:", choices->what,
                  BYTES_ARG(bytes_take(word, NAME_SIZE)));
    for (unsigned i = 0; i < choices->count; i++)
        buffer_printf(problem, " %s%c", choices->name(i), i + 1 < choices->count ? ',' : '.');
    return false;
}

static bool read_set(const struct choices *choices, struct bytes list, unsigned *set,
                     struct buffer *problem)
{
    do {
        unsigned index = 0;
        if (!choose(choices, bytes_trim(bytes_split(&list, ',')), &index, problem))
            return false;
        *set |= 1U << index;
    } while (list.len > 0);
    return true;
}

static bool require(bool holds, const char *otherwise, struct buffer *problem)
{
    if (!holds)
        buffer_append_text(problem, otherwise);
    return holds;
}

static bool read_status(struct call_filter *filter, struct bytes text)
{
    bool range = bytes_is_caseless(bytes_skip(text, 1), "xx");
    int64_t number = 0;
    if (text.len != 3 || !bytes_to_int(range ? bytes_take(text, 1) : text, &number))
        return false;
    filter->lowest_status = range ? number * 100 : number;
    filter->highest_status = range ? number * 100 + 99 : number;
    return filter->lowest_status >= 100;
}

static bool read_limit(struct call_filter *filter, struct bytes text)
{
    int64_t number = 0;
    bool valid = bytes_to_int(text, &number) && number >= 1 && number <= FILTER_MAX_LIMIT;
    filter->limit = valid ? (size_t)number : 0;
    return valid;
}

static bool read_text(char **field, struct bytes text, struct buffer *problem)
{
    *field = bytes_copy(text);
    return require(strlen(*field) == text.len, "A filter cannot hold a NUL byte.", problem);
}

static bool read_field(struct call_filter *filter, enum field field, struct bytes value,
                       struct buffer *problem)
{
    switch (field) {
    case FIELD_OUTCOME:
        return read_set(&outcomes, value, &filter->outcomes, problem);
    case FIELD_CLASS:
        return read_set(&classes, value, &filter->classes, problem);
    case FIELD_STATUS:
        return require(read_status(filter, value), "status takes a code such as 503, or 5xx.",
                       problem);
    case FIELD_ROUTE:
        return read_text(&filter->route, value, problem);
    case FIELD_UPSTREAM:
        return read_text(&filter->upstream, value, problem);
    case FIELD_MODEL:
        return read_text(&filter->model, value, problem);
    case FIELD_TENANT:
        return read_text(&filter->tenant, value, problem);
    case FIELD_SESSION:
        return read_text(&filter->session, value, problem);
    case FIELD_TRACE_ID:
        return read_text(&filter->trace_id, value, problem);
    case FIELD_SLOWER_THAN:
        return require(duration_parse(value, &filter->slower_than_ms),
                       "slower_than takes a duration such as 250ms or 5s.", problem);
    default:
        return require(read_limit(filter, value), "limit takes a number from 1 to 1000.", problem);
    }
}

/* Clients' libraries encode a query as a form, with a plus for a space. */
static struct bytes decode(struct bytes text, struct buffer *out)
{
    out->len = 0;
    for (bool more = text.len > 0; more;) {
        more = bytes_find(text, BYTES("+")) != NULL;
        url_decode(out, bytes_split(&text, '+'));
        if (more)
            buffer_append_char(out, ' ');
    }
    return bytes_trim(buffer_bytes(out));
}

bool call_filter_parse(struct call_filter *filter, struct bytes query, struct buffer *problem)
{
    *filter = (struct call_filter){
        .highest_status = INT64_MAX, .slower_than_ms = -1, .limit = FILTER_DEFAULT_LIMIT};
    struct buffer scratch = {0};
    bool seen[FIELD_COUNT] = {0};
    bool valid = true;
    while (valid && query.len > 0) {
        struct bytes pair = bytes_split(&query, '&');
        if (pair.len == 0)
            continue;
        unsigned field = 0;
        valid = choose(&fields, decode(bytes_split(&pair, '='), &scratch), &field, problem);
        if (valid && seen[field]) {
            buffer_printf(problem, "%s is given twice.", field_choice(field));
            valid = false;
        } else if (valid) {
            seen[field] = true;
            valid = read_field(filter, field, decode(pair, &scratch), problem);
        }
    }
    buffer_free(&scratch);
    return valid;
}

void call_filter_free(struct call_filter *filter)
{
    free(filter->route);
    free(filter->upstream);
    free(filter->model);
    free(filter->tenant);
    free(filter->session);
    free(filter->trace_id);
}

static bool text_matches(const char *wanted, const char *text)
{
    return !wanted || strcmp(wanted, text ? text : "") == 0;
}

/* One attempt has to match them all, so that upstream=a&class=timeout means a timeout at a. */
static bool attempts_match(const struct call_filter *filter, const struct ledger *ledger)
{
    bool asked_for_model = text_matches(filter->model, ledger->model);
    if (asked_for_model && !filter->upstream && !filter->classes)
        return true;
    for (size_t i = 0; i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        if (step->kind == STEP_ATTEMPT && text_matches(filter->upstream, step->upstream) &&
            (asked_for_model || text_matches(filter->model, step->model)) &&
            (!filter->classes || filter->classes & 1U << step->verdict.class))
            return true;
    }
    return false;
}

bool call_filter_matches(const struct ledger *ledger, const void *context)
{
    const struct call_filter *filter = context;
    return (!filter->outcomes || filter->outcomes & 1U << ledger->outcome) &&
           ledger->status >= filter->lowest_status && ledger->status <= filter->highest_status &&
           ledger->ended_ms - ledger->started_ms > filter->slower_than_ms &&
           text_matches(filter->route, ledger->route) &&
           text_matches(filter->tenant, ledger->tenant) &&
           text_matches(filter->session, ledger->session) &&
           text_matches(filter->trace_id, ledger->trace_id) && attempts_match(filter, ledger);
}
