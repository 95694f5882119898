/* envelope.h: what Breakwater itself says to a client, in the shapes that its SDK understands. */
#pragma once
#include "api/dialect.h"
#include "policy/ledger.h"
#include "schema/schema.h"

struct escalation_note {
    const char *id;
    struct bytes summary;
    bool effect_unknown;
};

/* Writes the member `options`: how a person may resolve it. */
void escalation_write_options(bool effect_unknown, struct buffer *out);

struct own_error {
    enum error_code code;
    int status;
    struct bytes message;
    bool retryable;
    int64_t retry_after_ms; /* or NO_HINT */
    bool thread_lost; /* makes Anthropic's SDK send its whole history, which any target can take */
    const char *request_id;
    /* Optional. Its attempts are listed: upstream, model, class, status, message, ms. */
    const struct ledger *ledger;
    const struct escalation_note *escalation; /* optional */
    const char *tool;                         /* optional, like the next */
    const struct schema_report *faults;       /* in the arguments or the answer */
    int upstream_status;                      /* with OUTCOME_UNKNOWN: 0, or an answer to attach */
    struct bytes upstream_body;               /* any bytes; at most 64 KiB of it are attached */
};

/* Appends the JSON body, on one line. */
void envelope_write(enum api_family family, const struct own_error *error, struct buffer *out);

/* Appends an upstream's error (a body or an event's data, from any provider) as family's API would
 * have said it. A context overflow gets the code and wording on which that API's clients compact,
 * with the upstream's own words and numbers kept. */
void envelope_reword(enum api_family family, const struct verdict *verdict, struct bytes body,
                     struct buffer *out);

/* Whether body is an error that family's SDKs can read as it is; for a context overflow, whether
 * its clients would also recognise it as one. */
bool envelope_fits(enum api_family family, const struct verdict *verdict, struct bytes body);

/* Where a stream to a client stands. */
struct stream_position {
    enum dialect dialect;
    enum framing framing; /* not FRAMING_WHOLE */
    bool opened;          /* an event has been sent, keep-alives aside */
    int64_t next_sequence;
};

/* Appends the event on which the dialect's SDKs raise. envelope is an error body that fits the
 * dialect's family, on any number of lines. A JSON array is left unclosed, so that it cannot parse.
 */
void frame_error(const struct stream_position *position, int status, struct bytes envelope,
                 struct buffer *out);

/* Appends the API's own keep-alive where all its SDKs accept one at this point; otherwise a
 * comment, or white space where there can be none. */
void frame_keepalive(const struct stream_position *position, struct buffer *out);

/* Appends one line of text as a comment; nothing in a JSON array, or where an SDK would raise. */
void frame_comment(const struct stream_position *position, struct bytes text, struct buffer *out);
