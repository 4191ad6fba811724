/* What each ref held when the jail began to change it, or the file in which git packs it. */
#pragma once

#include "changes/changes.h"

/* A value is an id or the name of another ref, and NULL where there is no such ref. */
typedef struct {
    char *base;
    gboolean is_held;      /* the overlay has a file for it, or hides the user's */
    gboolean is_contested; /* the user may have moved it before it was noted */
    gboolean is_deleted;   /* by the jail */
} AjRefNote;

/* Of one repository. */
typedef struct {
    GHashTable *notes;     /* by the ref's name */
    gboolean knows_packed; /* there is a note of each ref that the jail's packed-refs began with */
} AjRefBook;

/* Git directory → AjRefBook. */
GHashTable *aj_ref_ledger_load(const AjReview *review, GError **error);

/* Makes it where there is none. */
AjRefBook *aj_ref_ledger_open_book(GHashTable *ledger, const char *git_directory);

AjRefNote *aj_ref_book_add(AjRefBook *book, const char *name, const char *base);

/* After the needless copies have been dropped. */
gboolean aj_ref_ledger_save(GHashTable *ledger, const AjChanges *changes, GError **error);
