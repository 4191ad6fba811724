/* One private copy of a git config or of a hooks directory, and what each kind does with it. */
#pragma once

#include "guard/directory_watch.h"
#include "guard/inspector.h"
#include "plan/run_context.h"
#include "store/held.h"

typedef struct {
    char *host_path;
    char *jail_path; /* where the copy is on the host */
    const char *project;
    const AjRunContext *run; /* NULL after a kill */
    GHashTable *notes; /* name → text: what the next merge needs; it is stored, for after a kill */
    gboolean has_new_notes;
    GHashTable *own; /* the remotes that the jail has added */
} AjGitCopy;

/* Returns "" if there is no such note. */
const char *aj_git_copy_recall(const AjGitCopy *copy, const char *name);
void aj_git_copy_note(AjGitCopy *copy, const char *name, const char *text);

/* Where the changes go that need the user's yes. */
typedef struct {
    const AjStore *store;
    const char *project;
    const char *run;
    AjReportFunc report;
    AjHeld *held; /* NULL until it is needed */
} AjGitHolder;

AjHeld *aj_git_holder_open(AjGitHolder *holder, GError **error);

typedef struct {
    /* Fills the copy with the host's version, and the changes of earlier jails that still wait. */
    gboolean (*seed)(AjGitCopy *copy, const AjHeld *held, GError **error);
    void (*watch)(const AjGitCopy *copy, AjDirectoryWatch *watch);
    /* Returns FALSE if git got in the way, so that another try may succeed. */
    gboolean (*merge)(AjGitCopy *copy);
    /* Once the jail is gone: holds each change that the host has not got. */
    gboolean (*finish)(AjGitCopy *copy, AjGitHolder *holder, GError **error);
} AjGitCopyKind;

extern const AjGitCopyKind aj_config_copy;
extern const AjGitCopyKind aj_hooks_copy;
