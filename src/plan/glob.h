/* Globs with *, ?, […] and **, expanded within limits. */
#pragma once

#include <glib.h>

/* What the rule does. Files that a jail left behind must not shrink a rule that restricts it. */
typedef enum {
    /* If a file is literally named like the pattern, such as app/[id], only that file matches. */
    AJ_GLOB_WIDENS,
    /* All matches count, and it is an error if a directory of the user's cannot be listed. */
    AJ_GLOB_MAY_NARROW,
    /* Like AJ_GLOB_MAY_NARROW, and wildcards also match a leading dot. */
    AJ_GLOB_HIDES,
} AjGlobPurpose;

/* Returns the paths that an absolute `pattern` matches. A path without wildcards need not exist. */
GPtrArray *aj_glob_expand(const char *pattern, AjGlobPurpose purpose, GError **error);
