#include "base/hash.h"
#include "base/pointer.h"
#include "base/url.h"
#include "schema/compiler.h"

#include <stdlib.h>

enum { MAX_NAMES = 1000, MAX_URI = 1024, MAX_HEIGHT = 128 };

/* A URI that a subschema goes by. An anchor's has a fragment. */
struct name {
    char *uri;
    uint64_t hash;
    const struct datum *subschema;
    enum draft draft;
    bool dynamic;
};

struct reference {
    const struct datum *text;
    struct scope scope;
    bool dynamic;
};

static struct name *name_at(const struct compiler *compiler, size_t i)
{
    return i < compiler->names.len / sizeof(struct name)
               ? (struct name *)(void *)compiler->names.data + i
               : NULL;
}

static struct name *find_name(const struct compiler *compiler, struct bytes uri)
{
    uint64_t hash = hash_bytes(0, uri);
    struct name *name = NULL;
    for (size_t i = 0; (name = name_at(compiler, i)); i++)
        if (name->hash == hash && bytes_is(uri, name->uri))
            break;
    return name;
}

/* The length of "scheme:" and "//authority", as far as uri has them. */
static size_t origin_length(const char *uri, size_t *scheme)
{
    size_t len = strcspn(uri, ":/?");
    len = *scheme = uri[len] == ':' ? len + 1 : 0;
    return strncmp(uri + len, "//", 2) == 0 ? len + 2 + strcspn(uri + len + 2, "/?") : len;
}

static void drop_last_segment(struct buffer *uri, size_t origin)
{
    while (uri->len > origin && uri->data[uri->len - 1] != '/')
        uri->len--;
}

/* RFC 3986, section 5.2, for URIs with no fragment. out starts empty. */
static void resolve_uri(struct bytes base, struct bytes relative, struct buffer *out)
{
    size_t scheme = 0;
    buffer_append(out, relative);
    origin_length(buffer_text(out), &scheme);
    if (scheme)
        return;
    out->len = 0;
    buffer_append(out, relative.len ? bytes_split(&base, '?') : base);
    size_t origin = origin_length(buffer_text(out), &scheme);
    if (bytes_starts_with(relative, "/")) {
        out->len = bytes_starts_with(relative, "//") ? scheme : origin;
    } else if (relative.len && relative.data[0] != '?') {
        drop_last_segment(out, origin);
        if (out->len == origin && origin > scheme)
            buffer_append_char(out, '/');
    }
    while (relative.len) {
        struct bytes before = relative;
        struct bytes segment = bytes_split(&relative, '/');
        if (bytes_is(segment, "..") && out->len > origin + 1) {
            out->len--;
            drop_last_segment(out, origin);
        } else if (!bytes_is(segment, ".") && !bytes_is(segment, "..")) {
            buffer_append(out, bytes_take(before, segment.len + 1));
        }
    }
}

static bool is_uri(struct compiler *compiler, const struct datum *text, struct bytes base)
{
    if (text->kind != SCAN_STRING || memchr(text->text, '\0', text->len))
        return compiler_refuse(compiler, text, "must be a URI, as a string");
    return base.len + text->len <= MAX_URI ||
           compiler_refuse(compiler, text, "makes a URI of more than %d bytes", MAX_URI);
}

/* Without an anchor, the name becomes the base of *scope. Of two alike, the first counts. */
static bool add_name(struct compiler *compiler, const struct datum *subschema, struct bytes uri,
                     struct bytes anchor, bool dynamic, struct scope *scope)
{
    if (name_at(compiler, MAX_NAMES - 1))
        return compiler_refuse(compiler, NULL, "has more than %d ids and anchors", MAX_NAMES);
    struct buffer whole = {0};
    buffer_printf(&whole, "%.*s%s%.*s", BYTES_ARG(uri), anchor.len ? "#" : "", BYTES_ARG(anchor));
    struct name name = {bytes_copy(buffer_bytes(&whole)), hash_bytes(0, buffer_bytes(&whole)),
                        subschema, scope->draft, dynamic};
    buffer_append(&compiler->names, (struct bytes){(const char *)&name, sizeof name});
    buffer_free(&whole);
    if (!anchor.len)
        *scope = (struct scope){bytes_of(name.uri), subschema, scope->draft};
    return true;
}

static bool add_id(struct compiler *compiler, const struct datum *object, const struct datum *id,
                   struct scope *scope)
{
    if (!is_uri(compiler, id, scope->base))
        return false;
    struct bytes anchor = datum_text(id);
    struct bytes relative = bytes_split(&anchor, '#');
    struct buffer uri = {0};
    resolve_uri(scope->base, relative, &uri);
    bool added =
        !relative.len || add_name(compiler, object, buffer_bytes(&uri), NO_BYTES, false, scope);
    buffer_free(&uri);
    /* Some generators give every subschema its own pointer as an id, which adds nothing. */
    return added && (!anchor.len || anchor.data[0] == '/' ||
                     add_name(compiler, object, scope->base, anchor, false, scope));
}

bool compiler_add_names(struct compiler *compiler, const struct datum *object, struct scope *scope)
{
    const struct datum *id = datum_member(object, BYTES("$id"));
    bool hidden = scope->draft == DRAFT_7 && datum_member(object, BYTES("$ref")) &&
                  object != compiler->schema->tree.root;
    if (id && !hidden && !add_id(compiler, object, id, scope))
        return false;
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        const struct datum *anchor =
            datum_member(object, bytes_of(dynamic ? "$dynamicAnchor" : "$anchor"));
        if (anchor && !is_uri(compiler, anchor, scope->base))
            return false;
        if (anchor && anchor->len &&
            !add_name(compiler, object, scope->base, datum_text(anchor), dynamic, scope))
            return false;
    }
    return true;
}

void compiler_add_reference(struct compiler *compiler, const struct datum *text, bool dynamic,
                            struct scope scope)
{
    struct reference reference = {text, scope, dynamic};
    buffer_append(&compiler->references,
                  (struct bytes){(const char *)&reference, sizeof reference});
}

static const struct datum *follow_pointer(const struct datum *at, struct bytes pointer)
{
    struct buffer step = {0};
    while (at && pointer.len) {
        int64_t index = 0;
        step.len = 0;
        pointer_take_step(&pointer, &step);
        if (at->kind == SCAN_ARRAY && bytes_to_int(buffer_bytes(&step), &index) && index < at->len)
            at = &at->parts[index];
        else
            at = datum_member(at, buffer_bytes(&step));
    }
    buffer_free(&step);
    return at;
}

/* With no rival of the same name, a dynamic anchor is a plain one. */
static bool has_rival(const struct compiler *compiler, struct name *name)
{
    const struct name *other = NULL;
    for (size_t i = 0; name->dynamic && (other = name_at(compiler, i)); i++)
        if (other != name && other->dynamic &&
            strcmp(strchr(other->uri, '#'), strchr(name->uri, '#')) == 0)
            return true;
    name->dynamic = false; /* spares the next reference this search */
    return false;
}

static bool resolve(struct compiler *compiler, struct reference reference, struct buffer *uri,
                    struct buffer *fragment)
{
    struct scope scope = reference.scope;
    struct bytes rest = datum_text(reference.text);
    resolve_uri(scope.base, bytes_split(&rest, '#'), uri);
    url_decode(fragment, rest);
    if (!bytes_equal(buffer_bytes(uri), scope.base)) {
        const struct name *name = find_name(compiler, buffer_bytes(uri));
        if (!name)
            return compiler_refuse(compiler, reference.text,
                                   "points to another document; copy that schema into `$defs`");
        scope = (struct scope){bytes_of(name->uri), name->subschema, name->draft};
    }
    const struct datum *target = NULL;
    if (pointer_is_valid(buffer_bytes(fragment))) {
        target = follow_pointer(scope.resource, buffer_bytes(fragment));
    } else {
        buffer_append_char(uri, '#');
        buffer_append(uri, buffer_bytes(fragment));
        struct name *name = find_name(compiler, buffer_bytes(uri));
        if (name && reference.dynamic && has_rival(compiler, name))
            return compiler_refuse(compiler, reference.text,
                                   "has more than one possible target, which is not supported");
        target = name ? name->subschema : NULL;
    }
    if (!target)
        return compiler_refuse(compiler, reference.text, "points to nothing in the schema");
    *schema_link(compiler->schema, reference.text) = (struct link){LINK_TARGET, .target = target};
    return compiler_add_subschema(compiler, target, scope);
}

static bool measure(struct compiler *compiler, const struct datum *subschema, int depth,
                    int *height);

static bool measure_operand(struct compiler *compiler, const struct datum *operand,
                            enum operand form, int depth, int *height)
{
    if (form == OPERAND_SCHEMA)
        return measure(compiler, operand, depth, height);
    if (form == OPERAND_REFERENCE)
        return measure(compiler, schema_link(compiler->schema, operand)->target, depth, height);
    for (size_t i = 0; i < operand->len; i++)
        if (!measure(compiler, datum_child(operand, i), depth, height))
            return false;
    return true;
}

/* Raises *height to the longest chain of subschemas, from this one on, that apply to one value. */
static bool measure(struct compiler *compiler, const struct datum *subschema, int depth,
                    int *height)
{
    if (subschema->kind != SCAN_OBJECT)
        return true;
    struct rule *rule = schema_link(compiler->schema, subschema)->rule;
    if (rule->height < 0)
        return compiler_refuse(compiler, subschema,
                               "refers back to itself without going into a field or an item");
    if (rule->height == 0 && depth <= MAX_HEIGHT) {
        int below = 0;
        rule->height = -1;
        for (unsigned keyword = 0; keyword < KEYWORD_COUNT; keyword++) {
            const struct datum *operand = rule_operand(rule, keyword);
            const struct keyword_facts *facts = &schema_keywords[keyword];
            if (operand && facts->in_place &&
                !measure_operand(compiler, operand, facts->operand, depth + 1, &below))
                return false;
        }
        rule->height = below + 1;
    }
    /* A height counts schemas, and a chain has one link fewer. */
    if (rule->height == 0 || rule->height - 1 > MAX_HEIGHT)
        return compiler_refuse(compiler, subschema,
                               "is in a chain of more than %d references and combinations",
                               MAX_HEIGHT);
    *height = rule->height > *height ? rule->height : *height;
    return true;
}

bool compiler_link(struct compiler *compiler)
{
    struct buffer uri = {0};
    struct buffer fragment = {0};
    bool linked = true;
    /* A target outside the known keywords is compiled when it is found, so the list can grow. */
    for (size_t at = 0; linked && at < compiler->references.len; at += sizeof(struct reference)) {
        struct reference reference;
        memcpy(&reference, compiler->references.data + at, sizeof reference);
        uri.len = fragment.len = 0;
        linked = is_uri(compiler, reference.text, reference.scope.base) &&
                 resolve(compiler, reference, &uri, &fragment);
    }
    buffer_free(&uri);
    buffer_free(&fragment);
    const struct schema *schema = compiler->schema;
    int height = 0;
    for (size_t i = schema->tree.count; linked && i-- > 0;)
        if (schema->links[i].kind == LINK_RULE)
            linked = measure(compiler, &schema->tree.data[i], 0, &height);
    return linked;
}

void compiler_free(struct compiler *compiler)
{
    for (size_t i = 0; name_at(compiler, i); i++)
        free(name_at(compiler, i)->uri);
    buffer_free(&compiler->names);
    buffer_free(&compiler->references);
}
