#include "services/sync.h"

#include <glib-unix.h>
#include <glob.h>
#include <stdio.h>
#include <sys/file.h>

#include "common/fd.h"
#include "common/tree.h"
#include "host/inotify.h"
#include "jail/note.h"
#include "policy/expand.h"
#include "services/login_copies.h"
#include "store/store.h"

enum {
    MAX_BYTES = 1024 * 1024,
    /* The shortest time between copies, however often the jail rewrites the file. */
    DEBOUNCE_MS = 10,
};

struct AjSync {
    GPtrArray *seeds;
    GStrv forbidden;
    GHashTable *unsaved; /* seed → a digest that could not be written, as on a full disk */
    int directory;
    AjSummary *summary;
    AjInotify *inotify; /* NULL if there are no seeds */
    guint timer;
    gboolean jail_runs;
    AjLogins *logins;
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

static gboolean write_to_jail(int directory, const char *path, const GString *content)
{
    if (content != NULL)
        return aj_tree_write(directory, path, content);
    return aj_tree_unlink(directory, path) || errno == ENOENT;
}

/* Checks for the words of sync-forbids, and for JSON escapes and NULs that could hide one. */
static gboolean holds_forbidden(const AjSync *sync, const GString *content)
{
    for (char **word = sync->forbidden; *word != NULL; word++)
        if (memmem(content->str, content->len, *word, strlen(*word)) != NULL ||
            memmem(content->str, content->len, "\\u", 2) != NULL ||
            strlen(content->str) != content->len)
            return TRUE;
    return FALSE;
}

/* Another jail in the same kept home may have had placeholders in place of this file. */
static gboolean may_be_newer(const GString *jail)
{
    return jail != NULL && jail->len > 0 &&
           memmem(jail->str, jail->len, AJ_LOGIN_MARK, strlen(AJ_LOGIN_MARK)) == NULL;
}

/* A run that only copied this file may have left the agents' note in the kept home. */
static GString *read_from_jail(int directory, const AjSeed *seed, const GString *host)
{
    GString *jail = aj_tree_read(directory, seed->stored, MAX_BYTES);

    if (jail != NULL && !aj_note_is_in(host))
        aj_note_erase(jail);
    return jail;
}

static char *build_agreed_path(const AjSeed *seed)
{
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, seed->stored, -1);

    return g_build_filename("synced", name, NULL);
}

/*
 * The digest of the last common content is kept in the private directory, out of the jail's sight.
 * It shows which side has changed, even after a run that was killed. If both have, the host wins.
 * The jail can never remove or empty the host's file.
 */
static gboolean reconcile(const AjSync *sync, const AjSeed *seed)
{
    int directory = sync->directory;
    const char *host_path = seed->grant->place.real;
    g_autoptr(GString) host = aj_tree_read(AT_FDCWD, host_path, MAX_BYTES);
    if (host == NULL && errno != ENOENT)
        return FALSE;

    g_autofree char *agreed_path = build_agreed_path(seed);
    g_autoptr(GString) recorded = aj_tree_read(directory, agreed_path, MAX_BYTES);
    g_autoptr(GString) jail = read_from_jail(directory, seed, host);
    g_autofree char *host_digest = digest(host);
    g_autofree char *jail_digest = digest(jail);
    const char *unsaved = g_hash_table_lookup(sync->unsaved, seed);
    const char *saved = recorded == NULL ? "" : recorded->str;
    const char *agreed = unsaved != NULL ? unsaved : saved;
    gboolean host_is_unchanged = strcmp(host_digest, agreed) == 0;
    gboolean jail_is_newer = host_is_unchanged && may_be_newer(jail);

    /* The jail may be about to write a file that it has just emptied. Do not replace that file. */
    if (sync->jail_runs && host_is_unchanged && !jail_is_newer)
        return TRUE;
    if (jail_is_newer && strcmp(host_digest, jail_digest) != 0 && holds_forbidden(sync, jail)) {
        aj_summary_add_warning(sync->summary,
                               "%s was not written back, since what the jail put in it could run "
                               "code; make that change outside",
                               host_path);
        jail_is_newer = FALSE;
    }
    if (strcmp(host_digest, jail_digest) != 0 &&
        !(jail_is_newer ? write_to_host(host_path, jail)
                        : write_to_jail(directory, seed->stored, host)))
        return FALSE;

    g_autoptr(GString) now_agreed = g_string_new(jail_is_newer ? jail_digest : host_digest);
    g_hash_table_remove(sync->unsaved, seed);
    if (strcmp(now_agreed->str, saved) == 0 || aj_tree_write(directory, agreed_path, now_agreed))
        return TRUE;
    g_hash_table_insert(sync->unsaved, (gpointer)seed, g_strdup(now_agreed->str));
    return FALSE;
}

/*
 * Takes the real login out of a private directory in which its file used to be synced. A newer one
 * goes to the host first. If the host's has changed too, it is kept out of the jail's sight.
 */
static gboolean retire(const AjSync *sync, int directory, const AjSeed *seed)
{
    g_autofree char *agreed_path = build_agreed_path(seed);
    g_autoptr(GString) agreed = aj_tree_read(directory, agreed_path, MAX_BYTES);
    if (agreed == NULL)
        return errno == ENOENT;

    const char *host_path = seed->grant->place.real;
    g_autoptr(GString) host = aj_tree_read(AT_FDCWD, host_path, MAX_BYTES);
    gboolean is_read = host != NULL || errno == ENOENT;
    g_autoptr(GString) jail = aj_tree_read(directory, seed->stored, MAX_BYTES);
    g_autofree char *host_digest = digest(host);
    g_autofree char *jail_digest = digest(jail);
    g_autofree char *aside = g_build_filename("set-aside", "logins", seed->stored, NULL);

    if (may_be_newer(jail) && strcmp(jail_digest, agreed->str) != 0 &&
        strcmp(jail_digest, host_digest) != 0 &&
        !(is_read && strcmp(host_digest, agreed->str) == 0 && !holds_forbidden(sync, jail) &&
          write_to_host(host_path, jail)) &&
        !aj_tree_write(directory, aside, jail))
        return FALSE;
    return write_to_jail(directory, seed->stored, NULL) && aj_tree_unlink(directory, agreed_path);
}

/* A home that is locked waits for its own next start. */
static void retire_everywhere(const AjSync *sync, const AjStore *store, const AjSeed *seed)
{
    g_autofree char *data = aj_glob_escape(store->paths[AJ_STORE_DATA]);
    g_autofree char *agreed_path = build_agreed_path(seed);
    g_autofree char *pattern = g_build_filename(data, "homes", "*", "*", agreed_path, NULL);
    glob_t found = { 0 };

    glob(pattern, GLOB_NOSORT | GLOB_PERIOD, NULL, &found);
    for (gsize i = 0; i < found.gl_pathc; i++) {
        g_autofree char *path =
            g_strndup(found.gl_pathv[i], strlen(found.gl_pathv[i]) - strlen(agreed_path));
        aj_autofd int home = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (home >= 0 && flock(home, LOCK_EX | LOCK_NB) == 0)
            retire(sync, home, seed);
    }
    globfree(&found);
}

/* Both sides replace the file by renaming, so it is the directories that are watched. */
static gboolean watch_directories(const AjSync *sync, const AjSeed *seed)
{
    const guint events = IN_CLOSE_WRITE | IN_MOVED_TO | IN_DELETE | IN_ONLYDIR;
    g_autofree char *on_host = g_path_get_dirname(seed->grant->place.real);
    g_autofree char *stored = g_path_get_dirname(seed->stored);
    aj_autofd int parent = aj_tree_make(sync->directory, stored, S_IFDIR);
    g_autofree char *in_jail = aj_fd_path(parent);

    return aj_inotify_add(sync->inotify, in_jail, events) >= 0 &&
           (aj_inotify_add(sync->inotify, on_host, events) >= 0 || errno == ENOENT);
}

static void reconcile_all(AjSync *sync, gboolean is_first)
{
    /* Two jails may share a kept home. */
    aj_autofd int lock = aj_tree_open(sync->directory, "", O_RDONLY | O_DIRECTORY);

    for (guint i = 0; i < sync->seeds->len; i++) {
        const AjSeed *seed = sync->seeds->pdata[i];
        const char *path = seed->grant->place.real;

        if (!watch_directories(sync, seed))
            aj_summary_add_warning(sync->summary,
                                   "%s was kept in step only at the start and the end; raise the "
                                   "fs.inotify limits with sysctl",
                                   path);
        if (lock < 0 || flock(lock, LOCK_EX) < 0 ||
            !(seed->grant->is_login ? !is_first || retire(sync, sync->directory, seed)
                                    : reconcile(sync, seed)))
            aj_summary_add_warning(sync->summary, "cannot keep %s in step with the jail: %s", path,
                                   g_strerror(errno));
    }
    aj_login_copies_update(sync->logins, sync->directory, sync->summary);
}

static gboolean on_timer(gpointer data)
{
    AjSync *sync = data;

    sync->timer = 0;
    reconcile_all(sync, FALSE);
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

static void on_change(const struct inotify_event *event, gpointer data)
{
    AjSync *sync = data;

    if (sync->timer == 0 && concerns_a_seed(sync, event))
        sync->timer = g_timeout_add(DEBOUNCE_MS, on_timer, sync);
}

AjSync *aj_sync_new(const AjRunContext *run, AjLogins *logins, int directory, AjSummary *summary)
{
    const AjPlan *plan = run->plan;
    const AjLayout *layout = plan->layout;
    AjSync *sync = g_new(AjSync, 1);

    *sync = (AjSync){ g_ptr_array_new(),
                      aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_SYNC_FORBIDS)),
                      g_hash_table_new_full(NULL, NULL, NULL, g_free),
                      directory,
                      summary,
                      .logins = logins };
    for (guint i = 0; i < layout->seeds->len; i++)
        if (((const AjSeed *)layout->seeds->pdata[i])->grant->verdict == AJ_VERDICT_SYNC)
            g_ptr_array_add(sync->seeds, layout->seeds->pdata[i]);
    if (sync->seeds->len == 0)
        return sync;

    /* aj_logins_open_kept() makes this directory. */
    gboolean is_first = faccessat(directory, "logins", F_OK, 0) < 0;

    sync->inotify = aj_inotify_new(on_change, sync);
    for (guint i = 0; i < sync->seeds->len; i++)
        if (is_first && ((const AjSeed *)sync->seeds->pdata[i])->grant->is_login)
            retire_everywhere(sync, run->store, sync->seeds->pdata[i]);
    aj_logins_open_kept(logins, directory);
    reconcile_all(sync, TRUE);
    sync->jail_runs = TRUE;
    return sync;
}

void aj_sync_free(AjSync *sync)
{
    sync->jail_runs = FALSE;
    aj_login_copies_finish(sync->logins, sync->directory, sync->summary);
    reconcile_all(sync, FALSE);
    g_clear_handle_id(&sync->timer, g_source_remove);
    g_clear_pointer(&sync->inotify, aj_inotify_free);
    aj_fd_clear(&sync->directory);
    g_ptr_array_unref(sync->seeds);
    g_strfreev(sync->forbidden);
    g_hash_table_unref(sync->unsaved);
    g_free(sync);
}
