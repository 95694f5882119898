#include "state/bulkhead.h"

#include "base/alloc.h"
#include "policy/share.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

struct seat {
    struct bulkhead *bulkhead;
    struct lane *lane; /* NULL once displaced */
    enum seat_state state;
    TAILQ_ENTRY(seat) link;
    struct seat_request request;
    struct job wakeup;
    /* These two belong to its own thread. It is freed once it is left and no wakeup is due. */
    bool wakeup_due;
    bool left;
};

/* One for each tenant that has a seat, so the slots and the queue bound their number. */
struct lane {
    size_t tenant;
    struct share share;
    TAILQ_HEAD(seats, seat) queue;
    TAILQ_ENTRY(lane) link;
};

struct bulkhead {
    pthread_mutex_t lock;
    struct bulkhead_policy policy;
    TAILQ_HEAD(lanes, lane) lanes;
    int64_t held;
    int64_t queued;
    int64_t grants;
};

struct bulkhead *bulkhead_new(const struct bulkhead_policy *policy)
{
    struct bulkhead *bulkhead = alloc_zeroed(1, sizeof *bulkhead);
    pthread_mutex_init(&bulkhead->lock, NULL);
    bulkhead->policy = *policy;
    TAILQ_INIT(&bulkhead->lanes);
    return bulkhead;
}

void bulkhead_free(struct bulkhead *bulkhead)
{
    if (!bulkhead)
        return;
    pthread_mutex_destroy(&bulkhead->lock);
    free(bulkhead);
}

static bool is_full(const struct bulkhead *bulkhead)
{
    return bulkhead->policy.concurrency > 0 && bulkhead->held >= bulkhead->policy.concurrency;
}

struct bulkhead_load bulkhead_load(struct bulkhead *bulkhead)
{
    pthread_mutex_lock(&bulkhead->lock);
    struct bulkhead_load load = {is_full(bulkhead), bulkhead->queued};
    pthread_mutex_unlock(&bulkhead->lock);
    return load;
}

static struct lane *obtain_lane(struct bulkhead *bulkhead, size_t tenant)
{
    for (struct lane *lane = TAILQ_FIRST(&bulkhead->lanes); lane; lane = TAILQ_NEXT(lane, link))
        if (lane->tenant == tenant)
            return lane;
    struct lane *lane = alloc_zeroed(1, sizeof *lane);
    *lane = (struct lane){.tenant = tenant, .share = share_new(bulkhead->grants)};
    TAILQ_INIT(&lane->queue);
    TAILQ_INSERT_TAIL(&bulkhead->lanes, lane, link);
    return lane;
}

static void drop_if_idle(struct bulkhead *bulkhead, struct lane *lane)
{
    if (lane->share.held + lane->share.waiting > 0)
        return;
    TAILQ_REMOVE(&bulkhead->lanes, lane, link);
    free(lane);
}

static void grant(struct seat *seat)
{
    seat->state = SEAT_HELD;
    seat->bulkhead->held++;
    share_grant(&seat->lane->share, ++seat->bulkhead->grants);
}

/* Its thread acts on the wakeup only after taking the lock, so the seat stays valid until then. */
static void dequeue(struct seat *seat)
{
    TAILQ_REMOVE(&seat->lane->queue, seat, link);
    seat->lane->share.waiting--;
    seat->bulkhead->queued--;
    seat->request.home->hand_back(&seat->wakeup);
}

static void fill_free_slot(struct bulkhead *bulkhead)
{
    if (bulkhead->queued == 0 || is_full(bulkhead))
        return;
    struct lane *next = NULL;
    for (struct lane *lane = TAILQ_FIRST(&bulkhead->lanes); lane; lane = TAILQ_NEXT(lane, link))
        if (lane->share.waiting > 0 && (!next || share_goes_first(&lane->share, &next->share)))
            next = lane;
    if (!next)
        return;
    struct seat *seat = TAILQ_FIRST(&next->queue);
    grant(seat);
    dequeue(seat);
}

void bulkhead_set_policy(struct bulkhead *bulkhead, const struct bulkhead_policy *policy)
{
    pthread_mutex_lock(&bulkhead->lock);
    bulkhead->policy = *policy;
    while (bulkhead->queued > 0 && !is_full(bulkhead))
        fill_free_slot(bulkhead);
    pthread_mutex_unlock(&bulkhead->lock);
}

/* A tenant that has filled the queue must not shut the others out. */
static bool make_room(struct bulkhead *bulkhead, struct lane *own)
{
    if (!is_full(bulkhead) || bulkhead->queued < bulkhead->policy.queue)
        return true;
    struct lane *longest = own;
    for (struct lane *lane = TAILQ_FIRST(&bulkhead->lanes); lane; lane = TAILQ_NEXT(lane, link))
        if (lane->share.waiting > longest->share.waiting)
            longest = lane;
    if (!share_displaces(&own->share, &longest->share))
        return false;
    struct seat *newest = TAILQ_LAST(&longest->queue, seats);
    dequeue(newest);
    newest->state = SEAT_DISPLACED;
    newest->lane = NULL;
    return true;
}

static struct seat *seat_new(struct bulkhead *bulkhead, struct lane *lane)
{
    struct seat *seat = alloc_zeroed(1, sizeof *seat);
    seat->bulkhead = bulkhead;
    seat->lane = lane;
    return seat;
}

struct seat *bulkhead_take(struct bulkhead *bulkhead, size_t tenant)
{
    struct seat *seat = NULL;
    pthread_mutex_lock(&bulkhead->lock);
    if (!is_full(bulkhead)) {
        seat = seat_new(bulkhead, obtain_lane(bulkhead, tenant));
        grant(seat);
    }
    pthread_mutex_unlock(&bulkhead->lock);
    return seat;
}

static void on_wakeup(struct job *job)
{
    struct seat *seat = CONTAINER_OF(job, struct seat, wakeup);
    seat->wakeup_due = false;
    if (seat->left)
        free(seat);
    else
        seat->request.wake(seat->request.owner);
}

struct seat *bulkhead_queue(struct bulkhead *bulkhead, const struct seat_request *request)
{
    struct seat *seat = NULL;
    pthread_mutex_lock(&bulkhead->lock);
    struct lane *lane = obtain_lane(bulkhead, request->tenant);
    if (make_room(bulkhead, lane)) {
        seat = seat_new(bulkhead, lane);
        seat->request = *request;
        seat->wakeup.done = on_wakeup;
        seat->wakeup_due = true;
        request->home->expect(request->home, &seat->wakeup);
        TAILQ_INSERT_TAIL(&lane->queue, seat, link);
        lane->share.waiting++;
        bulkhead->queued++;
        fill_free_slot(bulkhead);
    } else {
        drop_if_idle(bulkhead, lane);
    }
    pthread_mutex_unlock(&bulkhead->lock);
    return seat;
}

enum seat_state seat_state(struct seat *seat)
{
    pthread_mutex_lock(&seat->bulkhead->lock);
    enum seat_state state = seat->state;
    pthread_mutex_unlock(&seat->bulkhead->lock);
    return state;
}

void seat_leave(struct seat *seat)
{
    if (!seat)
        return;
    struct bulkhead *bulkhead = seat->bulkhead;
    pthread_mutex_lock(&bulkhead->lock);
    if (seat->state == SEAT_QUEUED) {
        dequeue(seat);
    } else if (seat->state == SEAT_HELD) {
        seat->lane->share.held--;
        bulkhead->held--;
        fill_free_slot(bulkhead);
    }
    if (seat->lane)
        drop_if_idle(bulkhead, seat->lane);
    pthread_mutex_unlock(&bulkhead->lock);
    seat->left = true;
    if (!seat->wakeup_due)
        free(seat);
}
