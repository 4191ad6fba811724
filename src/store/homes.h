/* Kept homes: homes/PROJECT/PROFILE in the data directory. */
#pragma once

#include "store/store.h"

/* The real path of the private directory for this project and profile. Creates it if needed. */
char *aj_home_open(const AjStore *store, const char *project, const char *profile, GError **error);

/*
 * If the home has followed a renamed project, labels it anew and returns the old path, only once.
 * It leaves the home locked until `home` is closed.
 */
char *aj_home_relabel(int home, const char *project);

/*
 * Empties a cache that a worktree's home has from before it was shared, into the same place in the
 * home `to`. What that has already goes to set-aside/RUN. What cannot be moved stays.
 */
void aj_home_hand_over(const char *from, const char *to, const char *stored, const char *run);

/* The latest ctime among the home's files that a summary has named. FALSE if none is recorded. */
gboolean aj_home_read_searched(int home, gint64 *time);
void aj_home_note_searched(int home, gint64 time);

/* The projects that have kept homes, and are missing. One may only have been moved. */
GPtrArray *aj_homes_list_orphans(const AjStore *store);

/* Removes all kept homes of a project. None may be in use. */
gboolean aj_homes_remove(const AjStore *store, const char *project, GError **error);
