/* The trace of a seed, and the report of a broken promise. The linker sends what the stages tell
 * the log through here. */
#include "base/emit.h"
#include "observe/describe.h"
#include "world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHOWN_MAX = 4000 };

static void write_line(const struct caller *caller, const char *format, va_list arguments)
{
    printf("%9.3f ", (double)(now_ms() - world.began_ms) / 1000);
    if (caller)
        printf("task %d call %d: ", caller->task->number, caller->number);
    vprintf(format, arguments);
    putchar('\n');
}

void trace_line(const struct caller *caller, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(caller, format, arguments);
    va_end(arguments);
}

void trace_bytes(const struct caller *caller, const char *label, struct bytes text)
{
    for (text = bytes_take(text, world.tracing ? SHOWN_MAX : 0); text.len > 0;) {
        struct bytes line = bytes_split(&text, '\n');
        if (line.len > 0)
            trace_line(caller, "    %s %.*s", label, BYTES_ARG(line));
    }
}

void promise_broken(const char *promise, const struct caller *caller, const char *format, ...)
{
    printf("Seed %" PRIu64 " breaks the promise \"%s\":\n", world.seed, promise);
    va_list arguments;
    va_start(arguments, format);
    write_line(caller, format, arguments);
    va_end(arguments);
    if (!world.tracing)
        printf("For its trace: make simulate SEED=%" PRIu64 "\n", world.seed);
    exit(EXIT_FAILURE);
}

static struct caller *caller_of(const struct ledger *ledger)
{
    return ledger ? caller_numbered(bytes_of(ledger->step_label)) : NULL;
}

__typeof__(report_call) __real_report_call, __wrap_report_call;
__typeof__(report_breaker) __real_report_breaker, __wrap_report_breaker;

void __wrap_report_call(struct reporter *reporter, struct ledger *ledger)
{
    struct caller *caller = caller_of(ledger);
    if (caller)
        caller->reports++;
    if (world.tracing) {
        struct buffer json = {0};
        emit_open(&json, NULL, '{');
        describe_result(&json, ledger);
        trace_line(caller, "logged as %s}", buffer_text(&json));
        buffer_free(&json);
    }
    for (size_t i = 0; world.tracing && i < ledger->step_count; i++) {
        const struct step *step = &ledger->steps[i];
        trace_line(caller, "    %.3f to %.3f %s%s %s %s %s",
                   (double)(step->started_ms - world.began_ms) / 1000,
                   (double)(step->ended_ms - world.began_ms) / 1000, step->hedge ? "hedge " : "",
                   step_kind_name(step->kind), step->upstream,
                   step->reason ? step_reason_name(step->reason)
                                : class_rule(step->verdict.class)->name,
                   step->detail);
    }
    __real_report_call(reporter, ledger);
}

void __wrap_report_breaker(struct reporter *reporter, const struct ledger *ledger,
                           const struct breaker_change *change)
{
    TRACE(NULL, "the breaker of %s is %s: %s", change->upstream, breaker_state_name(change->to),
          change->why);
    note_breaker(caller_of(ledger), change);
    __real_report_breaker(reporter, ledger, change);
}
