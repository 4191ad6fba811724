#include "store/homes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/tree.h"
#include "store/projects.h"

enum {
    HOME_FORMAT = 1,
    MAX_DEPTH = 32,
};

static const char label_name[] = "about.json";
/* An empty file, whose mtime is the record. */
static const char searched_name[] = "searched";

static gboolean write_label(int directory, const char *project, const char *profile)
{
    g_autoptr(GString) label = g_string_new(NULL);

    aj_json_open(label, NULL, '{');
    aj_json_number(label, "format", HOME_FORMAT);
    aj_json_string(label, "project", project);
    aj_json_string(label, "profile", profile);
    aj_json_close(label, '}');
    g_string_append_c(label, '\n');
    return aj_tree_write(directory, label_name, label);
}

static gboolean check_label(const char *path, const char *project, const char *profile,
                            GError **error)
{
    aj_autofd int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GString) text = aj_tree_read(directory, label_name, G_MAXUINT16);

    if (text == NULL)
        return (errno == ENOENT && write_label(directory, project, profile)) ||
               aj_fail_errno(error, "cannot open the kept home %s", path);

    g_autoptr(GHashTable) label = aj_json_parse_flat(text->str);
    g_autofree char *known = g_strdup_printf("%d", HOME_FORMAT);
    if (label == NULL || !g_hash_table_contains(label, "format"))
        return aj_fail(error, "%s/%s is damaged; remove that one file, or run with --ephemeral",
                       path, label_name);
    if (strcmp(g_hash_table_lookup(label, "format"), known) != 0)
        return aj_fail(error,
                       "a newer agentjail made the kept home %s; upgrade, or run with "
                       "--ephemeral",
                       path);
    return TRUE;
}

char *aj_home_open(const AjStore *store, const char *project, const char *profile, GError **error)
{
    g_autofree char *project_name = aj_store_name_for_path(project);
    g_autofree char *profile_name =
        *profile == '/' ? aj_store_name_for_path(profile) : g_strdup(profile);
    g_autofree char *relative = g_build_filename("homes", project_name, profile_name, NULL);
    g_autofree char *path = aj_store_make(store, AJ_STORE_DATA, relative, error);

    return path != NULL && check_label(path, project, profile, error) ? g_steal_pointer(&path)
                                                                      : NULL;
}

static GHashTable *read_label(int directory, const char *path)
{
    g_autoptr(GString) text = aj_tree_read(directory, path, G_MAXUINT16);

    return text == NULL ? NULL : aj_json_parse_flat(text->str);
}

char *aj_home_relabel(int home, const char *project)
{
    g_autofree char *valid = g_utf8_make_valid(project, -1);
    g_autoptr(GHashTable) label =
        TEMP_FAILURE_RETRY(flock(home, LOCK_EX)) < 0 ? NULL : read_label(home, label_name);
    const char *before = label == NULL ? NULL : g_hash_table_lookup(label, "project");

    return before != NULL && strcmp(before, valid) != 0 &&
                   write_label(home, project, g_hash_table_lookup(label, "profile"))
               ? g_strdup(before)
               : NULL;
}

static void move_missing(int from, int to, int depth)
{
    g_autoptr(GPtrArray) names =
        from < 0 || to < 0 || depth > MAX_DEPTH ? NULL : aj_tree_list(from);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];

        if (renameat2(from, name, to, name, RENAME_NOREPLACE) == 0)
            continue;

        aj_autofd int inner_from = aj_tree_open(from, name, O_PATH | O_DIRECTORY);
        aj_autofd int inner_to = aj_tree_open(to, name, O_PATH | O_DIRECTORY);
        move_missing(inner_from, inner_to, depth + 1);
    }
}

static gboolean has_entries(int directory)
{
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

    return names != NULL && names->len > 0;
}

void aj_home_hand_over(const char *from, const char *to, const char *stored, const char *run)
{
    aj_autofd int old_home = open(from, O_PATH | O_DIRECTORY | O_CLOEXEC);
    aj_autofd int own = aj_tree_open(old_home, stored, O_PATH | O_DIRECTORY);

    if (strcmp(from, to) == 0 || !has_entries(own))
        return;

    aj_autofd int new_home = open(to, O_PATH | O_DIRECTORY | O_CLOEXEC);
    aj_autofd int shared = aj_tree_make(new_home, stored, S_IFDIR);
    g_autofree char *aside_path = g_build_filename("set-aside", run, stored, NULL);

    move_missing(own, shared, 0);

    aj_autofd int aside = has_entries(own) ? aj_tree_make(old_home, aside_path, S_IFDIR) : -1;
    move_missing(own, aside, MAX_DEPTH);
}

gboolean aj_home_read_searched(int home, gint64 *time)
{
    struct stat status;

    if (fstatat(home, searched_name, &status, 0) < 0)
        return FALSE;
    *time = aj_nanoseconds(&status.st_mtim);
    return TRUE;
}

/* If this fails, the next run names the same files again. */
void aj_home_note_searched(int home, gint64 time)
{
    struct timespec stamp = { time / 1000000000, time % 1000000000 };
    aj_autofd int fd =
        openat(home, searched_name, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

    futimens(fd, (struct timespec[]){ stamp, stamp });
}

/* Returns the project that the homes in homes/NAME belong to, or NULL. */
static char *find_project(const AjStore *store, int homes, const char *name)
{
    g_autoptr(AjKnownProject) known = aj_projects_load(store, name);

    if (known != NULL)
        return g_steal_pointer(&known->path);

    aj_autofd int directory = aj_tree_open(homes, name, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) profiles = directory < 0 ? NULL : aj_tree_list(directory);

    for (guint i = 0; profiles != NULL && i < profiles->len; i++) {
        g_autofree char *path = g_build_filename(profiles->pdata[i], label_name, NULL);
        g_autoptr(GHashTable) label = read_label(directory, path);
        const char *project = label == NULL ? NULL : g_hash_table_lookup(label, "project");
        g_autofree char *expected = project == NULL ? NULL : aj_store_name_for_path(project);

        /* A label cannot hold a path that is not UTF-8. */
        if (g_strcmp0(name, expected) == 0)
            return g_strdup(project);
    }
    return NULL;
}

GPtrArray *aj_homes_list_orphans(const AjStore *store)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_DATA], "homes", NULL);
    aj_autofd int homes = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = homes < 0 ? NULL : aj_tree_list(homes);
    GPtrArray *orphans = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *project = find_project(store, homes, names->pdata[i]);

        if (project != NULL && aj_projects_is_gone(store, project))
            g_ptr_array_add(orphans, g_steal_pointer(&project));
    }
    return orphans;
}

/* NAME.TIME holds the homes that a renamed project has displaced. No other name has a dot. */
static gboolean is_named_for(const char *entry, const char *name)
{
    return strcspn(entry, ".") == strlen(name) && g_str_has_prefix(entry, name);
}

gboolean aj_homes_remove(const AjStore *store, const char *project, GError **error)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_DATA], "homes", NULL);
    g_autofree char *name = aj_store_name_for_path(project);
    aj_autofd int homes = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = homes < 0 ? NULL : aj_tree_list(homes);

    if (names == NULL)
        return errno == ENOENT || aj_fail_errno(error, "cannot read %s", path);
    for (guint i = 0; i < names->len; i++)
        if (is_named_for(names->pdata[i], name) && !aj_tree_remove(homes, names->pdata[i]))
            return aj_fail_errno(error, "cannot remove %s/%s", path, (char *)names->pdata[i]);
    return TRUE;
}
