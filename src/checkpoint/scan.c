#include "checkpoint/scan.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "checkpoint/content.h"
#include "checkpoint/left_out.h"
#include "checkpoint/listing.h"
#include "checkpoint/store.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

#define SECOND G_GINT64_CONSTANT(1000000000)

enum {
    /* Each level holds a descriptor, and the usual limit is 1024. */
    MAX_DEPTH = 512,
    MAX_ATTEMPTS = 3,
    FILES_PER_PROGRESS = 256,
    PAGE_BYTES = 4096,
};

typedef struct {
    AjPack *pack;
    const AjTakeRequest *request;
    AjLeftOut left_out;
    gint64 base_time;
    struct stat stores; /* the directory of all stores, which is never saved */
    GString *path;
    guint depth; /* beneath the root */
    guint files;
    gint64 bytes;
    gboolean differs;
    GError **error;
} Scan;

static gboolean scan_entry(Scan *scan, int parent, const AjEntry *old, AjEntry *entry);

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

static gboolean has_same_status(const AjEntry *a, const AjEntry *b)
{
    return a->mode == b->mode && a->inode == b->inode && a->size == b->size &&
           a->modified == b->modified && a->changed == b->changed;
}

/*
 * A file's times do not show a second write in the same clock tick, or the rest of a long write. So
 * they count only if they were old when the base was begun. A write through mmap() does not show
 * until the page has gone to disk, so a file of whole pages, such as a database, must be older.
 */
static gboolean is_unchanged(const Scan *scan, const AjEntry *old, const AjEntry *entry)
{
    gboolean may_be_mapped =
        S_ISREG(entry->mode) && entry->size > 0 && entry->size % PAGE_BYTES == 0;

    return has_same_status(old, entry) && old->unsaved == AJ_SAVED && old->changed != 0 &&
           old->changed < scan->base_time - (may_be_mapped ? 40 : 2) * SECOND;
}

/* Records why an entry could not be read, from errno. Returns FALSE if that should end the scan. */
static gboolean note_failure(Scan *scan, AjEntry *entry)
{
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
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
static int open_entry(const Scan *scan, int parent, AjEntry *entry, struct stat *status)
{
    struct open_how how = {
        .flags =
            O_RDONLY | O_CLOEXEC | (S_ISDIR(entry->mode) ? O_DIRECTORY : O_NONBLOCK | O_NOCTTY),
        .resolve = RESOLVE_NO_SYMLINKS | (scan->depth > 0 ? RESOLVE_NO_XDEV : 0),
    };
    aj_autofd int fd = syscall(SYS_openat2, parent, entry->name, &how, sizeof how);

    if (fd < 0 || fstat(fd, status) < 0)
        return -1;
    if ((status->st_mode & S_IFMT) != (entry->mode & S_IFMT)) {
        errno = EINVAL;
        return -1;
    }
    fill(entry, status);
    return aj_fd_steal(&fd);
}

static gboolean scan_file(Scan *scan, int parent, AjEntry *entry)
{
    struct stat status;
    aj_autofd int fd = open_entry(scan, parent, entry, &status);

    if (fd < 0)
        return note_failure(scan, entry);
    scan->bytes += MIN(entry->size, status.st_blocks * 512);
    return aj_content_put_file(scan->pack, fd, entry, scan->error);
}

static gboolean scan_link(Scan *scan, int parent, AjEntry *entry)
{
    g_autofree char *target = g_malloc(PATH_MAX);
    gssize length = readlinkat(parent, entry->name, target, PATH_MAX);

    if (length < 0)
        return note_failure(scan, entry);
    entry->size = length;
    return aj_content_put(scan->pack, target, length, &entry->content, scan->error);
}

/* Its times are dropped, so that work in it does not count as a change. */
static gboolean leave_out_directory(AjEntry *entry, AjUnsaved why)
{
    *entry = (AjEntry){ entry->name, entry->mode, .inode = entry->inode, .unsaved = why };
    return TRUE;
}

static gboolean put_listing(Scan *scan, const GString *bytes, const AjEntry *old,
                            const AjListing *old_listing, AjEntry *entry)
{
    if (bytes->len == 0 || !g_string_equal(bytes, old_listing->bytes))
        return aj_content_put(scan->pack, bytes->str, bytes->len, &entry->content, scan->error);
    entry->content = old->content;
    return TRUE;
}

static GPtrArray *names_of(const AjListing *listing)
{
    GPtrArray *names = g_ptr_array_sized_new(listing->entries->len);

    for (guint i = 0; i < listing->entries->len; i++)
        g_ptr_array_add(names, (char *)g_array_index(listing->entries, AjEntry, i).name);
    return names;
}

static gboolean scan_directory(Scan *scan, int parent, const AjEntry *old, AjEntry *entry)
{
    g_auto(AjListing) before = { 0 };
    gboolean may_have_tag = FALSE;
    struct stat status;

    if (scan->depth >= MAX_DEPTH)
        return leave_out_directory(entry, AJ_UNSAVED_UNREADABLE);

    aj_autofd int fd = open_entry(scan, parent, entry, &status);
    if (fd < 0)
        return note_failure(scan, entry);
    if (status.st_dev == scan->stores.st_dev && status.st_ino == scan->stores.st_ino)
        return leave_out_directory(entry, AJ_UNSAVED_UNREADABLE);
    if (!aj_listing_read(scan->pack, old, &before, scan->error))
        return FALSE;

    gboolean has_old_names = is_unchanged(scan, old, entry);
    g_autoptr(GPtrArray) names = NULL;
    if (old->unsaved != AJ_UNSAVED_REBUILT)
        names = has_old_names ? names_of(&before) : aj_tree_list(fd);
    for (guint i = 0; names != NULL && i < names->len; i++)
        may_have_tag |= aj_is_rebuilt_tag(names->pdata[i]);
    if (aj_leaves_out_directory(&scan->left_out, scan->path->str, fd, may_have_tag || !names))
        return leave_out_directory(entry, AJ_UNSAVED_REBUILT);
    if (names == NULL && (names = aj_tree_list(fd)) == NULL)
        return note_failure(scan, entry);

    g_autoptr(GString) bytes = g_string_sized_new(before.bytes->len);
    for (guint i = 0; i < names->len; i++) {
        AjEntry child = { .name = names->pdata[i] };
        const AjEntry *old_child = has_old_names ? &g_array_index(before.entries, AjEntry, i)
                                                 : aj_listing_find(&before, child.name);

        scan->depth++;
        gboolean ok = scan_entry(scan, fd, old_child, &child);
        scan->depth--;
        if (!ok)
            return FALSE;
        /* Not even its type is known, so the listing would be wrong without it. */
        if (child.mode == 0 && child.unsaved != AJ_SAVED)
            return leave_out_directory(entry, AJ_UNSAVED_UNREADABLE);
        if (child.mode != 0)
            aj_listing_append(bytes, &child);
    }
    return put_listing(scan, bytes, old, &before, entry);
}

static gboolean scan_once(Scan *scan, int parent, const AjEntry *old, AjEntry *entry)
{
    struct stat status;

    *entry = (AjEntry){ .name = entry->name };
    if (fstatat(parent, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return note_failure(scan, entry);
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

/* Fills in `entry`, which has its name. */
static gboolean scan_entry(Scan *scan, int parent, const AjEntry *old, AjEntry *entry)
{
    gsize length = scan->path->len;
    gint64 bytes = scan->bytes;
    gboolean ok;
    int attempt = 0;

    g_string_append(g_string_append_c(scan->path, '/'), entry->name);
    /* It may have been replaced by something of another type between two calls. */
    do
        ok = scan_once(scan, parent, old, entry);
    while (ok && entry->unsaved == AJ_UNSAVED_UNREADABLE && entry->changed != 0 &&
           ++attempt < MAX_ATTEMPTS);
    g_string_truncate(scan->path, length);

    if (scan->request->progress != NULL &&
        (++scan->files % FILES_PER_PROGRESS == 0 || scan->bytes >> 20 != bytes >> 20))
        scan->request->progress(scan->files, scan->bytes, scan->request->data);
    return ok;
}

static gboolean is_same(const AjEntry *a, const AjEntry *b)
{
    return a->mode == 0 ? b->mode == 0
                        : has_same_status(a, b) && a->unsaved == b->unsaved &&
                              memcmp(&a->content, &b->content, sizeof a->content) == 0;
}

/* Returns for each root the name in the current directory that leads to it. */
static GPtrArray *names_towards(const Scan *scan, char **roots, guint count)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < count; i++) {
        const char *rest = roots[i] + scan->path->len + 1;

        g_ptr_array_add(names, g_strndup(rest, strcspn(rest, "/")));
    }
    return names;
}

static gboolean scan_above(Scan *scan, int fd, char **roots, guint count, const AjEntry *old,
                           AjEntry *entry);

/* Fills in the entry of a directory that has roots beneath it. Anything else counts as missing. */
static gboolean enter_above(Scan *scan, int parent, char **roots, guint count, const AjEntry *old,
                            AjEntry *entry)
{
    aj_autofd int fd = openat(parent, entry->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    gsize length = scan->path->len;
    struct stat status;
    gboolean ok;

    if (fd < 0 || fstat(fd, &status) < 0) {
        scan->differs |= S_ISDIR(old->mode);
        return errno == ENOTDIR || note_failure(scan, entry);
    }
    *entry = (AjEntry){ entry->name, status.st_mode, .inode = status.st_ino };

    g_string_append(g_string_append_c(scan->path, '/'), entry->name);
    if (aj_leaves_out_directory(&scan->left_out, scan->path->str, fd, TRUE)) {
        ok = leave_out_directory(entry, AJ_UNSAVED_REBUILT);
        scan->differs |= S_ISDIR(old->mode) && old->unsaved == AJ_SAVED;
    } else {
        ok = scan_above(scan, fd, roots, count, old, entry);
    }
    g_string_truncate(scan->path, length);
    return ok;
}

/* Lists only the names that lead to `roots`, which are sorted and lie beneath the directory. */
static gboolean scan_above(Scan *scan, int fd, char **roots, guint count, const AjEntry *old,
                           AjEntry *entry)
{
    g_autoptr(GPtrArray) names = names_towards(scan, roots, count);
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_auto(AjListing) before = { 0 };

    if (!aj_listing_read(scan->pack, old, &before, scan->error))
        return FALSE;
    for (guint first = 0, end = 0; first < count; first = end) {
        AjEntry child = { .name = names->pdata[first] };
        const AjEntry *old_child = aj_listing_find(&before, child.name);
        gboolean is_root = strchr(roots[first] + scan->path->len + 1, '/') == NULL;

        while (end < count && strcmp(names->pdata[end], child.name) == 0)
            end++;
        if (is_root ? !scan_entry(scan, fd, old_child, &child)
                    : !enter_above(scan, fd, roots + first, end - first, old_child, &child))
            return FALSE;
        if (child.mode == 0 && child.unsaved != AJ_SAVED) {
            scan->differs = TRUE;
            return leave_out_directory(entry, AJ_UNSAVED_UNREADABLE);
        }
        scan->differs |= is_root && !is_same(&child, old_child);
        if (child.mode != 0)
            aj_listing_append(bytes, &child);
    }
    return put_listing(scan, bytes, old, &before, entry);
}

/* Orders paths as a walk meets them: a slash comes before any other byte. */
static int compare_paths(gconstpointer a, gconstpointer b)
{
    const guint8 *x = *(const guint8 *const *)a;
    const guint8 *y = *(const guint8 *const *)b;

    for (; *x != '\0' && *x == *y; x++)
        y++;
    return (*x == '/' ? 1 : *x * 2) - (*y == '/' ? 1 : *y * 2);
}

gboolean aj_scan(AjCheckpointStore *store, const AjTakeRequest *request, const AjCheckpoint *base,
                 AjObjectId *top, gboolean *differs, GError **error)
{
    g_autoptr(GString) path = g_string_new(NULL);
    g_autoptr(GPtrArray) roots = g_ptr_array_new();
    g_autofree char *stores = g_path_get_dirname(store->directory);
    Scan scan = { store->pack,
                  request,
                  { .store = store, .request = request },
                  .base_time = base == NULL ? 0 : base->time,
                  .path = path,
                  .error = error };
    aj_autofd int fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    AjEntry old = base == NULL ? (AjEntry){ 0 } : aj_checkpoint_top(base);
    AjEntry entry = { 0 };

    if (fd < 0 || stat(stores, &scan.stores) < 0)
        return aj_fail_errno(error, "cannot open %s", fd < 0 ? "/" : stores);
    for (guint i = 0; i < request->about.roots->len; i++) {
        char *root = request->about.roots->pdata[i];
        g_autofree char *plain = g_canonicalize_filename(root, "/");

        if (strcmp(root, plain) != 0 || root[1] == '\0' || root[1] == '/')
            return aj_fail(error, "cannot take a checkpoint of %s; name a path beneath /", root);
        g_ptr_array_add(roots, root);
    }
    g_ptr_array_sort(roots, compare_paths);

    gboolean ok = scan_above(&scan, fd, (char **)roots->pdata, roots->len, &old, &entry);
    aj_left_out_clear(&scan.left_out);
    *top = entry.content;
    *differs = scan.differs;
    return ok && (entry.unsaved == AJ_SAVED || aj_fail(error, "cannot read /; check its mode"));
}
