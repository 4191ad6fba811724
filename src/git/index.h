/* Git's index, as agentjail-parse reads it. `hash_length` is 20 or 32. */
#pragma once

#include <glib.h>

#include "git/repository.h"

/*
 * Returns a digest of what is staged, which `git status` does not change, or NULL if the index
 * cannot be read or parsed. Takes `fd`, which may be -1.
 */
char *aj_index_read_digest(int fd, gsize hash_length);

/* Returns the names up to the first malformed entry, or NULL. Takes `fd`, which may be -1. */
GStrv aj_index_read_names(int fd, gsize hash_length);

/*
 * Like aj_index_read_names(), but gives "MODE ID NAME". The mode has six octal digits. Entries that
 * the index in `other_fd` has too are left out. That is closed as well, and may be -1.
 */
GStrv aj_index_read_entries(int fd, int other_fd, gsize hash_length);

/* The names of the files that hold an index. A split one has most entries in a shared file. */
#define AJ_INDEX_FILES "index|sharedindex\\.\\w+"

/*
 * Git checks a path when it is staged, but not when the index is read, so `git restore .` would
 * write an entry such as .git/hooks/x or ../x. Returns TRUE only if it is known to have none.
 * Takes `fd`, which may be -1.
 */
gboolean aj_index_is_safe(int fd, gsize hash_length);

/* A jail may have chosen every field. */
typedef struct {
    char *name;
    guint32 mode; /* 0 if a sparse checkout leaves the file out */
    guint32 size; /* of the file in the checkout, when git last looked */
    char *id;
} AjIndexEntry;

/*
 * Returns name → AjIndexEntry, for the entries at or beneath `paths`, where "" is the top. Empty if
 * the helper fails.
 */
GHashTable *aj_index_find(const char *git_directory, const char *const *paths);

typedef struct {
    const char *name;
    gint64 size;
    gint64 modified; /* in nanoseconds */
} AjIndexQuery;

/*
 * Returns for each query the AjIndexEntry that git made for a file of that size and time, or NULL.
 * Takes `fd`, which may be -1.
 */
GPtrArray *aj_index_find_unchanged(int fd, gsize hash_length, const AjIndexQuery *queries,
                                   guint count);

/* The id that git gives a file with this content. */
char *aj_git_blob_id(const char *content, gsize length, gsize hash_length);
