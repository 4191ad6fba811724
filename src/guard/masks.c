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
#include "guard/breaches.h"
#include "host/mount.h"
#include "jail/builder.h"
#include "jail/run_in_namespace.h"
#include "protocol/init_protocol.h"

enum {
    MAX_ATTEMPTS = 20,
};

struct AjMasks {
    const AjRunContext *run;
    const int *handles;
    GPtrArray *added;     /* the masks that the plan lacks */
    GHashTable *unplaced; /* the paths of the masks that found no file to cover in a review */
    GHashTable *pinned; /* path → a descriptor, which keeps the inode number from being reused */
    GHashTable *watched_names;
    AjBreachCheck check;
};

typedef struct {
    const AjMasks *masks;
    const GPtrArray *mounts;
    AjBreach *covered; /* for each of `mounts`, in memory shared with the child process */
} Renewal;

static GPtrArray *list_masks(const AjMasks *masks)
{
    const GPtrArray *mounts = masks->run->plan->layout->mounts;
    GPtrArray *list = g_ptr_array_copy(masks->added, NULL, NULL);

    for (guint i = 0; i < mounts->len; i++) {
        AjMount *mount = mounts->pdata[i];

        if (aj_mount_is_mask(mount) && !g_hash_table_contains(masks->unplaced, mount->path))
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
    if (!g_hash_table_contains(pinned, path))
        g_hash_table_insert(pinned, g_strdup(path),
                            GINT_TO_POINTER(aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW)));
}

AjMasks *aj_masks_new(const AjRunContext *run, const int *handles, AjReportFunc report)
{
    AjMasks *masks = g_new(AjMasks, 1);

    *masks = (AjMasks){ run,
                        handles,
                        g_ptr_array_new(),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_pinned),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        { run, handles, report, NULL } };
    g_hash_table_foreach(run->plan->layout->pins, hold_pin, masks->pinned);
    return masks;
}

void aj_masks_free(AjMasks *masks)
{
    g_ptr_array_unref(masks->added);
    g_hash_table_unref(masks->unplaced);
    g_hash_table_unref(masks->pinned);
    g_hash_table_unref(masks->watched_names);
    aj_breach_check_clear(&masks->check);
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

const GPtrArray *aj_masks_list_added(const AjMasks *masks)
{
    return masks->added;
}

static gboolean is_not_pinned(gpointer path, G_GNUC_UNUSED gpointer fd, gpointer pins)
{
    return !g_hash_table_contains(pins, path);
}

void aj_masks_follow(AjMasks *masks, GPtrArray *added)
{
    GHashTable *pins = masks->run->plan->layout->pins;

    g_ptr_array_unref(masks->added);
    masks->added = g_ptr_array_ref(added);
    g_hash_table_foreach_remove(masks->pinned, is_not_pinned, pins);
    g_hash_table_foreach(pins, hold_pin, masks->pinned);
    g_hash_table_remove_all(masks->watched_names);
    aj_masks_begin(masks);
}

static GArray *find_breaches(const AjMasks *masks, const GPtrArray *mounts)
{
    GArray *breaches = g_array_new(FALSE, FALSE, sizeof(AjBreach));

    for (guint i = 0; i < mounts->len; i++) {
        AjBreach breach = { .mount = mounts->pdata[i] };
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

static int clone_source(const AjMasks *masks, const AjMount *mount, int target,
                        gboolean is_directory)
{
    int staging = masks->handles[AJ_HANDLE_STAGING];
    g_autofree char *name = aj_mount_source_name(mount->path);
    g_autofree char *in_memory = g_build_filename(AJ_MASKS_IN_MEMORY, name, NULL);
    gboolean fits = is_directory == mount->is_directory;
    aj_autofd int source = -1;

    /* In place of a private copy, the jail gets the new original to read. */
    if (mount->kind == AJ_MOUNT_HOST || mount->kind == AJ_MOUNT_GIT_HOOKS ||
        mount->grant->verdict == AJ_VERDICT_COPY)
        source = dup(target);
    else if (fits)
        source = mount->kind == AJ_MOUNT_REDACTED
                     ? aj_tree_open(masks->handles[AJ_HANDLE_MEMORY], in_memory, O_PATH)
                     : aj_tree_open(staging, name, O_PATH | O_NOFOLLOW);
    /* A private mount, and a mask that the plan lacks, have no source in staging. */
    if (source < 0)
        source = aj_tree_open(staging, is_directory ? AJ_SPARE_DIRECTORY : AJ_SPARE_FILE, O_PATH);
    return aj_mount_clone(source,
                          (mount->takes_edits && fits ? 0 : MOUNT_ATTR_RDONLY) | AJ_MOUNT_INERT);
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

    aj_autofd int tree = clone_source(masks, mount, target, S_ISDIR(status.stx_mode));
    if (tree < 0 || !aj_mount_attach(tree, target))
        return FALSE;
    /* The jail may have made a hard link until now. */
    renewal->covered[number] = (AjBreach){ .mount = mount };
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
    size_t size = mounts->len * sizeof(AjBreach);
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

gboolean aj_masks_need_renewal(const AjMasks *masks)
{
    g_autoptr(GPtrArray) mounts = list_masks(masks);
    g_autoptr(GArray) breaches = find_breaches(masks, mounts);

    return breaches->len > 0;
}

gboolean aj_masks_renew(AjMasks *masks, GPtrArray *renewed, AjFrozen *frozen, GError **error)
{
    int proc = masks->handles[AJ_HANDLE_PROC];
    g_autoptr(GPtrArray) mounts = list_masks(masks);
    g_autoptr(GArray) breaches = find_breaches(masks, mounts);

    if (breaches->len == 0)
        return TRUE;

    /* Init is stopped too, or it would report that the command was suspended. */
    if (frozen != NULL && aj_breaches_need_stop(breaches))
        aj_freezer_stop_promptly(proc, frozen);
    if (!cover_from_inside(masks, mounts, renewed, breaches, error))
        return FALSE;

    for (guint i = 0; i < breaches->len; i++)
        if (!aj_breach_check(&masks->check, &g_array_index(breaches, AjBreach, i), frozen, error))
            return FALSE;
    return TRUE;
}

/*
 * Pins the directories above a new mask as jail/root.c does, or the jail could move the file to
 * where the next run does not look.
 */
static gboolean pin_parents(gconstpointer data, int *fd, GError **error)
{
    const Renewal *renewal = data;
    const int *handles = renewal->masks->handles;
    const AjMount *mount = renewal->mounts->pdata[0];
    g_autofree char *above = g_strdup(mount->path);

    (void)fd;
    while (aj_path_pop(above) && strlen(above) > strlen(mount->container->path)) {
        aj_autofd int source = aj_tree_open(handles[AJ_HANDLE_ROOT], above + 1, O_PATH);
        struct stat status = { 0 };
        gboolean is_open = source >= 0 && fstat(source, &status) == 0;
        g_autofree char *place =
            is_open ? g_strdup_printf(AJ_MASKS_IN_MEMORY "/pin-%ju-%ju", (uintmax_t)status.st_dev,
                                      (uintmax_t)status.st_ino)
                    : NULL;

        /* The user has removed it since, or it is pinned already. */
        if ((!is_open || mkdirat(handles[AJ_HANDLE_MEMORY], place, S_IRWXU) < 0) &&
            (errno == ENOENT || errno == EEXIST))
            continue;

        aj_autofd int target =
            is_open ? aj_tree_open(handles[AJ_HANDLE_MEMORY], place, O_PATH) : -1;
        aj_autofd int spare = aj_tree_open(handles[AJ_HANDLE_STAGING], AJ_SPARE_DIRECTORY, O_PATH);
        aj_autofd int top = target < 0 ? -1 : aj_mount_clone(spare, MOUNT_ATTR_RDONLY);
        aj_autofd int pinned = top < 0 ? -1 : aj_mount_clone(source, 0);

        if ((pinned < 0 || !aj_mount_attach(pinned, target) || !aj_mount_attach(top, pinned)) &&
            errno != ENOENT)
            return aj_fail_errno(error, "%s could not be pinned against renaming", above);
    }
    return TRUE;
}

gboolean aj_masks_add(AjMasks *masks, const AjMount *mount, GError **error)
{
    g_autoptr(GPtrArray) one = g_ptr_array_new();
    g_autoptr(GPtrArray) covered = g_ptr_array_new();
    g_autoptr(GArray) breaches = g_array_new(FALSE, FALSE, sizeof(AjBreach));

    g_ptr_array_add(one, (gpointer)mount);
    g_ptr_array_add(masks->added, (gpointer)mount);
    return cover_from_inside(masks, one, covered, breaches, error) &&
           aj_run_in_namespace(masks->handles[AJ_HANDLE_MOUNT_NAMESPACE], pin_parents,
                               &(Renewal){ masks, one, NULL }, NULL, error);
}
