/* countdown.h: which request for memory is to fail. The test sets that while the daemon runs, in
 * the file that COUNTDOWN names; support/countdown.mjs is the other side. */
#pragma once
#include <stdbool.h>

void countdown_open(void);
bool countdown_is_running(void);

/* Counts one request. */
bool countdown_refuses(void);
