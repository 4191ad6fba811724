/* Expanding ~, $NAME, ${NAME} and ${NAME:-DEFAULT} in rules. */
#pragma once

#include "policy/context.h"

typedef enum {
    /* The result is a glob, so wildcards in a variable's value are escaped. */
    AJ_EXPAND_GLOB = 1 << 0,
    /* Leaves an unset $NAME as written. For options, which the shell has already expanded. */
    AJ_EXPAND_KEEP_UNSET = 1 << 1,
} AjExpandFlags;

/* *result is NULL where a variable is unset or empty. */
gboolean aj_expand(const char *text, const AjContext *context, AjExpandFlags flags, char **result,
                   GError **error);

/* An absolute glob for `text`, which is relative to the real directory `base`. */
gboolean aj_expand_path(const char *text, const char *base, const AjContext *context,
                        AjExpandFlags flags, char **result, GError **error);

/* The glob that matches only `path`. */
char *aj_glob_escape(const char *path);
