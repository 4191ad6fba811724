#include "checkpoint/scan.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "checkpoint/content.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

#define SECOND G_GINT64_CONSTANT(1000000000)

enum {
    LEASE_TRIES = 500,
    LEASE_PAUSE_US = 2000,
    /* Each level holds a descriptor, and the usual limit is 1024. */
    MAX_DEPTH = 512,
    /* Beyond this depth, running out of descriptors costs only that directory. */
    USUAL_DEPTH = 64,
    MAX_ATTEMPTS = 3,
    FILES_PER_PROGRESS = 256,
    BYTES_PER_PROGRESS = 1 << 20,
    PAGE_BYTES = 4096,
};

static void fill(AjEntry *entry, const struct stat *status)
{
    *entry = (AjEntry){ .name = entry->name,
                        .mode = status->st_mode,
                        .links = status->st_nlink,
                        .inode = status->st_ino,
                        .size = status->st_size,
                        .modified = aj_nanoseconds(&status->st_mtim),
                        .changed = aj_nanoseconds(&status->st_ctim) };
}

gboolean aj_entry_has_same_status(const AjEntry *a, const AjEntry *b)
{
    return a->mode == b->mode && a->inode == b->inode && a->size == b->size &&
           a->modified == b->modified && a->changed == b->changed;
}

/*
 * A file's times do not show a second write in the same clock tick, or the rest of a long write. So
 * they count only if they were old when the base was begun. A write through mmap() does not show
 * until the page has gone to disk, so a file of whole pages, such as a database, must be older.
 */
static gboolean is_unchanged(const AjScan *scan, const AjEntry *old, const AjEntry *entry)
{
    gboolean may_be_mapped =
        S_ISREG(entry->mode) && entry->size > 0 && entry->size % PAGE_BYTES == 0;

    /* On tmpfs such a write may never show, so each run ends by reading every file. */
    if (S_ISREG(entry->mode) && scan->file_system == TMPFS_MAGIC &&
        scan->request->about.kind == AJ_CHECKPOINT_END)
        return FALSE;
    return aj_entry_has_same_status(old, entry) && old->unsaved == AJ_SAVED && old->changed != 0 &&
           old->changed < scan->base_time - (may_be_mapped ? 40 : 2) * SECOND;
}

gboolean aj_scan_note_failure(AjScan *scan, AjEntry *entry)
{
    if ((errno == EMFILE && scan->depth < USUAL_DEPTH) || errno == ENFILE || errno == ENOMEM) {
        aj_fail_errno(scan->error, "cannot read %s", scan->path->str);
        aj_error_add_cure(scan->error, "raise that limit, and try again");
        return FALSE;
    }
    if (errno == ENOENT)
        entry->mode = 0;
    else
        entry->unsaved = AJ_UNSAVED_UNREADABLE;
    return TRUE;
}

/* Opens the entry, and brings it up to date. Only a root may be a mount point. */
static int open_entry(const AjScan *scan, int parent, AjEntry *entry, struct stat *status)
{
    struct open_how how = {
        .flags =
            O_RDONLY | O_CLOEXEC | (S_ISDIR(entry->mode) ? O_DIRECTORY : O_NONBLOCK | O_NOCTTY),
        .resolve = RESOLVE_NO_SYMLINKS | (scan->depth > 0 ? RESOLVE_NO_XDEV : 0),
    };
    aj_autofd int fd = -1;

    /* A lease, such as the guard's on a HEAD, is given up soon after the first try. */
    for (int tries = 1; (fd = syscall(SYS_openat2, parent, entry->name, &how, sizeof how)) < 0 &&
                        errno == EWOULDBLOCK && tries < LEASE_TRIES;
         tries++)
        g_usleep(LEASE_PAUSE_US);
    if (fd < 0 || fstat(fd, status) < 0)
        return -1;
    if ((status->st_mode & S_IFMT) != (entry->mode & S_IFMT)) {
        errno = EINVAL;
        return -1;
    }
    fill(entry, status);
    return aj_fd_steal(&fd);
}

static void report_progress(const AjScan *scan)
{
    if (scan->request->progress != NULL)
        scan->request->progress(scan->files, scan->bytes, scan->request->data);
}

static void count_bytes(gint64 more_bytes, gpointer data)
{
    AjScan *scan = data;

    scan->bytes += more_bytes;
    if (scan->bytes % BYTES_PER_PROGRESS < more_bytes)
        report_progress(scan);
}

static gboolean scan_file(AjScan *scan, int parent, AjEntry *entry)
{
    struct stat status;
    aj_autofd int fd = open_entry(scan, parent, entry, &status);

    if (fd < 0)
        return aj_scan_note_failure(scan, entry);
    return aj_content_put_file(scan->pack, fd, entry, count_bytes, scan, scan->error);
}

static gboolean scan_link(AjScan *scan, int parent, AjEntry *entry)
{
    g_autofree char *target = g_malloc(PATH_MAX);
    gssize length = readlinkat(parent, entry->name, target, PATH_MAX);

    if (length < 0)
        return aj_scan_note_failure(scan, entry);
    entry->size = length;
    return aj_content_put(scan->pack, target, length, &entry->content, scan->error);
}

gboolean aj_scan_leave_out(AjEntry *entry, AjUnsaved why)
{
    *entry = (AjEntry){ entry->name, entry->mode, .inode = entry->inode, .unsaved = why };
    return TRUE;
}

gboolean aj_scan_put_listing(AjScan *scan, const GString *bytes, const AjEntry *old,
                             const AjListing *old_listing, AjEntry *entry)
{
    if (bytes->len == 0 || !g_string_equal(bytes, old_listing->bytes))
        return aj_content_put(scan->pack, bytes->str, bytes->len, &entry->content, scan->error);
    entry->content = old->content;
    return TRUE;
}

/* On others, such as FAT and some of FUSE, a new name may leave its directory's times alone. */
static gboolean keeps_directory_times(guint32 type)
{
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC;
}

static GPtrArray *names_of(const AjListing *listing)
{
    GPtrArray *names = g_ptr_array_sized_new(listing->entries->len);

    for (guint i = 0; i < listing->entries->len; i++)
        g_ptr_array_add(names, (char *)g_array_index(listing->entries, AjEntry, i).name);
    return names;
}

static gboolean scan_directory(AjScan *scan, int parent, const AjEntry *old, AjEntry *entry)
{
    g_auto(AjListing) before = { 0 };
    gboolean may_have_tag = FALSE;
    struct statfs system;
    struct stat status;

    if (scan->depth >= MAX_DEPTH)
        return aj_scan_leave_out(entry, AJ_UNSAVED_UNREADABLE);

    aj_autofd int fd = open_entry(scan, parent, entry, &status);
    if (fd < 0)
        return aj_scan_note_failure(scan, entry);
    if (status.st_dev == scan->stores.st_dev && status.st_ino == scan->stores.st_ino)
        return aj_scan_leave_out(entry, AJ_UNSAVED_UNREADABLE);
    if (!aj_listing_read(scan->pack, old, &before, scan->error))
        return FALSE;

    if (scan->depth == 0)
        scan->file_system = fstatfs(fd, &system) == 0 ? system.f_type : 0;

    gboolean has_old_names =
        keeps_directory_times(scan->file_system) && is_unchanged(scan, old, entry);
    g_autoptr(GPtrArray) names = NULL;
    if (old->unsaved != AJ_UNSAVED_REBUILT)
        names = has_old_names ? names_of(&before) : aj_tree_list(fd);
    for (guint i = 0; names != NULL && i < names->len; i++)
        may_have_tag |= aj_is_rebuilt_tag(names->pdata[i]);
    if (aj_leaves_out_directory(&scan->left_out, scan->path->str, fd, may_have_tag || !names))
        return aj_scan_leave_out(entry, AJ_UNSAVED_REBUILT);
    if (names == NULL && (names = aj_tree_list(fd)) == NULL)
        return aj_scan_note_failure(scan, entry);

    g_autoptr(GString) bytes = g_string_sized_new(before.bytes->len);
    for (guint i = 0; i < names->len; i++) {
        AjEntry child = { .name = names->pdata[i] };
        const AjEntry *old_child = has_old_names ? &g_array_index(before.entries, AjEntry, i)
                                                 : aj_listing_find(&before, child.name);

        scan->depth++;
        gboolean ok = aj_scan_entry(scan, fd, old_child, &child);
        scan->depth--;
        if (!ok)
            return FALSE;
        /* Not even its type is known, so the listing would be wrong without it. */
        if (child.mode == 0 && child.unsaved != AJ_SAVED)
            return aj_scan_leave_out(entry, AJ_UNSAVED_UNREADABLE);
        if (child.mode != 0)
            aj_listing_append(bytes, &child);
    }
    return aj_scan_put_listing(scan, bytes, old, &before, entry);
}

static gboolean scan_once(AjScan *scan, int parent, const AjEntry *old, AjEntry *entry)
{
    struct stat status;

    *entry = (AjEntry){ .name = entry->name };
    if (fstatat(parent, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return aj_scan_note_failure(scan, entry);
    fill(entry, &status);

    if (S_ISDIR(entry->mode))
        return scan_directory(scan, parent, old, entry);
    if (entry->size > AJ_LARGE_FILE_BYTES &&
        aj_leaves_out_large_file(&scan->left_out, scan->path->str))
        entry->unsaved = AJ_UNSAVED_LARGE;
    else if (is_unchanged(scan, old, entry))
        entry->content = old->content;
    else if (S_ISREG(entry->mode))
        return scan_file(scan, parent, entry);
    else if (S_ISLNK(entry->mode))
        return scan_link(scan, parent, entry);
    return TRUE;
}

gboolean aj_scan_entry(AjScan *scan, int parent, const AjEntry *old, AjEntry *entry)
{
    gsize length = scan->path->len;
    gboolean ok;
    int attempt = 0;

    g_string_append(g_string_append_c(scan->path, '/'), entry->name);
    /* It may have been replaced by something of another type between two calls. */
    do
        ok = scan_once(scan, parent, old, entry);
    while (ok && entry->unsaved == AJ_UNSAVED_UNREADABLE && entry->changed != 0 &&
           ++attempt < MAX_ATTEMPTS);
    g_string_truncate(scan->path, length);

    if (++scan->files % FILES_PER_PROGRESS == 0)
        report_progress(scan);
    return ok;
}
