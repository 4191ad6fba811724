#include "git/repository.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/config.h"

gboolean aj_is_git_directory(const char *path)
{
    return aj_tree_has(path, "HEAD") &&
           (aj_tree_has(path, "commondir") ||
            (aj_tree_has(path, "objects") && aj_tree_has(path, "refs")));
}

gboolean aj_is_under_dot_git(const char *path)
{
    return strstr(path, "/.git/") != NULL || g_str_has_suffix(path, "/.git");
}

char *aj_git_resolve(const char *base, const char *path)
{
    g_autofree char *whole = g_build_filename(*path == '/' ? "/" : base, path, NULL);
    char real[PATH_MAX];

    if (realpath(whole, real) != NULL)
        return g_strdup(real);
    aj_lookup_error_note(whole);
    return NULL;
}

/* Resolves the path that follows `prefix` in a one-line file, such as .git or gitdir. */
static char *read_pointer(const char *directory, const char *name, const char *prefix)
{
    g_autofree char *path = aj_git_resolve(directory, name);
    g_autoptr(GString) text = path == NULL ? NULL : aj_tree_read(AT_FDCWD, path, 1 << 20);

    if (text == NULL || !g_str_has_prefix(text->str, prefix))
        return NULL;
    while (text->len > 0 && strchr("\r\n", text->str[text->len - 1]) != NULL)
        g_string_truncate(text, text->len - 1);
    return aj_git_resolve(directory, text->str + MIN(strlen(prefix), text->len));
}

char *aj_repository_follow(const char *directory)
{
    char *target = read_pointer(directory, ".git", "gitdir: ");

    return target != NULL ? target : aj_git_resolve(directory, ".git");
}

char *aj_repository_common_directory(const char *git_directory)
{
    g_autofree char *common = g_path_get_dirname(git_directory);

    if (g_str_has_suffix(common, "/worktrees") && aj_path_pop(common) &&
        aj_tree_has(common, "objects") && aj_is_git_directory(common))
        return g_steal_pointer(&common);
    return g_strdup(git_directory);
}

static gboolean points_back(const AjRepository *repository, const char *project)
{
    if (strcmp(repository->git_directory, repository->common_directory) != 0) {
        g_autofree char *dot_git = g_build_filename(project, ".git", NULL);
        g_autofree char *named = read_pointer(repository->git_directory, "gitdir", "");

        return g_strcmp0(named, dot_git) == 0;
    }

    g_autofree char *path = g_build_filename(repository->git_directory, "config", NULL);
    g_autoptr(GHashTable) config = aj_git_config_search(path, "worktree");
    const char *tree = aj_git_config_get(config, "core.worktree");
    g_autofree char *named = tree == NULL ? NULL : aj_git_resolve(repository->git_directory, tree);

    return g_strcmp0(named, project) == 0;
}

void aj_repository_find(const char *project, AjRepository *repository)
{
    g_autofree char *target = aj_repository_follow(project);

    *repository = (AjRepository){ 0 };
    if (target == NULL || !aj_is_git_directory(target))
        return;

    /* A git directory in the project cannot vouch for one outside, since a jail can write it. */
    repository->common_directory = aj_repository_common_directory(target);
    repository->git_directory = g_steal_pointer(&target);
    repository->checkout = g_strdup(project);
    repository->is_vouched_for =
        aj_path_beneath(repository->git_directory, project) != NULL
            ? aj_path_beneath(repository->common_directory, project) != NULL
            : points_back(repository, project);
}

void aj_repository_clear(AjRepository *repository)
{
    g_clear_pointer(&repository->git_directory, g_free);
    g_clear_pointer(&repository->common_directory, g_free);
    g_clear_pointer(&repository->checkout, g_free);
}

char *aj_repository_find_checkout(const char *project, const char *git_directory)
{
    g_autofree char *each = g_strdup(project);

    do {
        g_autofree char *target = git_directory == NULL ? NULL : aj_repository_follow(each);

        if (git_directory == NULL ? aj_tree_has(each, ".git")
                                  : g_strcmp0(target, git_directory) == 0)
            return g_steal_pointer(&each);
    } while (aj_path_pop(each) && each[1] != '\0' && aj_tree_look(each).st_uid == geteuid());
    return g_strdup(project);
}

char *aj_repository_find_owner(const char *project)
{
    AjRepository repository;

    /* A jail can point .git at any repository, but cannot make that one point back. */
    aj_repository_find(project, &repository);

    const char *common = repository.common_directory;
    char *owner = !repository.is_vouched_for || aj_path_beneath(common, project) != NULL
                      ? g_strdup(project)
                  : g_str_has_suffix(common, "/.git") ? g_path_get_dirname(common)
                                                      : g_strdup(common);
    aj_repository_clear(&repository);
    return owner;
}

GPtrArray *aj_repository_list_worktrees(const char *owner, gboolean *lacks_some)
{
    g_autofree char *top =
        g_build_filename(owner, aj_tree_has(owner, ".git") ? ".git" : "", "worktrees", NULL);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, top, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *git_directory = g_build_filename(top, names->pdata[i], NULL);
        g_autofree char *dot_git = read_pointer(git_directory, "gitdir", "");

        if (dot_git != NULL)
            g_ptr_array_add(paths, g_path_get_dirname(dot_git));
        else if (lacks_some != NULL)
            *lacks_some = TRUE;
    }
    return paths;
}

gsize aj_repository_hash_length(const char *git_directory)
{
    g_autofree char *common = aj_repository_common_directory(git_directory);
    g_autofree char *path = g_build_filename(common, "config", NULL);
    g_autoptr(GHashTable) config = aj_git_config_search(path, "objectformat");

    return g_strcmp0(aj_git_config_get(config, "extensions.objectformat"), "sha256") == 0 ? 32 : 20;
}
