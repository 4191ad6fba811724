#include "review/listing.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/process.h"
#include "common/tree.h"
#include "protocol/helper.h"
#include "store/record.h"

enum {
    LISTING_FORMAT = 1,
    MAX_DEPTH = 200,
};

/* The sorted hashes of the paths. Two paths with one hash can only cause a needless conflict. */
static const AjRecordVersion versions[] = { { "(uat)", NULL } };

static const guint64 empty_hash = G_GUINT64_CONSTANT(0xcbf29ce484222325);

/* FNV-1a. */
static guint64 hash_more(guint64 hash, const char *text)
{
    for (; *text != '\0'; text++)
        hash = (hash ^ (guchar)*text) * G_GUINT64_CONSTANT(0x100000001b3);
    return hash;
}

static int compare_hashes(gconstpointer a, gconstpointer b)
{
    return (*(const guint64 *)a > *(const guint64 *)b) -
           (*(const guint64 *)a < *(const guint64 *)b);
}

/* What cannot be read here cannot be changed by the jail either. */
static void add_directory(GArray *hashes, int parent, const char *name, guint64 hash,
                          const char *const *skipped, int depth)
{
    aj_autofd int fd = aj_tree_open(parent, name, O_RDONLY | O_DIRECTORY);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    if (directory == NULL)
        return;
    aj_fd_steal(&fd);
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        guint64 own = hash_more(hash_more(hash, "/"), entry->d_name);

        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        g_array_append_val(hashes, own);
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && depth < MAX_DEPTH &&
            !g_strv_contains(skipped, entry->d_name) &&
            !(strcmp(entry->d_name, "objects") == 0 && g_str_has_suffix(name, ".git")))
            add_directory(hashes, dirfd(directory), entry->d_name, own, skipped, depth + 1);
    }
    closedir(directory);
}

static void save(const AjReview *review, const char *const *skipped)
{
    g_autoptr(GArray) hashes = g_array_new(FALSE, FALSE, sizeof(guint64));
    const char *common = review->common_directory;

    for (guint i = 0; i < review->roots->len; i++)
        add_directory(hashes, AT_FDCWD, review->roots->pdata[i],
                      hash_more(empty_hash, review->roots->pdata[i]), skipped, 0);
    /* A grant may put the repository under review later in the run. */
    if (*common != '\0' && aj_path_find_above(review->roots, common) < 0)
        add_directory(hashes, AT_FDCWD, common, hash_more(empty_hash, common), skipped, 0);
    g_array_sort(hashes, compare_hashes);

    GVariant *all = g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, hashes->data, hashes->len,
                                              sizeof(guint64));
    aj_record_save(review->directory, "listing", g_variant_new("(u@at)", LISTING_FORMAT, all),
                   NULL);
}

gboolean aj_listing_start(const AjReview *review, const char *const *skipped, GPid *child,
                          GError **error)
{
    g_autofree char *old = g_build_filename(review->directory, "listing", NULL);
    pid_t parent = getpid();

    if ((unlink(old) < 0 && errno != ENOENT) || (*child = aj_process_fork_detached(NULL, 0)) < 0)
        return aj_fail_errno(error, "cannot start to list the files in %s", review->project);
    if (*child > 0)
        return TRUE;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
        save(review, skipped);
    _exit(0);
}

void aj_listing_stop(GPid child)
{
    /* If our caller ignored SIGCHLD, the child may be gone, and its id another's. */
    if (child > 0 && waitpid(child, NULL, WNOHANG) == 0)
        aj_helper_kill(&child);
}

GVariant *aj_listing_load(const AjReview *review, GError **error)
{
    if (!aj_tree_has(review->directory, "listing"))
        return g_variant_ref_sink(g_variant_new_array(G_VARIANT_TYPE_UINT64, NULL, 0));

    g_autoptr(GVariant) record = aj_record_load(review->directory, "listing", versions, error);
    return record == NULL ? NULL : g_variant_get_child_value(record, 1);
}

gboolean aj_listing_has(GVariant *listing, const char *path)
{
    guint64 hash = hash_more(empty_hash, path);
    gsize count;
    const guint64 *hashes = g_variant_get_fixed_array(listing, &count, sizeof hash);

    return count > 0 && bsearch(&hash, hashes, count, sizeof hash, compare_hashes) != NULL;
}
