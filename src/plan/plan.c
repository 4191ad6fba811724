#include "plan/plan.h"

#include <paths.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/landlock.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "host/filter_builder.h"
#include "host/namespaces.h"
#include "host/pid_files.h"
#include "plan/ancestors.h"
#include "plan/command.h"
#include "plan/default_grants.h"
#include "plan/environment.h"
#include "plan/git_grants.h"
#include "plan/git_secrets.h"
#include "plan/overlays.h"
#include "plan/secret_sources.h"
#include "plan/ssh_grants.h"
#include "plan/stand_ins.h"
#include "policy/expand.h"
#include "protocol/browser_protocol.h"
#include "protocol/parse_client.h"

static gboolean check_directory_visible(const AjPlan *plan, GError **error)
{
    const char *directory = plan->policy->context->directory;
    const AjGrant *grant = aj_file_map_lookup(plan->files, directory);

    if (grant == NULL || grant->verdict != AJ_VERDICT_HIDE)
        return TRUE;

    g_autofree char *rule = aj_rule_describe(grant->rule);
    return aj_fail(error, "the working directory %s is hidden by %s; work in another one",
                   directory, rule);
}

static char *build_search_path(const AjPlan *plan, gboolean from_profile, GError **error)
{
    const char *path = g_environ_getenv(plan->environment, "PATH");
    g_autoptr(GString) search_path = g_string_new(path != NULL ? path : _PATH_DEFPATH);
    g_auto(GStrv) extra = aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_SEARCH_PATH));

    for (char **directory = extra; from_profile && *directory != NULL; directory++) {
        g_autofree char *expanded = NULL;

        if (!aj_expand(*directory, plan->policy->context, 0, &expanded, error))
            return NULL;
        if (expanded != NULL)
            g_string_append_printf(search_path, ":%s", expanded);
    }
    return g_strdup(search_path->str);
}

static gboolean choose_command(AjPlan *plan, const AjPlanRequest *request, GError **error)
{
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();

    if (request->from_profile) {
        g_auto(GStrv) start = aj_command_from_policy(plan->policy, error);

        if (start == NULL)
            return FALSE;
        g_strv_builder_addv(command, (const char **)start);
    }
    g_strv_builder_addv(command, (const char **)request->arguments);
    plan->command = g_strv_builder_end(command);
    if (plan->command[0] == NULL)
        return TRUE;

    g_autofree char *search_path = build_search_path(plan, request->from_profile, error);
    if (search_path == NULL)
        return FALSE;
    plan->program = aj_command_find_and_grant(plan->files, plan->policy->context, plan->command[0],
                                              search_path);
    return TRUE;
}

/* Puts agentjail on the jail's PATH, for `agentjail why`. Other files beside it stay invisible. */
static void offer_agentjail(AjPlan *plan, const char *executable)
{
    static const char reason[] = "agentjail itself";
    const char *path = g_environ_getenv(plan->environment, "PATH");
    g_autofree char *on_path = g_find_program_in_path("agentjail");
    g_autofree char *real = on_path == NULL ? NULL : realpath(on_path, NULL);

    if (g_strcmp0(real, executable) == 0) {
        aj_file_map_offer(plan->files, on_path, reason);
    } else if (path != NULL) {
        g_autofree char *directory = g_path_get_dirname(executable);

        aj_file_map_offer(plan->files, executable, reason);
        aj_environment_add_to_path(&plan->environment, directory, FALSE);
    }
}

/* Warns of granted sockets whose servers run programs outside the jail, or act as the user. */
static void warn_of_escape_sockets(AjPlan *plan, const char *runtime_directory)
{
    static const char *const known[] = {
        "/run/docker.sock", "/run/podman", "/run/containerd",
        "/run/libvirt",     "/run/dbus",   "/tmp/.X11-unix",
    };
    static const char names[] =
        "/(docker\\.sock|podman\\.sock|containerd\\.sock|bus|system_bus_socket|wayland-\\d+|"
        "systemd/private|\\.X11-unix/X\\d+|tmux-\\d+(/.*)?|libvirt-sock)$";
    const GPtrArray *mounts = plan->layout->mounts;

    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (!aj_mount_is_writable_host(mount) || mount->grant->rule->origin.layer <= AJ_LAYER_BASE)
            continue;

        gboolean leads_out = strcmp(mount->path, runtime_directory) == 0 ||
                             g_regex_match_simple(names, mount->path, G_REGEX_RAW, 0);
        for (gsize j = 0; j < G_N_ELEMENTS(known); j++)
            leads_out |= aj_path_beneath(mount->path, known[j]) != NULL;
        if (leads_out)
            g_ptr_array_add(plan->warnings,
                            g_strdup_printf("granting %s is as good as leaving the jail: through "
                                            "it, the jail can run programs outside",
                                            mount->path));
    }
}

static void warn_of_reachable_sockets(AjPlan *plan)
{
    const char *const socket_directories[] = { plan->files->home, "/tmp", "/run" };

    for (gsize i = 0; i < G_N_ELEMENTS(socket_directories); i++)
        if (aj_layout_lookup(plan->layout, socket_directories[i])->kind == AJ_MOUNT_HOST)
            g_ptr_array_add(plan->warnings,
                            g_strdup_printf("this kernel lets the jail connect to any socket in %s "
                                            "that is not hidden; grant less, or use Linux 7.1",
                                            socket_directories[i]));
}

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
    if (landlock_abi < AJ_LANDLOCK_ABI_UNIX_SOCKETS)
        warn_of_reachable_sockets(plan);
    return TRUE;
}

/* A lookup or a parser that failed looks like a missing file, which could cost the jail a mask. */
static gboolean check_lookups(GError **error)
{
    return aj_parse_check(error) && aj_lookup_error_check(error);
}

static gboolean plan_files(AjPlan *plan, const AjPlanRequest *request,
                           const char *runtime_directory, GError **error)
{
    aj_default_grants_imply(plan, request, runtime_directory);
    aj_git_grants_imply(plan);
    aj_ssh_grants_offer_socket(plan);
    aj_ssh_grants_imply(plan);
    if (!aj_file_map_apply_rules(plan->files, plan->policy, &plan->repository, error) ||
        !check_lookups(error) || !check_directory_visible(plan, error) ||
        !choose_command(plan, request, error))
        return FALSE;

    aj_git_grants_complete(plan);
    aj_git_secrets_find(plan);
    offer_agentjail(plan, plan->executable);
    if (plan->features & AJ_HAS_MOUNTS)
        aj_environment_add_to_path(&plan->environment, AJ_OPENER_DIRECTORY, TRUE);
    for (guint i = 0; i < plan->policy->problems->len; i++)
        g_ptr_array_add(plan->warnings, g_strdup(plan->policy->problems->pdata[i]));
    if (!aj_overlays_choose(plan, error))
        return FALSE;

    /* Without mounts, ".." is the host's own directory, which Landlock keeps from being written. */
    g_autoptr(GHashTable) sealed =
        plan->features & AJ_HAS_MOUNTS ? aj_ancestors_find_sealed(plan->files, plan->policy) : NULL;

    plan->layout =
        aj_layout_new(plan->files, plan->overlaid, sealed, plan->policy->context->home, error);
    if (plan->layout == NULL)
        return FALSE;
    warn_of_escape_sockets(plan, runtime_directory);
    if (!request->verdicts_only && (plan->features & AJ_HAS_MOUNTS))
        plan->git_masks = aj_git_masks_new(plan->files, plan->layout, &plan->environment);
    aj_stand_ins_choose(plan);
    return TRUE;
}

static gboolean is_writable(const char *path, gconstpointer layout)
{
    return aj_mount_is_writable_host(aj_layout_lookup(layout, path));
}

GArray *aj_plan_find_servers(const AjPlan *plan)
{
    return aj_pid_files_find(is_writable, plan->layout);
}

static void warn_of_servers(AjPlan *plan)
{
    g_autoptr(GArray) files = aj_plan_find_servers(plan);

    for (guint i = 0; i < files->len; i++)
        g_ptr_array_add(plan->warnings,
                        aj_pid_file_warning(g_array_index(files, AjPidFile, i).path));
}

static gboolean plan_run(AjPlan *plan, GError **error)
{
    if (!(plan->features & AJ_HAS_OWN_PIDS))
        warn_of_servers(plan);
    return aj_git_grants_keep_worktrees(plan, error) && aj_secret_sources_find(plan, error) &&
           check_kernel(plan, error);
}

const AjPlan *aj_plan_new(const AjPlanRequest *request, GError **error)
{
    const AjPolicy *policy = request->policy;
    g_autofree char *runtime_directory = g_strdup_printf("/run/user/%u", policy->context->uid);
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
        .secret_git_configs = g_ptr_array_new_with_free_func(g_free),
        .environment = aj_environment_build(policy, runtime_directory, warnings),
        .executable = g_strdup(request->own_programs[0]),
        .secrets = g_ptr_array_new_with_free_func(aj_secret_source_free),
        .skipped_secrets = g_ptr_array_new(),
        .git_authorities = g_array_new(FALSE, FALSE, sizeof(AjGitAuthority)),
        .warnings = warnings,
    };
    gboolean is_complete = plan_files(plan, request, runtime_directory, error) &&
                           (request->check == NULL || request->check(plan, warnings, error)) &&
                           aj_machine_probe(&plan->machine, policy, plan->features,
                                            request->listener_is_taken, warnings, error) &&
                           (request->verdicts_only || plan_run(plan, error)) &&
                           check_lookups(error);

    aj_lookup_error_use(outer);
    /* The resolver caches what it saw, so it must not be used after planning. */
    plan->files->resolver = NULL;
    if (is_complete)
        return plan;
    aj_plan_free(plan);
    return NULL;
}

/* Later plans borrow these from the start's. */
static void free_fixed_parts(const AjPlan *plan)
{
    aj_repository_clear((AjRepository *)&plan->repository);
    g_free(plan->machine.attach_program);
    g_ptr_array_unref(plan->machine.covered);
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
