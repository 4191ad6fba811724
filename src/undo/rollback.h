/*
 * What the parts of `undo` share. They start from all differences between the project and the
 * target checkpoint, and each takes out those that must not be undone.
 */
#pragma once

#include "changes/changes.h"
#include "git/refs.h"

/* A line for the user about a path. */
typedef struct {
    char *path;
    char *text;
    gboolean is_failure; /* something that the user asked for is not done */
} AjUndoNote;

typedef struct {
    AjCheckpointStore *store;
    const AjCheckpoint *target;
    GPtrArray *history; /* the project's AjCheckpoint, the oldest first; the last is of now */
    AjChanges *changes; /* from the project to the target */
    GPtrArray *gaps;    /* see later.h */
    GHashTable *refs;   /* a cache for aj_rollback_refs() */
    GPtrArray *notes;   /* AjUndoNote */
    gboolean is_forced;
    gboolean has_users_changes; /* some are left alone, which --force would overwrite */
    gboolean lacks_end; /* a run has no end checkpoint, so its last changes count as the user's */
} AjRollback;

/* Takes `history`. */
AjRollback *aj_rollback_new(AjCheckpointStore *store, const AjCheckpoint *target,
                            GPtrArray *history, GError **error);
void aj_rollback_free(AjRollback *rollback);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjRollback, aj_rollback_free)

static inline const AjCheckpoint *aj_rollback_now(const AjRollback *rollback)
{
    return rollback->history->pdata[rollback->history->len - 1];
}

/* The place of the target in `history`. */
guint aj_rollback_target_index(const AjRollback *rollback);

/* Where a failure to read the store goes, for aj_changes_check(). */
GError **aj_rollback_error(const AjRollback *rollback);

/* These three read any checkpoint. The last belongs to `rollback`. */
AjEntry aj_rollback_find(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                         const char *path);
GString *aj_rollback_read(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                          const char *directory, const char *name);
AjRefs *aj_rollback_refs(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                         const char *git_directory);

/* Finds the entry for a path in a root, or adds one that does not differ. */
AjChange *aj_rollback_include(AjRollback *rollback, const char *path);

/* Makes DIRECTORY/NAME end up with this text, which it takes. */
void aj_rollback_write(AjRollback *rollback, const char *directory, const char *name,
                       GString *text);

void aj_rollback_note(AjRollback *rollback, const char *path, gboolean is_failure,
                      const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Leaves the path as the user has it, and says so. */
void aj_rollback_leave_to_user(AjRollback *rollback, AjChange *change);

/* Leaves the path as it is, without a word. `change` may be NULL. */
static inline void aj_rollback_keep(AjChange *change)
{
    if (change != NULL)
        change->differs = FALSE;
}
