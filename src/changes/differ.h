/* Asks agentjail-diff, which is started at the first question. */
#pragma once

#include "changes/changes.h"
#include "protocol/diff_protocol.h"

typedef struct AjDiffer AjDiffer;

/* It reads the objects of that repository. To compare texts alone, both may be NULL. */
AjDiffer *aj_differ_new(const AjChanges *changes, const char *git_directory);
void aj_differ_free(AjDiffer *differ);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjDiffer, aj_differ_free)

/* `kind` is AJ_DIFF_HUNKS or AJ_DIFF_BINARY. What comes back is not to be trusted. */
GString *aj_differ_compare(AjDiffer *differ, AjDiffKind kind, const GString *before,
                           const GString *after, GError **error);

/* Of type AJ_DIFF_COMMITS_TYPE. */
GVariant *aj_differ_find_commits(AjDiffer *differ, const GPtrArray *tips, GError **error);

/* Empty where there is none. See AJ_DIFF_NEWS_TYPE. */
char *aj_differ_find_flaw(AjDiffer *differ, const GPtrArray *files, const GPtrArray *tips,
                          GError **error);

/* Whether it starts, confines itself and compares two texts. */
gboolean aj_differ_try(GError **error);
