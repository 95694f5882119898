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
};
