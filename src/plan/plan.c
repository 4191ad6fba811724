#include "plan/plan.h"

#include "common/error.h"
#include "common/landlock.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "host/filter_builder.h"
#include "host/namespaces.h"
#include "plan/environment.h"
#include "plan/files.h"
#include "plan/git_grants.h"
#include "plan/secret_sources.h"
#include "policy/expand.h"
#include "protocol/parse_client.h"

static gboolean check_kernel(AjPlan *plan, GError **error)
{
    int landlock_abi = plan->machine.landlock_abi;

    if (landlock_abi < AJ_LANDLOCK_ABI_SCOPES &&
        aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST)
        return aj_fail(error,
                       "network = host would open the host's abstract sockets (the display) "
                       "on this kernel, which has Landlock ABI %d; use the allowlist, or "
                       "Linux 6.12 or later",
                       landlock_abi);
    if (aj_filter_allows_namespaces(plan->policy) && aj_namespaces_are_restricted())
        return aj_fail(error, "AppArmor restricts user namespaces here, and agentjail does not "
                              "lend the jail its permission; leave @namespaces = allow out");
    return TRUE;
}

static gboolean plan_run(AjPlan *plan, GError **error)
{
    if (!(plan->features & AJ_HAS_OWN_PIDS))
        aj_files_warn_of_servers(plan);
    return aj_git_grants_keep_worktrees(plan, error) && aj_secret_sources_find(plan, error) &&
           check_kernel(plan, error);
}

char *aj_plan_runtime_directory(const AjPolicy *policy)
{
    return g_strdup_printf("/run/user/%u", policy->context->uid);
}

const AjPlan *aj_plan_new(const AjPlanRequest *request, GError **error)
{
    const AjPolicy *policy = request->policy;
    g_autofree char *runtime_directory = aj_plan_runtime_directory(policy);
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    AjLookupError lookup_error = { 0 };
    AjLookupError *outer = aj_lookup_error_use(&lookup_error);
    GPtrArray *warnings = g_ptr_array_new_with_free_func(g_free);
    AjPlan *plan = g_new(AjPlan, 1);

    *plan = (AjPlan){
        .start = plan,
        .policy = policy,
        .features = request->features,
        .machine = { .landlock_abi = request->landlock_abi,
                     .covered = g_ptr_array_new_with_free_func(g_free) },
        .files = aj_file_map_new(resolver, policy->context->home, request->history, warnings),
        .overlaid = g_ptr_array_new(),
        .caches = g_ptr_array_new_with_free_func(g_free),
        .secret_git_configs = g_ptr_array_new_with_free_func(g_free),
        .environment = aj_environment_build(policy, runtime_directory, warnings),
        .executable = g_strdup(request->own_programs[0]),
        .secrets = g_ptr_array_new_with_free_func(aj_secret_source_free),
        .skipped_secrets = g_ptr_array_new(),
        .git_authorities = g_array_new(FALSE, FALSE, sizeof(AjGitAuthority)),
        .warnings = warnings,
    };
    gboolean is_complete = aj_files_plan(plan, request, error) &&
                           (request->check == NULL || request->check(plan, warnings, error)) &&
                           aj_machine_probe(&plan->machine, policy, plan->features,
                                            request->listener_is_taken, warnings, error) &&
                           (request->verdicts_only || plan_run(plan, error)) &&
                           aj_parse_check(error) && aj_lookup_error_check(error);

    aj_lookup_error_use(outer);
    /* The resolver caches what it saw, so it must not be used after planning. */
    plan->files->resolver = NULL;
    if (is_complete)
        return plan;
    aj_plan_free(plan);
    return NULL;
}

char *aj_plan_expand_in_home(const AjPlan *plan, const char *setting)
{
    const AjContext *context = plan->policy->context;
    g_autofree char *named = NULL;

    if (!aj_expand(setting, context, 0, &named, NULL) || named == NULL || *named != '/')
        return NULL;

    const char *in_home = aj_path_beneath(named, context->home);
    return g_canonicalize_filename(in_home != NULL ? in_home : named, plan->files->home);
}

/* Later plans borrow these from the start's. */
static void free_fixed_parts(const AjPlan *plan)
{
    aj_repository_clear((AjRepository *)&plan->repository);
    g_free(plan->machine.attach_program);
    g_ptr_array_unref(plan->machine.covered);
    g_ptr_array_unref(plan->caches);
    g_strfreev(plan->command);
    g_free(plan->program);
    g_free(plan->executable);
    g_strfreev(plan->environment);
    g_array_unref(plan->git_authorities);
}

void aj_plan_free(const AjPlan *plan)
{
    if (plan == NULL)
        return;
    if (plan->git_masks != NULL)
        aj_git_masks_free(plan->git_masks);
    if (plan->layout != NULL)
        aj_layout_free(plan->layout);
    g_ptr_array_unref(plan->overlaid);
    g_ptr_array_unref(plan->secret_git_configs);
    aj_file_map_free(plan->files);
    g_ptr_array_unref(plan->secrets);
    g_ptr_array_unref(plan->skipped_secrets);
    g_ptr_array_unref(plan->warnings);
    if (plan->start == plan)
        free_fixed_parts(plan);
    g_free((AjPlan *)plan);
}
