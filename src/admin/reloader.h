/* reloader.h: reads the config again, on a thread of its own, and has it put in force if all of it
 * will do. It belongs to the admin port's thread. */
#pragma once
#include "admin/admin.h"
#include "observe/reload_report.h"

#include <sys/queue.h>

struct reload_hooks {
    void *context;
    /* On the reading thread: whatever else can fail or block. False, with a line in errors for each
     * cause. It must change nothing that the running config does. */
    bool (*prepare)(void *context, const struct config *config, struct buffer *errors);
    /* Cannot fail. reloader_applied must follow, once config is in force everywhere. */
    void (*apply)(void *context, const struct config *config);
};

/* For admin->config, which must not be in use on another thread yet. inherited is borrowed. */
struct reloader *reloader_new(struct admin *admin, struct inherited_addresses inherited,
                              struct reload_hooks hooks);
void reloader_free(struct reloader *reloader);

/* Lives inside its owner until done has run. */
struct reload_waiter {
    /* status is for HTTP: 200, 400 or 503. errors has a line for each problem. */
    void (*done)(struct reload_waiter *waiter, int status, struct bytes errors);
    STAILQ_ENTRY(reload_waiter) link;
};

/* The file is read after this call. Requests that come during one reload share the next. waiter is
 * NULL for a signal. */
void reloader_request(struct reloader *reloader, struct reload_waiter *waiter);
void reloader_applied(struct reloader *reloader);

struct reload_report reloader_report(const struct reloader *reloader);
