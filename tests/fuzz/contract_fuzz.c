/* What a tool's contract reads: templates, path patterns, forms and uploads. Parts: a template, a
 * pattern, the request's path and query, its headers, and its body. */
#include "api/splice.h"
#include "base/pointer.h"
#include "config/path_pattern.h"
#include "config/template.h"
#include "policy/canonical.h"
#include "policy/contract.h"
#include "support/fuzz.h"

#include <jansson.h>

/* No value may add a segment, a parameter, a fragment or a line to the URL. */
static void check_url_template(const char *template, const struct tool_request *request)
{
    struct buffer literals = {0};
    struct buffer rejoined = {0};
    struct hole hole;
    struct bytes literal;
    for (struct bytes rest = bytes_of(template); rest.len > 0;) {
        bool found = template_next(&rest, &literal, &hole);
        buffer_append(&literals, literal);
        buffer_append(&rejoined, literal);
        buffer_append(&rejoined, found ? hole.text : NO_BYTES);
    }
    REQUIRE_SAME(bytes_of(template), buffer_bytes(&rejoined));

    struct buffer url = {0};
    if (verification_write(&(struct operation){.verify.get = template}, request, BYTES("k"), &url))
        for (const char *mark = "/?&=#; \r\n"; *mark; mark++)
            REQUIRE_OF(buffer_bytes(&url), occurrences(buffer_bytes(&url), *mark) ==
                                               occurrences(buffer_bytes(&literals), *mark));
    buffer_free(&url);
    buffer_free(&literals);
    buffer_free(&rejoined);
}

/* No value may add a member. The config holds these templates as compact JSON. */
static void check_json_template(const char *template, const struct tool_request *request)
{
    json_t *tree = json_loads(template, 0, NULL);
    char *compact = json_is_object(tree) ? json_dumps(tree, JSON_COMPACT) : NULL;
    struct operation operation = {.verify = {.tool = "t", .arguments = compact}};
    struct buffer out = {0};
    if (compact && verification_write(&operation, request, BYTES("k"), &out)) {
        REQUIRE_OBJECT(buffer_bytes(&out));
        size_t count = 0;
        struct scan_cursor walk = scan_object(buffer_bytes(&out));
        for (struct bytes key, value; scan_next_member(&walk, &key, &value);)
            count++;
        REQUIRE_OF(buffer_bytes(&out), count == json_object_size(tree));
        verification_digest_headers(&operation, request->headers);
    }
    buffer_free(&out);
    free(compact);
    json_decref(tree);
}

static void check_folding(struct bytes pattern, struct bytes path)
{
    struct buffer folded = {0};
    struct buffer again = {0};
    path_fold(path, &folded);
    path_fold(buffer_bytes(&folded), &again);
    REQUIRE_SAME(buffer_bytes(&folded), buffer_bytes(&again));
    REQUIRE(path_matches(buffer_bytes(&folded), "/**"));

    again.len = 0;
    pattern_fold(bytes_take(pattern, PATTERN_MAX), &again);
    if (bytes_equal(pattern, path) && occurrences(path, '*') == 0 && path.len <= PATTERN_MAX)
        REQUIRE(path_matches(buffer_bytes(&folded), buffer_text(&again)));
    folded.len = 0;
    path_fold_loosely(path, &folded);
    path_matches(buffer_bytes(&folded), buffer_text(&again));
    buffer_free(&folded);
    buffer_free(&again);
}

static struct digest digest_within(struct payload payload, struct workspace *workspace)
{
    struct digester *digester = digester_new();
    payload.workspace = workspace;
    payload_digest(&payload, digester);
    payload_digest_field(&payload, BYTES("/ref"), digester);
    return digester_finish(digester);
}

static void check_payload(const struct tool_request *request, struct bytes body,
                          struct input *input)
{
    struct workspace ample = {.budget = &input->plenty};
    struct workspace cramped = {.budget = &input->scarce};
    struct digest first = digest_within(request->payload, &ample);
    struct digest second = digest_within(request->payload, &cramped);
    REQUIRE(!ample.exhausted && (cramped.exhausted || digest_equal(&first, &second)));

    struct held out = {.budget = &input->plenty};
    struct splice splice = {.set = &(struct pair_list){&(struct pair){"ref", "\"set\""}, 1}};
    if (request->payload.kind == PAYLOAD_MULTIPART &&
        splice_form(request->headers, body, &splice, &out) == SPLICE_DONE) {
        struct payload spliced = payload_of(request->headers, held_bytes(&out));
        struct buffer value = {0};
        payload_field(&spliced, BYTES("/ref"), &value, NULL);
        REQUIRE_OF(held_bytes(&out), bytes_is(buffer_bytes(&value), "set"));
        buffer_free(&value);
    }
    held_free(&out);
}

/* A wrong "no" would repeat a side effect. */
static void check_judgement(struct bytes pointer, struct bytes body)
{
    char *text = bytes_copy(pointer);
    struct bytes found;
    if (pointer_is_valid(bytes_of(text)) &&
        verification_judge(&(struct operation){.verify.found = text}, 200, body, &found) !=
            VERIFIED_CANNOT_TELL)
        REQUIRE_JSON(body);
    free(text);
}

void fuzz(struct input *input)
{
    char *template = bytes_copy(input_next_part(input));
    struct bytes pattern = input_next_part(input);
    struct tool_request request = {.method = BYTES("POST"), .query = input_next_part(input)};
    request.path = bytes_split(&request.query, '?');
    struct headers headers = input_headers(input);
    struct bytes body = input_next_part(input);
    request.headers = &headers;
    request.payload = payload_of(&headers, body);

    if (template[0] == '/')
        check_url_template(template, &request);
    else
        check_json_template(template, &request);
    if (bytes_starts_with(pattern, "/") && bytes_starts_with(request.path, "/"))
        check_folding(pattern, request.path);
    check_payload(&request, body, input);
    check_judgement(pattern, body);
    headers_free(&headers);
    free(template);
}
