#include "changes/object_check.h"

#include "changes/history.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/refs.h"
#include "git/repository.h"

static gboolean is_promisor_key(gpointer key, gpointer unused, gpointer also_unused)
{
    (void)unused, (void)also_unused;
    return aj_text_matches("remote\\..+\\.promisor|extensions\\.partialclone", key);
}

/* A shallow or partial clone, or one that borrows objects. */
static gboolean may_lack_objects(const AjChanges *changes, const char *git_directory)
{
    g_autofree char *path = g_build_filename(git_directory, "config", NULL);
    g_autoptr(GHashTable) config = aj_git_config_search(path, "promisor partialclone");

    return aj_changes_stat(changes, AJ_AFTER, git_directory, "shallow").mode != 0 ||
           aj_tree_has(git_directory, "objects/info/alternates") ||
           g_hash_table_find(config, is_promisor_key, NULL) != NULL;
}

static gboolean add_tips(const AjChanges *changes, GPtrArray *tips, GError **error)
{
    g_auto(AjHistory) history;

    aj_history_init(&history);
    aj_history_read_refs(&history, changes);
    /* The user's git may have compacted a table that the jail's list still names. */
    if (history.incomplete != NULL)
        return aj_fail(error, "git could not read its refs afterwards: %s", history.incomplete);
    if (may_lack_objects(changes, changes->project.common_directory))
        return TRUE;
    for (guint i = 0; i < history.refs->len; i++) {
        const char *id = g_array_index(history.refs, AjMovedRef, i).after;

        if (aj_git_is_object_id(id))
            g_ptr_array_add(tips, g_strdup(id));
    }
    return TRUE;
}

/*
 * Takes a pack or its index, and has the pair checked. The helper reads the jail's two files. If
 * the user has one of them already, that one stays, so it must be the same.
 */
static gboolean add_pack(const AjChanges *changes, const AjChange *change, GPtrArray *files,
                         GError **error)
{
    g_autofree char *stem = g_strndup(change->name, strcspn(change->name, "."));
    gboolean is_index = g_str_has_suffix(change->name, ".idx");
    g_autofree char *name = g_strconcat(stem, is_index ? ".pack" : ".idx", NULL);
    const AjChange *other = aj_changes_find(changes, change->parent->path, name);
    gboolean is_old = aj_changes_stat(changes, AJ_BEFORE, change->parent->path, name).mode != 0;

    if (is_old && (other == NULL || !aj_change_is_same(other)))
        return aj_fail(error, "%s does not go with your %s, and may be damaged or forged",
                       change->label, name);
    if (is_index || is_old)
        g_ptr_array_add(files, g_strconcat("pack/", stem, ".idx", NULL));
    return TRUE;
}

static gboolean check_repository(const AjChanges *changes, const AjChange *top, GError **error)
{
    g_autofree char *objects = g_build_filename(top->path, "objects", NULL);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) tips = g_ptr_array_new_with_free_func(g_free);
    gboolean is_chosen = FALSE;

    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        const char *file = aj_path_beneath(change->path, objects);

        is_chosen |= change->is_chosen && aj_path_beneath(change->path, top->path) != NULL;
        if (file == NULL || !change->is_chosen || change->after.mode == 0)
            continue;
        if (aj_text_matches("[0-9a-f]{2}/([0-9a-f]{38}|[0-9a-f]{62})", file))
            g_ptr_array_add(files, g_strdup(file));
        else if (aj_text_matches("pack/[-\\w]+\\.(idx|pack)", file) &&
                 !add_pack(changes, change, files, error))
            return FALSE;
    }
    if (is_chosen && strcmp(top->path, changes->project.common_directory) == 0 &&
        !add_tips(changes, tips, error))
        return FALSE;
    if (files->len == 0 && tips->len == 0)
        return TRUE;

    g_autoptr(AjDiffer) differ = aj_differ_new(changes, top->path);
    g_autofree char *flaw =
        aj_differ_find_flaw(differ, aj_repository_hash_length(top->path), files, tips, error);

    if (flaw == NULL || *flaw == '\0')
        return flaw != NULL;
    return aj_fail(error, "the changes to %s %.1000s", top->label, flaw);
}

/* The helper would take a link for the object that it leads to. */
static gboolean check_types(const AjChanges *changes, GError **error)
{
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        mode_t mode = change->after.mode;

        if (change->git_path != NULL && g_str_has_prefix(change->git_path, "objects/") &&
            mode != 0 && !S_ISREG(mode) && !S_ISDIR(mode))
            return aj_fail(error, "%s is no object", change->label);
    }
    return TRUE;
}

static gboolean is_users_repository(const AjChange *change)
{
    return change->kind == AJ_CHANGE_GIT && S_ISDIR(change->before.mode) &&
           S_ISDIR(change->after.mode) && aj_tree_has(change->path, "objects") &&
           aj_is_git_directory(change->path);
}

gboolean aj_check_objects(const AjChanges *changes, GError **error)
{
    gboolean is_sound = check_types(changes, error);

    for (guint i = 0; is_sound && i < changes->all->len; i++)
        if (is_users_repository(changes->all->pdata[i]))
            is_sound = check_repository(changes, changes->all->pdata[i], error);
    if (!is_sound)
        aj_error_add_cure(error, "nothing was applied; name the paths of the files to take those "
                                 "without the commits");
    return is_sound;
}
