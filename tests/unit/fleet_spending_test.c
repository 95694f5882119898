/* Lines of news, and what replicas make of each other's spending. */
#include "base/random.h"
#include "policy/stake.h"
#include "state/accounts.h"
#include "state/sessions.h"
#include "state/sharing.h"
#include "support/config_text.h"
#include "support/unit.h"

static const int64_t REDIS_MS = 1800000000000;

TEST(a_line_carries_any_name_and_moves_its_times_to_the_readers_clock)
{
    struct news told = {.kind = NEWS_STREAK,
                        .subject = "a/b",
                        .model = "m 1\n%41/\xc3\xa9",
                        .id = UINT64_MAX,
                        .scope = 1,
                        .streak = {0, 9000, 9500, 3}};
    struct bulletin bulletin = {.offset_ms = REDIS_MS - 10000};
    bulletin_add(&bulletin, &told);
    struct bytes rest = buffer_bytes(&bulletin.text);
    struct news heard;
    assert_true(news_read(bytes_split(&rest, '\n'), REDIS_MS - 700, 700, &heard));
    assert_int_equal(rest.len, 0);
    assert_string_equal(heard.subject, told.subject);
    assert_string_equal(heard.model, told.model);
    assert_true(heard.id == UINT64_MAX && heard.scope == 1);
    assert_memory_equal(&heard.streak, (&(struct streak_news){0, -300, 200, 3}),
                        sizeof heard.streak);
    buffer_free(&bulletin.text);
}

TEST(lines_that_no_replica_would_write_are_refused)
{
    static const char *const lines[] = {
        "",
        "r",
        "x t//0/0 1800000000000 1",
        "rr t//0/0 1800000000000 1",
        "r t//0 1800000000000 1",
        "r t//g/0 1800000000000 1",
        "r t%00//0/0 1800000000000 1",
        "r t//0/0 1800000000000",
        "r t//0/0 1800000000000 1e3",
        "r t//0/0 5 1",
        "r t//0/0 soon 1",
        "r t/m%00/0/0 1800000000000 1",
        "r t//0/10000000000000000 1800000000000 1",
        "H a//0/0 1800000000000 2800000000000 0 1 0",
        "r t//0/0 1800000060000 1",
        "r t//0/0 9223372036854775807 1",
        "r t//0/0 1800000000000 9223372036854775807",
        "H a//0/0 1800000000000 1800000001000 0 -1 0",
    };
    struct news news;
    assert_true(news_read(BYTES("r t//0/0 1800000000000 -1 later"), REDIS_MS - 9, 9, &news));
    assert_int_equal(news.spending.amount, -1);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (news_read(bytes_of(lines[i]), REDIS_MS - 9, 9, &news))
            fail_msg("read: %s", lines[i]);
}

TEST(a_slow_exchange_leaves_the_offset_alone_and_a_reset_clock_moves_it)
{
    assert_int_equal(offset_after(5000, 100, 7000, 2000), 5000);
    assert_in_range(offset_after(5000, 100, 90100, 101), 89998, 90001);
    assert_in_range(offset_after(5000, 100, 1100, 101), 998, 1001);
}

TEST(a_batch_counts_once_and_the_table_of_peers_is_bounded)
{
    struct peers *peers = alloc_zeroed(1, sizeof *peers);
    for (int64_t id = 1; id < 3 * (int64_t)PEERS_MAX; id++) {
        assert_true(peers_note(peers, 0, id, id * 1000));
        assert_true(peers_note(peers, id, 1, id * 1000));
        assert_false(peers_note(peers, 0, id, id * 1000));
    }
    assert_int_equal(peers->count, PEERS_MAX);
    assert_int_equal(peers_alive(peers, 3 * (int64_t)PEERS_MAX * 1000), 4);
    free(peers);
}

TEST(old_and_repeated_totals_add_nothing)
{
    struct stake stake = {0};
    struct sum_news news = {0};
    int64_t total = 30 + stake_hear(&stake, 100);
    stake_tell(&stake, total, &news, 0);
    assert_true(news.counts[0] == 30 && news.told_before[0] == 0 && news.others[0] == 100);
    const int64_t heard[] = {110, 140, 140, 100, 0};
    for (size_t i = 0; i < COUNT_OF(heard); i++)
        total += stake_hear(&stake, heard[i]);
    assert_int_equal(total, 140);
    assert_int_equal(stake_untold(&stake, total), 0);
}

/* Each asks for the whole rate, so only the sharing holds them back. */
TEST(three_replicas_keep_to_one_rate_and_an_outage_leaves_no_debt)
{
    enum { RPM = 6000, OUTAGE_FROM_MS = 10 * MINUTE_MS, OUTAGE_TO_MS = 20 * MINUTE_MS };
    struct allotment allotments[3] = {0};
    struct untold untold[3] = {0};
    int64_t served[22] = {0};
    for (int64_t now_ms = 10; now_ms < 22 * (int64_t)MINUTE_MS; now_ms += 10) {
        bool tells = now_ms % 50 == 0 && (now_ms < OUTAGE_FROM_MS || now_ms >= OUTAGE_TO_MS);
        for (size_t i = 0; i < 3; i++) {
            if (allotment_wait_ms(allotments[i], RPM, 1, now_ms) == 0) {
                allotment_take(&allotments[i], RPM, 1, now_ms);
                untold_add(&untold[i], RPM, 1, now_ms);
                served[now_ms / MINUTE_MS]++;
            }
            if (!tells)
                continue;
            struct spending_news news = untold_take(&untold[i], RPM, now_ms);
            allotment_hear(&allotments[(i + 1) % 3], RPM, &news, now_ms);
            allotment_hear(&allotments[(i + 2) % 3], RPM, &news, now_ms);
        }
    }
    assert_in_range(served[0], 2 * RPM - 30, 2 * RPM + 30);
    assert_in_range(served[9], RPM - 30, RPM + 30);
    assert_in_range(served[15], 3 * RPM - 30, 3 * RPM);
    assert_in_range(served[20], RPM - 30, RPM + 30);
}

TEST(what_was_spent_long_before_it_could_be_told_has_come_back)
{
    struct untold untold = {0};
    untold_add(&untold, 100, 100, 1000);
    assert_int_equal(untold_take(&untold, 100, 5 * (int64_t)MINUTE_MS).amount, 0);
}

TEST(minutes_agree_though_their_seconds_do_not_line_up)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        struct random random = {seed};
        struct minute minutes[2] = {0};
        struct minute known[2] = {0};
        const int64_t ahead_ms[2] = {0, random_between(&random, 1, 99999)};
        int64_t now_ms = 100000;
        int64_t spent = 0;
        for (int step = 0; step < 200; step++, now_ms += random_between(&random, 0, 500)) {
            size_t at = random_next(&random) % 2;
            int64_t here_ms = now_ms + ahead_ms[at];
            int64_t there_ms = now_ms + ahead_ms[!at];
            int64_t change = random_between(&random, 0, 180) - 90;
            for (int settled = 0; settled < 2; settled++) {
                if (settled)
                    minute_correct(&minutes[at], change, here_ms, here_ms);
                else
                    minute_spend(&minutes[at], 100, here_ms);
                for (struct spending_news news;
                     minute_tell(&minutes[at], &known[at], here_ms, &news);) {
                    news.at_ms += there_ms - here_ms;
                    minute_hear(&minutes[!at], &known[!at], &news, there_ms);
                }
            }
            spent += 100 + change;
            assert_int_equal(minute_used(&minutes[!at], there_ms), spent);
        }
        assert_int_equal(minute_used(&minutes[0], now_ms + MINUTE_MS), 0);
    }
}

static void ignore_ring(struct bell *bell)
{
    (void)bell;
}

static int64_t read_monotonic(struct clock *clock)
{
    (void)clock;
    return 1000;
}

static int64_t read_wrong_wall(struct clock *clock)
{
    (void)clock;
    return REDIS_MS + 3 * (int64_t)DAY_MS + 5000000;
}

TEST(days_go_by_the_clock_of_redis)
{
    struct config *config = config_text_load("tenants: {acme: {tokens_per_day: 100}}", NULL);
    struct accounts *accounts = accounts_new(config);
    struct bell bell = {.on_ring = ignore_ring};
    struct clock clock = {.read_monotonic_ms = read_monotonic, .read_wall_ms = read_wrong_wall};
    accounts_join(accounts, &bell);
    struct tab tab = {.accounts = accounts, .clock = &clock};
    tab_open(&tab, &config->tenants[0], "acme", 1, 0);
    tab_spend(&tab, 60);

    accounts_set_time(accounts, REDIS_MS - 1000,
                      &(struct hearing){.now_ms = 1000, .wall_ms = read_wrong_wall(&clock)});
    struct news news = {.kind = NEWS_DAY,
                        .subject = "acme",
                        .id = (uint64_t)(REDIS_MS / DAY_MS - 1),
                        .sum.counts = {40}};
    accounts_hear(accounts, &news, 1000);
    assert_int_equal(tab_reserve(&tab, (struct draw){1, 0}).budget, BUDGET_NONE);
    news.id++;
    accounts_hear(accounts, &news, 1000);
    struct overrun overrun = tab_reserve(&tab, (struct draw){1, 0});
    assert_int_equal(overrun.budget, BUDGET_TENANT_DAY);
    assert_int_equal(overrun.renews_in_ms, DAY_MS - REDIS_MS % DAY_MS);
    tab_close(&tab);
    accounts_free(accounts);
    config_release(config);
}

TEST(heard_sessions_leave_room_for_our_own_and_an_ended_one_stays_ended)
{
    struct sessions *sessions = sessions_new(&(struct budgets){.session_idle_ms = 60000}, 1);
    struct bell bell = {.on_ring = ignore_ring};
    sessions_join(sessions, &bell);
    struct news open = {.kind = NEWS_SESSION,
                        .sum = {.used_ms = 900, .began_ms = 800, .counts = {1, 50}}};
    struct news ended = {.kind = NEWS_SESSION, .sum.ended_ms = 950};
    sessions_hear(sessions, &open, 7, 1000);
    sessions_hear(sessions, &ended, 7, 1000);
    sessions_hear(sessions, &open, 7, 1000);
    struct sessions_report report = sessions_report(sessions, 1000);
    assert_true(report.open == 0 && report.ended[SESSION_COMPLETED][0].count == 0);

    for (open.id = 1; open.id <= MAX_SESSIONS; open.id++) {
        sessions_hear(sessions, &open, 7, 1000);
        ended.id = open.id + MAX_SESSIONS;
        sessions_hear(sessions, &ended, 7, 1000);
    }
    struct visit visit = visit_begin(sessions, "acme", 1, BYTES("task"), 1000);
    assert_non_null(visit.session);
    visit_end(&visit, false, 1000);
    report = sessions_report(sessions, 70000);
    assert_true(report.open == 0 && report.ended[SESSION_ABANDONED][0].count == 1);
    assert_int_equal(report.ended[SESSION_ABANDONED][0].tokens, 0);
    sessions_free(sessions);
}

TEST(the_moment_when_this_machine_started_is_still_a_time)
{
    struct news news;
    assert_true(news_read(BYTES("r t//0/0 1800000000000 1"), REDIS_MS, 9, &news));
    assert_int_equal(news.spending.at_ms, 1);
}

TEST(old_news_that_fits_in_the_allotment_counts_in_full)
{
    struct allotment allotment = {0};
    allotment_hear(&allotment, 60, &(struct spending_news){100000, 30}, 110000);
    assert_int_equal(allotment_wait_ms(allotment, 60, 60, 110000), 20000);
}

TEST(spending_from_over_a_minute_ago_is_neither_told_nor_heard)
{
    struct minute minute = {0};
    struct minute known = {0};
    struct spending_news news;
    minute_spend(&minute, 5, 100000);
    assert_false(minute_tell(&minute, &known, 160000, &news));
    minute_hear(&minute, &known, &(struct spending_news){-1000, 7}, 59000);
    assert_int_equal(minute.seconds[0].amount, 0);
}

TEST(what_is_given_back_comes_from_its_second_or_the_one_before_and_from_no_other)
{
    struct minute minute = {0};
    struct minute known = {0};
    minute_hear(&minute, &known, &(struct spending_news){900, 10}, 3000);
    minute_hear(&minute, &known, &(struct spending_news){1100, -4}, 3000);
    minute_hear(&minute, &known, &(struct spending_news){2100, -4}, 3000);
    assert_int_equal(minute_used(&minute, 3000), 6);
    minute_hear(&minute, &known, &(struct spending_news){900, -50}, 3000);
    assert_int_equal(minute_used(&minute, 3000), 0);
}

TEST(the_others_reservations_lapse_a_minute_after_the_last_word_of_them)
{
    struct reservations reservations = {.told = 30};
    reservations_hear(&reservations, &(struct sum_news){.used_ms = 1000, .reserved = 100});
    assert_int_equal(reserved_by_others(&reservations, 60999), 70);
    assert_int_equal(reserved_by_others(&reservations, 61000), 0);
}

RUN_TESTS(
    cmocka_unit_test(a_line_carries_any_name_and_moves_its_times_to_the_readers_clock),
    cmocka_unit_test(lines_that_no_replica_would_write_are_refused),
    cmocka_unit_test(a_slow_exchange_leaves_the_offset_alone_and_a_reset_clock_moves_it),
    cmocka_unit_test(a_batch_counts_once_and_the_table_of_peers_is_bounded),
    cmocka_unit_test(old_and_repeated_totals_add_nothing),
    cmocka_unit_test(three_replicas_keep_to_one_rate_and_an_outage_leaves_no_debt),
    cmocka_unit_test(what_was_spent_long_before_it_could_be_told_has_come_back),
    cmocka_unit_test(minutes_agree_though_their_seconds_do_not_line_up),
    cmocka_unit_test(days_go_by_the_clock_of_redis),
    cmocka_unit_test(heard_sessions_leave_room_for_our_own_and_an_ended_one_stays_ended),
    cmocka_unit_test(the_moment_when_this_machine_started_is_still_a_time),
    cmocka_unit_test(old_news_that_fits_in_the_allotment_counts_in_full),
    cmocka_unit_test(spending_from_over_a_minute_ago_is_neither_told_nor_heard),
    cmocka_unit_test(what_is_given_back_comes_from_its_second_or_the_one_before_and_from_no_other),
    cmocka_unit_test(the_others_reservations_lapse_a_minute_after_the_last_word_of_them))
