/* document.h: one YAML document as a tree that knows its lines. Aliases share their anchor's node,
 * merge keys are resolved, and of a doubled key only the first is kept. */
#pragma once
#include "config/problems.h"
#include "config/storage.h"

enum {
    DOCUMENT_MAX_BYTES = 4 << 20,
    DOCUMENT_MAX_DEPTH = 64,
    /* These two count every use of an alias in full, and so bound any walk of the tree. */
    DOCUMENT_MAX_NODES = 500000,
    DOCUMENT_MAX_TEXT = 16 << 20,
};

enum node_kind { NODE_SCALAR, NODE_LIST, NODE_MAP };

struct member {
    const char *key; /* NULL in a list */
    int line;        /* of the key */
    const struct node *value;
};

struct node {
    enum node_kind kind;
    int line;
    const char *text; /* of a scalar */
    bool plain;       /* a scalar without quotes, whose type follows from its text */
    struct member *members;
    size_t count;
};

/* NULL when text cannot be read as a tree; lesser faults add problems and still give one. */
const struct node *document_read(struct bytes text, struct config_storage *storage,
                                 struct problems *problems);

/* Nothing, ~ or null. */
bool node_is_null(const struct node *node);
