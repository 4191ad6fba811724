/* The base of each ref: its value when the jail first changed the ref, or changed packed-refs. */
#pragma once

#include "changes/changes.h"
#include "store/reviews.h"

typedef struct {
    char *value;           /* an id or the name of another ref; NULL if the ref did not exist */
    gboolean has_file;     /* the overlay has a file or a whiteout for the ref */
    gboolean is_contested; /* the user may have moved the ref before this was recorded */
    gboolean is_deleted;   /* by the jail */
} AjRefBase;

/* The bases of one repository. */
typedef struct {
    GHashTable *by_name;
    gboolean has_all_packed; /* each ref that the jail's packed-refs began with has a base */
} AjRefBases;

/* Returns a table from git directory to AjRefBases. */
GHashTable *aj_ref_ledger_load(const AjReview *review, GError **error);

/* Finds a repository's bases, or adds an empty set. */
AjRefBases *aj_ref_ledger_get(GHashTable *ledger, const char *git_directory);

AjRefBase *aj_ref_bases_add(AjRefBases *bases, const char *name, const char *value);

/* Call it after the overlay has been pruned. */
gboolean aj_ref_ledger_save(GHashTable *ledger, const AjReview *review, const AjChanges *changes,
                            GError **error);
