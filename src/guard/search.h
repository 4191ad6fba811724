/*
 * Finds the git directories and nested watched files in a project, for the inspector. The walk runs
 * in short slices on the main loop, and directories that have changed go first.
 */
#pragma once

#include "guard/directory_watch.h"
#include "guard/inspector.h"

typedef struct AjSearch AjSearch;

/* `roots` are the directories to search. The first is the project. */
AjSearch *aj_search_new(AjInspector *inspector, const GPtrArray *roots);
void aj_search_free(AjSearch *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjSearch, aj_search_free)

/* Before the jail starts: lets the inspector record the configs near the top as the user's own. */
void aj_search_preview(AjSearch *search);

typedef void (*AjFileFunc)(const char *directory, const char *name, gpointer data);

/*
 * Searches the top of the project now and the rest later, and watches each directory on the way.
 * `found` gets each entry that is not a directory.
 */
void aj_search_start(AjSearch *search, AjDirectoryWatch *watch, AjFileFunc found, gpointer data);

/* Takes the arguments of AjWatchHandlers.changed, and schedules the checks that they call for. */
void aj_search_note(AjSearch *search, const char *directory, const char *name,
                    gboolean is_directory);

/* Schedules another check of every git directory found so far. */
void aj_search_recheck(AjSearch *search);

/*
 * Searches until the monotonic time `deadline`, and returns TRUE if nothing is left. After a short
 * run it covers only the top of the project and what has changed, unless `everything` is set.
 */
gboolean aj_search_finish(AjSearch *search, gboolean everything, gint64 deadline);
