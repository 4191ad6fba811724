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
    SETTLE_MS = 10, /* one git command often writes the config several times */
    RETRY_MS = 250,
    LAST_ATTEMPTS = 50,
    LOCK_PAUSE_US = 10000,
};

typedef struct {
    char *host_path;
    char *jail_path;  /* relative to the jail's root */
    GString *base;    /* the host's text after the last merge */
    GHashTable *own;  /* the remotes and submodules that the jail has added */
    GString *dropped; /* the keys that the last merge left out */
    int failure;      /* the errno of the last merge, or 0 */
} Copy;

struct AjGitCopies {
    const AjRunContext *run;
    int root;
    GArray *all;
    guint timer;
};

static void copy_clear(gpointer data)
{
    Copy *copy = data;

    g_free(copy->host_path);
    g_free(copy->jail_path);
    g_string_free(copy->base, TRUE);
    g_hash_table_unref(copy->own);
    g_string_free(copy->dropped, TRUE);
}

void aj_git_copies_free(AjGitCopies *copies)
{
    g_clear_handle_id(&copies->timer, g_source_remove);
    g_array_unref(copies->all);
    g_free(copies);
}

static gboolean add_copy(AjGitCopies *copies, const AjMount *mount, GError **error)
{
    GString *text = aj_tree_read(AT_FDCWD, mount->path, AJ_GIT_CONFIG_MAX_BYTES);

    if (text == NULL)
        return aj_fail_errno(error, "cannot read %s", mount->path);

    Copy copy = {
        .host_path = g_strdup(mount->path),
        .jail_path = g_strdup(mount->source + 1),
        .base = text,
        .own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .dropped = g_string_new(NULL),
    };
    g_array_append_val(copies->all, copy);
    return aj_tree_write(copies->root, copy.jail_path, text) ||
           aj_fail_errno(error, "cannot copy %s into the jail", mount->path);
}

AjGitCopies *aj_git_copies_new(const AjRunContext *run, int root, GError **error)
{
    const GPtrArray *mounts = run->plan->layout->mounts;
    AjGitCopies *copies = g_new(AjGitCopies, 1);

    *copies = (AjGitCopies){ run, root, g_array_new(FALSE, FALSE, sizeof(Copy)), 0 };
    g_array_set_clear_func(copies->all, copy_clear);

    for (guint i = 0; i < mounts->len && (run->plan->features & AJ_HAS_MOUNTS); i++) {
        const AjMount *mount = mounts->pdata[i];

        if (mount->kind == AJ_MOUNT_GIT_CONFIG && !add_copy(copies, mount, error)) {
            aj_git_copies_free(copies);
            return NULL;
        }
    }
    return copies;
}

void aj_git_copies_watch(const AjGitCopies *copies, AjDirectoryWatch *watch)
{
    for (guint i = 0; i < copies->all->len * 2; i++) {
        const Copy *copy = &g_array_index(copies->all, Copy, i / 2);
        g_autofree char *path = g_path_get_dirname(i % 2 == 0 ? copy->host_path : copy->jail_path);
        aj_autofd int directory = aj_tree_open(copies->root, path, O_PATH | O_DIRECTORY);

        aj_directory_watch_require(watch, directory, TRUE);
    }
}

/* Returns FALSE if git got in the way, so that another try may succeed. */
static gboolean reconcile(const AjGitCopies *copies, Copy *copy, gboolean jail_runs)
{
    g_autoptr(GString) host = aj_tree_read(AT_FDCWD, copy->host_path, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GString) jail = aj_tree_read(copies->root, copy->jail_path, AJ_GIT_CONFIG_MAX_BYTES);

    copy->failure = 0;
    g_string_truncate(copy->dropped, 0);
    if (host == NULL || jail == NULL ||
        (g_string_equal(host, copy->base) && g_string_equal(jail, copy->base)))
        return TRUE;

    g_autoptr(GString) new_host = g_string_new_len(host->str, (gssize)host->len);
    g_autoptr(GString) new_jail = g_string_new_len(jail->str, (gssize)jail->len);

    if (g_string_equal(jail, copy->base)) {
        g_string_assign(new_jail, host->str); /* This needs no parser. */
    } else {
        g_autoptr(GString) dropped = NULL;

        if (!g_string_equal(host, copy->base))
            g_string_assign(new_jail, host->str);
        if (g_string_equal(host, copy->base) ||
            aj_git_apply(new_jail, copy->base, jail, copy->dropped))
            dropped = aj_git_merge(new_host, new_jail, copy->own, copy->host_path,
                                   copies->run->plan->policy->context->project);

        g_string_assign(copy->dropped, dropped == NULL ? "all of them" : dropped->str);
        if (dropped == NULL)
            return TRUE;
    }
    if (aj_git_replace(AT_FDCWD, copy->host_path, host, new_host) &&
        (!jail_runs || aj_git_replace(copies->root, copy->jail_path, jail, new_jail)))
        g_string_assign(copy->base, new_host->str);
    else
        copy->failure = errno;
    return copy->failure != EEXIST;
}

static gboolean reconcile_all(gpointer data)
{
    AjGitCopies *copies = data;
    gboolean done = TRUE;

    for (guint i = 0; i < copies->all->len; i++)
        done &= reconcile(copies, &g_array_index(copies->all, Copy, i), TRUE);
    copies->timer = done ? 0 : g_timeout_add(RETRY_MS, reconcile_all, copies);
    return G_SOURCE_REMOVE;
}

void aj_git_copies_merge_soon(AjGitCopies *copies)
{
    if (copies->timer == 0)
        copies->timer = g_timeout_add(SETTLE_MS, reconcile_all, copies);
}

void aj_git_copies_finish(AjGitCopies *copies, AjReportFunc report)
{
    g_clear_handle_id(&copies->timer, g_source_remove);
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
