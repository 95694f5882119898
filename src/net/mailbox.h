/* mailbox.h: lets any thread have a function run on one loop's thread. */
#pragma once
#include "net/loop.h"

#include <pthread.h>
#include <sys/queue.h>

/* Lives inside its owner. deliver may free it. */
struct letter {
    void (*deliver)(struct letter *letter);
    STAILQ_ENTRY(letter) link;
};

struct mailbox {
    pthread_mutex_t lock;
    STAILQ_HEAD(letters, letter) letters;
    int bell;
    struct event rung;
};

/* False, with errno set, when there is no descriptor for it. */
bool mailbox_init(struct mailbox *mailbox, struct loop *loop);
void mailbox_free(struct mailbox *mailbox);

/* Letters are delivered in the order of posting. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter);
