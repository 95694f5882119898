/* answer_coding.h: what an answer's head says of its content coding. */
#pragma once
#include "base/headers.h"
#include "net/decoder.h"

/* If fields name one coding that can be undone, takes out what would then be untrue, and returns
 * the decoder. Otherwise NULL. */
struct decoder *answer_coding_undo(struct headers *fields);
