#include "cli/project.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/path.h"
#include "common/tree.h"
#include "plan/resolve.h"
#include "store/places.h"
#include "store/trust.h"

static const char *const markers[] = { AJ_PROJECT_FILE, ".git" };

/* Refuses a path through a link that a jail could have made to choose the next run's project. */
static gboolean check_links(const AjStore *store, const char *named, const char *real,
                            GError **error)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_auto(AjResolved) place = { 0 };

    aj_resolve(resolver, named, &place);
    for (guint i = 0; i < place.links->len && strcmp(place.real, real) == 0; i++) {
        const AjLink *link = place.links->pdata[i];

        if (link->changed >= aj_places_writable_since(store, link->path) &&
            aj_places_writable_since(store, real) == AJ_NEVER)
            return aj_fail(error,
                           "%s is a link that a jail could have made; if you mean to work in "
                           "%s, name that with -C",
                           link->path, real);
    }
    return TRUE;
}

char *aj_project_enter(const AjStore *store, const char *chosen, GError **error)
{
    g_autofree char *start = getcwd(NULL, 0);
    const char *logical_directory = g_getenv("PWD");

    if (chosen != NULL && chdir(chosen) < 0) {
        aj_fail_errno(error, "cannot enter the project %s", chosen);
        aj_error_add_cure(error, "check the path after -C");
        return NULL;
    }

    g_autofree char *directory = getcwd(NULL, 0);
    if (directory == NULL) {
        aj_fail(error, "the working directory is gone; go to the project again");
        return NULL;
    }

    g_autofree char *named =
        chosen == NULL
            ? g_strdup(logical_directory)
            : g_build_filename(*chosen == '/' || start == NULL ? "/" : start, chosen, NULL);
    if (named != NULL && strcmp(named, directory) != 0 &&
        !check_links(store, named, directory, error))
        return NULL;
    return g_steal_pointer(&directory);
}

/* Any user can create a .git in a directory such as /tmp, so the search stops there. */
static gboolean is_shared(const char *directory)
{
    struct stat status;

    return stat(directory, &status) < 0 || ((status.st_mode & S_ISVTX) && status.st_uid == 0);
}

static gboolean had_trusted_file(const AjStore *store, const char *directory)
{
    g_auto(AjTrust) trust = { 0 };

    return !aj_trust_load(store, directory, &trust, NULL) || trust.digest != NULL;
}

/*
 * Moves `directory` up to the nearest with .agentjail.ini or .git, and returns that file's path. A
 * trusted file that is gone still counts, or by removing it a jail would choose another project.
 */
static char *find_marker(const AjStore *store, char *directory, const char *real_home)
{
    for (; aj_path_beneath(real_home, directory) == NULL && !is_shared(directory);
         aj_path_pop(directory)) {
        for (gsize i = 0; i < G_N_ELEMENTS(markers); i++)
            if (aj_tree_has(directory, markers[i]))
                return g_build_filename(directory, markers[i], NULL);
        if (had_trusted_file(store, directory))
            return g_build_filename(directory, AJ_PROJECT_FILE, NULL);
    }
    return NULL;
}

/* A .git that a jail planted in a subdirectory would escape the surrounding project's rules. */
static gboolean check_marker(const AjStore *store, const char *project, const char *marker,
                             const char *real_home, GError **error)
{
    if (aj_places_recorded_at(store, project) != AJ_NEVER)
        return TRUE;

    g_autofree char *outer = g_path_get_dirname(project);
    for (;; aj_path_pop(outer)) {
        g_autofree char *outer_marker = find_marker(store, outer, real_home);

        if (outer_marker == NULL)
            return TRUE;
        if (aj_tree_birth(marker) >= aj_places_recorded_at(store, outer))
            return aj_fail(error,
                           "a jail in %s could have made %s; say which of the two is the "
                           "project with -C, which is needed only once",
                           outer, marker);
    }
}

char *aj_project_find(const AjStore *store, const char *directory, const char *real_home,
                      GError **error)
{
    g_autofree char *project = g_strdup(directory);
    g_autofree char *marker = find_marker(store, project, real_home);

    if (marker == NULL)
        return g_strdup(directory);
    return check_marker(store, project, marker, real_home, error) ? g_steal_pointer(&project)
                                                                  : NULL;
}
