/* Has agentjail-parse match paths against one .gitignore: see gitignore(5). */
#pragma once

#include <glib.h>

typedef enum {
    AJ_IGNORE_UNSAID, /* no pattern matches */
    AJ_IGNORE_YES,
    AJ_IGNORE_NO,
} AjIgnoreVerdict;

/*
 * Returns an AjIgnoreVerdict for each path. Paths are relative to the directory of the rules, and
 * a directory's ends with a slash. The directories above a path are not judged. Every verdict is
 * AJ_IGNORE_UNSAID if `rules` is NULL or the helper failed.
 */
guint8 *aj_ignore_judge_all(const GString *rules, const GPtrArray *paths);
