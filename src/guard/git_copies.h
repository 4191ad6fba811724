/* Keeps the jail's private copies of git configs in step with the user's, in both directions. */
#pragma once

#include "guard/directory_watch.h"
#include "guard/inspector.h"
#include "plan/run_context.h"

typedef struct AjGitCopies AjGitCopies;

/* Writes the copies into the jail, whose root directory is `root`. */
AjGitCopies *aj_git_copies_new(const AjRunContext *run, int root, GError **error);
void aj_git_copies_free(AjGitCopies *copies);

/* Watches the directories of the copies and of their originals. */
void aj_git_copies_watch(const AjGitCopies *copies, AjDirectoryWatch *watch);

/* Schedules a merge. The user's config gets only the jail's harmless changes. */
void aj_git_copies_merge_soon(AjGitCopies *copies);

/* Once the jail is gone: merges for the last time, and reports the settings that were dropped. */
void aj_git_copies_finish(AjGitCopies *copies, AjReportFunc report);
