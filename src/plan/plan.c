#include "plan/plan.h"

#include <paths.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "common/error.h"
#include "common/landlock.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "host/filter_builder.h"
#include "host/namespaces.h"
#include "jail/landlock_only.h"
#include "jail/overlay.h"
#include "plan/command.h"
#include "plan/environment.h"
#include "plan/git_grants.h"
#include "plan/glob.h"
#include "plan/ssh_grants.h"
#include "policy/expand.h"
#include "protocol/browser_protocol.h"

static const char *const devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
};

void aj_plan_free(AjPlan *plan)
{
    g_clear_pointer(&plan->layout, aj_layout_free);
    g_ptr_array_unref(plan->overlaid);
    aj_file_map_free(plan->files);
    aj_repository_clear(&plan->repository);
    g_strfreev(plan->command);
    g_free(plan->program);
    g_free(plan->executable);
    g_strfreev(plan->environment);
    g_free(plan->hosts_file);
    g_free(plan->users_file);
    if (plan->policy_copy != NULL)
        g_string_free(plan->policy_copy, TRUE);
    if (plan->trust_bundle != NULL) {
        g_string_free(plan->trust_bundle, TRUE);
        g_string_free(plan->trust_extra, TRUE);
    }
    g_free(plan);
}

static void imply_scratch(AjFileMap *files, const char *path, const char *name)
{
    aj_file_map_imply(files, path, AJ_VERDICT_PRIVATE, FALSE, "the jail's own scratch")->scratch =
        name;
}

static void imply_name_files(AjPlan *plan)
{
    static const char reason[] = "name lookup";
    AjFileMap *files = plan->files;
    struct utsname system;

    if (aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST) {
        aj_file_map_imply(files, "/etc/resolv.conf", AJ_VERDICT_READ, FALSE, reason);
        aj_file_map_imply(files, "/etc/hosts", AJ_VERDICT_READ, FALSE, reason);
        return;
    }

    const char *name = uname(&system) == 0 ? system.nodename : "";

    /* The host's entries would take names past the stub; the broker honours them instead. */
    plan->hosts_file =
        g_strdup_printf("127.0.0.1 localhost %s\n::1 localhost ip6-localhost %s\n", name, name);
    aj_file_map_imply(files, "/etc/hosts", AJ_VERDICT_PRIVATE, FALSE, reason)->text =
        plan->hosts_file;
    aj_file_map_imply(files, "/etc/resolv.conf", AJ_VERDICT_PRIVATE, FALSE, reason)->text =
        "nameserver 127.0.0.1\n";
}

/* The jail cannot reach sssd or LDAP, and ssh and git refuse a user who has no name. */
static void imply_own_account(AjPlan *plan)
{
    const AjContext *context = plan->policy->context;
    g_autofree char *mark = g_strdup_printf(":%u:", context->uid);
    g_autofree char *users = NULL;

    if (!g_file_get_contents("/etc/passwd", &users, NULL, NULL))
        return;
    for (const char *line = users; line != NULL; line = strchr(line + 1, '\n')) {
        const char *name_end = strchr(line, ':');
        const char *password_end = name_end == NULL ? NULL : strchr(name_end + 1, ':');

        if (*line == '\0' || (password_end != NULL && g_str_has_prefix(password_end, mark)))
            return;
    }

    const struct passwd *account = getpwuid(context->uid);
    const char *name =
        account != NULL ? account->pw_name : g_environ_getenv(context->environment, "USER");

    plan->users_file = g_strdup_printf("%s:x:%u:%u::%s:/bin/sh\n%s", name != NULL ? name : "user",
                                       context->uid, getegid(), context->home, users);
    aj_file_map_imply(plan->files, "/etc/passwd", AJ_VERDICT_PRIVATE, FALSE, "your account")->text =
        plan->users_file;
}

static void protect_profiles(AjFileMap *files, const GPtrArray *paths)
{
    for (guint i = 0; i < paths->len; i++)
        aj_file_map_imply(files, paths->pdata[i], AJ_VERDICT_PROTECT, FALSE, "a profile");
}

static void imply_grants(AjPlan *plan, const AjPlanRequest *request, const char *runtime_directory)
{
    const AjPolicy *policy = plan->policy;
    AjFileMap *files = plan->files;

    aj_file_map_imply(files, policy->context->home, AJ_VERDICT_PRIVATE, FALSE,
                      "the jail's own home");
    imply_scratch(files, "/var/tmp", "var-tmp");
    imply_scratch(files, "/tmp", "tmp");
    imply_scratch(files, "/dev/shm", "shm");
    imply_scratch(files, runtime_directory, "run");
    imply_name_files(plan);
    imply_own_account(plan);

    for (gsize i = 0; i < G_N_ELEMENTS(devices); i++)
        aj_file_map_imply(files, devices[i], AJ_VERDICT_WRITE, FALSE, "a harmless device");
    for (const char *const *path = request->own_directories; *path != NULL; path++)
        aj_file_map_imply(files, *path, AJ_VERDICT_HIDE, TRUE, "agentjail's own directory");
    for (const char *const *path = request->own_programs; *path != NULL; path++)
        aj_file_map_imply(files, *path, AJ_VERDICT_PROTECT, FALSE, "agentjail's own program");
    protect_profiles(files, policy->files);

    /* One that this run does not use may be a link into the project too. */
    g_autofree char *config = aj_glob_escape(policy->context->config_home);
    g_autofree char *pattern = g_strconcat(config, "/profiles/*.ini", NULL);
    g_autoptr(GPtrArray) profiles = aj_glob_expand(pattern, AJ_GLOB_HIDES, NULL);
    if (profiles != NULL)
        protect_profiles(files, profiles);
}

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
    plan->program =
        aj_command_admit(plan->files, plan->policy->context, plan->command[0], search_path);
    return TRUE;
}

/* So that an agent can ask `agentjail why`. Of a directory added to PATH, nothing else shows. */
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

/* Whoever can talk to one of these can run code outside, or act as the user. */
static void warn_of_ways_out(AjPlan *plan, const char *runtime_directory)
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
            g_ptr_array_add(plan->files->warnings,
                            g_strdup_printf("granting %s is as good as leaving the jail: through "
                                            "it, the jail can run programs outside",
                                            mount->path));
    }
}

AjPlan *aj_plan_new(const AjPlanRequest *request, GError **error)
{
    const AjContext *context = request->policy->context;
    g_autofree char *runtime_directory = g_strdup_printf("/run/user/%u", context->uid);
    g_autoptr(AjPlan) plan = g_new(AjPlan, 1);

    *plan = (AjPlan){
        .policy = request->policy,
        .features = request->features,
        .overlaid = g_ptr_array_new(),
        .files = aj_file_map_new(context->home, request->history),
        .environment = aj_environment_build(request->policy, runtime_directory),
    };
    imply_grants(plan, request, runtime_directory);
    aj_git_grants_imply(plan);
    aj_ssh_grants_imply(plan);
    if (!aj_file_map_settle(plan->files, plan->policy, &plan->repository, error) ||
        !aj_lookup_error_check(error) || !check_directory_visible(plan, error) ||
        !choose_command(plan, request, error) || !aj_git_grants_complete(plan, error))
        return NULL;

    plan->executable = g_strdup(request->own_programs[0]);
    offer_agentjail(plan, plan->executable);
    if (plan->features & AJ_HAS_MOUNTS)
        aj_environment_add_to_path(&plan->environment, AJ_OPENER_DIRECTORY, TRUE);
    if (plan->policy->answers_problem != NULL)
        g_ptr_array_add(plan->files->warnings, g_strdup(plan->policy->answers_problem));

    if (aj_overlay_choose(plan, error))
        plan->layout = aj_layout_new(plan->files, plan->overlaid, context->home, error);
    if (plan->layout == NULL)
        return NULL;

    warn_of_ways_out(plan, runtime_directory);
    return (plan->features & AJ_HAS_MOUNTS) || aj_landlock_only_check(plan, error)
               ? g_steal_pointer(&plan)
               : NULL;
}

static void warn_of_sockets(const AjPlan *plan)
{
    const char *const homes_of_sockets[] = { plan->files->home, "/tmp", "/run" };

    for (gsize i = 0; i < G_N_ELEMENTS(homes_of_sockets); i++)
        if (aj_layout_lookup(plan->layout, homes_of_sockets[i])->kind == AJ_MOUNT_HOST)
            g_ptr_array_add(plan->files->warnings,
                            g_strdup_printf("this kernel lets the jail connect to any socket in %s "
                                            "that is not hidden; grant less, or use Linux 7.1",
                                            homes_of_sockets[i]));
}

gboolean aj_plan_check_kernel(const AjPlan *plan, int landlock_abi, GError **error)
{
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
        warn_of_sockets(plan);
    return TRUE;
}
