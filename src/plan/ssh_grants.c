#include "plan/ssh_grants.h"

#include <unistd.h>

#include "common/error.h"
#include "plan/environment.h"
#include "policy/lookup.h"
#include "policy/signing.h"

static const char reason[] = "the ssh-agent service";

/* Rules of the user's own may give the jail the agent's real socket. */
static gboolean is_expected(const AjPlan *plan)
{
    return aj_policy_number(plan->policy, AJ_SETTING_EXPECT_GRANTS) &&
           aj_policy_variable_rule(plan->policy, "SSH_AUTH_SOCK") == NULL;
}

void aj_ssh_grants_offer_socket(AjPlan *plan)
{
    const char *agent = g_environ_getenv(plan->policy->context->environment, "SSH_AUTH_SOCK");

    if (!(plan->features & AJ_HAS_MOUNTS) || agent == NULL || *agent != '/' ||
        (aj_signing_find_grant(plan->policy) == NULL && !is_expected(plan)))
        return;

    plan->ssh_agent = agent;
    aj_environment_set(&plan->environment, "SSH_AUTH_SOCK", AJ_SSH_AGENT_SOCKET);
}

gboolean aj_ssh_agent_is_lent(const AjPlan *plan)
{
    return plan->ssh_agent != NULL && aj_signing_find_grant(plan->policy) != NULL;
}

/* The jail gets a copy, since ssh appends to the file and the host must not trust those keys. */
void aj_ssh_grants_imply(AjPlan *plan)
{
    g_autofree char *known_hosts =
        g_build_filename(plan->policy->context->home, ".ssh/known_hosts", NULL);

    if (aj_ssh_agent_is_lent(plan) && access(known_hosts, R_OK) == 0)
        aj_file_map_imply(plan->files, known_hosts, AJ_VERDICT_COPY, FALSE, reason);
}

gboolean aj_ssh_grants_include(const AjGrant *grant)
{
    return grant->rule->origin.layer == AJ_LAYER_IMPLIED &&
           strcmp(grant->rule->origin.file, reason) == 0;
}

const AjSeed *aj_ssh_grants_find_seed(const AjPlan *plan)
{
    const GPtrArray *seeds = plan->layout->seeds;

    for (guint i = 0; i < seeds->len; i++)
        if (aj_ssh_grants_include(((const AjSeed *)seeds->pdata[i])->grant))
            return seeds->pdata[i];
    return NULL;
}

gboolean aj_ssh_grants_check_change(const AjPlan *plan, GError **error)
{
    if (plan->ssh_agent != NULL || aj_signing_find_grant(plan->policy) == NULL ||
        aj_signing_find_grant(plan->start->policy) != NULL)
        return TRUE;
    return aj_fail_not_live(error, "it has no socket for your SSH agent, which takes SSH_AUTH_SOCK "
                                   "at its start, namespaces, and expect-grants = on");
}
