/* Reflection's checks, mending and feedback, and the stitching of streams. Choices: the dialect,
 * and flags. Parts: the request, then the upstream's body in each round. */
#include "api/request.h"
#include "api/review.h"
#include "api/total_usage.h"
#include "api/turns.h"
#include "support/models.h"
#include "translate/stitch.h"

static const struct usage EARLIER = {.input = 7, .cached_input = 1, .output = 3};

struct rounds {
    struct expectation expected;
    struct memory_budget *budget;
    struct listener client;
    struct stitcher *stitcher;
    bool prefills;
    bool out_of_memory;
    size_t count;
    struct buffer received; /* in this round */
    struct buffer sent;
    struct review review;
};

static bool is_good(enum dialect dialect, struct bytes answer)
{
    struct answer_facts facts = {0};
    return answer_read(ENDPOINT_CONVERSATION, dialect, answer, &facts) == ANSWER_GOOD;
}

static void check_review(struct rounds *rounds, struct bytes answer)
{
    const struct expectation *expected = &rounds->expected;
    struct review *review = &rounds->review;
    struct held out = {.budget = rounds->budget};
    review_free(review);
    review_answer(expected, answer, review);
    REQUIRE((review->quality == QUALITY_GOOD) == !review->words);
    if (review->quality == QUALITY_MENDED) {
        struct bytes mended = held_bytes(&review->mended);
        struct review again = {.mended.budget = rounds->client.budget};
        REQUIRE_OBJECT(mended);
        review_answer(expected, mended, &again);
        REQUIRE_OF(mended, again.quality == QUALITY_GOOD);
        review_free(&again);
    } else if (review->quality == QUALITY_FAULTY) {
        if (review->feedback.len > 0 || rounds->budget == rounds->client.budget)
            REQUIRE_JSON(buffer_bytes(&review->feedback));
        if (turns_add_feedback(expected->dialect, expected->body, answer, review, &out))
            REQUIRE_OBJECT(held_bytes(&out));
    } else if (answer_with_total_usage(expected->dialect, answer, &EARLIER, &out)) {
        REQUIRE_OBJECT(held_bytes(&out));
    }
    held_free(&out);
}

static bool stitch_event(void *context, const struct stream_event *event)
{
    struct rounds *rounds = context;
    buffer_append(&rounds->received, event->raw);
    rounds->out_of_memory = !stitcher_add(rounds->stitcher, event->raw, &rounds->sent);
    return !rounds->out_of_memory;
}

static void conclude(struct rounds *rounds)
{
    if (rounds->count == 0 && rounds->review.quality == QUALITY_GOOD) {
        struct held rest;
        stitcher_release(rounds->stitcher, &rest);
        buffer_append(&rounds->sent, held_bytes(&rest));
        held_free(&rest);
        REQUIRE_SAME(buffer_bytes(&rounds->received), buffer_bytes(&rounds->sent));
        return;
    }
    struct stitched_ending ending = {held_bytes(&rounds->review.mended), EARLIER, BYTES("{}")};
    if (stitcher_can_conclude(rounds->stitcher) &&
        stitcher_conclude(rounds->stitcher, &ending, &rounds->sent)) {
        struct bytes sent = buffer_bytes(&rounds->sent);
        REQUIRE_OF(sent, hear_stream(&rounds->client, sent).verdict == HEARD_WHOLE);
    }
}

/* Whether the complete round is to be asked for again. */
static bool finish_round(struct rounds *rounds)
{
    review_free(&rounds->review);
    if (!expectation_is_empty(&rounds->expected) && stitcher_can_conclude(rounds->stitcher)) {
        struct buffer answer = {0};
        bool written = stitcher_write_answer(rounds->stitcher, &answer);
        if (written) {
            REQUIRE_OBJECT(buffer_bytes(&answer));
            check_review(rounds, buffer_bytes(&answer));
        }
        buffer_free(&answer);
        if (!written)
            return false;
    }
    if (rounds->review.quality == QUALITY_FAULTY)
        return stitcher_next_round(rounds->stitcher, true);
    conclude(rounds);
    return false;
}

/* Whether another round follows. */
static bool play_round(struct rounds *rounds, struct bytes body)
{
    struct listener upstream = rounds->client;
    upstream.on_event = stitch_event;
    upstream.context = rounds;
    rounds->received.len = 0;
    bool whole = hear_stream(&upstream, body).verdict == HEARD_WHOLE;

    /* Until the round has been judged, the client must have no ending. */
    struct bytes sent = buffer_bytes(&rounds->sent);
    REQUIRE_OF(sent, hear_stream(&rounds->client, sent).verdict == HEARD_UNFINISHED);
    if (rounds->out_of_memory)
        return false;
    if (whole)
        return finish_round(rounds);
    if (stitcher_obstacle(rounds->stitcher) || !stitcher_next_round(rounds->stitcher, false))
        return false;
    if (rounds->prefills && bytes_trim(stitcher_said(rounds->stitcher)).len > 0)
        stitcher_expect_prefilled(rounds->stitcher);
    return true;
}

void fuzz(struct input *input)
{
    enum dialect dialect = choose_dialect(input);
    size_t flags = input_choose(input, 4);
    struct bytes request = input_next_part(input);
    struct bytes bare;
    if (scan_document(request, &bare) != SCAN_OK || scan_kind(bare) != SCAN_OBJECT)
        return;
    struct rounds rounds = {
        .expected = expectation_read(dialect, request),
        .budget = flags & 2 ? &input->scarce : &input->plenty,
        .client = {.dialect = dialect, .budget = &input->plenty},
        .prefills = flags & 1,
    };
    rounds.review.mended.budget = rounds.budget;
    struct reasoning_store *store = reasoning_store_new(1);
    rounds.stitcher = stitcher_new(&(struct stitch_order){
        .dialect = dialect,
        .structured = rounds.expected.json,
        .budget = rounds.budget,
        .store = store,
    });
    struct bytes body = input_next_part(input);
    if (is_good(dialect, body))
        check_review(&rounds, body);
    else
        for (; play_round(&rounds, body) && input_has_part(input); rounds.count++)
            body = input_next_part(input);
    review_free(&rounds.review);
    stitcher_free(rounds.stitcher);
    reasoning_store_free(store);
    buffer_free(&rounds.received);
    buffer_free(&rounds.sent);
}
