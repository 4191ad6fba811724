/*
 * Git's objects, read from a directory descriptor. libgit2 cannot read those named by SHA-256.
 * Alternates are not followed, since the jail may have written them.
 */
#pragma once

#include "helpers/diff/pack.h"

typedef struct AjObjects AjObjects;
struct AjObjects {
    int directory;    /* may be -1 */
    AjObjects *next;  /* where to look if an object is not here, or NULL */
    GPtrArray *packs; /* NULL until they are needed */
};

/* Does not look in `next`. */
gboolean aj_objects_have(AjObjects *objects, const char *id);

/* Returns "TYPE SIZE\0CONTENT", or NULL if it is missing or does not match its id. */
GString *aj_objects_read(AjObjects *objects, const char *id);

/* `object` may be NULL. `type` ends with a space. */
static inline gboolean aj_object_is(const GString *object, const char *type)
{
    return object != NULL && g_str_has_prefix(object->str, type);
}

/* Returns the ids at the top of a commit (its tree, then its parents) or of a tag. */
GStrv aj_object_links(const GString *object);

typedef struct {
    guint mode;
    const char *name;
    char id[65];
} AjTreeEntry;

/* Returns AjTreeEntry, which borrow from `tree`. It is empty if `tree` is NULL or no tree. */
GArray *aj_object_entries(const GString *tree, gsize hash_length);
