/* Breakers and holds of replicas whose clocks have nothing in common, joined by lines of news. */
#include "base/random.h"
#include "policy/breaker.h"
#include "policy/hold.h"
#include "support/unit.h"

enum { REPLICAS = 4 };
static const int64_t START_MS = 1800000000000;
static const struct breaker_policy policy = {
    .failures = 5, .failure_rate = 0.5, .window_ms = 60000, .cooldown_ms = 30000, .successes = 2};

struct replicas {
    struct breaker breakers[REPLICAS];
    int64_t redis_ms;
};

static int64_t offset_of(size_t replica)
{
    return START_MS - 100000 - (int64_t)replica * 7654321;
}

static int64_t now_at(const struct replicas *fleet, size_t replica)
{
    return fleet->redis_ms - offset_of(replica);
}

static struct buffer tell(struct replicas *fleet, size_t from)
{
    struct bulletin bulletin = {.now_ms = now_at(fleet, from), .offset_ms = offset_of(from)};
    breaker_judge(&fleet->breakers[from], &policy, bulletin.now_ms);
    breaker_tell(&fleet->breakers[from], &policy, &(struct news){.subject = "a"}, &bulletin);
    return bulletin.text;
}

static void deliver(struct replicas *fleet, size_t from, struct buffer text)
{
    for (size_t to = 0; to < REPLICAS; to++) {
        for (struct bytes rest = buffer_bytes(&text); to != from && rest.len > 0;) {
            struct news news;
            assert_true(
                news_read(bytes_split(&rest, '\n'), offset_of(to), now_at(fleet, to), &news));
            breaker_hear(&fleet->breakers[to], &policy, &news, now_at(fleet, to));
        }
    }
    buffer_free(&text);
}

/* Twice round, so that what one concludes from the news reaches the rest. */
static void gossip(struct replicas *fleet)
{
    for (size_t turn = 0; turn < 2 * (size_t)REPLICAS; turn++)
        deliver(fleet, turn % REPLICAS, tell(fleet, turn % REPLICAS));
}

static void begin(struct replicas *fleet, size_t at, struct breaker_ticket *ticket)
{
    fleet->redis_ms++;
    breaker_enter(&fleet->breakers[at], &policy, ticket, now_at(fleet, at));
}

static void end(struct replicas *fleet, size_t at, struct breaker_ticket *ticket,
                enum health_effect result)
{
    breaker_settle(&fleet->breakers[at], &policy, ticket, result, now_at(fleet, at));
}

static void attempts(struct replicas *fleet, size_t at, int count, enum health_effect result)
{
    for (int i = 0; i < count; i++) {
        struct breaker_ticket ticket;
        begin(fleet, at, &ticket);
        end(fleet, at, &ticket, result);
    }
}

static int count_admitting(const struct replicas *fleet, enum admission admission)
{
    int count = 0;
    for (size_t i = 0; i < REPLICAS; i++)
        count += breaker_admission(&fleet->breakers[i], &policy, now_at(fleet, i)) == admission;
    return count;
}

TEST(thin_failures_open_it_by_rate_and_the_others_successes_count_too)
{
    struct replicas fleet = {.redis_ms = START_MS};
    attempts(&fleet, 3, 7, HEALTH_SUCCESS);
    gossip(&fleet);
    attempts(&fleet, 0, 6, HEALTH_FAILURE);
    gossip(&fleet);
    assert_int_equal(count_admitting(&fleet, ADMIT_FREELY), REPLICAS);
    attempts(&fleet, 1, 1, HEALTH_FAILURE);
    gossip(&fleet);
    assert_int_equal(count_admitting(&fleet, ADMIT_LAST_RESORT), REPLICAS);
}

TEST(a_run_across_replicas_waits_for_attempts_under_way_and_ends_at_a_success)
{
    for (enum health_effect slow = 0; slow <= HEALTH_FAILURE; slow++) {
        struct replicas fleet = {.redis_ms = START_MS};
        struct breaker_ticket ticket;
        attempts(&fleet, 0, 100, HEALTH_SUCCESS);
        attempts(&fleet, 0, 3, HEALTH_FAILURE);
        begin(&fleet, 1, &ticket);
        gossip(&fleet);
        fleet.redis_ms += 5000;
        attempts(&fleet, 2, 3, HEALTH_FAILURE);
        gossip(&fleet);
        assert_int_equal(count_admitting(&fleet, ADMIT_FREELY), REPLICAS);
        end(&fleet, 1, &ticket, slow);
        gossip(&fleet);
        attempts(&fleet, 3, slow != HEALTH_FAILURE, HEALTH_FAILURE);
        gossip(&fleet);
        assert_int_equal(
            count_admitting(&fleet, slow == HEALTH_SUCCESS ? ADMIT_FREELY : ADMIT_NONE), REPLICAS);
    }
}

static void open_and_cool(struct replicas *fleet)
{
    attempts(fleet, 0, 5, HEALTH_FAILURE);
    gossip(fleet);
    fleet->redis_ms += policy.cooldown_ms - 1;
    assert_int_equal(count_admitting(fleet, ADMIT_NONE), REPLICAS);
    fleet->redis_ms++;
    assert_int_equal(count_admitting(fleet, ADMIT_TRIAL), REPLICAS);
}

TEST(a_trial_holds_the_others_back_until_it_ends_or_its_replica_has_died)
{
    struct replicas fleet = {.redis_ms = START_MS};
    struct breaker_ticket lost;
    open_and_cool(&fleet);
    begin(&fleet, 1, &lost);
    gossip(&fleet);
    assert_int_equal(count_admitting(&fleet, ADMIT_NONE), REPLICAS);
    fleet.redis_ms += policy.cooldown_ms;
    attempts(&fleet, 2, 1, HEALTH_SUCCESS);
    gossip(&fleet);
    attempts(&fleet, 3, 1, HEALTH_FAILURE);
    gossip(&fleet);
    for (size_t i = 0; i < REPLICAS; i++)
        assert_int_equal(fleet.breakers[i].state, BREAKER_OPEN);
}

TEST(a_trial_that_crosses_the_closing_does_not_undo_it)
{
    struct replicas fleet = {.redis_ms = START_MS};
    struct breaker_ticket crossing;
    open_and_cool(&fleet);
    attempts(&fleet, 0, 2, HEALTH_SUCCESS);
    begin(&fleet, 1, &crossing);
    deliver(&fleet, 1, tell(&fleet, 1));
    gossip(&fleet);
    assert_int_equal(count_admitting(&fleet, ADMIT_FREELY), REPLICAS);
}

TEST(late_news_of_an_opening_and_its_failures_does_not_undo_a_reset)
{
    struct replicas fleet = {.redis_ms = START_MS};
    attempts(&fleet, 0, 5, HEALTH_FAILURE);
    struct buffer late = tell(&fleet, 0);
    fleet.redis_ms += 10;
    breaker_reset(&fleet.breakers[1], "by hand", now_at(&fleet, 1));
    gossip(&fleet);
    deliver(&fleet, 0, late);
    gossip(&fleet);
    assert_int_equal(count_admitting(&fleet, ADMIT_FREELY), REPLICAS);
}

TEST(an_opening_that_could_not_be_told_within_its_cooldown_is_not_told)
{
    struct replicas fleet = {.redis_ms = START_MS};
    attempts(&fleet, 0, 5, HEALTH_FAILURE);
    fleet.redis_ms += 2 * policy.window_ms;
    breaker_retell(&fleet.breakers[0]);
    gossip(&fleet);
    assert_int_equal(count_admitting(&fleet, ADMIT_FREELY), REPLICAS - 1);
}

TEST(an_opening_is_stale_to_one_that_has_had_answers_since_its_cooldown)
{
    for (int answers = 0; answers < 2; answers++) {
        struct replicas fleet = {.redis_ms = START_MS};
        attempts(&fleet, 0, 5, HEALTH_FAILURE);
        struct buffer kept = tell(&fleet, 0);
        fleet.redis_ms += 10 * policy.cooldown_ms;
        attempts(&fleet, 1, answers, HEALTH_SUCCESS);
        deliver(&fleet, 0, kept);
        assert_int_equal(fleet.breakers[1].state, answers ? BREAKER_CLOSED : BREAKER_OPEN);
        gossip(&fleet);
        assert_int_equal(count_admitting(&fleet, answers ? ADMIT_FREELY : ADMIT_TRIAL), REPLICAS);
    }
}

TEST(whatever_happens_the_replicas_come_to_agree)
{
    int openings = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct random random = {seed};
        struct replicas fleet = {.redis_ms = START_MS};
        for (int step = 0; step < 120; step++) {
            size_t at = (size_t)random_between(&random, 0, REPLICAS - 1);
            fleet.redis_ms += random_between(&random, 51, 1500);
            if (breaker_admission(&fleet.breakers[at], &policy, now_at(&fleet, at)) != ADMIT_NONE)
                attempts(&fleet, at, 1, random_next(&random) % 2 ? HEALTH_FAILURE : HEALTH_SUCCESS);
            if (random_next(&random) % 2 || fleet.breakers[at].share.turn_untold)
                deliver(&fleet, at, tell(&fleet, at));
        }
        gossip(&fleet);
        gossip(&fleet);
        int closed = count_admitting(&fleet, ADMIT_FREELY);
        assert_true(closed == 0 || closed == REPLICAS);
        openings += closed == 0;
    }
    assert_in_range(openings, 10, 290);
}

TEST(a_heard_hold_is_lifted_only_by_an_attempt_that_knew_of_it)
{
    struct hold first = {0};
    struct hold second = {0};
    hold_extend(&first, 600000, CLASS_RATE_LIMIT, 30000, 1000);
    struct hold_news set = hold_tell(&first);
    hold_hear(&second, &set, 30000, 1040);
    hold_note_success(&second, 1020);
    assert_true(hold_blocks(&second, 60000, 2000));
    assert_false(second.untold);

    hold_note_success(&second, 40000);
    struct hold_news lift = hold_tell(&second);
    hold_hear(&first, &lift, 30000, 41000);
    hold_hear(&first, &set, 30000, 42000);
    assert_int_equal(first.until_ms, 0);

    hold_extend(&first, 5000, CLASS_RATE_LIMIT, 30000, 50000);
    hold_hear(&first, &lift, 30000, 50001);
    assert_int_equal(first.until_ms, 55000);
}

RUN_TESTS(
    cmocka_unit_test(thin_failures_open_it_by_rate_and_the_others_successes_count_too),
    cmocka_unit_test(a_run_across_replicas_waits_for_attempts_under_way_and_ends_at_a_success),
    cmocka_unit_test(a_trial_holds_the_others_back_until_it_ends_or_its_replica_has_died),
    cmocka_unit_test(a_trial_that_crosses_the_closing_does_not_undo_it),
    cmocka_unit_test(late_news_of_an_opening_and_its_failures_does_not_undo_a_reset),
    cmocka_unit_test(an_opening_that_could_not_be_told_within_its_cooldown_is_not_told),
    cmocka_unit_test(an_opening_is_stale_to_one_that_has_had_answers_since_its_cooldown),
    cmocka_unit_test(whatever_happens_the_replicas_come_to_agree),
    cmocka_unit_test(a_heard_hold_is_lifted_only_by_an_attempt_that_knew_of_it))
