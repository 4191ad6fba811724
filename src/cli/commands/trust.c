#include "store/trust.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/text.h"
#include "store/projects.h"
#include "store/worktrees.h"

static gboolean revoke_trust(const AjInvocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) checkouts = aj_worktrees_list(&invocation->store, invocation->repository);
    gboolean was_trusted = FALSE;

    g_ptr_array_add(checkouts, g_strdup(invocation->project));
    for (guint i = 0; i < checkouts->len; i++) {
        g_auto(AjTrust) trust = { 0 };

        if (!aj_trust_load(&invocation->store, checkouts->pdata[i], &trust, error) ||
            !aj_trust_revoke(&invocation->store, checkouts->pdata[i], error))
            return FALSE;
        was_trusted |= trust.versions != NULL;
    }
    aj_print("Nothing is trusted in %s%s%s.", invocation->repository,
             checkouts->len > 2 ? " or its worktrees" : "", was_trusted ? " any more" : "");
    return TRUE;
}

static gboolean confirm_worktree(const AjInvocation *invocation, GError **error)
{
    const char *repository = invocation->doubted_repository != NULL ? invocation->doubted_repository
                                                                    : invocation->repository;

    if (strcmp(repository, invocation->project) == 0)
        return aj_fail(error,
                       "%s is not a linked worktree that its repository knows; if you have moved "
                       "it, run git worktree repair",
                       invocation->project);
    if (!aj_projects_note(&invocation->store, invocation->project, repository, error))
        return FALSE;
    aj_print("%s shares trust, answers, grants and caches with %s.", invocation->project,
             repository);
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
    if (arguments->worktree && (arguments->yes || arguments->revoke)) {
        aj_fail(error, "--worktree does a job of its own; give it alone");
        return AJ_EXIT_FAILED;
    }

    gboolean done = aj_invocation_init(&invocation, arguments, error) &&
                    (arguments->revoke ? revoke_trust(&invocation, error)
                     : arguments->worktree
                         ? confirm_worktree(&invocation, error)
                         : aj_invocation_load_policy(&invocation, arguments, NULL, mode, error));
    return done ? 0 : AJ_EXIT_FAILED;
}
