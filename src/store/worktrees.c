#include "store/worktrees.h"

#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/repository.h"
#include "store/old_answers.h"
#include "store/places.h"
#include "store/projects.h"
#include "store/trust.h"

/* Moves `directory` up to the nearest that has a .git, and returns the status of that. */
static struct stat find_dot_git(char *directory)
{
    struct stat status;

    do {
        g_autofree char *path = g_build_filename(directory, ".git", NULL);

        if (lstat(path, &status) == 0)
            return status;
    } while (aj_path_pop(directory));
    return (struct stat){ 0 };
}

/* A submodule's .git is a file too, but that is its repository's main checkout. */
static char *find_owner(const char *checkout)
{
    g_autofree char *own = aj_repository_follow(checkout);
    g_autofree char *common = own == NULL ? NULL : aj_repository_common_directory(own);

    return g_strcmp0(own, common) != 0 ? aj_repository_find_owner(checkout) : g_strdup(checkout);
}

/*
 * Every jail of a repository can write the back link, so the proof must be the worktree's .git. A
 * jail that could write the main checkout as well does not count: it gains nothing by a forgery.
 */
static gboolean could_be_forged(const AjStore *store, const char *project, const char *owner,
                                const struct stat *dot_git)
{
    g_autofree char *each = g_strdup(project);

    for (; aj_path_beneath(owner, each) == NULL; aj_path_pop(each))
        if (aj_nanoseconds(&dot_git->st_ctim) >= aj_places_directory_recorded_at(store, each))
            return TRUE;
    return FALSE;
}

static gboolean is_at(const char *path, const char *identity)
{
    g_autofree char *present = aj_places_identify(path);

    return strcmp(present, identity) == 0;
}

char *aj_worktrees_find_repository(const AjStore *store, const char *project, char **doubted)
{
    g_autofree char *checkout = g_strdup(project);
    struct stat dot_git = find_dot_git(checkout);

    if (!S_ISREG(dot_git.st_mode))
        return g_strdup(project);

    g_autofree char *owner = find_owner(checkout);
    g_autofree char *claimed = g_build_filename(owner, aj_path_beneath(project, checkout), NULL);
    gboolean has_claim = strcmp(owner, checkout) != 0;

    if (has_claim && !could_be_forged(store, project, owner, &dot_git))
        return g_steal_pointer(&claimed);

    g_autoptr(AjKnownProject) known = aj_projects_find(store, project);
    gboolean is_known = known != NULL && is_at(project, known->identity);

    /* `git worktree repair` writes .git again. */
    if (has_claim && is_known && aj_known_project_is_of(known, claimed))
        return g_steal_pointer(&claimed);
    /* A jail must not escape the repository's denials by breaking the back link. */
    if (is_known && strcmp(known->repository, project) != 0 &&
        is_at(known->repository, known->repository_identity))
        return g_steal_pointer(&known->repository);
    if (has_claim && doubted != NULL)
        *doubted = g_steal_pointer(&claimed);
    return g_strdup(project);
}

/* Adds the worktrees that git lists, if they have no record yet and their claim holds. */
static void add_unrecorded(const AjStore *store, const char *repository, GPtrArray *checkouts)
{
    g_autoptr(GPtrArray) listed = aj_repository_list_worktrees(repository, NULL);

    for (guint i = 0; i < listed->len; i++) {
        g_autoptr(AjKnownProject) known = aj_projects_find(store, listed->pdata[i]);
        g_autofree char *found =
            known != NULL ? NULL : aj_worktrees_find_repository(store, listed->pdata[i], NULL);

        if (g_strcmp0(found, repository) == 0)
            g_ptr_array_add(checkouts, g_strdup(listed->pdata[i]));
    }
}

GPtrArray *aj_worktrees_list(const AjStore *store, const char *repository)
{
    g_autoptr(GPtrArray) known = aj_projects_list(store);
    GPtrArray *checkouts = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(checkouts, g_strdup(repository));
    for (guint i = 0; i < known->len; i++) {
        const AjKnownProject *project = known->pdata[i];

        if (strcmp(project->path, repository) != 0 && aj_known_project_is_of(project, repository))
            g_ptr_array_add(checkouts, g_strdup(project->path));
    }
    add_unrecorded(store, repository, checkouts);
    return checkouts;
}

gboolean aj_worktrees_was_removed(const AjStore *store, const char *path)
{
    g_autoptr(AjKnownProject) known = aj_projects_find(store, path);

    if (known == NULL || *known->identity == '\0' || strcmp(known->repository, path) == 0 ||
        !is_at(known->repository, known->repository_identity))
        return FALSE;

    /* Git does not list a project in a subdirectory. A bare repository has HEAD at its top. */
    if (!aj_tree_has(known->repository, ".git") && !aj_tree_has(known->repository, "HEAD"))
        return FALSE;

    gboolean lacks_some = FALSE;
    g_autoptr(GPtrArray) listed = aj_repository_list_worktrees(known->repository, &lacks_some);
    for (guint i = 0; i < listed->len; i++)
        if (is_at(listed->pdata[i], known->identity))
            return FALSE;
    return !lacks_some;
}

void aj_worktrees_gather_answers(const AjStore *store, const AjContext *context)
{
    g_autoptr(AjKnownProject) known = aj_projects_find(store, context->project);
    g_autoptr(GPtrArray) checkouts = g_ptr_array_new_with_free_func(g_free);
    gboolean is_linked = strcmp(context->project, context->repository) != 0;

    /* What another project left at this path must not spread to the repository. */
    if (is_linked && known != NULL && !is_at(context->project, known->identity) &&
        !aj_known_project_is_of(known, context->repository)) {
        aj_old_answers_retire(store, context->project);
        aj_trust_revoke(store, context->project, NULL);
    }

    if (is_linked)
        g_ptr_array_add(checkouts, g_strdup(context->project));
    if (known == NULL)
        add_unrecorded(store, context->repository, checkouts);
    for (guint i = 0; i < checkouts->len; i++) {
        g_autoptr(GError) error = NULL;

        if (!aj_old_answers_take_over(store, context, checkouts->pdata[i], &error))
            aj_say("warning: the answers that you gave in %s are ignored: %s",
                   (const char *)checkouts->pdata[i], error->message);
    }
}
