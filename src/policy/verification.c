/* The question "did it happen?" and its answer. A wrong "no" repeats a side effect, so every doubt
 * ends in "cannot tell". */
#include "policy/contract.h"

#include "base/emit.h"
#include "base/pointer.h"
#include "base/url.h"
#include "base/utf8.h"
#include "config/template.h"
#include "policy/form.h"

enum { URL_VALUE_MAX = 4096, MAX_DECODINGS = 3 };

struct filling {
    const struct tool_request *request;
    struct bytes key;
    struct buffer value; /* of the last hole: a string decoded, anything else as JSON */
    bool is_string;
};

static struct buffer pointer_of(struct bytes dotted)
{
    struct buffer pointer = {0};
    buffer_append_char(&pointer, '/');
    for (size_t i = 0; i < dotted.len; i++) {
        if (dotted.data[i] == '~' || dotted.data[i] == '/')
            buffer_append_text(&pointer, dotted.data[i] == '~' ? "~0" : "~1");
        else
            buffer_append_char(&pointer, dotted.data[i] == '.' ? '/' : dotted.data[i]);
    }
    return pointer;
}

static void fetch_from_body(struct filling *filling, struct bytes dotted)
{
    struct buffer pointer = pointer_of(dotted);
    payload_field(&filling->request->payload, buffer_bytes(&pointer), &filling->value,
                  &filling->is_string);
    buffer_free(&pointer);
    /* Half a surrogate pair decodes to this, and is not what the tool was sent. */
    if (bytes_find(buffer_bytes(&filling->value), BYTES("\uFFFD")))
        filling->value.len = 0;
}

static struct bytes segment_at(struct bytes path, int64_t number)
{
    while (path.len > 0) {
        struct bytes segment = bytes_split(&path, '/');
        if (segment.len > 0 && --number == 0)
            return segment;
    }
    return NO_BYTES;
}

/* False when the request has no value for the hole. */
static bool fetch(struct filling *filling, const struct hole *hole)
{
    const struct tool_request *request = filling->request;
    struct buffer *value = &filling->value;
    struct bytes encoded;
    value->len = 0;
    filling->is_string = true;
    if (hole->kind == HOLE_BODY) {
        fetch_from_body(filling, hole->name);
    } else if (hole->kind == HOLE_KEY) {
        buffer_append(value, filling->key);
    } else if (hole->kind == HOLE_PATH) {
        url_decode(value, segment_at(request->path, hole->segment));
    } else if (hole->kind == HOLE_QUERY && url_query_find(request->query, hole->name, &encoded)) {
        form_decode(value, encoded);
    } else if (hole->kind == HOLE_HEADER && request->headers) {
        char name[HOLE_MAX];
        bytes_store(name, sizeof name, hole->name);
        buffer_append(value, headers_get(request->headers, name));
    }
    return value->len > 0 && (filling->is_string || scan_kind(buffer_bytes(value)) != SCAN_NULL);
}

/* The same, for a place that takes only text. */
static bool fetch_text(struct filling *filling, const struct hole *hole)
{
    if (!fetch(filling, hole))
        return false;
    enum scan_kind kind = scan_kind(buffer_bytes(&filling->value));
    return filling->is_string || (kind != SCAN_ARRAY && kind != SCAN_OBJECT);
}

/* Servers on the way may each decode a path once more, take a backslash for a slash, or ignore what
 * follows a semicolon. The 404 of some other path would then pass for an absence. */
static bool stays_in_segment(struct bytes value)
{
    struct buffer text = {0};
    buffer_append(&text, value);
    for (int i = 0; i < MAX_DECODINGS; i++) {
        struct buffer decoded = {0};
        url_decode(&decoded, buffer_bytes(&text));
        buffer_free(&text);
        text = decoded;
    }
    const char *plain = buffer_text(&text);
    bool stays = strcspn(plain, "/\\;") == text.len && strspn(plain, ".") < text.len;
    buffer_free(&text);
    return stays;
}

static bool write_url(struct filling *filling, struct bytes template, struct buffer *out)
{
    bool in_query = false;
    struct bytes literal;
    struct hole hole;
    while (template_next(&template, &literal, &hole)) {
        buffer_append(out, literal);
        in_query |= bytes_find(literal, BYTES("?")) != NULL;
        if (!fetch_text(filling, &hole) || filling->value.len > URL_VALUE_MAX ||
            (!in_query && !stays_in_segment(buffer_bytes(&filling->value))))
            return false;
        url_encode(out, buffer_bytes(&filling->value), "");
    }
    buffer_append(out, literal);
    return true;
}

static bool write_string(struct filling *filling, struct bytes template, struct buffer *out)
{
    struct bytes rest = template;
    struct bytes literal;
    struct hole hole;
    if (template_next(&rest, &literal, &hole) && hole.text.len == template.len &&
        fetch(filling, &hole) && !filling->is_string) {
        buffer_append(out, buffer_bytes(&filling->value));
        return true;
    }
    buffer_append_char(out, '"');
    while (template_next(&template, &literal, &hole)) {
        if (!fetch_text(filling, &hole) || !utf8_is_valid(buffer_bytes(&filling->value)))
            return false;
        emit_escaped(out, literal);
        emit_escaped(out, buffer_bytes(&filling->value));
    }
    emit_escaped(out, literal);
    buffer_append_char(out, '"');
    return true;
}

static bool write_json(struct filling *filling, struct bytes template, struct buffer *out)
{
    struct buffer text = {0};
    struct bytes between;
    bool whole = true;
    while (whole && template_next_string(&template, &between, &text)) {
        buffer_append(out, between);
        whole = write_string(filling, buffer_bytes(&text), out);
    }
    buffer_append(out, between);
    buffer_free(&text);
    return whole;
}

bool verification_write(const struct operation *operation, const struct tool_request *request,
                        struct bytes key, struct buffer *out)
{
    const struct verification *verify = &operation->verify;
    struct filling filling = {.request = request, .key = key};
    size_t start = out->len;
    bool whole = verify->get
                     ? write_url(&filling, bytes_of(verify->get), out)
                     : verify->tool && write_json(&filling, bytes_of(verify->arguments), out);
    if (!whole)
        out->len = start;
    buffer_free(&filling.value);
    return whole;
}

static void visit_holes(const struct operation *operation,
                        void (*visit)(const struct hole *hole, void *context), void *context)
{
    if (!operation)
        return;
    template_visit(operation->verify.get, visit, context);
    template_visit(operation->verify.arguments, visit, context);
}

struct header_values {
    struct filling filling;
    struct digester *digester; /* made for the first */
};

static void add_header_value(const struct hole *hole, void *context)
{
    struct header_values *values = context;
    if (hole->kind != HOLE_HEADER)
        return;
    values->digester = values->digester ? values->digester : digester_new();
    fetch(&values->filling, hole);
    digester_add(values->digester, buffer_bytes(&values->filling.value));
}

struct digest verification_digest_headers(const struct operation *operation,
                                          const struct headers *headers)
{
    struct tool_request request = {.headers = headers};
    struct header_values values = {.filling.request = &request};
    visit_holes(operation, add_header_value, &values);
    buffer_free(&values.filling.value);
    return values.digester ? digester_finish(values.digester) : (struct digest){0};
}

struct field_search {
    const struct string_list *fields;
    bool strays;
};

static void note_stray_field(const struct hole *hole, void *context)
{
    struct field_search *search = context;
    if (hole->kind != HOLE_BODY)
        return;
    struct buffer pointer = pointer_of(hole->name);
    const char *text = buffer_text(&pointer);
    bool within = false;
    for (size_t i = 0; i < search->fields->count; i++) {
        const char *field = search->fields->items[i];
        size_t len = strlen(field);
        within |= strncmp(text, field, len) == 0 && (text[len] == '\0' || text[len] == '/');
    }
    search->strays |= !within;
    buffer_free(&pointer);
}

bool verification_keeps_to(const struct operation *operation, const struct string_list *fields)
{
    struct field_search search = {.fields = fields};
    visit_holes(operation, note_stray_field, &search);
    return !search.strays;
}

/* Whether the pointer's last step is missing from the kind of container that should have it. */
static bool lacks_last_step(struct bytes document, const char *pointer)
{
    const char *last = strrchr(pointer, '/');
    if (!last)
        return false;
    int64_t index;
    struct bytes parent = pointer_find(document, (struct bytes){pointer, (size_t)(last - pointer)});
    return scan_kind(parent) ==
           (bytes_to_int(bytes_of(last + 1), &index) ? SCAN_ARRAY : SCAN_OBJECT);
}

enum verified verification_judge(const struct operation *operation, int status, struct bytes body,
                                 struct bytes *found)
{
    const char *pointer = operation->verify.found;
    *found = body;
    if (status < 200 || status > 299)
        return status == 404 && !pointer ? VERIFIED_ABSENT : VERIFIED_CANNOT_TELL;
    if (!pointer)
        return VERIFIED_FOUND;
    struct bytes document;
    scan_document(body, &document);
    *found = pointer_find(document, bytes_of(pointer));
    if (found->len == 0)
        return lacks_last_step(document, pointer) ? VERIFIED_ABSENT : VERIFIED_CANNOT_TELL;
    /* As a count it says no, and as an id yes. */
    double number;
    if (scan_double(*found, &number) && number == 0)
        return VERIFIED_CANNOT_TELL;
    return scan_is_empty(*found) ? VERIFIED_ABSENT : VERIFIED_FOUND;
}
