#include "net/service.h"

#include "base/alloc.h"

#include <inttypes.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>
#include <time.h>

/* A feed is left out for a loop that was busy for one interval, so there must be several. */
enum { FEEDS_PER_LIMIT = 4, STATUS_MAX = 400 };

static bool take_socket(struct inherited_sockets *sockets, int fd, const char *name,
                        struct buffer *errors)
{
    bool is_admin = strcmp(name, "admin") == 0;
    struct inherited_socket *socket = is_admin ? &sockets->admin : &sockets->proxy;
    if (sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, 1, 0) <= 0) {
        buffer_append_text(errors, "systemd passed a socket that is not a listening TCP port. Use "
                                   "ListenStream=ADDRESS:PORT, with Accept=no.\n");
        return false;
    }
    if (socket->fd) {
        buffer_printf(errors,
                      "systemd passed more than one socket for the %s port. Give one for clients, "
                      "and at most one more with FileDescriptorName=admin.\n",
                      is_admin ? "admin" : "proxy's");
        return false;
    }
    socket->fd = fd;
    listener_name_socket(fd, socket->address);
    return true;
}

bool service_inherit(struct inherited_sockets *sockets, struct buffer *errors)
{
    *sockets = (struct inherited_sockets){0};
    char **names = NULL;
    int count = sd_listen_fds_with_names(0, &names);
    if (count < 0)
        buffer_printf(errors, "cannot take the sockets that LISTEN_FDS names: %s.\n",
                      strerror(-count));
    bool fine = count >= 0;
    for (int i = 0; i < count; i++) {
        fine = fine && take_socket(sockets, SD_LISTEN_FDS_START + i, names[i], errors);
        free(names[i]);
    }
    free(names);
    return fine;
}

struct inherited_addresses service_addresses(const struct inherited_sockets *sockets)
{
    return (struct inherited_addresses){sockets->proxy.fd ? sockets->proxy.address : NULL,
                                        sockets->admin.fd ? sockets->admin.address : NULL};
}

void service_ready(struct bytes status)
{
    char line[STATUS_MAX];
    bytes_store(line, sizeof line, bytes_split(&status, '\n'));
    /* systemd drops a status that is not UTF-8, as one that was cut short may be. */
    for (char *at = line; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    sd_notifyf(0, "READY=1\nSTATUS=%s", line);
}

void service_reloading(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64 "\nSTATUS=Reloading",
               (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000);
}

void service_stopping(void)
{
    sd_notify(0, "STOPPING=1\nSTATUS=Stopping once the calls under way have ended");
}

static void feed(struct timer *timer)
{
    struct watchdog *watchdog = CONTAINER_OF(timer, struct watchdog, timer);
    if (watchdog->is_alive(watchdog))
        sd_notify(0, "WATCHDOG=1");
    timer_set(watchdog->clock, timer, clock_now_ms(watchdog->clock) + watchdog->interval_ms);
}

void watchdog_start(struct watchdog *watchdog, struct clock *clock)
{
    uint64_t limit_us = 0;
    watchdog->clock = clock;
    watchdog->timer.fire = feed;
    if (sd_watchdog_enabled(0, &limit_us) <= 0)
        return;
    watchdog->interval_ms = later((int64_t)(limit_us / 1000 / FEEDS_PER_LIMIT), 1);
    feed(&watchdog->timer);
}

void watchdog_stop(struct watchdog *watchdog)
{
    timer_stop(watchdog->clock, &watchdog->timer);
}
