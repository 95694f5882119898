/* The share of a turn that TLS handshakes get. */
#include "net/loop.h"
#include "support/unit.h"

static void ignore(struct timer *timer)
{
    (void)timer;
}

TEST(handshakes_stop_when_their_time_is_booked_and_go_on_in_the_next_turn)
{
    struct loop loop;
    loop_init(&loop);
    assert_true(loop_has_time_for_handshake(&loop));
    for (int i = 0; i < 3; i++)
        loop_note_handshake(&loop, 4);
    assert_false(loop_has_time_for_handshake(&loop));

    struct timer timer = {.fire = ignore};
    timer_soon(&loop.clock, &timer);
    loop_turn(&loop);
    assert_true(loop_has_time_for_handshake(&loop));
    loop_free(&loop);
}

RUN_TESTS(cmocka_unit_test(handshakes_stop_when_their_time_is_booked_and_go_on_in_the_next_turn))
