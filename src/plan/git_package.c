#include "plan/git_package.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/control_files.h"
#include "git/ignore.h"
#include "git/index.h"
#include "plan/derived.h"
#include "plan/environment.h"
#include "plan/secret_files.h"
#include "policy/expand.h"

enum {
    MAX_RULE_BYTES = 1 << 20,
};

static const char shown_reason[] = "the checkout that the project is part of";

typedef struct {
    AjFileMap *map;
    const char *top;
    GHashTable *tracked;     /* the index's entries, by name */
    GHashTable *directories; /* the paths of those that lead to something shown */
    GHashTable *whole;       /* the paths that are shown although git does not track them */
    GStrv dependencies;      /* globs for names such as node_modules */
    GArray *files;           /* an AjIndexQuery for each tracked file */
    GStringChunk *names;
} Walk;

/* Reads only .gitignore files, since a jail can write info/exclude. */
static gboolean is_ignored(const char *top, const char *path, gboolean is_directory)
{
    g_autofree char *directory = g_strdup(path);

    while (aj_path_pop(directory) && aj_path_beneath(directory, top) != NULL) {
        g_autofree char *file = g_build_filename(directory, ".gitignore", NULL);
        g_autoptr(GString) rules = aj_tree_read(AT_FDCWD, file, MAX_RULE_BYTES);
        g_autofree char *name =
            g_strconcat(aj_path_beneath(path, directory), is_directory ? "/" : "", NULL);
        g_autoptr(GPtrArray) prefixes = g_ptr_array_new_with_free_func(g_free);

        for (const char *end = name; rules != NULL && *end != '\0'; end++)
            if (*end == '/' || end[1] == '\0')
                g_ptr_array_add(prefixes, g_strndup(name, end + 1 - name));

        g_autofree guint8 *verdicts = aj_ignore_judge_all(rules, prefixes);
        for (guint i = 0; i < prefixes->len; i++)
            if (verdicts[i] == AJ_IGNORE_YES)
                return TRUE;
    }
    return FALSE;
}

static gboolean is_hidden(const AjPolicy *policy, const char *top)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_FILESYSTEM];
    g_autofree char *subject = aj_glob_escape(top);

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_HIDE && aj_path_beneath(subject, rule->subject) != NULL)
            return TRUE;
    }
    return FALSE;
}

/*
 * A jail that could once write above the project could have made a repository there, to reach those
 * files in later runs. A directory that is newer than that is a fresh clone at an old path.
 */
static gboolean could_be_planted(const AjFileMap *map, const char *top)
{
    g_autofree char *dot_git = g_build_filename(top, ".git", NULL);
    g_autofree char *parent = g_path_get_dirname(top);
    gint64 born = aj_tree_birth(dot_git);

    return aj_file_map_is_tainted(map, parent, born) ||
           (aj_file_map_is_tainted(map, top, born) &&
            !aj_file_map_is_tainted(map, top, aj_tree_birth(top)));
}

static gboolean tracks_project(const AjRepository *repository, const char *project)
{
    const char *const names[] = { aj_path_beneath(project, repository->checkout), NULL };
    g_autoptr(GHashTable) tracked = aj_index_find(repository->git_directory, names);

    return g_hash_table_size(tracked) > 0;
}

void aj_git_package_find(AjPlan *plan)
{
    const char *project = plan->policy->context->project;
    g_autofree char *top = aj_repository_find_checkout(project, NULL);

    if (strcmp(top, project) == 0 || !aj_derived_is_on(plan) ||
        aj_path_beneath(plan->files->home, top) != NULL || aj_is_under_dot_git(project) ||
        is_hidden(plan->policy, top) || is_ignored(top, project, TRUE))
        return;
    if (!(plan->features & AJ_HAS_MOUNTS)) {
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("without namespaces, git works only in a whole checkout; "
                                        "start with -C %s",
                                        top));
        return;
    }
    aj_repository_find(top, &plan->repository);
    plan->repository.is_vouched_for =
        plan->repository.is_vouched_for && !aj_derived_is_personal(plan, top) &&
        !could_be_planted(plan->files, top) && tracks_project(&plan->repository, project);
}

gboolean aj_git_package_warn(AjPlan *plan)
{
    const AjRepository *repository = &plan->repository;

    if (strcmp(repository->checkout, plan->policy->context->project) == 0)
        return FALSE;
    g_ptr_array_add(plan->warnings,
                    g_strdup_printf("git will not work: the repository around the project tracks "
                                    "nothing in it, holds personal files or is a jail's work; to "
                                    "grant it: --write %s",
                                    repository->common_directory));
    return TRUE;
}

char *aj_git_package_name_doubt(const char *path, const AjIndexEntry *entry)
{
    return g_strconcat(path, "\n", entry->id, NULL);
}

static void hide(const Walk *walk, const char *path)
{
    if (!g_hash_table_contains(walk->map->winners, path))
        aj_file_map_impose(walk->map, aj_file_map_imply(walk->map, path, AJ_VERDICT_HIDE, FALSE,
                                                        "outside the project, and not in git"));
}

static void add_parents(const Walk *walk, const char *path)
{
    g_autofree char *above = g_strdup(path);

    while (aj_path_pop(above) && g_hash_table_add(walk->directories, g_strdup(above)))
        continue;
}

static gboolean holds_dependencies(const Walk *walk, const char *name)
{
    for (char **glob = walk->dependencies; *glob != NULL; glob++)
        if (aj_path_matches(name, *glob))
            return TRUE;
    return FALSE;
}

/* A path that a rule names is left to that rule. So is a link's target, wherever it is. */
static void hide_untracked(const Walk *walk, const char *directory)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = aj_tree_list(fd);

    if (names == NULL)
        hide(walk, directory);
    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *path = g_build_filename(directory, names->pdata[i], NULL);
        const char *name = aj_path_beneath(path, walk->top);
        struct stat status = { 0 };

        if ((fstatat(fd, names->pdata[i], &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT) ||
            S_ISLNK(status.st_mode) || g_hash_table_contains(walk->map->winners, path) ||
            g_hash_table_contains(walk->whole, path) ||
            (S_ISDIR(status.st_mode) && holds_dependencies(walk, names->pdata[i])))
            continue;
        if (S_ISDIR(status.st_mode) && g_hash_table_contains(walk->directories, path))
            hide_untracked(walk, path);
        else if (S_ISREG(status.st_mode) && g_hash_table_contains(walk->tracked, name))
            g_array_append_vals(walk->files,
                                &(AjIndexQuery){ g_string_chunk_insert(walk->names, name),
                                                 status.st_size, aj_nanoseconds(&status.st_mtim) },
                                1);
        else
            hide(walk, path);
    }
}

/*
 * A jail can add any name to the index, but cannot know the size and time of a hidden file. So a
 * file that is ignored, is named like a secret, or got its entry while it was hidden, is shown only
 * while git's record of it is right.
 */
static void hide_doubtful(const Walk *walk, const AjPlan *plan)
{
    const char *git_directory = plan->repository.git_directory;
    g_autofree char *index = g_build_filename(git_directory, "index", NULL);
    g_autoptr(AjNameRules) rules = aj_name_rules_new(plan->policy);
    g_autoptr(GPtrArray) unchanged = aj_index_find_unchanged(
        aj_tree_open_file(AT_FDCWD, index), aj_repository_hash_length(git_directory),
        (const AjIndexQuery *)walk->files->data, walk->files->len);

    if (rules != NULL)
        aj_name_rules_extend(rules, walk->top);
    for (guint i = 0; i < unchanged->len; i++) {
        if (unchanged->pdata[i] != NULL)
            continue;

        const char *name = g_array_index(walk->files, AjIndexQuery, i).name;
        g_autofree char *path = g_build_filename(walk->top, name, NULL);
        g_autofree char *directory = g_path_get_dirname(path);
        g_autofree char *doubt =
            aj_git_package_name_doubt(path, g_hash_table_lookup(walk->tracked, name));

        if ((rules != NULL && aj_name_rules_match(rules, directory, strrchr(path, '/') + 1)) ||
            is_ignored(walk->top, path, FALSE) ||
            walk->map->history.was_untracked(doubt, walk->map->history.data))
            hide(walk, path);
    }
}

static void hide_all_but_tracked(AjPlan *plan, const char *top)
{
    const AjPolicy *policy = plan->policy;
    GHashTable *tracked = plan->files->tracked;
    g_autoptr(GHashTable) directories =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) whole = g_hash_table_new(g_str_hash, g_str_equal);
    g_auto(GStrv) dependencies =
        aj_setting_split(aj_policy_setting(policy, AJ_SETTING_SECRETS_SKIP));
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(AjIndexQuery));
    g_autoptr(GStringChunk) names = g_string_chunk_new(1 << 16);
    g_autoptr(GPtrArray) needed = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GList) entries = g_hash_table_get_keys(tracked);
    Walk walk = { plan->files, top, tracked, directories, whole, dependencies, files, names };

    /* Git would skip a hook that it cannot see, such as one in husky's ignored directory. */
    aj_control_files_find(&plan->repository, top, needed);
    g_ptr_array_add(needed, g_build_filename(top, ".git", NULL));
    g_ptr_array_add(needed, g_strdup(policy->context->project));
    for (guint i = 0; i < needed->len; i++) {
        g_hash_table_add(whole, needed->pdata[i]);
        add_parents(&walk, needed->pdata[i]);
    }
    for (const GList *name = entries; name != NULL; name = name->next) {
        g_autofree char *path = g_build_filename(top, name->data, NULL);

        add_parents(&walk, path);
    }
    hide_untracked(&walk, top);
    hide_doubtful(&walk, plan);
}

void aj_git_package_offer(AjPlan *plan)
{
    const AjRepository *repository = &plan->repository;
    const char *top = repository->checkout;

    if (top == NULL || strcmp(top, plan->policy->context->project) == 0 ||
        !aj_grant_shows_host(aj_file_map_lookup(plan->files, repository->common_directory)))
        return;

    plan->files->checkout = top;
    g_clear_pointer(&plan->files->tracked, g_hash_table_unref);
    plan->files->tracked = aj_index_find(repository->git_directory, (const char *[]){ "", NULL });
    /* A review's overlay is a file system of its own. */
    if (aj_policy_number(plan->policy, AJ_SETTING_WORKSPACE) == AJ_WORKSPACE_REVIEW)
        aj_environment_set(&plan->environment, "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
    aj_file_map_offer(plan->files, top, shown_reason);

    /* A rule that shows the checkout shows its untracked files too. */
    const AjGrant *grant = aj_file_map_lookup(plan->files, top);
    if (grant != NULL && g_strcmp0(grant->rule->origin.file, shown_reason) == 0)
        hide_all_but_tracked(plan, top);
}
