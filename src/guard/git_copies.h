/* The jail's private copies of git's configuration, and the merge of what is harmless in them. */
#pragma once

#include "guard/inspector.h"
#include "plan/plan.h"

typedef struct AjGitCopies AjGitCopies;

/* Fills them in. `root` is the jail's. */
AjGitCopies *aj_git_copies_new(const AjPlan *plan, int root, GError **error);
void aj_git_copies_free(AjGitCopies *copies);

/* `visit` gets each directory in which a file named config matters. */
void aj_git_copies_foreach_directory(const AjGitCopies *copies,
                                     void (*visit)(int fd, gpointer data), gpointer data);

/* Brings each side the other's changes. FALSE where git held a lock: try again. */
gboolean aj_git_copies_reconcile(AjGitCopies *copies);

/* Once the jail is gone: merges for the last time, and names what was dropped. */
void aj_git_copies_finish(AjGitCopies *copies, AjReportFunc report);
