#include "api/dialect_rules.h"
#include "api/facts.h"
#include "api/fields.h"

#include <assert.h>

bool answer_is_plain_error(struct bytes body)
{
    enum { ERROR, OBJECT, TYPE, ID, NAME, ALL };
    static const char *const names[ALL] = {"error", "object", "type", "id", "name"};
    struct bytes field[ALL];
    struct bytes wrapped = scan_first_item(body); /* as Gemini's OpenAI endpoint sends errors */
    if (scan_members(wrapped.len > 0 ? wrapped : body, names, ALL, field) != SCAN_OK)
        return false;
    if (scan_string_is(field[OBJECT], "error") || scan_string_is(field[TYPE], "error"))
        return true;
    /* A stored job that failed has an error too, and reading it is no failure. */
    return !scan_is_empty(field[ERROR]) && field[OBJECT].len + field[ID].len + field[NAME].len == 0;
}

enum {
    ID,
    NAME,
    UPLOADED,
    USAGE,
    GEMINI_USAGE,
    OLLAMA_INPUT,
    OLLAMA_OUTPUT,
    DATA,
    EMBEDDING,
    EMBEDDINGS,
    ERROR,
    FIELDS
};

static enum answer_kind read_other(enum endpoint endpoint, struct bytes body,
                                   struct answer_facts *facts)
{
    static const char *const names[FIELDS] = {
        "id",         "name", "file",      "usage",      "usageMetadata", "prompt_eval_count",
        "eval_count", "data", "embedding", "embeddings", "error"};
    bool vectors = endpoint == ENDPOINT_EMBEDDINGS;
    struct bytes field[FIELDS];
    if (scan_members(body, names, FIELDS, field) != SCAN_OK) {
        struct bytes list;
        bool bare_vectors = vectors && scan_document(body, &list) == SCAN_OK &&
                            scan_kind(scan_first_item(list)) == SCAN_ARRAY;
        return vectors && !bare_vectors ? ANSWER_INVALID : ANSWER_GOOD;
    }
    facts_note_id(facts, field[ID]);
    facts_note_id(facts, field[NAME]);
    facts_note_id(facts, scan_member(field[UPLOADED], "name")); /* Gemini */
    /* A stored answer's tokens were counted when it was made. */
    if (endpoint != ENDPOINT_STATE) {
        facts_read_openai_usage(facts, field[USAGE]);
        facts_read_gemini_usage(facts, field[GEMINI_USAGE]);
        facts_read_counts(facts, field[OLLAMA_INPUT], field[OLLAMA_OUTPUT]);
    }
    if (!vectors)
        return ANSWER_GOOD;
    facts->output_reported = true; /* vectors are not tokens */
    if (!scan_is_empty(field[ERROR]))
        return ANSWER_ERROR;
    bool listed = scan_kind(field[DATA]) == SCAN_ARRAY && !scan_is_empty(field[DATA]);
    return listed || is_truthy(field[EMBEDDING]) || is_truthy(field[EMBEDDINGS]) ? ANSWER_GOOD
                                                                                 : ANSWER_INVALID;
}

enum answer_kind answer_read(enum endpoint endpoint, enum dialect dialect, struct bytes body,
                             struct answer_facts *facts)
{
    /* Spares a second pass over large answers, which no bare error is. */
    enum { LARGEST_PLAIN_ERROR = 64 * 1024 };
    *facts = (struct answer_facts){0};
    bool conversation = endpoint == ENDPOINT_CONVERSATION && dialect != DIALECT_NONE;
    enum answer_kind kind = conversation ? dialect_rules(dialect)->read_answer(body, facts)
                                         : read_other(endpoint, body, facts);
    bool unproven = !conversation && endpoint != ENDPOINT_EMBEDDINGS;
    bool in_doubt = kind == ANSWER_INVALID || (unproven && body.len <= LARGEST_PLAIN_ERROR);
    return in_doubt && answer_is_plain_error(body) ? ANSWER_ERROR : kind;
}

void answer_as_stream(enum dialect dialect, enum framing framing, struct bytes body,
                      struct buffer *out)
{
    assert(dialect != DIALECT_NONE);
    struct bytes answer = bytes_trim(without_byte_order_mark(body));
    if (framing != FRAMING_ARRAY) {
        dialect_rules(dialect)->write_answer(answer, out);
        return;
    }
    buffer_append_char(out, '[');
    buffer_append(out, answer);
    buffer_append_char(out, ']');
}
