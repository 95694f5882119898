/* history.h: the last hour, minute by minute, worked out from samples of the metrics, so that calls
 * pay nothing for it. Its rows go by name and hold nothing of a config. For one thread. */
#pragma once
#include "observe/metrics.h"

enum { HISTORY_STEP_MS = 60 * 1000, HISTORY_STEPS = 60 };

struct past_hour *history_new(int64_t now_ms);
void history_free(struct past_hour *history);

/* What sum has gained since the previous sample goes to the step in which that one was taken.
 * Returns when the step under way ends, which is the latest time for the next sample. */
int64_t history_sample(struct past_hour *history, const struct tally *sum, int64_t now_ms);

/* After metrics_retire: the next sum will lack gone. */
void history_forget(struct past_hour *history, struct tally *gone);

/* Members of a JSON object, as of the latest sample. Each series runs from the oldest step to the
 * one under way. Upstreams with no attempt in that time are left out. */
void history_write(const struct past_hour *history, const struct config *config,
                   struct buffer *out);
