#include "changes/changes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"

enum {
    LARGEST_COMPARED = 64 << 20,
};

static void change_free(gpointer data)
{
    AjChange *change = data;

    if (change->parent == NULL) {
        aj_fd_clear(&change->top[AJ_BEFORE]);
        aj_fd_clear(&change->top[AJ_AFTER]);
    }
    if (change->content != NULL)
        g_string_free(change->content, TRUE);
    if (change->unvetted != NULL)
        g_string_free(change->unvetted, TRUE);
    g_free(change->link_to);
    g_free(change->path);
    g_free(change);
}

AjChanges *aj_changes_new(const AjProject *project)
{
    AjChanges changes = { *project, g_ptr_array_new_with_free_func(change_free),
                          g_hash_table_new(g_str_hash, g_str_equal), NULL };

    return g_memdup2(&changes, sizeof changes);
}

void aj_changes_free(AjChanges *changes)
{
    g_hash_table_unref(changes->by_path);
    g_ptr_array_unref(changes->all);
    if (changes->saved != NULL) {
        g_ptr_array_unref(changes->saved->roots);
        g_ptr_array_unref(changes->saved->no_paths);
        g_clear_error(&changes->saved->error);
        g_free(changes->saved);
    }
    g_free(changes);
}

/* `place` is an index in changes->all, or -1 for the end. */
static AjChange *insert(AjChanges *changes, int place, AjChange change)
{
    const char *label = aj_path_beneath(change.path, changes->project.path);

    change.label = label == NULL ? change.path : *label == '\0' ? "." : label;
    change.saved = changes->saved;

    AjChange *entry = g_memdup2(&change, sizeof change);
    g_ptr_array_insert(changes->all, place, entry);
    g_hash_table_insert(changes->by_path, entry->path, entry);
    return entry;
}

static AjChange make_child(AjChange *parent, const char *name)
{
    char *path = g_strconcat(parent->path, "/", name, NULL);

    return (AjChange){
        .parent = parent,
        .depth = parent->depth + 1,
        .top = { parent->top[0], parent->top[1] },
        .path = path,
        .relative = path + (parent->relative - parent->path) + (parent->parent == NULL),
        .name = path + strlen(parent->path) + 1,
    };
}

AjChange *aj_changes_add_root(AjChanges *changes, const char *path, int before, int after)
{
    AjChange root = { .top = { before, after }, .path = g_strdup(path) };

    root.relative = root.path + strlen(path);
    root.name = strrchr(root.path, '/') + 1;
    return insert(changes, -1, root);
}

AjChange *aj_changes_add(AjChanges *changes, AjChange *parent, const char *name)
{
    return insert(changes, -1, make_child(parent, name));
}

void aj_changes_remove_last(AjChanges *changes)
{
    const AjChange *last = changes->all->pdata[changes->all->len - 1];

    g_hash_table_remove(changes->by_path, last->path);
    g_ptr_array_remove_index(changes->all, changes->all->len - 1);
}

gboolean aj_changes_check(const AjChanges *changes, GError **error)
{
    if (changes->saved == NULL || changes->saved->error == NULL)
        return TRUE;
    g_propagate_error(error, g_error_copy(changes->saved->error));
    return FALSE;
}

static AjChange *include_child(AjChanges *changes, AjChange *parent, const char *name)
{
    AjChange *found = aj_changes_find(changes, parent->path, name);
    guint place = 0;

    if (found != NULL)
        return found;

    AjChange child = make_child(parent, name);
    child.before = child.after = aj_changes_stat(changes, AJ_BEFORE, child.path, NULL);
    child.is_synthetic = TRUE;
    g_ptr_array_find(changes->all, parent, &place);
    return insert(changes, (int)place + 1, child);
}

AjChange *aj_changes_include(AjChanges *changes, AjChange *above, const char *relative)
{
    g_auto(GStrv) names = g_strsplit(relative, "/", -1);

    /* If the user has no such file, the directories on the way need no entries. */
    if (aj_changes_stat(changes, AJ_BEFORE, above->path, relative).mode == 0)
        return include_child(changes, above, relative);
    for (char **name = names; *name != NULL; name++)
        above = include_child(changes, above, *name);
    return above;
}

gboolean aj_changes_are_empty(const AjChanges *changes)
{
    for (guint i = 0; i < changes->all->len; i++)
        if (((const AjChange *)changes->all->pdata[i])->differs)
            return FALSE;
    return TRUE;
}

AjChange *aj_changes_find(const AjChanges *changes, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return g_hash_table_lookup(changes->by_path, path);
}

AjFileState aj_changes_stat(const AjChanges *changes, AjSide side, const char *directory,
                            const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    const AjChange *change = g_hash_table_lookup(changes->by_path, path);
    struct stat status;

    if (change != NULL)
        return side == AJ_BEFORE ? change->before : change->after;

    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    return fd >= 0 && fstat(fd, &status) == 0 ? aj_file_state(&status) : (AjFileState){ 0 };
}

int aj_changes_open(const AjChanges *changes, AjSide side, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    const AjChange *change = g_hash_table_lookup(changes->by_path, path);

    return change != NULL ? aj_change_open(change, side) : aj_tree_open_file(AT_FDCWD, path);
}

GString *aj_changes_read(const AjChanges *changes, AjSide side, const char *directory,
                         const char *name, gsize limit)
{
    const AjChange *change = aj_changes_find(changes, directory, name);

    if (side == AJ_AFTER && change != NULL && change->content != NULL)
        return aj_change_read(change, side, limit);

    aj_autofd int fd = aj_changes_open(changes, side, directory, name);
    return fd < 0 ? NULL : aj_fd_read_all(fd, limit);
}

/* A synthetic entry is the same on both sides, so it is read from the disk. */
static gboolean is_saved(const AjChange *change, AjSide side)
{
    return change->saved != NULL && change->saved->side == side && !change->is_synthetic;
}

/* Fails with errno set if the checkpoint has no content for the path, or more than `limit`. */
static gboolean find_saved(const AjChange *change, AjSide side, guint64 limit, AjEntry *entry)
{
    const AjFileState *state = side == AJ_BEFORE ? &change->before : &change->after;

    *entry = (AjEntry){
        .name = change->name, .mode = state->mode, .size = state->size, .content = change->ids[side]
    };
    errno = state->mode == 0                    ? ENOENT
            : change->unsaved[side] != AJ_SAVED ? ENODATA
            : (guint64)state->size > limit      ? EFBIG
                                                : 0;
    return errno == 0;
}

/* Takes `error`, keeps it for aj_changes_check(), and sets errno. */
static void note_failure(const AjChange *change, GError *error)
{
    int code = error->code != 0 ? error->code : EIO;

    if (change->saved->error == NULL)
        change->saved->error = error;
    else
        g_error_free(error);
    errno = code;
}

/* A root that is a file has no descriptor, so it is opened by its path. */
static int open_on_disk(const AjChange *change, AjSide side, int flags)
{
    int top = change->top[change->saved != NULL ? !change->saved->side : side];
    const char *path = top < 0 ? change->path : change->relative;

    /* A jail can make a path that is too long for one system call. */
    aj_autofd int parent = strlen(path) < PATH_MAX || change->parent == NULL
                               ? -1
                               : open_on_disk(change->parent, side, O_PATH | O_DIRECTORY);
    if (parent >= 0) {
        top = parent;
        path = change->name;
    }
    top = top < 0 ? AT_FDCWD : top;
    return flags == O_RDONLY ? aj_tree_open_file(top, path) : aj_tree_open(top, path, flags);
}

static gboolean copy_saved(const AjChange *change, AjSide side, int fd)
{
    GError *error = NULL;
    AjEntry entry;

    if (!find_saved(change, side, G_MAXUINT64, &entry))
        return FALSE;
    errno = EINVAL;
    if (!S_ISREG(entry.mode))
        return FALSE;
    if (aj_checkpoint_write_file(change->saved->store, &entry, fd, &error))
        return TRUE;
    note_failure(change, error);
    return FALSE;
}

int aj_change_open(const AjChange *change, AjSide side)
{
    if (!is_saved(change, side))
        return open_on_disk(change, side, O_RDONLY);

    aj_autofd int fd = memfd_create("saved", MFD_CLOEXEC);
    return fd >= 0 && copy_saved(change, side, fd) && lseek(fd, 0, SEEK_SET) == 0 ? aj_fd_steal(&fd)
                                                                                  : -1;
}

/* Copies only the parts that hold data. */
static gboolean copy_sparse(int source, int fd, off_t size)
{
    char block[65536];
    off_t start = 0;

    while ((start = lseek(source, start, SEEK_DATA)) >= 0) {
        off_t end = lseek(source, start, SEEK_HOLE);

        if (end < 0 || lseek(fd, start, SEEK_SET) < 0)
            return FALSE;
        for (gssize length; start < end; start += length) {
            length = pread(source, block, MIN((off_t)sizeof block, end - start), start);
            if (length == 0)
                errno = ESTALE;
            if (length <= 0 || !aj_fd_write_all(fd, block, length))
                return FALSE;
        }
    }
    return errno == ENXIO && ftruncate(fd, size) == 0;
}

gboolean aj_change_copy(const AjChange *change, AjSide side, int fd)
{
    if (is_saved(change, side))
        return copy_saved(change, side, fd);

    aj_autofd int source = aj_change_open(change, side);
    struct stat status;

    if (source < 0 || fstat(source, &status) < 0)
        return FALSE;
    return status.st_blocks * 512 < status.st_size ? copy_sparse(source, fd, status.st_size)
                                                   : aj_tree_fill_from_file(fd, &source);
}

int aj_change_open_directory(const AjChange *change, AjSide side, int flags)
{
    errno = ENOTSUP;
    return is_saved(change, side) ? -1 : open_on_disk(change, side, flags | O_DIRECTORY);
}

static GString *read_saved(const AjChange *change, AjSide side, gsize limit)
{
    GError *error = NULL;
    AjEntry entry;

    if (!find_saved(change, side, limit, &entry))
        return NULL;

    GString *content = aj_checkpoint_read_file(change->saved->store, &entry, limit, &error);
    if (content == NULL)
        note_failure(change, error);
    return content;
}

GString *aj_change_read(const AjChange *change, AjSide side, gsize limit)
{
    mode_t mode = side == AJ_BEFORE ? change->before.mode : change->after.mode;
    char target[PATH_MAX];

    if (side == AJ_AFTER && change->content != NULL)
        return aj_text_copy(change->content);
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return g_string_new(NULL);
    if (is_saved(change, side))
        return read_saved(change, side, S_ISLNK(mode) ? PATH_MAX : limit);

    aj_autofd int fd = open_on_disk(change, side, S_ISREG(mode) ? O_RDONLY : O_PATH | O_NOFOLLOW);
    if (fd < 0 || S_ISREG(mode))
        return fd < 0 ? NULL : aj_fd_read_all(fd, limit);

    gssize length = readlinkat(fd, "", target, sizeof target);
    return length < 0 ? NULL : g_string_new_len(target, length);
}

static gboolean starts_with_users(const AjChange *change)
{
    g_autoptr(GString) before = aj_change_read(change, AJ_BEFORE, LARGEST_COMPARED);
    g_autoptr(GString) after = aj_change_read(change, AJ_AFTER, LARGEST_COMPARED);

    return before != NULL && after != NULL && before->len <= after->len &&
           memcmp(before->str, after->str, before->len) == 0;
}

gboolean aj_change_is_same(const AjChange *change)
{
    if (change->before.mode != change->after.mode)
        return FALSE;
    if (!S_ISREG(change->after.mode) && !S_ISLNK(change->after.mode))
        return TRUE;
    if (change->saved != NULL)
        return memcmp(&change->ids[AJ_BEFORE], &change->ids[AJ_AFTER], sizeof(AjObjectId)) == 0;
    if (change->before.size != change->after.size)
        return FALSE;
    if (S_ISLNK(change->after.mode))
        return starts_with_users(change); /* the sizes are equal */

    aj_autofd int before = aj_change_open(change, AJ_BEFORE);
    aj_autofd int after = aj_change_open(change, AJ_AFTER);
    return aj_fd_hold_the_same(before, after);
}

gboolean aj_change_only_appends(const AjChange *change)
{
    return S_ISREG(change->before.mode) && S_ISREG(change->after.mode) && starts_with_users(change);
}

char *aj_project_git_directory(const AjProject *project, gboolean is_common)
{
    const char *directory = is_common ? project->common_directory : project->git_directory;

    return *directory != '\0' ? g_strdup(directory) : g_build_filename(project->path, ".git", NULL);
}

AjFileState aj_file_state(const struct stat *status)
{
    return (AjFileState){ status->st_mode,
                          status->st_nlink,
                          status->st_ino,
                          status->st_size,
                          aj_nanoseconds(&status->st_mtim),
                          aj_nanoseconds(&status->st_ctim) };
}
