/* offload.h: runs long computations off the event loops. */
#pragma once

/* Lives inside its owner, which must outlast done: a job cannot be cancelled. */
struct job {
    void (*work)(struct job *job); /* on a background thread */
    void (*done)(struct job *job); /* afterwards, on the thread that submitted it */
    struct job *next;              /* the rest is the offload's own */
    void *submitter;
};

/* The queue needs no bound of its own: a call has one job at a time. */
struct offload {
    void (*submit)(struct offload *offload, struct job *job);
    /* For a job that some other thread does: work is not used. The thread that expects it does not
     * stop until that other one has handed it back, and done has run. */
    void (*expect)(struct offload *offload, struct job *job);
    void (*hand_back)(struct job *job);
};
