/* condition.h: condition variables whose timed waits ignore changes of the wall clock. */
#pragma once
#include <pthread.h>
#include <time.h>

static inline void condition_init_monotonic(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}
