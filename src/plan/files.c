#include "plan/files.h"

#include <paths.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/landlock.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/pid_files.h"
#include "plan/agent_setup.h"
#include "plan/ancestors.h"
#include "plan/caches.h"
#include "plan/command.h"
#include "plan/copied_trees.h"
#include "plan/default_grants.h"
#include "plan/derived.h"
#include "plan/derived_variables.h"
#include "plan/environment.h"
#include "plan/file_rules.h"
#include "plan/git_grants.h"
#include "plan/git_secrets.h"
#include "plan/overlays.h"
#include "plan/programs.h"
#include "plan/project_paths.h"
#include "plan/search_path.h"
#include "plan/secret_grants.h"
#include "plan/ssh_grants.h"
#include "plan/stand_ins.h"
#include "plan/user_files.h"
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
    /* NULL leaves the search to the jail, whose kept home may hold the program. */
    plan->program = aj_program_find(plan, plan->command[0], search_path);
    if (plan->program != NULL)
        aj_program_offer_command(plan, plan->program, search_path);
    return TRUE;
}

/* Puts agentjail on the jail's PATH, for `agentjail why`. Other files beside it stay invisible. */
static void offer_agentjail(AjPlan *plan, const char *executable)
{
    static const char reason[] = "agentjail itself";
    const char *path = g_environ_getenv(plan->environment, "PATH");
    g_autofree char *on_path = g_find_program_in_path("agentjail");
    g_autofree char *real = on_path == NULL ? NULL : aj_tree_realpath(on_path);

    if (g_strcmp0(real, executable) == 0) {
        aj_file_map_offer(plan->files, on_path, reason);
    } else if (path != NULL) {
        g_autofree char *directory = g_path_get_dirname(executable);

        aj_file_map_offer(plan->files, executable, reason);
        aj_environment_add_to_path(&plan->environment, directory, FALSE);
    }
}

/* Warns of granted sockets whose servers run programs outside the jail, or act as the user. */
static void warn_of_escape_sockets(AjPlan *plan)
{
    static const char *const known[] = {
        "/run/docker.sock", "/run/podman", "/run/containerd",
        "/run/libvirt",     "/run/dbus",   "/tmp/.X11-unix",
    };
    static const char names[] =
        "/(docker\\.sock|podman\\.sock|containerd\\.sock|bus|system_bus_socket|wayland-\\d+|"
        "systemd/private|\\.X11-unix/X\\d+|tmux-\\d+(/.*)?|libvirt-sock)$";
    const GPtrArray *mounts = plan->layout->mounts;
    g_autofree char *runtime_directory = aj_plan_runtime_directory(plan->policy);

    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (!aj_mount_is_writable_host(mount) ||
            mount->grant->rule->origin.layer <= AJ_LAYER_BASE || mount->grant->is_carried)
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

    /* The ABI is 0 in a plan for `why`. */
    if (plan->machine.landlock_abi == 0 ||
        plan->machine.landlock_abi >= AJ_LANDLOCK_ABI_UNIX_SOCKETS)
        return;
    for (gsize i = 0; i < G_N_ELEMENTS(socket_directories); i++)
        if (aj_layout_lookup(plan->layout, socket_directories[i])->kind == AJ_MOUNT_HOST &&
            aj_file_map_plans(plan->files, socket_directories[i]))
            g_ptr_array_add(plan->warnings,
                            g_strdup_printf("this kernel lets the jail connect to any socket in %s "
                                            "that is not hidden; grant less, or use Linux 7.1",
                                            socket_directories[i]));
}

void aj_files_offer_program(AjPlan *plan)
{
    if (plan->program != NULL)
        aj_program_offer_command(plan, plan->program, NULL);
}

gboolean aj_files_complete(AjPlan *plan, const AjLayout *previous, GError **error)
{
    if (!check_directory_visible(plan, error))
        return FALSE;
    if (plan->features & AJ_HAS_MOUNTS)
        aj_copied_trees_offer(plan);
    aj_project_memory_offer(plan);
    aj_git_grants_complete(plan);
    if (aj_derived_is_on(plan)) {
        aj_search_path_offer(plan);
        aj_user_files_offer(plan);
        if (previous == NULL)
            aj_derived_variables_pass(plan);
        /* Last, since it warns of what the others have not granted. */
        aj_agent_setup_offer(plan);
    }
    aj_git_secrets_find(plan);
    offer_agentjail(plan, plan->executable);
    if (!aj_overlays_choose(plan, error))
        return FALSE;
    aj_file_map_drop_unplanned(plan->files);
    if (previous == NULL)
        aj_caches_find(plan);

    /* Without mounts, ".." is the host's own directory, which Landlock keeps from being written. */
    g_autoptr(GHashTable) sealed =
        plan->features & AJ_HAS_MOUNTS ? aj_ancestors_find_sealed(plan->files, plan->policy) : NULL;

    plan->layout = aj_layout_new(plan->files, plan->overlaid, sealed, plan->caches,
                                 plan->policy->context->home, previous, error);
    if (plan->layout == NULL)
        return FALSE;
    warn_of_escape_sockets(plan);
    warn_of_reachable_sockets(plan);
    return TRUE;
}

static gboolean apply_rules(AjPlan *plan, GError **error)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_FILESYSTEM];
    AjFileMap *map = plan->files;

    for (guint i = 0; i < map->candidates->len; i++)
        ((AjGrant *)map->candidates->pdata[i])->precedes_rules = TRUE;
    for (guint i = 0; i < rules->len; i++)
        if (!aj_file_map_add_rule(map, plan->policy, rules->pdata[i], TRUE, error))
            return FALSE;
    if (!aj_secret_grants_add(map, NULL, plan->policy, error))
        return FALSE;
    aj_secret_grants_settle(map, plan->policy, &plan->repository);

    /* A lookup or a parser that failed looks like a missing file, which could cost a mask. */
    return aj_file_map_judge(map, plan->policy, &plan->repository, error) &&
           aj_parse_check(error) && aj_lookup_error_check(error);
}

gboolean aj_files_plan(AjPlan *plan, const AjPlanRequest *request, GError **error)
{
    g_autofree char *runtime_directory = aj_plan_runtime_directory(plan->policy);

    aj_default_grants_imply(plan, request, runtime_directory);
    aj_git_grants_imply(plan);
    aj_ssh_grants_offer_socket(plan);
    aj_ssh_grants_imply(plan);
    if (!apply_rules(plan, error) || !choose_command(plan, request, error) ||
        !aj_files_complete(plan, NULL, error))
        return FALSE;

    if (plan->features & AJ_HAS_MOUNTS)
        aj_environment_add_to_path(&plan->environment, AJ_OPENER_DIRECTORY, TRUE);
    for (guint i = 0; i < plan->policy->problems->len; i++)
        g_ptr_array_add(plan->warnings, g_strdup(plan->policy->problems->pdata[i]));
    if (!request->verdicts_only && (plan->features & AJ_HAS_MOUNTS))
        plan->git_masks = aj_git_masks_new(plan->files, plan->layout,
                                           aj_policy_number(plan->policy, AJ_SETTING_EXPECT_GRANTS),
                                           &plan->environment);
    aj_stand_ins_choose(plan);
    return TRUE;
}

static gboolean is_writable(const char *path, gconstpointer data)
{
    const AjPlan *plan = data;

    return aj_mount_is_writable_host(aj_layout_lookup(plan->layout, path)) &&
           aj_file_map_plans(plan->files, path);
}

GArray *aj_plan_find_servers(const AjPlan *plan)
{
    return aj_pid_files_find(is_writable, plan);
}

/* The search looks at every process. */
static gboolean plans_writable_directory(const AjPlan *plan)
{
    for (guint i = 0; i < plan->layout->mounts->len; i++) {
        const AjMount *mount = plan->layout->mounts->pdata[i];

        if (mount->is_directory && is_writable(mount->path, plan))
            return TRUE;
    }
    return FALSE;
}

void aj_files_warn_of_servers(AjPlan *plan)
{
    g_autoptr(GArray) files = plans_writable_directory(plan) ? aj_plan_find_servers(plan) : NULL;

    for (guint i = 0; files != NULL && i < files->len; i++)
        g_ptr_array_add(plan->warnings,
                        aj_pid_file_warning(g_array_index(files, AjPidFile, i).path));
}
