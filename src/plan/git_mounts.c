#include "plan/git_mounts.h"

#include "common/path.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/index.h"

/* A rule of the user's for the path, or for a file in it, is about the real file and not a copy. */
static gboolean has_users_rule(const AjFileMap *map, const char *path)
{
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];

        if (aj_rule_is_built_in(grant->rule))
            continue;
        if (aj_path_beneath(grant->place.real, path) != NULL)
            return TRUE;

        /* Where .git is a file, the plan repeats the rule in the repository that it names. */
        const char *rest = grant->place.obstacle == NULL ? NULL : strstr(grant->named, "/.git/");
        if (rest != NULL && aj_path_beneath(rest + strlen("/.git"), strrchr(path, '/')) != NULL)
            return TRUE;
    }
    return FALSE;
}

AjMountKind aj_git_mount_kind(const AjFileMap *map, const AjGrant *grant)
{
    const char *name = strrchr(grant->place.real, '/') + 1;
    const struct stat *status = &grant->place.status;
    gboolean is_hooks = strcmp(name, "hooks") == 0 && S_ISDIR(status->st_mode);
    gboolean is_config = (strcmp(name, "config") == 0 || strcmp(name, "config.worktree") == 0) &&
                         S_ISREG(status->st_mode) && status->st_size <= AJ_GIT_CONFIG_MAX_BYTES;
    g_autofree char *directory = g_path_get_dirname(grant->place.real);

    if (!(is_hooks || is_config) || grant->verdict != AJ_VERDICT_PROTECT ||
        !g_hash_table_contains(map->winners, AJ_GIT_SCRATCH) || !aj_is_git_directory(directory) ||
        has_users_rule(map, grant->place.real))
        return AJ_MOUNT_HOST;
    return is_hooks ? AJ_MOUNT_GIT_HOOKS : AJ_MOUNT_GIT_CONFIG;
}

char *aj_git_missing_hooks(const AjFileMap *map, const AjGrant *config)
{
    g_autofree char *directory = g_path_get_dirname(config->place.real);
    g_autofree char *hooks = g_build_filename(directory, "hooks", NULL);

    return g_str_has_suffix(config->place.real, "/config") && !aj_tree_has(directory, "hooks") &&
                   !has_users_rule(map, hooks)
               ? g_steal_pointer(&hooks)
               : NULL;
}

void aj_git_leave_tracked_hooks(AjGrant *grant, const AjRepository *repository, const char *project)
{
    const char *name = aj_path_beneath(grant->place.real, project);

    if (name == NULL || *name == '\0' || repository->git_directory == NULL ||
        g_strcmp0(aj_path_beneath(grant->named, project), ".git/hooks") != 0 ||
        aj_path_beneath(grant->place.real, repository->common_directory) != NULL ||
        !aj_rule_is_built_in(grant->rule))
        return;

    g_autoptr(GHashTable) tracked =
        aj_index_find(repository->git_directory, (const char *const[]){ name, NULL });
    grant->pins_links = g_hash_table_size(tracked) > 0;
    if (grant->pins_links)
        grant->verdict = AJ_VERDICT_NONE;
}
