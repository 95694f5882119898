/* redis_allocators.h: has hiredis abort with our message when it cannot allocate. */
#pragma once

/* Before any thread starts. */
void redis_allocators_install(void);
