/* syntax.h: turns libyaml's complaints into the fix that is most likely. */
#pragma once
#include "config/problems.h"

#include <yaml.h>

/* Adds one problem for a parser that has failed on source. Never quotes the source. */
void syntax_explain(const yaml_parser_t *parser, struct bytes source, struct problems *problems);

/* What web pages, word processors and other languages leave in unquoted text, which YAML would take
 * for part of it. NULL, or static words. */
const char *syntax_pasting_fault(struct bytes text);
