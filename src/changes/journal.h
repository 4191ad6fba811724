/*
 * The record of an `apply` that has begun. What is done shows in the project itself, so this holds
 * only what a second try could not tell: which gaps and moves of HEAD are ours, and where
 * our drafts lie.
 */
#pragma once

#include "store/reviews.h"

typedef struct {
    gboolean is_resumed;
    guint32 number;
    char *drafts;        /* by that number, a directory at the top of each root */
    GHashTable *cleared; /* the paths whose old kind of file has to go before the new one comes */
    GPtrArray *heads;    /* all that it can have moved HEAD to */
} AjJournal;

/* The review's, or a new one that is not yet on the disk. */
AjJournal *aj_journal_open(const AjReview *review, GError **error);
void aj_journal_free(AjJournal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjJournal, aj_journal_free)

gboolean aj_journal_exists(const AjReview *review);

gboolean aj_journal_save(const AjJournal *journal, const AjReview *review, GError **error);

gboolean aj_journal_remove_temp_files(const AjJournal *journal, const AjReview *review,
                                      GError **error);
gboolean aj_journal_remove(const AjReview *review, GError **error);
