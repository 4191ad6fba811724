#include "checkpoint/roots.h"

#include <fcntl.h>

#include "checkpoint/scan.h"
#include "checkpoint/store.h"
#include "common/error.h"
#include "common/fd.h"

static gboolean is_same(const AjEntry *a, const AjEntry *b)
{
    return a->mode == 0 ? b->mode == 0
                        : aj_entry_has_same_status(a, b) && a->unsaved == b->unsaved &&
                              memcmp(&a->content, &b->content, sizeof a->content) == 0;
}

/* Returns for each root the name in the current directory that leads to it. */
static GPtrArray *names_towards(const AjScan *scan, char **roots, guint count)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < count; i++) {
        const char *rest = roots[i] + scan->path->len + 1;

        g_ptr_array_add(names, g_strndup(rest, strcspn(rest, "/")));
    }
    return names;
}

static gboolean scan_above(AjScan *scan, int fd, char **roots, guint count, const AjEntry *old,
                           AjEntry *entry);

/* Fills in the entry of a directory that has roots beneath it. Anything else counts as missing. */
static gboolean enter_above(AjScan *scan, int parent, char **roots, guint count, const AjEntry *old,
                            AjEntry *entry)
{
    aj_autofd int fd = openat(parent, entry->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    gsize length = scan->path->len;
    struct stat status;
    gboolean ok;

    if (fd < 0 || fstat(fd, &status) < 0) {
        scan->differs |= S_ISDIR(old->mode);
        return errno == ENOTDIR || aj_scan_note_failure(scan, entry);
    }
    *entry = (AjEntry){ entry->name, status.st_mode, .inode = status.st_ino };

    g_string_append(g_string_append_c(scan->path, '/'), entry->name);
    if (aj_leaves_out_directory(&scan->left_out, scan->path->str, fd, TRUE)) {
        ok = aj_scan_leave_out(entry, AJ_UNSAVED_REBUILT);
        scan->differs |= S_ISDIR(old->mode) && old->unsaved == AJ_SAVED;
    } else {
        ok = scan_above(scan, fd, roots, count, old, entry);
    }
    g_string_truncate(scan->path, length);
    return ok;
}

/* Lists only the names that lead to `roots`, which are sorted and lie beneath the directory. */
static gboolean scan_above(AjScan *scan, int fd, char **roots, guint count, const AjEntry *old,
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
        if (is_root ? !aj_scan_entry(scan, fd, old_child, &child)
                    : !enter_above(scan, fd, roots + first, end - first, old_child, &child))
            return FALSE;
        if (child.mode == 0 && child.unsaved != AJ_SAVED) {
            scan->differs = TRUE;
            return aj_scan_leave_out(entry, AJ_UNSAVED_UNREADABLE);
        }
        scan->differs |= is_root && !is_same(&child, old_child);
        if (child.mode != 0)
            aj_listing_append(bytes, &child);
    }
    return aj_scan_put_listing(scan, bytes, old, &before, entry);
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

/* The jail may have kept a file mapped, and written to it again without changing its times. */
static gint64 trusted_until(const AjTakeRequest *request, const AjCheckpoint *base)
{
    if (base == NULL)
        return 0;
    return request->about.kind == AJ_CHECKPOINT_END && request->also_cover != NULL
               ? MIN(base->time, request->also_cover->time)
               : base->time;
}

gboolean aj_scan_roots(AjCheckpointStore *store, const AjTakeRequest *request,
                       const AjCheckpoint *base, AjObjectId *top, gboolean *differs, GError **error)
{
    g_autoptr(GString) path = g_string_new(NULL);
    g_autoptr(GPtrArray) roots = g_ptr_array_new();
    g_autofree char *stores = g_path_get_dirname(store->directory);
    AjScan scan = { store->pack,
                    request,
                    { .store = store, .request = request },
                    .base_time = trusted_until(request, base),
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
