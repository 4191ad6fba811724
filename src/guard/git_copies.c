#include "guard/git_copies.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/lock.h"
#include "git/merge.h"

enum {
    LAST_ATTEMPTS = 50,
    LOCK_PAUSE_US = 10000,
};

typedef struct {
    const char *host_path;
    const char *jail_path; /* relative to the jail's root */
    GString *agreed;       /* the host's text that the copy was last brought in step with */
    GHashTable *own;       /* the remotes and submodules that the jail has added */
    GString *dropped;      /* the keys that the last merge left out */
    int failure;
} Copy;

struct AjGitCopies {
    const char *project;
    int root;
    GArray *all;
};

static void copy_clear(gpointer data)
{
    Copy *copy = data;

    g_string_free(copy->agreed, TRUE);
    g_hash_table_unref(copy->own);
    g_string_free(copy->dropped, TRUE);
}

void aj_git_copies_free(AjGitCopies *copies)
{
    g_array_unref(copies->all);
    g_free(copies);
}

static gboolean add_copy(AjGitCopies *copies, const AjMount *mount, GError **error)
{
    GString *text = aj_tree_read(AT_FDCWD, mount->path, AJ_GIT_CONFIG_MAX_BYTES);

    if (text == NULL)
        return aj_fail_errno(error, "cannot read %s", mount->path);

    Copy copy = { mount->path,
                  mount->source + 1,
                  text,
                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                  g_string_new(NULL),
                  0 };
    g_array_append_val(copies->all, copy);
    return aj_tree_write(copies->root, copy.jail_path, text) ||
           aj_fail_errno(error, "cannot copy %s into the jail", mount->path);
}

AjGitCopies *aj_git_copies_new(const AjPlan *plan, int root, GError **error)
{
    const GPtrArray *mounts = plan->layout->mounts;
    AjGitCopies *copies = g_new(AjGitCopies, 1);

    *copies = (AjGitCopies){ plan->policy->context->project, root,
                             g_array_new(FALSE, FALSE, sizeof(Copy)) };
    g_array_set_clear_func(copies->all, copy_clear);

    for (guint i = 0; i < mounts->len && (plan->features & AJ_HAS_MOUNTS); i++) {
        const AjMount *mount = mounts->pdata[i];

        if (mount->kind == AJ_MOUNT_GIT_CONFIG && !add_copy(copies, mount, error)) {
            aj_git_copies_free(copies);
            return NULL;
        }
    }
    return copies;
}

void aj_git_copies_foreach_directory(const AjGitCopies *copies,
                                     void (*visit)(int fd, gpointer data), gpointer data)
{
    for (guint i = 0; i < copies->all->len * 2; i++) {
        const Copy *copy = &g_array_index(copies->all, Copy, i / 2);
        g_autofree char *path = g_path_get_dirname(i % 2 == 0 ? copy->host_path : copy->jail_path);
        aj_autofd int directory = aj_tree_open(copies->root, path, O_PATH | O_DIRECTORY);

        visit(directory, data);
    }
}

/* Changes `host` and `jail` to what each should hold. Where both have changed, the host wins. */
static gboolean merge(const AjGitCopies *copies, Copy *copy, GString *host, GString *jail)
{
    g_autoptr(GHashTable) agreed = aj_git_config_parse(copy->agreed);
    g_autoptr(GHashTable) hosts = aj_git_config_parse(host);
    g_autoptr(GHashTable) jails = aj_git_config_parse(jail);
    g_autoptr(GPtrArray) changes =
        agreed == NULL || hosts == NULL || jails == NULL ? NULL : aj_git_config_diff(agreed, jails);

    if (changes == NULL || changes->len > AJ_GIT_MAX_MERGED_KEYS) {
        g_string_assign(copy->dropped, g_string_equal(jail, copy->agreed) ? "" : "all of them");
        return FALSE;
    }

    g_autoptr(GPtrArray) taken = aj_git_config_diff(agreed, hosts);
    g_autoptr(GPtrArray) private = g_ptr_array_new();

    for (guint i = 0; i < changes->len; i++) {
        const char *key = changes->pdata[i];

        if (g_ptr_array_find_with_equal_func(taken, key, g_str_equal, NULL))
            continue;
        if (aj_git_merge_allows(key, jails, hosts, copy->own, copies->project))
            aj_git_config_set(host, key, g_hash_table_lookup(jails, key));
        else
            g_ptr_array_add(private, (gpointer)key);
    }

    if (taken->len > 0)
        g_string_assign(jail, host->str);
    for (guint i = 0; i < private->len; i++) {
        if (taken->len > 0)
            aj_git_config_set(jail, private->pdata[i],
                              g_hash_table_lookup(jails, private->pdata[i]));
        g_string_append_printf(copy->dropped, "%s%s", i == 0 ? "" : ", ",
                               (char *)private->pdata[i]);
    }
    return TRUE;
}

/* Git fails at once on a lock, so one is taken only to write, and only if `old` is still there. */
static gboolean rewrite(int base, const char *path, const GString *old, const GString *text)
{
    g_auto(AjGitLock) lock = { 0 };

    if (g_string_equal(old, text))
        return TRUE;
    if (!aj_git_lock(&lock, base, path))
        return FALSE;

    g_autoptr(GString) present = aj_tree_read(base, path, AJ_GIT_CONFIG_MAX_BYTES);
    errno = EEXIST;
    return present != NULL && g_string_equal(present, old) && aj_git_lock_rewrite(&lock, text);
}

static gboolean reconcile(const AjGitCopies *copies, Copy *copy, gboolean jail_lives)
{
    g_autoptr(GString) host = aj_tree_read(AT_FDCWD, copy->host_path, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GString) jail = aj_tree_read(copies->root, copy->jail_path, AJ_GIT_CONFIG_MAX_BYTES);

    copy->failure = 0;
    g_string_truncate(copy->dropped, 0);
    if (host == NULL || jail == NULL ||
        (g_string_equal(host, copy->agreed) && g_string_equal(jail, copy->agreed)))
        return TRUE;

    g_autoptr(GString) new_host = g_string_new_len(host->str, (gssize)host->len);
    g_autoptr(GString) new_jail = g_string_new_len(jail->str, (gssize)jail->len);

    if (!merge(copies, copy, new_host, new_jail))
        return TRUE;
    if (rewrite(AT_FDCWD, copy->host_path, host, new_host) &&
        (!jail_lives || rewrite(copies->root, copy->jail_path, jail, new_jail)))
        g_string_assign(copy->agreed, new_host->str);
    else
        copy->failure = errno;
    return copy->failure != EEXIST;
}

gboolean aj_git_copies_reconcile(AjGitCopies *copies)
{
    gboolean settled = TRUE;

    for (guint i = 0; i < copies->all->len; i++)
        settled &= reconcile(copies, &g_array_index(copies->all, Copy, i), TRUE);
    return settled;
}

void aj_git_copies_finish(AjGitCopies *copies, AjReportFunc report)
{
    for (guint i = 0; i < copies->all->len; i++) {
        Copy *copy = &g_array_index(copies->all, Copy, i);

        for (int attempt = 0; !reconcile(copies, copy, FALSE) && attempt < LAST_ATTEMPTS; attempt++)
            g_usleep(LOCK_PAUSE_US);
        if (copy->failure == 0 && copy->dropped->len == 0)
            continue;

        g_autofree char *keys = aj_text_escape_short(copy->dropped->str, 300);
        g_autofree char *what =
            copy->failure != 0
                ? g_strdup_printf("did not get the jail's changes: %s; make them again outside",
                                  copy->failure == EEXIST ? "config.lock is in the way"
                                                          : g_strerror(copy->failure))
                : g_strdup_printf("did not get these changes of the jail's: %s; if you want them, "
                                  "make them outside with git config",
                                  keys);
        report.tell(copy->host_path, what, report.data);
    }
}
