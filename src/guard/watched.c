#include "guard/watched.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/move.h"
#include "common/path.h"
#include "common/tree.h"
#include "plan/glob.h"
#include "plan/resolve.h"

enum {
    MAX_FILE_BYTES = 1024 * 1024,
    MAX_TOTAL_BYTES = 16 * 1024 * 1024,
    MAX_ENTRIES_EACH = 2000, /* for each pattern, so that a flood under one hides nothing else */
    MAX_DEPTH = 16,
};

typedef struct {
    const char *project;
    AjResolver *resolver;
    GHashTable *files;
    gsize bytes;
    guint entries;
    gint64 since; /* a link that is newer than this is recorded, but not followed */
} Snapshot;

/* Stands in for the content of a file that is too large to keep. */
static GBytes *size_and_time(const struct stat *status)
{
    gint64 facts[] = { status->st_size, aj_nanoseconds(&status->st_ctim) };

    return g_bytes_new(facts, sizeof facts);
}

/* The mode is 0 if the file is missing. The caller owns the content. */
static AjWatchedFile read_state(const char *path, gboolean with_content)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    char target[PATH_MAX];
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return (AjWatchedFile){ 0, g_bytes_new(NULL, 0), TRUE };

    gssize length = S_ISLNK(status.st_mode) ? readlinkat(fd, "", target, sizeof target) : -1;
    if (length > 0)
        return (AjWatchedFile){ status.st_mode, g_bytes_new(target, length), TRUE };

    GString *text = with_content ? aj_tree_read(AT_FDCWD, path, MAX_FILE_BYTES) : NULL;
    return (AjWatchedFile){ status.st_mode,
                            text != NULL ? g_string_free_to_bytes(text) : size_and_time(&status),
                            text != NULL };
}

static void add_file(Snapshot *snapshot, const char *path)
{
    AjWatchedFile file = read_state(path, snapshot->bytes < MAX_TOTAL_BYTES);

    snapshot->bytes += g_bytes_get_size(file.content);
    aj_watched_files_put(snapshot->files, path, file.mode, file.content, file.is_whole);
}

static void add_path(Snapshot *snapshot, const char *path, int depth)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(snapshot->resolver, path, &place);
    for (guint i = 0; i < place.links->len; i++) {
        const AjLink *link = place.links->pdata[i];

        if (aj_path_beneath(link->path, snapshot->project) != NULL)
            add_file(snapshot, link->path);
        if (link->changed >= snapshot->since)
            return;
    }
    /* A link is not followed to a directory above it, nor out of the project. */
    if (!place.exists || g_hash_table_contains(snapshot->files, place.real) ||
        (place.links->len > 0 && aj_path_beneath(path, place.real) != NULL) ||
        (place.links->len > 0 && aj_path_beneath(path, snapshot->project) != NULL &&
         aj_path_beneath(place.real, snapshot->project) == NULL))
        return;
    if (!S_ISDIR(place.status.st_mode)) {
        add_file(snapshot, place.real);
        return;
    }

    aj_autofd int directory = aj_tree_open(AT_FDCWD, place.real, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    /* A directory with too many entries is recorded as a whole, by its size and time. */
    if (names == NULL || depth == MAX_DEPTH ||
        (snapshot->entries += names->len) > MAX_ENTRIES_EACH) {
        add_file(snapshot, place.real);
        return;
    }
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *child = g_build_filename(place.real, names->pdata[i], NULL);

        if (strcmp(names->pdata[i], "node_modules") != 0 && strcmp(names->pdata[i], ".git") != 0)
            add_path(snapshot, child, depth + 1);
    }
}

static void take_snapshot(const AjInventory *inventory, gint64 since, GHashTable *files)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    Snapshot snapshot = { inventory->project, resolver, files, 0, 0, since };

    for (guint i = 0; i < inventory->patterns->len; i++) {
        g_autoptr(GPtrArray) paths =
            aj_glob_expand(inventory->patterns->pdata[i], AJ_GLOB_HIDES, NULL);

        snapshot.entries = 0;
        for (guint j = 0; paths != NULL && j < paths->len; j++)
            add_path(&snapshot, paths->pdata[j], 0);
    }
}

void aj_watched_record(AjInventory *inventory)
{
    take_snapshot(inventory, G_MAXINT64, inventory->files);
}

const char *aj_watched_describe_change(const char *path, const AjWatchedFile *before)
{
    AjWatchedFile now = read_state(path, before->is_whole);
    g_autoptr(GBytes) content = now.content;

    if ((now.mode & (S_IFMT | S_IXUSR)) == (before->mode & (S_IFMT | S_IXUSR)) &&
        g_bytes_equal(content, before->content))
        return NULL;
    /* `restore` removes a new link, and may then make a directory in its place. */
    if (before->mode == 0 && S_ISDIR(now.mode))
        return NULL;
    return before->mode == 0 ? "created" : now.mode == 0 ? "removed" : "changed";
}

static gboolean is_unchanged(gpointer path, gpointer before, gpointer unused)
{
    (void)unused;
    return aj_watched_describe_change(path, before) == NULL;
}

/* A file in a directory that was recorded as a whole may be old, so it does not count as new. */
static gboolean was_recorded(const AjInventory *inventory, const char *path)
{
    const AjWatchedFile *above = aj_path_lookup_deepest(inventory->files, path);

    return above != NULL && (S_ISDIR(above->mode) || g_hash_table_contains(inventory->files, path));
}

void aj_watched_keep_changes(AjInventory *inventory)
{
    g_autoptr(GHashTable) now = aj_watched_files_new();
    GHashTableIter each;
    gpointer path;
    gpointer file;

    take_snapshot(inventory, inventory->started, now);
    g_hash_table_iter_init(&each, now);
    while (g_hash_table_iter_next(&each, &path, &file)) {
        gboolean is_directory = S_ISDIR(((const AjWatchedFile *)file)->mode);

        if (!was_recorded(inventory, path))
            aj_watched_files_put(inventory->files, path, is_directory ? S_IFDIR : 0,
                                 g_bytes_new(NULL, 0), !is_directory);
    }
    g_hash_table_foreach_remove(inventory->files, is_unchanged, NULL);
}

gboolean aj_watched_put_back(const char *path, const AjWatchedFile *before,
                             const AjSavedFiles *replaced, GError **error)
{
    aj_autofd int present = aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);

    if (!before->is_whole)
        return aj_fail(error, "no copy of %s was kept, as it was too large; restore it with git",
                       path);
    if (present >= 0 && !aj_saved_files_take(replaced, path, error))
        return FALSE;
    if (before->mode == 0)
        return TRUE;

    g_autofree char *parent_path = g_path_get_dirname(path);
    aj_autofd int parent = aj_make_directories(parent_path);
    const char *name = strrchr(path, '/') + 1;
    g_autoptr(GString) content = g_string_new_len(g_bytes_get_data(before->content, NULL),
                                                  (gssize)g_bytes_get_size(before->content));

    if (parent >= 0 &&
        (S_ISLNK(before->mode) ? symlinkat(content->str, parent, name) == 0
                               : aj_tree_replace(parent, name, before->mode & ACCESSPERMS,
                                                 aj_tree_fill_from_text, content)))
        return TRUE;
    return aj_fail_errno(error, "cannot restore %s", path);
}
