#include "observe_ledgers.h"

#include <stdio.h>

struct ledger *sample_ledger(int number, enum outcome outcome)
{
    struct ledger *ledger = ledger_new();
    *ledger = (struct ledger){
        .method = "POST",
        .route = "chat",
        .model = "m",
        .started_wall_ms = INT64_C(1767323045006),
        .started_ms = 5000,
        .ended_ms = 5000,
        .outcome = outcome,
        .status = outcome == OUTCOME_FAILED ? 503 : 200,
    };
    snprintf(ledger->request_id, sizeof ledger->request_id, "%d", number);
    return ledger;
}

struct step *sample_attempt(struct ledger *ledger, size_t target, const char *model,
                            enum attempt_class class, int64_t ms)
{
    struct step step = {
        .kind = STEP_ATTEMPT,
        .target = target,
        .upstream = {(char)('a' + target)},
        .started_ms = ledger->ended_ms,
        .ended_ms = ledger->ended_ms + ms,
        .verdict = {.class = class, .status = class == CLASS_OK ? 200 : 503, .hint_ms = NO_HINT},
        .first_token_ms = -1,
        .retry_delay_ms = -1,
        .delivered = class == CLASS_OK,
    };
    bytes_store(step.model, sizeof step.model, bytes_of(model));
    ledger->ended_ms = step.ended_ms;
    ledger->degraded = target > 0 ? DEGRADED_FALLBACK : 0;
    return ledger_add(ledger, &step);
}
