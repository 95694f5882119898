/* process.h: what the system allows this process: cores, descriptors and threads. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Settings that hold for the whole process. Call it before any loop runs. */
void process_prepare(void);

/* By affinity and by the control group's quota; at least 1. */
size_t process_usable_cores(void);

/* Raises the limit as far as allowed, and returns it. */
size_t process_raise_descriptor_limit(void);

/* Whether too few descriptors are left to look up a name and connect. */
bool process_is_short_of_descriptors(void);

/* The thread takes no signals. If the system refuses, the process says so and aborts. */
pthread_t process_start_thread(const char *name, void *(*run)(void *), void *context);
