#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "common/error.h"
#include "common/process.h"
#include "common/text.h"
#include "host/apparmor.h"
#include "host/privilege.h"

static gboolean check_root(const char *option, GError **error)
{
    fflush(stdout);
    return geteuid() == 0 ||
           aj_fail(error, "nothing was changed, since it takes root; run: sudo agentjail setup%s",
                   option);
}

/* `helper` is NULL in a build without eBPF. */
static gboolean set_up(const char *executable, const char *helper, GError **error)
{
    gboolean lacks_capabilities = helper != NULL && !aj_privilege_is_granted(helper);
    gboolean lacks_profile = aj_apparmor_is_supported() && !aj_apparmor_is_current(executable);

    if (!aj_privilege_check_installation(executable, error) ||
        (helper != NULL && !aj_privilege_check_installation(helper, error)))
        return FALSE;
    if (!lacks_capabilities && !lacks_profile) {
        aj_print("Nothing to change: %s.",
                 helper != NULL ? "all is set up"
                                : "this build has no eBPF gate, and no AppArmor profile is due");
        return TRUE;
    }

    if (lacks_profile)
        aj_print("This writes and loads " AJ_APPARMOR_PROFILE
                 ", which lets %s use user namespaces.",
                 executable);
    if (lacks_capabilities) {
        aj_print("This gives %s the file capabilities CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON.",
                 helper);
        aj_print("With them, any user can put the eBPF gate on a jail of their own.");
        aj_print("That opens more of the kernel to them, so keep it patched on a shared machine.");
    }
    if (!check_root("", error) || (lacks_profile && !aj_apparmor_install(executable, error)) ||
        (lacks_capabilities && !aj_privilege_grant(helper, error)))
        return FALSE;

    aj_print("Done. Run it again after each upgrade; agentjail setup --undo takes it all back.");
    return TRUE;
}

static gboolean undo(const char *helper, GError **error)
{
    gboolean has_capabilities = helper != NULL && aj_privilege_has_any(helper);
    gboolean has_profile = aj_apparmor_is_installed();

    if (!has_capabilities && !has_profile) {
        aj_print("Nothing to change: agentjail is not set up.");
        return TRUE;
    }

    if (has_capabilities)
        aj_print("This takes the file capabilities from %s.", helper);
    if (has_profile)
        aj_print("This unloads and removes " AJ_APPARMOR_PROFILE ".");
    if (!check_root(" --undo", error) ||
        (has_capabilities && !aj_privilege_revoke(helper, error)) ||
        (has_profile && !aj_apparmor_remove(error)))
        return FALSE;

    aj_print("Done.");
    return TRUE;
}

int aj_cli_setup(AjArguments *arguments, GError **error)
{
    g_autofree char *executable = aj_process_executable(error);
    g_autofree char *helper = aj_privilege_locate_helper(NULL);

    return executable != NULL &&
                   (arguments->undo ? undo(helper, error) : set_up(executable, helper, error))
               ? 0
               : AJ_EXIT_FAILED;
}
