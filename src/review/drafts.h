/* The jail's files, copied whole beside the project's before any of those is touched. */
#pragma once

#include "review/changes.h"

typedef struct AjDrafts AjDrafts;

/* Writes one for each of `changes` that is a file or a link. They are on the disk on return. */
AjDrafts *aj_drafts_write(const GPtrArray *changes, const char *directory_name, GError **error);
void aj_drafts_free(AjDrafts *drafts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjDrafts, aj_drafts_free)

/* Moves one into `parent`, the user's directory for it. Failure is told through errno. */
gboolean aj_drafts_put(const AjDrafts *drafts, const AjChange *change, int parent);

/* Waits until what was done to the directories of `changes` is on the disk. */
gboolean aj_drafts_flush(const GPtrArray *changes, GError **error);
