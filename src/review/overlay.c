#include "review/overlay.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"

#define OPAQUE "user.overlay.opaque"

enum {
    MAX_DEPTH = 200,
    LONGEST_DIRECTORY = PATH_MAX - NAME_MAX - 2,
    /* In seconds: the time of a cover, until the jail writes to it. Builds often use 0 and 1. */
    COVER_TIME = 86399,
};

/* `directory` is -1 on a side that has none. A whiteout, the device 0:0, marks a removed file. */
static gboolean read_state(int directory, const char *name, AjFileState *state)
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

/* An opaque directory hides all that the user has in the directory of the same name. */
static gboolean read_opaque(int directory, gboolean *is_opaque)
{
    char value[2];
    gssize length = fgetxattr(directory, OPAQUE, value, sizeof value);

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

/* Sets `is_replaced`, and lists the names in the directory that can differ. */
static gboolean list_directory(AjChange *change, int before, int after, GPtrArray *names)
{
    gboolean is_opaque = FALSE;

    if (after >= 0 && (!read_opaque(after, &is_opaque) || !add_names(after, names)))
        return FALSE;
    change->is_replaced =
        after < 0 || (change->parent != NULL && (is_opaque || change->parent->is_replaced));
    return !change->is_replaced || before < 0 || add_names(before, names);
}

static gboolean open_if_directory(int parent, const char *name, mode_t mode, int *fd)
{
    return !S_ISDIR(mode) || (*fd = aj_tree_open(parent, name, O_RDONLY | O_DIRECTORY)) >= 0;
}

static gboolean fail_to_read(const AjChange *change, GError **error)
{
    aj_fail_errno(error, "cannot read the review's changes to %s", change->path);
    aj_error_add_cure(error, "check its modes, and try again when no jail works on it");
    return FALSE;
}

/* A jail that gives a file this time only loses its own change. */
static gboolean is_cover(const AjFileState *state)
{
    return S_ISREG(state->mode) && state->modified == COVER_TIME * G_GINT64_CONSTANT(1000000000);
}

static gboolean scan(AjChanges *changes, AjChange *change, const int parents[2], GError **error)
{
    const char *name = change->parent == NULL ? "" : change->name;

    if (!read_state(parents[AJ_BEFORE], name, &change->before) ||
        !read_state(parents[AJ_AFTER], name, &change->after))
        return fail_to_read(change, error);

    change->differs =
        !(is_cover(&change->after) && S_ISREG(change->before.mode)) && !aj_change_is_same(change);
    if (!aj_change_is_directory(change))
        return TRUE;
    if (change->depth == MAX_DEPTH || strlen(change->path) > LONGEST_DIRECTORY) {
        change->differs = TRUE;
        aj_change_leave_out(change, "lies too deep");
        return TRUE;
    }

    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    aj_autofd int before = -1;
    aj_autofd int after = -1;

    if (!open_if_directory(parents[AJ_BEFORE], name, change->before.mode, &before) ||
        !open_if_directory(parents[AJ_AFTER], name, change->after.mode, &after) ||
        !list_directory(change, before, after, names))
        return fail_to_read(change, error);

    g_ptr_array_sort(names, aj_text_compare_indirect);
    for (guint i = 0; i < names->len; i++) {
        if (i > 0 && strcmp(names->pdata[i], names->pdata[i - 1]) == 0)
            continue;
        if (!scan(changes, aj_changes_add(changes, change, names->pdata[i]),
                  (const int[]){ before, after }, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean open_root(const AjReview *review, const char *path, int *fd, GError **error)
{
    *fd = aj_tree_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    if (*fd >= 0)
        return TRUE;
    aj_fail_errno(error, "cannot open %s", path);
    aj_error_add_cure(error, "put it back, or drop the review with agentjail discard --run %s",
                      aj_review_id(review));
    return FALSE;
}

AjChanges *aj_overlay_scan(const AjReview *review, GError **error)
{
    g_autoptr(AjChanges) changes = aj_changes_new(
        &(AjProject){ review->project, review->git_directory, review->common_directory,
                      review->roots, review->watched, review->protected });

    for (guint i = 0; i < review->roots->len; i++) {
        g_autofree char *upper = aj_review_upper_path(review, i);
        AjChange *root = aj_changes_add_root(changes, review->roots->pdata[i], -1, -1);

        if (!open_root(review, root->path, &root->top[AJ_BEFORE], error) ||
            !open_root(review, upper, &root->top[AJ_AFTER], error) ||
            !scan(changes, root, root->top, error))
            return NULL;
    }
    return g_steal_pointer(&changes);
}

gboolean aj_overlay_is_empty(const AjReview *review)
{
    for (guint i = 0; i < review->roots->len; i++) {
        g_autofree char *path = aj_review_upper_path(review, i);
        aj_autofd int upper = aj_tree_open(AT_FDCWD, path, O_PATH);
        g_autoptr(GPtrArray) names = aj_tree_list(upper);
        struct stat jails;
        struct stat users;

        if (names == NULL || names->len > 0 || fstat(upper, &jails) < 0 ||
            stat(review->roots->pdata[i], &users) < 0 || jails.st_mode != users.st_mode)
            return FALSE;
    }
    return TRUE;
}

static gboolean fill_cover(int fd, gconstpointer text)
{
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = COVER_TIME } };

    return aj_tree_fill_lazily(fd, text) && futimens(fd, times) == 0;
}

/* Stops at what the jail has put in the way, since that hides the user's file already. */
static gboolean cover(int lower, int upper, char **names, const GString *text)
{
    AjFileState before = { 0 };
    AjFileState after = { 0 };
    gboolean is_opaque = FALSE;
    gboolean is_new = faccessat(upper, *names, F_OK, AT_SYMLINK_NOFOLLOW) < 0;

    if (lower < 0 || upper < 0 || !read_state(lower, *names, &before) ||
        !read_state(upper, *names, &after))
        return FALSE;
    if (names[1] == NULL)
        return !(is_new || is_cover(&after)) ||
               aj_tree_replace(upper, *names, before.mode & ACCESSPERMS, fill_cover, text);
    if (!is_new && !S_ISDIR(after.mode))
        return TRUE;
    if (is_new && (mkdirat(upper, *names, S_IRWXU) < 0 ||
                   fchmodat(upper, *names, before.mode & ALLPERMS, 0) < 0))
        return FALSE;

    aj_autofd int next_lower = aj_tree_open(lower, *names, O_PATH | O_DIRECTORY);
    aj_autofd int next_upper = aj_tree_open(upper, *names, O_RDONLY | O_DIRECTORY);

    return read_opaque(next_upper, &is_opaque) &&
           (is_opaque || cover(next_lower, next_upper, names + 1, text));
}

gboolean aj_overlay_cover(const AjReview *review, const char *path, const GString *text,
                          GError **error)
{
    int number = aj_path_find_above(review->roots, path);

    if (number < 0)
        return TRUE;

    const char *root = review->roots->pdata[number];
    g_autofree char *upper_path = aj_review_upper_path(review, (guint)number);
    g_auto(GStrv) names = g_strsplit(aj_path_beneath(path, root), "/", -1);
    aj_autofd int lower = aj_tree_open(AT_FDCWD, root, O_PATH | O_DIRECTORY);
    aj_autofd int upper = aj_tree_open(AT_FDCWD, upper_path, O_PATH | O_DIRECTORY);

    if (cover(lower, upper, names, text))
        return TRUE;
    aj_fail_errno(error, "cannot keep the secrets in %s from the review", path);
    aj_error_add_cure(error, "settle the review with agentjail apply or agentjail discard");
    return FALSE;
}

gboolean aj_overlay_was_copied_up(const AjChange *change)
{
    aj_autofd int fd = S_ISDIR(change->after.mode)
                           ? aj_change_open_directory(change, AJ_AFTER, O_RDONLY)
                           : aj_change_open(change, AJ_AFTER);

    return fgetxattr(fd, "user.overlay.origin", NULL, 0) >= 0;
}

gboolean aj_overlay_prune(const AjChange *change)
{
    if (change->differs || change->holds_changes || change->must_keep_copy ||
        change->parent == NULL || change->parent->is_replaced ||
        (change->is_replaced && S_ISDIR(change->after.mode)))
        return FALSE;

    aj_autofd int parent = aj_change_open_directory(change->parent, AJ_AFTER, O_PATH);
    return unlinkat(parent, change->name, S_ISDIR(change->after.mode) ? AT_REMOVEDIR : 0) == 0;
}

/* Puts an empty, opaque directory in the place of a whiteout. Both hide the same. */
static gboolean replace_whiteout(const AjReview *review, AjChange *change)
{
    g_autofree char *spare = g_build_filename(review->directory, "spare", NULL);
    aj_autofd int parent = aj_change_open_directory(change->parent, AJ_AFTER, O_PATH);

    change->after.mode = change->before.mode;
    return parent >= 0 && aj_tree_remove(AT_FDCWD, spare) && mkdir(spare, S_IRWXU) == 0 &&
           setxattr(spare, OPAQUE, "y", 1, 0) == 0 &&
           chmod(spare, change->before.mode & ALLPERMS) == 0 &&
           renameat2(AT_FDCWD, spare, parent, change->name, RENAME_EXCHANGE) == 0 &&
           unlink(spare) == 0;
}

/* Hides the user's file by a mark of its own, which so far its directory has hidden. */
static gboolean hide_singly(int directory, const AjChange *change)
{
    if (change->after.mode == 0)
        return mknodat(directory, change->name, S_IFCHR, 0) == 0 || errno == EEXIST;
    if (!S_ISDIR(change->after.mode))
        return TRUE;

    aj_autofd int fd = aj_change_open_directory(change, AJ_AFTER, O_RDONLY);
    return fd >= 0 && fsetxattr(fd, OPAQUE, "y", 1, 0) == 0;
}

/* Lets the user's files show through a directory again. No step changes what the jail sees. */
static gboolean make_transparent(const AjReview *review, const AjChanges *changes, AjChange *change)
{
    if (change->parent != NULL && !make_transparent(review, changes, change->parent))
        return FALSE;
    if (!change->is_replaced)
        return TRUE;
    if (change->after.mode == 0 && !replace_whiteout(review, change))
        return FALSE;

    aj_autofd int directory = aj_change_open_directory(change, AJ_AFTER, O_RDONLY);
    for (guint i = 0; directory >= 0 && i < changes->all->len; i++) {
        const AjChange *inner = changes->all->pdata[i];

        if (inner->parent == change && inner->before.mode != 0 && !hide_singly(directory, inner))
            return FALSE;
    }
    change->is_replaced = FALSE;
    return directory >= 0 && (fremovexattr(directory, OPAQUE) == 0 || errno == ENODATA);
}

static gboolean empty_root(const AjChange *root)
{
    g_autoptr(GPtrArray) names = aj_tree_list(root->top[AJ_AFTER]);

    for (guint i = 0; names != NULL && i < names->len; i++)
        if (!aj_tree_remove(root->top[AJ_AFTER], names->pdata[i]))
            return FALSE;
    return names != NULL && fchmod(root->top[AJ_AFTER], root->before.mode & ALLPERMS) == 0;
}

gboolean aj_overlay_revert(const AjReview *review, const AjChanges *changes, AjChange *change)
{
    if (change->parent == NULL)
        return empty_root(change);
    if (change->before.mode != 0 && !make_transparent(review, changes, change->parent))
        return FALSE;

    aj_autofd int parent = aj_change_open_directory(change->parent, AJ_AFTER, O_PATH);
    return parent >= 0 && aj_tree_remove(parent, change->name);
}
