/* quirks.h: what a provider or a model refuses. The facts are all in one table, in quirks.c. */
#pragma once
#include "api/dialect.h"

enum effort {
    EFFORT_UNSET,
    EFFORT_NONE,
    EFFORT_MINIMAL,
    EFFORT_LOW,
    EFFORT_MEDIUM,
    EFFORT_HIGH,
    EFFORT_XHIGH,
    EFFORT_MAX,
};

enum id_shape {
    IDS_UNKNOWN,
    IDS_UP_TO_40,
    IDS_UP_TO_64,
    IDS_WORD, /* up to 64 letters, digits, _ and -, never repeated in a conversation */
    IDS_NINE, /* exactly nine letters and digits, never repeated */
};

enum quirk {
    NO_SAMPLING = 1 << 0,
    NO_SAMPLING_WITH_REASONING = 1 << 1,
    NO_TOP_P_WITH_TEMPERATURE = 1 << 2,
    NO_STOP = 1 << 3,
    NO_FORCED_TOOL = 1 << 4,
    NO_OUTPUT_SCHEMA = 1 << 5,
    NO_LAST_ASSISTANT_TURN = 1 << 6,
    NO_LATE_SYSTEM = 1 << 7, /* a system message after the conversation has begun */
    NO_IMAGES = 1 << 8,
    NO_DOCUMENTS = 1 << 9,
    NO_REASONING = 1 << 10,
    NO_REASONING_TEXT = 1 << 11, /* in the history */
    NO_THINKING_BUDGET = 1 << 12,
    NO_THINKING_OFF = 1 << 13,
    NO_CHAT = 1 << 14,
    NO_CHAT_TOOLS_WITH_REASONING = 1 << 15,
    NEEDS_MAX_TOKENS = 1 << 16, /* in chat, and not max_completion_tokens */
    NEEDS_MAX_COMPLETION_TOKENS = 1 << 17,
    NEEDS_REASONING_CONTENT = 1 << 18,
    NEEDS_THOUGHT_SIGNATURE = 1 << 19,
    ADAPTIVE_THINKING = 1 << 20,
    REASONS_UNASKED = 1 << 21,
    HIDES_THINKING = 1 << 22,      /* unless asked for a summary */
    TAKES_OPENAI_EXTRAS = 1 << 23, /* the developer role, cache keys, verbosity */
    ONE_CHOICE = 1 << 24,
    NO_USER_AFTER_RESULT = 1 << 25,
    NEEDS_LETTER_FIRST = 1 << 26,   /* in a tool's name; an underscore will do */
    NEEDS_PROPERTIES = 1 << 27,     /* in a tool's schema, even if there are none */
    TAKES_PREFILL = 1 << 28,        /* it goes on from a last assistant turn, in Anthropic's API */
    TAKES_MARKED_PREFILL = 1 << 29, /* the same in chat, where the turn says `prefix: true` */
};

struct quirks {
    const char *provider; /* NULL when neither the preset nor the model tells */
    unsigned flags;
    unsigned efforts;       /* bits of 1 << effort that it takes; 0: unknown */
    int64_t max_tokens;     /* 0: unknown */
    int64_t default_tokens; /* for an API that requires a limit */
    size_t max_tools;       /* 0: unknown */
    enum id_shape ids;
    const char *refused; /* optional: top-level fields that it can go without, between spaces */
};

struct quirks quirks_of(const struct upstream *upstream, struct bytes model);

static inline bool quirks_provider_is(const struct quirks *quirks, const char *provider)
{
    return quirks->provider && strcmp(quirks->provider, provider) == 0;
}

/* Whether a request with this effort makes the model reason. */
bool quirks_reasons(const struct quirks *quirks, enum effort effort);
bool quirks_take_sampling(const struct quirks *quirks, enum effort effort);
bool quirks_refuse_field(const struct quirks *quirks, struct bytes name);

/* The nearest effort that the model takes, or EFFORT_UNSET for sending none. */
enum effort quirks_fit_effort(const struct quirks *quirks, enum effort effort);
int64_t quirks_fit_limit(const struct quirks *quirks, int64_t tokens);

/* EFFORT_UNSET unless value is the JSON string of a known level. */
enum effort effort_read(struct bytes value);
const char *effort_name(enum effort effort);
