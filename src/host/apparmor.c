#include "host/apparmor.h"

#include <unistd.h>

#include "common/error.h"
#include "config.h"

static const char *find_parser(void)
{
    static const char *const places[] = { "/usr/sbin/apparmor_parser", "/sbin/apparmor_parser" };

    for (gsize i = 0; i < G_N_ELEMENTS(places); i++)
        if (access(places[i], X_OK) == 0)
            return places[i];
    return NULL;
}

gboolean aj_apparmor_is_supported(void)
{
    /* The tools can be installed where the kernel does not run AppArmor, as in a container. */
    return access("/sys/kernel/security/apparmor", F_OK) == 0 &&
           access("/etc/apparmor.d/abi/4.0", F_OK) == 0 && find_parser() != NULL;
}

/* The shipped profile names the configured prefix, but an installation can be moved. */
static char *make_profile(const char *executable)
{
    GString *text = g_string_new(AJ_APPARMOR_TEMPLATE);

    g_string_replace(text, "@EXECUTABLE@", executable, 0);
    return g_string_free(text, FALSE);
}

gboolean aj_apparmor_is_installed(void)
{
    return access(AJ_APPARMOR_PROFILE, F_OK) == 0;
}

gboolean aj_apparmor_is_current(const char *executable)
{
    g_autofree char *wanted = make_profile(executable);
    g_autofree char *present = NULL;

    return g_file_get_contents(AJ_APPARMOR_PROFILE, &present, NULL, NULL) &&
           strcmp(present, wanted) == 0;
}

static gboolean run_parser(const char *option, GError **error)
{
    char *command[] = { (char *)find_parser(), (char *)option, AJ_APPARMOR_PROFILE, NULL };
    g_autofree char *messages = NULL;
    int status;

    if (!g_spawn_sync("/", command, (char *[]){ NULL }, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL,
                      NULL, &messages, &status, error))
        return FALSE;
    return status == 0 ||
           aj_fail(
               error,
               "apparmor_parser refused the profile: %s; check that AppArmor runs, with aa-status",
               g_strstrip(messages));
}

gboolean aj_apparmor_install(const char *executable, GError **error)
{
    g_autofree char *profile = make_profile(executable);
    g_autofree char *earlier = NULL;

    /* AppArmor reads other characters as a pattern, which could match other programs. */
    if (executable[strspn(executable, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "/._-+")] != '\0')
        return aj_fail(
            error,
            "%s cannot be named in an AppArmor profile; install agentjail under a plainer path",
            executable);

    g_file_get_contents(AJ_APPARMOR_PROFILE, &earlier, NULL, NULL);
    if (!g_file_set_contents_full(AJ_APPARMOR_PROFILE, profile, -1, G_FILE_SET_CONTENTS_CONSISTENT,
                                  0644, error))
        return FALSE;
    if (run_parser("--replace", error))
        return TRUE;

    /* Undo the write, or the next setup would take the profile for installed. */
    if (earlier == NULL || !g_file_set_contents(AJ_APPARMOR_PROFILE, earlier, -1, NULL))
        unlink(AJ_APPARMOR_PROFILE);
    return FALSE;
}

gboolean aj_apparmor_remove(GError **error)
{
    if (find_parser() != NULL)
        run_parser("--remove", NULL); /* This fails if the profile is not loaded. */
    return unlink(AJ_APPARMOR_PROFILE) == 0 ||
           aj_fail_errno(error, "cannot remove " AJ_APPARMOR_PROFILE);
}
