/* answer_client.h: a client that is stricter than any SDK, and parses with another library than
 * the proxy does. */
#pragma once
#include "api/dialect.h"
#include "base/buffer.h"

/* Whether any event in a stream says how the answer ended. */
bool client_thinks_complete(enum dialect dialect, struct bytes stream);

/* See answer_rig_summary. */
void client_summarise(enum dialect dialect, bool stream, struct bytes answer, struct buffer *out);
