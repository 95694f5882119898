#include "config/document.h"

#include "base/alloc.h"
#include "config/names.h"
#include "config/syntax.h"

#include <stdlib.h>
#include <yaml.h>

/* A node, and how large it is with its aliases written out. */
struct measured {
    struct node node;
    size_t nodes;
    size_t text;
    int height;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct bytes source;
    struct config_storage *storage;
    struct problems *problems;
    struct names anchors;
    size_t nodes;
    size_t text;
};

bool node_is_null(const struct node *node)
{
    return node->kind == NODE_SCALAR && node->plain &&
           (!node->text[0] || strcmp(node->text, "~") == 0 ||
            bytes_is_caseless(bytes_of(node->text), "null"));
}

static int event_line(const struct reader *reader)
{
    return (int)reader->event.start_mark.line + 1;
}

static bool advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;
    /* Some of its failures to allocate set no error. */
    if (reader->parser.error == YAML_MEMORY_ERROR || reader->parser.error == YAML_NO_ERROR)
        alloc_failed();
    syntax_explain(&reader->parser, reader->source, reader->problems);
    return false;
}

static bool fits(struct reader *reader, int depth)
{
    if (depth > DOCUMENT_MAX_DEPTH)
        problem_add(reader->problems, event_line(reader), "nested deeper than %d levels",
                    DOCUMENT_MAX_DEPTH);
    else if (reader->nodes > DOCUMENT_MAX_NODES || reader->text > DOCUMENT_MAX_TEXT)
        problem_add(reader->problems, event_line(reader),
                    "more than %d values or %d MiB of text, counting each use of an alias",
                    DOCUMENT_MAX_NODES, DOCUMENT_MAX_TEXT >> 20);
    else
        return true;
    return false;
}

static const struct measured *read_alias(struct reader *reader, int depth)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct measured *anchored = names_get(&reader->anchors, name);
    if (!anchored) {
        problem_add(reader->problems, event_line(reader),
                    "the alias %s has no finished anchor above it; if this is text that starts "
                    "with *, put it in quotes",
                    shown(name).text);
        return NULL;
    }
    reader->nodes += anchored->nodes;
    reader->text += anchored->text;
    return fits(reader, depth + anchored->height) ? anchored : NULL;
}

static void check_tag(struct reader *reader, const yaml_char_t *tag, const char *allowed)
{
    if (tag && strcmp((const char *)tag, allowed) != 0)
        problem_add(reader->problems, event_line(reader),
                    "YAML tags are not supported; write ${NAME} for a variable, and put text that "
                    "starts with ! in quotes");
}

static bool read_scalar(struct reader *reader, struct node *node)
{
    const yaml_event_t *event = &reader->event;
    struct bytes text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    check_tag(reader, event->data.scalar.tag, YAML_STR_TAG);
    if (memchr(text.data, '\0', text.len))
        problem_add(reader->problems, node->line, "this text holds a NUL character; remove it");
    node->text = storage_copy(reader->storage, text);
    node->plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !event->data.scalar.tag;
    reader->text += text.len;
    /* The structure around it is then in doubt, so reading on would only add false problems. */
    const char *fault = node->plain ? syntax_pasting_fault(text) : NULL;
    if (fault)
        problem_add(reader->problems, node->line, "%s", fault);
    return !fault;
}

static void add_member(struct buffer *members, struct member member)
{
    buffer_append(members, (struct bytes){(const char *)&member, sizeof member});
}

static void merge_map(struct reader *reader, const struct node *from, int line, struct names *keys,
                      struct buffer *members)
{
    if (from->kind != NODE_MAP) {
        problem_add(reader->problems, line,
                    "<< takes a mapping or a list of them, as in <<: *name");
        return;
    }
    for (size_t i = 0; i < from->count; i++) {
        void **seen = names_slot(keys, from->members[i].key);
        if (!*seen)
            add_member(members, from->members[i]);
        *seen = &from->members[i];
    }
}

/* Drops doubled keys, then adds what << brings and the mapping lacks. */
static void settle_keys(struct reader *reader, struct buffer *members)
{
    struct member *written = (struct member *)(void *)members->data;
    struct buffer settled = {0};
    struct names keys = {0};
    for (size_t i = 0; i < members->len / sizeof *written; i++) {
        void **first = names_slot(&keys, written[i].key);
        if (*first) {
            problem_add(reader->problems, written[i].line,
                        "%s is already given on line %d; keep one, or join the two",
                        shown(written[i].key).text, ((struct member *)*first)->line);
            continue;
        }
        *first = &written[i];
        if (strcmp(written[i].key, "<<") != 0)
            add_member(&settled, written[i]);
    }
    const struct member *merge = names_get(&keys, "<<");
    if (merge && merge->value->kind != NODE_LIST)
        merge_map(reader, merge->value, merge->line, &keys, &settled);
    else if (merge)
        for (size_t i = 0; i < merge->value->count; i++)
            merge_map(reader, merge->value->members[i].value, merge->line, &keys, &settled);
    names_free(&keys);
    buffer_free(members);
    *members = settled;
}

static const struct measured *read_node(struct reader *reader, int depth);

static bool read_key(struct reader *reader, int depth, struct member *member)
{
    const struct measured *key = read_node(reader, depth);
    if (key && key->node.kind != NODE_SCALAR) {
        problem_add(reader->problems, member->line,
                    "a key must be plain text; put a value that starts with [ or { in quotes, and "
                    "write a variable as ${NAME}");
        return false;
    }
    member->key = key ? key->node.text : NULL;
    return key && advance(reader);
}

static bool read_members(struct reader *reader, struct measured *parent, int depth)
{
    struct node *node = &parent->node;
    struct buffer members = {0};
    bool whole = false;
    while (advance(reader)) {
        whole = reader->event.type == YAML_SEQUENCE_END_EVENT ||
                reader->event.type == YAML_MAPPING_END_EVENT;
        struct member member = {.line = event_line(reader)};
        if (whole || (node->kind == NODE_MAP && !read_key(reader, depth, &member)))
            break;
        const struct measured *value = read_node(reader, depth);
        if (!value)
            break;
        if (value->height >= parent->height)
            parent->height = value->height + 1;
        member.value = &value->node;
        add_member(&members, member);
    }
    if (node->kind == NODE_MAP)
        settle_keys(reader, &members);
    node->count = members.len / sizeof(struct member);
    node->members = storage_adopt(reader->storage, members.data);
    return whole;
}

/* Reads the node that the current event starts, inside depth containers. */
static const struct measured *read_node(struct reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);

    struct measured *read = storage_alloc(reader->storage, 1, sizeof *read);
    size_t nodes_before = reader->nodes++;
    size_t text_before = reader->text;
    const yaml_char_t *anchor = NULL;
    read->node.line = event_line(reader);
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        if (!read_scalar(reader, &read->node))
            return NULL;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = event->data.sequence_start.anchor;
        check_tag(reader, event->data.sequence_start.tag, YAML_SEQ_TAG);
        read->node.kind = NODE_LIST;
    } else {
        anchor = event->data.mapping_start.anchor;
        check_tag(reader, event->data.mapping_start.tag, YAML_MAP_TAG);
        read->node.kind = NODE_MAP;
    }
    const char *name =
        anchor ? storage_copy(reader->storage, bytes_of((const char *)anchor)) : NULL;
    read->height = read->node.kind != NODE_SCALAR;
    if (!fits(reader, depth + read->height) ||
        (read->node.kind != NODE_SCALAR && !read_members(reader, read, depth + 1)))
        return NULL;
    read->nodes = reader->nodes - nodes_before;
    read->text = reader->text - text_before;
    if (name)
        *names_slot(&reader->anchors, name) = read;
    return read;
}

/* Empty documents, which a stray --- makes, do not count. */
static const struct node *read_stream(struct reader *reader)
{
    static const struct node nothing = {.line = 1, .text = "", .plain = true};
    const struct node *root = &nothing;
    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return root;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        int line = event_line(reader);
        const struct measured *read = advance(reader) ? read_node(reader, 0) : NULL;
        if (!read)
            break;
        if (node_is_null(root))
            root = &read->node;
        else if (!node_is_null(&read->node))
            problem_add(reader->problems, line,
                        "a second YAML document starts here; remove the --- and join the two");
    }
    return NULL;
}

const struct node *document_read(struct bytes text, struct config_storage *storage,
                                 struct problems *problems)
{
    struct reader reader = {.source = text, .storage = storage, .problems = problems};
    if (!yaml_parser_initialize(&reader.parser))
        alloc_failed();
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)(text.len ? text.data : ""),
                                 text.len);
    const struct node *root = read_stream(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    names_free(&reader.anchors);
    return root;
}
