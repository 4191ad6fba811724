#include "cli/invocation.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/project.h"
#include "common/error.h"
#include "common/landlock.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/process.h"
#include "common/text.h"
#include "common/tree.h"
#include "jail/probe.h"
#include "policy/command_options.h"
#include "policy/source.h"
#include "protocol/helper.h"
#include "store/kept.h"
#include "store/live.h"
#include "store/places.h"
#include "store/renames.h"
#include "store/run_lookup.h"
#include "store/worktrees.h"

static char *find_home(GError **error)
{
    const char *home = g_getenv("HOME");

    if (home == NULL || *home == '\0') {
        const struct passwd *user = getpwuid(getuid());

        home = user == NULL ? "" : user->pw_dir;
    }

    g_autofree char *real = realpath(home, NULL);
    if (*home == '/' && real != NULL && strcmp(real, "/") != 0 &&
        g_file_test(real, G_FILE_TEST_IS_DIR))
        return strstr(home, "/..") != NULL ? g_strdup(real) : g_canonicalize_filename(home, NULL);
    aj_fail(error, "'%s' cannot be a home; set HOME to the full path of a directory of yours",
            home);
    return NULL;
}

gboolean aj_invocation_init_store(AjInvocation *invocation, GError **error)
{
    invocation->home = find_home(error);
    if (invocation->home != NULL)
        aj_store_init(&invocation->store, invocation->home, environ);
    return invocation->home != NULL;
}

static gboolean find_repository(AjInvocation *invocation, GError **error)
{
    const AjStore *store = &invocation->store;

    if (!aj_renames_follow(store, invocation->project, error))
        return FALSE;
    invocation->repository =
        aj_worktrees_find_repository(store, invocation->project, &invocation->doubted_repository);
    return strcmp(invocation->repository, invocation->project) == 0 ||
           aj_renames_follow(store, invocation->repository, error);
}

gboolean aj_invocation_init(AjInvocation *invocation, const AjArguments *arguments, GError **error)
{
    if (!aj_invocation_init_store(invocation, error))
        return FALSE;

    aj_live_await_janitors(&invocation->store);
    invocation->directory = aj_project_enter(&invocation->store, arguments->project, error);
    if (invocation->directory == NULL)
        return FALSE;

    g_autofree char *real_home = realpath(invocation->home, NULL);
    invocation->project =
        arguments->project != NULL || real_home == NULL
            ? g_strdup(invocation->directory)
            : aj_project_find(&invocation->store, invocation->directory, real_home, error);
    if (invocation->project == NULL || !find_repository(invocation, error))
        return FALSE;

    if (!arguments->no_project_profile && aj_tree_has(invocation->project, AJ_PROJECT_FILE))
        invocation->project_file = g_build_filename(invocation->project, AJ_PROJECT_FILE, NULL);
    invocation->common_answers_file = aj_kept_path(&invocation->store, NULL, AJ_LAYER_ANSWERS);
    invocation->answers_file =
        aj_kept_path(&invocation->store, invocation->repository, AJ_LAYER_ANSWERS);
    invocation->grants_file =
        aj_kept_path(&invocation->store, invocation->repository, AJ_LAYER_GRANTS);
    invocation->context = (AjContext){
        .home = invocation->home,
        .project = invocation->project,
        .repository = invocation->repository,
        .directory = invocation->directory,
        .config_home = invocation->store.paths[AJ_STORE_CONFIG],
        .project_file = invocation->project_file,
        .common_answers_file = invocation->common_answers_file,
        .answers_file = invocation->answers_file,
        .grants_file = invocation->grants_file,
        .environment = environ,
        .uid = geteuid(),
    };
    aj_worktrees_gather_answers(&invocation->store, &invocation->context);
    return TRUE;
}

void aj_invocation_clear(AjInvocation *invocation)
{
    aj_plan_free(invocation->plan);
    g_clear_pointer(&invocation->policy, aj_policy_free);
    g_clear_pointer(&invocation->context.trusted_sources, g_ptr_array_unref);
    aj_store_clear(&invocation->store);
    g_free(invocation->home);
    g_free(invocation->directory);
    g_free(invocation->project);
    g_free(invocation->repository);
    g_free(invocation->doubted_repository);
    g_free(invocation->project_file);
    g_free(invocation->answers_file);
    g_free(invocation->common_answers_file);
    g_free(invocation->grants_file);
    g_free(invocation->broker_program);
    g_free(invocation->prompt_program);
}

gboolean aj_invocation_check_idle(const AjInvocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) runs = aj_live_runs(&invocation->store);
    const char *running =
        aj_run_choose(&invocation->store, runs, NULL, invocation->project, "", NULL);

    if (running != NULL)
        return aj_fail(error, "a jail is running in this project; end it with agentjail stop %s",
                       running);
    return TRUE;
}

static gboolean check_project(const AjInvocation *invocation, GError **error)
{
    g_autofree char *real_home = realpath(invocation->home, NULL);
    const char *rest = real_home == NULL ? "" : aj_path_beneath(real_home, invocation->project);

    if (rest != NULL)
        return aj_fail(error,
                       "the project would be %s, which %s your home directory; go to a "
                       "project's directory, or name one with -C",
                       invocation->project, *rest == '\0' ? "is" : "holds");
    return TRUE;
}

gboolean aj_invocation_load_policy(AjInvocation *invocation, const AjArguments *arguments,
                                   const char *profile, AjTrustMode trust, GError **error)
{
    if (!check_project(invocation, error))
        return FALSE;
    if (invocation->doubted_repository != NULL)
        aj_say("warning: a jail could have made this a worktree of %s, so the two share nothing; "
               "if it really is one, run agentjail trust --worktree",
               invocation->doubted_repository);

    g_autoptr(GPtrArray) options = aj_arguments_to_rules(arguments, &invocation->context, error);
    if (options == NULL)
        return FALSE;

    if (!arguments->no_project_profile) {
        invocation->context.trusted_sources =
            aj_consent_obtain(&invocation->store, &invocation->context, trust, NULL, error);
        if (invocation->context.trusted_sources == NULL)
            return FALSE;
    }

    /* `profile` goes last, so that its command overrides those of the others. */
    g_autoptr(GPtrArray) profiles = g_ptr_array_copy(arguments->profiles, NULL, NULL);
    g_ptr_array_add(profiles, (gpointer)profile);
    g_ptr_array_add(profiles, NULL);

    const char **names = (const char **)profiles->pdata;
    for (const char **name = names; *name != NULL; name++)
        if ((*name = aj_source_resolve_name(*name, &invocation->context, error)) == NULL)
            return FALSE;
    invocation->policy = aj_policy_load(&invocation->context, names, options, error);
    return invocation->policy != NULL &&
           (profile == NULL ||
            aj_command_options_grant(invocation->policy, arguments->rest, error));
}

static gint64 writable_since(const char *path, gconstpointer store)
{
    return aj_places_writable_since(store, path);
}

static gboolean was_untracked(const char *path, gconstpointer store)
{
    return aj_places_was_untracked(store, path);
}

static gboolean was_borrowed(const char *record, gconstpointer store)
{
    return aj_places_was_borrowed(store, record);
}

gboolean aj_invocation_make_plan(AjInvocation *invocation, gboolean from_profile, char **command,
                                 GError **error)
{
    gboolean needs_broker =
        aj_policy_number(invocation->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_ALLOWLIST;
    g_autofree char *executable = aj_process_executable(error);

    if (executable == NULL)
        return FALSE;
    invocation->broker_program =
        aj_process_find_helper(AJ_BROKER_NAME, needs_broker ? error : NULL);
    if (needs_broker && invocation->broker_program == NULL)
        return FALSE;

    invocation->prompt_program = aj_process_find_helper(AJ_PROMPT_NAME, NULL);

    g_autoptr(GPtrArray) programs = g_ptr_array_new_null_terminated(0, g_free, TRUE);
    g_ptr_array_add(programs, g_steal_pointer(&executable));
    aj_helper_list_programs(programs);

    invocation->backend = aj_backend_choose(invocation->policy);
    AjPlanRequest request = {
        .policy = invocation->policy,
        .own_directories = (const char *const *)invocation->store.paths,
        .own_programs = (const char *const *)programs->pdata,
        .history = { writable_since, was_untracked, was_borrowed, &invocation->store },
        .arguments = command,
        .from_profile = from_profile,
        .features = invocation->backend->features,
        .check = invocation->backend->check,
        .landlock_abi = invocation->verdicts_only ? 0 : aj_landlock_abi(error),
        .listener_is_taken = aj_probe_listener_is_taken,
        .verdicts_only = invocation->verdicts_only,
    };
    /* Finding the project and its profile took lookups too, which the planner does not see. */
    if ((request.landlock_abi == 0 && !request.verdicts_only) || !aj_lookup_error_check(error))
        return FALSE;
    invocation->plan = aj_plan_new(&request, error);
    return invocation->plan != NULL;
}
