#include "translate/quirks.h"

#include "base/alloc.h"
#include "base/scan.h"
#include "translate/text.h"

#include <ctype.h>

enum {
    LOW_TO_HIGH = 1 << EFFORT_LOW | 1 << EFFORT_MEDIUM | 1 << EFFORT_HIGH,
    OFF = 1 << EFFORT_NONE,
    MINIMAL = 1 << EFFORT_MINIMAL,
    XHIGH = 1 << EFFORT_XHIGH,
    MAX = 1 << EFFORT_MAX,
    PLAIN_MODEL_SIZE = 96,
};

/* Every row that matches applies, in order: its flags are added, and its other fields replace. */
struct row {
    const char *preset; /* optional */
    const char *models; /* optional: globs between spaces, on the name without a cloud's prefix */
    struct quirks has;
    unsigned lacks;
};

#define OPENAI_ONLY_FIELDS                                                \
    "store metadata service_tier safety_identifier verbosity prediction " \
    "prompt_cache_key prompt_cache_retention prompt_cache_options"

/* clang-format off */
static const struct row rows[] = {
    /* A Claude that is not listed is taken for a new one. */
    {.models = "claude-*",
     .has = {.provider = "anthropic", .ids = IDS_WORD, .max_tokens = 128000,
             .default_tokens = 32000, .efforts = LOW_TO_HIGH | XHIGH | MAX,
             .flags = NO_SAMPLING | NO_TOP_P_WITH_TEMPERATURE | NO_LAST_ASSISTANT_TURN |
                      NO_THINKING_BUDGET | ADAPTIVE_THINKING | REASONS_UNASKED | HIDES_THINKING}},
    {.models = "claude-opus-5?5* claude-sonnet-5?5* claude-fable-5?1* claude-fable-5?2*",
     .has = {.flags = NO_FORCED_TOOL | NO_THINKING_OFF}},
    {.models = "claude-fable-* claude-mythos-*", .has = {.flags = NO_THINKING_OFF}},
    {.models = "claude-*-4?7* claude-*-4?8*", .lacks = REASONS_UNASKED},
    {.models = "claude-*-4?6*", .has = {.efforts = LOW_TO_HIGH | MAX},
     .lacks = NO_SAMPLING | NO_THINKING_BUDGET | REASONS_UNASKED | HIDES_THINKING},
    {.models = "claude-3* claude-4* claude-*-4 claude-*-4?0* claude-*-4?1* claude-*-4?2025* "
               "claude-*-4?5*",
     .has = {.max_tokens = 64000, .flags = TAKES_PREFILL},
     .lacks = NO_SAMPLING | NO_LAST_ASSISTANT_TURN | NO_THINKING_BUDGET | ADAPTIVE_THINKING |
              REASONS_UNASKED | HIDES_THINKING},
    {.models = "claude-3* claude-4* claude-*-4 claude-*-4?0* claude-*-4?1* claude-*-4?2025* "
               "claude-*-4?5* claude-*-4?6* claude-*-4?7* claude-sonnet-5",
     .has = {.flags = NO_LATE_SYSTEM}},
    {.models = "claude-3* claude-*-4 claude-*-4?0* claude-*-4?2025*",
     .has = {.flags = NO_OUTPUT_SCHEMA}, .lacks = NO_TOP_P_WITH_TEMPERATURE},
    {.models = "claude-opus-4 claude-opus-4?0* claude-opus-4?1* claude-opus-4?2025*",
     .has = {.max_tokens = 32000}},
    {.models = "claude-3-haiku* claude-3-sonnet* claude-3-opus*",
     .has = {.max_tokens = 4096, .flags = NO_REASONING}},
    {.models = "claude-3?5*", .has = {.max_tokens = 8192, .flags = NO_REASONING}},

    {.models = "gpt-3* gpt-4* gpt-5* gpt-6* chatgpt-* codex-* o1* o3* o4*",
     .has = {.provider = "openai", .ids = IDS_UP_TO_40, .max_tools = 128,
             .flags = TAKES_OPENAI_EXTRAS | NO_REASONING_TEXT | NEEDS_PROPERTIES}},
    {.models = "gpt-3* gpt-4*", .has = {.max_tokens = 4096, .flags = NO_REASONING}},
    {.models = "gpt-4o* gpt-4.5* chatgpt-*", .has = {.max_tokens = 16384, .flags = NO_REASONING}},
    {.models = "gpt-4.1*", .has = {.max_tokens = 32768}},
    {.models = "o1* o3* o4* codex-*",
     .has = {.max_tokens = 100000, .efforts = LOW_TO_HIGH,
             .flags = NO_SAMPLING | REASONS_UNASKED | NEEDS_MAX_COMPLETION_TOKENS}},
    {.models = "gpt-5* gpt-6*",
     .has = {.max_tokens = 128000, .efforts = MINIMAL | LOW_TO_HIGH,
             .flags = NO_SAMPLING | REASONS_UNASKED | NEEDS_MAX_COMPLETION_TOKENS}},
    {.models = "gpt-5.*",
     .has = {.efforts = OFF | LOW_TO_HIGH | XHIGH, .flags = NO_SAMPLING_WITH_REASONING},
     .lacks = NO_SAMPLING},
    {.models = "gpt-5.1*", .has = {.efforts = OFF | LOW_TO_HIGH}},
    {.models = "gpt-5.1* gpt-5.2* gpt-5.3* gpt-5.4*", .lacks = REASONS_UNASKED},
    {.models = "gpt-5.5*", .has = {.flags = NO_SAMPLING}, .lacks = REASONS_UNASKED},
    {.models = "gpt-5.4* gpt-5.5* gpt-5.6* gpt-6*", .has = {.flags = NO_CHAT_TOOLS_WITH_REASONING}},
    {.models = "gpt-6*", .has = {.efforts = LOW_TO_HIGH | XHIGH | MAX}},
    {.models = "gpt-6-sol* gpt-6-luna* gpt-6.1-terra*",
     .has = {.efforts = OFF | LOW_TO_HIGH | XHIGH | MAX}},
    {.models = "o3 o3-20* o4* gpt-6-luna* gpt-6.3-astra*", .has = {.flags = NO_STOP}},
    {.models = "gpt-5*-chat*", .has = {.max_tokens = 16384, .flags = NO_REASONING},
     .lacks = REASONS_UNASKED},
    {.models = "gpt-*-codex* gpt-*-pro* o?-pro* codex-*",
     .has = {.efforts = LOW_TO_HIGH, .flags = NO_CHAT | NO_SAMPLING | REASONS_UNASKED}},

    {.models = "gemini-*",
     .has = {.provider = "gemini", .max_tokens = 65536, .efforts = LOW_TO_HIGH,
             .flags = NEEDS_LETTER_FIRST}},
    {.models = "gemini-1* gemini-2.0*", .has = {.max_tokens = 8192, .flags = NO_REASONING}},
    {.models = "gemini-3* gemini-4* gemini-*-latest",
     .has = {.flags = NEEDS_THOUGHT_SIGNATURE | NO_LAST_ASSISTANT_TURN}},
    {.models = "deepseek-*", .has = {.provider = "deepseek"}},
    {.models = "deepseek-reasoner deepseek-v4*", .has = {.flags = NEEDS_REASONING_CONTENT}},
    {.models = "kimi-*", .has = {.provider = "moonshot"}},
    {.models = "kimi-k2-thinking* kimi-k2.* kimi-k3*", .has = {.flags = NEEDS_REASONING_CONTENT}},
    {.models = "mistral-* ministral-* magistral-* codestral-* devstral-* pixtral-*",
     .has = {.provider = "mistral", .ids = IDS_NINE,
             .flags = NO_USER_AFTER_RESULT | NO_LATE_SYSTEM}},
    {.models = "glm-*", .has = {.provider = "zai"}},
    {.models = "grok-*", .has = {.provider = "xai"}},
    {.models = "minimax-*", .has = {.provider = "minimax"}},
    {.models = "qwen*", .has = {.provider = "qwen", .flags = NO_LATE_SYSTEM}},

    {.preset = "anthropic", .has = {.provider = "anthropic", .ids = IDS_WORD}},
    {.preset = "openai",
     .has = {.provider = "openai", .ids = IDS_UP_TO_40, .max_tools = 128,
             .refused = "top_k min_p repetition_penalty chat_template_kwargs provider transforms "
                        "usage cache_control",
             .flags = TAKES_OPENAI_EXTRAS | NO_REASONING_TEXT | NEEDS_PROPERTIES}},
    {.preset = "gemini",
     .has = {.provider = "gemini", .flags = NO_DOCUMENTS,
             .refused = OPENAI_ONLY_FIELDS " seed frequency_penalty"}},
    {.preset = "openrouter", .has = {.provider = "openrouter", .ids = IDS_UP_TO_64},
     .lacks = NO_CHAT | NO_CHAT_TOOLS_WITH_REASONING | NO_REASONING_TEXT | NEEDS_THOUGHT_SIGNATURE |
              NEEDS_REASONING_CONTENT},
    {.preset = "groq",
     .has = {.provider = "groq", .ids = IDS_UP_TO_64, .max_tools = 128,
             .refused = OPENAI_ONLY_FIELDS,
             .flags = ONE_CHOICE | NO_REASONING | NO_REASONING_TEXT | NO_DOCUMENTS},
     .lacks = NEEDS_REASONING_CONTENT},
    {.preset = "mistral",
     .has = {.provider = "mistral", .ids = IDS_NINE,
             .refused = OPENAI_ONLY_FIELDS " user seed stream_options",
             .flags = NEEDS_MAX_TOKENS | NO_REASONING | NO_REASONING_TEXT |
                      NO_LAST_ASSISTANT_TURN | NO_DOCUMENTS | NO_USER_AFTER_RESULT |
                      NO_LATE_SYSTEM | TAKES_MARKED_PREFILL}},
    {.preset = "deepseek",
     .has = {.provider = "deepseek", .max_tools = 128,
             .flags = NEEDS_MAX_TOKENS | NEEDS_REASONING_CONTENT |
                      ONE_CHOICE | NO_OUTPUT_SCHEMA | NO_IMAGES | NO_DOCUMENTS}},
    {.models = "deepseek-chat", .has = {.max_tokens = 8192}, .lacks = NEEDS_REASONING_CONTENT},
    {.preset = "ollama",
     .has = {.provider = "ollama", .ids = IDS_UP_TO_64,
             .flags = ONE_CHOICE | NEEDS_MAX_TOKENS | NO_REASONING | NO_DOCUMENTS},
     .lacks = NEEDS_REASONING_CONTENT},
    {.models = "gpt-oss*", .has = {.efforts = LOW_TO_HIGH}, .lacks = NO_REASONING},
};
/* clang-format on */

/* "us.anthropic.claude-…", "anthropic/claude-…" and "ft:gpt-…" name the same models. */
static struct bytes plain_model(struct bytes model, char storage[PLAIN_MODEL_SIZE])
{
    const char *start = bytes_find_caseless(model, "claude-");
    if (!start && model.len > 0) {
        const char *slash = memrchr(model.data, '/', model.len);
        start = slash ? slash + 1 : NULL;
    }
    if (start)
        model = bytes_skip(model, (size_t)(start - model.data));
    model =
        bytes_take(bytes_skip(model, bytes_starts_with(model, "ft:") ? 3 : 0), PLAIN_MODEL_SIZE);
    for (size_t i = 0; i < model.len; i++)
        storage[i] = (char)tolower((unsigned char)model.data[i]);
    return (struct bytes){storage, model.len};
}

static bool matches_any(struct bytes model, const char *globs)
{
    for (struct bytes rest = bytes_of(globs); model.len > 0 && rest.len > 0;) {
        struct bytes word = bytes_split(&rest, ' ');
        if (word.data[0] != model.data[0])
            continue;
        char glob[PLAIN_MODEL_SIZE];
        bytes_store(glob, sizeof glob, word);
        if (bytes_match_glob(model, glob))
            return true;
    }
    return false;
}

static void apply(struct quirks *quirks, const struct row *row)
{
    const struct quirks *has = &row->has;
    quirks->flags = (quirks->flags | has->flags) & ~row->lacks;
    if (has->provider)
        quirks->provider = has->provider;
    if (has->efforts)
        quirks->efforts = has->efforts;
    if (has->max_tokens)
        quirks->max_tokens = has->max_tokens;
    if (has->default_tokens)
        quirks->default_tokens = has->default_tokens;
    if (has->max_tools)
        quirks->max_tools = has->max_tools;
    if (has->ids)
        quirks->ids = has->ids;
    if (has->refused)
        quirks->refused = has->refused;
}

static bool version_refuses_sampling(const struct upstream *upstream)
{
    for (size_t i = 0; i < upstream->headers.count; i++) {
        const struct pair *header = &upstream->headers.items[i];
        if (bytes_is_caseless(bytes_of(header->name), "anthropic-version"))
            return strcmp(header->value, "2026-10-21") >= 0;
    }
    return false;
}

struct quirks quirks_of(const struct upstream *upstream, struct bytes model)
{
    char storage[PLAIN_MODEL_SIZE];
    model = plain_model(model, storage);
    struct bytes preset = bytes_of(upstream->api == API_GEMINI ? "gemini" : upstream->preset);
    struct quirks quirks = {.default_tokens = 4096};
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (row->preset ? bytes_is(preset, row->preset) : matches_any(model, row->models))
            apply(&quirks, row);
    if (version_refuses_sampling(upstream))
        quirks.flags |= NO_SAMPLING;
    if (bytes_is(preset, "deepseek") && bytes_starts_with(bytes_of(upstream->base_path), "/beta"))
        quirks.flags |= TAKES_MARKED_PREFILL;
    return quirks;
}

bool quirks_reasons(const struct quirks *quirks, enum effort effort)
{
    effort = quirks_fit_effort(quirks, effort);
    return effort == EFFORT_UNSET ? quirks->flags & REASONS_UNASKED : effort != EFFORT_NONE;
}

bool quirks_take_sampling(const struct quirks *quirks, enum effort effort)
{
    if (quirks->flags & NO_SAMPLING)
        return false;
    return !(quirks->flags & NO_SAMPLING_WITH_REASONING) || !quirks_reasons(quirks, effort);
}

bool quirks_refuse_field(const struct quirks *quirks, struct bytes name)
{
    return text_among(name, quirks->refused);
}

enum effort quirks_fit_effort(const struct quirks *quirks, enum effort effort)
{
    if (effort == EFFORT_UNSET || quirks->flags & NO_REASONING)
        return EFFORT_UNSET;
    if (!quirks->efforts && effort == EFFORT_NONE)
        return EFFORT_UNSET;
    unsigned taken = quirks->efforts ? quirks->efforts : LOW_TO_HIGH;
    /* Medium is taken by every model that reasons. */
    while (!(taken & 1U << effort) && effort != EFFORT_MEDIUM)
        effort = effort < EFFORT_MEDIUM ? effort + 1 : effort - 1;
    return effort;
}

int64_t quirks_fit_limit(const struct quirks *quirks, int64_t tokens)
{
    return quirks->max_tokens > 0 && tokens > quirks->max_tokens ? quirks->max_tokens : tokens;
}

static const char *const effort_names[] = {"",       "none", "minimal", "low",
                                           "medium", "high", "xhigh",   "max"};

enum effort effort_read(struct bytes value)
{
    for (enum effort effort = EFFORT_NONE; effort <= EFFORT_MAX; effort++)
        if (scan_string_is(value, effort_names[effort]))
            return effort;
    return EFFORT_UNSET;
}

const char *effort_name(enum effort effort)
{
    return effort_names[effort];
}
