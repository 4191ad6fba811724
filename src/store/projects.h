/* Which directory each project was, and of which repository: projects/PROJECT in the data
 * directory. */
#pragma once

#include "store/store.h"

/* An identity is as from aj_places_identify(). */
typedef struct {
    char *path;
    char *identity;
    char *repository;
    char *repository_identity;
    char *volume; /* the top directory of the project's file system */
} AjKnownProject;

void aj_known_project_free(AjKnownProject *project);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjKnownProject, aj_known_project_free)

/* These return NULL if there is no record that can be read. */
AjKnownProject *aj_projects_find(const AjStore *store, const char *path);
AjKnownProject *aj_projects_load(const AjStore *store, const char *stored_name);

/* Every AjKnownProject, whether or not it still exists. */
GPtrArray *aj_projects_list(const AjStore *store);

/* Records both directories as they are now. It writes only what has changed. */
gboolean aj_projects_note(const AjStore *store, const char *project, const char *repository,
                          GError **error);

gboolean aj_projects_save(const AjStore *store, const AjKnownProject *project, GError **error);

/* Whether the project belonged to this repository, which may have been renamed since. */
gboolean aj_known_project_is_of(const AjKnownProject *project, const char *repository);

/* FALSE for a project that may come back: its disk is not mounted, or it has a new name. */
gboolean aj_projects_is_gone(const AjStore *store, const char *path);
