/* What happens within one turn of a loop: the share that TLS handshakes get, and sockets that are
 * ready together. */
#include "net/curl_transport.h"
#include "support/unit.h"
#include "support/virtual_clock.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

static struct virtual_clock time_now;
static struct handshakes handshakes;
static struct handshake_waiter *last_begun;
static size_t begun;

static void open_socket(struct handshake_waiter *waiter)
{
    handshakes_book(&handshakes);
    last_begun = waiter;
    begun++;
}

static void find_pooled(struct handshake_waiter *waiter)
{
    last_begun = waiter;
}

static void start(void)
{
    time_now = virtual_clock();
    handshakes_init(&handshakes, &time_now.clock);
    begun = 0;
}

static void next_turn(void)
{
    handshakes_end_turn(&handshakes);
    virtual_clock_advance(&time_now, 1);
}

TEST(steps_stop_after_ten_milliseconds_and_go_on_in_the_next_turn)
{
    start();
    virtual_clock_advance(&time_now, 50);
    int steps = 0;
    for (; steps < 100 && handshakes_take_step(&handshakes); steps++)
        virtual_clock_advance(&time_now, 2);
    assert_int_equal(steps, 5);
    next_turn();
    assert_true(handshakes_take_step(&handshakes));
}

TEST(a_burst_begins_three_in_a_turn_and_costs_one_timer)
{
    enum { BURST = 30000 };
    start();
    struct handshake_waiter *waiters = alloc_zeroed(BURST, sizeof *waiters);
    for (size_t i = 0; i < BURST; i++) {
        waiters[i].begin = open_socket;
        handshakes_queue(&handshakes, &waiters[i]);
    }
    for (size_t turn = 1; turn < BURST / 3; turn++, next_turn()) {
        assert_int_equal(begun, 3 * turn);
        assert_int_equal(time_now.clock.count, 1);
    }
    assert_int_equal(begun, BURST);
    assert_int_equal(time_now.clock.count, 0);
    free(waiters);
    clock_free(&time_now.clock);
}

TEST(a_newcomer_goes_ahead_of_a_burst_and_one_that_withdraws_never_begins)
{
    start();
    struct handshake_waiter burst[10];
    for (size_t i = 0; i < COUNT_OF(burst); i++) {
        burst[i] = (struct handshake_waiter){.begin = open_socket};
        handshakes_queue(&handshakes, &burst[i]);
    }
    struct handshake_waiter newcomer = {.begin = find_pooled};
    handshakes_queue(&handshakes, &newcomer);
    handshakes_queue(&handshakes, &newcomer);
    assert_ptr_equal(last_begun, &burst[2]);
    next_turn();
    assert_false(newcomer.waiting);
    assert_int_equal(begun, 6);

    for (size_t i = 0; i < COUNT_OF(burst); i++)
        handshakes_withdraw(&handshakes, &burst[i]);
    assert_int_equal(time_now.clock.count, 0);
    next_turn();
    assert_int_equal(begun, 6);
    clock_free(&time_now.clock);
}

static void ignore(struct timer *timer)
{
    (void)timer;
}

TEST(each_turn_of_a_loop_renews_both_shares)
{
    struct loop loop;
    loop_init(&loop);
    struct handshakes *shares[] = {&loop.with_clients, &loop.with_upstreams};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        assert_true(handshakes_take_step(shares[i]));
        for (int booked = 0; booked < 3; booked++)
            handshakes_book(shares[i]);
        assert_false(handshakes_take_step(shares[i]));
    }
    struct timer timer = {.fire = ignore};
    timer_soon(&loop.clock, &timer);
    loop_turn(&loop);
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        assert_true(handshakes_take_step(shares[i]));
    loop_free(&loop);
}

static void on_head(void *owner, const struct transfer_head *head)
{
    (void)owner;
    assert_int_equal(head->status, 204);
}

static void on_end(void *ended, enum fault fault, bool request_sent, const char *detail)
{
    (void)detail;
    assert_true(fault == FAULT_NONE && request_sent);
    ++*(size_t *)ended;
}

/* Sets url to that of a new listening socket. */
static int listen_on_loopback(char *url, size_t size)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(fd, 16), 0);
    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    snprintf(url, size, "http://127.0.0.1:%d/", ntohs(address.sin_port));
    return fd;
}

static int64_t skipped_ms;

static int64_t read_skipping(struct clock *clock)
{
    struct clock system = clock_system();
    return system.read_monotonic_ms(clock) + skipped_ms;
}

static void skip_ahead(struct loop *loop, int64_t ms)
{
    skipped_ms += ms;
    clock_run_due(&loop->clock);
}

TEST(answers_that_come_while_the_loop_is_held_up_leave_their_connections_pooled_for_two_minutes)
{
    static const struct transfer_listener listener = {.on_head = on_head, .on_end = on_end};
    struct bytes answer = BYTES("HTTP/1.1 204 No Content\r\n\r\n");
    char text[256];
    int port = listen_on_loopback(text, sizeof text);
    struct loop loop;
    loop_init(&loop);
    loop.clock.read_monotonic_ms = read_skipping;
    struct tls_profiles *profiles = tls_profiles_new(NULL, NULL, NULL);
    struct transport *transport = curl_transport_new(&loop, profiles);
    struct transfer_request request = {
        .method = BYTES("GET"), .url = text, .headers = &(struct headers){0}};
    int peers[4];
    size_t ended = 0;
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        struct transfer *transfer = transport->start(transport, &request, &listener, &ended);
        while (!transport->request_sent(transfer))
            loop_turn(&loop);
        peers[i] = accept(port, NULL, NULL);
    }
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        assert_true(recv(peers[i], text, sizeof text, 0) > 0);
        assert_int_equal(send(peers[i], answer.data, answer.len, 0), answer.len);
    }

    /* Past a timer of libcurl's, by which the first socket's callback reads the others too. */
    usleep(250 * 1000);
    while (ended < COUNT_OF(peers))
        loop_turn(&loop);
    skip_ahead(&loop, 100 * 1000);
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        assert_int_equal(recv(peers[i], text, sizeof text, MSG_DONTWAIT), -1);
    skip_ahead(&loop, 20 * 1000);
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        assert_int_equal(recv(peers[i], text, sizeof text, MSG_DONTWAIT), 0);
        close(peers[i]);
    }
    close(port);
    curl_transport_free(transport);
    tls_profiles_free(profiles);
    loop_free(&loop);
}

RUN_TESTS(
    cmocka_unit_test(
        answers_that_come_while_the_loop_is_held_up_leave_their_connections_pooled_for_two_minutes),
    cmocka_unit_test(steps_stop_after_ten_milliseconds_and_go_on_in_the_next_turn),
    cmocka_unit_test(a_burst_begins_three_in_a_turn_and_costs_one_timer),
    cmocka_unit_test(a_newcomer_goes_ahead_of_a_burst_and_one_that_withdraws_never_begins),
    cmocka_unit_test(each_turn_of_a_loop_renews_both_shares))
