#include "base/scan.h"
#include "observe/alert_post.h"
#include "support/unit.h"

#include <stdio.h>

enum { TICK_MS = 500, SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE };

/* A receiver that accepts every post, and the troubles that the lookout sees. */
struct scene {
    struct alerts alerts;
    struct sightings seen;
    int64_t now_ms;
    int posts;
    int fired;
    int resolved;
    struct buffer body; /* of the latest post */
};

static struct trouble *add(struct scene *scene, enum trouble_kind kind, const char *upstream,
                           const char *model)
{
    struct sighting sighting = {
        .trouble = {.kind = kind, .since_ms = scene->now_ms, .seen_ms = scene->now_ms}};
    bytes_store(sighting.upstream, NAME_SIZE, bytes_of(upstream));
    bytes_store(sighting.trouble.model, MODEL_SIZE, bytes_of(model));
    sightings_add(&scene->seen, &sighting);
    return &scene->seen.items[scene->seen.count - 1].trouble;
}

static void run(struct scene *scene, int64_t length_ms)
{
    for (int64_t end_ms = scene->now_ms + length_ms; scene->now_ms < end_ms;) {
        scene->now_ms += TICK_MS;
        alerts_review(&scene->alerts, &scene->seen, INT64_C(5) * MINUTE, scene->now_ms);
        struct alert_list list = alerts_due(&scene->alerts, scene->now_ms);
        if (list.count == 0)
            continue;
        scene->posts++;
        scene->body.len = 0;
        alert_post_write(&list, scene->now_ms, scene->now_ms, &scene->body);
        for (size_t i = 0; i < list.count; i++) {
            ++*(list.items[i]->told_firing ? &scene->resolved : &scene->fired);
            alert_note_told(list.items[i]);
        }
        alerts_note_accepted(&scene->alerts, scene->now_ms);
        free(list.items);
    }
}

static struct bytes text_of(const struct scene *scene)
{
    return scan_member(buffer_bytes(&scene->body), "text");
}

static void finish(struct scene *scene)
{
    alerts_free(&scene->alerts);
    free(scene->seen.items);
    buffer_free(&scene->body);
}

TEST(a_breaker_is_told_once_it_has_been_open_long_enough)
{
    struct scene scene = {.now_ms = HOUR};
    add(&scene, TROUBLE_BREAKER_OPEN, "a", "m");
    run(&scene, 5 * MINUTE - TICK_MS);
    scene.seen.count = 0;
    add(&scene, TROUBLE_BREAKER_OPEN, "a", "m");
    run(&scene, 5 * MINUTE - TICK_MS);
    assert_int_equal(scene.posts, 0);
    run(&scene, HOUR + TICK_MS);
    assert_bytes(text_of(&scene), "\"Breakwater alert: breaker open at `a`, model `m`, for 5m.\"");
    scene.seen.count = 0;
    run(&scene, TICK_MS);
    assert_bytes(text_of(&scene),
                 "\"Breakwater resolved: breaker open at `a`, model `m`, after 1h5m.\"");
    run(&scene, HOUR);
    assert_int_equal(scene.posts, 2);
    assert_int_equal(scene.alerts.count, 0);
    finish(&scene);
}

TEST(a_refusal_that_was_over_before_it_was_seen_is_told_once)
{
    struct scene scene = {.now_ms = HOUR};
    add(&scene, TROUBLE_KEY_REFUSED, "a", "")->over_ms = HOUR + 1;
    scene.seen.items[0].key = 2;
    scene.seen.items[0].trouble.injected = true;
    run(&scene, TICK_MS);
    assert_bytes(text_of(&scene),
                 "\"Breakwater alert (injected fault): key refused at `a`, key 2 of its pool.\"");
    run(&scene, MINUTE);
    assert_true(scene.fired == 1 && scene.resolved == 1);
    finish(&scene);
}

TEST(what_flaps_is_left_standing_until_it_is_calm)
{
    struct scene scene = {.now_ms = HOUR};
    for (int i = 0; i < 300; i++) {
        add(&scene, TROUBLE_QUOTA_SPENT, "a", "");
        run(&scene, 10 * SECOND);
        scene.seen.count = 0;
        run(&scene, 50 * SECOND);
    }
    assert_true(scene.fired == 2 && scene.resolved == 1);
    run(&scene, 2 * MINUTE);
    assert_int_equal(scene.resolved, 2);
    finish(&scene);
}

TEST(five_hundred_upstreams_make_one_short_post)
{
    struct scene scene = {.now_ms = HOUR};
    char name[NAME_SIZE];
    for (int i = 0; i < 500; i++) {
        snprintf(name, sizeof name, "%060d", i);
        add(&scene, TROUBLE_KEY_REFUSED, name, "");
    }
    run(&scene, MINUTE);
    assert_true(scene.posts == 1 && scene.fired == 500);
    assert_in_range(text_of(&scene).len, 1, 4000);
    assert_non_null(strstr(buffer_text(&scene.body), "And 485 more: 485 firing, 0 resolved."));
    finish(&scene);
}

TEST(a_flood_of_names_is_paced_and_bounded_and_hides_no_key)
{
    struct scene scene = {.now_ms = HOUR};
    char model[MODEL_SIZE];
    memset(model, '&', sizeof model);
    for (int i = 0; i < 10 * 60 * 6; i++) {
        snprintf(model + MODEL_SIZE - 12, 12, "%d", i);
        add(&scene, TROUBLE_MODEL_RETIRED, "a", model);
        if (i % 60 == 0) {
            scene.now_ms += 10 * SECOND - TICK_MS;
            run(&scene, TICK_MS);
        }
    }
    assert_in_range(scene.posts, 10, 10 + ALERT_POSTS_AT_ONCE);
    assert_in_range(text_of(&scene).len, 1, 4000);
    assert_int_equal(scene.alerts.count, ALERTS_OF_MODELS_MAX);
    add(&scene, TROUBLE_KEY_REFUSED, "z", "");
    scene.now_ms += MINUTE;
    run(&scene, TICK_MS);
    assert_true(bytes_starts_with(text_of(&scene), "\"Breakwater alert: key refused at `z`"));
    finish(&scene);
}

TEST(a_model_name_cannot_mention_link_or_break_out)
{
    struct scene scene = {.now_ms = HOUR};
    add(&scene, TROUBLE_MODEL_RETIRED, "a", "`<!channel>\n@here&");
    run(&scene, TICK_MS);
    assert_bytes(text_of(&scene), "\"Breakwater alert: model retired at `a`, model "
                                  "`'&lt;!channel&gt;\xEF\xBF\xBD\xEF\xBC\xA0here&amp;`.\"");
    finish(&scene);
}

TEST(failed_posts_back_off_and_what_was_missed_is_still_told)
{
    struct scene scene = {.now_ms = HOUR};
    struct random random = {1};
    assert_in_range(alerts_note_failure(&scene.alerts, NO_HINT, &random, HOUR), 500, 1000);
    assert_int_equal(alerts_note_failure(&scene.alerts, 30000, &random, HOUR), 30000);
    for (int i = 0; i < 100; i++)
        assert_in_range(alerts_note_failure(&scene.alerts, NO_HINT, &random, HOUR), 1, 5 * MINUTE);
    assert_int_equal(alerts_note_failure(&scene.alerts, HOUR, &random, HOUR), 5 * MINUTE);
    add(&scene, TROUBLE_KEY_REFUSED, "a", "");
    run(&scene, MINUTE);
    scene.seen.count = 0;
    run(&scene, 4 * MINUTE - TICK_MS);
    assert_int_equal(scene.posts, 0);
    run(&scene, MINUTE);
    assert_true(scene.fired == 1 && scene.resolved == 1);
    finish(&scene);
}

TEST(a_breaker_that_opens_again_keeps_a_standing_alert_and_must_age_for_a_new_one)
{
    struct scene scene = {.now_ms = HOUR};
    struct trouble *open = add(&scene, TROUBLE_BREAKER_OPEN, "a", "");
    run(&scene, 5 * MINUTE);
    open->since_ms = scene.now_ms;
    run(&scene, MINUTE);
    assert_true(scene.fired == 1 && scene.resolved == 0);
    scene.seen.count = 0;
    run(&scene, MINUTE);
    add(&scene, TROUBLE_BREAKER_OPEN, "a", "");
    run(&scene, 5 * MINUTE - TICK_MS);
    assert_true(scene.fired == 1 && scene.resolved == 1);
    run(&scene, TICK_MS);
    assert_int_equal(scene.fired, 2);
    finish(&scene);
}

TEST(the_keys_of_a_pool_are_told_in_order_and_what_had_no_room_is_told_later)
{
    struct scene scene = {.now_ms = HOUR};
    for (int key = 1; key <= ALERTS_MAX + 1; key++) {
        add(&scene, TROUBLE_KEY_REFUSED, "a", "")->key_id = (uint64_t)key;
        scene.seen.items[key - 1].key = key;
    }
    alerts_review(&scene.alerts, &scene.seen, 0, scene.now_ms);
    struct alert_list list = alerts_due(&scene.alerts, scene.now_ms);
    assert_int_equal(list.count, ALERTS_MAX);
    for (size_t i = 0; i < list.count; i++)
        assert_int_equal(list.items[i]->sighting.key, i + 1);
    free(list.items);

    scene.seen.items[0] = scene.seen.items[ALERTS_MAX];
    scene.seen.count = 1;
    scene.now_ms += HOUR;
    run(&scene, SECOND);
    assert_bytes(text_of(&scene),
                 "\"Breakwater alert: key refused at `a`, key 4097 of its pool, for 1h1s.\"");
    finish(&scene);
}

RUN_TESTS(
    cmocka_unit_test(a_breaker_is_told_once_it_has_been_open_long_enough),
    cmocka_unit_test(a_refusal_that_was_over_before_it_was_seen_is_told_once),
    cmocka_unit_test(what_flaps_is_left_standing_until_it_is_calm),
    cmocka_unit_test(five_hundred_upstreams_make_one_short_post),
    cmocka_unit_test(a_flood_of_names_is_paced_and_bounded_and_hides_no_key),
    cmocka_unit_test(a_model_name_cannot_mention_link_or_break_out),
    cmocka_unit_test(failed_posts_back_off_and_what_was_missed_is_still_told),
    cmocka_unit_test(a_breaker_that_opens_again_keeps_a_standing_alert_and_must_age_for_a_new_one),
    cmocka_unit_test(the_keys_of_a_pool_are_told_in_order_and_what_had_no_room_is_told_later))
