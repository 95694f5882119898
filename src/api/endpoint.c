#include "api/endpoint.h"

#include "api/fields.h"
#include "base/alloc.h"
#include "base/url.h"

#include <ctype.h>

struct action {
    const char *name;
    enum endpoint endpoint;
    enum api_family family;
    enum dialect dialect;
};

/* How the path of a POST ends. The first that matches wins. */
static const struct action endings[] = {
    {"/chat/completions", ENDPOINT_CONVERSATION, FAMILY_OPENAI, DIALECT_CHAT},
    {"/messages", ENDPOINT_CONVERSATION, FAMILY_ANTHROPIC, DIALECT_MESSAGES},
    {"/responses", ENDPOINT_CONVERSATION, FAMILY_OPENAI, DIALECT_RESPONSES},
    {"/completions", ENDPOINT_CONVERSATION, FAMILY_OPENAI, DIALECT_COMPLETIONS},
    {"/embeddings", ENDPOINT_EMBEDDINGS, FAMILY_OPENAI, DIALECT_NONE},
    {"/api/embed", ENDPOINT_EMBEDDINGS, FAMILY_OPENAI, DIALECT_NONE},
    {"/messages/count_tokens", ENDPOINT_COUNT_TOKENS, FAMILY_ANTHROPIC, DIALECT_NONE},
    {"/responses/input_tokens", ENDPOINT_COUNT_TOKENS, FAMILY_OPENAI, DIALECT_NONE},
    {"/tokenize", ENDPOINT_COUNT_TOKENS, FAMILY_OPENAI, DIALECT_NONE},
    {"/responses/compact", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/images/generations", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/images/edits", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/images/variations", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/audio/speech", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/audio/transcriptions", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/audio/translations", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/moderations", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/rerank", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/ocr", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/api/chat", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/api/generate", ENDPOINT_INFERENCE, FAMILY_OPENAI, DIALECT_NONE},
    {"/v1/complete", ENDPOINT_INFERENCE, FAMILY_ANTHROPIC, DIALECT_NONE},
};

/* What follows the colon in Google's .../models/NAME:VERB. */
static const struct action verbs[] = {
    {"generateContent", ENDPOINT_CONVERSATION, FAMILY_GEMINI, DIALECT_GEMINI},
    {"streamGenerateContent", ENDPOINT_CONVERSATION, FAMILY_GEMINI, DIALECT_GEMINI},
    {"countTokens", ENDPOINT_COUNT_TOKENS, FAMILY_GEMINI, DIALECT_NONE},
    {"embedContent", ENDPOINT_EMBEDDINGS, FAMILY_GEMINI, DIALECT_NONE},
    {"batchEmbedContents", ENDPOINT_EMBEDDINGS, FAMILY_GEMINI, DIALECT_NONE},
    {"predict", ENDPOINT_INFERENCE, FAMILY_GEMINI, DIALECT_NONE},
    {"rawPredict", ENDPOINT_INFERENCE, FAMILY_GEMINI, DIALECT_NONE},
    {"streamRawPredict", ENDPOINT_INFERENCE, FAMILY_GEMINI, DIALECT_NONE},
    {"predictLongRunning", ENDPOINT_STATE, FAMILY_GEMINI, DIALECT_NONE},
    {"batchGenerateContent", ENDPOINT_STATE, FAMILY_GEMINI, DIALECT_NONE},
    {"asyncBatchEmbedContent", ENDPOINT_STATE, FAMILY_GEMINI, DIALECT_NONE},
};

static const char *const collections[] = {
    "files",         "batches",        "responses",        "completions",
    "conversations", "vector_stores",  "threads",          "assistants",
    "uploads",       "containers",     "fine_tuning",      "jobs",
    "evals",         "videos",         "skills",           "agents",
    "sessions",      "cachedContents", "fileSearchStores", "interactions",
    "operations",    "tunedModels",    "environments",     NULL};

static bool is_any(struct bytes text, const char *const *names)
{
    for (; *names; names++)
        if (bytes_is(text, *names))
            return true;
    return false;
}

static struct bytes between(const char *start, const char *end)
{
    return (struct bytes){start, (size_t)(end - start)};
}

/* Takes the last segment, and its slash, off the path. */
static struct bytes pop_segment(struct bytes *path)
{
    size_t start = path->len;
    while (start > 0 && path->data[start - 1] != '/')
        start--;
    struct bytes segment = bytes_skip(*path, start);
    path->len = start > 0 ? start - 1 : 0;
    return segment;
}

/* What follows the last segment of one of these names. */
static struct bytes after_segment(struct bytes path, const char *const *names)
{
    for (struct bytes head = path; head.len > 0;) {
        size_t end = head.len;
        if (is_any(pop_segment(&head), names))
            return bytes_skip(path, end + 1);
    }
    return NO_BYTES;
}

/* Leaves out the route's own path, as far as a version shows where that ends. */
static struct bytes after_version(struct bytes path, struct bytes *version)
{
    struct bytes head = path;
    pop_segment(&head);
    while (head.len > 0) {
        size_t end = head.len;
        *version = pop_segment(&head);
        if (version->len >= 2 && version->data[0] == 'v' &&
            isdigit((unsigned char)version->data[1]))
            return bytes_skip(path, end);
    }
    *version = NO_BYTES;
    return path;
}

/* Takes ":VERB" off the path, if it has one. Some clients escape the colon. */
static struct bytes pop_verb(struct bytes *path)
{
    size_t start = path->len;
    while (start > 0 && isalnum((unsigned char)path->data[start - 1]))
        start--;
    struct bytes verb = bytes_skip(*path, start);
    char separator = start > 0 ? path->data[start - 1] : '/';
    if (separator == '%' && bytes_starts_with_caseless(verb, "3a"))
        verb = bytes_skip(verb, 2);
    else if (separator != ':')
        return NO_BYTES;
    path->len = start - 1;
    return verb;
}

static struct place place_for(const struct action *action)
{
    return (struct place){
        .endpoint = action->endpoint, .dialect = action->dialect, .family = action->family};
}

static struct place find_verb(struct bytes path)
{
    struct bytes verb = pop_verb(&path);
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (!bytes_is(verb, verbs[i].name))
            continue;
        struct place place = place_for(&verbs[i]);
        place.streams = bytes_is(verb, "streamGenerateContent");
        place.model = after_segment(path, NAMES("models", "tunedModels"));
        return place;
    }
    return (struct place){.family = FAMILY_HTTP};
}

/* Adding a message to a stored thread ends just as a call to Anthropic does. */
static bool is_below_stored_object(struct bytes path)
{
    struct bytes version;
    path = after_version(path, &version);
    pop_segment(&path);
    pop_segment(&path);
    return is_any(pop_segment(&path), NAMES("threads", "conversations", "sessions"));
}

static struct place find_action(struct bytes path)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (bytes_ends_with(path, endings[i].name) &&
            !(endings[i].dialect == DIALECT_MESSAGES && is_below_stored_object(path)))
            return place_for(&endings[i]);
    return find_verb(path);
}

/* The outermost object counts: vector_stores/A/files/B is wherever A is. */
static bool find_stored(struct bytes path, struct place *place)
{
    struct bytes collection = NO_BYTES;
    while (path.len > 0) {
        struct bytes segment = bytes_split(&path, '/');
        pop_verb(&segment);
        if (is_any(segment, collections)) {
            collection = segment;
        } else if (collection.len > 0 && segment.len > 0) {
            place->object = segment;
            place->object_name = between(collection.data, segment.data + segment.len);
            break;
        }
    }
    return collection.len > 0;
}

static struct bytes without_end_slashes(struct bytes path)
{
    while (path.len > 0 && path.data[path.len - 1] == '/')
        path.len--;
    return path;
}

struct place place_of(struct bytes method, struct bytes path)
{
    path = without_end_slashes(path);
    bool posts = bytes_is(method, "POST");
    struct place place = posts ? find_action(path) : (struct place){.family = FAMILY_HTTP};
    if (place.endpoint != ENDPOINT_OTHER)
        return place;

    struct bytes version;
    path = after_version(path, &version);
    bool reads = bytes_is(method, "GET") || bytes_is(method, "HEAD");
    struct bytes model = after_segment(path, NAMES("models"));
    if (reads && bytes_ends_with(path, "/models")) {
        place.endpoint = ENDPOINT_MODEL_LIST;
    } else if (find_stored(path, &place)) {
        place.endpoint = ENDPOINT_STATE;
    } else if (reads && model.len > 0) {
        place.endpoint = ENDPOINT_MODEL_INFO;
        place.model = model;
    } else {
        return place;
    }
    if (bytes_is(version, "v1beta") || bytes_is(version, "v1alpha"))
        place.family = bytes_starts_with(path, "/openai/") ? FAMILY_OPENAI : FAMILY_GEMINI;
    return place;
}

enum dialect dialect_of_path(struct bytes path)
{
    return find_action(without_end_slashes(path)).dialect;
}

void request_path_with_model(struct bytes path, struct bytes model, struct buffer *out)
{
    struct bytes old = find_verb(without_end_slashes(path)).model;
    if (old.len == 0)
        old = after_segment(without_end_slashes(path), NAMES("models"));
    if (old.len == 0) {
        buffer_append(out, path);
        return;
    }
    /* Google's own lists and documents spell a model with its collection. */
    if (bytes_starts_with(model, "models/"))
        model = bytes_skip(model, strlen("models/"));
    buffer_append(out, between(path.data, old.data));
    url_encode(out, model, "@");
    buffer_append(out, between(old.data + old.len, path.data + path.len));
}
