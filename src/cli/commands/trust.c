#include "store/trust.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/text.h"

static gboolean revoke_trust(const AjInvocation *invocation, GError **error)
{
    g_auto(AjTrust) trust = { 0 };

    if (!aj_trust_load(&invocation->store, invocation->project, &trust, error) ||
        !aj_trust_revoke(&invocation->store, invocation->project, error))
        return FALSE;
    aj_print("Nothing is trusted in %s%s.", invocation->project,
             trust.versions == NULL ? "" : " any more");
    return TRUE;
}

int aj_cli_trust(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    AjTrustMode mode = arguments->yes ? AJ_TRUST_GRANT : AJ_TRUST_REVIEW;

    if (arguments->yes && arguments->revoke) {
        aj_fail(error, "--yes and --revoke are opposites; give one");
        return AJ_EXIT_FAILED;
    }

    gboolean done =
        aj_invocation_init(&invocation, arguments, error) &&
        (arguments->revoke ? revoke_trust(&invocation, error)
                           : aj_invocation_load_policy(&invocation, arguments, NULL, mode, error));
    return done ? 0 : AJ_EXIT_FAILED;
}
