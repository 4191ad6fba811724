/*
 * The two profiles that agentjail writes for a repository. Remembered answers (AJ_LAYER_ANSWERS)
 * are allow and deny lines in the sections that can ask. Kept grants are AJ_LAYER_GRANTS.
 */
#pragma once

#include "policy/context.h"
#include "policy/rule.h"

/* The name of the answers that hold in all of the user's projects. */
#define AJ_COMMON_ANSWERS "all-projects"

typedef struct {
    const char *path;
    AjLayer layer;
    const AjContext *context;
} AjKeptFile;

GPtrArray *aj_kept_parse(const AjKeptFile *file, const GString *text, GError **error);

/*
 * Returns `text` with `rule` added, in place of any earlier line on that subject. Other lines are
 * unchanged. `text` is NULL for a new file. Fails if `text` is damaged.
 */
GString *aj_kept_add(const AjKeptFile *file, const GString *text, const AjRule *rule,
                     GError **error);

/* Returns `text` without the lines that a revoke of `rule` takes back. */
GString *aj_kept_remove(const AjKeptFile *file, const GString *text, const AjRule *rule,
                        GError **error);
