#include "net/shards.h"

#include "base/alloc.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SHARD_TRANSFERS = 64,
    SHARD_CONNECTIONS = 96,
    /* libcurl closes old connections only while it has work, so an idle shard is closed whole. */
    FIRST_SHARD_IDLE_MS = 120000,
    LATER_SHARD_IDLE_MS = 10000,
};

struct shard {
    struct shards *shards;
    CURLM *multi; /* NULL while closed */
    size_t transfers;
    LIST_HEAD(, shard_member) members;
    struct timer timeout;
    struct timer idle;
};

struct socket_watch {
    struct interest ready;
    struct loop *loop;
    struct shard *shard;
    short wanted; /* by libcurl; 0 while the connection is in the pool, where it stays watched */
    ino_t inode;  /* of the socket that was opened for a connection; 0 for a resolver's */
    bool established;                   /* close_socket will tell of its end */
    const struct shard_member *held_by; /* who uses it, while libcurl does not wait for it */
    bool in_handshake;
    LIST_ENTRY(socket_watch) handshake;
};

static struct shard_member *member_of(CURL *easy)
{
    char *private = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &private);
    return (void *)private;
}

static void run(struct shard *shard, curl_socket_t fd, int events)
{
    int count;
    curl_multi_socket_action(shard->multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(shard->multi, &count));) {
        CURLcode result = message->data.result;
        struct shard_member *member = member_of(message->easy_handle);
        shards_remove(member);
        member->on_done(member, result);
    }
}

static void set_watched(struct socket_watch *watch, int fd, int events)
{
    loop_watch(watch->loop, &watch->ready, fd, events);
}

static bool is_readable(int fd)
{
    struct pollfd state = {.fd = fd, .events = POLLIN};
    return poll(&state, 1, 0) > 0;
}

/* libcurl 7 would take what arrives on a pooled connection, such as a parting 408, for the answer
 * to the next request. This makes it find the connection closed instead. */
static void spoil(int fd)
{
    shutdown(fd, SHUT_RDWR);
    char discarded[4096];
    while (recv(fd, discarded, sizeof discarded, MSG_DONTWAIT) > 0)
        continue;
}

static void hold(struct socket_watch *watch, int fd, struct shard_member *member)
{
    set_watched(watch, fd, 0);
    watch->held_by = member;
    member->held_socket = fd;
}

/* A transfer that takes a pooled connection, is answered at once and pauses has never waited for
 * its socket, so libcurl has not named it. NULL when the connection really is in the pool. */
static struct shard_member *silent_user_of(const struct shard *shard, int fd)
{
    struct sockaddr_in6 local = {0}; /* an IPv4 address has its port in the same place */
    socklen_t len = sizeof local;
    if (getsockname(fd, (struct sockaddr *)&local, &len) != 0)
        return NULL;
    struct shard_member *member = LIST_FIRST(&shard->members);
    while (member &&
           !(member->connected && member->paused && member->local_port == ntohs(local.sin6_port)))
        member = LIST_NEXT(member, in_shard);
    return member;
}

static void on_ready_unwanted(struct socket_watch *watch, int fd)
{
    /* Earlier in this turn, a timer of libcurl's may have read the answer that made it ready. */
    if (!is_readable(fd))
        return;
    struct shard_member *user = silent_user_of(watch->shard, fd);
    if (user) {
        hold(watch, fd, user);
        return;
    }
    spoil(fd);
    set_watched(watch, fd, 0);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct socket_watch *watch = context;
    if (!watch->wanted) {
        on_ready_unwanted(watch, fd);
        return;
    }
    if (watch->in_handshake && !handshakes_take_step(&watch->loop->with_upstreams))
        return;
    /* An upstream may refuse an upload halfway and hang up. A write would then fail the transfer
     * with the answer unread, so nothing is written while there is something to read. */
    bool readable = (watch->wanted & EV_READ) && ((what & EV_READ) || is_readable(fd));
    run(watch->shard, fd, readable ? CURL_CSELECT_IN : CURL_CSELECT_OUT);
}

static struct socket_watch **slot_of(struct socket_watches *watches, int fd)
{
    size_t index = (size_t)fd;
    if (index >= watches->capacity) {
        size_t capacity = index * 2 + 64;
        watches->items = alloc_resize(watches->items, capacity, sizeof(struct socket_watch *));
        memset(watches->items + watches->capacity, 0,
               (capacity - watches->capacity) * sizeof(struct socket_watch *));
        watches->capacity = capacity;
    }
    return &watches->items[index];
}

static void end_handshake(struct socket_watch *watch)
{
    if (watch->in_handshake)
        LIST_REMOVE(watch, handshake);
    watch->in_handshake = false;
}

static void end_handshakes(struct shard_member *member)
{
    while (!LIST_EMPTY(&member->handshakes))
        end_handshake(LIST_FIRST(&member->handshakes));
}

static void forget(struct socket_watch **slot, int fd)
{
    if (!*slot)
        return;
    set_watched(*slot, fd, 0);
    end_handshake(*slot);
    free(*slot);
    *slot = NULL;
}

static int close_socket(void *context, curl_socket_t fd)
{
    forget(slot_of(context, fd), fd);
    return close(fd);
}

static struct socket_watch *watch_of(struct shard *shard, int fd)
{
    struct socket_watch **slot = slot_of(shard->shards->watches, fd);
    if (!*slot) {
        *slot = alloc_zeroed(1, sizeof **slot);
        (*slot)->ready = (struct interest){.on_ready = on_ready, .context = *slot};
        (*slot)->loop = shard->shards->loop;
    }
    (*slot)->shard = shard;
    return *slot;
}

static ino_t inode_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

/* libcurl 7.88 closes a socket that is still connecting, such as the slower of two addresses,
 * without calling close_socket. By now the descriptor may be anyone's. */
static bool is_open_connection(struct socket_watch *watch, int fd,
                               const struct shard_member *member)
{
    if (!watch->established && (!watch->inode || watch->inode != inode_of(fd)))
        return false;
    watch->established |= member->connected;
    return true;
}

static void set_wanted(struct socket_watch *watch, int fd, int events)
{
    watch->wanted = (short)events;
    watch->held_by = NULL;
    set_watched(watch, fd, events ? events : EV_READ);
}

static int on_socket_change(CURL *easy, curl_socket_t fd, int what, void *context, void *unused)
{
    (void)unused;
    struct shard *shard = context;
    struct socket_watch *watch = watch_of(shard, fd);
    struct shard_member *member = member_of(easy);
    int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    if (events)
        set_wanted(watch, fd, events);
    else if (!member || !is_open_connection(watch, fd, member))
        forget(slot_of(shard->shards->watches, fd), fd);
    else if (member->connected && !member->paused)
        set_wanted(watch, fd, 0); /* it returns to the pool, or is about to be closed */
    else
        hold(watch, fd, member);
    return 0;
}

static int on_timeout_change(CURLM *multi, long wait_ms, void *context)
{
    (void)multi;
    struct shard *shard = context;
    struct clock *clock = &shard->shards->loop->clock;
    /* Not timer_soon for 0: one fast transfer could then keep the loop from its other sockets. */
    if (wait_ms < 0)
        timer_stop(clock, &shard->timeout);
    else
        timer_set(clock, &shard->timeout, clock_now_ms(clock) + (wait_ms ? wait_ms + 1 : 0));
    return 0;
}

static void on_timeout(struct timer *timer)
{
    run(CONTAINER_OF(timer, struct shard, timeout), CURL_SOCKET_TIMEOUT, 0);
}

static void open_shard(struct shard *shard)
{
    shard->multi = alloc_checked(curl_multi_init());
    curl_multi_setopt(shard->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl_multi_setopt(shard->multi, CURLMOPT_SOCKETDATA, shard);
    curl_multi_setopt(shard->multi, CURLMOPT_TIMERFUNCTION, on_timeout_change);
    curl_multi_setopt(shard->multi, CURLMOPT_TIMERDATA, shard);
    curl_multi_setopt(shard->multi, CURLMOPT_MAXCONNECTS, (long)SHARD_CONNECTIONS);
    curl_multi_setopt(shard->multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
}

static void close_shard(struct shard *shard)
{
    if (shard->multi)
        curl_multi_cleanup(shard->multi);
    shard->multi = NULL;
    timer_stop(&shard->shards->loop->clock, &shard->timeout);
    timer_stop(&shard->shards->loop->clock, &shard->idle);
}

static void on_idle(struct timer *timer)
{
    close_shard(CONTAINER_OF(timer, struct shard, idle));
}

static struct shard *shard_with_room(struct shards *shards)
{
    for (size_t i = 0; i < shards->count; i++)
        if (shards->items[i]->transfers < SHARD_TRANSFERS)
            return shards->items[i];
    struct shard *shard = alloc_zeroed(1, sizeof *shard);
    *shard = (struct shard){.shards = shards, .timeout.fire = on_timeout, .idle.fire = on_idle};
    shards->items = alloc_resize(shards->items, shards->count + 1, sizeof(struct shard *));
    shards->items[shards->count++] = shard;
    return shard;
}

void shards_prepare(struct shards *shards, struct shard_member *member)
{
    curl_easy_setopt(member->easy, CURLOPT_PRIVATE, member);
    curl_easy_setopt(member->easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(member->easy, CURLOPT_CLOSESOCKETDATA, shards->watches);
}

void shards_add(struct shards *shards, struct shard_member *member)
{
    struct shard *shard = shard_with_room(shards);
    if (!shard->multi)
        open_shard(shard);
    timer_stop(&shards->loop->clock, &shard->idle);
    shard->transfers++;
    LIST_INSERT_HEAD(&shard->members, member, in_shard);
    member->shard = shard;
    member->paused = false;
    member->held_socket = -1;
    /* It can fail only for lack of memory. */
    alloc_checked(curl_multi_add_handle(shard->multi, member->easy) == CURLM_OK ? shard : NULL);
    /* At once, so that the next transfer knows whether this one has opened a socket. */
    if (member->secure)
        run(shard, CURL_SOCKET_TIMEOUT, 0);
}

void shards_note_socket(struct shard_member *member, int fd)
{
    struct socket_watch *watch = watch_of(member->shard, fd);
    watch->inode = inode_of(fd);
    watch->established = false;
    hold(watch, fd, member);
    end_handshake(watch);
    if (!member->secure)
        return;
    watch->in_handshake = true;
    LIST_INSERT_HEAD(&member->handshakes, watch, handshake);
    handshakes_book(&watch->loop->with_upstreams);
}

void shards_note_connected(struct shard_member *member, int local_port)
{
    member->local_port = local_port;
    member->connected = true;
    end_handshakes(member);
}

void shards_pause(struct shard_member *member, bool paused)
{
    if (paused == member->paused)
        return;
    member->paused = paused;
    curl_easy_pause(member->easy, paused ? CURLPAUSE_RECV : CURLPAUSE_CONT);
}

/* A transfer can end without waiting for its socket again, and then libcurl says nothing of it. */
static void release_held_socket(const struct shard_member *member)
{
    if (member->held_socket < 0 || !member->connected)
        return;
    struct socket_watch *watch = *slot_of(member->shard->shards->watches, member->held_socket);
    if (watch && watch->held_by == member && is_open_connection(watch, member->held_socket, member))
        set_wanted(watch, member->held_socket, 0);
}

void shards_remove(struct shard_member *member)
{
    struct shard *shard = member->shard;
    if (!shard)
        return;
    curl_multi_remove_handle(shard->multi, member->easy);
    release_held_socket(member);
    LIST_REMOVE(member, in_shard);
    end_handshakes(member);
    member->shard = NULL;
    if (--shard->transfers > 0)
        return;
    struct loop *loop = shard->shards->loop;
    int64_t wait_ms = shard == shard->shards->items[0] ? FIRST_SHARD_IDLE_MS : LATER_SHARD_IDLE_MS;
    timer_set(&loop->clock, &shard->idle, loop_now_ms(loop) + wait_ms);
}

void shards_release_idle(struct shards *shards)
{
    for (size_t i = 0; i < shards->count; i++)
        if (timer_is_set(&shards->items[i]->idle))
            timer_soon(&shards->loop->clock, &shards->items[i]->idle);
}

void shards_free(struct shards *shards)
{
    for (size_t i = 0; i < shards->count; i++) {
        close_shard(shards->items[i]);
        free(shards->items[i]);
    }
    free(shards->items);
}

void socket_watches_free(struct socket_watches *watches)
{
    for (size_t fd = 0; fd < watches->capacity; fd++)
        forget(&watches->items[fd], (int)fd);
    free(watches->items);
}
