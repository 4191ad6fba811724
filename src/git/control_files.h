/*
 * The files that git runs or obeys. A jail must not leave them for git to find outside the jail.
 * The plan, the guard and a review all read one table of them, and profiles/base.ini is tested
 * against it.
 */
#pragma once

#include "git/repository.h"

typedef enum {
    AJ_CONTROL_HOOK,     /* git runs it */
    AJ_CONTROL_SETTINGS, /* it can name programs to run */
    AJ_CONTROL_POINTER,  /* it leads git to another directory, with other hooks and settings */
    AJ_CONTROL_REBASE,   /* --continue runs the exec lines and the merge strategy that it names */
} AjControlRole;

/* What happens to a control file that a jail has created or changed. */
typedef enum {
    AJ_CONTROL_IGNORE,
    AJ_CONTROL_DISARM,   /* it stays during the run, and then loses what could run a command */
    AJ_CONTROL_VET,      /* only content that is known to be harmless stays */
    AJ_CONTROL_WITHHOLD, /* it is moved to quarantine, or left out of the review */
} AjControlTreatment;

/* The git directories in which a control file is read-only, if it exists when the run starts. */
typedef enum {
    AJ_PROTECT_IN_MAIN = 1 << 0,      /* .git; by profiles/base.ini */
    AJ_PROTECT_IN_SUBMODULE = 1 << 1, /* .git/modules/NAME; by profiles/base.ini */
    AJ_PROTECT_IN_LINKED = 1 << 2,    /* where the project's .git file leads; by the plan */
} AjControlProtection;

typedef struct {
    const char *pattern; /* a glob for aj_path_matches(), relative to a git directory */
    AjControlRole role;
    AjControlTreatment direct;
    AjControlTreatment review;
    AjControlProtection protection;
} AjControlFile;

/* The table ends with a NULL pattern. The first row that matches counts. */
extern const AjControlFile aj_control_files[];

/* The row for a path relative to a git directory, or NULL. Letter case is ignored. */
const AjControlFile *aj_control_file_match(const char *path);

/* The path of the entry of `git_directory` that a row is about, such as GIT_DIRECTORY/hooks. */
char *aj_control_file_path(const AjControlFile *file, const char *git_directory);

/* Whether a config key names another config file for git to read. */
gboolean aj_control_key_is_include(const char *key);

/*
 * Adds the control files that lie in a checkout rather than in its git directory: included configs,
 * core.hooksPath, the scripts that settings name and the targets of linked hooks. They need not
 * exist. Global settings count too.
 */
void aj_control_files_find(const AjRepository *repository, const char *checkout, GPtrArray *paths);
