/* Globs with *, ?, […] and **, expanded within limits. */
#pragma once

#include <glib.h>

/* Whatever a jail has left behind must not shrink a rule that holds it back. */
typedef enum {
    /* A file that is named like the pattern, such as app/[id], stands in for its matches. */
    AJ_GLOB_WIDENS,
    /* It does not, and a closed directory of the user's is an error. */
    AJ_GLOB_MAY_NARROW,
    /* Besides, wildcards match a leading dot. */
    AJ_GLOB_HIDES,
} AjGlobPurpose;

/* The paths that an absolute `pattern` names. One without wildcards need not exist. */
GPtrArray *aj_glob_expand(const char *pattern, AjGlobPurpose purpose, GError **error);
