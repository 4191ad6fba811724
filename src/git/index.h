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

/* Like aj_index_read_names(), but gives "MODE ID NAME". The mode has six octal digits. */
GStrv aj_index_read_entries(int fd, gsize hash_length);

/* Whether the index has this path, which is relative to the project. FALSE if the helper fails. */
gboolean aj_repository_tracks(const AjRepository *repository, const char *path);
