/*
 * Three-way merges of a settings file: the host's and the jail's changes to a common base. Where
 * both changed the same thing, the result has the host's, and *conflict is set.
 */
#pragma once

#include <glib.h>

typedef struct {
    const char *base;
    const char *host;
    const char *jail;
} AjMergeTexts;

/* With `has_keys`, as for TOML and INI, no key may be doubled or moved to another section. */
char *aj_merge_lines(const AjMergeTexts *texts, gboolean has_keys, gboolean *conflict);

/* Blanks out the comments and trailing commas of JSON. Returns whether there was a comment. */
gboolean aj_json_make_strict(char *text);
