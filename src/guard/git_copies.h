/*
 * The jail's private copies of git's configs and hooks. The user's changes reach them, inert
 * settings reach the user, and the jail's other changes are held for a yes. The copies are on disk,
 * so that they outlast a kill: in git-copies/RUN of the state directory, beside RUN.notes.
 */
#pragma once

#include "guard/directory_watch.h"
#include "guard/inspector.h"
#include "plan/run_context.h"

typedef struct AjGitCopies AjGitCopies;

/* The directory to mount at AJ_GIT_SCRATCH. */
typedef struct {
    char *path; /* NULL if the plan has no copies */
    int lock;   /* on git-copies, shared by all runs */
} AjGitCopiesDirectory;

gboolean aj_git_copies_make_directory(const AjStore *store, const char *run, const AjPlan *plan,
                                      AjGitCopiesDirectory *directory, GError **error);

/* Removes the directory, unless it has changes that are kept nowhere else. */
void aj_git_copies_remove_directory(AjGitCopiesDirectory *directory);

/* Fills the copies. */
AjGitCopies *aj_git_copies_new(const AjRunContext *run, GError **error);
void aj_git_copies_free(AjGitCopies *copies);

/* From now on the copies outlast a kill. Call it once such a run would be recovered. */
gboolean aj_git_copies_begin(AjGitCopies *copies, GError **error);

/* Watches the copies and their originals. `watch` must last until aj_git_copies_finish(). */
void aj_git_copies_watch(AjGitCopies *copies, AjDirectoryWatch *watch);

void aj_git_copies_merge_soon(AjGitCopies *copies);

/* Before a later plan's mounts are made: fills the copies that it adds. */
gboolean aj_git_copies_follow(AjGitCopies *copies, const AjRunContext *run, GError **error);

/* Afterwards: finishes and removes the copies that the jail must no longer have. */
void aj_git_copies_drop_revoked(AjGitCopies *copies, const AjPlan *plan, AjReportFunc report);

/* Once the jail is gone: merges for the last time, and holds the rest. It opens the held list. */
void aj_git_copies_finish(AjGitCopies *copies, AjReportFunc report);

/* Does the same for a run that was killed. */
void aj_git_copies_recover(const AjStore *store, const char *project, const char *run,
                           AjReportFunc report);
