#include "plan/default_grants.h"

#include <pwd.h>
#include <unistd.h>

#include "plan/glob.h"
#include "plan/hosts_file.h"
#include "policy/expand.h"

static const char *const devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
};

static void imply_scratch(AjFileMap *files, const char *path, const char *name)
{
    aj_file_map_imply(files, path, AJ_VERDICT_PRIVATE, FALSE, "the jail's own scratch")->scratch =
        name;
}

static void imply_text(AjFileMap *files, const char *path, const char *text, const char *reason)
{
    aj_file_map_imply(files, path, AJ_VERDICT_PRIVATE, FALSE, reason)->text =
        g_string_chunk_insert(files->texts, text);
}

static void imply_name_files(AjPlan *plan)
{
    static const char reason[] = "name lookup";
    AjFileMap *files = plan->files;

    if (aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST) {
        aj_file_map_imply(files, "/etc/resolv.conf", AJ_VERDICT_READ, FALSE, reason);
        aj_file_map_imply(files, "/etc/hosts", AJ_VERDICT_READ, FALSE, reason);
        return;
    }

    g_autofree char *hosts = aj_hosts_file_for_jail(plan->policy);
    imply_text(files, "/etc/hosts", hosts, reason);
    imply_text(files, "/etc/resolv.conf", "nameserver 127.0.0.1\n", reason);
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

    g_autofree char *text =
        g_strdup_printf("%s:x:%u:%u::%s:/bin/sh\n%s", name != NULL ? name : "user", context->uid,
                        getegid(), context->home, users);
    imply_text(plan->files, "/etc/passwd", text, "your account");
}

static void protect_profiles(AjFileMap *files, const GPtrArray *paths)
{
    for (guint i = 0; i < paths->len; i++)
        aj_file_map_imply(files, paths->pdata[i], AJ_VERDICT_PROTECT, FALSE, "a profile");
}

void aj_default_grants_imply(AjPlan *plan, const AjPlanRequest *request,
                             const char *runtime_directory)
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

    /* A profile that this run does not use may also be a link into the project. */
    g_autofree char *config = aj_glob_escape(policy->context->config_home);
    g_autofree char *pattern = g_strconcat(config, "/profiles/*.ini", NULL);
    g_autoptr(GPtrArray) profiles = aj_glob_expand(pattern, AJ_GLOB_HIDES, NULL);
    if (profiles != NULL)
        protect_profiles(files, profiles);
}
