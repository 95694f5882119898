#include "scene.h"

#include "config_text.h"

struct scene scene;

void scene_begin(const char *route)
{
    static struct config *config;
    config_release(config);
    ledger_free(scene.ledger);
    struct buffer yaml = {0};
    buffer_printf(&yaml,
                  "defaults: {retry: {jitter: none}, bulkhead: {concurrency: 10, wait: 10s}}\n"
                  "upstreams:\n"
                  "  a: {url: 'http://127.0.0.1:1/v1', api: openai}\n"
                  "  b: {url: 'http://127.0.0.1:2/v1', api: openai}\n"
                  "  c: {url: 'http://127.0.0.1:3/v1', api: openai}\n"
                  "routes: [{path: /, %s}]\n",
                  route);
    config = config_text_load(buffer_text(&yaml), NULL);
    buffer_free(&yaml);
    scene = (struct scene){.route = config->routes, .ledger = ledger_new()};
    scene.ledger->deadline_ms = 600000;
    for (size_t i = 0; i < MAX_TARGETS; i++)
        scene.views[i] = (struct target_view){.admission = ADMIT_FREELY, .retry_budget_left = true};
}

struct situation scene_situation(void)
{
    return (struct situation){scene.ledger, scene.route, scene.views, scene.now_ms, scene.order};
}

struct step *scene_add(struct step step)
{
    step.ended_ms = scene.now_ms;
    struct step *added = ledger_add(scene.ledger, &step);
    if (step.kind == STEP_ATTEMPT && !step.outrun)
        schedule_retry(scene.ledger, &scene.route->targets[step.target].policy.retry,
                       &(struct random){1});
    return added;
}
