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

/* One file of ignore rules. */
typedef struct Rules Rules;
struct Rules {
    Rules *outer; /* the next file that counts in `directory`, or NULL */
    const char *directory;
    GString *text;
    GPtrArray *waiting; /* AjChange, to be judged in one request */
};

static void rules_free(gpointer data)
{
    Rules *rules = data;

    g_string_free(rules->text, TRUE);
    g_ptr_array_unref(rules->waiting);
    g_free(rules);
}

static void judge_waiting(gpointer data, gpointer ignored)
{
    const Rules *rules = data;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < rules->waiting->len; i++) {
        const AjChange *change = rules->waiting->pdata[i];

        g_ptr_array_add(paths, g_strconcat(aj_path_beneath(change->path, rules->directory),
                                           aj_change_ends_as_directory(change) ? "/" : "", NULL));
    }

    g_autofree guint8 *verdicts = aj_ignore_judge_all(rules->text, paths);
    for (guint i = 0; i < paths->len; i++)
        if (verdicts[i] == AJ_IGNORE_YES)
            g_hash_table_add(ignored, rules->waiting->pdata[i]);
        else if (verdicts[i] == AJ_IGNORE_NO)
            g_hash_table_remove(ignored, rules->waiting->pdata[i]);
    g_ptr_array_set_size(rules->waiting, 0);
}

static gboolean is_nested_checkout(const AjChanges *changes, const AjChange *change)
{
    return S_ISDIR(change->before.mode) && strcmp(change->path, changes->project.path) != 0 &&
           aj_tree_has(change->path, ".git");
}

/* The search for the changes that one side's rules ignore. */
typedef struct {
    const AjChanges *changes;
    AjSide side;
    GPtrArray *files;    /* Rules, the outer ones first */
    GHashTable *ignored; /* a set of AjChange */
} Search;

/* Takes `text`, which may be NULL. Returns the innermost rules that count in `directory`. */
static Rules *push_rules(const Search *search, Rules *outer, const char *directory, GString *text)
{
    if (text == NULL)
        return outer;

    Rules *rules = g_new(Rules, 1);
    *rules = (Rules){ outer, directory, text, g_ptr_array_new() };
    g_ptr_array_add(search->files, rules);
    return rules;
}

/*
 * Judges the changes one level below `directories`, which maps each to the Rules from above it, and
 * returns the next such table. So the helper gets few requests, and no file of an ignored
 * directory.
 */
static GHashTable *judge_level(const Search *search, GHashTable *directories)
{
    const AjChanges *changes = search->changes;
    g_autoptr(GHashTable) rules_in = g_hash_table_new(NULL, NULL);
    GHashTable *next = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];
        gpointer rules;

        if (g_hash_table_contains(search->ignored, change->parent))
            g_hash_table_add(search->ignored, change);
        if (change->kind == AJ_CHANGE_GIT || g_hash_table_contains(search->ignored, change))
            continue;
        if (g_hash_table_lookup_extended(directories, change, NULL, &rules))
            g_hash_table_insert(
                rules_in, change,
                push_rules(search, is_nested_checkout(changes, change) ? NULL : rules, change->path,
                           aj_changes_read(changes, search->side, change->path, ".gitignore",
                                           MAX_RULE_BYTES)));
        if (!g_hash_table_lookup_extended(rules_in, change->parent, NULL, &rules))
            continue;
        if (aj_change_is_directory(change))
            g_hash_table_insert(next, change, rules);
        for (Rules *each = rules; each != NULL && strcmp(change->name, ".gitignore") != 0;
             each = each->outer)
            g_ptr_array_add(each->waiting, change);
    }
    g_ptr_array_foreach(search->files, judge_waiting, search->ignored);
    return next;
}

static GHashTable *find_ignored(const AjChanges *changes, AjSide side)
{
    const AjProject *project = &changes->project;
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(rules_free);
    g_autoptr(GHashTable) directories = g_hash_table_new(NULL, NULL);
    Search search = { changes, side, files, g_hash_table_new(NULL, NULL) };
    /* The jail's version of info/exclude does not count, since it is no part of the patch. */
    GString *excluded = *project->common_directory == '\0'
                            ? NULL
                            : aj_changes_read(changes, AJ_BEFORE, project->common_directory,
                                              "info/exclude", MAX_RULE_BYTES);

    g_hash_table_insert(directories, aj_changes_find(changes, project->path, NULL),
                        push_rules(&search, NULL, project->path, excluded));
    while (g_hash_table_size(directories) > 0) {
        g_autoptr(GHashTable) done = directories;

        directories = judge_level(&search, done);
    }
    return search.ignored;
}

typedef struct {
    const AjChanges *changes;
    const char *path;
    const char *git_directory;
} Checkout;

static void unignore_listed(const Checkout *checkout, AjSide side, const char *file)
{
    /* A split index has most of its names in a sharedindex file. */
    if (!aj_text_matches("index|sharedindex\\.\\w+", file))
        return;

    g_auto(GStrv) names =
        aj_index_read_names(aj_changes_open(checkout->changes, side, checkout->git_directory, file),
                            aj_repository_hash_length(checkout->git_directory));
    for (char **name = names; name != NULL && *name != NULL; name++) {
        AjChange *change = aj_changes_find(checkout->changes, checkout->path, *name);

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
    AjChange *top = aj_changes_find(changes, changes->project.path, NULL);
    g_autoptr(GHashTable) by_user = find_ignored(changes, AJ_BEFORE);
    g_autoptr(GHashTable) by_jail = find_ignored(changes, AJ_AFTER);
    gboolean has_any = FALSE;
    gboolean has_old_ones = FALSE;

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (change->kind != AJ_CHANGE_FILE || !change->differs ||
            !(g_hash_table_contains(by_user, change) ||
              (change->before.mode == 0 && g_hash_table_contains(by_jail, change))))
            continue;
        change->kind = AJ_CHANGE_IGNORED;
        has_any = TRUE;
        has_old_ones |= change->before.mode != 0;
    }
    for (guint i = 0; has_any && i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];
        g_autofree char *git_directory =
            change == top ? aj_project_git_directory(&changes->project, FALSE)
            : change->kind != AJ_CHANGE_GIT && aj_path_beneath(change->path, top->path) != NULL &&
                    is_nested_checkout(changes, change)
                ? aj_repository_follow(change->path)
                : NULL;

        if (git_directory != NULL)
            unignore_tracked(&(Checkout){ changes, change->path, git_directory }, has_old_ones);
    }
}
