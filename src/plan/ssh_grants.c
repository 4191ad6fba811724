#include "plan/ssh_grants.h"

#include <unistd.h>

#include "plan/environment.h"
#include "policy/signing.h"

void aj_ssh_grants_imply(AjPlan *plan)
{
    const AjContext *context = plan->policy->context;
    const char *agent = g_environ_getenv(context->environment, "SSH_AUTH_SOCK");

    if (!(plan->features & AJ_HAS_MOUNTS) || agent == NULL || *agent != '/' ||
        aj_signing_find_grant(plan->policy) == NULL)
        return;

    plan->ssh_agent = agent;
    aj_environment_set(&plan->environment, "SSH_AUTH_SOCK", AJ_SSH_AGENT_SOCKET);

    /*
     * The jail gets a copy, since ssh appends to the file and the host must not trust those keys.
     */
    g_autofree char *known_hosts = g_build_filename(context->home, ".ssh/known_hosts", NULL);
    if (access(known_hosts, R_OK) == 0)
        aj_file_map_imply(plan->files, known_hosts, AJ_VERDICT_COPY, FALSE,
                          "the ssh-agent service");
}
