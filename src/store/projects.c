#include "store/projects.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "store/places.h"
#include "store/record.h"

static const AjRecordVersion versions[] = { { "(uayayayayay)", NULL } };

void aj_known_project_free(AjKnownProject *project)
{
    g_free(project->path);
    g_free(project->identity);
    g_free(project->repository);
    g_free(project->repository_identity);
    g_free(project->volume);
    g_free(project);
}

static char *find_directory(const AjStore *store)
{
    return g_build_filename(store->paths[AJ_STORE_DATA], "projects", NULL);
}

AjKnownProject *aj_projects_load(const AjStore *store, const char *name)
{
    g_autofree char *directory = find_directory(store);
    g_autoptr(GVariant) record = aj_record_load(directory, name, versions, NULL);

    if (record == NULL)
        return NULL;

    AjKnownProject *project = g_new(AjKnownProject, 1);
    g_variant_get(record, "(u^ay^ay^ay^ay^ay)", NULL, &project->path, &project->identity,
                  &project->repository, &project->repository_identity, &project->volume);
    return project;
}

AjKnownProject *aj_projects_find(const AjStore *store, const char *path)
{
    g_autofree char *name = aj_store_name_for_path(path);

    return aj_projects_load(store, name);
}

GPtrArray *aj_projects_list(const AjStore *store)
{
    g_autofree char *path = find_directory(store);
    aj_autofd int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);
    GPtrArray *projects = g_ptr_array_new_with_free_func((GDestroyNotify)aj_known_project_free);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        AjKnownProject *project = aj_projects_load(store, names->pdata[i]);

        if (project != NULL)
            g_ptr_array_add(projects, project);
    }
    return projects;
}

gboolean aj_projects_save(const AjStore *store, const AjKnownProject *project, GError **error)
{
    g_autofree char *directory = aj_store_make(store, AJ_STORE_DATA, "projects", error);
    g_autofree char *name = aj_store_name_for_path(project->path);

    return directory != NULL &&
           aj_record_save(directory, name,
                          g_variant_new("(u^ay^ay^ay^ay^ay)", 1, project->path, project->identity,
                                        project->repository, project->repository_identity,
                                        project->volume),
                          error);
}

static char *find_volume(const char *path)
{
    char *top = g_strdup(path);
    g_autofree char *above = g_strdup(path);
    dev_t device = aj_tree_look(path).st_dev;

    while (aj_path_pop(above) && aj_tree_look(above).st_dev == device)
        aj_path_pop(top);
    return top;
}

/* An identity that cannot be read now must not replace one that was. */
static gboolean is_unchanged(const char *known, const char *now)
{
    return *now == '\0' || strcmp(known, now) == 0;
}

static gboolean note(const AjStore *store, const char *path, const char *repository, GError **error)
{
    g_autoptr(AjKnownProject) known = aj_projects_find(store, path);
    g_autofree char *identity = aj_places_identify(path);
    g_autofree char *repository_identity = aj_places_identify(repository);

    if (known != NULL && is_unchanged(known->identity, identity) &&
        strcmp(known->repository, repository) == 0 &&
        is_unchanged(known->repository_identity, repository_identity))
        return TRUE;

    g_autofree char *volume = find_volume(path);
    return aj_projects_save(store,
                            &(AjKnownProject){ (char *)path, identity, (char *)repository,
                                               repository_identity, volume },
                            error);
}

gboolean aj_projects_note(const AjStore *store, const char *project, const char *repository,
                          GError **error)
{
    return note(store, project, repository, error) &&
           (strcmp(project, repository) == 0 || note(store, repository, repository, error));
}

gboolean aj_known_project_is_of(const AjKnownProject *project, const char *repository)
{
    g_autofree char *identity = aj_places_identify(repository);

    return strcmp(project->repository, repository) == 0 ||
           (*identity != '\0' && strcmp(project->repository_identity, identity) == 0);
}

static gboolean has_new_name(const AjKnownProject *project)
{
    g_autofree char *parent = g_path_get_dirname(project->path);
    aj_autofd int directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len && *project->identity != '\0'; i++) {
        g_autofree char *path = g_build_filename(parent, names->pdata[i], NULL);
        g_autofree char *identity = aj_places_identify(path);

        if (strcmp(identity, project->identity) == 0)
            return TRUE;
    }
    return FALSE;
}

gboolean aj_projects_is_gone(const AjStore *store, const char *path)
{
    if (access(path, F_OK) == 0 || errno != ENOENT)
        return FALSE;

    g_autoptr(AjKnownProject) known = aj_projects_find(store, path);
    if (known == NULL)
        return TRUE;

    g_autofree char *volume = find_volume(known->volume);
    gboolean is_mounted = access(volume, F_OK) == 0 && strcmp(volume, known->volume) == 0;
    return is_mounted && !has_new_name(known);
}
