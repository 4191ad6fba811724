#include "guard/masks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/freezer.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "host/mount.h"
#include "jail/run_in_namespace.h"
#include "protocol/init_protocol.h"

enum {
    MAX_ATTEMPTS = 20,
};

struct AjMasks {
    const AjRunContext *run;
    const int *handles;
    GHashTable *unplaced; /* the paths of the masks that found no file to cover in a review */
    GHashTable *pinned; /* path → a descriptor, which keeps the inode number from being reused */
    GHashTable *watched_names;
};

/* A file that has lost its mask. */
typedef struct {
    const AjMount *mount;
    struct statx status;
    gboolean is_unchecked; /* the path could not be checked, so `status` is empty */
} Breach;

typedef struct {
    const AjMasks *masks;
    const GPtrArray *mounts;
    gboolean *was_covered; /* for each of `mounts`, in memory shared with the child process */
} Renewal;

/* A mask is a mount that hides a part of a host directory, or makes that part read-only. */
static GPtrArray *list_masks(const AjMasks *masks)
{
    const GPtrArray *mounts = masks->run->plan->layout->mounts;
    GPtrArray *list = g_ptr_array_new();

    for (guint i = 0; i < mounts->len; i++) {
        AjMount *mount = mounts->pdata[i];

        if (mount->container != NULL && mount->container->kind == AJ_MOUNT_HOST &&
            (mount->kind != AJ_MOUNT_HOST ||
             (aj_mount_is_writable_host(mount->container) && !aj_mount_is_writable_host(mount))) &&
            !g_hash_table_contains(masks->unplaced, mount->path))
            g_ptr_array_add(list, mount);
    }
    return list;
}

static void close_pinned(gpointer fd)
{
    aj_fd_clear(&(int){ GPOINTER_TO_INT(fd) });
}

static void hold_pin(gpointer path, gpointer unused, gpointer pinned)
{
    (void)unused;
    g_hash_table_insert(pinned, g_strdup(path),
                        GINT_TO_POINTER(aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW)));
}

AjMasks *aj_masks_new(const AjRunContext *run, const int *handles)
{
    AjMasks *masks = g_new(AjMasks, 1);

    *masks = (AjMasks){ run, handles, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_pinned),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };
    g_hash_table_foreach(run->plan->layout->pins, hold_pin, masks->pinned);
    return masks;
}

void aj_masks_free(AjMasks *masks)
{
    g_hash_table_unref(masks->unplaced);
    g_hash_table_unref(masks->pinned);
    g_hash_table_unref(masks->watched_names);
    g_free(masks);
}

static void watch_above(AjMasks *masks, AjDirectoryWatch *watch, const char *path, GHashTable *seen)
{
    g_autofree char *each = g_strdup(path);

    for (;;) {
        g_hash_table_add(masks->watched_names, g_path_get_basename(each));
        if (!aj_path_pop(each) || !g_hash_table_add(seen, g_strdup(each)) ||
            aj_layout_lookup(masks->run->plan->layout, each)->kind != AJ_MOUNT_HOST)
            return;

        aj_autofd int directory = aj_tree_open(AT_FDCWD, each, O_PATH | O_DIRECTORY);
        if (directory >= 0)
            aj_directory_watch_require(watch, directory, FALSE);
    }
}

void aj_masks_watch(AjMasks *masks, AjDirectoryWatch *watch, const GPtrArray *others)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) mounts = list_masks(masks);

    for (guint i = 0; i < mounts->len; i++)
        watch_above(masks, watch, ((const AjMount *)mounts->pdata[i])->path, seen);
    for (guint i = 0; i < others->len; i++)
        watch_above(masks, watch, others->pdata[i], seen);
}

gboolean aj_masks_watch_name(const AjMasks *masks, const char *name)
{
    return g_hash_table_contains(masks->watched_names, name);
}

/* Opens a path in the jail. Returns -1 on an error, and with errno 0 for a mount point. */
static int open_uncovered(const AjMasks *masks, const char *path, struct statx *status)
{
    aj_autofd int fd = aj_tree_open(masks->handles[AJ_HANDLE_ROOT], path + 1, O_PATH | O_NOFOLLOW);

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID, status) < 0)
        return -1;
    errno = 0;
    return status->stx_attributes & STATX_ATTR_MOUNT_ROOT ? -1 : aj_fd_steal(&fd);
}

/* After open_uncovered() gave -1: TRUE if it could not check, as beneath an unsearchable parent. */
static gboolean could_not_check(void)
{
    return errno == EACCES || errno == EMFILE || errno == ENFILE || errno == ENOMEM;
}

void aj_masks_begin(AjMasks *masks)
{
    g_autoptr(GPtrArray) mounts = list_masks(masks);

    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];
        struct statx status;

        if (!mount->container->is_overlaid)
            continue;

        aj_autofd int fd = open_uncovered(masks, mount->path, &status);
        if (fd >= 0 || errno != 0)
            g_hash_table_add(masks->unplaced, g_strdup(mount->path));
    }
}

static GArray *find_breaches(const AjMasks *masks, const GPtrArray *mounts)
{
    GArray *breaches = g_array_new(FALSE, FALSE, sizeof(Breach));

    for (guint i = 0; i < mounts->len; i++) {
        Breach breach = { .mount = mounts->pdata[i] };
        aj_autofd int fd = open_uncovered(masks, breach.mount->path, &breach.status);

        breach.is_unchecked = fd < 0 && could_not_check();
        if (fd >= 0 || breach.is_unchecked)
            g_array_append_val(breaches, breach);
    }
    return breaches;
}

/* If a parent directory was replaced too, binds it onto itself so that the jail cannot move it. */
static gboolean pin_again(const AjMasks *masks, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    gpointer held;
    struct statx now;
    struct stat before;

    if (!g_hash_table_lookup_extended(masks->pinned, parent, NULL, &held))
        return TRUE;
    if (!pin_again(masks, parent))
        return FALSE;

    aj_autofd int directory = open_uncovered(masks, parent, &now);
    if (directory < 0 ||
        (fstat(GPOINTER_TO_INT(held), &before) == 0 && before.st_ino == now.stx_ino))
        return TRUE;

    aj_autofd int tree = aj_mount_clone(directory, 0);
    return tree >= 0 && aj_mount_attach(tree, directory);
}

static gboolean cover(const Renewal *renewal, guint number)
{
    const AjMasks *masks = renewal->masks;
    const AjMount *mount = renewal->mounts->pdata[number];
    struct statx status;
    aj_autofd int target = open_uncovered(masks, mount->path, &status);

    if (target < 0)
        return !could_not_check();
    aj_fd_clear(&target);
    if (pin_again(masks, mount->path))
        target = open_uncovered(masks, mount->path, &status);

    /* In place of a private copy, the jail gets the new original to read. */
    gboolean shows_original =
        mount->kind == AJ_MOUNT_HOST || mount->grant->verdict == AJ_VERDICT_COPY;
    g_autofree char *name = aj_mount_source_name(mount->path);
    aj_autofd int source =
        shows_original ? dup(target)
                       : aj_tree_open(masks->handles[AJ_HANDLE_STAGING], name, O_PATH | O_NOFOLLOW);
    aj_autofd int tree = aj_mount_clone(source, MOUNT_ATTR_RDONLY | AJ_MOUNT_INERT);

    renewal->was_covered[number] = tree >= 0 && aj_mount_attach(tree, target);
    return renewal->was_covered[number];
}

static gboolean cover_all(gconstpointer data, int *fd, GError **error)
{
    const Renewal *renewal = data;

    (void)fd;
    for (guint i = 0; i < renewal->mounts->len; i++) {
        const AjMount *mount = renewal->mounts->pdata[i];

        /* The file may be replaced again meanwhile: one git command can do so several times. */
        for (int attempt = 1; !cover(renewal, i); attempt++)
            if (attempt == MAX_ATTEMPTS)
                return aj_fail(error, "%s was replaced from outside, and could not be masked again",
                               mount->path);
    }
    return TRUE;
}

/* The child reports which masks it renewed, since more files may be replaced while it works. */
static gboolean cover_from_inside(const AjMasks *masks, const GPtrArray *mounts, GPtrArray *renewed,
                                  GError **error)
{
    size_t size = mounts->len * sizeof(gboolean);
    Renewal renewal = {
        masks, mounts, mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
    };

    if (renewal.was_covered == MAP_FAILED)
        return aj_fail_errno(error, "a file was replaced from outside, and cannot be masked again");

    gboolean done = aj_run_in_namespace(masks->handles[AJ_HANDLE_MOUNT_NAMESPACE], cover_all,
                                        &renewal, NULL, error);

    for (guint i = 0; i < mounts->len; i++)
        if (renewal.was_covered[i])
            g_ptr_array_add(renewed, ((AjMount *)mounts->pdata[i])->path);
    munmap(renewal.was_covered, size);
    return done;
}

static gboolean leads_into(int directory, const char *link, const char *path)
{
    char target[PATH_MAX] = "";

    return readlinkat(directory, link, target, sizeof target - 1) > 0 &&
           aj_path_beneath(target, path);
}

/* The links in /proc/PID/fd cannot be read if a process is not dumpable, so fdinfo is read too. */
static gboolean has_open(int process, const Breach *breach)
{
    const char *path = breach->mount->path;
    aj_autofd int infos = aj_tree_open(process, "fdinfo", O_PATH);
    g_autoptr(GPtrArray) fds = aj_tree_list(infos);
    g_autoptr(GString) maps = aj_tree_read(process, "maps", 64 << 20);
    g_autofree char *mapped =
        g_strconcat(" ", path, S_ISDIR(breach->status.stx_mode) ? "/" : "\n", NULL);

    for (guint i = 0; fds != NULL && i < fds->len; i++) {
        g_autoptr(GString) info = aj_tree_read(infos, fds->pdata[i], 1 << 20);
        g_autofree char *link = g_build_filename("fd", fds->pdata[i], NULL);

        if (breach->is_unchecked && leads_into(process, link, path))
            return TRUE;
        if (info != NULL &&
            (guint64)aj_text_number_after_key(info->str, "mnt_id:") == breach->status.stx_mnt_id &&
            ((guint64)aj_text_number_after_key(info->str, "ino:") == breach->status.stx_ino ||
             leads_into(process, link, path)))
            return TRUE;
    }
    return leads_into(process, "cwd", path) || (maps != NULL && strstr(maps->str, mapped) != NULL);
}

/* Fails if the jail has the unmasked file open or mapped, or may have made a hard link to it. */
static gboolean check_not_held(const AjMasks *masks, const Breach *breach, GError **error)
{
    int proc = masks->handles[AJ_HANDLE_PROC];
    g_autoptr(GPtrArray) names = aj_tree_list(proc);
    gboolean is_held =
        names == NULL || (S_ISREG(breach->status.stx_mode) && breach->status.stx_nlink > 1 &&
                          breach->mount->grant->place.status.st_nlink == 1);

    /* A file with generated text, such as /etc/resolv.conf, is not masked to keep it secret. */
    if (breach->mount->grant->text != NULL)
        return TRUE;

    for (guint i = 0; !is_held && i < names->len; i++) {
        aj_autofd int process = g_ascii_isdigit(*(char *)names->pdata[i])
                                    ? aj_tree_open(proc, names->pdata[i], O_PATH)
                                    : -1;

        is_held = process >= 0 && has_open(process, breach);
    }
    return !is_held ||
           aj_fail(error,
                   "%s was replaced from outside, and the jail got hold of it before it "
                   "was masked again",
                   breach->mount->path);
}

gboolean aj_masks_renew(AjMasks *masks, GPtrArray *renewed, GError **error)
{
    int proc = masks->handles[AJ_HANDLE_PROC];
    g_auto(AjFrozen) frozen = { 0 };
    g_autoptr(GPtrArray) mounts = list_masks(masks);
    g_autoptr(GArray) first_seen = find_breaches(masks, mounts);

    if (first_seen->len == 0)
        return TRUE;

    /* Init is stopped too, or it would report that the command was suspended. */
    aj_freezer_stop_all(proc, 0, &frozen);
    aj_freezer_await(proc, &frozen);

    g_autoptr(GArray) breaches = find_breaches(masks, mounts);
    if (!cover_from_inside(masks, mounts, renewed, error))
        return FALSE;

    for (guint i = 0; i < breaches->len; i++)
        if (!check_not_held(masks, &g_array_index(breaches, Breach, i), error))
            return FALSE;
    aj_freezer_continue(proc, &frozen);
    return TRUE;
}
