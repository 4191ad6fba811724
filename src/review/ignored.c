#include "review/ignored.h"

#include "common/path.h"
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
} Level;

static void level_clear(gpointer data)
{
    Level *level = data;

    g_ptr_array_unref(level->patterns[AJ_SIDE_USER]);
    g_ptr_array_unref(level->patterns[AJ_SIDE_JAIL]);
}

static GPtrArray *read_patterns(const AjChanges *changes, AjSide side, const char *directory,
                                const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autoptr(GString) text =
        *directory == '\0' ? NULL : aj_changes_read(changes, side, path, MAX_RULE_BYTES);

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

        if (verdict != AJ_IGNORE_UNSAID)
            return verdict == AJ_IGNORE_YES;
    }
    return FALSE;
}

static gboolean judge(const AjChanges *changes, GArray *levels, const AjChange *change)
{
    while (aj_path_beneath(change->path, g_array_index(levels, Level, levels->len - 1).path) ==
           NULL)
        g_array_remove_index(levels, levels->len - 1);

    const Level *above = &g_array_index(levels, Level, levels->len - 1);
    gboolean is_rules = strcmp(change->name, ".gitignore") == 0;
    Level level = { .path = change->path };

    for (AjSide side = AJ_SIDE_USER; side <= AJ_SIDE_JAIL; side++)
        level.is_ignored[side] =
            is_rules ? above->is_ignored[side] : is_ignored(levels, side, change);
    if (aj_change_is_directory(change)) {
        for (AjSide side = AJ_SIDE_USER; side <= AJ_SIDE_JAIL; side++)
            level.patterns[side] = read_patterns(
                changes, side, level.is_ignored[side] ? "" : change->path, ".gitignore");
        g_array_append_val(levels, level);
    }
    return level.is_ignored[AJ_SIDE_USER] ||
           (level.is_ignored[AJ_SIDE_JAIL] && change->before.mode == 0);
}

static void spare_tracked(const AjChanges *changes, AjSide side, GHashTable *ignored)
{
    g_autofree char *git_directory = aj_review_git_path(changes->review, FALSE, NULL);
    g_autofree char *path = g_build_filename(git_directory, "index", NULL);
    g_auto(AjIndex) index = { 0 };

    if (side == AJ_SIDE_JAIL && !g_hash_table_contains(changes->by_path, path))
        return;
    if (!aj_index_open(&index, aj_changes_open(changes, side, path),
                       aj_repository_hash_length(git_directory)))
        return;
    while (aj_index_next(&index)) {
        AjChange *change = g_hash_table_lookup(ignored, index.name->str);

        if (change != NULL)
            change->kind = AJ_CHANGE_FILE;
    }
}

void aj_mark_ignored(AjChanges *changes)
{
    const AjReview *review = changes->review;
    g_autoptr(GArray) levels = g_array_new(FALSE, FALSE, sizeof(Level));
    g_autoptr(GHashTable) ignored = g_hash_table_new(g_str_hash, g_str_equal);
    gboolean has_old_ones = FALSE;
    /* The jail's changes to this file are not in the patch, so they have no say. */
    GPtrArray *excluded =
        read_patterns(changes, AJ_SIDE_USER, review->common_directory, "info/exclude");
    Level outermost = { .path = review->project,
                        .patterns = { excluded, g_ptr_array_ref(excluded) } };

    g_array_set_clear_func(levels, level_clear);
    g_array_append_val(levels, outermost);
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];
        const char *name = aj_path_beneath(change->path, review->project);

        if (name == NULL || change->kind == AJ_CHANGE_GIT || !judge(changes, levels, change) ||
            change->kind != AJ_CHANGE_FILE || !change->differs)
            continue;
        change->kind = AJ_CHANGE_IGNORED;
        has_old_ones |= change->before.mode != 0;
        g_hash_table_insert(ignored, (gpointer)name, change);
    }

    if (has_old_ones)
        spare_tracked(changes, AJ_SIDE_USER, ignored);
    if (g_hash_table_size(ignored) > 0)
        spare_tracked(changes, AJ_SIDE_JAIL, ignored);
}
