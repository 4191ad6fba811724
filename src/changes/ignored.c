#include "changes/ignored.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/ignore.h"
#include "git/index.h"

enum {
    MAX_RULE_BYTES = 256 * 1024,
    /* The work grows with the cube of the depth. A deeper file is ignored only with its parent. */
    MAX_JUDGED_DEPTH = 32,
    MOST_NAMED_IN_A_GROUP = 5,
};

static gboolean is_projects_file(const AjChanges *changes, const AjChange *change)
{
    return change->kind != AJ_CHANGE_GIT &&
           aj_path_beneath(change->path, changes->project.path) != NULL;
}

static gboolean is_nested_checkout(const AjChanges *changes, const AjChange *change)
{
    return S_ISDIR(change->before.mode) && strcmp(change->path, changes->project.path) != 0 &&
           aj_tree_has(change->path, ".git");
}

/* Whether some change beneath the directory at `index` lies at `depth`. */
static gboolean reaches(const AjChanges *changes, guint index, guint depth)
{
    AjChange **all = (AjChange **)changes->all->pdata;

    for (guint i = index + 1; i < changes->all->len && all[i]->depth > all[index]->depth; i++)
        if (all[i]->depth == depth)
            return TRUE;
    return FALSE;
}

/*
 * Updates the set `ignored` for the changes at `depth` beneath the directory at `index`. Takes
 * `rules`, which may be NULL. In a nested checkout, the rules from above it do not count.
 */
static void apply_rules(const AjChanges *changes, guint index, guint depth, GString *rules,
                        GHashTable *ignored)
{
    const AjChange *directory = changes->all->pdata[index];
    gboolean starts_anew = is_nested_checkout(changes, directory);
    g_autoptr(GString) held = rules;
    g_autoptr(GPtrArray) batch = g_ptr_array_new();
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    for (guint i = index + 1; (held != NULL || starts_anew) && i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (change->depth <= directory->depth)
            break;
        if (change->depth != depth || strcmp(change->name, ".gitignore") == 0 ||
            g_hash_table_contains(ignored, change->parent))
            continue;
        g_ptr_array_add(batch, change);
        g_ptr_array_add(paths, g_strconcat(aj_path_beneath(change->path, directory->path),
                                           aj_change_ends_as_directory(change) ? "/" : "", NULL));
    }

    g_autofree guint8 *verdicts = aj_ignore_judge_all(held, paths);
    for (guint i = 0; i < batch->len; i++)
        if (verdicts[i] == AJ_IGNORE_YES)
            g_hash_table_add(ignored, batch->pdata[i]);
        else if (verdicts[i] == AJ_IGNORE_NO || starts_anew)
            g_hash_table_remove(ignored, batch->pdata[i]);
}

/*
 * Returns the set of changes that one side's rules ignore. Going one depth at a time keeps the
 * requests to the helper few, and spares it the files in an ignored directory such as node_modules.
 */
static GHashTable *find_ignored(const AjChanges *changes, AjSide side)
{
    const char *common = changes->project.common_directory;
    GHashTable *ignored = g_hash_table_new(NULL, NULL);

    for (guint depth = 1, deepest = 1; depth <= deepest; depth++) {
        for (guint i = 0; i < changes->all->len; i++) {
            AjChange *change = changes->all->pdata[i];

            if (g_hash_table_contains(ignored, change->parent))
                g_hash_table_add(ignored, change);
            if (!aj_change_is_directory(change) || g_hash_table_contains(ignored, change) ||
                !is_projects_file(changes, change))
                continue;
            deepest = MAX(deepest, MIN(change->depth, MAX_JUDGED_DEPTH) + 1);
            if (change->depth >= depth || depth > MAX_JUDGED_DEPTH || !reaches(changes, i, depth))
                continue;
            /* The jail's version of info/exclude does not count, since it is not in the patch. */
            if (*common != '\0' && strcmp(change->path, changes->project.path) == 0)
                apply_rules(
                    changes, i, depth,
                    aj_changes_read(changes, AJ_BEFORE, common, "info/exclude", MAX_RULE_BYTES),
                    ignored);
            apply_rules(changes, i, depth,
                        aj_changes_read(changes, side, change->path, ".gitignore", MAX_RULE_BYTES),
                        ignored);
        }
    }
    return ignored;
}

static void unignore_listed(const AjChanges *changes, const char *checkout, AjSide side,
                            const char *git_directory, const char *file)
{
    if (!aj_text_matches(AJ_INDEX_FILES, file))
        return;

    g_auto(GStrv) names = aj_index_read_names(aj_changes_open(changes, side, git_directory, file),
                                              aj_repository_hash_length(git_directory));
    for (char **name = names; name != NULL && *name != NULL; name++) {
        AjChange *change = aj_changes_find(changes, checkout, *name);

        if (change != NULL && change->kind == AJ_CHANGE_IGNORED)
            change->kind = AJ_CHANGE_FILE;
    }
}

/* The user's index can be large, so it is read only if an existing file has been ignored. */
static void unignore_tracked(const AjChanges *changes, const char *path, gboolean has_old_ones)
{
    g_autofree char *git_directory = strcmp(path, changes->project.path) == 0
                                         ? aj_project_git_directory(&changes->project, FALSE)
                                         : aj_repository_follow(path);
    g_autofree char *checkout = aj_repository_find_checkout(path, git_directory);
    aj_autofd int directory =
        has_old_ones && git_directory != NULL ? aj_tree_open(AT_FDCWD, git_directory, O_PATH) : -1;
    g_autoptr(GPtrArray) files = aj_tree_list(directory);

    for (guint i = 0; files != NULL && i < files->len; i++)
        unignore_listed(changes, checkout, AJ_BEFORE, git_directory, files->pdata[i]);
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (change->parent != NULL && g_strcmp0(change->parent->path, git_directory) == 0)
            unignore_listed(changes, checkout, change->after.mode != 0 ? AJ_AFTER : AJ_BEFORE,
                            git_directory, change->name);
    }
}

void aj_mark_ignored(AjChanges *changes)
{
    g_autoptr(GHashTable) by_user = find_ignored(changes, AJ_BEFORE);
    g_autoptr(GHashTable) by_jail = find_ignored(changes, AJ_AFTER);
    gboolean has_any = FALSE;
    gboolean has_old_ones = FALSE;

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (change->kind != AJ_CHANGE_FILE ||
            !(g_hash_table_contains(by_user, change) ||
              (change->before.mode == 0 && g_hash_table_contains(by_jail, change))))
            continue;
        change->kind = AJ_CHANGE_IGNORED;
        has_any |= change->differs;
        has_old_ones |= change->differs && change->before.mode != 0;
    }
    if (has_any)
        unignore_tracked(changes, changes->project.path, has_old_ones);
    for (guint i = 0; has_any && i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (is_projects_file(changes, change) && is_nested_checkout(changes, change))
            unignore_tracked(changes, change->path, has_old_ones);
    }
}

/* Returns the ignored directory around a file, or else a pattern for its kind, such as "*.o". */
static char *name_group(const AjChange *file)
{
    const AjChange *top = file;
    const char *suffix = strrchr(file->name, '.');

    while (top->parent != NULL && top->parent->kind == AJ_CHANGE_IGNORED)
        top = top->parent;
    if (top != file)
        return g_strconcat(top->label, "/", NULL);
    return suffix == NULL || suffix == file->name ? g_strdup(file->label)
                                                  : g_strconcat("*", suffix, NULL);
}

static void loss_clear(gpointer loss)
{
    g_free(((AjLoss *)loss)->name);
}

/* Single files come first, since what a tool builds comes in numbers. Then deletions come first. */
static int compare_losses(gconstpointer a, gconstpointer b)
{
    const AjLoss *first = a;
    const AjLoss *second = b;
    int order = (first->count > 1) - (second->count > 1);

    order = order != 0 ? order : second->is_deleted - first->is_deleted;
    return order != 0 ? order : strcmp(first->name, second->name);
}

static void add_losses(GArray *losses, const GPtrArray *files, gboolean is_deleted)
{
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    GHashTableIter each;
    gpointer name;
    GPtrArray *group;

    for (guint i = 0; i < files->len; i++) {
        AjChange *file = files->pdata[i];

        if (file->before.mode == 0 || (file->after.mode == 0) != is_deleted ||
            (S_ISDIR(file->before.mode) && !aj_change_is_unsaved(file)))
            continue;

        g_autofree char *own = name_group(file);
        if ((group = g_hash_table_lookup(groups, own)) == NULL)
            g_hash_table_insert(groups, g_steal_pointer(&own), group = g_ptr_array_new());
        g_ptr_array_add(group, file);
    }
    for (g_hash_table_iter_init(&each, groups);
         g_hash_table_iter_next(&each, &name, (gpointer *)&group);) {
        if (group->len > MOST_NAMED_IN_A_GROUP)
            g_array_append_vals(losses, &(AjLoss){ g_strdup(name), group->len, is_deleted }, 1);
        for (guint i = 0; group->len <= MOST_NAMED_IN_A_GROUP && i < group->len; i++)
            g_array_append_vals(
                losses, &(AjLoss){ g_strdup(((AjChange *)group->pdata[i])->label), 1, is_deleted },
                1);
    }
}

GArray *aj_find_losses(const GPtrArray *ignored)
{
    GArray *losses = g_array_new(FALSE, FALSE, sizeof(AjLoss));

    g_array_set_clear_func(losses, loss_clear);
    add_losses(losses, ignored, TRUE);
    add_losses(losses, ignored, FALSE);
    g_array_sort(losses, compare_losses);
    return losses;
}
