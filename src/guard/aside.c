#include "guard/aside.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/move.h"
#include "common/tree.h"
#include "git/config.h"
#include "secrets/git_config.h"
#include "store/saved_files.h"

static gboolean exists(const char *path)
{
    return aj_tree_look(path).st_mode != 0;
}

static gboolean is_missing(const AjHeldChange *change, AjHeldSide side)
{
    return *change->digests[side] == '\0';
}

static gboolean project_has(const AjHeldChange *change, AjHeldSide side)
{
    g_autofree char *digest = aj_held_digest(change->path, G_CHECKSUM_SHA256);

    return *digest != '?' && strcmp(digest, change->digests[side]) == 0;
}

/* An empty file that is named after the content, whatever its mode and path were. */
static char *mark_of(const AjHeld *held, const char *digest)
{
    const char *hash = strchr(digest, ' ');

    return g_strconcat(held->directory, "/unapproved.", hash != NULL ? hash + 1 : "other", NULL);
}

gboolean aj_was_set_aside(const AjHeld *held, const char *digest)
{
    g_autofree char *mark = mark_of(held, digest);

    return access(mark, F_OK) == 0;
}

/* A jail may have taken the directory's permissions away, to prevent a change in it. */
static int open_parent(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    int fd = aj_make_directories(parent);
    struct stat status;

    if (fd >= 0 && fstat(fd, &status) == 0)
        aj_tree_let_owner_in(fd, &status);
    return fd;
}

/* Frees the path. Unless it has a version that is held anyway, what is there is kept. */
static gboolean make_way(const AjHeld *held, const AjHeldChange *change, gboolean keeps_all)
{
    AjSavedFiles replaced = { held->store, change->run, AJ_SAVED_REPLACED };
    const char *name = strrchr(change->path, '/') + 1;

    if (!exists(change->path))
        return TRUE;

    aj_autofd int parent = open_parent(change->path);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0 ||
           (!keeps_all &&
            (project_has(change, AJ_HELD_BASE) || project_has(change, AJ_HELD_WANTED)) &&
            unlinkat(parent, name, 0) == 0) ||
           aj_saved_files_take(&replaced, change->path, NULL);
}

typedef struct {
    int fd;
    mode_t mode;
    gboolean is_durable;
} Source;

static gboolean fill(int fd, gconstpointer data)
{
    const Source *source = data;

    return fchmod(fd, source->mode) == 0 && aj_tree_fill_from_file(fd, &source->fd) &&
           (!source->is_durable || fsync(fd) == 0);
}

static gboolean copy_to_project(const AjHeld *held, const AjHeldChange *change, AjHeldSide side)
{
    g_autofree char *file = aj_held_file(held, change, side);
    g_autofree char *target = g_file_read_link(file, NULL);
    aj_autofd int parent = open_parent(change->path);
    aj_autofd int fd = target != NULL ? -1 : aj_tree_open_file(AT_FDCWD, file);
    const char *name = strrchr(change->path, '/') + 1;
    struct stat status;

    if (target != NULL)
        return parent >= 0 && symlinkat(target, parent, name) == 0;
    return parent >= 0 && fd >= 0 && fstat(fd, &status) == 0 &&
           aj_tree_replace(parent, name, S_IRUSR | S_IWUSR, fill,
                           &(Source){ fd, status.st_mode & ACCESSPERMS, side == AJ_HELD_BASE });
}

/* Removals go first, since a link or a file may stand where another change needs a directory. */
static gboolean switch_to(const AjHeld *held, const AjHeldChange *change, AjHeldSide side,
                          gboolean is_removal)
{
    return is_missing(change, side) != is_removal || project_has(change, side) ||
           (make_way(held, change, FALSE) && (is_removal || copy_to_project(held, change, side)));
}

static gboolean take_from_project(const AjHeld *held, AjHeldChange *change)
{
    g_autofree char *file = aj_held_file(held, change, AJ_HELD_WANTED);
    g_autofree char *mark = mark_of(held, change->digests[AJ_HELD_WANTED]);

    if (is_missing(change, AJ_HELD_WANTED))
        return TRUE;
    if (change->kind == AJ_HELD_WATCHED)
        mknod(mark, S_IFREG | S_IRUSR, 0);
    if (!exists(file) && !aj_move(change->path, file))
        return FALSE;

    /* A move to another file system applies the umask. */
    if (*change->digests[AJ_HELD_WANTED] != '?') {
        g_autofree char *digest = aj_held_digest(file, G_CHECKSUM_SHA256);

        aj_held_set_digest(change, AJ_HELD_WANTED, g_strdup(*digest != '\0' ? digest : "?"));
    }
    return TRUE;
}

void aj_disarm_in_place(const char *path)
{
    mode_t mode = aj_tree_look(path).st_mode;
    const char *name = strrchr(path, '/') + 1;

    if (mode == 0 || S_ISDIR(mode) || strstr(name, ".quarantined") != NULL)
        return;

    aj_autofd int parent = open_parent(path);
    g_autofree char *new_name = g_strconcat(name, ".quarantined", NULL);

    for (guint number = 2; faccessat(parent, new_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0; number++) {
        g_free(new_name);
        new_name = g_strdup_printf("%s.quarantined-%u", name, number);
    }
    renameat(parent, name, parent, new_name);
}

/* The first error is kept, and the other changes are still moved. */
static gboolean note_failure(GError **failure, const char *verb, const AjHeldChange *change)
{
    return *failure == NULL && aj_fail_errno(failure, "cannot %s %s", verb, change->path);
}

static gboolean save_and_report(AjHeld *held, GError **failure, GError **error)
{
    if (aj_held_save(held, *failure == NULL ? failure : NULL) && *failure == NULL)
        return TRUE;
    g_propagate_error(error, g_steal_pointer(failure));
    return FALSE;
}

gboolean aj_set_aside(AjHeld *held, GError **error)
{
    g_autoptr(GPtrArray) moving = g_ptr_array_new();
    g_autoptr(GPtrArray) taken = g_ptr_array_new();
    g_autoptr(GError) failure = NULL;

    for (guint i = 0; i < held->changes->len; i++)
        if (((const AjHeldChange *)held->changes->pdata[i])->state == AJ_HELD_MOVING)
            g_ptr_array_add(moving, held->changes->pdata[i]);
    if (moving->len == 0)
        return held->removed->len == 0 || aj_held_save(held, error);

    gboolean is_saved = aj_held_save(held, &failure);
    for (guint i = 0; i < moving->len; i++) {
        AjHeldChange *change = moving->pdata[i];

        if (is_saved && take_from_project(held, change)) {
            g_ptr_array_add(taken, change);
            continue;
        }
        if (errno != ENOENT)
            note_failure(&failure, "set aside", change);
        if (!project_has(change, AJ_HELD_BASE))
            aj_disarm_in_place(change->path);
        if (is_saved)
            aj_held_remove(held, change);
    }

    for (int is_removal = TRUE; is_removal >= FALSE; is_removal--) {
        for (guint i = 0; i < taken->len; i++) {
            AjHeldChange *change = taken->pdata[i];

            if (!switch_to(held, change, AJ_HELD_BASE, is_removal))
                note_failure(&failure, "restore", change);
            else if (is_missing(change, AJ_HELD_BASE) == is_removal)
                change->state = AJ_HELD_ASIDE;
        }
    }
    return save_and_report(held, &failure, error);
}

/* A directory with the user's files, or a file in a directory's place, stays until a yes. */
static gboolean lend_one(const AjHeld *held, AjHeldChange *change, gboolean is_removal)
{
    aj_autofd int directory = aj_tree_open(AT_FDCWD, change->path, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);
    gboolean is_blocked = !is_removal && names != NULL && names->len > 0;

    if (!is_blocked && switch_to(held, change, AJ_HELD_WANTED, is_removal))
        change->state = AJ_HELD_LENT;
    else if (is_blocked || errno == ELOOP || errno == ENOTDIR)
        change->state = AJ_HELD_ASIDE;
    return change->state != AJ_HELD_MOVING;
}

gboolean aj_lend(AjHeld *held, const GPtrArray *changes, GError **error)
{
    g_autoptr(GPtrArray) lent = g_ptr_array_new();
    g_autoptr(GError) failure = NULL;

    for (guint i = 0; i < changes->len; i++) {
        AjHeldChange *change = changes->pdata[i];

        if (change->state == AJ_HELD_ASIDE && *change->digests[AJ_HELD_WANTED] != '?' &&
            project_has(change, AJ_HELD_BASE)) {
            change->state = AJ_HELD_MOVING;
            g_ptr_array_add(lent, change);
        }
    }
    if (lent->len == 0)
        return TRUE;
    if (!aj_held_save(held, error))
        return FALSE;

    for (int is_removal = TRUE; is_removal >= FALSE; is_removal--)
        for (guint i = 0; i < lent->len; i++)
            if (is_missing(lent->pdata[i], AJ_HELD_WANTED) == is_removal &&
                !lend_one(held, lent->pdata[i], is_removal))
                note_failure(&failure, "show the jail its change to", lent->pdata[i]);
    return save_and_report(held, &failure, error);
}

static gboolean merge_config(const AjHeld *held, const AjHeldChange *change, GError **error)
{
    g_autofree char *base_file = aj_held_file(held, change, AJ_HELD_BASE);
    g_autofree char *wanted_file = aj_held_file(held, change, AJ_HELD_WANTED);
    g_autoptr(GString) base = aj_tree_read(AT_FDCWD, base_file, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GString) wanted = aj_tree_read(AT_FDCWD, wanted_file, AJ_GIT_CONFIG_MAX_BYTES);

    if (base == NULL || wanted == NULL)
        return aj_fail_errno(error, "cannot read %s", base == NULL ? base_file : wanted_file);
    return aj_git_config_accept(change->path, base, wanted, change->kind == AJ_HELD_CONFIG, error);
}

static gboolean put_one_in_place(const AjHeld *held, const AjHeldChange *change, GError **error)
{
    g_autofree char *file = aj_held_file(held, change, AJ_HELD_WANTED);
    gboolean is_removal = is_missing(change, AJ_HELD_WANTED);

    if (change->kind == AJ_HELD_CONFIG ||
        (change->kind == AJ_HELD_STRIPPED && !project_has(change, AJ_HELD_BASE)))
        return merge_config(held, change, error);
    if (project_has(change, AJ_HELD_WANTED))
        return TRUE;

    aj_autofd int parent = is_removal ? -1 : open_parent(change->path);
    return ((is_removal || (parent >= 0 && exists(file))) && make_way(held, change, TRUE) &&
            (is_removal || aj_move(file, change->path))) ||
           aj_fail_errno(error, "cannot put %s in place", change->path);
}

static void accept_one(AjHeld *held, AjHeldChange *change, GPtrArray *done, GError **error)
{
    g_autofree char *mark = mark_of(held, change->digests[AJ_HELD_WANTED]);
    g_autofree char *file = aj_held_file(held, change, AJ_HELD_WANTED);

    /* The rebase has gone on, or an attempt that was killed has moved the file already. */
    if ((change->kind == AJ_HELD_REBASE && !project_has(change, AJ_HELD_BASE)) ||
        (!is_missing(change, AJ_HELD_WANTED) && !exists(file))) {
        aj_held_remove(held, change);
    } else if (put_one_in_place(held, change, error)) {
        unlink(mark);
        g_ptr_array_add(done, g_strdup(change->path));
        aj_held_remove(held, change);
    }
}

gboolean aj_put_in_place(AjHeld *held, const GPtrArray *changes, GPtrArray *done, GError **error)
{
    g_autoptr(GError) failure = NULL;

    for (int is_removal = TRUE; is_removal >= FALSE; is_removal--)
        for (guint i = 0; i < changes->len; i++)
            if (is_missing(changes->pdata[i], AJ_HELD_WANTED) == is_removal)
                accept_one(held, changes->pdata[i], done, failure == NULL ? &failure : NULL);
    return save_and_report(held, &failure, error);
}
