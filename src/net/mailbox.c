#include "net/mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

static void on_rung(evutil_socket_t bell, short what, void *context)
{
    (void)what;
    struct mailbox *mailbox = context;
    eventfd_t rings;
    eventfd_read(bell, &rings);

    pthread_mutex_lock(&mailbox->lock);
    struct letter *letter = STAILQ_FIRST(&mailbox->letters);
    STAILQ_INIT(&mailbox->letters);
    pthread_mutex_unlock(&mailbox->lock);

    while (letter) {
        struct letter *next = STAILQ_NEXT(letter, link);
        letter->deliver(letter);
        letter = next;
    }
}

bool mailbox_init(struct mailbox *mailbox, struct loop *loop)
{
    mailbox->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (mailbox->bell < 0)
        return false;
    pthread_mutex_init(&mailbox->lock, NULL);
    STAILQ_INIT(&mailbox->letters);
    event_assign(&mailbox->rung, loop->base, mailbox->bell, EV_READ | EV_PERSIST, on_rung, mailbox);
    event_add(&mailbox->rung, NULL);
    return true;
}

void mailbox_free(struct mailbox *mailbox)
{
    event_del(&mailbox->rung);
    close(mailbox->bell);
    pthread_mutex_destroy(&mailbox->lock);
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter)
{
    /* Rung under the lock: once the letter can be taken, the mailbox may be freed. */
    pthread_mutex_lock(&mailbox->lock);
    if (STAILQ_EMPTY(&mailbox->letters))
        eventfd_write(mailbox->bell, 1);
    STAILQ_INSERT_TAIL(&mailbox->letters, letter, link);
    pthread_mutex_unlock(&mailbox->lock);
}
