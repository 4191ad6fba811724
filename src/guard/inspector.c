#include "guard/inspector.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/control_files.h"
#include "git/index.h"
#include "git/lock.h"
#include "git/merge.h"
#include "guard/aside.h"
#include "guard/head_leases.h"
#include "guard/originals.h"
#include "guard/rebase.h"
#include "guard/watched.h"
#include "protocol/parse_client.h"

enum {
    MAX_QUARANTINED = 1000,
    LOCK_ATTEMPTS = 10,
    LOCK_PAUSE_US = 5000,
};

struct AjInspector {
    const AjStore *store;
    const AjInventory *inventory;
    AjUserEdits *edits;     /* may be NULL */
    AjOriginals *originals; /* not used before the start, when the checkpoints are still unknown */
    AjHeadLeases *leases;   /* NULL unless the jail runs */
    AjReportFunc report;
    guint quarantined;
    GPtrArray *patterns;
    GHashTable *exempt;
    GHashTable *accepted; /* a config's path → its text before the jail could change it, or NULL */
    GHashTable *old_files; /* an old file's inode and ctime → its digest */
    GHashTable *checkouts;
    GHashTable *rebases; /* the state directories of the rebases that have changed */
    GHashTable *checked; /* a git directory → whether all in it counts as the jail's */
};

static void free_text(gpointer text)
{
    if (text != NULL)
        g_string_free(text, TRUE);
}

AjInspector *aj_inspector_new(const AjStore *store, const AjInventory *inventory,
                              AjReportFunc report)
{
    AjInspector *inspector = g_new(AjInspector, 1);

    *inspector = (AjInspector){
        .inventory = inventory,
        .store = store,
        .report = report,
        .patterns = aj_watched_list_search_patterns(inventory),
        .exempt = g_hash_table_new(g_str_hash, g_str_equal),
        .accepted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_text),
        .originals = aj_originals_new(store, inventory),
        .old_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .checkouts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .rebases = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .checked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    aj_inspector_read_exempt(inspector);
    return inspector;
}

void aj_inspector_read_exempt(AjInspector *inspector)
{
    const GPtrArray *exempt = inspector->inventory->lists[AJ_LIST_EXEMPT];

    g_hash_table_remove_all(inspector->exempt);
    for (guint i = 0; i < exempt->len; i++)
        g_hash_table_add(inspector->exempt, exempt->pdata[i]);
}

void aj_inspector_free(AjInspector *inspector)
{
    aj_inspector_end_leases(inspector);
    g_ptr_array_unref(inspector->patterns);
    g_hash_table_unref(inspector->exempt);
    g_hash_table_unref(inspector->accepted);
    aj_originals_free(inspector->originals);
    g_hash_table_unref(inspector->old_files);
    g_hash_table_unref(inspector->checkouts);
    g_hash_table_unref(inspector->rebases);
    g_hash_table_unref(inspector->checked);
    g_free(inspector);
}

gboolean aj_inspector_is_exempt(const AjInspector *inspector, const char *path)
{
    return g_hash_table_contains(inspector->exempt, path);
}

void aj_inspector_use_edits(AjInspector *inspector, AjUserEdits *edits)
{
    inspector->edits = edits;
}

void aj_inspector_note_name(const AjInspector *inspector, const char *directory, const char *name)
{
    aj_watched_note_name(inspector->inventory, inspector->patterns, directory, name);
}

static gboolean has_started(const AjInspector *inspector)
{
    return inspector->inventory->started != G_MAXINT64;
}

/* The global config can hold tokens, so the jail's input must not reach the helper afterwards. */
void aj_inspector_note_checkout(AjInspector *inspector, const char *path)
{
    g_autoptr(GPtrArray) named = g_ptr_array_new();
    AjRepository repository = { 0 };

    if (!g_hash_table_add(inspector->checkouts, g_strdup(path)))
        return;
    if (has_started(inspector))
        aj_parse_stop();
    aj_repository_find(path, &repository);
    if (repository.git_directory != NULL &&
        !aj_inspector_is_exempt(inspector, repository.git_directory))
        aj_control_files_find(&repository, path, named);
    if (has_started(inspector))
        aj_parse_stop();
    for (guint i = 0; i < named->len; i++)
        g_hash_table_add(inspector->inventory->found, named->pdata[i]);
    aj_repository_clear(&repository);
}

static gboolean is_in_a_run(const AjInspector *inspector, gint64 changed)
{
    return aj_inventory_spans(inspector->inventory, changed) &&
           !aj_periods_contain(inspector->inventory->idle, changed) &&
           (inspector->edits == NULL || !aj_user_edits_cover(inspector->edits, changed));
}

gboolean aj_inspector_suspects(const AjInspector *inspector, const struct stat *status)
{
    return is_in_a_run(inspector, aj_nanoseconds(&status->st_ctim));
}

/* A rename changes only the directory's ctime, yet it can turn the old files inside into hooks. */
static gboolean was_moved(const AjInspector *inspector, const struct stat *status)
{
    return aj_inspector_suspects(inspector, status) &&
           aj_nanoseconds(&status->st_ctim) != aj_nanoseconds(&status->st_mtim);
}

/*
 * An old ctime proves nothing, since it survives the rename of a directory, and mmap() on tmpfs. So
 * an old file must be as it was when first seen, or else as the run's first checkpoint has it.
 */
gboolean aj_inspector_blames(const AjInspector *inspector, const char *path,
                             const struct stat *status)
{
    gint64 changed = aj_nanoseconds(&status->st_ctim);

    if (aj_inspector_suspects(inspector, status))
        return TRUE;
    if (changed >= inspector->inventory->started)
        return FALSE;

    g_autofree char *key = g_strdup_printf("%" G_GUINT64_FORMAT " %" G_GINT64_FORMAT,
                                           (guint64)status->st_ino, changed);
    g_autofree char *digest = aj_held_digest(path, G_CHECKSUM_SHA256);
    const char *known = g_hash_table_lookup(inspector->old_files, key);
    struct stat now = aj_tree_look(path);

    /* It has been changed meanwhile, and the next check judges that. */
    if (aj_nanoseconds(&now.st_ctim) != changed)
        return FALSE;
    if (known != NULL)
        return strcmp(known, digest) != 0;
    if (has_started(inspector) && aj_originals_is_out_of_place(inspector->originals, path))
        return TRUE;
    g_hash_table_insert(inspector->old_files, g_steal_pointer(&key), g_steal_pointer(&digest));
    return FALSE;
}

/* Fails for an exempt path. */
static gboolean stat_path(const AjInspector *inspector, const char *path, struct stat *status)
{
    *status = aj_inspector_is_exempt(inspector, path) ? (struct stat){ 0 } : aj_tree_look(path);
    return status->st_mode != 0;
}

static void tell(const AjInspector *inspector, const char *path, const char *what)
{
    inspector->report.tell(path, what, inspector->report.data);
}

static AjHeld *open_held(AjInspector *inspector, GError **error)
{
    if (inspector->edits != NULL)
        aj_user_edits_end_sleep(inspector->edits);
    if (++inspector->quarantined <= MAX_QUARANTINED)
        return aj_held_open(inspector->store, inspector->inventory->project, TRUE, error);
    aj_fail(error, "more than %d files have been quarantined", MAX_QUARANTINED);
    return NULL;
}

static void fail(const AjInspector *inspector, const char *path, const GError *error)
{
    aj_disarm_in_place(path);

    g_autofree char *what = g_strconcat(
        "appeared, and ",
        aj_tree_look(path).st_mode != 0 ? "is still there: " : "was renamed to NAME.quarantined: ",
        error->message, NULL);
    tell(inspector, path, what);
    if (inspector->report.fail != NULL)
        inspector->report.fail(error, inspector->report.data);
}

void aj_inspector_quarantine(AjInspector *inspector, const char *path)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(AjHeld) held = open_held(inspector, &error);

    if (held != NULL)
        aj_held_append_quarantined(held, inspector->inventory->run, path);
    if (held == NULL || !aj_set_aside(held, &error))
        fail(inspector, path, error);
}

/*
 * Adds what counts as the jail's at or beneath `path`. A new subdirectory is added as a whole, or a
 * jail could fill hooks/ with directories that every check would have to walk.
 */
static void find_changed(const AjInspector *inspector, const char *git_directory, const char *path,
                         gboolean all_new, GPtrArray *changed)
{
    const char *name = aj_path_beneath(path, git_directory);
    struct stat status;

    if (!stat_path(inspector, path, &status))
        return;
    if (!S_ISDIR(status.st_mode)) {
        if (aj_control_file_match(name)->direct != AJ_CONTROL_IGNORE &&
            (all_new || aj_inspector_blames(inspector, path, &status)))
            g_ptr_array_add(changed, g_strdup(path));
        return;
    }

    /* Git opens files by name, so a directory that the jail made unlistable must hide nothing. */
    aj_autofd int directory = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    if (directory >= 0 && aj_inspector_suspects(inspector, &status))
        aj_tree_let_owner_in(directory, &status);

    all_new |= was_moved(inspector, &status);
    if (strchr(name, '/') != NULL && (all_new || is_in_a_run(inspector, aj_tree_birth(path)))) {
        g_ptr_array_add(changed, g_strdup(path));
        return;
    }

    g_autoptr(GPtrArray) names = aj_tree_list(directory);
    aj_fd_clear(&directory);
    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *child = g_build_filename(path, names->pdata[i], NULL);

        find_changed(inspector, git_directory, child, all_new, changed);
    }
}

/* Git writes a commondir only in REPOSITORY/worktrees/NAME, and it leads back to REPOSITORY. */
static gboolean is_worktrees_commondir(const char *git_directory, const char *path)
{
    g_autofree char *common = g_path_get_dirname(git_directory);
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, PATH_MAX);

    return g_str_has_suffix(common, "/worktrees") && aj_path_pop(common) &&
           aj_is_git_directory(common) && text != NULL &&
           (text->len == 0 || strcmp(text->str, "../..\n") == 0);
}

static gboolean hold_settings(AjInspector *inspector, const char *path, const GString *clean,
                              const GString *text, const GString *keys)
{
    g_autoptr(AjHeld) held = open_held(inspector, NULL);
    struct stat status;

    return held != NULL && stat_path(inspector, path, &status) &&
           aj_held_add(held, inspector->inventory->run, AJ_HELD_STRIPPED, path,
                       (AjHeldVersion){ status.st_mode, clean },
                       (AjHeldVersion){ status.st_mode, text }, keys->str, NULL) &&
           aj_held_save(held, NULL);
}

/*
 * Returns TRUE if a config has harmful new settings or cannot be vetted. With `lock`, it also moves
 * those settings to quarantine, or failing that the whole file.
 */
static gboolean vet_config(AjInspector *inspector, const char *path, const AjGitLock *lock)
{
    const GString *before = g_hash_table_lookup(inspector->accepted, path);
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);

    if (text != NULL && before != NULL && g_string_equal(text, before))
        return FALSE;

    g_autoptr(GString) clean = text == NULL ? NULL : aj_text_copy(text);
    g_autoptr(GString) keys =
        aj_git_strip_unsafe(clean, before, path, inspector->inventory->project);

    if (keys != NULL && keys->len == 0)
        return FALSE;
    if (lock == NULL)
        return TRUE;
    if (keys == NULL || !hold_settings(inspector, path, clean, text, keys) ||
        !aj_git_lock_rewrite(lock, clean))
        aj_inspector_quarantine(inspector, path);
    return TRUE;
}

/* The search may reach a repository only after its config has changed. */
static void accept_original(AjInspector *inspector, const char *path)
{
    g_autoptr(AjOriginals) originals = aj_originals_new(inspector->store, inspector->inventory);
    AjOriginal original = aj_originals_find_base(originals, path);
    GString *text = S_ISREG(original.entry.mode) && !is_in_a_run(inspector, original.entry.changed)
                        ? aj_originals_read(originals, &original, AJ_GIT_CONFIG_MAX_BYTES, NULL)
                        : NULL;

    if (text != NULL)
        g_hash_table_insert(inspector->accepted, g_strdup(path), text);
}

static void disarm_config(AjInspector *inspector, const char *git_directory, const char *path,
                          gboolean all_new)
{
    g_auto(AjGitLock) lock = { 0 };

    if (!all_new && !g_hash_table_contains(inspector->accepted, path))
        accept_original(inspector, path);
    if (!all_new && !g_hash_table_contains(inspector->accepted, path) &&
        !is_in_a_run(inspector, aj_tree_birth(git_directory)) &&
        g_str_has_suffix(path, "/config")) {
        tell(inspector, path,
             "changed before agentjail had seen it, and has settings that can run code; check that "
             "they are yours");
        return;
    }

    /* The jail could hold git's lock for ever, so stop waiting for it after a moment. */
    for (int attempt = 1; !aj_git_lock(&lock, AT_FDCWD, path) && attempt < LOCK_ATTEMPTS;
         attempt++) {
        aj_git_unlock(&lock);
        g_usleep(LOCK_PAUSE_US);
    }
    vet_config(inspector, path, &lock);
}

/* The text counts only if the jail has not written it since `status` was taken. */
static void accept_config(AjInspector *inspector, const char *path, const struct stat *status)
{
    gint64 changed = aj_nanoseconds(&status->st_ctim);

    if (changed < inspector->inventory->started && g_hash_table_contains(inspector->accepted, path))
        return;

    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);
    struct stat now = aj_tree_look(path);

    if (now.st_ino == status->st_ino && aj_nanoseconds(&now.st_ctim) == changed)
        g_hash_table_insert(inspector->accepted, g_strdup(path), g_steal_pointer(&text));
}

/* Returns TRUE if the jail has made the file harmful. */
static gboolean vet_file(AjInspector *inspector, const char *git_directory, const char *path,
                         AjControlRole role, gboolean all_new, gboolean disarms)
{
    struct stat status;

    if (!stat_path(inspector, path, &status))
        return FALSE;

    if (!all_new && !aj_inspector_blames(inspector, path, &status)) {
        /* The text is parsed only if it changes, so that most runs need no parser. */
        if (role == AJ_CONTROL_SETTINGS)
            accept_config(inspector, path, &status);
        return FALSE;
    }
    if (role == AJ_CONTROL_SETTINGS ? !vet_config(inspector, path, NULL)
                                    : is_worktrees_commondir(git_directory, path))
        return FALSE;

    /* A config with an old ctime has been moved here, or written through mmap(). */
    if (disarms && role == AJ_CONTROL_SETTINGS)
        disarm_config(inspector, git_directory, path,
                      all_new || !aj_inspector_suspects(inspector, &status));
    else if (disarms)
        aj_inspector_quarantine(inspector, path);
    return TRUE;
}

/* Returns TRUE if the jail has left something there that must not wait for the end of the run. */
static gboolean inspect(AjInspector *inspector, const char *path, gboolean all_new,
                        gboolean disarms)
{
    gboolean is_armed = FALSE;

    for (const AjControlFile *file = aj_control_files; file->pattern != NULL; file++) {
        g_autofree char *entry = aj_control_file_path(file, path);
        g_autoptr(GPtrArray) changed = g_ptr_array_new_with_free_func(g_free);

        if (file->direct == AJ_CONTROL_VET)
            is_armed |= vet_file(inspector, path, entry, file->role, all_new, disarms);
        else if (file->direct != AJ_CONTROL_IGNORE &&
                 !g_hash_table_contains(inspector->rebases, entry))
            find_changed(inspector, path, entry, all_new, changed);

        for (guint i = 0; i < changed->len; i++) {
            is_armed |= file->direct != AJ_CONTROL_DISARM;
            if (file->direct == AJ_CONTROL_DISARM)
                g_hash_table_add(inspector->rebases, g_strdup(entry));
            else if (disarms)
                aj_inspector_quarantine(inspector, changed->pdata[i]);
        }
    }
    return is_armed;
}

static gboolean was_made_by_jail(const AjInspector *inspector, const char *path)
{
    gint64 born = aj_tree_birth(path);

    return born >= inspector->inventory->started && is_in_a_run(inspector, born);
}

/* Git in a worktree runs its repository's hooks, but opens only the worktree's own HEAD. */
static gboolean is_worktree_in_jails_repository(const AjInspector *inspector, const char *path)
{
    g_autofree char *common = aj_repository_common_directory(path);

    return strcmp(common, path) != 0 && was_made_by_jail(inspector, common) &&
           aj_is_git_directory(path);
}

/* All of it counts as the jail's, or an edit of the user's would let the jail's settings pass. */
static gboolean disarm_leased(const char *path, gpointer data)
{
    AjInspector *inspector = data;
    g_autofree char *common = aj_repository_common_directory(path);

    if (aj_inspector_is_exempt(inspector, path))
        return FALSE;
    if (strcmp(common, path) != 0 && !aj_inspector_is_exempt(inspector, common) &&
        aj_head_leases_contain(inspector->leases, common))
        inspect(inspector, common, TRUE, TRUE);
    inspect(inspector, path, TRUE, TRUE);
    return is_worktree_in_jails_repository(inspector, path);
}

void aj_inspector_begin_leases(AjInspector *inspector, pid_t jail)
{
    inspector->leases = aj_head_leases_new(jail, disarm_leased, inspector);
}

void aj_inspector_disarm_leased(AjInspector *inspector)
{
    if (inspector->leases != NULL)
        aj_head_leases_disarm_all(inspector->leases);
}

void aj_inspector_end_leases(AjInspector *inspector)
{
    if (inspector->leases != NULL)
        aj_head_leases_free(inspector->leases);
    inspector->leases = NULL;
}

void aj_inspector_check_git_directory(AjInspector *inspector, const char *path, gboolean all_new)
{
    struct stat status;

    if (!stat_path(inspector, path, &status))
        return;

    all_new |= was_moved(inspector, &status);
    if (!g_hash_table_lookup(inspector->checked, path))
        g_hash_table_insert(inspector->checked, g_strdup(path), GINT_TO_POINTER(all_new));

    gboolean may_wait = inspector->leases != NULL && was_made_by_jail(inspector, path);

    if (!may_wait)
        inspect(inspector, path, all_new, TRUE);
    if (inspector->leases != NULL && (aj_head_leases_contain(inspector->leases, path) ||
                                      is_worktree_in_jails_repository(inspector, path) ||
                                      (may_wait && inspect(inspector, path, all_new, FALSE))))
        aj_head_leases_add(inspector->leases, path);
}

/* If a directory on the way is a symbolic link, the link is quarantined and its target stays. */
static void check_one_absent(AjInspector *inspector, const char *protected)
{
    g_autofree char *path = g_strdup(protected);
    struct stat status;

    if (lstat(path, &status) < 0)
        return;
    while (!stat_path(inspector, path, &status))
        if (errno != ELOOP || !aj_path_pop(path))
            return;
    aj_inspector_quarantine(inspector, path);
}

void aj_inspector_check_absent(AjInspector *inspector)
{
    for (guint i = 0; i < inspector->inventory->lists[AJ_LIST_ABSENT]->len; i++)
        check_one_absent(inspector, inspector->inventory->lists[AJ_LIST_ABSENT]->pdata[i]);
}

static void disarm_rebase(AjInspector *inspector, const char *path)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(AjHeld) held = open_held(inspector, &error);

    if (held == NULL || !aj_rebase_hold(held, inspector->inventory->run, path, &error) ||
        !aj_set_aside(held, &error))
        fail(inspector, path, error);
}

/* An index can be large, and changes often, so it is read only at the end. */
static void check_index(gpointer git_directory, gpointer all_new, gpointer inspector)
{
    aj_autofd int directory = aj_tree_open(AT_FDCWD, git_directory, O_PATH | O_DIRECTORY);
    struct stat status;

    if (access(git_directory, R_OK | X_OK) < 0 && stat_path(inspector, git_directory, &status))
        aj_tree_let_owner_in(directory, &status);

    g_autoptr(GPtrArray) names = aj_tree_list(directory);
    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *path = g_build_filename(git_directory, names->pdata[i], NULL);

        if (aj_text_matches(AJ_INDEX_FILES, names->pdata[i]) &&
            stat_path(inspector, path, &status) &&
            (all_new || aj_inspector_suspects(inspector, &status)) &&
            !aj_index_is_safe(aj_tree_open_file(directory, names->pdata[i]),
                              aj_repository_hash_length(git_directory)))
            aj_inspector_quarantine(inspector, path);
    }
}

void aj_inspector_finish(AjInspector *inspector)
{
    g_autoptr(GList) rebases =
        g_list_sort(g_hash_table_get_keys(inspector->rebases), (GCompareFunc)strcmp);
    struct stat status;

    aj_inspector_check_absent(inspector);
    g_hash_table_foreach(inspector->checked, check_index, inspector);
    for (const GList *path = rebases; path != NULL; path = path->next)
        if (stat_path(inspector, path->data, &status))
            (S_ISDIR(status.st_mode) ? disarm_rebase : aj_inspector_quarantine)(inspector,
                                                                                path->data);
}
