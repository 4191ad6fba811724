/* The places in which an agent files what it knows of this project, as settings name them. */
#pragma once

#include "plan/plan.h"

typedef struct {
    char *base;   /* the jail's path of the directory before the first wildcard or brace */
    char *rest;   /* a glob beneath it, with the braces filled in */
    char *marker; /* the FILE of a {FILE} that starts `rest`, or NULL */
    char *marked; /* the name of the user's directory whose marker names this project, or NULL */
} AjProjectPath;

/* Returns FALSE if the setting is no absolute path. Without a marked directory, `rest` has a "*".
 */
gboolean aj_project_path_expand(const AjPlan *plan, const char *setting, AjProjectPath *path);
void aj_project_path_clear(AjProjectPath *path);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjProjectPath, aj_project_path_clear)

/* Returns the entry of a directory in which the file `marker` holds just `project`, or NULL. */
char *aj_project_path_find_marked(int directory, const char *marker, const char *project);

/* A project's path with a dash for all but ASCII letters and digits. */
char *aj_project_path_to_name(const char *project);

/* Opens what the jail sees as a directory, from its private directory. -1 if it is not there. */
int aj_project_path_open_stored(const AjPlan *plan, int private_dir, const char *path);

/* Returns where the jail's `path` is in its private directory, or NULL. */
char *aj_project_path_stored(const AjPlan *plan, const char *path);

/* Gives the jail copies, with placeholders, of the files that `project-memory` names. */
void aj_project_memory_offer(AjPlan *plan);
