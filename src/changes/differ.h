/* The client of agentjail-diff, which starts at the first request. Its answers are not trusted. */
#pragma once

#include "changes/changes.h"
#include "protocol/diff_protocol.h"

typedef struct AjDiffer AjDiffer;

/* The helper may read the objects of `git_directory`, with those of `changes`. Each may be NULL. */
AjDiffer *aj_differ_new(const AjChanges *changes, const char *git_directory);
void aj_differ_free(AjDiffer *differ);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjDiffer, aj_differ_free)

/* `kind` is AJ_DIFF_HUNKS or AJ_DIFF_BINARY. */
GString *aj_differ_compare(AjDiffer *differ, AjDiffKind kind, const GString *before,
                           const GString *after, GError **error);

/* Returns the new commits that `tips` lead to and `old_tips` do not, as AJ_DIFF_COMMITS_TYPE. */
GVariant *aj_differ_find_commits(AjDiffer *differ, const GPtrArray *old_tips, const GPtrArray *tips,
                                 GError **error);

/* Returns NULL with no error if the blob is missing, damaged or too large. */
GString *aj_differ_read_blob(AjDiffer *differ, const char *id, GError **error);

/* Describes the first forged or missing object, or returns "". See AJ_DIFF_OBJECTS_TYPE. */
char *aj_differ_find_flaw(AjDiffer *differ, gsize hash_length, const GPtrArray *files,
                          const GPtrArray *tips, GError **error);

typedef struct {
    const char *path; /* relative to the checkout */
    guint mode;       /* as git has it, such as 0100644; 0 asks whether the path is missing */
    char *id;         /* of the blob, in lower case */
    gboolean is_found;
} AjGitVersion;

/*
 * Finds each AjGitVersion in the commits `tips`, and in up to `max_commits` of their ancestors. A
 * path counts as missing only in the first of those that `head`, which may be NULL, descends from.
 * Every object that is read is checked against its hash.
 */
gboolean aj_differ_find_versions(AjDiffer *differ, const GPtrArray *tips, const char *head,
                                 guint max_commits, GArray *versions, GError **error);

/* For `doctor`: whether the helper starts, confines itself and compares two texts. */
gboolean aj_differ_try(GError **error);
