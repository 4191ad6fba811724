#include "changes/checkouts.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/refs.h"

gboolean aj_checkout_is_external(const AjProject *project, const char *git_directory)
{
    if (strcmp(git_directory, project->git_directory) == 0)
        return FALSE;
    if (strcmp(git_directory, project->common_directory) == 0)
        return TRUE;

    g_autofree char *path = g_build_filename(git_directory, "gitdir", NULL);
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, PATH_MAX);
    g_autofree char *checkout =
        text == NULL ? NULL : g_canonicalize_filename(text->str, git_directory);

    return checkout != NULL && aj_path_beneath(checkout, project->path) == NULL;
}

/* The index tells a checkout from a bare repository, which has a HEAD too. */
static gboolean is_on(const AjProject *project, const char *git_directory, const char *ref)
{
    g_autoptr(AjRefs) refs = aj_refs_new(git_directory, git_directory, NULL, NULL);
    g_autofree char *head = aj_refs_read(refs, "HEAD");

    return g_strcmp0(head, ref) == 0 && aj_tree_has(git_directory, "index") &&
           aj_checkout_is_external(project, git_directory);
}

gboolean aj_checkouts_use_branch(const AjProject *project, const char *common_directory,
                                 const char *ref)
{
    if (!g_str_has_prefix(ref, "refs/heads/"))
        return FALSE;

    g_autofree char *worktrees = g_build_filename(common_directory, "worktrees", NULL);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, worktrees, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *part = g_build_filename(worktrees, names->pdata[i], NULL);

        if (is_on(project, part, ref))
            return TRUE;
    }
    return is_on(project, common_directory, ref);
}
