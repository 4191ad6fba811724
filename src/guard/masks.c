#include "guard/masks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/freezer.h"
#include "common/path.h"
#include "common/tree.h"
#include "guard/holders.h"
#include "host/mount.h"
#include "jail/mask_files.h"
#include "jail/run_in_namespace.h"
#include "protocol/init_protocol.h"

enum {
    MAX_ATTEMPTS = 20,
    CHECK_READERS_MS = 100,
};

struct AjMasks {
    const AjRunContext *run;
    const int *handles;
    GHashTable *unplaced; /* the paths of the masks that found no file to cover in a review */
    GHashTable *pinned; /* path → a descriptor, which keeps the inode number from being reused */
    GHashTable *watched_names;
    AjReportFunc report;
    GList *readers;
};

/* A file that has lost its mask. */
typedef struct {
    const AjMount *mount;
    struct statx status;
    gboolean is_unchecked; /* the path could not be checked, so `status` is empty */
} Breach;

/* The jail opened this file for reading while it had no mask, and could reopen it through /proc. */
typedef struct {
    AjMasks *masks;
    Breach breach;
    int lease;
    guint timer;
} Reader;

typedef struct {
    const AjMasks *masks;
    const GPtrArray *mounts;
    Breach *covered; /* for each of `mounts`, in memory shared with the child process */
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

static void reader_free(gpointer data)
{
    Reader *reader = data;

    g_source_remove(reader->timer);
    aj_fd_clear(&reader->lease);
    g_free(reader);
}

AjMasks *aj_masks_new(const AjRunContext *run, const int *handles, AjReportFunc report)
{
    AjMasks *masks = g_new(AjMasks, 1);

    *masks = (AjMasks){ run,
                        handles,
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_pinned),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        report,
                        NULL };
    g_hash_table_foreach(run->plan->layout->pins, hold_pin, masks->pinned);
    return masks;
}

void aj_masks_free(AjMasks *masks)
{
    g_hash_table_unref(masks->unplaced);
    g_hash_table_unref(masks->pinned);
    g_hash_table_unref(masks->watched_names);
    g_list_free_full(masks->readers, reader_free);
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
    gboolean shows_original = mount->kind == AJ_MOUNT_HOST || mount->kind == AJ_MOUNT_GIT_HOOKS ||
                              mount->grant->verdict == AJ_VERDICT_COPY;
    gboolean is_directory = S_ISDIR(status.stx_mode);
    g_autofree char *name = is_directory == mount->is_directory && mount->kind != AJ_MOUNT_PRIVATE
                                ? aj_mount_source_name(mount->path)
                                : g_strdup(is_directory ? AJ_SPARE_DIRECTORY : AJ_SPARE_FILE);
    aj_autofd int source =
        shows_original ? dup(target)
                       : aj_tree_open(masks->handles[AJ_HANDLE_STAGING], name, O_PATH | O_NOFOLLOW);
    aj_autofd int tree = aj_mount_clone(source, MOUNT_ATTR_RDONLY | AJ_MOUNT_INERT);

    if (tree < 0 || !aj_mount_attach(tree, target))
        return FALSE;
    /* The jail may have made a hard link until now. */
    renewal->covered[number] = (Breach){ .mount = mount };
    return statx(target, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID,
                 &renewal->covered[number].status) == 0;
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

/* Adds to `breaches` what the child covered, since more files may be replaced while it works. */
static gboolean cover_from_inside(const AjMasks *masks, const GPtrArray *mounts, GPtrArray *renewed,
                                  GArray *breaches, GError **error)
{
    size_t size = mounts->len * sizeof(Breach);
    Renewal renewal = {
        masks, mounts, mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
    };

    if (renewal.covered == MAP_FAILED)
        return aj_fail_errno(error, "a file was replaced from outside, and cannot be masked again");

    gboolean done = aj_run_in_namespace(masks->handles[AJ_HANDLE_MOUNT_NAMESPACE], cover_all,
                                        &renewal, NULL, error);

    for (guint i = 0; i < mounts->len; i++) {
        if (renewal.covered[i].mount == NULL)
            continue;
        g_ptr_array_add(renewed, renewal.covered[i].mount->path);
        g_array_append_val(breaches, renewal.covered[i]);
    }
    munmap(renewal.covered, size);
    return done;
}

/* A file with generated text, such as /etc/resolv.conf, is masked neither as secret nor as fixed.
 */
static gboolean is_wall(const AjMount *mount)
{
    return mount->grant != NULL && mount->grant->text == NULL;
}

/* Whoever has a directory open can write in it, so this is never true of one. */
static gboolean may_be_read(const Breach *breach)
{
    const AjGrant *grant = breach->mount->grant;

    return S_ISREG(breach->status.stx_mode) &&
           (aj_grant_shows_host(grant) || grant->verdict == AJ_VERDICT_COPY);
}

static gboolean needs_stop(const GArray *breaches)
{
    for (guint i = 0; i < breaches->len; i++) {
        const Breach *breach = &g_array_index(breaches, Breach, i);

        if (is_wall(breach->mount) && !may_be_read(breach))
            return TRUE;
    }
    return FALSE;
}

/*
 * Fails, with the jail stopped, if it may have a way to the unmasked file that the mask forbids.
 * `lease` may be -1. It is closed unless the jail still reads the file.
 */
static gboolean check_not_held(int proc, const Breach *breach, int *lease, AjFrozen *frozen,
                               GError **error)
{
    AjExposedFile file = { breach->mount->path, breach->status, breach->is_unchecked, FALSE };
    gboolean is_read = *lease >= 0 && aj_holders_include_jail(proc, &file);
    struct stat now = { .st_nlink = file.status.stx_nlink };

    if (*lease >= 0)
        fstat(*lease, &now);

    gboolean is_linked = S_ISREG(file.status.stx_mode) && now.st_nlink > 1 &&
                         breach->mount->grant->place.status.st_nlink == 1;

    /* The lease changes as soon as a writer waits for it. */
    if (is_linked || *lease < 0 || fcntl(*lease, F_GETLEASE) != F_RDLCK) {
        aj_freezer_stop_all(proc, 0, frozen);
        aj_freezer_await(proc, frozen);
        file.ignores_readers = may_be_read(breach) && *lease < 0;
        if (is_linked || aj_holders_include_jail(proc, &file))
            return aj_fail(error,
                           "%s was replaced from outside, and the jail got hold of it before it "
                           "was masked again",
                           file.path);
        is_read = FALSE;
    }
    if (!is_read)
        aj_fd_clear(lease);
    return TRUE;
}

static gboolean check_reader(gpointer data)
{
    Reader *reader = data;
    AjMasks *masks = reader->masks;
    int proc = masks->handles[AJ_HANDLE_PROC];
    g_auto(AjFrozen) frozen = { 0 };
    g_autoptr(GError) error = NULL;

    if (check_not_held(proc, &reader->breach, &reader->lease, &frozen, &error))
        aj_freezer_continue(proc, &frozen);
    else
        masks->report.fail(error, masks->report.data);
    if (error != NULL || reader->lease < 0) {
        masks->readers = g_list_remove(masks->readers, reader);
        reader_free(reader);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean check_breach(AjMasks *masks, const Breach *breach, AjFrozen *frozen, GError **error)
{
    if (!is_wall(breach->mount))
        return TRUE;

    aj_autofd int lease =
        may_be_read(breach) ? aj_holders_keep_writers_out(breach->mount->path) : -1;

    if (!check_not_held(masks->handles[AJ_HANDLE_PROC], breach, &lease, frozen, error))
        return FALSE;
    if (lease >= 0) {
        Reader *reader = g_new(Reader, 1);

        *reader = (Reader){ masks, *breach, aj_fd_steal(&lease),
                            g_timeout_add(CHECK_READERS_MS, check_reader, reader) };
        masks->readers = g_list_prepend(masks->readers, reader);
    }
    return TRUE;
}

gboolean aj_masks_renew(AjMasks *masks, GPtrArray *renewed, GError **error)
{
    int proc = masks->handles[AJ_HANDLE_PROC];
    g_auto(AjFrozen) frozen = { 0 };
    g_autoptr(GPtrArray) mounts = list_masks(masks);
    g_autoptr(GArray) breaches = find_breaches(masks, mounts);

    if (breaches->len == 0)
        return TRUE;

    /* Init is stopped too, or it would report that the command was suspended. */
    if (needs_stop(breaches))
        aj_freezer_stop_promptly(proc, &frozen);
    if (!cover_from_inside(masks, mounts, renewed, breaches, error))
        return FALSE;

    for (guint i = 0; i < breaches->len; i++)
        if (!check_breach(masks, &g_array_index(breaches, Breach, i), &frozen, error))
            return FALSE;
    aj_freezer_continue(proc, &frozen);
    return TRUE;
}
