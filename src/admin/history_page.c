/* history_page.c: GET /history, and the timer that ends each of its steps. */
#include "admin/pages.h"
#include "base/alloc.h"
#include "base/emit.h"
#include "observe/describe.h"
#include "observe/history.h"

#include <stdlib.h>

struct sampler {
    const struct admin *admin;
    struct clock *clock;
    struct timer timer;
    struct past_hour *history;
};

static void sample(struct timer *timer)
{
    struct sampler *sampler = CONTAINER_OF(timer, struct sampler, timer);
    struct tally sum;
    metrics_sum(observer_metrics(sampler->admin->observer), sampler->admin->config, &sum);
    timer_set(sampler->clock, timer,
              history_sample(sampler->history, &sum, clock_now_ms(sampler->clock)));
    tally_free(&sum);
}

void admin_start(struct admin *admin, struct clock *loop_clock)
{
    int64_t now_ms = clock_now_ms(loop_clock);
    admin->sampler = alloc_zeroed(1, sizeof *admin->sampler);
    *admin->sampler = (struct sampler){admin, loop_clock, {.fire = sample}, history_new(now_ms)};
    timer_set(loop_clock, &admin->sampler->timer, now_ms + HISTORY_STEP_MS);
}

void admin_stop(struct admin *admin)
{
    timer_stop(admin->sampler->clock, &admin->sampler->timer);
    history_free(admin->sampler->history);
    free(admin->sampler);
}

void admin_retire_metrics(struct admin *admin)
{
    struct tally gone;
    if (metrics_retire(observer_metrics(admin->observer), admin->config, &gone))
        history_forget(admin->sampler->history, &gone);
    tally_free(&gone);
}

void page_history(struct admin *admin, const struct page_request *request, struct page *page)
{
    (void)request;
    sample(&admin->sampler->timer);
    emit_open(&page->body, NULL, '{');
    describe_time(&page->body, clock_wall_ms(admin->clock));
    history_write(admin->sampler->history, admin->config, &page->body);
    buffer_append_text(&page->body, "}\n");
}
