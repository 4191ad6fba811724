/* The patterns of one .gitignore: see gitignore(5). */
#pragma once

#include <glib.h>

typedef enum {
    AJ_IGNORE_UNSAID,
    AJ_IGNORE_YES,
    AJ_IGNORE_NO,
} AjIgnoreVerdict;

GPtrArray *aj_ignore_parse(const char *text);

/* `path` is relative to the file's directory. The directories above it are not judged. */
AjIgnoreVerdict aj_ignore_judge(const GPtrArray *patterns, const char *path, gboolean is_directory);
