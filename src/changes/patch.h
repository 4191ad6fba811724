/* One changed file, as `git apply` takes it. */
#pragma once

#include "changes/differ.h"

typedef struct {
    GString *header; /* from "diff --git" to the modes; it is plain text */
    GString *names;  /* the "---" and "+++" lines, likewise */
    GString *before;
    GString *after;
    GString *hunks;    /* the jail's bytes; NULL where it is binary */
    gboolean has_nuls; /* which `hunks` spells out */
    gboolean is_too_large;
    guint added;
    guint removed;
} AjPatch;

/*
 * AjPatch: none for a directory, and two where a file has become a link or the other way round.
 * `hash_length` is that of the repository that the patch is for.
 */
GPtrArray *aj_patches_make(const AjChange *change, const char *name, gsize hash_length,
                           AjDiffer *differ, GError **error);
