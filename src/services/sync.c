#include "services/sync.h"

#include <glib-unix.h>
#include <sys/file.h>
#include <sys/inotify.h>

#include "common/fd.h"
#include "common/tree.h"

enum {
    MAX_BYTES = 1024 * 1024,
    /* A jail that rewrites the file without pause gets this many milliseconds between copies. */
    SETTLE_MS = 10,
};

struct AjSync {
    GPtrArray *seeds;
    GStrv forbidden;
    GHashTable *unsaved; /* seed → the digest that a full store had no room for */
    int store;
    AjSummary *summary;
    int notifier;
    guint watch;
    guint timer;
    gboolean jail_runs;
};

static char *digest(const GString *content)
{
    if (content == NULL)
        return g_strdup("");
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, content->str, (gssize)content->len);
}

static gboolean write_to_host(const char *path, const GString *content)
{
    g_autofree char *parent_path = g_path_get_dirname(path);
    aj_autofd int parent = aj_tree_open(AT_FDCWD, parent_path, O_PATH | O_DIRECTORY);

    if (parent < 0 && errno == ENOENT && g_mkdir_with_parents(parent_path, S_IRWXU) == 0)
        parent = aj_tree_open(AT_FDCWD, parent_path, O_PATH | O_DIRECTORY);
    return parent >= 0 && aj_tree_write(parent, strrchr(path, '/') + 1, content);
}

static gboolean write_to_jail(int store, const char *path, const GString *content)
{
    if (content != NULL)
        return aj_tree_write(store, path, content);
    return aj_tree_unlink(store, path) || errno == ENOENT;
}

/* In JSON an escape can spell a word too. */
static gboolean holds_forbidden(const AjSync *sync, const GString *content)
{
    for (char **word = sync->forbidden; *word != NULL; word++)
        if (memmem(content->str, content->len, *word, strlen(*word)) != NULL ||
            memmem(content->str, content->len, "\\u", 2) != NULL ||
            strlen(content->str) != content->len)
            return TRUE;
    return FALSE;
}

/*
 * The digest of what both sides last had is kept in the store, where the jail cannot see it. It
 * tells which side has changed, also after a run that was killed. Where both have, the host wins,
 * and the jail can never remove or empty the host's file.
 */
static gboolean reconcile(const AjSync *sync, const AjSeed *seed)
{
    int store = sync->store;
    const char *host_path = seed->grant->place.real;
    g_autoptr(GString) host = aj_tree_read(AT_FDCWD, host_path, MAX_BYTES);
    if (host == NULL && errno != ENOENT)
        return FALSE;

    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, seed->stored, -1);
    g_autofree char *agreed_path = g_build_filename("synced", name, NULL);
    g_autoptr(GString) recorded = aj_tree_read(store, agreed_path, MAX_BYTES);
    g_autoptr(GString) jail = aj_tree_read(store, seed->stored, MAX_BYTES);
    g_autofree char *host_digest = digest(host);
    g_autofree char *jail_digest = digest(jail);
    const char *unsaved = g_hash_table_lookup(sync->unsaved, seed);
    const char *saved = recorded == NULL ? "" : recorded->str;
    const char *agreed = unsaved != NULL ? unsaved : saved;
    gboolean host_is_unchanged = strcmp(host_digest, agreed) == 0;
    gboolean jail_leads = host_is_unchanged && jail != NULL && jail->len > 0;

    /* It may be about to write the file that it has emptied, and must not lose it to our copy. */
    if (sync->jail_runs && host_is_unchanged && !jail_leads)
        return TRUE;
    if (jail_leads && strcmp(host_digest, jail_digest) != 0 && holds_forbidden(sync, jail)) {
        aj_summary_add_warning(sync->summary,
                               "%s was not written back, since what the jail put in it could run "
                               "code; make that change outside",
                               host_path);
        jail_leads = FALSE;
    }
    if (strcmp(host_digest, jail_digest) != 0 &&
        !(jail_leads ? write_to_host(host_path, jail) : write_to_jail(store, seed->stored, host)))
        return FALSE;

    g_autoptr(GString) now_agreed = g_string_new(jail_leads ? jail_digest : host_digest);
    g_hash_table_remove(sync->unsaved, seed);
    if (strcmp(now_agreed->str, saved) == 0 || aj_tree_write(store, agreed_path, now_agreed))
        return TRUE;
    g_hash_table_insert(sync->unsaved, (gpointer)seed, g_strdup(now_agreed->str));
    return FALSE;
}

/* Both sides replace the file by renaming, so it is the directories that are watched. */
static gboolean watch_directories(const AjSync *sync, const AjSeed *seed)
{
    const guint events = IN_CLOSE_WRITE | IN_MOVED_TO | IN_DELETE | IN_ONLYDIR;
    g_autofree char *on_host = g_path_get_dirname(seed->grant->place.real);
    g_autofree char *stored = g_path_get_dirname(seed->stored);
    aj_autofd int in_store = aj_tree_make(sync->store, stored, S_IFDIR);
    g_autofree char *in_jail = aj_fd_path(in_store);

    return sync->notifier >= 0 && inotify_add_watch(sync->notifier, in_jail, events) >= 0 &&
           (inotify_add_watch(sync->notifier, on_host, events) >= 0 || errno == ENOENT);
}

static void reconcile_all(AjSync *sync)
{
    /* Two jails may share a kept home. */
    aj_autofd int lock = aj_tree_open(sync->store, "", O_RDONLY | O_DIRECTORY);

    for (guint i = 0; i < sync->seeds->len; i++) {
        const AjSeed *seed = sync->seeds->pdata[i];
        const char *path = seed->grant->place.real;

        if (!watch_directories(sync, seed))
            aj_summary_add_warning(sync->summary,
                                   "%s was kept in step only at the start and the end; raise the "
                                   "fs.inotify limits with sysctl",
                                   path);
        if (lock < 0 || flock(lock, LOCK_EX) < 0 || !reconcile(sync, seed))
            aj_summary_add_warning(sync->summary, "cannot keep %s in step with the jail: %s", path,
                                   g_strerror(errno));
    }
}

static gboolean on_settled(gpointer data)
{
    AjSync *sync = data;

    sync->timer = 0;
    reconcile_all(sync);
    return G_SOURCE_REMOVE;
}

static gboolean concerns_a_seed(const AjSync *sync, const struct inotify_event *event)
{
    for (guint i = 0; i < sync->seeds->len && event->len > 0; i++) {
        const AjSeed *seed = sync->seeds->pdata[i];

        if (g_str_has_suffix(seed->stored, event->name) ||
            g_str_has_suffix(seed->grant->place.real, event->name))
            return TRUE;
    }
    return event->len == 0; /* an overflow, or the end of a watch */
}

static gboolean on_change(int notifier, GIOCondition condition, gpointer data)
{
    AjSync *sync = data;
    _Alignas(struct inotify_event) char events[4096];
    gssize length = read(notifier, events, sizeof events);

    (void)condition;
    for (gssize offset = 0; offset < length && sync->timer == 0;) {
        const struct inotify_event *event = (const void *)(events + offset);

        if (concerns_a_seed(sync, event))
            sync->timer = g_timeout_add(SETTLE_MS, on_settled, sync);
        offset += (gssize)(sizeof *event + event->len);
    }
    return G_SOURCE_CONTINUE;
}

AjSync *aj_sync_new(const AjPlan *plan, int store, AjSummary *summary)
{
    const AjLayout *layout = plan->layout;
    AjSync *sync = g_new(AjSync, 1);

    *sync = (AjSync){ g_ptr_array_new(),
                      aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_SYNC_FORBIDS)),
                      g_hash_table_new_full(NULL, NULL, NULL, g_free),
                      store,
                      summary,
                      .notifier = -1 };
    for (guint i = 0; i < layout->seeds->len; i++)
        if (((const AjSeed *)layout->seeds->pdata[i])->grant->verdict == AJ_VERDICT_SYNC)
            g_ptr_array_add(sync->seeds, layout->seeds->pdata[i]);
    if (sync->seeds->len == 0)
        return sync;

    sync->notifier = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (sync->notifier >= 0)
        sync->watch = g_unix_fd_add(sync->notifier, G_IO_IN, on_change, sync);
    reconcile_all(sync);
    sync->jail_runs = TRUE;
    return sync;
}

void aj_sync_free(AjSync *sync)
{
    sync->jail_runs = FALSE;
    reconcile_all(sync);
    g_clear_handle_id(&sync->watch, g_source_remove);
    g_clear_handle_id(&sync->timer, g_source_remove);
    aj_fd_clear(&sync->notifier);
    aj_fd_clear(&sync->store);
    g_ptr_array_unref(sync->seeds);
    g_strfreev(sync->forbidden);
    g_hash_table_unref(sync->unsaved);
    g_free(sync);
}
