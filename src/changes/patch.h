/* The patch for one changed file, in the form that `git apply` takes. */
#pragma once

#include "changes/differ.h"

typedef struct {
    GString *header; /* from "diff --git" to the "index" line; safe to print */
    GString *names;  /* the "---" and "+++" lines; safe to print */
    GString *before;
    GString *after;
    GString *hunks;    /* not escaped; NULL for a binary file */
    gboolean has_nuls; /* `hunks` shows them as \x00 */
    gboolean is_too_large;
    guint added;
    guint removed;
} AjPatch;

/*
 * Returns AjPatch: none for a directory, two if a file has become a link or the reverse, or else
 * one. `hash_length` is the number of bytes in the repository's object ids.
 */
GPtrArray *aj_patches_make(const AjChange *change, gsize hash_length, AjDiffer *differ,
                           GError **error);

/* Returns hunks to read, with each NUL as \x00. Returns NULL with no error for a binary file. */
GString *aj_patch_spell_hunks(const GString *before, const GString *after, AjDiffer *differ,
                              GError **error);
