/* shards.h: runs libcurl's transfers on a loop. Each request costs libcurl time for every
 * connection of its multi handle, so transfers are spread over many small ones. */
#pragma once
#include "net/loop.h"

#include <curl/curl.h>
#include <sys/queue.h>

/* One thread's upstream sockets, by descriptor. Zero it to start. */
struct socket_watches {
    struct socket_watch **items;
    size_t capacity;
};

void socket_watches_free(struct socket_watches *watches);

/* Multi handles whose connections may serve one another's requests. Set loop and watches, and zero
 * the rest. */
struct shards {
    struct loop *loop;
    struct socket_watches *watches;
    struct shard **items;
    size_t count;
};

/* Lives inside its owner. */
struct shard_member {
    CURL *easy;
    /* Called outside libcurl, when the member has been removed. */
    void (*on_done)(struct shard_member *member, CURLcode result);
    bool secure;         /* the owner sets it: a new connection would need a TLS handshake */
    bool connected;      /* the owner clears it for each request */
    struct shard *shard; /* NULL unless it is running */
    bool paused;         /* the owner sets it too, when its callback returns CURL_WRITEFUNC_PAUSE */
    LIST_ENTRY(shard_member) in_shard;
    int local_port; /* of its connection */
    int held_socket;
    LIST_HEAD(, socket_watch) handshakes; /* its sockets, until one is connected */
};

/* Once for each easy handle. */
void shards_prepare(struct shards *shards, struct shard_member *member);

/* The owner tells of each socket that it opens for libcurl. */
void shards_note_socket(struct shard_member *member, int fd);

/* And of the moment that it has a connection. It opens no other socket from then on. */
void shards_note_connected(struct shard_member *member, int local_port);

/* None of these may be called from inside a libcurl callback. */
void shards_add(struct shards *shards, struct shard_member *member);
void shards_pause(struct shard_member *member, bool paused);
void shards_remove(struct shard_member *member);
void shards_free(struct shards *shards);

/* Closes, at the end of the turn, the pooled connections of shards that have no transfer. */
void shards_release_idle(struct shards *shards);
