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
};

/* A directory above the change that is being judged. */
typedef struct {
    const char *path;
    GPtrArray *patterns[2]; /* by side */
    gboolean is_ignored[2];
    gboolean is_checkout; /* a nested checkout, in which the rules from above do not count */
} Level;

static void level_clear(gpointer data)
{
    Level *level = data;

    g_ptr_array_unref(level->patterns[AJ_BEFORE]);
    g_ptr_array_unref(level->patterns[AJ_AFTER]);
}

static GPtrArray *read_patterns(const AjChanges *changes, AjSide side, const char *directory,
                                const char *name)
{
    g_autoptr(GString) text =
        *directory == '\0' ? NULL : aj_changes_read(changes, side, directory, name, MAX_RULE_BYTES);

    return aj_ignore_parse(text != NULL ? text->str : "");
}

static gboolean is_ignored(const GArray *levels, AjSide side, const AjChange *change)
{
    gboolean is_directory = aj_change_ends_as_directory(change);

    for (guint i = levels->len; i > 0; i--) {
        const Level *level = &g_array_index(levels, Level, i - 1);
        const char *rest = aj_path_beneath(change->path, level->path);
        AjIgnoreVerdict verdict = level->is_ignored[side] ? AJ_IGNORE_YES
                                  : *rest == '\0'
                                      ? AJ_IGNORE_UNSAID
                                      : aj_ignore_judge(level->patterns[side], rest, is_directory);

        if (verdict != AJ_IGNORE_UNSAID || level->is_checkout)
            return verdict == AJ_IGNORE_YES;
    }
    return FALSE;
}

static gboolean is_nested_checkout(const AjChanges *changes, const AjChange *change)
{
    return S_ISDIR(change->before.mode) && strcmp(change->path, changes->project.path) != 0 &&
           aj_tree_has(change->path, ".git");
}

static gboolean judge(const AjChanges *changes, GArray *levels, const AjChange *change)
{
    while (aj_path_beneath(change->path, g_array_index(levels, Level, levels->len - 1).path) ==
           NULL)
        g_array_remove_index(levels, levels->len - 1);

    const Level *above = &g_array_index(levels, Level, levels->len - 1);
    gboolean is_rules = strcmp(change->name, ".gitignore") == 0;
    Level level = { .path = change->path };

    for (AjSide side = AJ_BEFORE; side <= AJ_AFTER; side++)
        level.is_ignored[side] =
            is_rules ? above->is_ignored[side] : is_ignored(levels, side, change);
    if (aj_change_is_directory(change)) {
        for (AjSide side = AJ_BEFORE; side <= AJ_AFTER; side++)
            level.patterns[side] = read_patterns(
                changes, side, level.is_ignored[side] ? "" : change->path, ".gitignore");
        level.is_checkout = is_nested_checkout(changes, change);
        g_array_append_val(levels, level);
    }
    return level.is_ignored[AJ_BEFORE] || (level.is_ignored[AJ_AFTER] && change->before.mode == 0);
}

typedef struct {
    const AjChanges *changes;
    const char *path;
    const char *git_directory;
} Checkout;

static void unignore_listed(const Checkout *checkout, AjSide side, const char *file)
{
    g_auto(AjIndex) index = { 0 };

    /* A split index has most of its names in a sharedindex file. */
    if (!aj_text_matches("index|sharedindex\\.\\w+", file) ||
        !aj_index_open(&index,
                       aj_changes_open(checkout->changes, side, checkout->git_directory, file),
                       aj_repository_hash_length(checkout->git_directory)))
        return;
    while (aj_index_next(&index)) {
        AjChange *change = aj_changes_find(checkout->changes, checkout->path, index.name->str);

        if (change != NULL && change->kind == AJ_CHANGE_IGNORED)
            change->kind = AJ_CHANGE_FILE;
    }
}

/* The user's index can be large, so it is read only if an existing file has been ignored. */
static void unignore_tracked(const Checkout *checkout, gboolean has_old_ones)
{
    aj_autofd int directory =
        has_old_ones ? aj_tree_open(AT_FDCWD, checkout->git_directory, O_PATH) : -1;
    g_autoptr(GPtrArray) files = aj_tree_list(directory);

    for (guint i = 0; files != NULL && i < files->len; i++)
        unignore_listed(checkout, AJ_BEFORE, files->pdata[i]);
    for (guint i = 0; i < checkout->changes->all->len; i++) {
        const AjChange *change = checkout->changes->all->pdata[i];

        if (change->parent != NULL && strcmp(change->parent->path, checkout->git_directory) == 0)
            unignore_listed(checkout, AJ_AFTER, change->name);
    }
}

void aj_mark_ignored(AjChanges *changes)
{
    const AjProject *project = &changes->project;
    g_autoptr(GArray) levels = g_array_new(FALSE, FALSE, sizeof(Level));
    g_autoptr(GPtrArray) checkouts = g_ptr_array_new();
    g_autofree char *git_directory = aj_project_git_directory(project, FALSE);
    gboolean has_any = FALSE;
    gboolean has_old_ones = FALSE;
    /* The jail's version of info/exclude does not count, since it is no part of the patch. */
    GPtrArray *excluded =
        read_patterns(changes, AJ_BEFORE, project->common_directory, "info/exclude");
    Level outermost = { .path = project->path,
                        .patterns = { excluded, g_ptr_array_ref(excluded) } };

    g_array_set_clear_func(levels, level_clear);
    g_array_append_val(levels, outermost);
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (aj_path_beneath(change->path, project->path) == NULL || change->kind == AJ_CHANGE_GIT)
            continue;

        gboolean matches = judge(changes, levels, change);
        if (is_nested_checkout(changes, change))
            g_ptr_array_add(checkouts, change->path);
        if (!matches || change->kind != AJ_CHANGE_FILE || !change->differs)
            continue;
        change->kind = AJ_CHANGE_IGNORED;
        has_any = TRUE;
        has_old_ones |= change->before.mode != 0;
    }
    if (!has_any)
        return;
    unignore_tracked(&(Checkout){ changes, project->path, git_directory }, has_old_ones);
    for (guint i = 0; i < checkouts->len; i++) {
        g_autofree char *nested = aj_repository_follow(checkouts->pdata[i]);

        if (nested != NULL)
            unignore_tracked(&(Checkout){ changes, checkouts->pdata[i], nested }, has_old_ones);
    }
}
