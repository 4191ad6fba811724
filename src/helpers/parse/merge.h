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

/*
 * Returns the jail's text with the host's lines wherever the base differs from those. Returns NULL
 * unless the jail has left each such line of the base as it was, and in its order.
 */
char *aj_restore_lines(const AjMergeTexts *texts);
