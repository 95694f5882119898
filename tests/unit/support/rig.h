/* rig.h: the real stages on virtual time, between scripted upstreams and clients with no sockets.
 */
#pragma once
#include "call/call.h"
#include "virtual_clock.h"

enum { RIG_UPSTREAMS = 4 };

/* What an upstream does with one request. Each stroke (head, piece, end) takes gap_ms. */
struct play {
    int64_t gap_ms;
    int status; /* 0: no head */
    const char *retry_after;
    const char *headers; /* optional: lines of "name: value", copied when the request starts */
    const char *pieces[6];
    enum fault fault;
    bool unsent;
    bool hangs; /* in place of the end */
};

struct rig {
    struct virtual_clock time;
    struct transport transport;
    struct offload offload; /* works at once, and hands back from a timer */
    struct desk desk;
    struct observer *observer;
    int log_fd;
    /* By the upstreams' order in the config. */
    struct play plays[RIG_UPSTREAMS];
    int requests[RIG_UPSTREAMS];
    int open_transfers;
    /* Optional: chooses in place of plays. */
    struct play (*choose)(struct rig *rig, const struct transfer_request *request);
};

struct client {
    struct exchange exchange;
    struct rig *rig;
    int status;
    struct headers headers;
    struct buffer body;
    int64_t began_ms;
    int64_t wrote_ms;
    int64_t longest_silence_ms;
    int64_t took_ms;
    bool ended;
    bool broken;
    bool congested; /* set by the test, and cleared by client_drain */
};

struct rig *rig_new(const char *yaml);

/* Also checks that every call, transfer, timer and byte of the memory budget has been let go. */
void rig_free(struct rig *rig);

/* An upstream's count. Also checks that no call is under way there, or waits for it. */
int64_t rig_failures(struct rig *rig, size_t upstream);

/* path must outlive the call. */
struct client *rig_send(struct rig *rig, const char *method, const char *path, const char *body);

/* The same with one more header, which must outlive the call too. */
struct client *rig_send_with(struct rig *rig, const char *path, const char *body,
                             struct header header);

/* Lets time pass until its call has ended. */
struct client *client_wait(struct client *client);
void client_drain(struct client *client);
void client_leave(struct client *client);
void client_free(struct client *client);
