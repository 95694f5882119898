/* dialect.h: the conversation APIs whose answers Breakwater understands. */
#pragma once
#include "config/config.h"

enum dialect {
    DIALECT_NONE,
    DIALECT_CHAT,
    DIALECT_COMPLETIONS,
    DIALECT_RESPONSES,
    DIALECT_MESSAGES,
    DIALECT_GEMINI,
    DIALECT_COUNT,
};

enum framing {
    FRAMING_WHOLE, /* one JSON value */
    FRAMING_SSE,
    FRAMING_ARRAY, /* Gemini without alt=sse: one JSON array, an item at a time */
};

enum api_family dialect_family(enum dialect dialect);
