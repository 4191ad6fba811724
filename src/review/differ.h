/* Asks agentjail-diff, which is started at the first question. */
#pragma once

#include "common/diff_protocol.h"
#include "review/changes.h"

typedef struct AjDiffer AjDiffer;

AjDiffer *aj_differ_new(const AjChanges *changes);
void aj_differ_free(AjDiffer *differ);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjDiffer, aj_differ_free)

/* `kind` is AJ_DIFF_HUNKS or AJ_DIFF_BINARY. What comes back is not to be trusted. */
GString *aj_differ_compare(AjDiffer *differ, AjDiffKind kind, const GString *before,
                           const GString *after, GError **error);

/* Of type AJ_DIFF_COMMITS_TYPE. */
GVariant *aj_differ_find_commits(AjDiffer *differ, const GPtrArray *tips, GError **error);

/* Whether it starts, confines itself and compares two texts. */
gboolean aj_differ_try(GError **error);
