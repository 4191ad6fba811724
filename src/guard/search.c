#include "guard/search.h"

#include <dirent.h>
#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/repository.h"

enum {
    ENTRIES_FOR_OPENING = 20, /* what entering a directory costs, as against one entry */
    ENTRIES_FOR_STAT = 3,
};

static const char *const control_names[] = {
    "HEAD", "objects", "refs", "commondir", "config", "config.worktree", "hooks", NULL,
};

/* Large, busy, and of no meaning to git as a place for repositories. */
static const char *const bulk_names[] = { "objects", "refs", "logs", "lfs", "rr-cache", NULL };

struct AjSearch {
    AjInspector *inspector;
    const GPtrArray *roots;
    AjDirectoryEntered entered;
    gpointer data;
    GQueue urgent;
    GQueue later;
    GHashTable *git_directories;
    GHashTable *unchecked; /* those of them in which something has happened */
    GHashTable *pointing;  /* the directories whose .git is a file or a link */
};

static GHashTable *new_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void aj_search_restart(AjSearch *search)
{
    g_queue_clear_full(&search->urgent, g_free);
    g_queue_clear_full(&search->later, g_free);
    for (guint i = 0; i < search->roots->len; i++)
        g_queue_push_tail(&search->urgent, g_strdup(search->roots->pdata[i]));
}

AjSearch *aj_search_new(AjInspector *inspector, const GPtrArray *roots, AjDirectoryEntered entered,
                        gpointer data)
{
    AjSearch *search = g_new(AjSearch, 1);

    *search = (AjSearch){ inspector,    roots,     entered,   data,     G_QUEUE_INIT,
                          G_QUEUE_INIT, new_set(), new_set(), new_set() };
    aj_search_restart(search);
    return search;
}

void aj_search_free(AjSearch *search)
{
    g_queue_clear_full(&search->urgent, g_free);
    g_queue_clear_full(&search->later, g_free);
    g_hash_table_unref(search->git_directories);
    g_hash_table_unref(search->unchecked);
    g_hash_table_unref(search->pointing);
    g_free(search);
}

static gboolean is_known(const AjSearch *search, const char *path)
{
    return g_hash_table_contains(search->git_directories, path);
}

static gboolean is_hooks_directory(const AjSearch *search, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    return g_str_has_suffix(path, "/hooks") && is_known(search, parent);
}

static gboolean is_in_roots(const AjSearch *search, const char *path)
{
    g_autofree char *each = g_strdup(path);

    do {
        if (aj_inspector_is_exempt(search->inspector, each))
            return FALSE;
    } while (aj_path_pop(each));
    return aj_path_find_above(search->roots, path) >= 0;
}

/* One that lacks a part today can get it back in another run. */
static gboolean counts_as_git_directory(const char *path)
{
    return g_str_has_suffix(path, "/.git") || aj_is_git_directory(path);
}

/* Elsewhere, git would take a repository in such a directory into the index. */
static gboolean is_bulk(const AjSearch *search, const char *git_directory, const char *name)
{
    return g_strv_contains(bulk_names, name) &&
           (aj_is_under_dot_git(git_directory) ||
            aj_path_beneath(git_directory, search->roots->pdata[0]) == NULL);
}

/* A .git file can lead to a place that the walk leaves out; a new one gives it a new meaning. */
static void follow_pointer(AjSearch *search, const char *directory)
{
    g_autofree char *pointer = g_build_filename(directory, ".git", NULL);
    g_autofree char *target = aj_repository_follow(directory);
    struct stat status;

    if (!g_hash_table_contains(search->pointing, directory))
        g_hash_table_add(search->pointing, g_strdup(directory));
    if (target == NULL || !aj_is_git_directory(target) || !is_in_roots(search, target))
        return;

    if (!aj_is_under_dot_git(target) && aj_path_beneath(target, search->roots->pdata[0]) != NULL &&
        lstat(pointer, &status) == 0 && aj_inspector_suspects(search->inspector, &status))
        aj_inspector_check_git_directory(search->inspector, target, TRUE);
    if (g_hash_table_add(search->git_directories, g_strdup(target)))
        g_queue_push_tail(&search->urgent, g_steal_pointer(&target));
}

/* Git needs no right to list a directory, so taking that away must hide nothing. */
static DIR *open_listing(const AjSearch *search, const char *path)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    struct stat status;

    if (fd < 0 && errno == EACCES) {
        aj_autofd int closed = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);

        if (fstat(closed, &status) == 0 && (status.st_mode & S_IXUSR) &&
            aj_inspector_suspects(search->inspector, &status) &&
            aj_tree_let_owner_in(closed, &status))
            fd = aj_tree_open(closed, "", O_RDONLY | O_DIRECTORY);
    }

    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing != NULL)
        aj_fd_steal(&fd);
    return listing;
}

/* Returns its cost. Only with `sorts` does it ask which subdirectories have changed. */
static gint64 queue_child(AjSearch *search, int directory, const char *path,
                          const struct dirent *entry, gboolean sorts)
{
    gboolean asks = sorts || entry->d_type == DT_UNKNOWN;
    struct stat status;

    if (asks && (fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
                 !S_ISDIR(status.st_mode)))
        return ENTRIES_FOR_STAT;

    gboolean is_urgent = strcmp(entry->d_name, ".git") == 0 ||
                         (sorts && aj_inspector_suspects(search->inspector, &status));
    g_queue_push_tail(is_urgent ? &search->urgent : &search->later,
                      g_build_filename(path, entry->d_name, NULL));
    return asks ? ENTRIES_FOR_STAT : 0;
}

static gint64 visit(AjSearch *search, const char *path, gboolean sorts)
{
    DIR *listing =
        aj_inspector_is_exempt(search->inspector, path) ? NULL : open_listing(search, path);
    gint64 cost = ENTRIES_FOR_OPENING;

    if (listing == NULL)
        return cost;
    if (search->entered != NULL)
        search->entered(dirfd(listing), path, is_hooks_directory(search, path), search->data);

    gboolean is_gits = counts_as_git_directory(path);
    if (is_gits) {
        g_hash_table_add(search->git_directories, g_strdup(path));
        if (search->entered != NULL)
            search->entered(dirfd(listing), path, TRUE, search->data);
        aj_inspector_check_git_directory(search->inspector, path, FALSE);
    } else if (is_hooks_directory(search, path)) {
        aj_search_note(search, path, "", FALSE);
    }

    for (const struct dirent *entry; (entry = readdir(listing)) != NULL; cost++) {
        const char *name = entry->d_name;

        if (strcmp(name, ".git") == 0 && entry->d_type != DT_DIR)
            follow_pointer(search, path);
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && strcmp(name, ".") != 0 &&
            strcmp(name, "..") != 0 && !(is_gits && is_bulk(search, path, name)))
            cost += queue_child(search, dirfd(listing), path, entry, sorts);
    }
    closedir(listing);
    return cost;
}

void aj_search_note(AjSearch *search, const char *directory, const char *name,
                    gboolean is_directory)
{
    gboolean is_gits = is_known(search, directory);

    if (is_hooks_directory(search, directory)) {
        g_hash_table_add(search->unchecked, g_path_get_dirname(directory));
    } else if (g_strv_contains(control_names, name) && counts_as_git_directory(directory)) {
        if (is_gits)
            g_hash_table_add(search->unchecked, g_strdup(directory));
        else if (g_hash_table_add(search->git_directories, g_strdup(directory)))
            g_queue_push_head(&search->urgent, g_strdup(directory));
    } else if (strcmp(name, ".git") == 0 && !is_directory) {
        follow_pointer(search, directory);
    }

    if (is_directory && !(is_gits && is_bulk(search, directory, name)))
        g_queue_push_tail(&search->urgent, g_build_filename(directory, name, NULL));
}

gboolean aj_search_is_urgent(const AjSearch *search)
{
    return search->urgent.length + g_hash_table_size(search->unchecked) > 0;
}

static gboolean check_one(AjSearch *search)
{
    GHashTableIter each;
    gpointer path;

    g_hash_table_iter_init(&each, search->unchecked);
    if (!g_hash_table_iter_next(&each, &path, NULL))
        return FALSE;
    if (counts_as_git_directory(path))
        aj_inspector_check_git_directory(search->inspector, path, FALSE);
    g_hash_table_iter_remove(&each);
    return TRUE;
}

gboolean aj_search_advance(AjSearch *search, gint64 entries, gint64 deadline)
{
    gboolean is_partial = entries < G_MAXINT64;

    while (g_get_monotonic_time() < deadline) {
        if (check_one(search))
            continue;

        gboolean is_urgent = search->urgent.length > 0;
        g_autofree char *path = is_urgent || entries > 0
                                    ? g_queue_pop_head(is_urgent ? &search->urgent : &search->later)
                                    : NULL;

        if (path == NULL)
            break;
        entries -= visit(search, path, is_urgent || is_partial);
    }
    return !aj_search_is_urgent(search) && search->later.length == 0;
}

void aj_search_recheck(AjSearch *search)
{
    g_autoptr(GList) pointing = g_hash_table_get_keys(search->pointing);
    g_autoptr(GList) all = g_hash_table_get_keys(search->git_directories);

    for (const GList *path = all; path != NULL; path = path->next)
        g_hash_table_add(search->unchecked, g_strdup(path->data));
    for (const GList *path = pointing; path != NULL; path = path->next)
        follow_pointer(search, path->data);
}
