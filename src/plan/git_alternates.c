#include "plan/git_alternates.h"

#include <fcntl.h>

#include "common/tree.h"
#include "plan/derived.h"

enum {
    MAX_DEPTH = 5, /* git's own limit */
    MAX_BYTES = 4096,
    MAX_LINES = 8,
};

/*
 * A jail can put an old file there by renaming a directory, so the file's age proves nothing once a
 * jail has worked in the repository. Unlike git, an archive sets the time of a file that it
 * unpacks.
 */
static gboolean is_gits_own(const AjFileMap *map, const char *file)
{
    struct stat status = aj_tree_look(file);

    return map->history.writable_since(file, map->history.data) == G_MAXINT64 &&
           aj_nanoseconds(&status.st_mtim) == aj_nanoseconds(&status.st_ctim);
}

static void follow(AjPlan *plan, const char *objects, int depth);

static void offer(AjPlan *plan, const char *file, const char *path, int depth)
{
    AjFileMap *map = plan->files;
    g_autoptr(AjResolver) resolver = aj_resolver_new_bounded();
    g_auto(AjResolved) place = { 0 };

    aj_resolve(resolver, path, &place);

    g_autofree char *repository = g_path_get_dirname(place.real);
    if (!S_ISDIR(place.status.st_mode) || !g_str_has_suffix(place.real, "/objects") ||
        !aj_is_git_directory(repository))
        return;

    const AjGrant *grant = aj_file_map_lookup(map, place.real);
    if (aj_grant_shows_host(grant) && !grant->is_derived)
        return;

    g_autofree char *record = g_strconcat(file, "\n", place.real, NULL);
    if ((is_gits_own(map, file) || map->history.was_borrowed(record, map->history.data)) &&
        aj_derived_offer(plan, path, "objects that the project's repository borrows")) {
        g_ptr_array_add(map->borrowed, g_steal_pointer(&record));
        follow(plan, place.real, depth + 1);
        return;
    }
    g_ptr_array_add(plan->warnings,
                    g_strdup_printf("git needs the objects in %s, but a jail could have named "
                                    "them; if you did: --read %s",
                                    place.real, place.real));
}

static void follow(AjPlan *plan, const char *objects, int depth)
{
    g_autofree char *file = g_build_filename(objects, "info/alternates", NULL);
    g_autoptr(GString) text = depth > MAX_DEPTH ? NULL : aj_tree_read(AT_FDCWD, file, MAX_BYTES);
    g_auto(GStrv) lines = g_strsplit(text != NULL ? text->str : "", "\n", MAX_LINES + 1);

    for (char **line = lines; *line != NULL; line++) {
        g_autofree char *path = g_canonicalize_filename(*line, objects);

        if (**line != '\0' && **line != '#')
            offer(plan, file, path, depth);
    }
}

void aj_git_alternates_offer(AjPlan *plan, const char *git_directory)
{
    g_autofree char *objects = g_build_filename(git_directory, "objects", NULL);

    follow(plan, objects, 0);
}
