#include "guard/inspector.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/lock.h"
#include "git/merge.h"
#include "git/repository.h"
#include "store/saved_files.h"

enum {
    MAX_QUARANTINED = 1000,
    LOCK_ATTEMPTS = 10,
    LOCK_PAUSE_US = 5000,
};

struct AjInspector {
    const AjInventory *inventory;
    const GArray *earlier;
    AjReportFunc report;
    AjSavedFiles quarantine;
    guint taken;
    GHashTable *exempt;
    GHashTable *accepted; /* the path of a config → its settings before the jail could change it */
    GError *failure;
};

AjInspector *aj_inspector_new(const AjStore *store, const AjInventory *inventory,
                              const GArray *earlier, AjReportFunc report)
{
    AjInspector *inspector = g_new(AjInspector, 1);

    *inspector = (AjInspector){
        .inventory = inventory,
        .earlier = earlier,
        .report = report,
        .quarantine = { store, inventory->run, AJ_SAVED_QUARANTINE },
        .exempt = g_hash_table_new(g_str_hash, g_str_equal),
        .accepted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                          (GDestroyNotify)g_hash_table_unref),
    };
    for (guint i = 0; i < inventory->exempt->len; i++)
        g_hash_table_add(inspector->exempt, inventory->exempt->pdata[i]);
    return inspector;
}

void aj_inspector_free(AjInspector *inspector)
{
    g_hash_table_unref(inspector->exempt);
    g_hash_table_unref(inspector->accepted);
    g_clear_error(&inspector->failure);
    g_free(inspector);
}

const GError *aj_inspector_failure(const AjInspector *inspector)
{
    return inspector->failure;
}

gboolean aj_inspector_is_exempt(const AjInspector *inspector, const char *path)
{
    return g_hash_table_contains(inspector->exempt, path);
}

static gboolean is_in_a_run(const AjInspector *inspector, gint64 changed)
{
    for (guint i = 0; i < inspector->earlier->len; i++) {
        const AjPeriod *period = &g_array_index(inspector->earlier, AjPeriod, i);

        if (changed >= period->start && changed <= period->end)
            return TRUE;
    }
    return changed >= inspector->inventory->started;
}

gboolean aj_inspector_suspects(const AjInspector *inspector, const struct stat *status)
{
    return is_in_a_run(inspector, aj_nanoseconds(&status->st_ctim));
}

/* A move changes a directory's ctime alone, and gives all that is in it a new meaning. */
static gboolean was_moved(const AjInspector *inspector, const struct stat *status)
{
    return aj_inspector_suspects(inspector, status) &&
           aj_nanoseconds(&status->st_ctim) != aj_nanoseconds(&status->st_mtim);
}

static gboolean look_at(const AjInspector *inspector, const char *path, struct stat *status)
{
    aj_autofd int fd = aj_inspector_is_exempt(inspector, path)
                           ? -1
                           : aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);

    return fd >= 0 && fstat(fd, status) == 0;
}

static gboolean has_room(AjInspector *inspector, GError **error)
{
    return ++inspector->taken <= MAX_QUARANTINED ||
           aj_fail(error, "more than %d files have been quarantined", MAX_QUARANTINED);
}

static void note_failure(AjInspector *inspector, const char *path, const GError *error)
{
    g_autofree char *what = g_strconcat("appeared, and is still there: ", error->message, NULL);

    inspector->report.tell(path, what, inspector->report.data);
    if (inspector->failure == NULL)
        inspector->failure = g_error_copy(error);
}

static void quarantine(AjInspector *inspector, const char *path)
{
    g_autoptr(GError) error = NULL;

    if (has_room(inspector, &error) && aj_saved_files_take(&inspector->quarantine, path, &error))
        inspector->report.tell(path,
                               "appeared or changed during the run, and is in quarantine; if it is "
                               "yours: agentjail restore --quarantined",
                               inspector->report.data);
    else if (error->code != ENOENT)
        note_failure(inspector, path, error);
}

/* Git runs no hook with a dot in its name, such as the samples. */
static void check_hooks(AjInspector *inspector, const char *git_directory, gboolean all_new)
{
    g_autofree char *path = g_build_filename(git_directory, "hooks", NULL);
    struct stat status;

    if (!look_at(inspector, path, &status))
        return;
    if (S_ISLNK(status.st_mode) && (all_new || aj_inspector_suspects(inspector, &status)))
        quarantine(inspector, path);

    aj_autofd int directory = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    if (directory >= 0 && aj_inspector_suspects(inspector, &status))
        aj_tree_let_owner_in(directory, &status);

    g_autoptr(GPtrArray) names = aj_tree_list(directory);
    all_new |= was_moved(inspector, &status);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *hook = g_build_filename(path, names->pdata[i], NULL);

        if (strchr(names->pdata[i], '.') == NULL && look_at(inspector, hook, &status) &&
            !S_ISDIR(status.st_mode) && (all_new || aj_inspector_suspects(inspector, &status)))
            quarantine(inspector, hook);
    }
}

/* Only a worktree's part has one, and it leads to the repository around it. */
static void check_commondir(AjInspector *inspector, const char *git_directory, gboolean all_new)
{
    g_autofree char *path = g_build_filename(git_directory, "commondir", NULL);
    g_autofree char *common = g_path_get_dirname(git_directory);
    struct stat status;

    if (!look_at(inspector, path, &status) ||
        !(all_new || aj_inspector_suspects(inspector, &status)))
        return;

    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, PATH_MAX);
    if (!g_str_has_suffix(common, "/worktrees") || !aj_path_pop(common) ||
        !aj_is_git_directory(common) || text == NULL ||
        (text->len > 0 && strcmp(text->str, "../..\n") != 0))
        quarantine(inspector, path);
}

/* With `lock` it mends the file. Without, it only says whether that is needed. */
static gboolean mend_config(AjInspector *inspector, const char *path, const AjGitLock *lock)
{
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GString) clean = text == NULL ? NULL : g_string_new_len(text->str, (gssize)text->len);
    g_autoptr(GString) names = aj_git_strip_unsafe(
        clean, g_hash_table_lookup(inspector->accepted, path), path, inspector->inventory->project);
    g_autoptr(GError) error = NULL;

    if (lock == NULL || (names != NULL && names->len == 0))
        return names == NULL || names->len > 0;

    if (names == NULL || !has_room(inspector, &error) ||
        !aj_saved_files_copy(&inspector->quarantine, path, text, &error) ||
        !aj_git_lock_rewrite(lock, clean)) {
        quarantine(inspector, path);
        return TRUE;
    }

    g_autofree char *shown = aj_text_escape_short(names->str, 200);
    g_autofree char *what = g_strdup_printf(
        "got settings that could run code, which are in quarantine (%s); if they are yours: "
        "agentjail restore --quarantined",
        shown);
    inspector->report.tell(path, what, inspector->report.data);
    return TRUE;
}

static void check_config(AjInspector *inspector, const char *git_directory, const char *name,
                         gboolean all_new)
{
    g_autofree char *path = g_build_filename(git_directory, name, NULL);
    g_auto(AjGitLock) lock = { 0 };
    struct stat status;

    if (!look_at(inspector, path, &status))
        return;
    if (!all_new && !aj_inspector_suspects(inspector, &status)) {
        if (!g_hash_table_contains(inspector->accepted, path))
            g_hash_table_insert(inspector->accepted, g_strdup(path), aj_git_config_load(path));
        return;
    }
    if (!mend_config(inspector, path, NULL))
        return;

    if (!all_new && !g_hash_table_contains(inspector->accepted, path) &&
        !is_in_a_run(inspector, aj_tree_birth(git_directory)) && strcmp(name, "config") == 0) {
        inspector->report.tell(path,
                               "changed before agentjail had seen it, and has settings that can "
                               "run code; check that they are yours",
                               inspector->report.data);
        return;
    }

    /* A lock that is never given up must not keep the settings in. */
    for (int attempt = 1; !aj_git_lock(&lock, AT_FDCWD, path) && attempt < LOCK_ATTEMPTS;
         attempt++) {
        aj_git_unlock(&lock);
        g_usleep(LOCK_PAUSE_US);
    }
    mend_config(inspector, path, &lock);
}

void aj_inspector_check_git_directory(AjInspector *inspector, const char *path, gboolean all_new)
{
    struct stat status;

    if (!look_at(inspector, path, &status))
        return;

    all_new |= was_moved(inspector, &status);
    check_hooks(inspector, path, all_new);
    check_config(inspector, path, "config", all_new);
    check_config(inspector, path, "config.worktree", all_new);
    check_commondir(inspector, path, all_new);
}

/* Where a link is on the way, it is the link that goes, and never what it leads to. */
static void check_one_absent(AjInspector *inspector, const char *protected)
{
    g_autofree char *path = g_strdup(protected);
    struct stat status;

    if (lstat(path, &status) < 0)
        return;
    while (!look_at(inspector, path, &status))
        if (errno != ELOOP || !aj_path_pop(path))
            return;
    quarantine(inspector, path);
}

void aj_inspector_check_absent(AjInspector *inspector)
{
    for (guint i = 0; i < inspector->inventory->absent->len; i++)
        check_one_absent(inspector, inspector->inventory->absent->pdata[i]);
}
