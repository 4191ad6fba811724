#include "guard/old_commits.h"

#include <fcntl.h>

#include "changes/differ.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/refs.h"
#include "git/repository.h"
#include "guard/aside.h"

enum {
    /* Each costs time at every start. The others count only if the run leaves them alone. */
    MAX_FIRST_REFS = 64,
    MAX_LAST_REFS = 10000,
    MAX_REF_BYTES = 1024,
    MAX_COMMITS = 5000,
};

/* Adds the ids in the loose refs at or beneath `path` that last changed before the time `limit`. */
static void add_loose(const char *path, gint64 limit, guint *budget, GPtrArray *tips)
{
    aj_autofd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return;

    g_autoptr(GString) text = S_ISREG(status.st_mode) ? aj_fd_read_all(fd, MAX_REF_BYTES) : NULL;
    g_autofree char *value = text == NULL ? NULL : aj_refs_parse_loose(text);
    g_autoptr(GDir) listing = S_ISDIR(status.st_mode) ? g_dir_open(path, 0, NULL) : NULL;

    if (aj_git_is_object_id(value) && aj_nanoseconds(&status.st_ctim) < limit)
        g_ptr_array_add(tips, g_steal_pointer(&value));
    for (const char *name;
         listing != NULL && *budget > 0 && (name = g_dir_read_name(listing)) != NULL;) {
        g_autofree char *child = g_build_filename(path, name, NULL);

        --*budget;
        add_loose(child, limit, budget, tips);
    }
}

void aj_old_commits_record(AjInventory *inventory)
{
    static const char *const places[] = { "refs/stash", "refs/heads", "refs/remotes" };
    guint budget = MAX_FIRST_REFS;

    if (*inventory->git_directory == '\0')
        return;

    g_autofree char *common = aj_repository_common_directory(inventory->git_directory);
    g_autofree char *head = g_build_filename(inventory->git_directory, "HEAD", NULL);

    add_loose(head, G_MAXINT64, &budget, inventory->lists[AJ_LIST_TIPS]);
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(common, places[i], NULL);

        add_loose(path, G_MAXINT64, &budget, inventory->lists[AJ_LIST_TIPS]);
    }
}

/* A ref whose file is older than the run is as it was at the start. */
static GPtrArray *list_tips(const AjInventory *inventory, const char *common, AjRefs *refs)
{
    GPtrArray *tips =
        g_ptr_array_copy(inventory->lists[AJ_LIST_TIPS], (GCopyFunc)(void *)g_strdup, NULL);
    g_autofree char *loose = g_build_filename(common, "refs", NULL);
    g_autofree char *packed = g_build_filename(common, "packed-refs", NULL);
    g_autoptr(GList) ids = g_hash_table_get_values(aj_refs_packed(refs));
    gint64 limit = MIN(inventory->started, inventory->busy_since);
    struct stat status;

    add_loose(loose, limit, &(guint){ MAX_LAST_REFS }, tips);
    if (lstat(packed, &status) == 0 && aj_nanoseconds(&status.st_ctim) < limit)
        for (const GList *id = ids; id != NULL; id = id->next)
            g_ptr_array_add(tips, g_strdup(id->data));
    return tips;
}

/* A file in a worktree inside the project is looked up by its path in that worktree. */
static const char *path_in_checkout(const AjInventory *inventory, const char *path)
{
    g_autofree char *top =
        aj_repository_find_checkout(inventory->project, inventory->git_directory);
    g_autofree char *checkout = g_strdup(path);

    while (aj_path_pop(checkout) && aj_path_beneath(checkout, top) != NULL)
        if (aj_tree_has(checkout, ".git") || strcmp(checkout, top) == 0)
            return aj_path_beneath(path, checkout);
    return "";
}

static void version_clear(gpointer version)
{
    g_free(((AjGitVersion *)version)->id);
}

/* Returns a version that no commit has if the file cannot be read. */
static AjGitVersion read_version(const char *name, const char *file, GChecksumType type)
{
    g_autofree char *digest = aj_held_digest(file, type);
    char *hash;
    guint mode = (guint)g_ascii_strtoull(digest, &hash, 8);

    if (*hash != ' ')
        return (AjGitVersion){ "", S_IFREG, g_strdup(""), FALSE };
    return (AjGitVersion){ name,
                           S_ISLNK(mode) ? S_IFLNK : S_IFREG | ((mode & S_IXUSR) ? 0755 : 0644),
                           g_strdup(hash + 1), FALSE };
}

GPtrArray *aj_old_commits_explain(const AjInventory *inventory, const AjHeld *held,
                                  GPtrArray *changes)
{
    GPtrArray *explained = g_ptr_array_new();

    if (changes->len == 0 || *inventory->git_directory == '\0')
        return explained;

    g_autofree char *common = aj_repository_common_directory(inventory->git_directory);
    g_autoptr(AjRefs) refs = aj_refs_new(inventory->git_directory, common, NULL, NULL);
    g_autoptr(GPtrArray) tips = list_tips(inventory, common, refs);
    g_autofree char *branch = aj_refs_read(refs, "HEAD");
    g_autofree char *head = branch == NULL ? NULL : aj_refs_read(refs, branch);
    g_autoptr(GArray) versions = g_array_new(FALSE, FALSE, sizeof(AjGitVersion));
    g_autoptr(AjDiffer) differ = aj_differ_new(NULL, common);
    GChecksumType type =
        tips->len > 0 && strlen(tips->pdata[0]) == 64 ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1;

    /* A removal needs both: an old commit has the file, and the one checked out now has not. */
    g_array_set_clear_func(versions, version_clear);
    for (guint i = 0; i < changes->len; i++) {
        const AjHeldChange *change = changes->pdata[i];
        const char *name = path_in_checkout(inventory, change->path);
        gboolean is_removal = *change->digests[AJ_HELD_WANTED] == '\0';
        g_autofree char *base = aj_held_file(held, change, AJ_HELD_BASE);
        AjGitVersion pair[] = { read_version(name, is_removal ? base : change->path, type),
                                { is_removal ? name : "", 0, g_strdup(""), FALSE } };

        g_array_append_vals(versions, pair, 2);
    }
    if (tips->len == 0 || !aj_differ_find_versions(differ, tips, head != NULL ? head : branch,
                                                   MAX_COMMITS, versions, NULL))
        return explained;

    for (guint i = changes->len; i > 0; i--) {
        const char *wanted = ((AjHeldChange *)changes->pdata[i - 1])->digests[AJ_HELD_WANTED];
        const AjGitVersion *pair = &g_array_index(versions, AjGitVersion, (gsize)(i - 1) * 2);

        if (pair[0].is_found &&
            (*wanted == '\0' ? pair[1].is_found : !aj_was_set_aside(held, wanted)))
            g_ptr_array_add(explained, g_ptr_array_steal_index(changes, i - 1));
    }
    return explained;
}
