/* log_writer.h: writes lines from a thread of its own, so that a slow reader never delays a call.
 * Any thread may add to it. */
#pragma once
#include "base/bytes.h"

/* How much may wait while one batch of the same size is being written. */
enum { LOG_WRITER_BACKLOG = 1024 * 1024 };

/* fd stays the caller's; its flags are left alone, since other processes may share them. */
struct log_writer *log_writer_new(int fd);

/* Writes what is left, and gives up on it after patience_ms. */
void log_writer_free(struct log_writer *writer, int64_t patience_ms);

/* line ends with its only newline. It is dropped whole when the backlog is full. */
void log_writer_add(struct log_writer *writer, struct bytes line);

/* Lines lost to a full backlog or a failed write. */
int64_t log_writer_dropped(const struct log_writer *writer);
