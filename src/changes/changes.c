#include "changes/changes.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"

enum {
    MAX_DEPTH = 200,
    LARGEST_COMPARED = 64 << 20,
    LONGEST_DIRECTORY = PATH_MAX - NAME_MAX - 2,
};

static void change_free(gpointer data)
{
    AjChange *change = data;

    if (change->content != NULL)
        g_string_free(change->content, TRUE);
    g_free(change->path);
    g_free(change);
}

static void close_top(gpointer fd)
{
    aj_fd_clear(fd);
}

void aj_changes_free(AjChanges *changes)
{
    g_hash_table_unref(changes->by_path);
    g_ptr_array_unref(changes->all);
    g_array_unref(changes->tops);
    g_free(changes);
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

int aj_change_open(const AjChange *change, AjSide side)
{
    return aj_tree_open_file(change->top[side], change->relative);
}

int aj_change_open_parent(const AjChange *change, AjSide side)
{
    return aj_tree_open(change->top[side], change->parent->relative, O_PATH | O_DIRECTORY);
}

GString *aj_change_read(const AjChange *change, AjSide side, gsize limit)
{
    mode_t mode = side == AJ_SIDE_USER ? change->before.mode : change->after.mode;
    char target[PATH_MAX];

    if (S_ISREG(mode))
        return aj_tree_read(change->top[side], change->relative, limit);
    if (!S_ISLNK(mode))
        return g_string_new(NULL);

    aj_autofd int link = aj_tree_open(change->top[side], change->relative, O_PATH | O_NOFOLLOW);
    gssize length = link < 0 ? -1 : readlinkat(link, "", target, sizeof target);
    return length < 0 ? NULL : g_string_new_len(target, length);
}

gboolean aj_change_is_same(const AjChange *change)
{
    if (change->before.mode != change->after.mode)
        return FALSE;
    if (!S_ISREG(change->after.mode) && !S_ISLNK(change->after.mode))
        return TRUE;
    if (change->before.size != change->after.size)
        return FALSE;

    if (S_ISLNK(change->after.mode)) {
        g_autoptr(GString) before = aj_change_read(change, AJ_SIDE_USER, PATH_MAX);
        g_autoptr(GString) after = aj_change_read(change, AJ_SIDE_JAIL, PATH_MAX);

        return before != NULL && after != NULL && g_string_equal(before, after);
    }

    aj_autofd int before = aj_change_open(change, AJ_SIDE_USER);
    aj_autofd int after = aj_change_open(change, AJ_SIDE_JAIL);
    return aj_fd_hold_the_same(before, after);
}

gboolean aj_change_only_appends(const AjChange *change)
{
    if (!S_ISREG(change->before.mode) || !S_ISREG(change->after.mode))
        return FALSE;

    g_autoptr(GString) before = aj_change_read(change, AJ_SIDE_USER, LARGEST_COMPARED);
    g_autoptr(GString) after = aj_change_read(change, AJ_SIDE_JAIL, LARGEST_COMPARED);
    return before != NULL && after != NULL && before->len <= after->len &&
           memcmp(before->str, after->str, before->len) == 0;
}

gboolean aj_change_was_copied(const AjChange *change)
{
    aj_autofd int fd =
        S_ISDIR(change->after.mode)
            ? aj_tree_open(change->top[AJ_SIDE_JAIL], change->relative, O_RDONLY | O_DIRECTORY)
            : aj_change_open(change, AJ_SIDE_JAIL);

    return fgetxattr(fd, "user.overlay.origin", NULL, 0) >= 0;
}

const char *aj_change_label(const AjChange *change, const AjReview *review)
{
    const char *name = aj_path_beneath(change->path, review->project);

    return name == NULL ? change->path : *name == '\0' ? "." : name;
}

/* `directory` is -1 on a side that has none. An overlay marks a removal with the device 0:0. */
static gboolean look(int directory, const char *name, AjFileState *state)
{
    struct stat status;

    if (directory < 0)
        return TRUE;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return errno == ENOENT;
    if (!S_ISCHR(status.st_mode) || status.st_rdev != 0)
        *state = aj_file_state(&status);
    return TRUE;
}

static gboolean find_opaque(int directory, gboolean *is_opaque)
{
    char value[2];
    gssize length = fgetxattr(directory, "user.overlay.opaque", value, sizeof value);

    *is_opaque = length == 1 && *value == 'y';
    return length >= 0 || errno == ENODATA;
}

static gboolean add_names(int directory, GPtrArray *names)
{
    GPtrArray *more = aj_tree_list(directory);

    if (more != NULL)
        g_ptr_array_extend_and_steal(names, more);
    return more != NULL;
}

static gboolean fail_to_read(const AjChange *change, GError **error)
{
    aj_fail_errno(error, "cannot read the review's changes to %s", change->path);
    aj_error_add_cure(error, "check its modes, and try again when no jail works on it");
    return FALSE;
}

static AjChange *new_child(AjChange *parent, const char *name)
{
    AjChange *child = g_new(AjChange, 1);
    char *path = g_strconcat(parent->path, "/", name, NULL);

    *child = (AjChange){
        .parent = parent,
        .top = { parent->top[0], parent->top[1] },
        .path = path,
        .relative = path + (parent->relative - parent->path) + (parent->parent == NULL),
        .name = path + strlen(parent->path) + 1,
    };
    return child;
}

static gboolean scan(AjChanges *changes, AjChange *change, const int parents[2], int depth,
                     GError **error);

static gboolean scan_directory(AjChanges *changes, AjChange *change, const int fds[2], int depth,
                               GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    gboolean is_opaque = FALSE;

    if (fds[AJ_SIDE_JAIL] >= 0 &&
        (!find_opaque(fds[AJ_SIDE_JAIL], &is_opaque) || !add_names(fds[AJ_SIDE_JAIL], names)))
        return fail_to_read(change, error);
    change->covers =
        fds[AJ_SIDE_JAIL] < 0 || (change->parent != NULL && (is_opaque || change->parent->covers));
    if (change->covers && fds[AJ_SIDE_USER] >= 0 && !add_names(fds[AJ_SIDE_USER], names))
        return fail_to_read(change, error);

    g_ptr_array_sort(names, aj_text_compare_indirect);
    for (guint i = 0; i < names->len; i++) {
        if (i > 0 && strcmp(names->pdata[i], names->pdata[i - 1]) == 0)
            continue;

        AjChange *child = new_child(change, names->pdata[i]);
        if (!scan(changes, child, fds, depth + 1, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean scan(AjChanges *changes, AjChange *change, const int parents[2], int depth,
                     GError **error)
{
    const char *name = change->parent == NULL ? "" : change->name;

    g_ptr_array_add(changes->all, change);
    g_hash_table_insert(changes->by_path, change->path, change);
    if (!look(parents[AJ_SIDE_USER], name, &change->before) ||
        !look(parents[AJ_SIDE_JAIL], name, &change->after))
        return fail_to_read(change, error);

    change->differs = !aj_change_is_same(change);
    if (!aj_change_is_directory(change))
        return TRUE;
    if (depth == MAX_DEPTH || strlen(change->path) > LONGEST_DIRECTORY) {
        change->differs = TRUE;
        aj_change_leave_out(change, "lies too deep");
        return TRUE;
    }

    const int flags = O_RDONLY | O_DIRECTORY;
    aj_autofd int before =
        S_ISDIR(change->before.mode) ? aj_tree_open(parents[AJ_SIDE_USER], name, flags) : -1;
    if (S_ISDIR(change->before.mode) && before < 0)
        return fail_to_read(change, error);

    aj_autofd int after =
        S_ISDIR(change->after.mode) ? aj_tree_open(parents[AJ_SIDE_JAIL], name, flags) : -1;
    if (S_ISDIR(change->after.mode) && after < 0)
        return fail_to_read(change, error);
    return scan_directory(changes, change, (const int[]){ before, after }, depth, error);
}

static gboolean open_top(AjChanges *changes, const char *path, int *fd, GError **error)
{
    *fd = aj_tree_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    if (*fd >= 0) {
        g_array_append_val(changes->tops, *fd);
        return TRUE;
    }
    aj_fail_errno(error, "cannot open %s", path);
    aj_error_add_cure(error, "put it back, or drop the review with agentjail discard --run %s",
                      aj_review_id(changes->review));
    return FALSE;
}

static gboolean scan_root(AjChanges *changes, guint number, GError **error)
{
    const char *root = changes->review->roots->pdata[number];
    g_autofree char *upper = aj_review_upper_path(changes->review, number);
    int top[2];

    if (!open_top(changes, root, &top[AJ_SIDE_USER], error) ||
        !open_top(changes, upper, &top[AJ_SIDE_JAIL], error))
        return FALSE;

    AjChange *change = g_new(AjChange, 1);
    char *path = g_strdup(root);

    *change = (AjChange){
        .top = { top[0], top[1] },
        .path = path,
        .relative = path + strlen(path),
        .name = strrchr(path, '/') + 1,
    };
    return scan(changes, change, top, 0, error);
}

AjChanges *aj_changes_scan(AjReview *review, GError **error)
{
    g_autoptr(AjChanges) changes = g_new(AjChanges, 1);

    *changes = (AjChanges){ review, g_ptr_array_new_with_free_func(change_free),
                            g_hash_table_new(g_str_hash, g_str_equal),
                            g_array_new(FALSE, FALSE, sizeof(int)) };
    g_array_set_clear_func(changes->tops, close_top);
    for (guint i = 0; i < review->roots->len; i++)
        if (!scan_root(changes, i, error))
            return NULL;
    return g_steal_pointer(&changes);
}

/* What has no entry is the user's own on both sides. */
AjFileState aj_changes_look(const AjChanges *changes, AjSide side, const char *path)
{
    const AjChange *change = g_hash_table_lookup(changes->by_path, path);
    AjFileState state = { 0 };

    if (change != NULL)
        return side == AJ_SIDE_USER ? change->before : change->after;

    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    look(fd, "", &state);
    return state;
}

int aj_changes_open(const AjChanges *changes, AjSide side, const char *path)
{
    const AjChange *change = g_hash_table_lookup(changes->by_path, path);

    return change != NULL ? aj_change_open(change, side) : aj_tree_open_file(AT_FDCWD, path);
}

GString *aj_changes_read(const AjChanges *changes, AjSide side, const char *path, gsize limit)
{
    const AjChange *change = g_hash_table_lookup(changes->by_path, path);

    if (side == AJ_SIDE_JAIL && change != NULL && change->content != NULL)
        return g_string_new_len(change->content->str, (gssize)change->content->len);

    aj_autofd int fd = aj_changes_open(changes, side, path);
    return fd < 0 ? NULL : aj_fd_read_all(fd, limit);
}

AjChange *aj_changes_find(const AjChanges *changes, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return g_hash_table_lookup(changes->by_path, path);
}

static AjChange *include_child(AjChanges *changes, AjChange *parent, const char *name)
{
    AjChange *child = aj_changes_find(changes, parent->path, name);
    guint place = 0;

    if (child != NULL)
        return child;
    child = new_child(parent, name);
    child->before = child->after = aj_changes_look(changes, AJ_SIDE_USER, child->path);
    child->is_absent = TRUE;
    g_ptr_array_find(changes->all, parent, &place);
    g_ptr_array_insert(changes->all, (int)place + 1, child);
    g_hash_table_insert(changes->by_path, child->path, child);
    return child;
}

/* Where the user has no file, none of the directories above it is needed. */
AjChange *aj_changes_include(AjChanges *changes, AjChange *above, const char *relative)
{
    g_autofree char *path = g_build_filename(above->path, relative, NULL);
    g_auto(GStrv) names = g_strsplit(relative, "/", -1);

    if (aj_changes_look(changes, AJ_SIDE_USER, path).mode == 0)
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
