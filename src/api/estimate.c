/* Guesses the size of a prompt in tokens. */
#include "api/request.h"
#include "base/clock.h"

/* About what providers charge for one picture of ordinary size. */
enum { TOKENS_OF_ATTACHMENT = 1500 };

/* Takes all up to the end of the next string off *rest, and returns that string's inside. */
static struct bytes take_string(struct bytes *rest)
{
    bytes_split(rest, '"');
    struct bytes start = *rest;
    while (rest->len > 0) {
        struct bytes piece = bytes_split(rest, '"');
        size_t backslashes = 0;
        while (backslashes < piece.len && piece.data[piece.len - 1 - backslashes] == '\\')
            backslashes++;
        if (backslashes % 2 == 0)
            return bytes_take(start, (size_t)(piece.data - start.data) + piece.len);
    }
    return start;
}

/* previous is the string before it, which for a member's value is its key. */
static bool is_attachment(struct bytes previous, struct bytes text)
{
    enum { SAMPLE = 256 };
    struct bytes start = bytes_take(text, SAMPLE);
    if (bytes_starts_with(start, "data:"))
        return bytes_find(start, BYTES(";base64,")) != NULL;
    /* Anthropic has plain text documents under the same key. */
    return (bytes_is(previous, "data") || bytes_is(previous, "file_data")) &&
           !bytes_find(start, BYTES(" "));
}

int64_t request_estimate_tokens(struct bytes body)
{
    if (bytes_starts_with(body, "--")) /* an upload */
        return earlier(estimate_tokens(body.len), TOKENS_OF_ATTACHMENT);
    size_t text_len = body.len;
    int64_t attachments = 0;
    for (struct bytes rest = body, previous = NO_BYTES; rest.len > 0;) {
        struct bytes text = take_string(&rest);
        if (estimate_tokens(text.len) > TOKENS_OF_ATTACHMENT && is_attachment(previous, text)) {
            text_len -= text.len;
            attachments++;
        }
        previous = text;
    }
    return estimate_tokens(text_len) + attachments * TOKENS_OF_ATTACHMENT;
}
