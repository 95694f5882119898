#include "base/scan.h"
#include "observe/observer.h"
#include "support/observe_ledgers.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

struct log {
    int file;
    struct observer *observer;
    char text[8192];
};

static struct reporter *open_log(struct log *log, enum log_level level)
{
    *log = (struct log){.file = memfd_create("log", 0)};
    log->observer = observer_new(1, level, log->file);
    return observer_reporter(log->observer, 0);
}

/* With single quotes for double ones, which keeps the expected lines readable. */
static const char *close_log(struct log *log)
{
    observer_free(log->observer);
    assert_true(pread(log->file, log->text, sizeof log->text - 1, 0) >= 0);
    close(log->file);
    for (struct bytes rest = bytes_of(log->text), value; rest.len > 0;)
        assert_int_equal(scan_document(bytes_split(&rest, '\n'), &value), SCAN_OK);
    for (char *quote = log->text; (quote = strchr(quote, '"')) != NULL;)
        *quote = '\'';
    return log->text;
}

static void a_rescued_call_logs_its_failure_its_breaker_and_itself(void **state)
{
    (void)state;
    struct log log;
    struct reporter *reporter = open_log(&log, LOG_WARN);
    struct ledger *ledger = sample_ledger(7, OUTCOME_RESCUED);
    ledger->session = bytes_copy(BYTES("s\n\xFF"));
    struct step *step = sample_attempt(ledger, 0, "m", CLASS_UNAVAILABLE, 41);
    step->message = bytes_copy(BYTES("could not process: my secret prompt"));
    step->retry_delay_ms = 0;
    step->breaker = BREAKER_OPEN;
    step->usage = (struct usage){.input = 4, .estimated = true};
    report_attempt(reporter, ledger, step);
    report_breaker(reporter, ledger,
                   &(struct breaker_change){"a", "m", BREAKER_CLOSED, BREAKER_OPEN, "why", 999});
    step = sample_attempt(ledger, 1, "spare", CLASS_OK, 1000);
    step->first_token_ms = 9;
    step->usage = (struct usage){.input = 1, .cache_write = 2, .cached_input = 8, .output = 5};
    step->priced = true;
    step->cost = 0.00025;
    report_attempt(reporter, ledger, step);
    report_call(reporter, ledger);

#define WHO "'request_id':'7','session':'s\\n\\ufffd','route':'chat',"
    assert_string_equal(
        close_log(&log),
        "{'time':'2026-01-02T03:04:05.047Z','level':'warn','event':'attempt'," WHO
        "'attempt':1,'upstream':'a','model':'m','class':'unavailable','status':503,"
        "'fallback':false,'latency_ms':41,'delay_ms':0,'breaker':'open'}\n"
        "{'time':'1970-01-01T00:00:00.999Z','level':'warn','event':'breaker'," WHO
        "'upstream':'a','model':'m','breaker':'open','from':'closed','detail':'why'}\n"
        "{'time':'2026-01-02T03:04:06.047Z','level':'warn','event':'call'," WHO
        "'method':'POST','upstream':'b','model':'spare','requested_model':'m','status':200,"
        "'outcome':'rescued','class':'ok','attempt':2,'fallback':true,'degraded':['fallback'],'"
        "latency_ms':1041,"
        "'first_token_ms':50,'tokens':{'input':7,'cached_input':8,'output':5,'estimated':true},"
        "'cost':0.00025,"
        "'wasted_tokens':{'input':4,'cached_input':0,'output':0,'estimated':true}}\n");
}

static size_t lines_for(enum log_level level, enum attempt_class class, enum outcome outcome)
{
    struct log log;
    struct reporter *reporter = open_log(&log, level);
    struct ledger *ledger = sample_ledger(1, outcome);
    report_attempt(reporter, ledger, sample_attempt(ledger, 0, "m", class, 1));
    report_call(reporter, ledger);
    size_t count = 0;
    for (struct bytes rest = bytes_of(close_log(&log)); rest.len > 0; count++)
        bytes_split(&rest, '\n');
    return count;
}

static void warn_leaves_out_calls_in_which_nothing_failed(void **state)
{
    (void)state;
    assert_int_equal(lines_for(LOG_INFO, CLASS_OK, OUTCOME_OK), 1);
    assert_int_equal(lines_for(LOG_WARN, CLASS_OK, OUTCOME_OK), 0);
    assert_int_equal(lines_for(LOG_INFO, CLASS_CANCELLED, OUTCOME_CANCELLED), 1);
    assert_int_equal(lines_for(LOG_WARN, CLASS_CANCELLED, OUTCOME_CANCELLED), 0);
    assert_int_equal(lines_for(LOG_WARN, CLASS_RESET, OUTCOME_CANCELLED), 2);
    assert_int_equal(lines_for(LOG_WARN, CLASS_BAD_REQUEST, OUTCOME_REJECTED), 2);
}

static void absurd_token_counts_do_not_overflow(void **state)
{
    (void)state;
    struct log log;
    struct reporter *reporter = open_log(&log, LOG_INFO);
    struct ledger *ledger = sample_ledger(1, OUTCOME_OK);
    sample_attempt(ledger, 0, "m", CLASS_OK, 1)->usage =
        (struct usage){.input = INT64_MAX, .cache_write = INT64_MAX};
    report_call(reporter, ledger);
    assert_non_null(strstr(close_log(&log), "'input':9223372036854775807,"));
}

static void a_tool_call_logs_its_key_its_verification_and_its_origin(void **state)
{
    (void)state;
    struct log log;
    struct reporter *reporter = open_log(&log, LOG_INFO);
    struct ledger *ledger = sample_ledger(7, OUTCOME_FAILED);
    ledger->operation = bytes_copy(BYTES("pay\n"));
    ledger->idempotency_key = bytes_copy(BYTES("k1"));
    bytes_store(ledger->escalation, sizeof ledger->escalation, BYTES("esc_1"));
    struct step check = {.kind = STEP_VERIFY,
                         .verified = VERIFIED_CANNOT_TELL,
                         .upstream = "a",
                         .detail = "a value is missing",
                         .started_ms = ledger->started_ms,
                         .ended_ms = ledger->started_ms + 3};
    report_attempt(reporter, ledger, ledger_add(ledger, &check));
    report_call(reporter, ledger);
    ledger = sample_ledger(8, OUTCOME_OK);
    ledger->replayed = true;
    ledger->degraded = DEGRADED_FALLBACK | DEGRADED_VERIFIED;
    ledger->source[0] = 'b';
    ledger->age_ms = 1500;
    report_call(reporter, ledger);

    const char *text = close_log(&log);
    assert_non_null(strstr(text, "'route':'chat','tool':'pay\\n','idempotency_key':'k1',"
                                 "'verified':'cannot_tell','upstream':'a',"
                                 "'detail':'a value is missing','latency_ms':3}"));
    assert_non_null(strstr(text, "'escalation':'esc_1','attempt':0,'fallback':false,'latency_ms'"));
    assert_non_null(strstr(text, "'fallback':true,'degraded':['fallback','verified'],"
                                 "'replayed':true,'source':'b','age_ms':1500,"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rescued_call_logs_its_failure_its_breaker_and_itself),
        cmocka_unit_test(warn_leaves_out_calls_in_which_nothing_failed),
        cmocka_unit_test(a_tool_call_logs_its_key_its_verification_and_its_origin),
        cmocka_unit_test(absurd_token_counts_do_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
