/* head_reader.h: collects and checks the head of an upstream's answer, a line at a time. No I/O. */
#pragma once
#include "base/buffer.h"
#include "base/headers.h"

enum { ANSWER_HEAD_SIZE = 128 * 1024, ANSWER_HEAD_FIELDS = 256 };

/* Zero it to start. */
struct head_reader {
    int status;
    size_t seen; /* all bytes so far, with interim heads and trailers */
    bool whole;
    struct buffer lines; /* each ends with LF */
};

enum head_progress { HEAD_GOING, HEAD_WHOLE, HEAD_MALFORMED };

/* HEAD_WHOLE comes once, at the end of the final head. Later lines are only counted. */
enum head_progress head_reader_add(struct head_reader *head, struct bytes line);

/* Adds all but Content-Length to fields, which borrow from head. *length is the body's, or -1.
 * False when a field is malformed or too long, or the framing is ambiguous. */
bool head_reader_fields(const struct head_reader *head, struct headers *fields, int64_t *length);

/* Frees the text. Lines can still be counted. */
void head_reader_release(struct head_reader *head);
