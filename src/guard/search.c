#include "guard/search.h"

#include <dirent.h>
#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/control_files.h"

enum {
    /* Before this delay, only the top of the project and what has changed are searched. */
    SEARCH_ALL_AFTER_MS = 1000,
    TOP_ENTRIES = 1000,
    /* What these operations cost, where reading one directory entry costs 1. */
    ENTRIES_FOR_OPENING = 20,
    ENTRIES_FOR_STAT = 3,
    FIRST_SLICE_US = 20000,
    SLICE_US = 2000,
};

/* Git takes a directory that has these entries for a repository. */
static const char *const repository_names[] = { "HEAD", "objects", "refs", NULL };

/* Parts of a git directory that are large and busy, and where git looks for no repository. */
static const char *const bulk_names[] = { "objects", "refs", "logs", "lfs", "rr-cache", NULL };

struct AjSearch {
    AjInspector *inspector;
    const GPtrArray *roots;
    AjDirectoryWatch *watch; /* NULL before the start and after the finish */
    AjFileFunc found;
    gpointer found_data;
    GQueue urgent; /* directories to visit that have changed */
    GQueue later;  /* the other directories to visit */
    GHashTable *git_directories;
    GHashTable *unchecked; /* the git directories that have changed since their last check */
    GHashTable *pointing;  /* the directories whose .git is a file or a link */
    gboolean searches_all;
    gboolean has_unwatched; /* some directory got no inotify watch */
    guint timer;
    guint idle;
};

static GHashTable *new_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void restart(AjSearch *search)
{
    g_queue_clear_full(&search->urgent, g_free);
    g_queue_clear_full(&search->later, g_free);
    for (guint i = 0; i < search->roots->len; i++)
        g_queue_push_tail(&search->urgent, g_strdup(search->roots->pdata[i]));
}

AjSearch *aj_search_new(AjInspector *inspector, const GPtrArray *roots)
{
    AjSearch *search = g_new(AjSearch, 1);

    *search = (AjSearch){ inspector, roots, .git_directories = new_set(), .unchecked = new_set(),
                          .pointing = new_set() };
    restart(search);
    return search;
}

static void stop(AjSearch *search)
{
    search->watch = NULL;
    g_clear_handle_id(&search->timer, g_source_remove);
    g_clear_handle_id(&search->idle, g_source_remove);
}

void aj_search_free(AjSearch *search)
{
    stop(search);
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

/* Some file systems ignore letter case. */
static gboolean is_dot_git(const char *name)
{
    return g_ascii_strcasecmp(name, ".git") == 0;
}

/* If `directory` is in the hooks of a known git directory, queues a check and returns TRUE. */
static gboolean note_if_in_hooks(AjSearch *search, const char *directory)
{
    g_autofree char *above = g_strdup(directory);

    while (aj_path_pop(above)) {
        const AjControlFile *file = is_known(search, above)
                                        ? aj_control_file_match(aj_path_beneath(directory, above))
                                        : NULL;

        if (file != NULL && file->role == AJ_CONTROL_HOOK) {
            g_hash_table_add(search->unchecked, g_steal_pointer(&above));
            return TRUE;
        }
    }
    return FALSE;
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

/* An incomplete .git counts too, since a later run can add the missing part. */
static gboolean counts_as_git_directory(const char *path)
{
    return is_dot_git(strrchr(path, '/') + 1) || aj_is_git_directory(path);
}

/*
 * Whether the walk skips this subdirectory of a git directory. It skips nothing in a bare
 * repository in the project, since `git add` would find a repository that is nested there.
 */
static gboolean is_bulk(const AjSearch *search, const char *git_directory, const char *name)
{
    return g_strv_contains(bulk_names, name) &&
           (aj_is_under_dot_git(git_directory) ||
            aj_path_beneath(git_directory, search->roots->pdata[0]) == NULL);
}

/*
 * A .git file can lead to a directory that the walk skips. If the jail made the .git file, all that
 * its target holds counts as the jail's, since git did not use it before. A target outside the
 * roots, as in the jail's kept home, is not checked, so the jail may not point there.
 */
static void follow_pointer(AjSearch *search, const char *directory)
{
    g_autofree char *pointer = g_build_filename(directory, ".git", NULL);
    g_autofree char *target = aj_repository_follow(directory);

    if (!g_hash_table_contains(search->pointing, directory))
        g_hash_table_add(search->pointing, g_strdup(directory));
    if (target == NULL || !aj_is_git_directory(target))
        return;

    struct stat status = aj_tree_look(pointer);
    gboolean is_new = status.st_mode != 0 && !S_ISDIR(status.st_mode) &&
                      !aj_inspector_is_exempt(search->inspector, pointer) &&
                      aj_inspector_blames(search->inspector, pointer, &status);

    if (is_new && aj_path_find_above(search->roots, target) < 0)
        aj_inspector_quarantine(search->inspector, pointer);
    if (!is_in_roots(search, target))
        return;
    if (is_new && !aj_is_under_dot_git(target) &&
        aj_path_beneath(target, search->roots->pdata[0]) != NULL)
        aj_inspector_check_git_directory(search->inspector, target, TRUE);
    if (g_hash_table_add(search->git_directories, g_strdup(target)))
        g_queue_push_tail(&search->urgent, g_steal_pointer(&target));
}

/* Git can pass through a directory that it cannot list, so this restores the read permission. */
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

/* Returns the cost. With `changed_first`, a subdirectory that has changed is queued as urgent. */
static gint64 queue_child(AjSearch *search, int directory, const char *path,
                          const struct dirent *entry, gboolean changed_first)
{
    gboolean needs_stat = changed_first || entry->d_type == DT_UNKNOWN;
    struct stat status;

    if (needs_stat && (fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
                       !S_ISDIR(status.st_mode)))
        return ENTRIES_FOR_STAT;

    gboolean is_urgent = is_dot_git(entry->d_name) ||
                         (changed_first && aj_inspector_suspects(search->inspector, &status));
    g_queue_push_tail(is_urgent ? &search->urgent : &search->later,
                      g_build_filename(path, entry->d_name, NULL));
    return needs_stat ? ENTRIES_FOR_STAT : 0;
}

static void watch_directory(AjSearch *search, DIR *listing, const char *path, gboolean with_writes)
{
    if (search->watch != NULL)
        search->has_unwatched |=
            !aj_directory_watch_try(search->watch, dirfd(listing), path, with_writes);
}

/* Checks one directory, queues its subdirectories, and returns the cost. */
static gint64 visit(AjSearch *search, const char *path, gboolean changed_first)
{
    DIR *listing =
        aj_inspector_is_exempt(search->inspector, path) ? NULL : open_listing(search, path);
    gint64 cost = ENTRIES_FOR_OPENING;

    if (listing == NULL)
        return cost;

    /* The watch comes before the checks, so that no change falls between them. */
    watch_directory(search, listing, path, note_if_in_hooks(search, path));

    gboolean is_git = counts_as_git_directory(path);
    if (is_git) {
        g_hash_table_add(search->git_directories, g_strdup(path));
        watch_directory(search, listing, path, TRUE);
        aj_inspector_check_git_directory(search->inspector, path, FALSE);
    }

    for (const struct dirent *entry; (entry = readdir(listing)) != NULL; cost++) {
        const char *name = entry->d_name;

        aj_inspector_note_name(search->inspector, path, name);
        if (search->watch != NULL && entry->d_type != DT_DIR)
            search->found(path, name, search->found_data);
        if (is_dot_git(name) && entry->d_type != DT_DIR)
            follow_pointer(search, path);
        if (is_dot_git(name) && strcmp(path, search->roots->pdata[0]) != 0)
            aj_inspector_note_checkout(search->inspector, path);
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && strcmp(name, ".") != 0 &&
            strcmp(name, "..") != 0 && !(is_git && is_bulk(search, path, name)))
            cost += queue_child(search, dirfd(listing), path, entry, changed_first);
    }
    closedir(listing);
    return cost;
}

static gboolean has_urgent_work(const AjSearch *search)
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

/*
 * Does the urgent work, and then about `entries` directory entries of the rest, until `deadline`.
 * Returns TRUE if nothing is left.
 */
static gboolean advance(AjSearch *search, gint64 entries, gint64 deadline)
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
    return !has_urgent_work(search) && search->later.length == 0;
}

static gboolean advance_one_slice(gpointer data)
{
    AjSearch *search = data;
    gboolean done =
        advance(search, search->searches_all ? G_MAXINT64 : 0, g_get_monotonic_time() + SLICE_US);

    if (search->searches_all ? !done : has_urgent_work(search))
        return G_SOURCE_CONTINUE;
    search->idle = 0;
    return G_SOURCE_REMOVE;
}

/* The source has the default priority, since a busy jail could starve the idle priority. */
static void schedule(AjSearch *search)
{
    if (search->idle == 0)
        search->idle = g_idle_add_full(G_PRIORITY_DEFAULT, advance_one_slice, search, NULL);
}

static gboolean search_all(gpointer data)
{
    AjSearch *search = data;

    search->timer = 0;
    search->searches_all = TRUE;
    schedule(search);
    return G_SOURCE_REMOVE;
}

void aj_search_preview(AjSearch *search)
{
    advance(search, TOP_ENTRIES, G_MAXINT64);
    restart(search);
}

void aj_search_start(AjSearch *search, AjDirectoryWatch *watch, AjFileFunc found, gpointer data)
{
    search->watch = watch;
    search->found = found;
    search->found_data = data;
    search->timer = g_timeout_add(SEARCH_ALL_AFTER_MS, search_all, search);
    advance(search, TOP_ENTRIES, g_get_monotonic_time() + FIRST_SLICE_US);
    schedule(search);
}

static void note_entry(AjSearch *search, const char *directory, const char *name,
                       gboolean is_directory)
{
    gboolean is_git = is_known(search, directory);

    aj_inspector_note_name(search->inspector, directory, name);
    note_if_in_hooks(search, directory);
    if ((g_strv_contains(repository_names, name) || aj_control_file_match(name) != NULL) &&
        counts_as_git_directory(directory)) {
        g_hash_table_add(is_git ? search->unchecked : search->git_directories, g_strdup(directory));
        if (!is_git)
            g_queue_push_head(&search->urgent, g_strdup(directory));
    } else if (is_dot_git(name) && !is_directory) {
        follow_pointer(search, directory);
    }

    if (is_directory && !(is_git && is_bulk(search, directory, name)))
        g_queue_push_tail(&search->urgent, g_build_filename(directory, name, NULL));
}

void aj_search_note(AjSearch *search, const char *directory, const char *name,
                    gboolean is_directory)
{
    if (name == NULL)
        restart(search);
    else if (directory != NULL && aj_path_find_above(search->roots, directory) >= 0)
        note_entry(search, directory, name, is_directory);
    /* A directory that is visited before the start would get no watch. */
    if (search->watch != NULL && has_urgent_work(search))
        schedule(search);
}

void aj_search_recheck(AjSearch *search)
{
    g_autoptr(GList) pointing = g_hash_table_get_keys(search->pointing);
    g_autoptr(GList) all = g_hash_table_get_keys(search->git_directories);

    for (const GList *path = all; path != NULL; path = path->next)
        g_hash_table_add(search->unchecked, g_strdup(path->data));
    for (const GList *path = pointing; path != NULL; path = path->next)
        follow_pointer(search, path->data);
    schedule(search);
}

gboolean aj_search_finish(AjSearch *search, gboolean everything, gint64 deadline)
{
    aj_search_recheck(search);
    stop(search);
    if (search->has_unwatched)
        restart(search);
    return advance(search, everything || search->searches_all ? G_MAXINT64 : TOP_ENTRIES, deadline);
}
