#include "admin/pages.h"
#include "call/call.h"
#include "support/unit.h"
#include "support/virtual_clock.h"

static struct {
    struct virtual_clock time;
    struct config config;
    struct desk desk;
    struct admin admin;
    struct exchange exchange;
    struct deferred_page deferred;
    struct store_task task;
    int status;
    int endings;
    struct buffer sent;
} port;

static void send_head(struct exchange *exchange, int status, const struct headers *headers,
                      int64_t length)
{
    (void)exchange;
    (void)headers;
    (void)length;
    port.status = status;
}

static void send_body(struct exchange *exchange, struct bytes data)
{
    (void)exchange;
    buffer_append(&port.sent, data);
}

static void finish(struct exchange *exchange)
{
    (void)exchange;
    port.endings++;
}

static void on_done(struct store_task *task)
{
    struct page page = page_new();
    buffer_append_text(&page.body, "{}");
    page_send_deferred(&port.deferred, task, &page);
}

static void ask_a_store_that_takes(int64_t length_ms)
{
    static const struct exchange_ops ops = {
        .send_head = send_head, .send = send_body, .finish = finish};
    memset(&port, 0, sizeof port);
    port.time = virtual_clock();
    port.desk.runtime.clock = &port.time.clock;
    port.admin = (struct admin){.config = &port.config, .desk = &port.desk};
    port.exchange.ops = &ops;
    struct page page = page_new();
    page_await_store(&port.deferred, &port.admin,
                     &(struct page_request){.exchange = &port.exchange}, &page, &port.task,
                     on_done);
    virtual_clock_advance(&port.time, length_ms);
}

static void assert_answered_once(int status, const char *words)
{
    port.task.done(&port.task);
    virtual_clock_advance(&port.time, 60000);
    assert_int_equal(port.endings, 1);
    assert_int_equal(port.status, status);
    assert_non_null(strstr(buffer_text(&port.sent), words));
    buffer_free(&port.sent);
    clock_free(&port.time.clock);
}

TEST(a_page_waits_for_a_slow_store)
{
    ask_a_store_that_takes(9999);
    assert_int_equal(port.endings, 0);
    assert_answered_once(200, "{}");
}

TEST(a_page_gives_up_on_a_store_that_hangs)
{
    ask_a_store_that_takes(10000);
    assert_int_equal(port.endings, 1);
    assert_answered_once(503, "STORE_UNAVAILABLE");
}

RUN_TESTS(cmocka_unit_test(a_page_waits_for_a_slow_store),
          cmocka_unit_test(a_page_gives_up_on_a_store_that_hangs))
