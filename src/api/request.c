#include "api/request.h"

#include "api/endpoint.h"
#include "api/fields.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/upload.h"
#include "base/url.h"

enum { MOST_CHOICES = 1 << 20 };

#define DOUBLED_MODEL "The request names its model twice."
#define DOUBLED_STREAM "The request has the field stream twice."
#define LONG_MODEL "The model's name is longer than 2048 bytes."

/* What is gathered from the top-level fields of a body. */
struct survey {
    struct request_facts *facts;
    struct bytes model;
    size_t models;
    size_t streams;
    bool stream;
    bool acts; /* running it changes something that outlives the call */
    int64_t prompts;
};

enum repeat repeat_of_method(struct bytes method)
{
    if (bytes_is(method, "GET") || bytes_is(method, "HEAD") || bytes_is(method, "OPTIONS"))
        return REPEAT_SAFE;
    bool idempotent = bytes_is(method, "PUT") || bytes_is(method, "DELETE");
    return idempotent ? REPEAT_SAME_UPSTREAM : REPEAT_NEVER;
}

static void read_model(struct survey *survey, struct bytes value)
{
    survey->model = value;
}

static void read_stream(struct survey *survey, struct bytes value)
{
    /* Lenient servers stream for these too, and that must not count as their failure. */
    survey->stream = scan_is_true(value) || bytes_is(value, "1") ||
                     string_is_any(value, NAMES("true", "True", "1"));
}

static void read_choices(struct survey *survey, struct bytes value)
{
    int64_t count = 0;
    if (scan_int(value, &count))
        survey->facts->choices = earlier(later(count, 1), MOST_CHOICES);
}

static void read_generation_config(struct survey *survey, struct bytes value)
{
    read_choices(survey, scan_member(value, "candidateCount"));
    read_choices(survey, scan_member(value, "candidate_count"));
}

/* Each prompt of a list gets its own choices; a list of numbers is one prompt, as tokens. */
static void count_prompts(struct survey *survey, struct bytes value)
{
    struct bytes prompt;
    survey->prompts = 0;
    for (struct scan_cursor walk = scan_array(value);
         scan_next_item(&walk, &prompt) && scan_kind(prompt) != SCAN_NUMBER;)
        survey->prompts++;
}

static void read_action(struct survey *survey, struct bytes value)
{
    survey->acts |= !scan_is_empty(value);
}

static void read_tools(struct survey *survey, struct bytes tools)
{
    /* Schemas can be most of a request, and searching them is far cheaper than walking them. */
    if (!bytes_find(tools, BYTES("\"mcp\"")) && !bytes_find(tools, BYTES("\\u00")))
        return;
    struct bytes tool;
    for (struct scan_cursor walk = scan_array(tools); scan_next_item(&walk, &tool);)
        survey->acts |= scan_string_is(scan_member(tool, "type"), "mcp");
}

static void read_gemini_tools(struct survey *survey, struct bytes tools)
{
    struct bytes tool;
    for (struct scan_cursor walk = scan_array(tools); scan_next_item(&walk, &tool);) {
        struct bytes servers[2];
        scan_members(tool, NAMES("mcpServers", "mcp_servers"), COUNT_OF(servers), servers);
        survey->acts |= !scan_is_empty(servers[0]) || !scan_is_empty(servers[1]);
    }
}

/* value is an id, or an object that has one. */
static void read_state(struct survey *survey, struct bytes value)
{
    struct bytes id = scan_kind(value) == SCAN_OBJECT ? scan_member(value, "id") : value;
    if (text_length(id) == 0 || survey->facts->names_state)
        return;
    survey->facts->names_state = true;
    store_id(survey->facts->state_id, id);
}

static void read_conversation(struct survey *survey, struct bytes value)
{
    read_action(survey, value);
    read_state(survey, value);
}

static void read_stored_prompt(struct survey *survey, struct bytes value)
{
    read_state(survey, scan_member(value, "id"));
}

static void read_thread(struct survey *survey, struct bytes value)
{
    struct bytes previous = scan_member(value, "previous_message_id");
    survey->facts->continues_thread |= text_length(previous) > 0;
    read_state(survey, previous);
}

#define IN(dialect) (1U << DIALECT_##dialect)
#define ANYWHERE (~0U)

static const struct field {
    const char *name;
    unsigned dialects;
    void (*read)(struct survey *survey, struct bytes value);
} fields[] = {
    {"model", ANYWHERE, read_model},
    {"stream", ANYWHERE, read_stream},
    {"n", IN(CHAT) | IN(COMPLETIONS), read_choices},
    {"prompt", IN(COMPLETIONS), count_prompts},
    {"prompt", IN(RESPONSES), read_stored_prompt},
    {"generationConfig", IN(GEMINI), read_generation_config},
    {"generation_config", IN(GEMINI), read_generation_config},
    {"tools", IN(CHAT) | IN(RESPONSES), read_tools},
    {"tools", IN(GEMINI), read_gemini_tools},
    {"mcp_servers", ANYWHERE, read_action},
    {"background", IN(RESPONSES), read_action},
    {"conversation", IN(RESPONSES), read_conversation},
    {"conversation", IN(NONE), read_state},
    {"previous_response_id", IN(RESPONSES) | IN(NONE), read_state},
    {"thread", IN(MESSAGES), read_thread},
    {"container", IN(MESSAGES), read_state},
    {"cachedContent", IN(GEMINI), read_state},
    {"cached_content", IN(GEMINI), read_state},
    {"previous_interaction_id", IN(NONE), read_state},
    {"input_file_id", IN(NONE), read_state},
    {"training_file", IN(NONE), read_state},
    {"assistant_id", IN(NONE), read_state},
};

static enum scan_status survey_json(struct survey *survey, struct bytes body)
{
    unsigned dialect = 1U << survey->facts->dialect;
    struct bytes key;
    struct bytes value;
    struct scan_cursor walk = scan_object(body);
    while (scan_next_member(&walk, &key, &value)) {
        /* Servers in Go, such as Ollama, take "Model" for "model". */
        survey->models += scan_string_is_caseless(key, "model");
        survey->streams += scan_string_is_caseless(key, "stream");
        for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
            if ((field->dialects & dialect) && scan_string_is(key, field->name)) {
                field->read(survey, value);
                break;
            }
    }
    return walk.status;
}

static const char *read_form(struct upload *form, struct request_facts *facts)
{
    struct bytes model = NO_BYTES;
    size_t models = 0;
    size_t streams = 0;
    for (struct upload_part part; upload_next(form, &part);) {
        streams += bytes_is(part.name, "stream");
        if (bytes_is(part.name, "model") && models++ == 0)
            model = part.value;
    }
    if (model.len > REQUEST_MODEL_MAX)
        return LONG_MODEL;
    if (!facts->model_in_path)
        buffer_append(&facts->model, model);
    if (models > 1)
        return DOUBLED_MODEL;
    return streams > 1 ? DOUBLED_STREAM : NULL;
}

static bool takes_json(const struct request_facts *facts, const struct headers *headers)
{
    if (facts->endpoint == ENDPOINT_INFERENCE)
        return bytes_starts_with_caseless(headers_get(headers, "content-type"), "application/json");
    return facts->endpoint == ENDPOINT_CONVERSATION || facts->endpoint == ENDPOINT_EMBEDDINGS ||
           facts->endpoint == ENDPOINT_COUNT_TOKENS;
}

static const char *read_json(const struct headers *headers, struct bytes body,
                             struct request_facts *facts)
{
    enum { LONGEST_ESCAPE = 6 };
    struct survey survey = {.facts = facts};
    enum scan_status status = survey_json(&survey, body);
    facts->json = status == SCAN_OK;
    facts->choices = earlier(facts->choices * later(survey.prompts, 1), MOST_CHOICES);
    if (survey.acts)
        facts->repeat = REPEAT_NEVER;
    /* Only a conversation's events are understood; any other stream passes as plain bytes. */
    if (survey.stream && facts->dialect != DIALECT_NONE && facts->dialect != DIALECT_GEMINI)
        facts->framing = FRAMING_SSE;
    if (!facts->model_in_path) {
        if (text_length(survey.model) > LONGEST_ESCAPE * REQUEST_MODEL_MAX)
            return LONG_MODEL;
        scan_string_decode(survey.model, &facts->model);
    }

    if (status == SCAN_TOO_DEEP && takes_json(facts, headers))
        return "The request's JSON is nested more than 512 levels deep.";
    if (status != SCAN_OK && takes_json(facts, headers))
        return "The request's body is not a well-formed JSON object.";
    if (survey.models > 1)
        return DOUBLED_MODEL;
    return survey.streams > 1 ? DOUBLED_STREAM : NULL;
}

static const char *read_body(const struct headers *headers, struct bytes body,
                             struct request_facts *facts)
{
    struct upload form;
    if (facts->dialect == DIALECT_NONE && upload_open(headers, body, &form))
        return read_form(&form, facts);
    if (!body_is_compressed(headers))
        return read_json(headers, body, facts);
    /* Nothing shows that it runs no remote tools, as requests of these two APIs commonly do. */
    if (facts->dialect == DIALECT_RESPONSES || facts->dialect == DIALECT_MESSAGES)
        facts->repeat = REPEAT_NEVER;
    return NULL;
}

static enum api_family family_of_headers(const struct headers *headers)
{
    if (headers_get(headers, "anthropic-version").data)
        return FAMILY_ANTHROPIC;
    if (headers_get(headers, "x-goog-api-key").data ||
        headers_get(headers, "x-goog-api-client").data)
        return FAMILY_GEMINI;
    return FAMILY_HTTP;
}

static void read_stored_object(struct bytes method, const struct place *place,
                               struct request_facts *facts)
{
    /* Making something new is the one request that any provider can take. */
    facts->names_state = place->object.len > 0 || !bytes_is(method, "POST");
    struct buffer id = {0};
    url_decode(&id, facts->family == FAMILY_GEMINI ? place->object_name : place->object);
    if (id.len < STATE_ID_SIZE)
        bytes_store(facts->state_id, STATE_ID_SIZE, buffer_bytes(&id));
    buffer_free(&id);
}

static bool asks_for_stored_stream(struct bytes method, struct bytes query,
                                   const struct place *place)
{
    struct bytes stream = NO_BYTES;
    return bytes_starts_with(place->object_name, "responses/") && bytes_is(method, "GET") &&
           url_query_find(query, BYTES("stream"), &stream) &&
           (bytes_is_caseless(stream, "true") || bytes_is(stream, "1"));
}

const char *request_read(struct bytes method, struct bytes path, struct bytes query,
                         const struct headers *headers, struct bytes body,
                         struct request_facts *facts)
{
    struct place place = place_of(method, path);
    bool stateless = place.endpoint != ENDPOINT_OTHER && place.endpoint != ENDPOINT_STATE;
    *facts = (struct request_facts){
        .endpoint = place.endpoint,
        .dialect = place.dialect,
        .family = place.family != FAMILY_HTTP ? place.family : family_of_headers(headers),
        .repeat = stateless ? REPEAT_SAFE : repeat_of_method(method),
        .model_in_path = place.model.len > 0,
        .choices = 1,
    };
    url_decode(&facts->model, place.model);
    if (place.streams) {
        struct bytes alt = NO_BYTES;
        bool events = (url_query_find(query, BYTES("alt"), &alt) ||
                       url_query_find(query, BYTES("$alt"), &alt)) &&
                      bytes_is_caseless(alt, "sse");
        facts->framing = events ? FRAMING_SSE : FRAMING_ARRAY;
    }
    if (place.endpoint == ENDPOINT_STATE)
        read_stored_object(method, &place, facts);
    facts->streams_stored_response = asks_for_stored_stream(method, query, &place);

    const char *problem = read_body(headers, body, facts);
    if (facts->model.len <= REQUEST_MODEL_MAX)
        return problem;
    facts->model.len = 0;
    return LONG_MODEL;
}

void request_facts_free(struct request_facts *facts)
{
    buffer_free(&facts->model);
}
