/* The weaker back end, with no namespaces: its only walls are Landlock and seccomp. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/filter.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/loopback.h"
#include "host/namespaces.h"
#include "jail/backend.h"
#include "jail/copy.h"
#include "jail/limits.h"
#include "jail/prompt.h"
#include "jail/root.h"
#include "jail/streams.h"
#include "jail/syscalls.h"
#include "policy/signing.h"

#define WITHOUT "without namespaces"

static gboolean refuse(const AjRule *rule, const char *what, GError **error)
{
    g_autofree char *origin = aj_origin_format(&rule->origin);

    return aj_fail(error,
                   "%s: %s cannot be enforced " WITHOUT "; leave it out, or grant less around it",
                   origin, what);
}

/* The guard notices changes to git's files. */
static gboolean has_other_guard(const AjPlan *plan, const AjGrant *grant)
{
    const char *common = plan->repository.common_directory;

    /* The guard does not follow links. */
    return g_str_has_suffix(grant->place.real, "/.git") ||
           (common != NULL && aj_path_beneath(grant->named, common) != NULL &&
            strcmp(grant->named, grant->place.real) == 0);
}

/* Landlock cannot deny a path beneath an allowed one, and without mounts there are no masks. */
static gboolean check_mount(const AjPlan *plan, const AjMount *mount, GPtrArray *warnings,
                            GError **error)
{
    const AjGrant *grant = mount->grant;

    if (grant == NULL || grant->text != NULL || grant->seals)
        return TRUE;

    gboolean is_built_in = aj_rule_is_built_in(grant->rule);
    if (mount->container->kind != AJ_MOUNT_HOST)
        return mount->kind != AJ_MOUNT_PRIVATE || is_built_in ||
               refuse(grant->rule, mount->path, error);
    if (aj_mount_is_writable_host(mount) ||
        (mount->kind == AJ_MOUNT_HOST && !aj_mount_is_writable_host(mount->container)))
        return TRUE;

    if (grant->is_untracked)
        g_ptr_array_add(warnings, g_strdup_printf("%s is not hidden " WITHOUT, mount->path));

    /* Few such files hold a secret, and aj_secrets_start() warns of those that do. */
    gboolean is_harmless = grant->is_untracked || grant->verdict == AJ_VERDICT_REDACT ||
                           (grant->verdict == AJ_VERDICT_PROTECT && has_other_guard(plan, grant)) ||
                           (aj_path_beneath(mount->path, "/etc") != NULL &&
                            !aj_mount_is_writable_host(mount->container) &&
                            (grant->verdict == AJ_VERDICT_COPY ||
                             (access(mount->path, R_OK) < 0 && access(mount->path, X_OK) < 0)));
    return (is_built_in && is_harmless) || refuse(grant->rule, mount->path, error);
}

static gboolean check_rules(const AjPolicy *policy, GError **error)
{
    const GPtrArray *calls = policy->rules[AJ_SECTION_SYSCALLS];
    const GPtrArray *ports = policy->rules[AJ_SECTION_PORTS];
    const AjRule *network = aj_policy_setting(policy, AJ_SETTING_NETWORK);
    const AjRule *gate = aj_policy_setting(policy, AJ_SETTING_GATE);

    for (guint i = 0; i < calls->len; i++) {
        const AjRule *rule = calls->pdata[i];

        if (rule->verdict == AJ_VERDICT_ALLOW && strcmp(rule->subject, "@debug") != 0)
            return refuse(rule, "a jail with these system calls", error);
    }
    for (guint i = 0; i < ports->len; i++)
        if (((const AjRule *)ports->pdata[i])->verdict == AJ_VERDICT_PUBLISH)
            return refuse(ports->pdata[i], "a published port", error);
    if (aj_signing_find_grant(policy) != NULL)
        return refuse(aj_signing_find_grant(policy), "the ssh-agent service", error);
    if (network->number == AJ_NETWORK_HOST)
        return refuse(network, "a jail on the host's network", error);
    return gate->number == AJ_GATE_AUTO || gate->number == AJ_GATE_PROXY ||
           refuse(gate, "this gate", error);
}

static gboolean check(const AjPlan *plan, GPtrArray *warnings, GError **error)
{
    const GPtrArray *mounts = plan->layout->mounts;
    int abi = aj_landlock_abi(error);

    if (abi == 0)
        return FALSE;
    if (abi < AJ_LANDLOCK_ABI_SCOPES)
        return aj_fail(
            error,
            WITHOUT ", this kernel (Landlock ABI %d) cannot keep a jail from signalling your "
                    "programs%s; use Linux 6.12, or allow user namespaces (see agentjail doctor)",
            abi, abi < AJ_LANDLOCK_ABI_PORTS ? ", or off the network" : "");
    if (getuid() == 0 || geteuid() == 0)
        return aj_fail(error, WITHOUT ", a jail of root's could change the modes of the system's "
                                      "files; run it as another user");

    for (guint i = 1; i < mounts->len; i++)
        if (!check_mount(plan, mounts->pdata[i], warnings, error))
            return FALSE;

    g_ptr_array_add(warnings,
                    g_strdup("a weaker jail, " WITHOUT
                             ": it sees your process list, can change the modes and times "
                             "of your files, and cannot run servers; see agentjail-profile(5)"));
    return check_rules(plan->policy, error);
}

static const char *find_private_directory(const AjLaunch *launch)
{
    return launch->storage.kept_home != NULL ? launch->storage.kept_home : launch->storage.scratch;
}

static gboolean allow_own(int parent, const char *name, AjLandlock *landlock, GError **error)
{
    aj_autofd int directory = aj_tree_make(parent, name, S_IFDIR);

    return directory >= 0 ? aj_landlock_allow(landlock, directory,
                                              AJ_ACCESS_READ | AJ_ACCESS_CHANGE, name, error)
                          : aj_fail_errno(error, "cannot make the jail's %s", name);
}

/* What would be mounted in the private home becomes a link to the original. */
static gboolean link_into_home(const AjPlan *plan, const AjMount *mount, int private_dir,
                               GError **error)
{
    const char *in_home = aj_path_beneath(mount->path, plan->files->home);

    if (in_home == NULL || *in_home == '\0' || mount->container->kind == AJ_MOUNT_HOST)
        return TRUE;

    g_autofree char *stored = g_build_filename("home", in_home, NULL);
    g_autoptr(GString) text = g_string_new(mount->source);
    gboolean done = TRUE;

    if (mount->kind == AJ_MOUNT_TEXT)
        done = aj_tree_write(private_dir, stored, text);
    else if (mount->kind == AJ_MOUNT_HOST || mount->kind == AJ_MOUNT_LINK)
        done = aj_tree_make_link(private_dir, stored,
                                 mount->kind == AJ_MOUNT_HOST ? mount->path : mount->source);
    return done || aj_fail_errno(error, "cannot put %s in the jail's home", mount->path);
}

static gboolean place_trust(const AjRunInputs *inputs, int scratch, GError **error)
{
    return inputs->trust_bundle == NULL ||
           (aj_tree_write(scratch, "run" AJ_TRUST_BUNDLE, inputs->trust_bundle) &&
            aj_tree_write(scratch, "run" AJ_TRUST_EXTRA, inputs->trust_extra)) ||
           aj_fail_errno(error, "cannot give the jail the keeper's certificate");
}

/* Fills the private home, makes the rules for files, and sends the private directory. */
static gboolean arrange_files(AjWalls *walls, GError **error)
{
    const AjLaunch *launch = walls->launch;
    AjLandlock *landlock = &walls->landlock;
    const GPtrArray *mounts = launch->plan->layout->mounts;
    aj_autofd int private_dir =
        aj_tree_open(AT_FDCWD, find_private_directory(launch), O_PATH | O_DIRECTORY);
    aj_autofd int scratch = aj_tree_open(AT_FDCWD, launch->storage.scratch, O_PATH | O_DIRECTORY);
    aj_autofd int proc = open("/proc", O_PATH | O_CLOEXEC);

    if (!allow_own(private_dir, "home", landlock, error) ||
        !allow_own(scratch, "tmp", landlock, error) ||
        !allow_own(scratch, "run", landlock, error) ||
        !place_trust(launch->inputs, scratch, error) || !aj_prompt_place(walls, scratch, error) ||
        !aj_landlock_allow(landlock, proc, AJ_ACCESS_READ, "/proc", error) ||
        !aj_landlock_allow(landlock, walls->init, AJ_ACCESS_READ, walls->init_path, error) ||
        (launch->storage.kept_home == NULL &&
         !aj_copy_seeds(launch->plan, launch->inputs, private_dir, error)))
        return FALSE;

    for (guint i = 1; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if ((mount->kind == AJ_MOUNT_HOST && !aj_root_allow_in_place(mount, landlock, error)) ||
            !link_into_home(launch->plan, mount, private_dir, error))
            return FALSE;
    }
    return aj_walls_send(walls, AJ_INIT_PRIVATE_DIRECTORY, 0, aj_fd_steal(&private_dir), error);
}

/* Points the variables at the private home and scratch, which no mount puts at the usual paths. */
static GStrv adapt_environment(const AjLaunch *launch, GStrv environment)
{
    const AjPlan *plan = launch->plan;
    g_autofree char *temporary = g_build_filename(launch->storage.scratch, "tmp", NULL);
    g_autofree char *runtime = g_build_filename(launch->storage.scratch, "run", NULL);

    /* HOME itself, and variables such as CARGO_HOME that lie beneath it. */
    for (char **entry = environment; *entry != NULL; entry++) {
        const char *value = strchr(*entry, '=') + 1;
        const char *rest = aj_path_beneath(value, plan->policy->context->home);
        g_autofree char *real =
            rest == NULL ? NULL : g_build_filename(plan->files->home, rest, NULL);

        if (strcmp(value, AJ_TRUST_BUNDLE) == 0 || strcmp(value, AJ_TRUST_EXTRA) == 0) {
            g_autofree char *old = *entry;

            *entry = g_strdup_printf("%.*s%s%s", (int)(value - old), old, runtime, value);
        }
        if (real == NULL || strchr(value, ':') != NULL ||
            (*rest != '\0' && aj_layout_lookup(plan->layout, real)->kind != AJ_MOUNT_PRIVATE))
            continue;

        g_autofree char *old = *entry;
        g_autofree char *moved =
            g_build_filename(find_private_directory(launch), "home", rest, NULL);
        *entry = g_strdup_printf("%.*s%s", (int)(value - old), old, moved);
    }
    environment = g_environ_unsetenv(environment, "BROWSER");
    environment = g_environ_setenv(environment, "TMPDIR", temporary, TRUE);

    return g_environ_setenv(environment, "XDG_RUNTIME_DIR", runtime, TRUE);
}

/* Init then checks that Landlock really confines signals, and adds the usual seccomp filters. */
static gboolean build_walls(AjWalls *walls, GError **error)
{
    const AjLaunch *launch = walls->launch;
    int abi = launch->plan->machine.landlock_abi;

    return
        /* Orphans stay children of init, so that it can wait until the last has ended. */
        aj_walls_require(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "give the jail its own session",
                         error) &&
        aj_walls_begin(walls, error) &&
        (aj_policy_number(launch->plan->policy, AJ_SETTING_NETWORK) != AJ_NETWORK_ALLOWLIST ||
         aj_walls_send_relay(walls, &aj_loopback_v4, 0, error)) &&
        aj_landlock_begin_offline(&walls->landlock, abi, error) &&
        aj_streams_allow_reopening(&walls->landlock, walls->launch->is_terminal, error) &&
        arrange_files(walls, error) &&
        aj_walls_send_handle(walls, AJ_HANDLE_PROC, "/proc", O_PATH, error) &&
        aj_walls_make_terminal(walls, error) &&
        /* Some containers give their processes ambient capabilities. */
        aj_capabilities_clear(error) && aj_limits_impose(launch->limits, error) &&
        aj_landlock_enforce(&walls->landlock, error) &&
        aj_filter_load(&aj_filters[AJ_FILTER_LANDLOCK_ONLY], NULL, error) &&
        (abi >= AJ_LANDLOCK_ABI_UNIX_SOCKETS ||
         aj_filter_load(&aj_filters[AJ_FILTER_NO_UNIX_SOCKETS], NULL, error)) &&
        aj_syscalls_fix_affinity(launch, error);
}

/* Init must live to kill the other processes. It does so when its socket closes. */
static void kill_jail(const AjJail *jail)
{
    shutdown(jail->control, SHUT_RDWR);
    kill(jail->pid, SIGCONT);
}

const AjBackend aj_backend_landlock_only = {
    .features = AJ_HAS_VISIBLE_CALLS,
    .check = check,
    .build_walls = build_walls,
    .adapt_environment = adapt_environment,
    .kill = kill_jail,
};
