#include "net/curl_fault.h"
#include "support/unit.h"

#include <errno.h>

static enum fault fault_of(struct failure failure)
{
    const char *detail;
    failure.message = failure.message ? failure.message : "";
    return curl_fault(&failure, &detail);
}

/* After a refused resend, libcurl's result tells of the second try, and may be any of these. */
TEST(only_a_pooled_connection_that_dies_at_once_is_stale)
{
    static const CURLcode results[] = {CURLE_COULDNT_CONNECT,     CURLE_COULDNT_RESOLVE_HOST,
                                       CURLE_ABORTED_BY_CALLBACK, CURLE_GOT_NOTHING,
                                       CURLE_SEND_FAIL_REWIND,    CURLE_RECV_ERROR};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        const struct failure stale = {.result = results[i],
                                      .request_sent = true,
                                      .reused_connection = true,
                                      .since_sending_ms = 1000};
        struct failure late = stale;
        struct failure fresh = stale;
        struct failure answered = stale;
        late.since_sending_ms++;
        fresh.reused_connection = false;
        answered.answer_begun = true;
        assert_int_equal(fault_of(stale), FAULT_STALE_CONNECTION);
        assert_int_equal(fault_of(late), FAULT_RESET);
        assert_int_equal(fault_of(fresh), FAULT_RESET);
        assert_int_equal(fault_of(answered), FAULT_RESET);
    }
}

TEST(only_an_alert_about_our_certificate_shows_that_nothing_was_read)
{
    struct failure failure = {.result = CURLE_RECV_ERROR, .request_sent = true};
    failure.message = "error:0A00045C:SSL routines::tlsv13 alert certificate required, errno 0";
    assert_int_equal(fault_of(failure), FAULT_TLS_CERTIFICATE);
    failure.message = "error:0A000418:SSL routines::tlsv1 alert unknown ca, errno 0";
    assert_int_equal(fault_of(failure), FAULT_TLS_CERTIFICATE);
    failure.message = "error:0A000438:SSL routines::tlsv1 alert internal error, errno 0";
    assert_int_equal(fault_of(failure), FAULT_RESET);
}

TEST(a_failed_connect_is_named_by_the_systems_error)
{
    static const struct {
        int error;
        enum fault direct, through_proxy;
    } cases[] = {
        {ECONNREFUSED, FAULT_REFUSED, FAULT_PROXY},
        {EHOSTUNREACH, FAULT_UNREACHABLE, FAULT_PROXY},
        {ETIMEDOUT, FAULT_CONNECT_TIMEOUT, FAULT_PROXY},
        {EMFILE, FAULT_NO_DESCRIPTORS, FAULT_NO_DESCRIPTORS},
        {ENFILE, FAULT_NO_DESCRIPTORS, FAULT_NO_DESCRIPTORS},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct failure failure = {.result = CURLE_COULDNT_CONNECT, .system_error = cases[i].error};
        assert_int_equal(fault_of(failure), cases[i].direct);
        failure.through_proxy = true;
        assert_int_equal(fault_of(failure), cases[i].through_proxy);
    }
}

TEST(a_failed_lookup_quotes_no_proxy_password)
{
    assert_int_equal(fault_of((struct failure){.result = CURLE_COULDNT_RESOLVE_HOST}), FAULT_DNS);
    const char *detail;
    struct failure failure = {.result = CURLE_COULDNT_RESOLVE_PROXY,
                              .message = "Unsupported proxy syntax in 'http://me:secret@egress'"};
    assert_int_equal(curl_fault(&failure, &detail), FAULT_PROXY);
    assert_null(strstr(detail, "secret"));
}

RUN_TESTS(cmocka_unit_test(only_a_pooled_connection_that_dies_at_once_is_stale),
          cmocka_unit_test(only_an_alert_about_our_certificate_shows_that_nothing_was_read),
          cmocka_unit_test(a_failed_connect_is_named_by_the_systems_error),
          cmocka_unit_test(a_failed_lookup_quotes_no_proxy_password))
