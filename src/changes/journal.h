/*
 * The record of an `apply` or an `undo` that has begun. The project itself shows which files are
 * done, so the journal holds only what a second attempt could not work out.
 */
#pragma once

#include "changes/changes.h"

#define AJ_JOURNAL_TEMP_PREFIX ".agentjail-apply-"

typedef struct {
    const char *directory; /* where the journal is kept */
    gboolean is_resumed;
    guint32 number;
    char *temp_name;     /* of the directory for temporary files, at the top of each root */
    GHashTable *cleared; /* paths that are removed first, to make way for a file of another type */
    GPtrArray *heads;    /* each state that `apply` can have left HEAD in */
} AjJournal;

/* Loads the journal in `directory`, which it borrows, or returns a new, unsaved one. */
AjJournal *aj_journal_open(const char *directory, GError **error);
void aj_journal_free(AjJournal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjJournal, aj_journal_free)

gboolean aj_journal_exists(const char *directory);
gboolean aj_journal_save(const AjJournal *journal, GError **error);
gboolean aj_journal_remove(const AjJournal *journal, GError **error);
gboolean aj_journal_remove_temp_files(const AjJournal *journal, const GPtrArray *roots,
                                      GError **error);

/* Whether the user's file is missing because an earlier attempt removed it. */
static inline gboolean aj_journal_has_cleared(const AjJournal *journal, const AjChange *change)
{
    return change->before.mode == 0 && g_hash_table_contains(journal->cleared, change->path);
}

static inline gboolean aj_journal_has_head(const AjJournal *journal, const char *head)
{
    return g_ptr_array_find_with_equal_func(journal->heads, head, g_str_equal, NULL);
}
