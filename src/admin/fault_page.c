/* fault_page.c: an operator injects a fault or removes it, and the log is told when it ends. */
#include "admin/arguments.h"
#include "base/alloc.h"
#include "base/duration.h"
#include "base/emit.h"
#include "call/call.h"
#include "config/values.h"
#include "state/faults.h"

enum {
    LASTS_DEFAULT_MS = 60 * 1000,
    LASTS_MAX_MS = 3600 * 1000,
    CUT_AFTER_MAX = 1024 * 1024 * 1024,
};

enum argument { STATUS, RETRY_AFTER, HANG, RESET, CUT_AFTER, DELAY, RATE, FOR, ARGUMENTS };

static const char *const names[ARGUMENTS] = {"status",    "retry_after", "hang", "reset",
                                             "cut_after", "delay",       "rate", "for"};

#define EXAMPLE "{\"status\": 503, \"rate\": \"50%\", \"for\": \"60s\"}"

/* Each of these three leaves its result alone when text is NULL. */
static bool read_duration(const char *text, int64_t *ms)
{
    return !text || (duration_parse(bytes_of(text), ms) && *ms > 0 && *ms <= LASTS_MAX_MS);
}

static bool read_switch(const char *text, bool *on)
{
    return !text || bool_parse(text, on);
}

static bool read_rate(const char *text, double *rate)
{
    double percent = 0;
    struct bytes unit = NO_BYTES;
    if (!text)
        return true;
    bool valid = decimal_parse(text, &percent, &unit) && bytes_is(unit, "%");
    *rate = percent / 100;
    return valid && *rate > 0 && *rate <= 1;
}

/* NULL, or what is wrong. */
static const char *read_kind(char *const *texts, struct injected_fault *fault)
{
    bool hang = false;
    bool reset = false;
    int64_t status = 0;
    double size = 0;
    if (!read_switch(texts[HANG], &hang) || !read_switch(texts[RESET], &reset))
        return "hang and reset take true or false. For a hang that ends, use delay.";
    if (texts[STATUS] &&
        (!bytes_to_int(bytes_of(texts[STATUS]), &status) || status < 400 || status > 599))
        return "status takes a code from 400 to 599.";
    if (texts[CUT_AFTER] &&
        (!size_parse(texts[CUT_AFTER], &size) || size < 0 || size > CUT_AFTER_MAX))
        return "cut_after takes a number of bytes such as 500 or \"2KiB\", up to 1GiB.";
    int kinds = hang + reset + (status != 0) + (texts[CUT_AFTER] != NULL);
    if (kinds > 1)
        return "Give only one of status, hang, reset and cut_after.";
    if (kinds == 0 && !texts[DELAY])
        return "Give one of status, delay, hang, reset and cut_after.";
    if (hang && texts[DELAY])
        return "delay does not go with hang, which never answers.";
    if (texts[RETRY_AFTER] && status == 0)
        return "retry_after goes only with status.";
    fault->kind = status       ? INJECT_STATUS
                  : hang       ? INJECT_HANG
                  : reset      ? INJECT_RESET
                  : kinds == 0 ? INJECT_ONLY_DELAY
                               : INJECT_CUT;
    fault->status = (int)status;
    fault->cut_after = (int64_t)size;
    return NULL;
}

static const char *read_fault(char *const *texts, int64_t now_ms, struct injected_fault *fault)
{
    int64_t lasts_ms = LASTS_DEFAULT_MS;
    *fault = (struct injected_fault){.rate = 1};
    if (!read_duration(texts[FOR], &lasts_ms))
        return "for takes a duration such as \"90s\" or \"5m\", above zero and at most 1h.";
    if (!read_duration(texts[DELAY], &fault->delay_ms))
        return "delay takes a duration such as \"250ms\" or \"5s\", above zero and at most 1h. A "
               "bare number is seconds.";
    if (!read_duration(texts[RETRY_AFTER], &fault->retry_after_ms) ||
        fault->retry_after_ms > lasts_ms)
        return "retry_after takes a duration such as \"5s\", above zero and no longer than for.";
    if (!read_rate(texts[RATE], &fault->rate))
        return "rate takes a percentage such as \"50%\", above 0% and at most 100%.";
    if (fault->delay_ms >= lasts_ms)
        return "delay must be shorter than for, which is 60s unless given. A bare number is "
               "seconds.";
    fault->until_ms = now_ms + lasts_ms;
    return read_kind(texts, fault);
}

void page_write_fault(const struct admin *admin, const char *upstream, struct buffer *out)
{
    int64_t now_ms = clock_now_ms(admin->clock);
    struct injected_fault fault;
    if (!faults_find(admin->desk->commons->faults, upstream, now_ms, &fault))
        return;
    emit_open(out, "fault", '{');
    if (fault.kind == INJECT_STATUS)
        emit_int(out, "status", fault.status);
    else if (fault.kind == INJECT_CUT)
        emit_int(out, "cut_after", fault.cut_after);
    else if (fault.kind != INJECT_ONLY_DELAY)
        emit_bool(out, fault.kind == INJECT_HANG ? "hang" : "reset", true);
    if (fault.retry_after_ms > 0)
        emit_int(out, "retry_after_ms", fault.retry_after_ms);
    if (fault.delay_ms > 0)
        emit_int(out, "delay_ms", fault.delay_ms);
    emit_key(out, "rate");
    buffer_printf(out, "\"%g%%\"", fault.rate * 100);
    emit_int(out, "remaining_ms", fault.until_ms - now_ms);
    emit_close(out, '}');
}

static void log_change(const struct admin *admin, const char *upstream, const char *state)
{
    struct buffer members = {0};
    page_write_fault(admin, upstream, &members);
    report_fault(admin->observer, upstream, state, buffer_bytes(&members),
                 clock_wall_ms(admin->clock));
    buffer_free(&members);
}

static bool may_have_fault(const struct config *config, const char *upstream)
{
    for (size_t i = 0; config->admin.faults && i < config->upstream_count; i++)
        if (strcmp(config->upstreams[i].name, upstream) == 0)
            return true;
    return false;
}

static void on_expiry(struct timer *timer)
{
    admin_review_faults(CONTAINER_OF(timer, struct admin, fault_expiry));
}

void admin_review_faults(struct admin *admin)
{
    struct faults *faults = admin->desk->commons->faults;
    struct clock *clock = admin->desk->runtime.clock;
    int64_t next_ms = NEVER_MS;
    char upstream[NAME_SIZE];
    int64_t until_ms = 0;
    for (size_t i = 0; faults_at(faults, i, upstream, &until_ms);) {
        bool expired = until_ms <= clock_now_ms(admin->clock);
        if (expired || !may_have_fault(admin->config, upstream)) {
            faults_remove(faults, upstream);
            log_change(admin, upstream, expired ? "expired" : "dropped");
        } else {
            next_ms = earlier(next_ms, until_ms);
            i++;
        }
    }
    admin->fault_expiry.fire = on_expiry;
    if (next_ms == NEVER_MS)
        timer_stop(clock, &admin->fault_expiry);
    else
        timer_set(clock, &admin->fault_expiry, next_ms);
}

static void put_fault(struct admin *admin, const struct page_request *request, const char *upstream,
                      struct page *page)
{
    char *texts[ARGUMENTS];
    if (arguments_read(request, names, ARGUMENTS, EXAMPLE, texts, page)) {
        struct injected_fault fault;
        const char *problem = read_fault(texts, clock_now_ms(admin->clock), &fault);
        if (problem) {
            page_fail(page, 400, "%s", problem);
        } else {
            faults_put(admin->desk->commons->faults, upstream, fault);
            log_change(admin, upstream, "injected");
        }
    }
    arguments_free(texts, ARGUMENTS);
}

void page_fault(struct admin *admin, const struct page_request *request, struct page *page)
{
    if (!admin->config->admin.faults) {
        page_fail(page, 403, "Faults are off. Set admin.faults to true, and reload.");
        return;
    }
    const struct upstream *upstream = page_upstream(admin, request, page);
    if (!upstream)
        return;
    bool puts = bytes_is(request->exchange->request.method, "PUT");
    bool removed = false;
    if (puts)
        put_fault(admin, request, upstream->name, page);
    else if (arguments_are_given(request))
        page_fail(page, 400, "DELETE takes no query, and no body but {}. Nothing was changed.");
    else
        removed = faults_remove(admin->desk->commons->faults, upstream->name);
    if (page->status != 200)
        return;
    if (removed)
        log_change(admin, upstream->name, "removed");

    emit_open(&page->body, NULL, '{');
    emit_text(&page->body, "upstream", upstream->name);
    page_write_fault(admin, upstream->name, &page->body);
    if (!puts)
        emit_bool(&page->body, "removed", removed);
    buffer_append_text(&page->body, "}\n");
    admin_review_faults(admin);
}
