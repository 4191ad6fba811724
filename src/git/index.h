/* Reading git's index, an entry at a time: see gitformat-index(5). */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "git/repository.h"

typedef struct {
    FILE *file;
    gsize hash_length;
    guint version;
    guint32 left;
    /* Of the last entry. `identity` is all that it says but its name and cached file status. */
    GString *name;
    guint8 identity[4 + 32 + 4];
} AjIndex;

/* Takes `fd`, which may be -1. `index` is to be cleared in any case. */
gboolean aj_index_open(AjIndex *index, int fd, gsize hash_length);
gboolean aj_index_next(AjIndex *index);
void aj_index_clear(AjIndex *index);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjIndex, aj_index_clear)

/* A digest of what is staged, which `git status` does not change. NULL if it is malformed. */
char *aj_index_digest(AjIndex *index);

/*
 * Returns a digest of what is staged, which `git status` does not change, or NULL if the index
 * cannot be read or parsed. Takes `fd`, which may be -1.
 */
char *aj_index_read_digest(int fd, gsize hash_length);

/* Returns the names up to the first malformed entry, or NULL. Takes `fd`, which may be -1. */
GStrv aj_index_read_names(int fd, gsize hash_length);

/* Whether the index has this path, which is relative to the project. */
gboolean aj_repository_tracks(const AjRepository *repository, const char *path);
