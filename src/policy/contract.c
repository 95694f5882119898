#include "policy/contract.h"

#include "config/path_pattern.h"

bool operations_read_payload(const struct upstream *upstream)
{
    for (size_t i = 0; i < upstream->operation_count; i++)
        if (upstream->operations[i].when.count > 0)
            return true;
    return false;
}

static bool conditions_hold(const struct pair_list *when, const struct payload *payload)
{
    struct buffer value = {0};
    bool hold = true;
    for (size_t i = 0; hold && i < when->count; i++) {
        value.len = 0;
        hold = payload_field(payload, bytes_of(when->items[i].name), &value, NULL) &&
               bytes_match_glob(buffer_bytes(&value), when->items[i].value);
    }
    buffer_free(&value);
    return hold;
}

/* A path as either kind of server reads it. */
struct readings {
    struct buffer strict;
    struct buffer loose; /* only if they may differ */
    bool may_differ;
};

static bool is_addressed(const struct operation *operation, const struct tool_request *request,
                         const struct readings *path)
{
    if (operation->tool)
        return request->tool.len > 0 && bytes_match_glob(request->tool, operation->tool);
    if (operation->method && !bytes_is_caseless(request->method, operation->method))
        return false;
    return path_matches(buffer_bytes(&path->strict), operation->path) ||
           (path->may_differ && path_matches(buffer_bytes(&path->loose), operation->path));
}

const struct operation *operation_find(const struct upstream *upstream,
                                       const struct tool_request *request)
{
    if (upstream->operation_count == 0)
        return NULL;
    struct readings path = {0};
    path_fold(request->path, &path.strict);
    path.may_differ =
        bytes_find(request->path, BYTES("%")) || bytes_find(request->path, BYTES(";"));
    if (path.may_differ)
        path_fold_loosely(request->path, &path.loose);
    bool is_compressed = request->headers && body_is_compressed(request->headers);
    const struct operation *found = NULL;
    for (size_t i = 0; !found && i < upstream->operation_count; i++) {
        const struct operation *operation = &upstream->operations[i];
        if (is_addressed(operation, request, &path) &&
            (is_compressed || conditions_hold(&operation->when, &request->payload)))
            found = operation;
    }
    buffer_free(&path.strict);
    buffer_free(&path.loose);
    return found;
}

static bool glob_covers(const char *wide, const char *narrow)
{
    if (strchr(wide, '?') && strchr(narrow, '*'))
        return strcmp(wide, narrow) == 0;
    return bytes_match_glob(bytes_of(narrow), wide);
}

static bool condition_follows(const struct pair *condition, const struct pair_list *given)
{
    for (size_t i = 0; i < given->count; i++)
        if (strcmp(given->items[i].name, condition->name) == 0 &&
            glob_covers(condition->value, given->items[i].value))
            return true;
    return false;
}

bool operation_hides(const struct operation *earlier, const struct operation *later)
{
    if (earlier->method && !bytes_is(bytes_of(later->method), earlier->method))
        return false;
    if (earlier->tool ? !glob_covers(earlier->tool, later->tool)
                      : !path_matches(bytes_of(later->path), earlier->path))
        return false;
    for (size_t i = 0; i < earlier->when.count; i++)
        if (!condition_follows(&earlier->when.items[i], &later->when))
            return false;
    return true;
}
