#include "state/health_hedge.h"

#include "policy/hedge.h"
#include "state/health_entries.h"

/* Under the lock; may be NULL. An MCP server streams or not as it likes, whatever was asked. */
static struct latencies *times_to_content(const struct lease *lease, bool streamed)
{
    const struct model_health *model = lease->model;
    bool is_tool = upstream_is_tool(lease->destination.target->upstream);
    return streamed || (is_tool && !model->response) ? model->first_token : model->response;
}

int64_t health_hedge_delay_ms(const struct lease *lease, bool streamed)
{
    pthread_mutex_lock(&lease->upstream->lock);
    int64_t delay_ms = hedge_auto_delay_ms(times_to_content(lease, streamed));
    pthread_mutex_unlock(&lease->upstream->lock);
    return delay_ms;
}

void health_count_hedge(const struct lease *lease, int64_t now_ms)
{
    pthread_mutex_lock(&lease->upstream->lock);
    retry_budget_count(&lease->upstream->retry_budget, true, now_ms);
    pthread_mutex_unlock(&lease->upstream->lock);
}

void health_note_outrun(const struct lease *lease, const struct step *step)
{
    pthread_mutex_lock(&lease->upstream->lock);
    struct latencies *latencies = times_to_content(lease, step->streamed);
    /* Each is longer than the delay, so a run of them would push that up to the timeout. */
    if (latencies && lease->model->losses.count == 0)
        latencies_add(latencies, step->ended_ms - step->started_ms, step->ended_ms);
    if (!lease->destination.lookup) {
        losses_add(&lease->model->losses, step->ended_ms);
        lease->model->judged = true;
    }
    pthread_mutex_unlock(&lease->upstream->lock);
}

bool health_passes_over(struct health *health, const struct destination *destination,
                        int64_t now_ms)
{
    struct upstream_health *upstream = health_of(health, destination->target->upstream);
    pthread_mutex_lock(&upstream->lock);
    struct model_health *model = health_find_model(upstream, destination, now_ms);
    bool passes = model && losses_pass_over(&model->losses, &upstream->breaker_policy, now_ms);
    pthread_mutex_unlock(&upstream->lock);
    return passes;
}
