/* replay.h: one whole part of an answer, as the events in which its API streams it. */
#pragma once
#include "base/buffer.h"

void messages_replay_block(struct bytes block, int64_t index, struct buffer *out);

/* *sequence numbers the first event, and is moved past the last. */
void responses_replay_item(struct bytes item, int64_t index, int64_t *sequence, struct buffer *out);
