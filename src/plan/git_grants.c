#include "plan/git_grants.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/control_files.h"
#include "plan/derived.h"
#include "plan/environment.h"
#include "plan/git_alternates.h"
#include "plan/git_package.h"
#include "plan/git_settings.h"
#include "plan/glob.h"
#include "policy/expand.h"

static const char reason[] = "the project's repository";

static void imply_in(AjFileMap *files, const char *directory, const char *name, AjVerdict verdict)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    aj_file_map_imply(files, path, verdict, FALSE, reason);
}

/* If .git leads elsewhere, the rules that restrict .git/… apply to that directory too. */
static void repeat_protection(AjPlan *plan, const char *dot_git)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_FILESYSTEM];
    g_autofree char *from = aj_glob_escape(dot_git);
    g_autofree char *to = aj_glob_escape(plan->repository.common_directory);

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];
        const char *rest = aj_path_beneath(rule->subject, from);

        if (rest == NULL || *rest == '\0' || rule->verdict > AJ_VERDICT_READ)
            continue;

        g_autofree char *pattern = g_build_filename(to, rest, NULL);
        g_autoptr(GPtrArray) paths = aj_glob_expand(pattern, AJ_GLOB_HIDES, NULL);
        for (guint j = 0; paths != NULL && j < paths->len; j++)
            imply_in(plan->files, paths->pdata[j], NULL, MIN(rule->verdict, AJ_VERDICT_PROTECT));
    }
    for (const AjControlFile *file = aj_control_files; file->pattern != NULL; file++)
        if (file->protection & AJ_PROTECT_IN_LINKED)
            imply_in(plan->files, plan->repository.git_directory, file->pattern,
                     AJ_VERDICT_PROTECT);
}

/* Some users keep their worktrees inside the bare repository. */
static void hide_other_checkouts(AjPlan *plan)
{
    static const char *const git_directories[] = {
        "branches", "hooks", "info",     "lfs",      "logs",      "modules",
        "objects",  "refs",  "reftable", "rr-cache", "worktrees", NULL,
    };
    const char *common = plan->repository.common_directory;
    aj_autofd int directory = aj_tree_open(AT_FDCWD, common, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        aj_autofd int entry = aj_tree_open(directory, names->pdata[i], O_PATH | O_DIRECTORY);

        if (entry >= 0 && !g_strv_contains(git_directories, names->pdata[i]))
            imply_in(plan->files, common, names->pdata[i], AJ_VERDICT_HIDE);
    }
}

static AjVerdict find_project_verdict(const AjPolicy *policy)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_FILESYSTEM];
    g_autofree char *subject = aj_glob_escape(policy->context->project);

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_WRITE && strcmp(rule->subject, subject) == 0)
            return AJ_VERDICT_WRITE;
    }
    return AJ_VERDICT_READ;
}

/*
 * Without this check, a jail with --write DIR could make DIR look like the project's repository,
 * and so get it in every later run.
 */
static gboolean could_be_forged(const AjPlan *plan, const char *dot_git)
{
    g_autofree char *objects = g_build_filename(plan->repository.common_directory, "objects", NULL);

    return aj_file_map_is_tainted(plan->files, objects, aj_tree_birth(objects)) &&
           aj_file_map_is_tainted(plan->files, dot_git, aj_tree_birth(dot_git)) &&
           strstr(plan->repository.common_directory, "/.git/modules/") == NULL;
}

void aj_git_grants_imply(AjPlan *plan)
{
    const char *project = plan->policy->context->project;
    const AjRepository *repository = &plan->repository;
    g_autofree char *dot_git = g_build_filename(project, ".git", NULL);

    aj_repository_find(project, &plan->repository);
    if (repository->git_directory == NULL)
        aj_git_package_find(plan);
    if (repository->git_directory == NULL)
        return;

    aj_file_map_imply(plan->files, AJ_GIT_SCRATCH, AJ_VERDICT_PRIVATE, FALSE,
                      "the jail's own git settings")
        ->scratch = "git";
    if (strcmp(repository->git_directory, dot_git) == 0)
        return;

    repeat_protection(plan, dot_git);

    g_autofree char *pointer = g_build_filename(repository->checkout, ".git", NULL);
    if (strcmp(repository->git_directory, pointer) != 0) {
        if (strcmp(pointer, dot_git) != 0)
            imply_in(plan->files, pointer, NULL, AJ_VERDICT_PROTECT);
        plan->repository.is_vouched_for &= !could_be_forged(plan, pointer);
    }
    if (!repository->is_vouched_for || aj_path_beneath(repository->common_directory, project) ||
        aj_path_beneath(plan->files->home, repository->common_directory))
        return;

    imply_in(plan->files, repository->common_directory, NULL, find_project_verdict(plan->policy));
    if (aj_path_beneath(project, repository->common_directory) != NULL)
        hide_other_checkouts(plan);
}

static void seal_main_checkout(AjPlan *plan)
{
    g_autofree char *path = g_strconcat(plan->repository.common_directory, "/", NULL);
    char *dot_git = strstr(path, "/.git/");

    if (dot_git == NULL || dot_git == path)
        return;
    *dot_git = '\0';
    aj_file_map_seal(plan->files, path, "another checkout of the project's repository");
}

void aj_git_grants_complete(AjPlan *plan)
{
    const char *common = plan->repository.common_directory;

    aj_git_settings_offer(plan);
    if (common == NULL)
        return;

    if (aj_grant_shows_host(aj_file_map_lookup(plan->files, common))) {
        aj_git_settings_find_authorities(plan, common);
        if (aj_derived_is_on(plan))
            aj_git_alternates_offer(plan, common);
        aj_git_package_offer(plan);
        seal_main_checkout(plan);
    } else if (!plan->repository.is_vouched_for && !aj_git_package_warn(plan)) {
        g_ptr_array_add(
            plan->warnings,
            g_strdup_printf(
                ".git leads to %s, which does not point back or is a jail's work, so git will "
                "not work; if that is this project's repository, grant it with --write",
                common));
    }
}

gboolean aj_git_grants_keep_worktrees(AjPlan *plan, GError **error)
{
    const char *common = plan->repository.common_directory;

    if (common == NULL || !aj_grant_shows_host(aj_file_map_lookup(plan->files, common)) ||
        !aj_tree_has(common, "worktrees"))
        return TRUE;
    return aj_environment_add_git_setting(&plan->environment, "gc.worktreePruneExpire", "never",
                                          error);
}
