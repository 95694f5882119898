#include "api/facts.h"

#include "api/fields.h"
#include "base/clock.h"

/* Far above any real call. A larger count is nonsense, and would ruin every total it entered. */
#define MOST_TOKENS INT64_C(1000000000)

enum { NOT_GIVEN = -1 };

static int64_t count_of(struct bytes value)
{
    int64_t count = 0;
    return scan_int(value, &count) && count >= 0 && count <= MOST_TOKENS ? count : NOT_GIVEN;
}

static int64_t count_or_zero(struct bytes value)
{
    return later(count_of(value), 0);
}

void facts_note_id(struct answer_facts *facts, struct bytes id)
{
    if (!facts->id[0])
        store_id(facts->id, id);
}

void facts_add_output(struct answer_facts *facts, size_t bytes)
{
    facts->output_bytes += bytes;
    if (bytes > 0)
        facts->output_reported = false;
}

/* Every prompt has a token, so a server that reports none is sending placeholders. */
static void set_counts(struct answer_facts *facts, int64_t all_input, int64_t cached,
                       int64_t written, int64_t output)
{
    struct usage *usage = &facts->usage;
    if (all_input > 0) {
        usage->cached_input = earlier(cached, all_input);
        usage->cache_write = earlier(written, all_input - usage->cached_input);
        usage->input = all_input - usage->cached_input - usage->cache_write;
        facts->input_reported = true;
    }
    if (output > 0 || (output == 0 && facts->input_reported)) {
        usage->output = output;
        facts->output_reported = true;
    }
}

void facts_read_openai_usage(struct answer_facts *facts, struct bytes usage)
{
    enum { PROMPT, INPUT, COMPLETION, OUTPUT, TOTAL, PROMPT_PARTS, INPUT_PARTS, HITS, CACHED, ALL };
    static const char *const names[ALL] = {
        "prompt_tokens", "input_tokens",          "completion_tokens",    "output_tokens",
        "total_tokens",  "prompt_tokens_details", "input_tokens_details", "prompt_cache_hit_tokens",
        "cached_tokens"};
    struct bytes field[ALL];
    if (scan_kind(usage) != SCAN_OBJECT)
        return;
    scan_members(usage, names, ALL, field);
    int64_t input = later(count_of(field[PROMPT]), count_of(field[INPUT]));
    int64_t output = later(count_of(field[COMPLETION]), count_of(field[OUTPUT]));
    int64_t total = count_of(field[TOTAL]);
    if (input == NOT_GIVEN && total != NOT_GIVEN)
        input = total - later(output, 0);
    /* xAI and Gemini count reasoning in the total alone. */
    if (input > 0 && total >= input)
        output = later(output, total - input);

    struct bytes parts =
        scan_is_empty(field[PROMPT_PARTS]) ? field[INPUT_PARTS] : field[PROMPT_PARTS];
    int64_t cached = later(count_or_zero(scan_member(parts, "cached_tokens")),
                           later(count_of(field[HITS]), count_of(field[CACHED])));
    set_counts(facts, input, cached, count_or_zero(scan_member(parts, "cache_write_tokens")),
               output);
}

void facts_read_anthropic_usage(struct answer_facts *facts, struct bytes usage)
{
    enum { INPUT, READ, WRITTEN, OUTPUT, ALL };
    static const char *const names[ALL] = {"input_tokens", "cache_read_input_tokens",
                                           "cache_creation_input_tokens", "output_tokens"};
    struct bytes field[ALL];
    scan_members(usage, names, ALL, field);
    int64_t counts[OUTPUT] = {facts->usage.input, facts->usage.cached_input,
                              facts->usage.cache_write};
    for (size_t i = 0; i < OUTPUT; i++)
        if (count_of(field[i]) != NOT_GIVEN)
            counts[i] = count_of(field[i]);
    set_counts(facts, counts[INPUT] + counts[READ] + counts[WRITTEN], counts[READ], counts[WRITTEN],
               count_of(field[OUTPUT]));
}

void facts_read_gemini_usage(struct answer_facts *facts, struct bytes usage)
{
    enum { PROMPT, TOOL_PROMPT, CACHED, CANDIDATES, THOUGHTS, ALL };
    static const char *const names[ALL] = {"promptTokenCount", "toolUsePromptTokenCount",
                                           "cachedContentTokenCount", "candidatesTokenCount",
                                           "thoughtsTokenCount"};
    struct bytes field[ALL];
    if (scan_kind(usage) != SCAN_OBJECT)
        return;
    scan_members(usage, names, ALL, field);
    int64_t output = count_or_zero(field[CANDIDATES]) + count_or_zero(field[THOUGHTS]);
    /* Zero is left out, but so are the counts of early chunks. */
    if (output == 0 && facts->output_bytes > 0)
        output = NOT_GIVEN;
    set_counts(facts, count_or_zero(field[PROMPT]) + count_or_zero(field[TOOL_PROMPT]),
               count_or_zero(field[CACHED]), 0, output);
}

void facts_read_counts(struct answer_facts *facts, struct bytes input, struct bytes output)
{
    set_counts(facts, count_of(input), 0, 0, count_of(output));
}
